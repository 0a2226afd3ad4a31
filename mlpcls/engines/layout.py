"""How an engine keeps a member's weights: as one flat vector, so that members stack in a matrix."""

import math
from typing import Any, TypeVar

import numpy as np

from mlpcls.model.architecture import FROZEN, Architecture, Weights

Array = TypeVar("Array", bound=Any)  # NumPy's or PyTorch's


class Layout:
    """Where each parameter lies in the vector. The trained ones come first.

    A linear layer's weights lie as `[inputs, outputs]`, the transpose of what the module has.
    """

    def __init__(self, architecture: Architecture) -> None:
        shapes = architecture.parameter_shapes()
        self.trained = {name: shape for name, shape in shapes.items() if name not in FROZEN}
        self.shapes = self.trained | shapes
        self.spans: dict[str, slice] = {}
        self.size = 0
        for name, shape in self.shapes.items():
            self.spans[name] = slice(self.size, self.size + math.prod(shape))
            self.size = self.spans[name].stop
        self.n_trained = sum(math.prod(shape) for shape in self.trained.values())

    def stored_shape(self, name: str) -> tuple[int, ...]:
        """A parameter's shape as it lies in the vector."""
        if _is_transposed(name):
            return self.shapes[name][::-1]
        return self.shapes[name]

    def views(self, flat: Array) -> dict[str, Array]:
        """Each parameter in the module's shape, as a view of a vector or of stacked vectors."""
        views = {}
        for name, span in self.spans.items():
            view = flat[..., span].reshape((*flat.shape[:-1], *self.stored_shape(name)))
            views[name] = view.mT if _is_transposed(name) else view
        return views

    def flatten(self, weights: Weights) -> np.ndarray:
        """One member's vector. Parameters that `weights` lacks are 0."""
        flat = np.zeros(self.size, np.result_type(np.float32, *weights.values()))
        views = self.views(flat)
        for name, values in weights.items():
            views[name][...] = values
        return flat

    def unflatten(self, flat: np.ndarray) -> Weights:
        """A copy of one member's vector, as the module's weights."""
        return {name: view.copy() for name, view in self.views(flat).items()}


def _is_transposed(name: str) -> bool:
    return name.startswith("linears.") and name.endswith(".weight")
