"""Precision and recall at a range of decision thresholds, for two classes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mlpcls.metrics.probabilities import decide
from mlpcls.metrics.scores import rarer_class, safe_divide, weights_as_counts

Threshold = dict[str, Any]

# If a false negative costs this many false positives, the best threshold is 1 / (1 + cost).
FALSE_NEGATIVE_COSTS = (0.2, 0.5, 1, 2, 3, 5, 10, 20, 50, 100, 200, 500, 1000)
ENOUGH_RECALL = 0.97  # beyond this, a lower threshold adds little but false positives


def threshold_table(
    log_probabilities: np.ndarray,
    labels: np.ndarray,
    classes: Sequence[str],
    sizes: np.ndarray | None,
    weights: np.ndarray | None = None,
) -> list[Threshold]:
    """List the precision, recall and lift for the rarer class, from the highest threshold down.

    The list is empty if there are more than two classes, or if the rarer one has no rows.
    """
    if len(classes) != 2:
        return []
    if sizes is None:
        sizes = np.bincount(labels, minlength=2)
    positive_class = rarer_class(sizes)
    is_positive = labels == positive_class
    if not is_positive.any():
        return []

    weights = weights_as_counts(weights, len(labels))
    total_positives = float(weights @ is_positive)
    base_rate = float(np.average(is_positive, weights=weights))

    table: list[Threshold] = []
    previous_n_flagged = 0
    for cost in FALSE_NEGATIVE_COSTS:
        costs = np.ones(2)
        costs[positive_class] = cost
        is_flagged = decide(log_probabilities, costs) == positive_class
        total_flagged = float(weights @ is_flagged)
        n_flagged = round(total_flagged)
        # A threshold that flags no more rows is skipped, except for the usual one of 0.5.
        if n_flagged == previous_n_flagged and cost != 1:
            continue
        previous_n_flagged = n_flagged

        true_positives = float(weights @ (is_flagged & is_positive))
        precision = float(safe_divide(true_positives, total_flagged))
        recall = true_positives / total_positives
        table.append(
            {
                "class": classes[positive_class],
                "cost": cost,
                "cutoff": 1 / (1 + cost),
                "flagged": n_flagged,
                "precision": precision,
                "recall": recall,
                "lift": precision / base_rate,
            }
        )
        if cost > 1 and recall >= ENOUGH_RECALL:
            break
    return table
