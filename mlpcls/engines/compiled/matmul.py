"""Matrix products for the compiled engine.

BLAS first copies both operands into a layout of its own. At the sizes of an MLP, multiplying them where they lie is
faster. Numba has no vector types, so the inner blocks are written in LLVM's IR.
"""

import functools
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numpy import ndarray

from mlpcls.engines.compiled.fastmath import ZERO
from mlpcls.engines.compiled.jit import (
    Matrix,
    MatrixOrTranspose,
    Vector,
    compiled,
    intrinsic,
    matrix,
    pointer,
)

SIMD_WIDTH = 16 if "+avx512f" in binding.get_host_cpu_features().flatten() else 8
MIN_WIDTH = 8  # of a block
TALL = (
    6  # by two vectors: twelve sums, which leaves four of AVX2's sixteen registers for the operands
)
FLOATS = types.CPointer(types.float32)


def matmul(a: ndarray, b: ndarray, out: ndarray) -> None:
    """out = a·b"""
    np.dot(a, b, out)


def matmul_transposed(a: ndarray, b: ndarray, out: ndarray, spare: ndarray) -> None:
    """out = a·bᵀ, where `spare` has room for a copy of b."""
    np.dot(a, b.T, out)


# ---- What compiled code runs in their place


def _matmul_block(height: int, width: int) -> Any:
    """Makes a function that sums a block of a·b in registers. If fewer rows are left, the last is worked out again."""
    floats = ir.VectorType(ir.FloatType(), width)
    broadcast = ir.VectorType(ir.IntType(32), width)(None)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        a, b, out, last_row, depth, a_row_stride, a_column_stride, stride = args
        index = depth.type
        rows = [
            builder.select(builder.icmp_signed("<", index(i), last_row), index(i), last_row)
            for i in range(height)
        ]
        a_rows = [builder.gep(a, [builder.mul(row, a_row_stride)]) for row in rows]
        before, loop, after = (
            builder.block,
            builder.append_basic_block(),
            builder.append_basic_block(),
        )
        builder.branch(loop)

        builder.position_at_end(loop)
        k = builder.phi(index)
        sums = [builder.phi(floats) for _ in rows]
        right = builder.load(_vector_at(builder, b, builder.mul(k, stride), floats), align=4)
        updated = []
        for a_row, total in zip(a_rows, sums, strict=True):
            left = builder.load(builder.gep(a_row, [builder.mul(k, a_column_stride)]))
            left = builder.insert_element(floats(ir.Undefined), left, index(0))
            term = builder.fmul(
                builder.shuffle_vector(left, left, broadcast), right, flags=["contract"]
            )
            updated.append(builder.fadd(total, term, flags=["contract"]))
        next_k = builder.add(k, index(1))
        for variable, following in zip([k, *sums], [next_k, *updated], strict=True):
            variable.add_incoming(variable.type(None), before)  # each starts at zero
            variable.add_incoming(following, loop)
        builder.cbranch(builder.icmp_signed("<", next_k, depth), loop, after)

        builder.position_at_end(after)
        for row, total in zip(rows, updated, strict=True):
            builder.store(
                total, _vector_at(builder, out, builder.mul(row, stride), floats), align=4
            )

    return intrinsic(
        lambda _, a, b, out, last_row, depth, a_row_stride, a_column_stride, stride: (
            _BLOCK,
            generate,
        )
    )


def _vector_at(builder: Any, data: Any, offset: Any, kind: Any) -> Any:
    return builder.bitcast(builder.gep(data, [offset]), kind.as_pointer())


_BLOCK = types.void(FLOATS, FLOATS, FLOATS, *[types.intp] * 5)
_wide_block, _middle_block, _narrow_block = (
    _matmul_block(TALL, n) for n in (2 * SIMD_WIDTH, SIMD_WIDTH, MIN_WIDTH)
)


@compiled
def transpose(source: Matrix, out: Matrix) -> None:
    for i in range(len(out)):
        for j in range(len(source)):
            out[i, j] = source[j, i]


@functools.partial(compiled, replaces=matmul)
def _blocked_matmul(a: MatrixOrTranspose, b: Matrix, out: Matrix) -> None:
    height, width = out.shape
    if width < MIN_WIDTH:
        for i in range(height):
            for j in range(width):
                total = ZERO
                for k in range(len(b)):
                    total += a[i, k] * b[k, j]
                out[i, j] = total
        return
    row_stride, column_stride = a.strides[0] // 4, a.strides[1] // 4
    j = 0
    while j < width:
        is_wide = width >= 2 * SIMD_WIDTH and width - j > SIMD_WIDTH
        step = 2 * SIMD_WIDTH if is_wide else SIMD_WIDTH if width >= SIMD_WIDTH else MIN_WIDTH
        j = min(
            j, width - step
        )  # a block that would stick out is moved back, and computes some values again
        for i in range(0, height, TALL):
            corners = (
                pointer(a.ctypes, i * row_stride),
                pointer(b.ctypes, j),
                pointer(out.ctypes, i * width + j),
            )
            block = (*corners, height - 1 - i, len(b), row_stride, column_stride, width)
            if is_wide:
                _wide_block(*block)
            elif step == SIMD_WIDTH:
                _middle_block(*block)
            else:
                _narrow_block(*block)
        j += step


@functools.partial(compiled, replaces=matmul_transposed)
def _blocked_matmul_transposed(a: Matrix, b: Matrix, out: Matrix, spare: Vector) -> None:
    if len(b) < MIN_WIDTH:  # dot products
        for i in range(len(a)):
            for j in range(len(b)):
                total = ZERO
                for k in range(a.shape[1]):
                    total += a[i, k] * b[j, k]
                out[i, j] = total
    else:
        transposed = matrix(spare, 0, b.shape[1], len(b))
        transpose(b, transposed)
        matmul(a, transposed, out)
