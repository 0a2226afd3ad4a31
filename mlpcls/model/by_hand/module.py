"""Layers written by hand as an `nn.Module`, so that their own backward passes train the network."""

import contextlib
import copy
import operator
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from mlpcls.errors import InputError
from mlpcls.model.by_hand import layer_slots, layer_styles
from mlpcls.model.by_hand.layer_slots import Weight
from mlpcls.model.by_hand.layer_styles import Converter, is_array, is_layer, to_numpy, to_tensor
from mlpcls.model.by_hand.layer_weights import (
    find_running_statistics,
    find_weights,
    trials_on_random_rows,
)
from mlpcls.model.torch_state import seeded

MIN_ACCUMULATION = 1.01  # by which a second, equal pass must raise the gradients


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
        if not layer_styles.accepts(layer.backward, "d_output"):
            raise InputError(
                f"{type(layer).__name__}.backward must take one argument, the loss's gradient for "
                "its output, and store the weights' gradients. The labels go to the loss, and the "
                "learning rate to the optimizer."
            )
        # Not as a submodule, which would count the weights of a layer that is a module twice.
        vars(self)["layer"] = layer
        self.weights = find_weights(layer, trials_on_random_rows(layer))
        self.statistics = find_running_statistics(layer)  # which are saved with the weights
        self.convert: Converter | None = None  # chosen in the first pass
        self.input_shape: tuple[int, ...] = ()  # in the latest pass

        self.paths: dict[str, str] = {}  # each weight's and statistic's name in this module
        for name, weight in self.weights.items():
            owner, attribute = self._make_room_for(name)
            owner.register_parameter(attribute, nn.Parameter(_as_float32(weight.get())))
        for name, statistic in self.statistics.items():
            owner, attribute = self._make_room_for(name)
            owner.register_buffer(attribute, _as_float32(statistic.get()))

    def forward(self, x: Tensor) -> Tensor:
        """Run the layer's `forward` with this module's mode, parameters and running statistics."""
        for layer in layer_slots.all_layers(self.layer):
            if hasattr(layer, "training"):
                layer.training = self.training
        if self.convert is None:
            self.convert = self._choose_converter(x)
        self.input_shape = tuple(x.shape)

        statistics = list(self.statistics.values())
        buffers = self._tensors_of(self.statistics)
        with _lending(statistics, buffers, self.convert):
            output = _HandFunction.apply(self, x, *self._tensors_of(self.weights))
            for statistic, buffer in zip(statistics, buffers, strict=True):
                buffer.copy_(to_tensor(statistic.get()).reshape(buffer.shape))
        return output

    def pairs(self) -> list[tuple[Weight, Tensor]]:
        """Return each of the layer's weights and statistics, with this module's tensor for it."""
        arrays = self.weights | self.statistics
        return list(zip(arrays.values(), self._tensors_of(arrays), strict=True))

    def holds_gradients(self) -> bool:
        """Return whether the layer has stored any gradient that is not zero."""
        return bool(_gradient_size(self.weights))

    def accumulates_gradients(self) -> bool:
        """Return whether `backward` adds to the stored gradients. A copy of the layer is tried."""
        if self.convert is None:  # it was never used
            return False
        rows = torch.tensor(np.random.default_rng(0).normal(size=self.input_shape))
        sizes = []
        try:
            layer, weights = copy.deepcopy((self.layer, self.weights))
            for weight in weights.values():
                weight.set(self.convert(_as_float32(weight.get())))
                weight.zero_gradient()
            for _ in range(2):
                with seeded(0), np.errstate(all="ignore"):
                    layer.backward(layer.forward(self.convert(rows.float())))
                sizes.append(_gradient_size(weights))
        except Exception:  # not every layer can be copied, or takes any numbers
            return False
        first, second = sizes
        return second > MIN_ACCUMULATION * first

    def _tensors_of(self, names: Iterable[str]) -> list[Tensor]:
        """Return the parameters or buffers for these of the layer's arrays."""
        return [operator.attrgetter(self.paths[name])(self) for name in names]

    def _make_room_for(self, name: str) -> tuple[nn.Module, str]:
        """Return the module and the attribute that will hold the tensor for an array."""
        attribute = name
        if not name.isidentifier() or hasattr(self, name):
            attribute = f"param{len(self.paths)}"
        self.paths[name] = attribute
        return self, attribute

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


