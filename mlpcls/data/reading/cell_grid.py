"""Finds the table in the cells of a text file or a sheet: its header, its columns and its data rows."""

import collections
import dataclasses
import functools
import itertools
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from mlpcls import limits
from mlpcls.data.reading import numbers
from mlpcls.data.reading.cell_blocks import MAX_HEADER_ROW, Block, past_long_preamble
from mlpcls.data.reading.spelling import BOOLEANS, NUMERIC_MISSING_WORDS, is_missing, name_key
from mlpcls.data.reading.table import Table, TableFile, distinct_names, saved_index
from mlpcls.errors import InputError
from mlpcls.messages import count

N_SAMPLED = 60  # rows that are sampled to see what the columns hold
N_COLUMNS = 200  # from either end; they are enough to tell
N_SAMPLED_ROWS = 300  # rows that are compared with a possible header
MAX_EXTRA_HEADER_ROWS = 3  # rows that may be further header rows
MAX_FOOTER_ROWS = 5  # rows that may be totals, however well filled
MIN_RECURRENCES = 3
MONTHS_AND_DAYS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|mon|tue|wed|thu|fri|sat|sun"
# How numbers, dates and durations start.
NUMBER_LIKE = re.compile(
    rf"^(?:[<>≤≥~≈]=?\s?)?[-+−(]?{numbers.CURRENCY}?\s?[-−(]?[.,]?\d|^PT?\d+[DHMS]|^(?i:{MONTHS_AND_DAYS})\w*\W+(?:\w+\W+)?\d"
)
TOTAL = re.compile(
    r"(?i)^(?:(?:grand |sub-? ?)?totals?|sum|mean|average|summe|gesamt|totale?|totaal|итого|合计|总计|合計|합계):?$"
)
DASHES = re.compile(r"[-=+:_—–| ]{2,}")
NOTE = re.compile(r"#(\s|$)|\*+\s?[^\W\d]|[^\d:]{2,30}:(\s|$)")
CODE = re.compile(r"[\w-]*\d[\w-]*")

Row = list[str]


class ColumnValues:
    """The values of a text column in the rows that are surely data."""

    def __init__(self, cells: pl.Series, learnt: Collection[str]) -> None:
        cells = cells.filter(cells != "")
        distinct = cells.unique().to_list()
        self.known = {cell.casefold() for cell in (*distinct, *learnt) if not is_missing(cell)}
        self.are_categories = bool(learnt) or (len(cells) >= 4 and len(distinct) * 2 <= len(cells))
        self.are_closed = len(cells) >= 20 and len(distinct) * 5 <= len(
            cells
        )  # so a new value is a surprise
        self.have_spaces = sum(" " in cell for cell in distinct) * 4 > len(distinct)
        self.longest_learnt = max(map(len, learnt), default=np.inf)

    def is_unexpected(self, cell: str) -> bool:
        """Whether a value is new where new ones are rare, or is a phrase where the model learnt short ones."""
        if cell.casefold() in self.known:
            return False
        is_phrase = any(mark in cell for mark in " ?{")
        return self.are_closed or (is_phrase and len(cell) > 2 * self.longest_learnt)


