"""A user's module and loss, tried on made-up rows before training: their sizes, likely mistakes and fingerprint."""

import contextlib
import dataclasses
import inspect
import logging
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd import gradcheck
from torch.nn.modules.module import register_module_forward_pre_hook

from mlpcls.config.schema import Config
from mlpcls.errors import InputError
from mlpcls.messages import brief
from mlpcls.model import custom
from mlpcls.model.architecture import Architecture
from mlpcls.model.custom import Builder, CustomArchitecture
from mlpcls.model.modules import call, construct_own
from mlpcls.model.torch_state import seeded, torch_threads

N_PROBE_ROWS = 61  # unlike any usual width, so that a transposed output shows
N_DIFFERENCED_ROWS = 13
STEPS = (
    1e-7,
    1e-9,
    1e-3,
)  # a small one seldom crosses a non-differentiable point, and a large one survives float32
CUTS = "detach(), .data, no_grad(), argmax or NumPy"  # what a gradient can't pass

log = logging.getLogger(__name__)


def custom_architecture(builder: Builder, config: Config, data: Architecture) -> CustomArchitecture:
    """Refuses a module that can't be trained. `data` has the sizes of the rows."""
    arguments = tuple(custom.constructor_arguments(builder, config, data.n_outputs).items())
    kinds = {each.kind for each in inspect.signature(builder).parameters.values()}
    is_positional = not arguments and inspect.Parameter.VAR_POSITIONAL in kinds
    shape = CustomArchitecture(
        *(data.n_numbers, data.levels, (), data.n_outputs, "identity"),
        texts=data.texts,
        name=custom.builder_name(builder),
        builder=builder,
        arguments=None
        if is_positional or inspect.Parameter.POSITIONAL_ONLY in kinds
        else arguments,
    )
    module, rows = _probe(shape)
    tensors = dict(module.named_parameters()) | dict(module.named_buffers())
    sizes = {name: (tuple(tensor.shape), tensor.requires_grad) for name, tensor in tensors.items()}
    learnt = tuple((name, size) for name, (size, trains) in sizes.items() if trains)
    carried = tuple((name, size) for name, (size, trains) in sizes.items() if not trains)
    if not learnt:
        raise InputError(
            f"{shape.name} has no parameters to train. Make its layers in __init__ and keep them as attributes, "
            "in an nn.ModuleList if there is a list of them."
        )
    with torch_threads(1), seeded(0), torch.enable_grad():
        _require_known_layers(module, rows, shape)
        _require_logits(_probe(shape)[0], shape)
        problems = _problems(module, rows, shape)
    for problem in problems:
        log.warning(problem)
    layers = ", ".join(repr(layer) for layer in module.modules() if not any(layer.children()))
    layers = re.sub(
        r"(in|out)_features=|, (bias=True|inplace=False)", "", layers
    )  # as a student writes them
    shape = dataclasses.replace(
        shape, learnt=learnt, carried=carried, layers=layers, problems=problems
    )
    return dataclasses.replace(shape, fingerprint=_fingerprint(shape))


def _require_known_layers(module: nn.Module, rows: Tensor, shape: CustomArchitecture) -> None:
    """A layer that the module doesn't own would keep its random weights for ever, and not be saved."""
    used: set[nn.Parameter] = set()
    with register_module_forward_pre_hook(lambda layer, _: used.update(layer.parameters())):
        call(module.eval(), rows.clone(), shape)
    if any(parameter.requires_grad for parameter in used.difference(module.parameters())):
        raise InputError(
            f"{shape.name} uses a layer that is not among its parameters, so that layer would never learn. "
            "Make each layer in __init__ and keep it as an attribute, or in an nn.ModuleList and not a plain list."
        )


@torch.no_grad()
def _require_logits(module: nn.Module, shape: CustomArchitecture) -> None:
    """Spoils the module's weights: under large random ones, logits stray far and probabilities can't."""
    outputs = []
    for _ in range(12):
        outputs.append(call(module.eval(), torch.randn(N_PROBE_ROWS, shape.widths[0]), shape))
        for parameter in module.parameters():
            parameter.normal_(0, 3)
    seen = torch.cat(outputs)
    seen = seen[seen.isfinite().all(dim=1)]
    if not len(seen):
        return
    if not seen.any():
        raise InputError(
            f"{shape.name} returns only zeros, as a log_softmax over one logit would. Remove the log_softmax, or add "
            "--set loss=cross_entropy to have a logit for each class."
        )
    if seen.min() >= 0 and seen.max() <= 1:
        function = "softmax" if (seen.sum(dim=1) - 1).abs().max() < 1e-3 else "sigmoid"
        raise InputError(
            f"{shape.name} returns probabilities, as a {function} at its end would. The loss applies that itself, "
            f"so it would be applied twice. Remove the {function}, and return the last layer's logits."
        )


