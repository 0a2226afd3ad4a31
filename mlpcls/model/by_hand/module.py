"""Layers written by hand as an `nn.Module`, so that their own backward passes train the network."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from mlpcls.errors import InputError
from mlpcls.model.by_hand import layer_styles
from mlpcls.model.by_hand.layer_slots import RUNNING_PREFIXES
from mlpcls.model.by_hand.layer_styles import Converter, is_array, is_layer, to_numpy, to_tensor
from mlpcls.model.by_hand.layer_weights import find_weights, trials_on_random_rows


class ByHand(nn.Sequential):
    """Layers written by hand, one after another. Ordinary PyTorch layers may stand among them.

    A layer has `forward(x)` and `backward(d_output) -> d_input`, on NumPy arrays or tensors
    `[rows, units]`. It keeps its weights and their gradients in the dicts `params` and `grads`, or
    in attributes such as `W` and `grad_W`.
    """

    def __init__(self, *layers: Any) -> None:
        modules_by_id: dict[int, nn.Module] = {}  # a layer given twice has one set of weights
        for layer in layers:
            if isinstance(layer, nn.Module) and not is_layer(layer):
                modules_by_id[id(layer)] = layer
            elif id(layer) not in modules_by_id:
                modules_by_id[id(layer)] = HandLayer(layer)
        super().__init__(*(modules_by_id[id(layer)] for layer in layers))


class HandLayer(nn.Module):
    """One layer written by hand as a module, whose parameters are lent to it for each pass."""

    layer: Any

    def __init__(self, layer: Any) -> None:
        super().__init__()
        layer_styles.require_layer(layer)
        # Not as a submodule, which would count the weights of a layer that is a module twice.
        vars(self)["layer"] = layer
        self.weights = find_weights(layer, trials_on_random_rows(layer))
        self.convert: Converter | None = None  # chosen in the first pass

        for index, (name, weight) in enumerate(self.weights.items()):
            if not name.isidentifier() or hasattr(self, name):
                name = f"param{index}"
            self.register_parameter(name, nn.Parameter(_as_float32(weight.get())))
        # A batch norm's statistics must be saved with the weights.
        for name, value in vars(layer).items():
            if name.startswith(RUNNING_PREFIXES) and is_array(value):
                self.register_buffer(name, _as_float32(value))

    def forward(self, x: Tensor) -> Tensor:
        """Run the layer's `forward` with this module's mode, parameters and running statistics."""
        if isinstance(self.layer, nn.Module):
            self.layer.train(self.training)
        elif hasattr(self.layer, "training"):
            self.layer.training = self.training
        if self.convert is None:
            self.convert = self._choose_converter(x)

        for name, buffer in self.named_buffers():
            setattr(self.layer, name, self.convert(buffer))
        output = _HandFunction.apply(self, x, *self.parameters())
        for name, buffer in self.named_buffers():
            updated = to_tensor(getattr(self.layer, name))
            buffer.copy_(updated.reshape(buffer.shape))
        return output

    def _choose_converter(self, x: Tensor) -> Converter:
        """Return the function that turns tensors into the kind of array that the layer takes."""

        def run(layer: Any, convert: Converter) -> None:
            """Pass `x` forward, and the output back."""
            layer.backward(layer.forward(convert(x)))

        weights = [weight.get() for weight in self.weights.values()]
        return layer_styles.choose_converter(self.layer, weights, run, prefer_torch=False)

    def __repr__(self) -> str:
        shapes = [f"{name}: {list(values.shape)}" for name, values in self.named_parameters()]
        return f"{type(self.layer).__name__}({', '.join(shapes)})"


class _HandFunction(torch.autograd.Function):
    """Makes autograd call a hand-written layer's own `forward` and `backward`."""

    @staticmethod
    def forward(ctx: Any, module: Any, x: Tensor, *parameters: Tensor) -> Tensor:
        """Return the layer's output, and save its attributes for the backward pass."""
        layer = module.layer
        with _lending(module, parameters):
            output = layer.forward(module.convert(x))
            ctx.attributes = dict(vars(layer))
        if not is_array(output):
            raise InputError(
                f"{type(layer).__name__}.forward must return an array, not {type(output).__name__}."
            )
        ctx.module = module
        ctx.save_for_backward(x, *parameters)
        return torch.tensor(to_numpy(output), dtype=x.dtype, device=x.device)

    @staticmethod
    def backward(ctx: Any, d_output: Tensor) -> tuple[Tensor | None, ...]:
        """Return the gradients that the layer computes, one for each argument of `forward`."""
        module = ctx.module
        layer = module.layer
        x, *parameters = ctx.saved_tensors
        with _lending(module, parameters):
            # If the layer has been used again since, its caches are those of the later pass.
            vars(layer).update(ctx.attributes)
            for weight in module.weights.values():
                weight.zero_gradient()
            returned = layer.backward(module.convert(d_output))

        method = f"{type(layer).__name__}.backward"
        d_parameters = []
        for (name, weight), parameter in zip(module.weights.items(), parameters, strict=True):
            d_parameter = None  # which leaves the parameter as it is
            if weight.has_gradient_slot():
                what = f"{method}'s gradient for {name}"
                d_parameter = _as_gradient_of(parameter, weight.gradient(), what)
            d_parameters.append(d_parameter)
        d_x = None
        if ctx.needs_input_grad[1]:
            d_x = _as_gradient_of(x, returned, f"What {method} returns")
        return None, d_x, *d_parameters


@contextlib.contextmanager
def _lending(module: Any, parameters: Sequence[Tensor]) -> Iterator[None]:
    """Put the parameters' values into the module's layer during the block.

    The layer then gets its initial weights back, so another module built on it starts from those.
    """
    weights = list(module.weights.values())
    initial_values = [weight.get() for weight in weights]
    for weight, parameter in zip(weights, parameters, strict=True):
        weight.set(module.convert(parameter))
    try:
        yield
    finally:
        for weight, values in zip(weights, initial_values, strict=True):
            weight.set(values)


def _as_float32(values: Any) -> Tensor:
    """Return a copy of the values as a tensor in single precision."""
    return torch.tensor(to_numpy(values), dtype=torch.float32)


def _as_gradient_of(tensor: Tensor, gradient: Any, what: str) -> Tensor:
    """Return a layer's gradient as a tensor like `tensor`, or raise an InputError about `what`.

    PyTorch would silently sum a gradient that is too large, and so hide the mistake.
    """
    if gradient is None:
        fault = "is missing"
    elif to_numpy(gradient).squeeze().shape != tensor.squeeze().shape:
        fault = f"has the shape {list(np.shape(gradient))}"
    else:
        values = torch.tensor(to_numpy(gradient), dtype=tensor.dtype, device=tensor.device)
        return values.reshape(tensor.shape)
    raise InputError(
        f"{what} {fault}, and must have the shape {list(tensor.shape)}. "
        "mlpcls.check_gradients(layer, x) says what is wrong."
    )
