"""Compares a hand-written backward pass with central differences, in double precision."""

import contextlib
import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from mlpcls.errors import InputError
from mlpcls.model.by_hand import layer_slots, layer_styles
from mlpcls.model.by_hand.layer_slots import Weight
from mlpcls.model.by_hand.layer_styles import Converter, accepts, is_layer, to_numpy, to_tensor
from mlpcls.model.by_hand.layer_weights import Trial, find_weights
from mlpcls.model.by_hand.loss import GradientRecorder
from mlpcls.model.torch_state import seeded
from mlpcls.teaching import conventions
from mlpcls.teaching.gradient_faults import INPUT, NumericalGradient, describe_fault

STEP = 1e-6
SINGLE_PRECISION_STEP = 3e-3  # for a layer that casts its values to float32
ROUNDING = 50  # times the machine epsilon: the error to expect in an output in double precision
MAX_SLOPE_CHANGE = 0.01  # relative. Slopes that differ more on a point's two sides show a kink
JITTER_STD = 0.3  # of the noise that is added to constant weights: about a usual weight's size
WEIGHTS_PER_LAYER = 2  # a matrix and a bias, or a scale and a shift
MAX_ENTRIES = 20_000  # each takes two forward passes
# Not a seed that a student would draw rows with: where d_output equals x, a transpose can't show.
SEED = 7_315_902

ACCUMULATES = "it accumulates: each call adds to the last. Assign it with =, not +=."


@dataclass(frozen=True)
class GradientCheck:
    """The result of a check: true if every gradient is right. Printed, it says what is wrong."""

    name: str
    faults: dict[str, str | None]  # for the input and each weight: its gradient's fault, if any
    convention: str | None = None  # how it divides the chain rule, if not as autograd does

    def __bool__(self) -> bool:
        return not any(self.faults.values())

    def __repr__(self) -> str:
        convention = "" if self.convention is None else f" {self.convention}"
        if self:
            return f"{self.name}: backward is right for {', '.join(self.faults)}.{convention}"
        lines = [f"  {name}: {fault or 'right.'}" for name, fault in self.faults.items()]
        return "\n".join([f"{self.name}: backward is wrong.{convention}", *lines])


def check_gradients(layer: Any, x: Any, y: Any = None) -> GradientCheck:
    """Check a layer's `backward` on the rows `x`, for the input and for each of its weights.

    A loss has `forward(x, y)`, which returns a number, and `backward()`. Pass its labels as `y`.
    The layer is left as it is.
    """
    layer_styles.require_layer(layer)
    is_loss = y is not None
    arguments = [to_numpy(x).astype(float)]
    if is_loss:
        arguments.append(_as_double(y))
    _require_usable_arguments(layer, arguments)

    def run(layer: Any, convert: Converter) -> None:
        """Run one forward and one backward pass."""
        _backward(layer, convert, arguments, _forward(layer, convert, arguments))

    with _double_by_default(), torch.no_grad():
        layer = _copy_in_double(layer, is_loss)
        weights = {}
        if not is_loss or getattr(layer, "params", None):
            weights = find_weights(layer, [_trial_on(arguments)])
        convert = layer_styles.choose_converter(
            layer,
            [weight.get() for weight in weights.values()],
            run,
            prefer_torch=isinstance(x, torch.Tensor),
        )
        return _check(layer, weights, convert, arguments)


def _require_usable_arguments(layer: Any, arguments: list[np.ndarray]) -> None:
    """Raise an InputError if there are no rows, or if `forward` doesn't take these arguments."""
    x = arguments[0]
    if x.ndim == 0 or x.size == 0:
        raise InputError("check_gradients needs some rows, as an array [rows, units].")
    if accepts(layer.forward, *arguments):
        return
    method = f"{type(layer).__name__}.forward"
    if len(arguments) == 1:
        raise InputError(
            f"{method} can't be called with x alone. "
            "For a loss, pass the labels too: check_gradients(loss, x, y)."
        )
    raise InputError(f"{method} can't be called with x and y. Only a loss takes y.")


@contextlib.contextmanager
def _double_by_default() -> Iterator[None]:
    """Make the tensors that a layer creates during the block double precision."""
    previous_dtype = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    try:
        yield
    finally:
        torch.set_default_dtype(previous_dtype)


