"""Predicts a table that has labels, and reads what its score needs: weights, groups, segments."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mlpcls.config.schema import ReadOptions
from mlpcls.data.grouping import group_codes
from mlpcls.data.hashing import row_hashes
from mlpcls.data.identifiers import IDENTIFIER
from mlpcls.data.labels import match_classes
from mlpcls.data.reading.columns import Text, concatenate_text
from mlpcls.data.reading.parsing import as_text
from mlpcls.data.reading.table import Table
from mlpcls.data.row_weights import labelled_rows, read_weights
from mlpcls.errors import InputError
from mlpcls.messages import brief, count
from mlpcls.prediction.classifier import Classifier
from mlpcls.prediction.drift.monitor import DriftMonitor
from mlpcls.prediction.inference import open_for, predict_chunks
from mlpcls.prediction.labelled_rows import Predicted
from mlpcls.prediction.overlap import identifier_hashes, identifier_names

log = logging.getLogger(__name__)


def predict_labelled(
    classifier: Classifier,
    path: Path,
    reading: ReadOptions,
    by: Sequence[str] = (),
    monitor: DriftMonitor | None = None,
) -> Predicted:
    """Predict the rows of a table that have a label. `by` names columns to divide them by."""
    table = open_for(classifier, path, reading)
    target_column = _target_column(classifier, table, path)
    by_columns = [table.find(name, "--by") for name in by]
    weight_column = _weight_column(classifier, table, path)
    id_columns = table.lookup_all(identifier_names(classifier.encoder))
    group_column = _column_with_role(classifier, table, "group")
    if group_column is None:
        group_column = _column_with_role(classifier, table, IDENTIFIER)

    wanted = [target_column, *by_columns, weight_column, group_column, *id_columns.values()]
    names = [name for name in wanted if name is not None]
    log_probabilities, hashes, written = _predict_and_keep(
        classifier, table, reading, names, monitor
    )
    classes, labels = _match_labels(classifier, written[target_column], reading, path)
    weights = None
    if weight_column is not None:
        weights = read_weights(written[weight_column], reading, table.decimal_hint)
    groups = None
    if group_column is not None:
        groups = group_codes(written[group_column])
    ids = {name: written[in_table] for name, in_table in id_columns.items()}

    predicted = Predicted(
        log_probabilities,
        labels,
        classes,
        by={name: written[name] for name in by_columns},
        weights=weights,
        groups=groups,
        hashes=hashes,
        id_hashes=identifier_hashes(classifier.encoder, ids),
    )
    return predicted[labelled_rows(labels, str(path), weights)]


def _target_column(classifier: Classifier, table: Table, path: Path) -> str:
    """Return the table's name for the column of labels. Raise if it has none."""
    target = classifier.encoder.target
    names_in_table = table.lookup_all([target])
    if target not in names_in_table:
        raise InputError(
            f"{path}: missing the target column {target!r}. "
            "For a table without labels, use `mlpcls predict`."
        )
    return names_in_table[target]


def _weight_column(classifier: Classifier, table: Table, path: Path) -> str | None:
    """Return the table's column of weights, with a warning if only training had one."""
    column = _column_with_role(classifier, table, "weight")
    for name, reason in classifier.encoder.dropped.items():
        if reason == "weight" and column is None:
            log.warning(
                f"{path} has no column {name!r}, which held training's weights. So each row counts "
                "once, and these scores may not compare with the run's own."
            )
    return column


def _column_with_role(classifier: Classifier, table: Table, role: str) -> str | None:
    """Return the table's first column that training set aside for this role, if it has one."""
    names = [name for name, reason in classifier.encoder.dropped.items() if reason == role]
    names_in_table = table.lookup_all(names)
    for name in names:
        if name in names_in_table:
            return names_in_table[name]
    return None


def _predict_and_keep(
    classifier: Classifier,
    table: Table,
    reading: ReadOptions,
    names: list[str],
    monitor: DriftMonitor | None,
) -> tuple[np.ndarray, np.ndarray, dict[str, Text]]:
    """Return all rows' log-probabilities and hashes, and the named columns as they are written."""
    log_probabilities = []
    hashes = []
    texts: dict[str, list[Text]] = {name: [] for name in names}
    for chunk in predict_chunks(classifier, table, reading, monitor):
        log_probabilities.append(chunk.log_probabilities)
        hashes.append(row_hashes(chunk.inputs, classifier.encoder.inexact_indices))
        for name, pieces in texts.items():
            pieces.append(as_text(chunk.cells[name]))
    written = {name: concatenate_text(pieces) for name, pieces in texts.items()}
    return np.concatenate(log_probabilities), np.concatenate(hashes), written


def _match_labels(
    classifier: Classifier, cells: Text, reading: ReadOptions, path: Path
) -> tuple[list[str], np.ndarray]:
    """Return the classes and each row's label, with a warning if the model never saw some."""
    target = classifier.encoder.target
    classes, labels = match_classes(cells, target, classifier.classes, reading.gap_labels)
    n_known = len(classifier.classes)
    if len(classes) > n_known:
        n_rows = int((labels >= n_known).sum())
        log.warning(
            f"{path}: labels that the model never saw count as errors, "
            f"in {count(n_rows, 'row')}: {brief(classes[n_known:])}."
        )
    return classes, labels
