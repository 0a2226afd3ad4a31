"""The operators chained into a network's forward and backward pass.

Shapes and settings are data, not types, so one compilation serves every config.
"""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from mlpcls.model.architecture import D_EMBEDDING, D_LOOKUP, MOST_ONE_HOT
from mlpcls.training.engines.compiled import derivatives as op
from mlpcls.training.engines.compiled import embeddings
from mlpcls.training.engines.compiled.compiling import compiled, inlined, view
from mlpcls.training.engines.compiled.fastmath import f32, random_bits
from mlpcls.training.engines.compiled.intrinsics import matrix, vector
from mlpcls.training.engines.compiled.matmul import transpose

ABSENT = -1


class Network(NamedTuple):
    """A Shape for compiled code. Each `*_at` is where that parameter starts in a member's vector, or ABSENT."""

    widths: ndarray
    unit_at: ndarray  # where each width's units start among all units
    weight_at: ndarray
    bias_at: ndarray
    activation: int
    levels: ndarray
    texts: ndarray  # [texts, 3]: where its run starts in a row, the run's length, and its first token among all
    n_numbers: int
    n_waves: int
    n_steps: int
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


class Tile(NamedTuple):
    """The rows that go through the network together."""

    inputs: ndarray  # all encoded rows
    rows: ndarray
    dropout: float
    dropout_key: int


class Scratch(NamedTuple):
    """One thread's working memory, all flat."""

    codes: ndarray  # [categories, rows]
    a: ndarray  # every layer's activations, from the input layer to the logits
    z: ndarray  # their pre-activations, where the derivative needs them
    kept: ndarray  # what the next layer reads where that differs: after the input scale or dropout
    d: ndarray  # the gradient at each of those
    waves: ndarray
    text_factors: ndarray  # [texts, rows]
    per_row: ndarray  # [4, rows]
    labels: ndarray
    spare: ndarray
    tile_gradient: ndarray


@inlined
def mask_key(key: int, layer: int) -> np.int64:
    return np.int64(random_bits(key + layer * 0x85EBCA6B))


# ---- The input layer, in the order of `MLP.embed`. `unit` is the next of its units to be filled.


@compiled
def embed_forward(net: Network, w: ndarray, s: Scratch, tile: Tile) -> None:
    n = len(tile.rows)
    x = matrix(s.a, 0, net.widths[0], n)
    transpose(tile.inputs, tile.rows, matrix(s.a, 0, net.n_numbers, n))
    codes = matrix(s.codes, 0, len(net.levels), n)
    for j in range(len(codes)):
        for row in range(n):
            codes[j, row] = tile.inputs[tile.rows[row], net.n_numbers + j]

    unit = net.n_numbers
    for j in range(net.n_numbers if net.n_waves else 0):
        at = j * net.n_waves
        frequency = vector(w, net.frequency_at + at, net.n_waves)
        phase = vector(w, net.phase_at + at, net.n_waves)
        mix = matrix(w, net.mix_at + at * D_EMBEDDING, net.n_waves, D_EMBEDDING)
        waves = matrix(s.waves, at * n, net.n_waves, n)
        embeddings.waves_forward(frequency, phase, x[j], waves)
        op.linear_forward(mix, waves, matrix(s.a, unit * n, D_EMBEDDING, n))
        unit += D_EMBEDDING
    for j in range(net.n_numbers if net.n_steps else 0):
        edge = vector(w, net.edge_at + j * net.n_steps, net.n_steps)
        slope = vector(w, net.slope_at + j * net.n_steps, net.n_steps)
        embeddings.steps_forward(edge, slope, x[j], matrix(s.a, unit * n, net.n_steps, n))
        unit += net.n_steps
    for j, n_levels in enumerate(net.levels):
        for code in range(n_levels if n_levels <= MOST_ONE_HOT else 0):
            hot = x[unit]
            for row in range(n):
                hot[row] = codes[j, row] == f32(code)
            unit += 1
    at = net.lookup_at
    for j, n_levels in enumerate(net.levels):
        if n_levels > MOST_ONE_HOT:
            embeddings.lookup_forward(matrix(w, at, n_levels, D_LOOKUP), codes[j], matrix(s.a, unit * n, D_LOOKUP, n))
            at += n_levels * D_LOOKUP
            unit += D_LOOKUP
    pooled = vector(s.spare, 0, net.d_text)
    for j in range(len(net.texts)):
        run_at, run_length, first_token = net.texts[j, 0], net.texts[j, 1], net.texts[j, 2]
        vectors = matrix(w, net.token_at, net.n_tokens, net.d_text)[first_token:]
        weights = vector(w, net.token_weight_at, net.n_tokens)[first_token:]
        for row in range(n):
            run = vector(tile.inputs[tile.rows[row]], run_at, run_length)
            s.text_factors[j * n + row] = embeddings.pool_forward(vectors, weights, run, pooled)
            for i in range(net.d_text):
                x[unit + i, row] = pooled[i]
        unit += net.d_text
    if net.scale_at != ABSENT:
        embeddings.scale_forward(vector(w, net.scale_at, len(x)), x, matrix(s.kept, 0, len(x), n))


