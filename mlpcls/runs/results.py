"""What a finished run writes: scores, findings, history, rows, and the view that figures are drawn from."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mlpcls import files, metrics, storage
from mlpcls.analysis import inspection
from mlpcls.analysis.baselines import References
from mlpcls.analysis.findings import Evidence, Finding, diagnose
from mlpcls.data.splits import SPLITS, UNUSED
from mlpcls.model.classifier import Classifier
from mlpcls.runs import folder as run
from mlpcls.training.experiment import Experiment
from mlpcls.training.problem import Problem, spread
from mlpcls.training.runner import State

HISTORY_COLUMNS = ("epoch", "train_loss", "train_accuracy", "dev_loss", "dev_accuracy")
MOST_VIEW_ROWS, MOST_VIEW_VALUES = 5_000, 500_000  # of each split


@dataclass(frozen=True)
class Outcome:
    experiment: Experiment
    problem: Problem
    state: State
    classifier: Classifier
    references: References
    leaks: list[Finding]

    @functools.cached_property
    def probe_rows(self) -> np.ndarray:
        """Some of the first member's training rows, on which to look inside it."""
        return np.random.default_rng(0).permutation(self.problem.member_rows(0)[0])[:1_000]


def write(folder: Path, outcome: Outcome, row_numbers: np.ndarray) -> None:
    problem, state, config = outcome.problem, outcome.state, outcome.experiment.config
    splits = [split for split, rows in problem.rows.items() if len(rows)]
    predicted = {split: outcome.classifier.split_log_probabilities(problem, split) for split in splits}
    linear = {split: outcome.references.linear_log_probabilities(problem, split) for split in splits[1:]}
    scores, baseline = (
        {split: metrics.score(each[split], problem.labels[problem.rows[split]], problem.classes) for split in each}
        for each in (predicted, linear)
    )

    # With folds a row is both train and dev. It is shown as dev, with its out-of-fold prediction.
    by_row, split_of_row = np.empty((len(problem.labels), len(problem.classes))), np.full(len(problem.labels), UNUSED)
    for split in splits:
        by_row[problem.rows[split]], split_of_row[problem.rows[split]] = predicted[split], SPLITS.index(split)
    by_row[split_of_row == UNUSED] = outcome.classifier.log_probabilities(problem.inputs[split_of_row == UNUSED])

    history = np.array(state.history).mean(axis=1)
    view = _view(outcome, by_row, split_of_row) | {"history": history}
    evidence = _evidence(outcome, view, by_row, linear["dev"], scores["dev"], baseline["dev"])
    storage.save(folder / run.VIEW, "view", view, {})
    epochs = ([epoch, *figures] for epoch, figures in enumerate(history.tolist(), start=1))
    files.write_csv(folder / run.HISTORY, files.csv_lines(itertools.chain([HISTORY_COLUMNS], epochs)))
    files.write_csv(folder / run.ROWS, _row_lines(problem, row_numbers, split_of_row, by_row))
    encoder = problem.encoder
    summary: dict[str, Any] = {
        "classes": problem.classes,
        "best_epoch": int(np.sort(state.best_epochs)[(len(state.best_epochs) - 1) // 2]),
        "best_epochs": state.best_epochs.tolist(),
        "engine": config.engine,
        "device": config.device,
        "train_seconds": round(state.seconds, 3),
        "features": {
            "numeric": [number.name for number in encoder.numbers],
            "categorical": [category.name for category in encoder.categories],
            "dropped": list(encoder.dropped),
        },
        "findings": [finding.to_dict() for finding in (*outcome.leaks, *diagnose(evidence))],
        **{split: scores.get(split) for split in problem.rows},
        "baseline": {"dev": baseline["dev"], "test": baseline.get("test")},
    }
    files.write_json(folder / run.METRICS, summary)


def prediction_header(classes: Sequence[str]) -> list[str]:
    return ["prediction", *(f"p_{name}" for name in classes)]


def prediction_lines(
    leading: Sequence[Sequence[object]], log_probabilities: np.ndarray, classes: Sequence[str]
) -> Iterator[str]:
    """CSV lines: the leading columns, the prediction, and a probability per class."""
    predictions = [classes[index] for index in log_probabilities.argmax(axis=1).tolist()]
    numbers = ",%.7g" * len(classes) + "\n"
    probabilities = np.exp(log_probabilities.clip(min=-600)).tolist()  # spreadsheets can't read smaller numbers
    for start, row in zip(files.csv_lines(zip(*leading, predictions, strict=True)), probabilities, strict=True):
        yield start[:-1] + numbers % tuple(row)


def _row_lines(
    problem: Problem, row_numbers: np.ndarray, split_of_row: np.ndarray, by_row: np.ndarray
) -> Iterator[str]:
    yield from files.csv_lines([["row", "split", "label", *prediction_header(problem.classes)]])
    step = max(1, 200_000 // len(problem.classes))
    for part in (slice(start, start + step) for start in range(0, len(by_row), step)):
        splits = [SPLITS[split] for split in split_of_row[part].tolist()]
        labels = [problem.classes[label] for label in problem.labels[part].tolist()]
        yield from prediction_lines([row_numbers[part].tolist(), splits, labels], by_row[part], problem.classes)


def _view(outcome: Outcome, by_row: np.ndarray, split_of_row: np.ndarray) -> dict[str, np.ndarray]:
    """A bounded sample of rows, so that `plot` works after the table has moved."""
    problem, shape, train = outcome.problem, outcome.experiment.shape, outcome.probe_rows
    most = int(np.clip(MOST_VIEW_VALUES // (problem.inputs.shape[1] + len(problem.classes)), 100, MOST_VIEW_ROWS))
    of_splits = (np.flatnonzero(split_of_row == split) for split in range(UNUSED))
    shown = np.concatenate([rows[spread(len(rows), most)] for rows in of_splits])
    folds = np.zeros(len(by_row), np.int16)
    if problem.fold_of_dev_row is not None:
        folds[problem.rows["dev"]] = problem.fold_of_dev_row
    snapshots = np.stack(outcome.state.snapshots)
    return {
        "inputs": problem.inputs[shown],
        "labels": problem.labels[shown],
        "splits": split_of_row[shown].astype(np.int8),
        "log_probabilities": by_row[shown].astype(np.float32),
        "folds": folds[shown],
        "snapshots": snapshots,
        "snapshot_epochs": np.array(outcome.state.snapshot_epochs),
        "gradient_sizes": inspection.gradient_sizes(shape, snapshots, problem.inputs[train], problem.labels[train]),
    }


def _evidence(
    outcome: Outcome,
    view: dict[str, np.ndarray],
    by_row: np.ndarray,
    linear_dev: np.ndarray,
    dev: metrics.Score,
    baseline: metrics.Score,
) -> Evidence:
    problem, rows = outcome.problem, outcome.references.neighbour_rows
    shape, snapshots = outcome.experiment.shape, view["snapshots"]
    return Evidence(
        config=outcome.experiment.config,
        history=view["history"],
        dev=dev,
        linear_dev=baseline,
        labels=problem.labels[rows],
        network=by_row[rows].argmax(axis=1),
        linear=linear_dev[np.searchsorted(problem.rows["dev"], rows)].argmax(axis=1),
        neighbours=outcome.references.neighbour_predictions,
        gradient_sizes=view["gradient_sizes"],
        copied_units=np.minimum(*(inspection.copied_units(shape, snapshots[i]) for i in (0, -1))),
        silent_units=inspection.silent_units(shape, snapshots[-1], problem.inputs[outcome.probe_rows]),
    )
