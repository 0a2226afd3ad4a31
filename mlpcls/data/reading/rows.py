"""Which rows under the header are data. A row is, if any of its cells belongs in its column."""

import functools
import re
from collections.abc import Collection, Iterator, Sequence

import numpy as np
import polars as pl

from mlpcls.data.reading import numbers
from mlpcls.data.reading.spelling import BOOLEANS, NUMERIC_MISSING_WORDS, is_missing
from mlpcls.data.reading.table import ExpectedColumns

N_SAMPLED = 60  # rows that are sampled to see what the columns hold
N_COLUMNS = 200  # from either end; they are enough to tell
MAX_EXTRA_HEADER_ROWS = 3  # rows that may be further header rows
MAX_FOOTER_ROWS = 5  # rows that may be totals, however well filled
MONTHS_AND_DAYS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|mon|tue|wed|thu|fri|sat|sun"
# How numbers, dates and durations start.
NUMBER_LIKE = re.compile(
    rf"^(?:[<>≤≥~≈]=?\s?)?[-+−(]?{numbers.CURRENCY}?\s?[-−(]?[.,]?\d|^PT?\d+[DHMS]|^(?i:{MONTHS_AND_DAYS})\w*\W+(?:\w+\W+)?\d"
)
TOTAL = re.compile(
    r"(?i)^(?:(?:grand |sub-? ?)?totals?|sum|mean|average|summe|gesamt|totale?|totaal|итого|合计|总计|合計|합계):?$"
)
NOTE = re.compile(r"#(\s|$)|\*+\s?[^\W\d]|[^\d:]{2,30}:(\s|$)")
CODE = re.compile(r"[\w-]*\d[\w-]*")


class ColumnValues:
    """The values of a text column in the rows that are surely data."""

    def __init__(self, cells: pl.Series, learnt: Collection[str]) -> None:
        cells = cells.filter(cells != "")
        distinct = cells.unique().to_list()
        self.known = {cell.casefold() for cell in (*distinct, *learnt) if not is_missing(cell)}
        self.are_categories = bool(learnt) or (len(cells) >= 4 and len(distinct) * 2 <= len(cells))
        self.are_closed = len(cells) >= 20 and len(distinct) * 5 <= len(cells)  # so a new value is a surprise
        self.have_spaces = sum(" " in cell for cell in distinct) * 4 > len(distinct)
        self.longest_learnt = max(map(len, learnt), default=None)

    def is_unexpected(self, cell: str) -> bool:
        """Whether a value is new where new ones are rare, or is a phrase where the model learnt short ones."""
        if cell.casefold() in self.known:
            return False
        is_phrase = any(mark in cell for mark in " ?{")
        return self.are_closed or (
            self.longest_learnt is not None and is_phrase and len(cell) > 2 * self.longest_learnt
        )


class RowFilter:
    """Finds the rows under a header that are not data, by comparing them with what their columns hold."""

    def __init__(self, cells: pl.DataFrame, is_filled: np.ndarray, expected: ExpectedColumns, is_at_top: bool) -> None:
        self.cells = cells
        self.is_filled = is_filled
        self.expected = expected
        self.n_leading = min(MAX_EXTRA_HEADER_ROWS, len(cells) - 1) if is_at_top else 0
        self._values: dict[int, ColumnValues] = {}

    @functools.cached_property
    def numeric(self) -> set[int]:
        return set(self._numeric_columns())

    def _numeric_columns(self) -> Iterator[int]:
        """One at a time, since the first few usually settle every row."""
        indices = range(self.cells.width)
        step = max(len(self.cells) // N_SAMPLED, 1)
        for j in sorted({*indices[:N_COLUMNS], *indices[-N_COLUMNS:]}):
            if j in self.expected.numeric or _are_numbers(self.cells.to_series(j).gather_every(step).to_list()):
                yield j

    @functools.cached_property
    def is_total(self) -> np.ndarray:
        return self.cells.to_series().str.contains(TOTAL.pattern).to_numpy()

    @functools.cached_property
    def is_suspect(self) -> np.ndarray:
        """Few rows need a close look: totals, lone first cells, and rows on top or with words that have no number."""
        rows = np.arange(len(self.cells))
        has_word = np.zeros(len(rows), bool)
        for j in self._numeric_columns():
            if not len(rows):
                break
            is_plain = self.cells.to_series(j).gather(rows).str.contains(r"^[-$]?[0-9]").to_numpy()
            rows = rows[~is_plain]
            filled = rows[self.is_filled[rows, j]]
            cells = self.cells.to_series(j).gather(filled).to_list()
            has_word[filled] |= np.array([is_word(cell) for cell in cells], bool)
            with_number = filled[np.array([is_number_like(cell) for cell in cells], bool)]
            rows = np.setdiff1d(rows, with_number, assume_unique=True)
        is_alone = self.is_filled[:, 0] & ~self.is_filled[:, 1:].any(axis=1) & (self.cells.width > 1)
        is_suspect = self.is_total | is_alone
        is_suspect[rows] |= has_word[rows] | (rows < self.n_leading)
        return is_suspect

    def values_of(self, index: int) -> ColumnValues:
        if index not in self._values:
            sure = self.cells.to_series(index).filter(~self.is_suspect)
            self._values[index] = ColumnValues(sure, self.expected.categories.get(index, ()))
        return self._values[index]

    def non_data_rows(self, is_last: bool) -> list[int]:
        """Further header rows, titles, notes and totals."""
        others: list[int] = []
        suspect = np.flatnonzero(self.is_suspect)
        for index, row in zip(suspect.tolist(), self.cells[suspect].iter_rows(), strict=True):
            is_on_top = index == len(others) and index < self.n_leading
            if self.is_total[index]:
                is_footer = is_last and index >= len(self.cells) - MAX_FOOTER_ROWS
                is_other = (is_footer or not all(row)) and not self.n_known(row) and len(row) > 1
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
            if cell and (j not in self.numeric or j in self.expected.categories):
                known = self.values_of(j).known
                n += cell.casefold() in known and len(known) >= min_values
        return n

    def has_number(self, row: Sequence[str]) -> bool:
        return any(is_number_like(row[j]) for j in self.numeric if j < len(row))

    def n_unexpected(self, row: Sequence[str]) -> int:
        return sum(
            self.values_of(j).is_unexpected(cell)
            for j, cell in enumerate(row)
            if j not in self.numeric and not is_missing(cell)
        )

    def is_header_row(self, row: Sequence[str], min_unexpected: int) -> bool:
        """For a row under the header. A checkbox column, which holds only its own name, is no evidence."""
        if self.has_number(row) or self.n_known(row, min_values=2):
            return False
        if any(self._is_code(j, cell) for j, cell in enumerate(row)):
            return False
        return self._has_word_for_number(row) or self.n_unexpected(row) >= min(min_unexpected, sum(map(bool, row)))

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
            cell and j not in self.numeric and not self.values_of(j).are_categories for j, cell in enumerate(row)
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
        return bool(NOTE.match(cell)) or (" " in cell and is_word(cell) and not self.values_of(0).have_spaces)


def _are_numbers(cells: list[str]) -> bool:
    return sum(map(is_number_like, cells)) > 2 * sum(map(is_word, cells))


def is_number_like(cell: str) -> bool:
    return bool(NUMBER_LIKE.match(cell))


def is_word(cell: str) -> bool:
    return not is_number_like(cell) and cell.lower() not in NUMERIC_MISSING_WORDS
