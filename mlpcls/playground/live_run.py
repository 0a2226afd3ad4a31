"""A fit in a thread of its own, which trains only as many epochs as it has been allowed."""

import functools
import logging
import math
import threading
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from mlpcls.background import SameProcess
from mlpcls.diagnostics.findings import Finding
from mlpcls.metrics import History
from mlpcls.model.initialization import initial_weights
from mlpcls.playground.points import import_lock
from mlpcls.training.encoded_dataset import EncodedDataset
from mlpcls.training.experiment import Experiment, snapshot_epochs

if TYPE_CHECKING:
    from mlpcls.training.state import State

MOST_SNAPSHOTS = 2_000

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Progress:
    """A run as it stands between two epochs."""

    epoch: int  # whose weights these are
    weights: np.ndarray
    history: History  # of all epochs so far
    best_epoch: int
    findings: list[Finding]
    is_busy: bool  # with epochs that it has been allowed
    ending: str | None  # "finished", "diverged" or "failed"


class _Stopped(Exception):
    """The way out of `fit`."""


def import_libraries() -> None:
    """What training and findings need takes seconds to load, so the page gets its first frame without it."""
    with import_lock:
        import sklearn.linear_model
        import sklearn.neighbors  # noqa: F401

        import mlpcls.runs.lifecycle  # noqa: F401


class LiveRun:
    def __init__(self, experiment: Experiment, encoded: EncodedDataset) -> None:
        self.experiment = experiment
        self.encoded = encoded
        self.epoch = 0
        self._allowed = 0
        self._sought: int | None = None  # the epoch to show, if not the latest
        self._is_stopped = False
        self._ending: str | None = None
        self._findings: list[Finding] = []
        self._history = np.empty((experiment.config.epochs, 4))
        # The Runner's seed for a first member. Its own copy of these weights would take PyTorch to get.
        self._weights = {0: initial_weights(experiment.shape, experiment.config, (experiment.config.seed, 0))}
        self._snapshot_epochs = {0} | snapshot_epochs(experiment.config.epochs, experiment.shape, MOST_SNAPSHOTS)
        self._best_epoch = 0
        self._change = threading.Condition()  # guards all of the above
        self._thread = threading.Thread(target=self._train, name="playground fit", daemon=True)

    def advance(self, n_epochs: int) -> None:
        with self._change:
            self._sought = None
            self._allowed = self.epoch + n_epochs
            self._change.notify_all()
        if self._thread.ident is None:
            self._thread.start()

    def step(self) -> None:
        with self._change:
            self.advance(max(self._allowed - self.epoch, 0) + 1)

    def pause(self) -> None:
        """After the epoch that is under way."""
        with self._change:
            self._allowed = min(self._allowed, self.epoch + 1)

    def seek(self, epoch: int) -> None:
        self.pause()
        self._sought = epoch

    def wait(self) -> None:
        """Until the allowed epochs are done."""
        with self._change:
            self._change.wait_for(lambda: not self._is_busy)

    def stop(self) -> None:
        with self._change:
            self._is_stopped = True
            self._change.notify_all()

    def progress(self) -> Progress:
        with self._change:
            sought = self._sought
            shown = self.epoch if sought is None else min(self._weights, key=lambda epoch: abs(epoch - sought))
            history = History.from_array(self._history[: self.epoch])
            weights = self._weights[shown]
            return Progress(shown, weights, history, self._best_epoch, self._findings, self._is_busy, self._ending)

    @property
    def _is_busy(self) -> bool:
        return self.epoch < self._allowed and self._ending is None

    def _train(self) -> None:
        import_libraries()
        from mlpcls.diagnostics.diagnosis import BackgroundChecks, findings_so_far
        from mlpcls.training.ensemble.members import make_job
        from mlpcls.training.fit import FitProgress, fit
        from mlpcls.training.state import initial_state

        checks = functools.cache(lambda: BackgroundChecks(self.experiment, self.encoded, SameProcess()))
        review_epochs = {math.ceil(30 * 1.25**i) for i in range(40)}

        def after_epoch(state: "State") -> None:
            if state.epoch == self.experiment.config.epochs or not state.running:
                return  # the last epoch is published with the ending
            self._publish(state, findings_so_far(state, checks()) if state.epoch in review_epochs else self._findings)
            with self._change:
                self._change.wait_for(lambda: self._is_busy or self._is_stopped)
            if self._is_stopped:
                raise _Stopped

        try:
            fit_progress = FitProgress()  # made here, since `after_epoch` hears nothing of an epoch that diverges
            state = fit_progress.state = initial_state(make_job([self.experiment], self.encoded))
            fit([self.experiment], self.encoded, after_epoch, fit_progress=fit_progress)
            self._publish(
                state, findings_so_far(state, checks()), "diverged" if state.members[0].diverged else "finished"
            )
        except _Stopped:
            pass
        except Exception:  # a fault of ours, for which the page must not wait for ever
            log.exception("Training failed.")
            with self._change:
                self._ending = "failed"
                self._change.notify_all()

    def _publish(self, state: "State", findings: list[Finding], ending: str | None = None) -> None:
        with self._change:
            outdated = {self.epoch, self._best_epoch} - {state.members[0].best_epoch} - self._snapshot_epochs
            for epoch in outdated:
                del self._weights[epoch]
            self.epoch = state.epoch
            self._weights[state.epoch] = state.weights[0].numpy().copy()
            train, dev = state.members[0].history[-1]
            self._history[state.epoch - 1] = train.loss, train.accuracy, dev.loss, dev.accuracy
            self._best_epoch = state.members[0].best_epoch
            self._findings = findings
            self._ending = ending
            if not self._is_busy:
                self._change.notify_all()
