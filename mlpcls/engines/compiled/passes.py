"""The operators chained into a network's forward and backward pass.

Shapes and settings are data, not types, so one compilation serves every config.
"""

from typing import NamedTuple

from mlpcls.data.categories import MAX_ONE_HOT
from mlpcls.engines.compiled import derivatives as op
from mlpcls.engines.compiled import jit
from mlpcls.engines.compiled.fastmath import f32, random_bits
from mlpcls.engines.compiled.jit import (
    Indices,
    Integers,
    Matrix,
    Vector,
    compiled,
    inlined,
    matrix,
    vector,
)
from mlpcls.engines.compiled.matmul import transpose
from mlpcls.model.architecture import D_LOOKUP, D_PERIODIC

ABSENT = -1


class Network(NamedTuple):
    """An Architecture for compiled code. Each `*_at` is where that parameter starts in a member's vector, or ABSENT."""

    widths: Integers
    unit_at: Integers  # where each width's units start among all units
    weight_at: Integers
    bias_at: Integers
    activation: int
    levels: Integers
    texts: (
        jit.IntegerMatrix
    )  # [texts, 3]: where its tokens start in a row, how many fit, and its first among all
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
    """One thread's working memory, all flat."""

    codes: Vector  # [categories, rows]
    a: Vector  # every layer's activations, from the input layer to the logits
    slopes: Vector  # their derivatives. For the input layer, its values before the input scale.
    d: Vector  # the loss's gradient at each of them
    cosines: Vector  # of the periodic embedding
    text_factors: Vector  # [texts, rows]
    per_row: Vector  # [5, rows]
    labels: Indices
    spare: Vector
    gradient: Vector  # of one micro-batch


# ---- The input layer, in the order that the module has it. `unit` is the next of its units to be filled.


@inlined
def embed_forward(net: Network, w: Vector, s: Scratch, inputs: Matrix, rows: Indices) -> None:
    n = len(rows)
    flat = s.a if net.scale_at == ABSENT else s.slopes
    x = matrix(flat, 0, net.widths[0], n)
    numbers = matrix(s.spare, 0, n, net.n_numbers)
    codes = matrix(s.codes, 0, len(net.levels), n)
    for row in range(n):
        values = inputs[rows[row]]
        for j in range(net.n_numbers):
            numbers[row, j] = values[j]
        for j in range(len(codes)):
            codes[j, row] = values[net.n_numbers + j]
    transpose(numbers, matrix(flat, 0, net.n_numbers, n))

    unit = net.n_numbers
    for j in range(net.n_embedded if net.n_frequencies else 0):
        at = j * net.n_frequencies
        frequency = vector(w, net.frequency_at + at, net.n_frequencies)
        phase = vector(w, net.phase_at + at, net.n_frequencies)
        mix = matrix(w, net.mix_at + at * D_PERIODIC, net.n_frequencies, D_PERIODIC)
        cosines = matrix(s.cosines, at * n, net.n_frequencies, n)
        op.periodic_forward(frequency, phase, x[j], cosines)
        op.linear_forward(mix, vector(w, 0, 0), cosines, matrix(flat, unit * n, D_PERIODIC, n))
        unit += D_PERIODIC
    for j in range(net.n_embedded if net.n_bins else 0):
        edge = vector(w, net.edge_at + j * net.n_bins, net.n_bins)
        slope = vector(w, net.slope_at + j * net.n_bins, net.n_bins)
        op.bins_forward(edge, slope, x[j], matrix(flat, unit * n, net.n_bins, n))
        unit += net.n_bins
    for j, n_levels in enumerate(net.levels):
        for code in range(n_levels if n_levels <= MAX_ONE_HOT else 0):
            for row in range(n):
                x[unit, row] = codes[j, row] == f32(code)
            unit += 1
    at = net.lookup_at
    for j, n_levels in enumerate(net.levels):
        if n_levels > MAX_ONE_HOT:
            op.lookup_forward(
                matrix(w, at, n_levels, D_LOOKUP), codes[j], matrix(flat, unit * n, D_LOOKUP, n)
            )
            at += n_levels * D_LOOKUP
            unit += D_LOOKUP
    pooled = matrix(s.spare, 0, n, net.d_text)
    for j in range(len(net.texts)):
        start, length, first = net.texts[j, 0], net.texts[j, 1], net.texts[j, 2]
        vectors = matrix(w, net.token_at + first * net.d_text, net.n_tokens - first, net.d_text)
        weights = vector(w, net.token_weight_at + first, net.n_tokens - first)
        for row in range(n):
            tokens = vector(inputs[rows[row]], start, length)
            s.text_factors[j * n + row] = op.pool_forward(vectors, weights, tokens, pooled[row])
        transpose(pooled, matrix(flat, unit * n, net.d_text, n))
        unit += net.d_text
    if net.scale_at != ABSENT:
        op.scale_forward(vector(w, net.scale_at, len(x)), x, matrix(s.a, 0, len(x), n))


