"""A trained model, whole: preprocessing, networks, calibration and classes. It lives in `model.safetensors`."""

import dataclasses
import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mlpcls import metrics, storage
from mlpcls.data.encoding import Encoder
from mlpcls.data.reading import spelling
from mlpcls.engines import numpy_forward
from mlpcls.errors import InputError
from mlpcls.messages import brief, suggest
from mlpcls.model.architecture import Architecture
from mlpcls.model.custom import Builder, CustomArchitecture

if TYPE_CHECKING:
    from torch import nn

CHUNK_VALUES = 2**19  # logits held at a time
PER_CLASS = (
    "costs",
    "class_sizes",
    "mean_prediction",
)  # optional fields, with a value for each class


@dataclass(frozen=True)
class Ensemble:
    """The members that one recipe trained: networks of one shape, usually one for each fold."""

    architecture: Architecture
    weights: np.ndarray  # [members, parameters]
    temperature: float = 1.0  # divides the logits
    share: float = 1.0  # in the classifier's probabilities
    name: str = "base"
    threads: int | None = None  # the most cores to predict on, which is not stored

    def logits(self, inputs: np.ndarray) -> np.ndarray:
        """`[members, rows, outputs]`, before the temperature."""
        if (
            not self.architecture.name
        ):  # our own network also runs in NumPy, which spares loading PyTorch
            return numpy_forward.logits(self.architecture, self.weights, inputs, self.threads)
        import torch

        from mlpcls.model.modules import predict

        rows = torch.tensor(inputs, dtype=torch.float32)
        return torch.stack(
            [predict(module, rows, self.architecture) for module in self._modules]
        ).numpy()

    def modules(self) -> "list[nn.Module]":
        """A new module for each member."""
        import torch

        from mlpcls.model.modules import build

        return [
            build(self.architecture, torch.tensor(flat, dtype=torch.float32))
            for flat in self.weights
        ]

    _modules = functools.cached_property(modules)


