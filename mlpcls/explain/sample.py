"""The rows that a model is explained on: some of its run's dev rows, and never a test row."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from mlpcls.model.classifier import Classifier

MOST_FLOPS = 2e10


@dataclass(frozen=True)
class Sample:
    split: str
    inputs: np.ndarray
    labels: np.ndarray
    folds: np.ndarray

    def log_probabilities(self, classifier: Classifier, n_rows: int, places: list[int], new: np.ndarray) -> np.ndarray:
        """`[versions, rows, classes]` for the first rows, each from its own fold's members.

        Each version has other values in the given places: `new` is `[versions, rows or 1, places]`.
        """
        changed = np.tile(self.inputs[:n_rows], (len(new), 1, 1))
        changed[:, :, places] = new
        folds = np.tile(self.folds[:n_rows], len(new))
        flat = classifier.out_of_fold(changed.reshape(len(folds), -1), folds)
        return flat.reshape(len(new), n_rows, -1)


class Costly(Protocol):
    """A network's shape, or a whole classifier."""

    @property
    def cost_per_row(self) -> int: ...


def rows_within_budget(model: Costly, n_passes: int, effort: int = 1) -> int:
    """`effort` multiplies the budget, for a command that does nothing else."""
    return int(np.clip(effort * MOST_FLOPS / n_passes / model.cost_per_row, 50, effort * 1_000))
