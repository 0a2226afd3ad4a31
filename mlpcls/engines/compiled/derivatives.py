"""Each operator's forward pass, with its hand-derived derivative beside it.

Matrices of activations are `[units, batch]`, so that inner loops run along the batch. `dx` stands
for ∂L/∂x. Results are written into arrays that the caller owns, so a step allocates nothing.

These are plain Python functions, which you can call on float32 arrays. Training runs a compiled
copy of them.
"""

import numpy as np

from mlpcls.engines.compiled import fastmath
from mlpcls.engines.compiled.fastmath import (
    HALF,
    ONE,
    TAU,
    TWO,
    ZERO,
    cos_turns,
    exp,
    f32,
    log,
)
from mlpcls.engines.compiled.jit import Indices, Matrix, Vector, compiled
from mlpcls.engines.compiled.matmul import matmul, matmul_transposed
from mlpcls.engines.constants import LEAK, SELU_ALPHA, SELU_SCALE

ACTIVATIONS = (
    "identity",
    "sigmoid",
    "tanh",
    "relu",
    "leaky_relu",
    "selu",
    "elu",
    "softplus",
    "gelu",
    "silu",
)
IDENTITY, SIGMOID, TANH, RELU, LEAKY_RELU, SELU, ELU, SOFTPLUS, GELU, SILU = range(len(ACTIVATIONS))

# Nearer to 0, tanh is taken from its series, since e²ᶻ − 1 would lose most of its digits.
TANH_SERIES_LIMIT = f32(0.04)


# ---- Linear layer. Without a bias, b and db are empty.


@compiled
def linear_forward(w: Matrix, b: Vector, x: Matrix, z: Matrix) -> None:
    """Set z = Wᵀx + b."""
    matmul(w.T, x, z)
    for unit in range(len(b)):
        bias = b[unit]
        for row in range(z.shape[1]):
            z[unit, row] += bias


@compiled
def linear_backward(
    w: Matrix, x: Matrix, dz: Matrix, dw: Matrix, db: Vector, dx: Matrix, spare: Vector
) -> None:
    """Set dW = x·dzᵀ, db = Σ of dz over the batch, and dx = W·dz unless dx is empty."""
    matmul_transposed(x, dz, dw, spare)
    for unit in range(len(db)):
        total = ZERO
        for row in range(dz.shape[1]):
            total += dz[unit, row]
        db[unit] = total
    if len(dx):
        matmul(w, dz, dx)


# ---- Activations and dropout
# The forward pass keeps each value's slope, so the backward pass is one product.


@compiled
def activation_forward(kind: int, a: Vector, slope: Vector) -> None:
    """Turn z into a = f(z) in place, and set slope = f′(z)."""
    if kind == IDENTITY:
        slope.fill(1)

    elif kind == SIGMOID:
        # a = σ(z) = 1 / (1 + e⁻ᶻ)
        for i in range(len(a)):
            sigma = ONE / (ONE + exp(-a[i]))
            a[i] = sigma
            slope[i] = sigma * (ONE - sigma)

    elif kind == TANH:
        # a = (e²ᶻ − 1) / (e²ᶻ + 1)
        for i in range(len(a)):
            z = a[i]
            e = exp(TWO * z)
            if abs(z) < TANH_SERIES_LIMIT:
                tanh = z - z * z * z * f32(1 / 3)
            else:
                tanh = (e - ONE) / (e + ONE)
            a[i] = tanh
            slope[i] = ONE - tanh * tanh

    elif kind in (RELU, LEAKY_RELU):
        # a = z where z > 0, else leak·z
        leak = ZERO if kind == RELU else f32(LEAK)
        for i in range(len(a)):
            z = a[i]
            factor = ONE if z > 0 else leak
            slope[i] = factor
            a[i] = factor * z

    elif kind in (ELU, SELU):
        # a = λz where z > 0, else λα(eᶻ − 1). In ELU, λ = α = 1.
        positive_scale = ONE
        negative_scale = ONE
        if kind == SELU:
            positive_scale = f32(SELU_SCALE)
            negative_scale = f32(SELU_SCALE * SELU_ALPHA)
        for i in range(len(a)):
            z = a[i]
            e = exp(z)
            if z > 0:
                a[i] = positive_scale * z
                slope[i] = positive_scale
            else:
                a[i] = negative_scale * (e - ONE)
                slope[i] = negative_scale * e

    elif kind == SOFTPLUS:
        # a = ln(1 + eᶻ) = max(z, 0) + ln(1 + e^−|z|), and f′ = σ(z)
        for i in range(len(a)):
            z = a[i]
            e = exp(-abs(z))
            positive_part = HALF * (z + abs(z))
            a[i] = positive_part + log(ONE + e)
            numerator = ONE if z > 0 else e
            slope[i] = numerator / (ONE + e)

    elif kind == GELU:
        # a = z·Φ(z), where Φ is the standard normal distribution function
        for i in range(len(a)):
            z = a[i]
            cdf = fastmath.normal_cdf(z)
            a[i] = z * cdf
            slope[i] = cdf + z * fastmath.normal_density(z)

    elif kind == SILU:
        # a = z·σ(z)
        for i in range(len(a)):
            z = a[i]
            sigma = ONE / (ONE + exp(-z))
            a[i] = z * sigma
            slope[i] = sigma + z * sigma * (ONE - sigma)

    else:
        raise NotImplementedError("This activation has no forward pass and derivative.")


