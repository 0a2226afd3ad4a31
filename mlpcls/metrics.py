"""Scores. They start from logits or log-probabilities, so no probability is ever rounded to 0 before its log."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

Score = dict[str, Any]
Threshold = dict[str, Any]
Z = 1.959964  # of a 95% interval
RARE = 0.25  # a class is rare if it has less than this share of the largest class's rows
COSTS = (
    0.2,
    0.5,
    1,
    2,
    3,
    5,
    10,
    20,
    50,
    100,
    200,
    500,
    1000,
)  # of a false negative; a false positive costs 1
ENOUGH_RECALL = (
    0.97  # lower thresholds than the one that reaches this add little but false positives
)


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
        return (
            (self.train_loss, self.dev_loss)
            if metric == "loss"
            else (self.train_accuracy, self.dev_accuracy)
        )


def losses_and_hits(logits: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's loss and whether it is right, from logits `[K, outputs, n]` and labels `[K, n]`."""
    if logits.shape[1] == 1:
        z = logits[:, 0]
        return np.maximum(np.where(labels, -z, z), 0) + np.log1p(np.exp(-np.abs(z))), (
            z > 0
        ) == labels
    shifted = logits - logits.max(axis=1, keepdims=True)
    own = shifted[np.arange(len(labels))[:, None], labels, np.arange(labels.shape[1])]
    return np.log(np.exp(shifted).sum(axis=1)) - own, logits.argmax(axis=1) == labels


