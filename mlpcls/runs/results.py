"""What a finished run writes: scores, findings, history, rows, and the view that figures are drawn from."""

import statistics
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from mlpcls import files, metrics
from mlpcls.data.dataset import Data
from mlpcls.data.identifiers import IDENTIFIER
from mlpcls.data.splits import SPLITS, UNUSED, subsample
from mlpcls.diagnostics import layer_statistics
from mlpcls.diagnostics.diagnosis import BackgroundChecks, training_findings
from mlpcls.ensemble.fit_result import FitResult
from mlpcls.metrics import threshold_table
from mlpcls.planning.encoded_dataset import EncodedDataset
from mlpcls.prediction.classifier import Classifier
from mlpcls.runs import folders
from mlpcls.runs.records import PlotInputs, Summary, prediction_columns, renamed_apart
from mlpcls.spreadsheet import csv_text

MAX_VIEW_ROWS, MAX_VIEW_VALUES = 5_000, 500_000  # of each split
CHUNK_CELLS = 1_000_000


def write(
    folder: Path,
    fitted: FitResult,
    encoded: EncodedDataset,
    data: Data,
    checks: BackgroundChecks,
    can_hold_out: bool,
) -> None:
    predicted = {
        split: fitted.held_out
        if split == "dev"
        else encoded.log_probabilities(fitted.classifier, split)
        for split, rows in encoded.rows.items()
        if len(rows)
    }
    splits, log_probabilities = _by_row(fitted, encoded, predicted)
    gradient_sizes = layer_statistics.gradient_sizes(fitted, encoded)
    _view(fitted, encoded, splits, log_probabilities, gradient_sizes).save(folder)
    history = pl.DataFrame(fitted.main_result.history.to_dict()).fill_nan(None)
    files.write_csv(folder / folders.HISTORY, [csv_text(history.get_columns(), header=True)])
    files.write_csv(
        folder / folders.ROWS, _row_lines(fitted.classifier, data, splits, log_probabilities)
    )

    findings = checks.leaks(data) + training_findings(fitted, checks, gradient_sizes)
    linear = {}
    if baselines := checks.baselines:
        linear = {
            split: baselines.linear_log_probabilities(encoded, split)
            for split in predicted
            if split != "train"
        }
    encoder, costs = fitted.classifier.encoder, fitted.classifier.costs
    scores = {split: encoded.score(own, split, costs) for split, own in predicted.items()}
    dev_labels = encoded.labels[encoded.rows["dev"]]
    dev_weights = None if encoded.row_weights is None else encoded.row_weights[encoded.rows["dev"]]
    summary = Summary(
        classes=fitted.classifier.classes,
        best_epoch=statistics.median_low(fitted.main_result.best_epochs.tolist()),
        best_epochs=fitted.main_result.best_epochs.tolist(),
        engine=fitted.experiment.config.engine,
        device=fitted.experiment.config.device,
        train_seconds=round(fitted.seconds, 3),
        recipes=fitted.tried,
        history_of=fitted.recipe.name,
        dev_is_held_out=can_hold_out and encoded.fold_of_dev_row is not None,
        features={
            "numeric": [number.name for number in encoder.numbers],
            "categorical": [category.name for category in encoder.categories],
            "text": [text.name for text in encoder.texts],
            "vectors": [vector.name for vector in encoder.vectors],
            "dropped": list(encoder.dropped),
        },
        findings=[finding.to_dict() for finding in findings],
        train=scores["train"],
        dev=scores.get("dev"),
        test=scores.get("test"),
        baseline=_baseline_scores(linear, predicted, encoded, costs),
        trees=_baseline_scores(checks.trees(), predicted, encoded, costs),
        cutoffs=threshold_table(
            fitted.held_out, dev_labels, encoded.classes, encoded.class_sizes, dev_weights
        ),
    )
    files.write_json(folder / folders.METRICS, vars(summary))


