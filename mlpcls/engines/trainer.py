"""Trains all members of a job at once with an engine, which takes the steps that a Runner would."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from mlpcls.config.support import SupportedSettings
from mlpcls.engines.layout import Layout
from mlpcls.model.architecture import Weights
from mlpcls.training.epoch_log import Score
from mlpcls.training.job import Job, OptimizerState
from mlpcls.training.member_state import Checkpoint, MemberLog
from mlpcls.training.schedules import lr_factors
from mlpcls.training.scoring import DevScorer

Array = Any  # an engine's own kind: a NumPy array, or a tensor on its device

# An engine keeps two running averages of each weight. These are torch.optim's names for them.
MOMENT_NAMES = {
    "sgd": ("momentum_buffer",),
    "rmsprop": ("momentum_buffer", "square_avg"),
    "adam": ("exp_avg", "exp_avg_sq"),
    "adamw": ("exp_avg", "exp_avg_sq"),
    "muon": ("exp_avg", "exp_avg_sq"),
}


class EpochPlan(NamedTuple):
    running: np.ndarray  # the members that still train. The others' weights stay as they are.
    rows: np.ndarray  # [members, steps × batch_size] in batch order, and then padding
    rates: np.ndarray  # [members, steps] float32
    first_step: np.ndarray  # [members]: the steps that each has taken so far
    dropout_keys: np.ndarray  # [members]: with the step's number, these fix the dropout masks


class Engine(Protocol):
    # The keys of a config that it implements. Any other config goes to the Runner.
    SETTINGS: ClassVar[SupportedSettings]

    def __init__(self, job: Job, weights: Array, moments: Array) -> None:
        """It updates `weights` `[members, size]` and `moments` `[2, members, size]` in place."""

    @staticmethod
    def from_numpy(values: np.ndarray, device: str) -> Array:
        """A copy of the values, as the engine holds them."""

    @staticmethod
    def to_numpy(values: Array) -> np.ndarray:
        """The inverse of `from_numpy`. It may share their memory."""

    def running(self) -> AbstractContextManager[object]:
        """Holds the threads and settings that epochs need."""

    def run_epoch(self, plan: EpochPlan) -> tuple[np.ndarray, np.ndarray]:
        """Take the steps. Return each member's weighted sums of losses and hits, and dev logits."""


class EngineTrainer:
    """Takes the members' weights in as flat vectors, and gives them back as a module has them."""

    def __init__(
        self,
        engine_class: type[Engine],
        job: Job,
        logs: Sequence[MemberLog],
        starts: Sequence[Checkpoint],
    ) -> None:
        self.job = job
        self.logs = logs
        self.layout = Layout(job.architecture)
        self.moment_names = MOMENT_NAMES[job.config.optimizer]
        weights = self._stacked([start.weights for start in starts])
        best_weights = self._stacked([start.best_weights for start in starts])
        moments = np.zeros((2, *weights.shape), weights.dtype)
        for index, name in enumerate(self.moment_names):
            moments[index] = self._stacked([_moment(start, name) for start in starts])

        device = job.config.device
        self.flat = engine_class.from_numpy(weights, device)
        self.best_flat = engine_class.from_numpy(best_weights, device)
        self.moments = engine_class.from_numpy(moments, device)
        self.engine = engine_class(job, self.flat, self.moments)

    def train(self, after_epoch: Callable[[np.ndarray], None]) -> None:
        job = self.job
        planner = _EpochPlanner(job)
        dev_scorer = DevScorer(job, job.members)
        train_weights = np.array([job.row_weights[m.train_rows].sum() for m in job.members])
        with self.engine.running():
            while running := self._running():
                totals, dev_logits = self.engine.run_epoch(planner.plan(self.logs, running))
                train_scores = (totals / train_weights[:, None]).tolist()
                dev_scores = dev_scorer(dev_logits)
                for index in running:
                    log = self.logs[index]
                    log.record(Score(*train_scores[index]), dev_scores[index])
                    if log.best_epoch == log.epoch:
                        self.best_flat[index] = self.flat[index]
                after_epoch(dev_logits)

    def weights(self, index: int) -> Weights:
        return self._unflatten(self.flat[index])

    def best_weights(self, index: int) -> Weights:
        return self._unflatten(self.best_flat[index])

    def checkpoint(self, index: int) -> Checkpoint:
        n_steps = self.logs[index].epoch * self.job.n_batches(self.job.members[index])
        optimizer_state: OptimizerState = {
            name: {"step": np.array(n_steps, np.float32)} for name in self.layout.trained
        }
        for moment_name, flat in zip(self.moment_names, self.moments[:, index], strict=False):
            moment = self._unflatten(flat)
            for name in self.layout.trained:
                optimizer_state[name][moment_name] = moment[name]
        return Checkpoint(self.weights(index), self.best_weights(index), optimizer_state)

    def _running(self) -> list[int]:
        patience = self.job.config.patience
        return [index for index, log in enumerate(self.logs) if log.is_running(patience)]

    def _stacked(self, members: Sequence[Weights]) -> np.ndarray:
        return np.stack([self.layout.flatten(weights) for weights in members])

    def _unflatten(self, flat: Array) -> Weights:
        return self.layout.unflatten(self.engine.to_numpy(flat))


class _EpochPlanner:
    """Works out all members' rows and learning rates for the next epoch, as arrays."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.n_batches = np.array([job.n_batches(member) for member in job.members])
        self.lr = np.array([member.lr for member in job.members])
        self.dropout_keys = np.array([member.torch_seed for member in job.members])
        width = self.n_batches.max() * job.batch_size
        self.rows = padded([member.train_rows for member in job.members], width)

    def plan(self, logs: Sequence[MemberLog], running: list[int]) -> EpochPlan:
        job = self.job
        epoch = logs[running[0]].epoch
        if job.shuffles:
            for index in running:
                self.rows[index, : job.n_train[index]] = job.shuffled_rows(
                    job.members[index], epoch
                )
        first_step = epoch * self.n_batches
        steps = first_step[:, None] + np.arange(self.n_batches.max())
        n_steps = self.n_batches * [log.last_epoch for log in logs]
        rates = self.lr[:, None] * lr_factors(job.config, steps, n_steps[:, None])
        return EpochPlan(
            np.array(running), self.rows, rates.astype(np.float32), first_step, self.dropout_keys
        )


def padded(rows: Sequence[np.ndarray], width: int | None = None) -> np.ndarray:
    """The members' rows as one matrix.

    Each member pads with a row of its own, so that no other row can reach it even as NaN × 0.
    """
    width = width or max(map(len, rows))
    padded_rows = [np.pad(indices, (0, width - len(indices)), mode="edge") for indices in rows]
    return np.stack(padded_rows).astype(np.int32)


def _moment(checkpoint: Checkpoint, moment_name: str) -> Weights:
    """One of the optimizer's running averages, for each parameter that has it so far."""
    states = checkpoint.optimizer_state
    return {name: state[moment_name] for name, state in states.items() if moment_name in state}
