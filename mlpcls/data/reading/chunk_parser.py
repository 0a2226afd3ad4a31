"""Parses a table a chunk at a time, and keeps count of the cells that it can't read."""

import collections
import dataclasses
import logging
import math
from collections.abc import Iterable, Mapping

import numpy as np
import polars as pl

from mlpcls.data.reading import numbers, parsing, units, vectors
from mlpcls.data.reading.columns import Column, Format, Text, concatenate, concatenate_text
from mlpcls.data.reading.spelling import NUMERIC_MISSING_WORDS
from mlpcls.data.reading.table import Table
from mlpcls.errors import InputError
from mlpcls.messages import brief, count, shorten

ParsedChunk = tuple[pl.DataFrame, dict[str, Column]]  # a chunk as the file has it, and its values

log = logging.getLogger(__name__)


class ChunkParser:
    """Parses a table's chunks by their columns' formats. All counts are by column."""

    def __init__(self, formats: Mapping[str, Format], table: Table) -> None:
        self.formats = dict(formats)
        self.table = table
        self.n_read = collections.Counter[str]()
        self.n_unreadable = collections.Counter[str]()
        self.first_unreadable: dict[str, str] = {}
        # For each unit that can't be converted, a cell that has it.
        self.odd_units: dict[str, dict[str, str]] = collections.defaultdict(dict)

    def parse(self, chunk: pl.DataFrame | Mapping[str, pl.Series]) -> dict[str, Column]:
        """Return the values of each column that has a format."""
        return {
            name: self._parse_column(name, chunk[name], fmt) for name, fmt in self.formats.items()
        }

    def _parse_column(self, name: str, column: pl.Series, fmt: Format) -> Column:
        """Return one column's values, and count its cells."""
        column = parsing.without_missing_codes(column, fmt.missing)
        if fmt.kind == "text":
            return parsing.as_text(column)
        if fmt.kind == "vector":
            first_row = self.n_read[name]
            self.n_read[name] += len(column)
            return vectors.read(column, fmt, lambda row: self.table.where(first_row + row))

        values = parsing.read_values(column, fmt)
        is_nan = np.isnan(values)
        self.n_read[name] += len(values) - int(np.count_nonzero(is_nan))
        if is_nan.any():
            for cell, n_cells in parsing.as_text(column.filter(is_nan)).counts().items():
                if cell.lower() not in NUMERIC_MISSING_WORDS:
                    self._record_unreadable(name, cell, n_cells)
        # A code for a missing value may be spelt in another way, such as -999,0.
        for code in parsing.missing_values(fmt):
            values[values == code] = np.nan
        return values

    def _record_unreadable(self, name: str, cell: str, n_cells: int) -> None:
        """Count cells that gave no value, and note their unit if that was the reason."""
        self.n_unreadable[name] += n_cells
        self.first_unreadable.setdefault(name, shorten(cell))
        fmt = self.formats[name]
        if fmt.kind != "number" or not fmt.rules.tracks_unknown_units:
            return
        number = numbers.parse(cell)
        if number is not None and math.isnan(numbers.divisor(number.unit, fmt)):
            self.odd_units[name].setdefault(number.unit, cell)

    def formats_with_odd_units(self) -> dict[str, Format]:
        """Return the formats, each with the units that could not be converted in its column."""
        formats = dict(self.formats)
        for name, cell_by_unit in self.odd_units.items():
            formats[name] = dataclasses.replace(formats[name], odd_units=sorted(cell_by_unit))
        return formats

    def check_compatible(self) -> None:
        """Raise if a column has a unit that training lacked, or is mostly unreadable.

        In a new file these are errors, and not missing values.
        """
        for name in self.odd_units:
            self._refuse_new_units(name)
        for name in self.n_unreadable:
            self._refuse_mostly_unreadable(name)

    def _refuse_new_units(self, name: str) -> None:
        """Raise if the column has a unit that can't be converted, and that training never saw."""
        fmt = self.formats[name]
        cell_by_unit = self.odd_units[name]
        for unit in cell_by_unit.keys() - fmt.odd_units:
            if fmt.unit:
                in_training = f"had this column in {fmt.unit}"
            elif units.is_known_unit(unit):
                in_training = "had no such unit in this column"
            else:
                continue
            raise InputError(
                f"{self.table.origin}: column {name!r} has {cell_by_unit[unit]}, "
                f"but training {in_training}. Convert such cells, or empty them."
            )

    def _refuse_mostly_unreadable(self, name: str) -> None:
        """Raise if most of the column's filled cells gave no value, unless that is expected."""
        fmt = self.formats[name]
        was_empty = fmt.rules.accepts_anything_in_empty_column and not fmt.span
        if self.n_unreadable[name] <= self.n_read[name] or fmt.is_declared or was_empty:
            return
        kind = "duration" if fmt.clock and fmt.kind == "number" else fmt.kind
        raise InputError(
            f"{self.table.origin}: column {name!r} should hold {kind}s, "
            f"but has cells such as {self.first_unreadable[name]!r}."
        )

    def report_unreadable(self) -> None:
        """Warn of the unreadable cells, with an example from each column."""
        if not self.n_unreadable:
            return
        examples = brief(f"{name} ({cell!r})" for name, cell in self.first_unreadable.items())
        cells = count(self.n_unreadable.total(), "cell")
        log.warning(f"{cells} in numeric columns treated as missing: {examples}.")


def join_chunks(
    chunks: Iterable[ParsedChunk], as_written: Mapping[str, str]
) -> tuple[dict[str, Column], dict[str, Text]]:
    """Join parsed chunks into whole columns: those of values, and those of cells as written.

    `as_written` maps the name of each column that is wanted as written to its name in the table.
    """
    parsed_chunks = []
    written_chunks = []
    for chunk, parsed in chunks:
        parsed_chunks.append(parsed)
        written_chunks.append(
            {name: parsing.as_text(chunk[in_table]) for name, in_table in as_written.items()}
        )

    # A column's pieces are dropped as it is joined, so that the table is never held twice.
    columns = {}
    for name in list(parsed_chunks[0]):
        columns[name] = concatenate([parsed.pop(name) for parsed in parsed_chunks])
    written = {}
    for name in as_written:
        written[name] = concatenate_text([cells.pop(name) for cells in written_chunks])
    return columns, written
