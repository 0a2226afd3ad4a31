"""Predictions as CSV text, written by polars a column at a time."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import polars as pl

from mlpcls import files
from mlpcls.data.reading.columns import Column, Text
from mlpcls.model.classifier import Classifier

CHUNK_CELLS = 1_000_000


def prediction_lines(
    classifier: Classifier, log_probabilities: np.ndarray, leading: Mapping[str, Column], carried: Mapping[str, Text]
) -> Iterator[str]:
    """The header, then many lines at a time: `leading`, the user's own columns, the prediction and probabilities."""
    ours = prediction_header(classifier.classes)
    yield from files.csv_lines([[*leading, *apart_from([*leading, *ours], list(carried)), *ours]])
    given = [_series(column) for column in (*leading.values(), *carried.values())]
    step = max(1, CHUNK_CELLS // len(classifier.classes))
    for start in range(0, len(log_probabilities), step):
        predicted = prediction_columns(classifier, log_probabilities[start : start + step])
        yield csv_text([*(column[start : start + step] for column in given), *predicted])


def prediction_header(classes: Sequence[str]) -> list[str]:
    return ["prediction", *(f"p_{name}" for name in classes)]


def prediction_columns(classifier: Classifier, log_probabilities: np.ndarray) -> list[pl.Series]:
    labels = pl.Series(classifier.classes).gather(classifier.decide(log_probabilities))
    probabilities = np.exp(log_probabilities.T.clip(min=-600), dtype=float)  # spreadsheets can't read smaller numbers
    return [labels, *(pl.Series(own).round_sig_figs(7) for own in probabilities)]


def apart_from(ours: Sequence[str], names: Sequence[str]) -> list[str]:
    """The user's column names, changed where one is also ours."""
    return [f"{name} (input)" if name in ours else name for name in names]


def csv_text(columns: Sequence[pl.Series]) -> str:
    safe = (_guarded(column) if column.dtype == pl.String else column for column in columns)
    return pl.DataFrame({str(place): column for place, column in enumerate(safe)}).write_csv(include_header=False)


def _guarded(cells: pl.Series) -> pl.Series:
    """`files.as_text_cell` for a whole column. An empty cell becomes null, which polars writes without quotes."""
    is_formula = cells.str.contains(f"^(?:{files.FORMULA.pattern})")
    if is_formula.any():
        is_formula &= ~cells.str.contains(f"^(?:{files.HARMLESS.pattern})$")
        cells = ("'" + cells).zip_with(is_formula, cells)
    return cells.set(cells == "", None)


def _series(column: Column) -> pl.Series:
    return (
        pl.Series(column.values, dtype=pl.String).gather(column.codes)
        if isinstance(column, Text)
        else pl.Series(column)
    )
