"""The network's forward pass in NumPy, so that predicting needs no PyTorch. A test ties it to `network.MLP`."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from mlpcls.cores import one_blas_thread, usable_cores
from mlpcls.data.text import bags
from mlpcls.model.shape import LEAK, MOST_ONE_HOT, SELU_ALPHA, SELU_SCALE, Shape

CHUNK_VALUES = 2**18  # what all layers hold for one chunk of rows, which should stay in the processor's cache
FEWEST_CHUNK_ROWS = 128
FEW_ROWS = 32
THREADED_VALUES = 2**25  # less work is done before threads would have been counted and started

Parameters = dict[str, np.ndarray]


def _sigmoid(z: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(0.5 * z)  # 1 / (1 + e⁻ᶻ), which can't overflow in this form


def _elu(z: np.ndarray, alpha: float = 1.0) -> np.ndarray:
    below = np.minimum(z, 0)
    a = z - below
    np.exp(below, out=below)
    below -= 1
    below *= alpha
    a += below
    return a


def _gelu(z: np.ndarray) -> np.ndarray:
    from scipy.special import ndtr

    return z * ndtr(z)


ACTIVATIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "sigmoid": _sigmoid,
    "tanh": np.tanh,
    "relu": lambda z: np.maximum(z, 0),
    "leaky_relu": lambda z: np.maximum(z, LEAK * z),
    "selu": lambda z: SELU_SCALE * _elu(z, SELU_ALPHA),
    "elu": _elu,
    "gelu": _gelu,
    "silu": lambda z: z * _sigmoid(z),
    "softplus": lambda z: np.maximum(z, 0) + np.log1p(np.exp(-np.abs(z))),
    "identity": lambda z: z,
}


def layer_outputs(shape: Shape, weights: np.ndarray, inputs: np.ndarray) -> list[np.ndarray]:
    """Each hidden layer's activations, then the logits: `[K, n, units]`, in the type of `weights`, `[K, P]`."""
    return _layer_outputs(shape, shape.unpack(weights), inputs)


def logits(shape: Shape, weights: np.ndarray, inputs: np.ndarray, threads: int | None = None) -> np.ndarray:
    """`[K, n, outputs]`. Many rows are worked out in chunks, one member at a time, on at most `threads` cores."""
    n_values = len(weights) * len(inputs) * shape.values_per_row
    if n_values <= CHUNK_VALUES:
        return layer_outputs(shape, weights, inputs)[-1]
    result = np.empty((len(weights), len(inputs), shape.n_outputs), weights.dtype)
    members = [shape.unpack(own[None]) for own in weights]
    n_rows = max(FEWEST_CHUNK_ROWS, CHUNK_VALUES // shape.values_per_row)
    chunks = [slice(start, start + n_rows) for start in range(0, len(inputs), n_rows)]

    def work_out(chunk: slice) -> None:
        for k, parameters in enumerate(members):
            result[k, chunk] = _layer_outputs(shape, parameters, inputs[chunk])[-1][0]

    if n_values < THREADED_VALUES:
        list(map(work_out, chunks))
    else:
        n_threads = usable_cores(threads)
        with one_blas_thread(), ThreadPoolExecutor(n_threads) as pool:
            list(pool.map(work_out, chunks))
    return result


@np.errstate(all="ignore")  # the weights of a run that diverged overflow, and give NaN as the module does
def _layer_outputs(shape: Shape, parameters: Parameters, inputs: np.ndarray) -> list[np.ndarray]:
    x = _embed(shape, parameters, inputs.astype(parameters["weight0"].dtype, copy=False))
    outputs = []
    for layer in range(len(shape.hidden) + 1):
        x = _product(x, parameters[f"weight{layer}"])
        if shape.bias:
            x += parameters[f"bias{layer}"][:, None]
        if layer < len(shape.hidden):
            x = ACTIVATIONS[shape.activation](x)
        outputs.append(x)
    return outputs


def _product(x: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """BLAS rounds one row otherwise than several. A few go one by one, so each gets exactly what it would get alone."""
    if 1 < x.shape[-2] <= FEW_ROWS:
        return (x[..., None, :] @ weight[..., None, :, :])[..., 0, :]
    return x @ weight


def _embed(shape: Shape, parameters: Parameters, inputs: np.ndarray) -> np.ndarray:
    """The first layer's inputs, `[K, n, units]`, in the order of `MLP.embed`."""
    numbers = inputs[:, : shape.n_numbers]
    codes = inputs[:, shape.n_numbers : shape.n_numbers + len(shape.levels)].astype(np.intp)
    parts = [numbers]
    if shape.n_waves:
        parts.append(_mixed_waves(parameters, numbers))
    if shape.n_steps and shape.n_numbers:
        parts.append(_steps(parameters, numbers))
    if shape.levels:
        one_hot_columns, one_hot_codes = shape.one_hot
        parts.append(codes[:, one_hot_columns] == one_hot_codes)
    start = 0
    for j, n_levels in enumerate(shape.levels):
        if n_levels > MOST_ONE_HOT:
            is_known = codes[:, [j]] >= 0
            parts.append(parameters["lookup"][:, start + codes[:, j]] * is_known)
            start += n_levels
    parts += [_pooled(parameters, inputs[:, run], tokens) for run, tokens in shape.text_places()]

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
    waves = np.cos(angles, out=angles)
    if len(numbers) <= FEW_ROWS:
        mixed = _product(np.ascontiguousarray(waves.mT), parameters["mix"]).mT
    else:
        mixed = parameters["mix"].mT @ waves  # [K, numbers, D_EMBEDDING, n]
    n_members, n_numbers, d_embedding, n_rows = mixed.shape
    return mixed.reshape(n_members, n_numbers * d_embedding, n_rows).mT


def _steps(parameters: Parameters, numbers: np.ndarray) -> np.ndarray:
    n_members, _, n_steps = parameters["edge"].shape
    steps = numbers.repeat(n_steps, axis=1) - parameters["edge"].reshape(n_members, 1, -1)  # [K, n, numbers × steps]
    steps *= parameters["slope"].reshape(n_members, 1, -1)
    return steps.clip(0, 1, out=steps)


def _pooled(parameters: Parameters, runs: np.ndarray, tokens: slice) -> np.ndarray:
    bag = bags(runs, tokens.stop - tokens.start)
    pooled = []
    for weights, vectors in zip(parameters["token_weight"][:, tokens], parameters["token"][:, tokens], strict=True):
        bag.data = weights[bag.indices]
        sum_of_squares = bag @ weights
        pooled.append(bag @ vectors / np.sqrt(1 + sum_of_squares)[:, None])
    return np.stack(pooled)
