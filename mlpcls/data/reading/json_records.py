"""Reads JSON records, one on each line or all in one list, as the rows of a table."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from mlpcls import limits
from mlpcls.data.reading import column_types, structured
from mlpcls.data.reading.table import Table
from mlpcls.data.reading.table_file import TableFile, read_lines
from mlpcls.errors import InputError

FILE_START = re.compile(r'\s*((\[\s*)?\{\s*"|\[\s*\[)')
N_EXAMINED_CHARACTERS = 1000  # to find the file's first bracket
MAX_INTEGER_DIGITS = 50  # Python refuses to convert thousands of digits
MAX_NESTED_KEYS = 20  # records that are all alike and have more keys are a table's rows or columns

Record = dict[str, Any]


def open_table(source: TableFile, encoding: str, wanted_names: Iterable[str]) -> Table:
    """Open a JSON file. `wanted_names` are columns that the caller expects.

    It is read twice, since a record may leave out keys, and the last may bring a new one.
    """
    examples = _example_values(source, encoding)
    _replace_null_parents(examples, wanted_names)
    unusable = {}
    for name, value in examples.items():
        content = column_types.why_values_unusable([value])
        if content:
            unusable[name] = content

    names = list(examples)
    rows = ([record.get(name) for name in names] for record in _records(source, encoding))
    chunks = structured.chunks_of_rows(source, rows, len(names))
    return structured.make_table(source, names, chunks, unusable=unusable)


def _example_values(source: TableFile, encoding: str) -> Record:
    """Return every key in the file, with its first value that is neither null nor []."""
    examples: Record = {}
    for record in _records(source, encoding):
        for name, value in record.items():
            if examples.get(name) in (None, []):
                examples[name] = value
        limits.require_at_most(len(examples), limits.COLUMNS, f"{source.path}: columns")
    return examples


def _replace_null_parents(examples: Record, wanted_names: Iterable[str]) -> None:
    """Replace a key that is always null, such as address, by its children, such as address.city.

    A null in place of a nested record is no column itself: it leaves that record's columns empty.
    """
    null_names = {name for name, value in examples.items() if value is None}
    for name in [*examples, *wanted_names]:
        parents = [name[: dot.start()] for dot in re.finditer(r"\.", name)]
        for parent in null_names.intersection(parents):
            examples.pop(parent, None)
            examples.setdefault(name, None)


def _records(source: TableFile, encoding: str) -> Iterator[Record]:
    """Yield the file's records, flattened."""
    with source.open_text(encoding) as file:
        is_one_list = file.read(N_EXAMINED_CHARACTERS).lstrip("\ufeff \t\n").startswith("[")
        file.seek(0)
        documents = [file.read()] if is_one_list else read_lines(file, source.path)
        for first_line, document in enumerate(documents, start=1):
            try:
                yield from _parse_records(document)
            except (ValueError, RecursionError) as error:
                line = first_line + getattr(error, "lineno", 1) - 1
                raise InputError(
                    f"{source.path}, line {line}: not a whole JSON record for one row, "
                    'like {"name": value}. From pandas, use to_json(orient="records").'
                ) from None


def _parse_records(document: str) -> Iterator[Record]:
    """Yield the flattened record, or records, in a JSON text. Raise ValueError at anything else."""
    document = document.strip().lstrip("\ufeff")
    if not document:
        return
    parsed = json.loads(document, parse_int=_parse_integer)
    records = parsed if isinstance(parsed, list) else [parsed]
    for record in records:
        if not isinstance(record, dict) or _is_whole_table(record):
            raise ValueError("not the record of one row")
        yield _flatten(record)


def _parse_integer(digits: str) -> int | str:
    """Convert an integer, but leave a very long one as text."""
    if len(digits) > MAX_INTEGER_DIGITS:
        return digits
    return int(digits)


def _is_whole_table(record: Record) -> bool:
    """Return whether one record holds a whole data frame, as pandas' other orientations do."""
    if isinstance(record.get("data"), list) and record.keys() & {"columns", "schema"}:
        return True  # orient="split" or "table"

    # With orient="columns" or "index", every value is a record with the same keys.
    first: Any = next(iter(record.values()), None)
    for value in record.values():
        if not isinstance(value, dict) or value.keys() != first.keys():
            return False
    return _are_row_labels(record) or _are_row_labels(first)


def _are_row_labels(record: Record | None) -> bool:
    """Return whether a record's keys look like a data frame's index: digits, or very many."""
    if not record:
        return False
    return all(map(str.isdigit, record)) or len(record) > MAX_NESTED_KEYS


def _flatten(record: Record, prefix: str = "") -> Record:
    """Flatten nested records into keys such as address.city.

    What UTF-8 can't hold, such as half an emoji, becomes a question mark.
    """
    flat: Record = {}
    for key, value in record.items():
        name = prefix + key.encode(errors="replace").decode()
        if isinstance(value, str):
            flat[name] = value.encode(errors="replace").decode()
        elif not isinstance(value, dict):
            flat[name] = value
        elif value:
            flat |= _flatten(value, f"{name}.")
        else:
            flat[name] = None
    return flat
