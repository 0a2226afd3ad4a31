"""Loads the data that a config names, as Data to train on, and a table's rows for a trained model."""

import dataclasses
import logging
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from mlpcls.config.schema import DataSpec, ReadOptions
from mlpcls.data import identifiers, splits
from mlpcls.data.builtin import GENERATORS, load_builtin
from mlpcls.data.dataset import Data
from mlpcls.data.encoding import Encoder
from mlpcls.data.labels import NO_LABEL, find_classes, match_classes
from mlpcls.data.reading import ambiguity, cell_blocks, detection, structured
from mlpcls.data.reading import format_1 as old_reading
from mlpcls.data.reading.cell_grid import CellGrid
from mlpcls.data.reading.columns import Column, Format, Text, concatenate, concatenate_text
from mlpcls.data.reading.detection import TEXT, TableSample, sample_table
from mlpcls.data.reading.parsing import Parser, as_text, read_values
from mlpcls.data.reading.spelling import name_key
from mlpcls.data.reading.table import SHEET_SUFFIXES, ZIP, Table, detect_encoding, find_table_file, is_position
from mlpcls.errors import InputError, brief, count, suggest

OLD_EXCEL = b"\xd0\xcf\x11\xe0"
HEAD_CHARACTERS = 2**17  # enough to detect a text file's format
DECIMAL_HINTS = {",": "point", ";": "comma"}  # the decimal mark that a separator implies

Categories = Mapping[str, Collection[str]]  # per column, the values that a model has learnt

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ColumnRoles:
    """Each column's role according to the config, under the names that the table has."""

    target: str
    group: str | None
    order: str | None
    features: list[str]
    as_text: set[str]
    numeric: set[str]
    set_aside: dict[str, str]


def start_loading(spec: DataSpec, background: Executor) -> Callable[[], Data]:
    """A file is read at once, so that its errors show early. scikit-learn's sets load in the background."""
    if spec.path is None and spec.name not in GENERATORS:
        return background.submit(load_builtin, spec).result
    loaded = [load_builtin(spec) if spec.path is None else load_file(spec)]
    return loaded.pop  # no reference to a large table stays here once it is returned


def load_file(spec: DataSpec, format_1: bool = False) -> Data:
    """With `format_1`, the rows and their order are those that a run in that format had."""
    assert spec.target is not None
    data = load_table(lambda: open_training_file(spec, format_1), spec, spec.target, format_1=format_1)
    data = with_test_rows(data, spec, format_1)
    texts = {name: column for name, column in data.columns.items() if isinstance(column, Text)}
    numbers = {name: column for name, column in data.written.items() if name in data.columns}  # and not the group
    return dataclasses.replace(data, written=numbers | texts)


def reread(spec: DataSpec, encoder: Encoder, classes: list[str], also: Sequence[str], format_1: bool) -> Data:
    """A run's rows, for the caller to split. Identifiers and the columns in `also` are kept as written."""
    table = open_training_file(spec, format_1)
    shown = [name for name, why in encoder.dropped.items() if why == identifiers.IDENTIFIER]
    shown += [table.find(name, "--by") for name in also]
    data = read_labelled(table, spec, encoder.formats, encoder.target, classes, shown, as_trained=True)
    return with_test_rows(dataclasses.replace(data, layout=encoder.layout), spec, format_1)


def open_training_file(spec: DataSpec, format_1: bool) -> Table:
    assert spec.path is not None
    named = [str(spec.target), *spec.drop, *spec.categorical, *spec.numeric, *spec.text]
    return open_table(Path(spec.path), spec, [name for name in named if not is_position(name)], format_1)


