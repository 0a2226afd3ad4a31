"""What is fixed before the first step: the rows, their order in each epoch, and each step's learning rate.

Every engine reads these from here. They follow from the seed and the epoch alone, so a resumed run gets the same.
"""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mlpcls import metrics
from mlpcls.config.schema import ResolvedConfig
from mlpcls.errors import InputError
from mlpcls.model.architecture import Architecture
from mlpcls.model.custom import OwnFunctions
from mlpcls.model.mlp import mean_loss
from mlpcls.model.module_checks import own_loss
from mlpcls.planning.presets import DECOUPLED
from mlpcls.training.scoring import DevScorer, Scores


@dataclass(frozen=True)
class Member:
    train_rows: np.ndarray
    dev_rows: np.ndarray
    seed: tuple[int, ...]  # the config's seed, the fold and, after the first, the recipe
    lr: float

    @functools.cached_property
    def torch_seed(self) -> int:
        return int(np.random.default_rng(self.seed).integers(2**31))


class UpdateSettings(NamedTuple):
    """Of one parameter."""

    lr_factor: float
    weight_decay: float
    l1: float
    is_orthogonalized: bool  # by Muon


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
    n_folds: int = 1  # so many members in a row share one pool of rows, and each has one fold of it as its dev rows
    functions: OwnFunctions = OwnFunctions()  # noqa: RUF009  (frozen)

    @functools.cached_property
    def n_train(self) -> np.ndarray:
        return np.array([len(member.train_rows) for member in self.members])

    @functools.cached_property
    def batch_size(self) -> int:
        most = int(self.n_train.max())
        return most if self.config.batch_size == "full" else min(self.config.batch_size, most)

    @functools.cached_property
    def shuffles(self) -> bool:
        return self.config.shuffle and self.batch_size < self.n_train.max()

    @functools.cached_property
    def loss_weights(self) -> np.ndarray:
        """Each row's weight in the training loss."""
        return (self.row_weights * self.class_weights[self.labels]).astype(np.float32)

    @functools.cached_property
    def tensors(self) -> tuple[Tensor, ...]:
        """The inputs, labels and loss weights on the device."""
        arrays = (self.inputs, self.labels.astype(np.int64), self.loss_weights)
        return tuple(torch.from_numpy(array).to(self.config.device) for array in arrays)

    def n_batches(self, member: Member) -> int:
        return math.ceil(len(member.train_rows) / self.batch_size)

    def shuffled_rows(self, member: Member, epoch: int) -> np.ndarray:
        if not self.shuffles:
            return member.train_rows
        rng = np.random.default_rng(np.array([*member.seed, epoch + 1], np.uint32))
        return rng.permutation(member.train_rows)

    def dropout_seed(self, member: Member, epoch: int) -> int:
        return (member.torch_seed + epoch * self.n_batches(member)) % 2**32

    def learning_rates(
        self, member: Member, epoch: int, last_epoch: int | None = None
    ) -> list[float]:
        """For each step of the epoch."""
        n_batches = self.n_batches(member)
        steps = epoch * n_batches + np.arange(n_batches)
        n_steps = (last_epoch or self.config.epochs) * n_batches
        return (member.lr * lr_schedule(self.config, steps, n_steps)).tolist()

    def update_settings(self, name: str) -> UpdateSettings:
        size = self.architecture.parameters()[name]
        is_matrix = "weight" in name and len(size) > 1
        lr_factor, decay_factor = (
            self._layer_factors(name, size) if self.config.layer_rates else (1.0, 1.0)
        )
        l1 = self.config.l1 if is_matrix else 0.0
        if self.config.optimizer == "muon" and name in self.architecture.hidden_matrices():
            return UpdateSettings(1.0, self.config.weight_decay, l1, is_orthogonalized=True)
        share = (
            0.25 if self.config.optimizer == "muon" else 1.0
        )  # of the rate, at which AdamW updates the rest
        return UpdateSettings(
            share * lr_factor, share * decay_factor * self.config.weight_decay, l1, False
        )

    def _layer_factors(self, name: str, size: tuple[int, ...]) -> tuple[float, float]:
        """A parameter's multiples of `lr` and of `weight_decay`. A layer with 128 inputs takes both as they are."""
        kind = name.rstrip("0123456789")
        if kind == "weight":
            return math.sqrt(128 / size[0]), 1.0
        if kind == "token":
            # Tokens are many and each is seldom seen, so they learn fast and decay fast, whatever the other decays are.
            # In an epoch of many steps they decay more slowly, to last until they are seen again.
            decay = 10 * min(1, 40 / max(map(self.n_batches, self.members)))
            is_decoupled = self.config.optimizer in DECOUPLED and self.config.weight_decay > 0
            return 24.0, decay / self.config.weight_decay if is_decoupled else 1.0
        return {"scale": (64.0, 6.0), "lookup": (4.0, 1.0), "bias": (1.0, 0.0)}.get(
            kind, (1.0, 0.1)
        )

    def loss_function(self) -> Callable[[Tensor, Tensor, Tensor], Tensor]:
        """Of the logits, the labels and the rows' weights."""
        if self.functions.loss_fn is None:
            return functools.partial(mean_loss, smoothing=self.config.label_smoothing)
        if (self.loss_weights != 1).any():
            raise InputError(
                "loss_fn takes the place of the weighted loss, so it goes with no class or row weights."
            )
        loss_fn = own_loss(self.functions.loss_fn, self.architecture.n_outputs, self.config.device)
        return lambda logits, labels, _: loss_fn(logits, labels)

    def dev_scorer(self, members: Sequence[Member]) -> DevScorer:
        labels = [self.labels[member.dev_rows] for member in members]
        weights = [self.row_weights[member.dev_rows] for member in members]
        return DevScorer(self.config.monitor, labels, weights, self.class_weights)

    def score_train_rows(self, logits: np.ndarray, rows: np.ndarray) -> Scores:
        """Without label smoothing or class weights, so that the train and dev curves compare."""
        losses, hits = metrics.losses_and_hits(logits.T[None], self.labels[rows][None])
        weights = self.row_weights[rows]
        return Scores(
            float(losses[0] @ weights / weights.sum()), float(hits[0] @ weights / weights.sum())
        )


def lr_schedule(config: ResolvedConfig, step: np.ndarray, n_steps: np.ndarray | int) -> np.ndarray:
    """The multiple of `lr` at each step, counted from 0."""
    n_warm = np.floor(config.warmup * n_steps)
    factor = np.ones(step.shape)
    if config.schedule == "cosine":
        factor = 0.5 + 0.5 * np.cos(np.pi * (step - n_warm) / (n_steps - n_warm))
    elif config.schedule == "plateau":  # constant for the first half, then linear down to 0
        factor = np.minimum(1, 2 * (1 - step / n_steps))
    return (
        np.where(step < n_warm, (step + 1) / np.maximum(n_warm, 1), factor)
        if config.warmup
        else factor
    )
