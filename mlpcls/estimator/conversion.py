"""Converts the estimator's `X`, an array, a data frame or a list of records, to mlpcls's tables."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from mlpcls.config.schema import DataSpec, ReadOptions
from mlpcls.data import load
from mlpcls.data.dataset import Data
from mlpcls.data.encoding import Encoder
from mlpcls.data.reading.arrays import as_frame
from mlpcls.data.reading.frames import frame_table
from mlpcls.data.reading.table import Table
from mlpcls.errors import InputError
from mlpcls.migrations.format_1_durations import with_durations_as_trained
from mlpcls.prediction.classifier import Classifier
from mlpcls.prediction.inference import encode_chunks


def training_data(
    X: Any, labels: tuple[list[str], np.ndarray], weights: np.ndarray | None, spec: DataSpec
) -> Data:
    """Return `X` as a data set to train on. `labels` is the classes' names and each row's class."""
    table = frame_table(X)
    frame = next(table.chunks, pl.DataFrame())
    _, class_indices = labels
    if len(frame) != len(class_indices):
        raise InputError(
            "X and y have inconsistent numbers of samples: "
            f"{len(frame):,} and {len(class_indices):,}."
        )
    target = "target"
    while target in table.names:
        target += "_"

    def open_table() -> Table:
        """Return the table, ready to be read from its first row again."""
        return replace(table, chunks=iter([frame]))

    data = load.load_table(open_table, spec, target, labels, weights=weights)
    # Declared columns are never dropped as identifiers. In an array no name could show that one
    # is, and a lone column of numbers must be meant as a feature.
    column_types = [type(column) for column in data.columns.values()]
    if not table.has_header or column_types == [np.ndarray]:
        return replace(data, declared=frozenset(data.columns))
    return data


def encoded_rows(X: Any, classifier: Classifier) -> tuple[np.ndarray, list[str]]:
    """Return `X` encoded as the network's inputs, and the names that its columns had in training.

    The names are in the order of `X`. A column that the model doesn't use keeps its own.
    """
    encoder = classifier.encoder
    X = with_durations_as_trained(X, classifier)
    if _is_array_of_vectors(X, encoder):
        X = as_frame(X, None, encoder.target, list(encoder.formats))
    table = _with_training_names(frame_table(X), encoder)
    chunks = [inputs for _, inputs in encode_chunks(classifier, table, ReadOptions())]

    given_by_trained = table.lookup_all(encoder.formats)
    trained_by_given = {given: trained for trained, given in given_by_trained.items()}
    names = [trained_by_given.get(given, given) for given in table.names]
    return np.concatenate(chunks), names


def feature_names(encoder: Encoder) -> list[str]:
    """Return the names of the training table's columns in order, without the target."""
    return [name for name in encoder.layout if name != encoder.target]


def was_given_names(encoder: Encoder) -> bool:
    """Return whether the training columns had names, other than the default `column_0` and on."""
    return any(
        name not in (f"column_{index}", encoder.target) for index, name in enumerate(encoder.layout)
    )


def _is_array_of_vectors(X: Any, encoder: Encoder) -> bool:
    """Return whether `X` is an array whose rows are the model's only column, such as images."""
    has_one_vector_column = bool(encoder.vectors) and len(encoder.formats) == 1
    is_array = getattr(X, "ndim", 0) > 1 and not hasattr(X, "columns")
    return has_one_vector_column and is_array


def _with_training_names(table: Table, encoder: Encoder) -> Table:
    """Return the table with the columns' names from training, assigned by position.

    If the table and the training data both have names, it is left to be matched by those.
    """
    if table.has_header and (was_given_names(encoder) or table.lookup_all(encoder.formats)):
        return table
    names = feature_names(encoder)
    if len(table.names) != len(names):
        raise InputError(
            f"X has {len(table.names)} features, "
            f"but MLPClassifier is expecting {len(names)} features as input."
        )
    # A frame that was made from an array has columns 0, 1, 2, and may have been reordered since.
    name_by_number = {str(index): name for index, name in enumerate(names)}
    if name_by_number.keys() == set(table.names):
        names = [name_by_number[number] for number in table.names]
    if names == table.names:
        return table
    return table.renamed(names)
