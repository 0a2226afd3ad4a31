"""How good each member is on its dev rows, epoch by epoch."""

from collections.abc import Sequence

import numpy as np

from mlpcls import metrics


class DevScorer:
    def __init__(self, monitor: str, labels: Sequence[np.ndarray], class_weights: np.ndarray) -> None:
        """`labels` has each member's dev labels. Logits come padded to the longest."""
        self.monitor = monitor
        self.labels = labels
        self.sizes = np.array([len(own) for own in labels])
        self.padded_labels = self._padded(labels)
        plain = self._shares("loss", np.ones_like(class_weights))
        self.loss_shares = np.stack([plain, self._shares("loss", class_weights)])
        self.hit_shares = np.stack([plain, self._shares(monitor, class_weights)])

    def __call__(self, logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From `[K, outputs, n]`, two arrays `[K, 2]`: the plain loss and accuracy, and the standing.

        A standing is the monitored score, and then the dev loss that breaks its ties.
        """
        losses, hits = metrics.losses_and_hits(logits, self.padded_labels)
        loss, weighted_loss = np.vecdot(losses, self.loss_shares)
        # Rounded, so that equal counts of hits tie whatever the order of the sum.
        accuracy, monitored = np.vecdot(hits, self.hit_shares).round(12)
        if self.monitor == "loss":
            monitored = -weighted_loss
        elif self.monitor == "roc_auc":
            monitored = [_roc_auc(own, labels) for own, labels in zip(logits, self.labels, strict=True)]
        return np.array([loss, accuracy]).T, np.array([monitored, weighted_loss]).T

    def of_other_folds(self, standings: np.ndarray, n_folds: int) -> np.ndarray:
        """For each member, the standing of its experiment's other folds together. Its own rows have no part in it."""
        weighed = (standings * self.sizes[:, None]).reshape(-1, n_folds, 2)
        return ((1 - np.eye(n_folds)) @ weighed).reshape(-1, 2).round(8)

    def _shares(self, monitor: str, class_weights: np.ndarray) -> np.ndarray:
        """Each dev row's share in its member's mean, which is 0 on padding."""
        return self._padded([metrics.monitor_weights(monitor, own, class_weights) for own in self.labels])

    def _padded(self, rows: Sequence[np.ndarray]) -> np.ndarray:
        return np.stack([np.pad(own, (0, self.sizes.max() - len(own))) for own in rows])


def beats(standings: np.ndarray, best: np.ndarray) -> np.ndarray:
    ties = standings[:, 0] == best[:, 0]
    return np.where(ties, standings[:, 1] < best[:, 1], standings[:, 0] > best[:, 0])


def _roc_auc(logits: np.ndarray, labels: np.ndarray) -> float:
    """A fold with one class has nothing to rank, so there the dev loss decides."""
    if len(np.unique(labels)) < 2:
        return 0.5
    return round(metrics.roc_auc(metrics.log_softmax(logits[:, : len(labels)].T.astype(float)), labels), 12)
