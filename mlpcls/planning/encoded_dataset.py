"""The data as training gets it: encoded, and split into folds. It doesn't depend on the network, so sweeps share it."""

import dataclasses
from dataclasses import dataclass

import numpy as np

from mlpcls import metrics
from mlpcls.config.schema import Config
from mlpcls.data import pretrained
from mlpcls.data.dataset import Data
from mlpcls.data.encoding import Encoder, fit_encoder
from mlpcls.data.splits import DEV, TEST, TRAIN, assign_folds, subsample
from mlpcls.planning import presets
from mlpcls.planning.presets import Preprocessing
from mlpcls.prediction.classifier import Classifier


@dataclass(frozen=True)
class EncodedDataset:
    encoder: Encoder
    classes: list[str]
    inputs: np.ndarray
    labels: np.ndarray
    rows: dict[
        str, np.ndarray
    ]  # of train, dev and test. With folds, the dev rows are train rows as well.
    fold_of_dev_row: np.ndarray | None  # None where all members share one dev split
    preprocessing: Preprocessing
    row_weights: np.ndarray | None = None
    groups: np.ndarray | None = None

    @property
    def weights(self) -> np.ndarray:
        """Of each row, with a mean of 1 over the training rows, so that `lr` keeps its meaning."""
        if self.row_weights is None:
            return np.ones(len(self.labels))
        return self.row_weights / self.row_weights[self.rows["train"]].mean()

    @property
    def n_members(self) -> int:
        return self.preprocessing.folds

    @property
    def class_sizes(self) -> np.ndarray:
        """Among the training rows, by weight."""
        train = self.rows["train"]
        weights = None if self.row_weights is None else self.weights[train]
        return np.bincount(self.labels[train], weights, len(self.classes))

    @property
    def all_folds(self) -> np.ndarray | None:
        """Of each train row, as `assemble` takes them."""
        if self.fold_of_dev_row is None:
            return None
        folds = np.full(len(self.labels), self.n_members)
        folds[self.rows["dev"]] = self.fold_of_dev_row
        return folds[self.rows["train"]]

    def member_rows(self, fold: int) -> tuple[np.ndarray, np.ndarray]:
        """A member's train rows and dev rows."""
        if self.fold_of_dev_row is None:
            return self.rows["train"], self.rows["dev"]
        dev = self.rows["dev"][self.fold_of_dev_row == fold]
        return self.train_rows_without(dev), dev

    def train_rows_without(self, left_out: np.ndarray) -> np.ndarray:
        return self.rows["train"][np.isin(self.rows["train"], left_out, invert=True, kind="table")]

    def log_probabilities(self, classifier: Classifier, split: str) -> np.ndarray:
        """With folds, each dev row is scored by the members that didn't train on it."""
        inputs = self.inputs[self.rows[split]]
        if split == "dev" and self.fold_of_dev_row is not None:
            return classifier.out_of_fold(inputs, self.fold_of_dev_row)
        return classifier.log_probabilities(inputs)

    def score(
        self, log_probabilities: np.ndarray, split: str, costs: np.ndarray | None
    ) -> metrics.Score:
        rows = self.rows[split]
        weights, groups = (
            None if each is None else each[rows] for each in (self.row_weights, self.groups)
        )
        labels = self.labels[rows]
        return metrics.score(
            log_probabilities, labels, self.classes, costs, self.class_sizes, weights, groups
        )

    def sample(self, most: int) -> tuple["EncodedDataset", np.ndarray]:
        """At most so many train and so many dev rows, no test rows, and the indices of those rows."""
        picks = {split: subsample(len(self.rows[split]), most) for split in ("train", "dev")}
        kept = np.union1d(*(self.rows[split][pick] for split, pick in picks.items()))
        rows = {
            split: np.searchsorted(kept, self.rows[split][pick]) for split, pick in picks.items()
        }
        folds = None if self.fold_of_dev_row is None else self.fold_of_dev_row[picks["dev"]]
        names = ("inputs", "labels", "row_weights", "groups")
        arrays = {
            name: getattr(self, name)[kept] for name in names if getattr(self, name) is not None
        }
        return dataclasses.replace(self, rows=rows, fold_of_dev_row=folds, **arrays), kept


def encode_dataset(config: Config, data: Data) -> EncodedDataset:
    preprocessing = presets.resolve_preprocessing(config, data)
    folds = make_folds(config, data, preprocessing.folds, preprocessing.fold_size)
    train_rows = data.rows_of(TRAIN) if folds is None else data.rows_of(TRAIN, DEV)
    spec = config.dataset
    with pretrained.on_device(config.device):
        encoder = fit_encoder(
            data, train_rows, preprocessing.scaling, spec.spellings, spec.text, spec.text_encoder
        )
        return assemble(data, encoder, folds, preprocessing)


def make_folds(
    config: Config, data: Data, n_folds: int, fold_size: float | None = None
) -> np.ndarray | None:
    """The fold of each train and dev row. Rows in order of time get none: a member would learn from its future.

    `fold_size` makes more folds than there are members. All members train on the further ones.
    """
    if n_folds == 1 or config.dataset.order is not None:
        return None
    pool = data.rows_of(TRAIN, DEV)
    groups = None if data.groups is None else data.groups[pool]
    n_folds = max(n_folds, round(1 / (fold_size or 1)))
    return assign_folds(data.labels[pool], n_folds, config.dataset.seed, groups)


def assemble(
    data: Data, encoder: Encoder, folds: np.ndarray | None, preprocessing: Preprocessing
) -> EncodedDataset:
    """A stored run comes here with its own encoder and folds."""
    rows = {"train": data.rows_of(TRAIN), "dev": data.rows_of(DEV), "test": data.rows_of(TEST)}
    if folds is not None:
        pool, is_left_out = data.rows_of(TRAIN, DEV), folds < preprocessing.folds
        rows |= {"train": pool, "dev": pool[is_left_out]}
        folds = folds[is_left_out]
    return EncodedDataset(
        encoder=encoder,
        classes=data.classes,
        inputs=encoder.encode(data.columns),
        labels=data.labels,
        rows=rows,
        fold_of_dev_row=folds,
        preprocessing=preprocessing,
        row_weights=data.weights,
        groups=data.groups,
    )
