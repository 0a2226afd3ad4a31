"""Detects columns that only identify single rows, and so are dropped."""

import re
from collections.abc import Mapping

import numpy as np

from mlpcls.data.reading import spelling

IDENTIFIER = "identifier"  # the reason given for dropping such a column
UNNAMED_FIRST_COLUMN = "column_0"

IDENTIFIER_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid)$|^id[\W_]"
    r"|^(no|nr|#|idx|index|row|rownames|key|serial|unnamed: 0|__index_level_0__)\.?$"
    r"|^(user|customer|client|patient|passenger|order|item|row)id$"
    r"|^(row|case|record|serial|sample|customer|account|sl|sr|s)"
    r"[\W_]*(code[\W_]*)?(no|nr|num|number)\.?$)"
    r"|[a-z]I[dD]$|^[A-Z]ID$|编号|序号"
)
YEAR_OR_TIME = re.compile(r"\b(19|20)\d\d\b|\d:\d\d")

# With fewer, the values of an ordinary column are often all distinct by chance.
MIN_NUMERIC_ROWS = 5
MIN_DISTINCT_TEXTS = 8

# The fraction of an identifier's values that are distinct. It is below 1, since rows may repeat.
MIN_DISTINCT_FRACTION = 0.9
MIN_DISTINCT_FRACTION_IF_NAMED = 0.5  # for a column of text that has an identifier's name

# Serial numbers are longer than most counts and measurements.
MIN_SERIAL_NUMBER = 1_000
MIN_MEDIAN_SERIAL_NUMBER = 100_000
MIN_SERIAL_DIGITS = 5

MIN_INDEX_RATIO = 10  # an index starts near 0, so its largest value is many times its smallest
MIN_EXPECTED_TIES = 10  # where measurements would tie this often, a lack of ties is no chance

N_EXAMPLES = 500  # of a dropped column's values, which are enough to say what they are
MIN_NUMBER_FRACTION = 0.5  # of the examples, to call them numbers
MIN_DATE_FRACTION = 0.8  # to call them dates, which many codes resemble


def is_numeric_identifier(
    name: str, values: np.ndarray, row_numbers: np.ndarray, layout: list[str]
) -> bool:
    """Whether a column of numbers is an identifier.

    Distinct values aren't enough, since measurements have those too. The column must be a row
    index, or have an identifier's name or position.
    """
    if len(values) < MIN_NUMERIC_ROWS:
        return False
    if (values != np.floor(values)).any():  # fractions, or missing values
        return False
    if is_row_index(values, row_numbers):
        return True
    if name == layout[0] and _is_shuffled_index(values):
        return True

    if not has_identifier_name(name, layout):
        return False
    if len(np.unique(values)) < MIN_DISTINCT_FRACTION * len(values):
        return False
    if name == UNNAMED_FIRST_COLUMN:  # which may as well be a measurement
        return _are_serial_numbers(values)
    return True


def is_row_index(values: np.ndarray, row_numbers: np.ndarray) -> bool:
    """Whether the values are the rows' numbers in the file, counted from 1 or from 0."""
    offsets = values - row_numbers
    return bool((offsets == 0).all() or (offsets == -1).all())


def has_identifier_name(name: str, layout: list[str]) -> bool:
    """Whether a column is named like an identifier, or is the unnamed first of three or more."""
    if IDENTIFIER_NAME.search(name):
        return True
    return name == layout[0] == UNNAMED_FIRST_COLUMN and len(layout) > 2


def why_not_a_category(name: str, counts: Mapping[str, int]) -> str | None:
    """Return the reason to drop a column of strings, or None if it can be used as categories.

    `counts` is the number of rows that have each value.
    """
    present = {text: n_rows for text, n_rows in counts.items() if not spelling.is_missing(text)}
    if not present:
        return "empty"
    if len(present) < MIN_DISTINCT_TEXTS:
        return None

    distinct_fraction = len(present) / sum(present.values())
    if IDENTIFIER_NAME.search(name) and distinct_fraction > MIN_DISTINCT_FRACTION_IF_NAMED:
        return IDENTIFIER
    if distinct_fraction > MIN_DISTINCT_FRACTION:
        stride = max(len(present) // N_EXAMPLES, 1)
        return _describe_distinct_values(sorted(present)[::stride])
    return None


def _is_shuffled_index(values: np.ndarray) -> bool:
    """Whether whole numbers start near 0, and are all distinct though they lie close together."""
    largest = values.max()
    if not 0 <= values.min() < largest / MIN_INDEX_RATIO:
        return False
    # As in the birthday problem, n random numbers up to m have about n² / 2m ties.
    expected_ties = len(values) ** 2 / (2 * largest)
    return bool(expected_ties > MIN_EXPECTED_TIES) and len(np.unique(values)) == len(values)


def _are_serial_numbers(values: np.ndarray) -> bool:
    """Whether whole numbers count upwards, or are all long."""
    if (np.diff(values) > 0).all():
        return True
    return bool(values.min() >= MIN_SERIAL_NUMBER and np.median(values) >= MIN_MEDIAN_SERIAL_NUMBER)


def _describe_distinct_values(texts: list[str]) -> str:
    """Say whether distinct strings are unreadable numbers, unreadable dates or identifiers."""
    if _count_amounts(texts) > MIN_NUMBER_FRACTION * len(texts):
        return "numbers mixed with other text"
    if _count_dates(texts) > MIN_DATE_FRACTION * len(texts):
        return "dates in a form that can't be read"
    return IDENTIFIER


def _count_amounts(texts: list[str]) -> int:
    """Count the strings that are numbers, less those that look like codes or serial numbers."""
    from mlpcls.data.reading import numbers  # it loads polars, which built-in data sets do without

    numeric = [text for text in texts if numbers.parse(text)]
    whole = [text for text in numeric if text.isdigit()]
    n_codes = sum(text.startswith("0") or len(text) >= MIN_SERIAL_DIGITS for text in whole)
    return len(numeric) - n_codes


def _count_dates(texts: list[str]) -> int:
    """Count the strings that look like a date, and have a year or a time of day."""
    from mlpcls.data.reading import dates  # it loads polars, which built-in data sets do without

    date_like = [text for text in texts if dates.DATE_LIKE.match(text)]
    return sum(bool(YEAR_OR_TIME.search(text)) for text in date_like)
