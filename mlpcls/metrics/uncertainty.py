"""Confidence intervals and significance tests, which allow for weights and groups."""

import math

import numpy as np

Z_95 = 1.959964  # standard errors on each side of a 95% interval
MIN_VARIANCE = 1e-30  # avoids a division by zero


def wilson_interval(hits: float, n: float, z: float = Z_95) -> list[float]:
    """Return Wilson's confidence interval for the proportion `hits / n`, by default at 95%.

    Unlike the normal approximation, it is still right at 0% and 100%, and on few rows.
    """
    center = (hits + z * z / 2) / (n + z * z)
    half_width = z * math.sqrt(hits * (n - hits) / n + z * z / 4) / (n + z * z)
    low = max(0.0, center - half_width)
    high = min(1.0, center + half_width)
    # Rounding would leave these ends just short of 0 and 1.
    if hits == 0:
        low = 0.0
    if hits >= n:
        high = 1.0
    return [low, high]


def proportion_interval(
    hits: np.ndarray, weights: np.ndarray, groups: np.ndarray | None, z: float = Z_95
) -> list[float] | None:
    """Return a confidence interval for the weighted fraction of hits, or None without rows.

    It is Wilson's interval at the effective sample size: the number of independent rows of equal
    weight that would vary as much as these do.
    """
    if len(hits) == 0:
        return None
    proportion = float(np.average(hits, weights=weights))
    weights = weights / weights.sum()
    n_effective = _kish_sample_size(weights)

    if groups is not None:
        n_groups = _kish_sample_size(np.bincount(groups, weights))
        group_residuals = np.bincount(groups, weights * (hits - proportion))
        cluster_variance = max(float(group_residuals @ group_residuals), MIN_VARIANCE)
        n_by_variance = proportion * (1 - proportion) * (1 - 1 / n_groups) / cluster_variance
        # That estimate says nothing if all groups score alike, so it is kept within bounds.
        n_effective = float(np.clip(n_by_variance, n_groups, n_effective))
    return wilson_interval(proportion * n_effective, n_effective, z)


def precision_interval(
    is_flagged: np.ndarray,
    is_positive: np.ndarray,
    weights: np.ndarray,
    groups: np.ndarray | None,
    z: float = Z_95,
) -> list[float] | None:
    """Return a confidence interval for the weighted precision, or None if no row is flagged.

    Weights often depend on the class, as when negatives were sampled at 1 in 30. Then 40 hits
    without a miss are little evidence, which the flagged rows' own weights can't show. So each
    class's typical weight, among all rows, is divided out, and put back into the interval's ends.
    """
    positive_weight = _typical_weight(weights, is_positive)
    negative_weight = _typical_weight(weights, ~is_positive)
    relative_weights = weights / np.where(is_positive, positive_weight, negative_weight)
    if groups is not None:
        groups = groups[is_flagged]
    ends = proportion_interval(is_positive[is_flagged], relative_weights[is_flagged], groups, z)
    if ends is None:
        return None

    interval = []
    for end in ends:
        true_positives = end * positive_weight
        false_positives = (1 - end) * negative_weight
        interval.append(true_positives / (true_positives + false_positives))
    return interval


def paired_p_value(
    differences: np.ndarray, weights: np.ndarray | None, groups: np.ndarray | None
) -> float:
    """Return the p-value of McNemar's test that two models are equally good on the same rows.

    `differences` is one model's cost minus the other's, for each row. A group counts once.
    """
    if weights is not None:
        differences = differences * weights
    if groups is not None:
        differences = np.bincount(groups, differences)

    magnitudes = np.abs(differences[differences != 0])
    if len(magnitudes) == 0:
        return 1.0
    continuity_correction = magnitudes.min()
    total = max(abs(differences.sum()) - continuity_correction, 0)
    variance = magnitudes @ magnitudes
    return math.erfc(total / math.sqrt(2 * variance))  # both tails of the normal distribution


def _typical_weight(weights: np.ndarray, is_selected: np.ndarray) -> float:
    """Return Σw² / Σw over the selected rows, or over all rows if none is selected.

    Unlike the plain mean, it is near the weight of the heavy rows, which cause the variance.
    """
    if is_selected.any():
        weights = weights[is_selected]
    return float(weights @ weights / weights.sum())


def _kish_sample_size(weights: np.ndarray) -> float:
    """Return Kish's effective sample size, for weights that add up to 1."""
    return float(1 / (weights @ weights))
