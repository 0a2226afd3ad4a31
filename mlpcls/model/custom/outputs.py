"""What a user's model returns, and what its `backward` expects for that.

A model may end in logits, or in a sigmoid, a softmax or a log-softmax of them. The rest of mlpcls
sees only logits.
"""

import torch
from torch import Tensor

from mlpcls.model.custom.architecture import BackwardConvention

# A probability that has rounded to 0 or to 1 has no finite logit. These are near float32's limits.
MIN_SOFTMAX = 1e-30
MIN_SIGMOID = 1e-7
SUM_TOLERANCE = 1e-3


def last_activation_of(outputs: Tensor) -> str:
    """Name the function that gave these outputs `[rows, outputs]`, or return "identity".

    They should come from large random weights, under which logits stray far.
    """
    if outputs.min() >= 0 and outputs.max() <= 1:
        return "softmax" if _rows_add_up_to_1(outputs) else "sigmoid"
    if _rows_add_up_to_1(outputs.exp()):
        return "log_softmax"
    return "identity"


def from_logits(logits: Tensor, last_activation: str) -> Tensor:
    """The outputs of a model that applies `last_activation` to these logits."""
    if last_activation == "sigmoid":
        return logits.sigmoid()
    if last_activation == "softmax":
        return logits.softmax(dim=1)
    if last_activation == "log_softmax":
        return logits.log_softmax(dim=1)
    return logits


def to_logits(outputs: Tensor, last_activation: str) -> Tensor:
    """The inverse of `from_logits`. Log-probabilities are logits already."""
    if last_activation == "sigmoid":
        clamped = outputs.clamp(MIN_SIGMOID, 1 - MIN_SIGMOID)
        probabilities = _with_gradient_to(outputs, values=clamped)
        return torch.log(probabilities / (1 - probabilities))
    if last_activation == "softmax":
        return _with_gradient_to(outputs, values=outputs.clamp(min=MIN_SOFTMAX)).log()
    return outputs


def with_convention(
    outputs: Tensor, last_activation: str, convention: BackwardConvention
) -> Tensor:
    """The same outputs, through which autograd hands the model the gradient that it expects."""
    if convention.averages_over_rows:
        outputs = _with_gradient_to(len(outputs) * outputs, values=outputs)
    if convention.skips_last_activation:
        logits = _with_gradient_to(outputs, values=to_logits(outputs, last_activation))
        outputs = from_logits(logits, last_activation)
    return outputs


def _with_gradient_to(receiver: Tensor, values: Tensor) -> Tensor:
    """A tensor with these values, whose gradient goes to `receiver` unchanged."""
    return values.detach() + (receiver - receiver.detach())


def _rows_add_up_to_1(values: Tensor) -> bool:
    return bool((values.sum(dim=1) - 1).abs().max() < SUM_TOLERANCE)
