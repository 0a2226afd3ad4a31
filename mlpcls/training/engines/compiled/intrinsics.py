"""What Numba has no words for, spelt in LLVM's: blocks of matrices held in registers, shared counters, and views."""

import functools
import sys
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils, codegen
from numba.np import linalg
from numba.np.arrayobj import populate_array
from numpy import ndarray

intrinsic: Any = extending.intrinsic  # callers leave out the first argument, the typing context
SQUARE = 8  # the side of a block that is transposed at once
LANES = 16 if "+avx512f" in codegen.get_host_cpu_features() else 8


class _Matrix:
    """An array in the code that is being generated."""

    def __init__(self, context: Any, builder: Any, kind: Any, value: Any) -> None:
        array = context.make_array(kind)(context, builder, value)
        self.builder = builder
        self.data = array.data
        self.shape = cgutils.unpack_tuple(builder, array.shape)
        self.address = functools.partial(cgutils.get_item_pointer, context, builder, kind, array)

    def load(self, row: Any, column: Any, kind: Any) -> Any:
        return self.builder.load(self.builder.bitcast(self.address([row, column]), kind.as_pointer()), align=4)

    def store(self, row: Any, column: Any, value: Any) -> None:
        self.builder.store(value, self.builder.bitcast(self.address([row, column]), value.type.as_pointer()), align=4)


def _least(builder: Any, one: Any, other: Any) -> Any:
    return builder.select(builder.icmp_signed("<", one, other), one, other)


def product_block(height: int, width: int) -> Any:
    """Makes `f(a, b, out, i, j)`, which sets out[i : i + height, j : j + width] to that part of a·b.

    Rows past the end stand for the last row, which is then worked out more than once.
    """
    floats = ir.VectorType(ir.FloatType(), width)
    first_lane = ir.Constant(ir.VectorType(ir.IntType(32), width), None)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        a, b, out = (_Matrix(context, builder, signature.args[n], args[n]) for n in range(3))
        i, j = args[3:]
        last = builder.sub(out.shape[0], i.type(1))
        rows = [_least(builder, builder.add(i, i.type(offset)), last) for offset in range(height)]
        sums = [cgutils.alloca_once_value(builder, floats(None)) for _ in rows]
        with cgutils.for_range(builder, a.shape[1]) as loop:
            right = b.load(loop.index, j, floats)
            for row, total in zip(rows, sums, strict=True):
                left = a.load(row, loop.index, ir.FloatType())
                left = builder.insert_element(floats(ir.Undefined), left, ir.IntType(32)(0))
                term = builder.fmul(builder.shuffle_vector(left, left, first_lane), right, flags=["contract"])
                builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)
        for row, total in zip(rows, sums, strict=True):
            out.store(row, j, builder.load(total))

    return intrinsic(lambda _, a, b, out, i, j: (types.void(a, b, out, types.intp, types.intp), generate))


@intrinsic
def blas_product(_: Any, a: Any, b: Any, out: Any) -> Any:
    """out = a·b, as in Numba's `np.dot`, but without the checks that make that slow to compile."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        operands = []
        for kind, value in zip(signature.args, args, strict=True):
            operand = _Matrix(context, builder, kind, value)
            operands += [kind, operand.shape, operand.data]
        linalg.call_xxgemm(context, builder, *operands)

    return types.void(a, b, out), generate


@intrinsic
def transpose_block(_: Any, source: Any, rows: Any, out: Any, i: Any, j: Any) -> Any:
    """Sets the square of `out` that starts at [i, j] to that part of source[rows]ᵀ. `rows` may be None, for all."""
    floats = ir.VectorType(ir.FloatType(), SQUARE)
    places = ir.VectorType(ir.IntType(32), SQUARE)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        origin, target = (_Matrix(context, builder, signature.args[n], args[n]) for n in (0, 2))
        i, j = args[3:]
        picked = [builder.add(j, j.type(offset)) for offset in range(SQUARE)]
        if rows != types.none:
            listed = context.make_array(rows)(context, builder, args[1]).data
            picked = [builder.sext(builder.load(builder.gep(listed, [place])), j.type) for place in picked]
        lines = [origin.load(row, i, floats) for row in picked]
        for side in (1, 2, 4):  # in each square of twice that side, the two corners off the diagonal change places
            upper = places([SQUARE + n - side if n & side else n for n in range(SQUARE)])
            lower = places([SQUARE + n if n & side else n + side for n in range(SQUARE)])
            lines = [
                builder.shuffle_vector(lines[n & ~side], lines[n | side], lower if n & side else upper)
                for n in range(SQUARE)
            ]
        for offset, line in enumerate(lines):
            target.store(builder.add(i, i.type(offset)), j, line)

    return types.void(source, rows, out, types.intp, types.intp), generate


@intrinsic
def atomic_add(_: Any, counter: Any, amount: Any) -> Any:
    """Adds to `counter[0]` and returns what it held. All that a thread wrote before is then visible to the others."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = context.make_array(counter)(context, builder, args[0]).data
        return builder.atomic_rmw("add", address, args[1], "seq_cst")

    return types.int64(counter, types.int64), generate


@intrinsic
def atomic_read(_: Any, counter: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load_atomic(context.make_array(counter)(context, builder, args[0]).data, "acquire", 8)

    return types.int64(counter), generate


yield_core = types.ExternalFunction("SwitchToThread" if sys.platform == "win32" else "sched_yield", types.int32())


def matrix(flat: ndarray, start: int, height: int, width: int) -> ndarray:
    return flat[start : start + height * width].reshape((height, width))


def vector(flat: ndarray, start: int, length: int) -> ndarray:
    """Shorter if `flat` ends first."""
    return flat[start : start + length]


@extending.type_callable(matrix)
def _type_of_matrix(_: Any) -> Any:
    return lambda flat, start, height, width: flat.copy(ndim=2)


@extending.type_callable(vector)
def _type_of_vector(_: Any) -> Any:
    return lambda flat, start, length: flat


@extending.lower_builtin(matrix, types.Array, types.Integer, types.Integer, types.Integer)
@extending.lower_builtin(vector, types.Array, types.Integer, types.Integer)
def _generate_view(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Numba's own slices and reshapes allow for every case, and were a third of all that had to be compiled."""
    flat = context.make_array(signature.args[0])(context, builder, args[0])
    start, *shape = args[1:]
    if len(shape) == 1:
        shape = [_least(builder, shape[0], builder.sub(flat.nitems, start))]
    item = context.get_constant(types.intp, signature.return_type.dtype.bitwidth // 8)
    strides = [*(builder.mul(item, width) for width in shape[1:]), item]
    view = context.make_array(signature.return_type)(context, builder)
    populate_array(view, builder.gep(flat.data, [start]), shape, strides, item, meminfo=None)
    return view._getvalue()
