"""Tells the data rows under a header from further header rows, titles, notes and totals."""

import collections
import functools
import re
from collections.abc import Collection, Mapping, Sequence

import numpy as np
import polars as pl

from mlpcls.data.reading.cell_kinds import is_number_like, is_word
from mlpcls.data.reading.spelling import BOOLEANS, is_missing

N_SAMPLED_ROWS = 60  # to see which columns hold numbers
N_EXAMINED_COLUMNS = 200  # from either end of a wide table; they are enough to tell
MIN_NUMBERS_PER_WORD = 2  # a column of numbers has more than this
MAX_EXTRA_HEADER_ROWS = 3
MIN_UNEXPECTED_IN_HEADER = 2  # one new word in a row may well be data
MAX_FOOTER_ROWS = 5  # the last rows, which may be totals however well they are filled
MIN_RECURRENCES = 3  # a Total or an Average that occurs so often is a category

# A column of text holds categories if it has so many cells, and so many for each distinct value.
MIN_CATEGORY_CELLS = 4
MIN_CATEGORY_REPEATS = 2
# With these, it has probably shown all of its categories.
MIN_COMPLETE_CELLS = 20
MIN_COMPLETE_REPEATS = 5
MAX_SPACED_FRACTION = 0.25  # of the distinct values, in a column of single words
MIN_PHRASE_RATIO = 2  # a phrase is more than twice as long as any category that a model learnt
MIN_SPACELESS_NUMBERS = 4  # it takes so many to show that a column's numbers have no words after

TOTAL = re.compile(
    r"(?i)^(?:(?:grand |sub-? ?)?totals?|sum|mean|average"
    r"|summe|gesamt|totale?|totaal|итого|合计|总计|合計|합계):?$"
)
DASHES = re.compile(r"[-=+:_—–| ]{2,}")
NOTE_START = re.compile(r"#(\s|$)|\*+\s?[^\W\d]|[^\d:]{2,30}:(\s|$)")  # "# a", "*a" or "Source:"
CODE = re.compile(r"[\w-]*\d[\w-]*")  # such as A-17
PLAIN_NUMBER_START = r"^[-$]?[0-9]"
FOLLOWING_WORD = re.compile(r" [^\W\d]{4}")  # as in "2024 results", and longer than a unit


class ColumnProfile:
    """What a column holds in the rows that are surely data, and what a model learnt for it."""

    def __init__(self, cells: pl.Series, learnt: Collection[str]) -> None:
        cells = cells.filter(cells != "")
        distinct = cells.unique().to_list()
        repeats = len(cells) / max(len(distinct), 1)

        self.values = {cell.casefold() for cell in (*distinct, *learnt) if not is_missing(cell)}
        has_repeats = len(cells) >= MIN_CATEGORY_CELLS and repeats >= MIN_CATEGORY_REPEATS
        self.is_categorical = bool(learnt) or has_repeats
        self.is_complete = len(cells) >= MIN_COMPLETE_CELLS and repeats >= MIN_COMPLETE_REPEATS
        n_with_space = sum(" " in cell for cell in distinct)
        self.has_spaces = n_with_space > MAX_SPACED_FRACTION * len(distinct)
        self.max_learnt_length = max(map(len, learnt), default=np.inf)

    def is_unexpected(self, cell: str) -> bool:
        """Return whether a value is new where new ones are rare, or is too long a phrase."""
        if cell.casefold() in self.values:
            return False
        if self.is_complete:
            return True
        is_phrase = any(mark in cell for mark in " ?{")  # such as a survey's question
        return is_phrase and len(cell) > MIN_PHRASE_RATIO * self.max_learnt_length


