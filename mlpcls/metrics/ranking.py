"""Metrics of how well the rows are ranked, which need no threshold."""

import numpy as np


def ranking_scores(log_probabilities: np.ndarray, class_index: int) -> np.ndarray:
    """Return a score for each row, which is higher the likelier the row is of this class."""
    scores = log_probabilities[:, class_index]
    if log_probabilities.shape[1] == 2:
        # The log-odds still differ between rows whose probabilities have rounded to 1.
        return scores - log_probabilities[:, 1 - class_index]
    return scores


def roc_auc(
    log_probabilities: np.ndarray, labels: np.ndarray, weights: np.ndarray | None = None
) -> float:
    """Return the area under the ROC curve: the chance that a positive outranks a negative row.

    With more than two classes, it is the mean of each class against the rest.
    """
    n_classes = log_probabilities.shape[1]
    positive_classes = [1] if n_classes == 2 else range(n_classes)
    areas = []
    for class_index in np.intersect1d(positive_classes, labels):
        positives, negatives = _weights_by_rank(log_probabilities, labels, class_index, weights)
        positives_above = positives.cumsum() - positives / 2  # ties count half
        areas.append(np.average(positives_above, weights=negatives) / positives.sum())
    return float(np.mean(areas))


def average_precision(
    log_probabilities: np.ndarray,
    labels: np.ndarray,
    positive_classes: np.ndarray,
    weights: np.ndarray,
) -> float | None:
    """Return the area under the precision-recall curve, as a mean over `positive_classes`.

    Classes without rows are left out. If none has any, the result is None.
    """
    areas = []
    for class_index in np.intersect1d(positive_classes, labels):
        positives, negatives = _weights_by_rank(log_probabilities, labels, class_index, weights)
        precisions = positives.cumsum() / (positives + negatives).cumsum()
        areas.append(np.average(precisions, weights=positives))
    if not areas:
        return None
    return float(np.mean(areas))


def _weights_by_rank(
    log_probabilities: np.ndarray, labels: np.ndarray, class_index: int, weights: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Sum the weights of the class's rows, and of all others, at each distinct score.

    Both arrays run from the highest score down.
    """
    scores = ranking_scores(log_probabilities, class_index)
    distinct_scores, ranks = np.unique(-scores, return_inverse=True)
    is_negative = labels != class_index
    totals = np.bincount(2 * ranks + is_negative, weights, minlength=2 * len(distinct_scores))
    positives, negatives = totals.reshape(-1, 2).T  # from [ranks, 2]
    return positives, negatives
