"""From a table's encoded rows to the first layer's inputs."""

import itertools
import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from mlpcls.data.categories import MAX_ONE_HOT
from mlpcls.model.architecture import FROZEN, Architecture


class Embedding(nn.Module):
    """In this order: numbers, their periodic embeddings and their bins, one-hot and looked-up categories, and texts."""

    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.shape = shape
        for name, size in shape.parameters().items():
            if shape.module_path(name).startswith("embedding."):
                self.register_parameter(
                    name, nn.Parameter(torch.zeros(size), requires_grad=name not in FROZEN)
                )
        many = {
            column: n
            for column, n in enumerate(shape.levels, start=shape.n_numbers)
            if n > MAX_ONE_HOT
        }
        indices = {
            "one_hot_column": (shape.n_numbers + shape.one_hot[0]).tolist(),
            "one_hot_code": shape.one_hot[1].tolist(),
            "lookup_column": list(many),
            "lookup_start": [0, *itertools.accumulate(many.values())][:-1],
        }
        for name, values in indices.items():
            self.register_buffer(name, torch.tensor(values, dtype=torch.int64), persistent=False)

    def __getattr__(self, name: str) -> Any:
        """Its tensors are registered by name, so type checkers can't know them."""
        return super().__getattr__(name)

    def forward(self, rows: Tensor) -> Tensor:
        numbers = rows[:, : self.shape.n_embedded]
        parts = [rows[:, : self.shape.n_numbers]]
        if self.shape.n_frequencies:
            parts.append(self._periodic(numbers))
        if self.shape.n_steps and self.shape.n_embedded:
            parts.append(((numbers[..., None] - self.edge) * self.slope).clamp(0, 1).flatten(1))
        if len(self.one_hot_column):
            parts.append((rows[:, self.one_hot_column].long() == self.one_hot_code).to(rows.dtype))
        if len(self.lookup_column):
            parts.append(self._looked_up(rows[:, self.lookup_column].long()))
        parts += [
            self._pooled(rows[:, run].long(), tokens) for run, tokens in self.shape.text_slices()
        ]
        x = torch.cat(parts, dim=1)
        return x * self.scale if self.shape.input_scale else x

    def _periodic(self, numbers: Tensor) -> Tensor:
        angles = (
            2 * math.pi * self.frequency[..., None] * numbers.T[:, None] + self.phase[..., None]
        )
        mixed = self.mix.transpose(1, 2) @ angles.cos()  # [numbers, D_EMBEDDING, rows]
        return mixed.flatten(0, 1).T

    def _looked_up(self, codes: Tensor) -> Tensor:
        """An unknown category, −1, looks up zeros."""
        # Unlike that of `gather`, its backward pass on a GPU adds in a fixed order, so runs repeat.
        found = functional.embedding(codes.clamp(min=0) + self.lookup_start, self.lookup)
        return (found * (codes >= 0)[..., None]).flatten(1)

    def _pooled(self, ids: Tensor, tokens: slice) -> Tensor:
        """Σ weight·vector / √(1 + Σ weight²) over a cell's tokens."""
        weights = self.token_weight[tokens, None]
        bag = multi_hot(ids, len(weights)).to(weights.dtype)
        return bag @ (weights * self.token[tokens]) / (1 + bag @ weights.square()).sqrt()


def multi_hot(ids: Tensor, n_values: int) -> Tensor:
    """A 1 for each of a row's ids. An unknown category, or the padding after a text, is −1 and counts nowhere."""
    zeros = ids.new_zeros(ids.shape[0], n_values + 1, dtype=torch.float32)
    return zeros.scatter(1, ids + 1, 1.0)[:, 1:]
