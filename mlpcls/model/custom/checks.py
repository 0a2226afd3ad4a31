"""Looks for likely mistakes in a user's module, on made-up rows and before it trains."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.modules.module import register_module_forward_pre_hook

from mlpcls.errors import InputError
from mlpcls.messages import brief
from mlpcls.model.custom.architecture import CustomArchitecture
from mlpcls.model.custom.loading import users_code
from mlpcls.model.custom.wrapper import build_users_module, call_module
from mlpcls.model.modules import to_tensor
from mlpcls.model.torch_state import seeded

N_ROWS = 61  # unlike any usual width, so that a transposed output shows
GRADIENT_STOPPERS = "detach(), .data, no_grad(), argmax or NumPy"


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


def require_registered_layers(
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


def find_problems(module: nn.Module, rows: Tensor, architecture: CustomArchitecture) -> list[str]:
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
    elif _mixes_rows(module, rows, architecture):
        problems.append(
            f"In {name}, a row's output depends on the other rows in its batch, even in eval mode. "
            "Look for batch norm without running statistics, or for a softmax, a sum or a mean "
            "along the wrong axis: the rows are axis 0, and the units axis 1."
        )

    unreached = _parameters_without_gradient(module, rows, architecture)
    if unreached:
        problems.append(
            f"In {name}, no gradient reaches {brief(unreached)}, so they never learn. "
            f"Look for {GRADIENT_STOPPERS} in forward, or for a layer that it doesn't use."
        )
    return problems


def _mixes_rows(module: nn.Module, rows: Tensor, architecture: CustomArchitecture) -> bool:
    """Whether the outputs for the first half of the rows change with the second half."""
    half = len(rows) // 2
    other_rows = rows.clone()
    other_rows[half:] += 1
    before = call_module(module.eval(), rows.clone(), architecture)
    after = call_module(module, other_rows, architecture)
    return not torch.allclose(before[:half], after[:half], rtol=1e-4, atol=1e-6, equal_nan=True)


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
