"""A user's module in PyTorch: built, given encoded rows, and checked."""

import dataclasses
import inspect
import logging
from typing import Any

import torch
from torch import Tensor, nn

from mlpcls.errors import InputError
from mlpcls.model.architecture import Architecture
from mlpcls.model.custom import Builder, CustomArchitecture, OwnCodeError, missing_module, users_code
from mlpcls.model.embeddings import multi_hot
from mlpcls.model.torch_state import seeded

N_PROBE_ROWS = 61  # unlike any usual width, so that a transposed output shows

log = logging.getLogger(__name__)


class CustomModule(nn.Module):
    """Maps encoded rows to logits, as our MLP does. The user's `module` gets categories one-hot and texts multi-hot."""

    def __init__(self, shape: CustomArchitecture) -> None:
        super().__init__()
        self.shape = shape
        self.module = _construct(shape)

    def forward(self, inputs: Tensor) -> Tensor:
        shape = self.shape
        parts = [inputs[:, : shape.n_numbers]]
        parts += [multi_hot(inputs[:, j, None].long(), n) for j, n in enumerate(shape.levels, start=shape.n_numbers)]
        parts += [multi_hot(inputs[:, run].long(), tokens.stop - tokens.start) for run, tokens in shape.text_places()]
        try:
            logits = _call(self.module, torch.cat(parts, dim=1), shape)
        except OwnCodeError as error:
            if self.training and len(inputs) == 1:
                error.add_note("This batch has one row, which batch norm can't take. Try another batch_size.")
            raise
        if self.training and torch.is_grad_enabled() and not logits.requires_grad:
            raise InputError(
                f"{shape.name}'s output has no gradient. Look for detach(), no_grad(), argmax or NumPy in forward."
            )
        return logits


def _construct(shape: CustomArchitecture) -> nn.Module:
    if shape.builder is None:
        raise missing_module(shape.name)
    _require_two_arguments(shape)
    with users_code():
        module = shape.builder(shape.widths[0], shape.n_outputs)
        if not isinstance(module, nn.Module):
            raise InputError(f"{shape.name} must make an nn.Module, and it made a {type(module).__name__}.")
        if any(map(nn.parameter.is_lazy, module.parameters())):
            module.eval()(torch.zeros(2, shape.widths[0]))
    return module.float()


def _require_two_arguments(shape: CustomArchitecture) -> None:
    builder: Any = getattr(shape.builder, "builder", shape.builder)
    how = "mlpcls builds it as NAME(n_inputs, n_outputs)"
    if isinstance(builder, nn.Module):
        raise InputError(f"{shape.name} is a module that is already made. Name its class, or a function: {how}.")
    try:
        inspect.signature(builder).bind(1, 1)
    except TypeError:
        raise InputError(f"{shape.name} must take two arguments, since {how}.") from None


def custom_architecture(builder: Builder, data: Architecture) -> CustomArchitecture:
    """Builds the module once, and refuses it if it doesn't return logits. `data` has the sizes of the rows."""
    name = getattr(builder, "named_as", None) or getattr(builder, "__name__", "Net")
    shape = CustomArchitecture(
        data.n_numbers, data.levels, (), data.n_outputs, "identity", texts=data.texts, name=name, builder=builder
    )
    with seeded(0):
        module = _construct(shape)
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
        _require_known_layers(module, shape)
        _require_logits(module, shape)
    except OwnCodeError as error:
        error.add_note(f"It was being tried on {N_PROBE_ROWS} made-up rows of {shape.widths[0]} inputs.")
        raise
    return dataclasses.replace(shape, learnt=learnt, carried=carried)


def _require_known_layers(module: nn.Module, shape: CustomArchitecture) -> None:
    """A layer that the module doesn't own would keep its random weights for ever, and not be saved."""
    with seeded(0), torch.enable_grad():
        nodes: list[Any] = [_call(module.eval(), torch.zeros(N_PROBE_ROWS, shape.widths[0]), shape).grad_fn]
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
            outputs.append(_call(module.eval(), torch.randn(N_PROBE_ROWS, shape.widths[0]), shape))
            for parameter in module.parameters():
                parameter.normal_(0, 3)
    seen = torch.cat(outputs)
    seen = seen[seen.isfinite().all(dim=1)]
    if not len(seen):
        return
    if seen.min() >= 0 and seen.max() <= 1:
        squeeze = "softmax" if (seen.sum(dim=1) - 1).abs().max() < 1e-3 else "sigmoid"
        raise InputError(
            f"{shape.name} returns probabilities, as a {squeeze} at its end would. The loss applies that itself, "
            f"so it would be applied twice. Remove the {squeeze}, and return the last layer's logits."
        )
    if seen.min() >= 0 or seen.abs().max() <= 1:  # it can learn all the same, and may be meant
        bound, cause = ("are never negative", "ReLU") if seen.min() >= 0 else ("stay within ±1", "tanh")
        log.warning(
            f"{shape.name}'s outputs {bound}, as after a {cause}. Logits need no activation after the last layer."
        )


def _call(module: nn.Module, rows: Tensor, shape: CustomArchitecture) -> Tensor:
    """Logits `[rows, outputs]` from the user's own forward."""
    with users_code():
        output = module(rows)
    if not isinstance(output, Tensor):
        raise InputError(f"{shape.name}'s forward must return a tensor of logits, not {type(output).__name__}.")
    if shape.n_outputs == 1 and output.shape == (len(rows),):
        return output[:, None]
    if output.shape != (len(rows), shape.n_outputs):
        wants_two = shape.n_outputs == 1 and output.shape == (len(rows), 2)
        hint = " Two classes need one logit; for one logit each, add --set loss=cross_entropy." if wants_two else ""
        raise InputError(
            f"{shape.name} returned the shape {list(output.shape)} for {len(rows)} rows. It must be [rows, n_outputs], "
            f"here [{len(rows)}, {shape.n_outputs}]. Give the last layer n_outputs units.{hint}"
        )
    return output
