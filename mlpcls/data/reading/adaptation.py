"""Adapts a trained model's formats to how a new file writes its numbers, dates and durations."""

import collections
import logging
import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from mlpcls.config.schema import ReadOptions
from mlpcls.data.reading import ambiguity, dates, numbers, parsing, units
from mlpcls.data.reading.ambiguity import Evidence
from mlpcls.data.reading.columns import Format
from mlpcls.errors import InputError
from mlpcls.migrations import format_1_cells

FAR_FACTOR = 10  # values that are this many times beyond training's range have another unit
MIN_FIT_OF_NEW_UNIT = 0.5  # the fraction of values that must fit, for a new unit to be ignored

log = logging.getLogger(__name__)


def adapt(
    trained: Mapping[str, Format],
    chunk: Mapping[str, pl.Series],
    options: ReadOptions,
    decimal_hint: str | None,
) -> dict[str, Format]:
    """Return a model's formats, adapted to how this chunk is written.

    `decimal_hint` is the decimal mark that the file's separator implies.
    """
    if not all(fmt.rules.has_current_cell_parser for fmt in trained.values()):
        return format_1_cells.adapt(trained, chunk, options, decimal_hint)
    adapted = dict(trained)
    number_formats = {}
    date_formats = {}
    for name, fmt in trained.items():
        if fmt.kind in ("text", "vector"):
            continue
        if chunk[name].dtype != pl.String:
            adapted[name] = _adapt_typed_column(name, fmt, chunk[name])
        elif fmt.clock:
            adapted[name] = _adapt_durations(name, fmt, chunk[name])
        elif fmt.kind == "number":
            number_formats[name] = fmt
        else:
            date_formats[name] = fmt

    # Numbers, and dates, are adapted together, since one column may show how the others are meant.
    n_rows = max(map(len, chunk.values()), default=0)
    adapted |= _adapt_numbers(number_formats, chunk, n_rows, options, decimal_hint)
    adapted |= _adapt_dates(date_formats, chunk, n_rows, options)
    return adapted


def is_unresolved(cells: pl.Series, fmt: Format) -> bool:
    """Return whether these cells show nothing of how their column is written.

    They are empty, or only digits, so the format must be adapted again on a later chunk.
    """
    if fmt.kind in ("text", "vector") or cells.dtype != pl.String:
        return False
    if not fmt.rules.has_current_cell_parser:
        return False
    telling = r"[^\d-]" if fmt.kind == "number" else r"\d"
    return not cells.str.contains(telling).any()


def _adapt_numbers(
    trained: Mapping[str, Format],
    chunk: Mapping[str, pl.Series],
    n_rows: int,
    options: ReadOptions,
    decimal_hint: str | None,
) -> dict[str, Format]:
    """Adapt the decimal mark and the units of each column of numbers."""
    by_column = {name: ambiguity.decimal_evidence(chunk[name]) for name in trained}
    file_mark = ambiguity.consensus(by_column, n_rows)
    adapted = {}
    for name, evidence in by_column.items():
        mark = options.decimal or evidence.proven
        if mark is None:
            mark = _choose_decimal_mark(name, trained[name], evidence, file_mark, decimal_hint)
        fmt = replace(trained[name], decimal=mark, is_decimal_set=options.decimal is not None)
        adapted[name] = _adapt_units(name, fmt, chunk[name])
    return adapted


def _choose_decimal_mark(
    name: str,
    trained: Format,
    evidence: Evidence[str],
    file_mark: str | None,
    decimal_hint: str | None,
) -> str:
    """Choose the decimal mark of a column whose cells prove none, or raise.

    Training's range decides first, then how the two files are written, then the typical values.
    """
    if not evidence.ambiguous:
        return file_mark or trained.decimal
    cells = pl.Series(evidence.ambiguous)
    readings = {
        mark: numbers.read(cells, replace(trained, decimal=mark)) for mark in ("point", "comma")
    }
    expected = file_mark or _mark_by_separator(trained, decimal_hint)
    mark = ambiguity.only_fit(readings, trained) or expected
    if mark is None:
        mark = ambiguity.best_fit(readings, trained)
        if mark is None or decimal_hint not in (None, mark):
            raise ambiguity.ambiguous_decimal_error(name, evidence)
    if mark != expected:
        _log_reading(name, evidence.ambiguous[0], readings[mark][0])
    return mark


