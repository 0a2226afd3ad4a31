"""A user's own `nn.Module` in the place of ours. Its code runs only where the user names it: no file ever does."""

import contextlib
import importlib.util
import sys
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mlpcls.errors import InputError, brief, is_out_of_memory, suggest
from mlpcls.model.architecture import Architecture, Array

Builder = Callable[[int, int], Any]  # from the numbers of inputs and outputs to an nn.Module


@dataclass(frozen=True)
class CustomArchitecture(Architecture):
    """The layout of a user's module, whose parameters keep their own names."""

    learnt: tuple[tuple[str, tuple[int, ...]], ...] = ()  # the parameters that train, with their sizes
    carried: tuple[tuple[str, tuple[int, ...]], ...] = ()  # buffers and frozen parameters
    builder: Builder | None = field(default=None, compare=False)

    @property
    def widths(self) -> tuple[int, ...]:
        """The module gets the numbers, then every category one-hot, then a count for each token of text."""
        return (self.n_numbers + sum(self.levels) + self.n_tokens, self.n_outputs)

    @property
    def flops_per_row(self) -> int:
        return 6 * self.n_parameters

    @property
    def values_per_row(self) -> int:
        return sum(self.widths) + 2 * sum(size[0] for _, size in self.learnt if len(size) > 1)

    def parameters(self) -> dict[str, tuple[int, ...]]:
        return dict(self.learnt + self.carried)

    @property
    def frozen(self) -> tuple[str, ...]:
        return tuple(name for name, _ in self.carried)

    def describe(self) -> str:
        return f"{self.name}({self.widths[0]}, {self.n_outputs})"

    def module_path(self, name: str) -> str:
        return f"module.{name}"

    def module_tensors(self, weights: Array) -> dict[str, Array]:
        return {self.module_path(name): view for name, view in self.unpack(weights).items()}


def missing_module(name: str) -> InputError:
    reference = name if ":" in name else f"FILE.py:{name}"
    return InputError(
        f"This run was trained with a module of your own, and mlpcls never imports code that a run names. "
        f"Pass --model {reference} (in Python, model={name.rpartition(':')[2]})."
    )


@dataclass(frozen=True)
class _Named:
    builder: Builder
    named_as: str

    def __call__(self, n_inputs: int, n_outputs: int) -> Any:
        return self.builder(n_inputs, n_outputs)


def import_builder(reference: str | None) -> Builder | None:
    """What `--model FILE.py:NAME` names."""
    if reference is None:
        return None
    file, _, name = reference.rpartition(":")
    if not file.endswith(".py") or not name.isidentifier():
        raise InputError(f"--model takes a Python file and a name in it, as in net.py:Net, not {reference!r}.")
    path = Path(file).expanduser().resolve()
    if not path.is_file():
        raise InputError(f"--model {reference}: there is no file {file}. `mlpcls init net` writes one to start from.")
    defined = _run_file(path)
    if not callable(defined.get(name)):
        own = [key for key, value in defined.items() if getattr(value, "__module__", "") == defined["__name__"]]
        raise InputError(f"--model: {file} has no class or function {name}.{suggest(name, own)} It has: {brief(own)}.")
    return _Named(defined[name], f"{path.name}:{name}")


def _run_file(path: Path) -> dict[str, Any]:
    spec = importlib.util.spec_from_file_location(f"own_{path.stem}", path)
    assert spec is not None and spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    sys.path.append(str(path.parent))  # for the files beside it
    sys.modules[spec.name] = module  # dataclasses look their module up here
    try:
        with users_code():
            exec(compile(path.read_bytes(), path, "exec"), vars(module))  # no .pyc, which a quick edit could outrun
    finally:
        del sys.modules[spec.name]  # so that Dask sends its classes whole, and not by a name that workers lack
    return vars(module)


class OwnCodeError(InputError):
    """An error inside the user's code, with their part of its traceback."""


@contextlib.contextmanager
def users_code() -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        if is_out_of_memory(error):
            raise
        report = traceback.TracebackException.from_exception(error)
        theirs = [frame for frame in report.stack if not _is_a_librarys(frame.filename)]
        lines = [*traceback.format_list(theirs), *report.format_exception_only()]
        raise OwnCodeError("Your module raised an error:\n" + "".join(lines).rstrip()) from error


def _is_a_librarys(filename: str) -> bool:
    path = Path(filename)
    is_ours = path.is_relative_to(Path(__file__).parents[1])
    return is_ours or path.name == "contextlib.py" or bool({"site-packages", "dist-packages"} & set(path.parts))
