"""Durations as people write them, in days. A time of day is a duration too, from midnight."""

import re

import numpy as np
import polars as pl

from mlpcls.data.reading import dates
from mlpcls.data.reading.columns import Format
from mlpcls.data.reading.units import DAYS_PER_YEAR, SECONDS_PER_DAY

AMOUNT = r"\d+(?:\.\d+)?"
DURATION = (
    rf"(?i)^(?<sign>-)?P?(?:(?<days>{AMOUNT})\s?(?:days?|d),?\s?\+?)?T?"
    rf"(?:(?<hours>{AMOUNT})\s?(?:hours?|hrs?|h),?\s?)?"
    rf"(?:(?<minutes>{AMOUNT})\s?(?:minutes?|mins?|m),?\s?)?"
    rf"(?:(?<seconds>{AMOUNT})\s?(?:seconds?|secs?|s))?"
    r"(?:(?<first>\d+):(?<second>[0-5]\d(?:\.\d+)?)(?::(?<third>[0-5]\d(?:\.\d+)?))?)?$"
)
# What comes before the T in ISO 8601, where an M is a month.
ISO_PERIOD = re.compile(rf"(?i)(?<![^-])P(?:{AMOUNT}[YMWD])+(?=T|$)")
PERIOD_DAYS = {"Y": DAYS_PER_YEAR, "M": DAYS_PER_YEAR / 12, "W": 7, "D": 1}
# 12:30, 1h 5m or PT5M, and not a lone 5 m, which is a number with a unit.
DURATION_LIKE = re.compile(
    r"-?(\d+:\d\d[\d:.,]*$|\d+\s?(d|h|m)[a-z]*,?\s?\+?\d|PT?\d[\d.YWDTHMS]*[YWDHMS]$)",
    re.IGNORECASE,
)
CLOCK = re.compile(r"\d+(:\d\d){1,2}(\.\d+)?")  # 12:30 or 1:20:00

MIN_TIME_OF_DAY_HOURS = 5  # clocks that are mostly earlier come from a stopwatch
MAX_FRACTION_PAST_24 = 0.1  # if more clocks such as 12:30 start above 24, they start with minutes
MAX_SWAYED_CLOCKS = 4  # one clock such as 1:20:00 is evidence about only so many such as 12:30


def read(cells: pl.Series, fmt: Format) -> np.ndarray:
    """Return the cells as days, with NaN for what is no duration."""
    text = cells.str.replace(r"(?i)h(\d\d)$", "h${1}m")  # 1h30
    text = text.str.replace(dates.DECIMAL_COMMA_IN_SECONDS, "$1.$2")
    if fmt.rules.reads_iso_periods and text.str.contains("^-?[Pp]").any():
        text = text.map_elements(lambda cell: ISO_PERIOD.sub(_period_in_days, cell), pl.String)
    values = _sum_fields(text.str.extract_groups(DURATION).struct.unnest(), fmt.clock)

    unread = np.flatnonzero(np.isnan(values) & (cells != "").to_numpy())
    if len(unread) and fmt.kind == "date":  # a time of day, such as 3:30 PM
        times = dates.read(cells.gather(unread), fmt)
        values[unread] = np.where(np.abs(times) < 1, times, np.nan)
    return values


def _sum_fields(fields: pl.DataFrame, clock_start: str) -> np.ndarray:
    """Add up the groups of DURATION to days. A row in which none matched gives NaN."""
    amounts = fields.drop("sign").cast(pl.Float64, strict=False).to_numpy()
    is_present = ~np.isnan(amounts)
    days, hours, minutes, seconds, first, second, third = np.nan_to_num(amounts).T
    has_days, *_, has_clock, _, has_third = is_present.T

    starts_with_hours = has_third | has_days | (clock_start == "hours")
    clock_seconds = np.where(
        starts_with_hours, first * 3600 + second * 60 + third, first * 60 + second
    )
    total_seconds = hours * 3600 + minutes * 60 + seconds + clock_seconds
    sign = np.where(fields["sign"].is_null().to_numpy(), 1, -1)
    # Python writes an hour ago as "-1 day, 23:00:00", where the sign is only the days'.
    seconds_sign = np.where(has_days & has_clock, 1, sign)
    total_days = sign * days + seconds_sign * total_seconds / SECONDS_PER_DAY
    return np.where(is_present.any(axis=1), total_days, np.nan)


def _period_in_days(period: re.Match[str]) -> str:
    """Rewrite an ISO period in days alone: P1Y2W becomes P379.25D."""
    amounts = re.findall(rf"({AMOUNT})(\D)", period[0].upper())
    days = sum(float(amount) * PERIOD_DAYS[unit] for amount, unit in amounts)
    return f"P{days:f}D"


def detect_clock_start(cells: list[str]) -> str:
    """Return whether this column's clocks such as 12:30 start with "hours" or with "minutes".

    Where it also has clocks such as 1:20:00, it is whichever keeps the two forms nearer in size.
    """
    short = []  # clocks of two fields, in the unit of the first
    long = []  # clocks of three fields, in hours
    has_fractions = False
    for cell in filter(CLOCK.fullmatch, cells):
        first, second, *third = map(float, cell.split(":"))
        if third:
            long.append(first + second / 60 + third[0] / 3600)
        else:
            short.append(first + second / 60)
            has_fractions |= bool(second % 1)

    if not short:
        are_hours = bool(long) and MIN_TIME_OF_DAY_HOURS < float(np.median(long)) < 24
    elif not long or (len(long) == 1 and len(short) > MAX_SWAYED_CLOCKS):
        fraction_past_24 = float(np.mean(np.array(short) > 24))
        are_hours = not has_fractions and fraction_past_24 <= MAX_FRACTION_PAST_24
    else:
        # The two readings are a factor of 60 apart, so their geometric mean divides them.
        are_hours = np.median(short) <= np.sqrt(60) * np.median(long)
    return "hours" if are_hours else "minutes"
