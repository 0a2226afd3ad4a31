"""Turns a Table into Data to train on: finds its classes, splits its rows, and reads its values."""

import dataclasses
import logging
from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np
import polars as pl

from mlpcls.config.schema import DataSpec
from mlpcls.data import counts, identifiers, splits
from mlpcls.data.dataset import Data
from mlpcls.data.dependence import Dependence, find_dependence
from mlpcls.data.encoding.cycles import recurring_cycles
from mlpcls.data.grouping import equal_rows, group_codes
from mlpcls.data.labels import find_classes
from mlpcls.data.numeric_codes import find_numeric_codes
from mlpcls.data.one_hot_target import with_one_hot_target
from mlpcls.data.reading import detection
from mlpcls.data.reading.chunk_parser import ChunkParser, join_chunks
from mlpcls.data.reading.columns import TEXT, Column, Format, Text
from mlpcls.data.reading.parsing import as_text, read_values, without_missing_codes
from mlpcls.data.reading.sampling import TableSample, sample_table
from mlpcls.data.reading.table import Table
from mlpcls.data.row_weights import labelled_rows, read_weights
from mlpcls.data.timeline import Timeline, equal_periods
from mlpcls.errors import InputError
from mlpcls.messages import count
from mlpcls.migrations import format_1_cells, format_1_splits
from mlpcls.migrations.reader_rules import READER_VERSION, ReaderRules, rules_of

ROLE_KEYS = ("group", "order", "weight")  # config keys that name one column, which has that role
LIST_KEYS = ("drop", "numeric", "categorical", "text")  # config keys that list columns
N_INDEX_ROWS = 100  # enough to see whether a column only numbers the rows
MIN_JUDGED_DEV_ROWS = 5  # fewer are of one class by chance
N_PERIOD_GROUPS = 100  # so that the test rows have about 20, which is enough for an interval

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ColumnRoles:
    """What each of a table's columns is for."""

    target: str
    declared_text: set[str]  # categories or text, by the config or by the source's types
    set_aside: dict[str, str]  # column -> why it is no feature
    layout: list[str]  # all the names in order, with the target's


@dataclass(frozen=True)
class LabelledRows:
    """The rows that have a label, and what their split depends on. Arrays hold only these rows."""

    indices: np.ndarray  # in the table
    classes: list[str]
    labels: np.ndarray
    weights: np.ndarray | None
    timeline: Timeline | None  # from `dataset.order`
    group_cells: Text | None  # from `dataset.group`


@dataclass(frozen=True)
class FirstPass:
    """What is known of a table once it has been read for its labels and a sample."""

    table: Table
    reopen: Callable[[], Table]
    spec: DataSpec  # with the table's own names for its columns
    rules: ReaderRules
    roles: ColumnRoles
    sample: TableSample
    rows: LabelledRows


@dataclass(frozen=True)
class Assignment:
    """Each labelled row's split, and the groups and times that decided it."""

    splits: np.ndarray
    groups: np.ndarray | None
    timeline: Timeline | None = None
    id_column: str | None = None  # a column that turned out to name the groups, and is no feature
    description: str = ""  # of the dependent rows that were found


def load_table(
    open_source: Callable[[], Table],
    spec: DataSpec,
    target_key: str | int,
    labels: tuple[list[str], np.ndarray] | None = None,
    version: int = READER_VERSION,
    weights: np.ndarray | None = None,
) -> Data:
    """Read the table that `open_source` opens, and split its rows into train, dev and test.

    A long table is read twice: for its labels and a sample, which decide the splits and the
    formats, and then for its values.

    A caller that has the classes and each row's label gives those as `labels`, and `target_key` is
    then only their name. `weights` multiply those of `dataset.weight`.
    """

    def reopen() -> Table:
        return with_one_hot_target(open_source(), target_key)

    rules = rules_of(version)
    table = reopen()
    target = str(target_key) if labels else table.find(target_key, "target")
    spec = _with_table_names(spec, table, target)
    roles = _column_roles(spec, table, target)
    sample = sample_table(table, {target, spec.group, spec.order, spec.weight})
    table.report_skipped()
    if labels is None:
        label_cells = as_text(sample.full_columns[target])
        labels = find_classes(label_cells, target, spec, is_declared=target in roles.declared_text)
    rows = _find_labelled_rows(table, sample, spec, labels, weights, rules)

    data = _split_and_read(FirstPass(table, reopen, spec, rules, roles, sample, rows))
    if rules.checks_splits:
        _warn_of_unused_rows(data, spec)
        data = _without_one_class_dev(data)
    return data


