"""Reads Parquet files, with what pandas records in them about its index and its categories."""

import contextlib
import itertools
import json
import os
import threading
from collections.abc import Iterator

import polars as pl

from mlpcls.data.reading import column_types, structured
from mlpcls.data.reading.table import Table
from mlpcls.data.reading.table_file import TableFile
from mlpcls.errors import InputError

CHUNK_CELLS = 2**22
MIN_CHUNK_ROWS = 1000
CELLS_PER_VECTOR = 500  # a guess, since the schema doesn't give a list's length
# Without this environment variable, polars panics at a time zone such as +05:30.
ALLOW_ANY_ZONE = "POLARS_IGNORE_TIMEZONE_PARSE_ERROR"

_environment_lock = threading.Lock()


def open_table(source: TableFile) -> Table:
    """Open a Parquet file. Its rows are read only as the chunks are."""
    file = source.seekable()
    with _reading(source):
        scan = pl.scan_parquet(file, glob=False)
        schema = scan.collect_schema()
        pandas_metadata = json.loads(pl.read_parquet_metadata(file).get("pandas", "{}"))

    pandas_types = {
        column.get("field_name"): column.get("pandas_type")
        for column in pandas_metadata.get("columns", [])
    }
    categorical = set()
    unusable = {}
    for name, dtype in schema.items():
        if dtype in (pl.Categorical, pl.Enum) or pandas_types.get(name) == "categorical":
            categorical.add(name)
        content = column_types.why_type_unusable(dtype)
        if content:
            unusable[name] = content
    index = [name for name in schema if name in pandas_metadata.get("index_columns", [])]
    chunks = _chunks(source, scan, schema)
    return structured.make_table(
        source, list(schema), chunks, categorical=categorical, unusable=unusable, index=index
    )


def _chunks(source: TableFile, scan: pl.LazyFrame, schema: pl.Schema) -> Iterator[list[pl.Series]]:
    """Yield the file's columns, a slice of the rows at a time."""
    row_cells = sum(CELLS_PER_VECTOR if dtype.is_nested() else 1 for dtype in schema.values())
    chunk_rows = max(MIN_CHUNK_ROWS, CHUNK_CELLS // max(row_cells, 1))
    for start in itertools.count(0, chunk_rows):
        with _reading(source):
            frame = scan.slice(start, chunk_rows).collect()
        if frame.is_empty():
            return
        with _any_time_zone_allowed():
            columns = [column_types.normalize_column(column) for column in frame]
        yield columns


@contextlib.contextmanager
def _reading(source: TableFile) -> Iterator[None]:
    """Let polars read the file, and turn its errors into an InputError."""
    try:
        with _any_time_zone_allowed():
            yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, json.JSONDecodeError) as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"{source.path}: can't be read as Parquet ({reason}).") from None


@contextlib.contextmanager
def _any_time_zone_allowed() -> Iterator[None]:
    """Make polars accept any time zone within the block, and then restore the environment."""
    with _environment_lock:  # or one thread could restore the value that another has set
        previous = os.environ.get(ALLOW_ANY_ZONE)
        os.environ[ALLOW_ANY_ZONE] = "1"
        try:
            yield
        finally:
            if previous is None:
                del os.environ[ALLOW_ANY_ZONE]
            else:
                os.environ[ALLOW_ANY_ZONE] = previous
