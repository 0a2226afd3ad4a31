"""The operators chained into a network's forward pass, backward pass and epoch.

Shapes and settings are data, not types, so one compilation serves every config.
"""

import hashlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from mlpcls.engines import fastmath
from mlpcls.engines import operators as op
from mlpcls.engines.fastmath import compiled, f32, inlined, random_bits, view
from mlpcls.engines.machine import atomic_add, atomic_read, yield_core
from mlpcls.shape import D_EMBEDDING, D_LOOKUP, MOST_ONE_HOT

ABSENT = -1
DEV_TILE = 128
PIECE = 2048  # parameters updated at a time, while their summed gradient is still in the nearest cache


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


class Recipe(NamedTuple):
    batch_size: int
    tile: int  # a batch is worked through this many rows at a time
    dropout: float
    smoothing: float
    is_adamw: bool
    beta1: float
    beta2: float
    epsilon: float
    edges: ndarray  # of the parameters within a member's vector
    rate_factors: ndarray
    decays: ndarray
    class_weights: ndarray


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


class Team(NamedTuple):
    """The threads that work on one member at a time: usually just one.

    A batch's tiles are dealt to lanes, each with a gradient of its own, and the lanes are added in order. Tiles and
    lanes follow from the network and the batch size alone, so the team's size changes no bit of the result.
    """

    size: int
    gradients: ndarray  # [lanes, P]
    arrivals: ndarray  # [1], how often its threads have come to a meeting
    stop: ndarray  # [1], set from outside to cut the epoch short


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
    n, n_layers = len(rows), len(net.weight_at)
    embed_forward(net, w, s, inputs, rows)
    for layer in range(n_layers):
        d_in, d_out, at = net.widths[layer], net.widths[layer + 1], net.unit_at[layer + 1] * n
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
        d_in, d_out, at = net.widths[layer], net.widths[layer + 1], net.unit_at[layer + 1] * n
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


@compiled
def loss(net: Network, recipe: Recipe, s: Scratch, labels: ndarray, rows: ndarray, n_batch: int) -> Any:
    """The tile's summed loss and hits. The gradient at the logits goes into the scratch."""
    n = len(rows)
    z = logits(net, s, n)
    y, share, dz = vector(s.labels, 0, n), vector(s.per_row, 0, n), matrix(s.d, net.unit_at[-1] * n, len(z), n)
    for row in range(n):
        y[row] = labels[rows[row]]
        share[row] = recipe.class_weights[y[row]] / f32(n_batch)
    if len(z) == 1:
        op.bce_backward(z[0], y, share, f32(recipe.smoothing), dz[0])
        return op.bce_forward(z[0], y)
    totals = op.softmax_cross_entropy_forward(z, y, dz, vector(s.per_row, n, n), vector(s.per_row, 2 * n, n))
    op.softmax_cross_entropy_backward(dz, y, share, f32(recipe.smoothing))
    return totals


@compiled
def add(total: ndarray, part: ndarray) -> None:
    for i in range(len(total)):
        total[i] += part[i]


@compiled
def update(
    recipe: Recipe, w: ndarray, lanes: ndarray, moments: ndarray, k: int, rate: float, step: int, low: int, high: int
) -> None:
    """One optimizer step on the pieces that start from `low` to `high`, with the sum of the lanes' gradients."""
    beta1, beta2 = f32(recipe.beta1), f32(recipe.beta2)
    correction1, correction2 = 1 - recipe.beta1 ** (step + 1), np.sqrt(1 - recipe.beta2 ** (step + 1))
    for i in range(len(recipe.decays)):
        for at in range(recipe.edges[i], recipe.edges[i + 1], PIECE):
            if not low <= at < high:
                continue
            n, lr = min(PIECE, recipe.edges[i + 1] - at), rate * recipe.rate_factors[i]
            part, dpart, m = vector(w, at, n), vector(lanes[0], at, n), vector(moments[0, k], at, n)
            for lane in range(1, len(lanes)):
                add(dpart, vector(lanes[lane], at, n))
            if recipe.is_adamw:
                lr, epsilon = lr * correction2 / correction1, f32(recipe.epsilon * correction2)
                shrink = f32(1 - rate * recipe.decays[i])
                op.adamw_step(part, dpart, m, vector(moments[1, k], at, n), f32(lr), beta1, beta2, epsilon, shrink)
            else:
                op.sgd_step(part, dpart, m, f32(lr), beta1, f32(recipe.decays[i]))