def log_softmax(logits: np.ndarray) -> np.ndarray:
    """Log-probabilities over the last axis. A lone logit is the second class's."""
    if logits.shape[-1] == 1:
        return -np.logaddexp(0, np.concatenate([logits, -logits], axis=-1))
    shifted = logits - logits.max(axis=-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


def log_mixture(log_probabilities: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The log of a weighted mean of probabilities `[models, rows, classes]`."""
    top = log_probabilities.max(axis=0)
    return top + np.log(np.einsum("m,mrc->rc", shares, np.exp(log_probabilities - top)))


def mean_loss(
    log_probabilities: np.ndarray, labels: np.ndarray, weights: np.ndarray | None = None
) -> float:
    return abs(
        float(
            np.average(
                log_probabilities[np.arange(len(labels)), labels].astype(float), weights=weights
            )
        )
    )


def decide(log_probabilities: np.ndarray, costs: np.ndarray | None) -> np.ndarray:
    """Each row's predicted class: that with the largest cost × probability."""
    return (log_probabilities if costs is None else log_probabilities + np.log(costs)).argmax(
        axis=-1
    )


def score(
    log_probabilities: np.ndarray,
    labels: np.ndarray,
    classes: Sequence[str],
    costs: np.ndarray | None = None,
    sizes: np.ndarray | None = None,
    weights: np.ndarray | None = None,
    groups: np.ndarray | None = None,
) -> Score:
    """`sizes` are training's rows of each class. Without them, the scored rows say which classes are large or rare.

    `classes` may end with labels that the model never saw. Their rows are errors, and have no part in the loss.
    """
    n_known = log_probabilities.shape[1]
    predictions = decide(log_probabilities, costs)
    weights = np.ones(len(labels)) if weights is None else weights / min(weights.mean(), 1)
    cells = labels.astype(np.int64) * len(classes) + predictions
    confusion = np.bincount(cells, weights, len(classes) ** 2).reshape(len(classes), len(classes))
    sizes = confusion.sum(axis=1)[:n_known] if sizes is None else sizes
    is_known, is_right = labels < n_known, predictions == labels
    has_every_class = confusion[:n_known].any(axis=1).all()

    def interval(rows: np.ndarray) -> list[float] | None:
        return share_interval(
            is_right[rows], weights[rows], None if groups is None else groups[rows]
        )

    rare = np.flatnonzero(sizes < RARE * sizes.max())
    is_rare, is_flagged = np.isin(labels, rare), np.isin(predictions, rare)
    of_rare = {
        "recall": float(weights @ (is_right & is_rare) / (weights @ is_rare or 1)),
        "recall_interval": interval(is_rare),
        "precision": float(weights @ (is_right & is_rare) / (weights @ is_flagged or 1)),
        "precision_interval": interval(is_flagged),
        "average_precision": average_precision(log_probabilities, labels, rare, weights),
    }
    sought = np.array([rarer_class(sizes)]) if n_known == 2 else np.arange(n_known)
    return score_confusion(confusion, classes, costs, sizes) | {
        "rows": len(labels),
        "accuracy_interval": interval(np.arange(len(labels))),
        "recall_interval": interval(np.isin(labels, sought) if n_known == 2 else is_rare),
        "rare": of_rare if len(rare) else None,
        "loss": mean_loss(log_probabilities[is_known], labels[is_known], weights[is_known])
        if is_known.any()
        else None,
        "roc_auc": roc_auc(log_probabilities, labels, weights) if has_every_class else None,
        "average_precision": average_precision(log_probabilities, labels, sought, weights),
    }


def score_confusion(
    confusion: np.ndarray, classes: Sequence[str], costs: np.ndarray | None, sizes: np.ndarray
) -> Score:
    """The part of a score that needs no probabilities."""
    total = confusion.sum()
    hits = confusion.diagonal()
    support = confusion.sum(axis=1)
    predicted = confusion.sum(axis=0)
    precision = hits / np.where(predicted, predicted, 1)
    recall = hits / np.where(support, support, 1)
    f1 = 2 * hits / np.where(hits, support + predicted, 1)
    error_costs = np.ones(len(classes))
    error_costs[: len(sizes)] = 1 if costs is None else costs
    return {
        "rows": int(total),
        "accuracy": float(hits.sum() / total),
        "majority_accuracy": float(support[sizes.argmax()] / total),
        "majority_class": classes[int(sizes.argmax())],
        "rare_classes": [classes[c] for c in np.flatnonzero(sizes < RARE * sizes.max()).tolist()],
        "cost": float((support - hits) @ error_costs / total),
        "costs": None if costs is None else dict(zip(classes, costs.tolist(), strict=False)),
        "balanced_accuracy": float(recall[support > 0].mean()),
        "macro_f1": float(f1[support + predicted > 0].mean()),
        "per_class": {
            name: {
                "precision": float(precision[c]),
                "recall": float(recall[c]),
                "f1": float(f1[c]),
                "rows": round(n),
            }
            for c, (name, n) in enumerate(zip(classes, support, strict=True))
        },
        "classes": list(classes),
        "confusion": confusion.round().astype(int).tolist(),
    }


def rarer_class(sizes: np.ndarray) -> int:
    """Of two classes, the one that people look for: the smaller, or else the second."""
    return int(sizes[1] <= sizes[0])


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
    rarer = rarer_class(np.bincount(labels, minlength=2) if sizes is None else sizes)
    is_wanted = labels == rarer
    if not is_wanted.any():
        return []
    weights = (
        np.ones(len(labels)) if weights is None else weights / min(weights.mean(), 1)
    )  # as `score` does
    found: list[Threshold] = []
    for cost in COSTS:
        is_flagged = decide(log_probabilities, np.where(np.arange(2) == rarer, cost, 1)) == rarer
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


def average_precision(
    log_probabilities: np.ndarray, labels: np.ndarray, wanted: np.ndarray, weights: np.ndarray
) -> float | None:
    """The mean over the wanted classes that have rows, of the area under the precision-recall curve."""
    areas = []
    for c in np.intersect1d(wanted, labels):
        positives, negatives = _weights_by_rank(log_probabilities, labels, c, weights)
        areas.append(
            np.average(positives.cumsum() / (positives + negatives).cumsum(), weights=positives)
        )
    return float(np.mean(areas)) if areas else None


def share_interval(
    hits: np.ndarray, weights: np.ndarray, groups: np.ndarray | None, z: float = Z
) -> list[float] | None:
    """Wilson's interval for a weighted mean of hits, at the number of independent rows that would vary as much."""
    if not len(hits):
        return None
    shares = weights / weights.sum()
    mean = float(np.average(hits, weights=weights))
    n = 1 / (shares @ shares)  # Kish's effective sample size
    if groups is not None:
        group_shares = np.bincount(groups, shares)
        errors = np.bincount(groups, shares * (hits - mean))
        n_groups = 1 / (group_shares @ group_shares)
        # By the cluster-robust variance, which says nothing if all groups score alike.
        n_by_variance = mean * (1 - mean) * (1 - 1 / n_groups) / max(float(errors @ errors), 1e-30)
        n = np.clip(n_by_variance, n_groups, n)
    return wilson_interval(mean * float(n), float(n), z)


def row_costs(
    log_probabilities: np.ndarray, labels: np.ndarray, costs: np.ndarray | None
) -> np.ndarray:
    """0 where the prediction is right. Without costs, and for a label that the model never saw, an error costs 1."""
    is_wrong = decide(log_probabilities, costs) != labels
    return is_wrong * (1.0 if costs is None else np.append(costs, 1)[labels.clip(max=len(costs))])


def paired_p_value(
    differences: np.ndarray, weights: np.ndarray | None, groups: np.ndarray | None
) -> float:
    """McNemar's test with continuity correction, from the differences of two models' row costs. A group counts once."""
    differences = differences if weights is None else differences * weights
    differences = differences if groups is None else np.bincount(groups, differences)
    if not len(sizes := np.abs(differences[differences != 0])):
        return 1.0
    return math.erfc(max(abs(differences.sum()) - sizes.min(), 0) / math.sqrt(2 * sizes @ sizes))


def wilson_interval(hits: float, n: float, z: float = Z) -> list[float]:
    """By default the 95% interval. Unlike the normal one, it is still right at 100% and on few rows."""
    centre = (hits + z * z / 2) / (n + z * z)
    half = z * math.sqrt(hits * (n - hits) / n + z * z / 4) / (n + z * z)
    return [max(0.0, centre - half) if hits else 0.0, min(1.0, centre + half) if hits < n else 1.0]


def roc_auc(
    log_probabilities: np.ndarray, labels: np.ndarray, weights: np.ndarray | None = None
) -> float:
    """The probability that a positive row outranks a negative one. With more classes, the one-vs-rest mean."""
    wanted = [1] if log_probabilities.shape[1] == 2 else range(log_probabilities.shape[1])
    areas = []
    for c in np.intersect1d(wanted, labels):
        positives, negatives = _weights_by_rank(log_probabilities, labels, c, weights)
        above = positives.cumsum() - positives / 2  # ties count half
        areas.append(np.average(above, weights=negatives) / positives.sum())
    return float(np.mean(areas))


def _weights_by_rank(
    log_probabilities: np.ndarray, labels: np.ndarray, c: int, weights: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """At each distinct score for class `c`, from the highest down: the weight of its rows, and of the others."""
    ranks = np.unique(-ranking_for(log_probabilities, c), return_inverse=True)[1]
    positives, negatives = (
        np.bincount(2 * ranks + (labels != c), weights, 2 * ranks.max() + 2).reshape(-1, 2).T
    )
    return positives, negatives


def ranking_for(log_probabilities: np.ndarray, c: int) -> np.ndarray:
    """What orders the rows by class `c`. Of two classes the odds, which differ where a probability has rounded to 1."""
    if log_probabilities.shape[1] == 2:
        return log_probabilities[:, c] - log_probabilities[:, 1 - c]
    return log_probabilities[:, c]
