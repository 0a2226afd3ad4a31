"""A table as training Data, and a new table as rows for a trained model."""

import dataclasses
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from mlpcls import limits
from mlpcls.config.schema import Dataset, Reading
from mlpcls.data import labels as labelling
from mlpcls.data import splits
from mlpcls.data.dataset import Data
from mlpcls.data.reading import formats as formatting
from mlpcls.data.reading import spelling
from mlpcls.data.reading.columns import Column, Format, Text, concatenate
from mlpcls.data.reading.table import Table, open_table
from mlpcls.errors import InputError, brief, count, suggest

SAMPLE_CELLS = 2_000_000
TEXT = Format("text")

log = logging.getLogger(__name__)


def load_file(spec: Dataset) -> Data:
    assert spec.path is not None and spec.target is not None
    path, target = Path(spec.path), spec.target
    wanted = [str(target), *spec.drop, *spec.categorical, *spec.numeric]
    data = load_table(lambda: open_table(path, spec, wanted), spec, target)
    return data if spec.test_path is None else _with_test_rows(data, Path(spec.test_path), spec)


def load_table(
    reopen: Callable[[], Table],
    spec: Dataset,
    target_key: str | int,
    labels: tuple[list[str], np.ndarray] | None = None,
) -> Data:
    """Reads a long table twice: for a sample from end to end that settles the formats, then for the values.

    Classes and labels that the caller already has take the place of the target column's.
    """
    table = reopen()
    target = table.find(target_key, "target")
    group = None if spec.group is None else table.find(spec.group, "dataset.group")
    order = None if spec.order is None else table.find(spec.order, "dataset.order")
    drop, categorical, numeric = (
        {table.find(name, f"dataset.{key}") for name in getattr(spec, key)}
        for key in ("drop", "categorical", "numeric")
    )
    set_aside = {name: "listed in drop" for name in table.names if name in drop} | {group: "group", order: "order"}
    if target in set_aside:
        raise InputError(f"{table.origin}: {target!r} is the target, so it can't also be in drop, group or order.")
    features = [name for name in table.names if name != target and name not in set_aside]

    sample, is_whole = _sample(table)
    unknown = [name for name in (*features, order) if name is not None and name not in categorical]
    formats = dict.fromkeys(filter(None, (*features, target, group, order)), TEXT)
    formats |= formatting.detect(pl.DataFrame([sample[name] for name in unknown]), spec, table.decimal_hint, numeric)
    parser = formatting.Parser(formats, table.origin)
    parts = [parser(chunk) for chunk in ([sample] if is_whole else reopen().chunks)]
    columns = {name: concatenate([part.pop(name) for part in parts]) for name in formats}
    table.report_skipped()
    parser.report_strays()

    classes, codes = labels or labelling.find_classes(
        _text(columns[target]), target, spec.spellings, spec.gap_labels, is_declared=target in categorical
    )
    rows = labelled_rows(codes, table.origin)
    columns = {name: columns.pop(name)[rows] for name in formats}
    groups = None if group is None else _group_codes(_text(columns[group]))
    times = None if order is None else _times(columns[order], order)
    assert spec.split is not None
    return Data(
        columns={name: columns[name] for name in features},
        formats={name: formats[name] for name in features},
        target=target,
        classes=classes,
        labels=codes[rows].astype(np.int32),
        splits=splits.assign_splits(codes[rows], splits.split_sizes(spec.split, len(rows)), spec.seed, groups, times),
        row_numbers=rows + 1,
        layout=table.names,
        set_aside={name: why for name, why in set_aside.items() if name is not None},
        declared=frozenset(categorical | numeric),
        groups=groups,
    )


def labelled_rows(codes: np.ndarray, origin: str) -> np.ndarray:
    rows = np.flatnonzero(codes != labelling.NO_LABEL)
    if not len(rows):
        raise InputError(f"{origin}: no row has a label.")
    if len(rows) < len(codes):
        log.warning(f"{origin}: skipped {count(len(codes) - len(rows), 'row')} without a label.")
    return rows


