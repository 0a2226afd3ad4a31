"""Finds the header among the top rows of a text file or a sheet, past titles and comments.

Throughout, `wanted` holds the `name_key`s of the columns that the caller expects.
"""

import collections
import itertools
from typing import NamedTuple

import numpy as np
import polars as pl

from mlpcls.data.reading.cell_blocks import Block
from mlpcls.data.reading.cell_kinds import Row, is_number_like, is_word, n_filled
from mlpcls.data.reading.row_filter import MAX_EXTRA_HEADER_ROWS, N_EXAMINED_COLUMNS, RowFilter
from mlpcls.data.reading.spelling import is_missing, name_key
from mlpcls.migrations.reader_rules import ReaderRules

MAX_HEADER_ROW = 30  # further down, a header is found only by its wanted names
N_COMPARED_ROWS = 300  # which are compared with a possible header
MIN_NUMBERS_PER_WORD = 4  # a column that shows where the header ends has more than this


class Header(NamedTuple):
    """Where a table starts in its first block, and what its columns are called."""

    names: list[str] | None  # None if the table has no header
    row: int | None  # the row that gives most of the names
    first_data_row: int
    width: int  # the usual number of cells in a row


def find_header(
    block: Block, wanted: set[str], has_header: bool | None, rules: ReaderRules
) -> Header:
    """Find the header in a file's first block. `has_header` is the user's word, if there is any."""
    indices, rows, width = _top_rows(block, wanted, rules)
    candidates = _well_filled_rows(rows, width)
    no_header = Header(None, None, int(indices[candidates[0]]), width)
    if has_header is False:
        return no_header

    if rules.joins_two_header_rows:
        candidates += _upper_rows(rows, candidates)
    n_wanted = [_n_wanted(row, wanted) for row in rows[:MAX_HEADER_ROW]]
    top = max(candidates, key=n_wanted.__getitem__)
    body = _without_titles(rows[top + 1 :], width)
    n_text_rows = _n_leading_text_rows([rows[top], *body])
    is_surely_header = has_header or n_wanted[top] or n_text_rows
    if not is_surely_header and not _looks_like_header(rows[top], body, width):
        return no_header

    text_rows = range(top, min(top + max(n_text_rows, 1), len(n_wanted)))
    main = _main_header_row(rows, text_rows, n_wanted)
    if rules.joins_two_header_rows:
        names, last = _read_names(rows, main, wanted)
    else:
        names = _filled_from_above(rows, main)
        last = text_rows[-1]
    if _lacks_name_for_row_names(names, body, width):
        names = ["", *names]
    return Header(names, int(indices[main]), int(indices[last]) + 1, width)


def _top_rows(
    block: Block, wanted: set[str], rules: ReaderRules
) -> tuple[np.ndarray, list[Row], int]:
    """Return the first rows with text, past a long preamble and comments.

    The results are their indices in the block, the rows, and their usual width.
    """
    indices = np.flatnonzero(block.has_text)[: MAX_HEADER_ROW + N_COMPARED_ROWS]
    rows = block.rows(indices)
    start = end_of_long_preamble(rows, wanted)
    indices = indices[start:]
    rows = rows[start:]

    comments = list(itertools.takewhile(_is_comment, rows[:-1]))
    rest = rows[len(comments) :]
    width = _usual_width(rest)
    if comments and rules.skips_comments_above_header:
        names = _names_in_comment(comments[-1], rest[0], width)
        rows = rest if names is None else [names, *rest]
        indices = indices[-len(rows) :]
    return indices, rows, width


def end_of_long_preamble(rows: list[Row], wanted: set[str]) -> int:
    """Return the index of a header that lies under very many notes, or else 0.

    It is the first row with a wanted name, and must have more cells than most rows above it.
    """
    if not wanted:
        return 0
    for index, row in enumerate(rows):
        if any(name_key(cell) in wanted for cell in row):
            if index < MAX_HEADER_ROW:
                return 0
            usual_above = np.median([n_filled(above) for above in rows[:index]])
            return index if n_filled(row) > usual_above else 0
    return 0


def _is_comment(row: Row) -> bool:
    """Return whether a row starts with a # that stands alone."""
    return row[0].partition(" ")[0] == "#"


def _names_in_comment(comment: Row, row_below: Row, width: int) -> Row | None:
    """Return the columns' names if the last comment above a table holds them, or else None."""
    has_lone_sign = comment[0] == "#"
    without_sign = comment[1:]
    if not has_lone_sign:
        without_sign.insert(0, comment[0].removeprefix("# "))
    # NumPy writes its header as a comment, above nothing but numbers.
    is_above_numbers = not any(map(is_word, row_below))
    if len(without_sign) == width and is_above_numbers and not without_sign[0].startswith("of "):
        return without_sign
    # Or the sign belongs to the first name, such as "# of rooms".
    if len(comment) == width and (width > 2 or has_lone_sign or n_filled(comment) == 2):
        return comment
    return None


