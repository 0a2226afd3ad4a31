"""The operators that make the first layer's inputs from a table's columns, in the manner of `derivatives`."""

import numpy as np
from numpy import ndarray

from mlpcls.training.engines.compiled.compiling import compiled
from mlpcls.training.engines.compiled.fastmath import ONE, TAU, ZERO, cos_turns, f32


@compiled
def waves_forward(frequency: ndarray, phase: ndarray, x: ndarray, waves: ndarray) -> None:
    # wave = cos(2πwx + b)
    for j in range(len(frequency)):
        w = frequency[j]
        b = phase[j] / TAU
        for row in range(len(x)):
            waves[j, row] = cos_turns(w * x[row] + b)


@compiled
def waves_backward(
    frequency: ndarray, phase: ndarray, x: ndarray, dwaves: ndarray, dfrequency: ndarray, dphase: ndarray
) -> None:
    # db = Σ −sin(2πwx + b)·dwave, and dw is the same sum with each term times 2πx. −sin is cos a quarter turn on.
    for j in range(len(frequency)):
        w = frequency[j]
        b = phase[j] / TAU + f32(0.25)
        db = dw = ZERO
        for row in range(len(x)):
            term = cos_turns(w * x[row] + b) * dwaves[j, row]
            db += term
            dw += term * x[row]
        dfrequency[j] = TAU * dw
        dphase[j] = db


@compiled
def steps_forward(edge: ndarray, slope: ndarray, x: ndarray, y: ndarray) -> None:
    # y = clip((x − edge)·slope, 0, 1). Edges and slopes aren't trained, so there is no backward pass.
    for j in range(len(edge)):
        start = edge[j]
        steepness = slope[j]
        for row in range(len(x)):
            y[j, row] = min(max((x[row] - start) * steepness, ZERO), ONE)


@compiled
def lookup_forward(table: ndarray, codes: ndarray, y: ndarray) -> None:
    # y = table[code], or 0 for the unknown category −1
    for row in range(len(codes)):
        for j in range(len(y)):
            y[j, row] = table[int(codes[row]), j] if codes[row] >= 0 else ZERO


@compiled
def lookup_backward(codes: ndarray, dy: ndarray, dtable: ndarray) -> None:
    # dtable[c] += Σ of dy over the rows whose code is c
    for row in range(len(codes)):
        if codes[row] >= 0:
            for j in range(len(dy)):
                dtable[int(codes[row]), j] += dy[j, row]


@compiled
def pool_forward(vectors: ndarray, weights: ndarray, run: ndarray, y: ndarray) -> f32:
    # For one cell, y = c·Σ weight·vector over its tokens, with c = 1 / √(1 + Σ weight²). Returns c.
    y.fill(0)
    sum_of_squares = ONE
    for token in run:
        if token < 0:  # the padding has begun
            break
        weight = weights[int(token)]
        if weight:
            sum_of_squares += weight * weight
            vector = vectors[int(token)]
            for j in range(len(y)):
                y[j] += weight * vector[j]
    c = ONE / np.sqrt(sum_of_squares)
    for j in range(len(y)):
        y[j] *= c
    return c


@compiled
def pool_backward(weights: ndarray, run: ndarray, c: f32, dy: ndarray, dvectors: ndarray) -> None:
    # One cell adds c·weight·dy to the gradient of each of its tokens' vectors.
    for token in run:
        if token < 0:
            break
        share = c * weights[int(token)]
        if share:
            dvector = dvectors[int(token)]
            for j in range(len(dy)):
                dvector[j] += share * dy[j]


@compiled
def scale_forward(s: ndarray, x: ndarray, y: ndarray) -> None:
    # y = s·x
    for unit in range(len(s)):
        factor = s[unit]
        for row in range(x.shape[1]):
            y[unit, row] = factor * x[unit, row]


@compiled
def scale_backward(s: ndarray, x: ndarray, dy: ndarray, ds: ndarray) -> None:
    # ds = Σ over the batch of dy·x, and dx = s·dy, in place
    for unit in range(len(s)):
        factor = s[unit]
        total = ZERO
        for row in range(x.shape[1]):
            total += dy[unit, row] * x[unit, row]
            dy[unit, row] *= factor
        ds[unit] = total
