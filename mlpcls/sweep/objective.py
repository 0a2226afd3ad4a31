"""The metric that a sweep ranks its variants by, and each trial's score on it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mlpcls import metrics
from mlpcls.config.schema import Config
from mlpcls.training.encoded_dataset import EncodedDataset
from mlpcls.training.fit import FitResult

N_BLOCKS = 20  # of dev rows, that the jackknife leaves out in turn


@dataclass(frozen=True)
class Objective:
    monitor: str  # a value of the config's `monitor`, or "cost"
    uses_class_weights: bool = False

    @property
    def name(self) -> str:
        names = {"balanced_accuracy": "balanced accuracy", "roc_auc": "ROC AUC", "cost": "cost per row"}
        name = names.get(self.monitor, self.monitor)
        return f"weighted {name}" if self.uses_class_weights else name

    @property
    def sign(self) -> int:
        """A score is the metric times this, so that higher is better."""
        return -1 if self.monitor in ("loss", "cost") else 1


def common_objective(variants: Sequence[Config]) -> Objective:
    """What all the variants optimise, or plain accuracy where they differ."""
    first = variants[0]
    aims = [(each.monitor, each.class_weight, each.costs) for each in variants]
    if any(aim != aims[0] for aim in aims):
        return Objective("accuracy")
    if first.monitor == "accuracy" and first.costs is not None:
        return Objective("cost")
    return Objective(first.monitor, first.monitor in ("accuracy", "loss") and first.class_weight is not None)


def jackknife(fitted: FitResult, encoded: EncodedDataset, objective: Objective) -> tuple[float, np.ndarray]:
    """A trial's score, and a pseudo-value for each block of dev rows. They give its standard error, as a mean's."""
    rows = encoded.rows["dev"]
    labels, weights = encoded.labels[rows], encoded.weights[rows]
    if objective.uses_class_weights:
        weights = weights * fitted.experiment.class_weights[labels]
    blocks = np.unique(rows if encoded.groups is None else encoded.groups[rows], return_inverse=True)[1] % N_BLOCKS

    def score(kept: np.ndarray) -> float:
        return _score(objective.monitor, fitted.held_out[kept], labels[kept], weights[kept], fitted.classifier.costs)

    whole = score(blocks >= 0)
    without = np.array([score(blocks != block) if blocks.any() else whole for block in range(N_BLOCKS)])
    return whole, N_BLOCKS * whole - (N_BLOCKS - 1) * without


def _score(
    monitor: str, log_probabilities: np.ndarray, labels: np.ndarray, weights: np.ndarray, costs: np.ndarray | None
) -> float:
    if monitor == "loss":
        return -metrics.mean_loss(log_probabilities, labels, weights)
    if monitor == "roc_auc":
        return metrics.roc_auc(log_probabilities, labels, weights) if np.ptp(labels) else 0.5
    is_right = metrics.decide(log_probabilities, costs) == labels
    if monitor == "cost" and costs is not None:
        return -float(np.average(~is_right * costs[labels], weights=weights))
    if monitor == "balanced_accuracy":
        weights = weights / np.bincount(labels, weights)[labels]
    return float(np.average(is_right, weights=weights))
