"""The networks that one recipe trained, and how they compute logits: in NumPy, or as modules."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mlpcls.engines.numpy_forward import NumpyNetworks
from mlpcls.model.architecture import Architecture, LayerPass, Weights

if TYPE_CHECKING:
    from torch import nn


class HiddenLayer(NamedTuple):
    activations: np.ndarray  # [rows, units]
    outgoing_weights: np.ndarray  # [units, the next layer's units]


@dataclass(frozen=True)
class Ensemble:
    """Members of one architecture, usually one for each fold.

    NumPy stands in for their module where it gives the same, which spares loading PyTorch.
    """

    architecture: Architecture
    members: list[Weights]
    temperature: float = 1.0  # divides the logits
    share: float = 1.0  # in the classifier's probabilities
    name: str = "base"

    def logits(self, inputs: np.ndarray, threads: int | None = None) -> np.ndarray:
        """`[members, rows, outputs]`, before the temperature."""
        if self.architecture.runs_in_numpy:
            return self._networks.logits(inputs, threads)
        from mlpcls.model.modules import logits_of

        return np.stack([logits_of(module, self.architecture, inputs) for module in self._modules])

    def logits_along_permutation(
        self, inputs: np.ndarray, start: np.ndarray, columns: Sequence[list[int]]
    ) -> Iterator[np.ndarray]:
        """The first member's logits as the row `start` changes into `inputs`, and back again.

        It changes one of `columns` at a time. Each is a list of indices into an encoded row.
        """
        if self.architecture.runs_in_numpy:
            yield from self._networks.logits_along_permutation(inputs, start, columns)
            return
        rows = np.tile(start, (len(inputs), 1))
        for source in (inputs, start):
            for indices in columns:
                yield self.logits(rows)[0]
                rows[:, indices] = source[..., indices]

    def layer_passes(self, inputs: np.ndarray) -> list[LayerPass]:
        """The first member's pass through each layer, or none if they form no plain chain."""
        if self.architecture.runs_in_numpy:
            return self._networks.layer_passes(inputs)
        from mlpcls.model.layers import layer_passes

        return layer_passes(self.architecture, self.members[0], inputs)

    def forward_pass(self, inputs: np.ndarray) -> tuple[list[HiddenLayer], np.ndarray]:
        """The first member's hidden layers on these rows, and its logits.

        There are no hidden layers to show if the module's layers form no plain chain.
        """
        weights = self.members[0]
        if self.architecture.runs_in_numpy:
            *outputs, logits = self._networks.layer_outputs(inputs)
            hidden = [
                HiddenLayer(activations[0], weights[f"linears.{layer + 1}.weight"].T)
                for layer, activations in enumerate(outputs)
            ]
            return hidden, logits[0]
        passes = self.layer_passes(inputs)
        hidden = [HiddenLayer(layer.inputs, layer.weights) for layer in passes[1:]]
        return hidden, self.logits(inputs)[0]

    def modules(self) -> "list[nn.Module]":
        """A new module for each member."""
        from mlpcls.model.modules import restore_module

        return [restore_module(self.architecture, weights) for weights in self.members]

    @functools.cached_property
    def _modules(self) -> "list[nn.Module]":
        return self.modules()

    @functools.cached_property
    def _networks(self) -> NumpyNetworks:
        return NumpyNetworks.from_members(self.architecture, self.members)
