"""What a file's own cells show about those that can be read in two ways: 1.234 and 03/04/2020."""

import collections
import itertools
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np
import polars as pl

from mlpcls.data.reading import numbers
from mlpcls.data.reading.columns import Format
from mlpcls.errors import InputError

N_SAMPLED_CELLS = 1_000  # of a column
MIN_MAJORITY = 0.9  # of the unambiguous cells, which leaves room for typing errors
MAX_AMBIGUOUS_PER_PROOF = 50  # so many ambiguous cells can follow one unambiguous cell
FEW_CELLS_DIVISOR = 10  # under a tenth of a sample is too little to judge by
MAX_FEW_DATES = 4  # among so few ambiguous dates, a single unambiguous one counts
# Distinct cells such as 1.234 that it takes to suspect a thousands mark, and to doubt a separator
# that implies decimal points.
MIN_GROUPED_CELLS = 5
MIN_GROUPED_CELLS_AGAINST_HINT = 20
MIN_FRACTION_IN_RANGE = 0.9  # of a reading's values, for it to fit training's
MIN_FIT_MARGIN = 0.5  # by which one reading's fraction of typical values must beat the other's

UNAMBIGUOUS_POINT = re.compile(r"-?(0\.\d+|\d+\.(\d\d?|\d{4,}))", re.ASCII)
DAY_AND_MONTH = re.compile(
    r"(?:[A-Za-z]+\.?,?\s+)?(?P<first>\d\d?)(?P<mark>[-/. ])\s?(?P<second>\d\d?)[-/. ]\s?\d\d"
)

# One way to read a cell: a decimal mark, whether the day comes first, or a divisor.
Reading = TypeVar("Reading")


@dataclass(frozen=True)
class Evidence(Generic[Reading]):
    """What a column's cells say about how to read it."""

    counts: collections.Counter[Reading]  # for each reading, the cells that allow only that one
    ambiguous: list[str]  # the cells that allow both readings, with different values
    style: str = ""  # of dates: "03/" or "3/", or "/" if both or neither occur

    @property
    def majority(self) -> Reading | None:
        """The reading that nearly all unambiguous cells have, if there is one."""
        for reading, n_cells in self.counts.items():
            if n_cells >= MIN_MAJORITY * self.counts.total():
                return reading
        return None

    @property
    def proven(self) -> Reading | None:
        """The majority's reading, if enough cells have it to decide the ambiguous ones."""
        n_unambiguous = self.counts.total()
        max_ambiguous = n_unambiguous  # one odd cell proves nothing about many others
        if n_unambiguous > 1:
            max_ambiguous *= MAX_AMBIGUOUS_PER_PROOF
        if len(self.ambiguous) > max_ambiguous:
            return None
        return self.majority

    @property
    def is_empty(self) -> bool:
        """Whether the choice of reading matters to no cell."""
        return not self.counts and not self.ambiguous

    @property
    def is_mixed(self) -> bool:
        """Whether the unambiguous cells disagree."""
        return bool(self.counts) and self.majority is None


def sample_cells(cells: pl.Series) -> list[str]:
    """Return an evenly spaced sample of the cells, or all if they are few."""
    if len(cells) > N_SAMPLED_CELLS:
        cells = cells.gather_every(math.ceil(len(cells) / N_SAMPLED_CELLS))
    return cells.to_list()


def consensus(by_column: Mapping[str, Evidence[Reading]], n_rows: int) -> Reading | None:
    """Return the whole file's reading, if the columns with enough evidence prove the same one."""
    min_cells = max(2, min(n_rows, N_SAMPLED_CELLS) / FEW_CELLS_DIVISOR)
    readings = {
        evidence.proven for evidence in by_column.values() if evidence.counts.total() >= min_cells
    }
    readings.discard(None)
    return readings.pop() if len(readings) == 1 else None


def first_known(*readings: Reading | None) -> Reading | None:
    """Return the first of the readings that is not None. False is a reading too."""
    return next((reading for reading in readings if reading is not None), None)


def decimal_evidence(cells: pl.Series) -> Evidence[str]:
    """Collect evidence of whether a column's decimal mark is a "point" or a "comma"."""
    sample = _sample_with_marks(cells)
    # Most cells are like 2.5, and need no parsing.
    to_parse = list(itertools.filterfalse(UNAMBIGUOUS_POINT.fullmatch, sample))
    counts = collections.Counter[str]()
    if len(to_parse) < len(sample):
        counts["point"] = len(sample) - len(to_parse)

    ambiguous = []
    with_marks = [cell for cell in to_parse if "." in cell or "," in cell]
    for cell, number in numbers.parse_all(with_marks):
        if math.isnan(number.point):
            counts["comma"] += 1
        elif math.isnan(number.comma):
            counts["point"] += 1
        elif number.point != number.comma:
            ambiguous.append(cell)
    return Evidence(counts, ambiguous)


def _sample_with_marks(cells: pl.Series) -> list[str]:
    """Sample a column. Where points and commas are rare, sample only the cells that have one."""
    sample = sample_cells(cells)
    if len(sample) == len(cells):
        return sample
    n_with_marks = sum("." in cell or "," in cell for cell in sample)
    if n_with_marks < N_SAMPLED_CELLS / FEW_CELLS_DIVISOR:
        return sample_cells(cells.filter(cells.str.contains("[.,]")))
    return sample


