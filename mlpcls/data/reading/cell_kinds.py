"""Quick tests of what a cell holds, by which headers and notes are told from data."""

import re

from mlpcls.data.reading.spelling import NUMERIC_MISSING_WORDS
from mlpcls.data.reading.units import CURRENCY

MONTHS_AND_DAYS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|mon|tue|wed|thu|fri|sat|sun"
NUMBER_START = re.compile(
    rf"^(?:[<>≤≥~≈]=?\s?)?[-+−(]?{CURRENCY}?\s?[-−(]?[.,]?\d"  # 12, <5, ($3)
    r"|^PT?\d+[DHMS]"  # PT5M
    rf"|^(?i:{MONTHS_AND_DAYS})\w*\W+(?:\w+\W+)?\d"  # Jan 4, Monday January 4
)

Row = list[str]


def is_number_like(cell: str) -> bool:
    """Return whether a cell starts as a number, a date or a duration does."""
    return bool(NUMBER_START.match(cell))


def is_word(cell: str) -> bool:
    """Return whether a cell is neither like a number nor a missing value."""
    return not is_number_like(cell) and cell.lower() not in NUMERIC_MISSING_WORDS


def n_filled(row: Row) -> int:
    """Return the number of cells in a row that are not empty."""
    return len(row) - row.count("")
