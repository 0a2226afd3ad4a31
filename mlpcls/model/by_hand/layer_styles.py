"""What counts as a layer written by hand, and whether one computes on NumPy arrays or tensors."""

import contextlib
import copy
import inspect
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch

from mlpcls.errors import InputError
from mlpcls.model.torch_state import seeded

Converter = Callable[[Any], Any]  # `to_numpy` or `to_tensor`


def is_layer(value: Any) -> bool:
    """Return whether a value has the methods `forward` and `backward`."""
    return all(callable(getattr(value, method, None)) for method in ("forward", "backward"))


def is_array(value: Any) -> bool:
    """Return whether a value is a NumPy array or a tensor."""
    return isinstance(value, np.ndarray | torch.Tensor)


def require_layer(layer: Any) -> None:
    """Raise an InputError unless `layer` is an instance with `forward` and `backward`."""
    if isinstance(layer, type):
        name = layer.__name__
        raise InputError(f"{name} is a class. Make a layer from it, as in {name}(...).")
    if not is_layer(layer):
        raise InputError(
            "A layer written by hand needs forward and backward, "
            f"and {type(layer).__name__} lacks one."
        )


def accepts(function: Callable[..., Any], *arguments: Any) -> bool:
    """Return whether a function can be called with these positional arguments."""
    try:
        inspect.signature(function).bind(*arguments)
    except TypeError:
        return False
    return True


def call_zero_grad(layer: Any) -> None:
    """Call the layer's own `zero_grad` method, if it has one."""
    if callable(getattr(layer, "zero_grad", None)):
        layer.zero_grad()


def to_numpy(values: Any) -> np.ndarray:
    """Return a copy of the values as a NumPy array, which a layer may write over."""
    if isinstance(values, torch.Tensor):
        values = values.detach().cpu().numpy()
    return np.array(values)


def to_tensor(values: Any) -> torch.Tensor:
    """Return a copy of the values as a tensor on the CPU, with no gradient."""
    return torch.from_numpy(to_numpy(values))


def choose_converter(
    layer: Any, weights: Iterable[Any], run: Callable[[Any, Converter], object], prefer_torch: bool
) -> Converter:
    """Return `to_numpy` or `to_tensor`, whichever makes the arrays that a layer computes on.

    The type of its `weights` decides. If it has none, `run(layer, convert)` is tried with both.
    """
    arrays = [weight for weight in weights if is_array(weight)]
    if arrays:
        return to_tensor if isinstance(arrays[0], torch.Tensor) else to_numpy

    converters: list[Converter] = [to_numpy, to_tensor]
    if prefer_torch:
        converters.reverse()
    for convert in converters:
        with contextlib.suppress(Exception), seeded(0), warnings.catch_warnings(action="error"):
            run(copy.deepcopy(layer), convert)
            return convert
    # It fails on both. Its author needs to see the error for the library that they wrote it for.
    if mentions_torch(layer.forward):
        return to_tensor
    return converters[0]


def mentions_torch(function: Callable[..., Any]) -> bool:
    """Return whether a Python function or method uses the name `torch`."""
    return inspect.isroutine(function) and "torch" in inspect.getclosurevars(function).globals
