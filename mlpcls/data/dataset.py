"""Labelled rows, read and split, whatever their source."""

from dataclasses import dataclass, field

import numpy as np

from mlpcls.config.schema import DataSpec
from mlpcls.data import splits
from mlpcls.data.reading.columns import Column, Format, Text


@dataclass(frozen=True)
class Data:
    columns: dict[str, Column]  # what may become features
    formats: dict[str, Format]
    target: str
    classes: list[str]
    labels: np.ndarray  # int32 places in `classes`
    splits: np.ndarray
    row_numbers: np.ndarray  # among the source's data rows, from 1
    layout: list[str]  # all of the source's columns in order, to read a later file that has no header
    set_aside: dict[str, str] = field(default_factory=dict)  # column -> why it is no feature
    declared: frozenset[str] = frozenset()  # columns that the user vouches for, so they are no identifiers
    groups: np.ndarray | None = None
    written: dict[str, Text] = field(default_factory=dict)  # columns that are only shown, as the file has them

    def rows_of(self, *wanted: int) -> np.ndarray:
        return np.flatnonzero(np.isin(self.splits, wanted))


def from_arrays(spec: DataSpec, features: np.ndarray, labels: np.ndarray, names: list[str], classes: list[str]) -> Data:
    assert spec.split is not None
    return Data(
        columns=dict(zip(names, features.T.astype(float), strict=True)),
        formats=dict.fromkeys(names, Format("number")),
        target="label",
        classes=classes,
        labels=labels.astype(np.int32),
        splits=splits.assign_splits(labels, splits.split_sizes(spec.split, len(labels)), spec.seed),
        row_numbers=np.arange(1, len(labels) + 1),
        layout=[*names, "label"],
        declared=frozenset(names),
    )
