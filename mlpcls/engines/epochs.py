"""Takes all members of a job through one epoch after another, with the plain loop or with a faster engine."""

import contextlib
from collections.abc import Callable, Generator, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

import numpy as np
import torch

from mlpcls.ensemble.state import State
from mlpcls.model.custom import users_code
from mlpcls.model.torch_state import torch_threads
from mlpcls.training.job import Job, lr_schedule
from mlpcls.training.runner import Runner
from mlpcls.training.scoring import Scores

SMALL_STEP_FLOPS = 2e7  # below this, waking a second thread costs more than it gives

Epochs = Generator[
    np.ndarray, None, None
]  # after each epoch, the dev logits `[members, outputs, padded rows]`


class Epoch(NamedTuple):
    running: (
        np.ndarray
    )  # the members that still train; the others' weights and moments stay as they are
    rows: (
        np.ndarray
    )  # [members, steps × batch_size] in batch order; what follows a member's own rows is padding
    rates: np.ndarray  # [members, steps] float32
    first_step: np.ndarray  # [members]: the steps that each has taken so far
    dropout_keys: np.ndarray  # [members]: with the step's number, these fix the dropout masks


class Engine(Protocol):
    def running(self) -> AbstractContextManager[object]:
        """Holds the threads and settings that epochs need."""

    def epoch(self, epoch: Epoch) -> tuple[np.ndarray, np.ndarray]:
        """Take the epoch's steps. Return each member's weighted sums of losses and hits, and its dev logits."""


def plain_epochs(job: Job, state: State) -> Epochs:
    """A Runner for each member, in turns."""
    runs = [Runner(job, *pair).run() for pair in zip(job.members, state.members, strict=True)]
    n_dev_rows = max(len(member.dev_rows) for member in job.members)
    dev_logits = np.zeros((len(runs), job.architecture.n_outputs, n_dev_rows), np.float32)
    with torch_settings(job, n_members=1):
        while state.epoch < job.config.epochs and state.running:
            with users_code() if job.architecture.name else contextlib.nullcontext():
                for k in state.running:
                    dev_logits[k, :, : len(job.members[k].dev_rows)] = next(runs[k])
            yield dev_logits


def engine_epochs(job: Job, state: State, make_engine: Callable[[Job, State], Engine]) -> Epochs:
    engine = make_engine(job, state)
    score_dev_rows = job.dev_scorer(job.members)
    n_batches = np.array([job.n_batches(member) for member in job.members])
    lr = np.array([member.lr for member in job.members])
    train_weights = np.array([job.row_weights[member.train_rows].sum() for member in job.members])
    dropout_keys = np.array([member.torch_seed for member in job.members])
    rows = padded([member.train_rows for member in job.members], n_batches.max() * job.batch_size)
    with engine.running():
        while (epoch := state.epoch) < job.config.epochs and (running := state.running):
            for k in running if job.shuffles else ():
                rows[k, : job.n_train[k]] = job.shuffled_rows(job.members[k], epoch)
            steps = (epoch * n_batches)[:, None] + np.arange(n_batches.max())
            n_steps = n_batches * [
                member.last_epoch or job.config.epochs for member in state.members
            ]
            rates = lr[:, None] * lr_schedule(job.config, steps, n_steps[:, None])

            plan = Epoch(
                np.array(running), rows, rates.astype(np.float32), epoch * n_batches, dropout_keys
            )
            totals, dev_logits = engine.epoch(plan)

            train_scores = (totals / train_weights[:, None]).tolist()
            dev_scores = score_dev_rows(dev_logits)
            for k in running:
                state.members[k].end_epoch(
                    Scores(*train_scores[k]), dev_scores[k], job.config.patience
                )
            yield dev_logits


@contextlib.contextmanager
def torch_settings(job: Job, n_members: int) -> Generator[None, None, None]:
    is_small = job.architecture.flops_per_row * job.batch_size * n_members < SMALL_STEP_FLOPS
    gpu = job.config.device if job.config.device.startswith("cuda") else -1
    with (
        torch_threads(1 if is_small else job.n_threads),
        torch.cuda.device(gpu),
        torch.enable_grad(),
    ):
        yield


def padded(rows: Sequence[np.ndarray], width: int | None = None) -> np.ndarray:
    """Each member pads with a row of its own, so that no other row can reach it even as NaN × 0."""
    width = width or max(map(len, rows))
    return np.stack([np.pad(own, (0, width - len(own)), mode="edge") for own in rows]).astype(
        np.int32
    )
