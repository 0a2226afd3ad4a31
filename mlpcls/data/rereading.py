"""The table behind a trained model, read again by that model's formats."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mlpcls.config.schema import DataSpec
from mlpcls.data import load
from mlpcls.data.dataset import Data
from mlpcls.data.encoding import Encoder
from mlpcls.data.identifiers import IDENTIFIER
from mlpcls.data.labels import match_classes
from mlpcls.data.reading.columns import Column, Text, concatenate, concatenate_text
from mlpcls.data.reading.formats import as_text
from mlpcls.data.reading.table import Table, open_table
from mlpcls.data.splits import UNUSED


def reread(spec: DataSpec, encoder: Encoder, classes: list[str], also: Sequence[str] = ()) -> Data:
    """The labelled rows, not yet split. Identifiers, and the columns in `also`, come as they are written."""
    assert spec.path is not None
    tables = [open_table(Path(spec.path), spec, encoder.layout)]
    if spec.test_path is not None:
        reading = spec.model_copy(update={"sheet": spec.sheet if spec.test_path == spec.path else None})
        tables.append(load.open_like(Path(spec.test_path), reading, encoder.layout, encoder.target, [*encoder.formats]))
    identifiers = [name for name, why in encoder.dropped.items() if why == IDENTIFIER]
    as_written = [*identifiers, *(tables[0].find(name, "--by") for name in also)]

    columns, written, labels, row_numbers = [], [], [], []
    for table in tables:
        values, texts = _read(table, spec, encoder, [encoder.target, *as_written])
        codes = match_classes(texts[encoder.target], encoder.target, classes, spec.gap_labels)
        rows = load.labelled_rows(codes, table.origin)
        columns.append({name: column[rows] for name, column in values.items()})
        written.append({name: texts[name][rows] for name in as_written})
        labels.append(codes[rows])
        row_numbers.append(rows + 1)
    return Data(
        columns={name: concatenate([part[name] for part in columns]) for name in encoder.formats},
        formats=encoder.formats,
        target=encoder.target,
        classes=classes,
        labels=np.concatenate(labels, dtype=np.int32),
        splits=np.full(sum(map(len, labels)), UNUSED, np.int8),
        row_numbers=np.concatenate(row_numbers),
        layout=encoder.layout,
        written={name: concatenate_text([part[name] for part in written]) for name in as_written},
    )


def _read(
    table: Table, spec: DataSpec, encoder: Encoder, as_written: Sequence[str]
) -> tuple[dict[str, Column], dict[str, Text]]:
    table.find(encoder.target, "target")
    own_names = table.lookup_all(as_written)
    values, texts = [], []
    for chunk, columns in load.read_like(table, encoder.formats, spec):
        values.append(columns)
        blank = Text(np.zeros(len(chunk), np.int32), [""])  # a test file may lack a column that is no feature
        texts.append({name: as_text(chunk[own_names[name]]) if name in own_names else blank for name in as_written})
    return (
        {name: concatenate([part.pop(name) for part in values]) for name in encoder.formats},
        {name: concatenate_text([part[name] for part in texts]) for name in as_written},
    )
