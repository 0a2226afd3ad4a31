"""The network's forward pass in NumPy, so that predicting needs no PyTorch. A test ties it to `network.MLP`."""

import math
from collections.abc import Callable

import numpy as np

from mlpcls.model.shape import LEAK, MOST_ONE_HOT, SELU_ALPHA, SELU_SCALE, Shape

CHUNK_VALUES = 2**19  # what all layers hold for one chunk of rows, which should stay in the processor's cache
FEWEST_CHUNK_ROWS = 128

Parameters = dict[str, np.ndarray]


def _sigmoid(z: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(0.5 * z)  # 1 / (1 + e⁻ᶻ), which can't overflow in this form


def _selu(z: np.ndarray) -> np.ndarray:
    return SELU_SCALE * (np.maximum(z, 0) + SELU_ALPHA * (np.exp(np.minimum(z, 0)) - 1))


ACTIVATIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "sigmoid": _sigmoid,
    "tanh": np.tanh,
    "relu": lambda z: np.maximum(z, 0),
    "leaky_relu": lambda z: np.maximum(z, LEAK * z),
    "selu": _selu,
    "identity": lambda z: z,
}


def layer_outputs(shape: Shape, weights: np.ndarray, inputs: np.ndarray) -> list[np.ndarray]:
    """Each hidden layer's activations, then the logits: `[K, n, units]`, in the type of `weights`, `[K, P]`."""
    return _layer_outputs(shape, shape.unpack(weights), inputs)


def logits(shape: Shape, weights: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """`[K, n, outputs]`, worked out a few rows at a time."""
    parameters = shape.unpack(weights)
    result = np.empty((len(weights), len(inputs), shape.n_outputs), weights.dtype)
    n_rows = max(FEWEST_CHUNK_ROWS, CHUNK_VALUES // (len(weights) * shape.values_per_row))
    for start in range(0, len(inputs), n_rows):
        chunk = slice(start, start + n_rows)
        result[:, chunk] = _layer_outputs(shape, parameters, inputs[chunk])[-1]
    return result


@np.errstate(all="ignore")  # the weights of a run that diverged overflow, and give NaN as the module does
def _layer_outputs(shape: Shape, parameters: Parameters, inputs: np.ndarray) -> list[np.ndarray]:
    x = _embed(shape, parameters, inputs.astype(parameters["weight0"].dtype, copy=False))
    outputs = []
    for layer in range(len(shape.hidden) + 1):
        x = x @ parameters[f"weight{layer}"]
        if shape.bias:
            x += parameters[f"bias{layer}"][:, None]
        if layer < len(shape.hidden):
            x = ACTIVATIONS[shape.activation](x)
        outputs.append(x)
    return outputs


def _embed(shape: Shape, parameters: Parameters, inputs: np.ndarray) -> np.ndarray:
    """The first layer's inputs, `[K, n, units]`, in the order of `MLP.embed`."""
    numbers = inputs[:, : shape.n_numbers]
    codes = inputs[:, shape.n_numbers :].astype(np.intp)
    parts = [numbers]
    if shape.n_waves:
        parts.append(_mixed_waves(parameters, numbers))
    parts += [codes[:, [j]] == np.arange(n) for j, n in enumerate(shape.levels) if n <= MOST_ONE_HOT]
    start = 0
    for j, n_levels in enumerate(shape.levels):
        if n_levels > MOST_ONE_HOT:
            is_known = codes[:, [j]] >= 0
            parts.append(parameters["lookup"][:, start + codes[:, j]] * is_known)
            start += n_levels

    x = np.empty((len(parameters["weight0"]), len(inputs), shape.widths[0]), inputs.dtype)
    start = 0
    for part in parts:
        x[..., start : start + part.shape[-1]] = part
        start += part.shape[-1]
    if shape.input_scale:
        x *= parameters["scale"][:, None]
    return x


def _mixed_waves(parameters: Parameters, numbers: np.ndarray) -> np.ndarray:
    angles = math.tau * parameters["frequency"][..., None] * numbers.T.copy()[:, None]  # [K, numbers, waves, n]
    angles += parameters["phase"][..., None]
    mixed = parameters["mix"].mT @ np.cos(angles, out=angles)  # [K, numbers, D_EMBEDDING, n]
    n_members, n_numbers, d_embedding, n_rows = mixed.shape
    return mixed.reshape(n_members, n_numbers * d_embedding, n_rows).mT
