"""A user's module in PyTorch: built, checked, given encoded rows, and tied to a member's flat vector."""

import contextlib
import dataclasses
import inspect
import logging
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from mlpcls.errors import InputError, brief
from mlpcls.model.custom import CustomArchitecture, OwnCodeError, missing_module, users_code

N_PROBE_ROWS = 61  # unlike any usual width, so that a transposed output shows
CHUNK_VALUES = 2**22

log = logging.getLogger(__name__)


def construct(shape: CustomArchitecture, seed: int = 0) -> nn.Module:
    """With the module's own initial weights."""
    if shape.builder is None:
        raise missing_module(shape.name)
    _require_two_arguments(shape)
    with seeded(seed), users_code():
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


@contextlib.contextmanager
def seeded(seed: int, device: torch.device | None = None) -> Iterator[None]:
    """Modules draw from the global generators. These are seeded for the block, and left as they were found."""
    gpus = [device] if device is not None and device.type == "cuda" else []
    numpy_state = np.random.get_state()
    with torch.random.fork_rng(gpus):
        reseed(seed, device)
        try:
            yield
        finally:
            np.random.set_state(numpy_state)


def reseed(seed: int, device: torch.device | None = None) -> None:
    torch.default_generator.manual_seed(seed)
    np.random.seed(seed)
    if device is not None and device.type == "cuda":
        torch.cuda.manual_seed(seed)


def tensors_of(module: nn.Module) -> dict[str, Tensor]:
    return dict(module.named_parameters()) | dict(module.named_buffers())


def measured(shape: CustomArchitecture) -> CustomArchitecture:
    """The shape with the module's tensors in it, once the module is seen to return logits."""
    module = construct(shape)
    sizes = {name: (tuple(tensor.shape), tensor.requires_grad) for name, tensor in tensors_of(module).items()}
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


def call(module: nn.Module, rows: Tensor, shape: CustomArchitecture) -> Tensor:
    """Logits `[rows, outputs]` for rows that are already widened."""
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


def widen(inputs: Tensor, shape: CustomArchitecture) -> Tensor:
    """Encoded rows as plain numbers. An unknown category, or padding after a text, is −1 and so counts nowhere."""
    runs = [(slice(j, j + 1), n) for j, n in enumerate(shape.levels, start=shape.n_numbers)]
    runs += [(run, tokens.stop - tokens.start) for run, tokens in shape.text_places()]
    parts = [inputs[:, : shape.n_numbers]]
    for run, n_values in runs:
        codes = inputs[:, run].long()
        counts = inputs.new_zeros(len(inputs), n_values)
        parts.append(counts.scatter_add(1, codes.clamp(min=0), (codes >= 0).to(inputs.dtype)))
    return torch.cat(parts, dim=1) if runs else inputs


def initial_weights(shape: CustomArchitecture, seed: int) -> np.ndarray:
    tensors = tensors_of(construct(shape, seed))
    return torch.cat([tensors[name].detach().float().flatten() for name in shape.parameters()]).numpy()


def restored(shape: CustomArchitecture, flat: Tensor) -> nn.Module:
    """The module whose trained parameters are views of one member's vector, and whose buffers are copied from it."""
    module = construct(shape).to(flat.device, flat.dtype)
    tensors = tensors_of(module)
    found = {name: tuple(tensor.shape) for name, tensor in tensors.items()}
    if differing := sorted({name for name, _ in found.items() ^ shape.parameters().items()}):
        raise InputError(f"This is not the module that was trained ({shape.name}): it differs in {brief(differing)}.")
    for name, span in shape.spans().items():
        values = flat[span].view(found[name])
        tensors[name].data = values if name in shape.trained() else values.to(tensors[name].dtype, copy=True)
    return module


def keep_buffers(module: nn.Module, shape: CustomArchitecture, flat: Tensor) -> None:
    """Copy back into the member's vector what the module changes by itself, such as batch norm's running means."""
    if shape.carried:
        values = torch.cat([operator.attrgetter(name)(module).detach().flatten() for name, _ in shape.carried])
        flat[len(flat) - len(values) :] = values


@torch.no_grad()
def logits_in_eval_mode(module: nn.Module, inputs: Tensor, shape: CustomArchitecture) -> Tensor:
    chunks = inputs.split(max(64, CHUNK_VALUES // shape.values_per_row)) if len(inputs) else []
    logits = [call(module.eval(), widen(chunk, shape), shape) for chunk in chunks]
    return torch.cat(logits) if logits else inputs.new_zeros(0, shape.n_outputs)


class OwnMembers(nn.Module):
    """Maps encoded rows to logits `[members, rows, outputs]`, as `network.MLP` does."""

    def __init__(self, shape: CustomArchitecture, weights: np.ndarray) -> None:
        super().__init__()
        self.shape = shape
        self.members = nn.ModuleList(restored(shape, flat) for flat in torch.tensor(weights, dtype=torch.float32))
        self.eval()

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.stack([call(member, widen(inputs, self.shape), self.shape) for member in self.members])

    def logits(self, inputs: np.ndarray) -> np.ndarray:
        rows = torch.tensor(inputs, dtype=torch.float32)
        return torch.stack([logits_in_eval_mode(member, rows, self.shape) for member in self.members]).numpy()
