"""The columns of `predict --reasons`: each row's largest Shapley values, in words."""

import math

import numpy as np
import polars as pl

from mlpcls.data.encoding import Encoder
from mlpcls.data.encoding.cycles import VALUES_PER_CYCLE
from mlpcls.data.reading.parsing import as_cells
from mlpcls.data.reading.table import Table
from mlpcls.explain import shapley
from mlpcls.explain.value_names import holds_dates
from mlpcls.messages import shorten
from mlpcls.prediction.classifier import Classifier
from mlpcls.prediction.inference import PredictedChunk

MAX_QUOTED_LENGTH = 80  # characters of a cell that a reason quotes
# Dates count from 1970-01-01, which was a Thursday.
WEEKDAYS = ("Thursday", "Friday", "Saturday", "Sunday", "Monday", "Tuesday", "Wednesday")


def reason_columns(
    classifier: Classifier,
    table: Table,
    chunk: PredictedChunk,
    positive_class: int | None,
    n_reasons: int,
    are_all_flagged: bool,
) -> list[pl.Series]:
    """Return the columns `reason_1` and so on, with cells like `contract = monthly (+0.21)`.

    A flagged row starts with its strongest reason for the positive class, and any other with its
    strongest against. Without a positive class, each row's predicted class is explained.
    """
    titles = [f"reason_{rank + 1}" for rank in range(n_reasons)]
    if len(chunk.inputs) == 0:
        return [pl.Series(title, [], pl.String) for title in titles]

    predictions = classifier.decide(chunk.log_probabilities)
    if positive_class is None:
        values = _shapley_values(classifier, chunk.inputs, predictions)
        strengths = np.abs(values)
    else:
        explained_classes = np.full_like(predictions, positive_class)
        values = _shapley_values(classifier, chunk.inputs, explained_classes)
        is_flagged = (predictions == positive_class) | are_all_flagged
        strengths = np.where(is_flagged[:, None], values, -values)
    strongest = np.argsort(-strengths, axis=1, kind="stable")[:, :n_reasons].tolist()

    names_in_table = table.lookup_all(classifier.encoder.formats)
    cells = {name: as_cells(chunk.cells[in_table]) for name, in_table in names_in_table.items()}
    names = list(cells)
    text_names = {text.name for text in classifier.encoder.texts}
    weekdays = _weekdays(classifier.encoder, chunk.inputs)
    reasons = np.full((n_reasons, len(values)), "", object)
    for row, row_cells in enumerate(pl.DataFrame(cells).iter_rows()):
        for rank, column in enumerate(strongest[row]):
            name = names[column]
            cell = shorten(row_cells[column], MAX_QUOTED_LENGTH)
            if cell and name in text_names:
                cell = f'"{cell}"'
            elif name in weekdays and weekdays[name][row]:
                cell = f"{weekdays[name][row]} {cell}"
            reasons[rank, row] = _describe(name, cell, values[row, column])
    return [pl.Series(title, texts.tolist()) for title, texts in zip(titles, reasons, strict=True)]


def _weekdays(encoder: Encoder, inputs: np.ndarray) -> dict[str, np.ndarray]:
    """Name each row's weekday, for the dates whose weekday the model sees. A missing one is "".

    They are read from the encoded rows, since only those show how `06/01/2024` was understood.
    """
    weekdays = {}
    for number in encoder.numbers:
        if "week" not in number.cycles or not holds_dates(number.format):
            continue
        start = 1 + VALUES_PER_CYCLE * number.cycles.index("week")  # after the scaled date
        indices = encoder.indices(number.name)[start : start + VALUES_PER_CYCLE]
        cosines, sines = inputs[:, indices].T
        phases = np.arctan2(sines, cosines) / math.tau
        days = np.round(phases * len(WEEKDAYS)).astype(int) % len(WEEKDAYS)
        is_missing = (cosines == 0) & (sines == 0)
        weekdays[number.name] = np.where(is_missing, "", np.array(WEEKDAYS)[days])
    return weekdays


def _shapley_values(
    classifier: Classifier, inputs: np.ndarray, explained_classes: np.ndarray
) -> np.ndarray:
    """Return the Shapley values `[rows, columns]`, each row's for its own explained class."""
    values = []
    for rows, block in shapley.value_blocks(classifier, inputs):  # [rows, columns, classes]
        values.append(block[np.arange(len(block)), :, explained_classes[rows]])
    return np.concatenate(values)


def _describe(name: str, cell: str, shapley_value: float) -> str:
    """Return a reason in words. A value too small for two decimals gets three."""
    n_decimals = 2 if abs(shapley_value) >= 0.01 else 3
    shown = cell or "(missing)"
    return f"{name} = {shown} ({shapley_value:+z.{n_decimals}f})"
