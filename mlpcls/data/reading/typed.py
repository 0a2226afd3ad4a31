"""Columns that come with their own types: from data frames, Parquet and JSON."""

import datetime
import decimal
import json
import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

KEPT_TYPES = (pl.Boolean, pl.Date, pl.Datetime, pl.Time, pl.Duration)
UNITS_OF_PERIODS = {"M": "M", "Y": "Y", "A": "Y", "D": "D", "h": "h", "H": "h", "min": "m", "T": "m", "s": "s"}


def plain(column: pl.Series) -> pl.Series:
    """Numbers, truth values, dates and durations keep their types. All else becomes stripped text."""
    dtype = column.dtype
    if dtype.is_numeric() or dtype in KEPT_TYPES:
        return column
    if isinstance(dtype, pl.Extension):
        if dtype.ext_name() == "pandas.period":
            return _period_starts(column.ext.storage(), json.loads(dtype.ext_metadata() or "{}").get("freq", ""))
        return plain(column.ext.storage())
    if dtype == pl.Object or (why_unusable(dtype) is None and len(column) < 100):
        return from_values(column.name, column.to_list())
    if why_unusable(dtype):
        return pl.Series(column.name, [""] * len(column), pl.String)
    return column.cast(pl.String).str.strip_chars().fill_null("")


def why_unusable(dtype: Any) -> str | None:
    if isinstance(dtype, pl.Extension):
        return why_unusable(dtype.ext_storage())
    if dtype.is_nested():
        return "lists or records"
    return "binary data" if dtype == pl.Binary else None


def _period_starts(counts: pl.Series, frequency: str) -> pl.Series:
    """pandas counts periods from 1970. Those of a rarer length stay counts, which are in order too."""
    letter = frequency.split("-")[0]
    unit, length = ("M", 3) if letter == "Q" else (UNITS_OF_PERIODS.get(letter), 1)
    if unit is None:
        return counts
    starts = (counts.fill_null(0).to_numpy() * length).astype(f"datetime64[{unit}]").astype("datetime64[us]")
    return pl.Series(counts.name, np.where(counts.is_null().to_numpy(), np.datetime64("NaT", "us"), starts))


def from_values(name: str, values: Sequence[Any]) -> pl.Series:
    """Python's values as one column: of their type if they share one, and otherwise as text."""
    types = set(map(type, values))
    if types == {str}:
        return pl.Series(name, [value.strip() for value in values], pl.String)
    if types == {float}:
        return pl.Series(name, values, pl.Float64)
    if types == {int} and max(map(abs, values)) < 2**63:
        return pl.Series(name, values, pl.Int64)
    values = [None if _is_missing(value) else getattr(value, "start_time", value) for value in values]  # of a period
    present = [value for value in values if value is not None]
    types = set(map(type, present))
    if not types:
        return pl.Series(name, values, pl.Float64)
    if types <= {bool, np.bool_}:
        return pl.Series(name, [None if value is None else bool(value) for value in values], pl.Boolean)
    if types == {int} and max(map(abs, present)) < 2**63:
        return pl.Series(name, values, pl.Int64)
    if all(issubclass(each, datetime.timedelta | np.timedelta64) for each in types):
        return pl.Series(name, np.array(values, "timedelta64[us]"))
    are_numbers = all(issubclass(each, numbers.Real | decimal.Decimal) for each in types)
    if are_numbers and not any(isinstance(value, numbers.Integral) and abs(int(value)) > 2**53 for value in present):
        return pl.Series(name, [None if value is None else float(value) for value in values], pl.Float64)
    is_naive = not any(getattr(value, "tzinfo", None) for value in present)
    if is_naive and all(issubclass(each, datetime.date | np.datetime64) for each in types):
        return pl.Series(name, np.array(values, "datetime64[us]"))
    return pl.Series(name, ["" if value is None else _as_cell(value) for value in values], pl.String)


def why_values_unusable(values: Sequence[Any]) -> str | None:
    """By the first value that is there."""
    for value in values:
        if isinstance(value, (list, tuple, set, dict, np.ndarray)):
            return "lists or records"
        if isinstance(value, bytes):
            return "binary data"
        if not _is_missing(value):
            break
    return None


def _is_missing(value: Any) -> bool:
    if isinstance(value, float | np.floating | np.datetime64 | np.timedelta64):
        return bool(value != value)
    return value is None or type(value).__name__ in ("NAType", "NaTType")  # pandas' own, without importing it


def _as_cell(value: Any) -> str:
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value).strip()
