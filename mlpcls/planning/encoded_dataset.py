"""The data as training gets it: encoded, and split into folds.

It doesn't depend on the network, so the runs of a sweep share it.
"""

import dataclasses
from dataclasses import dataclass

import numpy as np

from mlpcls import metrics
from mlpcls.config.schema import Config
from mlpcls.data import pretrained
from mlpcls.data.dataset import Data
from mlpcls.data.encoding import Encoder, fit_encoder
from mlpcls.data.splits import DEV, TEST, TRAIN, assign_folds, assign_period_folds, subsample
from mlpcls.data.timeline import Timeline
from mlpcls.planning import presets
from mlpcls.planning.presets import Preprocessing
from mlpcls.prediction.classifier import Classifier

MAX_UNSCALING_ERROR = 1e-3  # of a column's range, which is about a pixel in a figure


@dataclass(frozen=True)
class EncodedDataset:
    """A data set's rows as the network's inputs, with their labels, splits and folds."""

    encoder: Encoder
    classes: list[str]
    inputs: np.ndarray
    labels: np.ndarray
    # The indices of the train, dev and test rows. With folds, the dev rows are train rows as well.
    rows: dict[str, np.ndarray]
    fold_of_dev_row: np.ndarray | None  # None where all members share one dev split
    preprocessing: Preprocessing
    row_weights: np.ndarray | None = None
    groups: np.ndarray | None = None
    timeline: Timeline | None = None  # only where the newest rows test
    # The numeric columns that scaling clips, as the table has them, by their index in a row.
    unclipped: dict[int, np.ndarray] = dataclasses.field(default_factory=dict)

    @property
    def weights(self) -> np.ndarray:
        """Each row's weight, with a mean of 1 in training, so that `lr` keeps its meaning."""
        if self.row_weights is None:
            return np.ones(len(self.labels))
        return self.row_weights / self.row_weights[self.rows["train"]].mean()

    @property
    def n_members(self) -> int:
        """The number of networks that each recipe trains."""
        return self.preprocessing.folds

    @property
    def class_sizes(self) -> np.ndarray:
        """The number of training rows in each class, or their total weight."""
        train = self.rows["train"]
        weights = None if self.row_weights is None else self.weights[train]
        return np.bincount(self.labels[train], weights, len(self.classes))

    @property
    def all_folds(self) -> np.ndarray | None:
        """Each train row's fold, as `assemble` takes them, or None if there are no folds."""
        if self.fold_of_dev_row is None:
            return None
        folds = np.full(len(self.labels), self.n_members)  # a fold that no member leaves out
        folds[self.rows["dev"]] = self.fold_of_dev_row
        return folds[self.rows["train"]]

    def unclipped_rows(self, rows: np.ndarray) -> dict[int, np.ndarray]:
        """Return some rows of `unclipped`, for figures to draw."""
        return {index: values[rows] for index, values in self.unclipped.items()}

    def member_rows(self, fold: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the train rows and the dev rows of the member that leaves out this fold."""
        if self.fold_of_dev_row is None:
            return self.rows["train"], self.rows["dev"]
        dev = self.rows["dev"][self.fold_of_dev_row == fold]
        return self.train_rows_without(dev), dev

    def train_rows_without(self, left_out: np.ndarray) -> np.ndarray:
        """Return the train rows that are not among `left_out`."""
        train = self.rows["train"]
        return train[np.isin(train, left_out, invert=True, kind="table")]

    def log_probabilities(self, classifier: Classifier, split: str) -> np.ndarray:
        """Predict a split's rows. With folds, the dev rows are predicted out of fold."""
        inputs = self.inputs[self.rows[split]]
        if split == "dev" and self.fold_of_dev_row is not None:
            return classifier.out_of_fold(inputs, self.fold_of_dev_row)
        return classifier.log_probabilities(inputs)

    def score(
        self, log_probabilities: np.ndarray, split: str, costs: np.ndarray | None
    ) -> metrics.Score:
        """Score the predictions for a split's rows, with those rows' weights and groups."""
        rows = self.rows[split]
        return metrics.score(
            log_probabilities,
            self.labels[rows],
            self.classes,
            costs,
            self.class_sizes,
            _take(self.row_weights, rows),
            _take(self.groups, rows),
        )

    def sample(self, max_rows: int) -> tuple["EncodedDataset", np.ndarray]:
        """Sample at most `max_rows` train rows and as many dev rows, and no test rows.

        Returns the sample, and the indices of its rows in this data set.
        """
        train_sample = subsample(len(self.rows["train"]), max_rows)
        dev_sample = subsample(len(self.rows["dev"]), max_rows)
        train = self.rows["train"][train_sample]
        dev = self.rows["dev"][dev_sample]
        kept = np.union1d(train, dev)
        sample = dataclasses.replace(
            self,
            inputs=self.inputs[kept],
            labels=self.labels[kept],
            rows={"train": np.searchsorted(kept, train), "dev": np.searchsorted(kept, dev)},
            fold_of_dev_row=_take(self.fold_of_dev_row, dev_sample),
            row_weights=_take(self.row_weights, kept),
            groups=_take(self.groups, kept),
            timeline=self.timeline and self.timeline.take(kept),
            unclipped={},  # a sample is never drawn
        )
        return sample, kept


def encode_dataset(config: Config, data: Data) -> EncodedDataset:
    """Assign the folds, fit an encoder to the rows that will train, and encode all rows."""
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
    config: Config, data: Data, n_members: int, fold_size: float | None = None
) -> np.ndarray | None:
    """Return the fold of each train and dev row, or None if all members share the dev split.

    `fold_size` makes more folds than there are members. All members train on the further ones.
    """
    if n_members == 1:
        return None
    if config.dataset.order is not None and data.timeline is None:  # as earlier readers give it
        return None
    n_folds = n_members
    if fold_size:
        n_folds = max(n_members, round(1 / fold_size))
    rows = data.rows_of(TRAIN, DEV)
    groups = _take(data.groups, rows)
    if data.timeline is not None:
        return assign_period_folds(data.timeline.times[rows], n_folds, groups)
    return assign_folds(data.labels[rows], n_folds, config.dataset.seed, groups)


