"""Each operator's forward pass, with its hand-derived backward pass beside it.

Matrices of activations are `[units, batch]`, so that inner loops run along the batch. `dx` stands for ∂L/∂x.
Results are written into arrays that the caller owns: a step allocates nothing. These are plain Python functions,
which you can call on float32 arrays. Training runs a compiled copy of them.
"""

import numpy as np
from numpy import ndarray

from mlpcls.model.architecture import LEAK, SELU_ALPHA, SELU_SCALE
from mlpcls.training.engines.compiled.compiling import compiled
from mlpcls.training.engines.compiled.fastmath import (
    HALF,
    ONE,
    TWO,
    ZERO,
    exp,
    f32,
    log,
    normal_cdf,
    normal_density,
    random_bits,
)
from mlpcls.training.engines.compiled.matmul import product, product_transposed

ACTIVATIONS = ("identity", "sigmoid", "tanh", "relu", "leaky_relu", "selu", "elu", "softplus", "gelu", "silu")
IDENTITY, SIGMOID, TANH, RELU, LEAKY_RELU, SELU, ELU, SOFTPLUS, GELU, SILU = range(len(ACTIVATIONS))
SELU_FLOOR = SELU_SCALE * SELU_ALPHA


# ---- Linear layer


@compiled
def linear_forward(w: ndarray, x: ndarray, z: ndarray) -> None:
    # z = Wᵀx
    product(w.T, x, z)


@compiled
def linear_backward_weights(x: ndarray, dz: ndarray, dw: ndarray, spare: ndarray) -> None:
    # dW = x·dzᵀ
    product_transposed(x, dz, dw, spare)


@compiled
def linear_backward_inputs(w: ndarray, dz: ndarray, dx: ndarray) -> None:
    # dx = W·dz
    product(w, dz, dx)


@compiled
def bias_forward(b: ndarray, z: ndarray) -> None:
    # z ← z + b
    for unit in range(len(b)):
        bias = b[unit]
        for row in range(z.shape[1]):
            z[unit, row] += bias


@compiled
def bias_backward(dz: ndarray, db: ndarray) -> None:
    # db = Σ over the batch of dz
    for unit in range(len(db)):
        total = ZERO
        for row in range(dz.shape[1]):
            total += dz[unit, row]
        db[unit] = total


# ---- Activations. Forward turns z into a = f(z) in place; backward turns da into dz = da·f′(z), with f′ told from a.
# Where a doesn't tell f′, forward keeps a copy of z.


@compiled
def sigmoid_forward(a: ndarray) -> None:
    # a = 1 / (1 + e⁻ᶻ)
    for i in range(len(a)):
        a[i] = ONE / (ONE + exp(-a[i]))


@compiled
def sigmoid_backward(a: ndarray, da: ndarray) -> None:
    # f′ = a(1 − a)
    for i in range(len(a)):
        da[i] *= a[i] * (ONE - a[i])


@compiled
def tanh_forward(a: ndarray) -> None:
    # a = (e²ᶻ − 1) / (e²ᶻ + 1), and its series near 0, where that difference would lose every digit
    for i in range(len(a)):
        z = a[i]
        e = exp(TWO * z)
        a[i] = z - z * z * z * f32(1 / 3) if abs(z) < f32(0.04) else (e - ONE) / (e + ONE)


@compiled
def tanh_backward(a: ndarray, da: ndarray) -> None:
    # f′ = 1 − a²
    for i in range(len(a)):
        da[i] *= ONE - a[i] * a[i]


@compiled
def relu_forward(a: ndarray, leak: f32) -> None:
    # a = z where z > 0, else leak·z. ReLU is the case leak = 0.
    for i in range(len(a)):
        a[i] *= ONE if a[i] > 0 else leak


@compiled
def relu_backward(a: ndarray, da: ndarray, leak: f32) -> None:
    # f′ = 1 where z > 0, else leak
    for i in range(len(a)):
        da[i] *= ONE if a[i] > 0 else leak