def open_like(path: Path, reading: Reading, layout: Sequence[str], target: str, needed: Sequence[str]) -> Table:
    """Open a table for a trained model. Without a header its columns are training's, with or without the target."""
    table = open_table(path, reading, layout)
    trained_without_header = all(name == f"column_{i}" for i, name in enumerate(layout))
    if table.has_header and (not trained_without_header or table.lookup_all(needed)):
        return table
    for names in (layout, [name for name in layout if name != target]):
        if len(names) == len(table.names):
            return table.renamed(names)
    raise InputError(
        f"{path}: with no names to match, it needs training's {len(layout)} columns in order, or all but the target. "
        f"It has {len(table.names)}. The model uses {brief(needed, 20)}."
    )


def read_like(
    table: Table, formats: Mapping[str, Format], reading: Reading
) -> Iterator[tuple[pl.DataFrame, dict[str, Column]]]:
    """Each chunk, and its columns in `formats` read as training read them."""
    own_names = table.lookup_all(formats)
    if missing := [name for name in formats if name not in own_names]:
        hint = suggest(missing[0], set(table.names) - set(own_names.values())) if len(missing) == 1 else ""
        raise InputError(f"{table.origin}: missing {count(len(missing), 'column')}: {brief(missing, 20)}.{hint}")
    parser = None
    for chunk in table.chunks:
        needed = pl.DataFrame({name: chunk[own] for name, own in own_names.items()})
        parser = parser or formatting.Parser(
            formatting.adapt(formats, needed, reading, table.decimal_hint), table.origin
        )
        columns = parser(needed)
        parser.refuse_misfits()
        yield chunk, columns
    if parser is None:
        raise InputError(f"{table.origin}: there are no rows under the header.")
    table.report_skipped()
    parser.report_strays()


def _with_test_rows(data: Data, path: Path, spec: Dataset) -> Data:
    formats = data.formats | {data.target: TEXT}
    reading = spec.model_copy(update={"sheet": spec.sheet if path == Path(spec.path or "") else None})
    table = open_like(path, reading, data.layout, data.target, list(formats))
    parts = [columns for _, columns in read_like(table, formats, spec)]
    columns = {name: concatenate([part.pop(name) for part in parts]) for name in formats}
    codes = labelling.match_classes(_text(columns[data.target]), data.target, data.classes, spec.gap_labels)
    rows = labelled_rows(codes, str(path))
    return dataclasses.replace(
        data,
        columns={name: concatenate([own, columns[name][rows]]) for name, own in data.columns.items()},
        labels=np.concatenate([data.labels, codes[rows]], dtype=np.int32),
        splits=np.concatenate([data.splits, np.full(len(rows), splits.TEST, np.int8)]),
        row_numbers=np.concatenate([data.row_numbers, rows + 1]),
    )


def _sample(table: Table) -> tuple[pl.DataFrame, bool]:
    """Rows from all over the table, and whether they are all of it."""
    most, rng = max(1000, SAMPLE_CELLS // len(table.names)), np.random.default_rng(0)
    sample, draws, n_rows = None, np.empty(0), 0
    for chunk in table.chunks:
        n_rows += len(chunk)
        limits.require_at_most(n_rows, limits.ROWS, f"{table.origin}: rows to train on")
        limits.require_memory(n_rows * len(table.names) * 20, f"{table.origin}: the table")
        new_draws = rng.random(len(chunk))
        if len(draws) == most:  # only rows that would enter the sample are copied
            chunk, new_draws = chunk.filter(new_draws < draws.max()), new_draws[new_draws < draws.max()]
        sample, draws = chunk if sample is None else pl.concat([sample, chunk]), np.append(draws, new_draws)
        if len(draws) > most:
            kept = np.sort(np.argpartition(draws, most)[:most])
            sample, draws = sample[kept], draws[kept]
    if sample is None:
        raise InputError(f"{table.origin}: there are no rows under the header.")
    return sample, n_rows == len(sample)


def _text(column: Column) -> Text:
    assert isinstance(column, Text)
    return column


def _group_codes(column: Text) -> np.ndarray:
    """Stray spellings are one group, and a row with a gap is a group of its own."""
    codes: dict[str, int] = {}
    known = column.map([codes.setdefault(spelling.tidy(text).casefold(), len(codes)) for text in column.values])
    return np.where(
        column.map([spelling.is_gap(text) for text in column.values]), len(codes) + np.arange(len(column)), known
    )


def _times(column: Column, name: str) -> np.ndarray:
    if isinstance(column, Text) or np.isnan(column).any():
        raise InputError(f"dataset.order: column {name!r} must hold a number or a date in every labelled row.")
    return column
