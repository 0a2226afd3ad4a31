"""Resolves cells that can be read in two ways, such as 1.234 and 03/04/2020: by other cells, or by training's."""

import collections
import itertools
import logging
import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

import numpy as np
import polars as pl

from mlpcls.config.schema import ReadOptions
from mlpcls.data.reading import dates, numbers, parsing
from mlpcls.data.reading.columns import Format
from mlpcls.errors import InputError
from mlpcls.migrations import format_1_cells

N_SAMPLED = 1_000  # cells of a column
PLAIN_DECIMAL = re.compile(r"-?(0\.\d+|\d+\.(\d\d?|\d{4,}))", re.ASCII)
DAY_AND_MONTH = re.compile(r"(?:[A-Za-z]+\.?,?\s+)?(\d\d?)([-/. ])\s?(\d\d?)[-/. ]\s?\d\d")
FAR = (
    10  # a value is far if it is this many times training's maximum, or its minimum divided by this
)

Choice = TypeVar("Choice")
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Evidence(Generic[Choice]):
    """How many of a column's cells allow only one reading, and the cells that allow both with different values."""

    counts: collections.Counter[Choice]
    ambiguous: list[str]
    style: str = ""  # of dates: "03/" or "3/", or "/" if both or neither occur

    @property
    def majority(self) -> Choice | None:
        """The reading that nearly all unambiguous cells have."""
        return next(
            (choice for choice, n in self.counts.items() if n >= 0.9 * self.counts.total()), None
        )

    @property
    def proven(self) -> Choice | None:
        """One odd cell proves nothing about others, and nor do a few among very many."""
        n_unambiguous = self.counts.total()
        most_ambiguous = 50 * n_unambiguous if n_unambiguous > 1 else n_unambiguous
        return self.majority if len(self.ambiguous) <= most_ambiguous else None


def sample_cells(cells: pl.Series) -> list[str]:
    """An evenly spaced sample."""
    return (
        cells if len(cells) <= N_SAMPLED else cells.gather_every(math.ceil(len(cells) / N_SAMPLED))
    ).to_list()


def consensus(evidence: Mapping[str, Evidence[Choice]], n_rows: int) -> Choice | None:
    """The reading of the whole file, if all columns with more than a few unambiguous cells prove the same one."""
    least = max(2, min(n_rows, N_SAMPLED) / 10)
    proofs = {each.proven for each in evidence.values() if each.counts.total() >= least} - {None}
    return proofs.pop() if len(proofs) == 1 else None


def decimal_evidence(cells: pl.Series) -> Evidence[str]:
    examined = sample_cells(cells)
    if (
        len(examined) < len(cells)
        and sum("." in cell or "," in cell for cell in examined) < N_SAMPLED / 10
    ):
        examined = sample_cells(cells.filter(cells.str.contains("[.,]")))  # find the rare marks
    others = list(
        itertools.filterfalse(PLAIN_DECIMAL.fullmatch, examined)
    )  # a fast path for the usual case
    evidence = Evidence[str](+collections.Counter(point=len(examined) - len(others)), [])
    for cell in others:
        parsed = numbers.parse(cell) if "." in cell or "," in cell else None
        if parsed is None:
            continue
        if math.isnan(parsed.point) or math.isnan(parsed.comma):
            evidence.counts["comma" if math.isnan(parsed.point) else "point"] += 1
        elif parsed.point != parsed.comma:
            evidence.ambiguous.append(cell)
    return evidence


def implied_decimal(cells: pl.Series, evidence: Evidence[str], hint: str | None) -> str | None:
    """The decimal mark of a column whose marks all have three digits after them, from `hint`, the separator's mark.

    Whole numbers below 1,000 among them suggest a thousands mark: a program that drops zeros would also write 2.5.
    """
    parsed = [each for cell in sample_cells(cells) if (each := numbers.parse(cell))]
    whole = [abs(each.point) for each in parsed if each.point == each.comma != 0]
    n_distinct = len(set(evidence.ambiguous))
    looks_grouped = (
        len(whole) >= 2 and max(whole) < 1000 and n_distinct >= 5 and not evidence.counts
    )
    if "," in evidence.ambiguous[0]:
        return None if hint == "comma" and (looks_grouped or evidence.majority == "point") else hint
    if hint == "comma":
        return "comma" if looks_grouped else None
    return None if looks_grouped and (hint is None or n_distinct >= 20) else "point"