class HandModel(HandLayer):
    """A whole model written by hand. Its parameters are named after its layers, as in "fc1.W"."""

    def _make_room_for(self, name: str) -> tuple[nn.Module, str]:
        layer_name, _, attribute = name.rpartition(".")
        layer_name = layer_name.replace(".", "_")
        if layer_name.isidentifier() and not hasattr(self, layer_name):
            self.add_module(layer_name, nn.Module())
        owner = getattr(self, layer_name, None)
        if type(owner) is not nn.Module or hasattr(owner, attribute):
            return super()._make_room_for(name)
        self.paths[name] = f"{layer_name}.{attribute}"
        return owner, attribute


def hand_layers(module: nn.Module) -> list[HandLayer]:
    """Return the layers in a module that are written by hand."""
    return [layer for layer in module.modules() if isinstance(layer, HandLayer)]


@torch.no_grad()
def write_into_layers(module: nn.Module) -> None:
    """Write a module's weights into the arrays of its hand-written layers, to stay there."""
    for layer in hand_layers(module):
        for weight, tensor in layer.pairs():
            weight.overwrite(tensor)


@contextlib.contextmanager
def weights_in_layers(module: nn.Module) -> Iterator[None]:
    """Let the block update the arrays of the hand-written layers, and give the module the result.

    Arrays that it leaves alone are not read, since it may have updated the module's parameters.
    """
    write_into_layers(module)
    pairs = [pair for layer in hand_layers(module) for pair in layer.pairs()]
    before = [to_numpy(weight.get()) for weight, _ in pairs]
    yield
    for (weight, tensor), old_values in zip(pairs, before, strict=True):
        new_values = to_numpy(weight.get())
        if not np.array_equal(new_values, old_values):
            tensor.detach().copy_(to_tensor(new_values).reshape(tensor.shape))


class _HandFunction(torch.autograd.Function):
    """Makes autograd call a hand-written layer's own `forward` and `backward`."""

    @staticmethod
    def forward(ctx: Any, module: Any, x: Tensor, *parameters: Tensor) -> Tensor:
        """Return the layer's output, and save its attributes for the backward pass."""
        layer = module.layer
        with _lending(module.weights.values(), parameters, module.convert):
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
        with _lending(module.weights.values(), parameters, module.convert):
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
                d_parameter = as_gradient_of(parameter, weight.gradient(), what)
            d_parameters.append(d_parameter)
        d_x = None
        if ctx.needs_input_grad[1]:
            d_x = as_gradient_of(x, returned, f"What {method} returns")
        return None, d_x, *d_parameters


@contextlib.contextmanager
def _lending(
    weights: Collection[Weight], tensors: Sequence[Tensor], convert: Converter
) -> Iterator[None]:
    """Put the tensors' values into a layer's weights during the block.

    The layer then gets its own arrays back, so another module built on it starts from those.
    """
    initial_values = [weight.get() for weight in weights]
    for weight, tensor in zip(weights, tensors, strict=True):
        weight.set(convert(tensor))
    try:
        yield
    finally:
        for weight, values in zip(weights, initial_values, strict=True):
            weight.set(values)


def _gradient_size(weights: dict[str, Weight]) -> float:
    """Return the sum of the absolute values in all gradients that a layer has stored."""
    gradients = [weight.gradient() for weight in weights.values()]
    return float(sum(np.abs(gradient).sum() for gradient in gradients if gradient is not None))


def _as_float32(values: Any) -> Tensor:
    """Return a copy of the values as a tensor in single precision."""
    return torch.tensor(to_numpy(values), dtype=torch.float32)


def as_gradient_of(tensor: Tensor, gradient: Any, what: str) -> Tensor:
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
