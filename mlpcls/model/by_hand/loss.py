"""A loss written by hand as an operation of autograd, so that its own `backward` is what trains."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from mlpcls.errors import InputError
from mlpcls.model.by_hand.layer_styles import Converter, accepts, is_layer, to_numpy
from mlpcls.model.by_hand.module import as_gradient_of


class GradientRecorder:
    """Stands in for the model to which a loss passes its gradient, and keeps that gradient."""

    gradient: Any = None

    def backward(self, gradient: Any) -> None:
        """Keep the gradient."""
        self.gradient = gradient


def is_hand_loss(loss: Any) -> bool:
    """Return whether a loss computes its own gradient."""
    return callable(getattr(loss, "backward", None))


def hand_loss(loss: Any, convert: Converter, outputs: Tensor, labels: Tensor) -> Tensor:
    """Return the loss of a model's outputs, as a tensor whose gradient the loss itself computes."""
    return _HandLossFunction.apply(loss, convert, outputs, labels)


class _HandLossFunction(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, loss: Any, convert: Converter, outputs: Tensor, labels: Tensor) -> Tensor:
        """Return the loss's value."""
        ctx.loss = loss
        ctx.arguments = (convert(outputs), convert(labels))
        ctx.save_for_backward(outputs)
        forward = getattr(loss, "forward", loss)
        value = to_numpy(forward(*ctx.arguments)).squeeze()
        return torch.tensor(value, dtype=outputs.dtype, device=outputs.device)

    @staticmethod
    def backward(ctx: Any, d_loss: Tensor) -> tuple[Tensor | None, ...]:
        """Return the gradient that the loss's `backward` returns, or passes to its model."""
        loss = ctx.loss
        (outputs,) = ctx.saved_tensors
        with _recorder_as_model(loss) as recorder:
            gradient = loss.backward(*_backward_arguments(loss, ctx.arguments))
        if recorder.gradient is not None:
            gradient = recorder.gradient
        name = type(loss).__name__
        if gradient is None:
            raise InputError(
                f"{name}.backward must return the gradient for the model's outputs, or pass it on "
                "as in self.model.backward(gradient)."
            )
        d_outputs = as_gradient_of(outputs, gradient, f"{name}.backward's gradient")
        return None, None, d_loss * d_outputs, None


def _backward_arguments(loss: Any, forward_arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    """Return what a loss's `backward` takes: nothing, what `forward` took, or dL/dL."""
    if accepts(loss.backward):
        return ()
    if accepts(loss.backward, *forward_arguments):
        return forward_arguments
    return (1.0,)


@contextlib.contextmanager
def _recorder_as_model(loss: Any) -> Iterator[GradientRecorder]:
    """Replace the model that a loss holds. Autograd then takes the gradient on to the real one."""
    recorder = GradientRecorder()
    models = {name: value for name, value in vars(loss).items() if is_layer(value)}
    vars(loss).update(dict.fromkeys(models, recorder))
    try:
        yield recorder
    finally:
        vars(loss).update(models)
