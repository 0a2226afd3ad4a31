"""The estimator's `X`: as Data to train on, and as encoded rows to predict for."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from mlpcls.config.schema import DataSpec, ReadOptions
from mlpcls.data import load
from mlpcls.data.dataset import Data
from mlpcls.data.encoding import Encoder
from mlpcls.data.reading.frames import frame_table
from mlpcls.data.reading.table import Table
from mlpcls.errors import InputError
from mlpcls.estimator.row_weights import count_copies
from mlpcls.model.classifier import Classifier
from mlpcls.model.inference import pieces

AS_GIVEN = ReadOptions()


class Labels(NamedTuple):
    classes: list[str]
    codes: np.ndarray
    weights: np.ndarray


def training_data(X: Any, labels: Labels, spec: DataSpec) -> tuple[Data, np.ndarray]:
    """With the number of copies of each row, which stands for its weight."""
    table = frame_table(X)
    frame = next(table.chunks, None)
    n_rows = 0 if frame is None else len(frame)
    if frame is None or n_rows != len(labels.codes):
        raise InputError(f"X and y have inconsistent numbers of samples: {n_rows:,} and {len(labels.codes):,}.")
    rows, copies = count_copies(frame, labels.codes, labels.weights)
    if not np.array_equal(rows, np.arange(n_rows)):
        frame = frame[rows]
    target = "target"
    while target in table.names:
        target += "_"

    def reopen() -> Table:
        return dataclasses.replace(table, chunks=iter([frame]))

    data = load.load_table(reopen, spec, target, (labels.classes, labels.codes[rows]))
    # An array's columns are all features: there are no names to show otherwise.
    declared = data.declared if table.has_header else frozenset(data.columns)
    return dataclasses.replace(data, row_numbers=rows + 1, declared=declared), copies


def encoded_rows(X: Any, classifier: Classifier) -> tuple[np.ndarray, list[str]]:
    """With X's columns in order, each under the name that the encoder has for it."""
    encoder = classifier.encoder
    if classifier.class_sizes is None and hasattr(X, "select_dtypes"):
        X = _as_format_1_saw_it(X, encoder)
    table = _under_trainings_names(frame_table(X), encoder)
    inputs = np.concatenate([piece.inputs for piece in pieces(classifier, table, AS_GIVEN)])
    trained_names = {own: name for name, own in table.lookup_all(encoder.formats).items()}
    return inputs, [trained_names.get(own, own) for own in table.names]


def _as_format_1_saw_it(frame: Any, encoder: Encoder) -> Any:
    """Such a model learnt pandas' durations as categories, under NumPy's words for them, such as "86400 seconds"."""
    names = [each.name for each in encoder.categories if each.name in frame and frame[each.name].dtype.kind == "m"]
    if not names:
        return frame
    return frame.assign(
        **{name: np.where(frame[name].isna(), "", list(map(str, frame[name].to_numpy()))) for name in names}
    )


def feature_names(encoder: Encoder) -> list[str]:
    return [name for name in encoder.layout if name != encoder.target]


def was_given_names(encoder: Encoder) -> bool:
    return any(name not in (f"column_{place}", encoder.target) for place, name in enumerate(encoder.layout))


def _under_trainings_names(table: Table, encoder: Encoder) -> Table:
    """Columns are matched by name where both sides have names, and otherwise by position."""
    if table.has_header and (was_given_names(encoder) or table.lookup_all(encoder.formats)):
        return table
    names = feature_names(encoder)
    if len(table.names) != len(names):
        raise InputError(
            f"X has {len(table.names)} features, but MLPClassifier is expecting {len(names)} features as input."
        )
    by_number = {str(place): name for place, name in enumerate(names)}
    if by_number.keys() == set(table.names):  # a frame that was made from an array, and perhaps reordered since
        names = [by_number[number] for number in table.names]
    return table if names == table.names else table.renamed(names)
