"""How much two samples of the same population differ by chance."""

import math
from statistics import NormalDist

import numpy as np

from mlpcls import metrics

FALSE_ALARM_RATE = 0.01  # of the tests for a shift, over all columns of a file together
FRACTION_Z = 3.0  # standard errors, for a fraction of the rows

# Few training rows may have missed some of the values, so limits on fractions get a tolerance.
TOLERATED_TRAINING_ROWS = 10  # it is this many, as a fraction of the training rows
MAX_TOLERANCE = 0.4


def ks_noise(n_new: float, n_trained: float, n_tests: int) -> float:
    """Return the critical Kolmogorov-Smirnov distance, with Bonferroni's correction."""
    significance = FALSE_ALARM_RATE / n_tests
    return math.sqrt(-math.log(significance / 2) / 2 * (1 / n_new + 1 / n_trained))


def proportion_noise(n_new: int, n_trained: int, n_tests: int) -> float:
    """Return the critical value of Cohen's h, with Bonferroni's correction."""
    significance = FALSE_ALARM_RATE / n_tests
    z = NormalDist().inv_cdf(1 - significance / 2)
    return z * math.sqrt(1 / n_new + 1 / n_trained)


def cohens_h(new: np.ndarray, trained: np.ndarray, n_new: int, n_trained: int) -> np.ndarray:
    """Return how much each proportion has changed, on a scale where all have the same noise."""
    # Both are shrunk alike, or a proportion of 0 would differ between samples of two sizes.
    n_rows = min(n_new, n_trained)
    return np.abs(_anscombe_transform(new, n_rows) - _anscombe_transform(trained, n_rows))


def tolerance(n_trained: int) -> float:
    """Return the fraction of ordinary values that so few training rows may have missed."""
    return min(TOLERATED_TRAINING_ROWS / n_trained, MAX_TOLERANCE)


def is_clearly_above(limit: float, n_counted: int, n_rows: int) -> bool:
    """Whether the fraction `n_counted / n_rows` exceeds the limit by more than noise explains."""
    if n_counted == 0:
        return False
    lower_bound, _ = metrics.wilson_interval(n_counted, n_rows, FRACTION_Z)
    return lower_bound > limit


def poisson_tail(n_counted: int, mean: float) -> float:
    """Return the chance of at least this count, if counts have this mean."""
    if mean <= 0:
        return 0.0
    counts = np.arange(n_counted)
    log_factorials = np.log(counts.clip(min=1)).cumsum()
    return 1 - float(np.exp(counts * math.log(mean) - mean - log_factorials).sum())


def _anscombe_transform(proportions: np.ndarray, n_rows: int) -> np.ndarray:
    """Return the arcsine transform, with Anscombe's correction for counts near 0."""
    corrected = (proportions * n_rows + 3 / 8) / (n_rows + 3 / 4)
    return 2 * np.arcsin(np.sqrt(corrected.clip(0, 1)))
