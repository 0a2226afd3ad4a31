"""Typed data as table columns: data frames, arrays and Python values. Parquet and JSON use the same conversions."""

import datetime
import decimal
import json
import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from mlpcls import limits
from mlpcls.data.reading.parsing import as_cells
from mlpcls.data.reading.table import Table, distinct_names, saved_index
from mlpcls.data.reading.vectors import as_vector, is_vector_type
from mlpcls.errors import InputError

ORIGIN = "X"
KEPT_TYPES = (pl.Boolean, pl.Date, pl.Datetime, pl.Time, pl.Duration)
UNITS_OF_PERIODS = {
    "M": "M",
    "Y": "Y",
    "A": "Y",
    "D": "D",
    "h": "h",
    "H": "h",
    "min": "m",
    "T": "m",
    "s": "s",
}


def frame_table(X: Any) -> Table:
    """From a pandas or polars frame, an array or a list of rows, a dict (a record, or columns) or a list of dicts."""
    table = Table(ORIGIN, [], iter([]), decimal_hint="point")
    given, values = _named_columns(X)
    table.has_header = given is not None
    table.names = distinct_names(map(str, given or [""] * len(values)))
    table.index = saved_index(list(map(str, given or [])), table.names)
    limits.require_at_most(len(table.names), limits.COLUMNS, f"{ORIGIN}: columns")
    if not values or len(set(map(len, values))) > 1:
        raise InputError(
            f"{ORIGIN} must have at least one column, and equally many values in each."
        )
    chunk = pl.DataFrame(
        [_column(name, each, table) for name, each in zip(table.names, values, strict=True)]
    )
    table.chunks = iter([chunk] if len(chunk) else [])
    return table


def _named_columns(X: Any) -> tuple[list[Any] | None, list[Any]]:
    if isinstance(X, pl.DataFrame):
        return X.columns, X.get_columns()
    if hasattr(X, "iloc"):
        frame = X.to_frame().T if X.ndim == 1 else X
        return frame.columns.tolist(), [column for _, column in frame.items()]
    if isinstance(X, Mapping):
        is_columns = all(
            isinstance(each, list | tuple | range | pl.Series) or getattr(each, "ndim", 0) > 0
            for each in X.values()
        )
        return list(X), [each if is_columns else [each] for each in X.values()]
    if isinstance(X, list | tuple) and X and all(isinstance(row, Mapping) for row in X):
        names = list(dict.fromkeys(name for row in X for name in row))
        return names, [[row.get(name) for row in X] for name in names]
    array = np.array(X, object) if isinstance(X, list | tuple) else np.asarray(X)
    if array.ndim != 2:
        raise InputError(
            f"{ORIGIN} must be a table of rows and columns, but its shape is {array.shape}."
        )
    return None, list(array.T)


def _column(name: str, values: Any, table: Table) -> pl.Series:
    """Also records in `table` whether the column's type is categorical or unusable."""
    if isinstance(values, pl.Series):
        if values.dtype in (pl.Categorical, pl.Enum):
            table.categorical.add(name)
        if why := why_unusable(values.dtype):
            table.unusable[name] = why
        return normalize_column(values if values.name == name else values.alias(name))
    if hasattr(values, "iloc"):
        if hasattr(values.dtype, "categories"):
            table.categorical.add(name)
            labels = as_cells(series_from_values(name, [*values.cat.categories, None]))
            codes = values.cat.codes.to_numpy().astype(np.int64)
            return labels.gather(codes % len(labels))  # a missing value's code is -1
        if hasattr(values.dtype, "freq"):
            values = values.dt.start_time
        if zone := getattr(
            getattr(values.dtype, "tz", None), "key", None
        ):  # a zone with no name gives text
            in_utc = pl.Series(name, values.dt.tz_convert(None).to_numpy("datetime64[us]"))
            return in_utc.dt.replace_time_zone("UTC").dt.convert_time_zone(zone)
        values = (
            values.to_numpy() if isinstance(values.dtype, np.dtype) else values.to_numpy(object)
        )
    if isinstance(values, np.ndarray):
        if values.dtype.kind in "fiub":
            return pl.Series(name, values.astype(float) if values.dtype.kind == "f" else values)
        if values.dtype.kind in "mM":
            return pl.Series(name, values.astype(f"{values.dtype.kind}8[us]"))
        values = values.astype(str).tolist() if values.dtype.kind == "S" else values.tolist()
    if why := why_values_unusable(values):
        table.unusable[name] = why
    return series_from_values(name, values)