def open_table(path: Path, options: ReadOptions, wanted: Iterable[str], format_1: bool) -> Table:
    """Pick the reader by the file's contents. `wanted` names columns that help to find the sheet and the header."""
    source = find_table_file(path)
    keys = {name_key(name) for name in wanted if not (format_1 and is_position(name))}
    grid_type = old_reading.Format1Grid if format_1 else CellGrid
    magic = source.head(4)
    if magic == b"PAR1":
        return structured.parquet(source)
    if magic == ZIP or (magic == OLD_EXCEL and source.suffix in SHEET_SUFFIXES):
        blocks = cell_blocks.sheet_blocks(source, options.sheet, keys, raw=format_1)
        return grid_type(blocks, str(path), keys, options.header).table("point")

    encoding = options.encoding or detect_encoding(source, may_guess=format_1)
    with source.open_text(encoding) as file:
        head = cell_blocks.without_control_characters(file.read(HEAD_CHARACTERS))
    if not format_1 and options.separator is None:
        if structured.JSON.match(head):
            return structured.json_records(source, encoding)
        if structured.ARFF.match(head):
            return structured.arff(source, encoding)
        if structured.is_libsvm(head):
            raise InputError(
                f"{path}: this is in LIBSVM's sparse format, which mlpcls doesn't read. "
                "Load it with sklearn.datasets.load_svmlight_file, and save it as CSV."
            )
    separator = cell_blocks.choose_separator(head, options.separator, keys)
    blocks = cell_blocks.text_blocks(source, encoding, separator)
    return grid_type(blocks, str(path), keys, options.header).table(DECIMAL_HINTS.get(separator))


def load_table(
    reopen: Callable[[], Table],
    spec: DataSpec,
    target_key: str | int,
    labels: tuple[list[str], np.ndarray] | None = None,
    format_1: bool = False,
) -> Data:
    """Reads a long table twice: for its labels and a sample, which decide splits and formats, then for its values.

    A caller that has the classes and each row's label gives those, and `target_key` is then only their name.
    """
    table = reopen()
    roles = _roles(table, spec, str(target_key) if labels else table.find(target_key, "target"))
    sampled = sample_table(table, [name for name in (roles.target, roles.group, roles.order) if name in table.names])
    table.report_skipped()
    classes, codes = labels or find_classes(
        as_text(sampled.keys[roles.target]),
        roles.target,
        spec.spellings,
        spec.gap_labels,
        roles.target in roles.as_text,
    )
    rows = labelled_rows(codes, table.origin)
    layout = table.names if roles.target in table.names else [*table.names, roles.target]

    def read_features(training_rows: np.ndarray) -> tuple[Parser, dict[str, Column], dict[str, Text]]:
        is_training = np.isin(sampled.sample_rows, training_rows)
        parser = Parser(_formats(sampled.sample, is_training, roles, spec, table.decimal_hint), table.origin)
        shown = _numeric_identifiers(sampled, is_training, parser.formats, layout)
        chunks = sampled.chunks or reopen().chunks
        return parser, *join_chunks(((chunk, parser(chunk)) for chunk in chunks), {name: name for name in shown}, rows)

    written = {} if roles.group is None else {roles.group: as_text(sampled.keys[roles.group])[rows]}
    groups = None if roles.group is None else splits.group_codes(written[roles.group])
    declared = frozenset(roles.as_text | roles.numeric)
    if spec.repeats == "together":
        _, columns, _ = read_features(rows)
        groups = splits.with_repeats(groups, _without_identifiers(columns, declared, rows + 1, layout))
    times = None if roles.order is None else _times(sampled.keys[roles.order][rows], spec, table.decimal_hint, format_1)
    assert spec.split is not None
    row_splits = splits.assign_splits(codes[rows], splits.split_sizes(spec.split, len(rows)), spec.seed, groups, times)

    parser, columns, shown = read_features(rows[row_splits == splits.TRAIN])
    parser.report_unparsed()
    return Data(
        columns=columns,
        formats=parser.formats_with_odd_units(),
        target=roles.target,
        classes=classes,
        labels=codes[rows].astype(np.int32),
        splits=row_splits,
        row_numbers=rows + 1,
        layout=layout,
        set_aside=roles.set_aside,
        declared=declared,
        groups=groups,
        written=written | shown,
    )


def _roles(table: Table, spec: DataSpec, target: str) -> ColumnRoles:
    def find(names: Iterable[str], key: str) -> set[str]:
        return {table.find(name, f"dataset.{key}") for name in names}

    group = None if spec.group is None else table.find(spec.group, "dataset.group")
    order = None if spec.order is None else table.find(spec.order, "dataset.order")
    dropped = find(spec.drop, "drop")
    set_aside = {name: "listed in drop" for name in table.names if name in dropped}
    set_aside |= {name: why for name, why in ((group, "group"), (order, "order")) if name is not None}
    if target in set_aside:
        raise InputError(f"{table.origin}: {target!r} is the target, so it can't also be in drop, group or order.")
    if target in table.unusable:
        raise InputError(f"{table.origin}: target {target!r} holds {table.unusable[target]}, and not one label a row.")
    set_aside = table.unusable | set_aside
    numeric = find(spec.numeric, "numeric")
    texts = find(spec.categorical, "categorical") | find(spec.text, "text") | (table.categorical - numeric)
    features = [name for name in table.names if name != target and name not in set_aside]
    return ColumnRoles(target, group, order, features, as_text=texts, numeric=numeric, set_aside=set_aside)


