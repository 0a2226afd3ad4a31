"""The rows that a model is explained on, and its predictions when their values are replaced."""

from dataclasses import dataclass

import numpy as np

from mlpcls.prediction.classifier import Classifier

MAX_FLOPS = 2e10  # for one measurement of all columns, so that a report is not held up
MIN_ROWS = 50
MAX_ROWS = 1_000


@dataclass(frozen=True)
class Sample:
    """Some of a run's dev rows, or train rows if it has none. It never holds a test row."""

    split: str
    inputs: np.ndarray
    labels: np.ndarray
    folds: np.ndarray
    unclipped: dict[int, np.ndarray]  # own values in the columns that scaling clips, by index

    def log_probabilities(
        self, classifier: Classifier, n_rows: int, indices: list[int], new: np.ndarray
    ) -> np.ndarray:
        """Predict several versions of the first rows, each row by its own fold's members.

        The versions have other values at these `indices` of an encoded row. `new` is
        `[versions, rows or 1, indices]`, and the result is `[versions, rows, classes]`.
        """
        n_versions = len(new)
        versions = np.tile(self.inputs[:n_rows], (n_versions, 1, 1))
        versions[:, :, indices] = new
        folds = np.tile(self.folds[:n_rows], n_versions)
        flat = classifier.out_of_fold(versions.reshape(len(folds), -1), folds)
        return flat.reshape(n_versions, n_rows, -1)


def rows_within_budget(model: Classifier, n_passes: int, max_rows: int = MAX_ROWS) -> int:
    """Return how many rows the model can afford to predict `n_passes` times."""
    n_affordable = MAX_FLOPS / n_passes / model.cost_per_row
    return int(np.clip(n_affordable, MIN_ROWS, max_rows))
