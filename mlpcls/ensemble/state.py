"""The state of all members of a job. A resumed run needs nothing else."""

import math
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from mlpcls import metrics
from mlpcls.model import initialization, modules
from mlpcls.model.binning import fit_bins
from mlpcls.prediction.classifier import Ensemble
from mlpcls.training.job import Job, Member
from mlpcls.training.runner import MemberState
from mlpcls.training.scoring import Scores

DIVERGED = (
    1000  # a loss this many times its starting value has diverged, even if it is still finite
)
AS_LOSS = np.array([1, -1])  # a rank holds minus the loss, and files hold the loss


@dataclass
class State:
    """Each member's tensors are views of these, so that an engine can train all of them at once."""

    weights: Tensor  # [members, parameters]
    moments: Tensor  # [2, members, parameters]
    best_weights: Tensor  # [members, parameters]
    members: list[MemberState]
    snapshots: list[np.ndarray]  # the first member's weights
    snapshot_epochs: list[int]
    seconds: float = 0.0
    recipe: int = 0  # its place in the portfolio
    # With folds: each member's dev logits `[members, outputs, rows]` at the epoch that the other folds found best,
    # those folds' rank then, and each member's own latest rank.
    held_out_logits: np.ndarray = field(default_factory=lambda: np.empty(0))
    held_out_ranks: np.ndarray = field(default_factory=lambda: np.empty((0, 2)))
    latest_ranks: np.ndarray = field(default_factory=lambda: np.empty((0, 2)))

    @property
    def epoch(self) -> int:
        return max(len(member.history) for member in self.members)

    @property
    def running(self) -> list[int]:
        """The members that have neither diverged nor stopped early."""
        return [k for k, member in enumerate(self.members) if member.running]

    def to_arrays(self) -> dict[str, np.ndarray]:
        values = {
            "weights": self.weights.cpu(),
            "moments": self.moments.cpu(),
            "best_weights": self.best_weights.cpu(),
            "history": histories(self.members),
            "n_epochs": [len(member.history) for member in self.members],
            "best_scores": AS_LOSS * [member.best_rank for member in self.members],
            "best_epochs": [member.best_epoch for member in self.members],
            "most_losses": [member.max_loss for member in self.members],
            "running": [member.running for member in self.members],
            "diverged": [member.diverged for member in self.members],
            "held_out_scores": AS_LOSS * self.held_out_ranks,
            "latest_scores": AS_LOSS * self.latest_ranks,
        }
        for name in ("snapshots", "snapshot_epochs", "seconds", "recipe", "held_out_logits"):
            values[name] = getattr(self, name)
        return {name: np.asarray(value) for name, value in values.items()}

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray], device: str) -> "State":
        keys = ("weights", "moments", "best_weights")
        weights, moments, best = (torch.tensor(arrays[key], device=device) for key in keys)
        members = []
        for k in range(len(weights)):
            curves = arrays["history"][
                : arrays["n_epochs"][k] if "n_epochs" in arrays else None, k
            ].tolist()
            member = MemberState(
                weights[k], moments[:, k], best[k], float(arrays["most_losses"][k])
            )
            member.history = [(Scores(*row[:2]), Scores(*row[2:])) for row in curves]
            member.best_rank = tuple((AS_LOSS * arrays["best_scores"][k]).tolist())
            member.best_epoch = int(arrays["best_epochs"][k])
            member.running = bool(arrays["running"][k])
            member.diverged = bool(arrays["diverged"][k])
            members.append(member)
        state = cls(
            weights,
            moments,
            best,
            members,
            list(arrays["snapshots"]),
            arrays["snapshot_epochs"].tolist(),
        )
        state.seconds, state.recipe = arrays["seconds"].item(), arrays["recipe"].item()
        state.held_out_logits = arrays["held_out_logits"]
        state.held_out_ranks = AS_LOSS * arrays["held_out_scores"].reshape(-1, 2)
        state.latest_ranks = AS_LOSS * arrays["latest_scores"].reshape(-1, 2)
        return state


def histories(members: list[MemberState]) -> np.ndarray:
    """`[epochs, members, 4]`, with the columns of a History. The curves of a member that stopped early go flat."""
    curves = np.full((max(len(member.history) for member in members), len(members), 4), math.nan)
    for k, member in enumerate(members):
        if own := [
            (train.loss, train.accuracy, dev.loss, dev.accuracy) for train, dev in member.history
        ]:
            curves[: len(own), k] = own
            curves[len(own) :, k] = own[-1]
    return curves


def initial_state(job: Job) -> State:
    start = np.stack([_initial_weights(job, member) for member in job.members])
    weights = torch.tensor(start, device=job.config.device)
    moments = weights.new_zeros(2, *weights.shape)
    best_weights = weights.clone()
    members = [
        MemberState(
            weights[k],
            moments[:, k],
            best_weights[k],
            DIVERGED * _initial_loss(job, member, start[k]),
        )
        for k, member in enumerate(job.members)
    ]
    return State(
        weights, moments, best_weights, members, snapshots=[start[0].copy()], snapshot_epochs=[0]
    )


def _initial_weights(job: Job, member: Member) -> np.ndarray:
    """What is fitted before training sees only this member's own training rows."""
    if job.architecture.name:
        return modules.drawn_weights(job.architecture, member.torch_seed)
    flat = initialization.initial_weights(job.architecture, job.config, member.seed)
    fit_bins(
        job.architecture, job.config.step_kind, flat, job.inputs, job.labels, member.train_rows
    )
    initialization.weigh_tokens(
        job.architecture, job.config.token_fdr, flat, job.inputs, job.labels, member.train_rows
    )
    return flat


@np.errstate(all="ignore")
def _initial_loss(job: Job, member: Member, flat: np.ndarray) -> float:
    """On a few rows, and at least 1."""
    rows = np.resize(member.train_rows, 32)
    logits = Ensemble(job.architecture, flat[None]).logits(job.inputs[rows])[0]
    return max(metrics.mean_loss(metrics.log_softmax(logits), job.labels[rows]), 1.0)
