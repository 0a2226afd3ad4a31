"""Cells to values, by each column's Format."""

import collections
import dataclasses
import logging
import math
from collections.abc import Mapping

import numpy as np
import polars as pl

from mlpcls.data.reading import dates, format_1, numbers
from mlpcls.data.reading.columns import Column, Format, Text
from mlpcls.data.reading.spelling import NUMERIC_GAP_WORDS
from mlpcls.errors import InputError, brief, count, shorten

FEW_ROWS = 500  # which Python reads in less time than polars needs to start

log = logging.getLogger(__name__)


def read_values(column: pl.Series, form: Format) -> np.ndarray:
    """Doubles, with NaN for gaps, infinities and whatever the format can't read."""
    values = format_1.read(column, form) if form.version == 1 else _typed_values(column, form)
    if values is None:
        read = dates.read_durations if form.clock else dates.read if form.kind == "date" else numbers.read
        values = read(as_cells(column), form)
    return np.where(np.isfinite(values), values, np.nan)


def _typed_values(column: pl.Series, form: Format) -> np.ndarray | None:
    """The values of a column whose own type is of the format's kind."""
    dtype = column.dtype
    if dtype.is_numeric() and (form.kind == "number" or form.clock):
        return column.cast(pl.Float64).to_numpy() / form.divisors.get("", 1.0)
    if dtype == pl.String:
        return None
    if dtype == pl.Boolean and form.kind == "number":
        return column.cast(pl.Float64).to_numpy()
    if dtype == pl.Duration and (form.clock or form.unit in numbers.UNIT_SIZES):
        return _days(column.to_numpy()) / numbers.unit_divisor("days", form.unit or "days")
    if dtype == pl.Time and form.clock:
        return column.to_physical().to_numpy() / 1e9 / numbers.DAY
    if dtype in (pl.Date, pl.Datetime) and form.kind == "date" and not form.clock:
        has_zone = getattr(dtype, "time_zone", None) is not None
        if has_zone and not form.has_zones:  # training knew only the time on the clock
            column = column.dt.replace_time_zone(None)
        return _days(column.to_numpy() - np.datetime64(0, "D")) - (0 if has_zone else form.zone_hours / 24)
    return None


def _days(durations: np.ndarray) -> np.ndarray:
    return durations.astype("timedelta64[us]") / np.timedelta64(1, "D")


def as_cells(column: pl.Series) -> pl.Series:
    """A column of any type as text, with "" for a gap."""
    if column.dtype == pl.String:
        return column
    if column.dtype == pl.Duration:
        return column.dt.to_string("iso").fill_null("")
    text = (column.fill_nan(None) if column.dtype.is_float() else column).cast(pl.String).fill_null("")
    return text.str.strip_suffix(".0") if column.dtype.is_float() or column.dtype.is_decimal() else text


def as_text(column: pl.Series) -> Text:
    column = as_cells(column)
    if len(column) <= FEW_ROWS:
        return Text.from_cells(column.to_list())
    values = column.unique(maintain_order=True)
    return Text(column.cast(pl.Enum(values)).to_physical().cast(pl.Int32).to_numpy(), values.to_list())


class Parser:
    """Reads chunks by their formats, and keeps count of the cells that fit none."""

    def __init__(self, formats: Mapping[str, Format], origin: str) -> None:
        self.formats = dict(formats)
        self.origin = origin
        self.n_strays: collections.Counter[str] = collections.Counter()
        self.n_read: collections.Counter[str] = collections.Counter()
        self.example: dict[str, str] = {}
        self.odd_units: dict[str, dict[str, str]] = collections.defaultdict(dict)  # per column, a cell for each unit

    def __call__(self, chunk: pl.DataFrame | Mapping[str, pl.Series]) -> dict[str, Column]:
        return {name: self._parse(name, chunk[name], form) for name, form in self.formats.items()}

    def _parse(self, name: str, column: pl.Series, form: Format) -> Column:
        if form.kind == "text":
            return as_text(column)
        values = read_values(column, form)
        is_unread = np.isnan(values)
        n_unread = int(np.count_nonzero(is_unread))
        self.n_read[name] += len(values) - n_unread
        is_typed_gap = n_unread and column.dtype.is_numeric() and form.kind == "number"
        if n_unread and not is_typed_gap:
            for cell, n in as_text(column.filter(is_unread)).counts().items():
                if cell.lower() not in NUMERIC_GAP_WORDS:
                    self._count_stray(name, cell, n)
        return values

    def _count_stray(self, name: str, cell: str, n: int) -> None:
        self.n_strays[name] += n
        self.example.setdefault(name, shorten(cell))
        form = self.formats[name]
        written = numbers.take_apart(cell) if form.kind == "number" and form.version > 1 else None
        if written and math.isnan(numbers.divisor(written.unit, form)):
            self.odd_units[name].setdefault(written.unit, cell)

    def formats_with_odd_units(self) -> dict[str, Format]:
        return self.formats | {
            name: dataclasses.replace(self.formats[name], odd_units=sorted(examples))
            for name, examples in self.odd_units.items()
        }

    def refuse_misfits(self) -> None:
        """Another unit is no gap. And a column that is mostly unreadable is the wrong column, not one of gaps."""
        for name, examples in self.odd_units.items():
            form = self.formats[name]
            for unit in examples.keys() - form.odd_units:
                if form.unit or numbers.is_known_unit(unit):
                    trained = f"had this column in {form.unit}" if form.unit else "had no such unit in this column"
                    raise InputError(
                        f"{self.origin}: column {name!r} has {examples[unit]}, but training {trained}. "
                        "Convert such cells, or empty them."
                    )
        for name, n_strays in self.n_strays.items():
            form = self.formats[name]
            was_empty = form.version > 1 and not form.span
            if n_strays > self.n_read[name] and not form.is_declared and not was_empty:
                kind = "duration" if form.clock and form.kind == "number" else form.kind
                raise InputError(
                    f"{self.origin}: column {name!r} should hold {kind}s, but has cells such as {self.example[name]!r}."
                )

    def report_strays(self) -> None:
        if self.n_strays:
            where = brief(f"{name} ({self.example[name]!r})" for name in self.n_strays)
            log.warning(f"{count(self.n_strays.total(), 'cell')} in numeric columns taken as gaps: {where}.")
