"""Numbers as people write them: with thousands marks, currencies, percentages and units."""

import math
import re
import unicodedata
from typing import NamedTuple

import numpy as np
import polars as pl

from mlpcls.data.reading.columns import Format
from mlpcls.data.reading.spelling import BOOLEANS

PERCENT = "%"
CURRENCY_CODES = "USD|EUR|GBP|JPY|CNY|RMB|INR|KRW|CHF|CAD|AUD|NZD|BRL|MXN|SEK|NOK|DKK|PLN|CZK|TRY|RUB|ZAR|SGD|HKD"
CURRENCY = rf"(?:[A-Z]{{0,2}}[$¢£¥฿₠-₿]|{CURRENCY_CODES}|Rs\.?|kr\.?|zł|Kč|元|円|원)"
SAME_CURRENCY = {
    "USD": "$",
    "US$": "$",
    "EUR": "€",
    "GBP": "£",
    "INR": "₹",
    "Rs": "₹",
    "KRW": "₩",
    "BRL": "R$",
}
DAY = 86_400
MEASURES = {
    "grams": {
        "μg": 1e-6,
        "mg": 1e-3,
        "g": 1,
        "kg kgs": 1e3,
        "oz": 28.349523125,
        "lb lbs": 453.59237,
    },
    "millimetres": {
        "μm": 1e-3,
        "mm": 1,
        "cm": 10,
        "m": 1e3,
        "km": 1e6,
        "in": 25.4,
        "ft": 304.8,
        "mi miles": 1_609_344,
    },
    "millilitres": {"ml": 1, "cl": 10, "dl": 100, "l": 1e3},
    "seconds": {
        "ms": 1e-3,
        "s sec secs second seconds": 1,
        "min mins minute minutes": 60,
        "h hr hrs hour hours": 3600,
        "d day days": DAY,
        "week weeks": 7 * DAY,
        "month months": 365.25 / 12 * DAY,
        "yr yrs year years": 365.25 * DAY,
    },
}
UNIT_SIZES = {
    unit: (measure, size)
    for measure, sizes in MEASURES.items()
    for spellings, size in sizes.items()
    for unit in spellings.split()
}

WELL_FORMED = {
    "point": r"^[-+]?(\d+|[1-9]\d{0,2}([, ']\d{3})+|[1-9]\d?(,\d\d)+,\d{3})?(\.\d*)?([eE][-+]?\d+)?$",
    "comma": r"^[-+]?(\d+|[1-9]\d{0,2}([. ']\d{3})+)?(,\d*)?([eE][-+]?\d+)?$",
}
IS_WELL_FORMED = {
    mark: re.compile(pattern, re.ASCII).match for mark, pattern in WELL_FORMED.items()
}
TO_PLAIN = {"point": str.maketrans("", "", ", '"), "comma": str.maketrans(",", ".", ". '")}
TO_ASCII = str.maketrans("−–’", "--'")
MULTIPLES = {"k": 10**3, "K": 10**3, "m": 10**6, "M": 10**6, "bn": 10**9, "B": 10**9}  # of money
MAX_LENGTH = 100  # characters of a number or a date
NUMBER_PARTS = re.compile(
    rf"""(?P<limit>[<>≤≥~≈]=?\ ?)?
    (?P<before>[-+(]?\ ?(?P<currency>{CURRENCY})?\ ?[-(]?)
    (?P<digits>[.,]?\d(?:[\d.,\ ']*\d)?(?:[.,]-?)?(?:[eE][-+]?\d+)?)
    (?P<after>[-+)]?)\ ?
    (?P<unit>%|{CURRENCY}|(?:[^\W\d_]|[°/])(?:[^\W\d_]|[°/23]){{0,9}}\.?)?
    (?P<end>\)?)""",
    re.VERBOSE,
)


def canonical_unit(unit: str) -> str:
    """A lone capital keeps its case, since the M of 5M is no metre."""
    unit = unit.removesuffix(".")
    if unit.lower() in UNIT_SIZES and (len(unit) > 1 or unit == "L"):
        return unit.lower()
    return SAME_CURRENCY.get(unit, unit)


def is_currency(unit: str) -> bool:
    return bool(re.match(CURRENCY, unit))


def is_known_unit(unit: str) -> bool:
    return unit in UNIT_SIZES or is_currency(unit)


def unit_divisor(unit: str, wanted: str) -> float:
    """What turns a number in `unit` into one in the column's unit, or NaN. A percentage is held as a fraction."""
    if unit == PERCENT:
        return 100.0 if wanted in ("", PERCENT) else math.nan
    if unit in (wanted, ""):
        return 1.0
    if unit in UNIT_SIZES and wanted in UNIT_SIZES and UNIT_SIZES[unit][0] == UNIT_SIZES[wanted][0]:
        return UNIT_SIZES[wanted][1] / UNIT_SIZES[unit][1]
    return math.nan


class ParsedNumber(NamedTuple):
    """A cell's value if the decimal mark is a point, and if it is a comma. NaN where it can't be that mark."""

    point: float
    comma: float
    unit: str
    is_bound: bool  # such as <5 or 100+, which is read as the number that it names


def parse(cell: str) -> ParsedNumber | None:
    """Thousands marks, currencies, percentages, units, limits, and the accountant's (12) and 12-."""
    if len(cell) > MAX_LENGTH:
        return None
    parts = NUMBER_PARTS.fullmatch(
        cell if cell.isascii() else unicodedata.normalize("NFKC", cell).translate(TO_ASCII)
    )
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
    return ParsedNumber(
        point, comma, canonical_unit(currency) + canonical_unit(unit), bool(limit) or after == "+"
    )


def _value(digits: str, mark: str) -> float:
    return float(digits.translate(TO_PLAIN[mark])) if IS_WELL_FORMED[mark](digits) else math.nan


def divisor(unit: str, fmt: Format) -> float:
    return fmt.divisors[unit] if unit in fmt.divisors else unit_divisor(unit, fmt.unit)


def value_of(cell: str, fmt: Format) -> float:
    parsed = parse(cell)
    if parsed is None:
        is_binary = fmt.is_whole and fmt.span[0] >= 0 and fmt.span[-1] <= 1
        return BOOLEANS.get(cell.lower(), math.nan) if is_binary else math.nan
    value, other = (
        (parsed.point, parsed.comma) if fmt.decimal == "point" else (parsed.comma, parsed.point)
    )
    if (
        math.isnan(value) and not fmt.is_decimal_set
    ):  # 4,5 can only be one number, whatever the other cells have
        value = other
    return value / divisor(parsed.unit, fmt)


def read(cells: pl.Series, fmt: Format) -> np.ndarray:
    """Doubles, with NaN for what is not a number. Polars reads the plain ones, and `value_of` each of the others."""
    plain = cells if fmt.decimal == "point" else cells.str.replace_many([".", ","], ["?", "."])
    values = plain.cast(pl.Float64, strict=False).to_numpy() / divisor("", fmt)
    remaining = np.flatnonzero(np.isnan(values))
    texts = cells.gather(remaining).to_list() if len(remaining) else []
    by_text = {text: value_of(text, fmt) for text in set(texts)}
    values[remaining] = [by_text[text] for text in texts]
    return values
