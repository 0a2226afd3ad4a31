"""Adapts a model's column formats to a new table that writes its values differently, or stops if that is ambiguous."""

import collections
import dataclasses
import logging
import re
from collections.abc import Mapping

import numpy as np
import polars as pl

from mlpcls.config.schema import ReadOptions
from mlpcls.data.reading import ambiguity, dates, format_1, numbers, parsing
from mlpcls.data.reading.ambiguity import Evidence
from mlpcls.data.reading.columns import Format
from mlpcls.errors import InputError

FAR = 10  # a value is far if it is this many times training's maximum, or its minimum divided by this

log = logging.getLogger(__name__)


def adapt(
    trained: Mapping[str, Format], chunk: Mapping[str, pl.Series], options: ReadOptions, hint: str | None
) -> dict[str, Format]:
    """The formats in which this chunk is written. `hint` is the decimal mark that the separator implies."""
    if any(fmt.version == 1 for fmt in trained.values()):
        return format_1.adapt(trained, chunk, options, hint)
    adapted = dict(trained)
    marks, orders = {}, {}
    for name, fmt in trained.items():
        if fmt.kind == "text":
            continue
        column = chunk[name]
        if column.dtype != pl.String:
            if (fmt.unit or fmt.clock) and column.dtype.is_numeric():
                adapted[name] = _adapt_bare_numbers(name, fmt, column.cast(pl.Float64).to_numpy())
        elif fmt.clock:
            adapted[name] = _adapt_durations(name, fmt, column)
        elif fmt.kind == "number":
            marks[name] = ambiguity.decimal_evidence(column)
        else:
            orders[name] = ambiguity.date_order_evidence(column)

    n_rows = max(map(len, chunk.values()), default=0)
    usual_mark = ambiguity.consensus(marks, n_rows)
    for name, evidence in marks.items():
        fmt = trained[name]
        mark = options.decimal or evidence.proven or _decimal_that_fits(name, fmt, evidence, usual_mark, hint)
        fmt = dataclasses.replace(fmt, decimal=mark, is_decimal_set=options.decimal is not None)
        adapted[name] = _adapt_units(name, fmt, chunk[name])
    usual_order = ambiguity.consensus({name: evidence for name, (evidence, _) in orders.items()}, n_rows)
    for name, (order_evidence, style) in orders.items():
        dayfirst = ambiguity.first_known(options.dayfirst, order_evidence.proven)
        if dayfirst is None:
            dayfirst = _order_that_fits(name, trained[name], order_evidence, style, usual_order)
        adapted[name] = dataclasses.replace(trained[name], dayfirst=dayfirst)
    return adapted


def unresolved(adapted: Mapping[str, Format], chunk: Mapping[str, pl.Series]) -> dict[str, Format]:
    """The columns whose format only a later chunk can show: they were empty in this one, or had only digits."""

    def shows_nothing(cells: pl.Series, fmt: Format) -> bool:
        if fmt.kind == "text" or fmt.version == 1 or cells.dtype != pl.String:
            return False
        return not cells.str.contains(r"[^\d-]" if fmt.kind == "number" else r"\d").any()

    return {name: fmt for name, fmt in adapted.items() if shows_nothing(chunk[name], fmt)}


def _decimal_that_fits(name: str, trained: Format, evidence: Evidence[str], usual: str | None, hint: str | None) -> str:
    """By training's range, then by how this file and training's were written, and last by training's usual values."""
    if not evidence.ambiguous:
        return usual or trained.decimal
    readings = {
        mark: np.array(
            [numbers.value_of(cell, dataclasses.replace(trained, decimal=mark)) for cell in evidence.ambiguous]
        )
        for mark in ("point", "comma")
    }
    expected = usual
    if expected is None and trained.had_marks and hint == trained.decimal_hint:
        expected = trained.decimal
    if expected is None and hint == "point":
        expected = "point"
    mark = ambiguity.only_fit(readings, trained) or expected
    if mark is None:
        mark = ambiguity.best_fit(readings, trained)
        if mark is None or hint not in (None, mark):
            raise ambiguity.ambiguous_decimal_error(name, evidence)
    if mark != expected:
        _log_reading(name, evidence.ambiguous[0], readings[mark][0])
    return mark


def _order_that_fits(name: str, trained: Format, evidence: Evidence[bool], style: str, usual: bool | None) -> bool:
    """New dates often lie past training's, so its range can cast doubt on an order, but never choose one."""
    if not evidence.counts and not evidence.ambiguous:
        return trained.dayfirst
    if evidence.counts and evidence.majority is None:
        raise ambiguity.ambiguous_date_error(name, evidence)
    if usual is not None:
        return usual
    if not ambiguity.is_same_style(style, trained.date_style):
        dayfirst = ambiguity.implied_order(evidence, style)
        if dayfirst is None:
            raise ambiguity.ambiguous_date_error(name, evidence)
        return dayfirst
    is_contradicted = evidence.majority not in (None, trained.dayfirst) and len(evidence.ambiguous) <= 4
    cells = pl.Series(sorted(set(evidence.ambiguous))[: ambiguity.N_SAMPLED])
    readings = {order: dates.read(cells, dataclasses.replace(trained, dayfirst=order)) for order in (True, False)}
    if is_contradicted or ambiguity.only_fit(readings, trained) not in (None, trained.dayfirst):
        raise ambiguity.ambiguous_date_error(name, evidence)
    return trained.dayfirst