def _mark_by_separator(trained: Format, decimal_hint: str | None) -> str | None:
    """Return the decimal mark that a new file's separator leads us to expect, if any."""
    if trained.had_marks and decimal_hint == trained.decimal_hint:  # written as training's file
        return trained.decimal
    if decimal_hint == "point":
        return "point"
    return None


def _adapt_dates(
    trained: Mapping[str, Format], chunk: Mapping[str, pl.Series], n_rows: int, options: ReadOptions
) -> dict[str, Format]:
    """Adapt the order of day and month in each column of dates."""
    by_column = {name: ambiguity.date_order_evidence(chunk[name]) for name in trained}
    file_order = ambiguity.consensus(by_column, n_rows)
    adapted = {}
    for name, evidence in by_column.items():
        dayfirst = ambiguity.first_known(options.dayfirst, evidence.proven)
        if dayfirst is None:
            dayfirst = _guess_date_order(trained[name], evidence, file_order)
        if dayfirst is None:
            raise ambiguity.ambiguous_date_error(name, evidence)
        adapted[name] = replace(trained[name], dayfirst=dayfirst)
    return adapted


def _guess_date_order(
    trained: Format, evidence: Evidence[bool], file_order: bool | None
) -> bool | None:
    """Return whether the day comes first in a column that proves no order, or None if in doubt."""
    if evidence.is_empty:
        return trained.dayfirst
    if evidence.is_mixed:
        return None
    if file_order is not None:
        return file_order
    # Dates in another style come from another program, which may well have another order.
    if not _styles_agree(trained.date_style, evidence.style):
        return ambiguity.implied_order(evidence)
    is_contradicted = evidence.majority not in (None, trained.dayfirst)
    if is_contradicted and len(evidence.ambiguous) <= ambiguity.MAX_FEW_DATES:
        return None

    # New dates often lie past training's, so its range can cast doubt on an order, but never
    # choose one.
    cells = pl.Series(sorted(set(evidence.ambiguous))[: ambiguity.N_SAMPLED_CELLS])
    readings = {
        order: dates.read(cells, replace(trained, dayfirst=order)) for order in (True, False)
    }
    if ambiguity.only_fit(readings, trained) not in (None, trained.dayfirst):
        return None
    return trained.dayfirst


def _styles_agree(first: str, second: str) -> bool:
    """Return whether two date styles are equal, or have one mark while one's padding is unknown."""
    return first == second or first == second[-1:] or second == first[-1:]


def _adapt_typed_column(name: str, trained: Format, column: pl.Series) -> Format:
    """Adapt to a column that is not text, whose numbers therefore have no unit."""
    if (trained.unit or trained.clock) and column.dtype.is_numeric():
        return _adapt_bare_numbers(name, trained, column.cast(pl.Float64).to_numpy())
    return trained


def _adapt_units(name: str, trained: Format, column: pl.Series) -> Format:
    """Adapt to a percent sign or a unit that was lost or gained since training.

    The ChunkParser refuses the units that remain unreadable.
    """
    cells = ambiguity.sample_cells(column)
    if not trained.unit and not re.search(r"[^-\d.,]", "".join(cells)):
        return trained
    cells_by_unit = collections.defaultdict(list)
    for cell, number in numbers.parse_all(cells):
        cells_by_unit[number.unit].append(cell)

    fmt = trained
    for unit in cells_by_unit:
        if unit != trained.unit and unit not in trained.odd_units:
            fmt = _adapt_to_unit(name, fmt, unit, cells_by_unit)
    return fmt


def _adapt_to_unit(
    name: str, trained: Format, unit: str, cells_by_unit: Mapping[str, list[str]]
) -> Format:
    """Adapt to the cells that have this unit, or "" for none, which is not training's."""
    unconverted = replace(trained, divisors={unit: 1.0})
    values = np.array([numbers.value_of(cell, unconverted) for cell in cells_by_unit[unit]])
    is_majority = len(values) * 2 > sum(map(len, cells_by_unit.values()))

    if {unit, trained.unit} == {"", units.PERCENT}:
        if is_majority or unit not in trained.divisors:
            return _adapt_percentages(name, trained, unit, values)
    elif not unit and is_majority:
        return _adapt_bare_numbers(name, trained, values)
    elif not trained.unit and cells_by_unit.keys() <= {"", unit}:
        # Training's numbers may have been in this unit, without saying so.
        fits = is_majority and trained.fraction_in_range(values) >= MIN_FIT_OF_NEW_UNIT
        if fits or units.is_currency(unit):
            return replace(trained, divisors=trained.divisors | {unit: 1.0})
    return trained


