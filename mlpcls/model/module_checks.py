"""A user's module, tried on made-up rows before it trains: its sizes, its likely mistakes and its fingerprint."""

import contextlib
import dataclasses
import inspect
import logging
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from mlpcls.config.schema import Config
from mlpcls.errors import InputError, brief
from mlpcls.model import custom
from mlpcls.model.architecture import Architecture
from mlpcls.model.custom import Builder, CustomArchitecture, OwnCodeError
from mlpcls.model.custom_module import call, construct_own
from mlpcls.model.torch_state import seeded, torch_threads

N_PROBE_ROWS = 61  # unlike any usual width, so that a transposed output shows
N_DIFFERENCED_ROWS = 13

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
        arguments=None if is_positional or inspect.Parameter.POSITIONAL_ONLY in kinds else arguments,
    )
    with seeded(0):
        module = construct_own(shape)
    tensors = dict(module.named_parameters()) | dict(module.named_buffers())
    sizes = {name: (tuple(tensor.shape), tensor.requires_grad) for name, tensor in tensors.items()}
    learnt = tuple((name, size) for name, (size, trains) in sizes.items() if trains)
    carried = tuple((name, size) for name, (size, trains) in sizes.items() if not trains)
    if not learnt:
        raise InputError(
            f"{shape.name} has no parameters to train. Make its layers in __init__ and keep them as attributes, "
            "in an nn.ModuleList if there is a list of them."
        )
    try:
        with torch_threads(1):
            _require_known_layers(module, shape)
            _require_logits(module, shape)
            fingerprint, problems = _fingerprint(shape), _problems(shape)
    except OwnCodeError as error:
        error.add_note(f"It was being tried on {N_PROBE_ROWS} made-up rows of {shape.widths[0]} inputs.")
        raise
    for problem in problems:
        log.warning(problem)
    layers = ", ".join(_describe(layer) for layer in module.modules() if not any(layer.children()))
    return dataclasses.replace(
        shape, learnt=learnt, carried=carried, layers=layers, fingerprint=fingerprint, problems=problems
    )


def _describe(layer: nn.Module) -> str:
    kind = type(layer).__name__
    if isinstance(layer, nn.Linear):
        return f"{kind}({layer.in_features}, {layer.out_features})"
    return f"{kind}({layer.p:g})" if isinstance(layer, nn.Dropout) else repr(layer).partition("(")[0]


def _require_known_layers(module: nn.Module, shape: CustomArchitecture) -> None:
    """A layer that the module doesn't own would keep its random weights for ever, and not be saved."""
    with seeded(0), torch.enable_grad():
        nodes: list[Any] = [call(module.eval(), torch.zeros(N_PROBE_ROWS, shape.widths[0]), shape).grad_fn]
    owned = {id(parameter) for parameter in module.parameters()}
    seen = set()
    while nodes:
        if (node := nodes.pop()) is None or node in seen:
            continue
        seen.add(node)
        nodes += [earlier for earlier, _ in node.next_functions]
        if isinstance(leaf := getattr(node, "variable", None), nn.Parameter) and id(leaf) not in owned:
            raise InputError(
                f"{shape.name} uses a layer that is not among its parameters, so that layer would never learn. "
                "Make each layer in __init__ and keep it as an attribute, or in an nn.ModuleList and not a plain list."
            )


def _require_logits(module: nn.Module, shape: CustomArchitecture) -> None:
    """Spoils the module's weights: under large random ones, logits stray far and probabilities can't."""
    with seeded(0), torch.no_grad():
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
    if seen.min() >= 0 or seen.abs().max() <= 1:  # it can learn all the same, and may be meant
        bound, cause = ("are never negative", "ReLU") if seen.min() >= 0 else ("stay within ±1", "tanh")
        log.warning(
            f"{shape.name}'s outputs {bound}, as after a {cause}. Logits need no activation after the last layer."
        )


def _probe(shape: CustomArchitecture) -> tuple[nn.Module, Tensor]:
    """The module with fixed random weights, which hide nothing as zeros would, and some rows."""
    rng = np.random.default_rng(0)
    with seeded(0):
        module = construct_own(shape)
    for _, parameter in sorted(module.named_parameters()):
        parameter.data = torch.tensor(rng.normal(size=parameter.shape) / max(parameter.shape, default=1) ** 0.5).float()
    return module, torch.tensor(rng.normal(size=(N_PROBE_ROWS, shape.widths[0]))).float()


