"""Files that name their own columns: Parquet, JSON lines and ARFF. Every record in them is a row of data."""

import datetime
import itertools
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import polars as pl

from mlpcls import limits
from mlpcls.data.reading import frames
from mlpcls.data.reading.table import Table, TableFile, distinct_names, read_lines, saved_index
from mlpcls.errors import InputError
from mlpcls.messages import count, shorten
from mlpcls.migrations import format_1_cells

CHUNK_CELLS = 2**20
MIN_CHUNK_ROWS = 100
JSON = re.compile(r'\s*((\[\s*)?\{\s*"|\[\s*\[)')
ARFF = re.compile(r"(\s*%.*\n)*\s*@relation\b", re.IGNORECASE)
# A label, then pairs such as 3:0.5, which are no times of day.
LIBSVM = re.compile(
    r"^[-+\d.,e]+( +qid:\d+)?( +\d+:[-+\d.eE]+)* +(?!\d\d?:\d\d\s)\d+:[-+\d.eE]+ *(#.*)?$",
    re.MULTILINE,
)
# A quoted value, a comment, a brace, or a bare value.
ARFF_TOKEN = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|%.*|[{}]|[^\s,{}%]+""")
ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
JAVA_DATE_FIELDS = {
    "yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "M+": "%m", "d+": "%d", "EEEE": "%A", "E+": "%a", "H+": "%H",
    "h+": "%I", "m+": "%M", "s+": "%S", "S+": "%f", "a": "%p", "[XZ]+": "%z", "z+": "%Z",
}  # fmt: skip


def is_libsvm(head: str) -> bool:
    lines = [
        line for line in head[:20_000].split("\n")[:20] if ":" in line and not line.startswith("#")
    ]
    return sum(bool(LIBSVM.match(line + "\n")) for line in lines) > len(lines) / 2


def parquet(source: TableFile) -> Table:
    def read(query: Callable[[], Any]) -> Any:
        try:
            return query()
        except (
            pl.exceptions.PolarsError,
            pl.exceptions.PanicException,
            json.JSONDecodeError,
        ) as error:
            raise InputError(
                f"{source.path}: can't be read as Parquet ({str(error).splitlines()[0]})."
            ) from None

    def chunks() -> Iterator[list[pl.Series]]:
        width = sum(
            500 if dtype.is_nested() else 1 for dtype in schema.values()
        )  # a vector is many cells
        n_rows = max(1000, 4 * CHUNK_CELLS // max(width, 1))
        for start in itertools.count(0, n_rows):
            frame = read(scan.slice(start, n_rows).collect)
            if frame.is_empty():
                return
            yield [frames.normalize_column(column) for column in frame]

    os.environ["POLARS_IGNORE_TIMEZONE_PARSE_ERROR"] = (
        "1"  # or polars panics at a zone such as +05:30
    )
    scan = pl.scan_parquet(file := source.seekable(), glob=False)
    schema = read(scan.collect_schema)
    pandas = read(lambda: json.loads(pl.read_parquet_metadata(file).get("pandas", "{}")))
    typed = {each.get("field_name"): each.get("pandas_type") for each in pandas.get("columns", [])}
    categorical = {
        name
        for name, dtype in schema.items()
        if dtype in (pl.Categorical, pl.Enum) or typed.get(name) == "categorical"
    }
    unusable = {name: why for name, dtype in schema.items() if (why := frames.why_unusable(dtype))}
    index = [name for name in schema if name in pandas.get("index_columns", [])]
    return _table(
        source, list(schema), chunks(), categorical=categorical, unusable=unusable, index=index
    )


def json_records(source: TableFile, encoding: str, wanted: Iterable[str]) -> Table:
    """Read twice, since a record may leave out keys, and the last may bring a new one."""
    examples: dict[str, Any] = {}
    for record in _records(source, encoding):
        examples |= {
            name: value for name, value in record.items() if examples.get(name) in (None, [])
        }
        limits.require_at_most(len(examples), limits.COLUMNS, f"{source.path}: columns")
    # A null in place of a nested record is no column itself: it leaves that record's columns empty.
    nulls = {name for name, value in examples.items() if value is None}
    for name in [*examples, *wanted]:
        for parent in nulls.intersection(name[: dot.start()] for dot in re.finditer(r"\.", name)):
            examples.pop(parent, None)
            examples.setdefault(name)
    unusable = {
        name: why
        for name, value in examples.items()
        if (why := frames.why_values_unusable([value]))
    }
    rows = ([record.get(name) for name in examples] for record in _records(source, encoding))
    return _table(source, list(examples), _chunks(source, rows, len(examples)), unusable=unusable)


def _records(source: TableFile, encoding: str) -> Iterator[dict[str, Any]]:
    """One on each line, or all in one list."""
    with source.open_text(encoding) as file:
        is_list = file.read(1000).lstrip("\ufeff \t\n").startswith("[")
        file.seek(0)
        for number, line in enumerate(
            [file.read()] if is_list else read_lines(file, source.path), start=1
        ):
            try:
                # Python refuses integers of thousands of digits, so long ones stay text.
                parsed = json.loads(
                    line.strip().lstrip("\ufeff") or "[]",
                    parse_int=lambda n: n if n[50:] else int(n),
                )
                for record in parsed if isinstance(parsed, list) else [parsed]:
                    if not isinstance(record, dict) or _is_pandas_layout(record):
                        raise ValueError
                    yield _flat(record)
            except (ValueError, RecursionError) as error:
                raise InputError(
                    f"{source.path}, line {number + getattr(error, 'lineno', 1) - 1}: not a whole JSON record for one "
                    'row, like {"name": value}. From pandas, use to_json(orient="records").'
                ) from None


def _is_pandas_layout(record: dict[str, Any]) -> bool:
    """A whole table in one record: by columns, by index, or split into its names and its data."""
    if isinstance(record.get("data"), list) and record.keys() & {"columns", "schema"}:
        return True
    first: Any = next(iter(record.values()), None)
    if not all(isinstance(each, dict) and each.keys() == first.keys() for each in record.values()):
        return False
    return any(all(map(str.isdigit, keys)) or len(keys) > 20 for keys in (record, first) if keys)


def _flat(record: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """A record within a record gives columns such as address.city. Half an emoji becomes a question mark."""
    flat: dict[str, Any] = {}
    for key, value in record.items():
        name = prefix + key.encode(errors="replace").decode()
        if isinstance(value, dict):
            flat |= _flat(value, f"{name}.") or {name: None}
        else:
            flat[name] = (
                value.encode(errors="replace").decode() if isinstance(value, str) else value
            )
    return flat


def arff(source: TableFile, encoding: str) -> Table:
    """As Weka reads it. SciPy's reader would refuse string attributes, and any label outside ASCII."""
    lines = _arff_lines(source, encoding)
    attributes, categorical = [], set()
    for where, _, tokens in lines:
        keyword, name, kind, *details = [*map(_unquoted, tokens), "", ""]
        if keyword.lower() == "@data":
            break
        if keyword.lower() == "@attribute":
            attributes.append((name, _arff_parser(kind.lower(), details, where)))
            categorical |= {name} if kind == "{" else set()
    if not attributes:
        raise InputError(f"{source.path}: this ARFF file has no @attribute line.")
    rows = (
        _arff_row(tokens, attributes, where)
        if source.version > 2
        else format_1_cells.arff_row(text)
        for where, text, tokens in lines
    )
    names = [name for name, _ in attributes]
    return _table(source, names, _chunks(source, rows, len(names)), categorical=categorical)


