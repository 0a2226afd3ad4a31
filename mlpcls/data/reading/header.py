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
    n_filled = block.n_filled()
    indices = np.flatnonzero(n_filled)[: N_TOP + N_BODY]
    rows = [block.row(index) for index in indices]
    lengths = [len(row) for row, n in zip(rows, n_filled[indices], strict=True) if n > 1] or [len(rows[-1])]
    width = max(collections.Counter(lengths).items(), key=lambda pair: pair[::-1])[0]

    found = [len({name_key(cell) for cell in row} & wanted) for row in rows[:N_TOP]]
    usual = np.median(n_filled[indices])
    full = [i for i, row in enumerate(rows[:N_TOP]) if len(row) >= width - 1 and n_filled[indices[i]] * 2 > usual]
    top = full[0] if full else 0
    if has_header is False:
        return Start(None, int(indices[top]), width)
    named = [i for i in full or [0] if found[i]]
    header = max(named, key=lambda i: found[i]) if named else None
    top = top if header is None else header

    body = [row for row in rows[top:] if len(row) >= width - 1 and len(row) > (width > 1)]
    n_wordy = _wordy_rows(body)
    if n_wordy:  # of two header rows, take the one that has the wanted names, or else that names more columns
        candidates = range(top, min(top + n_wordy, len(found)))
        header = max(candidates, key=lambda i: (found[i], i * bool(named), len(set(rows[i]) - {""})))
    if header is None and (has_header or len(rows[top]) == width - 1 or _stands_apart(body)):
        header = top
    if header is None:
        return Start(None, int(indices[top]), width)

    names, last = rows[header], max(header, top + n_wordy - 1)
    for upper in rows[max(header - 1, 0) : header]:  # a merged cell keeps its text in its upper row
        names = [name or above for name, above in zip(names, upper, strict=True)] if len(upper) == len(names) else names
    if len(names) == width - 1 and any(row[-1] for row in body[1:] if len(row) == width):
        names = ["", *names]  # R's write.table has no name for its row names
    return Start(names, int(indices[last]) + 1, width)


def _columns(rows: list[list[str]]) -> list[tuple[str, ...]]:
    columns = list(itertools.zip_longest(*rows, fillvalue=""))
    return columns if len(columns) <= 2 * N_COLUMNS else columns[:N_COLUMNS] + columns[-N_COLUMNS:]


def _wordy_rows(rows: list[list[str]]) -> int:
    """How many leading rows have words, and no numbers, where the rest have numbers: a header, a row of units."""
    columns = _columns(rows)
    flat = pl.Series(list(itertools.chain.from_iterable(columns)), dtype=pl.String)
    is_number = flat.str.contains(r"^[-+−(]?\p{Sc}?\s?[-−]?[.,]?\d").to_numpy().reshape(len(columns), -1)
    is_word = ~is_number & ~cells.is_gap(flat, numeric=True).to_numpy().reshape(is_number.shape)
    skip = min(3, len(rows) - 1)
    numeric = is_number[:, skip:].sum(axis=1) > 4 * is_word[:, skip:].sum(axis=1)
    n_words, n_numbers = is_word[numeric].sum(axis=0), is_number[numeric].sum(axis=0)
    if not n_words[0] or n_words[0] * 2 < n_numbers[0]:  # a data row may have a stray word
        return 0
    # Below the header, a row with a stray word among gaps is still data, and is known by its categories.
    repeats = [any(column[i] and column[i] in column[i + 1 :] for column in columns) for i in range(skip)]
    further = itertools.takewhile(lambda i: n_words[i] and not n_numbers[i] and not repeats[i], range(1, skip))
    return 1 + len(list(further))


def _stands_apart(rows: list[list[str]]) -> bool:
    """Whether a first row of numbers, or one above columns of words, is a header all the same."""
    if [cell for cell in rows[0] if cell] == [str(i) for i in range(sum(map(bool, rows[0])))] and len(rows[0]) > 2:
        return True  # pandas numbers its columns
    words = [
        column
        for column in _columns(rows)
        if any(map(str.isalpha, column[0])) and column[0].lower() not in cells.GAP_WORDS
    ]
    repeating = [column for column in words if len(set(column[1:])) * 2 <= len(column)]
    if not repeating and len(words) < len(_columns(rows)):
        return False
    return not any(column[0] in column[1:] for column in repeating or words)
