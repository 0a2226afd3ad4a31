"""Loads the data that a config names, as Data to train on, and a table's rows for a trained model."""

import dataclasses
import itertools
import logging
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from pathlib import Path

import numpy as np
import polars as pl

from mlpcls.config.schema import DataSpec, ReadOptions
from mlpcls.data import arrays, identifiers, repeats, splits
from mlpcls.data.builtin import GENERATORS, load_builtin
from mlpcls.data.dataset import Data
from mlpcls.data.encoding import Encoder
from mlpcls.data.labels import NO_LABEL, find_classes, match_classes
from mlpcls.data.reading import ambiguity, cell_blocks, detection, structured
from mlpcls.data.reading.cell_grid import CellGrid
from mlpcls.data.reading.columns import (
    READER_VERSION,
    Column,
    Format,
    Text,
    concatenate,
    concatenate_text,
)
from mlpcls.data.reading.detection import TEXT, TableSample, sample_table
from mlpcls.data.reading.parsing import Parser, as_text, read_values, without_codes
from mlpcls.data.reading.spelling import name_key
from mlpcls.data.reading.table import (
    SHEET_SUFFIXES,
    ZIP,
    Table,
    detect_encoding,
    find_table_file,
    is_position,
)
from mlpcls.errors import InputError
from mlpcls.messages import brief, count, suggest
from mlpcls.migrations import format_1_cells

OLD_EXCEL = b"\xd0\xcf\x11\xe0"
MIN_JUDGED_DEV_ROWS = 5  # fewer are of one class by chance
HEAD_CHARACTERS = 2**17  # enough to detect a text file's format
DECIMAL_HINTS = {",": "point", ";": "comma"}  # the decimal mark that a separator implies

Categories = Mapping[str, Collection[str]]  # per column, the values that a model has learnt
Formats = Mapping[str, Format]

log = logging.getLogger(__name__)


def start_loading(spec: DataSpec, background: Executor) -> Callable[[], Data]:
    """A file is read at once, so that its errors show early. scikit-learn's sets load in the background."""
    if spec.path is None and spec.name not in GENERATORS:
        return background.submit(load_builtin, spec).result
    loaded = [load_builtin(spec) if spec.path is None else load_file(spec)]
    return loaded.pop  # no reference to a large table stays here once it is returned


def load_file(spec: DataSpec, version: int = READER_VERSION, origin: str | None = None) -> Data:
    """An earlier `version` of the reader gives the rows and the order that its runs had. Messages name `origin`."""
    spec = _with_bundle_defaults(spec)
    if spec.target is None:
        raise InputError(
            f"{spec.path}: name the column of labels with --target COLUMN, or with `dataset.target`."
        )

    def open_file() -> Table:
        table = open_training_file(spec, version)
        return dataclasses.replace(table, origin=origin or table.origin)

    data = load_table(open_file, spec, spec.target, version=version)
    data = with_test_rows(data, spec, version)
    texts = {name: column for name, column in data.columns.items() if isinstance(column, Text)}
    numbers = {
        name: column for name, column in data.written.items() if data.set_aside.get(name) != "group"
    }
    return dataclasses.replace(data, written=numbers | texts)


def reread(
    spec: DataSpec, encoder: Encoder, classes: list[str], also: Sequence[str], is_format_1: bool
) -> Data:
    """A run's rows, for the caller to split. Identifiers and the columns in `also` are kept as written."""
    version = 1 if is_format_1 else encoder.reader_version
    spec = _with_bundle_defaults(spec)
    table = open_training_file(spec, version)
    shown = [name for name, why in encoder.dropped.items() if why == identifiers.IDENTIFIER]
    shown += [table.find(name, "--by") for name in also]
    data = read_labelled(table, spec, encoder, classes, shown, as_trained=True)
    return with_test_rows(data, spec, version)


