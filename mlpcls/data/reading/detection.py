"""Detects each column's Format in a table to train on, from a sample of its rows.

A column's kind and range come from training rows only. How the file writes numbers and dates may
come from any row.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from mlpcls.config.schema import ReadOptions
from mlpcls.data.reading import ambiguity, column_kinds, dates, numbers, parsing, units
from mlpcls.data.reading.columns import Format

MAX_REAL_DAYS = 200 * 365  # from 1970; dates beyond are placeholders, such as 9999-12-31
YEAR_QUANTILES = [0.02, 0.98]  # a range of years without its outliers
DEFAULT_YEAR = 2000  # stands in for the years of a column that has none


def detect(
    sample: pl.DataFrame,
    is_training: np.ndarray,
    options: ReadOptions,
    decimal_hint: str | None,
    numeric: Collection[str],
) -> dict[str, Format]:
    """Return the format of each of the sample's columns.

    `decimal_hint` is the decimal mark that the separator implies. Columns in `numeric` are never
    text.
    """
    if not sample.width:
        return {}
    training = sample.filter(is_training)
    formats = {
        column.name: column_kinds.detect_kind(column, column.name in numeric) for column in training
    }
    written_numbers = _written_as_text(formats, sample, "number")
    written_dates = _written_as_text(formats, sample, "date")
    formats |= _with_decimal_marks(written_numbers, sample, options, decimal_hint)
    formats |= _with_date_orders(written_dates, sample, options)

    for name, fmt in formats.items():
        if name in written_numbers:
            fmt = _with_units(fmt, sample[name])
        elif name in written_dates:
            fmt = _with_century(fmt, training[name])
        if fmt.kind in ("number", "date"):
            fmt = replace(fmt, is_declared=name in numeric)
            formats[name] = fmt.with_span(parsing.read_values(training[name], fmt))
    return formats


def read_numbers(column: pl.Series, options: ReadOptions, decimal_hint: str | None) -> np.ndarray:
    """Read a column that is no feature as numbers or dates, detecting its format on all rows."""
    all_rows = np.ones(len(column), bool)
    formats = detect(column.to_frame(), all_rows, options, decimal_hint, [column.name])
    return parsing.read_values(column, formats[column.name])


def _written_as_text(
    formats: Mapping[str, Format], sample: pl.DataFrame, kind: str
) -> dict[str, Format]:
    """Return the formats of this kind whose cells are strings, except durations and times."""
    schema = sample.schema
    return {
        name: fmt
        for name, fmt in formats.items()
        if fmt.kind == kind and not fmt.clock and schema[name] == pl.String
    }


def _with_decimal_marks(
    formats: Mapping[str, Format],
    sample: pl.DataFrame,
    options: ReadOptions,
    decimal_hint: str | None,
) -> dict[str, Format]:
    """Give each format a decimal mark: the user's, its column's, the file's or the separator's."""
    by_column = {name: ambiguity.decimal_evidence(sample[name]) for name in formats}
    file_mark = ambiguity.consensus(by_column, len(sample))
    with_marks = {}
    for name, evidence in by_column.items():
        mark = options.decimal or evidence.proven or file_mark
        if mark is None and evidence.ambiguous:
            mark = ambiguity.implied_decimal(sample[name], evidence, decimal_hint)
            if mark is None:
                raise ambiguity.ambiguous_decimal_error(name, evidence)
        with_marks[name] = replace(
            formats[name],
            decimal=mark or decimal_hint or "point",
            is_decimal_set=options.decimal is not None,
            had_marks=not evidence.is_empty,
            decimal_hint=decimal_hint,
        )
    return with_marks


def _with_date_orders(
    formats: Mapping[str, Format], sample: pl.DataFrame, options: ReadOptions
) -> dict[str, Format]:
    """Give each format a date order: the user's, its column's, the file's or its style's."""
    by_column = {name: ambiguity.date_order_evidence(sample[name]) for name in formats}
    file_order = ambiguity.consensus(by_column, len(sample))
    with_orders = {}
    for name, evidence in by_column.items():
        dayfirst = ambiguity.first_known(options.dayfirst, evidence.proven)
        if dayfirst is None and not evidence.is_mixed:
            dayfirst = ambiguity.first_known(file_order, ambiguity.implied_order(evidence))
        if dayfirst is None:
            raise ambiguity.ambiguous_date_error(name, evidence)
        style = "" if evidence.is_empty else evidence.style
        with_orders[name] = replace(formats[name], dayfirst=dayfirst, date_style=style)
    return with_orders


def _with_century(fmt: Format, column: pl.Series) -> Format:
    """Choose the hundred years in which two-digit years fall, here or in a later file.

    They surround the column's four-digit years, unless those are only a few.
    """
    cells = pl.Series(column.name, ambiguity.sample_cells(column), dtype=pl.String)
    without_zones, _ = dates.split_zones(cells)
    short_years = dates.two_digit_years(without_zones)
    days = dates.read(cells.filter(short_years.is_null()), fmt)
    full_years = 1970 + days[np.abs(days) < MAX_REAL_DAYS] // units.DAYS_PER_YEAR
    if len(full_years) * 2 <= short_years.count():
        return replace(fmt, first_year=dates.first_year_for(short_years.drop_nulls().to_numpy()))

    earliest = latest = DEFAULT_YEAR
    if len(full_years):
        earliest, latest = np.quantile(full_years, YEAR_QUANTILES, method="nearest")
    n_spare = max(99 - (latest - earliest), 0)
    last_year = latest + n_spare * 3 // 4  # new data is usually later
    return replace(fmt, first_year=int(last_year - 99))


def _with_units(fmt: Format, column: pl.Series) -> Format:
    """Complete a format for a unit or a percent sign that only some of the cells have."""
    if not column.str.contains("[^-0-9.,]").any():
        return fmt
    if not fmt.unit:
        # The one $ or kg among bare numbers may lie outside the rows that showed the column's kind.
        is_formatted = column.cast(pl.Float64, strict=False).is_null() & (column != "")
        unit = column_kinds.usual_unit(ambiguity.sample_cells(column.filter(is_formatted)))
        if units.is_known_unit(unit):
            return replace(fmt, unit=unit)
    if fmt.unit in ("", units.PERCENT):
        return _with_percent_scale(fmt, column)
    return fmt


def _with_percent_scale(fmt: Format, column: pl.Series) -> Format:
    """Where only some cells have a percent sign, put the minority on the scale of the majority."""
    has_sign = column.str.contains_any(["%", "％"])
    if not has_sign.any():
        return fmt
    if fmt.unit == units.PERCENT:
        is_majority = has_sign
        minority_unit = ""
    else:
        is_majority = ~has_sign
        minority_unit = units.PERCENT
    unconverted = replace(fmt, divisors={minority_unit: 1.0})
    minority = numbers.read(column.filter(~is_majority), unconverted)
    minority = minority[np.abs(minority) > 0]  # zeros and missing values fit either scale
    if not len(minority):
        return fmt

    majority_format = fmt.with_span(numbers.read(column.filter(is_majority), fmt))
    divisor = ambiguity.best_fit({1.0: minority, 100.0: minority / 100}, majority_format)
    if divisor is None:
        is_out_of_100 = minority_unit == units.PERCENT or np.median(np.abs(minority)) > 1
        divisor = 100.0 if is_out_of_100 else 1.0
    return replace(fmt, divisors={minority_unit: divisor})
