"""Finds the weights of a layer written by hand, by running one backward pass on a copy of it.

Afterwards, a weight is a value with a gradient stored beside it: one that is named after it, as
`dW` or `grads["W"]`, or else an array of its shape. What `forward` assigns is only a cache.
"""

import contextlib
import copy
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from mlpcls.model.by_hand import layer_slots, layer_styles
from mlpcls.model.by_hand.layer_slots import RUNNING_PREFIXES, Holder, Slot, Weight
from mlpcls.model.by_hand.layer_styles import Converter, is_array, is_layer, to_numpy, to_tensor
from mlpcls.model.torch_state import seeded

N_TRIAL_ROWS = 7  # few, and an unusual width, so that no weight has the shape of a batch
# For a layer that reshapes its rows to images: those of digits, MNIST and CIFAR.
IMAGE_WIDTHS = (8 * 8, 28 * 28, 32 * 32, 3 * 32 * 32)


@dataclass(frozen=True)
class Trial:
    """A call of a layer's `forward` and then of its `backward`, in a form that may suit it.

    `forward(layer, convert)` returns the output, and `backward(layer, convert, output)` d_input.
    """

    forward: Callable[[Any, Converter], Any]
    backward: Callable[[Any, Converter, Any], Any]


@dataclass(frozen=True)
class Observation:
    """What one forward and one backward pass did to a copy of a layer."""

    layer_after: Any
    caches: set[str]  # the attributes that forward assigned
    stored: dict[Slot, Any]  # the arrays that backward assigned or changed, but for its result


def find_weights(layer: Any, trials: Iterable[Trial]) -> dict[str, Weight]:
    """Return the weights of a layer and of the layers inside it, by name.

    The first of the `trials` that runs shows what they are. If none does, names alone decide.
    """
    trials = list(trials)
    # Even where `backward` fails on a copy, `forward` shows which arrays are only caches.
    forward_trials = [replace(trial, backward=lambda *_: None) for trial in trials]
    for trial in trials + forward_trials:
        for convert in (to_numpy, to_tensor):
            with contextlib.suppress(Exception):
                return _group_into_weights(layer, _observe(layer, trial, convert))
    return _group_into_weights(layer, {})


def find_running_statistics(layer: Any) -> dict[str, Weight]:
    """Return the arrays such as a batch norm's `running_mean`, in a layer or inside it, by name."""
    statistics = {}
    for index, inner in enumerate(layer_slots.all_layers(layer)):
        prefix = "" if inner is layer else f"layer{index}_"
        for name, value in vars(inner).items():
            if name.startswith(RUNNING_PREFIXES) and is_array(value):
                statistics[prefix + name] = Weight([Holder(inner, Slot(name), None)])
    return statistics


def trials_on_random_rows(layer: Any) -> Iterator[Trial]:
    """Yield a trial for each input width that the layer may take, where no real rows are at hand.

    That width is nearly always the length of an axis of one of its arrays.
    """
    widths = [length for array in _held_arrays(layer) for length in array.shape]
    for width in dict.fromkeys([*widths, *IMAGE_WIDTHS]):
        # Between 0 and 1, where a logarithm or a square root is defined too.
        rows = np.random.default_rng(0).uniform(0.1, 0.9, (N_TRIAL_ROWS, width))
        for dtype in _float_types(layer):
            yield _trial_on(rows.astype(dtype))


def _trial_on(rows: np.ndarray) -> Trial:
    """Return the trial that passes `rows` forward, and their output back as its own gradient."""
    return Trial(
        forward=lambda layer, convert: layer.forward(convert(rows)),
        backward=lambda layer, convert, output: layer.backward(convert(output)),
    )


def _float_types(layer: Any) -> list[np.dtype[Any]]:
    """Return the precisions of a layer's arrays, since PyTorch won't multiply two that differ."""
    dtypes = dict.fromkeys(to_numpy(array).dtype for array in _held_arrays(layer))
    return [dtype for dtype in dtypes if dtype.kind == "f"] or [np.dtype(np.float32)]


def _held_arrays(layer: Any) -> Iterator[Any]:
    """Yield each array that a layer, or a layer inside it, holds."""
    for inner in layer_slots.all_layers(layer):
        for value in layer_slots.contents(inner).values():
            if is_array(value):
                yield value


def _observe(layer: Any, trial: Trial, convert: Converter) -> dict[int, Observation]:
    """Run a trial on a copy of the layer. Return what it did to each layer in it, by their ids."""
    copies = _copy_layers(layer)
    outermost = copies[id(layer)]
    # A backward that adds to its gradients needs them to exist.
    for weight in _group_into_weights(outermost, {}).values():
        weight.zero_gradient()

    with seeded(0), torch.no_grad(), warnings.catch_warnings(action="ignore"):
        layer_styles.call_zero_grad(outermost)
        before_forward = {key: layer_slots.attributes(inner) for key, inner in copies.items()}
        output = trial.forward(outermost, convert)
        caches = {key: _reassigned(inner, before_forward[key]) for key, inner in copies.items()}
        before_backward = {key: _copy_arrays(inner) for key, inner in copies.items()}
        d_input = trial.backward(outermost, convert, output)

    observations = {}
    for key, inner in copies.items():
        stored = _changed_arrays(inner, before_backward[key])
        stored = {slot: array for slot, array in stored.items() if array is not d_input}
        observations[key] = Observation(inner, caches[key], stored)
    return observations


def _copy_layers(layer: Any) -> dict[int, Any]:
    """Return a deep copy of a layer and of each layer inside it, by the id of its original."""
    memo: dict[int, Any] = {}
    for array in _held_arrays(layer):
        if isinstance(array, torch.Tensor) and not array.is_leaf:
            memo[id(array)] = to_tensor(array)  # deepcopy refuses a tensor that autograd made
    return {id(inner): copy.deepcopy(inner, memo) for inner in layer_slots.all_layers(layer)}