def ambiguous_decimal_error(name: str, evidence: Evidence[str]) -> InputError:
    example = evidence.ambiguous[0]
    mark = "comma" if "," in example else "point"
    return InputError(
        f"column {name!r}: the {mark} in {example} could mark decimals or thousands. "
        "Set dataset.decimal to point or comma, whichever marks decimals in this file."
    )


def date_order_evidence(cells: pl.Series) -> Evidence[bool]:
    """Evidence of whether the day comes first."""
    evidence = Evidence[bool](collections.Counter(), [])
    marks = collections.Counter[str]()
    paddings = set()
    for cell in sample_cells(cells.filter(cells != "")):
        if parts := DAY_AND_MONTH.match(cell):
            first, second = int(parts[1]), int(parts[3])
            marks[parts[2]] += 1
            paddings |= {
                "03" if len(part) == 2 else "3" for part in (parts[1], parts[3]) if int(part) < 10
            }
            if (first > 12) != (second > 12):
                evidence.counts[first > 12] += 1
            elif first != second and first <= 12:
                evidence.ambiguous.append(cell)
    padding = paddings.pop() if len(paddings) == 1 else ""
    return replace(evidence, style=padding + max(marks, key=marks.__getitem__, default=""))


def implied_order(evidence: Evidence[bool]) -> bool | None:
    """Without proof: one unambiguous date among a handful, or dots, which put the day first wherever they are used."""
    is_dotted = evidence.style.endswith(".")
    if not evidence.counts:
        return True if is_dotted or not evidence.ambiguous else None
    return (
        evidence.majority
        if len(evidence.ambiguous) <= 4 or (is_dotted and evidence.majority)
        else None
    )


def ambiguous_date_error(name: str, evidence: Evidence[bool]) -> InputError:
    if len(evidence.counts) > 1 and evidence.majority is None:
        return InputError(
            f"column {name!r}: some dates have the day first, and others the month. "
            "Write them one way, or set dataset.dayfirst to treat the others as missing."
        )
    return InputError(
        f"column {name!r}: {evidence.ambiguous[0]} could have the day or the month first. Set dataset.dayfirst."
    )


def first_known(*choices: Choice | None) -> Choice | None:
    return next((choice for choice in choices if choice is not None), None)


def clock_start(cells: Iterable[str]) -> str:
    """Whether 12:30 starts with hours or minutes: whichever keeps it nearer to the column's 1:20:00."""
    clocks = [
        [float(part) for part in cell.split(":")]
        for cell in cells
        if re.fullmatch(r"\d+(:\d\d){1,2}(\.\d+)?", cell)
    ]
    short = [first + second / 60 for first, second, *third in clocks if not third]
    long = [first + second / 60 + third[0] / 3600 for first, second, *third in clocks if third]
    if not short:
        return (
            "hours" if long and 5 < np.median(long) < 24 else "minutes"
        )  # times of day, or a stopwatch
    if len(long) < 2 and len(short) > 4:
        long = []
    if not long:
        has_fractions = any(second % 1 for _, second, *third in clocks if not third)
        return "minutes" if has_fractions or np.mean(np.array(short) > 24) > 0.1 else "hours"
    return "minutes" if np.median(short) > math.sqrt(60) * np.median(long) else "hours"


def only_fit(readings: Mapping[Choice, np.ndarray], trained: Format) -> Choice | None:
    """The reading that gives values like training's, if only one does."""
    fitting = [
        choice for choice, values in readings.items() if trained.fraction_in_range(values) >= 0.9
    ]
    return fitting[0] if len(fitting) == 1 else None


def best_fit(readings: Mapping[Choice, np.ndarray], trained: Format) -> Choice | None:
    """The only reading that fits or, failing that, the one that puts far more values where most of training's were."""
    if (only := only_fit(readings, trained)) is not None or not trained.span:
        return only
    _, low, high, _ = trained.span
    shares = {
        choice: np.mean((values >= low) & (values <= high)) for choice, values in readings.items()
    }
    best, second = sorted(shares, key=shares.__getitem__, reverse=True)[:2]
    return best if shares[best] - shares[second] >= 0.5 else None


