"""A hand-written backward pass, compared with central differences in double precision."""

import contextlib
import copy
import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from mlpcls.errors import InputError
from mlpcls.model.torch_state import seeded
from mlpcls.teaching import layer_styles
from mlpcls.teaching.layer_styles import Converter, to_numpy, to_tensor

STEP = 1e-6
SINGLE_PRECISION_STEP = 3e-3  # for a layer that casts its values to float32
SEED = 7_315_902  # none that a student would draw rows with: where d_output equals x, a transpose can't show
TOLERANCE = 1e-5  # of the gradient's largest entry
ROUNDING = 50  # times the machine epsilon: the error to expect in an output
MAX_ENTRIES = 20_000  # each takes two forward passes
INPUT = "the input"


@dataclass(frozen=True)
class GradientCheck:
    """True if every gradient is right. Printed, it says which is wrong, and how."""

    name: str
    faults: dict[
        str, str | None
    ]  # for the input and each parameter: what is wrong with its gradient

    def __bool__(self) -> bool:
        return not any(self.faults.values())

    def __repr__(self) -> str:
        if self:
            return f"{self.name}: backward is right for {', '.join(self.faults)}."
        lines = (f"  {what}: {fault or 'right.'}" for what, fault in self.faults.items())
        return "\n".join([f"{self.name}: backward is wrong.", *lines])


def check_gradients(layer: Any, x: Any, y: Any = None) -> GradientCheck:
    """Check a layer's `backward` on the rows `x`, for the input and each of its weights. The layer is left as it is.

    A loss has `forward(x, y)`, which returns a number, and `backward()`. Pass its labels as `y`.
    """
    layer_styles.require_layer(layer)
    name = type(layer).__name__
    prefer_torch = isinstance(x, torch.Tensor)
    arguments = [to_numpy(x).astype(float), *([] if y is None else [_as_double(y)])]
    if arguments[0].ndim == 0 or not arguments[0].size:
        raise InputError("check_gradients needs some rows, as an array [rows, units].")
    if not _accepts(layer.forward, *arguments):
        hint = (
            "For a loss, pass the labels too: check_gradients(loss, x, y)."
            if y is None
            else "Only a loss takes y."
        )
        raise InputError(
            f"{name}.forward can't be called with {'x alone' if y is None else 'x and y'}. {hint}"
        )
    with contextlib.ExitStack() as on_exit, torch.no_grad():
        on_exit.callback(torch.set_default_dtype, torch.get_default_dtype())
        torch.set_default_dtype(
            torch.float64
        )  # also for the tensors that a layer creates as it runs
        layer = _copy_in_double(layer, is_loss=y is not None)
        convert = layer_styles.array_type(
            layer, functools.partial(_backpropagate, arguments=arguments), prefer_torch
        )
        return GradientCheck(name, _faults(layer, convert, arguments))


def _faults(layer: Any, convert: Converter, arguments: list[np.ndarray]) -> dict[str, str | None]:
    x = arguments[0]
    weights = (
        layer_styles.find_weights(layer)
        if len(arguments) == 1 or getattr(layer, "params", None)
        else {}
    )
    values = {INPUT: x} | {
        name: to_numpy(weight.get()).astype(float) for name, weight in weights.items()
    }
    for name, weight in weights.items():
        if np.ptp(values[name]) == 0:  # weights that are all 0 or all 1 would hide a mistake
            values[name] += np.random.default_rng(SEED).normal(0, 0.3, values[name].shape)
        weight.set(convert(values[name]))
        weight.zero_gradient()
    if (n_entries := sum(each.size for each in values.values())) > MAX_ENTRIES:
        raise InputError(
            f"The rows and {type(layer).__name__}'s weights have {n_entries:,} entries, and at most {MAX_ENTRIES:,} "
            "are checked. A small layer on a few rows shows the same mistakes."
        )

    def load_weights() -> None:
        for name, weight in weights.items():
            weight.set(convert(values[name]))

    def loss() -> float:
        load_weights()
        return float((_forward(layer, convert, arguments) * d_output).sum())

    passes = []  # two, since a gradient that accumulates is right the first time
    for _ in range(2):
        load_weights()  # which a backward pass may have updated
        if callable(getattr(layer, "zero_grad", None)):
            layer.zero_grad()
        output, d_output, d_input = _backpropagate(layer, convert, arguments)
        passes.append(
            {INPUT: d_input} | {name: weight.gradient() for name, weight in weights.items()}
        )
    if d_input is None and weights and any(map(layer_styles.is_layer, vars(layer).values())):
        del values[INPUT]  # a whole model, which has no layer before it

    is_single = output.dtype == np.float32
    step = SINGLE_PRECISION_STEP if is_single else STEP
    rounding = np.finfo(np.float32).eps if is_single else ROUNDING * np.finfo(float).eps
    noise = float(rounding / step * np.abs(output * d_output).sum())
    faults = {}
    for name in values:
        true = _numerical_gradient(loss, values[name], step)
        first, second = (_fault(each[name], true, len(x), noise) for each in passes)
        faults[name] = first or (
            second and "it accumulates: each call adds to the last. Assign it with =, not +=."
        )
    return faults


def _copy_in_double(layer: Any, is_loss: bool) -> Any:
    """A loss may pass its gradient on to a model's `backward`, so a `_Model` takes that model's place."""
    replacements: dict[int, Any] = {}
    for value in vars(layer).values():
        if isinstance(value, torch.Tensor):  # one that autograd made can't be copied
            replacements[id(value)] = to_tensor(_as_double(value))
        elif is_loss and layer_styles.is_layer(value):
            replacements[id(value)] = _Model()
    return copy.deepcopy(layer, replacements)


