"""A user's module in exported code: how it is imported and made, and how it is called."""

import keyword
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from mlpcls.errors import InputError
from mlpcls.model.architecture import Architecture, Weights
from mlpcls.model.by_hand.module import HandModel
from mlpcls.model.modules import logits_of, restore_module, to_tensor
from mlpcls.model.probe import probe_module
from mlpcls.model.torch_state import seeded

TOLERANCE = 1e-4  # on probabilities, since large logits don't survive a sigmoid and its inverse


class ModuleCode(NamedTuple):
    import_statement: str
    construction: str  # such as "Net(2, n_outputs=1)"
    logits: str | None  # an expression of `model` and the rows `x`, if one gives the run's logits


def module_code(architecture: Architecture, reference: str) -> ModuleCode:
    """Return the code for the module that `reference` names, as in "net.py:Net"."""
    file, _, name = reference.rpartition(":")
    stem = Path(file).stem
    if stem.isidentifier() and not keyword.iskeyword(stem):
        import_statement = f"from {stem} import {name}"
    else:  # such as "lab-2.py"
        import_statement = f"{name} = __import__({stem!r}).{name}"
    arguments = architecture.describe().removeprefix(architecture.name)
    return ModuleCode(import_statement, name + arguments, _logits_expression(architecture))


def users_module(architecture: Architecture, weights: Weights) -> nn.Module:
    """Return the module itself, without the wrapper that gives it its rows."""
    module = restore_module(architecture, weights).get_submodule("module")
    if type(module) is HandModel:
        raise InputError(
            f"{architecture.name} is no nn.Module, so plain PyTorch can't load or train it. "
            "Its weights are in the run's model.safetensors."
        )
    return module


def flat_inputs(architecture: Architecture, weights: Weights, inputs: np.ndarray) -> Tensor:
    """Return encoded rows as the `x` of the module's code: flat, with categories one-hot."""
    if inputs.shape[1] == architecture.n_numbers:
        return to_tensor(inputs)
    return _received_inputs(architecture, weights, inputs)


def _received_inputs(architecture: Architecture, weights: Weights, inputs: np.ndarray) -> Tensor:
    """Return what the user's `forward` gets for these encoded rows."""
    wrapper = restore_module(architecture, weights)
    received = []

    def record(module: nn.Module, arguments: tuple[Tensor, ...]) -> None:
        received.append(arguments[0].clone())

    wrapper.get_submodule("module").register_forward_pre_hook(record)
    logits_of(wrapper, architecture, inputs)
    return torch.cat(received)[: len(inputs)]  # a lone last row goes in twice


@torch.no_grad()
def _logits_expression(architecture: Architecture) -> str | None:
    """Find out, by trying it, how a plain call of the module gives the logits that a run uses."""
    probe = probe_module(architecture)
    rows = _received_inputs(architecture, probe.weights, probe.inputs)
    with seeded(0):
        wanted = restore_module(architecture, probe.weights).eval()(to_tensor(probe.inputs))
    given = rows.clone()
    with seeded(0):
        outputs = users_module(architecture, probe.weights).eval()(given)
    if outputs.numel() != wanted.numel():
        return None

    argument = "x"
    if not torch.equal(given, rows):  # the module changes its input in place
        argument += ".clone()"
    if rows.ndim > 2:
        argument += _as_images(to_tensor(probe.inputs), rows)
    call = f"model({argument}).reshape(len(x), -1)"

    outputs = outputs.reshape(wanted.shape)
    candidates = {
        call: outputs,
        f"{call}.logit()": outputs.logit(),  # after a last sigmoid
        f"{call}.log()": outputs.log(),  # after a last softmax
    }
    for expression, logits in candidates.items():
        if torch.allclose(_probabilities(logits), _probabilities(wanted), atol=TOLERANCE):
            return expression
    return None


def _as_images(flat: Tensor, images: Tensor) -> str:
    """Return the calls that give flat rows the layout in which the module gets its images."""
    if torch.equal(images.flatten(1), flat):
        return f".reshape{(-1, *images.shape[1:])}"
    channels_last = images.movedim(1, -1).shape[1:]
    return f".reshape{(-1, *channels_last)}.movedim(-1, 1).contiguous()"


def _probabilities(logits: Tensor) -> Tensor:
    if logits.shape[1] == 1:
        return logits.sigmoid()
    return logits.softmax(dim=1)
