"""`view.safetensors`: a sample of a run's rows, and its training. Figures need no more, so the table may move."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mlpcls.data.splits import DEV, SPLITS, TRAIN
from mlpcls.explain.sample import Sample
from mlpcls.metrics import History
from mlpcls.model import storage
from mlpcls.runs import folders


@dataclass(frozen=True)
class View:
    inputs: np.ndarray  # [rows, encoded columns]
    labels: np.ndarray
    splits: np.ndarray
    folds: np.ndarray
    log_probabilities: np.ndarray  # [rows, classes]
    history: History
    snapshots: np.ndarray  # [snapshots, parameters]: the first member's weights as it trained
    snapshot_epochs: np.ndarray
    gradient_sizes: np.ndarray  # [snapshots, weight matrices]

    def save(self, folder: Path) -> None:
        storage.save(folder / folders.VIEW, "view", vars(self) | {"history": self.history.to_array()}, {})

    @classmethod
    def load(cls, folder: Path) -> "View":
        with storage.loading(folder / folders.VIEW, "view") as (arrays, _):
            history = History.from_array(arrays.pop("history"))
            return cls(history=history, **arrays)

    def sample(self) -> Sample:
        """The rows to explain the model on: dev rows, or train rows where there are none.

        They come fold by fold, shuffled within each. So the first few are a fair sample that needs few members.
        """
        split = DEV if (self.splits == DEV).any() else TRAIN
        rows = np.random.default_rng(0).permutation(np.flatnonzero(self.splits == split))
        rows = rows[np.argsort(self.folds[rows], kind="stable")]
        return Sample(SPLITS[split], self.inputs[rows], self.labels[rows], self.folds[rows])