def adapt(
    trained: Mapping[str, Format],
    chunk: Mapping[str, pl.Series],
    options: ReadOptions,
    hint: str | None,
) -> dict[str, Format]:
    """A model's formats, adapted to how this chunk is written. `hint` is the mark that the separator implies."""
    if any(fmt.version == 1 for fmt in trained.values()):
        return format_1_cells.adapt(trained, chunk, options, hint)
    adapted = dict(trained)
    marks, orders = {}, {}
    for name, fmt in trained.items():
        if fmt.kind in ("text", "vector"):
            continue
        column = chunk[name]
        if column.dtype != pl.String:
            if (fmt.unit or fmt.clock) and column.dtype.is_numeric():
                adapted[name] = _adapt_bare_numbers(name, fmt, column.cast(pl.Float64).to_numpy())
        elif fmt.clock:
            adapted[name] = _adapt_durations(name, fmt, column)
        elif fmt.kind == "number":
            marks[name] = decimal_evidence(column)
        else:
            orders[name] = date_order_evidence(column)

    n_rows = max(map(len, chunk.values()), default=0)
    usual_mark = consensus(marks, n_rows)
    for name, evidence in marks.items():
        fmt = trained[name]
        mark = (
            options.decimal
            or evidence.proven
            or _decimal_that_fits(name, fmt, evidence, usual_mark, hint)
        )
        fmt = replace(fmt, decimal=mark, is_decimal_set=options.decimal is not None)
        adapted[name] = _adapt_units(name, fmt, chunk[name])
    usual_order = consensus(orders, n_rows)
    for name, order in orders.items():
        dayfirst = first_known(options.dayfirst, order.proven)
        if dayfirst is None:
            dayfirst = _order_that_fits(name, trained[name], order, usual_order)
        adapted[name] = replace(trained[name], dayfirst=dayfirst)
    return adapted


def unresolved(adapted: Mapping[str, Format], chunk: Mapping[str, pl.Series]) -> dict[str, Format]:
    """The columns whose format only a later chunk can show: they were empty in this one, or had only digits."""

    def shows_nothing(cells: pl.Series, fmt: Format) -> bool:
        if fmt.kind in ("text", "vector") or fmt.version == 1 or cells.dtype != pl.String:
            return False
        return not cells.str.contains(r"[^\d-]" if fmt.kind == "number" else r"\d").any()

    return {name: fmt for name, fmt in adapted.items() if shows_nothing(chunk[name], fmt)}


def _decimal_that_fits(
    name: str, trained: Format, evidence: Evidence[str], usual: str | None, hint: str | None
) -> str:
    """By training's range, then by how this file and training's were written, and last by training's usual values."""
    if not evidence.ambiguous:
        return usual or trained.decimal
    cells = pl.Series(evidence.ambiguous)
    readings = {
        mark: numbers.read(cells, replace(trained, decimal=mark)) for mark in ("point", "comma")
    }
    as_trained = trained.decimal if trained.had_marks and hint == trained.decimal_hint else None
    expected = usual or as_trained or ("point" if hint == "point" else None)
    mark = only_fit(readings, trained) or expected
    if mark is None:
        mark = best_fit(readings, trained)
        if mark is None or hint not in (None, mark):
            raise ambiguous_decimal_error(name, evidence)
    if mark != expected:
        _log_reading(name, evidence.ambiguous[0], readings[mark][0])
    return mark


def _order_that_fits(
    name: str, trained: Format, evidence: Evidence[bool], usual: bool | None
) -> bool:
    """New dates often lie past training's, so its range can cast doubt on an order, but never choose one."""
    if not evidence.counts and not evidence.ambiguous:
        return trained.dayfirst
    if evidence.counts and evidence.majority is None:
        raise ambiguous_date_error(name, evidence)
    if usual is not None:
        return usual
    # Dates in another style come from another program, which may well have another order.
    if (
        trained.date_style not in (evidence.style, evidence.style[-1:])
        and evidence.style != trained.date_style[-1:]
    ):
        dayfirst = implied_order(evidence)
        if dayfirst is None:
            raise ambiguous_date_error(name, evidence)
        return dayfirst
    is_contradicted = (
        evidence.majority not in (None, trained.dayfirst) and len(evidence.ambiguous) <= 4
    )
    cells = pl.Series(sorted(set(evidence.ambiguous))[:N_SAMPLED])
    readings = {
        order: dates.read(cells, replace(trained, dayfirst=order)) for order in (True, False)
    }
    if is_contradicted or only_fit(readings, trained) not in (None, trained.dayfirst):
        raise ambiguous_date_error(name, evidence)
    return trained.dayfirst


