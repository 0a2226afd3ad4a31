"""The usual ways to write a layer by hand: where it keeps weights and gradients, and on which arrays it computes."""

import contextlib
import copy
import dis
import inspect
import re
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from mlpcls.errors import InputError
from mlpcls.model.torch_state import seeded

WEIGHT_NAME = re.compile(r"(w|b|weights?|bias(es)?)_?\d*", re.IGNORECASE)
GRADIENT_NAMES = (
    "grad{}",
    "grads{}",
    "gradient{}",
    "d{}",
    "{}grad",
    "{}grads",
    "{}gradient",
)  # underscores aside

Converter = Callable[[Any], Any]  # `to_numpy` or `to_tensor`


@dataclass(frozen=True)
class Slot:
    """An attribute of a layer, such as `W`, or an item of one, such as `params["W"]`."""

    layer: Any
    attribute: str
    key: Any = None

    def get(self) -> Any:
        value = getattr(self.layer, self.attribute, None)
        if self.key is None:
            return value
        return dict(_items(value)).get(self.key)

    def set(self, value: Any) -> None:
        if self.key is None:
            is_parameter = isinstance(self.get(), torch.nn.Parameter)
            setattr(
                self.layer,
                self.attribute,
                torch.nn.Parameter(value, False) if is_parameter else value,
            )
            return
        holder = getattr(self.layer, self.attribute, None)
        if not holder:
            setattr(self.layer, self.attribute, {self.key: value})
        else:
            holder[self.key] = value

    def gradient_slot(self) -> "Slot":
        if name := _gradient_name(self.layer, self.attribute):
            return Slot(self.layer, name, self.key)
        return Slot(self.layer, "grads", self.attribute if self.key is None else self.key)


@dataclass(frozen=True)
class Weight:
    """One array, which a layer may hold under several names."""

    slots: list[Slot]
    gradient_slots: list[Slot]

    def get(self) -> Any:
        return self.slots[0].get()

    def set(self, value: Any) -> None:
        for slot in self.slots:
            slot.set(value)

    def zero_gradient(self) -> None:
        for slot in self.gradient_slots:
            slot.set(self.get() * 0)

    def gradient(self) -> np.ndarray | None:
        distinct = {
            id(value): value for slot in self.gradient_slots if (value := slot.get()) is not None
        }
        return np.asarray(sum(map(to_numpy, distinct.values()))) if distinct else None


def find_weights(layer: Any) -> dict[str, Weight]:
    names: dict[object, str] = {}
    weights: dict[str, Weight] = {}
    for name, slot in _weight_slots(layer):
        name = names.setdefault(id(slot.get()) if is_array(slot.get()) else name, name)
        weight = weights.setdefault(name, Weight([], []))
        weight.slots.append(slot)
        weight.gradient_slots.append(slot.gradient_slot())
    return weights


def _weight_slots(layer: Any, outer: tuple[Any, ...] = ()) -> Iterator[tuple[str, Slot]]:
    """Also those of the layers inside it. What `forward` assigns is a cache, and a name with a leading _ is private."""
    attributes = dict(vars(layer))
    if isinstance(layer, torch.nn.Module):
        attributes |= dict(layer.named_parameters(recurse=False)) | dict(layer.named_children())
    gradients = {_gradient_name(layer, name) for name in attributes} | {"grads"}
    # If backward stores something under a name that we don't know, any array may be the weight that it is for.
    any_array_counts = bool(_assigned_by(layer.backward) - gradients) and not attributes.get(
        "params"
    )
    for attribute, value in attributes.items():
        if attribute.startswith("_") or attribute in gradients | _assigned_by(layer.forward):
            continue
        has_gradient = _gradient_name(layer, attribute) or attribute in dict(
            _items(attributes.get("grads"))
        )
        may_be_weight = any_array_counts or WEIGHT_NAME.fullmatch(attribute)
        for key, item in _items(value):
            name = (
                attribute
                if key is None
                else str(key)
                if attribute == "params"
                else f"{attribute}{key}"
            )
            if is_layer(item) and item not in (layer, *outer):
                yield from (
                    (f"{name}.{inner}", slot)
                    for inner, slot in _weight_slots(item, (layer, *outer))
                )
            elif (has_gradient and item is not None) or (may_be_weight and is_array(item)):
                yield name, Slot(layer, attribute, key)


def _items(value: Any) -> list[tuple[Any, Any]]:
    if isinstance(value, dict):
        return list(value.items())
    return (
        list(enumerate(value)) if isinstance(value, list | torch.nn.ModuleList) else [(None, value)]
    )


def _gradient_name(layer: Any, attribute: str) -> str | None:
    """Such as `grad_W` or `dW` for `W`, even if only `backward` creates it."""
    if attribute == "params":
        return "grads"
    wanted = {form.format(attribute.replace("_", "").lower()) for form in GRADIENT_NAMES}
    names = sorted(vars(layer).keys() | _assigned_by(layer.backward))
    return next((name for name in names if name.replace("_", "").lower() in wanted), None)


def _assigned_by(method: Callable[..., Any]) -> set[str]:
    """The attributes that a method sets, known before it has run."""
    return {
        each.argval
        for each in dis.get_instructions(inspect.unwrap(method))
        if each.opname == "STORE_ATTR"
    }


def array_type(
    layer: Any, run: Callable[[Any, Converter], object], prefer_torch: bool
) -> Converter:
    """Its weights tell. A layer without any is `run` on both kinds of array, the preferred one first."""
    if arrays := [
        weight.get() for weight in find_weights(layer).values() if is_array(weight.get())
    ]:
        return to_tensor if isinstance(arrays[0], torch.Tensor) else to_numpy
    converters = [to_tensor, to_numpy] if prefer_torch else [to_numpy, to_tensor]
    for convert in converters:
        with contextlib.suppress(Exception), seeded(0), warnings.catch_warnings(action="error"):
            run(copy.deepcopy(layer), convert)
            return convert
    # It fails on both. The error that its author needs is the one for the library that it was written for.
    return to_tensor if "torch" in inspect.getclosurevars(layer.forward).globals else converters[0]


def is_layer(value: Any) -> bool:
    return all(callable(getattr(value, method, None)) for method in ("forward", "backward"))


def is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray | torch.Tensor)


def require_layer(layer: Any) -> None:
    if isinstance(layer, type):
        raise InputError(
            f"{layer.__name__} is a class. Make a layer from it, as in {layer.__name__}(...)."
        )
    if not is_layer(layer):
        raise InputError(
            f"A layer written by hand needs forward and backward, and {type(layer).__name__} lacks one."
        )


def to_numpy(values: Any) -> np.ndarray:
    """A copy, which a layer may write over."""
    return np.array(values.detach().cpu().numpy() if isinstance(values, torch.Tensor) else values)


def to_tensor(values: Any) -> torch.Tensor:
    return torch.from_numpy(to_numpy(values))
