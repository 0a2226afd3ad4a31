"""Where a table starts: past titles and notes, at its header if it has one."""

import collections
import itertools
import unicodedata
from dataclasses import dataclass

import numpy as np
import polars as pl

from mlpcls.data.reading import cells
from mlpcls.data.reading.records import Block

N_TOP = 30  # rows in which the header is sought
N_BODY = 300  # rows that show what the columns hold
N_COLUMNS = 200  # from either end; they are enough to tell
STARTS_LIKE_A_NUMBER = r"^[-+−(]?\p{Sc}?\s?[-−]?[.,]?\d"


@dataclass(frozen=True)
class Start:
    header: list[str] | None
    first_row: int  # within the block
    width: int


def name_key(name: str) -> str:
    """Column names match whatever their letter case, spacing, single quotes and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().strip("'").split())


def find_start(block: Block, wanted: set[str], has_header: bool | None) -> Start:
    """`wanted` holds the `name_key`s of columns that the caller is looking for."""
    indices = np.flatnonzero(block.n_filled())[: N_TOP + N_BODY]
    rows = [block.row(index) for index in indices]
    width = _usual_width(rows)
    full = _full_rows(rows, width)
    if has_header is False:
        return Start(None, int(indices[full[0]]), width)

    n_wanted = [len({name_key(cell) for cell in row} & wanted) for row in rows[:N_TOP]]
    top = max(full, key=lambda i: n_wanted[i])
    is_named = n_wanted[top] > 0
    body = [row for row in rows[top:] if len(row) >= width - 1 and (len(row) > 1 or width == 1)]
    n_wordy = _wordy_rows(body)
    is_short = len(rows[top]) == width - 1
    if not (is_named or n_wordy or has_header or is_short or _stands_apart(body)):
        return Start(None, int(indices[top]), width)

    last = top + max(n_wordy, 1) - 1
    candidates = range(top, min(last + 1, len(n_wanted)))
    if is_named:  # of two header rows, the lower one that has the wanted names
        header = max(candidates, key=lambda i: (n_wanted[i], i))
    else:  # or else the one that names more columns
        header = max(candidates, key=lambda i: (n_wanted[i], len(set(rows[i]) - {""})))
    names = rows[header]
    if header > 0 and len(rows[header - 1]) == len(names):  # a merged cell keeps its text in its upper row
        names = [name or above for name, above in zip(names, rows[header - 1], strict=True)]
    if len(names) == width - 1 and any(row[-1] for row in body[1:] if len(row) == width):
        names = ["", *names]  # R's write.table has no name for its row names
    return Start(names, int(indices[last]) + 1, width)


def _n_filled(row: list[str]) -> int:
    return len(row) - row.count("")


def _usual_width(rows: list[list[str]]) -> int:
    """The most frequent length of the rows that hold more than a title does. Of two, the greater."""
    lengths = collections.Counter(len(row) for row in rows if _n_filled(row) > 1)
    return max(lengths, key=lambda length: (lengths[length], length), default=len(rows[-1]))


def _full_rows(rows: list[list[str]], width: int) -> list[int]:
    """The top rows that are too well filled to be titles, or else the first row."""
    usual = np.median([_n_filled(row) for row in rows])
    full = [i for i, row in enumerate(rows[:N_TOP]) if len(row) >= width - 1 and _n_filled(row) > usual / 2]
    return full or [0]


def _columns(rows: list[list[str]]) -> list[tuple[str, ...]]:
    columns = list(itertools.zip_longest(*rows, fillvalue=""))
    return columns if len(columns) <= 2 * N_COLUMNS else columns[:N_COLUMNS] + columns[-N_COLUMNS:]


def _wordy_rows(rows: list[list[str]]) -> int:
    """How many leading rows have words, and no numbers, where the rest have numbers: a header, a row of units."""
    columns = _columns(rows)
    flat = pl.Series(list(itertools.chain.from_iterable(columns)), dtype=pl.String)
    shape = (len(columns), -1)
    is_number = flat.str.contains(STARTS_LIKE_A_NUMBER).to_numpy().reshape(shape)
    is_gap = cells.is_gap(flat, numeric=True).to_numpy().reshape(shape)
    is_word = ~is_number & ~is_gap

    n_leading = min(3, len(rows) - 1)
    is_numeric = is_number[:, n_leading:].sum(axis=1) > 4 * is_word[:, n_leading:].sum(axis=1)
    n_words = is_word[is_numeric].sum(axis=0)
    n_numbers = is_number[is_numeric].sum(axis=0)
    if not n_words[0] or n_words[0] * 2 < n_numbers[0]:  # a data row may have a stray word
        return 0
    for i in range(1, n_leading):
        # Below the header, a row with a stray word among gaps is still data, and is known by its categories.
        has_category = any(column[i] and column[i] in column[i + 1 :] for column in columns)
        if not n_words[i] or n_numbers[i] or has_category:
            return i
    return max(n_leading, 1)


def _stands_apart(rows: list[list[str]]) -> bool:
    """Whether a first row of numbers, or one above columns of words, is a header all the same."""
    filled = [cell for cell in rows[0] if cell]
    if len(rows[0]) > 2 and filled == [str(i) for i in range(len(filled))]:
        return True  # pandas numbers its columns
    columns = _columns(rows)
    under_words = [column for column in columns if _is_word(column[0])]
    repeating = [column for column in under_words if len(set(column[1:])) * 2 <= len(column)]
    if not repeating and len(under_words) < len(columns):
        return False
    return not any(column[0] in column[1:] for column in repeating or under_words)


def _is_word(cell: str) -> bool:
    return any(map(str.isalpha, cell)) and cell.lower() not in cells.GAP_WORDS
