"""The optimizers' steps, as PyTorch defines them."""

from typing import NamedTuple

import numpy as np

from mlpcls.training.engines.compiled.fastmath import ONE, f32
from mlpcls.training.engines.compiled.jit import DoubleMatrix, IntegerMatrix, Vector, compiled

OPTIMIZERS = ("sgd", "adam", "adamw", "rmsprop")
SGD, ADAM, ADAMW, RMSPROP = range(len(OPTIMIZERS))

Step = tuple[float, float, float]  # the learning rate, and Adam's bias corrections for m and for √v


class Optimizer(NamedTuple):
    kind: int
    beta1: float  # the momentum
    beta2: float
    epsilon: float
    spans: IntegerMatrix  # [trained parameters, 2]: where each starts and ends in a member's vector
    settings: DoubleMatrix  # [trained parameters, 3]: its multiple of the learning rate, its decay and its L1 penalty


@compiled
def update(optimizer: Optimizer, parameter: int, step: Step, w: Vector, dw: Vector, m: Vector, v: Vector) -> None:
    """Updates some weights `w` of one parameter, and their first and second moments, from their gradient `dw`."""
    rate, correction1, correction2 = step
    lr = rate * optimizer.settings[parameter, 0]
    decay = optimizer.settings[parameter, 1]
    l1 = f32(optimizer.settings[parameter, 2])
    l2 = f32(0 if optimizer.kind == ADAMW else decay)
    beta1, beta2, epsilon = f32(optimizer.beta1), f32(optimizer.beta2), f32(optimizer.epsilon)
    if l1 or l2:  # the gradient of l1·|w| + l2·w² / 2
        for i in range(len(w)):
            sign = f32(w[i] > 0) - f32(w[i] < 0)
            dw[i] += l1 * sign + l2 * w[i]
    if optimizer.kind == SGD:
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
        shrink = f32(1 - rate * decay if optimizer.kind == ADAMW else 1)
        for i in range(len(w)):
            gradient = dw[i]
            m[i] = mean = beta1 * m[i] + (ONE - beta1) * gradient
            v[i] = mean_square = beta2 * v[i] + (ONE - beta2) * gradient * gradient
            w[i] = shrink * w[i] - f32(lr) * mean / (np.sqrt(mean_square) + epsilon)
