"""Numbers as people write them."""

import math
import re
import unicodedata
from typing import NamedTuple

import numpy as np
import polars as pl

from mlpcls.data.reading import units
from mlpcls.data.reading.columns import Format
from mlpcls.data.reading.spelling import TRUTHS

WELL_FORMED = {
    "point": r"^[-+]?(\d+|[1-9]\d{0,2}([, ']\d{3})+|[1-9]\d?(,\d\d)+,\d{3})?(\.\d*)?([eE][-+]?\d+)?$",
    "comma": r"^[-+]?(\d+|[1-9]\d{0,2}([. ']\d{3})+)?(,\d*)?([eE][-+]?\d+)?$",
}
IS_WELL_FORMED = {mark: re.compile(pattern, re.ASCII).match for mark, pattern in WELL_FORMED.items()}
TO_PLAIN = {"point": str.maketrans("", "", ", '"), "comma": str.maketrans(",", ".", ". '")}
TO_ASCII = str.maketrans("−–’", "--'")
MULTIPLES = {"k": 10**3, "K": 10**3, "m": 10**6, "M": 10**6, "bn": 10**9, "B": 10**9}  # of money
LONGEST = 100  # characters of a number or a date
WRITTEN = re.compile(
    rf"""(?P<limit>[<>≤≥~≈]=?\ ?)?
    (?P<before>[-+(]?\ ?(?P<currency>{units.CURRENCY})?\ ?[-(]?)
    (?P<digits>[.,]?\d(?:[\d.,\ ']*\d)?(?:[.,]-?)?(?:[eE][-+]?\d+)?)
    (?P<after>[-+)]?)\ ?
    (?P<unit>%|{units.CURRENCY}|(?:[^\W\d_]|[°/])(?:[^\W\d_]|[°/23]){{0,9}}\.?)?
    (?P<end>\)?)""",
    re.VERBOSE,
)


class Written(NamedTuple):
    """A cell's value if the decimal mark is a point, and if it is a comma. NaN where it can't be that mark."""

    point: float
    comma: float
    unit: str
    is_limit: bool  # such as <5 or 100+, which is read as the number that it names

    @property
    def is_doubtful(self) -> bool:
        return abs(self.point - self.comma) > 0


def take_apart(cell: str) -> Written | None:
    """Thousands marks, currencies, percentages, units, limits, and the accountant's (12) and 12-."""
    if len(cell) > LONGEST:
        return None
    parts = WRITTEN.fullmatch(cell if cell.isascii() else unicodedata.normalize("NFKC", cell).translate(TO_ASCII))
    if parts is None:
        return None
    limit, before, currency, digits, after, unit, end = parts.groups("")
    if ("(" in before) != (")" in after + end):
        return None
    digits = digits.removesuffix("-")  # a price of 5.- is a round one
    sign = -1 if "-" in before or "(" in before or after == "-" else 1
    factor = sign
    if currency and unit in MULTIPLES:
        factor, unit = sign * MULTIPLES[unit], ""
    point = factor * _value(digits, "point")
    comma = factor * _value(digits, "comma")
    if math.isnan(point) and math.isnan(comma):
        return None
    return Written(
        point, comma, units.usual_spelling(currency) + units.usual_spelling(unit), bool(limit) or after == "+"
    )


def _value(digits: str, mark: str) -> float:
    return float(digits.translate(TO_PLAIN[mark])) if IS_WELL_FORMED[mark](digits) else math.nan


def divisor(unit: str, form: Format) -> float:
    return form.divisors[unit] if unit in form.divisors else units.divisor(unit, form.unit)


def value_of(cell: str, form: Format) -> float:
    written = take_apart(cell)
    if written is None:
        is_binary = form.is_whole and form.span[0] >= 0 and form.span[-1] <= 1
        return TRUTHS.get(cell.lower(), math.nan) if is_binary else math.nan
    value, other = (written.point, written.comma) if form.decimal == "point" else (written.comma, written.point)
    if math.isnan(value) and not form.is_decimal_set:  # 4,5 can only be one number, whatever the other cells have
        value = other
    return value / divisor(written.unit, form)


def read(cells: pl.Series, form: Format) -> np.ndarray:
    """Doubles, with NaN for what is not a number. Polars reads the plain ones, and `value_of` each of the others."""
    plain = cells if form.decimal == "point" else cells.str.replace_many([".", ","], ["?", "."])
    values = plain.cast(pl.Float64, strict=False).to_numpy() / divisor("", form)
    odd = np.flatnonzero(np.isnan(values))
    if len(odd):
        texts = cells.gather(odd).to_list()
        by_text = {text: value_of(text, form) for text in set(texts)}
        values[odd] = [by_text[text] for text in texts]
    return values
