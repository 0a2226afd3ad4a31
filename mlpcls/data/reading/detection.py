"""Each column's Format in a table to train on, detected on a sample of its rows.

A column's kind and range come from training rows only. How the file writes numbers and dates may come from any row.
"""

import collections
import math
import re
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from mlpcls import limits
from mlpcls.config.schema import ReadOptions
from mlpcls.data.reading import ambiguity, dates, numbers, parsing, vectors
from mlpcls.data.reading.columns import Format
from mlpcls.data.reading.spelling import NUMERIC_MISSING_WORDS, is_missing
from mlpcls.data.reading.table import Table
from mlpcls.errors import InputError
from mlpcls.messages import brief

SAMPLE_CELLS = 2_000_000
KEPT_SAMPLES = 6  # a table of up to so many samples stays in memory, and is not read again
READABLE_SHARE = 0.9  # of the cells that aren't missing
FEW_VALUES = 10
RECENT_DATE = re.compile(r"(19|20)\d{6}")
TEXT = Format("text")
NUMBER = Format("number")
DATE = Format("date")


@dataclass(frozen=True)
class TableSample:
    sample: pl.DataFrame  # a uniform random sample of rows
    sample_rows: np.ndarray
    keys: pl.DataFrame  # all the rows of the columns that decide the splits
    chunks: list[pl.DataFrame]  # empty unless the table is small enough to keep


