"""The optimizers' steps, as PyTorch defines them."""

from typing import NamedTuple

import numpy as np

from mlpcls.engines.compiled.fastmath import ONE, ZERO, f32
from mlpcls.engines.compiled.jit import (
    DoubleMatrix,
    IntegerMatrix,
    Vector,
    compiled,
    matrix,
    vector,
)
from mlpcls.engines.compiled.matmul import matmul, transpose
from mlpcls.training.muon import N_ITERATIONS, NEWTON_SCHULZ

OPTIMIZERS = ("sgd", "adam", "adamw", "rmsprop", "muon")
SGD, ADAM, ADAMW, RMSPROP, MUON = range(len(OPTIMIZERS))

Step = tuple[float, float, float]  # the learning rate, and Adam's bias corrections for m and for √v


class Optimizer(NamedTuple):
    kind: int
    beta1: float  # the momentum
    beta2: float
    epsilon: float
    spans: IntegerMatrix  # [trained parameters, 3]: where each starts and ends in a member's vector, and its columns
    settings: DoubleMatrix  # [trained parameters, 4]: its UpdateSettings


@compiled
def orthogonalize(values: Vector, n_columns: int, spare: Vector) -> None:
    """Newton-Schulz iterations in place: x ← a·x + x·(b·G + c·G²), with G = xᵀx. `spare` is four times as long."""
    size, n_rows = len(values), len(values) // n_columns
    n = min(n_rows, n_columns)
    flat, flat_product = (
        vector(spare, 0, size) if n < n_columns else values,
        vector(spare, size, size),
    )
    flat_gram, flat_square = vector(spare, 2 * size, n * n), vector(spare, 3 * size, n * n)
    x, gram, square = (
        matrix(flat, 0, size // n, n),
        matrix(flat_gram, 0, n, n),
        matrix(flat_square, 0, n, n),
    )
    if n < n_columns:  # so that G is the smaller square
        transpose(matrix(values, 0, n_rows, n_columns), x)
    sum_of_squares = ZERO
    for i in range(size):
        sum_of_squares += flat[i] * flat[i]
    for i in range(size):
        flat[i] /= max(np.sqrt(sum_of_squares), f32(1e-7))
    a, b, c = NEWTON_SCHULZ
    for _ in range(N_ITERATIONS):
        matmul(x.T, x, gram)
        matmul(gram, gram, square)
        for i in range(n * n):
            flat_gram[i] = f32(b) * flat_gram[i] + f32(c) * flat_square[i]
        matmul(x, gram, matrix(flat_product, 0, size // n, n))
        for i in range(size):
            flat[i] = f32(a) * flat[i] + flat_product[i]
    if n < n_columns:
        transpose(x, matrix(values, 0, n_rows, n_columns))


@compiled
def update(
    optimizer: Optimizer,
    parameter: int,
    step: Step,
    w: Vector,
    dw: Vector,
    m: Vector,
    v: Vector,
    spare: Vector,
) -> None:
    """Updates some weights `w` of one parameter, and their first and second moments, from their gradient `dw`."""
    rate, correction1, correction2 = step
    lr = rate * optimizer.settings[parameter, 0]
    decay = optimizer.settings[parameter, 1]
    l1 = f32(optimizer.settings[parameter, 2])
    is_decoupled = optimizer.kind in (ADAMW, MUON)
    l2 = f32(0 if is_decoupled else decay)
    shrink = f32(1 - rate * decay if is_decoupled else 1)
    beta1, beta2, epsilon = f32(optimizer.beta1), f32(optimizer.beta2), f32(optimizer.epsilon)
    if l1 or l2:  # the gradient of l1·|w| + l2·w² / 2
        for i in range(len(w)):
            sign = f32(w[i] > 0) - f32(w[i] < 0)
            dw[i] += l1 * sign + l2 * w[i]
    if optimizer.settings[parameter, 3]:  # Muon, for which `w` is a whole matrix
        for i in range(len(w)):
            m[i] = mean = beta1 * m[i] + (ONE - beta1) * dw[i]
            dw[i] = beta1 * mean + (ONE - beta1) * dw[i]
        n_outputs = optimizer.spans[parameter, 2]
        orthogonalize(dw, n_outputs, spare)
        lr *= np.sqrt(max(1.0, n_outputs**2 / len(w)))
        for i in range(len(w)):
            w[i] = shrink * w[i] - f32(lr) * dw[i]
    elif optimizer.kind == SGD:
        for i in range(len(w)):
            m[i] = velocity = beta1 * m[i] + dw[i]
            w[i] -= f32(lr) * velocity
    elif optimizer.kind == RMSPROP:
        for i in range(len(w)):
            gradient = dw[i]
            v[i] = mean_square = beta2 * v[i] + (ONE - beta2) * gradient * gradient
            m[i] = velocity = beta1 * m[i] + gradient / (np.sqrt(mean_square) + epsilon)
            w[i] -= f32(lr) * velocity
    else:
        lr *= correction2 / correction1  # the corrections are folded into lr and ε
        epsilon = f32(optimizer.epsilon * correction2)
        for i in range(len(w)):
            gradient = dw[i]
            m[i] = mean = beta1 * m[i] + (ONE - beta1) * gradient
            v[i] = mean_square = beta2 * v[i] + (ONE - beta2) * gradient * gradient
            w[i] = shrink * w[i] - f32(lr) * mean / (np.sqrt(mean_square) + epsilon)
