"""The score of a set of rows: all the metrics that a run records for one split."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mlpcls.metrics.probabilities import decide, mean_loss
from mlpcls.metrics.ranking import average_precision, roc_auc
from mlpcls.metrics.uncertainty import precision_interval, proportion_interval

Score = dict[str, Any]

MAX_RARE_FRACTION = 0.25  # a rare class has less than this fraction of the largest class's rows


def score(
    log_probabilities: np.ndarray,
    labels: np.ndarray,
    classes: Sequence[str],
    costs: np.ndarray | None = None,
    sizes: np.ndarray | None = None,
    weights: np.ndarray | None = None,
    groups: np.ndarray | None = None,
) -> Score:
    """Compute every metric of a model's predictions, by its name in `metrics.json`.

    `sizes` has the number of training rows of each class. Without it, the scored rows say which
    classes are large or rare.

    `classes` may end with labels that the model never saw. Their rows count as errors, and are
    left out of the loss.

    With `weights`, every count but `rows` is a sum of weights.
    """
    n_known = log_probabilities.shape[1]
    is_weighted = weights is not None
    weights = weights_as_counts(weights, len(labels))
    predictions = decide(log_probabilities, costs)
    is_right = predictions == labels
    confusion = _confusion_matrix(labels, predictions, weights, len(classes))
    if sizes is None:
        sizes = confusion.sum(axis=1)[:n_known]

    rare_classes = _rare_classes(sizes)
    rare_score = None
    if len(rare_classes) > 0:
        rare_score = _score_rare_classes(
            log_probabilities, labels, predictions, rare_classes, weights, groups
        )

    if n_known == 2:
        positive_classes = np.array([rarer_class(sizes)])
        counts_for_recall = np.isin(labels, positive_classes)
    else:
        positive_classes = np.arange(n_known)
        counts_for_recall = np.isin(labels, rare_classes)

    loss = None
    is_known = labels < n_known
    if is_known.any():
        loss = mean_loss(log_probabilities[is_known], labels[is_known], weights[is_known])

    auc = None
    has_every_class = confusion[:n_known].any(axis=1).all()
    if has_every_class:
        auc = roc_auc(log_probabilities, labels, weights)

    precision_area = average_precision(log_probabilities, labels, positive_classes, weights)
    return score_confusion(confusion, classes, costs, sizes) | {
        "rows": len(labels),
        "total_weight": float(weights.sum()) if is_weighted else None,
        "accuracy_interval": proportion_interval(is_right, weights, groups),
        "recall_interval": _interval_within(counts_for_recall, is_right, weights, groups),
        "rare": rare_score,
        "loss": loss,
        "roc_auc": auc,
        "average_precision": precision_area,
    }


def score_confusion(
    confusion: np.ndarray, classes: Sequence[str], costs: np.ndarray | None, sizes: np.ndarray
) -> Score:
    """Compute the metrics that follow from a confusion matrix `[true class, predicted class]`."""
    total = confusion.sum()
    hits = confusion.diagonal()
    support = confusion.sum(axis=1)
    predicted = confusion.sum(axis=0)
    precision = safe_divide(hits, predicted)
    recall = safe_divide(hits, support)
    f1 = safe_divide(2 * hits, support + predicted)

    per_class = {}
    for index, name in enumerate(classes):
        per_class[name] = {
            "precision": float(precision[index]),
            "recall": float(recall[index]),
            "f1": float(f1[index]),
            "rows": round(support[index]),
        }

    # Labels that the model never saw come last, and an error on them costs 1.
    error_costs = np.ones(len(classes))
    cost_by_class = None
    if costs is not None:
        error_costs[: len(costs)] = costs
        cost_by_class = dict(zip(classes, costs.tolist(), strict=False))

    majority = int(sizes.argmax())
    return {
        "rows": int(total),
        "accuracy": float(hits.sum() / total),
        "majority_accuracy": float(support[majority] / total),
        "majority_class": classes[majority],
        "rare_classes": [classes[index] for index in _rare_classes(sizes).tolist()],
        "cost": float((support - hits) @ error_costs / total),
        "costs": cost_by_class,
        "balanced_accuracy": float(recall[support > 0].mean()),
        "macro_f1": float(f1[support + predicted > 0].mean()),
        "per_class": per_class,
        "classes": list(classes),
        "confusion": confusion.round().astype(int).tolist(),
    }


def rarer_class(sizes: np.ndarray) -> int:
    """Return the index of the smaller of two classes, or 1 in a tie. It is the positive class."""
    return int(sizes[1] <= sizes[0])


def weights_as_counts(weights: np.ndarray | None, n_rows: int) -> np.ndarray:
    """Return row weights whose mean is at least 1, so that their sums can be shown as counts."""
    if weights is None:
        return np.ones(n_rows)
    return weights / min(weights.mean(), 1)


def safe_divide(part: Any, whole: Any) -> Any:
    """Divide a count, or an array of counts, by its total. 0 of 0 gives 0."""
    return part / np.where(whole == 0, 1, whole)


def _confusion_matrix(
    labels: np.ndarray, predictions: np.ndarray, weights: np.ndarray, n_classes: int
) -> np.ndarray:
    """Sum the rows' weights into `[true class, predicted class]`."""
    flat_indices = labels.astype(np.int64) * n_classes + predictions
    totals = np.bincount(flat_indices, weights, minlength=n_classes**2)
    return totals.reshape(n_classes, n_classes)


def _rare_classes(sizes: np.ndarray) -> np.ndarray:
    """Return the indices of the classes that are much smaller than the largest."""
    return np.flatnonzero(sizes < MAX_RARE_FRACTION * sizes.max())


def _score_rare_classes(
    log_probabilities: np.ndarray,
    labels: np.ndarray,
    predictions: np.ndarray,
    rare_classes: np.ndarray,
    weights: np.ndarray,
    groups: np.ndarray | None,
) -> Score:
    """Compute recall, precision and average precision over all rare classes together."""
    is_right = predictions == labels
    is_rare = np.isin(labels, rare_classes)
    is_predicted_rare = np.isin(predictions, rare_classes)
    true_positives = weights @ (is_right & is_rare)
    # A row that is predicted as another rare class than its own is a false positive.
    is_positive = np.where(is_predicted_rare, is_right, is_rare)
    return {
        "recall": float(safe_divide(true_positives, weights @ is_rare)),
        "recall_interval": _interval_within(is_rare, is_right, weights, groups),
        "precision": float(safe_divide(true_positives, weights @ is_predicted_rare)),
        "precision_interval": precision_interval(is_predicted_rare, is_positive, weights, groups),
        "average_precision": average_precision(log_probabilities, labels, rare_classes, weights),
    }


def _interval_within(
    is_selected: np.ndarray, is_right: np.ndarray, weights: np.ndarray, groups: np.ndarray | None
) -> list[float] | None:
    """Return the confidence interval of the accuracy on the selected rows."""
    if groups is not None:
        groups = groups[is_selected]
    return proportion_interval(is_right[is_selected], weights[is_selected], groups)
