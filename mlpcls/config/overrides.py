"""Changes to a config's settings, from `--set` arguments or Python keywords.

Changes are a dict from a key to its new value. A dotted key, as in `dataset.noise`, is nested.
"""

import copy
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

from mlpcls.config.schema import RECIPE_KEYS, Config, DataSpec, dataset_mapping
from mlpcls.config.yaml_text import parse_yaml
from mlpcls.errors import InputError

PER_CLASS_KEYS = ("class_weight", "costs")
PUNCTUATION_MARK = re.compile(r"[^\w~]")  # but for ~, which is YAML's null
ZERO = re.compile(r"0*\.?0*")  # as text, since settings are not yet validated


def split_assignment(text: str, option: str) -> tuple[str, str]:
    """Split "KEY=VALUE" into its key and its value. `option` names the flag in errors."""
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise InputError(f"{option} takes KEY=VALUE, not {text!r}.")
    return key.strip(), value


def parse_overrides(assignments: Sequence[str]) -> dict[str, Any]:
    """Return the changes that `--set` arguments ask for. Each value is read as YAML."""
    changes = {}
    for assignment in assignments:
        key, value = split_assignment(assignment, "--set")
        if PUNCTUATION_MARK.fullmatch(value):
            # As in `dataset.separator=|`: it is YAML syntax, but can only be meant as text.
            changes[key] = value
        else:
            changes[key] = parse_yaml(value, f"--set {key}")
    return changes


def as_changes(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Return the changes that the keyword arguments of a Python call ask for.

    `dataset={"noise": 0.2}` and `noise=0.2` both change `dataset.noise`, and no other key.
    """
    changes = {}
    for key, value in keywords.items():
        if key == "dataset" and isinstance(value, Mapping):
            for inner_key, inner_value in value.items():
                changes[f"dataset.{inner_key}"] = _path_as_text(inner_value)
        elif key in DataSpec.model_fields and key not in Config.model_fields:
            changes[f"dataset.{key}"] = _path_as_text(value)
        elif key in PER_CLASS_KEYS:
            changes[key] = by_label_name(value)
        else:
            changes[key] = _path_as_text(value)
    return changes


def _path_as_text(value: Any) -> Any:
    """Return a path object as a string, and any other value unchanged."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value


def by_label_name(setting: Any) -> Any:
    """Return a per-class setting with its labels as text, as in `{"1": 5}` for `{1: 5}`."""
    if isinstance(setting, Mapping):
        return {str(label): value for label, value in setting.items()}
    return setting


def override(settings: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Return a copy of the settings with the changes applied."""
    result = copy.deepcopy(dict(settings))
    _drop_outdated_keys(result, changes)
    for key, value in changes.items():
        _set_key(result, key, value)
    if "dataset" in result:  # a whole config, and not only the options for reading a table
        _record_changed_keys(result, changes)
    return result


def _drop_outdated_keys(settings: dict[str, Any], changes: Mapping[str, Any]) -> None:
    """Remove, in place, the settings that would silently spoil what the changes ask for."""
    was_adam = "adam" in str(settings.get("optimizer"))
    becomes_adam = "adam" in str(changes.get("optimizer")).lower()
    has_zero_momentum = ZERO.fullmatch(str(settings.get("momentum")))
    if becomes_adam and not was_adam and has_zero_momentum:
        # "No momentum" was said of SGD, and is no wish for Adam's first beta to be 0.
        del settings["momentum"]
    if changes.keys() & {"minutes", *RECIPE_KEYS}:
        # A stored number of recipes would overrule the budget, or mix the new network with others.
        settings.pop("recipes", None)


def _set_key(settings: dict[str, Any], key: str, value: Any) -> None:
    """Set one key in place. A dotted key leaves the rest of its section as it is."""
    section_name, dot, inner_key = key.partition(".")
    if not dot:
        settings[key] = value
        return
    section = settings.get(section_name)
    if section_name == "dataset":
        section = dataset_mapping(section)
    if not isinstance(section, dict):
        section = {}
    settings[section_name] = section | {inner_key: value}


def _record_changed_keys(settings: dict[str, Any], changes: Mapping[str, Any]) -> None:
    """Add the changed keys to `module_keys`, whose values replace a user's module's defaults."""
    changed_keys = sorted(changes.keys() & Config.model_fields.keys())
    if not changed_keys:
        return
    earlier_keys = settings.get("module_keys") or []
    if not isinstance(earlier_keys, list | tuple):
        earlier_keys = [earlier_keys]
    settings["module_keys"] = [*earlier_keys, *changed_keys]