@compiled
def embed_backward(net: Network, w: ndarray, s: Scratch, tile: Tile, dw: ndarray) -> None:
    n = len(tile.rows)
    x = matrix(s.a, 0, net.widths[0], n)
    dx = matrix(s.d, 0, net.widths[0], n)
    if net.scale_at != ABSENT:
        embeddings.scale_backward(vector(w, net.scale_at, len(x)), x, dx, vector(dw, net.scale_at, len(x)))

    unit = net.n_numbers
    for j in range(net.n_numbers if net.n_waves else 0):
        at = j * net.n_waves
        mix = matrix(w, net.mix_at + at * D_EMBEDDING, net.n_waves, D_EMBEDDING)
        dmix = matrix(dw, net.mix_at + at * D_EMBEDDING, net.n_waves, D_EMBEDDING)
        waves = matrix(s.waves, at * n, net.n_waves, n)
        dy = matrix(s.d, unit * n, D_EMBEDDING, n)
        op.linear_backward_weights(waves, dy, dmix, s.spare)
        op.linear_backward_inputs(mix, dy, waves)  # the waves become their gradient
        frequency = vector(w, net.frequency_at + at, net.n_waves)
        dfrequency = vector(dw, net.frequency_at + at, net.n_waves)
        phase = vector(w, net.phase_at + at, net.n_waves)
        dphase = vector(dw, net.phase_at + at, net.n_waves)
        embeddings.waves_backward(frequency, phase, x[j], waves, dfrequency, dphase)
        unit += D_EMBEDDING
    unit += net.n_numbers * net.n_steps
    for n_levels in net.levels:
        unit += n_levels if n_levels <= MOST_ONE_HOT else 0
    at = net.lookup_at
    for j, n_levels in enumerate(net.levels):
        if n_levels > MOST_ONE_HOT:
            dy = matrix(s.d, unit * n, D_LOOKUP, n)
            vector(dw, at, n_levels * D_LOOKUP).fill(0)
            embeddings.lookup_backward(vector(s.codes, j * n, n), dy, matrix(dw, at, n_levels, D_LOOKUP))
            at += n_levels * D_LOOKUP
            unit += D_LOOKUP
    vector(dw, net.token_at, net.n_tokens * net.d_text).fill(0)
    dpooled = vector(s.spare, 0, net.d_text)
    for j in range(len(net.texts)):
        run_at, run_length, first_token = net.texts[j, 0], net.texts[j, 1], net.texts[j, 2]
        dvectors = matrix(dw, net.token_at, net.n_tokens, net.d_text)[first_token:]
        weights = vector(w, net.token_weight_at, net.n_tokens)[first_token:]
        for row in range(n):
            for i in range(net.d_text):
                dpooled[i] = dx[unit + i, row]
            run = vector(tile.inputs[tile.rows[row]], run_at, run_length)
            embeddings.pool_backward(weights, run, s.text_factors[j * n + row], dpooled, dvectors)
        unit += net.d_text


# ---- The layers


@view
def layer_input(net: Network, s: Scratch, layer: int, n: int, dropout: float) -> ndarray:
    differs = dropout > 0 if layer else net.scale_at != ABSENT
    return matrix(s.kept if differs else s.a, net.unit_at[layer] * n, net.widths[layer], n)


@view
def logits(net: Network, s: Scratch, n: int) -> ndarray:
    return matrix(s.a, net.unit_at[-1] * n, net.widths[-1], n)


@compiled
def forward(net: Network, w: ndarray, s: Scratch, tile: Tile) -> None:
    """Every layer's activations stay in the scratch for the backward pass, and the logits last."""
    n = len(tile.rows)
    n_layers = len(net.weight_at)
    embed_forward(net, w, s, tile)
    for layer in range(n_layers):
        d_in, d_out = net.widths[layer], net.widths[layer + 1]
        at = net.unit_at[layer + 1] * n
        z = matrix(s.a, at, d_out, n)
        op.linear_forward(matrix(w, net.weight_at[layer], d_in, d_out), layer_input(net, s, layer, n, tile.dropout), z)
        if net.bias_at[layer] != ABSENT:
            op.bias_forward(vector(w, net.bias_at[layer], d_out), z)
        if layer < n_layers - 1:
            a = vector(s.a, at, z.size)
            op.activation_forward(net.activation, a, vector(s.z, at, z.size))
            if tile.dropout > 0:
                op.dropout_forward(a, vector(s.kept, at, z.size), tile.dropout, mask_key(tile.dropout_key, layer))


@compiled
def backward(net: Network, w: ndarray, s: Scratch, tile: Tile, dw: ndarray) -> None:
    """The chain rule, from the gradient at the logits back to every parameter."""
    n = len(tile.rows)
    n_layers = len(net.weight_at)
    has_embedding = net.weight_at[0] > 0
    for layer in range(n_layers - 1, -1, -1):
        d_in, d_out = net.widths[layer], net.widths[layer + 1]
        at = net.unit_at[layer + 1] * n
        dz = matrix(s.d, at, d_out, n)
        if layer < n_layers - 1:
            da = vector(s.d, at, dz.size)
            if tile.dropout > 0:
                op.dropout_backward(da, tile.dropout, mask_key(tile.dropout_key, layer))
            op.activation_backward(net.activation, vector(s.a, at, dz.size), vector(s.z, at, dz.size), da)
        if net.bias_at[layer] != ABSENT:
            op.bias_backward(dz, vector(dw, net.bias_at[layer], d_out))
        x = layer_input(net, s, layer, n, tile.dropout)
        op.linear_backward_weights(x, dz, matrix(dw, net.weight_at[layer], d_in, d_out), s.spare)
        if layer > 0 or has_embedding:
            dx = matrix(s.d, net.unit_at[layer] * n, d_in, n)
            op.linear_backward_inputs(matrix(w, net.weight_at[layer], d_in, d_out), dz, dx)
    if has_embedding:
        embed_backward(net, w, s, tile, dw)
