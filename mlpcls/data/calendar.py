"""Cyclical features of dates: the time of day, the weekday and the time of year. Dates are days since 1970-01-01."""

import math
from typing import NamedTuple

import numpy as np

VALUES_PER_CYCLE = 2  # a cosine and a sine, so that 23:59 lies beside 00:00


class Cycle(NamedTuple):
    days: float
    counts_whole_days: bool  # so that all of a Saturday is one point in the week


CYCLES = {"day": Cycle(1.0, False), "week": Cycle(7.0, True), "year": Cycle(365.2425, True)}


def meaningful_cycles(dates: np.ndarray) -> list[str]:
    """The cycles that these dates span more than once, and within which they vary."""
    low, high = np.quantile(dates, [0.01, 0.99])  # ignores placeholders, such as 9999-12-31
    minutes = np.round(dates % 1 * 24 * 60)
    days = np.unique(np.floor(dates)).astype(np.int64).astype("datetime64[D]")
    months = days.astype("datetime64[M]")
    # Monthly figures are dated on one day of the month, or on its last: their weekdays are an accident.
    is_monthly = _n_distinct(days - months) == 1 or _n_distinct(days - (months + 1)) == 1
    is_meaningful = {
        "day": high - low > 1 and _n_distinct(minutes) > 1,
        "week": high - low > 7 and _n_distinct(days.astype(np.int64) % 7) > 1 and not is_monthly,
        "year": high - low > 366 and _n_distinct(months.astype(np.int64) % 12) > 1,
    }
    return [name for name in CYCLES if is_meaningful[name]]


def cyclical_features(dates: np.ndarray, cycles: list[str]) -> np.ndarray:
    """`[dates, cycles × 2]`: the cosine and sine of each cycle's phase. A missing date gives zeros."""
    result = np.empty((len(dates), len(cycles), VALUES_PER_CYCLE))
    for i, name in enumerate(cycles):
        cycle = CYCLES[name]
        turns = (np.floor(dates) if cycle.counts_whole_days else dates) / cycle.days
        angles = math.tau * (turns - np.floor(turns))
        result[:, i, 0] = np.cos(angles)
        result[:, i, 1] = np.sin(angles)
    return np.nan_to_num(result.reshape(len(dates), len(cycles) * VALUES_PER_CYCLE))


def _n_distinct(values: np.ndarray) -> int:
    return len(np.unique(values))
