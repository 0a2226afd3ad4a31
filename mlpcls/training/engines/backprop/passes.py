"""The operators chained into a network's forward and backward pass.

Shapes and settings are data, not types, so one compilation serves every config.
"""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from mlpcls.model.shape import D_EMBEDDING, D_LOOKUP, MOST_ONE_HOT
from mlpcls.training.engines.backprop import derivatives as op
from mlpcls.training.engines.backprop.compiling import compiled, inlined, view
from mlpcls.training.engines.backprop.fastmath import f32, random_bits

ABSENT = -1


class Network(NamedTuple):
    """A Shape for compiled code. Each `*_at` is where that parameter starts in a member's vector, or ABSENT."""

    widths: ndarray
    unit_at: ndarray  # where each width's units start among all units
    weight_at: ndarray
    bias_at: ndarray
    levels: ndarray
    n_numbers: int
    n_waves: int
    frequency_at: int
    phase_at: int
    mix_at: int
    lookup_at: int
    scale_at: int
    activation: int


class Scratch(NamedTuple):
    """One thread's working memory, all flat."""

    columns: ndarray  # the tile's encoded rows, transposed
    a: ndarray  # every layer's activations, from the input layer to the logits
    kept: ndarray  # what the next layer reads where that differs: after the input scale or dropout
    d: ndarray  # the gradient at each of those
    waves: ndarray
    per_row: ndarray  # [3, tile]
    labels: ndarray
    spare: ndarray
    tile_gradient: ndarray


@view
def matrix(flat: ndarray, start: int, height: int, width: int) -> ndarray:
    return flat[start : start + height * width].reshape((height, width))


@view
def vector(flat: ndarray, start: int, length: int) -> ndarray:
    return flat[start : start + length]


@inlined
def mask_key(key: int, layer: int) -> np.int64:
    return np.int64(random_bits(key + layer * 0x85EBCA6B))


@compiled
def embed_forward(net: Network, w: ndarray, s: Scratch, inputs: ndarray, rows: ndarray) -> None:
    """Fill the input layer, in the order of `MLP.embed`."""
    n, n_waves = len(rows), net.n_waves
    columns, x = matrix(s.columns, 0, len(net.levels), n), matrix(s.a, 0, net.widths[0], n)
    for row in range(n):
        source = np.uint64(rows[row])
        for j in range(net.n_numbers):
            x[j, row] = inputs[source, j]
        for j in range(len(net.levels)):
            columns[j, row] = inputs[source, np.uint64(net.n_numbers + j)]
    unit = net.n_numbers
    for j in range(net.n_numbers if n_waves else 0):
        waves, at = matrix(s.waves, j * n_waves * n, n_waves, n), j * n_waves
        op.waves_forward(vector(w, net.frequency_at + at, n_waves), vector(w, net.phase_at + at, n_waves), x[j], waves)
        mix = matrix(w, net.mix_at + at * D_EMBEDDING, n_waves, D_EMBEDDING)
        op.linear_forward(mix, waves, matrix(s.a, unit * n, D_EMBEDDING, n))
        unit += D_EMBEDDING
    for j, n_levels in enumerate(net.levels):
        for code in range(n_levels if n_levels <= MOST_ONE_HOT else 0):
            hot = x[unit]
            for row in range(n):
                hot[row] = columns[j, row] == f32(code)
            unit += 1
    at = net.lookup_at
    for j, n_levels in enumerate(net.levels):
        if n_levels > MOST_ONE_HOT:
            op.lookup_forward(matrix(w, at, n_levels, D_LOOKUP), columns[j], matrix(s.a, unit * n, D_LOOKUP, n))
            at, unit = at + n_levels * D_LOOKUP, unit + D_LOOKUP
    if net.scale_at != ABSENT:
        op.scale_forward(vector(w, net.scale_at, len(x)), x, matrix(s.kept, 0, len(x), n))