def _with_table_names(spec: DataSpec, table: Table, target: str) -> DataSpec:
    """Return the spec with the table's names for columns given by position or spelt otherwise."""
    update: dict[str, object] = {}
    for key in ROLE_KEYS:
        column = getattr(spec, key)
        if column is not None:
            update[key] = table.find(column, f"dataset.{key}")
    for key in LIST_KEYS:
        update[key] = tuple(table.find(column, f"dataset.{key}") for column in getattr(spec, key))
    if isinstance(spec.missing, dict):
        missing_codes = {
            table.find(column, "dataset.missing"): codes for column, codes in spec.missing.items()
        }
        if target in missing_codes:
            raise InputError(
                f"{table.origin}: dataset.missing is for features, and {target!r} is the target."
            )
        update["missing"] = missing_codes
    return spec.model_copy(update=update)


def _column_roles(spec: DataSpec, table: Table, target: str) -> ColumnRoles:
    """Sort the table's columns into the target and those set aside. The rest are features."""
    set_aside = _columns_to_set_aside(spec, table, target)
    declared_text = {*spec.categorical, *spec.text} | (table.categorical - set(spec.numeric))
    layout = table.names if target in table.names else [*table.names, target]
    return ColumnRoles(target, declared_text, set_aside, layout)


def _columns_to_set_aside(spec: DataSpec, table: Table, target: str) -> dict[str, str]:
    """Return the columns that are no features, each with the reason. Raise if the target is one."""
    dropped = set(spec.drop)
    by_config = {name: "listed in drop" for name in table.names if name in dropped}
    for key in ROLE_KEYS:
        name = getattr(spec, key)
        if name:
            by_config[name] = key
    if target in by_config:
        raise InputError(
            f"{table.origin}: {target!r} is the target, "
            "so it can't be in drop, group, order or weight."
        )
    if target in table.unusable:
        raise InputError(
            f"{table.origin}: target {target!r} holds {table.unusable[target]}, "
            "and not one label a row."
        )
    asked_for = {target, *spec.numeric, *spec.categorical, *spec.text}
    row_labels = {name: identifiers.IDENTIFIER for name in table.index if name not in asked_for}
    return row_labels | table.unusable | by_config


def _find_labelled_rows(
    table: Table,
    sample: TableSample,
    spec: DataSpec,
    classes_and_labels: tuple[list[str], np.ndarray],
    weights: np.ndarray | None,
    rules: ReaderRules,
) -> LabelledRows:
    """Pick the rows with a label and a weight, and read their weights, times and groups."""
    classes, labels = classes_and_labels
    if spec.weight is not None:
        weight_cells = as_text(sample.full_columns[spec.weight])
        column_weights = read_weights(weight_cells, spec, table.decimal_hint)
        weights = column_weights if weights is None else column_weights * weights
    indices = labelled_rows(labels, table.origin, weights)
    if len(np.unique(labels[indices])) < 2:
        raise InputError(
            f"{table.origin}: the weights must be above zero for rows of two classes or more."
        )
    if weights is not None:
        weights = weights[indices]

    timeline = None
    if spec.order is not None:
        time_cells = sample.full_columns[spec.order][indices]
        timeline = _read_timeline(time_cells, spec, table.decimal_hint, rules)
    group_cells = None
    if spec.group is not None:
        group_cells = as_text(sample.full_columns[spec.group])[indices]
    return LabelledRows(indices, classes, labels[indices], weights, timeline, group_cells)


def _read_timeline(
    column: pl.Series, spec: DataSpec, decimal_hint: str | None, rules: ReaderRules
) -> Timeline:
    """Read the column of `dataset.order`. Raise if any of its values is missing."""
    if rules.has_current_cell_parser:
        all_rows = np.ones(len(column), bool)
        formats = detection.detect(column.to_frame(), all_rows, spec, decimal_hint, [column.name])
        fmt = formats[column.name]
        timeline = Timeline.from_column(column.name, read_values(column, fmt), fmt)
    else:
        times = format_1_cells.read_times(column, spec, decimal_hint)
        timeline = Timeline(times, "number", column.name)
    if np.isnan(timeline.times).any():
        raise InputError(
            f"dataset.order: column {column.name!r} must hold a number or a date "
            "in every labelled row."
        )
    return timeline