def _copy_in_double(layer: Any, is_loss: bool) -> Any:
    """Return a deep copy of a layer, with its tensors in double precision.

    In the copy of a loss, a recorder replaces the model whose `backward` the loss may call.
    """
    replacements: dict[int, Any] = {}  # deepcopy's memo: it uses these in place of the originals
    if is_loss:
        for value in vars(layer).values():
            if is_layer(value):
                replacements[id(value)] = GradientRecorder()
    for inner in layer_slots.all_layers(layer):
        for value in layer_slots.contents(inner).values():
            if isinstance(value, torch.Tensor):
                doubled = to_tensor(_as_double(value))
                if isinstance(value, torch.nn.Parameter):
                    doubled = torch.nn.Parameter(doubled, requires_grad=False)
                replacements[id(value)] = doubled
    return copy.deepcopy(layer, replacements)


def _as_double(values: Any) -> np.ndarray:
    """Return a copy of the values, in double precision unless they are integers or booleans."""
    array = to_numpy(values)
    if array.dtype.kind == "f":
        return array.astype(float)
    return array


def _trial_on(arguments: list[np.ndarray]) -> Trial:
    """Return the trial that runs a layer on these arguments, just as the check will."""
    return Trial(
        forward=lambda layer, convert: _forward(layer, convert, arguments),
        backward=lambda layer, convert, output: _backward(layer, convert, arguments, output),
    )


def _check(
    layer: Any, weights: dict[str, Weight], convert: Converter, arguments: list[np.ndarray]
) -> GradientCheck:
    """Check the input's gradient and each weight's, under the convention that fits them best."""
    x = arguments[0]
    # The differences change these arrays in place, one entry at a time.
    values = {INPUT: x} | {name: _values_to_check(weight) for name, weight in weights.items()}
    _require_few_entries(layer, values)

    def forward() -> np.ndarray:
        """Return the output for the current `values`, even if `backward` updated the weights."""
        for name, weight in weights.items():
            weight.set(convert(values[name]))
        return _forward(layer, convert, arguments)

    for name, weight in weights.items():
        weight.set(convert(values[name]))
        weight.zero_gradient()
    # Two passes, since a gradient that accumulates is right the first time.
    passes = []
    for _ in range(2):
        layer_styles.call_zero_grad(layer)
        output = forward()
        d_input = _backward(layer, convert, arguments, output)
        passes.append(_copy_gradients(d_input, weights))

    if d_input is None and _is_whole_model(layer, weights):
        del values[INPUT]  # no layer comes before it, so it need not return that gradient

    def numerical_gradients(scores: Callable[[], np.ndarray]) -> conventions.Gradients:
        """Return the gradients of the made-up loss whose gradient for the scores is `d_output`."""
        d_output = _made_up_d_output(output)
        step, rounding_error = _step_and_rounding_error(output, d_output)
        gradients = {}
        for name, array in values.items():
            differences = _central_differences(lambda: (scores() * d_output).sum(), array, step)
            gradients[name] = NumericalGradient(differences, rounding_error)
        return gradients

    layer_name = type(layer).__name__
    numerical = numerical_gradients(forward)
    checks = [GradientCheck(layer_name, _describe_faults(passes, numerical, len(x)))]
    if checks[0]:
        return checks[0]
    is_loss = len(arguments) > 1
    if is_loss:
        others = conventions.of_loss(numerical, x)
    else:
        others = conventions.of_layer(numerical, numerical_gradients, forward)
    for convention, expected in others:
        faults = _describe_faults(passes, expected, len(x))
        checks.append(GradientCheck(layer_name, faults, convention))
    return min(checks, key=_n_faults)


def _n_faults(check: GradientCheck) -> int:
    return sum(fault is not None for fault in check.faults.values())


def _describe_faults(
    passes: list[dict[str, np.ndarray | None]], numerical: conventions.Gradients, n_rows: int
) -> dict[str, str | None]:
    """Return each gradient's fault in the first of two backward passes, or else in the second."""
    faults = {}
    for name, expected in numerical.items():
        first, second = (describe_fault(gradients[name], expected, n_rows) for gradients in passes)
        faults[name] = ACCUMULATES if second and not first else first
    return faults


def _is_whole_model(layer: Any, weights: dict[str, Weight]) -> bool:
    """Return whether a layer holds other layers, or the weights of several, as a network does."""
    holds_layers = any(is_layer(value) for value in vars(layer).values())
    return len(weights) > WEIGHTS_PER_LAYER or (bool(weights) and holds_layers)


