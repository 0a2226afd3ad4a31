"""The training loop, which keeps the best epoch's checkpoint.

`mlpcls init runner` writes it and its `EpochLog` as one file, which needs only PyTorch.
"""

import copy
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.lr_scheduler import ReduceLROnPlateau

from mlpcls.training.epoch_log import NO_SCORE, EpochLog, Score

Data = Any  # a pair of tensors (x, y), or a DataLoader that yields such pairs


class Runner:
    """Trains a model, and keeps the weights of the epoch with the best dev accuracy.

    `scheduler` steps after each epoch, `clip` is the largest norm of a step's gradient, and
    `device` is where the model trains.
    """

    def __init__(
        self,
        model: nn.Module,
        optimizer: Any,
        loss_fn: Callable[..., Tensor],
        scheduler: Any = None,
        clip: float | None = None,
        device: str | torch.device | None = None,
    ) -> None:
        self.device = next(model.parameters()).device if device is None else torch.device(device)
        self.model = model.to(self.device)
        self.optimizer = optimizer
        self.loss_fn = loss_fn.to(self.device) if isinstance(loss_fn, nn.Module) else loss_fn
        self.scheduler = scheduler
        self.clip = clip
        self.log = EpochLog()
        self.best_state = copy_state_dict(model)
        self.threshold: float | None = None

    def train(
        self,
        train_data: Data,
        dev_data: Data = None,
        epochs: int = 100,
        batch_size: int | None = None,
        patience: int | None = None,
    ) -> dict[str, list[float]]:
        """Train, put the best epoch's weights back into the model, and return the history."""
        for _ in range(epochs):
            self.run_epoch(train_data, dev_data, batch_size)
            if self.should_stop(patience):
                break
        self.model.load_state_dict(self.best_state)
        return self.log.history()

    def run_epoch(self, train_data: Data, dev_data: Data, batch_size: int | None = None) -> None:
        """Train on each row once, score the dev rows, and keep a checkpoint if it is the best."""
        train_score = self.train_epoch(train_data, batch_size)
        dev_score = NO_SCORE if dev_data is None else self.evaluate(dev_data, batch_size)
        self.log.record(train_score, dev_score)
        if self.log.best_epoch == self.log.epoch:
            self.best_state = copy_state_dict(self.model)
        if self.scheduler is not None:
            self.step_scheduler(train_score if dev_data is None else dev_score)

    def train_epoch(self, data: Data, batch_size: int | None = None) -> Score:
        """Take a step for each batch. The score is that of the outputs before each step."""
        self.model.train()
        results = []
        for inputs, *targets in self.batches(data, batch_size, shuffle=True):
            outputs = self.train_step(inputs, *targets)
            results.append((outputs, *targets))
        return self.score(*join_batches(results))

    def train_step(self, inputs: Tensor, *targets: Tensor) -> Tensor:
        """The forward pass, the backward pass and the update, on one batch."""
        self.optimizer.zero_grad()
        outputs = self.model(inputs)
        loss = self.loss_fn(outputs, *targets)
        loss.backward()
        if self.clip is not None:
            nn.utils.clip_grad_norm_(self.model.parameters(), self.clip)
        self.optimizer.step()
        return outputs.detach()

    def evaluate(self, data: Data, batch_size: int | None = None) -> Score:
        """The loss and the accuracy on labelled rows."""
        return self.score(*self.forward_all(data, batch_size))

    def predict(self, data: Data, batch_size: int | None = None) -> Tensor:
        """The index of each row's predicted class."""
        outputs, *_ = self.forward_all(data, batch_size)
        return self.classes_of(outputs, labels=outputs)

    @property
    def best_epoch(self) -> int:
        """The epoch whose weights are kept, counted from 1."""
        return self.log.best_epoch

    def should_stop(self, patience: int | None) -> bool:
        if self.log.diverged:
            message = f"Training diverged in epoch {self.log.epoch}. Try a lower learning rate."
            warnings.warn(message, stacklevel=3)
        return self.log.diverged or self.log.is_stalled(patience)

    @torch.no_grad()
    def forward_all(self, data: Data, batch_size: int | None = None) -> list[Tensor]:
        """The outputs of all rows in eval mode, followed by their labels."""
        self.model.eval()
        results = []
        for inputs, *targets in self.batches(data, batch_size, shuffle=False):
            results.append((self.model(inputs), *targets))
        return join_batches(results)

    @torch.no_grad()
    def score(self, outputs: Tensor, labels: Tensor, *other_targets: Tensor) -> Score:
        loss = self.loss_fn(outputs, labels, *other_targets).item()
        predictions = self.classes_of(outputs, labels)
        if labels.numel() > len(labels):  # they are one-hot
            labels = labels.argmax(dim=1)
        accuracy = (predictions == labels.flatten()).sum().item() / len(labels)
        return Score(loss, accuracy, rank=(accuracy, -loss))  # a tie goes to the lower loss

    def classes_of(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """The class with the largest output. A lone output is compared with a threshold."""
        if outputs.numel() > len(outputs):
            return outputs.argmax(dim=1)
        if self.threshold is None:
            # A probability of 0.999 costs next to nothing for class 1, but a logit of 0.999 does.
            ones = torch.ones_like(labels)
            loss_near_one = self.loss_fn(torch.full_like(outputs, 0.999), ones)
            loss_at_half = self.loss_fn(torch.full_like(outputs, 0.5), ones)
            self.threshold = 0.5 if loss_near_one < 0.1 * loss_at_half else 0.0
        return (outputs.flatten() > self.threshold).long()

    def step_scheduler(self, score: Score) -> None:
        if isinstance(self.scheduler, ReduceLROnPlateau):
            self.scheduler.step(score.loss if self.scheduler.mode == "min" else score.accuracy)
        else:
            self.scheduler.step()

    def batches(self, data: Data, batch_size: int | None, shuffle: bool) -> Iterator[list[Tensor]]:
        """Each batch's tensors, on the device. A DataLoader makes its own batches."""
        if isinstance(data, Tensor):
            data = (data,)
        if isinstance(data, tuple | list) and isinstance(data[0], Tensor):
            data = split_into_batches(data, batch_size, shuffle)
        for batch in data:
            tensors = [batch] if isinstance(batch, Tensor) else batch
            yield [tensor.to(self.device) for tensor in tensors]


def copy_state_dict(model: nn.Module) -> dict[str, Any]:
    """A checkpoint. The tensors in `state_dict()` are the model's own, which each step changes."""
    state = model.state_dict()
    for name, value in state.items():
        if type(value) is Tensor:
            state[name] = value.clone()  # several times as fast as deepcopy
        else:  # such as a lazy layer's weight, which has no values yet
            state[name] = copy.deepcopy(value)
    return state


def split_into_batches(tensors: Data, batch_size: int | None, shuffle: bool) -> Iterator[Data]:
    n_rows = len(tensors[0])
    if batch_size is None:
        yield tensors
        return
    order = torch.randperm(n_rows) if shuffle else torch.arange(n_rows)
    for rows in order.split(batch_size):
        yield [tensor[rows.to(tensor.device)] for tensor in tensors]


def join_batches(batches: list[tuple[Tensor, ...]]) -> list[Tensor]:
    """From a tuple of tensors for each batch, to each of those tensors for all rows."""
    return [torch.cat(column) for column in zip(*batches, strict=True)]
