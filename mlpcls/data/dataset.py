"""A data set in memory: its feature columns, its labels, and each row's split."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mlpcls.config.schema import DataSpec
from mlpcls.data.reading.columns import Column, Format, Text
from mlpcls.data.splits import TRAIN, split_rows


@dataclass(frozen=True)
class Data:
    columns: dict[str, Column]  # the features by name, before scaling and encoding
    target: str  # the name of the label column
    classes: list[str]
    labels: np.ndarray  # each row's class, as an index into `classes`
    splits: np.ndarray  # each row's split: TRAIN, DEV, TEST or UNUSED

    # These let a trained model read a new file as it read the training data.
    formats: dict[str, Format]  # how each column's cells are parsed
    layout: list[str]  # all column names in order, for a file that has no header
    row_numbers: np.ndarray  # each row's position in the source, from 1

    # Only tables need these.
    set_aside: dict[str, str] = field(default_factory=dict)  # column -> why it is not a feature
    declared: frozenset[str] = (
        frozenset()
    )  # columns whose kind is given, so they are never dropped as identifiers
    groups: np.ndarray | None = (
        None  # rows with the same group code stay in the same split and fold
    )
    group_column: str | None = None
    repeats: str = ""  # says which rows were found to be dependent, if any
    weights: np.ndarray | None = None
    written: dict[str, Text] = field(
        default_factory=dict
    )  # cells as the file has them, to show in outputs

    def rows_of(self, *wanted: int) -> np.ndarray:
        """The indices of the rows in these splits, as in `data.rows_of(TRAIN, DEV)`."""
        return np.flatnonzero(np.isin(self.splits, wanted))

    def divided(self, n_parts: np.ndarray) -> "Data":
        """Each row as so many rows, which share its weight."""
        assert self.weights is not None
        rows = np.arange(len(n_parts)).repeat(n_parts)
        arrays: dict[str, Any] = {
            key: each[rows] for key, each in vars(self).items() if isinstance(each, np.ndarray)
        }
        columns = {name: column[rows] for name, column in self.columns.items()}
        written = {name: cells[rows] for name, cells in self.written.items()}
        arrays["weights"] /= n_parts[rows]
        return replace(self, columns=columns, written=written, **arrays)


def from_arrays(
    spec: DataSpec, features: np.ndarray, labels: np.ndarray, names: list[str], classes: list[str]
) -> Data:
    """Split `features` ([rows, columns]) and `labels` into train, dev and test rows, stratified by class."""
    splits = split_rows(labels, spec)
    columns = dict(zip(names, features.T.astype(float), strict=True))
    return Data(
        columns=columns,
        target="label",
        classes=classes,
        labels=labels.astype(np.int32),
        splits=splits,
        formats={
            name: Format("number").with_span(values[splits == TRAIN])
            for name, values in columns.items()
        },
        layout=[*names, "label"],
        row_numbers=np.arange(1, len(labels) + 1),
        declared=frozenset(names),
    )
