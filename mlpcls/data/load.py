"""Loads the data that a config names, to train on, and reads a stored run's rows again."""

import dataclasses
import itertools
import logging
from collections.abc import Sequence
from concurrent.futures import Executor, Future
from pathlib import Path

import numpy as np

from mlpcls.config.schema import DataSpec
from mlpcls.data import identifiers
from mlpcls.data.builtin import GENERATORS, load_builtin
from mlpcls.data.dataset import Data
from mlpcls.data.encoding import Encoder
from mlpcls.data.grouping import group_codes, merge_groups
from mlpcls.data.known_formats import read_labelled
from mlpcls.data.open_tables import list_training_data, open_new_table, open_training_file
from mlpcls.data.reading.columns import TEXT, Text, concatenate, concatenate_text
from mlpcls.data.reading.listing import LABEL, Listing, report_skipped, report_training_files
from mlpcls.data.reading.table import WEIGHT, Table
from mlpcls.data.training_table import load_table
from mlpcls.errors import InputError
from mlpcls.messages import brief
from mlpcls.migrations.reader_rules import READER_VERSION, reader_version_of_run

MAX_SUM_OF_FRACTIONS = 1.5  # a split whose sizes add up to more gives counts of rows

log = logging.getLogger(__name__)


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
    listing = list_training_data(spec, version)
    spec = _with_listing_defaults(spec, listing)
    target = spec.target
    if target is None:
        raise InputError(
            f"{spec.path}: name the column of labels with --target COLUMN, "
            "or with `dataset.target`."
        )
    if listing is not None and listing.kind != "arrays" and not listing.problem:
        report_training_files(listing, uses_test=spec.test_path == spec.path)

    def open_file() -> Table:
        table = open_training_file(spec, version, listing)
        if WEIGHT in table.names:  # no feature, even if the user names other weights
            table.unusable[WEIGHT] = "the file's own weights"
        return dataclasses.replace(table, origin=origin or table.origin)

    table = open_file()
    # The first reading takes the table that is open already.
    tables = itertools.chain([table], iter(open_file, None))
    spec = _with_file_weights(spec, table)
    data = load_table(lambda: next(tables), spec, target, version=version)
    data = _with_image_formats(data, table)
    _refuse_identical_inputs(data, table.origin)
    _warn_of_unused_images(listing, table)
    data = _with_test_rows(data, spec, version, listing)
    return dataclasses.replace(data, written=_columns_to_show(data))


def _with_file_weights(spec: DataSpec, table: Table) -> DataSpec:
    """Use the row weights that the file gives, as ARFF may, unless the user names others."""
    if spec.weight is None and WEIGHT in table.names:
        return spec.model_copy(update={"weight": WEIGHT})
    return spec


def _with_image_formats(data: Data, table: Table) -> Data:
    """Record in the formats how the table's images were read, so that new ones are read alike."""
    formats = dict(data.formats)
    for name in formats.keys() & table.images.keys():
        formats[name] = dataclasses.replace(formats[name], image=table.images[name])
    return dataclasses.replace(data, formats=formats)


def _refuse_identical_inputs(data: Data, origin: str) -> None:
    """Raise if the features are all images or vectors, and are the same in every row."""
    for column in data.columns.values():
        if isinstance(column, Text) or column.ndim == 1:
            return  # the encoder drops such a column if it is constant, and says so
        if (np.fmin.reduce(column) < np.fmax.reduce(column)).any():
            return
    if data.columns:
        raise InputError(
            f"{origin}: all {len(data.labels):,} rows have the same {brief(data.columns)}, so "
            "there is nothing to learn from. Check that the images or vectors were saved whole."
        )


def _warn_of_unused_images(listing: Listing | None, table: Table) -> None:
    """Warn if a folder is mostly images, and its tables name none of them."""
    if listing is not None and not table.images:
        report_skipped(listing.path, {"that no column of the table names": listing.images})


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
    listing = list_training_data(spec, version)
    spec = _with_listing_defaults(spec, listing)
    table = open_training_file(spec, version, listing, encoder.formats)
    spec = _with_file_weights(spec, table)
    shown = [name for name, reason in encoder.dropped.items() if reason == identifiers.IDENTIFIER]
    shown += [table.find(name, "--by") for name in also]
    data = read_labelled(table, spec, encoder, classes, shown, as_trained=True)
    return _with_test_rows(data, spec, version, listing)


def with_text_encoder(encoder: Encoder, name: str) -> Encoder:
    """Return a model's encoder with its text encoder taken from another folder or name.

    Raise unless that is the same text encoder.
    """
    if encoder.text_encoder is None:
        raise InputError("dataset.text_encoder: this model was trained without a text encoder.")
    return dataclasses.replace(encoder, text_encoder=encoder.text_encoder.moved_to(name))


def _with_listing_defaults(spec: DataSpec, listing: Listing | None) -> DataSpec:
    """Fill in what a folder or arrays imply: the name of their labels, and their own test rows."""
    if listing is None:
        return spec
    if listing.kind != "tables" and spec.target is None:
        spec = spec.model_copy(update={"target": LABEL})
    if not listing.has_test_labels or spec.test_path:
        return spec

    assert spec.split is not None
    train, dev, _ = spec.split
    # Counts of rows stay as they are, and fractions are scaled to add up to 1 again.
    are_counts = sum(spec.split) > MAX_SUM_OF_FRACTIONS
    total = 1 if are_counts else train + dev
    split = (train / total, dev / total, 0.0)
    return spec.model_copy(update={"test_path": spec.path, "split": split})


def _with_test_rows(data: Data, spec: DataSpec, version: int, listing: Listing | None) -> Data:
    """Append the rows of `dataset.test_path`, if it is set. `listing` is that of `dataset.path`."""
    if spec.test_path is None:
        return data
    path = Path(spec.test_path)
    options = spec
    if path != Path(spec.path or ""):
        options = spec.model_copy(update={"sheet": None})  # it names a sheet of the training file
        listing = None
    needed = data.formats | {data.target: TEXT}
    table = open_new_table(path, options, data.layout, data.target, needed, {}, version, listing)
    test = read_labelled(table, spec, data, data.classes, data.written, as_trained=False)
    if data.weights is not None and test.weights is None:
        log.warning(f"{path}: it has no column of weights, so each test row has the weight 1.")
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
        has_test_file=True,
    )
