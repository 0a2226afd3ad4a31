"""A hand-written backward pass, compared with central differences in double precision."""

import copy
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from mlpcls.errors import InputError

STEP = 1e-6
SEED = 7_315_902  # none that a student would draw rows with: where d_output equals x, a transpose can't show
TOLERANCE = 1e-5  # of the gradient's largest entry
NOISE = 1e-8  # of the output's size: rounding leaves about this much in a difference over so small a step
MAX_ENTRIES = 20_000  # each takes two forward passes
INPUT = "the input"


@dataclass(frozen=True)
class GradientCheck:
    """True if every gradient is right. Printed, it says which is wrong, and how."""

    name: str
    faults: dict[str, str | None]  # for the input and each parameter: what is wrong with its gradient

    def __bool__(self) -> bool:
        return not any(self.faults.values())

    def __repr__(self) -> str:
        if self:
            return f"{self.name}: backward is right for {', '.join(self.faults)}."
        lines = (f"  {what}: {fault or 'right.'}" for what, fault in self.faults.items())
        return "\n".join([f"{self.name}: backward is wrong.", *lines])


def check_gradients(layer: Any, x: Any, y: Any = None) -> GradientCheck:
    """Check a layer's `backward` on the rows `x`, for the input and each of its `params`. The layer is left as it is.

    A loss has `forward(x, y)`, which returns a number, and `backward()`. Pass its labels as `y`.
    """
    require_layer(layer)
    layer = copy.deepcopy(layer)
    x = np.array(x, float)
    labels = () if y is None else (np.asarray(y),)
    params = getattr(layer, "params", {})
    params.update({key: np.array(values, float) for key, values in params.items()})
    _require_checkable(layer, x, labels)

    output = _forward(layer, x, labels)
    # Every output gets a weight of its own in a made-up loss. Under equal weights, many mistakes would cancel out.
    d_output = np.random.default_rng(SEED).normal(size=output.shape) if output.ndim else np.array(1.0)
    if params:
        layer.grads = {key: np.zeros_like(values) for key, values in params.items()}
    takes_gradient = output.ndim > 0 or not _accepts(layer.backward)
    given = {INPUT: layer.backward(d_output.copy()) if takes_gradient else layer.backward()}
    given |= {key: layer.grads.get(key) for key in params}
    given = copy.deepcopy(given)

    def loss() -> float:
        return float((_forward(layer, x, labels) * d_output).sum())

    noise = NOISE * float(np.abs(output * d_output).sum())
    faults = {
        what: _fault(given[what], _numerical_gradient(loss, values), n_rows=len(x), noise=noise)
        for what, values in ({INPUT: x} | params).items()
    }
    return GradientCheck(type(layer).__name__, faults)


def require_layer(layer: Any) -> None:
    if isinstance(layer, type):
        raise InputError(f"{layer.__name__} is a class. Make a layer from it, as in {layer.__name__}(...).")
    if not all(callable(getattr(layer, method, None)) for method in ("forward", "backward")):
        raise InputError(f"A layer written by hand needs forward and backward, and {type(layer).__name__} lacks one.")
    if not isinstance(getattr(layer, "params", {}), dict):
        raise InputError(f'{type(layer).__name__}.params must be a dict of arrays, as in {{"W": ..., "b": ...}}.')


def _require_checkable(layer: Any, x: np.ndarray, labels: tuple[np.ndarray, ...]) -> None:
    name = type(layer).__name__
    if x.ndim == 0 or not x.size:
        raise InputError("check_gradients needs some rows, as an array [rows, units].")
    if not _accepts(layer.forward, x, *labels):
        hint = "Pass y only for a loss." if labels else "For a loss, pass the labels too: check_gradients(loss, x, y)."
        raise InputError(f"{name}.forward can't be called with {'x and y' if labels else 'x alone'}. {hint}")
    n_entries = x.size + sum(values.size for values in getattr(layer, "params", {}).values())
    if n_entries > MAX_ENTRIES:
        raise InputError(
            f"The rows and {name}'s weights have {n_entries:,} entries, and at most {MAX_ENTRIES:,} are checked. "
            "A small layer on a few rows shows the same mistakes."
        )
    if not np.isfinite(_forward(layer, x, labels)).all():
        raise InputError(f"{name}.forward gives NaN, infinity or nothing for these rows, so it has no gradient there.")


