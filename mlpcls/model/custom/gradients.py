"""Compares the gradients of a user's whole model with finite differences, before it trains."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from mlpcls.errors import InputError
from mlpcls.messages import brief
from mlpcls.model.by_hand.module import hand_layers
from mlpcls.model.custom.architecture import BackwardConvention, CustomArchitecture
from mlpcls.model.custom.loss import OwnLoss
from mlpcls.model.custom.outputs import with_convention
from mlpcls.model.custom.wrapper import call_module, device_of
from mlpcls.model.modules import to_tensor
from mlpcls.model.torch_state import seeded

N_ROWS = 13
# A small step seldom crosses a point that has no derivative, and a large one survives a module
# that computes in float32.
STEP_SIZES = (1e-7, 1e-9, 1e-3)
RELATIVE_TOLERANCE = 0.02
ABSOLUTE_TOLERANCE = 1e-4

Objective = Callable[[Tensor], Tensor]  # from the model's outputs to one number


class Slopes(NamedTuple):
    """For each parameter, an objective's derivative along a random direction."""

    by_backward: dict[str, float]
    by_differences: dict[str, list[float]]  # with each of the step sizes

    def wrong(self, factor: float = 1.0) -> list[str]:
        """The parameters whose slope by `backward` is not `factor` times the true one."""
        names = []
        for name, slope in self.by_backward.items():
            expected = self.by_differences[name]
            if not np.isclose(
                slope / factor, expected, RELATIVE_TOLERANCE, ABSOLUTE_TOLERANCE
            ).any():
                names.append(name)
        return names

    def are_all_off_by(self, factor: float) -> bool:
        return bool(self.wrong()) and not self.wrong(factor)


class GradientReport(NamedTuple):
    convention: BackwardConvention = BackwardConvention()
    problem: str | None = None


class _DoubleModel:
    """A module in double precision, on fixed rows and with fixed dropout masks."""

    def __init__(self, module: nn.Module, rows: Tensor, architecture: CustomArchitecture) -> None:
        self.module = module.double().train()
        self.rows = rows[:N_ROWS].double()
        self.architecture = architecture
        self.parameters = {
            name: parameter
            for name, parameter in module.named_parameters()
            if parameter.grad is not None  # the others are reported as getting no gradient
        }
        rng = np.random.default_rng(1)
        self.directions = {
            name: to_tensor(np.asarray(rng.normal(size=parameter.shape)), parameter.device)
            for name, parameter in self.parameters.items()
        }
        if not self.is_repeatable():  # its dropout may have a random generator of its own
            module.eval()

    def outputs(self) -> Tensor:
        with seeded(0, device_of(self.module)):
            return call_module(self.module, self.rows.clone(), self.architecture)

    def is_repeatable(self) -> bool:
        return torch.equal(self.outputs(), self.outputs())

    def slopes_by_backward(self, objective: Objective) -> dict[str, float]:
        parameters = list(self.parameters.values())
        value = objective(self.outputs())
        gradients = torch.autograd.grad(value, parameters, materialize_grads=True)
        return {
            name: (gradient * self.directions[name]).sum().item()
            for name, gradient in zip(self.parameters, gradients, strict=True)
        }

    def slopes_by_differences(self, objective: Objective) -> dict[str, list[float]]:
        slopes: dict[str, list[float]] = {name: [] for name in self.parameters}
        for name in self.parameters:
            for step in STEP_SIZES:
                ahead = self._value_at(objective, name, step)
                behind = self._value_at(objective, name, -step)
                slopes[name].append((ahead - behind) / (2 * step))
        return slopes

    @torch.no_grad()
    def _value_at(self, objective: Objective, name: str, distance: float) -> float:
        """The objective with one parameter moved along its direction."""
        parameter = self.parameters[name]
        values = parameter.clone()
        parameter.add_(distance * self.directions[name])
        value = objective(self.outputs()).item()
        parameter.copy_(values)
        return value


