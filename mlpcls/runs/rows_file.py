"""Writes and reads `rows.csv`, which has the split, the label and the prediction of each row."""

import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from mlpcls import files, storage
from mlpcls.data.dataset import Data
from mlpcls.data.identifiers import IDENTIFIER
from mlpcls.data.splits import SPLITS
from mlpcls.errors import InputError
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
    """Return the rows of these splits: their cells before `prediction`, and their predictions."""
    classes = folders.read_metrics(folder)["classes"]
    try:
        cells, predicted = _parse(folder / folders.ROWS, classes)
        predicted = _with_weights_and_groups(folder, predicted)
        is_wanted = cells["split"].is_in(splits)
        return cells.filter(is_wanted), predicted[is_wanted.to_numpy()]
    except (pl.exceptions.PolarsError, IndexError):
        raise InputError(
            f"{folder / folders.ROWS} has been edited or damaged since training."
        ) from None


def _parse(path: Path, classes: list[str]) -> tuple[pl.DataFrame, Predicted]:
    """Return all lines of the file: their cells before `prediction`, and their predictions."""
    table = pl.read_csv(path, infer_schema=False)
    n_classes = len(classes)
    cells = table[:, : -n_classes - 1].with_columns(pl.all().str.replace(GUARDED_FORMULA, "$1"))
    class_names = cells["label"].fill_null("")
    labels = class_names.replace_strict(classes, range(n_classes), return_dtype=pl.Int64)
    probabilities = table[:, -n_classes:].cast(pl.Float64).to_numpy()
    log_probabilities = np.log(probabilities.clip(min=MIN_PROBABILITY))
    return cells, Predicted(log_probabilities, labels.to_numpy(), classes)


def _with_weights_and_groups(folder: Path, predicted: Predicted) -> Predicted:
    """Add the rows' weights and groups, which the run keeps with its splits."""
    if not (folder / folders.SPLITS).exists():
        return predicted
    with storage.loading(folder / folders.SPLITS, "splits") as (arrays, _):
        return dataclasses.replace(
            predicted, weights=arrays.get("weights"), groups=arrays.get("groups")
        )
