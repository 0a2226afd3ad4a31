"""Turns one column's cells into values by its Format, or into text."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from mlpcls.data.reading import dates, durations, numbers, units, vectors
from mlpcls.data.reading.columns import Format, Text
from mlpcls.migrations import format_1_cells

# Plain Python is faster than polars up to here, which matters when predicting one record.
MAX_ROWS_IN_PYTHON = 500


def read_values(column: pl.Series, fmt: Format) -> np.ndarray:
    """Return a column as doubles, with NaN for missing values, infinities and unreadable cells."""
    values = _read_column(column, fmt)
    return np.where(np.isfinite(values), values, np.nan)


def _read_column(column: pl.Series, fmt: Format) -> np.ndarray:
    """Read a column by its own type if that suits the format, and otherwise parse it as text."""
    if not fmt.rules.has_current_cell_parser:
        return format_1_cells.read(column, fmt)
    typed_values = _read_typed(column, fmt)
    if typed_values is not None:
        return typed_values
    return _read_text(as_cells(column), fmt)


def _read_text(cells: pl.Series, fmt: Format) -> np.ndarray:
    """Read text as durations, dates or numbers, whichever the format says."""
    if fmt.clock:
        return durations.read(cells, fmt)
    if fmt.kind == "date":
        return dates.read(cells, fmt)
    return numbers.read(cells, fmt)


def _read_typed(column: pl.Series, fmt: Format) -> np.ndarray | None:
    """Return the values of a column whose type suits the format, or None if it must be parsed."""
    dtype = column.dtype
    if dtype.is_numeric() and (fmt.kind == "number" or fmt.clock):
        return column.cast(pl.Float64).to_numpy() / fmt.divisors.get("", 1.0)
    if dtype == pl.Boolean and fmt.kind == "number":
        return column.cast(pl.Float64).to_numpy()
    if dtype.is_temporal():
        return _read_temporal(column, fmt)
    return None


def _read_temporal(column: pl.Series, fmt: Format) -> np.ndarray | None:
    """Return the values of durations, times or dates, or None if the format is of another kind."""
    dtype = column.dtype
    if dtype == pl.Duration and (fmt.clock or fmt.unit in units.UNIT_SIZES):
        return _in_days(column.to_numpy()) / units.unit_divisor("days", fmt.unit or "days")
    if dtype == pl.Time and fmt.clock:
        nanoseconds = column.to_physical().to_numpy()
        return nanoseconds / 1e9 / units.SECONDS_PER_DAY
    if dtype in (pl.Date, pl.Datetime) and fmt.kind == "date" and not fmt.clock:
        return _days_since_1970(column, fmt)
    return None


def _days_since_1970(column: pl.Series, fmt: Format) -> np.ndarray:
    """Return typed dates as days. Those without a time zone are in training's usual one."""
    has_zone = getattr(column.dtype, "time_zone", None) is not None
    if has_zone and not fmt.has_zones:  # training knew only local times
        column = column.dt.replace_time_zone(None)
    days = _in_days(column.to_numpy() - np.datetime64(0, "D"))
    if has_zone:
        return days
    return days - fmt.zone_hours / 24


def _in_days(timedeltas: np.ndarray) -> np.ndarray:
    """Convert NumPy's time differences to numbers of days."""
    return timedeltas.astype("timedelta64[us]") / np.timedelta64(1, "D")


def as_cells(column: pl.Series) -> pl.Series:
    """Return a column of any type as strings, with "" for a missing value and 12 for 12.0."""
    dtype = column.dtype
    if dtype == pl.String:
        return column
    if vectors.is_vector_type(dtype):
        return vectors.as_printed(column)
    if dtype == pl.Duration:
        return column.dt.to_string("iso").fill_null("")
    if dtype.is_float():
        column = column.fill_nan(None)
    cells = column.cast(pl.String).fill_null("")
    if dtype.is_float() or dtype.is_decimal():
        return cells.str.strip_suffix(".0")
    return cells


def as_text(column: pl.Series) -> Text:
    """Return a column of any type as dictionary-encoded Text."""
    cells = as_cells(column)
    if len(cells) <= MAX_ROWS_IN_PYTHON:
        return Text.from_cells(cells.to_list())
    values = cells.unique(maintain_order=True)
    codes = cells.cast(pl.Enum(values)).to_physical().cast(pl.Int32)
    return Text(codes.to_numpy(), values.to_list())


def without_missing_codes(column: pl.Series, codes: Sequence[str]) -> pl.Series:
    """Empty the cells that hold one of the user's codes for a missing value, such as -999."""
    if not codes or column.dtype.is_nested():
        return column

    def comparable(cells: pl.Series) -> pl.Series:
        return cells.str.to_lowercase().str.replace(r"\.0+$", "")

    is_code = comparable(as_cells(column)).is_in(comparable(pl.Series(codes)).to_list())
    empty = "" if column.dtype == pl.String else None
    return column.set(is_code, empty)


def missing_values(fmt: Format) -> list[float]:
    """Return the user's codes for a missing value as numbers, read by the column's format."""
    if not fmt.missing:
        return []
    return read_values(pl.Series(fmt.missing), fmt).tolist()
