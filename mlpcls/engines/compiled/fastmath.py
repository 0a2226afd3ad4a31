"""Polynomials for exp, log, cos and Φ, which a loop can apply to several values at once. Calls to libm can't be."""

import math

import numpy as np

from mlpcls.engines.compiled.jit import inlined

f32 = np.float32  # a bare 1.0 is a double, and would halve the width of every vector it touches
ZERO, HALF, ONE, TWO = f32(0), f32(0.5), f32(1), f32(2)
TAU = f32(math.tau)


@inlined
def exp(x: f32) -> f32:
    """2ⁿ·eʳ with |r| ≤ ln 2 / 2. The clamp keeps results far from denormals, which are slow, and lets NaN through."""
    x = f32(-60) if x < f32(-60) else x
    x = f32(60) if x > f32(60) else x
    n = np.floor(x * f32(1 / math.log(2)) + HALF)
    r = x - n * f32(math.log(2))
    series = ONE + r * (
        ONE
        + r
        * (
            HALF
            + r * (f32(0.1666652) + r * (f32(0.0416668) + r * (f32(0.008369) + r * f32(0.001389))))
        )
    )
    return series * np.int32((np.int32(n) + 127) << 23).view(f32)


@inlined
def log(x: f32) -> f32:
    """For x ≥ 1: x = 2ⁿ·m with m near 1, and ln m = 2·artanh((m − 1) / (m + 1))."""
    n = np.int32((f32(x).view(np.int32) - 0x3F3504F3) >> 23)
    m = np.int32(f32(x).view(np.int32) - (n << 23)).view(f32)
    t = (m - ONE) / (m + ONE)
    s = t * t
    return f32(n) * f32(math.log(2)) + t * (
        TWO + s * (f32(2 / 3) + s * (f32(2 / 5) + s * f32(0.2987)))
    )


@inlined
def cos_turns(turns: f32) -> f32:
    """cos(2π·turns), as the sine of an angle within a quarter turn of 0."""
    x = TAU * (f32(0.25) - abs(turns - np.floor(turns + HALF)))
    s = x * x
    return x * (
        ONE
        + s
        * (
            f32(-0.16666657)
            + s * (f32(0.008333017) + s * (f32(-0.00019806615) + s * f32(2.600055e-6)))
        )
    )


@inlined
def normal_cdf(z: f32) -> f32:
    """Φ(z), by formula 26.2.17 of Abramowitz and Stegun."""
    t = ONE / (ONE + f32(0.2316419) * abs(z))
    series = f32(1.781477937) + t * (f32(-1.821255978) + t * f32(1.330274429))
    series = t * (f32(0.31938153) + t * (f32(-0.356563782) + t * series))
    tail = normal_density(z) * series
    return tail if z < 0 else ONE - tail


@inlined
def normal_density(z: f32) -> f32:
    return f32(math.tau**-0.5) * exp(-HALF * z * z)


@inlined
def random_bits(counter: int) -> np.uint32:
    """A hash of a counter: unlike a generator, it has no state to carry from one element to the next."""
    bits = np.uint32(counter)
    bits = np.uint32(np.uint32(bits ^ np.uint32(bits >> np.uint32(16))) * np.uint32(0x7FEB352D))
    return np.uint32(np.uint32(bits ^ np.uint32(bits >> np.uint32(15))) * np.uint32(0x846CA68B))
