"""A column's numbers, dates and durations as people write them."""

from datetime import timedelta

import numpy as np

from mlpcls.data.reading.columns import Format

MIN_DIGITS = 4
MAX_DIGITS = 17  # which tell any two float64 apart
MAX_WHOLE_NUMBER = 1e15  # a larger one is written with an exponent
SECONDS_PER_DAY = 24 * 60 * 60


def holds_dates(fmt: Format) -> bool:
    """Whether a column holds dates. Durations and times of day are stored in days too."""
    return fmt.kind == "date" and not fmt.clock


def value_names(values: np.ndarray, fmt: Format) -> list[str]:
    """Write distinct values of a column that has this format."""
    if fmt.clock:
        return [_write_duration(days) for days in values]
    if holds_dates(fmt):
        dates = np.floor(values).astype(np.int64).astype("datetime64[D]")
        return dates.astype(str).tolist()

    # Numbers get the fewest digits that keep them apart.
    for n_digits in range(MIN_DIGITS, MAX_DIGITS + 1):
        names = [_write_number(value, n_digits) for value in values]
        if len(set(names)) == len(names):
            break
    return names


def _write_number(value: float, n_digits: int) -> str:
    """Write so many significant digits, but all of the whole part: 123457, and not 1.235e+05."""
    if 10**n_digits <= abs(value) < MAX_WHOLE_NUMBER:
        return f"{value:z.0f}"
    return f"{value:z.{n_digits}g}"


def _write_duration(days: float) -> str:
    """Write a duration or a time of day to the millisecond, as in 1:30:05.25."""
    text = str(timedelta(seconds=round(abs(days) * SECONDS_PER_DAY, 3)))
    if "." in text:
        text = text.rstrip("0")
    if days < 0:
        return f"-{text}"
    return text
