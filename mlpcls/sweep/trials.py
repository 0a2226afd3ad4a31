"""Trains a sweep's trials in groups that share an architecture, here or on a Dask cluster."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mlpcls.ensemble.cluster import run_tasks
from mlpcls.ensemble.fit import fit
from mlpcls.ensemble.fit_result import FitResult
from mlpcls.metrics import History
from mlpcls.planning.encoded_dataset import EncodedDataset
from mlpcls.planning.experiment import Experiment, memory_needed
from mlpcls.prediction.classifier import Classifier
from mlpcls.report.key_metrics import key_metrics
from mlpcls.sweep.objective import Objective, jackknife
from mlpcls.sweep.plan import Sweep, Trial

# The limits of one group, which is also the most that an interruption loses.
MAX_MEMBERS = 64
MAX_BYTES = 1e9
MAX_FLOPS = 2e12


@dataclass(frozen=True)
class TrialResult:
    """A trial's scores on the dev rows. No trial sees the test rows."""

    metrics: dict[str, float]  # by their printed names. Empty if the trial diverged.
    score: float
    pseudo_values: np.ndarray  # of the score, by the jackknife
    history: History
    classifier: Classifier | None

    @property
    def diverged(self) -> bool:
        return not self.metrics


Results = dict[tuple[int, int], TrialResult]  # by variant and seed


def metric_names(results: Iterable[TrialResult]) -> list[str]:
    """Return the name of each metric that any of these trials has, in order."""
    names: list[str] = []
    for result in results:
        names += [name for name in result.metrics if name not in names]
    return names


def make_groups(trials: Sequence[Trial]) -> list[list[Trial]]:
    """Group the trials that differ only in seed and learning rate, since they can train at once."""
    by_settings: dict[tuple[int, str], list[Trial]] = {}
    for trial in trials:
        shared_settings = trial.experiment.config.model_dump_json(exclude={"seed", "lr"})
        by_settings.setdefault((trial.dataset, shared_settings), []).append(trial)
    groups = []
    for similar in by_settings.values():
        size = _group_size(similar[0].experiment)
        for start in range(0, len(similar), size):
            groups.append(similar[start : start + size])
    return groups


def _group_size(experiment: Experiment) -> int:
    """Return how many trials like this one stay within the limits of a group."""
    n_members = experiment.config.folds
    flops_per_row = sum(
        recipe.config.epochs * recipe.architecture.flops_per_row for recipe in experiment.recipes
    )
    flops_per_trial = n_members * experiment.n_train * flops_per_row

    by_members = MAX_MEMBERS / n_members
    by_memory = MAX_BYTES / memory_needed(experiment)
    by_time = max(2, MAX_FLOPS / flops_per_trial)  # one trial alone might leave cores idle
    return max(1, int(min(by_members, by_memory, by_time)))


def train_groups(
    sweep: Sweep, groups: list[list[Trial]], cluster: Any
) -> Iterator[tuple[int, list[TrialResult]]]:
    """Yield each group's index and results, as it finishes."""
    tasks = []
    for group in groups:
        experiments = [trial.experiment for trial in group]
        encoded = sweep.datasets[group[0].dataset]
        tasks.append((experiments, encoded, group, sweep.objective))
    if cluster is None:
        return enumerate(_train_group(*task) for task in tasks)
    return run_tasks(cluster, _train_group, tasks, shared=sweep.datasets)


def _train_group(
    experiments: Sequence[Experiment],
    encoded: EncodedDataset,
    group: Sequence[Trial],
    objective: Objective,
) -> list[TrialResult]:
    """Train and score a group. `experiments` are its own, on the device that is to train them."""
    fits = fit(experiments, encoded)
    return [
        _evaluate(trial, fitted, encoded, objective)
        for trial, fitted in zip(group, fits, strict=True)
    ]


def _evaluate(
    trial: Trial, fitted: FitResult, encoded: EncodedDataset, objective: Objective
) -> TrialResult:
    """Score a trained trial, and keep what the figures need of it."""
    if trial.keeps_history:
        history = fitted.main_result.history
    else:
        history = History.from_array(np.empty((0, 4)))
    if fitted.main_result.diverged:
        return TrialResult({}, np.nan, np.empty(0), history, None)

    score, pseudo_values = jackknife(fitted, encoded, objective)
    dev = encoded.score(fitted.held_out, "dev", fitted.classifier.costs)
    is_lab = fitted.experiment.config.is_lab
    dev_metrics = key_metrics(dev, is_lab) | {"loss": dev["loss"]}
    if objective.name not in dev_metrics:
        dev_metrics = {objective.name: objective.sign * score} | dev_metrics
    classifier = fitted.classifier if trial.keeps_model else None
    return TrialResult(dev_metrics, score, pseudo_values, history, classifier)
