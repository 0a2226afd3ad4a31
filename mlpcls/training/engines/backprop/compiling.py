"""How the `backprop` engine's plain Python functions become machine code."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba import extending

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
        extending.overload(plain, jit_options=OPTIONS | options, strict=False)(lambda *types: fast)
        return fast

    return register


def compiled(function: Any) -> Any:
    """Lets compiled code call the function. It stays plain Python, so anyone can call it and step through it."""
    return compiled_as(function)(function)


def inlined(function: Any) -> Any:
    """The same, pasted into its caller, so that a loop around it can work on several values at once."""
    return compiled_as(function, forceinline=True)(function)


view: Any = numba.njit(inline="always")  # without reference counts a function can't return a view, so it is pasted in


def entry_point(function: Any) -> Any:
    """What Python calls to run compiled code. The machine code is cached on disk."""
    # Numba's cache notices edits to the function's own file only, so all the sources go into the cache's name.
    here = Path(__file__).parent
    sources = [*sorted(here.glob("*.py")), here.parent / "__init__.py", here.parents[2] / "model" / "shape.py"]
    function.__qualname__ += hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]
    try:
        return numba.njit(cache=True, nogil=True, **OPTIONS)(function)
    except RuntimeError:  # neither the package nor the user's cache folder is writable
        return numba.njit(nogil=True, **OPTIONS)(function)