@compiled
def elu_forward(a: ndarray, slope: f32, floor: f32) -> None:
    # a = slope·z where z > 0, else floor·(eᶻ − 1). Both are 1 in ELU; in SELU they are λ and λα.
    for i in range(len(a)):
        below = floor * (exp(a[i]) - ONE)
        a[i] = slope * a[i] if a[i] > 0 else below


@compiled
def elu_backward(a: ndarray, da: ndarray, slope: f32, floor: f32) -> None:
    # f′ = slope where z > 0, else floor·eᶻ = a + floor
    for i in range(len(a)):
        da[i] *= slope if a[i] > 0 else a[i] + floor


@compiled
def softplus_forward(a: ndarray) -> None:
    # a = ln(1 + eᶻ) = max(z, 0) + ln(1 + e^−|z|)
    for i in range(len(a)):
        a[i] = HALF * (a[i] + abs(a[i])) + log(ONE + exp(-abs(a[i])))


@compiled
def softplus_backward(a: ndarray, da: ndarray) -> None:
    # f′ = σ(z) = 1 − e⁻ᵃ
    for i in range(len(a)):
        da[i] *= ONE - exp(-a[i])


@compiled
def gelu_forward(a: ndarray, z: ndarray) -> None:
    # a = z·Φ(z), where Φ(z) is the chance that a standard normal number is below z
    for i in range(len(a)):
        z[i] = a[i]
        a[i] *= normal_cdf(z[i])


@compiled
def gelu_backward(z: ndarray, da: ndarray) -> None:
    # f′ = Φ(z) + z·φ(z), where φ = Φ′ is the normal density
    for i in range(len(z)):
        da[i] *= normal_cdf(z[i]) + z[i] * normal_density(z[i])


@compiled
def silu_forward(a: ndarray, z: ndarray) -> None:
    # a = z·σ(z)
    for i in range(len(a)):
        z[i] = a[i]
        a[i] /= ONE + exp(-z[i])


@compiled
def silu_backward(z: ndarray, da: ndarray) -> None:
    # f′ = σ + zσ(1 − σ)
    for i in range(len(z)):
        sigma = ONE / (ONE + exp(-z[i]))
        da[i] *= sigma + z[i] * sigma * (ONE - sigma)


@compiled
def activation_forward(kind: int, a: ndarray, z: ndarray) -> None:
    if kind == SIGMOID:
        sigmoid_forward(a)
    elif kind == TANH:
        tanh_forward(a)
    elif kind == RELU:
        relu_forward(a, ZERO)
    elif kind == LEAKY_RELU:
        relu_forward(a, f32(LEAK))
    elif kind == SELU:
        elu_forward(a, f32(SELU_SCALE), f32(SELU_FLOOR))
    elif kind == ELU:
        elu_forward(a, ONE, ONE)
    elif kind == SOFTPLUS:
        softplus_forward(a)
    elif kind == GELU:
        gelu_forward(a, z)
    elif kind == SILU:
        silu_forward(a, z)
    elif kind != IDENTITY:
        raise NotImplementedError("backprop has no forward pass for this activation")


@compiled
def activation_backward(kind: int, a: ndarray, z: ndarray, da: ndarray) -> None:
    if kind == SIGMOID:
        sigmoid_backward(a, da)
    elif kind == TANH:
        tanh_backward(a, da)
    elif kind == RELU:
        relu_backward(a, da, ZERO)
    elif kind == LEAKY_RELU:
        relu_backward(a, da, f32(LEAK))
    elif kind == SELU:
        elu_backward(a, da, f32(SELU_SCALE), f32(SELU_FLOOR))
    elif kind == ELU:
        elu_backward(a, da, ONE, ONE)
    elif kind == SOFTPLUS:
        softplus_backward(a, da)
    elif kind == GELU:
        gelu_backward(z, da)
    elif kind == SILU:
        silu_backward(z, da)
    elif kind != IDENTITY:
        raise NotImplementedError("backprop has no derivative for this activation")