def implied_decimal(
    cells: pl.Series, evidence: Evidence[str], decimal_hint: str | None
) -> str | None:
    """Guess the decimal mark of a column such as 1.234, 5.678 from the separator's mark.

    Return None if the cells cast doubt on that guess.
    """
    looks_grouped = _suggests_thousands_marks(cells, evidence)
    if "," in evidence.ambiguous[0]:
        if decimal_hint == "comma" and (looks_grouped or evidence.majority == "point"):
            return None
        return decimal_hint
    if not looks_grouped:
        return None if decimal_hint == "comma" else "point"
    if decimal_hint == "comma":
        return "comma"
    if decimal_hint is None or len(set(evidence.ambiguous)) >= MIN_GROUPED_CELLS_AGAINST_HINT:
        return None
    return "point"


def _suggests_thousands_marks(cells: pl.Series, evidence: Evidence[str]) -> bool:
    """Return whether cells such as 1.234 stand among whole numbers that are all below 1,000.

    A program that wrote 2 for 2.000 would also write 2.5, which is unambiguous.
    """
    if evidence.counts or len(set(evidence.ambiguous)) < MIN_GROUPED_CELLS:
        return False
    parsed = numbers.parse_all(sample_cells(cells))
    whole = [abs(number.point) for _, number in parsed if number.point == number.comma != 0]
    return len(whole) >= 2 and max(whole) < 1000


def ambiguous_decimal_error(name: str, evidence: Evidence[str]) -> InputError:
    """Return the error for a column whose decimal mark can't be told."""
    example = evidence.ambiguous[0]
    mark = "comma" if "," in example else "point"
    return InputError(
        f"column {name!r}: the {mark} in {example} could mark decimals or thousands. "
        "Set dataset.decimal to point or comma, whichever marks decimals in this file."
    )


def date_order_evidence(cells: pl.Series) -> Evidence[bool]:
    """Collect evidence of whether the day comes first in a column's dates."""
    counts = collections.Counter[bool]()
    ambiguous = []
    matches = [DAY_AND_MONTH.match(cell) for cell in sample_cells(cells.filter(cells != ""))]
    dates = [match for match in matches if match]
    for date in dates:
        first = int(date["first"])
        second = int(date["second"])
        if (first > 12) != (second > 12):
            counts[first > 12] += 1
        elif first != second and first <= 12:
            ambiguous.append(date.string)
    return Evidence(counts, ambiguous, _date_style(dates))


def _date_style(dates: list[re.Match[str]]) -> str:
    """Describe matches of DAY_AND_MONTH by their padding and their usual mark, as in "03/"."""
    paddings = set()
    for date in dates:
        for digits in date.group("first", "second"):
            if int(digits) < 10:
                paddings.add("03" if len(digits) == 2 else "3")
    padding = paddings.pop() if len(paddings) == 1 else ""
    marks = collections.Counter(date["mark"] for date in dates)
    return padding + max(marks, key=marks.__getitem__, default="")


def implied_order(evidence: Evidence[bool]) -> bool | None:
    """Guess whether the day comes first, where no order is proven. Return None if nothing tells."""
    is_dotted = evidence.style.endswith(".")  # wherever dots are used, the day comes first
    if not evidence.counts:
        if is_dotted or not evidence.ambiguous:
            return True
        return None
    if len(evidence.ambiguous) <= MAX_FEW_DATES or (is_dotted and evidence.majority):
        return evidence.majority
    return None


def ambiguous_date_error(name: str, evidence: Evidence[bool]) -> InputError:
    """Return the error for a column whose order of day and month is mixed or can't be told."""
    if evidence.is_mixed:
        return InputError(
            f"column {name!r}: some dates have the day first, and others the month. "
            "Write them one way, or set dataset.dayfirst to treat the others as missing."
        )
    return InputError(
        f"column {name!r}: {evidence.ambiguous[0]} could have the day or the month first. "
        "Set dataset.dayfirst."
    )


def only_fit(readings: Mapping[Reading, np.ndarray], trained: Format) -> Reading | None:
    """Return the reading whose values lie in training's range, if exactly one's do."""
    fitting = [
        reading
        for reading, values in readings.items()
        if trained.fraction_in_range(values) >= MIN_FRACTION_IN_RANGE
    ]
    return fitting[0] if len(fitting) == 1 else None


def best_fit(readings: Mapping[Reading, np.ndarray], trained: Format) -> Reading | None:
    """Return the only reading that fits, or else the one that gives far more typical values.

    A value is typical if it lies between training's 5th and 95th percentile.
    """
    only = only_fit(readings, trained)
    if only is not None or not trained.span:
        return only
    _, low, high, _ = trained.span
    typical = {
        reading: np.mean((values >= low) & (values <= high)) for reading, values in readings.items()
    }
    best, second = sorted(typical, key=typical.__getitem__, reverse=True)[:2]
    if typical[best] - typical[second] >= MIN_FIT_MARGIN:
        return best
    return None
