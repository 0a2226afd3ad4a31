"""An epoch in compiled code: batches, the loss and the update, on one thread or a team of them."""

import hashlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from mlpcls.training.engines.backprop import derivatives as op
from mlpcls.training.engines.backprop import fastmath
from mlpcls.training.engines.backprop.fastmath import compiled, f32, random_bits
from mlpcls.training.engines.backprop.machine import atomic_add, atomic_read, yield_core
from mlpcls.training.engines.backprop.passes import Network, Scratch, backward, forward, logits, matrix, vector

DEV_TILE = 128
PIECE = 2048  # parameters updated at a time, while their summed gradient is still in the nearest cache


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


class Team(NamedTuple):
    """The threads that work on one member at a time: usually just one.

    A batch's tiles are dealt to lanes, each with a gradient of its own, and the lanes are added in order. Tiles and
    lanes follow from the network and the batch size alone, so the team's size changes no bit of the result.
    """

    size: int
    gradients: ndarray  # [lanes, P]
    arrivals: ndarray  # [1], how often its threads have come to a meeting
    stop: ndarray  # [1], set from outside to cut the epoch short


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
    sources = [*sorted(here.glob("*.py")), here.parents[2] / "model" / "shape.py"]
    function.__qualname__ += hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]
    try:
        return fastmath.jit(cache=True)(function)
    except RuntimeError:  # neither the package nor the user's cache folder is writable
        return fastmath.jit()(function)


epoch = _compile_once(_epoch)
