"""Trials of one shape, trained together as members: here, or on a Dask cluster."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mlpcls import metrics
from mlpcls.data.splits import subsample
from mlpcls.metrics import History
from mlpcls.model.classifier import Classifier
from mlpcls.sweep.objective import Criterion, row_merits
from mlpcls.training.cluster import run_tasks
from mlpcls.training.encoded_dataset import EncodedDataset
from mlpcls.training.experiment import Experiment, memory_needed
from mlpcls.training.fit import FitResult, fit

# The most in one group, which is also the most that an interruption loses.
MOST_MEMBERS = 64
MOST_BYTES = 1e9
MOST_FLOPS = 2e12

MOST_COMPARED_ROWS = 2_000


@dataclass(frozen=True)
class Trial:
    variant: int
    experiment: Experiment
    encoded: int  # which of the sweep's problems
    shows_curves: bool
    shows_boundary: bool

    @property
    def seed(self) -> int:
        return self.experiment.config.seed


@dataclass(frozen=True)
class Result:
    """Of the dev rows only: no trial meets the test rows."""

    figures: dict[str, float]  # by their printed names, the most telling first. Empty if the trial diverged.
    merit: float
    row_merits: np.ndarray  # of some dev rows, with `merit` as their expected mean
    history: History  # empty unless the trial shows its curves
    classifier: Classifier | None = None  # only where the trial shows its boundary

    @property
    def diverged(self) -> bool:
        return not self.figures


@dataclass(frozen=True)
class Judge:
    """What is kept of each trial's dev score."""

    criterion: Criterion
    leading_figures: Callable[[metrics.Score], dict[str, float]]


def make_groups(trials: Sequence[Trial]) -> list[list[Trial]]:
    alike: dict[tuple[int, str], list[Trial]] = {}
    for trial in trials:
        shared_keys = trial.experiment.config.model_dump_json(exclude={"seed", "lr"})
        alike.setdefault((trial.encoded, shared_keys), []).append(trial)
    groups = []
    for own in alike.values():
        size = _group_size(own[0].experiment)
        groups += [own[start : start + size] for start in range(0, len(own), size)]
    return groups


def _group_size(experiment: Experiment) -> int:
    n_members = experiment.config.folds
    flops_per_row = sum(recipe.config.epochs * recipe.shape.flops_per_row for recipe in experiment.recipes)
    by_time = max(2, MOST_FLOPS / (n_members * experiment.n_train * flops_per_row))
    return max(1, int(min(MOST_MEMBERS / n_members, MOST_BYTES / memory_needed(experiment), by_time)))


def train_groups(
    groups: Sequence[Sequence[Trial]], encoded_datasets: Sequence[EncodedDataset], judge: Judge, cluster: Any
) -> Iterator[tuple[Sequence[Trial], list[Result]]]:
    """Each group with its results, as it finishes."""
    tasks = [
        ([trial.experiment for trial in group], encoded_datasets[group[0].encoded], group, judge) for group in groups
    ]
    if cluster is None:
        outcomes: Iterator[tuple[int, list[Result]]] = enumerate(_train_group(*task) for task in tasks)
    else:
        outcomes = run_tasks(cluster, _train_group, tasks, shared=encoded_datasets)
    for place, results in outcomes:
        yield groups[place], results


def _train_group(
    experiments: Sequence[Experiment], encoded: EncodedDataset, group: Sequence[Trial], judge: Judge
) -> list[Result]:
    """`experiments` are those of the group, on the device that is to train them."""
    fits = fit(experiments, encoded)
    return [_result(trial, fitted, encoded, judge) for trial, fitted in zip(group, fits, strict=True)]


def _result(trial: Trial, fitted: FitResult, encoded: EncodedDataset, judge: Judge) -> Result:
    criterion = judge.criterion
    history = fitted.lead.history if trial.shows_curves else History.from_array(np.empty((0, 4)))
    if fitted.lead.diverged:
        return Result(figures={}, merit=np.nan, row_merits=np.empty(0), history=history)
    labels = encoded.labels[encoded.rows["dev"]]
    score = metrics.score(fitted.held_out, labels, encoded.classes, fitted.classifier.costs, encoded.class_sizes)
    merits = row_merits(fitted, labels, criterion)
    merit = float(merits.mean())
    figures = judge.leading_figures(score) | {"loss": score["loss"]}
    if criterion.name not in figures:
        figures = {criterion.name: criterion.sign * merit} | figures
    return Result(
        figures=figures,
        merit=merit,
        row_merits=merits[subsample(len(labels), MOST_COMPARED_ROWS)].astype(np.float32),
        history=history,
        classifier=fitted.classifier if trial.shows_boundary else None,
    )
