"""The training loop, and the rule that keeps the best checkpoint."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from mlpcls.model.modules import build, predict, store_buffers
from mlpcls.model.torch_state import seeded
from mlpcls.training.job import Job, Member
from mlpcls.training.optimizers import make_optimizer
from mlpcls.training.scoring import Scores


@dataclass
class MemberState:
    """All that changes as one network trains. A lab has one member, and an ensemble has several."""

    weights: Tensor  # all parameters as one flat vector, of which the module's parameters are views
    moments: Tensor  # the optimizer's running averages
    best_weights: Tensor
    max_loss: float  # past this train loss, training has diverged
    history: list[tuple[Scores, Scores]] = field(
        default_factory=list
    )  # on the train rows and on the dev rows
    best_rank: tuple[float, float] = (-math.inf, -math.inf)
    best_epoch: int = 0
    last_epoch: int | None = None  # where `schedule: plateau` has cut the run short
    running: bool = True
    diverged: bool = False

    def end_epoch(self, train: Scores, dev: Scores, patience: int | None) -> None:
        self.history.append((train, dev))
        epoch = len(self.history)
        self.diverged = not (train.loss <= self.max_loss and dev.is_finite)

        # A rank is the dev accuracy, with ties going to the lower dev loss. Without dev rows, the last epoch is kept.
        if not self.diverged and (dev.rank is None or dev.rank > self.best_rank):
            self.best_weights.copy_(self.weights)
            self.best_rank = dev.rank or self.best_rank
            self.best_epoch = epoch

        is_stalled = patience is not None and epoch - self.best_epoch >= patience
        self.running = not (self.diverged or is_stalled or epoch == self.last_epoch)


class Runner:
    """Trains one member: our MLP, or a user's module. The engines are faster equivalents of this loop."""

    def __init__(self, job: Job, member: Member, state: MemberState) -> None:
        self.job = job
        self.member = member
        self.state = state
        self.model = build(job.architecture, state.weights, job.config.dropout)
        self.optimizer = make_optimizer(
            job, self.model, state.moments, len(state.history) * job.n_batches(member)
        )
        self.loss_fn = job.loss_function()  # `mlp.mean_loss`, unless the user has given another
        self.inputs, self.labels, self.row_weights = job.tensors
        self.score_dev_rows = job.dev_scorer([member])

    def run(self) -> Iterator[np.ndarray]:
        """Yields the dev rows' logits after each epoch, so that the caller can show progress and save."""
        config = self.job.config
        for epoch in range(len(self.state.history), config.epochs):
            # Dropout draws from a generator that is seeded for each epoch, so a resumed run gets the same masks.
            with seeded(self.job.dropout_seed(self.member, epoch), self.inputs.device):
                train_scores = self.train_epoch(epoch)
                dev_logits = (
                    predict(self.model, self.inputs[self.member.dev_rows], self.job.architecture)
                    .T.cpu()
                    .numpy()
                )
            (dev_scores,) = self.score_dev_rows(dev_logits[None])
            self.state.end_epoch(train_scores, dev_scores, config.patience)
            yield dev_logits
            if not self.state.running:
                return

    def train_epoch(self, epoch: int) -> Scores:
        rows = self.job.shuffled_rows(self.member, epoch)
        batches = torch.as_tensor(rows, device=self.inputs.device).split(self.job.batch_size)
        rates = self.job.learning_rates(self.member, epoch, self.state.last_epoch)
        self.model.train()
        logits = [self.train_step(batch, lr) for batch, lr in zip(batches, rates, strict=True)]
        store_buffers(self.model, self.job.architecture, self.state.weights)
        return self.job.score_train_rows(torch.cat(logits).cpu().numpy(), rows)

    def train_step(self, batch: Tensor, lr: float) -> Tensor:
        self.optimizer.zero_grad()
        logits = self.model(self.inputs[batch])
        loss = self.loss_fn(logits, self.labels[batch], self.row_weights[batch])
        loss.backward()
        self.optimizer.step(lr)
        return logits.detach()
