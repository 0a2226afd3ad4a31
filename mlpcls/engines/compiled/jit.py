"""How the engine's plain Python functions become machine code, through Numba's public API.

Numba would copy each function into its callers and optimize it again there. That takes several
times as long, and a first run could call another copy than later runs do, which rounds differently.
So each function is compiled once, for its annotated types, and is called by name, as in C.
"""

import functools
import hashlib
import logging
import pickle
import typing
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numba
import numpy as np
from llvmlite import binding, ir
from numba import extending, types
from numpy import ndarray

from mlpcls.data.categories import MAX_ONE_HOT
from mlpcls.engines.constants import LEAK, SELU_ALPHA, SELU_SCALE
from mlpcls.model.architecture import D_LOOKUP, D_PERIODIC
from mlpcls.training.update_settings import N_ITERATIONS, NEWTON_SCHULZ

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
    # These leave out "no NaN" and "no infinity", since a diverging run must show.
    "fastmath": {"contract", "reassoc", "arcp", "nsz"},
    # Nothing is allocated, so references need no counting. `register_jitable` documents this.
    "_nrt": False,
}

# A function that is written in LLVM's IR. Callers leave out its first argument, the typing context.
intrinsic: Any = extending.intrinsic

# A function that is copied into its callers: so that a loop around it can be vectorized, or to
# spare the copying of large arguments.
inlined: Any = extending.register_jitable(forceinline=True, **OPTIONS)

_functions: list[Any] = []  # all that are `compiled`, in the order of their definition
_machine_code: dict[str, Any] = {}  # by symbol. Numba would free code that nothing refers to.


def compiled(function: Any, replaces: Any = None) -> Any:
    """Let compiled code that is defined later call the function. Python still calls plain Python.

    With `replaces`, compiled code runs `function` wherever it calls that other function.
    """
    signature = _signature(function)
    symbol = _symbol(function)
    called = replaces or function

    @extending.type_callable(called)
    def type_call(typing_context: Any) -> Any:
        @functools.wraps(function)  # Numba reads the names of the arguments
        def signature_for(*argument_types: Any) -> Any:
            return signature

        return signature_for

    @extending.lower_builtin(called, *signature.args)
    def generate_call(context: Any, builder: Any, call_signature: Any, arguments: Any) -> Any:
        assert symbol in _machine_code, f"{function.__name__} must be defined before its callers"
        declaration = builder.module.globals.get(symbol)
        if declaration is None:
            return_type = context.get_value_type(signature.return_type)
            function_type = ir.FunctionType(return_type, [each.type for each in arguments])
            declaration = ir.Function(builder.module, function_type, symbol)
        return builder.call(declaration, arguments)

    _functions.append(function)
    return function


class Loaded(NamedTuple):
    entry_point: Callable[..., None]
    cache_folder: Path | None  # where Numba keeps the machine code, if it can write anywhere


def load(entry_point: Any) -> Loaded:
    """Load or compile every `compiled` function, and then return the one that Python calls."""
    for function in _functions:
        code = _compile(numba.cfunc, function)
        if function is _functions[0] and not code.cache_hits:
            log.info(
                "Compiling the backprop engine. This happens once, and takes about 10 seconds."
            )
        _machine_code[_symbol(function)] = code
        binding.add_symbol(_symbol(function), code.address)

    dispatcher = _compile(functools.partial(numba.njit, nogil=True), entry_point)
    # Calling the overload directly spares each call the time to find its arguments' types.
    overload = dispatcher.get_overload(dispatcher.signatures[0])
    cache_path = dispatcher.stats.cache_path
    return Loaded(overload, Path(cache_path) if cache_path else None)


def _compile(decorator: Any, function: Any) -> Any:
    """Apply one of Numba's decorators for the annotated types, with a cache if one can be had."""
    signature = _signature(function)
    # The name goes into the cached file's, since Numba notices edits to a function's own file only.
    function.__qualname__ = f"{function.__name__}_{_hash_of_sources()}"
    try:
        return decorator(signature, cache=True, **OPTIONS)(function)
    except (EOFError, pickle.UnpicklingError):
        # The cache was cut short, by a full disk or a killed process. Recompiling empties it.
        numba.njit(cache=True)(function).recompile()
        return decorator(signature, cache=True, **OPTIONS)(function)
    except (RuntimeError, OSError):
        # Neither the package nor the user's cache folder is writable.
        return decorator(signature, **OPTIONS)(function)


@functools.cache
def _hash_of_sources() -> str:
    """Return a hash of this folder's code, and of the constants that it imports."""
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
    """Return the name by which machine code calls the function."""
    return f"{function.__module__}.{function.__name__}"


def _signature(function: Any) -> Any:
    """Return the Numba signature that the function's annotations describe."""
    examples = [_example(annotation) for annotation in function.__annotations__.values()]
    *argument_types, return_type = [numba.typeof(example) for example in examples]
    return return_type(*argument_types)


def _example(annotation: Any) -> Any:
    """Return a value of the annotated type."""
    if annotation is None:
        return None
    if typing.get_origin(annotation) is Annotated:
        return typing.get_args(annotation)[1]
    if typing.get_origin(annotation) is tuple:
        return tuple(_example(item) for item in typing.get_args(annotation))
    if hasattr(annotation, "_fields"):  # a NamedTuple
        fields = [_example(field) for field in annotation.__annotations__.values()]
        return annotation(*fields)
    return annotation()


# ---- Views of a flat array
# Numba's own slices and reshapes allow for every case, which is slow to compile and to run.

# Numba lets a function return an array only if it counts references.
_inlined_view: Any = extending.register_jitable(forceinline=True, _nrt=True)


@intrinsic
def pointer(typing_context: Any, data: Any, offset: Any) -> Any:
    """`pointer(array.ctypes, i)` is the address of the array's i-th value."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, index = arguments
        return builder.gep(address, [index])

    pointer_type = types.CPointer(data.dtype)
    return pointer_type(pointer_type, types.intp), generate


@_inlined_view
def matrix(array: ndarray, start: int, height: int, width: int) -> ndarray:
    """Return `array.ravel()[start : start + height * width].reshape(height, width)`."""
    return numba.carray(pointer(array.ctypes, start), (height, width))


@_inlined_view
def vector(flat: ndarray, start: int, length: int) -> ndarray:
    """Return `flat[start : start + length]`, which is shorter if `flat` ends first."""
    return numba.carray(pointer(flat.ctypes, start), min(length, len(flat) - start))