def _arff_lines(source: TableFile, encoding: str) -> Iterator[tuple[str, str, list[str]]]:
    with source.open_text(encoding) as file:
        for number, text in enumerate(read_lines(file, source.path), start=1):
            if tokens := [token for token in ARFF_TOKEN.findall(text) if token[0] != "%"]:
                yield f"{source.path}, line {number}", text, tokens


def _unquoted(token: str) -> str:
    if len(token) < 2 or token[0] not in "'\"" or token[-1] != token[0]:
        return token
    return re.sub(r"\\(.)", lambda escape: ESCAPES.get(escape[1], escape[1]), token[1:-1])


def _arff_parser(kind: str, details: list[str], where: str) -> Callable[[str], Any]:
    """It raises ValueError or KeyError at a value that the declaration doesn't allow."""
    if kind == "{":
        return {value: value for value in details[:-3]}.__getitem__
    if kind == "date":
        fields = (
            "".join(f"({letters})|" for letters in JAVA_DATE_FIELDS) + "'(.*?)'"
        )  # the last is quoted text
        java = details[0] or "yyyy-MM-dd'T'HH:mm:ss"
        pattern = re.sub(
            fields, lambda m: [*JAVA_DATE_FIELDS.values(), m[0][1:-1]][(m.lastindex or 0) - 1], java
        )
        return lambda value: datetime.datetime.strptime(value, pattern)
    if kind not in ("string", "numeric", "real", "integer"):
        raise InputError(f"{where}: an attribute of type {kind!r} can't be read.")
    return str if kind == "string" else float


def _arff_row(
    tokens: list[str], attributes: list[tuple[str, Callable[[str], Any]]], where: str
) -> list[Any]:
    if tokens[0] == "{":
        raise InputError(
            f"{where}: sparse ARFF can't be read. Save it as CSV, or with every value written."
        )
    tokens = tokens[:-3] if tokens[-1] == "}" else tokens  # without the row's {weight}
    if len(tokens) != len(attributes):
        raise InputError(
            f"{where}: {count(len(tokens), 'value')}, where there are {len(attributes)} attributes."
        )
    row = []
    for token, (name, parse) in zip(tokens, attributes, strict=True):
        try:
            row.append(None if token == "?" else parse(_unquoted(token)))
        except (ValueError, KeyError, re.error):
            raise InputError(
                f"{where}: {shorten(token)} doesn't fit the attribute {name!r}."
            ) from None
    return row


def _chunks(source: TableFile, rows: Iterator[list[Any]], width: int) -> Iterator[list[pl.Series]]:
    while batch := list(itertools.islice(rows, max(MIN_CHUNK_ROWS, CHUNK_CELLS // max(width, 1)))):
        columns = [
            frames.series_from_values(str(j), values)
            for j, values in enumerate(zip(*batch, strict=True))
        ]
        longest = max(
            (each.str.len_chars().to_numpy().max() for each in columns if each.dtype == pl.String),
            default=0,
        )
        limits.require_at_most(
            longest, limits.CELL_CHARACTERS, f"{source.path}: characters in a cell"
        )
        yield columns


def _table(
    source: TableFile, given: list[str], chunks: Iterator[list[pl.Series]], **kinds: Any
) -> Table:
    limits.require_at_most(len(given), limits.COLUMNS, f"{source.path}: columns")
    table = Table(str(source.path), given, map(pl.DataFrame, chunks), decimal_hint="point", **kinds)
    table.index += saved_index(given, given)
    return table.renamed(distinct_names(given))
