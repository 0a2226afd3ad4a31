"""What changes as a member trains, and how it starts. The Runner and the engines share these."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from mlpcls.model.architecture import Weights
from mlpcls.model.binning import fit_bins
from mlpcls.model.initialization import draw_weights
from mlpcls.model.token_weights import fit_token_weights
from mlpcls.training.epoch_log import EpochLog, Score
from mlpcls.training.job import Job, Member, OptimizerState


@dataclass
class MemberLog(EpochLog):
    """The Runner's log, with what else ends a member of a run."""

    last_epoch: int = 0  # the config's `epochs`, until `schedule: plateau` shortens the run
    is_cancelled: bool = False  # because another fold has diverged
    own_rates: list[float] = field(default_factory=list)  # each epoch's, under the user's optimizer
    # By epoch, in a run without dev rows. They are only shown, and nothing is chosen by them.
    test_scores: dict[int, Score] = field(default_factory=dict)

    def is_running(self, patience: int | None) -> bool:
        if self.diverged or self.is_cancelled or self.is_stalled(patience):
            return False
        return self.epoch < self.last_epoch


@dataclass(frozen=True)
class Checkpoint:
    """With its log, all that a member needs to go on training."""

    weights: Weights
    best_weights: Weights
    optimizer_state: OptimizerState = field(default_factory=dict)


class Trainer(Protocol):
    """Trains a job's members from their checkpoints, and fills in their logs."""

    def train(self, after_epoch: Callable[[np.ndarray], None]) -> None:
        """Train until no member is running.

        `after_epoch` gets the dev logits `[members, outputs, rows]`, padded to the most rows.
        """

    def weights(self, index: int) -> Weights:
        """A copy of a member's current weights."""

    def best_weights(self, index: int) -> Weights:
        """A copy of a member's weights from its best epoch so far."""

    def checkpoint(self, index: int) -> Checkpoint:
        """A copy of a member's state."""


def initial_weights(job: Job, member: Member) -> Weights:
    """The weights that a member starts from. Bins and token weights fit its own training rows."""
    architecture = job.architecture
    config = job.config
    weights = {}
    if not architecture.runs_in_numpy:  # it may have layers that only its constructor knows of
        from mlpcls.model.modules import build_module, weights_of

        weights = weights_of(build_module(architecture, member.torch_seed))
    if "init" in architecture.replaced_keys:
        return weights

    drawn = draw_weights(architecture, config, member.seed)
    data = (job.inputs, job.labels, member.train_rows)
    if "embedding.edge" in drawn:
        edges, slopes = fit_bins(architecture, config.step_kind, *data)
        drawn["embedding.edge"] = edges
        drawn["embedding.slope"] = slopes
    if "embedding.token_weight" in drawn:
        drawn["embedding.token_weight"] = fit_token_weights(architecture, config.token_fdr, *data)
    if architecture.runs_in_numpy:
        return drawn
    for name, values in drawn.items():
        if name in weights and weights[name].shape == values.shape:
            weights[name] = values
    return weights
