"""How runs and models of format 1 read numbers and dates. They must keep their results, so this never changes."""

import csv
import dataclasses
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from mlpcls.config.schema import ReadOptions
from mlpcls.data.reading import dates
from mlpcls.data.reading.columns import Format
from mlpcls.data.reading.numbers import WELL_FORMED


def read(column: pl.Series, fmt: Format) -> np.ndarray:
    if column.dtype.is_numeric() and fmt.kind == "number":
        return column.cast(pl.Float64).to_numpy()
    if column.dtype == pl.Duration:
        return (column.dt.total_milliseconds() / 86_400_000).to_numpy()
    cells = column.cast(pl.String).fill_null("")
    if fmt.kind == "date":
        return dates.plain_days(cells, fmt.dayfirst)
    return _numbers(cells, fmt.decimal, fmt.unit)


def read_times(column: pl.Series, options: ReadOptions, hint: str | None) -> np.ndarray:
    """The column of `dataset.order`, whose format no model stores. It had a number or a date in every row."""
    if column.dtype.is_numeric() or column.dtype == pl.Duration:
        return column.to_physical().cast(pl.Float64).to_numpy()
    cells = column.cast(pl.String).fill_null("")
    unit = cells.head(1).str.extract(r"\d\s?([\p{L}°][\p{L}°/²³23]*)$")[0] or ""
    for fmt in (Format("number", hint or "point", unit), Format("date")):
        times = read(cells, adapt({"": fmt}, {"": cells}, options, hint)[""])
        if not np.isnan(times).any():
            break
    return times


def adapt(
    trained: Mapping[str, Format],
    chunk: Mapping[str, pl.Series],
    options: ReadOptions,
    hint: str | None,
) -> dict[str, Format]:
    """Training's formats, but with this file's decimal mark and date order where more cells can be read so."""
    texts = {name: chunk[name] for name in trained if chunk[name].dtype == pl.String}
    marks = {
        name: _proven_decimal(cells.head(2000), trained[name].unit)
        for name, cells in texts.items()
        if trained[name].kind == "number"
    }
    proven = set(marks.values()) - {None}
    usual = proven.pop() if len(proven) == 1 else None
    formats = dict(trained)
    for name, cells in texts.items():
        fmt = trained[name]
        if name in marks:
            # In a sheet or between commas, 1.234 has a decimal point even if training's file had decimal commas.
            implied = (
                "point"
                if hint == "point" and not cells.str.contains(",", literal=True).any()
                else None
            )
            decimal = options.decimal or marks[name] or usual or implied or fmt.decimal
            formats[name] = dataclasses.replace(fmt, decimal=decimal)
        elif fmt.kind == "date":
            by_day, by_month = (
                np.isfinite(dates.plain_days(cells, dayfirst)).sum() for dayfirst in (True, False)
            )
            fallback = fmt.dayfirst if options.dayfirst is None else options.dayfirst
            dayfirst = fallback if by_day == by_month else bool(by_day > by_month)
            formats[name] = dataclasses.replace(fmt, dayfirst=dayfirst)
    return formats


def _proven_decimal(cells: pl.Series, unit: str) -> str | None:
    point, comma = (np.isfinite(_numbers(cells, mark, unit)).sum() for mark in ("point", "comma"))
    if point == comma:
        return None
    return "point" if point > comma else "comma"


def _numbers(cells: pl.Series, decimal: str, unit: str) -> np.ndarray:
    plain = cells if decimal == "point" else cells.str.replace_many([".", ","], ["?", "."])
    values = plain.cast(pl.Float64, strict=False).to_numpy(writable=True)
    remaining = np.flatnonzero(np.isnan(values) & (cells != "").to_numpy())
    values[remaining] = _formatted_numbers(cells.gather(remaining), decimal, unit)
    return values


def _formatted_numbers(cells: pl.Series, decimal: str, unit: str) -> np.ndarray:
    """Thousands marks, currency signs, percentages, units, and the accountant's (12) and 12-."""
    text = (
        cells.str.strip_suffix(unit)
        .str.normalize("NFKC")
        .str.replace_many(["−", "–", "’"], ["-", "-", "'"])
    )
    text = text.str.replace(r"^([-+(]?)\s?\p{Sc}\s?|\s?\p{Sc}$", "$1").str.strip_chars()
    text = text.str.replace(r"^\((.+)\)$|^([\d.,]+)-$", "-$1$2")
    scale = np.where(text.str.ends_with("%").to_numpy(), 100.0, 1.0)
    text = text.str.strip_suffix("%").str.strip_chars()
    bare = text.str.replace_all(r"[, ']" if decimal == "point" else r"[. ']", "").str.replace(
        ",", ".", literal=True
    )
    values = bare.cast(pl.Float64, strict=False).to_numpy() / scale
    return np.where(text.str.contains(WELL_FORMED[decimal]).to_numpy(), values, np.nan)


def arff_row(text: str) -> list[str]:
    """Version 2 of the reader took ARFF's rows for CSV."""
    quote = re.search(r"""(?:^|,)\s*(['"])""", text)
    dialect: Any = {
        "quotechar": quote[1] if quote else '"',
        "escapechar": "\\",
        "skipinitialspace": True,
    }
    row = next(csv.reader([text.strip()], delimiter="," if "," in text else "\t", **dialect))
    return ["" if cell.strip() == "?" else cell for cell in row]
