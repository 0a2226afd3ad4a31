"""A table from any source: the names of its columns, and its rows a chunk at a time."""

import collections
import dataclasses
import itertools
import logging
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from mlpcls.data.reading.columns import Format, ImageFormat
from mlpcls.data.reading.spelling import name_key
from mlpcls.errors import InputError
from mlpcls.messages import brackets_hint, brief, suggest

# What pandas calls a data frame's index when it saves or resets it.
LEADING_INDEX_NAME = re.compile(r"|index|level_\d|Unnamed: [\d.]+")
INDEX_PREFIXES = ("Unnamed: 0", "__index_level_")
WEIGHT = "(row weight)"  # the column that is added if a file gives its rows weights, as ARFF may
MAX_LISTED_COLUMNS = 12  # in a message
REPEATED_OPTIONS = ("--by", "--keep")  # which name one column each time
MAX_LISTED_LINES = 20

log = logging.getLogger(__name__)


@dataclass
class Table:
    """An open table, whose chunks can be read once.

    Columns hold stripped text, with "" for an empty cell, or keep the types that their source has.
    """

    origin: str  # what messages call it
    names: list[str]
    chunks: Iterator[pl.DataFrame]
    has_header: bool = True
    decimal_hint: str | None = None  # the decimal mark that the kind of file implies
    categorical: set[str] = field(default_factory=set)  # by the source's own types
    index: list[str] = field(default_factory=list)  # the columns of a data frame's row labels
    unusable: dict[str, str] = field(default_factory=dict)  # column -> what it holds instead
    images: dict[str, ImageFormat] = field(default_factory=dict)  # by column of pixels
    # What a model knows, by column index: its categories, or None for numbers and dates.
    expected: dict[int, Collection[str] | None] = field(default_factory=dict)

    # These grow as the chunks are read.
    skipped_lines: list[int] = field(default_factory=list)  # titles, notes and totals
    lines: dict[int, int] = field(default_factory=dict)  # row -> line, at each jump in the lines

    @property
    def own_names(self) -> list[str]:
        """The names without those of the weights and pixels that the reader has added."""
        return [name for name in self.names if name != WEIGHT and name not in self.images]

    def where(self, row: int) -> str:
        """Return the file and line of a row for a message, or its number if there are no lines."""
        last_jump = max((jump for jump in self.lines if jump <= row), default=None)
        if last_jump is None:
            return f"{self.origin}, row {row + 1}"
        return f"{self.origin}, line {self.lines[last_jump] + row - last_jump}"

    def lookup_all(self, names: Iterable[str]) -> dict[str, str]:
        """Map each of the names that this table has to the table's spelling of it.

        Exact matches come first, then "unit price" for "Unit Price", and last "UnitPrice".
        """
        names = list(names)
        table_names = set(self.names)
        matches = {name: name for name in names if name in table_names}
        for to_key in (name_key, _key_without_spaces):
            if len(matches) == len(names):
                break
            unclaimed = _by_unique_key(table_names - set(matches.values()), to_key)
            unmatched = _by_unique_key(set(names) - matches.keys(), to_key)
            matches |= {name: unclaimed[key] for key, name in unmatched.items() if key in unclaimed}
        return {name: matches[name] for name in names if name in matches}

    def renamed(self, names: Sequence[str]) -> "Table":
        """Return this table with new names for all of its columns, in order."""
        new_name = dict(zip(self.names, names, strict=True))

        def rename(chunk: pl.DataFrame) -> pl.DataFrame:
            return pl.DataFrame(list(map(pl.Series.alias, chunk, names)))

        return dataclasses.replace(
            self,
            names=list(names),
            chunks=map(rename, self.chunks),
            categorical={new_name[name] for name in self.categorical},
            index=[new_name[name] for name in self.index],
            unusable={new_name[name]: content for name, content in self.unusable.items()},
        )

    def expect(
        self, formats: Mapping[str, Format], categories: Mapping[str, Collection[str]]
    ) -> None:
        """Record what a model knows of the columns, which helps to tell data rows from notes.

        Call it before the chunks are read.
        """
        indices = {name: index for index, name in enumerate(self.names)}
        for name, in_table in self.lookup_all(formats).items():
            if formats[name].kind in ("number", "date"):
                self.expected[indices[in_table]] = None
            elif name in categories:
                self.expected[indices[in_table]] = categories[name]

    def find(self, column: str | int, key: str) -> str:
        """Return the name of the column with this name or, failing that, at this position.

        An error names `key`, the config key or the option that asked for the column.
        """
        name = None
        if isinstance(column, str):
            name = self.lookup_all([column]).get(column)
        if name is None:
            own_names = self.own_names  # positions count in the file as the user sees it
            if is_position(column) and -len(own_names) <= int(column) < len(own_names):
                return own_names[int(column)]
            raise self._no_column_error(column, key)
        if f"{name} (2)" in self.names:
            raise InputError(
                f"{self.origin}: {key}: two columns are named {name!r}. Give its position from 0."
            )
        return name

    def _no_column_error(self, column: str | int, key: str) -> InputError:
        """Return the error for a column that the table lacks, with hints at the likely causes."""
        hints = ""
        if not self.has_header:
            hints += " No header was found: give a position from 0, or set dataset.header."
        if len(self.names) == 1:
            hints += " If that is wrong, set dataset.separator."
        if isinstance(column, str):
            listed_names = [name.strip() for name in column.split(",")]
            is_list = len(self.lookup_all(listed_names)) > 1
            if is_list and key in REPEATED_OPTIONS:
                options = " ".join(f'{key} "{name}"' for name in listed_names)
                hints += f" For several columns, repeat the option: {options}"
            elif is_list:
                hints += brackets_hint(column)
        return InputError(
            f"{self.origin}: {key}: no column {column!r}.{suggest(str(column), self.names)} "
            f"The columns are {brief(self.names, MAX_LISTED_COLUMNS)}.{hints}"
        )

    def report_skipped(self) -> None:
        """Tell the user which lines were not data. Call it after the chunks are read."""
        if not self.skipped_lines:
            return
        lines = brief(map(str, sorted(self.skipped_lines)), MAX_LISTED_LINES)
        log.info(f"{self.origin}: skipped titles, notes, totals and empty rows, in line {lines}.")


