"""The network: K members of one shape in one `nn.Module`, with weights `[K, in, out]`."""

import itertools
import math
from collections.abc import Callable, Iterator

import torch
from torch import Tensor, nn
from torch.nn import functional

from mlpcls.model.initial import initial_weights as initial_weights
from mlpcls.model.shape import D_LOOKUP, MOST_ONE_HOT, Shape

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
    "relu": torch.relu,
    "leaky_relu": functional.leaky_relu,
    "selu": functional.selu,
    "identity": lambda z: z,
}


class MLP(nn.Module):
    """Maps encoded rows, `[n, columns]` or one batch per member `[K, n, columns]`, to logits `[K, n, outputs]`."""

    one_hot_column: Tensor
    one_hot_code: Tensor
    lookup_column: Tensor
    lookup_start: Tensor

    def __init__(self, shape: Shape, n_members: int = 1) -> None:
        super().__init__()
        self.shape, self.n_members = shape, n_members
        for name, size in shape.parameters().items():
            self.register_parameter(name, nn.Parameter(torch.zeros(n_members, *size)))
        columns = list(enumerate(shape.levels, start=shape.n_numbers))
        few = [(column, code) for column, n in columns if n <= MOST_ONE_HOT for code in range(n)]
        many = [(column, n) for column, n in columns if n > MOST_ONE_HOT]
        for name, values in {
            "one_hot_column": [column for column, _ in few],
            "one_hot_code": [code for _, code in few],
            "lookup_column": [column for column, _ in many],
            "lookup_start": [0, *itertools.accumulate(n for _, n in many)][:-1],
        }.items():
            self.register_buffer(name, torch.tensor(values, dtype=torch.int64), persistent=False)

    def forward(self, inputs: Tensor, dropout: Callable[[Tensor, int], Tensor] | None = None) -> Tensor:
        return self.layer_outputs(inputs, dropout)[-1]

    def layer_outputs(self, inputs: Tensor, dropout: Callable[[Tensor, int], Tensor] | None = None) -> list[Tensor]:
        """Each hidden layer's activations, then the logits."""
        x = self.embed(inputs.expand(self.n_members, -1, -1))
        outputs = []
        for layer in range(len(self.shape.hidden) + 1):
            weight = getattr(self, f"weight{layer}")
            x = torch.baddbmm(getattr(self, f"bias{layer}")[:, None], x, weight) if self.shape.bias else x @ weight
            if layer < len(self.shape.hidden):
                x = ACTIVATIONS[self.shape.activation](x)
                x = dropout(x, layer) if dropout else x
            outputs.append(x)
        return outputs

    def embed(self, inputs: Tensor) -> Tensor:
        """The first layer's inputs: numbers, their embeddings, one-hot categories, then looked-up categories."""
        numbers = inputs[..., : self.shape.n_numbers]
        parts = [numbers]
        if self.shape.n_waves:
            frequency, phase, mix = map(self.get_parameter, ("frequency", "phase", "mix"))
            z = numbers.transpose(1, 2)[:, :, None]  # [K, numbers, 1, n]
            waves = torch.addcmul(phase[..., None], 2 * math.pi * frequency[..., None], z).cos()
            parts.append((mix.transpose(2, 3) @ waves).flatten(1, 2).transpose(1, 2))  # [K, n, numbers × D_EMBEDDING]
        if len(self.one_hot_column):
            parts.append((inputs[..., self.one_hot_column].long() == self.one_hot_code).to(inputs.dtype))
        if len(self.lookup_column):
            codes = inputs[..., self.lookup_column].long()  # −1, an unknown category, looks up zeros
            rows = (codes.clamp(min=0) + self.lookup_start).flatten(1)[..., None].expand(-1, -1, D_LOOKUP)
            parts.append(
                (self.get_parameter("lookup").gather(1, rows) * (codes >= 0).flatten(1)[..., None]).reshape(
                    self.n_members, -1, len(self.lookup_column) * D_LOOKUP
                )
            )
        x = torch.cat(parts, dim=2) if len(parts) > 1 else numbers
        return x * self.get_parameter("scale")[:, None] if self.shape.input_scale else x

    def flat_weights(self) -> Tensor:
        return torch.cat([parameter.detach().flatten(1) for parameter in self.parameters()], dim=1)

    def adopt(self, weights: Tensor) -> "MLP":
        """Make the parameters views of `weights`, `[K, P]`, so that an update or a checkpoint is one operation."""
        self.to(weights.device)
        for name, span in self.shape.spans().items():
            parameter = self.get_parameter(name)
            parameter.data = weights[:, span].view(parameter.shape)
        return self


def build(shape: Shape, weights: Tensor) -> MLP:
    return MLP(shape, len(weights)).adopt(weights)


def row_losses(logits: Tensor, labels: Tensor, smoothing: float = 0.0) -> Tensor:
    """The loss of each row, `[K, n]`: BCEWithLogits on one logit, CrossEntropy on several."""
    if logits.shape[2] == 1:
        targets = labels.to(logits.dtype)
        targets = targets * (1 - smoothing) + smoothing / 2 if smoothing else targets
        return functional.binary_cross_entropy_with_logits(logits[..., 0], targets, reduction="none")
    return functional.cross_entropy(logits.transpose(1, 2), labels, reduction="none", label_smoothing=smoothing)


@torch.no_grad()
def logits_in_chunks(module: MLP, inputs: Tensor) -> Iterator[Tensor]:
    """Logits for a few rows at a time, so that memory is bounded and a CPU's layers stay in its cache."""
    budget = 2**21 if inputs.device.type == "cpu" else 2**26
    for chunk in inputs.split(max(64, budget // (module.n_members * module.shape.values_per_row)), dim=-2):
        yield module(chunk)
