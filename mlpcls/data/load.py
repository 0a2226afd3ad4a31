"""Loads the data that a config names, to train on, and reads a stored run's rows again."""

import dataclasses
from collections.abc import Sequence
from concurrent.futures import Executor, Future
from pathlib import Path

import numpy as np

from mlpcls.config.schema import DataSpec
from mlpcls.data import arrays, identifiers
from mlpcls.data.builtin import GENERATORS, load_builtin
from mlpcls.data.dataset import Data
from mlpcls.data.encoding import Encoder
from mlpcls.data.grouping import group_codes, merge_groups
from mlpcls.data.known_formats import read_labelled
from mlpcls.data.open_tables import open_new_table, open_training_file
from mlpcls.data.reading.columns import TEXT, Text, concatenate, concatenate_text
from mlpcls.data.reading.table import Table
from mlpcls.data.training_table import load_table
from mlpcls.errors import InputError
from mlpcls.migrations.reader_rules import READER_VERSION, reader_version_of_run

MAX_SUM_OF_FRACTIONS = 1.5  # a split whose sizes add up to more gives counts of rows


def submit_loading(spec: DataSpec, background: Executor) -> Future[Data]:
    """Start to load the data that a config names, and return its future.

    Only scikit-learn's sets load in the background, since importing it is slow. A file is read at
    once, and its errors are raised here.

    A future keeps its result alive. Keep no reference to it once you have the data, or a large
    table's columns can't be freed after they are encoded.
    """
    if spec.path is None and spec.name not in GENERATORS:
        return background.submit(load_builtin, spec)
    loaded = Future[Data]()
    if spec.path is None:
        loaded.set_result(load_builtin(spec))
    else:
        loaded.set_result(load_file(spec))
    return loaded


def load_file(spec: DataSpec, version: int = READER_VERSION, origin: str | None = None) -> Data:
    """Read and split the table at `spec.path`, with the rows of `spec.test_path` if that is set.

    An earlier `version` of the reader gives the rows and the splits that its runs had. Messages
    name `origin`, if it is given, in place of the path.
    """
    spec = _with_bundle_defaults(spec)
    if spec.target is None:
        raise InputError(
            f"{spec.path}: name the column of labels with --target COLUMN, "
            "or with `dataset.target`."
        )

    def open_file() -> Table:
        table = open_training_file(spec, version)
        return dataclasses.replace(table, origin=origin or table.origin)

    data = load_table(open_file, spec, spec.target, version=version)
    data = _with_test_rows(data, spec, version)
    return dataclasses.replace(data, written=_columns_to_show(data))


def _columns_to_show(data: Data) -> dict[str, Text]:
    """Return the columns that outputs may show as written: possible identifiers, and all text."""
    shown = {
        name: cells for name, cells in data.written.items() if data.set_aside.get(name) != "group"
    }
    texts = {name: column for name, column in data.columns.items() if isinstance(column, Text)}
    return shown | texts


def reread(
    spec: DataSpec, encoder: Encoder, classes: list[str], also: Sequence[str], is_format_1: bool
) -> Data:
    """Read a run's rows again by its model's formats, for the caller to split.

    Identifiers, and the columns named in `also`, are kept as written.
    """
    version = reader_version_of_run(encoder.reader_version, is_format_1)
    spec = _with_bundle_defaults(spec)
    table = open_training_file(spec, version)
    shown = [name for name, reason in encoder.dropped.items() if reason == identifiers.IDENTIFIER]
    shown += [table.find(name, "--by") for name in also]
    data = read_labelled(table, spec, encoder, classes, shown, as_trained=True)
    return _with_test_rows(data, spec, version)


def _with_bundle_defaults(spec: DataSpec) -> DataSpec:
    """Fill in what a bundle implies: the target of arrays and images, and its own test rows."""
    assert spec.path is not None
    bundle = arrays.find_bundle(Path(spec.path))
    if not bundle:
        return spec
    if bundle.kind != "tables" and spec.target is None:
        spec = spec.model_copy(update={"target": arrays.LABEL})
    if not bundle.has_test_labels or spec.test_path:
        return spec

    assert spec.split is not None
    train, dev, _ = spec.split
    # Counts of rows stay as they are, and fractions are scaled to add up to 1 again.
    are_counts = sum(spec.split) > MAX_SUM_OF_FRACTIONS
    total = 1 if are_counts else train + dev
    split = (train / total, dev / total, 0.0)
    return spec.model_copy(update={"test_path": spec.path, "split": split})


def _with_test_rows(data: Data, spec: DataSpec, version: int) -> Data:
    """Append the rows of `dataset.test_path`, if it is set."""
    if spec.test_path is None:
        return data
    path = Path(spec.test_path)
    options = spec
    if path != Path(spec.path or ""):  # `sheet` names a sheet of the training file
        options = spec.model_copy(update={"sheet": None})
    needed = data.formats | {data.target: TEXT}
    table = open_new_table(path, options, data.layout, data.target, needed, {}, version)
    test = read_labelled(table, spec, data, data.classes, data.written, as_trained=False)
    return _append_rows(data, test)


def _append_rows(data: Data, test: Data) -> Data:
    """Return `data` followed by the rows of `test`, which has the same columns and classes."""
    columns = {
        name: concatenate([column, test.columns[name]]) for name, column in data.columns.items()
    }
    written = {
        name: concatenate_text([cells, test.written[name]]) for name, cells in data.written.items()
    }
    groups = None
    if data.groups is not None:
        # Each test row is a group of its own, unless the group column says otherwise.
        test_groups = data.groups.max() + 1 + np.arange(len(test.labels))
        groups = np.concatenate([data.groups, test_groups])
        if data.group_column:
            groups = merge_groups(groups, group_codes(written[data.group_column]))
    weights = None
    if data.weights is not None:
        test_weights = np.ones(len(test.labels)) if test.weights is None else test.weights
        weights = np.concatenate([data.weights, test_weights])
    return dataclasses.replace(
        data,
        columns=columns,
        labels=np.concatenate([data.labels, test.labels]),
        splits=np.concatenate([data.splits, test.splits]),
        row_numbers=np.concatenate([data.row_numbers, test.row_numbers]),
        groups=groups,
        weights=weights,
        written=written,
    )
