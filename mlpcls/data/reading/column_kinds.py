"""Tells whether a column holds numbers, dates, durations, vectors or text."""

import collections
import math
import re
from dataclasses import replace

import numpy as np
import polars as pl

from mlpcls.data.reading import ambiguity, dates, durations, numbers, parsing, units, vectors
from mlpcls.data.reading.columns import DATE, NUMBER, TEXT, Format
from mlpcls.data.reading.spelling import NUMERIC_MISSING_WORDS, is_missing
from mlpcls.errors import InputError
from mlpcls.messages import brief

MIN_READABLE = 0.9  # the fraction of the filled cells that must be of a column's kind
MIN_CELLS_FOR_ONE_TYPO = 5  # from here on, one unreadable cell is allowed in any case
MAX_CATEGORY_NUMBERS = 10  # so few distinct numbers may be categories
MAX_CELLS_PER_PADDED = 5  # a leading zero in one cell of five is no typing error
N_PROBED_CELLS = 50  # for a quick look before a test of the whole column

RECENT_DATE = re.compile(r"(19|20)\d{6}")
PLACEHOLDER_DATE = r"^(0+|9{8})(\.0)?$"
OPTION_CODES = re.compile(r"\d\d?([,;| ] ?\d\d?)*")  # 4, or 2,3,5
TIME_SLOT = re.compile(r"\d\d?:\d\d ?- ?\d")  # in 09:00-10:00, the -10:00 is no time zone


def detect_kind(column: pl.Series, is_declared: bool) -> Format:
    """Return a format with the column's kind, and its unit or time zone if it has one.

    `is_declared` says that the user lists the column as numeric.
    """
    vector_format = vectors.detect(column)
    if vector_format is not None:
        return vector_format
    if column.dtype.is_nested():
        return TEXT
    if not is_declared and _are_dates_in_digits(column):
        return DATE
    if column.dtype != pl.String:
        return _kind_by_type(column, is_declared)
    return _kind_of_strings(column, is_declared)


def _kind_of_strings(column: pl.Series, is_declared: bool) -> Format:
    """Return the format of a column of strings, which may hold nothing but missing values."""
    cells = ambiguity.sample_cells(column.filter(column != ""))
    filled = [cell for cell in cells if cell.lower() not in NUMERIC_MISSING_WORDS]
    if filled:
        return _kind_by_cells(column.name, filled, is_declared)
    if is_declared or all(map(is_missing, cells)):
        return NUMBER
    return TEXT  # it holds only words such as "None" and "-"


def _kind_by_type(column: pl.Series, is_declared: bool) -> Format:
    """Return the format of a column that is not text, from its polars type."""
    if isinstance(column.dtype, pl.Datetime) and column.dtype.time_zone:
        offsets = column.dt.base_utc_offset() + column.dt.dst_offset()
        return _date_format(offsets.dt.total_minutes().to_numpy() / 60)
    if column.dtype in (pl.Date, pl.Datetime):
        return DATE
    if column.dtype == pl.Time:
        return replace(DATE, clock="hours")
    if column.dtype == pl.Duration:
        return replace(NUMBER, clock="minutes")
    if column.dtype == pl.Boolean and not is_declared:
        return TEXT
    return NUMBER


def _kind_by_cells(name: str, cells: list[str], is_declared: bool) -> Format:
    """Return the format that reads these cells, of which none is missing."""
    if not is_declared and _are_codes(cells):
        return TEXT
    if not pl.Series(cells).cast(pl.Float64, strict=False).null_count():
        return NUMBER
    if not is_declared and _are_ticked_options(cells):
        return TEXT
    fmt = _try_durations(cells) or _try_numbers(cells) or _try_dates(name, cells)
    if fmt is not None:
        return fmt
    if is_declared:
        return replace(NUMBER, unit=usual_unit(cells))
    _refuse_mixed_currencies(name, set(cells))
    return TEXT


