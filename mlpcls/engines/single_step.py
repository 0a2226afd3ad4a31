"""One step of plain SGD on a few rows, which shows a trainer's loss and gradients."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np

from mlpcls.config.schema import ResolvedConfig
from mlpcls.model.architecture import Architecture, Weights
from mlpcls.training.job import Job, Member
from mlpcls.training.member_state import Checkpoint, MemberLog, Trainer

PLAIN_SGD = {"optimizer": "sgd", "lr": 1.0, "momentum": 0.9, "layer_rates": False}
NO_REGULARIZATION = {"weight_decay": 0.0, "l1": 0.0, "dropout": 0.0}
ONE_STEP = {"epochs": 1, "batch_size": "full", "schedule": "constant", "warmup": 0.0}

MakeTrainer = Callable[[Job, Sequence[MemberLog], Sequence[Checkpoint]], Trainer]


def take_single_step(
    make_trainer: MakeTrainer,
    config: ResolvedConfig,
    architecture: Architecture,
    starts: Sequence[Weights],
    inputs: np.ndarray,
    labels: np.ndarray,
    row_weights: np.ndarray,
) -> list[Checkpoint]:
    """Take a step on these rows from each of `starts`, on the CPU, and return where each ends.

    After one step, a parameter's `momentum_buffer` is its gradient.
    """
    changes = PLAIN_SGD | NO_REGULARIZATION | ONE_STEP | {"device": "cpu"}
    rows = np.arange(len(inputs))
    member = Member(train_rows=rows, dev_rows=rows[:0], seed=(0,), lr=1.0)
    job = Job(
        config=config.model_copy(update=changes),
        architecture=dataclasses.replace(architecture, dropout=0.0),
        members=[member] * len(starts),
        inputs=inputs,
        labels=labels.astype(np.int32),
        row_weights=row_weights,
        class_weights=np.ones(max(2, architecture.n_outputs)),
    )
    logs = [MemberLog(last_epoch=1) for _ in starts]
    trainer = make_trainer(job, logs, [Checkpoint(weights, weights) for weights in starts])
    with np.errstate(all="ignore"):  # the weights may be those of a run that diverged
        trainer.train(after_epoch=lambda dev_logits: None)
    return [trainer.checkpoint(index) for index in range(len(starts))]