def _key_without_spaces(name: str) -> str:
    """Return a name's key without spaces and underscores, so that UnitPrice matches unit_price."""
    return re.sub(r"[ _]", "", name_key(name))


def _by_unique_key(names: Collection[str], to_key: Callable[[str], str]) -> dict[str, str]:
    """Map keys to their names, leaving out the keys that several names share."""
    keys = [to_key(name) for name in names]
    counts = collections.Counter(keys)
    return {key: name for key, name in zip(keys, names, strict=True) if counts[key] == 1}


def saved_index(header: Sequence[str], names: Sequence[str]) -> list[str]:
    """Return the columns that hold a data frame's index: unnamed, or named as pandas does.

    `header` is as the source has it, and `names` are the table's names for the same columns.
    """
    n_leading = len(list(itertools.takewhile(LEADING_INDEX_NAME.fullmatch, header)))
    others = [name for name in names[n_leading:] if name.startswith(INDEX_PREFIXES)]
    return [*names[:n_leading], *others]


def is_position(column: str | int) -> bool:
    """Return whether this could be a column's position, such as 0 or -1."""
    return bool(re.fullmatch(r"-?\d{1,9}", str(column)))


def distinct_names(header: Iterable[str]) -> list[str]:
    """Give each column a name of its own: "column_3" if it has none, "age (2)" if it repeats."""
    names = []
    taken = set()
    for position, cell in enumerate(header):
        base = cell or f"column_{position}"
        if base[0] == "^" and base[-1] == "$":  # polars would take it for a pattern
            base = base[1:]
        name = base
        copy_number = 1
        while name in taken:
            copy_number += 1
            name = f"{base} ({copy_number})"
        names.append(name)
        taken.add(name)
    return names