def _usual_width(rows: list[Row]) -> int:
    """Return the most frequent length of the rows with several values. The greater wins a tie."""
    counts = collections.Counter(len(row) for row in rows if n_filled(row) > 1)
    return max(counts, key=lambda length: (counts[length], length), default=len(rows[-1]))


def _well_filled_rows(rows: list[Row], width: int) -> list[int]:
    """Return the indices of the top rows that are too well filled to be titles, or else [0]."""
    usual = np.median([n_filled(row) for row in rows])
    indices = [
        i
        for i, row in enumerate(rows[:MAX_HEADER_ROW])
        if len(row) >= width - 1 and n_filled(row) > usual / 2
    ]
    return indices or [0]


def _without_titles(rows: list[Row], width: int) -> list[Row]:
    """Return the rows that could belong to the table: those that lack one cell at most."""
    return [row for row in rows if len(row) >= width - 1 and (len(row) > 1 or width == 1)]


def _upper_rows(rows: list[Row], indices: list[int]) -> list[int]:
    """Return the indices of the rows that could form one header with one of these below them."""
    return [index - 1 for index in indices if _has_upper_row(rows, index)]


def _has_upper_row(rows: list[Row], index: int) -> bool:
    """Return whether the row above could be the upper, often sparse, of two header rows."""
    if index == 0:
        return False
    above = rows[index - 1]
    return len(above) == len(rows[index]) and n_filled(above) > 1


def _n_wanted(row: Row, wanted: set[str]) -> int:
    """Return the number of wanted names in a row.

    Data has numbers too, so names that are all numbers count only if they make up most of a row
    that has no repeats.
    """
    keys = {name_key(cell) for cell in row} & wanted
    has_word = any(not key.lstrip("-").replace(".", "").isdigit() for key in keys)
    are_most_of_row = len(keys) * 2 > n_filled(row)
    has_no_repeats = n_filled(row) == _n_distinct(row)
    if has_word or (are_most_of_row and has_no_repeats):
        return len(keys)
    return 0


def _n_distinct(row: Row) -> int:
    """Return the number of different values in a row, apart from empty cells."""
    return len(set(row) - {""})


def _examined_columns(rows: list[Row]) -> list[tuple[str, ...]]:
    """Transpose rows into columns. Of a very wide table, keep only those at either end."""
    columns = list(itertools.zip_longest(*rows, fillvalue=""))
    if len(columns) <= 2 * N_EXAMINED_COLUMNS:
        return columns
    return columns[:N_EXAMINED_COLUMNS] + columns[-N_EXAMINED_COLUMNS:]


def _n_leading_text_rows(rows: list[Row]) -> int:
    """Return how many top rows have words where the rest have numbers, as names and units do."""
    max_rows = min(MAX_EXTRA_HEADER_ROWS, len(rows) - 1)
    if not max_rows:
        return 0
    columns = _examined_columns(rows)
    numeric = [column for column in columns if _holds_numbers(column[max_rows:])]

    n_words, n_numbers = _count_words_and_numbers(numeric, 0)
    if not n_words or n_words * 2 < n_numbers:  # a data row may have a stray word
        return 0
    for row in range(1, max_rows):
        n_words, n_numbers = _count_words_and_numbers(numeric, row)
        # A row with a stray word among missing values is still data, as its categories show.
        if not n_words or n_numbers or _has_recurring_value(columns, row):
            return row
    return max_rows


def _holds_numbers(cells: tuple[str, ...]) -> bool:
    """Return whether a column's cells are nearly all numbers, apart from missing values."""
    n_numbers = sum(map(is_number_like, cells))
    return n_numbers == len(cells) or n_numbers > MIN_NUMBERS_PER_WORD * sum(map(is_word, cells))


def _count_words_and_numbers(columns: list[tuple[str, ...]], row: int) -> tuple[int, int]:
    """Return the number of words, and of numbers, that these columns have in one row."""
    cells = [column[row] for column in columns]
    return sum(map(is_word, cells)), sum(map(is_number_like, cells))


def _has_recurring_value(columns: list[tuple[str, ...]], row: int) -> bool:
    """Return whether any of a row's values occurs again further down its column."""
    return any(column[row] and column[row] in column[row + 1 :] for column in columns)


