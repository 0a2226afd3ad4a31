"""Chooses the decision threshold that reaches a given precision or recall on the dev rows."""

import numpy as np

from mlpcls import metrics
from mlpcls.errors import InputError
from mlpcls.messages import count
from mlpcls.prediction.labelled_rows import Predicted

Z_ONE_SIDED_95 = 1.645  # standard errors to a one-sided 95% confidence bound
MAX_TRIED_THRESHOLDS = 2_000  # each takes a pass over the rows


def choose_log_odds(dev: Predicted, positive_class: int, goal: str, value: float) -> float:
    """Return a threshold on the log-odds that reaches `value` with 95% confidence.

    `goal` is "precision" or "recall". The threshold is the lowest that has this precision, or the
    highest that has this recall. Raise an InputError if there is none.
    """
    log_odds = _log_odds(dev.log_probabilities, positive_class)
    is_positive = dev.labels == positive_class
    weights = np.ones(len(dev)) if dev.weights is None else dev.weights

    thresholds, precisions, recalls = _precision_recall_curve(log_odds, is_positive, weights)
    # A lower bound is below the observed value, so no other threshold can pass.
    if goal == "precision":
        candidates = thresholds[precisions > value]
    else:
        candidates = thresholds[recalls > value][::-1]

    stride = 1 + len(candidates) // MAX_TRIED_THRESHOLDS
    for threshold in candidates[::stride]:
        is_flagged = log_odds > threshold
        if goal == "precision":
            interval = metrics.precision_interval(
                is_flagged, is_positive, weights, dev.groups, Z_ONE_SIDED_95
            )
        else:
            groups = None if dev.groups is None else dev.groups[is_positive]
            interval = metrics.proportion_interval(
                is_flagged[is_positive], weights[is_positive], groups, Z_ONE_SIDED_95
            )
        if interval is not None and interval[0] > value:
            return float(threshold)

    n_positive = int(is_positive.sum())
    raise InputError(
        f"The dev rows can't support a {goal} of {value:g} with 95% confidence: they hold "
        f"{count(n_positive, 'row')} of that class. Ask for less, or train on more rows."
    )


def precision_and_recall(
    dev: Predicted, positive_class: int, log_odds: float
) -> tuple[float, float]:
    """Return the precision and the recall of a threshold on the log-odds, which flags some rows."""
    is_flagged = _log_odds(dev.log_probabilities, positive_class) > log_odds
    is_positive = dev.labels == positive_class
    weights = np.ones(len(dev)) if dev.weights is None else dev.weights
    hits = weights[is_flagged & is_positive].sum()
    return float(hits / weights[is_flagged].sum()), float(hits / weights[is_positive].sum())


def _log_odds(log_probabilities: np.ndarray, positive_class: int) -> np.ndarray:
    """Return each row's log-odds of the positive class against the likeliest other class."""
    other_classes = np.delete(log_probabilities, positive_class, axis=1)
    return log_probabilities[:, positive_class] - other_classes.max(axis=1)


def _precision_recall_curve(
    scores: np.ndarray, is_positive: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return a threshold below each distinct score, ascending, with its precision and recall."""
    distinct_scores, ranks = np.unique(scores, return_inverse=True)
    next_lower_scores = np.append(distinct_scores[0] - 1, distinct_scores[:-1])
    thresholds = (next_lower_scores + distinct_scores) / 2

    flagged = _sums_from_the_top(np.bincount(ranks, weights))
    true_positives = _sums_from_the_top(np.bincount(ranks, weights * is_positive))
    recalls = metrics.safe_divide(true_positives, true_positives[0])
    return thresholds, true_positives / flagged, recalls


def _sums_from_the_top(values: np.ndarray) -> np.ndarray:
    """Return the sum of each value and all that follow it."""
    return values[::-1].cumsum()[::-1]
