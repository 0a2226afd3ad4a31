"""Matrix products for the `backprop` engine.

BLAS first copies both operands into a layout of its own. That pays on large matrices only: at the sizes of an MLP,
multiplying them where they lie is faster.
"""

import numpy as np
from numpy import ndarray

from mlpcls.training.engines.backprop.compiling import compiled, compiled_as
from mlpcls.training.engines.backprop.fastmath import ZERO
from mlpcls.training.engines.backprop.machine import BLOCK_HEIGHT, LANES, product_block

LARGE = 2**17  # values in the left operand, which then no longer stays in the cache
NARROWEST = 8
_wide_block, _middle_block, _narrow_block = map(product_block, (2 * LANES, LANES, NARROWEST))


def product(a: ndarray, b: ndarray, out: ndarray) -> None:
    """out = a·b"""
    np.dot(a, b, out)


def product_transposed(a: ndarray, b: ndarray, out: ndarray, spare: ndarray) -> None:
    """out = a·bᵀ, where `spare` has room for a copy of b."""
    np.dot(a, b.T, out)


# ---- What compiled code runs in their place


def _blas(a: ndarray, b: ndarray, out: ndarray) -> None:
    np.dot(a, b, out)


compiled_as(_blas, _nrt=True)(_blas)  # Numba's np.dot wants reference counts


@compiled_as(product)
def _product_in_blocks(a: ndarray, b: ndarray, out: ndarray) -> None:
    height, width = out.shape
    if height < BLOCK_HEIGHT or width < NARROWEST:
        _thin_product(a, b, out)
    elif a.size > LARGE:
        _blas(a, b, out)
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
            for top in range(0, height, BLOCK_HEIGHT):
                i = min(top, height - BLOCK_HEIGHT)
                if step == 2 * LANES:
                    _wide_block(a, b, out, i, j)
                elif step == LANES:
                    _middle_block(a, b, out, i, j)
                else:
                    _narrow_block(a, b, out, i, j)
            j += step


@compiled
def _thin_product(a: ndarray, b: ndarray, out: ndarray) -> None:
    depth = len(b)
    last = depth - 1
    for i in range(len(out)):
        target = out[i]
        for j in range(0, depth, 4):  # four rows of b in each pass; past the last, a zero multiple of it
            b0, b1, b2, b3 = b[j], b[min(j + 1, last)], b[min(j + 2, last)], b[min(j + 3, last)]
            a0 = a[i, j]
            a1 = a[i, j + 1] if j + 1 < depth else ZERO
            a2 = a[i, j + 2] if j + 2 < depth else ZERO
            a3 = a[i, j + 3] if j + 3 < depth else ZERO
            if j == 0:
                for n in range(len(target)):
                    target[n] = a0 * b0[n] + a1 * b1[n] + a2 * b2[n] + a3 * b3[n]
            else:
                for n in range(len(target)):
                    target[n] += a0 * b0[n] + a1 * b1[n] + a2 * b2[n] + a3 * b3[n]


@compiled_as(product_transposed)
def _product_transposed_in_blocks(a: ndarray, b: ndarray, out: ndarray, spare: ndarray) -> None:
    height, width = out.shape
    depth = a.shape[1]
    if height < BLOCK_HEIGHT or width < NARROWEST:
        for i in range(height):
            for j in range(width):
                total = ZERO
                for n in range(depth):
                    total += a[i, n] * b[j, n]
                out[i, j] = total
    elif out.size > LARGE:
        _blas(a, b.T, out)
    else:
        turned = spare[: b.size].reshape((depth, width))
        for left in range(0, width, NARROWEST):
            start = np.uint64(min(left, width - NARROWEST))  # unsigned indices need no test for being negative
            for n in range(depth):
                for offset in range(NARROWEST):
                    turned[n, start + np.uint64(offset)] = b[start + np.uint64(offset), n]
        product(a, turned, out)
