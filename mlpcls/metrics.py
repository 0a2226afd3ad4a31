"""Scores. They start from logits or log-probabilities, so no probability is ever rounded to 0 before its log."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

Score = dict[str, Any]


def losses_and_hits(logits: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's loss and whether it is right, from logits `[K, outputs, n]` and labels `[K, n]`."""
    if logits.shape[1] == 1:
        z = logits[:, 0]
        against = np.where(labels, -z, z)
        return np.maximum(against, 0) + np.log1p(np.exp(-np.abs(z))), (z > 0) == labels
    shifted = logits - logits.max(axis=1, keepdims=True)
    own = np.take_along_axis(shifted, labels[:, None], axis=1)[:, 0]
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


def score(log_probabilities: np.ndarray, labels: np.ndarray, classes: Sequence[str]) -> Score:
    n, n_classes = log_probabilities.shape
    cells = labels.astype(np.int64) * n_classes + log_probabilities.argmax(axis=1)
    confusion = np.bincount(cells, minlength=n_classes**2).reshape(n_classes, n_classes)
    hits = confusion.diagonal()
    support = confusion.sum(axis=1)
    predicted = confusion.sum(axis=0)
    precision = hits / np.maximum(predicted, 1)
    recall = hits / np.maximum(support, 1)
    f1 = 2 * hits / np.maximum(support + predicted, 1)
    return {
        "rows": n,
        "accuracy": float(hits.sum() / n),
        "loss": mean_loss(log_probabilities, labels),
        "balanced_accuracy": float(recall[support > 0].mean()),
        "macro_f1": float(f1[support + predicted > 0].mean()),
        "roc_auc": roc_auc(log_probabilities, labels) if support.all() else None,
        "accuracy_interval": wilson_interval(int(hits.sum()), n),
        "per_class": {
            name: {"precision": float(precision[c]), "recall": float(recall[c]), "f1": float(f1[c]), "rows": int(rows)}
            for c, (name, rows) in enumerate(zip(classes, support, strict=True))
        },
        "classes": list(classes),
        "confusion": confusion.tolist(),
    }


def wilson_interval(hits: int, n: int) -> list[float]:
    """The 95% interval, which unlike the normal one stays honest at 100% and on few rows."""
    z = 1.959964
    centre = (hits + z * z / 2) / (n + z * z)
    half = z * math.sqrt(hits * (n - hits) / n + z * z / 4) / (n + z * z)
    return [max(0.0, centre - half) if hits else 0.0, min(1.0, centre + half) if hits < n else 1.0]


def roc_auc(log_probabilities: np.ndarray, labels: np.ndarray) -> float:
    """The chance that a class's row outranks another row; the mean over classes where there are more than two."""
    if log_probabilities.shape[1] == 2:
        rankings = {1: log_probabilities[:, 1] - log_probabilities[:, 0]}
    else:
        rankings = dict(enumerate(log_probabilities.T))
    areas = []
    for c, ranking in rankings.items():
        if not (labels == c).any():
            continue
        own, others = np.sort(ranking[labels == c]), np.sort(ranking[labels != c])
        beaten = np.searchsorted(others, own, "left") + np.searchsorted(others, own, "right")  # ties count half
        areas.append(beaten.mean() / 2 / len(others))
    return float(np.mean(areas))
