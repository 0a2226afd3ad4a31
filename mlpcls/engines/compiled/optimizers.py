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
from mlpcls.training.update_settings import N_ITERATIONS, NEWTON_SCHULZ

OPTIMIZERS = ("sgd", "adam", "adamw", "rmsprop", "muon")
SGD, ADAM, ADAMW, RMSPROP, MUON = range(len(OPTIMIZERS))

# The columns of `Optimizer.spans`: where a parameter lies in a member's vector, and its width.
START, STOP, N_COLUMNS = range(3)
# The columns of `Optimizer.settings`, which are the fields of UpdateSettings.
LR_FACTOR, WEIGHT_DECAY, L1, IS_ORTHOGONALIZED = range(4)

MIN_NORM = f32(1e-7)  # so that a gradient of 0 isn't divided by 0


class Optimizer(NamedTuple):
    """An optimizer's settings, with a row of `spans` and `settings` for each trained parameter."""

    kind: int  # its index in OPTIMIZERS
    beta1: float  # the momentum
    beta2: float
    epsilon: float
    spans: IntegerMatrix
    settings: DoubleMatrix


class Step(NamedTuple):
    """What changes from one step to the next."""

    rate: float
    mean_correction: float  # Adam's bias correction for m
    rms_correction: float  # and for √v


@compiled
def orthogonalize(values: Vector, n_columns: int, spare: Vector) -> None:
    """Apply Newton-Schulz iterations in place: x ← a·x + x·(b·G + c·G²), with G = xᵀx.

    `values` is the flat matrix, and `spare` is four times as long.
    """
    size = len(values)
    n_rows = size // n_columns
    width = min(n_rows, n_columns)
    height = size // width

    # A wide matrix is transposed, so that G is the smaller square.
    is_wide = n_rows < n_columns
    flat_x = values
    if is_wide:
        flat_x = vector(spare, 0, size)
        transpose(matrix(values, 0, n_rows, n_columns), matrix(spare, 0, height, width))

    # Products need matrices, and elementwise loops are faster on flat views of the same memory.
    flat_product = vector(spare, size, size)
    flat_gram = vector(spare, 2 * size, width * width)
    flat_square = vector(spare, 3 * size, width * width)
    x = matrix(flat_x, 0, height, width)
    product = matrix(flat_product, 0, height, width)
    gram = matrix(flat_gram, 0, width, width)
    square = matrix(flat_square, 0, width, width)

    sum_of_squares = ZERO
    for i in range(size):
        sum_of_squares += flat_x[i] * flat_x[i]
    for i in range(size):
        flat_x[i] /= max(np.sqrt(sum_of_squares), MIN_NORM)

    a, b, c = NEWTON_SCHULZ
    for _ in range(N_ITERATIONS):
        matmul(x.T, x, gram)
        matmul(gram, gram, square)
        for i in range(width * width):
            flat_gram[i] = f32(b) * flat_gram[i] + f32(c) * flat_square[i]
        matmul(x, gram, product)
        for i in range(size):
            flat_x[i] = f32(a) * flat_x[i] + flat_product[i]

    if is_wide:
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
    """Update some weights `w` of one parameter, and their moments `m` and `v`, from `dw`."""
    lr = step.rate * optimizer.settings[parameter, LR_FACTOR]
    weight_decay = optimizer.settings[parameter, WEIGHT_DECAY]
    l1 = f32(optimizer.settings[parameter, L1])
    if optimizer.kind in (ADAMW, MUON):  # their decay shrinks the weights directly
        l2 = ZERO
        shrink = f32(1 - step.rate * weight_decay)
    else:
        l2 = f32(weight_decay)
        shrink = ONE
    beta1 = f32(optimizer.beta1)
    beta2 = f32(optimizer.beta2)
    epsilon = f32(optimizer.epsilon)

    if l1 or l2:
        # Add the gradient of l1·|w| + l2·w² / 2.
        for i in range(len(w)):
            sign = f32(w[i] > 0) - f32(w[i] < 0)
            dw[i] += l1 * sign + l2 * w[i]

    if optimizer.settings[parameter, IS_ORTHOGONALIZED]:
        # Muon, with Nesterov momentum. Here `w` is a whole matrix.
        for i in range(len(w)):
            mean = beta1 * m[i] + (ONE - beta1) * dw[i]
            m[i] = mean
            dw[i] = beta1 * mean + (ONE - beta1) * dw[i]
        n_outputs = optimizer.spans[parameter, N_COLUMNS]
        orthogonalize(dw, n_outputs, spare)
        outputs_per_input = n_outputs**2 / len(w)
        lr *= np.sqrt(max(1.0, outputs_per_input))
        for i in range(len(w)):
            w[i] = shrink * w[i] - f32(lr) * dw[i]

    elif optimizer.kind == SGD:
        for i in range(len(w)):
            velocity = beta1 * m[i] + dw[i]
            m[i] = velocity
            w[i] -= f32(lr) * velocity

    elif optimizer.kind == RMSPROP:
        for i in range(len(w)):
            gradient = dw[i]
            mean_square = beta2 * v[i] + (ONE - beta2) * gradient * gradient
            v[i] = mean_square
            velocity = beta1 * m[i] + gradient / (np.sqrt(mean_square) + epsilon)
            m[i] = velocity
            w[i] -= f32(lr) * velocity

    else:
        # Adam and AdamW. The bias corrections are folded into lr and ε.
        lr *= step.rms_correction / step.mean_correction
        epsilon = f32(optimizer.epsilon * step.rms_correction)
        for i in range(len(w)):
            gradient = dw[i]
            mean = beta1 * m[i] + (ONE - beta1) * gradient
            m[i] = mean
            mean_square = beta2 * v[i] + (ONE - beta2) * gradient * gradient
            v[i] = mean_square
            w[i] = shrink * w[i] - f32(lr) * mean / (np.sqrt(mean_square) + epsilon)
