"""Predictions as CSV text, written by polars a column at a time."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import polars as pl

from mlpcls import files
from mlpcls.data.reading.columns import Column, Text
from mlpcls.errors import shorten
from mlpcls.model.classifier import Classifier

CHUNK_CELLS = 1_000_000
LONGEST_VALUE = 80  # characters of a cell that a reason quotes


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


def reason_columns(cells: Mapping[str, pl.Series], shares: np.ndarray, n_reasons: int) -> list[pl.Series]:
    """Each like `contract = monthly (+0.21)`, the strongest first. `shares` is `[rows, columns of cells]`."""
    n_rows, n_columns = shares.shape
    names = pl.Series(list(cells))
    all_cells = pl.concat(list(cells.values()))
    order = np.argsort(-np.abs(shares), axis=1, kind="stable")
    columns = []
    for chosen in order.T[:n_reasons]:
        values = all_cells.gather(chosen * n_rows + np.arange(n_rows)).to_list()
        own_shares = shares[np.arange(n_rows), chosen].tolist()
        columns.append(pl.Series(list(map(_reason, names.gather(chosen), values, own_shares))))
    return columns + [pl.Series([""] * n_rows)] * (n_reasons - n_columns)


def _reason(column: str, value: str, share: float) -> str:
    digits = 2 if abs(share) >= 0.01 else 3
    return f"{column} = {shorten(value, LONGEST_VALUE) or '(missing)'} ({share:+z.{digits}f})"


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
    if isinstance(column, Text):
        return pl.Series(column.values, dtype=pl.String).gather(column.codes)
    return pl.Series(column)
