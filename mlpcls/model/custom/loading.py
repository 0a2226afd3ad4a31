"""Imports the user's code that `--model` names, and reports errors that are raised inside it."""

import contextlib
import copy
import functools
import re
import runpy
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mlpcls.errors import InputError, is_out_of_memory
from mlpcls.messages import brief, suggest

Builder = Callable[..., Any]  # a class or a function that makes a model

PACKAGE_FOLDER = re.escape(str(Path(__file__).parents[2]))
LIBRARY_FILE = re.compile(rf"-packages|contextlib\.py$|runpy|^{PACKAGE_FOLDER}[/\\]")


@dataclass(frozen=True)
class ReadyMade:
    """The builder for a model that the user has already made."""

    model: Any
    named_as: str

    def __call__(self, *sizes: Any, **arguments: Any) -> Any:
        """A model that mlpcls may give other weights, while the user's keeps its own."""
        if hasattr(self.model, "state_dict"):
            return _copy_module(self.model)
        return self.model  # its weights are only lent to one that is written by hand


def builder_name(builder: Builder) -> str:
    """`net.py:Net` for what `--model` named, and otherwise the name of the class or function."""
    return getattr(builder, "named_as", None) or getattr(builder, "__name__", "Net")


def missing_module(name: str, is_ready_made: bool = False) -> InputError:
    """The error for a stored run whose module has not been named again."""
    reference = name if ":" in name else f"FILE.py:{name}"
    in_python = f"model={name.rpartition(':')[2]}"
    if is_ready_made:
        in_python = "pass the object that trained, or one like it, as model"
    return InputError(
        "This run was trained with a module of your own, and mlpcls never imports code that a run "
        f"names. Pass --model {reference} (in Python, {in_python})."
    )


def import_builder(reference: Any) -> Builder | None:
    """The builder of what `--model FILE.py:NAME` names, or of what a Python caller passed."""
    if isinstance(reference, str):
        return _import_from_file(reference)
    if _is_model(reference):
        return ReadyMade(reference, type(reference).__name__)
    if reference is not None and not callable(reference):
        raise InputError(
            "model must be an nn.Module, an object with forward and backward, or a class or "
            f"function that makes one. It is a {type(reference).__name__}. For a list of layers "
            "written by hand, pass mlpcls.ByHand(*layers)."
        )
    return reference


def _import_from_file(reference: str) -> Builder:
    file, _, name = reference.rpartition(":")
    if not file.endswith(".py") or not name.isidentifier():
        raise InputError(
            f"--model takes a Python file and a name in it, as in net.py:Net, not {reference!r}."
        )
    path = Path(file).expanduser().resolve()
    if not path.is_file():
        raise InputError(
            f"--model {reference}: there is no file {file}. "
            "`mlpcls init net` writes one to start from."
        )
    # Unlike an import, this leaves no module behind, so Dask sends the classes whole.
    module_name = f"own_{path.stem}"
    with _importable(path.parent), users_code():
        defined = runpy.run_path(str(path), run_name=module_name)
    if _is_model(defined.get(name)):
        return ReadyMade(defined[name], f"{path.name}:{name}")
    if not callable(defined.get(name)):
        names = [
            key
            for key, value in defined.items()
            if _is_model(value) or getattr(value, "__module__", "") == module_name
        ]
        raise InputError(
            f"--model: {file} has no model, class or function {name}.{suggest(name, names)} "
            f"It has: {brief(names)}."
        )
    return _named_builder(defined[name], path, name)


def _named_builder(builder: Builder, path: Path, name: str) -> Builder:
    """The builder under the name `FILE.py:NAME`. It can import the files beside it when called."""

    @functools.wraps(builder, updated=())
    def build(*arguments: Any, **keywords: Any) -> Any:
        with _importable(path.parent):
            return builder(*arguments, **keywords)

    vars(build)["named_as"] = f"{path.name}:{name}"
    return build


def _is_model(value: object) -> bool:
    """Whether a value is a model itself, and not a class or a function that makes one."""
    return hasattr(value, "forward") and not isinstance(value, type)


def _copy_module(module: Any) -> Any:
    """A deep copy without gradients, also of a module that keeps activations of its last pass."""
    memo = {}  # deepcopy uses these in place of the tensors that autograd made, which it refuses
    for layer in module.modules():
        for attribute in vars(layer).values():
            for value in _items_of(attribute):
                if getattr(value, "grad_fn", None) is not None:
                    memo[id(value)] = value.detach()
    duplicate = copy.deepcopy(module, memo)
    duplicate.zero_grad()
    return duplicate


def _items_of(value: Any) -> Iterable[Any]:
    """The values in a dict, a list or a tuple. Anything else is its own only item."""
    if isinstance(value, dict):
        return value.values()
    if isinstance(value, list | tuple):
        return value
    return [value]


@contextlib.contextmanager
def _importable(folder: Path) -> Iterator[None]:
    """Lets the block import the files in a folder."""
    sys.path.append(str(folder))
    try:
        yield
    finally:
        sys.path.remove(str(folder))


@contextlib.contextmanager
def users_code() -> Iterator[None]:
    """Turns an error in the block into an InputError with the user's part of the traceback."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        if is_out_of_memory(error):
            raise
        report = traceback.TracebackException.from_exception(error)
        frames = [frame for frame in report.stack if not LIBRARY_FILE.search(frame.filename)]
        lines = [*traceback.format_list(frames), *report.format_exception_only()]
        raise InputError("Your code raised an error:\n" + "".join(lines).rstrip()) from error
