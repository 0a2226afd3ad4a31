"""All of a run's findings: when it is done, or while it trains."""

import dataclasses

import numpy as np

from mlpcls.analysis import inspection
from mlpcls.analysis.evidence import gather_evidence
from mlpcls.analysis.findings import Finding, diagnose, diverged
from mlpcls.analysis.opinions import SecondOpinions
from mlpcls.data.dataset import Data
from mlpcls.training.experiment import Experiment
from mlpcls.training.fit import Fit, combine
from mlpcls.training.members import read_off
from mlpcls.training.problem import Problem
from mlpcls.training.runner import State


def all_findings(
    fitted: Fit, problem: Problem, data: Data, opinions: SecondOpinions, gradient_sizes: np.ndarray
) -> list[Finding]:
    is_portfolio = len(opinions.experiment.recipes) > 1  # as it was planned: a first recipe that diverges ends it
    evidence = gather_evidence(fitted, problem, opinions.baselines(), gradient_sizes, is_portfolio)
    return opinions.leaks(data) + ([diverged(evidence)] if fitted.lead.diverged else diagnose(evidence))


def findings_so_far(state: State, experiment: Experiment, problem: Problem, opinions: SecondOpinions) -> list[Finding]:
    """Of one network between two epochs. Only its first and its present weights are looked at, which is quick."""
    if not state.epoch:
        return []
    ends = [state.snapshots[0], state.weights[0].cpu().numpy()]
    cut_down = dataclasses.replace(state, snapshots=ends, snapshot_epochs=[0, state.epoch])
    fitted = combine(experiment, problem, [read_off(cut_down, experiment, problem, 0)])
    gradient_sizes = inspection.gradient_sizes(fitted, problem)
    evidence = gather_evidence(fitted, problem, opinions.baselines(), gradient_sizes, is_portfolio=False)
    if fitted.lead.diverged:
        return [diverged(evidence)]
    return diagnose(evidence, is_over=state.epoch >= experiment.config.epochs or not state.running.any())
