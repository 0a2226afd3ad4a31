"""Layers written by hand as an `nn.Module`, so that their own backward passes train the network."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from mlpcls.errors import InputError
from mlpcls.teaching import layer_styles
from mlpcls.teaching.layer_styles import Converter, is_array, is_layer, to_numpy


class ByHand(nn.Sequential):
    """The layers, one after another. Ordinary PyTorch layers may stand among them.

    A layer has `forward(x)` and `backward(d_output) -> d_input`, on NumPy arrays or tensors `[rows, units]`. It keeps
    its weights and their gradients in the dicts `params` and `grads`, or in attributes such as `W` and `grad_W`.
    """

    def __init__(self, *layers: Any) -> None:
        # A layer that is given twice has one set of weights.
        by_id = {
            id(layer): HandLayer(layer)
            for layer in layers
            if is_layer(layer) or not isinstance(layer, nn.Module)
        }
        super().__init__(*(by_id.get(id(layer), layer) for layer in layers))


class HandLayer(nn.Module):
    """Its parameters hold the weights, and are put into the layer for each pass."""

    layer: Any

    def __init__(self, layer: Any) -> None:
        super().__init__()
        layer_styles.require_layer(layer)
        vars(self)["layer"] = (
            layer  # not as a submodule, which would count an nn.Module's weights twice
        )
        self.weights = layer_styles.find_weights(layer)
        self.convert: Converter | None = None
        for i, (key, weight) in enumerate(self.weights.items()):
            name = key if key.isidentifier() and not hasattr(self, key) else f"param{i}"
            self.register_parameter(
                name, nn.Parameter(torch.tensor(to_numpy(weight.get()), dtype=torch.float32))
            )
        for name, value in vars(
            layer
        ).items():  # a batch norm's statistics, which must be saved with the weights
            if name.startswith(("running_", "moving_")) and is_array(value):
                self.register_buffer(name, torch.tensor(to_numpy(value), dtype=torch.float32))

    def forward(self, x: Tensor) -> Tensor:
        if isinstance(self.layer, nn.Module):
            self.layer.train(self.training)
        elif hasattr(self.layer, "training"):
            self.layer.training = self.training
        if self.convert is None:
            self.convert = layer_styles.array_type(
                self.layer,
                lambda layer, convert: layer.backward(layer.forward(convert(x))),
                prefer_torch=False,
            )
        for name, buffer in self.named_buffers():
            setattr(self.layer, name, self.convert(buffer))
        output = _HandFunction.apply(self, x, *self.parameters())
        for name, buffer in self.named_buffers():
            buffer.copy_(layer_styles.to_tensor(getattr(self.layer, name)).reshape(buffer.shape))
        return output

    def __repr__(self) -> str:
        sizes = (f"{key}: {list(values.shape)}" for key, values in self.named_parameters())
        return f"{type(self.layer).__name__}({', '.join(sizes)})"


class _HandFunction(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, owner: Any, x: Tensor, *weights: Tensor) -> Tensor:
        layer = owner.layer
        with _using(owner, weights):
            output = layer.forward(owner.convert(x))
            ctx.remembered = dict(vars(layer))
        if not is_array(output):
            raise InputError(
                f"{type(layer).__name__}.forward must return an array, not {type(output).__name__}."
            )
        ctx.owner = owner
        ctx.save_for_backward(x, *weights)
        return torch.tensor(to_numpy(output), dtype=x.dtype, device=x.device)

    @staticmethod
    def backward(ctx: Any, d_output: Tensor) -> tuple[Tensor | None, ...]:
        owner = ctx.owner
        x, *weights = ctx.saved_tensors
        with _using(owner, weights):
            vars(owner.layer).update(
                ctx.remembered
            )  # if it was used again since, it has forgotten this pass
            for weight in owner.weights.values():
                weight.zero_gradient()  # so that a backward that adds to them is right too
            d_input = owner.layer.backward(owner.convert(d_output))
        name = f"{type(owner.layer).__name__}.backward"
        d_weights = [
            _like(values, weight.gradient(), f"{name}'s gradient for {key}")
            for (key, weight), values in zip(owner.weights.items(), weights, strict=True)
        ]
        return (
            None,
            _like(x, d_input, f"What {name} returns") if ctx.needs_input_grad[1] else None,
            *d_weights,
        )


@contextlib.contextmanager
def _using(owner: Any, values: Sequence[Tensor]) -> Iterator[None]:
    """The layer gets its initial weights back, so that another module that is built from it starts from those too."""
    initial = [weight.get() for weight in owner.weights.values()]
    for weight, current in zip(owner.weights.values(), values, strict=True):
        weight.set(owner.convert(current))
    try:
        yield
    finally:
        for weight, value in zip(owner.weights.values(), initial, strict=True):
            weight.set(value)


def _like(tensor: Tensor, gradient: Any, what: str) -> Tensor:
    """PyTorch would silently sum a gradient that is too large, and so hide the mistake."""
    if gradient is None or to_numpy(gradient).squeeze().shape != tensor.squeeze().shape:
        found = "is missing" if gradient is None else f"has the shape {list(np.shape(gradient))}"
        raise InputError(
            f"{what} {found}, and must have the shape {list(tensor.shape)}. "
            "mlpcls.check_gradients(layer, x) says what is wrong."
        )
    return torch.tensor(to_numpy(gradient), dtype=tensor.dtype, device=tensor.device).reshape(
        tensor.shape
    )
