"""`model.safetensors`: a classifier's weights as arrays, and all the rest as JSON beside them."""

from pathlib import Path
from typing import Any

import numpy as np

from mlpcls import files, storage
from mlpcls.data.encoding import Encoder
from mlpcls.errors import InputError
from mlpcls.migrations import model_files
from mlpcls.model.architecture import Architecture
from mlpcls.model.custom.architecture import CustomArchitecture
from mlpcls.model.custom.loading import Builder
from mlpcls.prediction.classifier import Classifier
from mlpcls.prediction.ensemble import Ensemble

PER_CLASS = ("costs", "class_sizes", "mean_prediction")  # optional, with a value for each class

Arrays = dict[str, np.ndarray]
Details = dict[str, Any]


def save_classifier(classifier: Classifier, path: Path) -> None:
    storage.save(path, "model", *to_stored(classifier))


def load_classifier(path: Path, builder: Builder | None = None) -> Classifier:
    """Read a model file. A user's module needs its `builder`, or its first use asks for that."""
    with storage.loading(path, "model") as (arrays, details):
        return from_stored(arrays, details, builder)


def to_stored(classifier: Classifier) -> tuple[Arrays, Details]:
    """What the file holds. Each array has an ensemble's members along its first axis."""
    arrays: Arrays = {}
    ensembles = []
    for index, ensemble in enumerate(classifier.ensembles):
        arrays |= storage.stack_weights(ensemble.members, _prefix(index))
        ensembles.append(
            {
                "name": ensemble.name,
                "share": ensemble.share,
                "temperature": ensemble.temperature,
                "shape": ensemble.architecture.to_dict(),
            }
        )
    details: Details = {
        "format_version": files.FORMAT_VERSION,
        "classes": classifier.classes,
        "label_type": classifier.label_type,
        "parts": ensembles,
        "temperature": classifier.temperature,
        "parameters": classifier.parameters,
    }
    for key in PER_CLASS:
        values = getattr(classifier, key)
        details[key] = None if values is None else values.tolist()
    details["preprocessing"] = classifier.encoder.to_dict()
    return arrays, details


def from_stored(arrays: Arrays, details: Details, builder: Builder | None = None) -> Classifier:
    """The classifier in a file of any format, which `details["format_version"]` names."""
    files.require_known_version(details["format_version"], Path("the model"))
    arrays, details = model_files.migrate_model(arrays, details)
    by_ensemble = _split_by_ensemble(arrays, len(details["parts"]))
    ensembles = []
    for stored, weights in zip(details["parts"], by_ensemble, strict=True):
        architecture = _architecture(stored["shape"], builder)
        _require_parameters(architecture, weights)
        members = storage.unstack_weights(weights)
        ensembles.append(
            Ensemble(architecture, members, stored["temperature"], stored["share"], stored["name"])
        )
    _warn_if_edited(ensembles[0].architecture, details)
    per_class: dict[str, Any] = {
        key: np.array(details[key]) for key in PER_CLASS if details.get(key)
    }
    return Classifier(
        ensembles=ensembles,
        encoder=Encoder.from_dict(details["preprocessing"]),
        classes=details["classes"],
        label_type=details["label_type"],
        temperature=details["temperature"],
        parameters=details.get("parameters"),
        **per_class,
    )


def _prefix(index: int) -> str:
    """What the names of an ensemble's arrays start with. The first has the module's own names."""
    return f"part{index}." if index else ""


def _split_by_ensemble(arrays: Arrays, n_ensembles: int) -> list[Arrays]:
    prefixes = [_prefix(index) for index in range(1, n_ensembles)]
    first = {name: array for name, array in arrays.items() if not name.startswith(tuple(prefixes))}
    return [first, *(storage.under_prefix(arrays, prefix) for prefix in prefixes)]


def _architecture(stored: Details, builder: Builder | None) -> Architecture:
    if stored.get("name"):
        return CustomArchitecture.from_dict(stored | {"builder": builder})
    if builder is not None:
        raise InputError(
            "--model: this run was trained with mlpcls's own network, so it takes no module."
        )
    return Architecture.from_dict(stored)


def _require_parameters(architecture: Architecture, stacked: Arrays) -> None:
    """NumPy would take a missing parameter for zeros. A module checks its weights as it loads."""
    shapes = {name: array.shape[1:] for name, array in stacked.items()}
    if architecture.runs_in_numpy and shapes != architecture.parameter_shapes():
        raise ValueError("its weights don't fit its network")


def _warn_if_edited(architecture: Architecture, details: Details) -> None:
    """Warn if the code of the module that will predict is no longer the code that trained."""
    if architecture.runs_in_numpy or not architecture.has_code:
        return
    from mlpcls.model.probe import warn_if_edited

    warn_if_edited(architecture)
    model_files.warn_if_edited(architecture, details)
