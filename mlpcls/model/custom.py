"""A user's own `nn.Module` in the place of ours. Its code runs only where the user names it: no file ever does."""

import contextlib
import functools
import inspect
import re
import runpy
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

from mlpcls.config.schema import NETWORK_KEYS, Config
from mlpcls.errors import InputError, is_out_of_memory
from mlpcls.messages import brief, suggest
from mlpcls.model.architecture import Architecture, Array

Builder = Callable[..., Any]  # a class or a function that makes an nn.Module
LIBRARY_CODE = re.compile(
    rf"-packages|contextlib\.py$|runpy|^{re.escape(str(Path(__file__).parents[1]))}[/\\]"
)
OUTPUTS_NAME = re.compile(
    r"(?i)(n|num|d|dim)?_?(out|outputs?|class|classes|labels)(_?(size|dim|features|units|channels|neurons|num))?"
)


@dataclass(frozen=True)
class CustomArchitecture(Architecture):
    """The layout of a user's module, whose parameters keep their own names."""

    learnt: tuple[
        tuple[str, tuple[int, ...]], ...
    ] = ()  # the parameters that train, with their sizes
    carried: tuple[tuple[str, tuple[int, ...]], ...] = ()  # buffers and frozen parameters
    builder: Builder | None = field(default=None, compare=False)
    arguments: tuple[tuple[str, Any], ...] | None = (
        None  # after the number of inputs. None: only that of the outputs.
    )
    layers: str = ""  # a summary, to tell modules apart
    fingerprint: tuple[
        float, ...
    ] = ()  # its outputs for fixed weights and rows, which an edit of its code changes
    problems: tuple[str, ...] = ()  # likely mistakes in its code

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
        others = [f"{key}={value!r}" for key, value in self.keywords.items()]
        return f"{self.name}({', '.join([str(self.widths[0]), *others])})"

    @property
    def keywords(self) -> dict[str, Any]:
        return {
            key: list(value) if isinstance(value, tuple) else value
            for key, value in self.arguments or ()
        }

    def module_path(self, name: str) -> str:
        return f"module.{name}"

    def module_tensors(self, weights: Array) -> dict[str, Array]:
        return {self.module_path(name): view for name, view in self.unpack(weights).items()}


@dataclass(frozen=True)
class OwnFunctions:
    """What a Python caller passed in place of the config's loss and optimizer."""

    loss_fn: Callable[..., Any] | None = None
    optimizer: Callable[..., Any] | None = None

    @property
    def names(self) -> dict[str, str]:
        return {
            key: getattr(each, "__name__", type(each).__name__)
            for key, each in vars(self).items()
            if each
        }


def builder_name(builder: Builder) -> str:
    return getattr(builder, "named_as", None) or getattr(builder, "__name__", "Net")


def ignored_keys(builder: Builder, keys: Iterable[str]) -> list[str]:
    """Those of `keys` that describe our network, and that the builder has no argument for."""
    return sorted(NETWORK_KEYS.intersection(keys) - inspect.signature(builder).parameters.keys())


def constructor_arguments(builder: Builder, config: Config, n_outputs: int) -> dict[str, Any]:
    """What the builder gets after the number of inputs. A config key replaces a default only if the user set it."""
    name = builder_name(builder)
    signature = inspect.signature(builder)
    named = [each for each in signature.parameters.values() if each.kind != each.VAR_KEYWORD]
    if not named or named[0].kind == named[0].KEYWORD_ONLY:
        raise InputError(
            f"{name} must take two arguments: the number of inputs, and the number of outputs."
        )
    others = [each for each in named[1:] if each.kind != each.VAR_POSITIONAL]
    outputs = [each.name for each in others if OUTPUTS_NAME.fullmatch(each.name)]
    outputs += [
        each.name
        for each in others[:1]
        if each.name not in Config.model_fields and "hid" not in each.name
    ]
    arguments = {}
    for each in others:
        is_required = each.default is each.empty
        if each.name in outputs[:1]:
            arguments[each.name] = n_outputs
        elif each.name in Config.model_fields and (is_required or each.name in config.module_keys):
            value = config.model_dump(mode="json")[each.name]
            arguments[each.name] = (
                value[0] if each.name == "hidden_size" and len(value) == 1 else value
            )
        elif is_required:
            raise InputError(
                f"mlpcls has no value for {name}'s argument {each.name}. Give it a default, or name it like a config "
                "key, such as hidden_size or dropout."
            )
    return arguments


def missing_module(name: str) -> InputError:
    reference = name if ":" in name else f"FILE.py:{name}"
    return InputError(
        f"This run was trained with a module of your own, and mlpcls never imports code that a run names. "
        f"Pass --model {reference} (in Python, model={name.rpartition(':')[2]})."
    )


def import_builder(reference: Builder | str | None) -> Builder | None:
    """What `--model FILE.py:NAME` names. A Python caller may pass the class itself."""
    if hasattr(reference, "state_dict") and not isinstance(reference, type):
        raise InputError(
            "The model is a module that is already made. Give the class itself, or a function that makes the module, "
            "since each member is built afresh."
        )
    if not isinstance(reference, str):
        return reference
    file, _, name = reference.rpartition(":")
    if not file.endswith(".py") or not name.isidentifier():
        raise InputError(
            f"--model takes a Python file and a name in it, as in net.py:Net, not {reference!r}."
        )
    path = Path(file).expanduser().resolve()
    if not path.is_file():
        raise InputError(
            f"--model {reference}: there is no file {file}. `mlpcls init net` writes one to start from."
        )
    sys.path.append(str(path.parent))  # for the files beside it
    with (
        users_code()
    ):  # it leaves no module behind, so Dask sends its classes whole, and not by a name
        defined = runpy.run_path(str(path), run_name=f"own_{path.stem}")
    if not callable(defined.get(name)):
        own = [
            key
            for key, value in defined.items()
            if getattr(value, "__module__", "") == defined["__name__"]
        ]
        raise InputError(
            f"--model: {file} has no class or function {name}.{suggest(name, own)} It has: {brief(own)}."
        )
    builder: Any = functools.partial(
        cast(Builder, import_builder(defined[name]))
    )  # so that it can take a name
    builder.named_as = f"{path.name}:{name}"
    return builder


@contextlib.contextmanager
def users_code() -> Iterator[None]:
    """An error inside the user's code is theirs to fix, so it is told with their part of its traceback."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        if is_out_of_memory(error):
            raise
        report = traceback.TracebackException.from_exception(error)
        theirs = [frame for frame in report.stack if not LIBRARY_CODE.search(frame.filename)]
        lines = [*traceback.format_list(theirs), *report.format_exception_only()]
        raise InputError("Your code raised an error:\n" + "".join(lines).rstrip()) from error
