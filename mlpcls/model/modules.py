"""From an architecture and its weights to an `nn.Module`. From here on, our MLP and a user's module are alike."""

import operator
from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor, nn

from mlpcls.errors import InputError
from mlpcls.messages import brief
from mlpcls.model.architecture import Architecture
from mlpcls.model.custom import CustomArchitecture, missing_module, users_code
from mlpcls.model.embeddings import Embedding, multi_hot
from mlpcls.model.mlp import MLP
from mlpcls.model.torch_state import seeded


def construct(shape: Architecture, dropout: float = 0.0, seed: int = 0) -> nn.Module:
    """A module that maps encoded rows to logits, with the weights that its constructor draws."""
    with seeded(seed):
        if isinstance(shape, CustomArchitecture):
            return CustomModule(shape)
        embedding = Embedding(shape) if shape.has_embedding else None
        return MLP(shape.widths, shape.activation, dropout, shape.bias, embedding)


def build(shape: Architecture, weights: Tensor, dropout: float = 0.0) -> nn.Module:
    """The module whose parameters are views of one member's flat `weights`, so that a checkpoint is a single copy."""
    module = construct(shape, dropout).to(weights.device, weights.dtype)
    views = shape.module_tensors(weights)
    tensors = dict(module.named_parameters()) | dict(module.named_buffers())
    found, stored = (
        {(path, each.shape) for path, each in some.items()} for some in (tensors, views)
    )
    differing = sorted(
        {path.partition(".")[2] for path, _ in found ^ stored if "embedding." not in path}
    )
    if differing:  # a user may have edited their module since it was trained
        raise InputError(
            f"This is not the module that was trained ({shape.name}): it differs in {brief(differing)}."
        )
    for path, view in views.items():
        is_trained = tensors[path].requires_grad
        tensors[path].data = view if is_trained else view.to(tensors[path].dtype, copy=True)
    return module


def store_buffers(module: nn.Module, shape: Architecture, weights: Tensor) -> None:
    """Copy into `weights` what a module changes by itself, such as batch norm's running means."""
    for name, span in shape.spans().items():
        if name not in shape.trained():
            weights[span] = operator.attrgetter(shape.module_path(name))(module).detach().flatten()


def drawn_weights(shape: Architecture, seed: int) -> np.ndarray:
    """The flat weights that a user's module gives itself."""
    module = construct(shape, seed=seed)
    tensors = (operator.attrgetter(shape.module_path(name))(module) for name in shape.parameters())
    return torch.cat([tensor.detach().flatten().float() for tensor in tensors]).numpy()


@torch.no_grad()
def predict(module: nn.Module, inputs: Tensor, shape: Architecture) -> Tensor:
    """Logits in eval mode, for some rows at a time so that memory is bounded."""
    if not len(inputs):
        return inputs.new_zeros(0, shape.n_outputs)
    module.eval()
    return torch.cat([module(chunk) for chunk in inputs.split(shape.rows_per_chunk(2**22))])


class StackedMembers(nn.Module):
    """Maps encoded rows to the logits of every member, `[members, rows, outputs]`."""

    def __init__(self, members: Iterable[nn.Module]) -> None:
        super().__init__()
        self.members = nn.ModuleList(members)
        self.eval()

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.stack([member(inputs) for member in self.members])


class CustomModule(nn.Module):
    """Maps encoded rows to logits, as our MLP does. The user's `module` gets categories one-hot and texts multi-hot."""

    def __init__(self, shape: CustomArchitecture) -> None:
        super().__init__()
        self.shape = shape
        self.module = construct_own(shape)

    def forward(self, inputs: Tensor) -> Tensor:
        shape = self.shape
        parts = [inputs[:, : shape.n_numbers]]
        parts += [
            multi_hot(inputs[:, j, None].long(), n)
            for j, n in enumerate(shape.levels, start=shape.n_numbers)
        ]
        parts += [
            multi_hot(inputs[:, run].long(), tokens.stop - tokens.start)
            for run, tokens in shape.text_slices()
        ]
        rows = torch.cat(parts, dim=1)  # a copy, which the module may change in place
        return self._one_row(rows) if rows.shape[0] == 1 else call(self.module, rows, shape)

    def _one_row(self, row: Tensor) -> Tensor:
        """It goes in twice, since `squeeze()` would drop a lone row's axis. Batch norm uses its running statistics."""
        norms = [
            layer
            for layer in self.modules()
            if isinstance(layer, nn.BatchNorm1d) and layer.training
        ]
        for norm in norms:
            norm.eval()
        logits = call(self.module, row.repeat(2, 1), self.shape)[:1]
        for norm in norms:
            norm.train()
        return logits


def construct_own(shape: CustomArchitecture) -> nn.Module:
    if shape.builder is None:
        raise missing_module(shape.name)
    with users_code():
        # A builder of *args, and a model stored before `arguments` were, get both numbers by position.
        sizes = [shape.widths[0], shape.n_outputs] if shape.arguments is None else [shape.widths[0]]
        module = shape.builder(*sizes, **shape.keywords)
        if not isinstance(module, nn.Module):
            hint = (
                " Wrap layers written by hand in mlpcls.ByHand(...)."
                if hasattr(module, "backward")
                else ""
            )
            raise InputError(
                f"{shape.name} must make an nn.Module, and it made a {type(module).__name__}.{hint}"
            )
        if any(map(nn.parameter.is_lazy, module.parameters())):
            module.eval()(torch.zeros(2, shape.widths[0]))
    return module.float()


def call(module: nn.Module, rows: Tensor, shape: CustomArchitecture) -> Tensor:
    """Logits `[rows, outputs]` from the user's own forward."""
    with users_code():
        output = module(rows)
    if not isinstance(output, Tensor):
        raise InputError(
            f"{shape.name}'s forward must return a tensor of logits, not {type(output).__name__}."
        )
    n_rows = rows.shape[0]  # len() would fix the number in an exported graph
    if shape.n_outputs == 1 and output.shape == (n_rows,):
        return output[:, None]
    if output.shape != (n_rows, shape.n_outputs):
        wants_two = shape.n_outputs == 1 and output.shape == (n_rows, 2)
        hint = (
            " Two classes need one logit; for one logit each, add --set loss=cross_entropy."
            if wants_two
            else ""
        )
        raise InputError(
            f"{shape.name} returned the shape {list(output.shape)} for {n_rows} rows. It must be [rows, n_outputs], "
            f"here [{n_rows}, {shape.n_outputs}]. Give the last layer n_outputs units.{hint}"
        )
    return output
