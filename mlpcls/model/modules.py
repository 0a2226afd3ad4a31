"""Between a module and its weights. Here, our MLP and a user's module are alike."""

from collections.abc import Iterable, Mapping

import numpy as np
import torch
from torch import Tensor, nn

from mlpcls.errors import InputError
from mlpcls.messages import brief
from mlpcls.model import mlp
from mlpcls.model.architecture import Architecture, Shapes, Weights
from mlpcls.model.custom.architecture import CustomArchitecture
from mlpcls.model.custom.wrapper import CustomModule
from mlpcls.model.embeddings import Embedding
from mlpcls.model.torch_state import seeded

CHUNK_VALUES = 2**22  # that a forward pass holds at a time
WRAPPER_PREFIX = "module."  # under which a wrapper holds a user's module
INDEX_BUFFERS = "embedding.categories."  # these follow from the architecture, so aren't weights


def build_module(architecture: Architecture, seed: int = 0) -> nn.Module:
    """A new module, with the weights that its constructor draws from this seed."""
    with seeded(seed), torch.device("cpu"):
        if isinstance(architecture, CustomArchitecture):
            return CustomModule(architecture)
        return _build_mlp(architecture)


def _build_mlp(architecture: Architecture) -> nn.Module:
    embedding = None
    if architecture.levels or architecture.embedding_shapes():
        embedding = Embedding(architecture)
    return mlp.MLP(
        architecture.widths,
        architecture.activation,
        architecture.dropout,
        architecture.bias,
        architecture.norm,
        embedding,
    )


def restore_module(architecture: Architecture, weights: Weights) -> nn.Module:
    """A new module that holds a copy of these weights."""
    module = build_module(architecture)
    load_weights(module, weights)
    return module


def named_tensors(module: nn.Module) -> dict[str, Tensor]:
    """The module's parameters and buffers, under the names that their author gave them."""
    tensors = dict(module.named_parameters()) | dict(module.named_buffers())
    return {
        name.removeprefix(WRAPPER_PREFIX): tensor
        for name, tensor in tensors.items()
        if not name.startswith(INDEX_BUFFERS)
    }


def trained_parameters(module: nn.Module) -> dict[str, Tensor]:
    """The parameters that an optimizer updates."""
    return {name: tensor for name, tensor in named_tensors(module).items() if tensor.requires_grad}


def shapes_of(tensors: Mapping[str, Tensor | np.ndarray]) -> Shapes:
    return {name: tuple(tensor.shape) for name, tensor in tensors.items()}


def to_array(tensor: Tensor) -> np.ndarray:
    """A copy in NumPy, from any device."""
    return tensor.detach().cpu().numpy().copy()


def to_tensor(array: np.ndarray, device: str | torch.device = "cpu") -> Tensor:
    """A tensor on the device that is named, whatever PyTorch's default device is.

    On the CPU, it shares the array's memory if it can.
    """
    return torch.from_numpy(np.require(array, requirements=["C", "W"])).to(device)


def weights_of(module: nn.Module, state_dict: Mapping[str, Tensor] | None = None) -> Weights:
    """A copy of the module's weights in NumPy, or of those in an earlier `state_dict` of it."""
    tensors = named_tensors(module)
    for path, tensor in (state_dict or {}).items():
        name = path.removeprefix(WRAPPER_PREFIX)
        if name in tensors:
            tensors[name] = tensor
    return {name: to_array(tensor) for name, tensor in tensors.items()}


@torch.no_grad()
def load_weights(module: nn.Module, weights: Weights) -> None:
    """Copy weights into a module. They may not fit, if its code was edited since it trained."""
    tensors = named_tensors(module)
    mismatches = shapes_of(tensors).items() ^ shapes_of(weights).items()
    if mismatches:
        names = sorted({name for name, _ in mismatches})
        raise InputError(
            f"This is not the module that was trained: it differs in {brief(names)}. "
            "Put the old code back, or train again."
        )
    for name, tensor in tensors.items():
        tensor.copy_(to_tensor(weights[name]))


@torch.no_grad()
def logits_of(module: nn.Module, architecture: Architecture, inputs: np.ndarray) -> np.ndarray:
    """The logits of encoded rows in eval mode, for some rows at a time to bound the memory."""
    if not len(inputs):
        return np.zeros((0, architecture.n_outputs), np.float32)
    module.eval()
    chunks = to_tensor(inputs).float().split(architecture.rows_per_chunk(CHUNK_VALUES))
    return torch.cat([module(chunk) for chunk in chunks]).numpy()


class StackedMembers(nn.Module):
    """Maps encoded rows to the logits of every member, `[members, rows, outputs]`."""

    def __init__(self, members: Iterable[nn.Module]) -> None:
        super().__init__()
        self.members = nn.ModuleList(members)
        self.eval()

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.stack([member(inputs) for member in self.members])
