"""One temperature, which divides the logits so that probabilities match frequencies. It changes no member's choice."""

import math

import numpy as np

from mlpcls import metrics

MOST_VALUES = 500_000
SHARPER_PER_MEMBER, SHARPEST = 0.015, 0.85
COLDEST, HOTTEST = 0.1, 10.0


def fit_temperature(logits: np.ndarray, labels: np.ndarray, class_weights: np.ndarray) -> float:
    """Rows count by their class's weight, or calibration would undo the weighting."""
    stride = 1 + logits.size // MOST_VALUES
    logits, labels = logits[::stride], labels[::stride]
    n = len(logits)
    # As Platt does, doubt each label by about one row in n, so that few or separable rows can't yield certainty.
    doubt = 1 / (n + 2)
    wanted = (1 - doubt) * logits[np.arange(n), labels] + doubt * logits.mean(axis=1)
    low, high = math.log(COLDEST), math.log(HOTTEST)
    for _ in range(14):  # the loss is convex in 1/T, so bisect on the sign of its slope
        middle = (low + high) / 2
        expected = (np.exp(metrics.log_softmax(logits / math.exp(middle))) * logits).sum(axis=1)
        low, high = (middle, high) if class_weights[labels] @ (expected - wanted) > 0 else (low, middle)
    return math.exp((low + high) / 2)


def sharpening(n_members: int) -> float:
    """A factor on the temperature of members' mean, which is right more often than one member, yet less sure."""
    return max(SHARPEST, 1 - SHARPER_PER_MEMBER * (n_members - 1))
