"""What a column's text means: gaps, numbers as people write them, and dates."""

import re

import numpy as np
import polars as pl

from mlpcls.data.reading.spelling import GAP_WORDS
from mlpcls.errors import InputError

# Among numbers these can only be gaps. Among words, "None" and "-" are often real categories.
NUMERIC_GAP_WORDS = sorted(GAP_WORDS | {"-", "--", "—", "–", ".", "..", "none", "missing", "unknown", "n.a.", "nd"})
CURRENCY = r"\p{Sc}"
UNIT = r"^[-+]?[\d.,\s']*\d\s?([\p{L}°][\p{L}°/²³23]{0,9})$"
WELL_FORMED = {
    "point": r"^[-+]?(\d+|[1-9]\d{0,2}([, ']\d{3})+|[1-9]\d?(,\d\d)+,\d{3})?(\.\d*)?([eE][-+]?\d+)?$",
    "comma": r"^[-+]?(\d+|[1-9]\d{0,2}([. ']\d{3})+)?(,\d*)?([eE][-+]?\d+)?$",
}
ONLY_A_POINT = r"^-?(0\.\d+|\d+\.(\d\d?|\d{4,}))$"  # can't be a mark of thousands
DATE_LIKE = r"^(\d{1,4}[-/.年 ]\s?\w{1,9}([-/.月 ]|$)|\p{L}{3,9}\.?[ -]\d|\d\d?:\d\d)"
CLOCK = r"(?i)(?:^|[T\s]+)(\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))?\s*([ap]m)?\s*(?:Z|UTC|([-+])(\d\d):?(\d\d)?)?$"
CLEAR_DATES = ("%Y %m %d", "%d %B %Y", "%B %d %Y", "%d %B %y", "%B %Y", "%Y %m")
DAY_FIRST, MONTH_FIRST = ("%d %m %Y", "%d %m %y"), ("%m %d %Y", "%m %d %y")


def is_gap(cells: pl.Series, numeric: bool = False) -> pl.Series:
    return cells.str.to_lowercase().is_in(NUMERIC_GAP_WORDS if numeric else sorted(GAP_WORDS))


def numbers(cells: pl.Series, decimal: str = "point", unit: str = "") -> np.ndarray:
    """Doubles, with NaN for gaps, infinities and whatever is not a number."""
    if cells.dtype != pl.String:
        values = cells.cast(pl.Float64).to_numpy()
    else:
        plain = cells if decimal == "point" else cells.str.replace_many([".", ","], ["?", "."])
        values = plain.cast(pl.Float64, strict=False).to_numpy(writable=True)
        odd = np.flatnonzero(np.isnan(values) & (cells != "").to_numpy())
        if len(odd):
            values[odd] = _dressed_numbers(cells.gather(odd), decimal, unit)
    return np.where(np.isfinite(values), values, np.nan)


def _dressed_numbers(cells: pl.Series, decimal: str, unit: str) -> np.ndarray:
    """Thousands marks, currency signs, percentages, units, and the accountant's (12) and 12-."""
    text = cells.str.strip_suffix(unit).str.normalize("NFKC").str.replace_many(["−", "–", "’"], ["-", "-", "'"])
    text = text.str.replace(rf"^([-+(]?)\s?{CURRENCY}\s?|\s?{CURRENCY}$", "$1").str.strip_chars()
    text = text.str.replace(r"^\((.+)\)$|^([\d.,]+)-$", "-$1$2")
    scale = np.where(text.str.ends_with("%").to_numpy(), 100.0, 1.0)
    text = text.str.strip_suffix("%").str.strip_chars()
    bare = text.str.replace_all(r"[, ']" if decimal == "point" else r"[. ']", "").str.replace(",", ".", literal=True)
    values = bare.cast(pl.Float64, strict=False).to_numpy() / scale
    return np.where(text.str.contains(WELL_FORMED[decimal]).to_numpy(), values, np.nan)


def shared_unit(values: pl.Series) -> str:
    """The unit, such as kg, if nearly all of these non-gap values end in the same one."""
    units = values.head(200).str.extract(UNIT).drop_nulls()
    unit = units.mode()[0] if len(units) else ""
    return unit if (units == unit).sum() >= 0.9 * min(len(values), 200) else ""


def is_date_like(values: pl.Series) -> bool:
    return bool(len(values)) and values.head(200).str.contains(DATE_LIKE).to_numpy().mean() > 0.5


def days(cells: pl.Series, dayfirst: bool) -> np.ndarray:
    """Days since 1970-01-01, with the time of day as the fraction. NaN where a cell is not a date or a time."""
    parts = cells.str.extract_groups(CLOCK).struct.unnest()
    hour, minute, second, zone_hour, zone_minute = (
        parts[name].cast(pl.Float64).fill_null(0).to_numpy() for name in "12367"
    )
    half = parts["4"].str.to_lowercase().fill_null("").to_numpy()
    hour = np.where(half == "", hour, hour % 12 + 12 * (half == "pm"))
    zone = (zone_hour + zone_minute / 60) * np.where(parts["5"].fill_null("").to_numpy() == "-", -1, 1)

    date = cells.str.replace(CLOCK, "").str.replace_all(r"[-/.,\s年月日]+", " ").str.strip_chars()
    result = np.where(((date == "") & parts["1"].is_not_null()).to_numpy(), 0.0, np.nan)
    for pattern in (*CLEAR_DATES, *(DAY_FIRST if dayfirst else MONTH_FIRST)):
        # The parser would take "20" for the year 20, so each pattern's shape is checked first.
        shape = re.sub(r"%[dmy]", r"\\d\\d?", pattern.replace("%Y", r"\d{4}").replace("%B", r"\p{L}+"))
        rows = np.flatnonzero(date.str.contains(f"^{shape}$").to_numpy())
        if len(rows):
            parsed = date.gather(rows).str.to_date(pattern, strict=False)
            result[rows] = parsed.cast(pl.Float64).to_numpy()
    return result + (hour - zone + minute / 60 + second / 3600) / 24


def telling_mark(values: pl.Series, unit: str = "") -> str | None:
    """The decimal mark under which more of these values are numbers, if there is one."""
    if not values.str.contains(r"[.,]").any():
        return None
    if not values.str.contains(r",|\..*\.").any() and values.str.contains(ONLY_A_POINT).any():
        return "point"  # the usual case, told quickly
    point, comma = (np.isfinite(numbers(values, mark, unit)).sum() for mark in ("point", "comma"))
    return None if point == comma else "point" if point > comma else "comma"


def choose_dayfirst(values: pl.Series, name: str, fallback: bool | None) -> bool:
    by_day, by_month = days(values, True), days(values, False)
    if (lead := np.isfinite(by_day).sum() - np.isfinite(by_month).sum()) != 0:
        return bool(lead > 0)
    if fallback is not None:
        return fallback
    differ = np.flatnonzero(np.abs(by_day - by_month) > 0)
    if len(differ) and "." not in (example := values[int(differ[0])])[:3]:  # dotted dates put the day first
        raise InputError(f"column {name!r}: {example} could have the day or the month first. Set dataset.dayfirst.")
    return True
