"""A fit in a thread of its own, which trains only as many epochs as it has been allowed."""

import bisect
import logging
import threading
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from mlpcls import metrics
from mlpcls.background import SameProcess
from mlpcls.diagnostics.findings import Finding
from mlpcls.metrics import History
from mlpcls.model.classifier import Part
from mlpcls.model.initialization import initial_weights
from mlpcls.playground.points import import_lock
from mlpcls.playground.settings import MOST_EPOCHS
from mlpcls.training.encoded_dataset import EncodedDataset
from mlpcls.training.experiment import Experiment, snapshot_epochs

if TYPE_CHECKING:
    from mlpcls.training.state import State

EARLY_REVIEW = 30  # the epoch at which faults are looked for that the run can't outgrow

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Progress:
    """A run as it stands between two epochs."""

    epoch: int  # whose weights these are
    weights: np.ndarray
    history: History  # of each epoch's final weights, from epoch 0 on
    best_epoch: int
    findings: list[Finding]
    is_busy: bool  # with epochs that it has been allowed
    ending: str | None  # "finished", "diverged" or "failed"
    can_extend: bool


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
        self._state: State | None = None
        # The Runner's seed for a first member. Its own copy of these weights would take PyTorch to get.
        self._weights = {0: initial_weights(experiment.shape, experiment.config, (experiment.config.seed, 0))}
        self._history = np.empty((MOST_EPOCHS + 1, 4))
        self._history[0] = self._scores(self._weights[0])
        self._best_epoch = 0
        self._thread: threading.Thread | None = None
        self._change = threading.Condition()  # guards all of the above

    @property
    def shown(self) -> int:
        return self.epoch if self._sought is None else self._sought

    @property
    def can_extend(self) -> bool:
        """Under a schedule, more epochs would have given each step another learning rate."""
        config = self.experiment.config
        is_complete = self._ending == "finished" and self.epoch == config.epochs
        return is_complete and config.schedule == "constant" and not config.warmup

    def extend(self, experiment: Experiment) -> None:
        """Go on with an experiment that differs only by having more epochs."""
        self.experiment = experiment
        self._allowed = self.epoch
        self._sought = self._ending = self._thread = None
        self._findings = []

    def advance(self, n_epochs: int) -> None:
        """From the epoch that is shown: first through those that are kept, and then by training."""
        with self._change:
            if self.shown < self.epoch:
                self.seek(self.shown + n_epochs)
                return
            self._sought = None
            self._allowed = self.epoch + n_epochs
            self._change.notify_all()
        if self._thread is None:
            self._thread = threading.Thread(target=self._train, name="playground fit", daemon=True)
            self._thread.start()

    def step(self) -> None:
        with self._change:
            is_under_way = self._is_busy and self._sought is None
            self.advance(self._allowed - self.epoch + 1 if is_under_way else 1)

    def pause(self) -> None:
        """After the epoch that is under way."""
        with self._change:
            self._allowed = min(self._allowed, self.epoch + 1)

    def seek(self, epoch: int) -> None:
        """A long run doesn't keep every epoch. Going on to the next one that it has, a step of one always moves."""
        with self._change:
            self.pause()
            kept = list(self._weights)
            index = bisect.bisect_left(kept, epoch) if epoch > self.shown else bisect.bisect_right(kept, epoch) - 1
            self._sought = kept[min(index, len(kept) - 1)]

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
            return Progress(
                epoch=self.shown,
                weights=self._weights[self.shown],
                history=History.from_array(self._history[: self.epoch + 1]),
                best_epoch=self._best_epoch,
                findings=self._findings,
                is_busy=self._is_busy,
                ending=self._ending,
                can_extend=self.can_extend,
            )

    @property
    def _is_busy(self) -> bool:
        return self.epoch < self._allowed and self._ending is None

    @np.errstate(all="ignore")
    def _scores(self, weights: np.ndarray) -> list[float]:
        """The Runner's own train scores are taken during the epoch, so they are those of earlier weights."""
        scores = []
        for rows in (self.encoded.rows["train"], self.encoded.rows["dev"]):
            logits = Part(self.experiment.shape, weights[None]).logits(self.encoded.inputs[rows])[0]
            log_probabilities = metrics.log_softmax(logits)
            labels = self.encoded.labels[rows]
            losses = -log_probabilities[np.arange(len(rows)), labels]
            hits = metrics.decide(log_probabilities, self.experiment.costs) == labels
            scores += [losses.sum() / len(rows), hits.sum() / len(rows)]  # NaN without dev rows
        return scores

    def _train(self) -> None:
        import_libraries()
        from mlpcls.training.ensemble.members import make_job
        from mlpcls.training.fit import FitProgress, fit
        from mlpcls.training.state import initial_state

        n_epochs = self.experiment.config.epochs
        snapshots = {*self._weights, *snapshot_epochs(n_epochs, self.experiment.shape, n_epochs)}

        def after_epoch(state: "State") -> None:
            if state.epoch == n_epochs or not state.running:
                return  # the last epoch is published with the ending
            self._publish(state, snapshots, ending=None)
            with self._change:
                self._change.wait_for(lambda: self._is_busy or self._is_stopped)
            if self._is_stopped:
                raise _Stopped

        try:
            fit_progress = FitProgress()  # made here, since `after_epoch` hears nothing of an epoch that diverges
            state = self._state or initial_state(make_job([self.experiment], self.encoded))
            self._state = fit_progress.state = state
            fit([self.experiment], self.encoded, after_epoch, fit_progress=fit_progress)
            self._publish(state, snapshots, "diverged" if state.members[0].diverged else "finished")
        except _Stopped:
            pass
        except Exception:  # a fault of ours, for which the page must not wait for ever
            log.exception("Training failed.")
            with self._change:
                self._ending = "failed"
                self._change.notify_all()

    def _publish(self, state: "State", snapshots: set[int], ending: str | None) -> None:
        from mlpcls.diagnostics.diagnosis import BackgroundChecks, findings_so_far

        weights = state.weights[0].numpy().copy()
        best_epoch = state.members[0].best_epoch
        self._history[state.epoch] = self._scores(weights)
        findings = self._findings
        if ending or state.epoch == EARLY_REVIEW:
            history = History.from_array(self._history[1 : state.epoch + 1])
            checks = BackgroundChecks(self.experiment, self.encoded, SameProcess())
            findings = findings_so_far(state, history, checks, is_over=ending is not None)
        with self._change:
            for outdated in {self.epoch, self._best_epoch} - {best_epoch, self._sought} - snapshots:
                del self._weights[outdated]
            self.epoch = state.epoch
            self._weights[state.epoch] = weights
            self._best_epoch = best_epoch
            self._findings = findings
            self._ending = ending
            if not self._is_busy:
                self._change.notify_all()