class RowFilter:
    """Finds the rows that are not data, by comparing each with what its columns hold elsewhere.

    `expected` is the Table's, and `is_at_top` says that no data row comes before these cells.
    """

    def __init__(
        self, cells: pl.DataFrame, expected: Mapping[int, Collection[str] | None], is_at_top: bool
    ) -> None:
        self.cells = cells
        self.expected = expected
        self.is_filled = cells.select(pl.all() != "").to_numpy()
        self.is_total = cells.to_series().str.contains(TOTAL.pattern).to_numpy(writable=True)
        self.n_possible_headers = 0
        if is_at_top:
            self.n_possible_headers = min(MAX_EXTRA_HEADER_ROWS, len(cells) - 1)
        self._profiles: dict[int, ColumnProfile] = {}

    def keep_recurring_totals(self, counts: collections.Counter[str]) -> None:
        """Treat a Total or an Average that recurs in a first column of words as a category.

        `counts` holds how often earlier blocks had each such word, and is updated.
        """
        words = self.cells.to_series().filter(self.is_total).str.to_lowercase().to_list()
        # A model knows its own categories.
        if words and 0 not in self.numeric_columns and 0 not in self.expected:
            counts.update(word for word in words if not word.startswith(("sub", "grand")))
        self.is_total[self.is_total] = [counts[word] < MIN_RECURRENCES for word in words]

    @functools.cached_property
    def numeric_columns(self) -> set[int]:
        """The indices of the columns that hold numbers or dates, by the model or by a sample."""
        stride = max(len(self.cells) // N_SAMPLED_ROWS, 1)
        sample = self.cells[np.arange(0, len(self.cells), stride)]
        indices = range(self.cells.width)
        numeric = set()
        for j in {*indices[:N_EXAMINED_COLUMNS], *indices[-N_EXAMINED_COLUMNS:]}:
            is_expected = j in self.expected and self.expected[j] is None
            if is_expected or _are_mostly_numbers(sample.to_series(j).to_list()):
                numeric.add(j)
        return numeric

    @functools.cached_property
    def is_suspect(self) -> np.ndarray:
        """Whether each row needs a close look, which few do.

        Those are totals, lone first cells, and rows without any number that are either at the top
        or have a word in place of one.
        """
        is_suspect = self.is_total.copy()
        if self.cells.width > 1:
            is_suspect |= self.is_filled[:, 0] & ~self.is_filled[:, 1:].any(axis=1)
        rows, has_word = self._rows_without_numbers()
        is_suspect[rows] |= has_word | (rows < self.n_possible_headers)
        return is_suspect

    def _rows_without_numbers(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows with no number in a numeric column, and whether each has a word there."""
        rows = np.arange(len(self.cells))
        has_word = np.zeros(len(rows), bool)
        for j in sorted(self.numeric_columns):
            if not len(rows):
                break
            column = self.cells.to_series(j)
            # Polars rules out most rows at once, which leaves few for Python.
            rows = rows[~column.gather(rows).str.contains(PLAIN_NUMBER_START).to_numpy()]
            filled_rows = rows[self.is_filled[rows, j]]
            cells = column.gather(filled_rows).to_list()
            has_word[filled_rows] |= np.array([is_word(cell) for cell in cells], bool)
            has_number = np.array([is_number_like(cell) for cell in cells], bool)
            rows = np.setdiff1d(rows, filled_rows[has_number], assume_unique=True)
        return rows, has_word[rows]

    def _profile(self, column: int) -> ColumnProfile:
        """Return what the column at this index holds outside the suspect rows."""
        if column not in self._profiles:
            data_cells = self.cells.to_series(column).filter(~self.is_suspect)
            self._profiles[column] = ColumnProfile(data_cells, self.expected.get(column) or ())
        return self._profiles[column]

    def non_data_rows(self, is_last_block: bool, skips_dashes: bool) -> np.ndarray:
        """Return the indices of further header rows, lines of dashes, titles, notes and totals."""
        if not len(self.cells):
            return np.empty(0, np.int64)
        non_data: list[int] = []
        suspects = np.flatnonzero(self.is_suspect)
        for index, row in zip(suspects.tolist(), self.cells[suspects].iter_rows(), strict=True):
            is_above_all_data = index == len(non_data) and index < self.n_possible_headers
            if self.is_total[index]:
                is_footer = is_last_block and index >= len(self.cells) - MAX_FOOTER_ROWS
                is_skipped = self._is_row_of_totals(row, is_footer)
            elif is_above_all_data:
                is_skipped = self._is_part_of_header(row, skips_dashes)
            else:
                is_skipped = self._is_note(row)
            if is_skipped:
                non_data.append(index)
        return np.array(non_data, np.int64)

    def _is_row_of_totals(self, row: Sequence[str], is_footer: bool) -> bool:
        """Return whether a row that starts with a word such as Total really holds totals."""
        has_empty_cell = not all(row)
        return (is_footer or has_empty_cell) and len(row) > 1 and not self.has_known_value(row)

    def _is_part_of_header(self, row: Sequence[str], skips_dashes: bool) -> bool:
        """Return whether a row just under the header is a line of dashes, more names, or a note."""
        if skips_dashes and DASHES.fullmatch("".join(row)):
            # In a table of only text, + and - may be categories.
            return bool(self.numeric_columns) or not self.has_known_value(row)
        return self.is_header_row(row, MIN_UNEXPECTED_IN_HEADER) or self._is_note(row)

    def has_known_value(self, row: Sequence[str], min_distinct: int = 1) -> bool:
        """Return whether a cell has a text that its column has elsewhere, or that the model learnt.

        Only columns with at least `min_distinct` values count.
        """
        for j, cell in enumerate(row[: self.cells.width]):
            is_text_column = j not in self.numeric_columns or self.expected.get(j)
            if cell and is_text_column:
                values = self._profile(j).values
                if cell.casefold() in values and len(values) >= min_distinct:
                    return True
        return False

    def has_number(self, row: Sequence[str]) -> bool:
        """Return whether the row has a number in a column of numbers."""
        return any(is_number_like(row[j]) for j in self.numeric_columns if j < len(row))

    def is_header_row(self, row: Sequence[str], min_unexpected: int) -> bool:
        """Return whether a row under the header holds further names or units, and no data.

        It must have a word in place of a number, or `min_unexpected` words that its columns lack.
        """
        # A checkbox column, which holds only its own name, is no sign of data.
        if self.has_number(row) or self.has_known_value(row, min_distinct=2):
            return False
        if any(self._is_identifier(j, cell) for j, cell in enumerate(row)):
            return False
        if self._has_word_for_number(row):
            return True
        n_filled = sum(map(bool, row))
        return self._n_unexpected(row) >= min(min_unexpected, n_filled)

    def _n_unexpected(self, row: Sequence[str]) -> int:
        """Return the number of the row's cells that are a surprise in their column of text."""
        return sum(
            self._profile(j).is_unexpected(cell)
            for j, cell in enumerate(row)
            if j not in self.numeric_columns and not is_missing(cell)
        )

    def _has_word_for_number(self, row: Sequence[str]) -> bool:
        """Return whether a column of numbers has a word in this row, other than yes or no."""
        return any(is_word(row[j]) and row[j].lower() not in BOOLEANS for j in self.numeric_columns)

    def _is_identifier(self, column: int, cell: str) -> bool:
        """Return whether a cell is a code such as A-17, in a column of distinct single words."""
        if column in self.numeric_columns or not CODE.fullmatch(cell):
            return False
        profile = self._profile(column)
        return not profile.is_categorical and not profile.has_spaces

    def _is_note(self, row: Sequence[str]) -> bool:
        """Return whether a suspect row is a title or a note."""
        if self.has_known_value(row):
            return False
        first, *rest = row
        if not rest:  # in one column any cell might be data, except a phrase among numbers
            return " " in first and self._has_word_for_number(row)
        if not any(rest):
            return self._is_lone_title(first)
        if not self._has_word_for_number(row):
            return False
        # A row with a name in it is more likely data with a stray word.
        return not self._has_name(row) or self.is_title(first)

    def _has_name(self, row: Sequence[str]) -> bool:
        """Return whether the row has text in a column of distinct values, such as names."""
        return any(
            cell and j not in self.numeric_columns and not self._profile(j).is_categorical
            for j, cell in enumerate(row)
        )

    def _is_lone_title(self, cell: str) -> bool:
        """Return whether a first cell, in a row that is otherwise empty, is a title."""
        profile = self._profile(0)
        if 0 not in self.numeric_columns:
            is_new_category = profile.is_categorical and not is_missing(cell)
            # With two columns, it may be a row that only lacks its other value.
            return self.is_title(cell) or (is_new_category and self.cells.width > 2)
        if is_word(cell):
            return cell.lower() not in BOOLEANS
        are_bare_numbers = len(profile.values) >= MIN_SPACELESS_NUMBERS and not profile.has_spaces
        return are_bare_numbers and bool(FOLLOWING_WORD.search(cell))

    def is_title(self, first_cell: str) -> bool:
        """Return whether a row's first cell starts as a note does, or is a phrase among words."""
        if NOTE_START.match(first_cell):
            return True
        return " " in first_cell and is_word(first_cell) and not self._profile(0).has_spaces


def _are_mostly_numbers(cells: list[str]) -> bool:
    """Return whether the cells that are like numbers far outnumber the words."""
    return sum(map(is_number_like, cells)) > MIN_NUMBERS_PER_WORD * sum(map(is_word, cells))
