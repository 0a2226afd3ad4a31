"""Scores. They start from logits or log-probabilities, so no probability is ever rounded to 0 before its log."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

Score = dict[str, Any]
RARE = 0.25  # a class is rare if it has less than this share of the largest class's rows


@dataclass(frozen=True)
class History:
    """The learning curves: a value for each epoch. Without dev rows, the dev values are NaN."""

    train_loss: np.ndarray
    train_accuracy: np.ndarray
    dev_loss: np.ndarray
    dev_accuracy: np.ndarray

    def __len__(self) -> int:
        return len(self.train_loss)

    @classmethod
    def from_array(cls, stored: np.ndarray) -> "History":
        return cls(*stored.T)

    def to_array(self) -> np.ndarray:
        """`[epochs, 4]`, as files hold it."""
        return np.stack(list(vars(self).values()), axis=1)

    def to_dict(self) -> dict[str, list[float]]:
        """The columns of `history.csv`."""
        curves = {name: curve.tolist() for name, curve in vars(self).items()}
        return {"epoch": list(range(1, len(self) + 1)), **curves}

    def curves(self, metric: str) -> tuple[np.ndarray, np.ndarray]:
        """Train's and dev's, of "loss" or "accuracy"."""
        return (self.train_loss, self.dev_loss) if metric == "loss" else (self.train_accuracy, self.dev_accuracy)


def losses_and_hits(logits: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's loss and whether it is right, from logits `[K, outputs, n]` and labels `[K, n]`."""
    if logits.shape[1] == 1:
        z = logits[:, 0]
        return np.maximum(np.where(labels, -z, z), 0) + np.log1p(np.exp(-np.abs(z))), (z > 0) == labels
    shifted = logits - logits.max(axis=1, keepdims=True)
    own = shifted[np.arange(len(labels))[:, None], labels, np.arange(labels.shape[1])]
    return np.log(np.exp(shifted).sum(axis=1)) - own, logits.argmax(axis=1) == labels