def _adapt_units(name: str, trained: Format, column: pl.Series) -> Format:
    """A percent sign or a unit that was lost or gained. The Parser refuses units that remain unreadable."""
    cells = ambiguity.sample_cells(column)
    if not trained.unit and not re.search(r"[^-\d.,]", "".join(cells)):
        return trained
    by_unit = collections.defaultdict(list)
    for cell in cells:
        if parsed := numbers.parse(cell):
            by_unit[parsed.unit].append(cell)
    n_numbers = sum(map(len, by_unit.values()))
    fmt = trained
    for unit, unit_cells in by_unit.items():
        if unit == trained.unit or unit in trained.odd_units:
            continue
        as_written = dataclasses.replace(trained, divisors={unit: 1.0})
        values = np.array([numbers.value_of(cell, as_written) for cell in unit_cells])
        is_usual = len(unit_cells) * 2 > n_numbers
        if {unit, trained.unit} == {"", numbers.PERCENT}:
            if is_usual or unit not in trained.divisors:
                fmt = _adapt_percentages(name, fmt, unit, values)
        elif not unit and is_usual:
            fmt = _adapt_bare_numbers(name, fmt, values)
        elif not trained.unit and by_unit.keys() <= {"", unit}:  # training may have had it, without saying so
            fits = is_usual and trained.span and ambiguity.fraction_in_range(values, trained) >= 0.5
            if fits or numbers.is_currency(unit):
                fmt = dataclasses.replace(fmt, divisors=fmt.divisors | {unit: 1.0})
    return fmt


def _adapt_bare_numbers(name: str, trained: Format, values: np.ndarray) -> Format:
    if trained.unit == numbers.PERCENT:
        return _adapt_percentages(name, trained, "", values)
    if not numbers.is_currency(trained.unit) and _is_far(values, trained):
        unit = trained.unit or "days"
        raise InputError(
            f"column {name!r}: numbers such as {_example(values):g} have no unit, and don't fit as {unit}: "
            f"training had {_range(trained)}. Write the unit in each cell."
        )
    return trained


def _adapt_percentages(name: str, trained: Format, unit: str, values: np.ndarray) -> Format:
    """Whether numbers that lost or gained their percent sign are out of 1 or out of 100."""
    values = values[np.abs(values) > 0]
    if not len(values):
        return trained
    divisor = ambiguity.best_fit({1.0: values, 100.0: values / 100}, trained) or trained.divisors.get(unit)
    if divisor is None:
        advice = "Write it as training did, without the sign." if unit else "Write it with a percent sign."
        raise InputError(
            f"column {name!r}: {values[0]:g}{unit} could be {values[0]:g} or {values[0] / 100:g}, "
            f"where training had {_range(trained)}. {advice}"
        )
    if divisor != numbers.divisor(unit, trained):
        _log_reading(name, f"{values[0]:g}{unit}", values[0] / divisor)
    return dataclasses.replace(trained, divisors=trained.divisors | {unit: divisor})


def _adapt_durations(name: str, trained: Format, column: pl.Series) -> Format:
    cells = pl.Series([cell for cell in ambiguity.sample_cells(column) if cell], dtype=pl.String)
    if len(cells) and not cells.cast(pl.Float64, strict=False).null_count():  # a sheet holds durations as days
        as_days = dataclasses.replace(trained, kind="number", clock="")
        return _adapt_bare_numbers(name, as_days, cells.cast(pl.Float64).to_numpy())
    readings = {
        start: parsing.read_values(cells, dataclasses.replace(trained, clock=start)) for start in ("hours", "minutes")
    }
    differs = np.abs(readings["hours"] - readings["minutes"]) > 0
    if differs.any():
        start = ambiguity.only_fit({start: values[differs] for start, values in readings.items()}, trained)
        if start not in (None, trained.clock) and _is_far(readings[trained.clock][differs], trained):
            return dataclasses.replace(trained, clock=start)
    if _is_far(readings[trained.clock], trained) and trained.kind == "number" and len(cells) > 1:
        raise InputError(
            f"column {name!r}: durations such as {cells[0]} are far from all of training's. "
            "Write them as hours:minutes:seconds."
        )
    return trained


def _is_far(values: np.ndarray, trained: Format) -> bool:
    """Whether most values are of another order of magnitude than any in training."""
    sizes = np.abs(values[np.abs(values) > 0])
    if not len(sizes) or not trained.span:
        return False
    least, *_, greatest = trained.span
    usual = np.median(sizes)
    return bool(usual > FAR * max(-least, greatest) or usual < least / FAR)


def _example(values: np.ndarray) -> float:
    return float(np.quantile(values[np.abs(values) > 0], 0.5, method="nearest"))


def _range(trained: Format) -> str:
    return f"{trained.span[0]:g} to {trained.span[-1]:g}" if trained.span else "no values"


def _log_reading(name: str, cell: str, value: float) -> None:
    log.info(f"column {name!r}: {cell} is read as {value:g}, which fits the values that training had.")
