"""The columns of `predict --reasons`: each row's largest Shapley values, in words."""

import numpy as np
import polars as pl

from mlpcls.data.reading.parsing import as_cells
from mlpcls.data.reading.table import Table
from mlpcls.explain import shapley
from mlpcls.messages import shorten
from mlpcls.prediction.classifier import Classifier
from mlpcls.prediction.inference import PredictedChunk

MAX_QUOTED_LENGTH = 80  # characters of a cell that a reason quotes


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
    reasons = np.full((n_reasons, len(values)), "", object)
    for row, row_cells in enumerate(pl.DataFrame(cells).iter_rows()):
        for rank, column in enumerate(strongest[row]):
            reasons[rank, row] = _describe(names[column], row_cells[column], values[row, column])
    return [pl.Series(f"reason_{rank + 1}", texts.tolist()) for rank, texts in enumerate(reasons)]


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
    quoted = shorten(cell, MAX_QUOTED_LENGTH) or "(missing)"
    return f"{name} = {quoted} ({shapley_value:+z.{n_decimals}f})"