def log_softmax(logits: np.ndarray) -> np.ndarray:
    """Log-probabilities over the last axis. A lone logit is the second class's."""
    if logits.shape[-1] == 1:
        logits = np.concatenate([np.zeros_like(logits), logits], axis=-1)
    shifted = logits - logits.max(axis=-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


def log_mixture(log_probabilities: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The log of a weighted mean of probabilities `[models, rows, classes]`."""
    top = log_probabilities.max(axis=0)
    return top + np.log(np.einsum("m,mrc->rc", shares, np.exp(log_probabilities - top)))


def mean_loss(log_probabilities: np.ndarray, labels: np.ndarray) -> float:
    return abs(float(log_probabilities[np.arange(len(labels)), labels].mean(dtype=np.float64)))


def monitor_weights(monitor: str, labels: np.ndarray, class_weights: np.ndarray) -> np.ndarray:
    """Each dev row's share in the monitored score."""
    weights = 1 / np.bincount(labels)[labels] if monitor == "balanced_accuracy" else class_weights[labels]
    return weights / weights.sum()


def decide(log_probabilities: np.ndarray, costs: np.ndarray | None) -> np.ndarray:
    """Each row's predicted class: that with the largest cost × probability."""
    return (log_probabilities if costs is None else log_probabilities + np.log(costs)).argmax(axis=-1)


def score(
    log_probabilities: np.ndarray,
    labels: np.ndarray,
    classes: Sequence[str],
    costs: np.ndarray | None = None,
    sizes: np.ndarray | None = None,
) -> Score:
    """`sizes` are training's rows of each class. Without them, the scored rows say which classes are large or rare."""
    cells = labels.astype(np.int64) * len(classes) + decide(log_probabilities, costs)
    confusion = np.bincount(cells, minlength=len(classes) ** 2).reshape(len(classes), len(classes))
    support = confusion.sum(axis=1)
    sizes = support if sizes is None else sizes
    return {
        **score_confusion(confusion, classes, costs, sizes),
        "loss": mean_loss(log_probabilities, labels),
        "roc_auc": roc_auc(log_probabilities, labels) if support.all() else None,
        "average_precision": average_precision(log_probabilities, labels, sizes),
    }


def score_confusion(
    confusion: np.ndarray, classes: Sequence[str], costs: np.ndarray | None, sizes: np.ndarray
) -> Score:
    """The part of a score that needs no probabilities."""
    n_rows = int(confusion.sum())
    hits = confusion.diagonal()
    support = confusion.sum(axis=1)
    predicted = confusion.sum(axis=0)
    precision = hits / np.maximum(predicted, 1)
    recall = hits / np.maximum(support, 1)
    f1 = 2 * hits / np.maximum(support + predicted, 1)
    return {
        "rows": n_rows,
        "accuracy": float(hits.sum() / n_rows),
        "accuracy_interval": wilson_interval(int(hits.sum()), n_rows),
        "majority_accuracy": float(support[sizes.argmax()] / n_rows),
        "majority_class": classes[int(sizes.argmax())],
        "rare_classes": [name for name, size in zip(classes, sizes, strict=True) if size < RARE * sizes.max()],
        "cost": float(((support - hits) * (1 if costs is None else costs)).sum() / n_rows),
        "costs": None if costs is None else dict(zip(classes, costs.tolist(), strict=True)),
        "balanced_accuracy": float(recall[support > 0].mean()),
        "macro_f1": float(f1[support + predicted > 0].mean()),
        "per_class": {
            name: {"precision": float(precision[c]), "recall": float(recall[c]), "f1": float(f1[c]), "rows": int(rows)}
            for c, (name, rows) in enumerate(zip(classes, support, strict=True))
        },
        "classes": list(classes),
        "confusion": confusion.tolist(),
    }


def rarer_class(sizes: np.ndarray) -> int:
    """Of two classes, the one that people look for: the smaller, or else the second."""
    return int(sizes[1] <= sizes[0])


def average_precision(log_probabilities: np.ndarray, labels: np.ndarray, sizes: np.ndarray) -> float | None:
    """Of the rarer of two classes, or the mean over more. Classes without rows don't count.

    It is the mean, over a class's rows, of the precision at the threshold that just includes that row.
    """
    wanted = [rarer_class(sizes)] if len(sizes) == 2 else range(len(sizes))
    precisions = []
    for c in np.intersect1d(wanted, labels):
        ranking = ranking_for(log_probabilities, c)
        positives = np.sort(ranking[labels == c])
        n_found = len(positives) - np.searchsorted(positives, positives)
        n_flagged = len(ranking) - np.searchsorted(np.sort(ranking), positives)
        precisions.append((n_found / n_flagged).mean())
    return float(np.mean(precisions)) if precisions else None


def wilson_interval(hits: int, n: int, z: float = 1.959964) -> list[float]:
    """By default the 95% interval. Unlike the normal one, it is still right at 100% and on few rows."""
    centre = (hits + z * z / 2) / (n + z * z)
    half = z * math.sqrt(hits * (n - hits) / n + z * z / 4) / (n + z * z)
    return [max(0.0, centre - half) if hits else 0.0, min(1.0, centre + half) if hits < n else 1.0]


def roc_auc(log_probabilities: np.ndarray, labels: np.ndarray) -> float:
    """The probability that a positive row outranks a negative one. With more classes, the one-vs-rest mean."""
    wanted = [1] if log_probabilities.shape[1] == 2 else range(log_probabilities.shape[1])
    areas = []
    for c in np.intersect1d(wanted, labels):
        ranking = ranking_for(log_probabilities, c)
        positives = np.sort(ranking[labels == c])
        negatives = np.sort(ranking[labels != c])
        n_below = sum(np.searchsorted(negatives, positives, side) for side in ("left", "right")) / 2  # ties count half
        areas.append(np.mean(n_below) / len(negatives))
    return float(np.mean(areas))


def ranking_for(log_probabilities: np.ndarray, c: int) -> np.ndarray:
    """What orders the rows by class `c`. Of two classes the odds, which differ where a probability has rounded to 1."""
    if log_probabilities.shape[1] == 2:
        return log_probabilities[:, c] - log_probabilities[:, 1 - c]
    return log_probabilities[:, c]
