"""A recipe in the middle of its training, and its arrays in `state.safetensors`.

A resumed run needs nothing else.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mlpcls import storage
from mlpcls.ensemble.held_out import HeldOut
from mlpcls.model.architecture import Weights
from mlpcls.training.epoch_log import Score
from mlpcls.training.job import OptimizerState
from mlpcls.training.member_state import Checkpoint, MemberLog

RANK_TO_STORED = np.array([1, -1])  # a rank holds minus the loss, and files hold the loss

Arrays = dict[str, np.ndarray]


@dataclass
class RecipeState:
    recipe: int  # its index in the portfolio
    logs: list[MemberLog]
    checkpoints: list[Checkpoint]
    held_out: HeldOut | None  # only with folds
    snapshots: list[Weights]  # of the first member as it trains, for figures
    snapshot_epochs: list[int]
    seconds: float = 0.0

    @property
    def epoch(self) -> int:
        return max(log.epoch for log in self.logs)

    def to_arrays(self) -> Arrays:
        logs = self.logs
        arrays = {
            "recipe": np.array(self.recipe),
            "seconds": np.array(self.seconds),
            "history": histories(logs),
            "test_history": test_histories(logs),
            "n_epochs": np.array([log.epoch for log in logs]),
            "best_scores": RANK_TO_STORED * [log.best_rank for log in logs],
            "best_epochs": np.array([log.best_epoch for log in logs]),
            "most_losses": np.array([log.max_loss for log in logs]),
            "diverged": np.array([log.diverged for log in logs]),
            "snapshot_epochs": np.array(self.snapshot_epochs),
        }
        arrays |= storage.stack_weights(self.snapshots, "snapshots/")
        for index, checkpoint in enumerate(self.checkpoints):
            arrays |= checkpoint_arrays(checkpoint, index)
        if self.held_out is not None:
            arrays["held_out_logits"] = self.held_out.logits
            arrays["held_out_scores"] = RANK_TO_STORED * self.held_out.ranks
            arrays["latest_scores"] = RANK_TO_STORED * self.held_out.latest_ranks
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "RecipeState":
        members = range(len(arrays["n_epochs"]))
        held_out = None
        if "held_out_logits" in arrays:
            held_out = HeldOut(
                logits=arrays["held_out_logits"],
                ranks=RANK_TO_STORED * arrays["held_out_scores"],
                latest_ranks=RANK_TO_STORED * arrays["latest_scores"],
            )
        return cls(
            recipe=arrays["recipe"].item(),
            logs=[_stored_log(arrays, index) for index in members],
            checkpoints=[_stored_checkpoint(arrays, index) for index in members],
            held_out=held_out,
            snapshots=storage.unstack_weights(arrays, "snapshots/"),
            snapshot_epochs=arrays["snapshot_epochs"].tolist(),
            seconds=arrays["seconds"].item(),
        )


def histories(logs: Sequence[MemberLog]) -> np.ndarray:
    """The members' curves as `[epochs, members, 4]`. Those of a member that stopped go flat."""
    n_epochs = max(log.epoch for log in logs)
    curves = np.full((n_epochs, len(logs), 4), math.nan)
    for index, log in enumerate(logs):
        if not log.epoch:
            continue
        pairs = zip(log.train_scores, log.dev_scores, strict=True)
        rows = [(train.loss, train.accuracy, dev.loss, dev.accuracy) for train, dev in pairs]
        curves[: log.epoch, index] = rows
        curves[log.epoch :, index] = rows[-1]
    return curves


def test_histories(logs: Sequence[MemberLog]) -> np.ndarray:
    """The members' test loss and accuracy as `[epochs, members, 2]`, or NaN where there is none."""
    n_epochs = max(log.epoch for log in logs)
    curves = np.full((n_epochs, len(logs), 2), math.nan)
    for index, log in enumerate(logs):
        for epoch, score in log.test_scores.items():
            curves[epoch - 1, index] = (score.loss, score.accuracy)
    return curves


def checkpoint_arrays(checkpoint: Checkpoint, index: int) -> Arrays:
    """A member's arrays, under names such as `member0/weights/linears.0.bias`."""
    arrays = {}
    for name, array in checkpoint.weights.items():
        arrays[f"member{index}/weights/{name}"] = array
    for name, array in checkpoint.best_weights.items():
        arrays[f"member{index}/best_weights/{name}"] = array
    for name, state in checkpoint.optimizer_state.items():
        for key, array in state.items():
            arrays[f"member{index}/optimizer/{key}/{name}"] = array
    return arrays


def _stored_checkpoint(arrays: Arrays, index: int) -> Checkpoint:
    optimizer_state: OptimizerState = {}
    for path, array in storage.under_prefix(arrays, f"member{index}/optimizer/").items():
        key, _, name = path.partition("/")
        optimizer_state.setdefault(name, {})[key] = array
    return Checkpoint(
        weights=storage.under_prefix(arrays, f"member{index}/weights/"),
        best_weights=storage.under_prefix(arrays, f"member{index}/best_weights/"),
        optimizer_state=optimizer_state,
    )


def _stored_log(arrays: Arrays, index: int) -> MemberLog:
    rows = arrays["history"][: arrays["n_epochs"][index], index].tolist()
    return MemberLog(
        train_scores=[Score(*row[:2]) for row in rows],
        dev_scores=[Score(*row[2:]) for row in rows],
        best_epoch=int(arrays["best_epochs"][index]),
        best_rank=tuple((RANK_TO_STORED * arrays["best_scores"][index]).tolist()),
        max_loss=float(arrays["most_losses"][index]),
        diverged=bool(arrays["diverged"][index]),
        test_scores=_stored_test_scores(arrays, index),
    )


def _stored_test_scores(arrays: Arrays, index: int) -> dict[int, Score]:
    if "test_history" not in arrays:
        return {}
    rows = arrays["test_history"][:, index].tolist()
    return {epoch: Score(*row) for epoch, row in enumerate(rows, 1) if not math.isnan(row[1])}