# ---- Dropout


@compiled
def dropout_forward(x: ndarray, y: ndarray, p: float, key: int) -> None:
    # y = x·mask / (1 − p), where the key fixes the mask
    threshold = np.uint32(p * 2.0**32)
    gain = f32(1 / (1 - p))
    for i in range(len(x)):
        y[i] = x[i] * (gain if random_bits(key + i) >= threshold else ZERO)


@compiled
def dropout_backward(dy: ndarray, p: float, key: int) -> None:
    # dx = dy·mask / (1 − p), in place
    threshold = np.uint32(p * 2.0**32)
    gain = f32(1 / (1 - p))
    for i in range(len(dy)):
        dy[i] *= gain if random_bits(key + i) >= threshold else ZERO


# ---- Losses. `share` is each row's weight in the batch's loss, and t its label, smoothed by ε.
# Forward returns the plain loss summed over the rows, and how many were right.


@compiled
def bce_forward(z: ndarray, y: ndarray) -> tuple[f32, f32]:
    # L = −y·ln σ(z) − (1 − y)·ln(1 − σ(z)) = max(m, 0) + ln(1 + e^−|m|), with m = −z if y = 1, else z
    loss = hits = ZERO
    for row in range(len(y)):
        m = -z[row] if y[row] == 1 else z[row]
        loss += HALF * (m + abs(m)) + log(ONE + exp(-abs(m)))
        hits += ONE if (z[row] > 0) == (y[row] == 1) else ZERO
    return loss, hits


@compiled
def bce_backward(z: ndarray, y: ndarray, share: ndarray, smoothing: f32, dz: ndarray) -> None:
    # dz = σ(z) − t, with t = (1 − ε)y + ε/2
    for row in range(len(y)):
        t = (ONE - smoothing) * f32(y[row]) + HALF * smoothing
        dz[row] = share[row] * (ONE / (ONE + exp(-z[row])) - t)


@compiled
def softmax_cross_entropy_forward(z: ndarray, y: ndarray, p: ndarray, spare: ndarray) -> tuple[f32, f32]:
    # p = eᶻ / Σeᶻ and L = −ln p[y] = ln Σeᶻ − z[y]. Subtracting the top logit changes neither, and avoids overflow.
    n_classes, n = z.shape
    top, predicted, total = spare[0], spare[1], spare[2]
    for row in range(n):
        top[row] = z[0, row]
        predicted[row] = total[row] = ZERO
    for c in range(1, n_classes):
        for row in range(n):
            # Of equal logits the first is the prediction. Written with `if`, these two would be several times as slow.
            predicted[row] = max(predicted[row], f32(c) * f32(z[c, row] > top[row]))
            top[row] = max(top[row], z[c, row])
    loss = hits = ZERO
    for c in range(n_classes):
        for row in range(n):
            below_top = top[row] - z[c, row]
            p[c, row] = exp(-below_top)
            total[row] += p[c, row]
            loss += below_top if y[row] == np.int32(c) else ZERO
    for c in range(n_classes):
        for row in range(n):
            p[c, row] /= total[row]
    for row in range(n):
        loss += log(total[row])
        hits += ONE if predicted[row] == f32(y[row]) else ZERO
    return loss, hits


@compiled
def softmax_cross_entropy_backward(p: ndarray, y: ndarray, share: ndarray, smoothing: f32) -> None:
    # dz = p − t, with t = (1 − ε)·onehot(y) + ε/classes, written over p
    spread = smoothing / f32(len(p))
    for c in range(len(p)):
        for row in range(len(y)):
            t = spread + (ONE - smoothing if y[row] == np.int32(c) else ZERO)
            p[c, row] = share[row] * (p[c, row] - t)
