"""The numbers that tables and sentences pick from a score."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mlpcls.metrics import Score

MAX_BALANCED_RATIO = 1.2  # of the largest class's rows to an equal share of the rows


class ClassCounts(NamedTuple):
    """Counts of the rows of one class, or of several classes together."""

    n_rows: int  # that truly are of these classes
    n_found: int  # that were predicted correctly
    n_flagged: int  # that were predicted as one of these classes, rightly or not

    @property
    def n_false_alarms(self) -> int:
        return self.n_flagged - self.n_found


def class_counts(score: Score, classes: Sequence[str]) -> ClassCounts:
    """Count the rows of these classes in the score's confusion matrix."""
    confusion = np.array(score["confusion"])
    indices = [score["classes"].index(name) for name in classes]
    return ClassCounts(
        n_rows=int(confusion[indices].sum()),
        n_found=int(confusion.diagonal()[indices].sum()),
        n_flagged=int(confusion[:, indices].sum()),
    )


def shows_majority(score: Score, is_lab: bool) -> bool:
    """Whether to show the majority accuracy. In a lab with balanced classes it is only chance."""
    is_balanced = score["majority_accuracy"] * len(score["classes"]) <= MAX_BALANCED_RATIO
    return not (is_lab and is_balanced)


def key_metrics(score: Score, is_lab: bool = False) -> dict[str, float]:
    """Return the metrics to judge a score by, the most important first."""
    found: dict[str, float] = {}
    if score["rare_classes"]:
        found |= rare_class_metrics(score)
    if score["costs"]:
        found["cost per row"] = score["cost"]
    found["accuracy"] = score["accuracy"]
    if shows_majority(score, is_lab):
        found["majority accuracy"] = score["majority_accuracy"]
    return found


def rare_class_metrics(score: Score) -> dict[str, float]:
    """Return the recall, precision and average precision of the rare classes, taken as one."""
    counts = class_counts(score, score["rare_classes"])
    found = {
        "recall": counts.n_found / max(counts.n_rows, 1),
        "precision": counts.n_found / max(counts.n_flagged, 1),
    }
    average_precision = score.get("rare", score)["average_precision"]  # older runs lack "rare"
    if average_precision is not None:
        found["average precision"] = average_precision
    return found