def _with_bundle_defaults(spec: DataSpec) -> DataSpec:
    """Arrays and images need no target, and a bundle's own test part is the test split."""
    assert spec.path is not None
    bundle = arrays.find_bundle(Path(spec.path))
    if bundle and bundle.kind != "tables" and spec.target is None:
        spec = spec.model_copy(update={"target": arrays.LABEL})
    if not bundle or not bundle.has_test_labels or spec.test_path:
        return spec
    assert spec.split is not None
    train, dev, _ = spec.split
    total = (
        1 if sum(spec.split) > 1.5 else train + dev
    )  # counts stay, and fractions add up to 1 again
    return spec.model_copy(
        update={"test_path": spec.path, "split": (train / total, dev / total, 0.0)}
    )


def open_training_file(spec: DataSpec, version: int) -> Table:
    assert spec.path is not None
    named = [str(spec.target), *spec.drop, *spec.categorical, *spec.numeric, *spec.text]
    if bundle := arrays.find_bundle(Path(spec.path)):
        return _open_bundle(bundle, bundle.train, spec, str(spec.target), [], {})
    return open_table(
        Path(spec.path), spec, [name for name in named if not is_position(name)], version
    )


def _open_bundle(
    bundle: arrays.Bundle,
    names: list[str],
    options: ReadOptions,
    target: str,
    layout: Sequence[str],
    formats: Formats,
) -> Table:
    """`layout` and `formats` are a trained model's, or empty."""
    if bundle.kind == "arrays":
        return arrays.open_arrays(bundle.path, names, target, layout)
    if bundle.kind == "images":
        return arrays.open_images(bundle, names, target, formats)
    tables = (
        open_table(bundle.path / name, options, layout or [target], READER_VERSION)
        for name in names
    )
    first = next(tables)

    def chunks() -> Iterator[pl.DataFrame]:
        for table in itertools.chain([first], tables):
            if differing := sorted(set(table.names) ^ set(first.names)):
                raise InputError(
                    f"{table.origin} and {first.origin} differ in their columns: {brief(differing)}."
                )
            yield from (
                pl.DataFrame([chunk[name] for name in first.names]) for chunk in table.chunks
            )
            table.report_skipped()

    return dataclasses.replace(
        first, origin=str(bundle.path), chunks=chunks(), skipped_lines=[], lines={}
    )


def open_table(path: Path, options: ReadOptions, wanted: Sequence[str], version: int) -> Table:
    """Pick the reader by the file's contents. `wanted` names columns that help to find the sheet and the header."""
    source = find_table_file(path, version)
    keys = {name_key(name) for name in wanted if version > 1 or not is_position(name)}
    magic = source.head(4)
    if magic == b"PAR1":
        return structured.parquet(source)
    if magic == ZIP or (magic == OLD_EXCEL and source.suffix in SHEET_SUFFIXES):
        blocks = cell_blocks.sheet_blocks(source, options.sheet, keys)
        return CellGrid(source, blocks, keys, options.header, "point").read()

    encoding = options.encoding or detect_encoding(source)
    with source.open_text(encoding) as file:
        head = cell_blocks.without_control_characters(file.read(HEAD_CHARACTERS))
    if version > 1 and options.separator is None:
        if structured.JSON.match(head):
            return structured.json_records(source, encoding, wanted)
        if structured.ARFF.match(head):
            return structured.arff(source, encoding)
        if structured.is_libsvm(head):
            raise InputError(
                f"{path}: this is in LIBSVM's sparse format, which mlpcls doesn't read. "
                "Load it with sklearn.datasets.load_svmlight_file, and save it as CSV."
            )
    separator = cell_blocks.choose_separator(head, options.separator, keys)
    blocks = cell_blocks.text_blocks(source, encoding, separator)
    return CellGrid(source, blocks, keys, options.header, DECIMAL_HINTS.get(separator)).read()


