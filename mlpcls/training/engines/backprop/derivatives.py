"""Each operator's forward pass, with its hand-derived backward pass beside it.

Matrices of activations are `[units, batch]`, so that inner loops run along the batch. `dx` stands for ∂L/∂x.
Results are written into arrays that the caller owns: a step allocates nothing. These are plain Python functions,
which you can call on float32 arrays. Training runs a compiled copy of them.
"""

import numpy as np
from numpy import ndarray

from mlpcls.model.shape import LEAK, SELU_ALPHA, SELU_SCALE
from mlpcls.training.engines.backprop.compiling import compiled
from mlpcls.training.engines.backprop.fastmath import HALF, ONE, TAU, TWO, ZERO, cos_turns, exp, f32, log, random_bits
from mlpcls.training.engines.backprop.products import product, product_transposed

ACTIVATIONS = ("identity", "sigmoid", "tanh", "relu", "leaky_relu", "selu")
IDENTITY, SIGMOID, TANH, RELU, LEAKY_RELU, SELU = range(len(ACTIVATIONS))
SELU_FLOOR = SELU_SCALE * SELU_ALPHA  # λα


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
def selu_forward(a: ndarray) -> None:
    # a = λz where z > 0, else λα(eᶻ − 1)
    for i in range(len(a)):
        below = f32(SELU_FLOOR) * (exp(a[i]) - ONE)
        a[i] = f32(SELU_SCALE) * a[i] if a[i] > 0 else below


@compiled
def selu_backward(a: ndarray, da: ndarray) -> None:
    # f′ = λ where z > 0, else λαeᶻ = a + λα
    for i in range(len(a)):
        da[i] *= f32(SELU_SCALE) if a[i] > 0 else a[i] + f32(SELU_FLOOR)


@compiled
def activation_forward(kind: int, a: ndarray) -> None:
    if kind == SIGMOID:
        sigmoid_forward(a)
    elif kind == TANH:
        tanh_forward(a)
    elif kind == RELU:
        relu_forward(a, ZERO)
    elif kind == LEAKY_RELU:
        relu_forward(a, f32(LEAK))
    elif kind == SELU:
        selu_forward(a)
    elif kind != IDENTITY:
        raise NotImplementedError("backprop has no forward pass for this activation")


@compiled
def activation_backward(kind: int, a: ndarray, da: ndarray) -> None:
    if kind == SIGMOID:
        sigmoid_backward(a, da)
    elif kind == TANH:
        tanh_backward(a, da)
    elif kind == RELU:
        relu_backward(a, da, ZERO)
    elif kind == LEAKY_RELU:
        relu_backward(a, da, f32(LEAK))
    elif kind == SELU:
        selu_backward(a, da)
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
def softmax_cross_entropy_forward(z: ndarray, y: ndarray, p: ndarray, top: ndarray, total: ndarray) -> tuple[f32, f32]:
    # p = eᶻ / Σeᶻ and L = −ln p[y] = ln Σeᶻ − z[y]. Subtracting the top logit changes neither, and avoids overflow.
    n_classes, n = z.shape
    for row in range(n):
        top[row] = z[0, row]
        total[row] = ZERO
    for c in range(1, n_classes):
        for row in range(n):
            top[row] = z[c, row] if z[c, row] > top[row] else top[row]
    for c in range(n_classes):
        for row in range(n):
            p[c, row] = exp(z[c, row] - top[row])
            total[row] += p[c, row]
    for c in range(n_classes):
        for row in range(n):
            p[c, row] /= total[row]
    loss = hits = ZERO
    for row in range(n):
        loss += log(total[row]) + (top[row] - z[y[row], row])
        if z[y[row], row] == top[row]:
            first = 0  # of equal logits the first is the prediction
            while z[first, row] != top[row]:
                first += 1
            hits += ONE if first == y[row] else ZERO
    return loss, hits


@compiled
def softmax_cross_entropy_backward(p: ndarray, y: ndarray, share: ndarray, smoothing: f32) -> None:
    # dz = p − t, with t = (1 − ε)·onehot(y) + ε/classes, written over p
    spread = smoothing / f32(len(p))
    for c in range(len(p)):
        for row in range(len(y)):
            t = spread + (ONE - smoothing if y[row] == c else ZERO)
            p[c, row] = share[row] * (p[c, row] - t)


# ---- The tabular input layer. A number's embedding is a linear layer over its waves.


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
def lookup_forward(table: ndarray, codes: ndarray, y: ndarray) -> None:
    # y = table[code], or 0 for the unknown category −1
    for row in range(len(codes)):
        for j in range(len(y)):
            y[j, row] = table[int(codes[row]), j] if codes[row] >= 0 else ZERO


@compiled
def lookup_backward(codes: ndarray, dy: ndarray, dtable: ndarray) -> None:
    # dtable[c] = Σ of dy over the rows whose code is c
    dtable.fill(0)
    for row in range(len(codes)):
        if codes[row] >= 0:
            for j in range(len(dy)):
                dtable[int(codes[row]), j] += dy[j, row]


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
