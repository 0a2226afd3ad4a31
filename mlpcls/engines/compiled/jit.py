"""How the engine's plain Python functions become machine code, through Numba's public API.

Numba would copy each function into its callers and optimize it again there. That takes several times as long, and a
first run could call another copy than later runs do, which rounds differently. So each function is compiled once, for
its annotated types, and is called by name, as in C.
"""

import functools
import hashlib
import logging
import pickle
import typing
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import numba
import numpy as np
from llvmlite import binding, ir
from numba import extending, types
from numpy import ndarray

from mlpcls.data.categories import MAX_ONE_HOT
from mlpcls.engines.constants import LEAK, SELU_ALPHA, SELU_SCALE
from mlpcls.model.architecture import D_LOOKUP, D_PERIODIC
from mlpcls.training.muon import N_ITERATIONS, NEWTON_SCHULZ

log = logging.getLogger(__name__)

# Each array type holds an example, from which Numba reads its dtype, dimensions and memory layout.
Vector = Annotated[ndarray, np.empty(2, np.float32)]
Matrix = Annotated[ndarray, np.empty((2, 2), np.float32)]
MatrixOrTranspose = Annotated[ndarray, np.empty((2, 4), np.float32)[:, ::2]]
Matrices = Annotated[ndarray, np.empty((2, 2, 2), np.float32)]
Indices = Annotated[ndarray, np.empty(2, np.int32)]
IndexMatrix = Annotated[ndarray, np.empty((2, 2), np.int32)]
Integers = Annotated[ndarray, np.empty(2, np.int64)]
IntegerMatrix = Annotated[ndarray, np.empty((2, 2), np.int64)]
DoubleMatrix = Annotated[ndarray, np.empty((2, 2), np.float64)]

OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {
        "contract",
        "reassoc",
        "arcp",
        "nsz",
    },  # not "no NaN" or "no infinity": a diverging run must show
    "_nrt": False,  # nothing is allocated, so references need no counting. `register_jitable` documents this option.
}

intrinsic: Any = extending.intrinsic  # callers leave out the first argument, the typing context
# Pasted into its caller: so that a loop around it can be vectorized, or to spare the copying of large arguments.
inlined: Any = extending.register_jitable(forceinline=True, **OPTIONS)
_functions: list[Any] = []
_machine_code: dict[str, Any] = {}


def compiled(function: Any, replaces: Any = None) -> Any:
    """Lets compiled code that is defined later call the function. Python callers still get plain Python."""
    signature = _signature(function)
    symbol = _symbol(function)

    def generate_call(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        assert symbol in _machine_code, f"{function.__name__} must be defined before its callers"
        kind = ir.FunctionType(
            context.get_value_type(signature.return_type), [each.type for each in arguments]
        )
        return builder.call(
            builder.module.globals.get(symbol) or ir.Function(builder.module, kind, symbol),
            arguments,
        )

    extending.type_callable(replaces or function)(
        lambda _: functools.wraps(function)(lambda *_: signature)
    )
    extending.lower_builtin(replaces or function, *signature.args)(generate_call)
    _functions.append(function)
    return function


def load(entry_point: Any) -> Callable[..., None]:
    """Loads or compiles every `compiled` function, and then the one that Python calls."""
    for function in _functions:
        code = _compile(numba.cfunc, function)
        if function is _functions[0] and not code.cache_hits:
            log.info(
                "Compiling the backprop engine. This happens once, and takes about 10 seconds."
            )
        _machine_code[_symbol(function)] = code
        binding.add_symbol(_symbol(function), code.address)
    dispatcher = _compile(functools.partial(numba.njit, nogil=True), entry_point)
    return dispatcher.get_overload(
        dispatcher.signatures[0]
    )  # spares each call the time to find its arguments' types


def _compile(decorator: Any, function: Any) -> Any:
    signature = _signature(function)
    function.__qualname__ = f"{function.__name__}_{_hash_of_sources()}"
    try:
        return decorator(signature, cache=True, **OPTIONS)(function)
    except (
        EOFError,
        pickle.UnpicklingError,
    ):  # the cache was cut short, by a full disk or a killed process
        numba.njit(cache=True)(function).recompile()  # empties it
        return decorator(signature, cache=True, **OPTIONS)(function)
    except (RuntimeError, OSError):  # neither the package nor the user's cache folder is writable
        return decorator(signature, **OPTIONS)(function)


@functools.cache
def _hash_of_sources() -> str:
    """Goes into each cached file's name, since Numba notices edits to a function's own file only."""
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parent.glob("*.py")):
        digest.update(path.read_bytes())
    imported_constants = (
        (MAX_ONE_HOT, D_LOOKUP, D_PERIODIC),
        (LEAK, SELU_ALPHA, SELU_SCALE),
        (N_ITERATIONS, NEWTON_SCHULZ),
    )
    digest.update(repr(imported_constants).encode())
    return digest.hexdigest()[:12]


def _symbol(function: Any) -> str:
    return f"{function.__module__}.{function.__name__}"


def _signature(function: Any) -> Any:
    *arguments, result = (
        numba.typeof(_example(each)) for each in function.__annotations__.values()
    )
    return result(*arguments)


def _example(annotation: Any) -> Any:
    """A value of the annotated type."""
    if typing.get_origin(annotation) is Annotated:
        return typing.get_args(annotation)[1]
    if typing.get_origin(annotation) is tuple:
        return tuple(map(_example, typing.get_args(annotation)))
    if hasattr(annotation, "_fields"):  # a NamedTuple
        return annotation(*map(_example, annotation.__annotations__.values()))
    return None if annotation is None else annotation()


# ---- Views of a flat array. Numba's own slices and reshapes allow for every case, which is slow to compile and to run.

_view: Any = extending.register_jitable(
    forceinline=True, _nrt=True
)  # only then may a function return an array


@intrinsic
def pointer(_: Any, data: Any, offset: Any) -> Any:
    """`pointer(array.ctypes, i)` is the address of the array's i-th value."""
    kind = types.CPointer(data.dtype)
    return kind(kind, types.intp), lambda context, builder, signature, args: builder.gep(
        args[0], [args[1]]
    )


@_view
def matrix(flat: ndarray, start: int, height: int, width: int) -> ndarray:
    return numba.carray(pointer(flat.ctypes, start), (height, width))


@_view
def vector(flat: ndarray, start: int, length: int) -> ndarray:
    """Shorter if `flat` ends first."""
    return numba.carray(pointer(flat.ctypes, start), min(length, len(flat) - start))
