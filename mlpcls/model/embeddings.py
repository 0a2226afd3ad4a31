"""From a table's encoded rows to the first layer's inputs."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from mlpcls.data.categories import MAX_ONE_HOT
from mlpcls.model.architecture import FROZEN, Architecture


class Embedding(nn.Module):
    """Joins the numbers, their periodic embeddings and bins, the categories and the texts.

    It has only those of the parameters below that its architecture needs.
    """

    frequency: Tensor
    phase: Tensor
    mix: Tensor
    edge: Tensor
    slope: Tensor
    lookup: Tensor
    token: Tensor
    token_weight: Tensor
    scale: Tensor

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        for name, shape in architecture.embedding_shapes().items():
            parameter = nn.Parameter(torch.zeros(shape), requires_grad=name not in FROZEN)
            self.register_parameter(name.removeprefix("embedding."), parameter)
        self.categories = _CategoryIndices(architecture)

    def forward(self, rows: Tensor) -> Tensor:
        architecture = self.architecture
        embedded = rows[:, : architecture.n_embedded]
        blocks = [rows[:, : architecture.n_numbers]]
        if architecture.n_frequencies:
            blocks.append(self._periodic(embedded))
        if architecture.n_bins and architecture.n_embedded:
            blocks.append(self._binned(embedded))
        if len(self.categories.one_hot_columns):
            blocks.append(self._one_hot(rows))
        if len(self.categories.lookup_columns):
            blocks.append(self._looked_up(rows))
        for columns, tokens in architecture.text_slices():
            blocks.append(self._pooled(rows[:, columns].long(), tokens))
        inputs = torch.cat(blocks, dim=1)
        if architecture.input_scale:
            inputs = inputs * self.scale
        return inputs

    def _periodic(self, numbers: Tensor) -> Tensor:
        """Cosines of each number at learnt frequencies, mixed down to a few values."""
        cycles = 2 * math.pi * self.frequency[..., None] * numbers.T[:, None]
        angles = cycles + self.phase[..., None]  # [numbers, frequencies, rows]
        mixed = self.mix.transpose(1, 2) @ angles.cos()  # [numbers, D_PERIODIC, rows]
        return mixed.flatten(0, 1).T

    def _binned(self, numbers: Tensor) -> Tensor:
        """For each number and bin, a value that rises from 0 to 1 across the bin."""
        heights = (numbers[..., None] - self.edge) * self.slope
        return heights.clamp(0, 1).flatten(1)

    def _one_hot(self, rows: Tensor) -> Tensor:
        codes = rows[:, self.categories.one_hot_columns].long()
        return (codes == self.categories.one_hot_codes).to(rows.dtype)

    def _looked_up(self, rows: Tensor) -> Tensor:
        """A learnt vector for each category. An unknown category, −1, gets zeros."""
        codes = rows[:, self.categories.lookup_columns].long()
        indices = codes.clamp(min=0) + self.categories.lookup_starts
        # Unlike that of `gather`, its backward pass on a GPU adds in a fixed order, so runs repeat.
        vectors = functional.embedding(indices, self.lookup)
        is_known = codes >= 0
        return (vectors * is_known[..., None]).flatten(1)

    def _pooled(self, ids: Tensor, tokens: slice) -> Tensor:
        """One vector for each text: Σ weight·vector / √(1 + Σ weight²) over its tokens."""
        weights = self.token_weight[tokens, None]
        bag = multi_hot(ids, len(weights)).to(weights.dtype)
        sums = bag @ (weights * self.token[tokens])
        norms = (1 + bag @ weights.square()).sqrt()
        return sums / norms


class _CategoryIndices(nn.Module):
    """Where the categories' codes lie in an encoded row. As buffers, they follow the device."""

    one_hot_columns: Tensor
    one_hot_codes: Tensor
    lookup_columns: Tensor
    lookup_starts: Tensor  # each column's first row in the table of vectors

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        lookup_columns = []
        lookup_starts = []
        n_vectors = 0
        for column, n_levels in enumerate(architecture.levels, start=architecture.n_numbers):
            if n_levels > MAX_ONE_HOT:
                lookup_columns.append(column)
                lookup_starts.append(n_vectors)
                n_vectors += n_levels
        one_hot_columns, one_hot_codes = architecture.one_hot
        self._register("one_hot_columns", (architecture.n_numbers + one_hot_columns).tolist())
        self._register("one_hot_codes", one_hot_codes.tolist())
        self._register("lookup_columns", lookup_columns)
        self._register("lookup_starts", lookup_starts)

    def _register(self, name: str, indices: list[int]) -> None:
        self.register_buffer(name, torch.tensor(indices, dtype=torch.int64), persistent=False)


def multi_hot(ids: Tensor, n_values: int) -> Tensor:
    """`[rows, n_values]`, with a 1 for each of a row's ids.

    An unknown category, or the padding after a text, is −1 and counts nowhere.
    """
    zeros = ids.new_zeros(ids.shape[0], n_values + 1, dtype=torch.float32)
    return zeros.scatter(1, ids + 1, 1.0)[:, 1:]
