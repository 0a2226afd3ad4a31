"""The network and its loss."""

import itertools
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "sigmoid": nn.Sigmoid,
    "tanh": nn.Tanh,
    "relu": nn.ReLU,
    "leaky_relu": nn.LeakyReLU,
    "selu": nn.SELU,
    "elu": nn.ELU,
    "gelu": nn.GELU,
    "silu": nn.SiLU,
    "softplus": nn.Softplus,
    "identity": nn.Identity,
}
NORMS: dict[str, Callable[[int], nn.Module]] = {
    "none": nn.Identity,
    "batch": nn.BatchNorm1d,
    "layer": nn.LayerNorm,
}


class MLP(nn.Module):
    """Maps rows to logits. `widths` goes from the inputs to the outputs, as in (2, 16, 1)."""

    def __init__(
        self,
        widths: Sequence[int],
        activation: str,
        dropout: float = 0.0,
        bias: bool = True,
        norm: str = "none",
        embedding: nn.Module | None = None,
    ) -> None:
        super().__init__()
        # A table's categories and texts need an embedding. A lab's points don't.
        self.embedding = embedding or nn.Identity()
        self.linears = nn.ModuleList(
            nn.Linear(d_in, d_out, bias) for d_in, d_out in itertools.pairwise(widths)
        )
        self.norms = nn.ModuleList(NORMS[norm](width) for width in widths[1:-1])
        self.activation = ACTIVATIONS[activation]()
        self.dropout: nn.Module = nn.Dropout(dropout)

    def forward(self, x: Tensor) -> Tensor:
        *hidden_layers, output_layer = self.linears
        x = self.embedding(x)
        for linear, norm in zip(hidden_layers, self.norms, strict=True):
            x = linear(x)
            x = norm(x)
            x = self.activation(x)
            x = self.dropout(x)
        return output_layer(x)


def row_losses(logits: Tensor, labels: Tensor, smoothing: float = 0.0) -> Tensor:
    """The loss of each row: binary cross-entropy on one logit, and cross-entropy on several."""
    if logits.shape[1] > 1:
        return functional.cross_entropy(logits, labels, reduction="none", label_smoothing=smoothing)
    targets = labels.to(logits.dtype)
    if smoothing:
        targets = targets * (1 - smoothing) + smoothing / 2
    return functional.binary_cross_entropy_with_logits(logits[:, 0], targets, reduction="none")


def mean_loss(logits: Tensor, labels: Tensor, weights: Tensor, smoothing: float = 0.0) -> Tensor:
    """What training minimises. Each row's weight is 1, unless the config weighs rows or classes."""
    return torch.mean(weights * row_losses(logits, labels, smoothing))
