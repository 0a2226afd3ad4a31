"""Tell each column's Format from a sample of its cells, and read chunks by it."""

import collections
import dataclasses
import logging
from collections.abc import Collection, Mapping

import numpy as np
import polars as pl

from mlpcls.config.schema import Reading
from mlpcls.data.reading import cells
from mlpcls.data.reading.columns import Column, Format, Text
from mlpcls.errors import InputError, brief, count, shorten

NUMERIC_SHARE = 0.9  # of the cells that aren't gaps
FEW_VALUES = 10
LONGEST_VALUE = 100  # bytes of a number or a date

log = logging.getLogger(__name__)


def detect(sample: pl.DataFrame, reading: Reading, hint: str | None, numeric: Collection[str]) -> dict[str, Format]:
    """Columns in `numeric` are numbers whatever else they hold."""
    formats, unsure, marks = {}, {}, set()
    for column in sample:
        formats[column.name] = Format("number")
        if column.dtype != pl.String:
            continue
        if column.name not in numeric and (column.str.len_bytes() > LONGEST_VALUE).to_numpy().mean() > 0.5:
            formats[column.name] = Format("text")
            continue
        is_plain = not column.cast(pl.Float64, strict=False).null_count()
        values = column if is_plain else column.filter(~cells.is_gap(column, numeric=True))
        unit = "" if is_plain else cells.shared_unit(values)
        mark = reading.decimal or cells.telling_mark(values, unit)
        parsed = cells.numbers(values, mark or "point", unit)
        if is_plain or column.name in numeric or _mostly_numbers(parsed, values, column):
            formats[column.name] = Format("number", mark or "point", unit)
            if mark:
                marks.add(mark)
            else:
                unsure[column.name] = values.filter(np.abs(parsed - cells.numbers(values, "comma", unit)) > 0)
        elif cells.is_date_like(values) and _mostly_dates(values):
            dayfirst = cells.choose_dayfirst(values, column.name, reading.dayfirst)
            formats[column.name] = Format("date", dayfirst=dayfirst)
        else:
            formats[column.name] = Format("text")

    # 1,234 and 1.234 fit either mark, so they follow the other columns, and then the separator.
    usual = marks.pop() if len(marks) == 1 else None
    for name, doubtful in unsure.items():
        has_commas = doubtful.str.contains(",", literal=True).any()
        mark = usual or (hint if has_commas else "point")
        if mark is None:
            raise InputError(
                f"column {name!r}: the comma in {doubtful[0]} could mark decimals or thousands. Set dataset.decimal."
            )
        formats[name] = dataclasses.replace(formats[name], decimal=mark)
    return formats


def adapt(trained: Mapping[str, Format], sample: pl.DataFrame, reading: Reading, hint: str | None) -> dict[str, Format]:
    """Training's formats, but with this file's decimal mark and date order where its own cells prove them."""
    texts = {name: sample[name] for name in trained if sample[name].dtype == pl.String}
    marks = {
        name: cells.telling_mark(column.head(2000), trained[name].unit)
        for name, column in texts.items()
        if trained[name].kind == "number"
    }
    proven = set(marks.values()) - {None}
    usual = proven.pop() if len(proven) == 1 else None
    formats = dict(trained)
    for name, mark in marks.items():
        # In a sheet or between commas, 1.234 has a decimal point even if training's file had decimal commas.
        implied = "point" if hint == "point" and not texts[name].str.contains(",", literal=True).any() else None
        decimal = reading.decimal or mark or usual or implied or trained[name].decimal
        formats[name] = dataclasses.replace(trained[name], decimal=decimal)
    for name, column in texts.items():
        if trained[name].kind == "date":
            fallback = trained[name].dayfirst if reading.dayfirst is None else reading.dayfirst
            formats[name] = dataclasses.replace(trained[name], dayfirst=cells.choose_dayfirst(column, name, fallback))
    return formats


def _mostly_numbers(parsed: np.ndarray, values: pl.Series, column: pl.Series) -> bool:
    is_number = np.isfinite(parsed)
    if is_number.all():  # a column of only "None" and "-" is not one of numbers
        return bool(len(values) or cells.is_gap(column).all())
    words = values.filter(~is_number)
    # Among few numbers, a word that recurs is a category like them: 2, 3, 4, 5more.
    is_category = len(np.unique(parsed[is_number])) <= FEW_VALUES and words.is_duplicated().any()
    return bool(is_number.mean() >= NUMERIC_SHARE or (len(words) == 1 and len(values) > 4)) and not is_category


def _mostly_dates(values: pl.Series) -> bool:
    return max(np.isfinite(cells.days(values, dayfirst)).mean() for dayfirst in (True, False)) >= NUMERIC_SHARE


class Parser:
    """Reads chunks by fixed formats, and keeps count of the cells that fit none."""

    def __init__(self, formats: Mapping[str, Format], origin: str) -> None:
        self.formats, self.origin = formats, origin
        self.n_strays: collections.Counter[str] = collections.Counter()
        self.n_read: collections.Counter[str] = collections.Counter()
        self.example: dict[str, str] = {}

    def __call__(self, chunk: pl.DataFrame) -> dict[str, Column]:
        return {name: self._parse(chunk[name], form) for name, form in self.formats.items()}

    def _parse(self, column: pl.Series, form: Format) -> Column:
        if form.kind == "text":
            return as_text(column)
        if form.kind == "date":
            column = column.cast(pl.String).fill_null("")
            values = cells.days(column, form.dayfirst)
        else:
            values = cells.numbers(column, form.decimal, form.unit)
        unread = np.flatnonzero(np.isnan(values))
        self.n_read[column.name] += len(values) - len(unread)
        if len(unread) and column.dtype == pl.String:
            strays = column.gather(unread)
            if len(strays := strays.filter(~cells.is_gap(strays, numeric=True))):
                self.n_strays[column.name] += len(strays)
                self.example.setdefault(column.name, shorten(strays[0]))
        return values

    def refuse_misfits(self) -> None:
        """A column that is mostly unreadable is the wrong column, not a column of gaps."""
        for name in self.n_strays:
            if self.n_strays[name] > self.n_read[name]:
                raise InputError(
                    f"{self.origin}: column {name!r} should hold {self.formats[name].kind}s, "
                    f"but has cells such as {self.example[name]!r}."
                )

    def report_strays(self) -> None:
        if self.n_strays:
            where = brief(f"{name} ({self.example[name]!r})" for name in self.n_strays)
            log.warning(f"{count(self.n_strays.total(), 'cell')} in numeric columns taken as gaps: {where}.")


def as_text(column: pl.Series) -> Text:
    if column.dtype != pl.String:
        column = column.cast(pl.String).str.strip_suffix(".0").fill_null("")
    values = column.unique(maintain_order=True)
    return Text(column.cast(pl.Enum(values)).to_physical().cast(pl.Int32).to_numpy(), values.to_list())