def sample_table(table: Table, key_names: Collection[str | None]) -> TableSample:
    """A first pass in bounded memory, by reservoir sampling: the rows with the lowest random numbers are kept."""
    most = max(1000, SAMPLE_CELLS // len(table.names))
    rng = np.random.default_rng(0)
    kept, keys = [], []
    whole: list[pl.DataFrame] = []
    rows, draws = np.empty(0, np.int64), np.empty(0)
    n_rows = 0
    for chunk in table.chunks:
        keys.append(pl.DataFrame([chunk[name] for name in table.names if name in key_names]))
        kept.append(chunk)
        rows = np.append(rows, n_rows + np.arange(len(chunk)))
        draws = np.append(draws, rng.random(len(chunk)))
        n_rows += len(chunk)
        whole = [*whole, chunk] if n_rows <= KEPT_SAMPLES * most else []
        limits.require_at_most(n_rows, limits.ROWS, f"{table.origin}: rows to train on")
        limits.require_memory(n_rows * len(table.names) * 20, f"{table.origin}: the table")
        if len(rows) > most:
            stays = draws < np.partition(draws, most)[most]
            parts = np.split(stays, np.cumsum([len(each) for each in kept[:-1]]))
            kept = [each.filter(part) for each, part in zip(kept, parts, strict=True)]
            rows, draws = rows[stays], draws[stays]
    if not n_rows:
        raise InputError(f"{table.origin}: there are no rows under the header.")
    return TableSample(_concatenate_chunks(kept), rows, _concatenate_chunks(keys), whole)


def _concatenate_chunks(chunks: list[pl.DataFrame]) -> pl.DataFrame:
    """In JSON, a column may have numbers in one chunk and text in the next."""
    if len({tuple(chunk.dtypes) for chunk in chunks}) > 1:
        mixed = {
            name
            for name in chunks[0].columns
            if any(chunk[name].dtype == pl.String for chunk in chunks)
        }
        chunks = [
            pl.DataFrame([parsing.as_cells(each) if each.name in mixed else each for each in chunk])
            for chunk in chunks
        ]
    return pl.concat(chunks, how="vertical_relaxed")


def detect(
    sample: pl.DataFrame,
    is_training: np.ndarray,
    options: ReadOptions,
    hint: str | None,
    numeric: Collection[str],
) -> dict[str, Format]:
    """`hint` is the decimal mark that the separator implies. Columns in `numeric` are never text."""
    if not sample.width:
        return {}
    training = sample.filter(is_training)
    found = {column.name: _kind(column, column.name in numeric) for column in training}
    is_text = {name for name, dtype in sample.schema.items() if dtype == pl.String}
    from_text = {
        name: fmt
        for name, fmt in found.items()
        if fmt != TEXT and not fmt.clock and name in is_text
    }
    numbers_as_text = {name: fmt for name, fmt in from_text.items() if fmt.kind == "number"}
    found |= _with_decimal_marks(numbers_as_text, sample, options, hint)
    found |= _with_date_orders(
        {name: fmt for name, fmt in from_text.items() if fmt.kind == "date"}, sample, options
    )
    for name, fmt in found.items():
        if name in from_text:
            fmt = (
                _with_century(fmt, training[name])
                if fmt.kind == "date"
                else _with_units(fmt, sample[name])
            )
        if fmt.kind in ("number", "date"):
            fmt = replace(fmt, is_declared=name in numeric)
            found[name] = fmt.with_span(parsing.read_values(training[name], fmt))
    return found


def _kind(column: pl.Series, is_declared: bool) -> Format:
    if (vector := vectors.detect(column)) or column.dtype.is_nested():
        return vector or TEXT
    if not is_declared and _are_dates_in_digits(column):
        return DATE
    if column.dtype != pl.String:
        return _typed_kind(column, is_declared)
    cells = ambiguity.sample_cells(column.filter(column != ""))
    filled = [cell for cell in cells if cell.lower() not in NUMERIC_MISSING_WORDS]
    if not filled:  # a column of only "None" and "-" is not one of numbers
        return NUMBER if is_declared or all(map(is_missing, cells)) else TEXT
    if not is_declared and _are_codes(filled):
        return TEXT
    if not pl.Series(filled).cast(pl.Float64, strict=False).null_count():
        return NUMBER
    fmt = _as_durations(filled) or _as_numbers(filled) or _as_dates(column.name, filled)
    if fmt is None and is_declared:
        return replace(NUMBER, unit=_usual_unit(filled))
    if fmt is None:
        _refuse_mixed_currencies(column.name, set(filled))
    return fmt or TEXT


def _refuse_mixed_currencies(name: str, cells: set[str]) -> None:
    parsed = {cell: each for cell in sorted(cells) if (each := numbers.parse(cell))}
    examples = {
        each.unit: cell
        for cell, each in parsed.items()
        if re.fullmatch(numbers.CURRENCY, each.unit)
    }
    if len(examples) > 1 and len(parsed) > max(FEW_VALUES, READABLE_SHARE * len(cells)):
        found = f"column {name!r} has more than one currency, as in {brief(examples.values())}"
        raise InputError(f"{found}. Convert them to one, or list the column in dataset.drop.")


def _typed_kind(column: pl.Series, is_declared: bool) -> Format:
    if isinstance(column.dtype, pl.Datetime) and column.dtype.time_zone:
        offsets = (
            column.dt.base_utc_offset() + column.dt.dst_offset()
        ).dt.total_minutes().to_numpy() / 60
        return _with_zones(DATE, offsets)
    if column.dtype in (pl.Date, pl.Datetime):
        return DATE
    if column.dtype == pl.Time:
        return replace(DATE, clock="hours")
    if column.dtype == pl.Duration:
        return replace(NUMBER, clock="minutes")
    return TEXT if column.dtype == pl.Boolean and not is_declared else NUMBER


def _are_dates_in_digits(column: pl.Series) -> bool:
    """Whether every value is a date such as 20210104, and some are recent. 0 and 99999999 mean missing."""
    if not any(RECENT_DATE.match(str(cell)) for cell in column.gather_every(len(column) // 50 + 1)):
        return False
    cells = parsing.as_cells(column).str.to_lowercase()
    cells = cells.filter(
        ~cells.is_in(NUMERIC_MISSING_WORDS) & ~cells.str.contains(r"^(0+|9{8})(\.0)?$")
    )
    return bool(
        cells.str.contains(dates.IN_DIGITS).all() and np.isfinite(dates.read(cells, DATE)).all()
    )


def _are_codes(cells: list[str]) -> bool:
    """Digits with leading zeros: of one length, as postal codes are, or with zeros too often to be typing errors."""
    digits = [cell for cell in cells if cell.isdigit()]
    n_padded = sum(cell[0] == "0" and len(cell) > 1 for cell in digits)
    if n_padded < 2 or len(digits) < READABLE_SHARE * len(cells):
        return False
    n_of_one_length = max(collections.Counter(map(len, digits)).values())
    return n_of_one_length >= READABLE_SHARE * len(digits) or n_padded >= len(digits) / 5


def _is_mostly_read(values: np.ndarray) -> bool:
    return bool(np.isfinite(values).mean() >= READABLE_SHARE)


def _as_durations(cells: list[str]) -> Format | None:
    if sum(bool(dates.DURATION_LIKE.match(cell)) for cell in cells) < min(2, len(cells)):
        return None
    fmt = replace(NUMBER, clock=ambiguity.clock_start(cells))
    values = dates.read_durations(pl.Series(cells), fmt)
    if not _is_mostly_read(values):
        return None
    is_time_of_day = (
        fmt.clock == "hours" and np.nanmax(values) < 1 and all(cell[-1].isdigit() for cell in cells)
    )
    return replace(fmt, kind="date") if is_time_of_day else fmt


def _usual_unit(cells: list[str]) -> str:
    """A unit that nearly all cells have, or the most frequent of those that we know."""
    counts = collections.Counter(each.unit for cell in cells if (each := numbers.parse(cell)))
    if counts[numbers.PERCENT] * 2 > counts.total():
        return numbers.PERCENT
    for unit, n in counts.most_common():
        if n >= READABLE_SHARE * len(cells) or numbers.is_known_unit(unit):
            return unit
    return ""


def _as_numbers(cells: list[str]) -> Format | None:
    counts = collections.Counter(cells)
    parsed = {cell: each for cell in counts if (each := numbers.parse(cell))}
    if not parsed:
        return None
    unit = _usual_unit(cells)
    readable = {
        cell
        for cell, each in parsed.items()
        if not math.isnan(numbers.unit_divisor(each.unit, unit))
    }
    n_unparsed = len(cells) - sum(counts[cell] for cell in readable)
    if n_unparsed > (1 - READABLE_SHARE) * len(cells) + 1e-9 and not (
        n_unparsed == 1 and len(cells) > 4
    ):
        return None
    # Among few numbers, a word that recurs is a category like them: 2, 3, 4, 5more.
    exact = {cell for cell in readable if not parsed[cell].is_bound}
    is_category = len(exact) <= FEW_VALUES and any(
        counts[cell] > 1 for cell in counts.keys() - exact
    )
    return None if is_category else replace(NUMBER, unit=unit)


def _as_dates(name: str, cells: list[str]) -> Format | None:
    if (
        sum(len(cell) <= numbers.MAX_LENGTH and bool(dates.DATE_LIKE.match(cell)) for cell in cells)
        <= len(cells) / 2
    ):
        return None
    if re.match(r"\d\d?:\d\d ?- ?\d", cells[0]):  # 09:00-10:00 is a slot, and has no zone
        return None
    column = pl.Series(name, cells)
    by_day, by_month = (
        dates.read(column, replace(DATE, dayfirst=order)) for order in (True, False)
    )
    if not _is_mostly_read(np.fmin(by_day, by_month)):
        return None
    return _with_zones(DATE, dates.split_zones(column)[1])


def _with_zones(fmt: Format, offsets: np.ndarray) -> Format:
    hours, counts = np.unique(offsets[np.isfinite(offsets)], return_counts=True)
    return (
        replace(fmt, has_zones=True, zone_hours=float(hours[counts.argmax()]))
        if len(hours)
        else fmt
    )


def _with_decimal_marks(
    found: dict[str, Format], sample: pl.DataFrame, options: ReadOptions, hint: str | None
) -> dict[str, Format]:
    """The user's mark, or else the column's own, the other columns', and last the separator's."""
    by_column = {name: ambiguity.decimal_evidence(sample[name]) for name in found}
    usual = ambiguity.consensus(by_column, len(sample))
    marked = {}
    for name, evidence in by_column.items():
        mark = options.decimal or evidence.proven or usual
        if mark is None and evidence.ambiguous:
            mark = ambiguity.implied_decimal(sample[name], evidence, hint)
            if mark is None:
                raise ambiguity.ambiguous_decimal_error(name, evidence)
        marked[name] = replace(
            found[name],
            decimal=mark or hint or "point",
            is_decimal_set=options.decimal is not None,
            had_marks=bool(evidence.counts or evidence.ambiguous),
            decimal_hint=hint,
        )
    return marked


def _with_date_orders(
    found: dict[str, Format], sample: pl.DataFrame, options: ReadOptions
) -> dict[str, Format]:
    """The user's order, or else the column's own, the other columns', and last what is usual for its style."""
    by_column = {name: ambiguity.date_order_evidence(sample[name]) for name in found}
    usual = ambiguity.consensus(by_column, len(sample))
    ordered = {}
    for name, evidence in by_column.items():
        is_mixed = bool(evidence.counts) and evidence.majority is None
        implied = (
            None if is_mixed else ambiguity.first_known(usual, ambiguity.implied_order(evidence))
        )
        dayfirst = ambiguity.first_known(options.dayfirst, evidence.proven, implied)
        if dayfirst is None:
            raise ambiguity.ambiguous_date_error(name, evidence)
        style = evidence.style if evidence.counts or evidence.ambiguous else ""
        ordered[name] = replace(found[name], dayfirst=dayfirst, date_style=style)
    return ordered


def _with_century(fmt: Format, column: pl.Series) -> Format:
    """Two-digit years, here or in a later file, fall among the four-digit years, unless those are only a few."""
    cells = pl.Series(column.name, ambiguity.sample_cells(column), dtype=pl.String)
    short = dates.two_digit_years(dates.split_zones(cells)[0])
    days = dates.read(cells.filter(short.is_null()), fmt)
    years = (
        1970 + days[np.abs(days) < 365 * 200] // 365.25
    )  # without placeholders, such as 9999-12-31
    if len(years) * 2 <= short.count():
        return replace(fmt, first_year=dates.first_year_for(short.drop_nulls().to_numpy()))
    low, high = np.quantile(years, [0.02, 0.98], method="nearest") if len(years) else (2000, 2000)
    room = max(99 - (high - low), 0)
    return replace(fmt, first_year=int(high + room * 3 // 4 - 99))


def _with_units(fmt: Format, column: pl.Series) -> Format:
    """Where only some cells have a percent sign, the fewer are put on the scale of the others: out of 1, or of 100."""
    if not column.str.contains("[^-0-9.,]").any():
        return fmt
    if (
        not fmt.unit
    ):  # the one $ or kg among bare numbers may be outside the rows that showed the column's kind
        formatted = column.filter(column.cast(pl.Float64, strict=False).is_null() & (column != ""))
        if numbers.is_known_unit(unit := _usual_unit(ambiguity.sample_cells(formatted))):
            return replace(fmt, unit=unit)
    has_sign = column.str.contains_any(["%", "％"])
    if fmt.unit not in ("", numbers.PERCENT) or not has_sign.any():
        return fmt
    is_usual, odd_unit = (has_sign, "") if fmt.unit else (~has_sign, numbers.PERCENT)
    remaining = numbers.read(column.filter(~is_usual), replace(fmt, divisors={odd_unit: 1.0}))
    remaining = remaining[np.abs(remaining) > 0]
    if not len(remaining):
        return fmt
    usual = fmt.with_span(numbers.read(column.filter(is_usual), fmt))
    divisor = ambiguity.best_fit({1.0: remaining, 100.0: remaining / 100}, usual)
    if divisor is None:
        divisor = 100.0 if odd_unit or np.median(np.abs(remaining)) > 1 else 1.0
    return replace(fmt, divisors={odd_unit: divisor})
