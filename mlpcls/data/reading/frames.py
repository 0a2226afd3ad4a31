"""Data that is already in Python, as a Table."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from mlpcls import limits
from mlpcls.data.reading import typed
from mlpcls.data.reading.formats import FEW_ROWS, as_cells
from mlpcls.data.reading.grid import distinct_names
from mlpcls.data.reading.table import Table
from mlpcls.errors import InputError

ORIGIN = "X"


def frame_table(X: Any) -> Table:
    """From a pandas or polars frame, an array or a list of rows, a dict (a record, or columns) or a list of dicts."""
    table = Table(ORIGIN, [], iter([]), decimal_hint="point")
    given, values = _named_columns(X)
    table.has_header = given is not None
    table.names = distinct_names(map(str, given or [""] * len(values)))
    limits.require_at_most(len(table.names), limits.COLUMNS, f"{ORIGIN}: columns")
    if not values or len(set(map(len, values))) > 1:
        raise InputError(f"{ORIGIN} must have at least one column, and equally many values in each.")
    chunk = pl.DataFrame([_column(name, each, table) for name, each in zip(table.names, values, strict=True)])
    table.chunks = iter([chunk] if len(chunk) else [])
    return table


def _named_columns(X: Any) -> tuple[list[Any] | None, list[Any]]:
    if isinstance(X, pl.DataFrame):
        return X.columns, X.get_columns()
    if hasattr(X, "iloc"):
        return _pandas_columns(X.to_frame().T if X.ndim == 1 else X)
    if isinstance(X, Mapping):
        is_columns = all(
            isinstance(each, list | tuple | range | pl.Series) or getattr(each, "ndim", 0) == 1 for each in X.values()
        )
        return list(X), [each if is_columns else [each] for each in X.values()]
    if isinstance(X, list | tuple) and X and all(isinstance(row, Mapping) for row in X):
        names = list(dict.fromkeys(name for row in X for name in row))
        return names, [[row.get(name) for row in X] for name in names]
    array = np.array(X, object) if isinstance(X, list | tuple) else np.asarray(X)
    if array.ndim != 2:
        raise InputError(f"{ORIGIN} must be a table of rows and columns, but its shape is {array.shape}.")
    return None, list(array.T)


def _pandas_columns(X: Any) -> tuple[list[Any], list[Any]]:
    """pandas is slow to hand over a column, so a few rows of plain types are taken in one piece."""
    is_plain = all(dtype.kind in "fiubO" and not hasattr(dtype, "categories") for dtype in set(X.dtypes.tolist()))
    if len(X) <= FEW_ROWS / 10 and is_plain:
        return X.columns.tolist(), X.to_numpy(object).T.tolist()
    return X.columns.tolist(), [column for _, column in X.items()]


def _column(name: str, values: Any, table: Table) -> pl.Series:
    """Notes in the table what the type says of the column."""
    if isinstance(values, list):
        return _from_list(name, values, table)
    if isinstance(values, pl.Series):
        if values.dtype in (pl.Categorical, pl.Enum):
            table.categorical.add(name)
        if why := typed.why_unusable(values.dtype):
            table.unusable[name] = why
        return typed.plain(values if values.name == name else values.alias(name))
    if hasattr(values, "iloc"):
        if hasattr(values.dtype, "categories"):
            table.categorical.add(name)
            labels = as_cells(typed.from_values(name, [*values.cat.categories, None]))
            return labels.gather(values.cat.codes.to_numpy().astype(np.int64) % len(labels))  # a gap's code is -1
        if hasattr(values.dtype, "freq"):
            values = values.dt.start_time
        if getattr(values.dtype, "tz", None):
            return _zoned(name, values)
        values = values.to_numpy() if isinstance(values.dtype, np.dtype) else values.to_numpy(object)
    if isinstance(values, np.ndarray):
        if values.dtype.kind in "fiub":
            return pl.Series(name, values.astype(float) if values.dtype.kind == "f" else values)
        if values.dtype.kind in "mM":
            return pl.Series(name, values.astype(f"{values.dtype.kind}8[us]"))
        values = values.astype(str).tolist() if values.dtype.kind == "S" else values.tolist()
    return _from_list(name, values, table)


def _from_list(name: str, values: Sequence[Any], table: Table) -> pl.Series:
    if why := typed.why_values_unusable(values):
        table.unusable[name] = why
    return typed.from_values(name, values)


def _zoned(name: str, values: Any) -> pl.Series:
    """In its zone if that has a name that polars knows, and otherwise as text with each offset."""
    zone = getattr(values.dtype.tz, "key", None)
    if zone is None:
        return typed.from_values(name, values.tolist())
    in_utc = pl.Series(name, values.dt.tz_convert(None).to_numpy("datetime64[us]"))
    return in_utc.dt.replace_time_zone("UTC").dt.convert_time_zone(zone)