@compiled
def meet(team: Team) -> None:
    """Wait for the rest of the team. A step is too short to sleep through, so this spins."""
    if team.size > 1:
        everyone, spins = (atomic_add(team.arrivals, 1) // team.size + 1) * team.size, 0
        while atomic_read(team.arrivals) < everyone and not atomic_read(team.stop):
            spins += 1
            if spins > 2000:  # a teammate may be waiting for this very core
                yield_core()


def _epoch(
    net: Network, recipe: Recipe, s: Scratch, team: Team, rank: int, members: ndarray,
    weights: ndarray, moments: ndarray, inputs: ndarray, labels: ndarray, n_train: ndarray, dev_rows: ndarray,
    order: ndarray, rates: ndarray, first_step: ndarray, dropout_keys: ndarray, totals: ndarray, dev_logits: ndarray,
) -> None:  # fmt: skip
    """This thread's part of one epoch of each of `members`, and of their dev logits."""
    n_lanes, tile = len(team.gradients), recipe.tile
    low, high = weights.shape[1] * rank // team.size, weights.shape[1] * (rank + 1) // team.size
    for k in members:
        w = weights[k]
        for batch, start in enumerate(range(0, n_train[k], recipe.batch_size)):
            end, step = min(start + recipe.batch_size, n_train[k]), first_step[k] + batch
            lanes = team.gradients[: min(n_lanes, (end - start + tile - 1) // tile)]
            for lane in range(rank, len(lanes), team.size):
                for i, at in enumerate(range(start + lane * tile, end, n_lanes * tile)):
                    if atomic_read(team.stop):
                        return
                    rows = vector(order[k], at, min(tile, end - at))
                    key = np.int64(random_bits(dropout_keys[k] + step * 0x9E3779B1)) + at
                    forward(net, w, s, inputs, rows, recipe.dropout, key)
                    tile_loss, tile_hits = loss(net, recipe, s, labels, rows, end - start)
                    totals[k, lane, 0] += tile_loss
                    totals[k, lane, 1] += tile_hits
                    backward(net, w, s, len(rows), recipe.dropout, key, s.tile_gradient if i else lanes[lane])
                    if i:
                        add(lanes[lane], s.tile_gradient)
            meet(team)
            update(recipe, w, lanes, moments, k, np.float64(rates[k, batch]), step, low, high)
            meet(team)
        for at in range(rank * DEV_TILE, dev_rows.shape[1], team.size * DEV_TILE):
            if atomic_read(team.stop):
                return
            rows = vector(dev_rows[k], at, min(DEV_TILE, dev_rows.shape[1] - at))
            forward(net, w, s, inputs, rows, 0.0, at)
            z = logits(net, s, len(rows))
            for output in range(len(z)):
                for row in range(len(rows)):
                    dev_logits[k, output, at + row] = z[output, row]


def _compile_once(function: Any) -> Any:
    # Numba's cache notices edits to this file only, so the sources that it takes in go into the cache's name.
    here = Path(__file__).parent
    sources = [*sorted(here.glob("*.py")), here.parent / "shape.py"]
    function.__qualname__ += hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]
    try:
        return fastmath.jit(cache=True)(function)
    except RuntimeError:  # neither the package nor the user's cache folder is writable
        return fastmath.jit()(function)


epoch = _compile_once(_epoch)
