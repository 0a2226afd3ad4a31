"""Small tables, read as training reads them or as a model's new file, without any training."""

import datetime
import json
from pathlib import Path

import numpy as np

from mlpcls.config.schema import DataSpec, ReadOptions
from mlpcls.data import load
from mlpcls.data.categories import category_codes
from mlpcls.data.known_formats import read_with_formats
from mlpcls.data.open_tables import open_new_table
from mlpcls.data.reading.chunk_parser import join_chunks
from mlpcls.data.reading.columns import Format, Text


def spec_of(path="t.csv", **settings):
    return DataSpec(**{"path": path, "target": "y", "split": (0.64, 0.16, 0.2)} | settings)


def trained(content, path="t.csv", **settings):
    Path(path).write_bytes(content if isinstance(content, bytes) else content.encode())
    return load.load_file(spec_of(path, **settings))


def one_column(cells, separator=","):
    return f"x{separator}y\n" + "".join(
        f'"{cell}"{separator}{"pq"[i % 2]}\n' for i, cell in enumerate(cells)
    )


def listed(column):
    if isinstance(column, Text):
        return [column.values[code] for code in column.codes]
    return [None if np.isnan(value) else value for value in column.tolist()]


def values(cells, separator=",", **settings):
    return listed(trained(one_column(cells, separator), **settings).columns["x"])


def new_file(data, text, **settings):
    """Read by formats that have been through JSON, as a model's have."""
    Path("new.csv").write_text(text, encoding="utf-8")
    formats = {
        name: Format(**json.loads(json.dumps(vars(fmt)))) for name, fmt in data.formats.items()
    }
    texts = {name: column for name, column in data.columns.items() if isinstance(column, Text)}
    categories = {
        name: category_codes(name, column.counts(), "auto") for name, column in texts.items()
    }
    options = ReadOptions(**settings)
    table = open_new_table(Path("new.csv"), options, data.layout, data.target, formats, categories)
    columns, _ = join_chunks(read_with_formats(table, formats, options, categories), {})
    return {name: listed(column) for name, column in columns.items()}


def days(*moment):
    return (datetime.datetime(*moment) - datetime.datetime(1970, 1, 1)) / datetime.timedelta(days=1)


def moments(first_year, last_year, n=60):
    start = datetime.datetime(first_year, 1, 2, 15, 4)
    return [
        start + datetime.timedelta(days=365 * (last_year - first_year) * i // (n - 1) + i % 7)
        for i in range(n)
    ]
