"""The table behind a trained model, read again by that model's formats."""

from collections.abc import Sequence

import numpy as np

from mlpcls.config.schema import DataSpec
from mlpcls.data import load
from mlpcls.data.dataset import Data
from mlpcls.data.encoding import Encoder
from mlpcls.data.identifiers import IDENTIFIER
from mlpcls.data.labels import match_classes
from mlpcls.data.reading.columns import concatenate, concatenate_text
from mlpcls.data.splits import UNUSED


def reread(
    spec: DataSpec, encoder: Encoder, classes: list[str], also: Sequence[str] = (), format_1: bool = False
) -> Data:
    """The labelled rows, not yet split. Identifiers, and the columns in `also`, come as they are written."""
    tables = [load.open_training_file(spec, format_1)]
    if spec.test_path is not None:
        tables.append(load.open_test_file(spec, encoder.layout, encoder.target, [*encoder.formats], format_1))
    identifiers = [name for name, why in encoder.dropped.items() if why == IDENTIFIER]
    as_written = [*identifiers, *(tables[0].find(name, "--by") for name in also)]

    columns, written, labels, row_numbers = [], [], [], []
    for table in tables:
        own_names = dict.fromkeys(as_written) | table.lookup_all(as_written)  # a test file may lack them
        own_names[encoder.target] = table.find(encoder.target, "target")
        chunks = load.read_like(table, encoder.formats, spec, as_trained=table is tables[0])
        values, texts = load.join_chunks(chunks, own_names)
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