def _split_and_read(first_pass: FirstPass) -> Data:
    """Split the rows and read their values, so that dependent rows don't inflate the scores.

    The searches for dependent rows and for numeric codes need the values, whose formats need a
    split. So if either finds something, the rows are read again.
    """
    spec = first_pass.spec
    rows = first_pass.rows
    groups = None
    if rows.group_cells is not None:
        groups = group_codes(rows.group_cells)
    if first_pass.rules.has_current_splits:
        timeline = rows.timeline if first_pass.rules.keeps_timeline else None
        assignment = Assignment(_split_as_asked(rows, spec, groups), groups, timeline)
    else:
        times = None if rows.timeline is None else rows.timeline.times
        assignment = Assignment(
            format_1_splits.split_rows(rows.labels, spec, groups, times), groups
        )
    data, parser = _read(first_pass, assignment)

    if counts.is_aggregated(data, spec):
        data = counts.divide_counts(data, spec)
    elif first_pass.rules.groups_repeated_rows:
        dependence = find_dependence(data, spec)
        if dependence is not None:
            assignment = _assign_dependent_rows(data, rows, spec, dependence)
        training_rows = np.flatnonzero(assignment.splits == splits.TRAIN)
        codes: Collection[str] = ()
        if first_pass.rules.finds_numeric_codes:
            codes = find_numeric_codes(data, training_rows, assignment.groups)
        if dependence is not None or codes:
            del data  # so that the table is not held twice
            data, parser = _read(first_pass, assignment, codes)
    parser.report_unreadable()
    return data


def _split_as_asked(rows: LabelledRows, spec: DataSpec, groups: np.ndarray | None) -> np.ndarray:
    """Return each row's split: at random, or else in the order of `dataset.order`."""
    if rows.timeline is None:
        return splits.split_rows(rows.labels, spec, groups)
    return splits.split_rows(rows.labels, spec, groups, rows.timeline.times)


def _assign_dependent_rows(
    data: Data, rows: LabelledRows, spec: DataSpec, dependence: Dependence
) -> Assignment:
    """Split the rows again, by the groups and the order in time that the search has found."""
    groups = dependence.groups
    timeline = rows.timeline or dependence.timeline
    if timeline is None or (spec.group and spec.order):
        row_splits = _split_as_asked(rows, spec, groups)
    else:
        row_splits = splits.split_by_first_time(rows.labels, spec, groups, timeline.times)
        if groups is None:
            # Intervals must count periods and not rows, and so must whatever else holds rows out.
            groups = equal_rows([row_splits, equal_periods(timeline.times, N_PERIOD_GROUPS)])

    id_column = dependence.id_column
    if id_column in data.declared or len(data.columns) == 1:
        id_column = None
    return Assignment(row_splits, groups, timeline, id_column, dependence.describe())


def _read(
    first_pass: FirstPass, assignment: Assignment, numeric_codes: Collection[str] = ()
) -> tuple[Data, ChunkParser]:
    """Detect the formats on the training rows, and read all values by them.

    The parser is returned too, since it has counted the unreadable cells.
    """
    spec = first_pass.spec
    roles = first_pass.roles
    rows = first_pass.rows
    set_aside = dict(roles.set_aside)
    if assignment.id_column:
        set_aside[assignment.id_column] = identifiers.IDENTIFIER
    if _is_order_a_feature(spec, assignment):
        del set_aside[str(spec.order)]
    features = [name for name in roles.layout if name != roles.target and name not in set_aside]
    as_categories = roles.declared_text | set(numeric_codes)
    training_rows = rows.indices[assignment.splits == splits.TRAIN]
    formats = _detect_formats(first_pass, features, as_categories, training_rows)

    parser = ChunkParser(formats, first_pass.table)
    as_written = _possible_identifiers(first_pass, set_aside, formats)
    columns, written = _read_labelled_values(first_pass, parser, as_written)
    if spec.group is not None and rows.group_cells is not None:
        written = {spec.group: rows.group_cells} | written

    data = Data(
        columns=columns,
        formats=parser.formats_with_odd_units(),
        target=roles.target,
        classes=rows.classes,
        labels=rows.labels.astype(np.int32),
        splits=assignment.splits,
        row_numbers=rows.indices + 1,
        layout=roles.layout,
        set_aside=set_aside,
        declared=frozenset({*as_categories, *spec.numeric}),
        groups=assignment.groups,
        group_column=spec.group or assignment.id_column,
        timeline=assignment.timeline,
        repeats=assignment.description,
        weights=rows.weights,
        written=written,
    )
    return data, parser


