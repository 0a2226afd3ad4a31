"""A data set in memory: its feature columns, its labels, and each row's split."""

from dataclasses import dataclass, field, replace

import numpy as np

from mlpcls.config.schema import DataSpec
from mlpcls.data.reading.columns import Column, Format, Text
from mlpcls.data.splits import TRAIN, split_rows
from mlpcls.data.timeline import Timeline


@dataclass(frozen=True)
class Data:
    """A labelled data set that has been read and split, but not yet encoded."""

    columns: dict[str, Column]  # the features by name
    target: str  # the name of the label column
    classes: list[str]
    labels: np.ndarray  # each row's class, as an index into `classes`
    splits: np.ndarray  # each row's split: TRAIN, DEV, TEST or UNUSED

    # These let a trained model read a new file as it read the training data.
    formats: dict[str, Format]  # how each column's cells are parsed
    layout: list[str]  # all column names in order, for a file that has no header
    row_numbers: np.ndarray  # each row's position in the source, from 1

    # Only tables need the rest.
    set_aside: dict[str, str] = field(default_factory=dict)  # column -> why it is not a feature
    # Columns whose kind is given, and which are therefore never dropped as identifiers.
    declared: frozenset[str] = frozenset()
    # Each row's group. The rows of a group stay in one split and one fold.
    groups: np.ndarray | None = None
    group_column: str | None = None
    timeline: Timeline | None = None  # only where the newest rows test
    repeats: str = ""  # says which rows were found to be dependent, if any
    weights: np.ndarray | None = None  # each row's sample weight
    # Some columns' cells as the file has them, to show in outputs.
    written: dict[str, Text] = field(default_factory=dict)
    has_test_file: bool = False  # whether the test rows came apart from the training rows

    def rows_of(self, *splits: int) -> np.ndarray:
        """Return the indices of the rows in these splits, as in `data.rows_of(TRAIN, DEV)`."""
        return np.flatnonzero(np.isin(self.splits, splits))

    def repeat_rows(self, n_copies: np.ndarray) -> "Data":
        """Repeat row i `n_copies[i]` times, and divide its weight equally among the copies."""
        assert self.weights is not None
        rows = np.arange(len(n_copies)).repeat(n_copies)
        return replace(
            self,
            columns={name: column[rows] for name, column in self.columns.items()},
            labels=self.labels[rows],
            splits=self.splits[rows],
            row_numbers=self.row_numbers[rows],
            groups=None if self.groups is None else self.groups[rows],
            weights=self.weights[rows] / n_copies[rows],
            written={name: cells[rows] for name, cells in self.written.items()},
        )


def from_arrays(
    spec: DataSpec, features: np.ndarray, labels: np.ndarray, names: list[str], classes: list[str]
) -> Data:
    """Make a data set from numbers `[rows, columns]` and labels, with a stratified split."""
    splits = split_rows(labels, spec)
    is_training = splits == TRAIN
    columns = dict(zip(names, features.T.astype(float), strict=True))
    formats = {
        name: Format("number").with_span(values[is_training]) for name, values in columns.items()
    }
    return Data(
        columns=columns,
        target="label",
        classes=classes,
        labels=labels.astype(np.int32),
        splits=splits,
        formats=formats,
        layout=[*names, "label"],
        row_numbers=np.arange(1, len(labels) + 1),
        declared=frozenset(names),
    )
