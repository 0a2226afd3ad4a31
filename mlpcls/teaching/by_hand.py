"""Layers written by hand in NumPy as an `nn.Module`, so that their own backward passes train the network."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from mlpcls.errors import InputError
from mlpcls.teaching.gradient_check import require_layer


class ByHand(nn.Sequential):
    """The layers, one after another.

    A layer has `forward(x)` and `backward(d_output) -> d_input`, on arrays `[rows, units]`. One with weights keeps
    them in a dict `params`, and its `backward` fills a dict `grads` with the same keys. An `nn.Module` may stand
    among them.
    """

    def __init__(self, *layers: Any) -> None:
        # A layer that is given twice has one set of weights.
        modules = {id(layer): layer if isinstance(layer, nn.Module) else HandLayer(layer) for layer in layers}
        super().__init__(*(modules[id(layer)] for layer in layers))

    def __getitem__(self, index: Any) -> Any:
        """A slice of an nn.Sequential is made from a dict, which this class would take for a layer."""
        return ByHand(*list(self)[index]) if isinstance(index, slice) else super().__getitem__(index)


class HandLayer(nn.Module):
    """Its parameters hold the weights, and are lent to the layer as its `params` for each pass."""

    def __init__(self, layer: Any) -> None:
        super().__init__()
        require_layer(layer)
        self.layer = layer
        self.latest_pass: object = None
        self.keys = list(getattr(layer, "params", {}))
        for place, key in enumerate(self.keys):
            name = key if str(key).isidentifier() and not hasattr(self, key) else f"param{place}"
            self.register_parameter(name, nn.Parameter(torch.tensor(np.array(layer.params[key], np.float32))))

    def forward(self, x: Tensor) -> Tensor:
        if hasattr(self.layer, "training"):
            self.layer.training = self.training
        return _HandFunction.apply(self, x, *self.parameters())

    def __repr__(self) -> str:
        sizes = (f"{key}: {list(weights.shape)}" for key, weights in zip(self.keys, self.parameters(), strict=True))
        return f"{type(self.layer).__name__}({', '.join(sizes)})"


class _HandFunction(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, owner: HandLayer, x: Tensor, *weights: Tensor) -> Tensor:
        layer = owner.layer
        with _current_weights(owner, weights):
            output = layer.forward(_array(x))
        if not isinstance(output, np.ndarray):
            raise InputError(f"{type(layer).__name__}.forward must return an array, not {type(output).__name__}.")
        ctx.owner = owner
        ctx.remembered = dict(vars(layer))
        ctx.this_pass = owner.latest_pass = object()
        ctx.save_for_backward(x, *weights)
        return torch.tensor(np.ascontiguousarray(output), dtype=x.dtype, device=x.device)

    @staticmethod
    def backward(ctx: Any, d_output: Tensor) -> tuple[Tensor | None, ...]:
        owner = ctx.owner
        layer = owner.layer
        x, *weights = ctx.saved_tensors
        if owner.latest_pass is not ctx.this_pass:  # it was used again since, and has forgotten this pass
            vars(layer).update(ctx.remembered)
            owner.latest_pass = ctx.this_pass
        with _current_weights(owner, weights):
            if weights:  # zeros, so that a backward that adds to them is right too
                layer.grads = {key: np.zeros_like(layer.params[key]) for key in owner.keys}
            d_input = layer.backward(_array(d_output))
        name = f"{type(layer).__name__}.backward"
        d_weights = [
            _like(values, layer.grads.get(key), f"{name}'s grads[{key!r}]")
            for key, values in zip(owner.keys, weights, strict=True)
        ]
        return None, _like(x, d_input, f"What {name} returns") if ctx.needs_input_grad[1] else None, *d_weights


@contextlib.contextmanager
def _current_weights(owner: HandLayer, weights: Sequence[Tensor]) -> Iterator[None]:
    """The layer gets its own `params` back, so that another module that is built from it starts from those too."""
    params = getattr(owner.layer, "params", {})
    own = dict(params)
    params.update(zip(owner.keys, map(_array, weights), strict=True))
    try:
        yield
    finally:
        params.update(own)


def _array(tensor: Tensor) -> np.ndarray:
    """A copy, which a layer may write over."""
    return tensor.detach().cpu().numpy().copy()


def _like(tensor: Tensor, gradient: Any, what: str) -> Tensor:
    """PyTorch would silently sum a gradient that is too large, and so hide the mistake."""
    if gradient is None or np.squeeze(gradient).shape != tensor.squeeze().shape:
        found = "is missing" if gradient is None else f"has the shape {list(np.shape(gradient))}"
        raise InputError(
            f"{what} {found}, and must have the shape {list(tensor.shape)}. "
            "mlpcls.check_gradients(layer, x) says what is wrong."
        )
    return torch.tensor(np.array(gradient), dtype=tensor.dtype, device=tensor.device).reshape(tensor.shape)
