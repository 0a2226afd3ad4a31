"""Parses cells into values, by each column's Format."""

import collections
import dataclasses
import logging
import math
from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from mlpcls.data.reading import dates, numbers, vectors
from mlpcls.data.reading.columns import Column, Format, Text
from mlpcls.data.reading.spelling import NUMERIC_MISSING_WORDS
from mlpcls.data.reading.table import Table
from mlpcls.errors import InputError
from mlpcls.messages import brief, count, shorten
from mlpcls.migrations import format_1_cells

FEW_ROWS = (
    500  # plain Python is faster than polars up to here, which matters when predicting one record
)

log = logging.getLogger(__name__)


def read_values(column: pl.Series, fmt: Format) -> np.ndarray:
    """Doubles, with NaN for missing values, infinities and whatever the format can't read."""
    values = format_1_cells.read(column, fmt) if fmt.version == 1 else _typed_values(column, fmt)
    if values is None:
        read = (
            dates.read_durations
            if fmt.clock
            else dates.read
            if fmt.kind == "date"
            else numbers.read
        )
        values = read(as_cells(column), fmt)
    return np.where(np.isfinite(values), values, np.nan)


def _typed_values(column: pl.Series, fmt: Format) -> np.ndarray | None:
    """The values of a column whose own type is of the format's kind."""
    dtype = column.dtype
    if dtype.is_numeric() and (fmt.kind == "number" or fmt.clock):
        return column.cast(pl.Float64).to_numpy() / fmt.divisors.get("", 1.0)
    if dtype == pl.Boolean and fmt.kind == "number":
        return column.cast(pl.Float64).to_numpy()
    if dtype == pl.Duration and (fmt.clock or fmt.unit in numbers.UNIT_SIZES):
        return _days(column.to_numpy()) / numbers.unit_divisor("days", fmt.unit or "days")
    if dtype == pl.Time and fmt.clock:
        return column.to_physical().to_numpy() / 1e9 / numbers.DAY
    if dtype in (pl.Date, pl.Datetime) and fmt.kind == "date" and not fmt.clock:
        has_zone = getattr(dtype, "time_zone", None) is not None
        if has_zone and not fmt.has_zones:  # training knew only the time on the clock
            column = column.dt.replace_time_zone(None)
        return _days(column.to_numpy() - np.datetime64(0, "D")) - (
            0 if has_zone else fmt.zone_hours / 24
        )
    return None


def _days(durations: np.ndarray) -> np.ndarray:
    return durations.astype("timedelta64[us]") / np.timedelta64(1, "D")


def as_cells(column: pl.Series) -> pl.Series:
    """A column of any type as text, with "" for a missing value."""
    if column.dtype == pl.String:
        return column
    if vectors.is_vector_type(column.dtype):
        return vectors.as_printed(column)
    if column.dtype == pl.Duration:
        return column.dt.to_string("iso").fill_null("")
    text = (
        (column.fill_nan(None) if column.dtype.is_float() else column).cast(pl.String).fill_null("")
    )
    return (
        text.str.strip_suffix(".0")
        if column.dtype.is_float() or column.dtype.is_decimal()
        else text
    )


def without_codes(column: pl.Series, codes: Sequence[str]) -> pl.Series:
    """The column with a missing value wherever it has one of the user's codes for that."""
    if not codes or column.dtype.is_nested():
        return column
    cells, folded = (
        each.str.to_lowercase().str.replace(r"\.0+$", "")
        for each in (as_cells(column), pl.Series(codes))
    )
    return column.set(cells.is_in(folded.to_list()), "" if column.dtype == pl.String else None)


def missing_values(fmt: Format) -> list[float]:
    return read_values(pl.Series(fmt.missing), fmt).tolist() if fmt.missing else []


def as_text(column: pl.Series) -> Text:
    column = as_cells(column)
    if len(column) <= FEW_ROWS:
        return Text.from_cells(column.to_list())
    values = column.unique(maintain_order=True)
    return Text(
        column.cast(pl.Enum(values)).to_physical().cast(pl.Int32).to_numpy(), values.to_list()
    )


class Parser:
    """Reads chunks by their formats, and keeps count of the cells that fit none."""

    def __init__(self, formats: Mapping[str, Format], table: Table) -> None:
        self.formats = dict(formats)
        self.table = table
        self.n_unparsed: collections.Counter[str] = collections.Counter()
        self.n_read: collections.Counter[str] = collections.Counter()
        self.example: dict[str, str] = {}
        self.odd_units: dict[str, dict[str, str]] = collections.defaultdict(
            dict
        )  # per column, a cell for each unit

    def __call__(self, chunk: pl.DataFrame | Mapping[str, pl.Series]) -> dict[str, Column]:
        return {name: self._parse(name, chunk[name], fmt) for name, fmt in self.formats.items()}

    def _parse(self, name: str, column: pl.Series, fmt: Format) -> Column:
        column = without_codes(column, fmt.missing)
        if fmt.kind == "text":
            return as_text(column)
        if fmt.kind == "vector":
            first_row = self.n_read[name]
            self.n_read[name] += len(column)
            return vectors.read(column, fmt, lambda row: self.table.where(first_row + row))
        values = read_values(column, fmt)
        is_unread = np.isnan(values)
        self.n_read[name] += len(values) - int(np.count_nonzero(is_unread))
        if is_unread.any():
            for cell, n in as_text(column.filter(is_unread)).counts().items():
                if cell.lower() not in NUMERIC_MISSING_WORDS:
                    self._count_unparsed(name, cell, n)
        for code in missing_values(fmt):  # in any other spelling, such as -999,0
            values[values == code] = np.nan
        return values

    def _count_unparsed(self, name: str, cell: str, n: int) -> None:
        self.n_unparsed[name] += n
        self.example.setdefault(name, shorten(cell))
        fmt = self.formats[name]
        parsed = numbers.parse(cell) if fmt.kind == "number" and fmt.version > 1 else None
        if parsed and math.isnan(numbers.divisor(parsed.unit, fmt)):
            self.odd_units[name].setdefault(parsed.unit, cell)

    def formats_with_odd_units(self) -> dict[str, Format]:
        return self.formats | {
            name: dataclasses.replace(self.formats[name], odd_units=sorted(examples))
            for name, examples in self.odd_units.items()
        }

    def check_compatible(self) -> None:
        """Stop at an unknown unit or a mostly unreadable column: these are errors, and not missing values."""
        for name, examples in self.odd_units.items():
            fmt = self.formats[name]
            for unit in examples.keys() - fmt.odd_units:
                if fmt.unit or numbers.is_known_unit(unit):
                    trained = (
                        f"had this column in {fmt.unit}"
                        if fmt.unit
                        else "had no such unit in this column"
                    )
                    raise InputError(
                        f"{self.table.origin}: column {name!r} has {examples[unit]}, but training {trained}. "
                        "Convert such cells, or empty them."
                    )
        for name, n_unparsed in self.n_unparsed.items():
            fmt = self.formats[name]
            was_empty = fmt.version > 1 and not fmt.span
            if n_unparsed > self.n_read[name] and not fmt.is_declared and not was_empty:
                kind = "duration" if fmt.clock and fmt.kind == "number" else fmt.kind
                fault = f"should hold {kind}s, but has cells such as {self.example[name]!r}"
                raise InputError(f"{self.table.origin}: column {name!r} {fault}.")

    def report_unparsed(self) -> None:
        if self.n_unparsed:
            where = brief(f"{name} ({self.example[name]!r})" for name in self.n_unparsed)
            log.warning(
                f"{count(self.n_unparsed.total(), 'cell')} in numeric columns treated as missing: {where}."
            )
