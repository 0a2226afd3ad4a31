"""The units and currencies that may stand beside a number, and how they convert."""

import math
import re

PERCENT = "%"
SECONDS_PER_DAY = 86_400
DAYS_PER_YEAR = 365.25

CURRENCY_CODES = (
    "USD|EUR|GBP|JPY|CNY|RMB|INR|KRW|CHF|CAD|AUD|NZD|"
    "BRL|MXN|SEK|NOK|DKK|PLN|CZK|TRY|RUB|ZAR|SGD|HKD"
)
CURRENCY = rf"(?:[A-Z]{{0,2}}[$¢£¥฿₠-₿]|{CURRENCY_CODES}|Rs\.?|kr\.?|zł|Kč|元|円|원)"
CURRENCY_SIGNS = {
    "USD": "$",
    "US$": "$",
    "EUR": "€",
    "GBP": "£",
    "INR": "₹",
    "Rs": "₹",
    "KRW": "₩",
    "BRL": "R$",
}

# For each base unit, the size of other units, whose spellings are separated by spaces.
SIZES_BY_BASE_UNIT = {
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
        "d day days": SECONDS_PER_DAY,
        "week weeks": 7 * SECONDS_PER_DAY,
        "month months": DAYS_PER_YEAR / 12 * SECONDS_PER_DAY,
        "yr yrs year years": DAYS_PER_YEAR * SECONDS_PER_DAY,
    },
}
# For each spelling, its base unit and its size in that.
UNIT_SIZES = {
    unit: (base_unit, size)
    for base_unit, sizes in SIZES_BY_BASE_UNIT.items()
    for spellings, size in sizes.items()
    for unit in spellings.split()
}


def canonical_unit(unit: str) -> str:
    """Return the standard spelling of a unit or a currency: kg for KG, and $ for USD."""
    unit = unit.removesuffix(".")
    # A lone capital keeps its case, since the M of 5M is no metre.
    if unit.lower() in UNIT_SIZES and (len(unit) > 1 or unit == "L"):
        return unit.lower()
    return CURRENCY_SIGNS.get(unit, unit)


def is_currency(unit: str) -> bool:
    """Return whether the unit starts with a currency, as $ and $/kg do."""
    return bool(re.match(CURRENCY, unit))


def is_known_unit(unit: str) -> bool:
    """Return whether this is a currency, or a unit of mass, length, volume or time."""
    return unit in UNIT_SIZES or is_currency(unit)


def unit_divisor(unit: str, column_unit: str) -> float:
    """Return what to divide a number in `unit` by to get `column_unit`, or NaN if nothing does.

    A percentage is held as a fraction.
    """
    if unit == PERCENT:
        return 100.0 if column_unit in ("", PERCENT) else math.nan
    if unit in (column_unit, ""):
        return 1.0
    if unit not in UNIT_SIZES or column_unit not in UNIT_SIZES:
        return math.nan
    base_unit, size = UNIT_SIZES[unit]
    column_base_unit, column_size = UNIT_SIZES[column_unit]
    if base_unit != column_base_unit:
        return math.nan
    return column_size / size
