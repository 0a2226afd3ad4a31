"""Tries a user's module on made-up rows before training, to find its sizes and likely mistakes."""

import contextlib
import dataclasses
import logging
import math
import re

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd import gradcheck
from torch.nn.modules.module import register_module_forward_pre_hook

from mlpcls.config.schema import Config
from mlpcls.errors import InputError
from mlpcls.messages import brief
from mlpcls.model.architecture import Architecture
from mlpcls.model.custom.architecture import CustomArchitecture
from mlpcls.model.custom.arguments import constructor_arguments, takes_sizes_by_position
from mlpcls.model.custom.loading import Builder, builder_name, users_code
from mlpcls.model.custom.wrapper import build_users_module, call_module, device_of
from mlpcls.model.modules import to_tensor
from mlpcls.model.torch_state import seeded, torch_threads

N_ROWS = 61  # unlike any usual width, so that a transposed output shows
N_DIFFERENCED_ROWS = 13
N_WEIGHT_DRAWS = 12  # enough for some logit to leave the range from 0 to 1
# For finite differences. A small step seldom crosses a point that has no derivative, and a large
# one survives a module that computes in float32.
STEP_SIZES = (1e-7, 1e-9, 1e-3)
GRADIENT_STOPPERS = "detach(), .data, no_grad(), argmax or NumPy"

log = logging.getLogger(__name__)


def custom_architecture(builder: Builder, config: Config, ours: Architecture) -> CustomArchitecture:
    """Describe the module that replaces `ours`, and refuse it if it can't be trained."""
    arguments = constructor_arguments(builder, config, ours.n_outputs)
    by_position = takes_sizes_by_position(builder, arguments)
    architecture = CustomArchitecture(
        n_numbers=ours.n_numbers,
        levels=ours.levels,
        texts=ours.texts,
        hidden=(),
        n_outputs=ours.n_outputs,
        activation="identity",
        name=builder_name(builder),
        builder=builder,
        arguments=None if by_position else tuple(arguments.items()),
    )
    module, rows = module_and_rows(architecture)
    architecture = _with_tensors(architecture, module)
    with torch_threads(1), seeded(0), torch.enable_grad():
        _require_registered_layers(module, rows, architecture)
        _require_logits(architecture)
        problems = _find_problems(module, rows, architecture)
    for problem in problems:
        log.warning(problem)
    return dataclasses.replace(architecture, layers=_layer_summary(module), problems=problems)


def module_and_rows(architecture: CustomArchitecture) -> tuple[nn.Module, Tensor]:
    """The user's module with fixed random weights, which hide nothing, and some random rows."""
    rng = np.random.default_rng(0)
    with seeded(0), torch.device("cpu"):
        module = build_users_module(architecture)
    for _, parameter in sorted(module.named_parameters()):
        values = rng.normal(size=parameter.shape) / math.sqrt(max(parameter.shape, default=1))
        parameter.data = to_tensor(np.asarray(values, np.float32), parameter.device)
    rows = rng.normal(size=(N_ROWS, architecture.widths[0]))
    return module, to_tensor(rows).float()


def _with_tensors(architecture: CustomArchitecture, module: nn.Module) -> CustomArchitecture:
    """The architecture with the names and shapes of the module's parameters and buffers."""
    learnt = []
    carried = []
    for name, tensor in (*module.named_parameters(), *module.named_buffers()):
        if tensor.requires_grad:
            learnt.append((name, tuple(tensor.shape)))
        else:
            carried.append((name, tuple(tensor.shape)))
    if not learnt:
        raise InputError(
            f"{architecture.name} has no parameters to train. Make its layers in __init__ and keep "
            "them as attributes, in an nn.ModuleList if there is a list of them."
        )
    return dataclasses.replace(architecture, learnt=tuple(learnt), carried=tuple(carried))


def _layer_summary(module: nn.Module) -> str:
    """The innermost layers as a student writes them, such as "Linear(2, 8), ReLU()"."""
    layers = [repr(layer) for layer in module.modules() if not any(layer.children())]
    return re.sub(r"(in|out)_features=|, (bias=True|inplace=False)", "", ", ".join(layers))


def _require_registered_layers(
    module: nn.Module, rows: Tensor, architecture: CustomArchitecture
) -> None:
    """Refuse a module that uses a layer it doesn't own, which would never train or be saved."""
    used: set[nn.Parameter] = set()

    def note_parameters(layer: nn.Module, _: object) -> None:
        used.update(layer.parameters())

    with register_module_forward_pre_hook(note_parameters):
        call_module(module.eval(), rows.clone(), architecture)
    unregistered = used.difference(module.parameters())
    if any(parameter.requires_grad for parameter in unregistered):
        raise InputError(
            f"{architecture.name} uses a layer that is not among its parameters, so that layer "
            "would never learn. Make each layer in __init__ and keep it as an attribute, or in an "
            "nn.ModuleList and not a plain list."
        )


