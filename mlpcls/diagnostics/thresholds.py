"""For two classes: what flagging more or fewer rows would bring, and the `costs` that would do it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mlpcls import metrics

COSTS = (0.2, 0.5, 1, 2, 3, 5, 10, 20, 50, 100, 200, 500, 1000)  # of a false negative; a false positive costs 1
ENOUGH_RECALL = 0.97  # lower thresholds than the one that reaches this add little but false positives

Threshold = dict[str, Any]


def cutoffs(
    log_probabilities: np.ndarray,
    labels: np.ndarray,
    classes: Sequence[str],
    sizes: np.ndarray | None,
    weights: np.ndarray | None = None,
) -> list[Threshold]:
    """Thresholds for the rarer class, from the highest down. There are none for more classes, or if it has no rows."""
    if len(classes) != 2:
        return []
    rarer = metrics.rarer_class(np.bincount(labels, minlength=2) if sizes is None else sizes)
    is_wanted = labels == rarer
    if not is_wanted.any():
        return []
    weights = np.ones(len(labels)) if weights is None else weights / min(weights.mean(), 1)  # as `metrics.score` does
    found: list[Threshold] = []
    for cost in COSTS:
        is_flagged = metrics.decide(log_probabilities, np.where(np.arange(2) == rarer, cost, 1)) == rarer
        n_flagged = round(weights @ is_flagged)
        n_caught = float(weights @ (is_flagged & is_wanted))
        if n_flagged == (found[-1]["flagged"] if found else 0) and cost != 1:
            continue
        precision = n_caught / float(weights @ is_flagged or 1)
        recall = n_caught / float(weights @ is_wanted)
        found.append(
            {
                "class": classes[rarer],
                "cost": cost,
                "cutoff": 1 / (1 + cost),
                "flagged": n_flagged,
                "precision": precision,
                "recall": recall,
                "lift": precision / float(np.average(is_wanted, weights=weights)),
            }
        )
        if cost > 1 and recall >= ENOUGH_RECALL:
            break
    return found
