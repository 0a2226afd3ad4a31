"""A run that trains a few epochs at a time, and keeps their weights and scores for the slider."""

import bisect
import contextlib
import math
import time
from typing import TYPE_CHECKING

import numpy as np

from mlpcls import metrics
from mlpcls.background import SameProcess
from mlpcls.diagnostics.findings import Finding
from mlpcls.model.initialization import initial_weights
from mlpcls.planning.encoded_dataset import EncodedDataset
from mlpcls.planning.experiment import Experiment, snapshot_epochs
from mlpcls.playground.points import import_lock
from mlpcls.playground.settings import MAX_EPOCHS, has_constant_lr
from mlpcls.prediction.classifier import Ensemble

if TYPE_CHECKING:
    from mlpcls.ensemble.state import State


class _Paused(Exception):
    """The way out of the training loop. It goes on from its state, as a resumed run does."""


def import_libraries() -> None:
    """What training and findings need takes seconds to load, so the page gets its first frame without it."""
    with import_lock:
        import sklearn.linear_model
        import sklearn.neighbors  # noqa: F401

        import mlpcls.runs.lifecycle  # noqa: F401


class LiveRun:
    def __init__(self, experiment: Experiment, encoded: EncodedDataset) -> None:
        self.encoded = encoded
        self.shown = self.latest = self.best = 0  # epochs
        # The Runner's seed for a first member. Its own copy of these weights would take PyTorch to get.
        self.weights = {
            0: initial_weights(
                experiment.architecture, experiment.config, (experiment.config.seed, 0)
            )
        }
        self.state: State | None = None
        self.extend(experiment)
        self.scores = np.empty((MAX_EPOCHS + 1, 4))  # by epoch, with the columns of a History
        self.scores[0] = self._score(self.weights[0])

    def can_extend(self, n_epochs: int) -> bool:
        config = self.experiment.config
        return (
            self.ending == "finished"
            and self.latest == config.epochs < n_epochs
            and has_constant_lr(config)
        )

    def extend(self, experiment: Experiment) -> None:
        """Go on with an experiment that differs only by having more epochs."""
        n_epochs = experiment.config.epochs
        self.experiment = experiment
        self.kept = {*self.weights, *snapshot_epochs(n_epochs, experiment.architecture, n_epochs)}
        self.shown = self.latest
        self.ending: str | None = None
        self.findings: list[
            Finding
        ] = []  # only once it has ended, since until then it may outgrow them

    def advance(self, n_epochs: int, seconds: float = math.inf) -> None:
        """From the epoch that is shown: first through those that are kept, and then by training for so long."""
        if self.shown < self.latest:
            self.seek(self.shown + n_epochs)
        elif not self.ending:
            self._train(self.latest + n_epochs, seconds)

    def seek(self, epoch: int) -> None:
        """A long run doesn't keep every epoch. Going on to the next one that it has, a step of one always moves."""
        kept = list(self.weights)
        index = (
            bisect.bisect_left(kept, epoch)
            if epoch > self.shown
            else bisect.bisect_right(kept, epoch) - 1
        )
        self.shown = kept[min(index, len(kept) - 1)]

    def _train(self, last_epoch: int, seconds: float) -> None:
        import_libraries()
        from mlpcls.diagnostics.diagnosis import BackgroundChecks, final_findings
        from mlpcls.ensemble.members import make_job, train_members
        from mlpcls.ensemble.state import initial_state

        deadline = time.monotonic() + seconds

        def after_epoch(state: "State") -> None:
            self._record(state)
            if state.epoch >= last_epoch or time.monotonic() > deadline:
                raise _Paused

        job = make_job([self.experiment], self.encoded)
        self.state = state = self.state or initial_state(job)
        with contextlib.suppress(_Paused):
            train_members(job, state, after_epoch)
        if state.epoch == job.config.epochs or not state.running:
            self.ending = "diverged" if state.members[0].diverged else "finished"
            history = metrics.History.from_array(self.scores[1 : self.latest + 1])
            checks = BackgroundChecks(self.experiment, self.encoded, SameProcess())
            self.findings = final_findings(state, history, checks)

    def _record(self, state: "State") -> None:
        best = state.members[0].best_epoch
        for outdated in {self.latest, self.best} - {best} - self.kept:
            del self.weights[outdated]
        self.shown = self.latest = state.epoch
        self.best = best
        self.weights[state.epoch] = state.weights[0].numpy().copy()
        self.scores[state.epoch] = self._score(self.weights[state.epoch])

    @np.errstate(all="ignore")
    def _score(self, weights: np.ndarray) -> list[float]:
        """The Runner's own train scores are taken during the epoch, so they are those of earlier weights."""
        scores = []
        for rows in (self.encoded.rows["train"], self.encoded.rows["dev"]):
            logits = Ensemble(self.experiment.architecture, weights[None]).logits(
                self.encoded.inputs[rows]
            )[0]
            log_probabilities = metrics.log_softmax(logits)
            labels = self.encoded.labels[rows]
            losses = -log_probabilities[np.arange(len(rows)), labels]
            hits = metrics.decide(log_probabilities, self.experiment.costs) == labels
            accuracy = round(
                float(hits.sum() / len(rows)), 3
            )  # as findings round it. It is NaN without dev rows.
            scores += [losses.sum() / len(rows), accuracy]
        return scores
