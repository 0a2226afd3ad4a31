"""Writes up a finished run: its scores, findings, history and rows, and the figures' inputs."""

import statistics
from pathlib import Path

import numpy as np
import polars as pl

from mlpcls import files, metrics
from mlpcls.data.dataset import Data
from mlpcls.data.encoding import Encoder
from mlpcls.data.splits import DEV, SPLITS, TEST, TRAIN, UNUSED, subsample
from mlpcls.diagnostics.background_checks import BackgroundChecks
from mlpcls.diagnostics.diagnosis import training_findings
from mlpcls.diagnostics.gradient_sizes import measure_gradient_sizes
from mlpcls.ensemble.fit_result import FitResult
from mlpcls.planning.encoded_dataset import EncodedDataset
from mlpcls.runs import folders
from mlpcls.runs.period_scores import describe_test_period, score_periods
from mlpcls.runs.records import PlotInputs, Summary
from mlpcls.runs.rows_file import write_rows
from mlpcls.spreadsheet import csv_text

# The size of each split's sample for the figures. Wide rows are fewer, to keep the file small.
MAX_SAMPLE_ROWS = 5_000
MIN_SAMPLE_ROWS = 100
MAX_SAMPLE_VALUES = 500_000

BySplit = dict[str, np.ndarray]  # log-probabilities, for the splits that have any


def write(
    folder: Path,
    fitted: FitResult,
    encoded: EncodedDataset,
    data: Data,
    checks: BackgroundChecks,
    can_hold_out: bool,
) -> None:
    """Write a fit's results into its run's folder. `metrics.json` is last, and marks the end."""
    classifier = fitted.classifier
    predicted = _predict_splits(fitted, encoded)
    splits, log_probabilities = _by_row(fitted, encoded, predicted)
    gradient_sizes = measure_gradient_sizes(fitted, encoded)
    _plot_inputs(fitted, encoded, splits, log_probabilities, gradient_sizes).save(folder)
    _write_history(folder, fitted.main_result.history)
    write_rows(folder, classifier, data, splits, log_probabilities)

    findings = checks.leaks(data) + training_findings(fitted, checks, gradient_sizes)
    linear = _predict_linear_baseline(checks, encoded, predicted)
    scores = {}
    for split, of_split in predicted.items():
        scores[split] = encoded.score(of_split, split, classifier.costs)
    best_epochs = fitted.main_result.best_epochs.tolist()
    summary = Summary(
        classes=classifier.classes,
        best_epoch=statistics.median_low(best_epochs),
        best_epochs=best_epochs,
        engine=fitted.experiment.config.engine,
        device=fitted.experiment.config.device,
        train_seconds=round(fitted.seconds, 3),
        recipes=fitted.tried,
        history_of=fitted.recipe.name,
        dev_is_held_out=can_hold_out and encoded.fold_of_dev_row is not None,
        features=_features(classifier.encoder),
        findings=[finding.to_dict() for finding in findings],
        train=scores["train"],
        dev=scores.get("dev"),
        test=scores.get("test"),
        baseline=_baseline_scores(linear, predicted, encoded, classifier.costs),
        trees=_baseline_scores(checks.trees(), predicted, encoded, classifier.costs),
        cutoffs=_dev_thresholds(fitted, encoded),
        periods=score_periods(encoded, predicted, classifier.costs),
        test_period=describe_test_period(encoded),
    )
    files.write_json(folder / folders.METRICS, vars(summary))


def _predict_splits(fitted: FitResult, encoded: EncodedDataset) -> BySplit:
    """Predict each split. The dev rows get the predictions that were held out in training."""
    predicted = {}
    for split, rows in encoded.rows.items():
        if len(rows) == 0:
            continue
        if split == "dev":
            predicted[split] = fitted.held_out
        else:
            predicted[split] = encoded.log_probabilities(fitted.classifier, split)
    return predicted


def _predict_linear_baseline(
    checks: BackgroundChecks, encoded: EncodedDataset, network: BySplit
) -> BySplit:
    """Predict the dev and test rows with the linear baseline, if the run has one."""
    baselines = checks.baselines
    if not baselines:
        return {}
    splits = [split for split in network if split != "train"]
    return {split: baselines.linear_log_probabilities(encoded, split) for split in splits}


