"""A run's scores in each epoch. They weigh the rows, and rank the dev scores by `monitor`.

The loss is plain cross-entropy, without label smoothing or class weights, so that the train and
dev curves compare.
"""

from collections.abc import Sequence

import numpy as np

from mlpcls import metrics
from mlpcls.training.epoch_log import NO_SCORE, Score
from mlpcls.training.job import Job, Member

N_DECIMALS = 12  # so that equal counts of hits tie, whatever the order of the sum


def score_rows(logits: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> Score:
    """The weighted loss and accuracy of logits `[rows, outputs]`."""
    losses, hits = metrics.losses_and_hits(logits.T[None], labels[None])
    total = weights.sum()
    return Score(float(losses[0] @ weights / total), float(hits[0] @ weights / total))


class DevScorer:
    """Scores several members on their dev rows in one pass, since a sweep may have hundreds."""

    def __init__(self, job: Job, members: Sequence[Member]) -> None:
        self.monitor = job.config.monitor
        self.labels = [job.labels[member.dev_rows] for member in members]
        self.weights = [job.row_weights[member.dev_rows] for member in members]
        self.n_rows = max(map(len, self.labels))
        self.padded_labels = self._padded(self.labels)

        plain = self._row_shares(np.ones_like(job.class_weights))
        by_class_weights = self._row_shares(job.class_weights)
        monitored = by_class_weights
        if self.monitor == "balanced_accuracy":
            monitored = self._row_shares(class_weights=None)
        self.loss_shares = np.stack([plain, by_class_weights])
        self.hit_shares = np.stack([plain, monitored])

    def __call__(self, logits: np.ndarray) -> list[Score]:
        """Each member's score, from logits `[members, outputs, rows]` that are padded alike."""
        if not self.n_rows:
            return [NO_SCORE] * len(logits)
        losses, hits = metrics.losses_and_hits(logits, self.padded_labels)
        loss, weighted_loss = np.vecdot(losses, self.loss_shares)
        accuracy, monitored = np.vecdot(hits, self.hit_shares).round(N_DECIMALS)
        if self.monitor == "loss":
            monitored = -weighted_loss
        elif self.monitor == "roc_auc":
            monitored = np.array(list(map(_roc_auc, logits, self.labels, self.weights)))
        ranks = zip(monitored.tolist(), (-weighted_loss).tolist(), strict=True)
        return list(map(Score, loss.tolist(), accuracy.tolist(), ranks))

    def _row_shares(self, class_weights: np.ndarray | None) -> np.ndarray:
        """Each dev row's share in its member's mean, which is 0 on padding.

        Without `class_weights`, each class gets the same share.
        """
        shares = []
        for labels, row_weights in zip(self.labels, self.weights, strict=True):
            if class_weights is None:
                weights = row_weights / np.bincount(labels, row_weights)[labels]
            else:
                weights = row_weights * class_weights[labels]
            shares.append(np.nan_to_num(weights) / np.nansum(weights))
        return self._padded(shares)

    def _padded(self, arrays: Sequence[np.ndarray]) -> np.ndarray:
        return np.stack([np.pad(array, (0, self.n_rows - len(array))) for array in arrays])


def _roc_auc(logits: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> float:
    """One member's ROC AUC. A fold with one class has nothing to rank, so it gets 0.5."""
    if len(np.unique(labels)) < 2:
        return 0.5
    log_probabilities = metrics.log_softmax(logits[:, : len(labels)].T.astype(float))
    return round(metrics.roc_auc(log_probabilities, labels, weights), N_DECIMALS)