def _are_dates_in_digits(column: pl.Series) -> bool:
    """Return whether every value is a date such as 20210104, and some are recent."""
    probed = column.gather_every(len(column) // N_PROBED_CELLS + 1)
    if not any(RECENT_DATE.match(str(cell)) for cell in probed):
        return False
    cells = parsing.as_cells(column).str.to_lowercase()
    is_absent = cells.is_in(NUMERIC_MISSING_WORDS) | cells.str.contains(PLACEHOLDER_DATE)
    cells = cells.filter(~is_absent)
    if not cells.str.contains(dates.IN_DIGITS).all():
        return False
    return bool(np.isfinite(dates.read(cells, DATE)).all())


def _are_codes(cells: list[str]) -> bool:
    """Return whether the cells are digits whose leading zeros matter, as in postal codes."""
    digits = [cell for cell in cells if cell.isdigit()]
    n_padded = sum(cell[0] == "0" and len(cell) > 1 for cell in digits)
    if n_padded < 2 or len(digits) < MIN_READABLE * len(cells):
        return False
    n_of_usual_length = max(collections.Counter(map(len, digits)).values())
    have_one_length = n_of_usual_length >= MIN_READABLE * len(digits)
    return have_one_length or n_padded * MAX_CELLS_PER_PADDED >= len(digits)


def _are_ticked_options(cells: list[str]) -> bool:
    """Return whether the cells are the codes of a multiple-choice answer: 4, "1,4" and "2,3,5".

    The first two could be numbers, so something must show that the comma is no decimal mark.
    """
    coded = [cell for cell in cells if OPTION_CODES.fullmatch(cell)]
    if len(coded) < MIN_READABLE * len(cells):
        return False
    answers = {cell: [int(code) for code in re.findall(r"\d+", cell)] for cell in set(coded)}
    if any(len(set(codes)) < len(codes) for codes in answers.values()):
        return False  # no option is ticked twice, as in 2,2
    no_numbers = {cell for cell in answers if numbers.parse(cell) is None}
    if sum(cell in no_numbers for cell in coded) > 1:  # one could be a typing error
        return True
    return _are_pairs_of_options(list(answers.values()))


def _are_pairs_of_options(answers: list[list[int]]) -> bool:
    """Return whether cells such as "1,4" list two options, judging by all the distinct cells.

    Surveys list the options in order, and most are also ticked alone. Decimals do neither.
    """
    pairs = [codes for codes in answers if len(codes) == 2]
    if any(first > second for first, second in pairs):
        return False
    firsts = {first for first, _ in pairs}
    seconds = {second for _, second in pairs}
    if len(firsts) < 2 or len(seconds) < 2:  # as in 1,2 to 1,9, or in steps of a half
        return False
    n_ticked_alone = sum([second] in answers for second in seconds)
    return n_ticked_alone > len(seconds) / 2


def _is_mostly_read(values: np.ndarray) -> bool:
    """Return whether nearly all cells gave a value."""
    return bool(np.isfinite(values).mean() >= MIN_READABLE)


def _try_durations(cells: list[str]) -> Format | None:
    """Return the format of durations or of times of day, or None if the cells are neither."""
    n_alike = sum(bool(durations.DURATION_LIKE.match(cell)) for cell in cells)
    if n_alike < min(2, len(cells)):
        return None
    fmt = replace(NUMBER, clock=durations.detect_clock_start(cells))
    days = durations.read(pl.Series(cells), fmt)
    if not _is_mostly_read(days):
        return None
    have_no_unit = all(cell[-1].isdigit() for cell in cells)
    if fmt.clock == "hours" and np.nanmax(days) < 1 and have_no_unit:  # times of day
        return replace(fmt, kind="date")
    return fmt


def usual_unit(cells: list[str]) -> str:
    """Return a unit that nearly all cells have, or the most frequent known one, or ""."""
    counts = collections.Counter(number.unit for _, number in numbers.parse_all(cells))
    if counts[units.PERCENT] * 2 > counts.total():
        return units.PERCENT
    for unit, n_cells in counts.most_common():
        if n_cells >= MIN_READABLE * len(cells) or units.is_known_unit(unit):
            return unit
    return ""


def _try_numbers(cells: list[str]) -> Format | None:
    """Return the format of numbers with marks or units, or None if the cells are not that."""
    counts = collections.Counter(cells)
    parsed = numbers.parse_all(counts)
    if not parsed:
        return None
    unit = usual_unit(cells)
    readable = {
        cell: number
        for cell, number in parsed
        if not math.isnan(units.unit_divisor(number.unit, unit))
    }
    n_unreadable = len(cells) - sum(counts[cell] for cell in readable)
    if n_unreadable > _max_unreadable(len(cells)):
        return None
    if _are_categories(counts, readable):
        return None
    return replace(NUMBER, unit=unit)


def _are_categories(
    counts: collections.Counter[str], readable: dict[str, numbers.ParsedNumber]
) -> bool:
    """Return whether the cells are a few numbers and a word that recurs, as in 2, 3, 4, 5more."""
    exact = {cell for cell, number in readable.items() if not number.is_bound}
    has_recurring_word = any(counts[cell] > 1 for cell in counts.keys() - exact)
    return len(exact) <= MAX_CATEGORY_NUMBERS and has_recurring_word


def _max_unreadable(n_cells: int) -> float:
    """Return how many of so many cells may be unreadable in a column of numbers."""
    allowed = (1 - MIN_READABLE) * n_cells + 1e-9  # 1 - 0.9 is slightly under 0.1
    if n_cells >= MIN_CELLS_FOR_ONE_TYPO:
        return max(allowed, 1)
    return allowed


def _try_dates(name: str, cells: list[str]) -> Format | None:
    """Return the format of dates, in either order of day and month, or None for other cells."""
    short_cells = [cell for cell in cells if len(cell) <= numbers.MAX_LENGTH]
    n_alike = sum(bool(dates.DATE_LIKE.match(cell)) for cell in short_cells)
    if n_alike <= len(cells) / 2 or TIME_SLOT.match(cells[0]):
        return None
    column = pl.Series(name, cells)
    day_first = dates.read(column, replace(DATE, dayfirst=True))
    month_first = dates.read(column, replace(DATE, dayfirst=False))
    if not _is_mostly_read(np.fmin(day_first, month_first)):
        return None
    _, zone_hours = dates.split_zones(column)
    return _date_format(zone_hours)


def _date_format(zone_hours: np.ndarray) -> Format:
    """Return the format of dates with these offsets from UTC, which are NaN where unknown."""
    offsets, counts = np.unique(zone_hours[np.isfinite(zone_hours)], return_counts=True)
    if not len(offsets):
        return DATE
    return replace(DATE, has_zones=True, zone_hours=float(offsets[counts.argmax()]))


def _refuse_mixed_currencies(name: str, distinct_cells: set[str]) -> None:
    """Raise if the cells are amounts in several currencies, which would pass for categories."""
    parsed = numbers.parse_all(sorted(distinct_cells))
    cell_by_currency = {
        number.unit: cell for cell, number in parsed if re.fullmatch(units.CURRENCY, number.unit)
    }
    are_amounts = len(parsed) > max(MAX_CATEGORY_NUMBERS, MIN_READABLE * len(distinct_cells))
    if are_amounts and len(cell_by_currency) > 1:
        raise InputError(
            f"column {name!r} has more than one currency, as in "
            f"{brief(cell_by_currency.values())}. "
            "Convert them to one, or list the column in dataset.drop."
        )
