"""Stochastic gradient descent, written out. It takes the same steps as `torch.optim.SGD`.

Building any `torch.optim` object loads PyTorch's compiler, which takes longer than a lab trains.
"""

from typing import Any

import torch
from torch import Tensor


class SGD:
    """Each of `param_groups` is a dict with its `params`, `lr` and `weight_decay`."""

    def __init__(
        self, param_groups: list[dict[str, Any]], momentum: float = 0.0, nesterov: bool = False
    ) -> None:
        self.param_groups = param_groups
        self.momentum = momentum
        self.nesterov = nesterov
        self.state: dict[Tensor, dict[str, Tensor]] = {}

    def zero_grad(self) -> None:
        for group in self.param_groups:
            for w in group["params"]:
                w.grad = None

    @torch.no_grad()
    def step(self) -> None:
        for group in self.param_groups:
            for w in group["params"]:
                if w.grad is None:
                    continue
                gradient = w.grad
                if group["weight_decay"]:
                    gradient = gradient + group["weight_decay"] * w
                velocity = gradient
                if w in self.state:  # after the first step, the earlier gradients count too
                    velocity = gradient + self.momentum * self.state[w]["momentum_buffer"]
                self.state[w] = {"momentum_buffer": velocity}
                if self.nesterov:
                    w -= group["lr"] * (gradient + self.momentum * velocity)
                else:
                    w -= group["lr"] * velocity
