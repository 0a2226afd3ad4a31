"""Estimators that releases 0.2 and 0.3 pickled, with their own classes inside.

Many of those classes are gone. Their names lead to a plain record instead, whose fields are then
put into the form of a model file of that time.
"""

import dataclasses
import importlib
import importlib.util
import sys
import types
from typing import Any

import numpy as np

from mlpcls import storage
from mlpcls.migrations.flat_weights import unflatten
from mlpcls.model.architecture import STORED_NAMES, Architecture
from mlpcls.model.custom.architecture import CustomArchitecture

OLD_CLASSES = {
    "mlpcls.config.schema": ["Settled"],
    "mlpcls.data.categories": ["Category"],
    "mlpcls.data.encoding": ["Number"],
    "mlpcls.data.text": ["Words", "Alphabet"],
    "mlpcls.model.classifier": ["Classifier", "Part"],
    "mlpcls.model.custom": ["CustomArchitecture"],
    "mlpcls.model.own": ["OwnShape"],
    "mlpcls.model.shape": ["Shape"],
}
PER_CLASS = ("costs", "class_sizes", "mean_prediction")


class OldObject:
    """Stands for a class that is gone, and keeps the fields that were pickled."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state.get("__dict__", state))  # pydantic nests a model's fields


def register_old_names(estimator_class: type) -> None:
    """Let `pickle` find what old pickles name. It imports the estimator before any other class."""
    vars(_module("mlpcls.estimator.classifier"))["MLPClassifier"] = estimator_class
    for module_name, class_names in OLD_CLASSES.items():
        vars(_module(module_name)).update(dict.fromkeys(class_names, OldObject))


def migrate_estimator(state: dict[str, Any]) -> dict[str, Any]:
    """The estimator's attributes, as today's `__getstate__` gives them."""
    state = dict(state)
    if not isinstance(state.get("config_", {}), dict):
        state["config_"] = _plain(state["config_"])
    classifier = state.get("classifier_")
    if isinstance(classifier, OldObject):
        fields = vars(classifier)
        state["classifier_"] = _as_model_file(fields)
        state["_builder"] = vars(fields["parts"][0].shape).get("builder")
        state["_module"] = None
    return state


def _module(name: str) -> types.ModuleType:
    """The module of that name, or an empty one in its place if it is gone."""
    if name not in sys.modules and importlib.util.find_spec(name) is None:
        sys.modules[name] = types.ModuleType(name)
    return importlib.import_module(name)


def _as_model_file(classifier: dict[str, Any]) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """The old classifier as the arrays and details of a model file."""
    arrays: dict[str, np.ndarray] = {}
    parts = []
    for index, part in enumerate(classifier["parts"]):
        stored, architecture = _architecture(vars(part.shape))
        prefix = f"part{index}." if index else ""
        members = [unflatten(flat, architecture) for flat in part.weights]
        arrays |= storage.stack_weights(members, prefix)
        parts.append(
            {
                "name": part.name,
                "share": part.share,
                "temperature": part.temperature,
                "shape": stored,
            }
        )
    details = {
        "format_version": 3,
        "classes": classifier["classes"],
        "label_type": classifier["label_type"],
        "temperature": classifier["temperature"],
        "parts": parts,
        "preprocessing": _plain(classifier["encoder"]),
    }
    for key in PER_CLASS:
        details[key] = _plain(classifier.get(key))
    return arrays, details


def _architecture(fields: dict[str, Any]) -> tuple[dict[str, Any], Architecture]:
    """The fields that a model file stores, without cached properties, and what they describe."""
    kind = CustomArchitecture if fields.get("name") else Architecture
    names = {STORED_NAMES.get(field.name, field.name) for field in dataclasses.fields(kind)}
    stored = {name: _plain(fields[name]) for name in names.intersection(fields) - {"builder"}}
    return stored, kind.from_dict(stored)


def _plain(value: Any) -> Any:
    """Objects as dicts of their fields, and arrays and tuples as lists, as JSON would have them."""
    if isinstance(value, np.ndarray):
        return value.tolist()
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if hasattr(value, "__dict__") and not isinstance(value, type):
        return _plain(vars(value))
    return value
