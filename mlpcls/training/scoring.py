"""How good each member is on its dev rows, epoch by epoch."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mlpcls import metrics


class Scores(NamedTuple):
    """Without any rows, the loss and the accuracy are NaN."""

    loss: float
    accuracy: float
    rank: tuple[float, float] | None = (
        None  # of dev rows: the monitored score, then minus the loss. Higher is better.
    )

    @property
    def is_finite(self) -> bool:
        return self.rank is None or math.isfinite(self.loss)


class DevScorer:
    """Scores several members in one pass, since a sweep may have hundreds."""

    def __init__(
        self,
        monitor: str,
        labels: Sequence[np.ndarray],
        weights: Sequence[np.ndarray],
        class_weights: np.ndarray,
    ) -> None:
        """`labels` and `weights` are those of each member's dev rows."""
        self.monitor = monitor
        self.rows = list(zip(labels, weights, strict=True))
        self.n_rows = max(map(len, labels))
        self.padded_labels = self._padded(labels)
        plain = self._row_shares("loss", np.ones_like(class_weights))
        self.loss_shares = np.stack([plain, self._row_shares("loss", class_weights)])
        self.hit_shares = np.stack([plain, self._row_shares(monitor, class_weights)])

    def __call__(self, logits: np.ndarray) -> list[Scores]:
        """From `[members, outputs, rows]`, padded to the most rows."""
        if not self.n_rows:
            return [Scores(math.nan, math.nan)] * len(logits)
        losses, hits = metrics.losses_and_hits(logits, self.padded_labels)
        loss, weighted_loss = np.vecdot(losses, self.loss_shares)
        # Rounded, so that equal counts of hits tie whatever the order of the sum.
        accuracy, monitored = np.vecdot(hits, self.hit_shares).round(12)
        if self.monitor == "loss":
            monitored = -weighted_loss
        elif self.monitor == "roc_auc":
            monitored = np.array(
                [_roc_auc(own, *rows) for own, rows in zip(logits, self.rows, strict=True)]
            )
        ranks = zip(monitored.tolist(), (-weighted_loss).tolist(), strict=True)
        return list(map(Scores, loss.tolist(), accuracy.tolist(), ranks))

    def _row_shares(self, monitor: str, class_weights: np.ndarray) -> np.ndarray:
        """Each dev row's share in its member's mean, which is 0 on padding."""
        shares = []
        for labels, weights in self.rows:
            is_balanced = monitor == "balanced_accuracy"
            own = (
                weights / np.bincount(labels, weights)[labels]
                if is_balanced
                else weights * class_weights[labels]
            )
            shares.append(np.nan_to_num(own) / np.nansum(own))
        return self._padded(shares)

    def _padded(self, rows: Sequence[np.ndarray]) -> np.ndarray:
        return np.stack([np.pad(own, (0, self.n_rows - len(own))) for own in rows])


def _roc_auc(logits: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> float:
    """A fold with one class has nothing to rank, so there the dev loss decides."""
    if len(np.unique(labels)) < 2:
        return 0.5
    return round(
        metrics.roc_auc(
            metrics.log_softmax(logits[:, : len(labels)].T.astype(float)), labels, weights
        ),
        12,
    )