class RowFilter:
    """Finds the rows under a header that are not data, by comparing them with what their columns hold."""

    def __init__(
        self, cells: pl.DataFrame, expected: Mapping[int, Collection[str] | None], is_at_top: bool
    ) -> None:
        self.cells = cells
        self.is_filled = cells.select(pl.all() != "").to_numpy()
        self.expected = expected
        self.n_leading = min(MAX_EXTRA_HEADER_ROWS, len(cells) - 1) if is_at_top else 0
        self._values: dict[int, ColumnValues] = {}
        self.is_total = cells.to_series().str.contains(TOTAL.pattern).to_numpy(writable=True)

    def keep_recurring_totals(self, counts: collections.Counter[str]) -> None:
        """Among words, an Average or a Total that recurs is a category. `counts` carries over from earlier blocks."""
        words = self.cells.to_series().filter(self.is_total).str.to_lowercase().to_list()
        if (
            words and 0 not in self.numeric and 0 not in self.expected
        ):  # a model knows its own categories
            counts.update(word for word in words if not word.startswith(("sub", "grand")))
        self.is_total[self.is_total] = [counts[word] < MIN_RECURRENCES for word in words]

    @functools.cached_property
    def numeric(self) -> set[int]:
        indices = range(self.cells.width)
        sample = self.cells[np.arange(0, len(self.cells), max(len(self.cells) // N_SAMPLED, 1))]
        examined = {*indices[:N_COLUMNS], *indices[-N_COLUMNS:]}
        return {
            j
            for j in examined
            if self.expected.get(j, ()) is None or _are_numbers(sample.to_series(j).to_list())
        }

    @functools.cached_property
    def is_suspect(self) -> np.ndarray:
        """Few rows need a close look: totals, lone first cells, and rows on top or with words that have no number."""
        rows = np.arange(len(self.cells))
        has_word = np.zeros(len(rows), bool)
        for j in sorted(self.numeric):
            if not len(rows):
                break
            is_plain = self.cells.to_series(j).gather(rows).str.contains(r"^[-$]?[0-9]").to_numpy()
            rows = rows[~is_plain]
            filled = rows[self.is_filled[rows, j]]
            cells = self.cells.to_series(j).gather(filled).to_list()
            has_word[filled] |= np.array([is_word(cell) for cell in cells], bool)
            with_number = filled[np.array([is_number_like(cell) for cell in cells], bool)]
            rows = np.setdiff1d(rows, with_number, assume_unique=True)
        is_alone = (
            self.is_filled[:, 0] & ~self.is_filled[:, 1:].any(axis=1) & (self.cells.width > 1)
        )
        is_suspect = self.is_total | is_alone
        is_suspect[rows] |= has_word[rows] | (rows < self.n_leading)
        return is_suspect

    def values_of(self, index: int) -> ColumnValues:
        if index not in self._values:
            sure = self.cells.to_series(index).filter(~self.is_suspect)
            self._values[index] = ColumnValues(sure, self.expected.get(index) or ())
        return self._values[index]

    def non_data_rows(self, is_last: bool, version: int) -> list[int]:
        """Further header rows, lines of dashes, titles, notes and totals."""
        others: list[int] = []
        suspect = np.flatnonzero(self.is_suspect)
        for index, row in zip(suspect.tolist(), self.cells[suspect].iter_rows(), strict=True):
            is_on_top = index == len(others) and index < self.n_leading
            if self.is_total[index]:
                is_footer = is_last and index >= len(self.cells) - MAX_FOOTER_ROWS
                is_other = (is_footer or not all(row)) and not self.n_known(row) and len(row) > 1
            elif is_on_top and version > 2 and DASHES.fullmatch("".join(row)):
                is_other = bool(self.numeric) or not self.n_known(row)  # + and - may be categories
            elif is_on_top and self.is_header_row(row, min_unexpected=2):
                is_other = True
            else:
                is_other = self._is_note(row)
            if is_other:
                others.append(index)
        return others

    def n_known(self, row: Sequence[str], min_values: int = 1) -> int:
        """Of the row's cells, those that their column of text has elsewhere, or that the model learnt."""
        n = 0
        for j, cell in enumerate(row[: self.cells.width]):
            if cell and (j not in self.numeric or self.expected.get(j)):
                known = self.values_of(j).known
                n += cell.casefold() in known and len(known) >= min_values
        return n

    def has_number(self, row: Sequence[str]) -> bool:
        return any(is_number_like(row[j]) for j in self.numeric if j < len(row))

    def n_unexpected(self, row: Sequence[str]) -> int:
        words = [j for j, cell in enumerate(row) if j not in self.numeric and not is_missing(cell)]
        return sum(self.values_of(j).is_unexpected(row[j]) for j in words)

    def is_header_row(self, row: Sequence[str], min_unexpected: int) -> bool:
        """For a row under the header. A checkbox column, which holds only its own name, is no evidence."""
        if (
            self.has_number(row)
            or self.n_known(row, min_values=2)
            or any(map(self._is_code, range(len(row)), row))
        ):
            return False
        return self._has_word_for_number(row) or self.n_unexpected(row) >= min(
            min_unexpected, sum(map(bool, row))
        )

    def _has_word_for_number(self, row: Sequence[str]) -> bool:
        return any(is_word(row[j]) and row[j].lower() not in BOOLEANS for j in self.numeric)

    def _is_code(self, index: int, cell: str) -> bool:
        """Such as an identifier, among others."""
        if index in self.numeric or not CODE.fullmatch(cell):
            return False
        values = self.values_of(index)
        return not values.are_categories and not values.have_spaces

    def _is_note(self, row: Sequence[str]) -> bool:
        if self.n_known(row):
            return False
        first, *rest = row
        if not rest:  # any cell might be data, so only a phrase among numbers is not
            return " " in first and self._has_word_for_number(row)
        if not any(rest):
            return self._is_lone_title(first)
        has_name = any(
            cell and j not in self.numeric and not self.values_of(j).are_categories
            for j, cell in enumerate(row)
        )
        return self._has_word_for_number(row) and (not has_name or self.is_title(first))

    def _is_lone_title(self, cell: str) -> bool:
        if 0 not in self.numeric:
            is_new_category = self.values_of(0).are_categories and not is_missing(cell)
            return self.is_title(cell) or (is_new_category and self.cells.width > 2)
        if is_word(cell):
            return cell.lower() not in BOOLEANS
        is_phrase = bool(re.search(r" [^\W\d]{4}", cell))  # 2024 results
        return is_phrase and len(self.values_of(0).known) > 3 and not self.values_of(0).have_spaces

    def is_title(self, cell: str) -> bool:
        """For a row's first cell."""
        return bool(NOTE.match(cell)) or (
            " " in cell and is_word(cell) and not self.values_of(0).have_spaces
        )


def _are_numbers(cells: list[str]) -> bool:
    return sum(map(is_number_like, cells)) > 2 * sum(map(is_word, cells))


def is_number_like(cell: str) -> bool:
    return bool(NUMBER_LIKE.match(cell))


def is_word(cell: str) -> bool:
    return not is_number_like(cell) and cell.lower() not in NUMERIC_MISSING_WORDS


class Header(NamedTuple):
    names: list[str] | None
    header_row: int | None  # within the block: the one that gives most of the names
    first_row: int
    width: int


class CellGrid:
    """`wanted` holds the `name_key`s of columns that the caller is looking for.

    An earlier version of the reader finds the rows that it always did, since a stored run's splits refer to them.
    """

    def __init__(
        self,
        source: TableFile,
        blocks: Iterator[Block],
        wanted: set[str],
        has_header: bool | None,
        hint: str | None,
    ) -> None:
        self.table = table = Table(str(source.path), [], iter([]), decimal_hint=hint)
        self.wanted = wanted
        self.version = source.version
        self.n_totals = collections.Counter[str]()  # of each word such as Total or Average
        self.is_headerless = has_header is False  # as set by the user
        self.n_rows = 0

        first = next((block for block in blocks if block.is_filled.any()), None)
        if first is None:
            raise InputError(f"{table.origin}: the file is empty.")
        self.blocks = itertools.chain(
            iter([first]), blocks, [None]
        )  # an iterator, so that the first is freed
        self.start = start = self._find_header(first, has_header)
        header = start.names or []
        # A column with neither a name nor a value is only a stray separator.
        is_used = first.is_filled[start.first_row :, : start.width].any(axis=0)
        self.used_columns = sorted(
            {*np.flatnonzero(is_used).tolist(), *(j for j, name in enumerate(header) if name)}
        )
        given = [" ".join(header[j].split()) if header[j:] else "" for j in self.used_columns]
        table.names = distinct_names(given)
        table.has_header = start.names is not None
        table.index = saved_index(given, table.names) if any(header) else []

        above = np.flatnonzero(first.is_filled[: start.first_row].any(axis=1))
        self.headings = {_keys(row) for row in (*first.rows(above), header) if any(row)}
        is_reported = first.is_filled.any(axis=1) | (first.lengths > 1)
        skipped = [i for i in range(start.first_row) if is_reported[i] and i != start.header_row]
        table.skipped_lines += first.lines[skipped].tolist()

    def read(self) -> Table:
        """A copy, so that no reference cycle keeps the file open. It shares the line numbers, which grow."""
        return dataclasses.replace(self.table, chunks=self._chunks())

    def _find_header(self, block: Block, has_header: bool | None) -> Header:
        indices = np.flatnonzero(block.is_filled.any(axis=1))[: MAX_HEADER_ROW + N_SAMPLED_ROWS]
        rows = block.rows(indices)
        start = past_long_preamble(rows, self.wanted)
        indices, rows = indices[start:], rows[start:]
        n_comments = len(
            list(itertools.takewhile(lambda row: row[0].partition(" ")[0] == "#", rows[:-1]))
        )
        width = _usual_width(rows[n_comments:])
        if n_comments and self.version > 1:
            first, rows[n_comments - 1] = _past_comments(rows[:n_comments], rows[n_comments], width)
            indices, rows = indices[first:], rows[first:]
        full = _full_rows(rows, width)
        headerless = Header(None, None, int(indices[full[0]]), width)
        if has_header is False:
            return headerless

        n_wanted = [_n_wanted(row, self.wanted) for row in rows[:MAX_HEADER_ROW]]
        uppers = [i - 1 for i in full if _has_row_above(rows, i) and self.version > 1]
        top = max(full + uppers, key=lambda i: n_wanted[i])
        below = (
            row for row in rows[top + 1 :] if len(row) >= width - 1 and (len(row) > 1 or width == 1)
        )
        body = [rows[top], *below]
        n_text_rows = _n_text_rows(body)
        is_short = len(rows[top]) == width - 1
        if not (n_wanted[top] or n_text_rows or has_header or is_short or _looks_like_header(body)):
            return headerless

        candidates = range(top, min(top + max(n_text_rows, 1), len(n_wanted)))
        if n_wanted[top]:  # of two header rows, the lower one that has the wanted names
            main = max(candidates, key=lambda i: (n_wanted[i], i))
        else:  # or else the one that names more columns
            main = max(candidates, key=lambda i: len(set(rows[i]) - {""}))
        if self.version == 1:
            names, last = _filled_from_above(rows, main), candidates[-1]
        elif _is_continued(rows[main], rows[main + 1 :], self.wanted):
            names, last = _joined(rows[main], rows[main + 1], self.wanted), main + 1
        elif _has_row_above(rows, main):
            names, last = _joined(rows[main - 1], rows[main], self.wanted), main
        else:  # `RowFilter` skips any further header rows
            names, last = _filled_from_above(rows, main), main
        if len(names) == width - 1 and any(row[-1] for row in body[1:] if len(row) == width):
            names = ["", *names]  # R's write.table has no name for its row names
        return Header(names, int(indices[main]), int(indices[last]) + 1, width)

    def _chunks(self) -> Iterator[pl.DataFrame]:
        first_row, is_at_top = self.start.first_row, True
        for block, following in itertools.pairwise(self.blocks):
            assert block is not None
            sizes = block.cells.select(pl.all().str.len_chars()).max_horizontal().to_numpy()
            where = f"{self.table.origin}, line {block.lines[sizes.argmax()]}: characters in a cell"
            limits.require_at_most(int(sizes.max()), limits.CELL_CHARACTERS, where)
            chunk = self._data(block, first_row, is_at_top, is_last=following is None)
            if len(chunk):
                is_at_top = False
                chunk.columns = self.table.names
                yield chunk
            first_row = 0

    def _data(self, block: Block, first_row: int, is_at_top: bool, is_last: bool) -> pl.DataFrame:
        width = self.used_columns[-1] + 1
        is_below = np.arange(len(block.lengths)) >= first_row
        is_empty = ~block.is_filled.any(axis=1)
        is_kept = is_below & ~is_empty & ~self._repeats_heading(block)
        is_ragged = is_kept & ((block.lengths < width) | block.is_filled[:, width:].any(axis=1))
        is_kept &= ~is_ragged

        cells = block.cells.with_columns(
            pl.lit("").alias(str(j)) for j in range(block.cells.width, width)
        )
        cells = cells.select(str(j) for j in self.used_columns)
        row_filter = RowFilter(cells.filter(is_kept), self.table.expected, is_at_top)
        if self.version > 2:
            row_filter.keep_recurring_totals(self.n_totals)
        self._refuse_ragged_data(block, np.flatnonzero(is_ragged), row_filter)
        others = self._non_data_rows(row_filter, is_at_top, is_last)
        indices = np.flatnonzero(is_kept)[others]
        if is_at_top:  # further header rows may be repeated too
            self.headings |= {
                _keys(row) for row in block.rows(indices[others == np.arange(len(others))])
            }
        is_kept[indices] = False

        if self.start.width == width == 1:
            is_kept |= is_below & is_empty & _are_missing_values(block, is_last)
        self.table.skipped_lines += block.lines[
            is_below & ~is_kept & (~is_empty | (block.lengths > 1))
        ].tolist()
        lines = block.lines[is_kept]
        jumps = np.flatnonzero(np.diff(lines, prepend=-1) != 1)
        self.table.lines |= {self.n_rows + int(row): lines[row] for row in jumps}
        self.n_rows += len(lines)
        return cells.filter(is_kept)

    def _repeats_heading(self, block: Block) -> np.ndarray:
        """Files that were joined, and pages of a report, repeat their header and titles."""
        repeats = np.zeros(len(block.lengths), bool)
        header = [cell for cell in self.start.names or [] if cell]
        starts = {cell for keys in self.headings for cell in keys[:1]} | {
            name.lower() for name in header
        }
        leads = block.cells.to_series(
            min(self.used_columns[0], block.cells.width - 1)
        ).str.to_lowercase()
        alike = np.flatnonzero(
            leads.is_in([*starts, *(f"# {start}" for start in starts)]).to_numpy()
        )
        for index, row in zip(alike.tolist(), block.rows(alike), strict=True):
            repeats[index] = self._is_heading(row, header, block.lines[index])
        return repeats

    def _is_heading(self, row: Row, header: Row, line: int) -> bool:
        if self.version == 1:
            return bool(header) and [cell for cell in row if cell] == header
        keys = _keys(row[self.used_columns[0] :])
        if keys in self.headings or _keys(row) in self.headings:
            return True
        if (
            len(row) >= len(header) > 1
            and sorted(keys) == sorted(_keys(header))
            and all(map(is_word, keys))
        ):
            raise InputError(
                f"{self.table.origin}, line {line}: the header is repeated with its columns in another order. "
                "Put the parts of the file in one order."
            )
        return False

    def _non_data_rows(self, row_filter: RowFilter, is_at_top: bool, is_last: bool) -> np.ndarray:
        others = np.array(
            row_filter.non_data_rows(is_last, self.version) if len(row_filter.cells) else [],
            np.int64,
        )
        if is_at_top and len(others) == len(
            row_filter.cells
        ):  # then they are data, with the wrong columns
            return others[:0]
        if self.version == 1:  # it skipped only those at the end of the table
            is_footer = others == np.arange(
                len(row_filter.cells) - len(others), len(row_filter.cells)
            )
            others = others[is_footer & is_last]
        return others[others > 0] if is_at_top and self.is_headerless else others

    def _refuse_ragged_data(self, block: Block, indices: np.ndarray, row_filter: RowFilter) -> None:
        """A title or a note may have any number of cells."""
        for index, row in zip(indices.tolist(), block.rows(indices), strict=True):
            is_lone_word = len(row) == 1 and not re.fullmatch(r"[-+.]*\d[-+\d.]*", row[0])
            is_note = row[0].startswith("#") or TOTAL.match(row[0]) or row_filter.is_title(row[0])
            starts_like_data = self.version > 1 and row_filter.n_known(row[:1])
            if starts_like_data or not (is_lone_word or (is_note and not row_filter.n_known(row))):
                raise InputError(
                    f"{self.table.origin}, line {block.lines[index]}: {count(len(row), 'cell')}, where the table has "
                    f"{self.used_columns[-1] + 1} columns. Look for a missing cell or an unquoted separator, "
                    "or set dataset.separator."
                )


def _keys(row: list[str]) -> tuple[str, ...]:
    keys = [name_key(cell) for cell in row]
    while keys and not keys[-1]:
        keys.pop()
    return tuple(keys)


def _are_missing_values(block: Block, is_last: bool) -> np.ndarray:
    """In a table of one column, a missing value is "" or a blank line. A blank line may also be mere spacing."""
    is_written = block.lengths > 0
    if not (is_written[1:] & is_written[:-1]).any():
        return is_written
    is_followed = np.logical_or.accumulate(is_written[::-1])[::-1]
    return is_followed if is_last else np.ones_like(is_written)


def _past_comments(comments: list[Row], below: Row, width: int) -> tuple[int, Row]:
    """Where the table starts, and the last comment. NumPy writes its header as one, above nothing but numbers."""
    last = comments[-1]
    names = last[1:] if last[0] == "#" else [last[0].removeprefix("# "), *last[1:]]
    if len(names) == width and not any(map(is_word, below)) and not names[0].startswith("of "):
        return len(comments) - 1, names
    is_header = len(last) == width and (
        width > 2 or last[0] == "#" or _n_filled(last) == 2
    )  # such as "# of rooms"
    return len(comments) - is_header, last


def _has_row_above(rows: list[Row], index: int) -> bool:
    """One that could be the upper of two header rows, which may be mostly empty."""
    return index > 0 and len(rows[index - 1]) == len(rows[index]) and _n_filled(rows[index - 1]) > 1


def _filled_from_above(rows: list[Row], index: int) -> Row:
    """A header row, in which each empty name is taken from the row above."""
    if not index or len(rows[index - 1]) != len(rows[index]):
        return rows[index]
    return [name or above for name, above in zip(rows[index], rows[index - 1], strict=True)]


def _n_filled(row: Row) -> int:
    return len(row) - row.count("")


def _n_wanted(row: Row, wanted: set[str]) -> int:
    """Names that are numbers count only where they make up most of the row, since data has numbers too."""
    found = {name_key(cell) for cell in row} & wanted
    words = {key for key in found if not key.lstrip("-").replace(".", "").isdigit()}
    is_names = len(found) * 2 > _n_filled(row) == len(set(row) - {""})
    return len(found if is_names or words else words)


def _usual_width(rows: list[Row]) -> int:
    """The most frequent length of the rows that hold more than a title does. Of two, the greater."""
    lengths = collections.Counter(len(row) for row in rows if _n_filled(row) > 1)
    return max(lengths, key=lambda length: (lengths[length], length), default=len(rows[-1]))


def _full_rows(rows: list[Row], width: int) -> list[int]:
    """The top rows that are too well filled to be titles, or else the first row."""
    usual = np.median([_n_filled(row) for row in rows])
    full = [
        i
        for i, row in enumerate(rows[:MAX_HEADER_ROW])
        if len(row) >= width - 1 and _n_filled(row) > usual / 2
    ]
    return full or [0]


def _is_continued(names: Row, below: list[Row], wanted: set[str]) -> bool:
    """Whether the next row is no data, and names columns that this one leaves open."""
    if len(below) < 2 or len(below[0]) != len(names):
        return False
    row = below[0]
    counts = collections.Counter(names)
    supplied = {
        name_key(cell)
        for j, cell in enumerate(row)
        if cell and (not names[j] or counts[names[j]] > 1)
    }
    if not supplied:
        return False
    rows = [each for each in below if len(each) == len(names)]
    cells = pl.DataFrame(rows, schema={str(j): pl.String for j in range(len(names))}, orient="row")
    row_filter = RowFilter(cells, {}, is_at_top=True)
    has_missing_names = (supplied & wanted) - {name_key(name) for name in names}
    return (
        not row_filter.has_number(row)
        if has_missing_names
        else row_filter.is_header_row(row, min_unexpected=1)
    )


def _joined(upper: Row, lower: Row, wanted: set[str]) -> Row:
    """One name for each column of a header of two rows. A cell of the upper row also covers the empty ones after it."""
    spread = list(upper)
    for j in range(1, len(spread)):
        spread[j] = spread[j] or spread[j - 1]
    n_lower, n_spread = collections.Counter(lower), collections.Counter(spread)
    names = []
    for above, group, below in zip(upper, spread, lower, strict=True):
        both = f"{group} {below}".strip()
        if not below:
            usual = above
        elif n_lower[below] == 1:
            usual = below
        else:
            usual = group if group and n_spread[group] == 1 else both
        names.append(
            next((name for name in (usual, below, above, both) if name_key(name) in wanted), usual)
        )
    return names


def _columns(rows: list[Row]) -> list[tuple[str, ...]]:
    columns = list(itertools.zip_longest(*rows, fillvalue=""))
    return columns if len(columns) <= 2 * N_COLUMNS else columns[:N_COLUMNS] + columns[-N_COLUMNS:]


def _n_text_rows(rows: list[Row]) -> int:
    """How many leading rows have words, and no numbers, where the rest have numbers: a header, a row of units."""
    columns = _columns(rows)
    n_leading = min(MAX_EXTRA_HEADER_ROWS, len(rows) - 1)
    numeric = [column for column in columns if _holds_numbers(column[n_leading:])]
    n_words = [sum(is_word(column[i]) for column in numeric) for i in range(n_leading)]
    n_numbers = [sum(is_number_like(column[i]) for column in numeric) for i in range(n_leading)]
    if (
        not n_leading or not n_words[0] or n_words[0] * 2 < n_numbers[0]
    ):  # a data row may have a stray word
        return 0
    for i in range(1, n_leading):
        # Below the header, a row with a stray word among missing values is still data, and is known by its categories.
        has_category = any(column[i] and column[i] in column[i + 1 :] for column in columns)
        if not n_words[i] or n_numbers[i] or has_category:
            return i
    return n_leading


def _holds_numbers(cells: tuple[str, ...]) -> bool:
    n_numbers = sum(map(is_number_like, cells))
    return n_numbers == len(cells) or n_numbers > 4 * sum(map(is_word, cells))


def _looks_like_header(rows: list[Row]) -> bool:
    """Whether a first row of numbers, or one above columns of words, is a header all the same."""
    filled = [cell for cell in rows[0] if cell]
    if len(rows[0]) > 2 and filled == [str(i) for i in range(len(filled))]:
        return True  # pandas numbers its columns
    columns = _columns(rows)
    under_words = [
        column
        for column in columns
        if any(map(str.isalpha, column[0])) and not is_missing(column[0])
    ]
    repeating = [column for column in under_words if len(set(column[1:])) * 2 <= len(column)]
    if not repeating and len(under_words) < len(columns):
        return False
    return not any(column[0] in column[1:] for column in repeating or under_words)