def load_table(
    reopen: Callable[[], Table],
    spec: DataSpec,
    target_key: str | int,
    labels: tuple[list[str], np.ndarray] | None = None,
    version: int = READER_VERSION,
    weights: np.ndarray | None = None,
) -> Data:
    """Reads a long table twice: for its labels and a sample, which decide splits and formats, then for its values.

    A caller that has the classes and each row's label gives those, and `target_key` is then only their name.
    """
    table = reopen()
    target = str(target_key) if labels else table.find(target_key, "target")
    spec = _with_table_names(spec, table, target)
    not_features = _not_features(spec, table, target)
    features = [name for name in table.names if name != target and name not in not_features]
    texts = {*spec.categorical, *spec.text} | (table.categorical - set(spec.numeric))
    sampled = sample_table(table, {target, spec.group, spec.order, spec.weight})
    table.report_skipped()
    if labels is None:
        labels = find_classes(
            as_text(sampled.keys[target]), target, spec, is_declared=target in texts
        )
    classes, codes = labels
    if spec.weight is not None:
        of_column = read_weights(as_text(sampled.keys[spec.weight]), spec, table.decimal_hint)
        weights = of_column if weights is None else of_column * weights
    rows = labelled_rows(codes, table.origin, weights)
    if len(np.unique(codes[rows])) < 2:
        raise InputError(
            f"{table.origin}: the weights must be above zero for rows of two classes or more."
        )
    layout = table.names if target in table.names else [*table.names, target]
    times = (
        None
        if spec.order is None
        else _times(sampled.keys[spec.order][rows], spec, table.decimal_hint, version)
    )
    written = {} if spec.group is None else {spec.group: as_text(sampled.keys[spec.group])[rows]}

    def split_and_read(
        groups: np.ndarray | None, id_column: str | None = None
    ) -> tuple[Data, Parser]:
        row_splits = splits.split_rows(codes[rows], spec, groups, times, format_1=version == 1)
        is_training = np.isin(sampled.sample_rows, rows[row_splits == splits.TRAIN])
        formats = _formats(sampled.sample, is_training, features, texts, spec, table.decimal_hint)
        set_aside = not_features | ({id_column: identifiers.IDENTIFIER} if id_column else {})
        shown = {name: name for name, why in set_aside.items() if why == identifiers.IDENTIFIER}
        shown |= {
            name: name
            for name, fmt in formats.items()
            if _may_be_identifier(name, fmt, sampled, layout)
        }
        parser = Parser({name: fmt for name, fmt in formats.items() if name != id_column}, table)
        chunks = sampled.chunks or reopen().chunks
        columns, shown_cells = join_chunks(((chunk, parser(chunk)) for chunk in chunks), shown)
        data = Data(
            columns={
                name: columns.pop(name)[rows] for name in list(columns)
            },  # so that no table is held twice
            formats=parser.formats_with_odd_units(),
            target=target,
            classes=classes,
            labels=codes[rows].astype(np.int32),
            splits=row_splits,
            row_numbers=rows + 1,
            layout=layout,
            set_aside=set_aside,
            declared=frozenset({*texts, *spec.numeric}),
            groups=groups,
            group_column=spec.group or id_column,
            weights=None if weights is None else weights[rows],
            written=written | {name: cells[rows] for name, cells in shown_cells.items()},
        )
        return data, parser

    # The search for repeats needs the values, whose formats need a split. If it finds any, both are made again.
    data, parser = split_and_read(
        None if spec.group is None else splits.group_codes(written[spec.group])
    )
    hashed = repeats.with_vectors_hashed(data)
    if repeats.is_aggregated(hashed, spec):
        data = repeats.divide_counts(data, spec)
    elif version > 1 and (found := repeats.find_repeats(hashed, spec)):
        is_droppable = found.id_column not in data.declared and len(data.columns) > 1
        del data, hashed
        data, parser = split_and_read(found.groups, found.id_column if is_droppable else None)
        data = dataclasses.replace(data, repeats=found.describe())
    parser.report_unparsed()
    return data if version == 1 else _checked_splits(data, spec)