def _values_to_check(weight: Weight) -> np.ndarray:
    """Return a weight's values in double precision, with noise added if they are all equal."""
    values = to_numpy(weight.get()).astype(float)
    if np.ptp(values) == 0:  # weights that are all 0 or all 1 would hide a mistake
        values += np.random.default_rng(SEED).normal(0, JITTER_STD, values.shape)
    return values


def _require_few_entries(layer: Any, values: dict[str, np.ndarray]) -> None:
    """Raise an InputError if the rows and the weights have too many entries to check."""
    n_entries = sum(array.size for array in values.values())
    if n_entries > MAX_ENTRIES:
        raise InputError(
            f"The rows and {type(layer).__name__}'s weights have {n_entries:,} entries, and at "
            f"most {MAX_ENTRIES:,} are checked. "
            "A small layer on a few rows shows the same mistakes."
        )


def _copy_gradients(d_input: Any, weights: dict[str, Weight]) -> dict[str, np.ndarray | None]:
    """Return the gradients of the latest backward pass by name. One that was never set is zeros."""
    gradients = {INPUT: None if d_input is None else to_numpy(d_input)}
    for name, weight in weights.items():
        if weight.has_gradient_slot():
            gradients[name] = weight.gradient()
        else:
            gradients[name] = np.zeros_like(to_numpy(weight.get()))
    return gradients


def _forward(layer: Any, convert: Converter, arguments: list[np.ndarray]) -> np.ndarray:
    """Return the layer's output, always from the same seed, so that dropout repeats its mask."""
    with seeded(0):
        output = layer.forward(*map(convert, arguments))
    if output is None or not np.isfinite(to_numpy(output)).all():
        raise InputError(
            f"{type(layer).__name__}.forward gives NaN, infinity or nothing here, "
            "so it has no gradient."
        )
    return to_numpy(output)


def _made_up_d_output(output: np.ndarray) -> np.ndarray:
    """Return the gradient for the output to give to `backward`: 1 for a loss, and else random.

    If all its entries were equal, many mistakes would cancel out.
    """
    if output.size == 1:
        return np.ones(output.shape)
    d_output = np.random.default_rng(SEED).normal(size=output.shape)
    if conventions.last_activation(output) == "softmax":
        # Like p − y, each row adds up to 0. A softmax's true backward is blind to the difference.
        d_output -= d_output.mean(axis=1, keepdims=True)
    return d_output


def _backward(
    layer: Any, convert: Converter, arguments: list[np.ndarray], output: np.ndarray
) -> Any:
    """Call the layer's `backward`, and return its gradient for the input, or None without one."""
    d_output = _made_up_d_output(output)
    signatures = [[d_output]]
    if output.size == 1:  # a loss's backward may also take nothing, or what its forward took
        signatures = [[], [d_output], arguments]
    accepted = [signature for signature in signatures if accepts(layer.backward, *signature)]
    if not accepted:
        raise InputError(
            f"{type(layer).__name__}.backward must take one argument: the gradient for the output."
        )
    d_input = layer.backward(*map(convert, accepted[0]))
    if d_input is not None:
        return d_input
    for value in vars(layer).values():
        if isinstance(value, GradientRecorder):
            return value.gradient
    return None


def _step_and_rounding_error(output: np.ndarray, d_output: np.ndarray) -> tuple[float, float]:
    """Return the step for differences that suits the output's precision, and their error."""
    if output.dtype == np.float32:
        step = SINGLE_PRECISION_STEP
        relative_error = float(np.finfo(np.float32).eps)
    else:
        step = STEP
        relative_error = ROUNDING * float(np.finfo(float).eps)
    loss_size = float(np.abs(output * d_output).sum())
    return step, relative_error / step * loss_size


def _central_differences(
    loss: Callable[[], Any], values: np.ndarray, relative_step: float
) -> np.ndarray:
    """Return (L(v + h) − L(v − h)) / 2h for each entry v of `values`, which `loss` must read.

    The result is NaN at a non-differentiable point, such as ReLU's 0.
    """
    gradient = np.empty(values.shape)
    center_loss = loss()
    for index in np.ndindex(values.shape):
        value = values[index]
        step = relative_step * max(1.0, abs(float(value)))
        values[index] = value + step
        right_change = loss() - center_loss
        values[index] = value - step
        left_change = center_loss - loss()
        values[index] = value

        scale = max(abs(right_change), abs(left_change), step)
        if abs(right_change - left_change) > MAX_SLOPE_CHANGE * scale:
            gradient[index] = np.nan
        else:
            gradient[index] = (right_change + left_change) / (2 * step)
    return gradient
