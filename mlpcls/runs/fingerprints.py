"""Fingerprints of a run's data, which show whether two runs, or two readings, had the same rows.

Runs store them, so none of these functions may change its result.
"""

import hashlib
import json

import numpy as np

from mlpcls.config.schema import DataSpec
from mlpcls.data.dataset import Data
from mlpcls.planning.encoded_dataset import EncodedDataset


def data_fingerprint(spec: DataSpec, data: Data, encoded: EncodedDataset) -> str:
    """Return a hash of the labels, the weights and every value that the model uses.

    It doesn't depend on the way in which the file was saved.
    """
    if spec.path is None:
        return _builtin_fingerprint(data)
    digest = hashlib.sha256(data.labels.astype("<i4").tobytes())
    if data.weights is not None:
        digest.update(data.weights.astype("<f8").tobytes())

    encoder = encoded.encoder
    for vector in encoder.vectors:
        if vector.format.shape:  # any other vector is made from a text, which counts by its tokens
            digest.update(np.ascontiguousarray(data.columns[vector.name]).data)
    for index in np.delete(range(len(encoder.sources)), encoder.vector_indices):
        # Numbers count in full, since float32 would hide a millisecond in a timestamp. Text counts
        # by its codes.
        values = data.columns[encoder.sources[index]]
        if not isinstance(values, np.ndarray):
            values = encoded.inputs[:, index]
        digest.update(_canonical_bytes(values))
    return digest.hexdigest()


def rows_fingerprint(spec: DataSpec, data: Data, encoded: EncodedDataset, split: str) -> str:
    """Return a hash of which rows a split holds. Two runs' scores compare only if it is equal."""
    # A file's rows are the same whichever columns are used. Generated points move with their keys.
    points = None
    if spec.path is None:
        points = _builtin_fingerprint(data)
    source = json.dumps([data.classes, data.layout, points]).encode()
    numbers_and_labels = np.stack([data.row_numbers, data.labels], axis=1).astype("<i8")
    return hashlib.sha256(source + numbers_and_labels[encoded.rows[split]].tobytes()).hexdigest()


def _builtin_fingerprint(data: Data) -> str:
    """Return a hash of a built-in data set.

    It takes float32, since generated points differ in their last digits between processors.
    """
    names = sorted(data.columns)
    digest = hashlib.sha256(json.dumps([data.classes, names]).encode())
    features = [data.columns[name] for name in names]
    with np.errstate(over="ignore"):
        for column in (data.labels, data.splits, *features):
            digest.update(np.asarray(column).astype("<f4").tobytes())
    return digest.hexdigest()


def _canonical_bytes(values: np.ndarray) -> bytes:
    """Return numbers as bytes, with one bit pattern for both zeros and one for every NaN."""
    without_negative_zero = values.astype("<f8") + 0.0
    return np.nan_to_num(without_negative_zero, nan=np.pi).tobytes()