@compiled
def dropout_forward(a: Vector, slope: Vector, p: float, key: int) -> None:
    """Multiply `a` and its slope by mask / (1 − p). The key fixes the mask."""
    threshold = np.uint32(p * 2.0**32)
    gain = f32(1 / (1 - p))
    for i in range(len(a)):
        is_kept = fastmath.random_bits(key + i) >= threshold
        factor = gain if is_kept else ZERO
        a[i] *= factor
        slope[i] *= factor


@compiled
def activation_backward(slope: Vector, da: Vector) -> None:
    """Turn da into dz = da·f′(z) in place."""
    for i in range(len(da)):
        da[i] *= slope[i]


# ---- Losses
# Each sets dz, where `weight` is a row's weight in the batch's loss, and t is its label after
# smoothing by ε. Each returns the unsmoothed loss and the number of correct predictions, both
# summed over the rows, of which each counts `counts` times.


@compiled
def binary_cross_entropy(
    z: Vector, y: Indices, weight: Vector, counts: Vector, smoothing: f32, dz: Vector
) -> tuple[f32, f32]:
    """Compute L = −y·ln σ(z) − (1 − y)·ln(1 − σ(z)), and its gradient."""
    loss = ZERO
    n_correct = ZERO
    for row in range(len(y)):
        # L = max(m, 0) + ln(1 + e^−|m|), where m is the logit of the wrong class
        m = -z[row] if y[row] == 1 else z[row]
        loss += counts[row] * (HALF * (m + abs(m)) + log(ONE + exp(-abs(m))))
        is_correct = (z[row] > 0) == (y[row] == 1)
        n_correct += counts[row] if is_correct else ZERO

        # dz = σ(z) − t, with t = (1 − ε)y + ε/2
        t = (ONE - smoothing) * f32(y[row]) + HALF * smoothing
        sigma = ONE / (ONE + exp(-z[row]))
        dz[row] = weight[row] * (sigma - t)
    return loss, n_correct


@compiled
def cross_entropy(
    z: Matrix, y: Indices, weight: Vector, counts: Vector, smoothing: f32, dz: Matrix, spare: Matrix
) -> tuple[f32, f32]:
    """Compute L = −ln p[y] = ln Σeᶻ − z[y], with p = eᶻ / Σeᶻ, and its gradient."""
    n_classes, n_rows = z.shape
    top = spare[0]
    predicted = spare[1]
    total = spare[2]

    # Find each row's top logit. Of equal ones, the first is the prediction.
    for row in range(n_rows):
        top[row] = z[0, row]
        predicted[row] = ZERO
        total[row] = ZERO
    for c in range(1, n_classes):
        for row in range(n_rows):
            # Written with `if`, this loop would be several times as slow.
            is_higher = f32(z[c, row] > top[row])
            predicted[row] = max(predicted[row], f32(c) * is_higher)
            top[row] = max(top[row], z[c, row])

    # Subtracting the top logit changes neither p nor L, and avoids overflow.
    loss = ZERO
    n_correct = ZERO
    for c in range(n_classes):
        for row in range(n_rows):
            below_top = top[row] - z[c, row]
            e = exp(-below_top)
            dz[c, row] = e
            total[row] += e
            is_label = y[row] == np.int32(c)
            loss += counts[row] * below_top if is_label else ZERO
    for row in range(n_rows):
        loss += counts[row] * log(total[row])
        is_correct = predicted[row] == f32(y[row])
        n_correct += counts[row] if is_correct else ZERO

    # dz = p − t, with t = (1 − ε)·onehot(y) + ε/classes
    for c in range(n_classes):
        for row in range(n_rows):
            is_label = y[row] == np.int32(c)
            t = smoothing / f32(n_classes) + (ONE - smoothing if is_label else ZERO)
            p = dz[c, row] / total[row]
            dz[c, row] = weight[row] * (p - t)
    return loss, n_correct


