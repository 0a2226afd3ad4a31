"""Makes a Table of the cells of a text file or a sheet: names its columns, and keeps its data."""

import collections
import dataclasses
import itertools
import re
from collections.abc import Iterator

import numpy as np
import polars as pl

from mlpcls import limits
from mlpcls.data.reading.cell_blocks import Block
from mlpcls.data.reading.cell_kinds import Row, is_word
from mlpcls.data.reading.header import Header, find_header
from mlpcls.data.reading.row_filter import TOTAL, RowFilter
from mlpcls.data.reading.spelling import name_key
from mlpcls.data.reading.table import Table, distinct_names, saved_index
from mlpcls.data.reading.table_file import TableFile
from mlpcls.errors import InputError
from mlpcls.messages import count
from mlpcls.migrations import older_tables
from mlpcls.migrations.reader_rules import ReaderRules

BARE_NUMBER = re.compile(r"[-+.]*\d[-+\d.]*")


def find_table(
    source: TableFile,
    blocks: Iterator[Block],
    wanted: set[str],
    has_header: bool | None,
    decimal_hint: str | None,
) -> Table:
    """Return the table in these blocks. Its header is read now, and its rows as the chunks are.

    `wanted` holds the `name_key`s of expected columns, and `has_header` is the user's word, if any.
    """
    first = next((block for block in blocks if block.has_text.any()), None)
    if first is None:
        raise InputError(f"{source.path}: the file is empty.")
    header = find_header(first, wanted, has_header, source.rules)
    used_columns = _used_columns(first, header)
    written_names = _written_names(header, used_columns)
    names = distinct_names(written_names)
    table = Table(
        str(source.path),
        names,
        iter([]),
        has_header=header.names is not None,
        decimal_hint=decimal_hint,
        skipped_lines=_lines_above_data(first, header),
    )
    if any(header.names or []):
        table.index = saved_index(written_names, names)

    reader = _DataRowReader(table, first, header, used_columns, has_header, source.rules)
    all_blocks = itertools.chain(iter([first]), blocks)  # an iterator lets go of the first block
    # A copy, so that no reference cycle keeps the file open. It shares the growing line numbers.
    return dataclasses.replace(table, chunks=reader.chunks(all_blocks))


def _used_columns(first: Block, header: Header) -> list[int]:
    """Return the indices of the columns with a name or a value. Others are stray separators."""
    has_value = first.is_filled[header.first_data_row :, : header.width].any(axis=0)
    named = [j for j, name in enumerate(header.names or []) if name]
    return sorted({*np.flatnonzero(has_value).tolist(), *named})


def _written_names(header: Header, columns: list[int]) -> list[str]:
    """Return the header's names of these columns, with single spaces, and "" where it has none."""
    names = dict(enumerate(header.names or []))
    return [" ".join(names.get(j, "").split()) for j in columns]


def _is_worth_reporting(block: Block) -> np.ndarray:
    """Return whether each row is more than a blank line, so that skipping it is reported."""
    return block.has_text | (block.lengths > 1)


def _lines_above_data(first: Block, header: Header) -> list[int]:
    """Return the line numbers of the titles and notes above the data, without the header's."""
    is_reported = _is_worth_reporting(first)
    rows = [i for i in range(header.first_data_row) if is_reported[i] and i != header.row]
    return first.lines[rows].tolist()


