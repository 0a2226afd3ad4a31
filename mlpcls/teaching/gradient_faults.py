"""Says in words how a hand-written gradient differs from the numerical one."""

from dataclasses import dataclass
from typing import Any

import numpy as np

INPUT = "the input"  # its gradient's name, beside those of the weights
TOLERANCE = 1e-5  # as a fraction of the gradient's largest entry
FACTOR_TOLERANCE = 1e-4  # relative, for recognising a factor as -1 or as the number of rows


@dataclass(frozen=True)
class NumericalGradient:
    """A gradient from central differences, to compare a hand-written one with."""

    values: np.ndarray  # NaN where forward is non-differentiable
    rounding_error: float  # how far rounding alone may have moved an entry

    @property
    def is_known(self) -> np.ndarray:
        """A mask of the entries at which forward is differentiable."""
        return ~np.isnan(self.values)

    def times(self, factor: float) -> "NumericalGradient":
        """Return this gradient multiplied by a positive number."""
        return NumericalGradient(factor * self.values, factor * self.rounding_error)

    def has_shape_of(self, gradient: np.ndarray) -> bool:
        """Return whether a gradient has this one's shape, apart from axes of length 1."""
        return gradient.squeeze().shape == self.values.squeeze().shape

    def matches(self, gradient: np.ndarray) -> bool:
        """Return whether a gradient has the right shape, and is close at every known entry."""
        if not self.has_shape_of(gradient):
            return False
        expected = self.values[self.is_known]
        actual = gradient.reshape(self.values.shape)[self.is_known]
        max_error = TOLERANCE * np.abs(expected).max() + self.rounding_error
        return bool((np.abs(actual - expected) <= max_error).all())


def describe_fault(gradient: Any, numerical: NumericalGradient, n_rows: int) -> str | None:
    """Return what is wrong with a gradient, or None if it is right."""
    if gradient is None:
        return "there is no gradient. backward must return the input's, and store each weight's."
    if not numerical.is_known.any():
        return "it can't be checked: forward is non-differentiable at every entry. Try other rows."
    gradient = np.asarray(gradient, float)
    if not numerical.matches(gradient):
        return _layout_fault(gradient, numerical) or _value_fault(gradient, numerical, n_rows)
    if not numerical.values[numerical.is_known].any():
        return "it can't be checked, since it is 0 on these rows. Try other rows."
    return None


def _layout_fault(gradient: np.ndarray, numerical: NumericalGradient) -> str | None:
    """Describe a gradient that is transposed, unsummed or of the wrong shape. Else return None."""
    shape = list(numerical.values.shape)
    if numerical.matches(gradient.T):
        return f"it is transposed. It must be laid out like the values that it belongs to, {shape}."
    if gradient.ndim == 2 and numerical.matches(gradient.sum(axis=0)):
        return (
            "it is not summed over the rows. Every row uses the same values, so add .sum(axis=0)."
        )
    if not numerical.has_shape_of(gradient):
        return f"it has the shape {list(gradient.shape)}, and must have {shape}."
    return None


def _value_fault(gradient: np.ndarray, numerical: NumericalGradient, n_rows: int) -> str:
    """Describe a gradient that has the right shape, but the wrong values."""
    expected = numerical.values
    gradient = gradient.reshape(expected.shape)
    if not np.isfinite(gradient).all():
        return "it holds NaN or infinity."
    if not gradient.any():
        return (
            "it is all zeros, or was never set. "
            'The gradient of W belongs in grads["W"], grad_W or dW.'
        )

    # Fit gradient = factor * expected, by least squares.
    is_known = numerical.is_known
    solution, *_ = np.linalg.lstsq(expected[is_known][:, None], gradient[is_known])
    factor = float(solution[0])
    if factor and numerical.matches(gradient / factor):
        return _factor_fault(factor, n_rows)

    worst = np.unravel_index(np.nanargmax(np.abs(gradient - expected)), expected.shape)
    return (
        f"at {[int(index) for index in worst]} backward gives {gradient[worst]:.6g}, "
        f"and differences give {expected[worst]:.6g}."
    )


def _factor_fault(factor: float, n_rows: int) -> str:
    """Describe a gradient that is `factor` times the right one, and name the likely cause."""
    if np.isclose(factor, -1, rtol=FACTOR_TOLERANCE):
        return "its sign is wrong."
    size = abs(factor)
    symptom = f"it is {size:.6g} times too large"
    if size <= 1:
        symptom = f"it is {1 / size:.6g} times too small"
    if factor < 0:
        symptom += ", and its sign is wrong"

    if np.isclose(size, n_rows, rtol=FACTOR_TOLERANCE):
        cause = "That is the number of rows: a 1/N is missing, as forward takes a mean."
    elif np.isclose(size, 1 / n_rows, rtol=FACTOR_TOLERANCE):
        cause = "That is the number of rows: there is a 1/N too many, or a mean in place of a sum."
    else:
        cause = "A constant factor, such as the divisor of a mean, is missing or is there twice."
    return f"{symptom}. {cause}"
