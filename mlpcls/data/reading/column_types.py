"""Converts polars columns and Python values to the few types that a Table's columns may have."""

import datetime
import decimal
import json
import numbers
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import polars as pl

from mlpcls.data.reading.vectors import as_vector, is_vector_type, without_tensor

KEPT_TYPES = (pl.Boolean, pl.Date, pl.Datetime, pl.Time, pl.Duration)  # besides numbers and vectors
MAX_INT64 = 2**63 - 1
MAX_EXACT_IN_DOUBLE = 2**53
PANDAS_MISSING_TYPES = ("NAType", "NaTType")  # by name, so as not to import pandas
# The frequencies of pandas' periods, each as a NumPy unit and a number of those.
PERIOD_LENGTHS = {
    "Y": ("Y", 1),
    "A": ("Y", 1),
    "Q": ("M", 3),
    "M": ("M", 1),
    "D": ("D", 1),
    "h": ("h", 1),
    "H": ("h", 1),
    "min": ("m", 1),
    "T": ("m", 1),
    "s": ("s", 1),
}


def normalize_column(column: pl.Series) -> pl.Series:
    """Keep numbers, vectors, booleans, dates and durations, and make all else stripped text."""
    dtype = column.dtype
    if isinstance(dtype, pl.Datetime) and (dtype.time_zone or "").startswith(("+", "-")):
        return _as_text_with_offset(column, dtype)
    if dtype.is_numeric() or dtype in KEPT_TYPES or is_vector_type(dtype):
        return column
    if isinstance(dtype, pl.Extension):
        return _normalize_extension(column, dtype)
    if dtype == pl.Object:
        return series_from_values(column.name, column.to_list())
    if why_type_unusable(dtype):
        return pl.Series(column.name, [""] * len(column), pl.String)
    return column.cast(pl.String).str.strip_chars().fill_null("")


def _as_text_with_offset(column: pl.Series, dtype: pl.Datetime) -> pl.Series:
    """Write out times whose zone is an offset such as +05:30, which polars can't compute with."""
    offset = str(dtype.time_zone)
    in_utc = column.to_physical().cast(pl.Datetime(dtype.time_unit))
    local = in_utc.dt.offset_by(offset.replace(":", "h") + "m")
    return local.dt.to_string(f"%F %T%.f{offset}").fill_null("")


def _normalize_extension(column: pl.Series, dtype: pl.Extension) -> pl.Series:
    """Convert an Arrow extension type: pandas' periods to dates, and others as they are stored."""
    if dtype.ext_name() != "pandas.period":
        return normalize_column(column.ext.storage())
    frequency = json.loads(dtype.ext_metadata() or "{}").get("freq", "")
    return _period_starts(column.ext.storage(), frequency)


def _period_starts(ordinals: pl.Series, frequency: str) -> pl.Series:
    """Return the first moment of each period, which pandas stores as a count from 1970."""
    code = frequency.split("-")[0]  # the Q of Q-DEC
    if code not in PERIOD_LENGTHS:
        return ordinals  # they are in the right order too
    unit, n_units = PERIOD_LENGTHS[code]
    units_since_1970 = ordinals.fill_null(0).to_numpy() * n_units
    starts = units_since_1970.astype(f"datetime64[{unit}]").astype("datetime64[us]")
    starts[ordinals.is_null().to_numpy()] = np.datetime64("NaT", "us")
    return pl.Series(ordinals.name, starts)


def why_type_unusable(dtype: Any) -> str | None:
    """Return what a column of this polars type holds that can't be a feature, or None."""
    if isinstance(dtype, pl.Extension):
        return why_type_unusable(dtype.ext_storage())
    if dtype.is_nested() and not is_vector_type(dtype):
        return "lists or records"
    if dtype == pl.Binary:
        return "binary data"
    return None


def why_values_unusable(values: Sequence[Any]) -> str | None:
    """Return what these Python values are that can't be a feature, or None.

    The first value that is not missing decides.
    """
    first = next((value for value in values if not _is_missing(value)), None)
    if isinstance(first, list | tuple | set | dict | np.ndarray) and as_vector(first) is None:
        return "lists or records"
    if isinstance(first, bytes):
        return "binary data"
    return None


def series_from_values(name: str, values: Sequence[Any]) -> pl.Series:
    """Make a column of Python values: of their type if they share one, and otherwise of text."""
    if set(map(type, values)) == {str}:
        return pl.Series(name, [value.strip() for value in values], pl.String)
    values = [_plain_value(value) for value in values]
    typed = _typed_series(name, values)
    if typed is not None:
        return typed
    return pl.Series(name, [_as_string(value) for value in values], pl.String)


def _plain_value(value: Any) -> Any:
    """Return None for a missing value, a tensor's numbers, or the start of a period of pandas."""
    if hasattr(type(value), "detach"):
        value = without_tensor(value)[()]  # a number if the tensor has no axes
    if _is_missing(value):
        return None
    return getattr(value, "start_time", value)


def _typed_series(name: str, values: list[Any]) -> pl.Series | None:
    """Make a column of the type that the values share, with None as missing. Else return None."""
    present = [value for value in values if value is not None]
    types = set(map(type, present))
    if not types:
        return pl.Series(name, values, pl.Float64)
    if all(as_vector(value) is not None for value in present):
        return pl.Series(name, _convert(values, as_vector), pl.List(pl.Float32))
    if types <= {bool, np.bool_}:
        return pl.Series(name, _convert(values, bool), pl.Boolean)
    if types == {int} and max(map(abs, present)) <= MAX_INT64:
        return pl.Series(name, values, pl.Int64)
    if _are_all(types, datetime.timedelta | np.timedelta64):
        return pl.Series(name, np.array(values, "timedelta64[us]"))
    if _are_all(types, numbers.Real | decimal.Decimal) and not _has_huge_integer(present):
        return pl.Series(name, _convert(values, float), pl.Float64)
    if _are_all(types, datetime.date | np.datetime64) and not _has_time_zone(present):
        return pl.Series(name, np.array(values, "datetime64[us]"))
    return None


def _are_all(types: set[type], bases: Any) -> bool:
    """Return whether every type is a subclass of one of the bases."""
    return all(issubclass(value_type, bases) for value_type in types)


def _has_huge_integer(values: list[Any]) -> bool:
    """Return whether a double would lose digits of one of the integers, such as an identifier."""
    integers = (value for value in values if isinstance(value, numbers.Integral))
    return any(abs(int(value)) > MAX_EXACT_IN_DOUBLE for value in integers)


def _has_time_zone(values: list[Any]) -> bool:
    """Return whether any of the dates has a time zone, which NumPy would drop."""
    return any(getattr(value, "tzinfo", None) for value in values)


def _convert(values: list[Any], convert: Callable[[Any], Any]) -> list[Any]:
    """Convert each value that is not None."""
    return [None if value is None else convert(value) for value in values]


def _as_string(value: Any) -> str:
    """Return a value as a cell's text: stripped, with "" for None and 12 for 12.0."""
    if value is None:
        return ""
    if isinstance(value, float):
        return str(value).removesuffix(".0")
    return str(value).strip()


def _is_missing(value: Any) -> bool:
    """Return whether a value is None, NaN, or a missing value of NumPy or pandas."""
    if isinstance(value, float | np.floating | np.datetime64 | np.timedelta64):
        return bool(value != value)
    return value is None or type(value).__name__ in PANDAS_MISSING_TYPES
