"""Numbers and dates that lie outside training's range."""

import math
from typing import NamedTuple

import numpy as np

from mlpcls.data.encoding import Encoder, NumericFeature
from mlpcls.messages import count
from mlpcls.migrations import format_1_drift
from mlpcls.prediction.drift import noise
from mlpcls.prediction.drift.notes import DriftNote

MIN_ROWS = 5  # fewer are too few for a fraction

# The fractions of the values that pass without a note.
MAX_OUTSIDE_RANGE = 0.02
MAX_EARLY_DATES = 0.6  # a file may well reach further back than training's did

# A long tail has more to come. So a far value is beyond the range by so many times the width of
# the outer 5% on its side, and by a part of the whole range.
TAIL_WIDTHS = 6
MIN_RANGE_WIDTHS = 0.5
# A tail that takes up much of the range is heavy, and has far values by chance.
MIN_HEAVY_TAIL = 0.4  # as a fraction of the range
FAR_VALUES_BY_CHANCE = 3  # in a file as long as training's
COUNT_MINIMA = (0, 1)  # a column that starts at one of these is a count or an amount

# Numbers that stand for dates, and so are expected to leave training's range.
CALENDAR_RANGES = (
    (1900, 2100),  # years
    (190001, 210012),  # as 202405
    (19000101, 21001231),  # as 20240531
    (1e9, 4e9),  # seconds since 1970
    (1e12, 4e12),  # milliseconds since 1970
)


class ExpectedRange(NamedTuple):
    """The range in which a numeric column's new values should lie."""

    low: float
    high: float
    description: str  # of the values outside it, for a note
    max_outside: float = MAX_OUTSIDE_RANGE  # the fraction of values that may lie outside it
    is_time: bool = False


class RangeCounts:
    """Running counts of a numeric column's new values that lie outside the expected range."""

    def __init__(self, number: NumericFeature) -> None:
        self.name = number.name
        self.expected = expected_range(number)
        self.far_low, self.far_high = _far_limits(number, self.expected)
        self.has_heavy_tail = _has_heavy_tail(number)
        self.floor = _floor(number, self.expected)
        self.n_values = 0  # that are not missing
        self.n_outside = 0
        self.n_far_outside = 0
        self.n_below_floor = 0
        self.minimum = math.inf
        self.maximum = -math.inf

    def add(self, values: np.ndarray) -> None:
        """Count further values, none of which is missing."""
        self.n_values += len(values)
        self.n_outside += _count_outside(values, self.expected.low, self.expected.high)
        self.n_far_outside += _count_outside(values, self.far_low, self.far_high)
        self.n_below_floor += _count_outside(values, self.floor, math.inf)
        self.minimum = float(values.min(initial=self.minimum))
        self.maximum = float(values.max(initial=self.maximum))

    def note(self, n_trained: int) -> DriftNote | None:
        """Describe the values outside the range, if they are too many, too far or impossible."""
        expected = self.expected
        limit = expected.max_outside + noise.tolerance(n_trained)
        is_many = noise.is_clearly_above(limit, self.n_outside, self.n_values)
        if is_many and self.n_values >= MIN_ROWS:
            fraction = self.n_outside / self.n_values
            sentence = f"{fraction:.0%} of the values are {expected.description}."
            return DriftNote(self.name, "outside_range", 0.0, fraction, sentence)

        if self.n_below_floor > 0:
            n_values = self.n_below_floor
            is_too_low = True
        elif self._has_too_many_far_values(n_trained):
            n_values = self.n_far_outside
            is_too_low = self.minimum < self.far_low
        else:
            return None

        bound, extreme = expected.high, self.maximum
        if is_too_low:
            bound, extreme = expected.low, self.minimum
        sentence = f"{count(n_values, 'value')} far {expected.description}, such as {extreme:g}."
        return DriftNote(self.name, "extreme_value", bound, extreme, sentence)

    def _has_too_many_far_values(self, n_trained: int) -> bool:
        """Whether the far values are more than the column's tails can account for."""
        if not self.has_heavy_tail:
            return self.n_far_outside > 0
        if self.n_far_outside > (MAX_OUTSIDE_RANGE + noise.tolerance(n_trained)) * self.n_values:
            return True
        n_by_chance = FAR_VALUES_BY_CHANCE * self.n_values / n_trained
        chance = noise.poisson_tail(self.n_far_outside, n_by_chance)
        return self.n_far_outside > 0 and chance < noise.FALSE_ALARM_RATE


