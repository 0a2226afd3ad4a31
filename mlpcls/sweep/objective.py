"""What a sweep ranks its variants by. A merit is that figure, signed so that higher is better."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mlpcls import metrics
from mlpcls.config.schema import Config
from mlpcls.training.fit import FitResult


@dataclass(frozen=True)
class Criterion:
    monitor: str  # a value of the config's `monitor`, or "cost"
    uses_class_weights: bool = False

    @property
    def name(self) -> str:
        names = {"balanced_accuracy": "balanced accuracy", "roc_auc": "ROC AUC", "cost": "cost per row"}
        name = names.get(self.monitor, self.monitor)
        return f"weighted {name}" if self.uses_class_weights else name

    @property
    def sign(self) -> int:
        """Turns a merit into the figure that people know."""
        return -1 if self.monitor in ("loss", "cost") else 1


def common_criterion(variants: Sequence[Config]) -> Criterion:
    """What all the variants aim at, or plain accuracy where their aims differ."""
    first = variants[0]
    aims = [(each.monitor, each.class_weight, each.costs) for each in variants]
    if any(aim != aims[0] for aim in aims):
        return Criterion("accuracy")
    if first.monitor == "accuracy" and first.costs is not None:
        return Criterion("cost")
    return Criterion(first.monitor, first.monitor in ("accuracy", "loss") and first.class_weight is not None)


def row_merits(fitted: FitResult, labels: np.ndarray, criterion: Criterion) -> np.ndarray:
    """A value for each dev row. Their mean is the merit, and their spread says how much of it is the rows' luck."""
    if criterion.monitor == "roc_auc":
        return _shares_of_roc_auc(fitted.held_out, labels)
    hits = fitted.classifier.decide(fitted.held_out) == labels
    if criterion.monitor == "cost":
        assert fitted.classifier.costs is not None
        return np.where(hits, 0.0, -fitted.classifier.costs[labels])
    class_weights = fitted.experiment.class_weights
    if not criterion.uses_class_weights:
        class_weights = np.ones_like(class_weights)
    weights = metrics.monitor_weights(criterion.monitor, labels, class_weights) * len(labels)
    return weights * (fitted.held_out[np.arange(len(labels)), labels] if criterion.monitor == "loss" else hits)


def _shares_of_roc_auc(log_probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """After DeLong: each row moves the area by how often it lies on the right side of the other side's rows."""
    present = np.unique(labels)
    if len(present) < 2:
        return np.full(len(labels), 0.5)
    ranked_classes = [1] if log_probabilities.shape[1] == 2 else present.tolist()
    total = np.zeros(len(labels))
    for c in ranked_classes:
        ranking = metrics.ranking_for(log_probabilities, c)
        is_own = labels == c
        rightness = np.empty(len(labels))
        rightness[is_own] = _share_below(ranking[is_own], ranking[~is_own])
        rightness[~is_own] = 1 - _share_below(ranking[~is_own], ranking[is_own])
        area = rightness[is_own].mean()
        total += area + (rightness - area) / np.where(is_own, is_own.mean(), 1 - is_own.mean())
    return total / len(ranked_classes)


def _share_below(values: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Ties count half."""
    others = np.sort(others)
    return (np.searchsorted(others, values, "left") + np.searchsorted(others, values, "right")) / (2 * len(others))
