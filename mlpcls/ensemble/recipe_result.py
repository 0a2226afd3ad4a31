"""What the training of one recipe came to: its members at their best epochs, and their curves."""

from dataclasses import dataclass

import numpy as np

from mlpcls import storage
from mlpcls.ensemble.members import RecipeTraining
from mlpcls.ensemble.state import histories, test_histories
from mlpcls.metrics import History
from mlpcls.model.architecture import Weights
from mlpcls.planning.encoded_dataset import EncodedDataset
from mlpcls.prediction.classifier import Classifier
from mlpcls.prediction.ensemble import Ensemble
from mlpcls.training.job import Job, Member
from mlpcls.training.member_state import MemberLog


@dataclass(frozen=True)
class RecipeResult:
    members: list[Weights]  # each at its best checkpoint
    at_best: np.ndarray  # the dev rows' log-probabilities from those weights, not yet calibrated
    held_out: np.ndarray  # with folds, the same at the epochs that the other folds picked
    history: History  # the members' mean
    best_epochs: np.ndarray  # [members]
    snapshots: list[Weights]  # of the job's first member as it trained
    snapshot_epochs: np.ndarray
    seconds: float
    diverged: bool

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {
            "at_best": self.at_best,
            "held_out": self.held_out,
            "history": self.history.to_array(),
            "best_epochs": self.best_epochs,
            "snapshot_epochs": self.snapshot_epochs,
            "seconds": np.array(self.seconds),
            "diverged": np.array(self.diverged),
            **storage.stack_weights(self.members, "weights/"),
            **storage.stack_weights(self.snapshots, "snapshots/"),
        }

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> "RecipeResult":
        return cls(
            members=storage.unstack_weights(arrays, "weights/"),
            at_best=arrays["at_best"],
            held_out=arrays["held_out"],
            history=History.from_array(arrays["history"]),
            best_epochs=arrays["best_epochs"],
            snapshots=storage.unstack_weights(arrays, "snapshots/"),
            snapshot_epochs=arrays["snapshot_epochs"],
            seconds=arrays["seconds"].item(),
            diverged=arrays["diverged"].item(),
        )


@np.errstate(all="ignore")  # a diverged network overflows
def recipe_result(training: RecipeTraining, encoded: EncodedDataset, run: int = 0) -> RecipeResult:
    """The result of one of the runs that trained together."""
    indices = slice(run * encoded.n_members, (run + 1) * encoded.n_members)
    logs = training.logs[indices]
    members = training.best_weights(indices)
    ensemble = Ensemble(training.job.architecture, members)
    classifier = Classifier([ensemble], encoded.encoder, encoded.classes)
    at_best = encoded.log_probabilities(classifier, "dev")
    held_out = None
    if training.held_out is not None and encoded.fold_of_dev_row is not None:
        held_out = training.held_out.log_probabilities(indices, encoded.fold_of_dev_row)
    if held_out is None:
        held_out = at_best
    return RecipeResult(
        members=members,
        at_best=at_best.astype(np.float32),
        held_out=held_out.astype(np.float32),
        history=_history(training.job, training.job.members[indices.start], logs),
        best_epochs=np.array([log.best_epoch for log in logs]),
        snapshots=training.snapshots,
        snapshot_epochs=np.array(training.snapshot_epochs),
        seconds=training.seconds,
        diverged=any(log.diverged for log in logs) or not all(map(_are_finite, members)),
    )


def _history(job: Job, first_member: Member, logs: list[MemberLog]) -> History:
    """The mean curves of a run's members, with the learning rate that they share."""
    curves = histories(logs).mean(axis=1)
    longest = max(logs, key=lambda log: log.epoch)
    if longest.own_rates:
        rates = np.array(longest.own_rates)
    else:
        rates = job.rates_by_epoch(first_member, longest.epoch, longest.last_epoch)
    return History.from_array(np.column_stack([curves, rates, test_histories(logs).mean(axis=1)]))


def _are_finite(weights: Weights) -> bool:
    return all(np.isfinite(array).all() for array in weights.values())
