"""Cyclical features of dates: the time of day, the day of the week and the time of year.

Dates are numbers of days since 1970-01-01, in local time.
"""

import math

import numpy as np

CYCLES = {"day": 1.0, "week": 7.0, "year": 365.2425}  # their lengths in days
VALUES_PER_CYCLE = 2  # a cosine and a sine, so that 23:59 lies beside 00:00
MINUTES_PER_DAY = 24 * 60
DAYS_PER_LEAP_YEAR = 366
MIN_TURNS = 2  # of a cycle, so that each phase is seen in more than one
SPAN_QUANTILES = (0.01, 0.99)  # which leave out placeholders, such as 9999-12-31


def meaningful_cycles(dates: np.ndarray) -> list[str]:
    """Name the cycles that the dates span more than once, and within which they vary."""
    first, last = np.quantile(dates, SPAN_QUANTILES)
    span = last - first
    days = np.floor(dates).astype(np.int64).astype("datetime64[D]")
    months = days.astype("datetime64[M]")

    minute_of_day = np.round(dates % 1 * MINUTES_PER_DAY)
    day_of_week = days.astype(np.int64) % 7
    month_of_year = months.astype(np.int64) % 12

    # Monthly figures are dated a fixed number of days from the month's start or from its end.
    # Their weekdays vary, but mean nothing.
    is_monthly = not _varies(days - months) or not _varies(days - (months + 1))

    cycles = []
    if span > CYCLES["day"] and _varies(minute_of_day):
        cycles.append("day")
    if span > CYCLES["week"] and _varies(day_of_week) and not is_monthly:
        cycles.append("week")
    if span > DAYS_PER_LEAP_YEAR and _varies(month_of_year):
        cycles.append("year")
    return cycles


def recurring_cycles(dates: np.ndarray) -> list[str]:
    """Name the meaningful cycles that the dates go through often enough to carry into the future.

    In fewer turns, a phase would only tell a network which stretch of its rows it is looking at.
    """
    first, last = np.quantile(dates, SPAN_QUANTILES)
    span = last - first
    return [cycle for cycle in meaningful_cycles(dates) if span > MIN_TURNS * CYCLES[cycle]]


def cyclical_features(dates: np.ndarray, cycles: list[str]) -> np.ndarray:
    """Return the cosine and sine of each date's phase in each cycle, as `[dates, cycles × 2]`.

    A missing date gives zeros.
    """
    features = []
    for cycle in cycles:
        # Longer cycles leave out the time of day, so that all of a Saturday is one point.
        days = dates if cycle == "day" else np.floor(dates)
        phases = (days / CYCLES[cycle]) % 1
        angles = math.tau * phases
        features += [np.cos(angles), np.sin(angles)]
    return np.nan_to_num(np.column_stack(features))


def _varies(values: np.ndarray) -> bool:
    """Whether the values are not all equal."""
    return bool(np.ptp(values))
