"""What Numba has no words for, spelt in LLVM's: a block of a product held in registers, and shared counters."""

import sys
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils, codegen

intrinsic: Any = extending.intrinsic  # callers leave out the first argument, the typing context
BLOCK_HEIGHT = 6  # by two vectors: twelve sums, which leaves four of AVX2's sixteen registers for the operands
LANES = 16 if "+avx512f" in codegen.get_host_cpu_features() else 8


def product_block(width: int) -> Any:
    """Makes `f(a, b, out, i, j)`, which sets out[i : i + BLOCK_HEIGHT, j : j + width] to that part of a·b."""
    vector = ir.VectorType(ir.FloatType(), width)
    first_lane = ir.Constant(ir.VectorType(ir.IntType(32), width), None)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        a, b, out = (context.make_array(signature.args[n])(context, builder, args[n]) for n in range(3))
        i, j = args[3:]

        def address(which: int, row: Any, column: Any, kind: Any) -> Any:
            array = (a, b, out)[which]
            pointer = cgutils.get_item_pointer(context, builder, signature.args[which], array, [row, column])
            return builder.bitcast(pointer, kind.as_pointer())

        rows = [builder.add(i, i.type(offset)) for offset in range(BLOCK_HEIGHT)]
        sums = [cgutils.alloca_once_value(builder, vector(None)) for _ in rows]
        with cgutils.for_range(builder, builder.extract_value(a.shape, 1)) as loop:
            right = builder.load(address(1, loop.index, j, vector), align=4)
            for row, total in zip(rows, sums, strict=True):
                left = builder.load(address(0, row, loop.index, ir.FloatType()))
                left = builder.insert_element(vector(ir.Undefined), left, ir.IntType(32)(0))
                term = builder.fmul(builder.shuffle_vector(left, left, first_lane), right, flags=["contract"])
                builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)
        for row, total in zip(rows, sums, strict=True):
            builder.store(builder.load(total), address(2, row, j, vector), align=4)

    return intrinsic(lambda _, a, b, out, i, j: (types.void(a, b, out, types.intp, types.intp), generate))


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
