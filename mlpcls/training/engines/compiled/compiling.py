"""How the `backprop` engine's plain Python functions become machine code.

Left to itself, Numba optimizes each function and makes machine code of it, and does both again within every caller.
Here the functions are only translated into LLVM's language, and the entry point optimizes them all together, once.
That is much quicker, and it leaves one copy of each function, so a first run adds its numbers as later ones do.
"""

import functools
import gc
import hashlib
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba
from llvmlite.binding import Linkage
from numba import extending, types
from numba.core import codegen, compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.typing import templates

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
        translated = functools.cache(lambda argument_types: _translate(fast, argument_types, **options))

        class Typing(templates.AbstractTemplate):
            key = plain

            def generic(self, argument_types: Any, keywords: Any) -> Any:
                return translated(tuple(map(types.unliteral, argument_types))).signature

        def generate_call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            callee = translated(signature.args)
            context.add_linking_libs([callee.library])
            return context.call_internal(builder, callee.fndesc, signature, arguments)

        templates.infer_global(plain, types.Function(Typing))
        extending.lower_builtin(plain, types.VarArg(types.Any))(generate_call)
        return fast

    return register


def compiled(function: Any) -> Any:
    """Lets compiled code call the function. It stays plain Python, so anyone can call it and step through it.

    An array that it writes to must not overlap its other arguments, since its loops don't check for that.
    """
    return compiled_as(function)(function)


def teamwork(function: Any) -> Any:
    """The same, for a function whose arrays may overlap, and may be written to by other threads while it runs."""
    return compiled_as(function, shares_memory=True)(function)


def inlined(function: Any) -> Any:
    """The same, pasted into its caller, so that a loop around it can work on several values at once."""
    return compiled_as(function, forceinline=True)(function)


view: Any = numba.njit(inline="always")  # without reference counts a function can't return a view, so it is pasted in


def _translate(function: Any, argument_types: Any, shares_memory: bool = False, **options: Any) -> Any:
    flags: Any = compiler.Flags()
    cpu_target.options.parse_as_flags(flags, OPTIONS | options | {"nopython": True, "no_cpython_wrapper": True})
    flags.no_compile = True
    flags.noalias = not shares_memory
    context = cpu_target.target_context
    library = _Translation(context.codegen(), function.__qualname__)
    return compiler.compile_extra(
        cpu_target.typing_context, context, function, argument_types, None, flags, {}, library
    )


class _Translation(codegen.JITCodeLibrary):
    """One function in LLVM's language, and a list of those that it calls."""

    def _optimize_functions(self, module: Any) -> None:
        """Only keeps them apart: pasted into one huge function they would take longer to compile, and run no faster."""
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not function.is_declaration and b"alwaysinline" not in b" ".join(function.attributes):
                function.add_function_attribute("noinline")

    def finalize(self) -> None:
        self._finalized = True


class _Program(codegen.JITCodeLibrary):
    """An entry point with all that it calls, which becomes machine code."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def finalize(self) -> None:
        called = self._linking_libraries
        for library in called:  # the list grows on the way
            if isinstance(library, _Translation):
                called += [each for each in library._linking_libraries if each not in called]
        super().finalize()

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage == Linkage.linkonce_odr:  # or a call might reach a copy that Numba made earlier
                function.linkage = Linkage.internal
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


class _ProgramCompiler(compiler.Compiler):
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _Program(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        was_collecting = gc.isenabled()
        gc.disable()  # the compiler makes millions of objects, and looking through them costs a tenth of its time
        try:
            return super().compile_extra(function)
        finally:
            if was_collecting:
                gc.enable()


def entry_point(function: Any) -> Any:
    """What Python calls to run compiled code. The machine code is cached on disk."""
    # Numba's cache notices edits to the function's own file only, so all the sources go into the cache's name.
    here = Path(__file__).parent
    sources = [*sorted(here.glob("*.py")), here.parent / "__init__.py", here.parents[2] / "model" / "architecture.py"]
    function.__qualname__ += hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]
    try:
        return numba.njit(cache=True, nogil=True, pipeline_class=_ProgramCompiler, **OPTIONS)(function)
    except RuntimeError:  # neither the package nor the user's cache folder is writable
        return numba.njit(nogil=True, pipeline_class=_ProgramCompiler, **OPTIONS)(function)


def machine_code(entry: Any, *arguments: Any) -> Callable[..., None]:
    """An entry point for arguments of just these types, which spares each call the time to find them out.

    If its cache was cut short, by a full disk or a killed process, it is compiled afresh.
    """
    argument_types = tuple(map(numba.typeof, arguments))
    with global_compiler_lock:  # of several threads, only the first may find the damage
        try:
            return entry.compile(argument_types)
        except (EOFError, pickle.UnpicklingError):
            entry.recompile()  # forgets the cache
            return entry.compile(argument_types)
