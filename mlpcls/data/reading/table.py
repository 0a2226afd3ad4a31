"""A table from any source: named columns, read a chunk of rows at a time."""

import collections
import dataclasses
import itertools
import logging
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from mlpcls.data.reading.columns import Format
from mlpcls.data.reading.spelling import name_key
from mlpcls.errors import InputError, brackets_hint, brief, suggest

log = logging.getLogger(__name__)


@dataclass
class ExpectedColumns:
    """What a model knows of a table's columns, by their indices."""

    numeric: set[int] = field(default_factory=set)  # with dates
    categories: dict[int, Collection[str]] = field(default_factory=dict)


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
    expected: ExpectedColumns = field(default_factory=ExpectedColumns)

    def lookup_all(self, names: Iterable[str]) -> dict[str, str]:
        """This table's spelling of each of the names that it has."""
        names, exact = list(names), set(self.names)
        alike = collections.defaultdict(list)
        for own_name in [] if exact.issuperset(names) else self.names:
            alike[name_key(own_name)].append(own_name)
        found = {name: [name] if name in exact else alike[name_key(name)] for name in names}
        return {name: own_name[0] for name, own_name in found.items() if len(own_name) == 1}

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
        indices = {own_name: index for index, own_name in enumerate(self.names)}
        for name, own_name in self.lookup_all(formats).items():
            if formats[name].kind != "text":
                self.expected.numeric.add(indices[own_name])
            elif name in categories:
                self.expected.categories[indices[own_name]] = categories[name]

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
            lines = brief(_line_ranges(self.skipped_lines), 20)
            log.info(f"{self.origin}: skipped titles, notes, totals and empty rows, in line {lines}.")


def _line_ranges(lines: list[int]) -> list[str]:
    """Such as 3, 4 and 7-12."""
    texts = []
    for _, pairs in itertools.groupby(enumerate(sorted(lines)), key=lambda pair: pair[1] - pair[0]):
        run = [str(line) for _, line in pairs]
        texts += run if len(run) < 5 else [f"{run[0]}-{run[-1]}"]
    return texts


def is_position(column: str | int) -> bool:
    return bool(re.fullmatch(r"-?\d{1,9}", str(column)))


def distinct_names(header: Iterable[str]) -> list[str]:
    names: dict[str, None] = {}
    for i, cell in enumerate(header):
        name = cell or f"column_{i}"
        if name[0] == "^" and name[-1] == "$":  # polars would take it for a pattern
            name = name[1:]
        if name in names:
            name = next(copy for n in itertools.count(2) if (copy := f"{name} ({n})") not in names)
        names[name] = None
    return list(names)
