"""YAML files, shipped configs and `--set` arguments in; a checked Config or one message about every bad key out."""

import copy
import itertools
import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import ValidationError

from mlpcls import limits
from mlpcls.config.schema import RECIPE_KEYS, Config, DataSpec, Settings, dataset_mapping
from mlpcls.errors import InputError
from mlpcls.messages import brackets_hint, shorten, suggest

Checked = TypeVar("Checked", bound=Settings)
RULES = {  # where pydantic's own words would be a pattern or a tuple's length
    "dataset.split": "three counts or fractions, as in [0.7, 0.1, 0.2]",
    "dataset.separator": "one character, tab or space",
    "costs": "balanced, or a positive number for each label that you name, as in {yes: 5}",
    "class_weight": "balanced, or a positive number for each label that you name, as in {yes: 5}",
    "device": "auto, cpu, cuda or cuda:N",
}
OTHER_TOOLS_NAMES = {
    "learning_rate": "lr",
    "l2": "weight_decay",
    "max_iter": "epochs",
    "layers": "hidden_size",
}
PATH_KEYS = ("path", "test_path")
PER_CLASS_KEYS = ("class_weight", "costs")


@dataclass(frozen=True)
class Request:
    """What a command line says of the run to make."""

    source: str  # a YAML file, a table, or a shipped config's name
    target: str | None = None
    sets: Sequence[str] = ()
    device: str | None = None
    minutes: float | None = None

    def settings(self) -> dict[str, Any]:
        """Not yet checked, so that a sweep can still vary them."""
        options = {"device": self.device, "minutes": self.minutes}
        changes = parse_overrides(self.sets) | {
            key: value for key, value in options.items() if value is not None
        }
        return override(read_source(self.source, self.target), changes)

    def config(self) -> Config:
        return make_config(self.settings(), self.source)


def shipped_configs() -> dict[str, Path]:
    package = Path(__file__).parents[1]
    folder = (
        package / "configs" if (package / "configs").is_dir() else package.parent / "configs"
    )  # wheel or checkout
    return dict(sorted((path.stem, path) for path in folder.glob("*.yaml")))


def read_source(source: str, target: str | None = None) -> dict[str, Any]:
    """The unchecked settings behind a command's first argument: a YAML file, a table or a shipped config's name."""
    path = _expand_home(source)
    shipped = shipped_configs()
    if not path.is_file() and (source.lower() in shipped or not path.is_dir()):
        if source.lower() not in shipped:
            neighbours = (
                str(each) for each in path.parent.glob("*.*") if not each.name.startswith(".")
            )
            hint = (
                suggest(source, [*shipped, *neighbours])
                or f" Shipped configs: {', '.join(shipped)}."
            )
            raise InputError(f"{source}: no such file or shipped config.{hint}")
        path = shipped[source.lower()]
    settings: Any = {"dataset": {"path": str(path)}}
    if path.suffix.lower() in (".yaml", ".yml"):
        limits.require_at_most(
            path.stat().st_size, limits.CONFIG_BYTES, f"{path}: bytes in a config"
        )
        settings = parse_yaml(path.read_bytes(), str(path))
        if not isinstance(settings, dict):
            raise InputError(
                f"{path}: a config is lines of `key: value`, such as `dataset: moons`."
            )
        settings = _anchor_paths(settings, path.parent)
    settings.setdefault("name", Path(path.absolute().name.removesuffix(".gz")).stem[:200])
    return settings if target is None else override(settings, {"dataset.target": target})


