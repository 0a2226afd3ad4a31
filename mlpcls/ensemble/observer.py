"""The test curve of a run that has no dev rows. It is there to be drawn, and steers nothing."""

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from mlpcls.model.architecture import Weights
from mlpcls.prediction.ensemble import Ensemble
from mlpcls.training.job import Job
from mlpcls.training.member_state import MemberLog, Trainer
from mlpcls.training.scoring import score_rows

if TYPE_CHECKING:
    from torch import nn


class TestObserver:
    """Scores copies of the weights, so that no test row passes through a network in training."""

    def __init__(self, job: Job) -> None:
        self.job = job

    def record(self, logs: Sequence[MemberLog], trainer: Trainer) -> None:
        """Add the score of each member's latest epoch to its log, if the job has such rows."""
        job = self.job
        rows = job.test_rows
        if rows is None or not len(rows):
            return
        for index, log in enumerate(logs):
            if log.epoch not in log.test_scores:
                logits = self._logits(trainer.weights(index), job.inputs[rows])
                score = score_rows(logits, job.labels[rows], job.row_weights[rows])
                log.test_scores[log.epoch] = score

    def _logits(self, weights: Weights, inputs: np.ndarray) -> np.ndarray:
        architecture = self.job.architecture
        if architecture.runs_in_numpy:
            return Ensemble(architecture, [weights]).logits(inputs, self.job.n_threads)[0]
        from mlpcls.model.modules import load_weights, logits_of

        load_weights(self._module, weights)
        return logits_of(self._module, architecture, inputs)

    @functools.cached_property
    def _module(self) -> "nn.Module":
        from mlpcls.model.modules import build_module

        return build_module(self.job.architecture)
