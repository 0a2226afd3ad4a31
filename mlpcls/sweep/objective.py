"""The metric that a sweep ranks its variants by, and each trial's score on it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mlpcls import metrics
from mlpcls.config.schema import Config
from mlpcls.training.fit import FitResult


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


def row_scores(fitted: FitResult, labels: np.ndarray, objective: Objective) -> np.ndarray:
    """A value for each dev row. Their mean is the trial's score, and their variance gives its standard error."""
    if objective.monitor == "roc_auc":
        return delong_components(fitted.held_out, labels)
    hits = fitted.classifier.decide(fitted.held_out) == labels
    if objective.monitor == "cost":
        assert fitted.classifier.costs is not None
        return np.where(hits, 0.0, -fitted.classifier.costs[labels])
    class_weights = fitted.experiment.class_weights
    if not objective.uses_class_weights:
        class_weights = np.ones_like(class_weights)
    weights = metrics.monitor_weights(objective.monitor, labels, class_weights) * len(labels)
    return weights * (fitted.held_out[np.arange(len(labels)), labels] if objective.monitor == "loss" else hits)


def delong_components(log_probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each row's influence on ROC AUC: how often it is ranked correctly against the rows of the other side."""
    present = np.unique(labels)
    if len(present) < 2:
        return np.full(len(labels), 0.5)
    ranked_classes = [1] if log_probabilities.shape[1] == 2 else present.tolist()
    total = np.zeros(len(labels))
    for c in ranked_classes:
        values = metrics.ranking_for(log_probabilities, c)
        positive = labels == c
        correct = np.empty(len(labels))
        correct[positive] = _share_below(values[positive], values[~positive])
        correct[~positive] = 1 - _share_below(values[~positive], values[positive])
        area = correct[positive].mean()
        total += area + (correct - area) / np.where(positive, positive.mean(), 1 - positive.mean())
    return total / len(ranked_classes)


def _share_below(values: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Ties count half."""
    others = np.sort(others)
    return (np.searchsorted(others, values, "left") + np.searchsorted(others, values, "right")) / (2 * len(others))