def parse_yaml(text: str | bytes, origin: str) -> Any:
    """Lists, mappings and strings. Only a key's type knows whether `no`, `010` or `1e-2` is text or a number."""
    budget = itertools.count()

    def convert(node: yaml.Node, depth: int) -> Any:
        limits.require_at_most(depth, limits.CONFIG_DEPTH, f"{origin}: depth of nesting")
        limits.require_at_most(next(budget), limits.CONFIG_VALUES, f"{origin}: values in a config")
        if isinstance(node, yaml.ScalarNode):
            return None if node.tag.endswith(":null") else node.value
        if isinstance(node, yaml.SequenceNode):
            return [convert(item, depth + 1) for item in node.value]
        mapping = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode) or key.value in mapping:
                fault = (
                    f"the key {key.value!r} is repeated"
                    if isinstance(key.value, str)
                    else "a key must be a name"
                )
                raise InputError(f"{origin}, line {key.start_mark.line + 1}: {fault}.")
            mapping[key.value] = convert(value, depth + 1)
        return mapping

    try:
        root = yaml.compose(text, yaml.SafeLoader)
    except RecursionError:
        raise InputError(f"{origin}: nesting is past the limit of {limits.CONFIG_DEPTH}.") from None
    except yaml.reader.ReaderError:
        raise InputError(f"{origin}: this is not UTF-8 or UTF-16 text. Save it as UTF-8.") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        tabs = " Indent with spaces, not tabs." if "'\\t'" in str(error.problem) else ""
        raise InputError(f"{origin}{line}: not valid YAML: {error.problem}.{tabs}") from None
    return None if root is None else convert(root, 0)


