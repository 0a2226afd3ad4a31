"""Polynomials for exp, log, cos and Φ.

A loop can apply these to several values at once (SIMD), which it can't do with calls to libm.
"""

import math

import numpy as np

from mlpcls.engines.compiled.jit import inlined

# A bare 1.0 is a double, and would halve the number of values in every SIMD vector that it touches.
f32 = np.float32
ZERO = f32(0)
HALF = f32(0.5)
ONE = f32(1)
TWO = f32(2)
TAU = f32(math.tau)
LN_2 = f32(math.log(2))
LOG2_E = f32(1 / math.log(2))

MAX_EXP_ARGUMENT = f32(60)  # keeps results far from denormal numbers, which are slow

# How a float32 is laid out.
MANTISSA_BITS = 23
EXPONENT_BIAS = 127
SQRT_HALF_BITS = 0x3F3504F3


@inlined
def exp(x: f32) -> f32:
    """Return eˣ as 2ⁿ·eʳ, where |r| ≤ ln 2 / 2."""
    # Unlike min and max, these comparisons let NaN through.
    if x < -MAX_EXP_ARGUMENT:
        x = -MAX_EXP_ARGUMENT
    if x > MAX_EXP_ARGUMENT:
        x = MAX_EXP_ARGUMENT
    n = np.floor(x * LOG2_E + HALF)
    r = x - n * LN_2

    # eʳ ≈ 1 + r + r²/2 + ..., by Horner's rule.
    series = f32(0.008369) + r * f32(0.001389)
    series = f32(0.0416668) + r * series
    series = f32(0.1666652) + r * series
    series = HALF + r * series
    series = ONE + r * series
    series = ONE + r * series

    power_of_two = np.int32((np.int32(n) + EXPONENT_BIAS) << MANTISSA_BITS).view(f32)
    return series * power_of_two


@inlined
def log(x: f32) -> f32:
    """Return ln x for x ≥ 1, as n·ln 2 + ln m, where x = 2ⁿ·m and √½ ≤ m < √2."""
    bits = f32(x).view(np.int32)
    n = np.int32((bits - SQRT_HALF_BITS) >> MANTISSA_BITS)
    m = np.int32(bits - (n << MANTISSA_BITS)).view(f32)

    # ln m = 2·artanh t ≈ t·(2 + 2t²/3 + ...)
    t = (m - ONE) / (m + ONE)
    t_squared = t * t
    log_of_power = f32(n) * LN_2
    series = f32(2 / 5) + t_squared * f32(0.2987)
    series = f32(2 / 3) + t_squared * series
    series = TWO + t_squared * series
    return log_of_power + t * series


@inlined
def cos_turns(turns: f32) -> f32:
    """Return cos(2π·turns), as the sine of an angle within a quarter turn of 0."""
    nearest_turn = np.floor(turns + HALF)
    x = TAU * (f32(0.25) - abs(turns - nearest_turn))

    # sin x ≈ x·(1 − x²/6 + ...)
    x_squared = x * x
    series = f32(-0.00019806615) + x_squared * f32(2.600055e-6)
    series = f32(0.008333017) + x_squared * series
    series = f32(-0.16666657) + x_squared * series
    series = ONE + x_squared * series
    return x * series


@inlined
def normal_cdf(z: f32) -> f32:
    """Return Φ(z), by formula 26.2.17 of Abramowitz and Stegun."""
    t = ONE / (ONE + f32(0.2316419) * abs(z))
    series = f32(-1.821255978) + t * f32(1.330274429)
    series = f32(1.781477937) + t * series
    series = f32(-0.356563782) + t * series
    series = f32(0.31938153) + t * series
    series = t * series
    tail = normal_density(z) * series
    if z < 0:
        return tail
    return ONE - tail


@inlined
def normal_density(z: f32) -> f32:
    """Return the standard normal distribution's density at z."""
    return f32(math.tau**-0.5) * exp(-HALF * z * z)


@inlined
def random_bits(counter: int) -> np.uint32:
    """Hash a counter. Unlike a generator, this carries no state from one value to the next."""
    # Numba widens each result to 64 bits, so each is cut back to 32.
    bits = np.uint32(counter)
    bits = np.uint32(bits ^ np.uint32(bits >> np.uint32(16)))
    bits = np.uint32(bits * np.uint32(0x7FEB352D))
    bits = np.uint32(bits ^ np.uint32(bits >> np.uint32(15)))
    return np.uint32(bits * np.uint32(0x846CA68B))