class _Model:
    received: Any = None

    def backward(self, gradient: Any) -> None:
        self.received = gradient


def _as_double(values: Any) -> np.ndarray:
    array = to_numpy(values)
    return array.astype(float) if array.dtype.kind == "f" else array


def _forward(layer: Any, convert: Converter, arguments: list[np.ndarray]) -> np.ndarray:
    """Always from the same seed, so that dropout draws the same mask every time."""
    with seeded(0):
        output = layer.forward(*map(convert, arguments))
    if output is None or not np.isfinite(to_numpy(output)).all():
        raise InputError(
            f"{type(layer).__name__}.forward gives NaN, infinity or nothing here, so it has no gradient."
        )
    return to_numpy(output)


def _backpropagate(
    layer: Any, convert: Converter, arguments: list[np.ndarray]
) -> tuple[np.ndarray, np.ndarray, Any]:
    """The output, the gradient for it that `backward` was given, and the one for the input that it gave."""
    output = _forward(layer, convert, arguments)
    # Every output gets a weight of its own in a made-up loss. Under equal weights, many mistakes would cancel out.
    d_output = (
        np.random.default_rng(SEED).normal(size=output.shape)
        if output.size > 1
        else np.ones(output.shape)
    )
    forms = [[], [d_output], arguments] if output.size == 1 else [[d_output]]
    given = next((each for each in forms if _accepts(layer.backward, *each)), None)
    if given is None:
        raise InputError(
            f"{type(layer).__name__}.backward must take one argument: the gradient for the output."
        )
    d_input = layer.backward(*map(convert, given))
    if d_input is None:
        d_input = next(
            (each.received for each in vars(layer).values() if isinstance(each, _Model)), None
        )
    return output, d_output, None if d_input is None else to_numpy(d_input)


def _accepts(function: Callable[..., Any], *args: Any) -> bool:
    try:
        inspect.signature(function).bind(*args)
    except TypeError:
        return False
    return True


def _numerical_gradient(
    loss: Callable[[], float], values: np.ndarray, relative_step: float
) -> np.ndarray:
    """(L(v + h) − L(v − h)) / 2h for each entry v. NaN at a non-differentiable point, such as ReLU's 0."""
    gradient = np.empty(values.shape)
    here = loss()
    for place in np.ndindex(values.shape):
        value = values[place]
        step = relative_step * max(1.0, abs(float(value)))
        values[place] = value + step
        rise = loss() - here
        values[place] = value - step
        fall = here - loss()
        values[place] = value
        is_nondifferentiable = abs(rise - fall) > 0.01 * max(abs(rise), abs(fall), step)
        gradient[place] = np.nan if is_nondifferentiable else (rise + fall) / (2 * step)
    return gradient


def _fault(gradient: Any, true: np.ndarray, n_rows: int, noise: float) -> str | None:
    """The usual mistakes are tried one by one."""
    if gradient is None:
        return "there is no gradient. backward must return the input's, and store each weight's."
    if np.isnan(true).all():
        return "it can't be checked: forward is non-differentiable at every entry. Try other rows."
    given = np.asarray(gradient, float)
    known = ~np.isnan(true)

    def matches(guess: np.ndarray) -> bool:
        if guess.squeeze().shape != true.squeeze().shape:
            return False
        errors = np.abs(guess.reshape(true.shape) - true)[known]
        return bool((errors <= TOLERANCE * np.abs(true[known]).max() + noise).all())

    if matches(given):
        return (
            None
            if true[known].any()
            else "it can't be checked, since it is 0 on these rows. Try other rows."
        )
    if matches(given.T):
        return f"it is transposed. It must be laid out like the values that it belongs to, {list(true.shape)}."
    if given.ndim == 2 and matches(given.sum(axis=0)):
        return (
            "it is not summed over the rows. Every row uses the same values, so add .sum(axis=0)."
        )
    if given.squeeze().shape != true.squeeze().shape:
        return f"it has the shape {list(given.shape)}, and must have {list(true.shape)}."
    given = given.reshape(true.shape)
    if not np.isfinite(given).all():
        return "it holds NaN or infinity."
    if not given.any():
        return 'it is all zeros, or was never set. The gradient of W belongs in grads["W"], grad_W or dW.'
    factor = float(np.linalg.lstsq(true[known][:, None], given[known])[0][0])
    if factor and matches(given / factor):
        return _factor_fault(factor, n_rows)
    worst = np.unravel_index(np.nanargmax(np.abs(given - true)), true.shape)
    return f"at {list(map(int, worst))} backward gives {given[worst]:.6g}, and differences give {true[worst]:.6g}."


def _factor_fault(factor: float, n_rows: int) -> str:
    if np.isclose(factor, -1, rtol=1e-4):
        return "its sign is wrong."
    size = (
        f"{abs(factor):.6g} times too large"
        if abs(factor) > 1
        else f"{1 / abs(factor):.6g} times too small"
    )
    told = f"it is {size}{', and its sign is wrong' if factor < 0 else ''}."
    if np.isclose(abs(factor), n_rows, rtol=1e-4):
        return f"{told} That is the number of rows: a 1/N is missing, as forward takes a mean."
    if np.isclose(abs(factor), 1 / n_rows, rtol=1e-4):
        return f"{told} That is the number of rows: there is a 1/N too many, or a mean in place of a sum."
    return f"{told} A constant factor, such as the divisor of a mean, is missing or is there twice."