@compiled
def embed_backward(
    net: Network, w: Vector, s: Scratch, inputs: Matrix, rows: Indices, dw: Vector
) -> None:
    n = len(rows)
    x = matrix(s.a if net.scale_at == ABSENT else s.slopes, 0, net.widths[0], n)
    if net.scale_at != ABSENT:
        dx = matrix(s.d, 0, len(x), n)
        op.scale_backward(vector(w, net.scale_at, len(x)), x, dx, vector(dw, net.scale_at, len(x)))

    unit = net.n_numbers
    for j in range(net.n_embedded if net.n_frequencies else 0):
        at = j * net.n_frequencies
        mix = matrix(w, net.mix_at + at * D_PERIODIC, net.n_frequencies, D_PERIODIC)
        dmix = matrix(dw, net.mix_at + at * D_PERIODIC, net.n_frequencies, D_PERIODIC)
        cosines = dcosines = matrix(
            s.cosines, at * n, net.n_frequencies, n
        )  # their gradient is written over them
        dy = matrix(s.d, unit * n, D_PERIODIC, n)
        op.linear_backward(mix, cosines, dy, dmix, vector(dw, 0, 0), dcosines, s.spare)
        frequency = vector(w, net.frequency_at + at, net.n_frequencies)
        dfrequency = vector(dw, net.frequency_at + at, net.n_frequencies)
        phase = vector(w, net.phase_at + at, net.n_frequencies)
        dphase = vector(dw, net.phase_at + at, net.n_frequencies)
        op.periodic_backward(frequency, phase, x[j], dcosines, dfrequency, dphase)
        unit += D_PERIODIC
    unit += net.n_embedded * net.n_bins
    for n_levels in net.levels:
        unit += n_levels if n_levels <= MAX_ONE_HOT else 0
    at = net.lookup_at
    for j, n_levels in enumerate(net.levels):
        if n_levels > MAX_ONE_HOT:
            dy = matrix(s.d, unit * n, D_LOOKUP, n)
            op.lookup_backward(vector(s.codes, j * n, n), dy, matrix(dw, at, n_levels, D_LOOKUP))
            at += n_levels * D_LOOKUP
            unit += D_LOOKUP
    vector(dw, net.token_at, net.n_tokens * net.d_text).fill(0)
    dpooled = matrix(s.spare, 0, n, net.d_text)
    for j in range(len(net.texts)):
        start, length, first = net.texts[j, 0], net.texts[j, 1], net.texts[j, 2]
        dvectors = matrix(dw, net.token_at + first * net.d_text, net.n_tokens - first, net.d_text)
        weights = vector(w, net.token_weight_at + first, net.n_tokens - first)
        transpose(matrix(s.d, unit * n, net.d_text, n), dpooled)
        for row in range(n):
            tokens = vector(inputs[rows[row]], start, length)
            op.pool_backward(weights, tokens, s.text_factors[j * n + row], dpooled[row], dvectors)
        unit += net.d_text


# ---- The layers


@inlined
def forward(
    net: Network, w: Vector, s: Scratch, inputs: Matrix, rows: Indices, dropout: float, key: int
) -> None:
    """Every layer's activations stay in the scratch for the backward pass, and the logits last."""
    n = len(rows)
    n_layers = len(net.weight_at)
    embed_forward(net, w, s, inputs, rows)
    x = matrix(s.a, 0, net.widths[0], n)
    for layer in range(n_layers):
        d_in, d_out = net.widths[layer], net.widths[layer + 1]
        at = net.unit_at[layer + 1] * n
        bias = vector(w, net.bias_at[layer], 0 if net.bias_at[layer] == ABSENT else d_out)
        z = matrix(s.a, at, d_out, n)
        op.linear_forward(matrix(w, net.weight_at[layer], d_in, d_out), bias, x, z)
        if layer < n_layers - 1:
            a, slopes = vector(s.a, at, z.size), vector(s.slopes, at, z.size)
            op.activation_forward(net.activation, a, slopes)
            if dropout > 0:
                op.dropout_forward(a, slopes, dropout, random_bits(key + layer * 0x85EBCA6B))
        x = z


@inlined
def backward(
    net: Network, w: Vector, s: Scratch, inputs: Matrix, rows: Indices, dw: Vector
) -> None:
    """The chain rule, from the gradient at the logits back to every parameter."""
    n = len(rows)
    has_embedding = net.weight_at[0] > 0
    for layer in range(len(net.weight_at) - 1, -1, -1):
        d_in, d_out = net.widths[layer], net.widths[layer + 1]
        at = net.unit_at[layer] * n
        weight = matrix(w, net.weight_at[layer], d_in, d_out)
        dweight = matrix(dw, net.weight_at[layer], d_in, d_out)
        dbias = vector(dw, net.bias_at[layer], 0 if net.bias_at[layer] == ABSENT else d_out)
        dz = matrix(s.d, net.unit_at[layer + 1] * n, d_out, n)
        dx = matrix(s.d, at, d_in if layer > 0 or has_embedding else 0, n)
        op.linear_backward(weight, matrix(s.a, at, d_in, n), dz, dweight, dbias, dx, s.spare)
        if layer > 0:
            op.activation_backward(vector(s.slopes, at, dx.size), vector(s.d, at, dx.size))
    if has_embedding:
        embed_backward(net, w, s, inputs, rows, dw)
