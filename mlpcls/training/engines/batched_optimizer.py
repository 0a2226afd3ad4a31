"""PyTorch's optimizer steps on members' flat weights, each member at a learning rate of its own."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

# The functional steps: building a torch.optim object imports torch._dynamo, which takes as long as torch itself.
from torch.optim.adam import adam
from torch.optim.rmsprop import rmsprop
from torch.optim.sgd import sgd

from mlpcls.training.engines import EPSILON, Job

MOST_PIECES = 32  # about as many tensors as CUDA's Adam takes in one launch
PIECE_MULTIPLE = 2048


class BatchedOptimizer:
    """Updates the trained parameters of `members` in place. It never asks the device for a value."""

    def __init__(self, job: Job, members: slice = slice(None)) -> None:
        self.config = job.config
        spans = job.shape.trained()
        sizes = [span.stop - span.start for span in spans.values()]
        self.weights = job.weights[members, : sum(sizes)]
        self.first, self.second = job.moments[:, members, : sum(sizes)]
        self.move = self.weights.new_empty(self.weights.shape)
        per_parameter = np.array([job.rates_and_penalties(name) for name in spans], np.float32)
        per_weight = torch.from_numpy(per_parameter.T.repeat(sizes, axis=1))
        self.rate_factor, self.decay, self.l1 = per_weight.to(job.weights.device)
        self.has_rate_factors = bool((per_parameter[:, 0] != 1).any())
        # CUDA's Adam gives each tensor one block of threads for 65,536 values, which leaves most of a GPU idle.
        n_pieces = max(1, MOST_PIECES // len(self.weights)) if self.weights.is_cuda else 1
        self.piece = PIECE_MULTIPLE * math.ceil(sum(sizes) / n_pieces / PIECE_MULTIPLE)

    def update(self, gradient: Tensor, rates: Tensor, steps_taken: Tensor) -> None:
        """`gradient` is `[k, trained]`, and is written over. `rates` is `[k, 1]` or one value, `steps_taken` `[k]`."""
        config = self.config
        if config.l1:
            gradient.addcmul_(self.weights.sign(), self.l1)
        if config.weight_decay and config.optimizer == "adamw":
            self.weights.mul_(1 - rates * self.decay)
        elif config.weight_decay:
            gradient.addcmul_(self.weights, self.decay)
        self._find_move(gradient, steps_taken)
        self.weights.addcmul_(self.move, rates * self.rate_factor if self.has_rate_factors else rates)

    def _find_move(self, gradient: Tensor, steps_taken: Tensor) -> None:
        """PyTorch's steps take one rate, so they step from zero at rate 1, and each member scales that move."""
        config = self.config
        move = self.move.zero_()
        plain: dict[str, Any] = {"lr": 1.0, "weight_decay": 0.0, "maximize": False}
        if config.optimizer == "sgd":
            sgd(
                [move], [gradient], [self.first],
                momentum=config.momentum, dampening=0.0, nesterov=False, foreach=False, **plain,
            )  # fmt: skip
        elif config.optimizer == "rmsprop":
            rmsprop(
                [move], [gradient], [self.second], [], [self.first], [torch.zeros(())],
                alpha=config.beta2, eps=EPSILON, momentum=config.momentum, centered=False, foreach=False, **plain,
            )  # fmt: skip
        else:
            moves, gradients, firsts, seconds = map(self._pieces, (move, gradient, self.first, self.second))
            steps = steps_taken[:, None].expand(-1, len(moves) // len(move)).float().flatten()
            adam(
                moves, gradients, firsts, seconds, [], list(steps),
                beta1=config.momentum, beta2=config.beta2, eps=EPSILON, amsgrad=False,
                fused=True, capturable=move.is_cuda, **plain,
            )  # fmt: skip

    def _pieces(self, values: Tensor) -> list[Tensor]:
        return [piece for own in values for piece in own.split(self.piece)] if values.is_cuda else list(values)
