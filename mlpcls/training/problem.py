"""The data as members meet it: encoded, and dealt into folds. It doesn't depend on the network, so sweeps share it."""

import dataclasses
from dataclasses import dataclass

import numpy as np

from mlpcls.config.schema import Config
from mlpcls.data.dataset import Data
from mlpcls.data.encoding import Encoder, fit_encoder
from mlpcls.data.splits import DEV, TEST, TRAIN, assign_folds
from mlpcls.training import presets


@dataclass(frozen=True)
class Problem:
    encoder: Encoder
    classes: list[str]
    inputs: np.ndarray
    labels: np.ndarray
    rows: dict[str, np.ndarray]  # of train, dev and test. With folds, both train and dev are the pooled rows.
    fold_of_dev_row: np.ndarray | None  # None where all members share one dev split
    n_members: int
    scaling: str

    def member_rows(self, fold: int) -> tuple[np.ndarray, np.ndarray]:
        if self.fold_of_dev_row is None:
            return self.rows["train"], self.rows["dev"]
        return self.rows["train"][self.fold_of_dev_row != fold], self.rows["dev"][self.fold_of_dev_row == fold]

    def sample(self, most: int) -> tuple["Problem", np.ndarray]:
        """At most so many train and so many dev rows, no test rows, and the places of those rows in this problem."""
        picks = {split: spread(len(self.rows[split]), most) for split in ("train", "dev")}
        kept = np.union1d(*(self.rows[split][pick] for split, pick in picks.items()))
        rows = {split: np.searchsorted(kept, self.rows[split][pick]) for split, pick in picks.items()}
        folds = None if self.fold_of_dev_row is None else self.fold_of_dev_row[picks["dev"]]
        parts = {"inputs": self.inputs[kept], "labels": self.labels[kept], "rows": rows, "fold_of_dev_row": folds}
        return dataclasses.replace(self, **parts), kept


def prepare(config: Config, data: Data, encoder: Encoder | None = None) -> Problem:
    """A stored run passes its own encoder."""
    pool = data.rows_of(TRAIN, DEV)
    groups = None if data.groups is None else data.groups[pool]
    config = presets.for_rows(config, len(pool), len(pool if groups is None else np.unique(groups)))
    rows, folds = {"train": data.rows_of(TRAIN), "dev": data.rows_of(DEV), "test": data.rows_of(TEST)}, None
    if config.folds > 1 and config.dataset.order is None:
        rows |= {"train": pool, "dev": pool}
        folds = assign_folds(data.labels[pool], config.folds, config.dataset.seed, groups)
    encoder = encoder or fit_encoder(data, rows["train"], config.scaling, config.dataset.spellings)
    return Problem(
        encoder, data.classes, encoder.encode(data.columns), data.labels, rows, folds, config.folds, config.scaling
    )


def spread(n: int, most: int) -> np.ndarray:
    """All of range(n), or always the same `most` of them from all over it."""
    return np.arange(n) if n <= most else np.sort(np.random.default_rng(0).choice(n, most, replace=False))
