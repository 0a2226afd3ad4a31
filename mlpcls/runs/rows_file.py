"""Writes and reads `rows.csv`, which has the split, the label and the prediction of each row."""

import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from mlpcls import files, storage
from mlpcls.data.dataset import Data
from mlpcls.data.identifiers import IDENTIFIER
from mlpcls.data.splits import SPLITS, TEST
from mlpcls.errors import InputError
from mlpcls.messages import count
from mlpcls.prediction.classifier import Classifier
from mlpcls.prediction.labelled_rows import Predicted
from mlpcls.prediction.output_columns import class_column, prediction_columns, without_name_clashes
from mlpcls.runs import folders
from mlpcls.spreadsheet import GUARDED_FORMULA, csv_text

CHUNK_VALUES = 1_000_000  # probabilities that are turned into text at a time
MIN_PROBABILITY = 1e-300  # so that its log is finite


def write_rows(
    folder: Path,
    classifier: Classifier,
    data: Data,
    splits: np.ndarray,
    log_probabilities: np.ndarray,
) -> None:
    """Write a line for each row of the data."""
    leading = [
        pl.Series("row", data.row_numbers),
        pl.Series("split", SPLITS).gather(splits),
        class_column("label", data.classes, data.labels),
    ]
    identifiers = [
        pl.Series(name, cells.values, pl.String).gather(cells.codes)
        for name, cells in data.written.items()
        if classifier.encoder.dropped.get(name) == IDENTIFIER
    ]
    chunk_size = max(1, CHUNK_VALUES // len(classifier.classes))

    def csv_texts() -> Iterator[str]:
        for start in range(0, len(data.labels), chunk_size):
            rows = slice(start, start + chunk_size)
            outputs = prediction_columns(classifier, log_probabilities[rows])
            inputs = leading + without_name_clashes(identifiers, leading + outputs)
            columns = [column[rows] for column in inputs] + outputs
            yield csv_text(columns, header=start == 0)

    files.write_csv(folder / folders.ROWS, csv_texts())


def read_rows(folder: Path, splits: Sequence[str]) -> tuple[pl.DataFrame, Predicted]:
    """Return the rows of these splits: their cells before `prediction`, and their predictions.

    They come in the order of their numbers, even if the file has been sorted in a spreadsheet.
    """
    classes = folders.read_metrics(folder)["classes"]
    path = folder / folders.ROWS
    try:
        cells, predicted = _parse(path, classes)
    except pl.exceptions.PolarsError:
        raise InputError(f"{path} has been edited or damaged since training.") from None
    if (folder / folders.SPLITS).exists():
        predicted = _with_weights_and_groups(folder, cells, predicted)
    is_wanted = cells["split"].is_in(splits)
    return cells.filter(is_wanted), predicted[is_wanted.to_numpy()]


def _parse(path: Path, classes: list[str]) -> tuple[pl.DataFrame, Predicted]:
    """Return all lines by their row numbers: their cells before `prediction`, and predictions."""
    table = pl.read_csv(path, infer_schema=False)
    table = table.sort(pl.col("row").cast(pl.Int64), "split", maintain_order=True)
    cells = table[:, : table.get_column_index("prediction")]
    cells = cells.with_columns(pl.all().str.replace(GUARDED_FORMULA, "$1"))

    class_names = cells["label"].fill_null("")
    labels = class_names.replace_strict(classes, range(len(classes)), return_dtype=pl.Int64)
    columns = [table[f"p_{name}"].cast(pl.Float64).to_numpy() for name in classes]
    log_probabilities = np.log(np.column_stack(columns).clip(min=MIN_PROBABILITY))
    return cells, Predicted(log_probabilities, labels.to_numpy(), classes)


def _with_weights_and_groups(folder: Path, cells: pl.DataFrame, predicted: Predicted) -> Predicted:
    """Add the weights and groups that the run keeps with its splits, to lines sorted by row."""
    with storage.loading(folder / folders.SPLITS, "splits") as (arrays, _):
        is_test_row = arrays["splits"] == TEST
    is_test_line = (cells["split"] == "test").fill_null(False).to_numpy()
    if len(is_test_line) != len(is_test_row) or is_test_line.sum() != is_test_row.sum():
        raise InputError(
            f"{folder / folders.ROWS} has been edited since training: it should have "
            f"{count(len(is_test_row), 'row')}, of which {is_test_row.sum():,} are test rows."
        )

    # The stored rows are in the order of their numbers too. But test rows may come from a second
    # table, whose numbers start again, so they are paired off separately.
    row_of_line = np.empty(len(cells), np.int64)
    row_of_line[is_test_line] = np.flatnonzero(is_test_row)
    row_of_line[~is_test_line] = np.flatnonzero(~is_test_row)
    if "weights" in arrays:
        predicted = dataclasses.replace(predicted, weights=arrays["weights"][row_of_line])
    if "groups" in arrays:
        predicted = dataclasses.replace(predicted, groups=arrays["groups"][row_of_line])
    return predicted