def _checked_splits(data: Data, spec: DataSpec) -> Data:
    n_left_out = len(data.rows_of(splits.UNUSED))
    if spec.order and data.groups is not None and n_left_out:
        log.warning(
            f"Left out {count(n_left_out, 'row')}, so that groups stay whole and splits follow {spec.order!r}."
        )
    dev_classes = np.unique(data.labels[data.splits == splits.DEV])
    if len(dev_classes) != 1 or len(data.rows_of(splits.DEV)) < MIN_JUDGED_DEV_ROWS:
        return data
    log.warning(
        f"All dev rows are of one class, {data.classes[dev_classes[0]]!r}, so they can't pick a checkpoint. "
        "They are used for training instead. To get dev rows, change dataset.split."
    )
    return dataclasses.replace(
        data, splits=np.where(data.splits == splits.DEV, np.int8(splits.TRAIN), data.splits)
    )


def _with_table_names(spec: DataSpec, table: Table, target: str) -> DataSpec:
    """A config may give a column by its position, or in another spelling than the table has."""
    names: dict[str, object] = {}
    for key in ("group", "order", "weight"):
        if (name := getattr(spec, key)) is not None:
            names[key] = table.find(name, f"dataset.{key}")
    for key in ("drop", "numeric", "categorical", "text"):
        names[key] = tuple(table.find(name, f"dataset.{key}") for name in getattr(spec, key))
    if isinstance(spec.missing, dict):
        names["missing"] = codes = {
            table.find(name, "dataset.missing"): each for name, each in spec.missing.items()
        }
        if target in codes:
            raise InputError(
                f"{table.origin}: dataset.missing is for features, and {target!r} is the target."
            )
    return spec.model_copy(update=names)


def _not_features(spec: DataSpec, table: Table, target: str) -> dict[str, str]:
    """The columns to set aside, each with the reason."""
    dropped = set(spec.drop)
    named = {name: "listed in drop" for name in table.names if name in dropped}
    named |= {name: key for key in ("group", "order", "weight") if (name := getattr(spec, key))}
    if target in named:
        raise InputError(
            f"{table.origin}: {target!r} is the target, so it can't be in drop, group, order or weight."
        )
    if target in table.unusable:
        raise InputError(
            f"{table.origin}: target {target!r} holds {table.unusable[target]}, and not one label a row."
        )
    used = {target, *spec.numeric, *spec.categorical, *spec.text}
    return (
        {name: identifiers.IDENTIFIER for name in table.index if name not in used}
        | table.unusable
        | named
    )


def _formats(
    sample: pl.DataFrame,
    is_training: np.ndarray,
    names: list[str],
    texts: set[str],
    spec: DataSpec,
    hint: str | None,
) -> dict[str, Format]:
    given = spec.missing if isinstance(spec.missing, dict) else dict.fromkeys(names, spec.missing)
    codes = {name: list(given.get(name, ())) for name in names}
    unknown = pl.DataFrame(
        [without_codes(sample[name], codes[name]) for name in names if name not in texts]
    )
    if not is_training.any():  # a few rows of a huge table train, and the sample missed them
        is_training = ~is_training
    found = detection.detect(unknown, is_training, spec, hint, set(spec.numeric))
    return {name: dataclasses.replace(found.get(name, TEXT), missing=codes[name]) for name in names}


def _may_be_identifier(name: str, fmt: Format, sampled: TableSample, layout: list[str]) -> bool:
    """Whether the encoder may drop this column of numbers as one. Its cells are then shown as written."""
    if not fmt.is_whole or fmt.shape:
        return False
    is_index = identifiers.is_row_index(
        read_values(sampled.sample[name][:100], fmt), sampled.sample_rows[:100] + 1
    )
    return is_index or identifiers.has_identifier_name(name, layout)


def _times(column: pl.Series, options: ReadOptions, hint: str | None, version: int) -> np.ndarray:
    times = (format_1_cells.read_times if version == 1 else _read_numbers)(column, options, hint)
    if np.isnan(times).any():
        raise InputError(
            f"dataset.order: column {column.name!r} must hold a number or a date in every labelled row."
        )
    return times


def read_weights(cells: Text, options: ReadOptions, hint: str | None) -> np.ndarray:
    return _read_numbers(pl.Series("weight", cells.values, pl.String), options, hint)[cells.codes]