def _is_order_a_feature(spec: DataSpec, assignment: Assignment) -> bool:
    """Whether `dataset.order` names dates with a time of day, weekday or season to learn from."""
    timeline = assignment.timeline
    if spec.order is None or timeline is None or timeline.kind != "date":
        return False
    if spec.order in (*spec.drop, *spec.categorical, *spec.text, spec.group, spec.weight):
        return False
    return bool(recurring_cycles(timeline.times[assignment.splits <= splits.DEV]))


def _read_labelled_values(
    first_pass: FirstPass, parser: ChunkParser, as_written: list[str]
) -> tuple[dict[str, Column], dict[str, Text]]:
    """Return the labelled rows of the parsed columns, and of the columns in `as_written`."""
    chunks = first_pass.sample.chunks or first_pass.reopen().chunks
    parsed_chunks = ((chunk, parser.parse(chunk)) for chunk in chunks)
    columns, written = join_chunks(parsed_chunks, {name: name for name in as_written})
    indices = first_pass.rows.indices
    for name in columns:  # one at a time, so that the table is not held twice
        columns[name] = columns[name][indices]
    return columns, {name: cells[indices] for name, cells in written.items()}


def _detect_formats(
    first_pass: FirstPass, features: list[str], as_categories: set[str], training_rows: np.ndarray
) -> dict[str, Format]:
    """Return each feature's format, with the user's codes for its missing values."""
    spec = first_pass.spec
    sample = first_pass.sample
    is_training = np.isin(sample.rows, training_rows)
    if not is_training.any():  # a few rows of a huge table train, and the sample missed them
        is_training[:] = True

    undeclared = [
        without_missing_codes(sample.cells[name], _missing_codes(spec, name))
        for name in features
        if name not in as_categories
    ]
    decimal_hint = first_pass.table.decimal_hint
    detected = detection.detect(
        pl.DataFrame(undeclared), is_training, spec, decimal_hint, set(spec.numeric)
    )
    return {
        name: dataclasses.replace(detected.get(name, TEXT), missing=_missing_codes(spec, name))
        for name in features
    }


def _missing_codes(spec: DataSpec, name: str) -> list[str]:
    """Return the codes of `dataset.missing` that apply to this column."""
    if isinstance(spec.missing, dict):
        return list(spec.missing.get(name, ()))
    return list(spec.missing)


def _possible_identifiers(
    first_pass: FirstPass, set_aside: dict[str, str], formats: dict[str, Format]
) -> list[str]:
    """Return the identifiers, and the columns of integers that the encoder may drop as such.

    Their cells are kept as written, for outputs to show.
    """
    sample = first_pass.sample
    names = [name for name, reason in set_aside.items() if reason == identifiers.IDENTIFIER]
    for name, fmt in formats.items():
        if not fmt.is_whole or fmt.shape:
            continue
        first_values = read_values(sample.cells[name][:N_INDEX_ROWS], fmt)
        is_index = identifiers.is_row_index(first_values, sample.rows[:N_INDEX_ROWS] + 1)
        if is_index or identifiers.has_identifier_name(name, first_pass.roles.layout):
            names.append(name)
    return names


def _warn_of_unused_rows(data: Data, spec: DataSpec) -> None:
    """Warn if rows are in no split, as happens where groups and an order conflict."""
    n_unused = len(data.rows_of(splits.UNUSED))
    if spec.order and spec.group and n_unused:
        log.warning(
            f"Left out {count(n_unused, 'row')}, "
            f"so that groups stay whole and splits follow {spec.order!r}."
        )


def _without_one_class_dev(data: Data) -> Data:
    """Move the dev rows to training, with a warning, if they are all of one class."""
    is_dev = data.splits == splits.DEV
    dev_classes = np.unique(data.labels[is_dev])
    if len(dev_classes) != 1 or is_dev.sum() < MIN_JUDGED_DEV_ROWS:
        return data
    log.warning(
        f"All dev rows are of one class, {data.classes[dev_classes[0]]!r}, so they can't pick a "
        "checkpoint. They are used for training instead. To get dev rows, change dataset.split."
    )
    return dataclasses.replace(data, splits=np.where(is_dev, np.int8(splits.TRAIN), data.splits))