def assemble(
    data: Data, encoder: Encoder, folds: np.ndarray | None, preprocessing: Preprocessing
) -> EncodedDataset:
    """Encode the data with a given encoder and folds, such as those of a stored run."""
    train = data.rows_of(TRAIN)
    dev = data.rows_of(DEV)
    fold_of_dev_row = None
    if folds is not None:
        is_left_out = folds < preprocessing.folds  # by some member
        train = data.rows_of(TRAIN, DEV)
        dev = train[is_left_out]
        fold_of_dev_row = folds[is_left_out]
    return EncodedDataset(
        encoder=encoder,
        classes=data.classes,
        inputs=encoder.encode(data.columns),
        labels=data.labels,
        rows={"train": train, "dev": dev, "test": data.rows_of(TEST)},
        fold_of_dev_row=fold_of_dev_row,
        preprocessing=preprocessing,
        row_weights=data.weights,
        groups=data.groups,
        timeline=data.timeline,
        unclipped=_clipped_columns(data, encoder),
    )


def _clipped_columns(data: Data, encoder: Encoder) -> dict[int, np.ndarray]:
    """Copy the numeric columns with a value that can't be recovered from its scaled one."""
    columns = {}
    for index, number in enumerate(encoder.numbers):
        values = np.asarray(data.columns[number.name])
        extremes = np.array([np.fmin.reduce(values), np.fmax.reduce(values)], float)
        recovered = number.unscale(number.scale(extremes).astype(np.float32))
        if np.abs(recovered - extremes).max() > MAX_UNSCALING_ERROR * np.ptp(extremes):
            columns[index] = values.astype(float)
    return columns


def _take(values: np.ndarray | None, rows: np.ndarray) -> np.ndarray | None:
    """Select rows of an array that may be absent."""
    if values is None:
        return None
    return values[rows]