def _baseline_scores(
    baseline: dict[str, np.ndarray],
    network: dict[str, np.ndarray],
    encoded: EncodedDataset,
    costs: np.ndarray | None,
) -> dict[str, Any]:
    """With the p-value of its difference from the network. None for a split without predictions."""
    scores: dict[str, Any] = {"dev": None, "test": None}
    for split, own in baseline.items():
        rows = encoded.rows[split]
        errors = [
            metrics.row_costs(each, encoded.labels[rows], costs) for each in (own, network[split])
        ]
        groups = None if encoded.groups is None else encoded.groups[rows]
        p_value = metrics.paired_p_value(errors[0] - errors[1], encoded.weights[rows], groups)
        scores[split] = encoded.score(own, split, costs) | {"p_value": p_value}
    return scores


def _by_row(
    fitted: FitResult, encoded: EncodedDataset, predicted: dict[str, np.ndarray]
) -> tuple[np.ndarray, ...]:
    """Each row's split and log-probabilities. With folds a row is both train and dev, and counts as dev."""
    splits = np.full(len(encoded.labels), UNUSED, np.int8)
    log_probabilities = np.empty((len(splits), len(encoded.classes)))
    for split, own in predicted.items():
        splits[encoded.rows[split]] = SPLITS.index(split)
        log_probabilities[encoded.rows[split]] = own
    log_probabilities[splits == UNUSED] = fitted.classifier.log_probabilities(
        encoded.inputs[splits == UNUSED]
    )
    return splits, log_probabilities


def _row_lines(
    classifier: Classifier, data: Data, splits: np.ndarray, log_probabilities: np.ndarray
) -> Iterable[str]:
    leading = [
        pl.Series("row", data.row_numbers),
        pl.Series("split", SPLITS).gather(splits),
        pl.Series("label", data.classes).gather(data.labels),
    ]
    identifiers = [
        pl.Series(name, cells.values, pl.String).gather(cells.codes)
        for name, cells in data.written.items()
        if classifier.encoder.dropped.get(name) == IDENTIFIER
    ]
    step = max(1, CHUNK_CELLS // len(classifier.classes))
    for start in range(0, len(data.labels), step):
        predicted = prediction_columns(classifier, log_probabilities[start : start + step])
        given = [*leading, *renamed_apart(identifiers, leading + predicted)]
        yield csv_text(
            [*(column[start : start + step] for column in given), *predicted], header=start == 0
        )


def _sample(rows: np.ndarray, most: int, weights: np.ndarray | None) -> np.ndarray:
    """Weighted rows are repeated in proportion, so that figures need no weights."""
    if weights is None or not len(rows):
        return rows[subsample(len(rows), most)]
    totals = weights[rows].cumsum()
    n_kept = min(most, max(len(rows), round(totals[-1])))
    return rows[np.searchsorted(totals, (np.arange(n_kept) + 0.5) / n_kept * totals[-1])]


def _view(
    fitted: FitResult,
    encoded: EncodedDataset,
    splits: np.ndarray,
    log_probabilities: np.ndarray,
    gradient_sizes: np.ndarray,
) -> PlotInputs:
    """A bounded sample of rows, so that `plot` works after the table has moved."""
    most = int(
        np.clip(
            MAX_VIEW_VALUES // (encoded.inputs.shape[1] + len(encoded.classes)), 100, MAX_VIEW_ROWS
        )
    )
    of_splits = (np.flatnonzero(splits == split) for split in range(UNUSED))
    shown = np.concatenate([_sample(rows, most, encoded.row_weights) for rows in of_splits])
    folds = np.zeros(len(encoded.labels), np.int16)
    if encoded.fold_of_dev_row is not None:
        folds[encoded.rows["dev"]] = encoded.fold_of_dev_row
    return PlotInputs(
        inputs=encoded.inputs[shown],
        labels=encoded.labels[shown],
        splits=splits[shown],
        log_probabilities=log_probabilities[shown].astype(np.float32),
        folds=folds[shown],
        history=fitted.main_result.history,
        snapshots=fitted.main_result.snapshots,
        snapshot_epochs=fitted.main_result.snapshot_epochs,
        gradient_sizes=gradient_sizes,
    )