def _looks_like_header(row: Row, body: list[Row], width: int) -> bool:
    """Return whether a first row is a header, though it has no words above numbers."""
    if len(row) == width - 1:  # R leaves out the name of the row names
        return True
    filled = [cell for cell in row if cell]
    if len(row) > 2 and filled == [str(i) for i in range(len(filled))]:
        return True  # pandas numbers its columns
    return _are_words_unlike_columns(_examined_columns([row, *body]))


def _are_words_unlike_columns(columns: list[tuple[str, ...]]) -> bool:
    """Return whether the columns' first cells are words that don't recur below, as names don't.

    Columns of categories decide. Without any, every column must start with a word.
    """
    under_words = [
        column
        for column in columns
        if any(map(str.isalpha, column[0])) and not is_missing(column[0])
    ]
    deciding = [column for column in under_words if len(set(column[1:])) * 2 <= len(column)]
    if not deciding:
        if len(under_words) < len(columns):
            return False
        deciding = under_words
    return not any(column[0] in column[1:] for column in deciding)


def _main_header_row(rows: list[Row], text_rows: range, n_wanted: list[int]) -> int:
    """Return which of the leading rows of text gives the names.

    It is the lowest with the most wanted names or, without any, the one with the most names.
    """
    if n_wanted[text_rows[0]]:
        return max(reversed(text_rows), key=n_wanted.__getitem__)
    return max(text_rows, key=lambda i: _n_distinct(rows[i]))


def _read_names(rows: list[Row], main: int, wanted: set[str]) -> tuple[Row, int]:
    """Return the names in the main row and its neighbour, and the last row that gave any."""
    if _is_continued_below(rows[main], rows[main + 1 :], wanted):
        return _join_header_rows(rows[main], rows[main + 1], wanted), main + 1
    if _has_upper_row(rows, main):
        return _join_header_rows(rows[main - 1], rows[main], wanted), main
    return _filled_from_above(rows, main), main  # the RowFilter skips any further header rows


def _filled_from_above(rows: list[Row], index: int) -> Row:
    """Return a header row, with each empty name taken from the row above."""
    if index == 0 or len(rows[index - 1]) != len(rows[index]):
        return rows[index]
    return [name or above for name, above in zip(rows[index], rows[index - 1], strict=True)]


def _is_continued_below(names: Row, below: list[Row], wanted: set[str]) -> bool:
    """Return whether the next row is no data, and names columns that this one leaves unnamed."""
    if len(below) < 2 or len(below[0]) != len(names):
        return False
    next_row = below[0]
    supplied = _names_supplied(names, next_row)
    if not supplied:
        return False
    full_rows = [row for row in below if len(row) == len(names)]
    schema = {str(j): pl.String for j in range(len(names))}
    row_filter = RowFilter(pl.DataFrame(full_rows, schema=schema, orient="row"), {}, is_at_top=True)

    still_wanted = wanted - {name_key(name) for name in names}
    if supplied & still_wanted:
        return not row_filter.has_number(next_row)
    return row_filter.is_header_row(next_row, min_unexpected=1)


def _names_supplied(names: Row, next_row: Row) -> set[str]:
    """Return the keys of the next row's cells that lie under an empty or a repeated name."""
    counts = collections.Counter(names)
    return {
        name_key(cell)
        for name, cell in zip(names, next_row, strict=True)
        if cell and (not name or counts[name] > 1)
    }


def _join_header_rows(upper: Row, lower: Row, wanted: set[str]) -> Row:
    """Return one name for each column of a header of two rows.

    An upper cell names a group, which also covers the empty cells after it. A column gets its lower
    name if that is unique, else its group's if that is, and else both. A wanted name beats these.
    """
    groups = _filled_from_left(upper)
    lower_counts = collections.Counter(lower)
    group_counts = collections.Counter(groups)

    names = []
    for above, group, below in zip(upper, groups, lower, strict=True):
        both = f"{group} {below}".strip()
        if not below:
            default = above
        elif lower_counts[below] == 1:
            default = below
        elif group and group_counts[group] == 1:
            default = group
        else:
            default = both
        wanted_names = [name for name in (default, below, above, both) if name_key(name) in wanted]
        names.append(wanted_names[0] if wanted_names else default)
    return names


def _filled_from_left(row: Row) -> Row:
    """Return a row in which each empty cell has the nearest value on its left."""
    filled = list(row)
    for j in range(1, len(filled)):
        if not filled[j]:
            filled[j] = filled[j - 1]
    return filled


def _lacks_name_for_row_names(names: Row, body: list[Row], width: int) -> bool:
    """Return whether the rows have one value more than there are names, as R writes them."""
    return len(names) == width - 1 and any(row[-1] for row in body if len(row) == width)
