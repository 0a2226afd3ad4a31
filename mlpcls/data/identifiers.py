"""Columns that name or describe single rows, and so teach nothing: identifiers and free text."""

import re
from collections.abc import Mapping

import numpy as np

from mlpcls.data.reading import spelling

IDENTIFIER = "identifier"
IDENTIFIER_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid)$|^id[\W_]"
    r"|^(no|nr|#|idx|index|row|rownames|key|serial|unnamed: 0|__index_level_0__)\.?$"
    r"|^(user|customer|client|patient|passenger|order|item|row)id$"
    r"|^(row|case|record|serial|sample|customer|account|sl|sr|s)[\W_]*(code[\W_]*)?(no|nr|num|number)\.?$)"
    r"|[a-z]I[dD]$|^[A-Z]ID$|编号|序号"
)


def is_numeric_identifier(name: str, values: np.ndarray, row_numbers: np.ndarray, layout: list[str]) -> bool:
    """Distinct values aren't enough. It must count the rows, or be named or placed like an identifier."""
    if len(values) < 5 or (values % 1).any():
        return False
    offsets = values - row_numbers
    if offsets.min() == offsets.max() and offsets[0] in (0, -1):
        return True
    if not IDENTIFIER_NAME.search(name) and not (name == layout[0] == "column_0" and len(layout) > 2):
        return False
    is_distinct = len(np.unique(values)) >= 0.9 * len(values)
    # A first column with no name may be a measurement, unless it counts upwards or is a long serial number.
    return is_distinct and (
        name != "column_0" or bool((np.diff(values) > 0).all()) or (values.min() >= 1000 and np.median(values) >= 1e5)
    )


def why_not_a_category(name: str, counts: Mapping[str, int]) -> str | None:
    filled = {text: n for text, n in counts.items() if not spelling.is_gap(text)}
    n_rows = sum(filled.values())
    if not filled:
        return "empty"
    if len(filled) < 8:
        return None
    is_prose = np.mean([max(text.count(" ") + 1, len(text.encode()) // 12) for text in filled]) >= 5
    distinct = len(filled) / n_rows
    if is_prose and distinct > 0.5:
        return "free text"
    return IDENTIFIER if distinct > 0.9 or (distinct > 0.5 and IDENTIFIER_NAME.search(name)) else None
