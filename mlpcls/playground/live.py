"""A fit in a thread of its own, which trains only as many epochs as it has been allowed."""

import functools
import logging
import math
import threading
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from mlpcls.background import SameProcess
from mlpcls.metrics import History
from mlpcls.model.initialization import initial_weights
from mlpcls.playground import imports
from mlpcls.training.encoded_dataset import EncodedDataset
from mlpcls.training.experiment import Experiment
from mlpcls.training.schedule import snapshot_epochs

if TYPE_CHECKING:
    from mlpcls.diagnostics.diagnosis import BackgroundChecks
    from mlpcls.diagnostics.findings import Finding
    from mlpcls.training.runner import State

MOST_SNAPSHOTS = 2_000
FIRST_REVIEW = 30  # the epoch at which findings are first looked for
REVIEW_SPACING = 1.25  # and the factor from each such epoch to the next

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Moment:
    """A run as it stood between two epochs."""

    epoch: int  # whose weights these are
    weights: np.ndarray
    history: History  # of the epochs so far
    best_epoch: int
    findings: "list[Finding]"
    is_busy: bool  # with epochs that it has been allowed
    ending: str | None  # "finished", "diverged" or "failed"


class _Stopped(Exception):
    """The way out of `fit`."""


class LiveRun:
    def __init__(self, experiment: Experiment, encoded: EncodedDataset) -> None:
        self.experiment = experiment
        self.encoded = encoded
        self.epoch = 0
        self._allowed = 0
        self._is_stopped = False
        self._ending: str | None = None
        self._findings: list[Finding] = []
        self._next_review = FIRST_REVIEW
        self._history = np.empty((experiment.config.epochs, 4))
        # The Runner's seed for a first member. Its own copy of these weights would take PyTorch to get.
        first = initial_weights(experiment.shape, experiment.config, (experiment.config.seed, 0))
        self._snapshots = {0: first}
        self._snapshot_epochs = snapshot_epochs(experiment.config.epochs, experiment.shape, MOST_SNAPSHOTS)
        self._latest = first
        self._best = first
        self._best_epoch = 0
        self._change = threading.Condition()  # guards all of the above
        self._thread = threading.Thread(target=self._train, name="playground fit", daemon=True)

    def allow(self, n_epochs: int) -> None:
        """Train so many more than there are now."""
        with self._change:
            self._allowed = self.epoch + n_epochs
            self._change.notify_all()
        if self._thread.ident is None:
            self._thread.start()

    def step(self) -> None:
        with self._change:
            self.allow(max(self._allowed - self.epoch, 0) + 1)

    def pause(self) -> None:
        """After the epoch that is under way."""
        with self._change:
            self._allowed = min(self._allowed, self.epoch + 1)

    def wait(self, seconds: float | None = None) -> None:
        """Until the allowed epochs are done."""
        with self._change:
            self._change.wait_for(lambda: not self._is_busy, seconds)

    def stop(self) -> None:
        with self._change:
            self._is_stopped = True
            self._change.notify_all()

    def moment(self, epoch: int | None = None) -> Moment:
        """With the latest weights, or those that were kept nearest to `epoch`."""
        with self._change:
            kept = {self._best_epoch: self._best, self.epoch: self._latest}
            if epoch is not None:
                kept |= self._snapshots
            shown = self.epoch if epoch is None else min(kept, key=lambda each: abs(each - epoch))
            return Moment(
                epoch=shown,
                weights=kept[shown],
                history=History.from_array(self._history[: self.epoch]),
                best_epoch=self._best_epoch,
                findings=self._findings,
                is_busy=self._is_busy,
                ending=self._ending,
            )

    @property
    def _is_busy(self) -> bool:
        return self.epoch < self._allowed and self._ending is None

    def _train(self) -> None:
        imports.import_trainer()
        from mlpcls.training.ensemble.members import make_runner
        from mlpcls.training.fit import FitProgress, fit

        if self._is_stopped:
            return
        try:
            fit_progress = FitProgress()  # made here, since `after_epoch` hears nothing of an epoch that diverges
            state = fit_progress.state = make_runner([self.experiment], self.encoded).state
            fit([self.experiment], self.encoded, self._after_epoch, fit_progress=fit_progress)
            self._publish(state, self._review(state), "diverged" if state.diverged[0] else "finished")
        except _Stopped:
            pass
        except Exception:  # a fault of ours, for which the page must not wait for ever
            log.exception("Training failed.")
            with self._change:
                self._ending = "failed"
                self._change.notify_all()

    def _after_epoch(self, state: "State") -> None:
        if state.epoch == self.experiment.config.epochs or not state.running[0]:
            return  # the last epoch is published with the ending
        findings = self._findings
        if state.epoch >= self._next_review and not imports.start().is_alive():
            self._next_review = math.ceil(REVIEW_SPACING * state.epoch)
            findings = self._review(state)
        self._publish(state, findings, ending=None)
        with self._change:
            self._change.wait_for(lambda: self._is_busy or self._is_stopped)
        if self._is_stopped:
            raise _Stopped

    def _publish(self, state: "State", findings: "list[Finding]", ending: str | None) -> None:
        weights = state.weights[0].numpy().copy()
        with self._change:
            self.epoch = state.epoch
            self._latest = weights
            self._history[state.epoch - 1] = state.history[-1][0]
            if state.epoch in self._snapshot_epochs:
                self._snapshots[state.epoch] = weights
            if state.best_epochs[0] == state.epoch:
                self._best = weights
                self._best_epoch = state.epoch
            self._findings = findings
            self._ending = ending
            if not self._is_busy:
                self._change.notify_all()

    def _review(self, state: "State") -> "list[Finding]":
        imports.start().join()
        from mlpcls.diagnostics.diagnosis import findings_so_far

        return findings_so_far(state, self._checks)

    @functools.cached_property
    def _checks(self) -> "BackgroundChecks":
        from mlpcls.diagnostics.diagnosis import BackgroundChecks

        return BackgroundChecks(self.experiment, self.encoded, SameProcess())
