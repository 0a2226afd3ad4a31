"""Makes a thread treat denormal numbers as 0, as `torch.set_flush_denormal` does.

An optimizer's averages decay into that range, where many x86 processors are a hundred times slower.
Other processors are left as they are.
"""

from typing import Any

from llvmlite import ir
from numba import types

from mlpcls.engines.compiled.jit import intrinsic

# Two bits of the floating-point control register, MXCSR: "flush to zero" and "denormals are zero".
FLUSH_BITS = 0x8040

_REGISTER = ir.IntType(32)


@intrinsic
def start_flushing(typing_context: Any) -> Any:
    """`mode = start_flushing()` sets this thread's mode, and returns the one before."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        mode = _exchange(builder, "stmxcsr", _REGISTER(0))
        _exchange(builder, "ldmxcsr", builder.or_(mode, _REGISTER(FLUSH_BITS)))
        return mode

    return types.int32(), generate


@intrinsic
def restore(typing_context: Any, mode: Any) -> Any:
    """`restore(mode)` undoes `start_flushing`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        _exchange(builder, "ldmxcsr", arguments[0])

    return types.void(types.int32), generate


def _exchange(builder: Any, instruction: str, value: Any) -> Any:
    """Put the value in memory, let the instruction load or store the register, and read it."""
    if not builder.module.triple.startswith("x86_64"):
        return value
    memory = builder.alloca(_REGISTER)
    builder.store(value, memory)
    address = builder.bitcast(memory, ir.IntType(8).as_pointer())
    function_type = ir.FunctionType(ir.VoidType(), [address.type])
    function = builder.module.declare_intrinsic(f"llvm.x86.sse.{instruction}", fnty=function_type)
    builder.call(function, [address])
    return builder.load(memory)
