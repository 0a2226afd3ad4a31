"""A trained model, whole: preprocessing, members, temperature and classes. It lives in `model.safetensors`."""

import dataclasses
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from mlpcls import metrics, storage
from mlpcls.data.encoding import Encoder
from mlpcls.model import MLP, build, logits_in_chunks
from mlpcls.shape import Shape


@dataclass(frozen=True)
class Classifier:
    module: MLP
    encoder: Encoder
    classes: list[str]
    temperature: float = 1.0

    def log_probabilities(self, inputs: np.ndarray, member_of_row: np.ndarray | None = None) -> np.ndarray:
        """Of the members' mean probability, or of one given member for each row, as out-of-fold scores need."""
        result, start = np.empty((len(inputs), len(self.classes))), 0
        like = self.module.get_parameter("weight0")
        for logits in logits_in_chunks(self.module, torch.from_numpy(inputs).to(like)):
            n = logits.shape[1]
            each = metrics.log_softmax(logits.cpu().numpy().astype(float) / self.temperature)
            if member_of_row is None:
                top = each.max(axis=0)
                result[start : start + n] = top + np.log(np.exp(each - top).sum(axis=0)) - math.log(len(each))
            else:
                result[start : start + n] = each[member_of_row[start : start + n], np.arange(n)]
            start += n
        return result

    def save(self, path: Path) -> None:
        details = {
            "classes": self.classes,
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
            return cls(module, Encoder.from_dict(details["preprocessing"]), details["classes"], details["temperature"])