def split_assignment(text: str, option: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise InputError(f"{option} takes KEY=VALUE, not {text!r}.")
    return key.strip(), value


def parse_overrides(assignments: Sequence[str]) -> dict[str, Any]:
    pairs = (split_assignment(text, "--set") for text in assignments)
    # A lone punctuation mark, as in `dataset.separator=|`, is YAML syntax but can only be meant as text.
    return {
        key: value if re.fullmatch(r"[^\w~]", value) else parse_yaml(value, f"--set {key}")
        for key, value in pairs
    }


def override(settings: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of the settings with dotted keys replaced."""
    result = copy.deepcopy(dict(settings))
    for key in _outdated_keys(result, changes):
        result.pop(key, None)
    for dotted, value in changes.items():
        key, dot, inner = dotted.partition(".")
        if not dot:
            result[key] = value
            continue
        outer = dataset_mapping(result.get(key)) if key == "dataset" else result.get(key)
        result[key] = (outer if isinstance(outer, dict) else {}) | {inner: value}
    if "dataset" in result and (keys := sorted(changes.keys() & Config.model_fields.keys())):
        earlier = result.get("module_keys") or []
        result["module_keys"] = [
            *(earlier if isinstance(earlier, list | tuple) else [earlier]),
            *keys,
        ]
    return result


def _outdated_keys(settings: Mapping[str, Any], changes: Mapping[str, Any]) -> Iterator[str]:
    """Keys that would silently spoil what the changes ask for."""
    turns_to_adam = "adam" in str(changes.get("optimizer")).lower() and "adam" not in str(
        settings.get("optimizer")
    )
    if turns_to_adam and re.fullmatch(r"0*\.?0*", str(settings.get("momentum"))):
        yield "momentum"  # "no momentum" was said of SGD, and is no wish for a first beta of 0
    if changes.keys() & {"minutes", *RECIPE_KEYS}:
        yield "recipes"  # a stored config's number would overrule the budget, or bury the new network among others


def make_config(settings: Mapping[str, Any], origin: str, folder: Path = Path()) -> Config:
    """Paths that are still relative start from `folder`."""
    return validate(Config, _anchor_paths(dict(settings), folder), origin)


def validate(kind: type[Checked], settings: Mapping[str, Any], origin: str) -> Checked:
    try:
        return kind.model_validate(settings)
    except ValidationError as error:
        raise InputError("\n  ".join([f"{origin}:", *_explain(error, kind)])) from None


def to_yaml(config: Config) -> str:
    return yaml.safe_dump(
        config.to_dict(), sort_keys=False, allow_unicode=True, default_flow_style=None, width=100
    )


def as_typed(value: Any) -> str:
    """A config value as one would type it."""
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(as_typed, value)) + "]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {as_typed(each)}" for key, each in value.items()) + "}"
    if isinstance(value, float):
        return f"{value:.12g}"
    if isinstance(value, bool):
        return str(value).lower()
    return "null" if value is None else str(value)


def as_setting(value: Any) -> str:
    """What follows `--set key=`. Names of columns and classes are quoted, since they may hold anything."""
    has_names = isinstance(value, dict | list) and any(isinstance(each, str) for each in value)
    return (
        json.dumps(value, ensure_ascii=False) if has_names else as_typed(value).replace(", ", ",")
    )


def _expand_home(path: str) -> Path:
    return Path(os.path.expanduser(path))  # noqa: PTH111  (Path's own raises on a name like ~draft.csv)


def _anchor_paths(settings: dict[str, Any], folder: Path) -> dict[str, Any]:
    dataset = dataset_mapping(settings.get("dataset"))
    if not isinstance(dataset, dict):
        return settings
    paths = {key: dataset[key] for key in PATH_KEYS if isinstance(dataset.get(key), str)}
    if (
        isinstance(encoder := dataset.get("text_encoder"), str)
        and (folder / _expand_home(encoder)).is_dir()
    ):
        paths["text_encoder"] = encoder
    anchored = {key: str((folder / _expand_home(path)).absolute()) for key, path in paths.items()}
    return settings | {"dataset": dataset | anchored}


def _explain(error: ValidationError, kind: type[Settings]) -> Iterator[str]:
    """A line per bad key. Pydantic reports each branch of a union, so those are joined."""

    def key_of(fault: Mapping[str, Any]) -> str:
        return ".".join(map(str, fault["loc"][: 2 if fault["loc"][:1] == ("dataset",) else 1]))

    for key, group in itertools.groupby(error.errors(), key_of):
        faults = list(group)
        given = faults[0]["input"]
        wanted = [fault["msg"] for fault in faults]
        if faults[0]["type"] == "extra_forbidden":
            yield f"{shorten(key)}: no such key.{_nearest_key(key, kind)}"
        elif faults[0]["type"] == "missing" and key == "dataset":
            yield "dataset: missing. Name a built-in, as in `dataset: moons`, or give `dataset: {path: …, target: …}`."
        elif key in RULES:
            yield f"{key}: should be {RULES[key]}."
        elif key == "dataset" and faults[0]["type"] == "value_error":
            yield f"{key}: {wanted[0].removeprefix('Value error, ')}."
        else:
            rules = " or ".join(
                dict.fromkeys(re.sub(r"^(Input|String) |, unable.*", "", text) for text in wanted)
            )
            hint = suggest(str(given), re.findall(r"'(\w+)'", rules)) or brackets_hint(given)
            yield f"{key}: {rules.replace(' or should be', ' or')}, not {shorten(repr(given))}.{hint}"


def _nearest_key(key: str, kind: type[Settings]) -> str:
    name = key.rpartition(".")[2]
    if kind is not Config:
        return suggest(name, kind.model_fields)
    inner = {field: f"dataset.{field}" for field in DataSpec.model_fields}
    outer = {field: field for field in Config.model_fields} | OTHER_TOOLS_NAMES
    keys = outer | inner if key.startswith("dataset.") else inner | outer
    nearest = suggest(name, keys)
    return re.sub(r"'(\w+)'", lambda match: repr(keys[match[1]]), nearest)


def as_changes(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """`dataset={"noise": 0.2}` and `noise=0.2` both mean `dataset.noise`, and leave the data set's other keys be."""
    changes: dict[str, Any] = {}
    for key, value in keywords.items():
        if key == "dataset" and isinstance(value, Mapping):
            changes |= {f"dataset.{inner}": each for inner, each in value.items()}
        elif key in DataSpec.model_fields and key not in Config.model_fields:
            changes[f"dataset.{key}"] = value
        else:
            changes[key] = by_label_name(value) if key in PER_CLASS_KEYS else value
    return {
        key: os.fspath(value) if isinstance(value, os.PathLike) else value
        for key, value in changes.items()
    }


def by_label_name(setting: Any) -> Any:
    """A config names classes by their text, as in `{"1": 5}` for `{1: 5}`."""
    return (
        {str(label): value for label, value in setting.items()}
        if isinstance(setting, Mapping)
        else setting
    )


def is_lab(config: Config) -> bool:
    """Whether a run is an exercise in training a network, and not a model for someone's table."""
    return bool(config.dataset.name) or config.preset == "textbook"
