"""How the `backprop` engine's plain Python functions become machine code."""

import hashlib
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba
from llvmlite.binding import Linkage
from numba import extending
from numba.core import codegen, compiler
from numba.core.compiler_lock import global_compiler_lock

Function = TypeVar("Function", bound=Callable[..., Any])

OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"contract", "reassoc", "arcp", "nsz"},  # not "no NaN" or "no infinity": a diverging run must show
    "_nrt": False,  # nothing is allocated, so no array's references need counting
    "no_cfunc_wrapper": True,
}


def compiled_as(plain: Callable[..., Any], **options: Any) -> Callable[[Function], Function]:
    """Compiled code that calls `plain` gets the decorated function instead. Python code still gets `plain`."""

    def register(fast: Function) -> Function:
        overload: Any = extending.overload
        overload(plain, jit_options=OPTIONS | options, strict=False)(lambda *types: fast)
        return fast

    return register


def compiled(function: Any) -> Any:
    """Lets compiled code call the function. It stays plain Python, so anyone can call it and step through it."""
    return compiled_as(function)(function)


def inlined(function: Any) -> Any:
    """The same, pasted into its caller, so that a loop around it can work on several values at once."""
    return compiled_as(function, forceinline=True)(function)


view: Any = numba.njit(inline="always")  # without reference counts a function can't return a view, so it is pasted in


class _SealedLibrary(codegen.JITCodeLibrary):
    """Machine code that calls only its own copies of the functions that it took in.

    Numba compiles each function alone, and again within its caller. Fresh code would call the first copy, and code
    from the cache the second. The two add numbers in different orders, so a first run could never be repeated.
    """

    def _optimize_final_module(self) -> None:
        super()._optimize_final_module()
        for function in self._final_module.functions:
            if function.linkage == Linkage.linkonce_odr:
                function.linkage = Linkage.internal


class _SealingCompiler(compiler.Compiler):
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _SealedLibrary(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


def entry_point(function: Any) -> Any:
    """What Python calls to run compiled code. The machine code is cached on disk."""
    # Numba's cache notices edits to the function's own file only, so all the sources go into the cache's name.
    here = Path(__file__).parent
    sources = [*sorted(here.glob("*.py")), here.parent / "__init__.py", here.parents[2] / "model" / "shape.py"]
    function.__qualname__ += hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]
    try:
        return numba.njit(cache=True, nogil=True, pipeline_class=_SealingCompiler, **OPTIONS)(function)
    except RuntimeError:  # neither the package nor the user's cache folder is writable
        return numba.njit(nogil=True, pipeline_class=_SealingCompiler, **OPTIONS)(function)


def call(entry: Any, *arguments: Any) -> None:
    """Call an entry point. If its cache was cut short, by a full disk or a killed process, compile it afresh."""
    if not entry.signatures:
        types = tuple(map(numba.typeof, arguments))
        with global_compiler_lock:  # of several threads, only the first may find the damage
            try:
                entry.compile(types)
            except (EOFError, pickle.UnpicklingError):
                entry.recompile()  # forgets the cache
                entry.compile(types)
    entry(*arguments)