@torch.no_grad()
def _require_logits(architecture: CustomArchitecture) -> None:
    """Refuse a module that returns probabilities.

    Under large random weights, logits stray far, and probabilities can't.
    """
    module, rows = module_and_rows(architecture)
    draws = []
    for _ in range(N_WEIGHT_DRAWS):
        draws.append(call_module(module.eval(), torch.randn_like(rows), architecture))
        for parameter in module.parameters():
            parameter.normal_(0, 3)
    outputs = torch.cat(draws)
    outputs = outputs[outputs.isfinite().all(dim=1)]
    if not len(outputs):
        return
    if not outputs.any():
        raise InputError(
            f"{architecture.name} returns only zeros, as a log_softmax over one logit would. "
            "Remove the log_softmax, or add --set loss=cross_entropy to have a logit for each class."
        )
    if outputs.min() >= 0 and outputs.max() <= 1:
        rows_add_up_to_1 = (outputs.sum(dim=1) - 1).abs().max() < 1e-3
        function = "softmax" if rows_add_up_to_1 else "sigmoid"
        raise InputError(
            f"{architecture.name} returns probabilities, as a {function} at its end would. The "
            f"loss applies that itself, so it would be applied twice. Remove the {function}, and "
            "return the last layer's logits."
        )


def _find_problems(
    module: nn.Module, rows: Tensor, architecture: CustomArchitecture
) -> tuple[str, ...]:
    """Messages on mistakes that let a module train, but worse than it should."""
    name = architecture.name
    problems = []
    first = call_module(module.eval(), rows.clone(), architecture)
    second = call_module(module, rows.clone(), architecture)
    if not torch.allclose(first, second, atol=1e-6, equal_nan=True):
        problems.append(
            f"{name} gives other outputs each time, even in eval mode, so its predictions are "
            "partly random. Pass training=self.training to F.dropout, or make an nn.Dropout in "
            "__init__."
        )

    unreached = _parameters_without_gradient(module, rows, architecture)
    if unreached:
        problems.append(
            f"In {name}, no gradient reaches {brief(unreached)}, so they never learn. "
            f"Look for {GRADIENT_STOPPERS} in forward, or for a layer that it doesn't use."
        )

    wrong = []
    with contextlib.suppress(Exception):  # not every module can run in double precision
        wrong = [
            key for key, _ in module.named_parameters() if _is_gradient_wrong(module, key, rows)
        ]
    if wrong:
        problems.append(
            f"In {name}, the gradient of {brief(wrong)} differs from finite differences. Look for "
            "a wrong backward or a detach(), in the last of those layers or just after it. To "
            "check a layer written by hand, call mlpcls.check_gradients(layer, x)."
        )
    return tuple(problems)


def _parameters_without_gradient(
    module: nn.Module, rows: Tensor, architecture: CustomArchitecture
) -> list[str]:
    """Run a backward pass, and name the trained parameters that it doesn't reach."""
    outputs = call_module(module.train(), rows.clone(), architecture)
    if not outputs.requires_grad:
        raise InputError(
            f"{architecture.name}'s output has no gradient. "
            f"Look for {GRADIENT_STOPPERS} in forward."
        )
    with users_code():
        outputs.sum().backward()
    return [
        name
        for name, parameter in module.named_parameters()
        if parameter.requires_grad and parameter.grad is None
    ]


def _is_gradient_wrong(module: nn.Module, name: str, rows: Tensor) -> bool:
    """Whether a parameter's gradient differs from a central difference in a random direction."""
    parameter = module.get_parameter(name)
    if parameter.grad is None:
        return False
    device = device_of(module)
    direction = to_tensor(np.asarray(np.random.default_rng(1).normal(size=parameter.shape)), device)

    def loss(distance: Tensor) -> Tensor:
        moved = {name: parameter.detach() + distance * direction}
        inputs = rows[:N_DIFFERENCED_ROWS].to(device).double()
        with seeded(0, device):
            output = torch.func.functional_call(module.double(), moved, inputs)
        return output.sin().sum()  # under a plain sum, many mistakes would cancel out

    zero = torch.zeros((), dtype=torch.float64, device=device, requires_grad=True)
    if loss(zero) != loss(zero):  # the module draws from a random generator of its own
        return False
    for step_size in STEP_SIZES:
        if gradcheck(loss, zero, eps=step_size, atol=1e-4, rtol=0.02, raise_exception=False):
            return False
    return True