@compiled
def embed_backward(net: Network, w: ndarray, s: Scratch, n: int, dw: ndarray) -> None:
    x, n_waves = matrix(s.a, 0, net.widths[0], n), net.n_waves
    if net.scale_at != ABSENT:
        dx = matrix(s.d, 0, len(x), n)
        op.scale_backward(vector(w, net.scale_at, len(x)), x, dx, vector(dw, net.scale_at, len(x)))
    for j in range(net.n_numbers if n_waves else 0):
        waves, dy = (
            matrix(s.waves, j * n_waves * n, n_waves, n),
            matrix(s.d, (net.n_numbers + j * D_EMBEDDING) * n, D_EMBEDDING, n),
        )
        frequency, phase = net.frequency_at + j * n_waves, net.phase_at + j * n_waves
        mix = net.mix_at + j * n_waves * D_EMBEDDING
        op.linear_backward_weights(waves, dy, matrix(dw, mix, n_waves, D_EMBEDDING), s.spare)
        op.linear_backward_inputs(matrix(w, mix, n_waves, D_EMBEDDING), dy, waves)  # the waves become their gradient
        op.waves_backward(
            vector(w, frequency, n_waves), vector(w, phase, n_waves), x[j], waves,
            vector(dw, frequency, n_waves), vector(dw, phase, n_waves),
        )  # fmt: skip
    at, unit = net.lookup_at, len(x)
    for n_levels in net.levels:
        unit -= D_LOOKUP if n_levels > MOST_ONE_HOT else 0
    for j, n_levels in enumerate(net.levels):
        if n_levels > MOST_ONE_HOT:
            dy = matrix(s.d, unit * n, D_LOOKUP, n)
            op.lookup_backward(vector(s.columns, j * n, n), dy, matrix(dw, at, n_levels, D_LOOKUP))
            at, unit = at + n_levels * D_LOOKUP, unit + D_LOOKUP


@view
def layer_input(net: Network, s: Scratch, layer: int, n: int, dropout: float) -> ndarray:
    differs = dropout > 0 if layer else net.scale_at != ABSENT
    return matrix(s.kept if differs else s.a, net.unit_at[layer] * n, net.widths[layer], n)


@view
def logits(net: Network, s: Scratch, n: int) -> ndarray:
    return matrix(s.a, net.unit_at[-1] * n, net.widths[-1], n)


@compiled
def forward(net: Network, w: ndarray, s: Scratch, inputs: ndarray, rows: ndarray, dropout: float, key: int) -> None:
    """Every layer's activations stay in the scratch for the backward pass, and the logits last."""
    n = len(rows)
    n_layers = len(net.weight_at)
    embed_forward(net, w, s, inputs, rows)
    for layer in range(n_layers):
        d_in, d_out = net.widths[layer], net.widths[layer + 1]
        at = net.unit_at[layer + 1] * n
        z = matrix(s.a, at, d_out, n)
        op.linear_forward(matrix(w, net.weight_at[layer], d_in, d_out), layer_input(net, s, layer, n, dropout), z)
        if net.bias_at[layer] != ABSENT:
            op.bias_forward(vector(w, net.bias_at[layer], d_out), z)
        if layer < n_layers - 1:
            a = vector(s.a, at, z.size)
            op.activation_forward(net.activation, a)
            if dropout > 0:
                op.dropout_forward(a, vector(s.kept, at, z.size), dropout, mask_key(key, layer))


@compiled
def backward(net: Network, w: ndarray, s: Scratch, n: int, dropout: float, key: int, dw: ndarray) -> None:
    """The chain rule, from the gradient at the logits back to every parameter."""
    n_layers = len(net.weight_at)
    has_embedding = net.weight_at[0] > 0
    for layer in range(n_layers - 1, -1, -1):
        d_in, d_out = net.widths[layer], net.widths[layer + 1]
        at = net.unit_at[layer + 1] * n
        dz = matrix(s.d, at, d_out, n)
        if layer < n_layers - 1:
            da = vector(s.d, at, dz.size)
            if dropout > 0:
                op.dropout_backward(da, dropout, mask_key(key, layer))
            op.activation_backward(net.activation, vector(s.a, at, dz.size), da)
        if net.bias_at[layer] != ABSENT:
            op.bias_backward(dz, vector(dw, net.bias_at[layer], d_out))
        x = layer_input(net, s, layer, n, dropout)
        op.linear_backward_weights(x, dz, matrix(dw, net.weight_at[layer], d_in, d_out), s.spare)
        if layer > 0 or has_embedding:
            dx = matrix(s.d, net.unit_at[layer] * n, d_in, n)
            op.linear_backward_inputs(matrix(w, net.weight_at[layer], d_in, d_out), dz, dx)
    if has_embedding:
        embed_backward(net, w, s, n, dw)