def _by_row(
    fitted: FitResult, encoded: EncodedDataset, predicted: BySplit
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's split and log-probabilities.

    With folds, a row is both a train row and a dev row, and counts as dev.
    """
    splits = np.full(len(encoded.labels), UNUSED, np.int8)
    log_probabilities = np.empty((len(splits), len(encoded.classes)))
    for split, of_split in predicted.items():
        rows = encoded.rows[split]
        splits[rows] = SPLITS.index(split)
        log_probabilities[rows] = of_split
    is_unused = splits == UNUSED
    log_probabilities[is_unused] = fitted.classifier.log_probabilities(encoded.inputs[is_unused])
    return splits, log_probabilities


def _write_history(folder: Path, history: metrics.History) -> None:
    """Write `history.csv`. Without dev rows, the dev columns are blank."""
    columns = pl.DataFrame(history.to_dict()).fill_nan(None).get_columns()
    files.write_csv(folder / folders.HISTORY, [csv_text(columns, header=True)])


def _features(encoder: Encoder) -> dict[str, list[str]]:
    """Return the names of the table's columns, by how the model uses them."""
    return {
        "numeric": [number.name for number in encoder.numbers],
        "categorical": [category.name for category in encoder.categories],
        "text": [text.name for text in encoder.texts],
        "vectors": [vector.name for vector in encoder.vectors],
        "dropped": list(encoder.dropped),
    }


def _baseline_scores(
    baseline: BySplit, network: BySplit, encoded: EncodedDataset, costs: np.ndarray | None
) -> dict[str, metrics.Score | None]:
    """Score a baseline, with the p-value of its difference from the network.

    A split that the baseline didn't predict gets None.
    """
    scores: dict[str, metrics.Score | None] = {"dev": None, "test": None}
    for split, log_probabilities in baseline.items():
        rows = encoded.rows[split]
        baseline_costs = metrics.row_costs(log_probabilities, encoded.labels[rows], costs)
        network_costs = metrics.row_costs(network[split], encoded.labels[rows], costs)
        differences = baseline_costs - network_costs
        groups = None if encoded.groups is None else encoded.groups[rows]
        p_value = metrics.paired_p_value(differences, encoded.weights[rows], groups)
        scores[split] = encoded.score(log_probabilities, split, costs) | {"p_value": p_value}
    return scores


def _dev_thresholds(fitted: FitResult, encoded: EncodedDataset) -> list[metrics.Threshold]:
    """Return the dev rows' precision and recall at several thresholds."""
    dev = encoded.rows["dev"]
    weights = None if encoded.row_weights is None else encoded.row_weights[dev]
    return metrics.threshold_table(
        fitted.held_out, encoded.labels[dev], encoded.classes, encoded.class_sizes, weights
    )


def _plot_inputs(
    fitted: FitResult,
    encoded: EncodedDataset,
    splits: np.ndarray,
    log_probabilities: np.ndarray,
    gradient_sizes: np.ndarray,
) -> PlotInputs:
    """Collect what the figures need, with a sample of rows, so that `plot` needs no table."""
    values_per_row = encoded.inputs.shape[1] + len(encoded.classes)
    max_rows = int(np.clip(MAX_SAMPLE_VALUES // values_per_row, MIN_SAMPLE_ROWS, MAX_SAMPLE_ROWS))
    samples = []
    for split in (TRAIN, DEV, TEST):
        samples.append(_sample(np.flatnonzero(splits == split), max_rows, encoded.row_weights))
    rows = np.concatenate(samples)

    folds = np.zeros(len(encoded.labels), np.int16)
    if encoded.fold_of_dev_row is not None:
        folds[encoded.rows["dev"]] = encoded.fold_of_dev_row
    return PlotInputs(
        inputs=encoded.inputs[rows],
        labels=encoded.labels[rows],
        splits=splits[rows],
        folds=folds[rows],
        log_probabilities=log_probabilities[rows].astype(np.float32),
        history=fitted.main_result.history,
        snapshots=fitted.main_result.snapshots,
        snapshot_epochs=fitted.main_result.snapshot_epochs,
        gradient_sizes=gradient_sizes,
        unclipped=encoded.unclipped_rows(rows),
    )


def _sample(rows: np.ndarray, max_rows: int, weights: np.ndarray | None) -> np.ndarray:
    """Sample rows. They are repeated in proportion to their weights, so that figures need none."""
    if weights is None or len(rows) == 0:
        return rows[subsample(len(rows), max_rows)]
    cumulative_weights = weights[rows].cumsum()
    total_weight = cumulative_weights[-1]
    n_sampled = min(max_rows, max(len(rows), round(total_weight)))
    evenly_spaced = (np.arange(n_sampled) + 0.5) / n_sampled * total_weight
    return rows[np.searchsorted(cumulative_weights, evenly_spaced)]
