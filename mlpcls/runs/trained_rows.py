"""Finds the rows of a table that a run was trained on, whose score would be optimistic."""

import logging
from pathlib import Path

import numpy as np

from mlpcls import storage
from mlpcls.data.open_tables import has_test_split
from mlpcls.errors import InputError
from mlpcls.migrations import format_3_trained_rows
from mlpcls.prediction.classifier import Classifier
from mlpcls.prediction.labelled_rows import Predicted
from mlpcls.prediction.overlap import RowKeys, find_overlap
from mlpcls.runs import folders, moved_tables, stored_splits

log = logging.getLogger(__name__)


def find(run: Path, classifier: Classifier, predicted: Predicted) -> np.ndarray:
    """Return whether each row is a train or dev row of the run. A model file knows of none."""
    assert predicted.hashes is not None
    trained = _trained_keys(run, classifier)
    if trained is None:
        return np.zeros(len(predicted), bool)
    return find_overlap(trained, RowKeys(predicted.hashes, predicted.labels, predicted.id_hashes))


def is_training_file(run: Path, table: Path) -> bool:
    """Return whether reading this path gives the rows that the run was trained on."""
    if not moved_tables.was_trained_on(run, table):
        return False
    # Of arrays or a folder that have their own test rows, only those are read again.
    dataset = folders.read_config(run).dataset.model_copy(update={"path": str(table)})
    return not has_test_split(dataset)


def _trained_keys(run: Path, classifier: Classifier) -> RowKeys | None:
    """Return the keys of the run's train and dev rows, or None if they can't be known."""
    if not (run / folders.RECORD).exists():
        return None
    arrays = {}
    if (run / folders.SPLITS).exists():
        arrays = stored_splits.read_arrays(run)
    stored_keys = storage.under_prefix(arrays, stored_splits.TRAINED_PREFIX)
    if stored_keys:
        return RowKeys(**stored_keys)

    try:  # earlier formats stored less, so their table is read again if it is unchanged
        return stored_splits.trained_keys(*stored_splits.restore(run, classifier))
    except InputError:
        keys = format_3_trained_rows.stored_keys(arrays)
    if keys is None:
        log.warning(
            f"{run} doesn't know which rows it was trained on, since its table has changed or "
            "moved. If they are in this table, its score is optimistic."
        )
    return keys
