"""Reads and writes the values that a layer written by hand holds, wherever it keeps them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor, nn

from mlpcls.model.by_hand.layer_styles import is_array, is_layer, to_numpy, to_tensor

USUAL_WEIGHT_NAME = re.compile(r"(w|b|weights?|bias(es)?)_?\d*", re.IGNORECASE)
# What a weight's gradient may be called, in any case and with any underscores: grad_W, dW, W_grad.
GRADIENT_NAMES = ("grad{}", "grads{}", "gradient{}", "d{}", "{}grad", "{}grads", "{}gradient")
RUNNING_PREFIXES = ("running_", "moving_")  # of statistics such as a batch norm's


@dataclass(frozen=True)
class Slot:
    """Where a layer keeps a value: an attribute such as `W`, or an item such as `params["W"]`."""

    attribute: str
    key: Any = None

    @property
    def name(self) -> str:
        """The name to show: "W" for `W` and for `params["W"]`, and "W0" for `W[0]`."""
        if self.key is None:
            return self.attribute
        if self.attribute == "params":
            return str(self.key)
        return f"{self.attribute}{self.key}"

    def has_usual_weight_name(self) -> bool:
        """Return whether the attribute is named as weights and biases are, such as `W1` or `b`."""
        return USUAL_WEIGHT_NAME.fullmatch(self.attribute) is not None

    def get(self, layer: Any) -> Any:
        """Return the value that the layer has in this slot, or None."""
        value = getattr(layer, self.attribute, None)
        if self.key is None:
            return value
        return _items(value).get(self.key)

    def set(self, layer: Any, value: Any) -> None:
        """Put a value into this slot of the layer."""
        current = getattr(layer, self.attribute, None)
        if self.key is None:
            if isinstance(current, nn.Parameter):  # a module accepts nothing else in its place
                value = nn.Parameter(value, requires_grad=False)
            setattr(layer, self.attribute, value)
        elif current:
            current[self.key] = value
        else:
            setattr(layer, self.attribute, {self.key: value})


@dataclass(frozen=True)
class Holder:
    """One layer's hold on a weight: the slot for its values, and the slot for its gradient."""

    layer: Any
    slot: Slot
    known_gradient_slot: Slot | None

    def gradient_slot(self) -> Slot | None:
        """Return where the layer keeps this weight's gradient, or None if it shows no such slot."""
        slot = self.known_gradient_slot or named_gradient_slot(self.layer, self.slot)
        if slot is None and self.slot.has_usual_weight_name() and hasattr(self.layer, "grads"):
            return _slot_in_grads(self.slot)  # though `grads` has no such item yet
        return slot


@dataclass(frozen=True)
class Weight:
    """One trainable array. It has several holders if it is shared, or has several names."""

    holders: list[Holder]

    def get(self) -> Any:
        """Return the weight's values, as the layer holds them."""
        first = self.holders[0]
        return first.slot.get(first.layer)

    def set(self, values: Any) -> None:
        """Replace the weight's values, in every slot that holds them."""
        for holder in self.holders:
            holder.slot.set(holder.layer, values)

    def overwrite(self, values: Tensor) -> None:
        """Change the weight's values in place, since an optimizer may hold its array."""
        array = self.get()
        if isinstance(array, Tensor):
            array.detach().copy_(to_tensor(values))
        elif isinstance(array, np.ndarray) and array.dtype.kind == "f":
            array[...] = to_numpy(values)
        else:  # a Python number, or an array of integers
            self.set(to_numpy(values))

    def zero_gradient(self) -> None:
        """Set the weight's gradient to zeros, so that a `backward` may add to it."""
        zeros = self.get() * 0
        for layer, slot in self._gradient_slots():
            gradient = slot.get(layer)
            if is_array(gradient) and _are_alike(gradient, zeros):
                gradient[...] = 0  # in place, since an optimizer may hold this array
            else:
                slot.set(layer, self.get() * 0)

    def has_gradient_slot(self) -> bool:
        """Return whether the layer has any slot for this weight's gradient."""
        return any(self._gradient_slots())

    def gradient(self) -> np.ndarray | None:
        """Return the sum of the gradients that the holders have stored, or None if none has."""
        gradients_by_id = {}  # two names for one gradient must not count it twice
        for layer, slot in self._gradient_slots():
            gradient = slot.get(layer)
            if gradient is not None:
                gradients_by_id[id(gradient)] = gradient
        if not gradients_by_id:
            return None
        return np.asarray(sum(to_numpy(gradient) for gradient in gradients_by_id.values()))

    def _gradient_slots(self) -> Iterator[tuple[Any, Slot]]:
        """Yield the layer and the gradient's slot, for each holder that has such a slot."""
        for holder in self.holders:
            slot = holder.gradient_slot()
            if slot is not None:
                yield holder.layer, slot


def _are_alike(array: Any, other: Any) -> bool:
    """Return whether an array that can be written to has the type and the shape of another."""
    if isinstance(array, np.ndarray) and not array.flags.writeable:
        return False
    return type(array) is type(other) and array.shape == other.shape


def named_gradient_slot(layer: Any, slot: Slot) -> Slot | None:
    """Return the layer's slot that is named as the gradient of `slot`, as `dW` is for `W`."""
    if slot.attribute == "params":
        return _slot_in_grads(slot)
    gradient_names = {form.format(_normalized(slot.attribute)) for form in GRADIENT_NAMES}
    for attribute in sorted(vars(layer)):
        if _normalized(attribute) in gradient_names:
            return Slot(attribute, slot.key)
    if slot.attribute in _items(getattr(layer, "grads", None)):
        return _slot_in_grads(slot)
    return None


def _slot_in_grads(slot: Slot) -> Slot:
    """Return the slot `grads["W"]` for a weight in `W` or in `params["W"]`."""
    if slot.key is None:
        return Slot("grads", slot.attribute)
    return Slot("grads", slot.key)


def _normalized(name: str) -> str:
    """Return a name in lower case and without underscores."""
    return name.replace("_", "").lower()


def attributes(layer: Any) -> dict[str, Any]:
    """Return a layer's attributes by name, with a module's parameters and submodules."""
    by_name = dict(vars(layer))
    if isinstance(layer, nn.Module):
        by_name.update(layer.named_parameters(recurse=False))
        by_name.update(layer.named_children())
    return by_name


def contents(layer: Any) -> dict[Slot, Any]:
    """Return all that a layer holds by its slot. Lists and dicts are taken item by item."""
    values = {}
    for attribute, value in attributes(layer).items():
        for key, item in _items(value).items():
            values[Slot(attribute, key)] = item
    return values


def all_layers(layer: Any) -> list[Any]:
    """Return a layer and all the layers inside it, at any depth, once each."""
    layers_by_id = {}
    pending = [layer]
    while pending:
        current = pending.pop()
        if id(current) not in layers_by_id:
            layers_by_id[id(current)] = current
            inner = [value for value in contents(current).values() if is_layer(value)]
            pending += [value for value in inner if not isinstance(value, type)]
    return list(layers_by_id.values())


def _items(value: Any) -> dict[Any, Any]:
    """Return a dict's or a list's items by key. Any other value is one item, with the key None."""
    if isinstance(value, dict):
        return value
    if isinstance(value, list | nn.ModuleList):
        return dict(enumerate(value))
    return {None: value}
