"""`mlpcls review`: the rows that a person should look at."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from mlpcls import metrics
from mlpcls.commands.csv_output import with_inputs, write_output
from mlpcls.commands.load_model import ModelRequest, find_training_columns, load_model
from mlpcls.config.schema import ReadOptions
from mlpcls.data.identifiers import IDENTIFIER
from mlpcls.data.reading.columns import Text
from mlpcls.data.splits import TEST
from mlpcls.errors import InputError
from mlpcls.messages import count
from mlpcls.prediction import inference
from mlpcls.prediction.classifier import Classifier
from mlpcls.prediction.drift.ranges import columns_outside_range
from mlpcls.prediction.labelled_rows import Predicted
from mlpcls.prediction.output_columns import (
    N_DIGITS,
    class_column,
    probability_column,
    without_name_clashes,
)
from mlpcls.runs import folders, stored_splits
from mlpcls.runs.records import read_summary
from mlpcls.runs.rows_file import read_rows
from mlpcls.spreadsheet import csv_text

REFERRED_FRACTIONS = (0, 0.05, 0.1, 0.2, 0.3, 0.5)  # of the rows, which go to a person
N_LEAST_CERTAIN = 100

log = logging.getLogger(__name__)


def review(
    request: ModelRequest,
    table: Path | None,
    out: Path | None,
    top: int | None,
    keep: Sequence[str],
) -> None:
    """List a table's least certain rows or, without a table, the run's likely label errors."""
    if table is None:
        if not request.run.is_dir():
            raise InputError("Without --data, review needs a run's folder.")
        if request.cost_sets or request.reading_sets:
            raise InputError("Without --data, review reads the stored rows, so it takes no --set.")
        write_output(_likely_label_errors(request, top, keep), out)
        return

    classifier = load_model(request)
    reading = request.reading_for(table)
    write_output(_least_certain(classifier, table, reading, keep, top or N_LEAST_CERTAIN), out)
    if (request.run / folders.METRICS).exists():
        _log_selective_accuracy(classifier, request.run)


def _likely_label_errors(
    request: ModelRequest, top: int | None, keep: Sequence[str]
) -> Iterator[str]:
    """Yield, as CSV, the held-out rows whose labels the model finds least probable."""
    cells, rows = _held_out_rows(request.run)
    own_columns = cells.get_columns()
    if keep:
        own_columns += _kept_columns(request, cells, keep)
    probabilities = np.exp(rows.log_probabilities)
    is_label = rows.labels[:, None] == np.arange(len(rows.classes))
    label_probabilities = probabilities[is_label]
    of_other_classes = np.where(is_label, -1, probabilities)
    suggestion_probabilities = of_other_classes.max(axis=1)
    is_doubted = suggestion_probabilities > label_probabilities
    n_doubted = int(is_doubted.sum())
    log.info(_disagreement_sentence(is_doubted, rows.weights))

    outputs = [
        class_column("suggested_label", rows.classes, of_other_classes.argmax(axis=1)),
        probability_column("probability", suggestion_probabilities),
        probability_column("label_probability", label_probabilities),
    ]
    if rows.weights is not None:
        outputs.append(pl.Series("weight", rows.weights).round_sig_figs(N_DIGITS))
    columns = [*without_name_clashes(own_columns, outputs), *outputs]
    order = np.lexsort((label_probabilities, ~is_doubted))  # the last key sorts first
    listed = order[: top or n_doubted]
    yield csv_text([column[listed] for column in columns], header=True)


def _kept_columns(
    request: ModelRequest, cells: pl.DataFrame, keep: Sequence[str]
) -> list[pl.Series]:
    """Read these columns from the run's table again, for the rows of `rows.csv` in `cells`."""
    classifier = load_model(request)
    names = find_training_columns(request.run, classifier, keep, "--keep")
    data, _ = stored_splits.restore(request.run, classifier, also=names)

    # Test rows may come from a second table, whose numbers start again.
    keys = zip(data.row_numbers.tolist(), (data.splits == TEST).tolist(), strict=True)
    index_of = {key: index for index, key in enumerate(keys)}
    wanted_keys = zip(cells["row"].cast(pl.Int64), cells["split"] == "test", strict=True)
    indices = [index_of.get(key, -1) for key in wanted_keys]
    if -1 in indices:
        raise InputError(f"{request.run / folders.ROWS} has been edited since training.")

    available = {data.target: Text(data.labels, data.classes)} | data.columns | data.written
    kept = []
    for name in names:
        is_identifier = classifier.encoder.dropped.get(name) == IDENTIFIER
        if is_identifier and name in cells.columns:  # it is listed anyway
            continue
        column = available[name][np.array(indices)]
        if isinstance(column, Text):
            kept.append(pl.Series(name, column.values, pl.String).gather(column.codes))
        elif column.ndim == 1:  # a built-in data set has only numbers
            kept.append(pl.Series(name, column))
        else:
            raise InputError(f"--keep: column {name!r} holds vectors, which don't fit in a cell.")
    return without_name_clashes(kept, cells.get_columns())