def _adapt_bare_numbers(name: str, trained: Format, values: np.ndarray) -> Format:
    """Adapt to numbers that lack training's unit. Raise if they seem to be in another."""
    if trained.unit == units.PERCENT:
        return _adapt_percentages(name, trained, "", values)
    if not units.is_currency(trained.unit) and _are_far(values, trained):
        unit = trained.unit or "days"
        raise InputError(
            f"column {name!r}: numbers such as {np.nanmax(values):g} have no unit, and don't fit "
            f"as {unit}: training had {_describe_range(trained)}. Write the unit in each cell."
        )
    return trained


def _adapt_percentages(name: str, trained: Format, unit: str, values: np.ndarray) -> Format:
    """Decide whether numbers that lost or gained their percent sign are out of 1 or out of 100."""
    values = values[np.abs(values) > 0]  # zeros and missing values fit either
    if not len(values):
        return trained
    example = values[0]
    divisor = ambiguity.best_fit({1.0: values, 100.0: values / 100}, trained)
    if divisor is None:
        divisor = trained.divisors.get(unit)
    if divisor is None:
        advice = "Write it with a percent sign."
        if unit == units.PERCENT:
            advice = "Write it as training did, without the sign."
        raise InputError(
            f"column {name!r}: {example:g}{unit} could be {example:g} or {example / 100:g}, "
            f"where training had {_describe_range(trained)}. {advice}"
        )
    if divisor != numbers.divisor(unit, trained):
        _log_reading(name, f"{example:g}{unit}", example / divisor)
    return replace(trained, divisors=trained.divisors | {unit: divisor})


def _adapt_durations(name: str, trained: Format, column: pl.Series) -> Format:
    """Adapt to a column of durations, which are written as clocks or as bare numbers."""
    cells = pl.Series([cell for cell in ambiguity.sample_cells(column) if cell], dtype=pl.String)
    as_numbers = cells.cast(pl.Float64, strict=False)
    if len(cells) and not as_numbers.null_count():  # a sheet holds durations as numbers of days
        in_days = replace(trained, kind="number", clock="")
        return _adapt_bare_numbers(name, in_days, as_numbers.to_numpy())
    return _adapt_clock_start(name, trained, cells)


def _adapt_clock_start(name: str, trained: Format, cells: pl.Series) -> Format:
    """Decide whether 12:30 starts with hours or minutes here. Raise if neither fits training."""
    readings = {
        start: parsing.read_values(cells, replace(trained, clock=start))
        for start in ("hours", "minutes")
    }
    is_ambiguous = np.abs(readings["hours"] - readings["minutes"]) > 0
    ambiguous = {start: values[is_ambiguous] for start, values in readings.items()}
    start = ambiguity.only_fit(ambiguous, trained)
    if start is not None and start != trained.clock and _are_far(ambiguous[trained.clock], trained):
        return replace(trained, clock=start)
    if trained.kind == "number" and len(cells) > 1 and _are_far(readings[trained.clock], trained):
        raise InputError(
            f"column {name!r}: durations such as {cells[0]} are far from all of training's. "
            "Write them as hours:minutes:seconds."
        )
    return trained


def _are_far(values: np.ndarray, trained: Format) -> bool:
    """Return whether most values are of another order of magnitude than any in training."""
    magnitudes = np.abs(values[np.abs(values) > 0])
    if not len(magnitudes) or not trained.span:
        return False
    minimum, *_, maximum = trained.span
    median = np.median(magnitudes)
    return bool(median > FAR_FACTOR * max(-minimum, maximum) or median < minimum / FAR_FACTOR)


def _describe_range(trained: Format) -> str:
    """Return training's range in words, for a message."""
    if not trained.span:
        return "no values"
    return f"{trained.span[0]:g} to {trained.span[-1]:g}"


def _log_reading(name: str, cell: str, value: float) -> None:
    """Tell the user that a cell is read in an unexpected way."""
    log.info(
        f"column {name!r}: {cell} is read as {value:g}, which fits the values that training had."
    )
