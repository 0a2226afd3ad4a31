"""Config keys as Python callers give them, in the form that `loading.override` takes."""

import os
from collections.abc import Mapping
from typing import Any

from mlpcls.config.schema import Config, DataSpec

PER_CLASS_KEYS = ("class_weight", "costs")


def as_changes(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """`dataset={"noise": 0.2}` and `noise=0.2` both mean `dataset.noise`, and leave the data set's other keys be."""
    changes: dict[str, Any] = {}
    for key, value in keywords.items():
        if key == "dataset" and isinstance(value, Mapping):
            changes |= {f"dataset.{inner}": _plain(each) for inner, each in value.items()}
        elif key in DataSpec.model_fields and key not in Config.model_fields:
            changes[f"dataset.{key}"] = _plain(value)
        else:
            changes[key] = by_label_name(value) if key in PER_CLASS_KEYS else _plain(value)
    return changes


def by_label_name(setting: Any) -> Any:
    """A config names classes by their text, as in `{"1": 5}` for `{1: 5}`."""
    return {str(label): value for label, value in setting.items()} if isinstance(setting, Mapping) else setting


def _plain(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value