def _read_numbers(column: pl.Series, options: ReadOptions, hint: str | None) -> np.ndarray:
    formats = detection.detect(
        column.to_frame(), np.ones(len(column), bool), options, hint, [column.name]
    )
    return read_values(column, formats[column.name])


def labelled_rows(codes: np.ndarray, origin: str, weights: np.ndarray | None = None) -> np.ndarray:
    """The rows that have a label, and a weight other than zero."""
    rows = np.flatnonzero(codes != NO_LABEL)
    if not len(rows):
        raise InputError(f"{origin}: no row has a label.")
    if len(rows) < len(codes):
        log.warning(f"{origin}: skipped {count(len(codes) - len(rows), 'row')} without a label.")
    if weights is None:
        return rows
    if not (is_valid := np.isfinite(weights[rows]) & (weights[rows] >= 0)).all():
        raise InputError(
            f"{origin}: the weight of row {rows[~is_valid][0] + 1:,} must be a finite number, 0 or more."
        )
    if not weights[rows].any():
        raise InputError(f"{origin}: all weights are zero.")
    return rows[weights[rows] > 0]


def join_chunks(
    chunks: Iterable[tuple[pl.DataFrame, dict[str, Column]]], as_written: Mapping[str, str]
) -> tuple[dict[str, Column], dict[str, Text]]:
    """Whole columns of values, and of cells as written. `as_written` maps to the table's names."""
    values, texts = [], []
    for chunk, columns in chunks:
        values.append(columns)
        texts.append({name: as_text(chunk[table_name]) for name, table_name in as_written.items()})
    columns = {name: concatenate([part.pop(name) for part in values]) for name in list(values[0])}
    return columns, {
        name: concatenate_text([part.pop(name) for part in texts]) for name in as_written
    }


def with_test_rows(data: Data, spec: DataSpec, version: int) -> Data:
    """Append the rows of `dataset.test_path`, if it is set."""
    if spec.test_path is None:
        return data
    path = Path(spec.test_path)
    options = spec.model_copy(
        update={"sheet": spec.sheet if path == Path(spec.path or "") else None}
    )
    table = open_new_table(
        path, options, data.layout, data.target, data.formats | {data.target: TEXT}, {}, version
    )
    test = read_labelled(table, spec, data, data.classes, data.written, as_trained=False)
    written = {
        name: concatenate_text([cells, test.written[name]]) for name, cells in data.written.items()
    }
    groups = (
        None
        if data.groups is None
        else np.r_[data.groups, data.groups.max() + 1 + np.arange(len(test.labels))]
    )
    if groups is not None and data.group_column:
        groups = splits.merge_groups(groups, splits.group_codes(written[data.group_column]))
    weights = [
        np.ones(len(part.labels)) if part.weights is None else part.weights for part in (data, test)
    ]
    return dataclasses.replace(
        data,
        columns={
            name: concatenate([column, test.columns[name]]) for name, column in data.columns.items()
        },
        labels=np.concatenate([data.labels, test.labels]),
        splits=np.concatenate([data.splits, test.splits]),
        row_numbers=np.concatenate([data.row_numbers, test.row_numbers]),
        groups=groups,
        weights=None if data.weights is None else np.concatenate(weights),
        written=written,
    )


