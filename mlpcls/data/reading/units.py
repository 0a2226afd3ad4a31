"""Units and currencies, and which of them convert into which."""

import math
import re

PERCENT = "%"
CURRENCY_CODES = "USD|EUR|GBP|JPY|CNY|RMB|INR|KRW|CHF|CAD|AUD|NZD|BRL|MXN|SEK|NOK|DKK|PLN|CZK|TRY|RUB|ZAR|SGD|HKD"
CURRENCY = rf"(?:[A-Z]{{0,2}}[$¢£¥฿₠-₿]|{CURRENCY_CODES}|Rs\.?|kr\.?|zł|Kč|元|円|원)"
SAME_CURRENCY = {"USD": "$", "US$": "$", "EUR": "€", "GBP": "£", "INR": "₹", "Rs": "₹", "KRW": "₩", "BRL": "R$"}
DAY = 86_400
MEASURES = {
    "grams": {"μg": 1e-6, "mg": 1e-3, "g": 1, "kg kgs": 1e3, "oz": 28.349523125, "lb lbs": 453.59237},
    "millimetres": {"μm": 1e-3, "mm": 1, "cm": 10, "m": 1e3, "km": 1e6, "in": 25.4, "ft": 304.8, "mi miles": 1_609_344},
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
SIZES = {
    unit: (measure, size)
    for measure, sizes in MEASURES.items()
    for spellings, size in sizes.items()
    for unit in spellings.split()
}


def usual_spelling(unit: str) -> str:
    """A lone capital keeps its case, since the M of 5M is no metre."""
    unit = unit.removesuffix(".")
    if unit.lower() in SIZES and (len(unit) > 1 or unit == "L"):
        return unit.lower()
    return SAME_CURRENCY.get(unit, unit)


def is_currency(unit: str) -> bool:
    return bool(re.match(CURRENCY, unit))


def is_known(unit: str) -> bool:
    return unit in SIZES or is_currency(unit)


def divisor(unit: str, wanted: str) -> float:
    """What turns a number in `unit` into one in the column's unit, or NaN. A percentage is held as a fraction."""
    if unit == PERCENT:
        return 100.0 if wanted in ("", PERCENT) else math.nan
    if unit in (wanted, ""):
        return 1.0
    if unit in SIZES and wanted in SIZES and SIZES[unit][0] == SIZES[wanted][0]:
        return SIZES[wanted][1] / SIZES[unit][1]
    return math.nan
