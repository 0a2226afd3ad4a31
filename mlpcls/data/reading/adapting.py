"""A new table held to what a model knows. Where it is spelt otherwise, take the reading that fits, or stop."""

import collections
import dataclasses
import logging
import re
from collections.abc import Mapping

import numpy as np
import polars as pl

from mlpcls.config.schema import ReadOptions
from mlpcls.data.reading import dates, evidence, format_1, formats, numbers
from mlpcls.data.reading.columns import Format
from mlpcls.data.reading.evidence import Votes
from mlpcls.errors import InputError

FAR = 10  # times training's greatest value, or its least over this

log = logging.getLogger(__name__)


def adapt(
    trained: Mapping[str, Format], chunk: Mapping[str, pl.Series], reading: ReadOptions, hint: str | None
) -> dict[str, Format]:
    """Formats for this chunk's spelling. `hint` is the decimal mark that the separator implies."""
    if any(form.version == 1 for form in trained.values()):
        return format_1.adapt(trained, chunk, reading, hint)
    adapted = dict(trained)
    marks, orders = {}, {}
    for name, form in trained.items():
        if form.kind == "text":
            continue
        column = chunk[name]
        if column.dtype != pl.String:
            if (form.unit or form.clock) and column.dtype.is_numeric():
                adapted[name] = _for_bare_numbers(name, form, column.cast(pl.Float64).to_numpy())
        elif form.clock:
            adapted[name] = _for_clock(name, form, column)
        elif form.kind == "number":
            marks[name] = evidence.mark_votes(column)
        else:
            orders[name] = evidence.order_votes(column)

    sizes = {name: len(chunk[name]) for name in (*marks, *orders)}
    usual_mark = evidence.agreed(marks, sizes)
    for name, votes in marks.items():
        form = trained[name]
        mark = reading.decimal or votes.proven or _mark_that_fits(name, form, votes, usual_mark, hint)
        form = dataclasses.replace(form, decimal=mark, is_decimal_set=reading.decimal is not None)
        adapted[name] = _for_units(name, form, chunk[name])
    usual_order = evidence.agreed({name: votes for name, (votes, _) in orders.items()}, sizes)
    for name, (own, style) in orders.items():
        dayfirst = evidence.first_known(reading.dayfirst, own.proven)
        if dayfirst is None:
            dayfirst = _order_that_fits(name, trained[name], own, style, usual_order)
        adapted[name] = dataclasses.replace(trained[name], dayfirst=dayfirst)
    return adapted


def still_open(adapted: Mapping[str, Format], chunk: Mapping[str, pl.Series]) -> dict[str, Format]:
    """The columns whose spelling a later chunk may yet show: they were empty in this one, or had only digits."""

    def shows_nothing(cells: pl.Series, form: Format) -> bool:
        if form.kind == "text" or form.version == 1 or cells.dtype != pl.String:
            return False
        return not cells.str.contains(r"[^\d-]" if form.kind == "number" else r"\d").any()

    return {name: form for name, form in adapted.items() if shows_nothing(chunk[name], form)}


def _mark_that_fits(name: str, trained: Format, votes: Votes[str], usual: str | None, hint: str | None) -> str:
    """By training's range, then by how this file and training's were written, and last by training's usual values."""
    if not votes.doubtful:
        return usual or trained.decimal
    readings = {
        mark: np.array([numbers.value_of(cell, dataclasses.replace(trained, decimal=mark)) for cell in votes.doubtful])
        for mark in ("point", "comma")
    }
    expected = usual
    if expected is None and trained.had_marks and hint == trained.decimal_hint:
        expected = trained.decimal
    if expected is None and hint == "point":
        expected = "point"
    mark = evidence.only_fit(readings, trained) or expected
    if mark is None:
        mark = evidence.best_fit(readings, trained)
        if mark is None or hint not in (None, mark):
            raise evidence.mark_in_doubt(name, votes)
    if mark != expected:
        _tell(name, votes.doubtful[0], readings[mark][0])
    return mark


