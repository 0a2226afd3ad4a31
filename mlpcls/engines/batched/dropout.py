"""Dropout for members that train together, where one generator would tie each to the others."""

import itertools

import torch
from torch import Tensor, nn

LAYER_HASH = 0x85EBCA6B  # spreads the layers over the keys
MIXING_MULTIPLIERS = (0x7FEB352D, 0x46CA68B5)


class HashedDropout(nn.Module):
    """Its masks are hashed from `key`, which stands for a member and a step, and from the layer."""

    key: Tensor

    def __init__(self, p: float, n_layers: int) -> None:
        super().__init__()
        self.p = p
        self.layers = itertools.cycle(range(n_layers))  # each hidden layer calls it in turn
        self.register_buffer("key", torch.zeros((), dtype=torch.int64))

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or not self.p:
            return x
        key = (self.key + next(self.layers) * LAYER_HASH).int()
        bits = torch.arange(x.numel(), dtype=torch.int32, device=x.device) + key
        for multiplier in MIXING_MULTIPLIERS:
            bits = (bits ^ (bits >> 15)) * multiplier
        is_kept = bits >= int((self.p - 0.5) * 2**32)  # the bits are uniform over all of int32
        return x * is_kept.view(x.shape) / (1 - self.p)
