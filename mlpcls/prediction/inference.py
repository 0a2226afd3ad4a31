"""A saved model on a new table: its rows read, encoded and predicted, a chunk at a time."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from mlpcls import metrics
from mlpcls.config.schema import ReadOptions
from mlpcls.data import labels as labelling
from mlpcls.data.grouping import group_codes
from mlpcls.data.hashing import row_hashes
from mlpcls.data.identifiers import IDENTIFIER
from mlpcls.data.known_formats import read_with_formats
from mlpcls.data.open_tables import open_new_table
from mlpcls.data.reading.columns import Column, Text, concatenate_text
from mlpcls.data.reading.parsing import as_text
from mlpcls.data.reading.table import Table
from mlpcls.data.row_weights import labelled_rows, read_weights
from mlpcls.errors import InputError
from mlpcls.messages import brief, count
from mlpcls.prediction import drift
from mlpcls.prediction.classifier import Classifier

CHUNK_VALUES = 1_000_000  # probabilities held at a time

log = logging.getLogger(__name__)


class PredictedChunk(NamedTuple):
    cells: pl.DataFrame
    inputs: np.ndarray
    log_probabilities: np.ndarray
    row_numbers: np.ndarray  # among the table's data rows, from 1


@dataclass(frozen=True)
class Predicted:
    """Labelled rows, ready to be scored."""

    log_probabilities: np.ndarray
    labels: np.ndarray
    classes: list[str]  # the model's, then any labels that it never saw
    by: Text | np.ndarray | None = None  # the column that divides them into segments
    weights: np.ndarray | None = None
    groups: np.ndarray | None = None
    hashes: np.ndarray | None = None  # of the encoded rows

    def __getitem__(self, rows: np.ndarray) -> "Predicted":
        columns: dict[str, Any] = {
            name: own[rows] for name, own in vars(self).items() if isinstance(own, Column)
        }
        return replace(self, **columns)

    def score(self, costs: np.ndarray | None, sizes: np.ndarray | None) -> metrics.Score:
        return metrics.score(
            self.log_probabilities,
            self.labels,
            self.classes,
            costs,
            sizes,
            self.weights,
            self.groups,
        )


def predict_chunks(
    classifier: Classifier, table: Table, reading: ReadOptions
) -> Iterator[PredictedChunk]:
    n_rows, total = 0, np.zeros(len(classifier.classes))
    for cells, inputs in encode_chunks(classifier, table, reading):
        log_probabilities = classifier.log_probabilities(inputs)
        yield PredictedChunk(cells, inputs, log_probabilities, n_rows + 1 + np.arange(len(inputs)))
        n_rows += len(inputs)
        total += np.exp(log_probabilities).sum(axis=0)
    drift.report_mean_prediction(classifier, total / n_rows, n_rows)


def predict_labelled(
    classifier: Classifier, path: Path, reading: ReadOptions, by: str | None = None
) -> Predicted:
    table = open_for(classifier, path, reading)
    name = classifier.encoder.target
    if (target := table.lookup_all([name]).get(name)) is None:
        raise InputError(
            f"{path}: missing the target column {name!r}. For a table without labels, use `mlpcls predict`."
        )
    divider = None if by is None else table.find(by, "--by")
    weight, group = (
        _column_for(classifier, table, "weight"),
        _column_for(classifier, table, "group", IDENTIFIER),
    )
    texts: dict[str, list[Text]] = {
        own: [] for own in (target, divider, weight, group) if own is not None
    }
    parts, hashes = [], []
    for cells, inputs, log_probabilities, _ in predict_chunks(classifier, table, reading):
        parts.append(log_probabilities)
        hashes.append(row_hashes(inputs, classifier.encoder.inexact_indices))
        for own, column in texts.items():
            column.append(as_text(cells[own]))
    written = {own: concatenate_text(column) for own, column in texts.items()}
    classes, labels = labelling.match_classes(
        written[target], name, classifier.classes, reading.gap_labels
    )
    if unseen := classes[len(classifier.classes) :]:
        n_rows = count(int((labels >= len(classifier.classes)).sum()), "row")
        log.warning(
            f"{path}: labels that the model never saw count as errors, in {n_rows}: {brief(unseen)}."
        )
    predicted = Predicted(
        np.concatenate(parts),
        labels,
        classes,
        by=None if divider is None else written[divider],
        weights=None
        if weight is None
        else read_weights(written[weight], reading, table.decimal_hint),
        groups=None if group is None else group_codes(written[group]),
        hashes=np.concatenate(hashes),
    )
    return predicted[labelled_rows(labels, str(path), predicted.weights)]


def _column_for(classifier: Classifier, table: Table, *roles: str) -> str | None:
    """The table's first column that training set aside for one of these roles, in order of preference."""
    names = [
        name for role in roles for name, why in classifier.encoder.dropped.items() if why == role
    ]
    found = table.lookup_all(names)
    return next((found[name] for name in names if name in found), None)


def encode_chunks(
    classifier: Classifier, table: Table, reading: ReadOptions
) -> Iterator[tuple[pl.DataFrame, np.ndarray]]:
    """Some rows at a time, as the file has them and encoded. Notes on drift come after the last."""
    monitor = drift.DriftMonitor(classifier.encoder, classifier.class_sizes)
    step = max(1, CHUNK_VALUES // len(classifier.classes))
    for chunk, columns in read_with_formats(
        table, classifier.encoder.formats, reading, _categories(classifier)
    ):
        inputs = monitor.encode(columns)
        for start in range(0, max(len(inputs), 1), step):
            yield chunk[start : start + step], inputs[start : start + step]
    monitor.report()


def open_for(classifier: Classifier, path: Path, reading: ReadOptions) -> Table:
    encoder = classifier.encoder
    return open_new_table(
        path, reading, encoder.layout, encoder.target, encoder.formats, _categories(classifier)
    )


def _categories(classifier: Classifier) -> dict[str, dict[str, int]]:
    return {category.name: category.codes for category in classifier.encoder.categories}