class _DataRowReader:
    """Takes the data rows from a file's blocks, and records their line numbers in the table."""

    def __init__(
        self,
        table: Table,
        first: Block,
        header: Header,
        used_columns: list[int],
        has_header: bool | None,
        rules: ReaderRules,
    ) -> None:
        self.table = table
        self.header = header
        self.used_columns = used_columns
        self.width = used_columns[-1] + 1
        self.is_first_row_data = has_header is False  # since the user says so
        self.rules = rules
        self.n_rows = 0  # of data, so far
        self.total_counts = collections.Counter[str]()  # of each word such as Total or Average

        # The header and the titles above it, which files that were joined, and reports, repeat.
        above_data = first.rows(np.flatnonzero(first.has_text[: header.first_data_row]))
        self.headings = {_row_key(row) for row in (*above_data, header.names or []) if any(row)}
        self.header_names = [name for name in header.names or [] if name]

    def chunks(self, blocks: Iterator[Block]) -> Iterator[pl.DataFrame]:
        """Yield the data rows of each block that has any, under the table's names."""
        first_row = self.header.first_data_row
        for block, next_block in itertools.pairwise(itertools.chain(blocks, [None])):
            assert block is not None
            self._check_cell_sizes(block)
            chunk = self._data_rows(block, first_row, is_last=next_block is None)
            if len(chunk):
                chunk.columns = self.table.names
                yield chunk
            first_row = 0

    def _check_cell_sizes(self, block: Block) -> None:
        """Raise if a cell has too many characters."""
        longest_in_row = block.cells.select(pl.all().str.len_chars()).max_horizontal().to_numpy()
        line = block.lines[longest_in_row.argmax()]
        limits.require_at_most(
            int(longest_in_row.max()),
            limits.CELL_CHARACTERS,
            f"{self.table.origin}, line {line}: characters in a cell",
        )

    def _data_rows(self, block: Block, first_row: int, is_last: bool) -> pl.DataFrame:
        """Return the used columns of the block's data rows, from `first_row` on."""
        is_at_top = self.n_rows == 0
        is_under_header = np.arange(len(block)) >= first_row
        is_kept = is_under_header & block.has_text & ~self._repeated_headings(block)
        has_other_width = (block.lengths < self.width) | block.is_filled[:, self.width :].any(
            axis=1
        )
        ragged_rows = np.flatnonzero(is_kept & has_other_width)
        is_kept[ragged_rows] = False

        cells = self._used_cells(block)
        row_filter = RowFilter(cells.filter(is_kept), self.table.expected, is_at_top)
        if self.rules.keeps_recurring_totals:
            row_filter.keep_recurring_totals(self.total_counts)
        self._refuse_ragged_data(block, ragged_rows, row_filter)
        non_data = self._non_data_rows(row_filter, is_at_top, is_last)
        non_data_in_block = np.flatnonzero(is_kept)[non_data]
        is_kept[non_data_in_block] = False
        if is_at_top:  # further header rows may be repeated too
            is_leading = non_data == np.arange(len(non_data))
            self.headings.update(map(_row_key, block.rows(non_data_in_block[is_leading])))

        if self.header.width == self.width == 1:
            is_kept |= is_under_header & ~block.has_text & _could_be_missing_value(block, is_last)
        self._record_lines(block, is_kept, is_skipped=is_under_header & ~is_kept)
        return cells.filter(is_kept)

    def _used_cells(self, block: Block) -> pl.DataFrame:
        """Return the table's columns of a block. Those that the block lacks are empty."""
        padding = [pl.lit("").alias(str(j)) for j in range(block.cells.width, self.width)]
        return block.cells.with_columns(padding).select(str(j) for j in self.used_columns)

    def _record_lines(self, block: Block, is_kept: np.ndarray, is_skipped: np.ndarray) -> None:
        """Note in the table which lines were skipped, and in which lines its rows are."""
        self.table.skipped_lines += block.lines[is_skipped & _is_worth_reporting(block)].tolist()
        lines = block.lines[is_kept]
        for row in np.flatnonzero(np.diff(lines, prepend=-1) != 1):
            self.table.lines[self.n_rows + int(row)] = lines[row]
        self.n_rows += len(lines)

    def _repeated_headings(self, block: Block) -> np.ndarray:
        """Return whether each row repeats the header, or a title from above it."""
        # Only the few rows that start as a heading does are compared in full.
        starts = {key[0] for key in self.headings if key}
        starts |= {name.lower() for name in self.header_names}
        starts |= {f"# {start}" for start in starts}
        first_column = min(self.used_columns[0], block.cells.width - 1)
        first_cells = block.cells.to_series(first_column).str.to_lowercase()
        candidates = np.flatnonzero(first_cells.is_in(list(starts)).to_numpy())

        is_repeated = np.zeros(len(block), bool)
        for index, row in zip(candidates.tolist(), block.rows(candidates), strict=True):
            is_repeated[index] = self._is_heading(row, block.lines[index])
        return is_repeated

    def _is_heading(self, row: Row, line: int) -> bool:
        """Return whether a row is the header or a title. Raise if it is the header, reordered."""
        if not self.rules.skips_repeated_titles:
            return older_tables.is_copy_of_header(row, self.header_names)
        key = _row_key(row[self.used_columns[0] :])
        if key in self.headings or _row_key(row) in self.headings:
            return True
        could_be_header = len(row) >= len(self.header_names) > 1 and all(map(is_word, key))
        if could_be_header and sorted(key) == sorted(_row_key(self.header_names)):
            raise InputError(
                f"{self.table.origin}, line {line}: the header is repeated with its columns in "
                "another order. Put the parts of the file in one order."
            )
        return False

    def _non_data_rows(self, row_filter: RowFilter, is_at_top: bool, is_last: bool) -> np.ndarray:
        """Return the indices, among the filter's rows, of those to skip."""
        n_rows = len(row_filter.cells)
        indices = row_filter.non_data_rows(is_last, self.rules.skips_lines_of_dashes)
        if is_at_top and len(indices) == n_rows:  # then they are data, with the wrong columns
            return indices[:0]
        if not self.rules.skips_notes_between_rows:
            indices = older_tables.only_footer(indices, n_rows, is_last)
        if is_at_top and self.is_first_row_data:
            indices = indices[indices > 0]
        return indices

    def _refuse_ragged_data(self, block: Block, indices: np.ndarray, row_filter: RowFilter) -> None:
        """Raise if any of these rows, which have too few or too many cells, looks like data."""
        for index, row in zip(indices.tolist(), block.rows(indices), strict=True):
            if not self._is_ragged_note(row, row_filter):
                raise InputError(
                    f"{self.table.origin}, line {block.lines[index]}: {count(len(row), 'cell')}, "
                    f"where the table has {self.width} columns. "
                    "Look for a missing cell or an unquoted separator, or set dataset.separator."
                )

    def _is_ragged_note(self, row: Row, row_filter: RowFilter) -> bool:
        """Return whether a row is a title, a note or a total, which may have any length."""
        first = row[0]
        if self.rules.refuses_ragged_row_with_category and row_filter.has_known_value([first]):
            return False
        if len(row) == 1 and not BARE_NUMBER.fullmatch(first):
            return True
        if first.startswith("#") or TOTAL.match(first) or row_filter.is_title(first):
            return not row_filter.has_known_value(row)
        return False


def _row_key(row: Row) -> tuple[str, ...]:
    """Return the form in which rows are compared: their cells' keys, less empty last ones."""
    keys = [name_key(cell) for cell in row]
    while keys and not keys[-1]:
        keys.pop()
    return tuple(keys)


def _could_be_missing_value(block: Block, is_last: bool) -> np.ndarray:
    """Return whether each row, if it is empty, is a missing value in a table of one column.

    A written "" always is. A blank line is not if the file is double-spaced, or has ended.
    """
    is_written = block.lengths > 0
    is_double_spaced = not (is_written[1:] & is_written[:-1]).any()
    if is_double_spaced:
        return is_written
    if not is_last:
        return np.ones_like(is_written)
    last_written = np.flatnonzero(is_written)[-1]
    return np.arange(len(block)) <= last_written
