"""Numbers as people write them: with thousands marks, currencies, percentages and units."""

import math
import re
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import polars as pl

from mlpcls.data.reading.columns import Format
from mlpcls.data.reading.spelling import BOOLEANS
from mlpcls.data.reading.units import CURRENCY, canonical_unit, unit_divisor

MAX_LENGTH = 100  # characters of a number or a date

# By the decimal mark: digits whose thousands marks are in the right places, also India's 1,00,000.
WELL_FORMED = {
    "point": (
        r"^[-+]?(\d+|[1-9]\d{0,2}([, ']\d{3})+|[1-9]\d?(,\d\d)+,\d{3})?(\.\d*)?([eE][-+]?\d+)?$"
    ),
    "comma": r"^[-+]?(\d+|[1-9]\d{0,2}([. ']\d{3})+)?(,\d*)?([eE][-+]?\d+)?$",
}
IS_WELL_FORMED = {
    mark: re.compile(pattern, re.ASCII).match for mark, pattern in WELL_FORMED.items()
}
TO_PLAIN = {"point": str.maketrans("", "", ", '"), "comma": str.maketrans(",", ".", ". '")}
TO_ASCII = str.maketrans("−–’", "--'")
MONEY_MULTIPLES = {"k": 10**3, "K": 10**3, "m": 10**6, "M": 10**6, "bn": 10**9, "B": 10**9}
NUMBER_PARTS = re.compile(
    rf"""(?P<bound>[<>≤≥~≈]=?\ ?)?
    (?P<before>[-+(]?\ ?(?P<currency>{CURRENCY})?\ ?[-(]?)
    (?P<digits>[.,]?\d(?:[\d.,\ ']*\d)?(?:[.,]-?)?(?:[eE][-+]?\d+)?)
    (?P<after>[-+)]?)\ ?
    (?P<unit>%|{CURRENCY}|(?:[^\W\d_]|[°/])(?:[^\W\d_]|[°/23]){{0,9}}\.?)?
    (?P<end>\)?)""",
    re.VERBOSE,
)


class ParsedNumber(NamedTuple):
    """A cell's value with each decimal mark, or NaN where that mark is impossible."""

    point: float
    comma: float
    unit: str
    is_bound: bool  # such as <5 or 100+, which is read as the number that it names


def parse(cell: str) -> ParsedNumber | None:
    """Split a cell into its value and its unit. Return None if it is no number.

    Examples are 1,250.5, $3k, 12%, 5 kg, <5, and an accountant's negative (12) and 12-.
    """
    if len(cell) > MAX_LENGTH:
        return None
    if not cell.isascii():
        cell = unicodedata.normalize("NFKC", cell).translate(TO_ASCII)
    parts = NUMBER_PARTS.fullmatch(cell)
    if parts is None:
        return None
    bound, before, currency, digits, after, unit, end = parts.groups("")
    is_bracketed = "(" in before
    if is_bracketed != (")" in after + end):
        return None

    is_negative = is_bracketed or "-" in before or after == "-"
    factor = -1 if is_negative else 1
    if currency and unit in MONEY_MULTIPLES:
        factor *= MONEY_MULTIPLES[unit]
        unit = ""
    digits = digits.removesuffix("-")  # a price of 5.- is a round one
    point = factor * _to_float(digits, "point")
    comma = factor * _to_float(digits, "comma")
    if math.isnan(point) and math.isnan(comma):
        return None
    is_bound = bool(bound) or after == "+"
    return ParsedNumber(point, comma, canonical_unit(currency) + canonical_unit(unit), is_bound)


def parse_all(cells: Iterable[str]) -> list[tuple[str, ParsedNumber]]:
    """Return each cell that is a number, paired with what `parse` makes of it."""
    pairs = []
    for cell in cells:
        number = parse(cell)
        if number is not None:
            pairs.append((cell, number))
    return pairs


def _to_float(digits: str, decimal_mark: str) -> float:
    """Return the value of digits with this decimal mark, or NaN if their marks are misplaced."""
    if not IS_WELL_FORMED[decimal_mark](digits):
        return math.nan
    return float(digits.translate(TO_PLAIN[decimal_mark]))


def divisor(unit: str, fmt: Format) -> float:
    """Return what a number in `unit` is divided by in this column, or NaN if it doesn't convert."""
    if unit in fmt.divisors:
        return fmt.divisors[unit]
    return unit_divisor(unit, fmt.unit)


def value_of(cell: str, fmt: Format) -> float:
    """Return one cell's value in the column's unit, or NaN. Among 0s and 1s, yes and no count."""
    number = parse(cell)
    if number is None:
        is_binary = fmt.is_whole and fmt.span[0] >= 0 and fmt.span[-1] <= 1
        if is_binary:
            return BOOLEANS.get(cell.lower(), math.nan)
        return math.nan

    if fmt.decimal == "point":
        value, with_other_mark = number.point, number.comma
    else:
        value, with_other_mark = number.comma, number.point
    # 4,5 can only be one number, whatever the other cells have.
    if math.isnan(value) and not fmt.is_decimal_set:
        value = with_other_mark
    return value / divisor(number.unit, fmt)


def read(cells: pl.Series, fmt: Format) -> np.ndarray:
    """Return the cells as doubles, with NaN for what is no number."""
    # Polars reads the plain numbers quickly. Beside decimal commas, a point must not pass as one.
    plain = cells
    if fmt.decimal != "point":
        plain = cells.str.replace_many([".", ","], ["?", "."])
    values = plain.cast(pl.Float64, strict=False).to_numpy() / divisor("", fmt)

    unread = np.flatnonzero(np.isnan(values))
    if len(unread):
        texts = cells.gather(unread).to_list()
        value_by_text = {text: value_of(text, fmt) for text in set(texts)}
        values[unread] = [value_by_text[text] for text in texts]
    return values