def _accepts(function: Callable[..., Any], *args: Any) -> bool:
    try:
        inspect.signature(function).bind(*args)
    except TypeError:
        return False
    return True


def _forward(layer: Any, x: np.ndarray, labels: tuple[np.ndarray, ...]) -> np.ndarray:
    """`np.random` is put back afterwards, so that dropout draws the same mask every time."""
    state = np.random.get_state()
    try:
        return np.array(layer.forward(x.copy(), *labels), float)
    finally:
        np.random.set_state(state)


def _numerical_gradient(loss: Callable[[], float], values: np.ndarray) -> np.ndarray:
    """(L(v + h) − L(v − h)) / 2h for each entry v. NaN at a non-differentiable point, such as ReLU's 0."""
    gradient = np.empty(values.shape)
    here = loss()
    for place in np.ndindex(values.shape):
        value = values[place]
        step = STEP * max(1.0, abs(float(value)))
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
        return "there is no gradient. backward must return the input's, and put each parameter's into `grads`."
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
        return None
    if matches(given.T):
        return f"it is transposed. It must be laid out like the values that it belongs to, {list(true.shape)}."
    if given.ndim == 2 and matches(given.sum(axis=0)):
        return "it is not summed over the rows. Every row uses the same values, so add .sum(axis=0)."
    if given.squeeze().shape != true.squeeze().shape:
        return f"it has the shape {list(given.shape)}, and must have {list(true.shape)}."
    given = given.reshape(true.shape)
    if not np.isfinite(given).all():
        return "it holds NaN or infinity."
    if not given.any():
        return "it is all zeros, or was never set."
    if overlap := float(given[known] @ true[known]):
        factor = overlap / float(true[known] @ true[known])
        if matches(given / factor):
            return _factor_fault(factor, n_rows, true.size)
    worst = np.unravel_index(np.nanargmax(np.abs(given - true)), true.shape)
    found = f"at {list(map(int, worst))} backward gives {given[worst]:.6g}, and differences give {true[worst]:.6g}."
    if true.ndim == 2 and _mixes_columns(given, np.nan_to_num(true)):
        return f"{found} It is the true gradient with its columns mixed, as when a square matrix lacks its transpose."
    return found


def _factor_fault(factor: float, n_rows: int, n_entries: int) -> str:
    def is_near(value: float) -> bool:
        return bool(np.isclose(abs(factor), value, rtol=1e-4))

    if is_near(1):
        return "its sign is wrong." if factor < 0 else f"it is slightly off, by a factor of {factor:.6g}."
    told = (
        f"it is {abs(factor):.4g} times too large"
        if abs(factor) > 1
        else f"it is {1 / abs(factor):.4g} times too small"
    )
    told += ", and its sign is wrong." if factor < 0 else "."
    if is_near(n_rows):
        return f"{told} That is the number of rows: a 1/N is missing, as forward takes a mean."
    if is_near(1 / n_rows):
        return f"{told} That is the number of rows: there is a 1/N too many, or a mean in place of a sum."
    if is_near(n_entries) or is_near(n_entries / n_rows):
        return f"{told} forward may take a mean over all {n_entries} entries, and backward must then divide by that."
    return f"{told} A constant factor is missing, or is there twice."


def _mixes_columns(given: np.ndarray, true: np.ndarray) -> bool:
    """Whether `given` is `true` times some matrix, as d W is of d Wᵀ. With too few rows, any array would be."""
    if not len(true) > true.shape[1] > 1:
        return False
    mixing = np.linalg.lstsq(true, given)[0]
    is_mixture = np.allclose(true @ mixing, given, atol=1e-4 * np.abs(given).max())
    return bool(is_mixture and not np.allclose(mixing, np.diag(mixing.diagonal()), atol=1e-4))
