"""How runs and models of format 1 read numbers and dates. The results must never change."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from mlpcls.config.schema import ReadOptions
from mlpcls.data.reading import dates
from mlpcls.data.reading.columns import Format
from mlpcls.data.reading.numbers import WELL_FORMED

MILLISECONDS_PER_DAY = 86_400_000
N_EXAMINED_CELLS = 2000  # of a column, to tell its decimal mark
TRAILING_UNIT = r"\d\s?([\p{L}°][\p{L}°/²³23]*)$"
THOUSANDS_MARKS = {"point": r"[, ']", "comma": r"[. ']"}  # by the decimal mark


def read(column: pl.Series, fmt: Format) -> np.ndarray:
    """Return a column's numbers, or its dates and durations in days, with NaN where unreadable."""
    if column.dtype.is_numeric() and fmt.kind == "number":
        return column.cast(pl.Float64).to_numpy()
    if column.dtype == pl.Duration:
        return (column.dt.total_milliseconds() / MILLISECONDS_PER_DAY).to_numpy()
    cells = column.cast(pl.String).fill_null("")
    if fmt.kind == "date":
        return dates.plain_days(cells, fmt.dayfirst)
    return _read_numbers(cells, fmt.decimal, fmt.unit)


def read_times(column: pl.Series, options: ReadOptions, decimal_hint: str | None) -> np.ndarray:
    """Read the column of `dataset.order` as numbers or, if a cell is no number, as dates.

    No model stores this column's format, but it had a number or a date in every row.
    """
    if column.dtype.is_numeric() or column.dtype == pl.Duration:
        return column.to_physical().cast(pl.Float64).to_numpy()
    cells = column.cast(pl.String).fill_null("")
    unit = cells.head(1).str.extract(TRAILING_UNIT)[0] or ""
    for fmt in (Format("number", decimal_hint or "point", unit), Format("date")):
        adapted = adapt({"order": fmt}, {"order": cells}, options, decimal_hint)
        times = read(cells, adapted["order"])
        if not np.isnan(times).any():
            break
    return times


def adapt(
    trained: Mapping[str, Format],
    chunk: Mapping[str, pl.Series],
    options: ReadOptions,
    decimal_hint: str | None,
) -> dict[str, Format]:
    """Return training's formats, with the decimal mark and date order that read the most cells."""
    text_columns = {name: chunk[name] for name in trained if chunk[name].dtype == pl.String}
    marks, file_mark = _decimal_marks(text_columns, trained)

    formats = dict(trained)
    for name, cells in text_columns.items():
        fmt = trained[name]
        if fmt.kind == "number":
            fallback = _fallback_decimal_mark(cells, fmt, decimal_hint)
            mark = options.decimal or marks[name] or file_mark or fallback
            formats[name] = replace(fmt, decimal=mark)
        elif fmt.kind == "date":
            formats[name] = replace(fmt, dayfirst=_is_day_first(cells, fmt, options))
    return formats


def _decimal_marks(
    columns: Mapping[str, pl.Series], trained: Mapping[str, Format]
) -> tuple[dict[str, str | None], str | None]:
    """Return the decimal mark that each column of numbers shows, and the file's if they agree."""
    marks = {
        name: _better_decimal_mark(cells.head(N_EXAMINED_CELLS), trained[name].unit)
        for name, cells in columns.items()
        if trained[name].kind == "number"
    }
    distinct_marks = set(marks.values()) - {None}
    file_mark = distinct_marks.pop() if len(distinct_marks) == 1 else None
    return marks, file_mark


def _better_decimal_mark(cells: pl.Series, unit: str) -> str | None:
    """Return the decimal mark with which more of the cells are numbers, or None in a tie."""
    n_with_point = np.isfinite(_read_numbers(cells, "point", unit)).sum()
    n_with_comma = np.isfinite(_read_numbers(cells, "comma", unit)).sum()
    if n_with_point == n_with_comma:
        return None
    return "point" if n_with_point > n_with_comma else "comma"


def _fallback_decimal_mark(cells: pl.Series, trained: Format, decimal_hint: str | None) -> str:
    """Return the decimal mark to use where no cell of the file tells."""
    # In a sheet or between commas, 1.234 has a decimal point, whatever training's file had.
    if decimal_hint == "point" and not cells.str.contains(",", literal=True).any():
        return "point"
    return trained.decimal


def _is_day_first(cells: pl.Series, trained: Format, options: ReadOptions) -> bool:
    """Return whether more cells are dates with the day first. The user or training breaks a tie."""
    n_day_first = np.isfinite(dates.plain_days(cells, dayfirst=True)).sum()
    n_month_first = np.isfinite(dates.plain_days(cells, dayfirst=False)).sum()
    if n_day_first != n_month_first:
        return bool(n_day_first > n_month_first)
    if options.dayfirst is not None:
        return options.dayfirst
    return trained.dayfirst


def _read_numbers(cells: pl.Series, decimal: str, unit: str) -> np.ndarray:
    """Return the cells as doubles, with NaN for what is no number."""
    plain = cells
    if decimal != "point":
        plain = cells.str.replace_many([".", ","], ["?", "."])
    values = plain.cast(pl.Float64, strict=False).to_numpy(writable=True)
    unread = np.flatnonzero(np.isnan(values) & (cells != "").to_numpy())
    values[unread] = _read_formatted_numbers(cells.gather(unread), decimal, unit)
    return values


def _read_formatted_numbers(cells: pl.Series, decimal: str, unit: str) -> np.ndarray:
    """Read numbers with thousands marks, a currency, a percent sign or a unit, and (12) as -12."""
    text = cells.str.strip_suffix(unit).str.normalize("NFKC")
    text = text.str.replace_many(["−", "–", "’"], ["-", "-", "'"])
    text = text.str.replace(r"^([-+(]?)\s?\p{Sc}\s?|\s?\p{Sc}$", "$1")  # drops a currency sign
    text = text.str.strip_chars()
    text = text.str.replace(r"^\((.+)\)$|^([\d.,]+)-$", "-$1$2")  # (12) and 12- are negative

    divisors = np.where(text.str.ends_with("%").to_numpy(), 100.0, 1.0)
    text = text.str.strip_suffix("%").str.strip_chars()
    plain = text.str.replace_all(THOUSANDS_MARKS[decimal], "").str.replace(",", ".", literal=True)
    values = plain.cast(pl.Float64, strict=False).to_numpy() / divisors
    is_well_formed = text.str.contains(WELL_FORMED[decimal]).to_numpy()
    return np.where(is_well_formed, values, np.nan)
