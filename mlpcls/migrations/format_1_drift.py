"""What stands in for training's statistics in a model of format 1, which recorded none."""

import math
from statistics import NormalDist
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from mlpcls.data.encoding import NumericFeature

ASSUMED_TRAINING_ROWS = 300
IQR_IN_DEVIATIONS = 1.349  # of a normal distribution
MAX_QUANTILE_ERROR = 0.7  # the Kolmogorov-Smirnov distance by which estimated quantiles may be off


def estimated_quantiles(number: dict[str, Any]) -> list[float]:
    """A column's quantiles as its scaling implies them. Its extremes are unknown, so infinite."""
    levels = np.linspace(0.05, 0.95, 19)
    if number["knots"]:
        ranks = number["ranks"][0] + levels * np.ptp(number["ranks"])
        inner = np.interp(ranks, number["ranks"], number["knots"]).tolist()
    elif (number["center"], number["spread"]) == (0, 1):  # it wasn't scaled
        return []
    else:
        deviation = number["spread"]
        if number["squeezes"]:  # robust scaling divides by the interquartile range
            deviation /= IQR_IN_DEVIATIONS
        distribution = NormalDist(number["center"], deviation)
        inner = [distribution.inv_cdf(level) for level in levels]
    return [-math.inf, *inner, math.inf]


def n_training_rows(class_sizes: np.ndarray | None) -> int:
    """The number of rows that a model was trained on, or a guess if it doesn't record them."""
    if class_sizes is None:
        return ASSUMED_TRAINING_ROWS
    return int(class_sizes.sum())


def quantile_error(number: "NumericFeature") -> float:
    """How far a column's quantiles may be from training's, as a Kolmogorov-Smirnov distance."""
    if math.isinf(number.quantiles[0]):
        return MAX_QUANTILE_ERROR
    return 0.0


def known_span(number: "NumericFeature") -> tuple[float, float]:
    """The lowest and the highest quantile that is known. Estimated ones lack the extremes."""
    known = [quantile for quantile in number.quantiles if math.isfinite(quantile)]
    return known[0], known[-1]


def missing_fraction(number: "NumericFeature") -> float | None:
    """The fraction of a column's training values that were missing, if that is known."""
    if number.flags_gaps and number.gap_share == 0:  # some were, but they weren't counted
        return None
    return number.gap_share
