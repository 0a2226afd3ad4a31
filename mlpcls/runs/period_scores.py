"""The scores of a run whose split follows time, period by period."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mlpcls import metrics
from mlpcls.planning.encoded_dataset import EncodedDataset

MAX_PERIODS = {"dev": 5, "test": 3}
MIN_PERIOD_ROWS = 50  # the score of fewer is mostly noise
STORED_METRICS = ("rows", "accuracy", "majority_accuracy", "balanced_accuracy", "cost")


def describe_test_period(encoded: EncodedDataset) -> str | None:
    """Name the time that the test rows span, if they are the newest rows of the table."""
    if encoded.timeline is None or not _has_times(encoded, "test"):
        return None
    return encoded.timeline.describe(encoded.rows["test"])


def score_periods(
    encoded: EncodedDataset, predicted: Mapping[str, np.ndarray], costs: np.ndarray | None
) -> list[dict[str, Any]]:
    """Score the dev and the test rows by period, the oldest first.

    `predicted` has each split's log-probabilities. The result is empty where time plays no part.
    """
    if encoded.timeline is None:
        return []
    scores = []
    for split, max_periods in MAX_PERIODS.items():
        if not _has_times(encoded, split):
            continue
        rows = encoded.rows[split]
        n_periods = int(np.clip(len(rows) // MIN_PERIOD_ROWS, 1, max_periods))
        periods = encoded.timeline.periods(rows, n_periods)
        for index, name in enumerate(periods.names):
            in_period = periods.of_row == index
            score = _score_rows(encoded, rows[in_period], predicted[split][in_period], costs)
            stored = {metric: score[metric] for metric in STORED_METRICS}
            scores.append({"period": name, "split": split, **stored})
    return scores


def _has_times(encoded: EncodedDataset, split: str) -> bool:
    """Whether a split has rows, and they are on the timeline. Those of a test file are not."""
    rows = encoded.rows[split]
    if encoded.timeline is None or len(rows) == 0:
        return False
    return bool(rows.max() < len(encoded.timeline.times))


def _score_rows(
    encoded: EncodedDataset,
    rows: np.ndarray,
    log_probabilities: np.ndarray,
    costs: np.ndarray | None,
) -> metrics.Score:
    weights = None if encoded.row_weights is None else encoded.row_weights[rows]
    labels = encoded.labels[rows]
    return metrics.score(
        log_probabilities, labels, encoded.classes, costs, encoded.class_sizes, weights
    )
