"""Dev predictions that are fair to score: each fold's, at the epoch that the other folds prefer.

A member's own best epoch was picked on its dev rows, so its score there is too high.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mlpcls import metrics
from mlpcls.training.job import Job
from mlpcls.training.member_state import MemberLog

N_DECIMALS = 8  # so that equal ranks tie, whatever the order of the sum


@dataclass
class HeldOut:
    logits: np.ndarray  # [members, outputs, dev rows], padded to the most rows
    ranks: np.ndarray  # [members, 2]: the other folds' summed rank at the epoch of those logits
    latest_ranks: np.ndarray  # [members, 2]: each member's own, from its latest epoch

    @classmethod
    def before_training(cls, job: Job) -> "HeldOut":
        n_members = len(job.members)
        n_rows = max(len(member.dev_rows) for member in job.members)
        return cls(
            logits=np.zeros((n_members, job.architecture.n_outputs, n_rows), np.float32),
            ranks=np.full((n_members, 2), -math.inf),
            latest_ranks=np.zeros((n_members, 2)),
        )

    def update(self, job: Job, logs: Sequence[MemberLog], dev_logits: np.ndarray) -> None:
        """After an epoch, keep the logits of each member whose other folds are at their best."""
        epoch = max(log.epoch for log in logs)
        scored = [k for k, log in enumerate(logs) if log.epoch == epoch and not log.diverged]
        for k in scored:
            self.latest_ranks[k] = logs[k].dev_scores[-1].rank
        fold_sizes = np.array([job.row_weights[member.dev_rows].sum() for member in job.members])
        weighted = (self.latest_ranks * fold_sizes[:, None]).reshape(-1, job.n_folds, 2)
        is_other_fold = 1 - np.eye(job.n_folds)
        of_other_folds = (is_other_fold @ weighted).reshape(-1, 2).round(N_DECIMALS)
        for k in scored:
            if tuple(of_other_folds[k]) > tuple(self.ranks[k]):
                self.ranks[k] = of_other_folds[k]
                self.logits[k] = dev_logits[k]

    def log_probabilities(self, members: slice, fold_of_row: np.ndarray) -> np.ndarray | None:
        """`[dev rows, classes]` from the members of one run, or None if one has no epoch yet."""
        if not np.isfinite(self.ranks[members]).all():
            return None
        ordered = np.empty((len(fold_of_row), self.logits.shape[1]))
        for fold, logits in enumerate(self.logits[members]):
            rows = np.flatnonzero(fold_of_row == fold)
            ordered[rows] = logits[:, : len(rows)].T
        return metrics.log_softmax(ordered)
