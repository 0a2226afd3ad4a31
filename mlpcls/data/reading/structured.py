"""Files that name their own columns: Parquet, JSON lines and ARFF. Every record in them is a row of data."""

import csv
import itertools
import json
import re
from collections.abc import Iterator
from typing import Any

import polars as pl

from mlpcls import limits
from mlpcls.data.reading import frames
from mlpcls.data.reading.table import Table, TableFile, distinct_names
from mlpcls.errors import InputError, count

CHUNK_CELLS = 2**20
JSON = re.compile(r'\s*(\[\s*)?\{\s*"')
ARFF = re.compile(r"(\s*%.*\n)*\s*@relation\b", re.IGNORECASE)
# A label, then pairs such as 3:0.5, which are no times of day.
LIBSVM = re.compile(
    r"^[-+\d.,e]+( +qid:\d+)?( +\d+:[-+\d.eE]+)* +(?!\d\d?:\d\d\s)\d+:[-+\d.eE]+ *(#.*)?$", re.MULTILINE
)
ATTRIBUTE = re.compile(r"""@attribute\s+(?:'(.*?)'|"(.*?)"|([^\s{]+))\s*(.*)""", re.IGNORECASE)


def is_libsvm(head: str) -> bool:
    lines = [line for line in head[:20_000].split("\n")[:20] if ":" in line and not line.startswith("#")]
    return sum(bool(LIBSVM.match(line + "\n")) for line in lines) > len(lines) / 2


def parquet(source: TableFile) -> Table:
    def read(query: pl.LazyFrame) -> pl.DataFrame:
        try:
            return query.collect()
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            raise InputError(f"{source.path}: can't be read as Parquet ({str(error).splitlines()[0]}).") from None

    def chunks() -> Iterator[list[pl.Series]]:
        n_rows = max(1000, 4 * CHUNK_CELLS // max(len(schema), 1))
        for start in itertools.count(0, n_rows):
            frame = read(scan.slice(start, n_rows))
            if frame.is_empty():
                return
            yield [frames.normalize_column(column) for column in frame]

    scan = pl.scan_parquet(source.seekable(), glob=False)
    schema = read(scan.head(0)).schema
    categorical = {name for name, dtype in schema.items() if dtype in (pl.Categorical, pl.Enum)}
    unusable = {name: why for name, dtype in schema.items() if (why := frames.why_unusable(dtype))}
    return _table(source, list(schema), chunks(), categorical=categorical, unusable=unusable)


def json_records(source: TableFile, encoding: str) -> Table:
    """Read twice, since a record may leave out keys, and the last may bring a new one."""

    def chunks() -> Iterator[list[pl.Series]]:
        records = _records(source, encoding)
        while batch := list(itertools.islice(records, max(1, CHUNK_CELLS // len(examples)))):
            yield [frames.series_from_values(name, [record.get(name) for record in batch]) for name in examples]

    examples: dict[str, Any] = {}
    for record in _records(source, encoding):
        examples |= {name: value for name, value in record.items() if examples.get(name) is None}
        limits.require_at_most(len(examples), limits.COLUMNS, f"{source.path}: columns")
    unusable = {name: why for name, value in examples.items() if (why := frames.why_values_unusable([value]))}
    return _table(source, list(examples), chunks(), unusable=unusable)


def _records(source: TableFile, encoding: str) -> Iterator[dict[str, Any]]:
    """One on each line, or all in one list."""
    with source.open_text(encoding) as file:
        for number, line in enumerate(file, start=1):
            text = line.strip().removeprefix("\ufeff")
            if not text:
                continue
            try:
                parsed = json.loads(line + file.read() if text.startswith("[") else text)
            except (json.JSONDecodeError, RecursionError) as error:
                number += getattr(error, "lineno", 1) - 1
                raise InputError(f"{source.path}, line {number}: not a whole JSON record, one to a line.") from None
            for record in parsed if isinstance(parsed, list) else [parsed]:
                if not isinstance(record, dict):
                    raise InputError(f'{source.path}, line {number}: a record must look like {{"name": value}}.')
                yield _flat(record)


def _flat(record: dict[str, Any]) -> dict[str, Any]:
    """A record within a record gives columns such as address.city."""
    flat: dict[str, Any] = {}
    for name, value in record.items():
        if isinstance(value, dict):
            flat |= {f"{name}.{inner}": each for inner, each in _flat(value).items()}
        else:
            flat[name] = value
    return flat


def arff(source: TableFile, encoding: str) -> Table:
    """Its rows are CSV. SciPy's reader would refuse string attributes, and any label outside ASCII."""

    def chunks() -> Iterator[list[pl.Series]]:
        rows = (_arff_row(text, len(names), f"{source.path}, line {number}") for number, text in lines)
        while batch := list(itertools.islice(rows, max(1, CHUNK_CELLS // len(names)))):
            yield [frames.series_from_values(str(j), cells) for j, cells in enumerate(zip(*batch, strict=True))]

    lines = _arff_lines(source, encoding)
    names, categorical = [], set()
    for _, text in itertools.takewhile(lambda line: not line[1].lower().startswith("@data"), lines):
        if attribute := ATTRIBUTE.match(text):
            names.append(attribute[1] or attribute[2] or attribute[3] or "")
            if attribute[4].startswith("{"):
                categorical.add(names[-1])
    if not names:
        raise InputError(f"{source.path}: this ARFF file has no @attribute line.")
    return _table(source, names, chunks(), categorical=categorical)


def _arff_lines(source: TableFile, encoding: str) -> Iterator[tuple[int, str]]:
    with source.open_text(encoding) as file:
        for number, line in enumerate(file, start=1):
            if (text := line.strip()) and not text.startswith("%"):
                yield number, text


def _arff_row(text: str, width: int, where: str) -> list[str]:
    if text.startswith("{"):
        raise InputError(f"{where}: sparse ARFF can't be read. Save it as CSV, or as ARFF with every value written.")
    quote = re.search(r"""(?:^|,)\s*(['"])""", text)
    separator = "\t" if "," not in text else ","
    dialect: Any = {"quotechar": quote[1] if quote else '"', "escapechar": "\\", "skipinitialspace": True}
    row = next(csv.reader([text], delimiter=separator, **dialect))
    if len(row) != width:
        raise InputError(f"{where}: {count(len(row), 'value')}, where the file has {width} attributes.")
    return ["" if cell.strip() == "?" else cell for cell in row]


def _table(source: TableFile, given: list[str], chunks: Iterator[list[pl.Series]], **kinds: Any) -> Table:
    limits.require_at_most(len(given), limits.COLUMNS, f"{source.path}: columns")
    table = Table(str(source.path), given, map(pl.DataFrame, chunks), decimal_hint="point", **kinds)
    return table.renamed(distinct_names(given))
