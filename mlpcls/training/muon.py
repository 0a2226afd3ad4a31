"""Muon: Nesterov momentum, orthogonalized (Jordan and others, 2024).

It takes the steps of `torch.optim.Muon`, but in float32, as the engines do.
"""

from typing import Any

import torch
from torch import Tensor

from mlpcls.training.update_settings import N_ITERATIONS, NEWTON_SCHULZ

MIN_NORM = 1e-7


class Muon:
    """For matrices only. Each of `param_groups` has its `params`, `lr` and `weight_decay`."""

    def __init__(self, param_groups: list[dict[str, Any]], momentum: float) -> None:
        self.param_groups = param_groups
        self.momentum = momentum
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
                if w not in self.state:
                    self.state[w] = {"exp_avg": torch.zeros_like(w)}
                mean_gradient = self.state[w]["exp_avg"]
                mean_gradient.lerp_(w.grad, 1 - self.momentum)
                w *= 1 - group["lr"] * group["weight_decay"]
                w -= group["lr"] * muon_direction(w.grad, mean_gradient, self.momentum)


def muon_direction(gradient: Tensor, mean_gradient: Tensor, momentum: float) -> Tensor:
    """The direction of a step, for matrices `[..., outputs, inputs]`."""
    nesterov = gradient.lerp(mean_gradient, momentum)
    n_outputs, n_inputs = nesterov.shape[-2:]
    if n_outputs <= n_inputs:
        return _orthogonalize(nesterov)
    # A tall matrix is transposed, so that its Gram matrix is the smaller square.
    return _orthogonalize(nesterov.mT).mT * (n_outputs / n_inputs) ** 0.5


def _orthogonalize(x: Tensor) -> Tensor:
    """Newton-Schulz iterations, which bring the singular values of a wide matrix near 1."""
    x = x / x.norm(dim=(-2, -1), keepdim=True).clamp(min=MIN_NORM)
    a, b, c = NEWTON_SCHULZ
    for _ in range(N_ITERATIONS):
        gram = x @ x.mT
        x = a * x + (b * gram + c * gram @ gram) @ x
    return x
