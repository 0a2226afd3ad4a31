"""What the readers of Parquet, JSON and ARFF share.

These files name their own columns, and every record in them is a row of data.
"""

import itertools
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import polars as pl

from mlpcls import limits
from mlpcls.data.reading.column_types import series_from_values
from mlpcls.data.reading.table import Table, distinct_names, saved_index
from mlpcls.data.reading.table_file import TableFile

CHUNK_CELLS = 2**20
MIN_CHUNK_ROWS = 100


def chunks_of_rows(
    source: TableFile, rows: Iterator[list[Any]], n_columns: int
) -> Iterator[list[pl.Series]]:
    """Gather rows of Python values into chunks, each a list of typed columns."""
    chunk_rows = max(MIN_CHUNK_ROWS, CHUNK_CELLS // max(n_columns, 1))
    while batch := list(itertools.islice(rows, chunk_rows)):
        columns = [
            series_from_values(str(position), values)
            for position, values in enumerate(zip(*batch, strict=True))
        ]
        texts = [column for column in columns if column.dtype == pl.String]
        longest = max((column.str.len_chars().to_numpy().max() for column in texts), default=0)
        limits.require_at_most(
            longest, limits.CELL_CHARACTERS, f"{source.path}: characters in a cell"
        )
        yield columns


def make_table(
    source: TableFile,
    names: list[str],
    chunks: Iterator[list[pl.Series]],
    *,
    categorical: Collection[str] = (),
    unusable: Mapping[str, str] | None = None,
    index: Collection[str] = (),
) -> Table:
    """Return a Table of these chunks, in which the file's names are made distinct."""
    limits.require_at_most(len(names), limits.COLUMNS, f"{source.path}: columns")
    table = Table(
        str(source.path),
        names,
        map(pl.DataFrame, chunks),
        decimal_hint="point",
        categorical=set(categorical),
        unusable=dict(unusable or {}),
        index=[*index, *saved_index(names, names)],
    )
    return table.renamed(distinct_names(names))
