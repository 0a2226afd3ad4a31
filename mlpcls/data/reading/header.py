"""Where a table starts: past titles and notes, at its header if it has one."""

import collections
import itertools
from dataclasses import dataclass

import numpy as np
import polars as pl

from mlpcls.data.reading.records import N_TOP, Block, past_long_preamble
from mlpcls.data.reading.rows import N_COLUMNS, N_LEADING, Body, Expected, is_number_like, is_word
from mlpcls.data.reading.spelling import is_missing, name_key

N_BODY = 300  # rows that show what the columns hold

Row = list[str]


@dataclass(frozen=True)
class Heading:
    names: list[str] | None
    header_row: int | None  # within the block: the one that gives most of the names
    first_row: int
    width: int


def find_start(block: Block, wanted: set[str], has_header: bool | None, format_1: bool) -> Heading:
    """`wanted` holds the `name_key`s of columns that the caller is looking for."""
    indices = np.flatnonzero(block.is_filled.any(axis=1))[: N_TOP + N_BODY]
    rows = block.rows(indices)
    if start := past_long_preamble(rows, wanted):
        indices, rows = indices[start:], rows[start:]
    n_comments = len(list(itertools.takewhile(_is_comment, rows[:-1])))
    width = _usual_width(rows[n_comments:])
    if n_comments and not format_1:
        first, rows[n_comments - 1] = _uncommented(rows[:n_comments], rows[n_comments], width)
        indices, rows = indices[first:], rows[first:]
    full = _full_rows(rows, width)
    headerless = Heading(None, None, int(indices[full[0]]), width)
    if has_header is False:
        return headerless

    n_wanted = [_n_wanted(row, wanted) for row in rows[:N_TOP]]
    # The upper of two header rows may be mostly empty.
    upper = [i - 1 for i in full if i and len(rows[i - 1]) == len(rows[i]) and _n_filled(rows[i - 1]) > 1]
    top = max(full if format_1 else full + upper, key=lambda i: n_wanted[i])
    body = [rows[top], *(row for row in rows[top + 1 :] if len(row) >= width - 1 and (len(row) > 1 or width == 1))]
    n_wordy = _wordy_rows(body)
    is_short = len(rows[top]) == width - 1
    if not (n_wanted[top] or n_wordy or has_header or is_short or _stands_apart(body)):
        return headerless

    candidates = range(top, min(top + max(n_wordy, 1), len(n_wanted)))
    if n_wanted[top]:  # of two header rows, the lower one that has the wanted names
        main = max(candidates, key=lambda i: (n_wanted[i], i))
    else:  # or else the one that names more columns
        main = max(candidates, key=lambda i: len(set(rows[i]) - {""}))
    names = rows[main]
    last = candidates[-1] if format_1 else main  # `rows.py` skips further header rows that give no names
    if not format_1 and _is_continued(names, rows[main + 1 :], wanted):
        last = main + 1
        names = _joined(names, rows[last], wanted)
    elif main and len(rows[main - 1]) == len(names):
        above = rows[main - 1]
        filled = [name or other for name, other in zip(names, above, strict=True)]
        names = filled if format_1 or _n_filled(above) < 2 else _joined(above, names, wanted)
    if len(names) == width - 1 and any(row[-1] for row in body[1:] if len(row) == width):
        names = ["", *names]  # R's write.table has no name for its row names
    return Heading(names, int(indices[main]), int(indices[last]) + 1, width)


def _n_filled(row: Row) -> int:
    return len(row) - row.count("")


def _is_comment(row: Row) -> bool:
    return row[0] == "#" or row[0].startswith("# ")


def _uncommented(comments: list[Row], below: Row, width: int) -> tuple[int, Row]:
    """Where the table starts, and the last comment. NumPy writes its header as one, above nothing but numbers."""
    last = comments[-1]
    names = last[1:] if last[0] == "#" else [last[0].removeprefix("# "), *last[1:]]
    if len(names) == width and not any(map(is_word, below)) and not names[0].startswith("of "):
        return len(comments) - 1, names
    is_header = len(last) == width and (width > 2 or last[0] == "#" or _n_filled(last) == 2)  # such as "# of rooms"
    return len(comments) - is_header, last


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
    full = [i for i, row in enumerate(rows[:N_TOP]) if len(row) >= width - 1 and _n_filled(row) > usual / 2]
    return full or [0]


def _unnamed(names: Row) -> list[int]:
    """The places whose name is missing or not their own."""
    counts = collections.Counter(names)
    return [j for j, name in enumerate(names) if not name or counts[name] > 1]


def _is_continued(names: Row, below: list[Row], wanted: set[str]) -> bool:
    """Whether the next row is no data, and names columns that this one leaves open."""
    if len(below) < 2 or len(below[0]) != len(names):
        return False
    row = below[0]
    supplied = {name_key(row[j]) for j in _unnamed(names) if row[j]}
    if not supplied:
        return False
    rows = [each for each in below if len(each) == len(names)]
    cells = pl.DataFrame(rows, schema={str(j): pl.String for j in range(len(names))}, orient="row")
    body = Body(cells, np.array([[bool(cell) for cell in each] for each in rows]), Expected(), is_at_top=True)
    has_missing_names = (supplied & wanted) - {name_key(name) for name in names}
    return not body.has_number(row) if has_missing_names else body.is_header_row(row, least_strangers=1)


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
        names.append(next((name for name in (usual, below, above, both) if name_key(name) in wanted), usual))
    return names


def _columns(rows: list[Row]) -> list[tuple[str, ...]]:
    columns = list(itertools.zip_longest(*rows, fillvalue=""))
    return columns if len(columns) <= 2 * N_COLUMNS else columns[:N_COLUMNS] + columns[-N_COLUMNS:]


def _wordy_rows(rows: list[Row]) -> int:
    """How many leading rows have words, and no numbers, where the rest have numbers: a header, a row of units."""
    columns = _columns(rows)
    n_leading = min(N_LEADING, len(rows) - 1)
    numeric = [column for column in columns if _holds_numbers(column[n_leading:])]
    n_words = [sum(is_word(column[i]) for column in numeric) for i in range(n_leading)]
    n_numbers = [sum(is_number_like(column[i]) for column in numeric) for i in range(n_leading)]
    if not n_leading or not n_words[0] or n_words[0] * 2 < n_numbers[0]:  # a data row may have a stray word
        return 0
    for i in range(1, n_leading):
        # Below the header, a row with a stray word among gaps is still data, and is known by its categories.
        has_category = any(column[i] and column[i] in column[i + 1 :] for column in columns)
        if not n_words[i] or n_numbers[i] or has_category:
            return i
    return n_leading


def _holds_numbers(cells: tuple[str, ...]) -> bool:
    n_numbers = sum(map(is_number_like, cells))
    return n_numbers == len(cells) or n_numbers > 4 * sum(map(is_word, cells))


def _stands_apart(rows: list[Row]) -> bool:
    """Whether a first row of numbers, or one above columns of words, is a header all the same."""
    filled = [cell for cell in rows[0] if cell]
    if len(rows[0]) > 2 and filled == [str(i) for i in range(len(filled))]:
        return True  # pandas numbers its columns
    columns = _columns(rows)
    under_words = [column for column in columns if _has_letters(column[0])]
    repeating = [column for column in under_words if len(set(column[1:])) * 2 <= len(column)]
    if not repeating and len(under_words) < len(columns):
        return False
    return not any(column[0] in column[1:] for column in repeating or under_words)


def _has_letters(cell: str) -> bool:
    return any(map(str.isalpha, cell)) and not is_missing(cell)