def normalize_column(column: pl.Series) -> pl.Series:
    """Numbers, vectors, booleans, dates and durations keep their types. All else becomes stripped text."""
    dtype = column.dtype
    if isinstance(dtype, pl.Datetime) and (zone := dtype.time_zone or "").startswith(("+", "-")):
        # Polars can't compute with a zone such as +05:30, so the times are written out with it.
        local = (
            column.to_physical()
            .cast(pl.Datetime(dtype.time_unit))
            .dt.offset_by(zone.replace(":", "h") + "m")
        )
        return local.dt.to_string(f"%F %T%.f{zone}").fill_null("")
    if dtype.is_numeric() or dtype in KEPT_TYPES or is_vector_type(dtype):
        return column
    if isinstance(dtype, pl.Extension):
        if dtype.ext_name() == "pandas.period":
            return _period_starts(
                column.ext.storage(), json.loads(dtype.ext_metadata() or "{}").get("freq", "")
            )
        return normalize_column(column.ext.storage())
    if dtype == pl.Object:
        return series_from_values(column.name, column.to_list())
    if why_unusable(dtype):
        return pl.Series(column.name, [""] * len(column), pl.String)
    return column.cast(pl.String).str.strip_chars().fill_null("")


def why_unusable(dtype: Any) -> str | None:
    if isinstance(dtype, pl.Extension):
        return why_unusable(dtype.ext_storage())
    if dtype.is_nested() and not is_vector_type(dtype):
        return "lists or records"
    return "binary data" if dtype == pl.Binary else None


def _period_starts(counts: pl.Series, frequency: str) -> pl.Series:
    """pandas counts periods from 1970. Those of a rarer length stay counts, which are in order too."""
    letter = frequency.split("-")[0]
    unit, length = ("M", 3) if letter == "Q" else (UNITS_OF_PERIODS.get(letter), 1)
    if unit is None:
        return counts
    starts = (
        (counts.fill_null(0).to_numpy() * length)
        .astype(f"datetime64[{unit}]")
        .astype("datetime64[us]")
    )
    return pl.Series(
        counts.name, np.where(counts.is_null().to_numpy(), np.datetime64("NaT", "us"), starts)
    )


def series_from_values(name: str, values: Sequence[Any]) -> pl.Series:
    """Python's values as one column: of their type if they share one, and otherwise as text."""
    if set(map(type, values)) == {str}:
        return pl.Series(name, [value.strip() for value in values], pl.String)
    values = [
        None if _is_missing(value) else getattr(value, "start_time", value) for value in values
    ]  # of a period
    present = [value for value in values if value is not None]
    types = set(map(type, present))
    if not types:
        return pl.Series(name, values, pl.Float64)
    if all(as_vector(value) is not None for value in present):
        return pl.Series(
            name,
            [None if value is None else as_vector(value) for value in values],
            pl.List(pl.Float32),
        )
    if types <= {bool, np.bool_}:
        return pl.Series(
            name, [None if value is None else bool(value) for value in values], pl.Boolean
        )
    if types == {int} and max(map(abs, present)) < 2**63:
        return pl.Series(name, values, pl.Int64)
    if all(issubclass(each, datetime.timedelta | np.timedelta64) for each in types):
        return pl.Series(name, np.array(values, "timedelta64[us]"))
    are_numbers = all(issubclass(each, numbers.Real | decimal.Decimal) for each in types)
    if are_numbers and not any(
        isinstance(value, numbers.Integral) and abs(int(value)) > 2**53 for value in present
    ):
        return pl.Series(
            name, [None if value is None else float(value) for value in values], pl.Float64
        )
    is_naive = not any(getattr(value, "tzinfo", None) for value in present)
    if is_naive and all(issubclass(each, datetime.date | np.datetime64) for each in types):
        return pl.Series(name, np.array(values, "datetime64[us]"))
    values = [
        str(value).removesuffix(".0") if isinstance(value, float) else value for value in values
    ]
    return pl.Series(
        name, ["" if value is None else str(value).strip() for value in values], pl.String
    )


def why_values_unusable(values: Sequence[Any]) -> str | None:
    """By the first value that is there."""
    for value in values:
        if isinstance(value, (list, tuple, set, dict, np.ndarray)):
            return "lists or records" if as_vector(value) is None else None
        if isinstance(value, bytes):
            return "binary data"
        if not _is_missing(value):
            break
    return None


def _is_missing(value: Any) -> bool:
    if isinstance(value, float | np.floating | np.datetime64 | np.timedelta64):
        return bool(value != value)
    return value is None or type(value).__name__ in (
        "NAType",
        "NaTType",
    )  # pandas' own, without importing it
