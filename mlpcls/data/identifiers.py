"""Detects columns that only identify single rows, and so are dropped."""

import re
from collections.abc import Mapping

import numpy as np

from mlpcls.data.reading import spelling

IDENTIFIER = "identifier"
N_EXAMPLES = 500
IDENTIFIER_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid)$|^id[\W_]"
    r"|^(no|nr|#|idx|index|row|rownames|key|serial|unnamed: 0|__index_level_0__)\.?$"
    r"|^(user|customer|client|patient|passenger|order|item|row)id$"
    r"|^(row|case|record|serial|sample|customer|account|sl|sr|s)[\W_]*(code[\W_]*)?(no|nr|num|number)\.?$)"
    r"|[a-z]I[dD]$|^[A-Z]ID$|编号|序号"
)
# New data is usually about other people, but about the same places and products.
PERSON_NAME = re.compile(
    r"(?i)^(patient|subject|participant|person|customer|client|user|student|speaker|employee|member|household)"
    r"[\W_]*(id|no|nr|nbr|num|number|code|key|name|#)?$"
)
RECURRING_NAME = re.compile(
    r"(?i)store|shop|branch|merchant|product|item|sku|city|zip|post|region|categor|type"
)


def is_numeric_identifier(
    name: str, values: np.ndarray, row_numbers: np.ndarray, layout: list[str]
) -> bool:
    """Distinct values aren't enough. It must be a row index, or have an identifier's name or position."""
    if len(values) < 5 or (values != np.floor(values)).any():  # which is also true of NaN
        return False
    if is_row_index(values, row_numbers) or (name == layout[0] and _is_shuffled_index(values)):
        return True
    if not has_identifier_name(name, layout):
        return False
    is_distinct = len(np.unique(values)) >= 0.9 * len(values)
    # A first column with no name may be a measurement, unless it counts upwards or is a long serial number.
    return is_distinct and (
        name != "column_0"
        or bool((np.diff(values) > 0).all())
        or (values.min() >= 1000 and np.median(values) >= 1e5)
    )


def _is_shuffled_index(values: np.ndarray) -> bool:
    """Distinct numbers from near 0, so dense that measurements would have tied about ten times."""
    is_dense = 0 <= values.min() < values.max() / 10 and len(values) ** 2 > 20 * values.max()
    return is_dense and len(np.unique(values)) == len(values)


def is_row_index(values: np.ndarray, row_numbers: np.ndarray) -> bool:
    offsets = values - row_numbers
    return bool((offsets == 0).all() or (offsets == -1).all())


def has_identifier_name(name: str, layout: list[str]) -> bool:
    return bool(IDENTIFIER_NAME.search(name)) or (
        name == layout[0] == "column_0" and len(layout) > 2
    )


def why_not_a_category(name: str, counts: Mapping[str, int]) -> str | None:
    filled = {text: n for text, n in counts.items() if not spelling.is_missing(text)}
    if not filled:
        return "empty"
    if len(filled) < 8:
        return None
    distinct = len(filled) / sum(filled.values())
    if IDENTIFIER_NAME.search(name):
        return IDENTIFIER if distinct > 0.5 else None
    return (
        _why_all_distinct(sorted(filled)[:: max(len(filled) // N_EXAMPLES, 1)])
        if distinct > 0.9
        else None
    )


def _why_all_distinct(texts: list[str]) -> str:
    """Why a column of distinct values is dropped. Unreadable measurements and dates are not identifiers."""
    from mlpcls.data.reading import (  # they load polars, which built-in data sets do without
        dates,
        numbers,
    )

    parsed = [(text, each) for text in texts if (each := numbers.parse(text))]
    n_amounts = sum(not text.startswith("0") or not text.isdigit() for text, _ in parsed)
    n_exact = sum(text.isdigit() and len(text) > 4 for text, _ in parsed)
    if n_amounts - n_exact > len(texts) / 2:
        return "numbers mixed with other text"
    n_dates = sum(
        bool(dates.DATE_LIKE.match(text) and re.search(r"\b(19|20)\d\d\b|\d:\d\d", text))
        for text in texts
    )
    return "dates in a form that can't be read" if n_dates > 0.8 * len(texts) else IDENTIFIER
