"""Columns of numbers and dates: how they are scaled, and how the scaling is fitted."""

from dataclasses import dataclass, field, replace

import numpy as np

from mlpcls.data.encoding.cycles import meaningful_cycles, recurring_cycles
from mlpcls.data.reading.columns import Format
from mlpcls.errors import InputError

MAX_MAGNITUDE = 1e150  # the square of a larger number, as in a variance, can overflow float64
N_QUANTILES = 21  # every fifth percentile, from the minimum to the maximum

HARD_LIMIT = 1e6  # keeps any scaled number, and its square, finite in float32
SOFT_LIMIT = 3.0  # robust scaling smoothly clips outliers to this

# Under standard scaling, the rare values of a nearly constant column would be huge.
MAX_TRAINING_Z_SCORE = 5.0  # its spread is widened until training's values lie within this
MAX_Z_SCORE = 8.0  # new values are clipped to this, and so are sentinel values

# The quantile transform of ranked scaling.
N_KNOTS = 33  # points that it interpolates between
RANK_SPAN = 3.0  # from its lowest output to its highest: a standard deviation of nearly 1

# A sentinel value, such as -999, recurs and lies far from the real values.
MIN_SENTINEL_DISTANCE = 5  # in median absolute deviations
MIN_SENTINEL_ROWS = 3  # fewer are ordinary outliers
MIN_REAL_ROWS = 20  # fewer are too few to fit a scaling to


@dataclass(frozen=True)
class NumericFeature:
    """A column of numbers or dates, with its scaling and a summary of its training values."""

    name: str
    format: Format
    median: float  # imputed for missing values
    center: float = 0.0
    spread: float = 1.0
    limit: float = HARD_LIMIT  # the largest distance from the center, in spreads
    squeezes: bool = False  # whether outliers are smoothly clipped to SOFT_LIMIT

    # Only under ranked scaling: some training values, and what the quantile transform maps them to.
    knots: list[float] = field(default_factory=list)
    ranks: list[float] = field(default_factory=list)

    flags_gaps: bool = False  # whether it has a missing-value indicator
    cycles: list[str] = field(default_factory=list)  # those that give a date cyclical features

    # The training values, for drift and explanations.
    quantiles: list[float] = field(default_factory=list)  # evenly spaced, minimum to maximum
    gap_share: float = 0.0  # the fraction that were missing

    def scale(self, values: np.ndarray) -> np.ndarray:
        """Impute the missing values, and scale all values for the network."""
        values = np.where(np.isnan(values), self.median, values)
        with np.errstate(over="ignore"):
            scaled = (values - self.center) / self.spread
        scaled = scaled.clip(-self.limit, self.limit)
        if self.squeezes:
            scaled = scaled / np.sqrt(1 + (scaled / SOFT_LIMIT) ** 2)
        if self.knots:
            # Ranked scaling is the mean of robust scaling and a quantile transform.
            scaled = (scaled + np.interp(values, self.knots, self.ranks)) / 2
        return scaled

    def unscale(self, scaled: np.ndarray) -> np.ndarray:
        """Invert `scale`, accurately enough for a figure."""
        if not self.squeezes or not self.limit:
            return scaled.astype(float) * self.spread + self.center
        # Interpolate on a grid that is fine near the center and reaches 1,500 spreads from it.
        distances = np.sinh(np.linspace(-8, 8, 2001))
        grid = np.union1d(self.knots, self.center + self.spread * distances)
        return np.interp(scaled, self.scale(grid), grid)


def fit_number(name: str, fmt: Format, column: np.ndarray, scaling: str) -> NumericFeature:
    """Fit a feature to a column's training values, of which at least one is not missing.

    `scaling` is "none", "standard", "robust" or "ranked".
    """
    present = np.sort(column[~np.isnan(column)])  # sorted, since that makes quantiles quick
    if np.abs(present).max() > MAX_MAGNITUDE:
        raise InputError(
            f"column {name!r} has numbers beyond ±1e150, which is too large to compute with."
        )
    levels = np.arange(N_QUANTILES) / (N_QUANTILES - 1)
    values = _without_sentinels(present)
    q1, median, q3 = np.quantile(values, [0.25, 0.5, 0.75]).tolist()

    cycles = []
    if fmt.kind == "date":
        cycles = meaningful_cycles(to_local_time(values, fmt))
    feature = NumericFeature(
        name,
        fmt,
        median,
        flags_gaps=len(present) < len(column),
        cycles=cycles,
        quantiles=np.quantile(present, levels).tolist(),
        gap_share=1 - len(present) / len(column),
    )

    if scaling == "none":
        return feature
    if scaling == "standard":
        has_sentinels = len(values) < len(present)
        return _with_standard_scaling(feature, values, q3 - q1, has_sentinels)
    feature = _with_robust_scaling(feature, values, q3 - q1)
    if scaling == "robust":
        return feature
    return _with_quantile_transform(feature, values)


