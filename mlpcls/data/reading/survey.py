"""A first pass over a table to train on, in bounded memory."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from mlpcls import limits
from mlpcls.data.reading.formats import as_cells
from mlpcls.data.reading.table import Table
from mlpcls.errors import InputError

SAMPLE_CELLS = 2_000_000


@dataclass(frozen=True)
class Survey:
    sample: pl.DataFrame  # rows from end to end
    sample_rows: np.ndarray
    keys: pl.DataFrame  # all the rows of the columns that decide the splits
    chunks: list[pl.DataFrame] | None  # of a table that is small enough to keep


def survey_table(table: Table, key_names: list[str]) -> Survey:
    """Each row draws a number, and those with the lowest are the sample."""
    most = max(1000, SAMPLE_CELLS // len(table.names))
    rng = np.random.default_rng(0)
    kept, keys = [], []
    rows, draws = np.empty(0, np.int64), np.empty(0)
    n_rows = 0
    for chunk in table.chunks:
        keys.append(pl.DataFrame([chunk[name] for name in key_names]))
        kept.append(chunk)
        rows = np.append(rows, n_rows + np.arange(len(chunk)))
        draws = np.append(draws, rng.random(len(chunk)))
        n_rows += len(chunk)
        limits.require_at_most(n_rows, limits.ROWS, f"{table.origin}: rows to train on")
        limits.require_memory(n_rows * len(table.names) * 20, f"{table.origin}: the table")
        if len(rows) > most:
            stays = draws < np.partition(draws, most)[most]
            parts = np.split(stays, np.cumsum([len(each) for each in kept[:-1]]))
            kept = [each.filter(part) for each, part in zip(kept, parts, strict=True)]
            rows, draws = rows[stays], draws[stays]
    if not n_rows:
        raise InputError(f"{table.origin}: there are no rows under the header.")
    return Survey(_stacked(kept), rows, _stacked(keys), kept if len(rows) == n_rows else None)


def _stacked(chunks: list[pl.DataFrame]) -> pl.DataFrame:
    """In JSON, a column may have numbers in one chunk and text in the next."""
    if len({tuple(chunk.dtypes) for chunk in chunks}) > 1:
        mixed = {name for name in chunks[0].columns if any(chunk[name].dtype == pl.String for chunk in chunks)}
        chunks = [pl.DataFrame([as_cells(each) if each.name in mixed else each for each in chunk]) for chunk in chunks]
    return pl.concat(chunks, how="vertical_relaxed")
