"""Blocks of cells as named columns of data rows, for text files and sheets."""

import itertools
import re
from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl

from mlpcls import limits
from mlpcls.data.reading import rows
from mlpcls.data.reading.header import find_start
from mlpcls.data.reading.records import Block
from mlpcls.data.reading.rows import Body, Expected
from mlpcls.data.reading.spelling import name_key
from mlpcls.errors import InputError, count


def distinct_names(header: Iterable[str]) -> list[str]:
    names: dict[str, None] = {}
    for i, cell in enumerate(header):
        name = cell or f"column_{i}"
        if name[0] == "^" and name[-1] == "$":  # polars would take it for a pattern
            name = name[1:]
        if name in names:
            name = next(copy for n in itertools.count(2) if (copy := f"{name} ({n})") not in names)
        names[name] = None
    return list(names)


class CellGrid:
    """With `format_1`, only the rows are left out that were for a run in that format, so that they number alike."""

    def __init__(
        self, blocks: Iterator[Block], origin: str, wanted: set[str], has_header: bool | None, format_1: bool
    ) -> None:
        self.blocks = blocks
        self.origin = origin
        self.format_1 = format_1
        self.is_headerless = has_header is False  # by the user's word
        self.expected = Expected()
        self.skipped_lines: list[int] = []

        first = next((block for block in blocks if block.is_filled.any()), None)
        if first is None:
            raise InputError(f"{origin}: the file is empty.")
        self.first = first
        self.start = start = find_start(first, wanted, has_header, format_1)
        header = start.names or []
        # A column with neither a name nor a value is only a stray separator.
        is_used = first.is_filled[start.first_row :, : start.width].any(axis=0)
        self.places = sorted({*np.flatnonzero(is_used).tolist(), *(j for j, name in enumerate(header) if name)})
        self.names = distinct_names(" ".join(header[j].split()) if header[j:] else "" for j in self.places)

        above = np.flatnonzero(first.is_filled[: start.first_row].any(axis=1))
        self.headings = {_keys(row) for row in (*first.rows(above), header) if any(row)}
        is_told = first.is_filled.any(axis=1) | (first.lengths > 1)
        self.skipped_lines += [
            int(first.lines[i]) for i in range(start.first_row) if is_told[i] and i != start.header_row
        ]

    def chunks(self) -> Iterator[pl.DataFrame]:
        block: Block | None = self.first
        first_row, is_at_top = self.start.first_row, True
        del self.first
        while block is not None:
            following = next(self.blocks, None)
            self._check_cell_sizes(block)
            chunk = self._data(block, first_row, is_at_top, is_last=following is None)
            if len(chunk):
                is_at_top = False
                chunk.columns = self.names
                yield chunk
            first_row, block = 0, following

    def _check_cell_sizes(self, block: Block) -> None:
        n_bytes = block.cells.select(pl.all().str.len_bytes().max()).row(0)
        for column in itertools.compress(block.cells, (n > limits.CELL_CHARACTERS for n in n_bytes)):
            sizes = column.str.len_chars().to_numpy()
            where = f"{self.origin}, line {block.lines[sizes.argmax()]}: characters in a cell"
            limits.require_at_most(int(sizes.max()), limits.CELL_CHARACTERS, where)

    def _data(self, block: Block, first_row: int, is_at_top: bool, is_last: bool) -> pl.DataFrame:
        width = self.places[-1] + 1
        is_below = np.arange(len(block.lengths)) >= first_row
        is_empty = ~block.is_filled.any(axis=1)
        is_kept = is_below & ~is_empty & ~self._repeats_heading(block)
        is_ragged = is_kept & ((block.lengths < width) | block.is_filled[:, width:].any(axis=1))
        is_kept &= ~is_ragged

        cells = block.cells.with_columns(pl.lit("").alias(str(j)) for j in range(block.cells.width, width))
        if len(self.places) < cells.width:
            cells = cells.select(str(j) for j in self.places)
        is_filled = np.pad(block.is_filled, [(0, 0), (0, max(width - block.cells.width, 0))])[:, self.places]
        body = Body(_filtered(cells, is_kept), is_filled[is_kept], self.expected, is_at_top)
        self._refuse_ragged_data(block, np.flatnonzero(is_ragged), body)
        others = self._other_rows(body, is_at_top, is_last)
        indices = np.flatnonzero(is_kept)[others]
        if is_at_top:  # further header rows may be repeated too
            self.headings |= {_keys(row) for row in block.rows(indices[others == np.arange(len(others))])}
        is_kept[indices] = False

        if self.start.width == width == 1:
            is_kept |= is_below & is_empty & _are_gaps(block, is_last)
        self.skipped_lines += block.lines[is_below & ~is_kept & (~is_empty | (block.lengths > 1))].tolist()
        return _filtered(cells, is_kept)

    def _repeats_heading(self, block: Block) -> np.ndarray:
        """Files that were joined, and pages of a report, repeat their header and titles."""
        repeats = np.zeros(len(block.lengths), bool)
        header = [cell for cell in self.start.names or [] if cell]
        starts = {cell for keys in self.headings for cell in keys[:1]} | {name.lower() for name in header}
        leads = block.cells.to_series(min(self.places[0], block.cells.width - 1)).str.to_lowercase()
        alike = np.flatnonzero(leads.is_in([*starts, *(f"# {start}" for start in starts)]).to_numpy())
        for index, row in zip(alike.tolist(), block.rows(alike), strict=True):
            keys = _keys(row[self.places[0] :])
            if self.format_1:
                repeats[index] = bool(header) and [cell for cell in row if cell] == header
            elif keys in self.headings or _keys(row) in self.headings:
                repeats[index] = True
            elif len(row) >= len(header) > 1 and sorted(keys) == sorted(_keys(header)) and all(map(rows.is_word, keys)):
                raise InputError(
                    f"{self.origin}, line {block.lines[index]}: the header is repeated with its columns in another "
                    "order. Put the parts of the file in one order."
                )
        return repeats

    def _other_rows(self, body: Body, is_at_top: bool, is_last: bool) -> np.ndarray:
        others = np.array(body.other_rows(is_last) if len(body.cells) else [], np.int64)
        if is_at_top and len(others) == len(body.cells):  # they are the data then, and the columns are the wrong ones
            return others[:0]
        if is_at_top and self.is_headerless:
            others = others[others > 0]
        if self.format_1:
            is_closing = others == np.arange(len(body.cells) - len(others), len(body.cells))
            return others[is_closing] if is_last else others[:0]
        return others

    def _refuse_ragged_data(self, block: Block, indices: np.ndarray, body: Body) -> None:
        """A title or a note may have any number of cells."""
        for index, row in zip(indices.tolist(), block.rows(indices), strict=True):
            is_known = not self.format_1 and body.n_known(row[:1])
            is_lone_word = len(row) == 1 and not re.fullmatch(r"[-+\d.]+", row[0])
            is_remark = row[0].startswith("#") or rows.TOTAL.match(row[0]) or body.is_title(row[0])
            if is_known or not (is_lone_word or (is_remark and not body.n_known(row))):
                raise InputError(
                    f"{self.origin}, line {block.lines[index]}: {count(len(row), 'cell')}, where the table has "
                    f"{self.places[-1] + 1} columns. Look for a missing cell or an unquoted separator, "
                    "or set dataset.separator."
                )


def _keys(row: list[str]) -> tuple[str, ...]:
    keys = [name_key(cell) for cell in row]
    while keys and not keys[-1]:
        keys.pop()
    return tuple(keys)


def _filtered(cells: pl.DataFrame, is_kept: np.ndarray) -> pl.DataFrame:
    """Without a copy where the rows lie together."""
    kept = np.flatnonzero(is_kept)
    if len(kept) and kept[-1] - kept[0] == len(kept) - 1:
        return cells.slice(int(kept[0]), len(kept))
    return cells.filter(is_kept)


def _are_gaps(block: Block, is_last: bool) -> np.ndarray:
    """In a table of one column, a gap is written as "" or as a blank line. A blank line may also be mere spacing."""
    is_written = block.lengths > 0
    if not (is_written[1:] & is_written[:-1]).any():
        return is_written
    is_followed = np.logical_or.accumulate(is_written[::-1])[::-1]
    return is_followed if is_last else np.ones_like(is_written)
