"""One temperature, which divides the logits so that probabilities match frequencies. It changes no member's choice."""

import math

import numpy as np

from mlpcls import metrics

MOST_VALUES = 500_000
SHARPER_PER_MEMBER, SHARPEST = 0.015, 0.85
COLDEST, HOTTEST = 0.1, 10.0
MOST_STEPS, PRECISION = 20, 1e-3


def fit_temperature(logits: np.ndarray, labels: np.ndarray, class_weights: np.ndarray) -> float:
    """Rows count by their class's weight, or calibration would undo the weighting."""
    stride = 1 + logits.size // MOST_VALUES
    logits, labels = logits[::stride], labels[::stride]
    n = len(logits)
    # As Platt does, doubt each label by about one row in n, so that few or separable rows can't yield certainty.
    doubt = 1 / (n + 2)
    wanted = (1 - doubt) * logits[np.arange(n), labels] + doubt * logits.mean(axis=1)
    row_weights = class_weights[labels]
    # The loss is convex in the factor 1/T. Newton's steps find its low point; bisection catches those that stray.
    low, high = 1 / HOTTEST, 1 / COLDEST
    factor = 1.0
    for _ in range(MOST_STEPS):
        probabilities = np.exp(metrics.log_softmax(factor * logits))
        expected = np.vecdot(probabilities, logits)
        slope = row_weights @ (expected - wanted)
        curvature = row_weights @ np.vecdot(probabilities, (logits - expected[:, None]) ** 2)
        low, high = (low, factor) if slope > 0 else (factor, high)
        step = -slope / max(curvature, 1e-30)
        if abs(step) < PRECISION * factor or high - low < PRECISION * factor:
            break
        factor = factor + step if low < factor + step < high else math.sqrt(low * high)
    return float(1 / factor)


def sharpening(n_members: int) -> float:
    """A factor on the temperature of members' mean, which is right more often than one member, yet less sure."""
    return max(SHARPEST, 1 - SHARPER_PER_MEMBER * (n_members - 1))
