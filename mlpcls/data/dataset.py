"""Labelled rows, read and split, whatever their source."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from mlpcls.config.schema import Dataset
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

    def rows_of(self, *wanted: int) -> np.ndarray:
        return np.flatnonzero(np.isin(self.splits, wanted))

    def fingerprint(self) -> str:
        """Changes with any value, label or split, but not with the way in which the file was saved."""
        digest = hashlib.sha256(json.dumps([self.classes, sorted(self.columns)]).encode())
        groups = np.zeros(0) if self.groups is None else self.groups
        for column in (self.labels, self.splits, groups, *(self.columns[name] for name in sorted(self.columns))):
            if isinstance(column, Text):
                digest.update(json.dumps(column.values).encode())
                column = column.codes
            # As float32, since generated points differ in their last digits from one processor to another.
            with np.errstate(over="ignore"):
                digest.update(np.nan_to_num(column.astype("<f4"), nan=np.pi).tobytes())
        return digest.hexdigest()

    def fingerprints(self, spec: Dataset, rows: Mapping[str, np.ndarray]) -> dict[str, str]:
        """Of all the data, and of which rows are dev and test: scores compare only where those are equal."""
        whole = self.fingerprint()
        # A file's rows are the same rows whichever columns are used. Generated points move with their settings.
        source = json.dumps([self.classes, self.layout, whole if spec.path is None else None]).encode()
        numbered = np.stack([self.row_numbers, self.labels], axis=1).astype("<i8")
        of_rows = {
            split: hashlib.sha256(source + numbered[rows[split]].tobytes()).hexdigest() for split in ("dev", "test")
        }
        return {"data": whole, **of_rows}


def from_arrays(spec: Dataset, features: np.ndarray, labels: np.ndarray, names: list[str], classes: list[str]) -> Data:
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
