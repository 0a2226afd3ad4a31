"""The optimizers' steps, as PyTorch defines them. `w` is a run of weights, and `dw` its gradient."""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from mlpcls.training.engines.compiled.compiling import compiled
from mlpcls.training.engines.compiled.fastmath import ONE, f32

OPTIMIZERS = ("sgd", "adam", "adamw", "rmsprop")
SGD, ADAM, ADAMW, RMSPROP = range(len(OPTIMIZERS))


class Optimizer(NamedTuple):
    kind: int
    beta1: float  # the momentum
    beta2: float
    epsilon: float
    # For each parameter that is trained:
    spans: ndarray  # where it starts and ends in a member's vector
    rate_factors: ndarray
    decays: ndarray
    l1: ndarray


class Step(NamedTuple):
    """What all parameters share in one step."""

    rate: float
    # Adam's means start at 0, and so are too small at first: by these factors, for m and for √v.
    correction1: float
    correction2: float


class Piece(NamedTuple):
    """Some weights of one parameter, with all that a step needs for them."""

    w: ndarray
    dw: ndarray
    first_moment: ndarray
    second_moment: ndarray


@compiled
def add_penalties(piece: Piece, l1: f32, l2: f32) -> None:
    # The gradient of l1·|w| + l2·w² / 2
    w, dw, _, _ = piece
    for i in range(len(w)):
        sign = f32(w[i] > 0) - f32(w[i] < 0)
        dw[i] += l1 * sign + l2 * w[i]


@compiled
def sgd_step(piece: Piece, lr: f32, momentum: f32, decay: f32) -> None:
    # v ← μv + dw + decay·w, then w ← w − lr·v
    w, dw, velocity, _ = piece
    for i in range(len(w)):
        velocity[i] = momentum * velocity[i] + dw[i] + decay * w[i]
        w[i] -= lr * velocity[i]


@compiled
def adam_step(piece: Piece, lr: f32, beta1: f32, beta2: f32, epsilon: f32, shrink: f32) -> None:
    # m and v are running means of dw and dw², then w ← shrink·w − lr·m / (√v + ε)
    w, dw, m, v = piece
    for i in range(len(w)):
        m[i] = beta1 * m[i] + (ONE - beta1) * dw[i]
        v[i] = beta2 * v[i] + (ONE - beta2) * dw[i] * dw[i]
        w[i] = shrink * w[i] - lr * m[i] / (np.sqrt(v[i]) + epsilon)


@compiled
def rmsprop_step(piece: Piece, lr: f32, momentum: f32, alpha: f32, epsilon: f32) -> None:
    # s is a running mean of dw², v ← μv + dw / (√s + ε), then w ← w − lr·v
    w, dw, velocity, s = piece
    for i in range(len(w)):
        s[i] = alpha * s[i] + (ONE - alpha) * dw[i] * dw[i]
        velocity[i] = momentum * velocity[i] + dw[i] / (np.sqrt(s[i]) + epsilon)
        w[i] -= lr * velocity[i]


@compiled
def next_step(optimizer: Optimizer, rate: float, n_taken: int) -> Step:
    return Step(rate, 1 - optimizer.beta1 ** (n_taken + 1.0), np.sqrt(1 - optimizer.beta2 ** (n_taken + 1.0)))


@compiled
def update(optimizer: Optimizer, piece: Piece, parameter: int, step: Step) -> None:
    lr = step.rate * optimizer.rate_factors[parameter]
    beta1 = f32(optimizer.beta1)
    beta2 = f32(optimizer.beta2)
    decay = optimizer.decays[parameter]
    l1 = optimizer.l1[parameter]
    l2 = decay if optimizer.kind == ADAM or optimizer.kind == RMSPROP else 0.0  # the others' steps take the decay
    if l1 or l2:
        add_penalties(piece, f32(l1), f32(l2))
    if optimizer.kind == SGD:
        sgd_step(piece, f32(lr), beta1, f32(decay))
    elif optimizer.kind == RMSPROP:
        rmsprop_step(piece, f32(lr), beta1, beta2, f32(optimizer.epsilon))
    else:
        lr = lr * step.correction2 / step.correction1  # the corrections are folded into lr and ε
        shrink = 1 - step.rate * decay if optimizer.kind == ADAMW else 1.0
        adam_step(piece, f32(lr), beta1, beta2, f32(optimizer.epsilon * step.correction2), f32(shrink))
