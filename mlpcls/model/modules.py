"""From an architecture and its weights to an `nn.Module`. From here on, our MLP and a user's module are alike."""

import operator
from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor, nn

from mlpcls.errors import InputError, brief
from mlpcls.model.architecture import Architecture
from mlpcls.model.custom import CustomArchitecture
from mlpcls.model.custom_module import CustomModule
from mlpcls.model.embeddings import Embedding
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
    _require_same_tensors(shape, tensors, views)
    for path, view in views.items():
        is_trained = tensors[path].requires_grad
        tensors[path].data = view if is_trained else view.to(tensors[path].dtype, copy=True)
    return module


def _require_same_tensors(shape: Architecture, found: dict[str, Tensor], stored: dict[str, Tensor]) -> None:
    """A user may have edited their module since it was trained."""
    found_sizes, stored_sizes = ({(path, each.shape) for path, each in some.items()} for some in (found, stored))
    differing = sorted({path.partition(".")[2] for path, _ in found_sizes ^ stored_sizes if "embedding." not in path})
    if differing:
        raise InputError(f"This is not the module that was trained ({shape.name}): it differs in {brief(differing)}.")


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


class Ensemble(nn.Module):
    """Maps encoded rows to the logits of every member, `[members, rows, outputs]`."""

    def __init__(self, members: Iterable[nn.Module]) -> None:
        super().__init__()
        self.members = nn.ModuleList(members)
        self.eval()

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.stack([member(inputs) for member in self.members])