# ---- Embeddings, which make the first layer's inputs from a table's columns


@compiled
def periodic_forward(frequency: Vector, phase: Vector, x: Vector, y: Matrix) -> None:
    """Set y = cos(2πwx + b), for each frequency w and its phase b."""
    for j in range(len(frequency)):
        w = frequency[j]
        b = phase[j] / TAU
        for row in range(len(x)):
            y[j, row] = cos_turns(w * x[row] + b)


@compiled
def periodic_backward(
    frequency: Vector, phase: Vector, x: Vector, dy: Matrix, dfreq: Vector, dphase: Vector
) -> None:
    """Set db = Σ −sin(2πwx + b)·dy, and dw to the same sum with each term times 2πx."""
    for j in range(len(frequency)):
        w = frequency[j]
        b = phase[j] / TAU + f32(0.25)  # −sin is cos a quarter turn later
        db = ZERO
        dw = ZERO
        for row in range(len(x)):
            term = cos_turns(w * x[row] + b) * dy[j, row]
            db += term
            dw += term * x[row]
        dfreq[j] = TAU * dw
        dphase[j] = db


@compiled
def bins_forward(edge: Vector, slope: Vector, x: Vector, y: Matrix) -> None:
    """Set y = clip((x − edge)·slope, 0, 1). Bins aren't trained, so they have no backward pass."""
    for j in range(len(edge)):
        start = edge[j]
        steepness = slope[j]
        for row in range(len(x)):
            y[j, row] = min(max((x[row] - start) * steepness, ZERO), ONE)


@compiled
def lookup_forward(table: Matrix, codes: Vector, y: Matrix) -> None:
    """Set y = table[code], or 0 for the unknown category −1."""
    for row in range(len(codes)):
        for j in range(len(y)):
            if codes[row] >= 0:
                y[j, row] = table[int(codes[row]), j]
            else:
                y[j, row] = ZERO


@compiled
def lookup_backward(codes: Vector, dy: Matrix, dtable: Matrix) -> None:
    """Set dtable[c] = Σ of dy over the rows whose code is c."""
    dtable.fill(0)
    for row in range(len(codes)):
        if codes[row] >= 0:
            for j in range(len(dy)):
                dtable[int(codes[row]), j] += dy[j, row]


@compiled
def pool_forward(vectors: Matrix, weights: Vector, tokens: Vector, y: Vector) -> f32:
    """Set y = c·Σ weight·vector over one text's tokens, and return c = 1 / √(1 + Σ weight²)."""
    y.fill(0)
    sum_of_squares = ONE
    for token in tokens:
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
def pool_backward(weights: Vector, tokens: Vector, c: f32, dy: Vector, dvectors: Matrix) -> None:
    """For one text, add c·weight·dy to the gradient of each of its tokens' vectors."""
    for token in tokens:
        if token < 0:
            break
        factor = c * weights[int(token)]
        if factor:
            dvector = dvectors[int(token)]
            for j in range(len(dy)):
                dvector[j] += factor * dy[j]


@compiled
def scale_forward(s: Vector, x: Matrix, y: Matrix) -> None:
    """Set y = s·x, with one factor s for each unit."""
    for unit in range(len(s)):
        factor = s[unit]
        for row in range(x.shape[1]):
            y[unit, row] = factor * x[unit, row]


@compiled
def scale_backward(s: Vector, x: Matrix, dy: Matrix, ds: Vector) -> None:
    """Set ds = Σ of dy·x over the batch, and turn dy into dx = s·dy in place."""
    for unit in range(len(s)):
        factor = s[unit]
        total = ZERO
        for row in range(x.shape[1]):
            total += dy[unit, row] * x[unit, row]
            dy[unit, row] *= factor
        ds[unit] = total
