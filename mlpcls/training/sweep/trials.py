"""Trials of one shape, trained together as members: here, or on a Dask cluster."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mlpcls import metrics
from mlpcls.data.splits import spread
from mlpcls.model.classifier import Classifier
from mlpcls.training.cluster import run_tasks
from mlpcls.training.experiment import Experiment, memory_needed
from mlpcls.training.fit import Fit, fit
from mlpcls.training.problem import Problem

MOST_MEMBERS, MOST_BYTES, MOST_FLOPS = 64, 1e9, 2e12  # in one group, which is also the most that an interruption loses
MOST_COMPARED_ROWS = 2_000


@dataclass(frozen=True)
class Trial:
    variant: int
    experiment: Experiment
    problem: int  # which of the sweep's problems
    is_drawn: bool


@dataclass(frozen=True)
class Result:
    """Dev figures only: no trial meets the test rows."""

    accuracy: float
    loss: float
    score: float  # what the sweep ranks on; higher is better
    row_scores: np.ndarray  # of some dev rows, with `score` as their expected mean
    classifier: Classifier | None  # only where a figure needs it


def make_groups(trials: Sequence[Trial]) -> list[list[Trial]]:
    alike: dict[tuple[int, str], list[Trial]] = {}
    for trial in trials:
        alike.setdefault((trial.problem, trial.experiment.config.model_dump_json(exclude={"seed", "lr"})), []).append(
            trial
        )
    groups = []
    for own in alike.values():
        one = own[0].experiment
        flops = (
            one.config.folds * one.n_train * sum(each.config.epochs * each.shape.flops_per_row for each in one.recipes)
        )
        size = max(
            1, int(min(MOST_MEMBERS / one.config.folds, MOST_BYTES / memory_needed(one), max(2, MOST_FLOPS / flops)))
        )
        groups += [own[start : start + size] for start in range(0, len(own), size)]
    return groups


def train_group(
    experiments: Sequence[Experiment], problem: Problem, group: Sequence[Trial], by_monitor: bool
) -> list[Result | None]:
    """None for a trial that diverged. Unless `by_monitor`, the score is plain accuracy."""
    fits = fit(experiments, problem)
    labels = problem.labels[problem.rows["dev"]]
    return [
        None if fitted.lead.diverged else _result(fitted, labels, by_monitor, trial.is_drawn)
        for trial, fitted in zip(group, fits, strict=True)
    ]


def _result(fitted: Fit, labels: np.ndarray, by_monitor: bool, is_drawn: bool) -> Result:
    monitor = fitted.experiment.config.monitor
    row_scores = hits = (fitted.held_out.argmax(axis=1) == labels).astype(float)
    if by_monitor:
        weights = metrics.monitor_weights(monitor, labels, fitted.experiment.class_weights) * len(labels)
        row_scores = weights * (fitted.held_out[np.arange(len(labels)), labels] if monitor == "loss" else hits)
    return Result(
        accuracy=float(hits.mean()),
        loss=metrics.mean_loss(fitted.held_out, labels),
        score=float(row_scores.mean()),
        row_scores=row_scores[spread(len(labels), MOST_COMPARED_ROWS)].astype(np.float32),
        classifier=fitted.classifier if is_drawn else None,
    )


def train_groups(
    groups: Sequence[Sequence[Trial]], problems: Sequence[Problem], by_monitor: bool, client: Any
) -> Iterator[tuple[Sequence[Trial], list[Result | None]]]:
    """Each group with its results, as it finishes."""
    tasks = [([each.experiment for each in group], problems[group[0].problem], group, by_monitor) for group in groups]
    if client is None:
        yield from ((group, train_group(*task)) for group, task in zip(groups, tasks, strict=True))
        return
    for place, results in run_tasks(client, train_group, tasks, shared=problems):
        yield groups[place], results
