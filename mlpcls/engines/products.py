"""Matrix products for the `backprop` engine. BLAS does the large ones; for thin ones, its set-up costs more than loops."""

import numba
import numpy as np
from numpy import ndarray

from mlpcls.engines.fastmath import OPTIONS, ZERO, compiled

THIN = 4


@numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **OPTIONS | {"_nrt": True})
def _blas(a: ndarray, b: ndarray, out: ndarray) -> None:
    np.dot(a, b, out)


@compiled
def product(a: ndarray, b: ndarray, out: ndarray) -> None:
    """out = a·b"""
    height, depth = a.shape
    if min(height, depth) > THIN:
        _blas(a, b, out)
        return
    last = depth - 1
    for i in range(height):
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


@compiled
def product_transposed(a: ndarray, b: ndarray, out: ndarray) -> None:
    """out = a·bᵀ"""
    if min(len(a), len(b)) > THIN:
        _blas(a, b.T, out)
        return
    for i in range(len(a)):
        for j in range(len(b)):
            total = ZERO
            for n in range(a.shape[1]):
                total += a[i, n] * b[j, n]
            out[i, j] = total
