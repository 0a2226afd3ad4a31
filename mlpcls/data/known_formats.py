"""Reads a table by the formats that training detected: a new file, or training's own again."""

from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np

from mlpcls.config.schema import DataSpec, ReadOptions
from mlpcls.data import splits
from mlpcls.data.dataset import Data
from mlpcls.data.encoding import Encoder
from mlpcls.data.labels import match_classes
from mlpcls.data.open_tables import MAX_LISTED_COLUMNS, Categories, Formats
from mlpcls.data.reading import adaptation, image_paths
from mlpcls.data.reading.chunk_parser import ChunkParser, ParsedChunk, join_chunks
from mlpcls.data.reading.columns import TEXT, Text
from mlpcls.data.reading.table import Table
from mlpcls.data.row_weights import labelled_rows, read_weights
from mlpcls.errors import InputError
from mlpcls.messages import brief, count, suggest


def read_with_formats(
    table: Table,
    formats: Formats,
    options: ReadOptions,
    categories: Categories | None = None,
    as_trained: bool = False,
) -> Iterator[ParsedChunk]:
    """Yield each chunk of the table, with the columns in `formats` read as training read them.

    `as_trained` says that this is the very table that was trained on, so nothing is adapted or
    refused. A data frame's paths of images start from the working folder.
    """
    table = image_paths.with_model_images(table, formats, image_paths.ImageFinder(Path()))
    names_in_table = _require_columns(table, formats)
    parser = ChunkParser(formats, table)
    to_adapt = {}
    if not as_trained:
        table.expect(formats, categories or {})
        to_adapt = dict(formats)

    previous_cells = None
    for chunk in table.chunks:
        cells = {name: chunk.get_column(in_table) for name, in_table in names_in_table.items()}
        if previous_cells is not None:
            # A format is settled by the first chunk that shows how its column is written.
            to_adapt = {
                name: parser.formats[name]
                for name in to_adapt
                if adaptation.is_unresolved(previous_cells[name], parser.formats[name])
            }
        parser.formats |= adaptation.adapt(to_adapt, cells, options, table.decimal_hint)
        columns = parser.parse(cells)
        if not as_trained:
            parser.check_compatible()
        previous_cells = cells
        yield chunk, columns
    if previous_cells is None:
        raise InputError(f"{table.origin}: there are no rows under the header.")
    table.report_skipped()
    parser.report_unreadable()


def _require_columns(table: Table, names: Collection[str]) -> dict[str, str]:
    """Map each name to the table's spelling of it. Raise if the table lacks any."""
    names_in_table = table.lookup_all(names)
    missing = [name for name in names if name not in names_in_table]
    if not missing:
        return names_in_table
    hint = ""
    if len(missing) == 1:
        hint = suggest(missing[0], set(table.names) - set(names_in_table.values()))
    raise InputError(
        f"{table.origin}: missing {count(len(missing), 'column')}: "
        f"{brief(missing, MAX_LISTED_COLUMNS)}.{hint}"
    )


def read_labelled(
    table: Table,
    spec: DataSpec,
    trained: Data | Encoder,
    classes: list[str],
    shown: Collection[str],
    as_trained: bool,
) -> Data:
    """Return a table's labelled rows as test rows, read by training's formats and classes.

    The columns in `shown` are kept as written, and are blank if the table lacks them.
    """
    target = trained.target
    weight_column = _find_weight_column(table, spec, trained.layout)
    as_written = list(shown)
    if weight_column:
        as_written.append(weight_column)
    chunks = read_with_formats(table, trained.formats | {target: TEXT}, spec, as_trained=as_trained)
    columns, written = join_chunks(chunks, table.lookup_all(as_written))
    weights = None
    if weight_column:
        weights = read_weights(written[weight_column], spec, table.decimal_hint)

    label_cells = columns.pop(target)
    assert isinstance(label_cells, Text)
    all_classes, labels = match_classes(label_cells, target, classes, spec.gap_labels)
    unseen = all_classes[len(classes) :]
    if unseen:
        raise InputError(
            f"{table.origin}: target {target!r} has labels that training never saw: "
            f"{brief(unseen)}. To count them as errors, score this table with "
            "`mlpcls evaluate --data` after training."
        )
    rows = labelled_rows(labels, table.origin, weights)
    blank = Text(np.zeros(len(labels), np.int32), [""])
    return Data(
        columns={name: column[rows] for name, column in columns.items()},
        target=target,
        classes=classes,
        labels=labels[rows].astype(np.int32),
        splits=np.full(len(rows), splits.TEST, np.int8),
        formats=trained.formats,
        layout=trained.layout,
        row_numbers=rows + 1,
        weights=None if weights is None else weights[rows],
        written={name: written.get(name, blank)[rows] for name in shown},
    )


def _find_weight_column(table: Table, spec: DataSpec, layout: list[str]) -> str | None:
    """Return the table's name for `dataset.weight`, or None if it is unset or absent."""
    if not spec.weight:
        return None
    # A position counts among the training table's columns.
    name = Table(table.origin, layout, iter([])).find(spec.weight, "dataset.weight")
    return table.lookup_all([name]).get(name)
