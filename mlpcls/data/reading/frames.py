"""Makes a Table of data in memory: data frames, arrays, and Python's lists and dicts.

pandas is never imported. Its objects are known by their attributes.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from mlpcls import limits
from mlpcls.data.reading import column_types
from mlpcls.data.reading.column_types import series_from_values
from mlpcls.data.reading.parsing import as_cells
from mlpcls.data.reading.table import Table, distinct_names, saved_index
from mlpcls.data.reading.vectors import without_tensor
from mlpcls.errors import InputError

ORIGIN = "X"  # what messages call the data, as scikit-learn does


def frame_table(X: Any) -> Table:
    """Return a Table of one chunk with the data in `X`.

    `X` is a pandas or polars frame, an array, a list of rows or of dicts, or a dict of columns or
    of one row's values.
    """
    labels, columns = _split_into_columns(X)
    header = [str(label) for label in labels or []]
    names = distinct_names(header or [""] * len(columns))
    limits.require_at_most(len(names), limits.COLUMNS, f"{ORIGIN}: columns")
    if len(set(map(len, columns))) != 1:
        raise InputError(
            f"{ORIGIN} must have at least one column, and equally many values in each."
        )

    table = Table(
        ORIGIN,
        names,
        iter([]),
        has_header=labels is not None,
        decimal_hint="point",
        index=saved_index(header, names),
    )
    series = [_to_series(name, values, table) for name, values in zip(names, columns, strict=True)]
    chunk = pl.DataFrame(series)
    if len(chunk):
        table.chunks = iter([chunk])
    return table


def _is_pandas(value: Any) -> bool:
    """Return whether this is a data frame or a series of pandas."""
    return hasattr(value, "iloc")


def _split_into_columns(X: Any) -> tuple[list[Any] | None, list[Any]]:
    """Return the labels of the columns, or None if they have none, and the columns themselves."""
    if isinstance(X, pl.DataFrame):
        return X.columns, X.get_columns()
    if _is_pandas(X):
        if X.ndim == 1:  # a series is one row
            X = X.to_frame().T
        return X.columns.tolist(), [column for _, column in X.items()]
    if isinstance(X, Mapping):
        return list(X), _columns_of_dict(X)
    if _is_list_of_dicts(X):
        return _columns_of_records(X)

    # As objects, the values in a list of rows keep their own types.
    array = np.array(X, object) if isinstance(X, list | tuple) else np.asarray(without_tensor(X))
    if array.ndim != 2:
        raise InputError(
            f"{ORIGIN} must be a table of rows and columns, but its shape is {array.shape}."
        )
    return None, list(array.T)


def _columns_of_dict(X: Mapping[Any, Any]) -> list[Any]:
    """Return a dict's values if all are sequences, and otherwise columns of one row."""
    are_columns = all(
        isinstance(value, list | tuple | range | pl.Series) or getattr(value, "ndim", 0) > 0
        for value in X.values()
    )
    if are_columns:
        return list(X.values())
    return [[value] for value in X.values()]


def _is_list_of_dicts(X: Any) -> bool:
    """Return whether this is a list or a tuple of one or more records."""
    return isinstance(X, list | tuple) and bool(X) and all(isinstance(row, Mapping) for row in X)


def _columns_of_records(records: list[Mapping[Any, Any]]) -> tuple[list[Any], list[Any]]:
    """Return all the records' keys, and a column for each, with None where a record lacks it."""
    labels = list(dict.fromkeys(label for record in records for label in record))
    columns = []
    for label in labels:
        columns.append([record.get(label) for record in records])
    return labels, columns


def _to_series(name: str, values: Any, table: Table) -> pl.Series:
    """Convert one column, and record in `table` whether its type is categorical or unusable."""
    if isinstance(values, pl.Series):
        return _from_polars(name, values, table)
    if _is_pandas(values):
        return _from_pandas(name, values, table)
    if isinstance(values, np.ndarray):
        return _from_numpy(name, values, table)
    content = column_types.why_values_unusable(values)
    if content:
        table.unusable[name] = content
    return series_from_values(name, values)


def _from_polars(name: str, column: pl.Series, table: Table) -> pl.Series:
    """Convert a series of polars, and record its type in `table`."""
    if column.dtype in (pl.Categorical, pl.Enum):
        table.categorical.add(name)
    content = column_types.why_type_unusable(column.dtype)
    if content:
        table.unusable[name] = content
    if column.name != name:
        column = column.alias(name)
    return column_types.normalize_column(column)


def _from_pandas(name: str, column: Any, table: Table) -> pl.Series:
    """Convert a series of pandas, and record its type in `table`."""
    if hasattr(column.dtype, "categories"):
        table.categorical.add(name)
        labels = as_cells(series_from_values(name, [*column.cat.categories, None]))
        codes = column.cat.codes.to_numpy().astype(np.int64)
        return labels.gather(codes % len(labels))  # a missing value's code is -1
    if hasattr(column.dtype, "freq"):  # periods
        column = column.dt.start_time
    # Times in a zone that has no name go on as objects, and become text.
    zone_name = getattr(getattr(column.dtype, "tz", None), "key", None)
    if zone_name:
        in_utc = pl.Series(name, column.dt.tz_convert(None).to_numpy("datetime64[us]"))
        return in_utc.dt.replace_time_zone("UTC").dt.convert_time_zone(zone_name)
    if isinstance(column.dtype, np.dtype):
        return _from_numpy(name, column.to_numpy(), table)
    return _from_numpy(name, column.to_numpy(object), table)


def _from_numpy(name: str, array: np.ndarray, table: Table) -> pl.Series:
    """Convert an array of NumPy, and record in `table` if its objects are unusable."""
    kind = array.dtype.kind
    if kind == "f":
        return pl.Series(name, array.astype(float))
    if kind in "iub":  # integers and booleans
        return pl.Series(name, array)
    if kind in "mM":  # durations and dates
        return pl.Series(name, array.astype(f"{kind}8[us]"))
    if kind == "S":  # byte strings
        array = array.astype(str)
    return _to_series(name, array.tolist(), table)
