"""Opens a path as a Table, to train on or for a trained model: one file, or a bundle of several."""

import dataclasses
import itertools
import logging
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

import polars as pl

from mlpcls.config.schema import DataSpec, ReadOptions
from mlpcls.data import arrays
from mlpcls.data.reading.columns import Format
from mlpcls.data.reading.readers import open_table
from mlpcls.data.reading.table import Table, is_position
from mlpcls.errors import InputError
from mlpcls.messages import brief
from mlpcls.migrations.reader_rules import CURRENT_RULES, READER_VERSION, ReaderRules, rules_of

MAX_LISTED_COLUMNS = 20  # in a message

Categories = Mapping[str, Collection[str]]  # for each column, the values that a model has learnt
Formats = Mapping[str, Format]

log = logging.getLogger(__name__)


def open_training_file(spec: DataSpec, version: int) -> Table:
    """Open the table at `spec.path`, as this version of the reader does."""
    assert spec.path is not None
    path = Path(spec.path)
    bundle = arrays.find_bundle(path)
    if bundle:
        return _open_bundle(bundle, bundle.train, spec, str(spec.target), [], {})
    mentioned = [str(spec.target), *spec.drop, *spec.categorical, *spec.numeric, *spec.text]
    wanted_names = [name for name in mentioned if not is_position(name)]
    return open_table(path, spec, wanted_names, rules_of(version))


def open_new_table(
    path: Path,
    options: ReadOptions,
    layout: Sequence[str],
    target: str,
    needed: Formats,
    categories: Categories,
    version: int = READER_VERSION,
) -> Table:
    """Open a table for a model that was trained on the columns `layout`, and uses those `needed`.

    A table without a header must have training's columns in order, with or without the target.
    """
    bundle = arrays.find_bundle(path)
    if bundle:
        if bundle.test and target not in needed:
            log.info(f"{path}: reading its test part.")
        return _open_bundle(bundle, bundle.test or bundle.train, options, target, layout, needed)
    return _open_new_file(path, options, layout, target, needed, categories, rules_of(version))


def _open_new_file(
    path: Path,
    options: ReadOptions,
    layout: Sequence[str],
    target: str,
    needed: Formats,
    categories: Categories,
    rules: ReaderRules,
) -> Table:
    """Open one file for a model, matching its columns by their names or else by their positions."""
    table = open_table(path, options, layout, rules)
    if table.has_header and table.lookup_all(needed or layout):
        return table

    names = _names_by_position(layout, target, len(table.names))
    if names is not None and options.header is None and _is_header_data(table, names, categories):
        table = open_table(path, options.model_copy(update={"header": False}), layout, rules)
    if table.has_header and _has_real_names(layout):
        return table  # reading it will report the missing columns
    if names is None:
        raise InputError(
            f"{path}: with no names to match, it needs training's {len(layout)} columns in order, "
            f"or all but the target. It has {len(table.names)}. "
            f"The model uses {brief(needed, MAX_LISTED_COLUMNS)}."
        )
    return table.renamed(names)


def _names_by_position(layout: Sequence[str], target: str, n_columns: int) -> Sequence[str] | None:
    """Return training's names, with or without the target, if there are so many. Else None."""
    if len(layout) == n_columns:
        return layout
    features = [name for name in layout if name != target]
    if len(features) == n_columns:
        return features
    return None


def _is_header_data(table: Table, names: Sequence[str], categories: Categories) -> bool:
    """Return whether what was taken for a header is data, since it holds a known category."""
    if not table.has_header:
        return False
    cells = zip(table.names, names, strict=True)
    return any(cell in categories.get(name, ()) for cell, name in cells)


def _has_real_names(layout: Sequence[str]) -> bool:
    """Return whether training's columns were named by a header, and not by their positions."""
    return any(name != f"column_{position}" for position, name in enumerate(layout))


def _open_bundle(
    bundle: arrays.Bundle,
    file_names: list[str],
    options: ReadOptions,
    target: str,
    layout: Sequence[str],
    formats: Formats,
) -> Table:
    """Open these files of a bundle as one table. `layout` and `formats` are a model's, or empty."""
    if bundle.kind == "arrays":
        return arrays.open_arrays(bundle.path, file_names, target, layout)
    if bundle.kind == "images":
        return arrays.open_images(bundle, file_names, target, formats)
    wanted_names = layout or [target]
    tables = (
        open_table(bundle.path / name, options, wanted_names, CURRENT_RULES) for name in file_names
    )
    first = next(tables)
    chunks = _chain_chunks(first, tables)
    return dataclasses.replace(
        first, origin=str(bundle.path), chunks=chunks, skipped_lines=[], lines={}
    )


def _chain_chunks(first: Table, others: Iterator[Table]) -> Iterator[pl.DataFrame]:
    """Yield the chunks of one table after another, with the columns in the first one's order."""
    for table in itertools.chain([first], others):
        differing = sorted(set(table.names) ^ set(first.names))
        if differing:
            raise InputError(
                f"{table.origin} and {first.origin} differ in their columns: {brief(differing)}."
            )
        for chunk in table.chunks:
            yield pl.DataFrame([chunk[name] for name in first.names])
        table.report_skipped()
