"""Matrix products for the `backprop` engine.

BLAS first copies both operands into a layout of its own. That pays on large matrices only: at the sizes of an MLP,
multiplying them where they lie is faster.
"""

import numpy as np
from numpy import ndarray

from mlpcls.training.engines.compiled.compiling import compiled, compiled_as
from mlpcls.training.engines.compiled.fastmath import ZERO
from mlpcls.training.engines.compiled.intrinsics import (
    LANES,
    SQUARE,
    blas_product,
    matrix,
    product_block,
    transpose_block,
)

LARGE = 2**17  # values in the left operand, which then no longer stays in the cache
NARROWEST = 8
TALL = 6  # by two vectors: twelve sums, which leaves four of AVX2's sixteen registers for the operands
LOW = 4
_wide_block, _middle_block, _narrow_block = (product_block(TALL, width) for width in (2 * LANES, LANES, NARROWEST))
_low_block = product_block(LOW, 2 * LANES)


def product(a: ndarray, b: ndarray, out: ndarray) -> None:
    """out = a·b"""
    np.dot(a, b, out)


def product_transposed(a: ndarray, b: ndarray, out: ndarray, spare: ndarray) -> None:
    """out = a·bᵀ, where `spare` has room for a copy of b."""
    np.dot(a, b.T, out)


def transpose(source: ndarray, rows: ndarray | None, out: ndarray) -> None:
    """out = source[rows]ᵀ, of as many columns as `out` has room for. None stands for all rows."""
    out[:] = (source if rows is None else source[rows]).T[: len(out)]


# ---- What compiled code runs in their place


@compiled_as(product)
def _product_in_blocks(a: ndarray, b: ndarray, out: ndarray) -> None:
    height, width = out.shape
    if width < NARROWEST:
        for i in range(height):
            for j in range(width):
                total = ZERO
                for n in range(len(b)):
                    total += a[i, n] * b[n, j]
                out[i, j] = total
    elif a.size > LARGE:
        blas_product(a, b, out)
    else:
        j = 0
        while j < width:  # a block that would stick out is moved back, and computes some values again
            if width >= 2 * LANES and width - j > LANES:
                step = 2 * LANES
            elif width >= LANES:
                step = LANES
            else:
                step = NARROWEST
            j = min(j, width - step)
            i = 0
            while i < height:
                if step == 2 * LANES and (height - i <= LOW or TALL < height - i <= 2 * LOW):
                    _low_block(a, b, out, i, j)
                    i += LOW
                    continue
                if step == 2 * LANES:
                    _wide_block(a, b, out, i, j)
                elif step == LANES:
                    _middle_block(a, b, out, i, j)
                else:
                    _narrow_block(a, b, out, i, j)
                i += TALL
            j += step


@compiled_as(product_transposed)
def _product_transposed_in_blocks(a: ndarray, b: ndarray, out: ndarray, spare: ndarray) -> None:
    if len(b) < NARROWEST:
        _dot_products(a, b, out)
    elif out.size > LARGE:
        blas_product(a, b.T, out)
    else:
        turned = matrix(spare, 0, b.shape[1], len(b))
        transpose(b, None, turned)
        product(a, turned, out)


@compiled
def _dot_products(a: ndarray, b: ndarray, out: ndarray) -> None:
    """out = a·bᵀ, four rows at a time. Rows past the end stand for the last."""
    last = len(a) - 1
    for i0 in range(0, len(a), 4):
        i1, i2, i3 = min(i0 + 1, last), min(i0 + 2, last), min(i0 + 3, last)
        for j in range(len(b)):
            sum0 = sum1 = sum2 = sum3 = ZERO
            for n in range(a.shape[1]):
                factor = b[j, n]
                sum0 += a[i0, n] * factor
                sum1 += a[i1, n] * factor
                sum2 += a[i2, n] * factor
                sum3 += a[i3, n] * factor
            out[i0, j], out[i1, j], out[i2, j], out[i3, j] = sum0, sum1, sum2, sum3


@compiled_as(transpose)
def _transpose_in_blocks(source: ndarray, rows: ndarray | None, out: ndarray) -> None:
    height, width = out.shape
    if height < SQUARE or width < SQUARE:
        for i in range(height):
            for j in range(width):
                out[i, j] = source[j if rows is None else rows[j], i]
    else:
        for j in range(0, width, SQUARE):
            for i in range(0, height, SQUARE):
                transpose_block(source, rows, out, min(i, height - SQUARE), min(j, width - SQUARE))
