"""A trained model, whole: preprocessing, networks, calibration and classes. It lives in `model.safetensors`."""

import dataclasses
import math
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mlpcls import metrics
from mlpcls.data.encoding import Encoder
from mlpcls.model import forward, storage
from mlpcls.model.shape import Shape

if TYPE_CHECKING:
    from torch import nn

CHUNK_VALUES = 2**20  # logits held at a time


@dataclass(frozen=True)
class Part:
    """The members that one recipe trained: networks of one shape, usually one for each fold."""

    shape: Shape
    weights: np.ndarray  # [members, parameters]
    temperature: float = 1.0  # divides the logits
    share: float = 1.0  # in the classifier's probabilities
    name: str = "base"

    def logits(self, inputs: np.ndarray) -> np.ndarray:
        """`[members, rows, outputs]`, before the temperature."""
        return forward.logits(self.shape, self.weights, inputs)


@dataclass(frozen=True)
class Classifier:
    parts: list[Part]
    encoder: Encoder
    classes: list[str]
    label_type: str = "U"  # NumPy's kind for the labels that the estimator was given, to give the same back

    @property
    def module(self) -> "nn.Module":
        """The networks in PyTorch, which predicting doesn't need. A single part's module stands for itself."""
        import torch

        from mlpcls.model.ensemble import Ensemble
        from mlpcls.model.network import build

        modules = [build(part.shape, torch.from_numpy(part.weights)) for part in self.parts]
        return modules[0] if len(modules) == 1 else Ensemble(modules)

    @property
    def temperature(self) -> float:
        return self.parts[0].temperature

    def log_probabilities(self, inputs: np.ndarray) -> np.ndarray:
        """For encoded rows: the log of the mean probability over each part's members, weighed by the parts' shares."""
        shares = np.concatenate([np.full(len(part.weights), part.share / len(part.weights)) for part in self.parts])
        result = np.empty((len(inputs), len(self.classes)))
        step = max(1, CHUNK_VALUES // (len(shares) * len(self.classes)))
        for start in range(0, len(inputs), step):
            chunk = inputs[start : start + step]
            each = [metrics.log_softmax(part.logits(chunk).astype(float) / part.temperature) for part in self.parts]
            result[start : start + step] = metrics.log_mixture(np.concatenate(each), shares)
        return result

    def out_of_fold(self, inputs: np.ndarray, folds: np.ndarray) -> np.ndarray:
        """Log-probabilities, each row's from the members that didn't train on its fold."""
        result = np.empty((len(inputs), len(self.classes)))
        for fold in np.unique(folds):
            result[folds == fold] = self.member(fold).log_probabilities(inputs[folds == fold])
        return result

    def member(self, fold: int) -> "Classifier":
        parts = [dataclasses.replace(part, weights=part.weights[fold : fold + 1]) for part in self.parts]
        return dataclasses.replace(self, parts=parts)

    def with_weights(self, weights: np.ndarray) -> "Classifier":
        """The first part alone with other weights `[members, parameters]`, such as a snapshot's."""
        return dataclasses.replace(self, parts=[dataclasses.replace(self.parts[0], weights=weights, share=1.0)])

    def save(self, path: Path) -> None:
        arrays, parts = {}, []
        for index, part in enumerate(self.parts):
            described = {"name": part.name, "share": part.share, "temperature": part.temperature}
            parts.append(described | {"shape": dataclasses.asdict(part.shape)})
            for name, array in part.shape.unpack(part.weights).items():
                arrays[_prefix(index) + name] = array.astype(np.float32)
        details = {"classes": self.classes, "label_type": self.label_type, "parts": parts}
        storage.save(path, "model", arrays, details | {"preprocessing": self.encoder.to_dict()})

    @classmethod
    def load(cls, path: Path) -> "Classifier":
        with storage.loading(path, "model") as (arrays, details):
            if details["format_version"] == 1:  # one part, described at the top
                details["parts"] = [{**details, "share": 1.0, "name": "base"}]
            parts = [_load_part(stored, arrays, _prefix(index)) for index, stored in enumerate(details["parts"])]
            return cls(parts, Encoder.from_dict(details["preprocessing"]), details["classes"], details["label_type"])


def _prefix(index: int) -> str:
    """Of the names of a part's arrays in the file."""
    return f"part{index}." if index else ""


def _load_part(stored: dict[str, Any], arrays: dict[str, np.ndarray], prefix: str) -> Part:
    shape = Shape.from_dict(stored["shape"])
    flat = [arrays[prefix + name].reshape(-1, math.prod(size)) for name, size in shape.parameters().items()]
    weights = np.concatenate(flat, axis=1, dtype=np.float32)
    return Part(shape, weights, stored["temperature"], stored["share"], stored["name"])
