"""A target that is spread over one column of 0 and 1 for each class, as in `--target a,b,c`."""

import dataclasses
from collections.abc import Iterator

import numpy as np
import polars as pl

from mlpcls.data.reading import spelling
from mlpcls.data.reading.columns import Text
from mlpcls.data.reading.parsing import as_text
from mlpcls.data.reading.table import Table
from mlpcls.errors import InputError
from mlpcls.messages import brief, shorten


def with_one_hot_target(table: Table, target: str | int) -> Table:
    """Add a column named `target` with each row's class, and set aside the columns that it lists.

    A class is named after its column, and a row with no 1 has no label. The table is returned as
    it is unless `target` lists several of its columns.
    """
    if not isinstance(target, str) or "," not in target or table.lookup_all([target]):
        return table
    classes = [name.strip() for name in target.split(",")]
    columns = table.lookup_all(classes)
    if len(columns) < len(classes):
        return table
    return dataclasses.replace(
        table,
        names=[*table.names, target],
        chunks=_labelled_chunks(table, columns, target),
        unusable=table.unusable | dict.fromkeys(columns.values(), "part of the target"),
    )


def _labelled_chunks(table: Table, columns: dict[str, str], target: str) -> Iterator[pl.DataFrame]:
    """Yield the table's chunks with their labels. `columns` maps each class to its column."""
    classes = np.array(list(columns))
    first_row = 0
    for chunk in table.chunks:
        flags = [_read_flags(as_text(chunk[name]), name, table) for name in columns.values()]
        is_set = np.column_stack(flags)  # [rows, classes]
        ambiguous = np.flatnonzero(is_set.sum(axis=1) > 1)
        if len(ambiguous) > 0:
            row = int(ambiguous[0])
            raise InputError(
                f"{table.where(first_row + row)}: a row can have only one class, and this one has "
                f"{brief(classes[is_set[row]].tolist())}. Train a model for each column instead."
            )
        labels = np.where(is_set.any(axis=1), classes[is_set.argmax(axis=1)], "")
        yield chunk.hstack([pl.Series(target, labels)])
        first_row += len(chunk)


def _read_flags(cells: Text, name: str, table: Table) -> np.ndarray:
    """Return whether each cell is 1, true or yes. An empty cell is not."""
    flags = []
    for cell in cells.values:
        word = spelling.fold(cell)
        if word not in spelling.BOOLEANS and not spelling.is_missing(cell):
            raise InputError(
                f"{table.origin}: each column of the target must hold 0 and 1, "
                f"and {name!r} holds {shorten(cell)!r}."
            )
        flags.append(bool(spelling.BOOLEANS.get(word, False)))
    return cells.map(flags)
