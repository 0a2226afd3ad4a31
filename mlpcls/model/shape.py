"""A network's sizes, and where each parameter lies in a member's flat vector. Both engines read this layout."""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from mlpcls.data.categories import MOST_ONE_HOT

D_EMBEDDING = 3  # values that a number's waves are mixed down to
D_LOOKUP = 8  # values learnt for each category of a many-valued column
LEAK = 0.01  # leaky ReLU's slope below 0
SELU_SCALE = 1.0507009873554805
SELU_ALPHA = 1.6732632423543772


@dataclass(frozen=True)
class Shape:
    """An encoded row is `n_numbers` scaled numbers, then one category code for each entry of `levels`."""

    n_numbers: int
    levels: tuple[int, ...]
    hidden: tuple[int, ...]
    n_outputs: int
    activation: str
    bias: bool = True
    n_waves: int = 0
    input_scale: bool = False

    @property
    def widths(self) -> tuple[int, ...]:
        d_numbers = self.n_numbers * (1 + D_EMBEDDING if self.n_waves else 1)
        d_categories = sum(n if n <= MOST_ONE_HOT else D_LOOKUP for n in self.levels)
        return (d_numbers + d_categories, *self.hidden, self.n_outputs)

    @property
    def n_looked_up(self) -> int:
        return sum(n for n in self.levels if n > MOST_ONE_HOT)

    @property
    def n_parameters(self) -> int:
        return sum(map(math.prod, self.parameters().values()))

    @property
    def values_per_row(self) -> int:
        """What a forward pass of one member holds for each row."""
        return sum(self.widths) + self.n_numbers * self.n_waves

    @property
    def flops_per_row(self) -> int:
        """Of a training step: three matrix products per layer."""
        return 6 * sum(d_in * d_out for d_in, d_out in itertools.pairwise(self.widths))

    @property
    def cost_per_row(self) -> int:
        """In flops, with an allowance for the elementwise work that dominates a narrow network's time."""
        return self.flops_per_row + 200 * self.values_per_row

    def parameters(self) -> dict[str, tuple[int, ...]]:
        sizes: dict[str, tuple[int, ...]] = {}
        if self.n_waves:
            sizes["frequency"] = sizes["phase"] = (self.n_numbers, self.n_waves)
            sizes["mix"] = (self.n_numbers, self.n_waves, D_EMBEDDING)
        if self.n_looked_up:
            sizes["lookup"] = (self.n_looked_up, D_LOOKUP)
        if self.input_scale:
            sizes["scale"] = (self.widths[0],)
        for layer, (d_in, d_out) in enumerate(itertools.pairwise(self.widths)):
            sizes[f"weight{layer}"] = (d_in, d_out)
            if self.bias:
                sizes[f"bias{layer}"] = (d_out,)
        return sizes

    def spans(self) -> dict[str, slice]:
        sizes = self.parameters()
        edges = [0, *itertools.accumulate(map(math.prod, sizes.values()))]
        return {name: slice(*pair) for name, pair in zip(sizes, itertools.pairwise(edges), strict=True)}

    def unpack(self, weights: np.ndarray) -> dict[str, np.ndarray]:
        """Each parameter as a view `[K, ...]` of the members' flat vectors, `[K, P]`."""
        spans = self.spans()
        return {name: weights[:, spans[name]].reshape(len(weights), *size) for name, size in self.parameters().items()}
