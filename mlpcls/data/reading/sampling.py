"""The first pass over a table to train on, which samples its rows in bounded memory."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import polars as pl

from mlpcls import limits
from mlpcls.data.reading.parsing import as_cells
from mlpcls.data.reading.table import Table
from mlpcls.errors import InputError
from mlpcls.memory import require_memory

SAMPLE_CELLS = 2_000_000
MIN_SAMPLE_ROWS = 1000  # however wide the table is
MAX_KEPT_SAMPLES = 6  # a table the size of so many samples stays in memory, and is not read again
BYTES_PER_CELL = 20  # an estimate, to refuse early what won't fit in memory


@dataclass(frozen=True)
class TableSample:
    """What the first pass over a table keeps."""

    cells: pl.DataFrame  # a uniform random sample of the rows
    rows: np.ndarray  # their indices in the table
    full_columns: pl.DataFrame  # all the rows of the columns that decide the splits
    chunks: list[pl.DataFrame]  # the whole table if it is small, and otherwise empty


def sample_table(table: Table, full_names: Collection[str | None]) -> TableSample:
    """Read a table once, keeping a sample of its rows, and the columns in `full_names` whole.

    This is reservoir sampling: each row draws a random number, and those with the lowest stay.
    """
    sample_size = max(MIN_SAMPLE_ROWS, SAMPLE_CELLS // len(table.names))
    rng = np.random.default_rng(0)
    sampled_chunks = []
    full_column_chunks = []
    whole_table = []
    rows = np.empty(0, np.int64)
    draws = np.empty(0)
    n_rows = 0
    for chunk in table.chunks:
        full_columns = [chunk[name] for name in table.names if name in full_names]
        full_column_chunks.append(pl.DataFrame(full_columns))
        sampled_chunks.append(chunk)
        rows = np.append(rows, n_rows + np.arange(len(chunk)))
        draws = np.append(draws, rng.random(len(chunk)))

        n_rows += len(chunk)
        if n_rows <= MAX_KEPT_SAMPLES * sample_size:
            whole_table.append(chunk)
        else:
            whole_table.clear()
        limits.require_at_most(n_rows, limits.ROWS, f"{table.origin}: rows to train on")
        n_bytes = n_rows * len(table.names) * BYTES_PER_CELL
        require_memory(n_bytes, f"{table.origin}: the table")

        if len(rows) > sample_size:
            stays = draws < np.partition(draws, sample_size)[sample_size]
            sampled_chunks = _filter_chunks(sampled_chunks, stays)
            rows = rows[stays]
            draws = draws[stays]
    if not n_rows:
        raise InputError(f"{table.origin}: there are no rows under the header.")
    return TableSample(
        _concatenate(sampled_chunks), rows, _concatenate(full_column_chunks), whole_table
    )


def _filter_chunks(chunks: list[pl.DataFrame], mask: np.ndarray) -> list[pl.DataFrame]:
    """Filter consecutive chunks by one mask over all their rows."""
    boundaries = np.cumsum([len(chunk) for chunk in chunks[:-1]])
    masks = np.split(mask, boundaries)
    return [chunk.filter(is_kept) for chunk, is_kept in zip(chunks, masks, strict=True)]


def _concatenate(chunks: list[pl.DataFrame]) -> pl.DataFrame:
    """Join chunks. A column that is text in only some of them, as in JSON, becomes text in all."""
    if len({tuple(chunk.dtypes) for chunk in chunks}) > 1:
        text_names: set[str] = set()
        for chunk in chunks:
            text_names.update(column.name for column in chunk if column.dtype == pl.String)
        chunks = [_with_text_columns(chunk, text_names) for chunk in chunks]
    return pl.concat(chunks, how="vertical_relaxed")


def _with_text_columns(chunk: pl.DataFrame, names: Collection[str]) -> pl.DataFrame:
    """Return the chunk with the named columns converted to text."""
    return pl.DataFrame([as_cells(column) if column.name in names else column for column in chunk])