def read_labelled(
    table: Table,
    spec: DataSpec,
    known: Data | Encoder,
    classes: list[str],
    shown: Collection[str],
    as_trained: bool,
) -> Data:
    """A table's labelled rows as test rows, read by known formats and classes. It may lack the `shown` columns."""
    formats, target = known.formats, known.target
    chunks = read_with_formats(table, formats | {target: TEXT}, spec, as_trained=as_trained)
    # A position counts among the training table's columns.
    weight = spec.weight and Table(table.origin, known.layout, iter([])).find(
        spec.weight, "dataset.weight"
    )
    weight = weight and table.lookup_all([weight]).get(weight)
    columns, written = join_chunks(chunks, table.lookup_all([*shown, weight] if weight else shown))
    weights = read_weights(written[weight], spec, table.decimal_hint) if weight else None
    labels = columns.pop(target)
    assert isinstance(labels, Text)
    found, codes = match_classes(labels, target, classes, spec.gap_labels)
    if unseen := found[len(classes) :]:
        raise InputError(
            f"{table.origin}: target {target!r} has labels that training never saw: {brief(unseen)}. "
            "To count them as errors, score this table with `mlpcls evaluate --data` after training."
        )
    rows = labelled_rows(codes, table.origin, weights)
    blank = Text(np.zeros(len(codes), np.int32), [""])
    return Data(
        columns={name: column[rows] for name, column in columns.items()},
        target=target,
        classes=classes,
        labels=codes[rows].astype(np.int32),
        splits=np.full(len(rows), splits.TEST, np.int8),
        formats=formats,
        layout=known.layout,
        row_numbers=rows + 1,
        weights=None if weights is None else weights[rows],
        written={name: written.get(name, blank)[rows] for name in shown},
    )


def open_new_table(
    path: Path,
    options: ReadOptions,
    layout: Sequence[str],
    target: str,
    needed: Formats,
    categories: Categories,
    version: int = READER_VERSION,
) -> Table:
    """Open a table for a trained model. Without a header its columns are training's, with or without the target."""
    if bundle := arrays.find_bundle(path):
        if bundle.test and target not in needed:
            log.info(f"{path}: reading its test part.")
        return _open_bundle(bundle, bundle.test or bundle.train, options, target, layout, needed)
    table = open_table(path, options, layout, version)
    if table.has_header and table.lookup_all(needed or layout):
        return table
    names = (
        layout if len(layout) == len(table.names) else [name for name in layout if name != target]
    )
    fits = len(names) == len(table.names)
    # What looked like a header is a row of data if it holds known categories.
    is_data = any(
        cell in categories.get(name, ()) for cell, name in zip(table.names, names, strict=False)
    )
    if fits and table.has_header and options.header is None and is_data:
        table = open_table(path, options.model_copy(update={"header": False}), layout, version)
    trained_without_header = all(name == f"column_{i}" for i, name in enumerate(layout))
    if table.has_header and not trained_without_header:
        return table
    if not fits:
        raise InputError(
            f"{path}: with no names to match, it needs training's {len(layout)} columns in order, or all but the "
            f"target. It has {len(table.names)}. The model uses {brief(needed, 20)}."
        )
    return table.renamed(names)


def read_with_formats(
    table: Table,
    formats: Formats,
    options: ReadOptions,
    categories: Categories | None = None,
    as_trained: bool = False,
) -> Iterator[tuple[pl.DataFrame, dict[str, Column]]]:
    """Each chunk, and its columns in `formats` read as training read them.

    `as_trained` says that this is the very table that was trained on, so nothing is adapted or refused.
    """
    table_names = table.lookup_all(formats)
    if missing := [name for name in formats if name not in table_names]:
        hint = (
            suggest(missing[0], set(table.names) - set(table_names.values()))
            if len(missing) == 1
            else ""
        )
        raise InputError(
            f"{table.origin}: missing {count(len(missing), 'column')}: {brief(missing, 20)}.{hint}"
        )
    if not as_trained:
        table.expect(formats, categories or {})
    parser = Parser(formats, table)
    unsettled = {} if as_trained else dict(formats)
    previous = None
    for chunk in table.chunks:
        cells = {name: chunk.get_column(table_name) for name, table_name in table_names.items()}
        if previous is not None:
            unsettled = ambiguity.unresolved(
                {name: parser.formats[name] for name in unsettled}, previous
            )
        parser.formats |= ambiguity.adapt(unsettled, cells, options, table.decimal_hint)
        columns = parser(cells)
        if not as_trained:
            parser.check_compatible()
        previous = cells
        yield chunk, columns
    if previous is None:
        raise InputError(f"{table.origin}: there are no rows under the header.")
    table.report_skipped()
    parser.report_unparsed()
