"""The network: K members of one shape in one `nn.Module`, with weights `[K, in, out]`."""

import itertools
import math
from collections.abc import Callable, Iterator

import torch
from torch import Tensor, nn
from torch.nn import functional

from mlpcls.errors import count
from mlpcls.model.architecture import D_LOOKUP, FROZEN, MAX_ONE_HOT, Architecture

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
    "relu": torch.relu,
    "leaky_relu": functional.leaky_relu,
    "selu": functional.selu,
    "elu": functional.elu,
    "gelu": functional.gelu,
    "silu": functional.silu,
    "softplus": functional.softplus,
    "identity": lambda z: z,
}


class MLP(nn.Module):
    """Maps encoded rows, `[n, columns]` or one batch per member `[K, n, columns]`, to logits `[K, n, outputs]`."""

    one_hot_column: Tensor
    one_hot_code: Tensor
    lookup_column: Tensor
    lookup_start: Tensor

    def __init__(self, shape: Architecture, n_members: int = 1) -> None:
        super().__init__()
        self.shape = shape
        self.n_members = n_members
        for name, size in shape.parameters().items():
            self.register_parameter(name, nn.Parameter(torch.zeros(n_members, *size), requires_grad=name not in FROZEN))
        columns = list(enumerate(shape.levels, start=shape.n_numbers))
        few = [(column, code) for column, n in columns if n <= MAX_ONE_HOT for code in range(n)]
        many = [(column, n) for column, n in columns if n > MAX_ONE_HOT]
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
        x = self.embed(inputs)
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
        """The first layer's inputs: numbers, their waves and steps, one-hot and looked-up categories, then texts."""
        rows = inputs.expand(self.n_members, -1, -1)
        numbers = rows[..., : self.shape.n_numbers]
        parts = [numbers]
        if self.shape.n_waves:
            parts.append(self._mixed_waves(numbers))
        if self.shape.n_steps and self.shape.n_numbers:
            past_edge = numbers[..., None] - self.get_parameter("edge")[:, None]  # [K, n, numbers, steps]
            parts.append((past_edge * self.get_parameter("slope")[:, None]).clamp(0, 1).flatten(2))
        if len(self.one_hot_column):
            parts.append((rows[..., self.one_hot_column].long() == self.one_hot_code).to(rows.dtype))
        if len(self.lookup_column):
            parts.append(self._looked_up(rows[..., self.lookup_column].long()))
        parts += [self._pooled(inputs[..., run].long(), tokens) for run, tokens in self.shape.text_places()]
        x = torch.cat(parts, dim=2) if len(parts) > 1 else numbers
        return x * self.get_parameter("scale")[:, None] if self.shape.input_scale else x

    def _mixed_waves(self, numbers: Tensor) -> Tensor:
        frequency, phase, mix = map(self.get_parameter, ("frequency", "phase", "mix"))
        z = numbers.transpose(1, 2)[:, :, None]  # [K, numbers, 1, n]
        waves = torch.addcmul(phase[..., None], 2 * math.pi * frequency[..., None], z).cos()
        return (mix.transpose(2, 3) @ waves).flatten(1, 2).transpose(1, 2)  # [K, n, numbers × D_EMBEDDING]

    def _looked_up(self, codes: Tensor) -> Tensor:
        """An unknown category, −1, looks up zeros."""
        table = self.get_parameter("lookup")  # [K, categories, D_LOOKUP]
        member_start = torch.arange(self.n_members, device=codes.device)[:, None, None] * table.shape[1]
        places = codes.clamp(min=0) + self.lookup_start + member_start
        # Unlike that of `gather`, its backward pass on a GPU adds in a fixed order, so runs repeat.
        found = functional.embedding(places, table.flatten(0, 1)) * (codes >= 0)[..., None]
        return found.reshape(self.n_members, codes.shape[1], len(self.lookup_column) * D_LOOKUP)

    def _pooled(self, run: Tensor, tokens: slice) -> Tensor:
        """Σ weight·vector / √(1 + Σ weight²) over a cell's tokens, `[K, n, d_text]`."""
        weights = self.get_parameter("token_weight")[:, tokens, None]
        vectors = self.get_parameter("token")[:, tokens]
        bag = weights.new_zeros(*run.shape[:-1], weights.shape[1] + 1)  # the first place takes the padding, −1
        bag = bag.scatter(-1, run + 1, 1.0)[..., 1:]
        return bag @ (weights * vectors) / (1 + bag @ weights.square()).sqrt()

    def extra_repr(self) -> str:
        lines = [f"{count(self.n_members, 'member')} of:"]
        if self.shape.widths[0] != self.shape.n_numbers or self.shape.input_scale:
            lines.append(f"Embed(encoded row, {self.shape.widths[0]})")
        for d_in, d_out in itertools.pairwise(self.shape.widths):
            lines += [f"Linear({d_in}, {d_out})", self.shape.activation]
        return "\n".join(lines[:-1])

    def flat_weights(self) -> Tensor:
        return torch.cat([parameter.detach().flatten(1) for parameter in self.parameters()], dim=1)

    def adopt(self, weights: Tensor) -> "MLP":
        """Make the parameters views of `weights`, `[K, P]`, so that an update or a checkpoint is one operation."""
        self.to(weights.device)
        for name, span in self.shape.spans().items():
            parameter = self.get_parameter(name)
            parameter.data = weights[:, span].view(parameter.shape)
        return self


def build(shape: Architecture, weights: Tensor) -> MLP:
    return MLP(shape, len(weights)).adopt(weights)


def row_losses(logits: Tensor, labels: Tensor, smoothing: float = 0.0) -> Tensor:
    """The loss of each row, `[K, n]`: BCEWithLogits on one logit, CrossEntropy on several."""
    if logits.shape[2] == 1:
        targets = labels.to(logits.dtype)
        targets = targets * (1 - smoothing) + smoothing / 2 if smoothing else targets
        return functional.binary_cross_entropy_with_logits(logits[..., 0], targets, reduction="none")
    if logits.is_cuda:  # a GPU is fastest with the classes last, and a CPU with the rows last
        by_row = (logits.flatten(0, 1), labels.flatten())
        return functional.cross_entropy(*by_row, reduction="none", label_smoothing=smoothing).view_as(labels)
    return functional.cross_entropy(logits.transpose(1, 2), labels, reduction="none", label_smoothing=smoothing)


@torch.no_grad()
def logits_in_chunks(module: MLP, inputs: Tensor) -> Iterator[Tensor]:
    """Logits for a few rows at a time, so that memory is bounded and a CPU's layers stay in its cache."""
    budget = 2**21 if inputs.device.type == "cpu" else 2**26
    values_per_row = module.n_members * (module.shape.values_per_row + module.shape.n_tokens)
    for chunk in inputs.split(max(64, budget // values_per_row), dim=-2):
        yield module(chunk)