def _formats(
    sample: pl.DataFrame, is_training: np.ndarray, roles: ColumnRoles, options: ReadOptions, hint: str | None
) -> dict[str, Format]:
    unknown = pl.DataFrame([sample[name] for name in roles.features if name not in roles.as_text])
    if not is_training.any():  # a few rows of a huge table train, and the sample missed them
        is_training = ~is_training
    return dict.fromkeys(roles.features, TEXT) | detection.detect(unknown, is_training, options, hint, roles.numeric)


def _numeric_identifiers(
    sampled: TableSample, is_training: np.ndarray, formats: Mapping[str, Format], layout: list[str]
) -> list[str]:
    """The columns of numbers that the encoder may take for identifiers, whose cells are then shown as written."""
    rows = np.flatnonzero(is_training)[:100]
    return [
        name
        for name, fmt in formats.items()
        if fmt.is_whole
        and (
            identifiers.has_identifier_name(name, layout)
            or identifiers.is_row_index(read_values(sampled.sample[name][rows], fmt), sampled.sample_rows[rows] + 1)
        )
    ]


def _without_identifiers(
    columns: Mapping[str, Column], declared: Collection[str], row_numbers: np.ndarray, layout: list[str]
) -> list[Column]:
    def is_identifier(name: str, column: Column) -> bool:
        if isinstance(column, Text):
            return identifiers.why_not_a_category(name, column.counts()) == identifiers.IDENTIFIER
        return not np.isnan(column).any() and identifiers.is_numeric_identifier(name, column, row_numbers, layout)

    return [column for name, column in columns.items() if name in declared or not is_identifier(name, column)]


def _times(column: pl.Series, options: ReadOptions, hint: str | None, format_1: bool) -> np.ndarray:
    if format_1:
        times = old_reading.read_times(column, options, hint)
    else:
        formats = detection.detect(column.to_frame(), np.ones(len(column), bool), options, hint, [column.name])
        times = read_values(column, formats[column.name])
    if np.isnan(times).any():
        raise InputError(f"dataset.order: column {column.name!r} must hold a number or a date in every labelled row.")
    return times


def labelled_rows(codes: np.ndarray, origin: str) -> np.ndarray:
    rows = np.flatnonzero(codes != NO_LABEL)
    if not len(rows):
        raise InputError(f"{origin}: no row has a label.")
    if len(rows) < len(codes):
        log.warning(f"{origin}: skipped {count(len(codes) - len(rows), 'row')} without a label.")
    return rows


def join_chunks(
    chunks: Iterable[tuple[pl.DataFrame, dict[str, Column]]],
    as_written: Mapping[str, str | None],
    rows: np.ndarray | None = None,
) -> tuple[dict[str, Column], dict[str, Text]]:
    """Whole columns of values, and of cells as written. `as_written` maps to the table's names, or None for blanks."""
    values, texts = [], []
    for chunk, columns in chunks:
        values.append(columns)
        blank = Text(np.zeros(len(chunk), np.int32), [""])
        texts.append(
            {
                name: blank if table_name is None else as_text(chunk[table_name])
                for name, table_name in as_written.items()
            }
        )
    columns = {name: concatenate([part.pop(name) for part in values]) for name in list(values[0])}
    written = {name: concatenate_text([part.pop(name) for part in texts]) for name in as_written}
    if rows is None:
        return columns, written
    picked = {name: columns.pop(name)[rows] for name in list(columns)}  # one at a time, so that no table is held twice
    return picked, {name: text[rows] for name, text in written.items()}


