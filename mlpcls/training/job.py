"""What is fixed before the first step: the rows, their order in each epoch, and the learning rates.

The Runner and the engines read these from here. They follow from the seed and the epoch alone, so
a resumed run gets the same.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from mlpcls.config.schema import ResolvedConfig
from mlpcls.model.architecture import Architecture, Shapes, Weights
from mlpcls.model.custom.own_functions import OwnFunctions
from mlpcls.model.whitening import Whitening
from mlpcls.training.schedules import lr_factors
from mlpcls.training.update_settings import UpdateSettings, update_settings

# For each parameter, its running averages under the names that torch.optim gives them.
OptimizerState = dict[str, dict[str, np.ndarray]]


@dataclass(frozen=True)
class Member:
    """One network to train. A lab has one, and an ensemble has one for each fold."""

    train_rows: np.ndarray
    dev_rows: np.ndarray
    seed: tuple[int, ...]  # the config's seed, the fold and, after the first, the recipe
    lr: float

    @functools.cached_property
    def torch_seed(self) -> int:
        return int(np.random.default_rng(self.seed).integers(2**31))


@dataclass(frozen=True)
class Job:
    """Members of one architecture, to be trained on rows of `inputs`."""

    config: ResolvedConfig
    architecture: Architecture
    members: Sequence[Member]
    inputs: np.ndarray  # [rows, columns] float32
    labels: np.ndarray  # [rows] int32
    row_weights: np.ndarray  # [rows], which count in the loss and in the scores
    class_weights: np.ndarray  # [classes], which count in the loss
    n_threads: int = 1
    n_folds: int = 1  # so many consecutive members belong to one run
    has_dev_folds: bool = False  # whether each of those has its own fold of the rows as dev rows
    functions: OwnFunctions = field(default_factory=OwnFunctions)
    test_rows: np.ndarray | None = None  # whose curve is recorded in place of a dev curve
    whitening: Whitening | None = None  # which `inputs` have been through

    @property
    def runs_users_code(self) -> bool:
        return bool(self.architecture.name or self.functions.names)

    @functools.cached_property
    def n_train(self) -> np.ndarray:
        """How many training rows each member has."""
        return np.array([len(member.train_rows) for member in self.members])

    @functools.cached_property
    def batch_size(self) -> int:
        n_rows = int(self.n_train.max())
        if self.config.batch_size == "full":
            return n_rows
        return min(self.config.batch_size, n_rows)

    @functools.cached_property
    def shuffles(self) -> bool:
        return self.config.shuffle and self.batch_size < self.n_train.max()

    @functools.cached_property
    def loss_weights(self) -> np.ndarray:
        """Each row's weight in the training loss."""
        return (self.row_weights * self.class_weights[self.labels]).astype(np.float32)

    def for_encoded_rows(self, weights: Weights) -> Weights:
        """A member's weights as a classifier holds them: with any whitening folded in."""
        if self.whitening is None:
            return weights
        return self.whitening.fold_into(weights)

    def n_batches(self, member: Member) -> int:
        return math.ceil(len(member.train_rows) / self.batch_size)

    def shuffled_rows(self, member: Member, epoch: int) -> np.ndarray:
        """The member's training rows, in the order of this epoch. Epochs count from 0 here."""
        if not self.shuffles:
            return member.train_rows
        rng = np.random.default_rng(np.array([*member.seed, epoch + 1], np.uint32))
        return rng.permutation(member.train_rows)

    def dropout_seed(self, member: Member, epoch: int) -> int:
        return (member.torch_seed + epoch * self.n_batches(member)) % 2**32

    def learning_rates(self, member: Member, epoch: int, n_epochs: int) -> list[float]:
        """The learning rate of each step of this epoch, in a run of `n_epochs`."""
        n_batches = self.n_batches(member)
        steps = epoch * n_batches + np.arange(n_batches)
        return (member.lr * lr_factors(self.config, steps, n_epochs * n_batches)).tolist()

    def rates_by_epoch(self, member: Member, n_done: int, last_epoch: int) -> np.ndarray:
        """The learning rate of the first step in each of the first `n_done` epochs."""
        n_batches = self.n_batches(member)
        epochs = np.arange(n_done)
        # `schedule: plateau` shortens a run to `last_epoch` when half of those are done.
        planned_lengths = np.where(epochs < last_epoch // 2, self.config.epochs, last_epoch)
        return member.lr * lr_factors(self.config, epochs * n_batches, planned_lengths * n_batches)

    def update_settings(self, trained: Shapes) -> dict[str, UpdateSettings]:
        """Each trained parameter's multiple of the learning rate, and its penalties."""
        n_batches = max(self.n_batches(member) for member in self.members)
        return update_settings(self.config, self.architecture, trained, n_batches)
