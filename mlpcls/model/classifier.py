"""A trained model, whole: preprocessing, members, temperature and classes. It lives in `model.safetensors`."""

import dataclasses
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from mlpcls import metrics, storage
from mlpcls.data.encoding import Encoder
from mlpcls.model.network import MLP, build, logits_in_chunks
from mlpcls.model.shape import Shape
from mlpcls.training.problem import Problem


@dataclass(frozen=True)
class Classifier:
    module: MLP
    encoder: Encoder
    classes: list[str]
    temperature: float = 1.0
    label_type: str = "U"  # NumPy's kind for the labels that the estimator was given, to give the same back

    def log_probabilities(self, inputs: np.ndarray) -> np.ndarray:
        """Of the members' mean probability, for encoded rows."""
        result, start = np.empty((len(inputs), len(self.classes))), 0
        for logits in logits_in_chunks(self.module, torch.from_numpy(inputs).to(self.module.get_parameter("weight0"))):
            each = metrics.log_softmax(logits.cpu().numpy().astype(float) / self.temperature)
            top, end = each.max(axis=0), start + logits.shape[1]
            result[start:end], start = top + np.log(np.exp(each - top).mean(axis=0)), end
        return result

    def split_log_probabilities(self, problem: Problem, split: str) -> np.ndarray:
        """With folds, each dev row is scored by the one member that didn't train on it."""
        rows = problem.rows[split]
        if split != "dev" or problem.fold_of_dev_row is None:
            return self.log_probabilities(problem.inputs[rows])
        result = np.empty((len(rows), len(self.classes)))
        for fold in range(problem.n_members):
            own = problem.fold_of_dev_row == fold
            result[own] = self.member(fold).log_probabilities(problem.inputs[rows[own]])
        return result

    def member(self, index: int) -> "Classifier":
        return self.with_weights(self.module.flat_weights()[index : index + 1])

    def with_weights(self, weights: torch.Tensor) -> "Classifier":
        return dataclasses.replace(self, module=build(self.module.shape, weights))

    def save(self, path: Path) -> None:
        details = {
            "classes": self.classes,
            "label_type": self.label_type,
            "temperature": self.temperature,
            "shape": dataclasses.asdict(self.module.shape),
            "preprocessing": self.encoder.to_dict(),
        }
        arrays = {name: value.detach().float().cpu().numpy() for name, value in self.module.named_parameters()}
        storage.save(path, "model", arrays, details)

    @classmethod
    def load(cls, path: Path) -> "Classifier":
        with storage.loading(path, "model") as (arrays, details):
            stored = details["shape"]
            shape = Shape(**stored | {"levels": tuple(stored["levels"]), "hidden": tuple(stored["hidden"])})
            flat = [arrays[name].reshape(-1, math.prod(size)) for name, size in shape.parameters().items()]
            module = build(shape, torch.tensor(np.concatenate(flat, axis=1, dtype=np.float32)))
            encoder = Encoder.from_dict(details["preprocessing"])
            return cls(module, encoder, details["classes"], details["temperature"], details["label_type"])