def _probe(shape: CustomArchitecture) -> tuple[nn.Module, Tensor]:
    """The module with fixed random weights, which hide nothing as zeros would, and some rows."""
    rng = np.random.default_rng(0)
    with seeded(0):
        module = construct_own(shape)
    for _, parameter in sorted(module.named_parameters()):
        parameter.data = torch.tensor(
            rng.normal(size=parameter.shape) / max(parameter.shape, default=1) ** 0.5
        ).float()
    return module, torch.tensor(rng.normal(size=(N_PROBE_ROWS, shape.widths[0]))).float()


@torch.no_grad()
def _fingerprint(shape: CustomArchitecture) -> tuple[float, ...]:
    module, rows = _probe(shape)
    with seeded(0):
        outputs = call(module.eval(), rows, shape).nan_to_num()
    return tuple(part.mean().item() for part in outputs[:, -1].split(8))


def warn_if_edited(shape: CustomArchitecture) -> None:
    if shape.fingerprint and not np.allclose(
        _fingerprint(shape), shape.fingerprint, rtol=1e-3, atol=1e-5
    ):
        log.warning(
            f"{shape.name} has changed since it was trained: with the same weights, it now gives other outputs. "
            "Put the old code back, or train again."
        )


def _problems(module: nn.Module, rows: Tensor, shape: CustomArchitecture) -> tuple[str, ...]:
    problems = []
    first, second = (call(module.eval(), rows.clone(), shape) for _ in range(2))
    if not torch.allclose(first, second, atol=1e-6, equal_nan=True):
        problems.append(
            f"{shape.name} gives other outputs each time, even in eval mode, so its predictions are partly random. "
            "Pass training=self.training to F.dropout, or make an nn.Dropout in __init__."
        )
    if not (outputs := call(module.train(), rows.clone(), shape)).requires_grad:
        raise InputError(f"{shape.name}'s output has no gradient. Look for {CUTS} in forward.")
    with custom.users_code():
        outputs.sum().backward()
    if unused := [
        name for name, each in module.named_parameters() if each.requires_grad and each.grad is None
    ]:
        problems.append(
            f"In {shape.name}, no gradient reaches {brief(unused)}, so they never learn. "
            f"Look for {CUTS} in forward, or for a layer that it doesn't use."
        )
    with contextlib.suppress(Exception):  # not every module can run in double precision
        if wrong := [
            name for name, each in module.named_parameters() if _is_wrong(module, name, each, rows)
        ]:
            problems.append(
                f"In {shape.name}, the gradient of {brief(wrong)} differs from finite differences. Look for a wrong "
                "backward or a detach(), in the last of those layers or just after it. To check a layer written by "
                "hand, call mlpcls.check_gradients(layer, x)."
            )
    return tuple(problems)


def _is_wrong(module: nn.Module, name: str, parameter: Tensor, rows: Tensor) -> bool:
    """Whether the parameter's gradient differs from a central difference along one random direction."""
    direction = torch.tensor(np.random.default_rng(1).normal(size=parameter.shape))

    def loss(distance: Tensor) -> Tensor:
        moved = {name: parameter.detach() + distance * direction}
        with seeded(0):
            output = torch.func.functional_call(
                module.double(), moved, rows[:N_DIFFERENCED_ROWS].double()
            )
        return output.sin().sum()  # under a plain sum, many mistakes would cancel out

    zero = torch.zeros((), dtype=torch.float64, requires_grad=True)
    if parameter.grad is None or loss(zero) != loss(
        zero
    ):  # the module may draw from a generator of its own
        return False
    return not any(
        gradcheck(loss, zero, eps=step, atol=1e-4, rtol=0.02, raise_exception=False)
        for step in STEPS
    )


def own_loss(
    loss_fn: Callable[..., Any], n_outputs: int, device: str
) -> Callable[[Tensor, Tensor], Tensor]:
    """With one logit, losses are written for labels `[rows, 1]` or `[rows]`, and the wrong form may broadcast silently.

    So the loss gets the first form under which it matters which label goes with which row.
    """
    forms: list[Callable[[Tensor, Tensor], Tensor]] = [
        lambda logits, labels: loss_fn(logits, labels[:, None].to(logits.dtype)),
        lambda logits, labels: loss_fn(logits, labels.to(logits.dtype)),
    ]
    logits = (
        torch.linspace(-1, 2, 7 * n_outputs, device=device, requires_grad=True)
        .reshape(7, -1)
        .square()
        - 1
    )
    labels = torch.tensor([0, 0, 0, 1, 0, 1, 1], device=device)
    errors = []
    for form in forms if n_outputs == 1 else [loss_fn]:
        try:
            with custom.users_code():
                loss = form(logits, labels)
                if (
                    loss.requires_grad and abs(loss - form(logits, labels.flip(0))).item() > 1e-6
                ):  # and so not NaN
                    return form
        except InputError as error:
            errors.append(f"\n{error}")
    hint = ' For one logit per class, pass loss="cross_entropy".' if n_outputs == 1 else ""
    raise InputError(
        f"loss_fn(logits, labels) gets logits [rows, {n_outputs}], which are not probabilities. It must return a "
        f"tensor of one finite number that depends on which row has which label.{hint}{''.join(errors[:1])}"
    )
