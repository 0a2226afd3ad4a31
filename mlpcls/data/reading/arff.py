"""Reads ARFF files as Weka does.

SciPy's reader would refuse string attributes, and any label outside ASCII.
"""

import datetime
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from mlpcls.data.reading import structured
from mlpcls.data.reading.table import WEIGHT, Table
from mlpcls.data.reading.table_file import TableFile, read_lines
from mlpcls.errors import InputError
from mlpcls.messages import count, shorten
from mlpcls.migrations import older_tables

FILE_START = re.compile(r"(\s*%.*\n)*\s*@relation\b", re.IGNORECASE)
# A quoted value, a comment, a brace, or a bare value.
TOKEN = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|%.*|[{}]|[^\s,{}%]+""")
ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
DEFAULT_DATE_PATTERN = "yyyy-MM-dd'T'HH:mm:ss"
# Regular expressions for the fields of a Java date pattern, each with its directive for strptime.
JAVA_DATE_FIELDS = {
    "yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "M+": "%m", "d+": "%d",
    "EEEE": "%A", "E+": "%a", "H+": "%H", "h+": "%I", "m+": "%M", "s+": "%S", "S+": "%f",
    "a": "%p", "[XZ]+": "%z", "z+": "%Z",
}  # fmt: skip
JAVA_DATE_TOKEN = re.compile("|".join([*JAVA_DATE_FIELDS, "'.*?'"]))  # a field, or quoted text


class Line(NamedTuple):
    """A line of the file that is neither blank nor only a comment."""

    where: str  # the file and the line number, for messages
    text: str
    tokens: list[str]


class Attribute(NamedTuple):
    """A declared column."""

    name: str
    parse: Callable[[str], Any]  # raises ValueError or KeyError at a value that isn't allowed
    is_categorical: bool = False


def open_table(source: TableFile, encoding: str) -> Table:
    """Open an ARFF file. Its declarations are read now, and its rows as the chunks are."""
    lines = _lines(source, encoding)
    attributes = _read_declarations(lines)
    if not attributes:
        raise InputError(f"{source.path}: this ARFF file has no @attribute line.")
    names = [attribute.name for attribute in attributes]
    categorical = {attribute.name for attribute in attributes if attribute.is_categorical}
    rows: Iterator[list[Any]]
    if source.rules.reads_arff_weights and _has_weights(source, encoding):
        names.append(WEIGHT)
        rows = ([*_parse_row(line, attributes), _parse_weight(line)] for line in lines)
    elif source.rules.reads_arff_as_weka_does:
        rows = (_parse_row(line, attributes) for line in lines)
    else:
        rows = (older_tables.arff_row_as_csv(line.text) for line in lines)
    chunks = structured.chunks_of_rows(source, rows, len(names))
    return structured.make_table(source, names, chunks, categorical=categorical)


def _has_weights(source: TableFile, encoding: str) -> bool:
    """Return whether any row of data ends in a weight, such as {0.5}."""
    with source.open_text(encoding) as file:
        for text in read_lines(file, source.path):
            if "}" in text:  # a quick test, which most rows fail
                tokens = _tokens(text)
                if tokens[-3::2] == ["{", "}"] and tokens[0].lower() != "@attribute":
                    return True
    return False


def _tokens(text: str) -> list[str]:
    """Return the tokens of a line, without its comment."""
    return [token for token in TOKEN.findall(text) if token[0] != "%"]


def _lines(source: TableFile, encoding: str) -> Iterator[Line]:
    """Yield the file's lines with their tokens, without comments and blank lines."""
    with source.open_text(encoding) as file:
        for number, text in enumerate(read_lines(file, source.path), start=1):
            tokens = _tokens(text)
            if tokens:
                yield Line(f"{source.path}, line {number}", text, tokens)


def _read_declarations(lines: Iterator[Line]) -> list[Attribute]:
    """Consume the lines up to @data, and return the attributes that they declare."""
    attributes = []
    for line in lines:
        keyword, *words = map(_unquote, line.tokens)
        if keyword.lower() == "@data":
            break
        if keyword.lower() == "@attribute":
            attributes.append(_parse_attribute(words, line.where))
    return attributes


def _parse_attribute(words: list[str], where: str) -> Attribute:
    """Return the attribute that is declared by the words after @attribute: a name and a type."""
    kind = words[1].lower() if len(words) > 1 else ""
    if kind not in ("{", "date", "string", "numeric", "real", "integer"):
        raise InputError(f"{where}: an attribute of type {kind!r} can't be read.")
    name, _, *details = words
    if kind == "{":
        allowed = {value: value for value in details[:-1]}  # the last word is the closing brace
        return Attribute(name, allowed.__getitem__, is_categorical=True)
    if kind == "date":
        java_pattern = details[0] if details and details[0] else DEFAULT_DATE_PATTERN
        pattern = JAVA_DATE_TOKEN.sub(_strptime_directive, java_pattern)
        return Attribute(name, lambda value: datetime.datetime.strptime(value, pattern))
    if kind == "string":
        return Attribute(name, str)
    return Attribute(name, float)


def _strptime_directive(token: re.Match[str]) -> str:
    """Translate one token of a Java date pattern: yyyy to %Y, and the quoted 'T' to T."""
    for field, directive in JAVA_DATE_FIELDS.items():
        if re.fullmatch(field, token[0]):
            return directive
    return token[0][1:-1]


def _unquote(token: str) -> str:
    """Return a token without its quotes, if it has any, and with their escapes resolved."""
    if len(token) < 2 or token[0] not in "'\"" or token[-1] != token[0]:
        return token
    return re.sub(r"\\(.)", lambda escape: ESCAPES.get(escape[1], escape[1]), token[1:-1])


def _parse_weight(line: Line) -> float:
    """Return the weight at the end of a line of data, or 1 if it has none."""
    if line.tokens[-1] != "}":
        return 1.0
    try:
        return float(line.tokens[-2])
    except ValueError:
        raise InputError(
            f"{line.where}: the weight {shorten(line.tokens[-2])} is no number."
        ) from None


def _parse_row(line: Line, attributes: list[Attribute]) -> list[Any]:
    """Return the values in a line of data, with None for a missing one."""
    tokens = line.tokens
    if tokens[0] == "{":
        raise InputError(
            f"{line.where}: sparse ARFF can't be read. Save it as CSV, or with every value written."
        )
    if tokens[-1] == "}":  # the row's weight, as in {0.5}, is three tokens
        tokens = tokens[:-3]
    if len(tokens) != len(attributes):
        raise InputError(
            f"{line.where}: {count(len(tokens), 'value')}, "
            f"where there are {len(attributes)} attributes."
        )
    row = []
    for token, attribute in zip(tokens, attributes, strict=True):
        try:
            row.append(None if token == "?" else attribute.parse(_unquote(token)))
        except (ValueError, KeyError, re.error):
            raise InputError(
                f"{line.where}: {shorten(token)} doesn't fit the attribute {attribute.name!r}."
            ) from None
    return row
