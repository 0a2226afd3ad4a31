"""Finds the rows of a table that a run was trained on, whose score would be optimistic."""

from pathlib import Path

import numpy as np

from mlpcls.data.arrays import find_bundle
from mlpcls.errors import InputError
from mlpcls.prediction.classifier import Classifier
from mlpcls.prediction.labelled_rows import Predicted
from mlpcls.runs import folders, stored_splits


def find(run: Path, classifier: Classifier, predicted: Predicted) -> np.ndarray:
    """Return whether each row is a train or dev row of the run. A model file knows of none."""
    assert predicted.hashes is not None
    hashes = _trained_hashes(run, classifier)
    if hashes is None:
        return np.zeros(len(predicted), bool)
    return np.isin(predicted.hashes, hashes)


def is_training_file(run: Path, table: Path) -> bool:
    """Return whether reading this path gives the rows that the run was trained on."""
    if not folders.was_trained_on(run, table):
        return False
    # Of arrays or a folder that have their own test rows, only those are read again.
    source = find_bundle(table)
    return not (source and source.test)


def _trained_hashes(run: Path, classifier: Classifier) -> np.ndarray | None:
    """Return the hashes of the run's train and dev rows, or None if they can't be known."""
    if (run / folders.SPLITS).exists():
        arrays = stored_splits.read_arrays(run)
        if "trained" in arrays:
            return arrays["trained"]
    if not (run / folders.RECORD).exists():
        return None
    try:  # an earlier release stored none, so its table must be unchanged
        _, encoded = stored_splits.restore(run, classifier)
    except InputError:
        return None
    return stored_splits.trained_hashes(encoded)