def columns_outside_range(encoder: Encoder, inputs: np.ndarray) -> list[str]:
    """For each encoded row, name the numeric columns that lie outside training's range: "a; b"."""
    names_by_row: list[list[str]] = [[] for _ in inputs]
    for number in encoder.numbers:
        expected = expected_range(number)
        low, high = number.scale(np.array([expected.low, expected.high])).astype(np.float32)
        scaled = inputs[:, encoder.indices(number.name)[0]]
        for row in np.flatnonzero((scaled < low) | (scaled > high)):
            names_by_row[row].append(number.name)
    return ["; ".join(names) for names in names_by_row]


def expected_range(number: NumericFeature) -> ExpectedRange:
    """Return the range that new values should lie in: training's, or a wider one for dates."""
    if not number.quantiles:
        return ExpectedRange(-math.inf, math.inf, "")
    minimum = number.quantiles[0]
    maximum = number.quantiles[-1]

    if number.format.kind == "date" and not number.format.clock:
        first_date = np.datetime64(math.floor(minimum), "D") if math.isfinite(minimum) else ""
        description = f"before training's first date, {first_date}"
        return ExpectedRange(minimum, math.inf, description, MAX_EARLY_DATES, is_time=True)

    lowest, highest = format_1_drift.known_span(number)
    for start, end in CALENDAR_RANGES:
        if start <= lowest and highest <= end:
            description = f"outside the range of dates like training's, {number.quantiles[1]:g}"
            return ExpectedRange(start, end, description, is_time=True)

    description = f"outside training's range, {minimum:g} to {maximum:g}"
    return ExpectedRange(minimum, maximum, description)


def _far_limits(number: NumericFeature, expected: ExpectedRange) -> tuple[float, float]:
    """Return the limits beyond which a value is far outside the expected range."""
    width = expected.high - expected.low
    if width == 0 or math.isinf(width):  # there is no scale to judge by
        return -math.inf, math.inf
    quantiles = number.quantiles
    low_margin = max(TAIL_WIDTHS * (quantiles[1] - quantiles[0]), MIN_RANGE_WIDTHS * width)
    high_margin = max(TAIL_WIDTHS * (quantiles[-1] - quantiles[-2]), MIN_RANGE_WIDTHS * width)
    return expected.low - low_margin, expected.high + high_margin


def _has_heavy_tail(number: NumericFeature) -> bool:
    """Whether the outer 5% of training's values, on either side, take up much of their range."""
    quantiles = number.quantiles
    if not quantiles:
        return False
    tail_width = max(quantiles[1] - quantiles[0], quantiles[-1] - quantiles[-2])
    return tail_width >= MIN_HEAVY_TAIL * (quantiles[-1] - quantiles[0])


def _floor(number: NumericFeature, expected: ExpectedRange) -> float:
    """Return the value below which even one is a fault, in a column that was never negative."""
    if expected.is_time or expected.low < 0:
        return -math.inf
    if expected.low in COUNT_MINIMA:
        return 0.0
    # Other values may have stayed above 0 by chance, so their tail may still cross it.
    tail_width = number.quantiles[1] - number.quantiles[0]
    return min(0.0, expected.low - 2 * tail_width)


def _count_outside(values: np.ndarray, low: float, high: float) -> int:
    """Count the values that are below `low` or above `high`."""
    return int(np.count_nonzero((values < low) | (values > high)))
