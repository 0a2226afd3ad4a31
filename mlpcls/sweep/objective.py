"""The metric that a sweep ranks by, and a trial's score on it with the means to judge a tie."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mlpcls import metrics
from mlpcls.config.schema import Config
from mlpcls.ensemble.fit_result import FitResult
from mlpcls.planning.encoded_dataset import EncodedDataset

N_BLOCKS = 20  # of dev rows, that the jackknife leaves out in turn
PRINTED_NAMES = {
    "balanced_accuracy": "balanced accuracy",
    "roc_auc": "ROC AUC",
    "cost": "cost per row",
}


@dataclass(frozen=True)
class Objective:
    """The metric that the variants are ranked by."""

    monitor: str  # a value of the config's `monitor`, or "cost"
    uses_class_weights: bool = False

    @property
    def name(self) -> str:
        name = PRINTED_NAMES.get(self.monitor, self.monitor)
        return f"weighted {name}" if self.uses_class_weights else name

    @property
    def sign(self) -> int:
        """A score is the metric times this, so that higher is better."""
        return -1 if self.monitor in ("loss", "cost") else 1


def common_objective(variants: Sequence[Config]) -> Objective:
    """Return what all the variants optimise, or plain accuracy where they differ."""
    aims = [(config.monitor, config.class_weight, config.costs) for config in variants]
    if any(aim != aims[0] for aim in aims):
        return Objective("accuracy")
    monitor, class_weight, costs = aims[0]
    if monitor == "accuracy" and costs is not None:
        return Objective("cost")
    uses_class_weights = monitor in ("accuracy", "loss") and class_weight is not None
    return Objective(monitor, uses_class_weights)


def jackknife(
    fitted: FitResult, encoded: EncodedDataset, objective: Objective
) -> tuple[float, np.ndarray]:
    """Return a trial's score on the dev rows, and a pseudo-value for each block of them.

    The standard error of the pseudo-values' mean is that of the score, whatever the metric.
    """
    rows = encoded.rows["dev"]
    labels = encoded.labels[rows]
    weights = encoded.weights[rows]
    costs = fitted.classifier.costs
    if objective.uses_class_weights:
        weights = weights * fitted.experiment.class_weights[labels]

    # The rows of a group depend on each other, so they are left out together.
    groups = rows if encoded.groups is None else encoded.groups[rows]
    _, group_numbers = np.unique(groups, return_inverse=True)
    blocks = group_numbers % N_BLOCKS

    score = _score(objective.monitor, fitted.held_out, labels, weights, costs)
    scores_without = np.full(N_BLOCKS, score)
    if blocks.any():  # leaving out the only block would leave no rows
        for block in range(N_BLOCKS):
            kept = blocks != block
            scores_without[block] = _score(
                objective.monitor, fitted.held_out[kept], labels[kept], weights[kept], costs
            )
    return score, N_BLOCKS * score - (N_BLOCKS - 1) * scores_without


def _score(
    monitor: str,
    log_probabilities: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    costs: np.ndarray | None,
) -> float:
    """Return the metric on these rows, with its sign such that higher is better."""
    if monitor == "loss":
        return -metrics.mean_loss(log_probabilities, labels, weights)
    if monitor == "roc_auc":
        if labels.min() == labels.max():  # there is no pair to rank
            return 0.5
        return metrics.roc_auc(log_probabilities, labels, weights)
    is_right = metrics.decide(log_probabilities, costs) == labels
    if monitor == "cost" and costs is not None:
        return -float(np.average(~is_right * costs[labels], weights=weights))
    if monitor == "balanced_accuracy":  # each class gets the same total weight
        weights = weights / np.bincount(labels, weights)[labels]
    return float(np.average(is_right, weights=weights))
