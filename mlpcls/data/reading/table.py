"""A table file as named columns, a chunk of rows at a time."""

import collections
import dataclasses
import itertools
import logging
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from mlpcls import limits
from mlpcls.config.schema import ReadOptions
from mlpcls.data.reading import records, sheets, structured
from mlpcls.data.reading.columns import Format
from mlpcls.data.reading.grid import CellGrid, distinct_names
from mlpcls.data.reading.rows import Expected
from mlpcls.data.reading.source import SHEET_SUFFIXES, ZIP, detect_encoding, find_source
from mlpcls.data.reading.spelling import name_key
from mlpcls.errors import InputError, brackets_hint, brief, suggest

OLD_EXCEL = b"\xd0\xcf\x11\xe0"
HEAD_CHARACTERS = 2**17  # which show a text file's format
DECIMAL_HINTS = {",": "point", ";": "comma"}

log = logging.getLogger(__name__)


@dataclass
class Table:
    """Columns hold stripped text, with "" for an empty cell, or keep the types that their source has."""

    origin: str
    names: list[str]
    chunks: Iterator[pl.DataFrame]
    has_header: bool = True
    decimal_hint: str | None = None
    categorical: set[str] = field(default_factory=set)  # by the source's own types
    unusable: dict[str, str] = field(default_factory=dict)  # column -> what it holds that can't be a feature
    skipped_lines: list[int] = field(default_factory=list)  # titles, notes and totals; grows as chunks are read
    expected: Expected = field(default_factory=Expected)

    def lookup_all(self, names: Iterable[str]) -> dict[str, str]:
        """This table's own spelling of each of the names that it has."""
        names, exact = list(names), set(self.names)
        alike = collections.defaultdict(list)
        for own in [] if exact.issuperset(names) else self.names:
            alike[name_key(own)].append(own)
        found = {name: [name] if name in exact else alike[name_key(name)] for name in names}
        return {name: own[0] for name, own in found.items() if len(own) == 1}

    def renamed(self, names: Sequence[str]) -> "Table":
        new = dict(zip(self.names, names, strict=True))
        return dataclasses.replace(
            self,
            names=list(names),
            chunks=(pl.DataFrame([column.alias(new[column.name]) for column in chunk]) for chunk in self.chunks),
            categorical={new[name] for name in self.categorical},
            unusable={new[name]: why for name, why in self.unusable.items()},
        )

    def expect(self, formats: Mapping[str, Format], categories: Mapping[str, Collection[str]]) -> None:
        """Tell what a model knows, before the chunks are read. A row with a cell that it knows is data."""
        places = {own: place for place, own in enumerate(self.names)}
        for name, own in self.lookup_all(formats).items():
            if formats[name].kind != "text":
                self.expected.numeric.add(places[own])
            elif name in categories:
                self.expected.categories[places[own]] = categories[name]

    def find(self, column: str | int, key: str) -> str:
        """The column with this name or, failing that, at this position."""
        name = self.lookup_all([column]).get(column) if isinstance(column, str) else None
        if name is None and is_position(column) and -len(self.names) <= int(column) < len(self.names):
            return self.names[int(column)]
        if name is None:
            hint = "" if self.has_header else " No header was found: give a position from 0, or set dataset.header."
            hint += " If that is wrong, set dataset.separator." if len(self.names) == 1 else ""
            if isinstance(column, str) and len(self.lookup_all(map(str.strip, column.split(",")))) > 1:
                hint += brackets_hint(column)
            raise InputError(
                f"{self.origin}: {key}: no column {column!r}.{suggest(str(column), self.names)} "
                f"The columns are {brief(self.names, 12)}.{hint}"
            )
        if f"{name} (2)" in self.names:
            raise InputError(f"{self.origin}: {key}: two columns are named {name!r}. Give its position from 0.")
        return name

    def report_skipped(self) -> None:
        if self.skipped_lines:
            lines = brief(_runs(self.skipped_lines), 20)
            log.info(f"{self.origin}: skipped titles, notes, totals and empty rows, in line {lines}.")


def _runs(lines: list[int]) -> list[str]:
    """Such as 3, 4 and 7-12."""
    texts = []
    for _, pairs in itertools.groupby(enumerate(sorted(lines)), key=lambda pair: pair[1] - pair[0]):
        run = [str(line) for _, line in pairs]
        texts += run if len(run) < 5 else [f"{run[0]}-{run[-1]}"]
    return texts


def is_position(column: str | int) -> bool:
    return bool(re.fullmatch(r"-?\d{1,9}", str(column)))


def open_table(path: Path, reading: ReadOptions, wanted: Iterable[str] = (), format_1: bool = False) -> Table:
    """`wanted` names columns that the caller needs, which helps to find the sheet and the header.

    With `format_1`, it finds the sheet and the rows that a run in that format was trained on.
    """
    source = find_source(path)
    keys = {name_key(name) for name in wanted if not (format_1 and is_position(name))}
    magic = source.head(4)
    if magic == b"PAR1":
        return _structured_table(structured.parquet(source), path)
    if magic == ZIP or (magic == OLD_EXCEL and source.suffix in SHEET_SUFFIXES):
        blocks = sheets.sheet_blocks(source, reading.sheet, keys, format_1)
        return _grid_table(CellGrid(blocks, str(path), keys, reading.header, format_1), "point")

    encoding = reading.encoding or detect_encoding(source, may_guess=format_1)
    with source.open_text(encoding) as file:
        head = records.without_marks(file.read(HEAD_CHARACTERS))
    if not format_1 and reading.separator is None:
        if structured.JSON.match(head):
            return _structured_table(structured.json_records(source, encoding), path)
        if structured.ARFF.match(head):
            return _structured_table(structured.arff(source, encoding), path)
        if structured.is_libsvm(head):
            raise InputError(
                f"{path}: this is in LIBSVM's sparse format, which mlpcls doesn't read. "
                "Load it with sklearn.datasets.load_svmlight_file, and save it as CSV."
            )
    separator = records.choose_separator(head, reading.separator, keys)
    grid = CellGrid(records.text_blocks(source, encoding, separator), str(path), keys, reading.header, format_1)
    return _grid_table(grid, DECIMAL_HINTS.get(separator))


def _grid_table(grid: CellGrid, decimal_hint: str | None) -> Table:
    return Table(
        grid.origin,
        grid.names,
        grid.chunks(),
        has_header=grid.start.names is not None,
        decimal_hint=decimal_hint,
        skipped_lines=grid.skipped_lines,
        expected=grid.expected,
    )


def _structured_table(contents: structured.Contents, path: Path) -> Table:
    limits.require_at_most(len(contents.names), limits.COLUMNS, f"{path}: columns")
    names = distinct_names(contents.names)
    own = dict(zip(contents.names, names, strict=True))
    return Table(
        str(path),
        names,
        (pl.DataFrame(list(map(pl.Series.alias, columns, names))) for columns in contents.chunks),
        decimal_hint="point",
        categorical={own[name] for name in contents.categorical},
        unusable={own[name]: why for name, why in contents.unusable.items()},
    )