def _order_that_fits(name: str, trained: Format, votes: Votes[bool], style: str, usual: bool | None) -> bool:
    """New dates often lie past training's, so its range can cast doubt on an order, but never choose one."""
    if not votes.counts and not votes.doubtful:
        return trained.dayfirst
    if votes.counts and votes.leader is None:
        raise evidence.order_in_doubt(name, votes)
    if usual is not None:
        return usual
    if not evidence.are_alike(style, trained.date_style):
        dayfirst = evidence.implied_order(votes, style)
        if dayfirst is None:
            raise evidence.order_in_doubt(name, votes)
        return dayfirst
    is_contradicted = votes.leader not in (None, trained.dayfirst) and len(votes.doubtful) <= 4
    cells = pl.Series(sorted(set(votes.doubtful))[: evidence.N_WITNESSES])
    readings = {order: dates.read(cells, dataclasses.replace(trained, dayfirst=order)) for order in (True, False)}
    if is_contradicted or evidence.only_fit(readings, trained) not in (None, trained.dayfirst):
        raise evidence.order_in_doubt(name, votes)
    return trained.dayfirst


def _for_units(name: str, trained: Format, column: pl.Series) -> Format:
    """A percent sign or a unit that was lost or gained. The Parser refuses units that remain unreadable."""
    cells = evidence.witnesses(column)
    if not trained.unit and not re.search(r"[^-\d.,]", "".join(cells)):
        return trained
    by_unit = collections.defaultdict(list)
    for cell in cells:
        if written := numbers.take_apart(cell):
            by_unit[written.unit].append(cell)
    n_numbers = sum(map(len, by_unit.values()))
    form = trained
    for unit, own in by_unit.items():
        if unit == trained.unit or unit in trained.odd_units:
            continue
        as_written = dataclasses.replace(trained, divisors={unit: 1.0})
        values = np.array([numbers.value_of(cell, as_written) for cell in own])
        is_usual = len(own) * 2 > n_numbers
        if {unit, trained.unit} == {"", numbers.PERCENT}:
            if is_usual or unit not in trained.divisors:
                form = _for_percentages(name, form, unit, values)
        elif not unit and is_usual:
            form = _for_bare_numbers(name, form, values)
        elif not trained.unit and by_unit.keys() <= {"", unit}:  # training may have had it, without saying so
            fits = is_usual and trained.span and evidence.share_in_range(values, trained) >= 0.5
            if fits or numbers.is_currency(unit):
                form = dataclasses.replace(form, divisors=form.divisors | {unit: 1.0})
    return form


def _for_bare_numbers(name: str, trained: Format, values: np.ndarray) -> Format:
    if trained.unit == numbers.PERCENT:
        return _for_percentages(name, trained, "", values)
    if not numbers.is_currency(trained.unit) and _is_far(values, trained):
        unit = trained.unit or "days"
        raise InputError(
            f"column {name!r}: numbers such as {_example(values):g} have no unit, and don't fit as {unit}: "
            f"training had {_range(trained)}. Write the unit in each cell."
        )
    return trained


def _for_percentages(name: str, trained: Format, unit: str, values: np.ndarray) -> Format:
    """Whether numbers that lost or gained their percent sign are out of 1 or out of 100."""
    values = values[np.abs(values) > 0]
    if not len(values):
        return trained
    divisor = evidence.best_fit({1.0: values, 100.0: values / 100}, trained) or trained.divisors.get(unit)
    if divisor is None:
        advice = "Write it as training did, without the sign." if unit else "Write it with a percent sign."
        raise InputError(
            f"column {name!r}: {values[0]:g}{unit} could be {values[0]:g} or {values[0] / 100:g}, "
            f"where training had {_range(trained)}. {advice}"
        )
    if divisor != numbers.divisor(unit, trained):
        _tell(name, f"{values[0]:g}{unit}", values[0] / divisor)
    return dataclasses.replace(trained, divisors=trained.divisors | {unit: divisor})


def _for_clock(name: str, trained: Format, column: pl.Series) -> Format:
    cells = pl.Series([cell for cell in evidence.witnesses(column) if cell], dtype=pl.String)
    if len(cells) and not cells.cast(pl.Float64, strict=False).null_count():  # a sheet holds durations as days
        as_days = dataclasses.replace(trained, kind="number", clock="")
        return _for_bare_numbers(name, as_days, cells.cast(pl.Float64).to_numpy())
    readings = {
        start: formats.read_values(cells, dataclasses.replace(trained, clock=start)) for start in ("hours", "minutes")
    }
    differs = np.abs(readings["hours"] - readings["minutes"]) > 0
    if differs.any():
        start = evidence.only_fit({start: values[differs] for start, values in readings.items()}, trained)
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


def _tell(name: str, cell: str, value: float) -> None:
    log.info(f"column {name!r}: {cell} is read as {value:g}, which fits the values that training had.")
