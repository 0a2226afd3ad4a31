"""The ways in which courses divide the chain rule differently among the layers and the loss.

Each function yields a convention's description, and the gradients that are right under it.
"""

from collections.abc import Callable, Iterator

import numpy as np

from mlpcls.teaching.gradient_faults import INPUT, NumericalGradient

Gradients = dict[str, NumericalGradient]  # for the input and for each weight
Forward = Callable[[], np.ndarray]

LAYER_AVERAGES = (
    "It divides its weights' gradients by the number of rows, so every layer must, and the loss "
    "must not."
)
LAYER_SKIPS = (
    "It passes the gradient through its last {activation} unchanged, so that must end the network, "
    "and the loss must pass it p − y."
)
LOSS_SUMS = "It leaves out the 1/N, so each layer must divide its weights' gradients by N."
LOSS_SKIPS = (
    "It gives the gradient for the logits, so the last {activation} must pass that on unchanged."
)


def of_layer(
    numerical: Gradients, differentiate: Callable[[Forward], Gradients], forward: Forward
) -> Iterator[tuple[str, Gradients]]:
    """Yield the conventions of a layer or a whole model.

    `numerical` are the gradients of `forward`, and `differentiate` gives those of another function.
    """
    output = forward()
    n_rows = len(output)
    yield LAYER_AVERAGES, _averaged(numerical, n_rows)

    activation = last_activation(output)
    has_weights = numerical.keys() != {INPUT}
    # A lone sigmoid that passes its gradient on is far more often a hidden layer's mistake.
    if activation == "sigmoid" and has_weights:
        of_logits = differentiate(lambda: np.log(forward() / (1 - forward())))
    elif activation == "softmax":
        of_logits = differentiate(lambda: np.log(forward()))
    else:
        return
    skips = LAYER_SKIPS.format(activation=activation)
    yield skips, of_logits
    yield f"{LAYER_AVERAGES} {skips}", _averaged(of_logits, n_rows)


def of_loss(numerical: Gradients, outputs: np.ndarray) -> Iterator[tuple[str, Gradients]]:
    """Yield the conventions of a loss that is checked on these outputs of a model."""
    n_rows = len(outputs)
    plain = numerical[INPUT]
    yield LOSS_SUMS, numerical | {INPUT: plain.times(n_rows)}

    activation = last_activation(outputs)
    if activation is None:
        return
    if activation == "softmax":
        mean = (outputs * plain.values).sum(axis=1, keepdims=True)
        values = outputs * (plain.values - mean)
    else:
        values = outputs * (1 - outputs) * plain.values
    of_logits = NumericalGradient(values, plain.rounding_error)
    skips = LOSS_SKIPS.format(activation=activation)
    yield skips, numerical | {INPUT: of_logits}
    yield f"{LOSS_SUMS} {skips}", numerical | {INPUT: of_logits.times(n_rows)}


def _averaged(gradients: Gradients, n_rows: int) -> Gradients:
    """Return the gradients with those of the weights divided by the number of rows."""
    averaged = {name: gradient.times(1 / n_rows) for name, gradient in gradients.items()}
    if INPUT in gradients:
        averaged[INPUT] = gradients[INPUT]
    return averaged


def last_activation(outputs: np.ndarray) -> str | None:
    """Return "softmax" or "sigmoid" if these outputs are probabilities, and otherwise None."""
    if outputs.min() <= 0:
        return None
    if outputs.ndim == 2 and np.allclose(outputs.sum(axis=1), 1):
        return "softmax"
    if outputs.max() < 1:
        return "sigmoid"
    return None