@torch.no_grad()
def _fingerprint(shape: CustomArchitecture) -> tuple[float, ...]:
    module, rows = _probe(shape)
    with seeded(0):
        outputs = call(module.eval(), rows, shape).nan_to_num()
    return tuple(part.mean().item() for part in outputs[:, -1].split(8))


def warn_if_edited(shape: CustomArchitecture) -> None:
    if shape.fingerprint and not np.allclose(_fingerprint(shape), shape.fingerprint, rtol=1e-3, atol=1e-5):
        log.warning(
            f"{shape.name} has changed since it was trained: with the same weights, it now gives other outputs. "
            "Put the old code back, or train again."
        )


@torch.enable_grad()
def _problems(shape: CustomArchitecture) -> tuple[str, ...]:
    module, rows = _probe(shape)
    problems = []
    with seeded(0):
        first, second = (call(module.eval(), rows.clone(), shape) for _ in range(2))
        if not torch.allclose(first, second, atol=1e-6, equal_nan=True):
            problems.append(
                f"{shape.name} gives other outputs each time, even in eval mode, so its predictions are partly random. "
                "Pass training=self.training to F.dropout, or make an nn.Dropout in __init__."
            )
        if (outputs := call(module.train(), rows.clone(), shape)).requires_grad:
            with custom.users_code():
                outputs.sum().backward()
    if unused := [name for name, each in module.named_parameters() if each.requires_grad and each.grad is None]:
        problems.append(
            f"In {shape.name}, no gradient reaches {brief(unused)}, so they never learn. Look for detach(), .data, "
            "no_grad() or NumPy in forward, or for a layer that it doesn't use."
        )
    rows = rows[:N_DIFFERENCED_ROWS].double()
    with contextlib.suppress(Exception):  # not every module can run in double precision
        if not unused and (wrong := _wrong_gradients(module.double(), rows)):
            problems.append(
                f"In {shape.name}, {_blame(module, rows, wrong)} from finite differences. Look for a mistake "
                "in a backward method, or a detach(). mlpcls.check_gradients(layer, x) checks a layer written by hand."
            )
    return tuple(problems)


def _blame(module: nn.Module, rows: Tensor, wrong: list[str]) -> str:
    """The layer that is wrong by itself, if there is one."""
    inputs: dict[nn.Module, Any] = {}
    layers = {layer: name for name, layer in module.named_modules() if name and not any(layer.children())}
    hooks = [layer.register_forward_pre_hook(lambda layer, given: inputs.update({layer: given})) for layer in layers]
    with seeded(0):
        module(rows.clone())
    for hook in hooks:
        hook.remove()
    for layer, (x, *others) in inputs.items():
        if not others and x.is_floating_point() and (own := _wrong_gradients(layer, x.detach().requires_grad_())):
            return f"the backward pass of {_describe(layer)} (layer {layers[layer]}) differs for {brief(own)}"
    return f"the gradient of {brief(wrong)} differs"


def _wrong_gradients(module: nn.Module, x: Tensor) -> list[str]:
    """Each gradient is compared with a central difference along one random direction."""
    rng = np.random.default_rng(0)

    def loss() -> Tensor:
        with seeded(0):
            output = module(x.clone())
        return (output * torch.tensor(np.random.default_rng(1).normal(size=output.shape))).sum()

    def difference(tensor: Tensor, step: Tensor) -> float:
        start = tensor.data
        tensor.data = start + step
        above = loss().item()
        tensor.data = start - step
        below = loss().item()
        tensor.data = start
        return (above - below) / 2

    if loss().item() != loss().item():  # it draws from a generator of its own
        return []
    tensors = {name: each for name, each in [("the input", x), *module.named_parameters()] if each.requires_grad}
    gradients = torch.autograd.grad(loss(), list(tensors.values()))
    wrong = []
    for (name, tensor), gradient in zip(tensors.items(), gradients, strict=True):
        direction = torch.tensor(rng.normal(size=tensor.shape))
        claimed = (gradient * direction).sum().item()
        # A small step seldom crosses a non-differentiable point, and a larger one survives a cast to float32.
        found = (difference(tensor, step * direction) / step for step in (1e-7, 1e-9, 1e-3))
        if not any(np.isclose(claimed, each, rtol=0.02, atol=1e-4, equal_nan=True) for each in found):
            wrong.append(name)
    return wrong
