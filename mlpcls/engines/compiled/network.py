"""A network's architecture and working memory, in the form that compiled code takes.

Sizes and settings are data, not types, so one compilation serves every config.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from mlpcls.engines.compiled.derivatives import ACTIVATIONS
from mlpcls.engines.compiled.jit import Indices, IntegerMatrix, Integers, Vector
from mlpcls.engines.layout import Layout
from mlpcls.model.architecture import Architecture

ABSENT = -1
CACHE_LINE_BYTES = 64

# The columns of `Network.texts`: where a text's tokens start in an encoded row, how many fit there,
# and where its vocabulary starts among the tokens of all texts.
FIRST_COLUMN, N_TEXT_COLUMNS, FIRST_TOKEN = range(3)


class Network(NamedTuple):
    """An Architecture. A parameter's `_at` is where it starts in a member's vector, or ABSENT."""

    widths: Integers  # of the input layer, each hidden layer, and the logits
    unit_at: Integers  # where each of those layers starts among the units of all
    weight_at: Integers
    bias_at: Integers
    activation: int  # its index in ACTIVATIONS
    levels: Integers  # of each categorical column
    texts: IntegerMatrix
    n_numbers: int
    n_embedded: int
    n_frequencies: int
    n_bins: int
    n_tokens: int
    d_text: int
    frequency_at: int
    phase_at: int
    mix_at: int
    edge_at: int
    slope_at: int
    lookup_at: int
    token_at: int
    token_weight_at: int
    scale_at: int


class Scratch(NamedTuple):
    """One thread's working memory. All arrays are flat, so that they fit any number of rows."""

    codes: Vector  # [categorical columns, rows]
    a: Vector  # [units, rows]: every layer's activations, from the input layer to the logits
    slopes: Vector  # their derivatives. For the input layer, its values before the input scale.
    d: Vector  # the loss's gradient at each of them
    cosines: Vector  # of the periodic embedding
    text_factors: Vector  # [texts, rows]
    per_row: Vector  # [5, rows], for the loss
    labels: Indices
    spare: Vector  # for a transposed matrix, or for Muon
    gradient: Vector  # of one micro-batch


def make_network(architecture: Architecture) -> Network:
    """Describe an architecture for compiled code."""
    spans = Layout(architecture).spans

    def start_of(name: str) -> int:
        if name not in spans:
            return ABSENT
        return spans[name].start

    texts = []
    for columns, tokens in architecture.text_slices():
        texts.append((columns.start, columns.stop - columns.start, tokens.start))

    layers = range(len(architecture.hidden) + 1)
    return Network(
        widths=np.array(architecture.widths),
        unit_at=np.cumsum([0, *architecture.widths[:-1]]),
        weight_at=np.array([start_of(f"linears.{layer}.weight") for layer in layers]),
        bias_at=np.array([start_of(f"linears.{layer}.bias") for layer in layers]),
        activation=ACTIVATIONS.index(architecture.activation),
        levels=np.array(architecture.levels, np.int64),
        texts=np.array(texts, np.int64).reshape(-1, 3),
        n_numbers=architecture.n_numbers,
        n_embedded=architecture.n_embedded,
        n_frequencies=architecture.n_frequencies,
        n_bins=architecture.n_bins,
        n_tokens=architecture.n_tokens,
        d_text=architecture.d_text,
        frequency_at=start_of("embedding.frequency"),
        phase_at=start_of("embedding.phase"),
        mix_at=start_of("embedding.mix"),
        edge_at=start_of("embedding.edge"),
        slope_at=start_of("embedding.slope"),
        lookup_at=start_of("embedding.lookup"),
        token_at=start_of("embedding.token"),
        token_weight_at=start_of("embedding.token_weight"),
        scale_at=start_of("embedding.scale"),
    )


def make_scratch(architecture: Architecture, n_rows: int) -> Scratch:
    """Allocate the working memory for up to `n_rows` rows at a time."""
    widths = architecture.widths
    n_units = sum(widths)
    largest_layer = max(widths) * n_rows
    largest_matrix = max(d_in * d_out for d_in, d_out in itertools.pairwise(widths))
    return Scratch(
        codes=aligned_floats(len(architecture.levels) * n_rows),
        a=aligned_floats(n_units * n_rows),
        slopes=aligned_floats(n_units * n_rows),
        d=aligned_floats(n_units * n_rows),
        cosines=aligned_floats(architecture.n_embedded * architecture.n_frequencies * n_rows),
        text_factors=aligned_floats(len(architecture.texts) * n_rows),
        per_row=aligned_floats(5 * n_rows),
        labels=np.empty(n_rows, np.int32),
        spare=aligned_floats(max(largest_layer, 4 * largest_matrix)),
        gradient=aligned_floats(architecture.n_parameters),
    )


def aligned_floats(*shape: int) -> np.ndarray:
    """Return uninitialized memory that is aligned to cache lines, which NumPy's own isn't."""
    n_bytes = math.prod(shape) * np.float32().itemsize
    memory = np.empty(n_bytes + CACHE_LINE_BYTES, np.uint8)
    start = -memory.ctypes.data % CACHE_LINE_BYTES
    return memory[start : start + n_bytes].view(np.float32).reshape(shape)