def fit_time_of_row(name: str, fmt: Format, column: np.ndarray) -> NumericFeature:
    """Fit the dates by which the rows are split, of which a network gets only the cycles.

    The date itself would let it memorize stretches of the past, and then extrapolate from those.
    """
    feature = fit_number(name, fmt, column, "none")
    cycles = recurring_cycles(to_local_time(column[~np.isnan(column)], fmt))
    return replace(feature, center=feature.median, limit=0.0, cycles=cycles)


def to_local_time(dates: np.ndarray, fmt: Format) -> np.ndarray:
    """Shift dates, which are numbers of days in UTC, to the column's usual time zone."""
    return dates + fmt.zone_hours / 24


def _without_sentinels(values: np.ndarray) -> np.ndarray:
    """Leave out the values that recur far from the rest, such as -999 or 9999-12-31.

    A scaling that was fitted to them would squeeze all real values together.
    """
    distinct, counts = np.unique(values, return_counts=True)
    middle = len(distinct) // 2
    # Each value counts once here, so that a frequent sentinel can't inflate the deviation.
    deviation = np.median(np.abs(distinct - distinct[middle]))

    distance_to_previous = np.diff(distinct, prepend=distinct[0])
    clusters = np.cumsum(distance_to_previous > MIN_SENTINEL_DISTANCE * deviation)
    is_sentinel = (clusters != clusters[middle]) & (counts >= MIN_SENTINEL_ROWS)

    real_values = values[~np.isin(values, distinct[is_sentinel])]
    if len(real_values) < MIN_REAL_ROWS:
        return values
    return real_values


def _with_standard_scaling(
    feature: NumericFeature, values: np.ndarray, interquartile_range: float, has_sentinels: bool
) -> NumericFeature:
    """Center the feature on the mean of `values`, and scale it by their standard deviation."""
    mean = float(values.mean())
    spread = float(values.std())
    if spread == 0:
        spread = 1.0

    is_nearly_constant = interquartile_range == 0  # such as a pixel that is nearly always blank
    if is_nearly_constant:
        max_distance = float(max(values.max() - mean, mean - values.min()))
        spread = max(spread, max_distance / MAX_TRAINING_Z_SCORE)

    limit = HARD_LIMIT
    if is_nearly_constant or has_sentinels:
        limit = MAX_Z_SCORE
    return replace(feature, center=mean, spread=spread, limit=limit)


def _with_robust_scaling(
    feature: NumericFeature, values: np.ndarray, interquartile_range: float
) -> NumericFeature:
    """Center the feature on its median, scale it by the interquartile range, and clip it softly."""
    spread = interquartile_range
    if spread == 0:  # a nearly constant column
        spread = float(np.ptp(values)) / 2
    if spread == 0:  # a constant one
        spread = 1.0
    return replace(feature, center=feature.median, spread=spread, squeezes=True)


def _with_quantile_transform(feature: NumericFeature, values: np.ndarray) -> NumericFeature:
    """Give the feature a piecewise linear map from a value to its rank among `values`."""
    distinct, counts = np.unique(values, return_counts=True)
    # The square root keeps a frequent value, such as 0, from crowding the other ranks together.
    weights = np.sqrt(counts)
    ranks = (np.cumsum(weights) - weights / 2) / weights.sum()

    evenly_spaced = np.searchsorted(ranks, np.linspace(0, 1, N_KNOTS)).clip(max=len(ranks) - 1)
    most_frequent = counts.argmax()
    knot_indices = np.union1d(evenly_spaced, [most_frequent])

    rank_of_median = np.interp(feature.median, distinct, ranks)
    centered_ranks = RANK_SPAN * (ranks[knot_indices] - rank_of_median)
    return replace(feature, knots=distinct[knot_indices].tolist(), ranks=centered_ranks.tolist())