@dataclass(frozen=True)
class Classifier:
    ensembles: list[Ensemble]
    encoder: Encoder
    classes: list[str]
    label_type: str = (
        "U"  # NumPy's kind for the labels that the estimator was given, to give the same back
    )
    temperature: float = 1.0  # divides the log of the parts' mixture
    costs: np.ndarray | None = None  # of missing a row of each class
    class_sizes: np.ndarray | None = None  # among the training rows, if the model file has them
    mean_prediction: np.ndarray | None = (
        None  # of each class's probability on the dev rows, to detect drift
    )
    parameters: dict[str, Any] | None = None  # of the estimator that saved it

    @property
    def module(self) -> "nn.Module":
        """The members in PyTorch."""
        from mlpcls.model.modules import StackedMembers

        return StackedMembers(module for part in self.ensembles for module in part.modules())

    @property
    def is_own(self) -> bool:
        """Whether it is a user's module, which can't be looked into and runs only where the user names its code."""
        return bool(self.ensembles[0].architecture.name)

    @property
    def cost_per_row(self) -> int:
        return sum(len(part.weights) * part.architecture.cost_per_row for part in self.ensembles)

    def decide(self, log_probabilities: np.ndarray) -> np.ndarray:
        """Each row's predicted class: that with the largest cost × probability."""
        return metrics.decide(log_probabilities, self.costs)

    def with_costs(self, setting: str | Mapping[str, float] | None) -> "Classifier":
        costs = (
            None if setting is None else per_class(setting, self.classes, self.class_sizes, "costs")
        )
        return dataclasses.replace(self, costs=costs)

    def log_probabilities(self, inputs: np.ndarray) -> np.ndarray:
        """For encoded rows: the log of the mean probability over each part's members, weighed by the parts' shares."""
        shares = np.concatenate(
            [np.full(len(part.weights), part.share / len(part.weights)) for part in self.ensembles]
        )
        result = np.empty((len(inputs), len(self.classes)))
        step = max(1, CHUNK_VALUES // (len(shares) * len(self.classes)))
        for start in range(0, len(inputs), step):
            chunk = inputs[start : start + step]
            each = [
                metrics.log_softmax(part.logits(chunk).astype(float) / part.temperature)
                for part in self.ensembles
            ]
            result[start : start + step] = metrics.log_mixture(np.concatenate(each), shares)
        return result if self.temperature == 1 else metrics.log_softmax(result / self.temperature)

    def out_of_fold(self, inputs: np.ndarray, folds: np.ndarray) -> np.ndarray:
        """Log-probabilities, each row's from the members that didn't train on its fold."""
        result = np.empty((len(inputs), len(self.classes)))
        for fold in np.unique(folds):
            result[folds == fold] = self.member(fold).log_probabilities(inputs[folds == fold])
        return result

    def member(self, fold: int) -> "Classifier":
        parts = [
            dataclasses.replace(part, weights=part.weights[fold : fold + 1])
            for part in self.ensembles
        ]
        return dataclasses.replace(self, ensembles=parts)

    def with_weights(self, weights: np.ndarray) -> "Classifier":
        """The first part alone with other weights `[members, parameters]`, such as a snapshot's."""
        return dataclasses.replace(
            self, ensembles=[dataclasses.replace(self.ensembles[0], weights=weights, share=1.0)]
        )

    def save(self, path: Path) -> None:
        arrays, parts = {}, []
        for index, part in enumerate(self.ensembles):
            described = {"name": part.name, "share": part.share, "temperature": part.temperature}
            names = [
                field.name
                for field in dataclasses.fields(part.architecture)
                if field.name != "builder"
            ]
            parts.append(
                described | {"shape": {name: getattr(part.architecture, name) for name in names}}
            )
            for name, array in part.architecture.unpack(part.weights).items():
                arrays[_prefix(index) + name] = array.astype(np.float32)
        details: dict[str, Any] = {
            "classes": self.classes,
            "label_type": self.label_type,
            "parts": parts,
        }
        details |= {"temperature": self.temperature, "parameters": self.parameters}
        for key in PER_CLASS:
            details[key] = None if (values := getattr(self, key)) is None else values.tolist()
        storage.save(
            path, "model", arrays, details | {"preprocessing": dataclasses.asdict(self.encoder)}
        )

    @classmethod
    def load(cls, path: Path, builder: Builder | None = None) -> "Classifier":
        """A user's module needs its `builder` to predict. Without that, the first use says what to pass."""
        with storage.loading(path, "model") as (arrays, details):
            return cls(
                ensembles=[
                    _load_part(each, arrays, _prefix(i), builder)
                    for i, each in enumerate(details["parts"])
                ],
                encoder=Encoder.from_dict(details["preprocessing"]),
                classes=details["classes"],
                label_type=details["label_type"],
                temperature=details["temperature"],
                parameters=details.get("parameters"),
                **{key: np.array(details[key]) for key in PER_CLASS if details.get(key)},
            )


def _prefix(index: int) -> str:
    """Of the names of a part's arrays in the file."""
    return f"part{index}." if index else ""


def _load_part(
    stored: dict[str, Any], arrays: dict[str, np.ndarray], prefix: str, builder: Builder | None
) -> Ensemble:
    if "learnt" in stored["shape"]:
        shape: Any = CustomArchitecture.from_dict(stored["shape"] | {"builder": builder})
        if builder:
            from mlpcls.model.module_checks import warn_if_edited

            warn_if_edited(shape)
    elif builder is None:
        shape = Architecture.from_dict(stored["shape"])
    else:
        raise InputError(
            "--model: this run was trained with mlpcls's own network, so it takes no module."
        )
    flat = [
        arrays[prefix + name].reshape(-1, math.prod(size))
        for name, size in shape.parameters().items()
    ]
    weights = np.concatenate(flat, axis=1, dtype=np.float32)
    return Ensemble(shape, weights, stored["temperature"], stored["share"], stored["name"])


def per_class(
    setting: str | Mapping[str, float] | None,
    classes: Sequence[str],
    sizes: np.ndarray | None,
    key: str,
) -> np.ndarray:
    """`sizes` are training's rows of each class. Under `balanced` the largest class gets 1, as does any left out."""
    if isinstance(setting, str):
        if sizes is None:
            raise InputError(
                f"{key}: this model doesn't know its classes' sizes. Give a number for each class."
            )
        return sizes.max() / np.where(sizes, sizes, 1)
    values = np.ones(len(classes))
    match = spelling.Matcher({name: index for index, name in enumerate(classes)})
    for label, value in (setting or {}).items():
        if (index := match(label)) is None:
            raise InputError(
                f"{key}: no class {label!r}.{suggest(label, classes)} The classes are {brief(classes)}."
            )
        values[index] = value
    return values
