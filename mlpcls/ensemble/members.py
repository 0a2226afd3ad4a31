"""Trains the members of one recipe, with the Runner or with an engine."""

import time
from collections.abc import Callable, Sequence

import numpy as np

from mlpcls import metrics
from mlpcls.cores import usable_cores
from mlpcls.ensemble.held_out import HeldOut
from mlpcls.ensemble.observer import TestObserver
from mlpcls.ensemble.state import RecipeState, histories
from mlpcls.model.architecture import Weights
from mlpcls.model.whitening import fit_whitening
from mlpcls.planning.encoded_dataset import EncodedDataset
from mlpcls.planning.engine_choice import make_trainer
from mlpcls.planning.experiment import Experiment, snapshot_epochs
from mlpcls.prediction.ensemble import Ensemble
from mlpcls.training.job import Job, Member
from mlpcls.training.member_state import Checkpoint, MemberLog, initial_weights

N_SNAPSHOTS = 40
DIVERGENCE_FACTOR = 1000  # a loss this many times its first value has diverged, even if finite
N_FIRST_LOSS_ROWS = 32
MIN_GAIN = 0.01  # an epoch that takes a smaller share off the dev loss has reached a plateau


class RecipeTraining:
    """A job's members as they train: a lab's one network, or the folds of one or more runs."""

    def __init__(self, job: Job, state: RecipeState) -> None:
        self.job = job
        self.recipe = state.recipe
        self.logs = state.logs
        self.held_out = state.held_out
        self.snapshots = state.snapshots
        self.snapshot_epochs = state.snapshot_epochs
        self.seconds = state.seconds
        self.trainer = make_trainer(job, state.logs, state.checkpoints)

    @property
    def epoch(self) -> int:
        return max(log.epoch for log in self.logs)

    @property
    def is_running(self) -> bool:
        return any(log.is_running(self.job.config.patience) for log in self.logs)

    def train(self, after_epoch: Callable[["RecipeTraining"], None] | None = None) -> None:
        """Train until every member has stopped. `after_epoch` may pause it by raising."""
        started = time.perf_counter() - self.seconds
        wanted_snapshots = snapshot_epochs(
            self.job.config.epochs, self.job.architecture, N_SNAPSHOTS
        )

        test_observer = TestObserver(self.job)

        def end_epoch(dev_logits: np.ndarray) -> None:
            self._decide_when_to_stop()
            if self.held_out is not None:
                self.held_out.update(self.job, self.logs, dev_logits)
            test_observer.record(self.logs, self.trainer)
            if self.epoch in wanted_snapshots or not self.is_running:
                self.snapshots.append(self.job.for_encoded_rows(self.trainer.weights(0)))
                self.snapshot_epochs.append(self.epoch)
            self.seconds = time.perf_counter() - started
            if after_epoch is not None:
                after_epoch(self)

        self._decide_when_to_stop()
        with np.errstate(all="ignore"):  # a diverging member overflows
            self.trainer.train(end_epoch)

    def state(self) -> RecipeState:
        """All that is needed to go on from here in another process."""
        return RecipeState(
            recipe=self.recipe,
            logs=self.logs,
            checkpoints=[self.trainer.checkpoint(index) for index in range(len(self.logs))],
            held_out=self.held_out,
            snapshots=self.snapshots,
            snapshot_epochs=self.snapshot_epochs,
            seconds=self.seconds,
        )

    def best_weights(self, members: slice = slice(None)) -> list[Weights]:
        """These members' weights from their best epochs so far, ready for a classifier."""
        indices = range(len(self.logs))[members]
        as_trained = [self.trainer.best_weights(index) for index in indices]
        return [self.job.for_encoded_rows(weights) for weights in as_trained]

    def _decide_when_to_stop(self) -> None:
        """The folds of a run share one length, and all of them stop if one diverges."""
        config = self.job.config
        for start in range(0, len(self.logs), self.job.n_folds):
            folds = self.logs[start : start + self.job.n_folds]
            last_epoch = config.epochs
            if config.schedule == "plateau":
                last_epoch = _length_for_plateau(folds, config.epochs)
            has_diverged = any(log.diverged for log in folds)
            for log in folds:
                log.last_epoch = last_epoch
                log.is_cancelled = has_diverged


def make_job(experiments: Sequence[Experiment], encoded: EncodedDataset, index: int = 0) -> Job:
    """The job that trains recipe `index` of each experiment, with a member for each fold."""
    recipes = [experiment.recipes[index] for experiment in experiments]
    folds = [encoded.member_rows(fold) for fold in range(encoded.n_members)]
    members = []
    for recipe in recipes:
        for fold, (train_rows, dev_rows) in enumerate(folds):
            seed: tuple[int, ...] = (recipe.config.seed, fold)
            if index > 0:  # each recipe draws other weights
                seed += (index,)
            members.append(Member(train_rows, dev_rows, seed, recipe.config.lr))

    inputs = encoded.inputs
    whitening = None
    # An edited module may not begin with a linear layer, into which a whitening could be folded.
    if recipes[0].whitens and recipes[0].architecture.runs_in_numpy and encoded.encoder.n_numbers:
        whitening = fit_whitening(inputs, encoded.encoder.n_numbers, encoded.rows["train"])
        inputs = whitening.transform(inputs)

    has_dev_rows = len(encoded.rows["dev"]) > 0
    return Job(
        config=recipes[0].config,
        architecture=recipes[0].architecture,
        members=members,
        inputs=inputs,
        labels=encoded.labels,
        row_weights=encoded.weights,
        class_weights=experiments[0].class_weights,
        n_threads=usable_cores(recipes[0].config.threads),
        n_folds=encoded.n_members,
        has_dev_folds=encoded.fold_of_dev_row is not None,
        functions=experiments[0].functions,
        test_rows=None if has_dev_rows else encoded.rows.get("test"),
        whitening=whitening,
    )


def initial_state(job: Job, recipe: int = 0) -> RecipeState:
    """The state before the first epoch."""
    logs = []
    checkpoints = []
    for member in job.members:
        weights = initial_weights(job, member)
        max_loss = DIVERGENCE_FACTOR * max(_first_loss(job, member, weights), 1.0)
        logs.append(MemberLog(max_loss=max_loss, last_epoch=job.config.epochs))
        checkpoints.append(Checkpoint(weights, best_weights=weights))
    held_out = HeldOut.before_training(job) if job.has_dev_folds else None
    first_snapshot = job.for_encoded_rows(checkpoints[0].weights)
    return RecipeState(recipe, logs, checkpoints, held_out, [first_snapshot], [0])


@np.errstate(all="ignore")  # even the initial weights may overflow
def _first_loss(job: Job, member: Member, weights: Weights) -> float:
    """The loss of the initial weights on a few training rows."""
    rows = np.resize(member.train_rows, N_FIRST_LOSS_ROWS)
    logits = Ensemble(job.architecture, [weights]).logits(job.inputs[rows])[0]
    return metrics.mean_loss(metrics.log_softmax(logits), job.labels[rows])


def _length_for_plateau(folds: Sequence[MemberLog], max_epochs: int) -> int:
    """Twice the epochs that the folds' mean dev loss took to level off, if it has."""
    losses = metrics.History.from_array(histories(folds).mean(axis=1)).dev_loss
    is_level = losses[1:] > (1 - MIN_GAIN) * losses[:-1]
    if not is_level.any():
        return max_epochs
    first_level_epoch = int(is_level.argmax()) + 2  # is_level[0] compares epochs 1 and 2
    return min(2 * first_level_epoch, max_epochs)
