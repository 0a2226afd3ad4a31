"""Our MLP's forward pass in NumPy, so that predicting needs no PyTorch.

It stands in for the module only where `verification` has found that the two agree.
"""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from mlpcls.cores import thread_pool, usable_cores
from mlpcls.data.categories import MAX_ONE_HOT
from mlpcls.data.text import bag_of_ngrams
from mlpcls.engines.constants import LEAK, SELU_ALPHA, SELU_SCALE
from mlpcls.engines.layout import Layout
from mlpcls.model.architecture import D_LOOKUP, D_PERIODIC, Architecture, LayerPass, Weights

CHUNK_VALUES = 2**20  # that all layers hold for a chunk of rows. With fewer, threads wait more.
MIN_CHUNK_ROWS = 128
FEW_ROWS = 32  # up to which each row gets exactly what it would get alone
THREADED_VALUES = 2**23  # less work is done before threads would have been counted and started


def _sigmoid(z: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(0.5 * z)  # 1 / (1 + e⁻ᶻ), which can't overflow in this form


def _elu(z: np.ndarray, slope: float = 1.0, floor: float = 1.0) -> np.ndarray:
    """slope·z above 0, and floor·(eᶻ − 1) below. It works in place, which is much faster."""
    negative_part = z.clip(-np.inf, 0)
    z -= negative_part
    z *= slope
    np.exp(negative_part, out=negative_part)
    negative_part -= 1
    negative_part *= floor
    z += negative_part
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


class NumpyNetworks:
    """Several members of one architecture. Each result has the members along its first axis."""

    def __init__(self, architecture: Architecture, parameters: Weights) -> None:
        """Each of `parameters` holds all members' values, stacked."""
        self.architecture = architecture
        self.parameters = parameters
        self.first_weight = parameters["linears.0.weight"].mT  # [members, inputs, units]

    @classmethod
    def from_members(
        cls, architecture: Architecture, members: Sequence[Weights]
    ) -> "NumpyNetworks":
        layout = Layout(architecture)
        flat = np.stack([layout.flatten(weights) for weights in members])
        return cls(architecture, layout.views(flat))

    def logits(self, inputs: np.ndarray, threads: int | None = None) -> np.ndarray:
        """The logits `[members, rows, outputs]`, on at most `threads` cores.

        Many rows go through in chunks that fit the cache.
        """
        if len(inputs) <= FEW_ROWS:
            return self.layer_outputs(inputs)[-1]
        architecture = self.architecture
        members = [self._member(index) for index in range(len(self.first_weight))]
        shape = (len(members), len(inputs), architecture.n_outputs)
        logits = np.empty(shape, self.first_weight.dtype)
        chunk_size = max(MIN_CHUNK_ROWS, CHUNK_VALUES // architecture.values_per_row)
        starts = range(0, len(inputs), chunk_size)

        def fill_chunk(start: int) -> None:
            rows = slice(start, start + chunk_size)
            for index, member in enumerate(members):
                logits[index, rows] = member.layer_outputs(inputs[rows])[-1][0]

        n_values = len(members) * len(inputs) * architecture.values_per_row
        n_threads = 1 if n_values < THREADED_VALUES else usable_cores(threads)
        with thread_pool(n_threads) as pool:
            if n_threads > 1:
                list(pool.map(fill_chunk, starts))
            else:
                for start in starts:
                    fill_chunk(start)
        return logits

    @np.errstate(all="ignore")  # the weights of a run that diverged give NaN, as in the module
    def layer_outputs(self, inputs: np.ndarray) -> list[np.ndarray]:
        """Each hidden layer's activations, and then the logits, as `[members, rows, units]`."""
        x = self._embed(inputs.astype(self.first_weight.dtype, copy=False))
        return self._outputs_from_sums(_matmul(x, self.first_weight))

    @np.errstate(all="ignore")
    def layer_passes(self, inputs: np.ndarray) -> list[LayerPass]:
        """The first member's pass through each layer."""
        member = self._member(0)
        embedded = member._embed(inputs.astype(self.first_weight.dtype, copy=False))
        *activations, _ = member.layer_outputs(inputs)
        passes = []
        for layer, (x,) in enumerate([embedded, *activations]):
            weights = member.parameters[f"linears.{layer}.weight"][0].T.astype(float)
            sums = x @ weights
            if self.architecture.bias:
                sums += member.parameters[f"linears.{layer}.bias"]
            passes.append(LayerPass(x.astype(float), weights, sums))
        return passes

    def logits_along_permutation(
        self, inputs: np.ndarray, start: np.ndarray, columns: Sequence[list[int]]
    ) -> Iterator[np.ndarray]:
        """The first member's logits as the row `start` changes into `inputs`, and back again.

        The row takes on the values of `inputs` column by column, and then gives them up in the
        same order. A column is a list of indices into an encoded row. Each column adds its own
        term to the first layer's sums, so only that term is computed.
        """
        x = self._embed(start[None])
        changes = self._embed(inputs) - x
        sums = (x @ self.first_weight).repeat(len(inputs), axis=1)
        sources = _input_sources(self.architecture)
        units_of_columns = [np.flatnonzero(np.isin(sources, indices)) for indices in columns]
        for add_or_subtract in (np.add, np.subtract):
            for units in units_of_columns:
                yield self._outputs_from_sums(sums.copy())[-1][0]
                add_or_subtract(sums, changes[..., units] @ self.first_weight[:, units], out=sums)

    def _member(self, index: int) -> "NumpyNetworks":
        parameters = {name: array[index : index + 1] for name, array in self.parameters.items()}
        return NumpyNetworks(self.architecture, parameters)

    def _outputs_from_sums(self, x: np.ndarray) -> list[np.ndarray]:
        """Each layer's outputs, from the first layer's weighted sums before its bias."""
        architecture = self.architecture
        outputs = []
        for layer in range(len(architecture.hidden) + 1):
            if layer > 0:
                x = _matmul(x, self.parameters[f"linears.{layer}.weight"].mT)
            if architecture.bias:
                x += self.parameters[f"linears.{layer}.bias"][:, None]
            if layer < len(architecture.hidden):
                x = ACTIVATIONS[architecture.activation](x)
            outputs.append(x)
        return outputs

    def _embed(self, inputs: np.ndarray) -> np.ndarray:
        """The first layer's inputs `[members, rows, units]`, in the order that `Embedding` has.

        They are built with the rows last, so that each block is written in one piece.
        """
        architecture = self.architecture
        n_numbers = architecture.n_numbers
        numbers = inputs[:, :n_numbers].T.copy()
        embedded = numbers[: architecture.n_embedded]
        codes = inputs[:, n_numbers : n_numbers + len(architecture.levels)].T
        blocks = [numbers]
        if architecture.n_frequencies:
            blocks.append(self._periodic(embedded))
        if architecture.n_bins and architecture.n_embedded:
            blocks.append(self._binned(embedded))
        if architecture.levels:
            blocks += self._categories(codes.astype(np.int32, order="C"))
        for columns, tokens in architecture.text_slices():
            blocks.append(self._pooled(inputs[:, columns], tokens).mT)

        x = np.empty((len(self.first_weight), architecture.widths[0], len(inputs)), inputs.dtype)
        start = 0
        for block in blocks:
            x[:, start : start + block.shape[-2]] = block
            start += block.shape[-2]
        if architecture.input_scale:
            x *= self.parameters["embedding.scale"][..., None]
        return x.mT

    def _periodic(self, numbers: np.ndarray) -> np.ndarray:
        n_numbers, n_rows = numbers.shape
        frequency = math.tau * self.parameters["embedding.frequency"]  # [members, numbers, cosines]
        phase = self.parameters["embedding.phase"]
        mix = self.parameters["embedding.mix"]
        if n_rows <= FEW_ROWS:
            angles = frequency[:, :, None] * numbers[..., None] + phase[:, :, None]
            mixed = _matmul(np.cos(angles), mix).mT
        else:  # the same angles as one product, which is quicker than two passes over them
            with_ones = np.stack([numbers, np.ones_like(numbers)], axis=1)
            angles = np.stack([frequency, phase], axis=3) @ with_ones
            mixed = mix.mT @ np.cos(angles, out=angles)
        return mixed.reshape(len(mixed), n_numbers * D_PERIODIC, n_rows)

    def _binned(self, numbers: np.ndarray) -> np.ndarray:
        edge = self.parameters["embedding.edge"][..., None]
        slope = self.parameters["embedding.slope"][..., None]
        heights = (numbers[:, None] - edge) * slope  # [members, numbers, bins, rows]
        n_members, n_numbers, n_bins, n_rows = heights.shape
        return heights.clip(0, 1, out=heights).reshape(n_members, n_numbers * n_bins, n_rows)

    def _categories(self, codes: np.ndarray) -> list[np.ndarray]:
        """The one-hot block, and a block of looked-up vectors for each many-valued column."""
        one_hot_columns, one_hot_codes = self.architecture.one_hot
        blocks = [codes[one_hot_columns] == one_hot_codes[:, None]]
        start = 0
        for column, n_levels in enumerate(self.architecture.levels):
            if n_levels > MAX_ONE_HOT:
                vectors = self.parameters["embedding.lookup"].take(start + codes[column], axis=1)
                vectors[:, codes[column] < 0] = 0  # an unknown category
                blocks.append(vectors.mT)
                start += n_levels
        return blocks

    def _pooled(self, ids: np.ndarray, tokens: slice) -> np.ndarray:
        bag = bag_of_ngrams(ids, tokens.stop - tokens.start)
        token_weights = self.parameters["embedding.token_weight"][:, tokens]
        token_vectors = self.parameters["embedding.token"][:, tokens]
        pooled = []
        for weights, vectors in zip(token_weights, token_vectors, strict=True):
            bag.data = weights[bag.indices]
            sum_of_squares = bag @ weights
            pooled.append(bag @ vectors / np.sqrt(1 + sum_of_squares)[:, None])
        return np.stack(pooled)


def _matmul(x: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """`x @ weight`. BLAS rounds one row otherwise than several, so a few rows go one by one."""
    if 1 < x.shape[-2] <= FEW_ROWS:
        single_rows = np.ascontiguousarray(x)[..., None, :]
        return (single_rows @ weight[..., None, :, :])[..., 0, :]
    return x @ weight


def _input_sources(architecture: Architecture) -> np.ndarray:
    """For each input of the first layer, the index in an encoded row of the value it comes from."""
    numbers = np.arange(architecture.n_numbers)
    embedded = numbers[: architecture.n_embedded]
    one_hot_columns, _ = architecture.one_hot
    lookup_columns = np.flatnonzero(np.array(architecture.levels) > MAX_ONE_HOT)
    blocks = [
        numbers,
        embedded.repeat(architecture.d_periodic),
        embedded.repeat(architecture.n_bins),
        architecture.n_numbers + one_hot_columns,
        architecture.n_numbers + lookup_columns.repeat(D_LOOKUP),
    ]
    for columns, _ in architecture.text_slices():
        blocks.append(np.full(architecture.d_text, columns.start))
    return np.concatenate(blocks)