def _reassigned(layer: Any, earlier: dict[str, Any]) -> set[str]:
    """Return the names of the attributes that no longer refer to their `earlier` objects."""
    attributes = layer_slots.attributes(layer)
    return {name for name, value in attributes.items() if value is not earlier.get(name)}


def _copy_arrays(layer: Any) -> dict[Slot, tuple[Any, np.ndarray]]:
    """Return each array that a layer holds, together with a copy of its values."""
    contents = layer_slots.contents(layer)
    return {slot: (value, to_numpy(value)) for slot, value in contents.items() if is_array(value)}


def _changed_arrays(layer: Any, earlier: dict[Slot, tuple[Any, np.ndarray]]) -> dict[Slot, Any]:
    """Return the layer's arrays that are new, or have other values than in the `earlier` copies."""
    changed = {}
    for slot, (array, values) in _copy_arrays(layer).items():
        earlier_array, earlier_values = earlier.get(slot, (None, values))
        if array is not earlier_array or values.tobytes() != earlier_values.tobytes():
            changed[slot] = array
    return changed


def _group_into_weights(layer: Any, observations: dict[int, Observation]) -> dict[str, Weight]:
    """Return the weights by name. An array in several slots is one weight, under its first name."""
    weights: dict[str, Weight] = {}
    name_by_id: dict[int, str] = {}
    for name, holder in _named_holders(layer, observations, outer_layers=()):
        values = holder.slot.get(holder.layer)
        if is_array(values):
            name = name_by_id.setdefault(id(values), name)
        weights.setdefault(name, Weight([])).holders.append(holder)
    return weights


def _named_holders(
    layer: Any, observations: dict[int, Observation], outer_layers: tuple[Any, ...]
) -> Iterator[tuple[str, Holder]]:
    """Yield each slot that holds a weight, in a layer or inside it, with a name like "inner.W"."""
    observation = observations.get(id(layer))
    candidates = _candidates(layer, observation)
    gradient_slots = _gradient_slots(layer, candidates, observation)
    enclosing = (*outer_layers, layer)
    for slot, value in candidates.items():
        if not is_layer(value):
            if slot in gradient_slots:
                yield slot.name, Holder(layer, slot, gradient_slots[slot])
        elif not any(value is outer for outer in enclosing):
            for inner_name, holder in _named_holders(value, observations, enclosing):
                yield f"{slot.name}.{inner_name}", holder


def _candidates(layer: Any, observation: Observation | None) -> dict[Slot, Any]:
    """Return what a layer holds, but for gradients, caches, private attributes and None."""
    contents = layer_slots.contents(layer)
    excluded = {"grads"}
    for attribute in layer_slots.attributes(layer):
        gradient_slot = layer_slots.named_gradient_slot(layer, Slot(attribute))
        if gradient_slot is not None:
            excluded.add(gradient_slot.attribute)
    if observation is not None:
        excluded |= observation.caches
    return {
        slot: value
        for slot, value in contents.items()
        if value is not None
        and slot.attribute not in excluded
        and not slot.attribute.startswith("_")
    }


def _gradient_slots(
    layer: Any, candidates: dict[Slot, Any], observation: Observation | None
) -> dict[Slot, Slot | None]:
    """Map each candidate that is a weight to its gradient's slot, or to None if that is unknown."""
    layer_after = layer if observation is None else observation.layer_after
    named: dict[Slot, Slot | None] = {}
    other_arrays = {}
    for slot, value in candidates.items():
        gradient_slot = layer_slots.named_gradient_slot(layer_after, slot)
        if gradient_slot is not None:
            named[slot] = gradient_slot
        elif is_array(value) and not slot.attribute.startswith(RUNNING_PREFIXES):
            other_arrays[slot] = value

    # An array such as `W` is a weight even without a gradient, which is then a fault to report.
    weights = dict.fromkeys(filter(Slot.has_usual_weight_name, other_arrays)) | named
    if getattr(layer, "params", None):  # it lists its weights itself
        return weights
    if observation is not None:
        return weights | _match_by_shape(other_arrays, observation)
    if named:  # its gradients exist already, so none is missed
        return weights
    # To miss a weight would be worse than to take a constant for one, which gets no gradient.
    return dict.fromkeys(other_arrays)


def _match_by_shape(arrays: dict[Slot, Any], observation: Observation) -> dict[Slot, Slot | None]:
    """Map arrays to the gradients of their shape that `backward` stored under unknown names.

    If it stored any such thing, every array may be a weight. One without a unique match maps to
    None, so that its missing gradient is reported.
    """
    layer = observation.layer_after
    named = {layer_slots.named_gradient_slot(layer, slot) for slot in layer_slots.contents(layer)}
    unnamed = {slot: array for slot, array in observation.stored.items() if slot not in named}
    if not unnamed:
        return {}
    weights = {slot: array for slot, array in arrays.items() if slot not in observation.stored}
    matches: dict[Slot, Slot | None] = dict.fromkeys(weights)
    for slot, array in weights.items():
        gradients = _slots_shaped_like(array, unnamed)
        if len(gradients) == 1 and _slots_shaped_like(array, weights) == [slot]:
            matches[slot] = gradients[0]
    return matches


def _slots_shaped_like(array: Any, arrays: dict[Slot, Any]) -> list[Slot]:
    """Return the slots of the `arrays` that have this array's shape, but for axes of length 1."""
    shape = tuple(array.squeeze().shape)
    return [slot for slot, other in arrays.items() if tuple(other.squeeze().shape) == shape]