def with_test_rows(data: Data, spec: DataSpec, format_1: bool) -> Data:
    """Append the rows of `dataset.test_path`, if it is set."""
    if spec.test_path is None:
        return data
    path = Path(spec.test_path)
    options = spec.model_copy(update={"sheet": spec.sheet if path == Path(spec.path or "") else None})
    table = open_new_table(path, options, data.layout, data.target, [*data.formats, data.target], format_1=format_1)
    test = read_labelled(table, spec, data.formats, data.target, data.classes, data.written)
    written = {name: concatenate_text([cells, test.written[name]]) for name, cells in data.written.items()}
    group = next((written[name] for name, why in data.set_aside.items() if why == "group"), None)
    return dataclasses.replace(
        data,
        columns={name: concatenate([column, test.columns[name]]) for name, column in data.columns.items()},
        labels=np.concatenate([data.labels, test.labels]),
        splits=np.concatenate([data.splits, test.splits]),
        row_numbers=np.concatenate([data.row_numbers, test.row_numbers]),
        groups=None if data.groups is None else splits.extend_groups(data.groups, group, len(test.labels)),
        written=written,
    )


def read_labelled(
    table: Table,
    spec: DataSpec,
    formats: dict[str, Format],
    target: str,
    classes: list[str],
    shown: Collection[str],
    as_trained: bool = False,
) -> Data:
    """A table's labelled rows as test rows, read by known formats and classes. It may lack the `shown` columns."""
    chunks = read_with_formats(table, formats | {target: TEXT}, spec, as_trained=as_trained)
    columns, written = join_chunks(chunks, dict.fromkeys(shown) | table.lookup_all(shown))
    labels = columns.pop(target)
    assert isinstance(labels, Text)
    codes = match_classes(labels, target, classes, spec.gap_labels)
    rows = labelled_rows(codes, table.origin)
    return Data(
        columns={name: column[rows] for name, column in columns.items()},
        target=target,
        classes=classes,
        labels=codes[rows].astype(np.int32),
        splits=np.full(len(rows), splits.TEST, np.int8),
        formats=formats,
        layout=table.names,
        row_numbers=rows + 1,
        written={name: cells[rows] for name, cells in written.items()},
    )


def open_new_table(
    path: Path,
    options: ReadOptions,
    layout: Sequence[str],
    target: str,
    needed: Sequence[str],
    categories: Categories | None = None,
    format_1: bool = False,
) -> Table:
    """Open a table for a trained model. Without a header its columns are training's, with or without the target."""
    table = open_table(path, options, layout, format_1)
    if table.has_header and table.lookup_all(needed or layout):
        return table
    names = layout if len(layout) == len(table.names) else [name for name in layout if name != target]
    fits = len(names) == len(table.names)
    if fits and table.has_header and options.header is None and _are_learnt(table.names, names, categories or {}):
        table = open_table(path, options.model_copy(update={"header": False}), layout, format_1)
    trained_without_header = all(name == f"column_{i}" for i, name in enumerate(layout))
    if table.has_header and not trained_without_header:
        return table
    if not fits:
        raise InputError(
            f"{path}: with no names to match, it needs training's {len(layout)} columns in order, or all but the "
            f"target. It has {len(table.names)}. The model uses {brief(needed, 20)}."
        )
    return table.renamed(names)


def _are_learnt(cells: Sequence[str], names: Sequence[str], categories: Categories) -> bool:
    """Whether what looked like a header holds known categories, and so is a row of data."""
    return any(cell in categories.get(name, ()) for cell, name in zip(cells, names, strict=True))


def read_with_formats(
    table: Table,
    formats: Mapping[str, Format],
    options: ReadOptions,
    categories: Categories | None = None,
    as_trained: bool = False,
) -> Iterator[tuple[pl.DataFrame, dict[str, Column]]]:
    """Each chunk, and its columns in `formats` read as training read them.

    `as_trained` says that this is the very table that was trained on, so nothing is adapted or refused.
    """
    table_names = table.lookup_all(formats)
    if missing := [name for name in formats if name not in table_names]:
        hint = suggest(missing[0], set(table.names) - set(table_names.values())) if len(missing) == 1 else ""
        raise InputError(f"{table.origin}: missing {count(len(missing), 'column')}: {brief(missing, 20)}.{hint}")
    if not as_trained:
        table.expect(formats, categories or {})
    parser = Parser(formats, table.origin)
    unsettled = {} if as_trained else dict(formats)
    previous = None
    for chunk in table.chunks:
        cells = {name: chunk.get_column(table_name) for name, table_name in table_names.items()}
        if previous is not None:
            unsettled = ambiguity.unresolved({name: parser.formats[name] for name in unsettled}, previous)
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