def check_model_gradients(
    module: nn.Module, rows: Tensor, architecture: CustomArchitecture, loss: OwnLoss | None
) -> GradientReport:
    """Find the convention of the model's backward pass, and what is wrong with it.

    The module must have had a backward pass, and is left in double precision. A gradient that
    points the wrong way is refused, since nothing could be learnt from it.
    """
    try:
        model = _DoubleModel(module, rows, architecture)
        if not model.is_repeatable():
            return GradientReport()
        convention, slopes = _closest_convention(model)
        slopes_in_training = slopes
        if loss is not None and loss.is_by_hand:
            slopes_in_training = _slopes_of_loss(model, loss)
    except Exception:  # not every module can run in double precision
        return GradientReport()

    if not slopes_in_training.wrong():
        return GradientReport(convention)
    culprit = architecture.name if slopes.wrong() else "loss_fn"
    if slopes_in_training.are_all_off_by(-1):
        raise InputError(
            f"The backward pass of {culprit} gives every gradient the wrong sign, so each step "
            "would raise the loss. mlpcls.check_gradients(layer, x) checks one layer, and "
            "mlpcls.check_gradients(loss, outputs, y) a loss."
        )
    if slopes.wrong():
        return GradientReport(convention, _describe_model_fault(architecture.name, slopes))
    return GradientReport(convention, _describe_loss_fault(slopes_in_training))


def _closest_convention(model: _DoubleModel) -> tuple[BackwardConvention, Slopes]:
    """The convention under which the fewest gradients are wrong, apart from a common sign."""
    last_activation = model.architecture.last_activation
    size = (N_ROWS, model.architecture.n_outputs)
    weights = to_tensor(np.random.default_rng(2).normal(size=size))

    def objective(outputs: Tensor, convention: BackwardConvention) -> Tensor:
        outputs = with_convention(outputs, last_activation, convention)
        return (weights * outputs).sin().sum()  # under a plain sum, many mistakes would cancel out

    objectives = {
        convention: functools.partial(objective, convention=convention)
        for convention in _possible_conventions(model)
    }
    by_differences = model.slopes_by_differences(objectives[BackwardConvention()])
    slopes = {
        convention: Slopes(model.slopes_by_backward(objectives[convention]), by_differences)
        for convention in objectives
    }

    def n_wrong(convention: BackwardConvention) -> int:
        return min(len(slopes[convention].wrong(sign)) for sign in (1, -1))

    closest = min(slopes, key=n_wrong)
    return closest, slopes[closest]


def _possible_conventions(model: _DoubleModel) -> list[BackwardConvention]:
    """Autograd's own convention, and then those that layers written by hand may have."""
    conventions = [BackwardConvention()]
    if not hand_layers(model.module):
        return conventions
    conventions.append(BackwardConvention(averages_over_rows=True))
    if model.architecture.last_activation != "identity":
        conventions.append(BackwardConvention(skips_last_activation=True))
        conventions.append(BackwardConvention(averages_over_rows=True, skips_last_activation=True))
    return conventions


def _slopes_of_loss(model: _DoubleModel, loss: OwnLoss) -> Slopes:
    """The slopes of a loss written by hand, whose gradient reaches the model as it is."""
    n_classes = max(2, model.architecture.n_outputs)
    labels = to_tensor(np.arange(N_ROWS) % n_classes)

    def objective(outputs: Tensor) -> Tensor:
        return loss(outputs, labels)

    return Slopes(model.slopes_by_backward(objective), model.slopes_by_differences(objective))


def _describe_model_fault(name: str, slopes: Slopes) -> str:
    return (
        f"In {name}, the gradient of {brief(slopes.wrong())} differs from finite differences. Look "
        "for a wrong backward or a detach(), in the last of those layers or just after it. To "
        "check a layer written by hand, call mlpcls.check_gradients(layer, x)."
    )


def _describe_loss_fault(slopes: Slopes) -> str:
    """What is wrong where the model's backward pass is right, but not together with the loss's."""
    if slopes.are_all_off_by(1 / N_ROWS):
        return (
            "Every gradient is N times too small, for N rows in a batch. Divide by N once: in "
            "loss_fn's backward, or in each layer's."
        )
    if slopes.are_all_off_by(N_ROWS):
        return (
            "Every gradient is N times too large, for N rows in a batch. The loss is a mean, so "
            "divide by N in loss_fn's backward, or in each layer's."
        )
    return (
        "With loss_fn's backward, the gradients differ from finite differences, though the model's "
        "own backward is right. Check the loss with mlpcls.check_gradients(loss, outputs, y), and "
        "that only one of the two applies the derivative of a last sigmoid or softmax."
    )
