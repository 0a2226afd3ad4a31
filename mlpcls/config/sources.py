"""Finds and reads a command's source: a YAML file, a table, a folder or a shipped config."""

import logging
import os
from pathlib import Path
from typing import Any, get_args

from mlpcls import limits
from mlpcls.config.overrides import override
from mlpcls.config.schema import Builtin, dataset_mapping
from mlpcls.config.yaml_text import parse_yaml
from mlpcls.errors import InputError
from mlpcls.messages import suggest

YAML_SUFFIXES = (".yaml", ".yml")
# The suffixes that a user may have left off, when they type the name of a shipped config.
SOURCE_SUFFIXES = (*YAML_SUFFIXES, ".csv", ".tsv", ".xlsx", ".parquet", ".npz")
# A folder with one of these files was written by `train` or `sweep`.
OUTPUT_MARKERS = ("run.json", "model.safetensors", "sweep.json", "trials.csv")
PATH_KEYS = ("path", "test_path")
MAX_NAME_LENGTH = 200  # the schema's limit for a run's name

log = logging.getLogger(__name__)


def shipped_configs() -> dict[str, Path]:
    """Return the path of each config that comes with mlpcls, by its name in alphabetical order."""
    package = Path(__file__).parents[1]
    folder = package / "configs"
    if not folder.is_dir():  # a checkout keeps them beside the package, and a wheel inside it
        folder = package.parent / "configs"
    paths = {path.stem: path for path in folder.glob("*.yaml")}
    return dict(sorted(paths.items()))


def read_source(source: str, target: str | None = None) -> dict[str, Any]:
    """Return the settings, not yet validated, that a command's first argument stands for."""
    path = _find_source(source)
    settings: dict[str, Any] = {"dataset": {"path": str(path)}}  # for a table or a folder
    if path.suffix.lower() in YAML_SUFFIXES:
        settings = _read_config_file(path)
    file_name = path.absolute().name.removesuffix(".gz")
    settings.setdefault("name", Path(file_name).stem[:MAX_NAME_LENGTH])
    if target is None:
        return settings
    return override(settings, {"dataset.target": target})


def _find_source(source: str) -> Path:
    """Return the path of the user's file or folder called `source`, or else the shipped config's.

    If the name could mean both, a warning says which one is used and how to get the other.
    """
    path = _expand_home(source)
    shipped = shipped_configs().get(source.lower())
    if shipped is None:
        if not (path.is_file() or path.is_dir()):
            raise InputError(f"{source}: no such file or shipped config.{_spelling_hint(source)}")
        return path
    if _is_users_input(path):
        log.warning(
            f"Using your ./{source}, and not the shipped config of that name. "
            f"For that one, run `mlpcls init {shipped.stem}` and name {shipped.name}."
        )
        return path
    _warn_of_unused_namesakes(source, shipped)
    return shipped


def _spelling_hint(source: str) -> str:
    """Return a sentence that suggests a similar file or shipped config, or lists the latter."""
    shipped = shipped_configs()
    folder = _expand_home(source).parent
    nearby_files = [str(path) for path in folder.glob("*.*") if not path.name.startswith(".")]
    suggestion = suggest(source, [*shipped, *nearby_files])
    return suggestion or f" Shipped configs: {', '.join(shipped)}."


def _is_users_input(path: Path) -> bool:
    """Return whether `path` is a file, or a folder with visible files besides runs and sweeps."""
    if not path.is_dir():
        return path.is_file()
    if any((path / marker).exists() for marker in OUTPUT_MARKERS):
        return False
    visible = (entry for entry in path.iterdir() if not entry.name.startswith("."))
    return any(_is_users_input(entry) for entry in visible)


def _warn_of_unused_namesakes(source: str, shipped: Path) -> None:
    """Warn of each file, such as an edited `moons.yaml`, that `moons` may have been meant for."""
    for suffix in SOURCE_SUFFIXES:
        namesake = Path(source + suffix)
        if not namesake.is_file():
            continue
        if suffix in YAML_SUFFIXES and namesake.read_bytes() == shipped.read_bytes():
            continue  # as `init` wrote it, so it makes no difference
        log.warning(
            f"Using the shipped config {shipped.stem}, and not your {namesake}. "
            "For your file, type its whole name."
        )


def warn_if_builtin_hides_path(dataset: Any, folder: Path) -> None:
    """Warn if `dataset: NAME` selects a built-in data set, though `folder` has data called NAME."""
    is_builtin = isinstance(dataset, str) and dataset.lower() in get_args(Builtin)
    if is_builtin and _is_users_input(folder / dataset):
        log.warning(
            f"dataset: {dataset} names a built-in data set, and not your {folder / dataset}. "
            f"For yours, write ./{dataset}."
        )


def _read_config_file(path: Path) -> dict[str, Any]:
    """Return the settings in a YAML file, with its paths taken relative to the file's folder."""
    limits.require_at_most(path.stat().st_size, limits.CONFIG_BYTES, f"{path}: bytes in a config")
    settings = parse_yaml(path.read_bytes(), str(path))
    if not isinstance(settings, dict):
        raise InputError(f"{path}: a config is lines of `key: value`, such as `dataset: moons`.")
    warn_if_builtin_hides_path(settings.get("dataset"), path.parent)
    return with_absolute_paths(settings, path.parent)


def with_absolute_paths(settings: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Return the settings with the data set's relative paths made absolute, from `folder`."""
    dataset = dataset_mapping(settings.get("dataset"))
    if not isinstance(dataset, dict):
        return settings
    absolute_paths = {}
    for key in (*PATH_KEYS, "text_encoder"):
        if not isinstance(dataset.get(key), str):
            continue
        path = folder / _expand_home(dataset[key])
        # A text encoder that is no folder here is the name of a model to download.
        if key in PATH_KEYS or path.is_dir():
            absolute_paths[key] = str(path.absolute())
    return settings | {"dataset": dataset | absolute_paths}


def _expand_home(path: str) -> Path:
    """Return a path with a leading ~ replaced by the home folder."""
    # Path.expanduser would raise an error for a file name such as ~draft.csv.
    return Path(os.path.expanduser(path))  # noqa: PTH111