def _adapt_units(name: str, trained: Format, column: pl.Series) -> Format:
    """A percent sign or a unit that was lost or gained. The Parser refuses units that remain unreadable."""
    cells = sample_cells(column)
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
        as_written = replace(trained, divisors={unit: 1.0})
        values = np.array([numbers.value_of(cell, as_written) for cell in unit_cells])
        is_usual = len(unit_cells) * 2 > n_numbers
        if {unit, trained.unit} == {"", numbers.PERCENT}:
            if is_usual or unit not in trained.divisors:
                fmt = _adapt_percentages(name, fmt, unit, values)
        elif not unit and is_usual:
            fmt = _adapt_bare_numbers(name, fmt, values)
        elif not trained.unit and by_unit.keys() <= {
            "",
            unit,
        }:  # training may have had it, without saying so
            fits = is_usual and trained.fraction_in_range(values) >= 0.5
            if fits or numbers.is_currency(unit):
                fmt = replace(fmt, divisors=fmt.divisors | {unit: 1.0})
    return fmt


def _adapt_bare_numbers(name: str, trained: Format, values: np.ndarray) -> Format:
    if trained.unit == numbers.PERCENT:
        return _adapt_percentages(name, trained, "", values)
    if not numbers.is_currency(trained.unit) and _is_far(values, trained):
        unit = trained.unit or "days"
        raise InputError(
            f"column {name!r}: numbers such as {np.nanmax(values):g} have no unit, and don't fit as {unit}: "
            f"training had {_range(trained)}. Write the unit in each cell."
        )
    return trained


def _adapt_percentages(name: str, trained: Format, unit: str, values: np.ndarray) -> Format:
    """Whether numbers that lost or gained their percent sign are out of 1 or out of 100."""
    values = values[np.abs(values) > 0]
    if not len(values):
        return trained
    divisor = best_fit({1.0: values, 100.0: values / 100}, trained) or trained.divisors.get(unit)
    if divisor is None:
        advice = (
            "Write it as training did, without the sign."
            if unit
            else "Write it with a percent sign."
        )
        raise InputError(
            f"column {name!r}: {values[0]:g}{unit} could be {values[0]:g} or {values[0] / 100:g}, "
            f"where training had {_range(trained)}. {advice}"
        )
    if divisor != numbers.divisor(unit, trained):
        _log_reading(name, f"{values[0]:g}{unit}", values[0] / divisor)
    return replace(trained, divisors=trained.divisors | {unit: divisor})


def _adapt_durations(name: str, trained: Format, column: pl.Series) -> Format:
    cells = pl.Series([cell for cell in sample_cells(column) if cell], dtype=pl.String)
    if (
        len(cells) and not cells.cast(pl.Float64, strict=False).null_count()
    ):  # a sheet holds durations as days
        as_days = replace(trained, kind="number", clock="")
        return _adapt_bare_numbers(name, as_days, cells.cast(pl.Float64).to_numpy())
    readings = {
        start: parsing.read_values(cells, replace(trained, clock=start))
        for start in ("hours", "minutes")
    }
    differs = np.abs(readings["hours"] - readings["minutes"]) > 0
    if differs.any():
        start = only_fit({start: values[differs] for start, values in readings.items()}, trained)
        if start not in (None, trained.clock) and _is_far(
            readings[trained.clock][differs], trained
        ):
            return replace(trained, clock=start)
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


def _range(trained: Format) -> str:
    return f"{trained.span[0]:g} to {trained.span[-1]:g}" if trained.span else "no values"


def _log_reading(name: str, cell: str, value: float) -> None:
    log.info(
        f"column {name!r}: {cell} is read as {value:g}, which fits the values that training had."
    )
