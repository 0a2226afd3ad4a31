"""Matrix products for the compiled engine.

BLAS first copies both operands into a layout of its own. At the sizes of an MLP, multiplying them
where they lie is faster. Numba has no SIMD types, so the inner blocks are written in LLVM's IR.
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

HAS_AVX512 = "+avx512f" in binding.get_host_cpu_features().flatten()
SIMD_WIDTH = 16 if HAS_AVX512 else 8  # values in a register
FLOAT_BYTES = 4

# The product is computed in blocks. Six rows of two registers take twelve of AVX2's sixteen, and
# leave four for the operands.
BLOCK_HEIGHT = 6
MAX_BLOCK_WIDTH = 2 * SIMD_WIDTH
MIN_BLOCK_WIDTH = 8


def matmul(a: ndarray, b: ndarray, out: ndarray) -> None:
    """Set out = a·b."""
    np.dot(a, b, out)


def matmul_transposed(a: ndarray, b: ndarray, out: ndarray, spare: ndarray) -> None:
    """Set out = a·bᵀ. `spare` has room for a copy of b."""
    np.dot(a, b.T, out)


# ---- What compiled code runs in their place


def _block_function(width: int) -> Any:
    """Return a function that computes one block of a·b, given pointers to its corners."""
    floats = types.CPointer(types.float32)
    signature = types.void(floats, floats, floats, *[types.intp] * 5)

    def generate(context: Any, builder: Any, call_signature: Any, arguments: Any) -> None:
        _generate_block(builder, width, *arguments)

    @intrinsic
    def block(
        typing_context: Any,
        a: Any,
        b: Any,
        out: Any,
        last_row: Any,
        depth: Any,
        a_row_stride: Any,
        a_column_stride: Any,
        stride: Any,
    ) -> Any:
        return signature, generate

    return block


def _generate_block(
    builder: Any,
    width: int,
    a: Any,
    b: Any,
    out: Any,
    last_row: Any,
    depth: Any,
    a_row_stride: Any,
    a_column_stride: Any,
    stride: Any,
) -> None:
    """Write the IR for `out[i] = Σ a[i, k]·b[k]` over k < depth, with all sums kept in registers.

    `stride` is the length of a row of b and of out.
    """
    index_type = depth.type
    vector_type = ir.VectorType(ir.FloatType(), width)

    # If fewer rows are left than a block has, the last one is computed several times.
    rows = []
    for i in range(BLOCK_HEIGHT):
        exists = builder.icmp_signed("<", index_type(i), last_row)
        rows.append(builder.select(exists, index_type(i), last_row))
    a_rows = [builder.gep(a, [builder.mul(row, a_row_stride)]) for row in rows]

    before_loop = builder.block
    loop = builder.append_basic_block()
    after_loop = builder.append_basic_block()
    builder.branch(loop)

    # The loop over k. A phi node is a variable that changes from one pass to the next.
    builder.position_at_end(loop)
    k = builder.phi(index_type)
    sums = [builder.phi(vector_type) for _ in rows]
    b_address = _row_address(builder, b, k, stride, vector_type)
    b_row = builder.load(b_address, align=FLOAT_BYTES)
    next_sums = []
    for a_row, total in zip(a_rows, sums, strict=True):
        a_value = builder.load(builder.gep(a_row, [builder.mul(k, a_column_stride)]))
        # "contract" lets the product and the sum become one instruction.
        term = builder.fmul(_broadcast(builder, a_value, vector_type), b_row, flags=["contract"])
        next_sums.append(builder.fadd(total, term, flags=["contract"]))
    next_k = builder.add(k, index_type(1))
    for variable, next_value in zip([k, *sums], [next_k, *next_sums], strict=True):
        zero = variable.type(None)
        variable.add_incoming(zero, before_loop)
        variable.add_incoming(next_value, loop)
    builder.cbranch(builder.icmp_signed("<", next_k, depth), loop, after_loop)

    builder.position_at_end(after_loop)
    for row, total in zip(rows, next_sums, strict=True):
        out_address = _row_address(builder, out, row, stride, vector_type)
        builder.store(total, out_address, align=FLOAT_BYTES)


def _row_address(builder: Any, data: Any, row: Any, stride: Any, vector_type: Any) -> Any:
    """Write the IR for a pointer to the SIMD vector at the start of a row."""
    address = builder.gep(data, [builder.mul(row, stride)])
    return builder.bitcast(address, vector_type.as_pointer())


def _broadcast(builder: Any, value: Any, vector_type: Any) -> Any:
    """Write the IR for a SIMD vector that has this value in every position."""
    int32 = ir.IntType(32)
    in_first_position = builder.insert_element(vector_type(ir.Undefined), value, int32(0))
    zero_indices = ir.VectorType(int32, vector_type.count)(None)
    return builder.shuffle_vector(in_first_position, in_first_position, zero_indices)


_wide_block = _block_function(MAX_BLOCK_WIDTH)
_middle_block = _block_function(SIMD_WIDTH)
_narrow_block = _block_function(MIN_BLOCK_WIDTH)


@compiled
def transpose(source: Matrix, out: Matrix) -> None:
    """Set out = sourceᵀ."""
    for i in range(len(out)):
        for j in range(len(source)):
            out[i, j] = source[j, i]


@functools.partial(compiled, replaces=matmul)
def _blocked_matmul(a: MatrixOrTranspose, b: Matrix, out: Matrix) -> None:
    height, width = out.shape
    if width < MIN_BLOCK_WIDTH:
        for i in range(height):
            for j in range(width):
                total = ZERO
                for k in range(len(b)):
                    total += a[i, k] * b[k, j]
                out[i, j] = total
        return

    row_stride = a.strides[0] // FLOAT_BYTES
    column_stride = a.strides[1] // FLOAT_BYTES
    j = 0
    while j < width:
        if width >= MAX_BLOCK_WIDTH and width - j > SIMD_WIDTH:
            block_width = MAX_BLOCK_WIDTH
        elif width >= SIMD_WIDTH:
            block_width = SIMD_WIDTH
        else:
            block_width = MIN_BLOCK_WIDTH
        # A block that would stick out is moved back, and computes some values again.
        j = min(j, width - block_width)

        for i in range(0, height, BLOCK_HEIGHT):
            a_corner = pointer(a.ctypes, i * row_stride)
            b_corner = pointer(b.ctypes, j)
            out_corner = pointer(out.ctypes, i * width + j)
            last_row = height - 1 - i
            sizes = (last_row, len(b), row_stride, column_stride, width)
            arguments = (a_corner, b_corner, out_corner, *sizes)
            if block_width == MAX_BLOCK_WIDTH:
                _wide_block(*arguments)
            elif block_width == SIMD_WIDTH:
                _middle_block(*arguments)
            else:
                _narrow_block(*arguments)
        j += block_width


@functools.partial(compiled, replaces=matmul_transposed)
def _blocked_matmul_transposed(a: Matrix, b: Matrix, out: Matrix, spare: Vector) -> None:
    if len(b) < MIN_BLOCK_WIDTH:  # too narrow for a block, so each value is a dot product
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
