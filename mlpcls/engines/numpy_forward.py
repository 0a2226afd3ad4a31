"""The network's forward pass in NumPy, so that predicting needs no PyTorch. A test ties it to `mlp.MLP`."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from mlpcls.cores import thread_pool, usable_cores
from mlpcls.data.text import bag_of_ngrams
from mlpcls.model.architecture import (
    D_EMBEDDING,
    LEAK,
    MAX_ONE_HOT,
    SELU_ALPHA,
    SELU_SCALE,
    Architecture,
)

CHUNK_VALUES = (
    2**20
)  # what all layers hold for one chunk of rows. With fewer, threads wait for Python more often.
MIN_CHUNK_ROWS = 128
FEW_ROWS = 32
THREADED_VALUES = 2**23  # less work is done before threads would have been counted and started

Parameters = dict[str, np.ndarray]


def _sigmoid(z: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(0.5 * z)  # 1 / (1 + e⁻ᶻ), which can't overflow in this form


def _elu(z: np.ndarray, slope: float = 1.0, floor: float = 1.0) -> np.ndarray:
    below = z.clip(-np.inf, 0)
    z -= below
    z *= slope
    np.exp(below, out=below)
    below -= 1
    below *= floor
    z += below
    return z


def _gelu(z: np.ndarray) -> np.ndarray:
    from scipy.special import ndtr

    return z * ndtr(z)


# Each may write over its argument.
ACTIVATIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "sigmoid": _sigmoid,
    "tanh": np.tanh,
    "relu": lambda z: z.clip(0, np.inf, out=z),
    "leaky_relu": lambda z: np.maximum(z, LEAK * z),
    "selu": lambda z: _elu(z, SELU_SCALE, SELU_SCALE * SELU_ALPHA),
    "elu": _elu,
    "gelu": _gelu,
    "silu": lambda z: z * _sigmoid(z),
    "softplus": lambda z: np.maximum(z, 0) + np.log1p(np.exp(-np.abs(z))),
    "identity": lambda z: z,
}


def layer_outputs(shape: Architecture, weights: np.ndarray, inputs: np.ndarray) -> list[np.ndarray]:
    """Each hidden layer's activations, then the logits: `[K, n, units]`, in the type of `weights`, `[K, P]`."""
    return _layer_outputs(shape, shape.unpack(weights), inputs)


