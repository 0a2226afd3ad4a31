"""A run that trains a few epochs at a time, and keeps their weights for the slider."""

import bisect
import contextlib
import copy
import math
import secrets
import time
from typing import TYPE_CHECKING

import numpy as np

from mlpcls import metrics
from mlpcls.background import SameProcess
from mlpcls.diagnostics.findings import Finding
from mlpcls.model.architecture import Weights
from mlpcls.model.initialization import draw_weights
from mlpcls.planning.encoded_dataset import EncodedDataset
from mlpcls.planning.experiment import Experiment, snapshot_epochs, verify_stand_ins
from mlpcls.playground.imports import import_libraries
from mlpcls.playground.settings import MAX_EPOCHS, has_constant_lr
from mlpcls.prediction.ensemble import Ensemble

if TYPE_CHECKING:
    from mlpcls.ensemble.members import RecipeTraining
    from mlpcls.ensemble.state import RecipeState


class _Paused(Exception):
    """The way out of the training loop, which later goes on from where it was."""


class LiveRun:
    """One network's training, and the epoch of it that the page shows."""

    def __init__(self, experiment: Experiment, encoded: EncodedDataset) -> None:
        self.id = secrets.token_hex(8)  # by which a page asks for it again, as for an undo
        self.encoded = encoded
        self.costs = experiment.costs
        self.shown = 0  # the epoch on the page
        self.epochs_trained = 0
        self.best = 0  # the epoch whose weights a saved run keeps
        self.training: RecipeTraining | None = None
        self.architecture = experiment.architecture
        self.weights: dict[int, Weights] = {}  # by epoch
        self.scores = np.empty((MAX_EPOCHS + 1, 4))  # by epoch, with the columns of a History
        self._set_experiment(experiment)
        if experiment.config.norm == "none":
            # Until PyTorch has loaded, NumPy shows the weights that a first member will start from.
            seed = (experiment.config.seed, 0)
            self._set_initial_weights(draw_weights(self.architecture, experiment.config, seed))
        else:  # only the module has normalisation layers
            self._start()

    def network(self, epoch: int) -> Ensemble:
        """Return the network as it was after this epoch."""
        return Ensemble(self.architecture, [self.weights[epoch]])

    def can_extend(self, n_epochs: int) -> bool:
        """Return whether the run can go on as if it had been given so many epochs at its start."""
        config = self.experiment.config
        is_complete = self.ending == "finished" and self.epochs_trained == config.epochs
        can_go_on = self.ending is None or is_complete  # it has neither diverged nor stopped early
        return can_go_on and has_constant_lr(config) and n_epochs > self.epochs_trained

    def extended(self, experiment: Experiment) -> "LiveRun":
        """Return a copy that goes on with an experiment that differs only in its epochs."""
        run = copy.copy(self)
        run.id = secrets.token_hex(8)
        run.weights = dict(self.weights)
        run.scores = self.scores.copy()
        run._set_experiment(experiment)
        if self.training is not None:
            run._start(copy.deepcopy(self.training.state()))
        return run

    def advance(self, n_epochs: int, seconds: float = math.inf) -> None:
        """Move on from the shown epoch: through those that are kept, or else by training."""
        if self.shown < self.epochs_trained:
            self.seek(self.shown + n_epochs)
        elif not self.ending:
            self._train(self.epochs_trained + n_epochs, seconds)

    def seek(self, epoch: int) -> None:
        """Show this epoch, or the next one in that direction that a long run has kept."""
        kept = list(self.weights)
        if epoch > self.shown:
            index = bisect.bisect_left(kept, epoch)
        else:
            index = bisect.bisect_right(kept, epoch) - 1
        self.shown = kept[min(index, len(kept) - 1)]

    def _set_experiment(self, experiment: Experiment) -> None:
        """Get ready to train from the last trained epoch to the end of this experiment."""
        n_epochs = experiment.config.epochs
        self.experiment = experiment
        snapshots = snapshot_epochs(n_epochs, self.architecture, n_epochs)
        self.kept_epochs = {0, *self.weights, *snapshots}
        self.shown = self.epochs_trained
        self.ending: str | None = None
        self.findings: list[Finding] = []  # only once it has ended, as it may outgrow them

    def _set_initial_weights(self, weights: Weights) -> None:
        self.weights[0] = weights
        self.scores[0] = self._score(weights)

    def _start(self, state: "RecipeState | None" = None) -> "RecipeTraining":
        """Set the Runner up, from the start or from a state."""
        import_libraries()
        from mlpcls.ensemble.members import RecipeTraining, initial_state, make_job

        self.experiment = verify_stand_ins(self.experiment)
        self.architecture = self.experiment.architecture
        job = make_job([self.experiment], self.encoded)
        self.training = RecipeTraining(job, state or initial_state(job))
        self._set_initial_weights(self.training.snapshots[0])
        return self.training

    def _train(self, last_epoch: int, seconds: float) -> None:
        """Train up to this epoch, or until the time is up."""
        training = self.training or self._start()
        deadline = time.monotonic() + seconds

        def after_epoch(training: "RecipeTraining") -> None:
            self._record(training)
            is_late = time.monotonic() > deadline
            # It also pauses at the end, where the Runner would go back to its best weights.
            if self.epochs_trained >= last_epoch or is_late or not training.is_running:
                raise _Paused

        with contextlib.suppress(_Paused):
            training.train(after_epoch)
        if not training.is_running:
            self._finish(training)

    def _finish(self, training: "RecipeTraining") -> None:
        """Note how the run has ended, and look for findings."""
        from mlpcls.diagnostics.background_checks import BackgroundChecks
        from mlpcls.diagnostics.diagnosis import final_findings

        self.ending = "diverged" if training.logs[0].diverged else "finished"
        history = metrics.History.from_array(self.scores[1 : self.epochs_trained + 1])
        checks = BackgroundChecks(self.experiment, self.encoded, SameProcess())
        self.findings = final_findings(training, history, checks)

    def _record(self, training: "RecipeTraining") -> None:
        """Keep the new epoch's weights and scores, and drop the weights that it outdates."""
        best = training.logs[0].best_epoch
        for outdated in {self.epochs_trained, self.best} - {best} - self.kept_epochs:
            del self.weights[outdated]
        self.epochs_trained = training.epoch
        self.shown = training.epoch
        self.best = best
        self.weights[self.epochs_trained] = training.trainer.weights(0)
        self.scores[self.epochs_trained] = self._score(self.weights[self.epochs_trained])

    @np.errstate(all="ignore")
    def _score(self, weights: Weights) -> list[float]:
        """The loss and accuracy of these weights, on the train rows and then on the dev rows.

        The Runner's train scores are taken during an epoch, so they are those of earlier weights.
        """
        network = Ensemble(self.architecture, [weights])
        scores = []
        for split in ("train", "dev"):
            rows = self.encoded.rows[split]
            if not len(rows):
                scores += [math.nan, math.nan]
                continue
            labels = self.encoded.labels[rows]
            log_probabilities = metrics.log_softmax(network.logits(self.encoded.inputs[rows])[0])
            hits = metrics.decide(log_probabilities, self.costs) == labels
            accuracy = round(float(hits.mean()), 3)  # as findings round it
            scores += [metrics.mean_loss(log_probabilities, labels), accuracy]
        return scores
