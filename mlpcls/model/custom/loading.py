"""Imports the user's code that `--model` names, and reports errors that are raised inside it."""

import contextlib
import functools
import re
import runpy
import sys
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mlpcls.errors import InputError, is_out_of_memory
from mlpcls.messages import brief, suggest

Builder = Callable[..., Any]  # a class or a function that makes an nn.Module

PACKAGE_FOLDER = re.escape(str(Path(__file__).parents[2]))
LIBRARY_FILE = re.compile(rf"-packages|contextlib\.py$|runpy|^{PACKAGE_FOLDER}[/\\]")


@dataclass(frozen=True)
class OwnFunctions:
    """What a Python caller passed in place of the config's loss and optimizer."""

    loss_fn: Callable[..., Any] | None = None
    optimizer: Callable[..., Any] | None = None

    @property
    def names(self) -> dict[str, str]:
        """The name of each function that was passed, by its keyword."""
        names = {}
        for keyword, function in vars(self).items():
            if function is not None:
                names[keyword] = getattr(function, "__name__", type(function).__name__)
        return names


def builder_name(builder: Builder) -> str:
    """`net.py:Net` for what `--model` named, and otherwise the name of the class or function."""
    return getattr(builder, "named_as", None) or getattr(builder, "__name__", "Net")


def missing_module(name: str) -> InputError:
    """The error for a stored run whose module has not been named again."""
    reference = name if ":" in name else f"FILE.py:{name}"
    class_name = name.rpartition(":")[2]
    return InputError(
        "This run was trained with a module of your own, and mlpcls never imports code that a run "
        f"names. Pass --model {reference} (in Python, model={class_name})."
    )


def import_builder(reference: Builder | str | None) -> Builder | None:
    """The class or function that `--model FILE.py:NAME` names. A Python caller may pass it itself."""
    if not isinstance(reference, str):
        _refuse_instance(reference)
        return reference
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
    if not callable(defined.get(name)):
        names = [
            key for key, value in defined.items() if getattr(value, "__module__", "") == module_name
        ]
        raise InputError(
            f"--model: {file} has no class or function {name}.{suggest(name, names)} "
            f"It has: {brief(names)}."
        )
    _refuse_instance(defined[name])
    return _named_builder(defined[name], path, name)


def _named_builder(builder: Builder, path: Path, name: str) -> Builder:
    """The builder under the name `FILE.py:NAME`. It can import the files beside it when called."""

    @functools.wraps(builder, updated=())
    def build(*arguments: Any, **keywords: Any) -> Any:
        with _importable(path.parent):
            return builder(*arguments, **keywords)

    vars(build)["named_as"] = f"{path.name}:{name}"
    return build


def _refuse_instance(model: object) -> None:
    if hasattr(model, "state_dict") and not isinstance(model, type):
        raise InputError(
            "The model is a module that is already made. Give the class itself, or a function "
            "that makes the module, since each member is built afresh."
        )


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
    """Turns an error in the block into an InputError that shows the user's part of the traceback."""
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