def _held_out_rows(folder: Path) -> tuple[pl.DataFrame, Predicted]:
    """Return the cells and predictions of the run's dev and test rows. Raise if it has none."""
    cells, rows = read_rows(folder, ["dev", "test"])
    if len(rows) == 0:
        raise InputError(
            f"{folder} has no held-out predictions. Train with folds, as in --set folds=5."
        )
    if not read_summary(folder).dev_is_held_out or folders.read_config(folder).fold_size:
        log.warning("Only dev and test rows are reviewed. For all, train with --set folds=5.")
    if rows.weights is None:
        return cells, rows

    # A row of counts was divided into parts. It is listed once, with their total weight.
    keys = cells["row"].cast(pl.Int64).to_numpy()
    if folders.read_config(folder).dataset.test_path is not None:  # whose numbers start again
        keys = np.where(cells["split"] == "test", -keys, keys)
    _, first_parts, row_of_part = np.unique(keys, return_index=True, return_inverse=True)
    total_weights = np.bincount(row_of_part, rows.weights)
    return cells[first_parts], replace(rows[first_parts], weights=total_weights)


def _disagreement_sentence(is_doubted: np.ndarray, weights: np.ndarray | None) -> str:
    """Say how many of the held-out labels are not the model's prediction."""
    labels = count(len(is_doubted), "held-out label")
    sentence = f"The model disagrees with {is_doubted.sum():,} of {labels}"
    if weights is None:
        return f"{sentence}."
    return f"{sentence}, which have {np.average(is_doubted, weights=weights):.1%} of the weight."


def _least_certain(
    classifier: Classifier, path: Path, reading: ReadOptions, keep: Sequence[str], n_rows: int
) -> Iterator[str]:
    """Yield, as CSV, the table's rows that are nearest to the decision threshold."""
    table = inference.open_for(classifier, path, reading)
    copied = inference.identifier_columns(classifier, table)
    copied += [table.find(name, "--keep") for name in keep]

    def uncertainty(log_probabilities: np.ndarray) -> np.ndarray:
        return -_with_costs(classifier, log_probabilities).max(axis=1)

    chunks = inference.predict_chunks(classifier, table, reading)
    rows = inference.top_rows(chunks, n_rows, uncertainty)
    ranked_classes = np.argsort(-_with_costs(classifier, rows.log_probabilities), kind="stable")
    ranked_probabilities = np.exp(np.take_along_axis(rows.log_probabilities, ranked_classes, 1))
    outputs = [
        pl.Series("row", rows.row_numbers),
        class_column("prediction", classifier.classes, ranked_classes[:, 0]),
        probability_column("probability", ranked_probabilities[:, 0]),
        class_column("runner_up", classifier.classes, ranked_classes[:, 1]),
        probability_column("runner_up_probability", ranked_probabilities[:, 1]),
        pl.Series("outside_range", columns_outside_range(classifier.encoder, rows.inputs)),
    ]
    yield csv_text(with_inputs(rows, copied, outputs), header=True)


def _with_costs(classifier: Classifier, log_probabilities: np.ndarray) -> np.ndarray:
    """Multiply the probabilities by the costs, and return their logs after normalising them.

    The largest is then the prediction, and two are equal at the threshold.
    """
    if classifier.costs is not None:
        log_probabilities = log_probabilities + np.log(classifier.costs)
    return metrics.log_softmax(log_probabilities)


def _log_selective_accuracy(classifier: Classifier, folder: Path) -> None:
    """Log the dev accuracy that is left as more of the least certain rows go to a person."""
    _, dev = read_rows(folder, ["dev"])
    if len(dev) == 0:
        return
    log_probabilities = _with_costs(classifier, dev.log_probabilities)
    least_certain_first = np.argsort(log_probabilities.max(axis=1), kind="stable")
    is_right = (log_probabilities.argmax(axis=1) == dev.labels)[least_certain_first]

    weights = np.ones(len(dev))
    dev_rows = count(len(dev), "dev row")
    if dev.weights is not None:
        weights = dev.weights[least_certain_first]
        dev_rows += ", by their weights"
    cumulative_weights = weights.cumsum()

    log.info(f"If the least certain rows go to a person, on the run's {dev_rows}:")
    log.info("to a person  accuracy on the rest")
    for fraction in REFERRED_FRACTIONS:
        is_kept = cumulative_weights > fraction * cumulative_weights[-1]
        accuracy = np.average(is_right[is_kept], weights=weights[is_kept])
        log.info(f"{fraction:11.0%}  {accuracy:20.3f}")
