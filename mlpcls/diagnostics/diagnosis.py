"""A run's findings: when it is done, or while it trains. The baselines for them are fitted in the background."""

import dataclasses
import functools
import logging
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Executor, Future
from typing import TypeVar

import numpy as np

from mlpcls.data.dataset import Data
from mlpcls.diagnostics import layer_statistics, leakage
from mlpcls.diagnostics.baselines import Baselines, affordable, fit_baselines
from mlpcls.diagnostics.evidence import gather_evidence
from mlpcls.diagnostics.findings import Finding, diagnose, diverged
from mlpcls.training.encoded_dataset import EncodedDataset
from mlpcls.training.ensemble.members import recipe_result
from mlpcls.training.experiment import Experiment
from mlpcls.training.fit import FitResult, combine
from mlpcls.training.runner import State

Answer = TypeVar("Answer")

log = logging.getLogger(__name__)


class BackgroundChecks:
    """None of it is worth a trained run, so whatever fails is left out with a warning."""

    def __init__(self, experiment: Experiment, encoded: EncodedDataset, background: Executor) -> None:
        spec = experiment.config.dataset
        sample, places = affordable(encoded)
        self.experiment = experiment
        self.encoded = encoded
        self.fitted = _submit(background, fit_baselines, sample, places, experiment.class_weights)
        self.telltale = _submit(background, leakage.telltale_columns, sample, spec.drop) if spec.path else None

    def baselines(self) -> Baselines | None:
        return self._baselines

    @functools.cached_property
    def _baselines(self) -> Baselines | None:
        return _answer(self.fitted, "The linear baseline, and the findings that need it, are left out")

    def leaks(self, data: Data) -> list[Finding]:
        if self.telltale is None:  # built-in data sets have none
            return []
        spec = self.experiment.config.dataset
        found = [
            _answer(self.telltale, "Columns were not searched for a leak"),
            leakage.shared_groups(data, spec) or leakage.repeated_rows(self.encoded, spec),
        ]
        return [finding for finding in found if finding]


def _submit(background: Executor, task: Callable[..., Answer], *args: object) -> Future[Answer]:
    try:
        return background.submit(task, *args)
    except BrokenExecutor as error:
        failed: Future[Answer] = Future()
        failed.set_exception(error)
        return failed


def _answer(future: Future[Answer], consequence: str) -> Answer | None:
    try:
        return future.result()
    except Exception as error:
        log.warning(f"{consequence}: {type(error).__name__}: {error}")
        log.debug("Its traceback:", exc_info=True)
        return None


def all_findings(
    fitted: FitResult, encoded: EncodedDataset, data: Data, checks: BackgroundChecks, gradient_sizes: np.ndarray
) -> list[Finding]:
    is_portfolio = len(checks.experiment.recipes) > 1  # as it was planned: a first recipe that diverges ends it
    evidence = gather_evidence(fitted, encoded, checks.baselines(), gradient_sizes, is_portfolio)
    return checks.leaks(data) + ([diverged(evidence)] if fitted.lead.diverged else diagnose(evidence))


def findings_so_far(
    state: State, experiment: Experiment, encoded: EncodedDataset, checks: BackgroundChecks
) -> list[Finding]:
    """Of one network between two epochs. Only its first and its present weights are looked at, which is quick."""
    if not state.epoch:
        return []
    ends = [state.snapshots[0], state.weights[0].cpu().numpy()]
    cut_down = dataclasses.replace(state, snapshots=ends, snapshot_epochs=[0, state.epoch])
    fitted = combine(experiment, encoded, [recipe_result(cut_down, experiment, encoded, 0)])
    gradient_sizes = layer_statistics.gradient_sizes(fitted, encoded)
    evidence = gather_evidence(fitted, encoded, checks.baselines(), gradient_sizes, is_portfolio=False)
    if fitted.lead.diverged:
        return [diverged(evidence)]
    return diagnose(evidence, is_over=state.epoch >= experiment.config.epochs or not state.running.any())