def logits(
    shape: Architecture, weights: np.ndarray, inputs: np.ndarray, threads: int | None = None
) -> np.ndarray:
    """`[K, n, outputs]`. Many rows are worked out in chunks that fit the cache, on at most `threads` cores."""
    if len(inputs) <= FEW_ROWS:
        return layer_outputs(shape, weights, inputs)[-1]
    result = np.empty((len(weights), len(inputs), shape.n_outputs), weights.dtype)
    n_rows = max(MIN_CHUNK_ROWS, CHUNK_VALUES // shape.values_per_row)
    members = [shape.unpack(own[None]) for own in weights]
    chunks = [slice(start, start + n_rows) for start in range(0, len(inputs), n_rows)]

    def work_out(chunk: slice) -> None:
        for k, parameters in enumerate(members):
            result[k, chunk] = _layer_outputs(shape, parameters, inputs[chunk])[-1][0]

    n_values = len(weights) * len(inputs) * shape.values_per_row
    n_threads = 1 if n_values < THREADED_VALUES else usable_cores(threads)
    with thread_pool(n_threads) as pool:
        list(map(work_out, chunks) if n_threads == 1 else pool.map(work_out, chunks))
    return result


def logits_along_permutation(
    shape: Architecture,
    weights: np.ndarray,
    inputs: np.ndarray,
    start: np.ndarray,
    columns: Sequence[list[int]],
) -> Iterator[np.ndarray]:
    """One member's logits as the row `start` takes on the values of `inputs` column by column, and gives them back.

    A column is a list of places. Each adds its own part to the first layer's sums, so only that part is worked out.
    """
    parameters = shape.unpack(weights)
    weight = parameters["weight0"]
    x = _embed(shape, parameters, start[None]).mT
    changes = _embed(shape, parameters, inputs).mT - x
    sums = (x @ weight).repeat(len(inputs), axis=1)
    units_of_columns = [np.flatnonzero(np.isin(shape.input_places, places)) for places in columns]
    for move in (np.add, np.subtract):
        for units in units_of_columns:
            yield _from_first_sums(shape, parameters, sums.copy())[-1][0]
            move(sums, changes[..., units] @ weight[:, units], out=sums)


@np.errstate(
    all="ignore"
)  # the weights of a run that diverged overflow, and give NaN as the module does
def _layer_outputs(
    shape: Architecture, parameters: Parameters, inputs: np.ndarray
) -> list[np.ndarray]:
    x = _embed(shape, parameters, inputs.astype(parameters["weight0"].dtype, copy=False)).mT
    return _from_first_sums(shape, parameters, _product(x, parameters["weight0"]))


def _from_first_sums(
    shape: Architecture, parameters: Parameters, x: np.ndarray
) -> list[np.ndarray]:
    outputs = []
    for layer in range(len(shape.hidden) + 1):
        if layer:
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
        return (np.ascontiguousarray(x)[..., None, :] @ weight[..., None, :, :])[..., 0, :]
    return x @ weight


def _embed(shape: Architecture, parameters: Parameters, inputs: np.ndarray) -> np.ndarray:
    """The first layer's inputs, in the order of `Embedding`. As `[K, units, n]`, each part is one block."""
    numbers = inputs[:, : shape.n_numbers].T.copy()
    codes = inputs[:, shape.n_numbers : shape.n_numbers + len(shape.levels)].T.astype(
        np.int32, order="C"
    )
    parts = [numbers]
    if shape.n_frequencies:
        parts.append(_periodic(parameters, numbers[: shape.n_embedded]))
    if shape.n_steps and shape.n_embedded:
        bins = (numbers[: shape.n_embedded, None] - parameters["edge"][..., None]) * parameters[
            "slope"
        ][..., None]
        parts.append(
            bins.clip(0, 1, out=bins).reshape(
                len(bins), shape.n_embedded * shape.n_steps, len(inputs)
            )
        )
    if shape.levels:
        one_hot_columns, one_hot_codes = shape.one_hot
        parts.append(codes[one_hot_columns] == one_hot_codes[:, None])
    start = 0
    for j, n_levels in enumerate(shape.levels):
        if n_levels > MAX_ONE_HOT:
            found = parameters["lookup"].take(start + codes[j], axis=1)
            found[:, codes[j] < 0] = 0  # an unknown category
            parts.append(found.mT)
            start += n_levels
    parts += [_pooled(parameters, inputs[:, run], tokens).mT for run, tokens in shape.text_slices()]

    x = np.empty((len(parameters["weight0"]), shape.widths[0], len(inputs)), inputs.dtype)
    start = 0
    for part in parts:
        x[:, start : start + part.shape[-2]] = part
        start += part.shape[-2]
    if shape.input_scale:
        x *= parameters["scale"][..., None]
    return x


def _periodic(parameters: Parameters, numbers: np.ndarray) -> np.ndarray:
    n_numbers, n_rows = numbers.shape
    frequency = math.tau * parameters["frequency"]  # [K, numbers, cosines]
    if n_rows <= FEW_ROWS:
        angles = (
            frequency[:, :, None] * numbers[..., None] + parameters["phase"][:, :, None]
        )  # [K, numbers, n, cos]
        mixed = _product(np.cos(angles), parameters["mix"]).mT
    else:  # the same angles as one product, which is quicker than two passes over them
        with_ones = np.stack([numbers, np.ones_like(numbers)], axis=1)
        angles = (
            np.stack([frequency, parameters["phase"]], axis=3) @ with_ones
        )  # [K, numbers, cosines, n]
        mixed = parameters["mix"].mT @ np.cos(angles, out=angles)
    return mixed.reshape(len(mixed), n_numbers * D_EMBEDDING, n_rows)


def _pooled(parameters: Parameters, runs: np.ndarray, tokens: slice) -> np.ndarray:
    bag = bag_of_ngrams(runs, tokens.stop - tokens.start)
    pooled = []
    for weights, vectors in zip(
        parameters["token_weight"][:, tokens], parameters["token"][:, tokens], strict=True
    ):
        bag.data = weights[bag.indices]
        sum_of_squares = bag @ weights
        pooled.append(bag @ vectors / np.sqrt(1 + sum_of_squares)[:, None])
    return np.stack(pooled)
