"""Resolves cells that can be read in two ways: 1.234, 03/04/2020 and 45:00."""

import collections
import itertools
import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np
import polars as pl

from mlpcls.data.reading import numbers
from mlpcls.data.reading.columns import Format
from mlpcls.errors import InputError

N_SAMPLED = 1_000  # cells of a column
PLAIN_DECIMAL = re.compile(r"-?(0\.\d+|\d+\.(\d\d?|\d{4,}))", re.ASCII)
DAY_AND_MONTH = re.compile(r"(?:[A-Za-z]+\.?,?\s+)?(\d\d?)([-/. ])\s?(\d\d?)[-/. ]\s?\d\d")

Choice = TypeVar("Choice")


@dataclass(frozen=True)
class Evidence(Generic[Choice]):
    """How many of a column's cells allow only one reading, and the cells that allow both with different values."""

    counts: collections.Counter[Choice]
    ambiguous: list[str]

    @property
    def majority(self) -> Choice | None:
        """The reading that nearly all unambiguous cells have."""
        for choice, n in self.counts.items():
            if n >= 0.9 * self.counts.total():
                return choice
        return None

    @property
    def proven(self) -> Choice | None:
        """One odd cell proves nothing about others, and nor do a few among very many."""
        n_unambiguous = self.counts.total()
        is_enough = n_unambiguous >= len(self.ambiguous) or (
            n_unambiguous >= 2 and n_unambiguous * 50 >= len(self.ambiguous)
        )
        return self.majority if is_enough else None


def sample_cells(cells: pl.Series) -> list[str]:
    """An evenly spaced sample."""
    step = math.ceil(len(cells) / N_SAMPLED)
    return (cells.gather_every(step) if step > 1 else cells).to_list()


def consensus(evidence: Mapping[str, Evidence[Choice]], n_rows: int) -> Choice | None:
    """The reading of the whole file, if all columns with more than a few unambiguous cells prove the same one."""
    proofs = {
        each.proven
        for each in evidence.values()
        if each.counts.total() >= max(2, min(n_rows, N_SAMPLED) / 10) and each.proven is not None
    }
    return proofs.pop() if len(proofs) == 1 else None


def decimal_evidence(cells: pl.Series) -> Evidence[str]:
    examined = sample_cells(cells)
    if len(examined) < len(cells) and sum("." in cell or "," in cell for cell in examined) < N_SAMPLED / 10:
        examined = sample_cells(cells.filter(cells.str.contains("[.,]")))  # find the rare marks
    others = list(itertools.filterfalse(PLAIN_DECIMAL.fullmatch, examined))  # a fast path for the usual case
    evidence = Evidence[str](+collections.Counter(point=len(examined) - len(others)), [])
    for cell in others:
        parsed = numbers.parse(cell) if "." in cell or "," in cell else None
        if parsed is None:
            continue
        if parsed.is_ambiguous:
            evidence.ambiguous.append(cell)
        elif math.isnan(parsed.point) or math.isnan(parsed.comma):
            evidence.counts["comma" if math.isnan(parsed.point) else "point"] += 1
    return evidence


def implied_decimal(cells: pl.Series, evidence: Evidence[str], hint: str | None) -> str | None:
    """The decimal mark of a column whose marks all have three digits after them, from `hint`, the separator's mark.

    Whole numbers below 1,000 among them suggest a thousands mark: a program that drops zeros would also write 2.5.
    """
    parsed = [each for cell in sample_cells(cells) if (each := numbers.parse(cell))]
    whole = [abs(each.point) for each in parsed if each.point == each.comma != 0]
    n_distinct = len(set(evidence.ambiguous))
    looks_grouped = len(whole) >= 2 and max(whole) < 1000 and n_distinct >= 5 and not evidence.counts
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


def date_order_evidence(cells: pl.Series) -> tuple[Evidence[bool], str]:
    """Evidence of whether the day comes first, and the style: "03/" or "3/", or "/" if both or neither occur."""
    evidence = Evidence[bool](collections.Counter(), [])
    marks = collections.Counter[str]()
    paddings = set()
    for cell in sample_cells(cells.filter(cells != "")):
        if parts := DAY_AND_MONTH.match(cell):
            first, second = int(parts[1]), int(parts[3])
            marks[parts[2]] += 1
            paddings |= {"03" if len(part) == 2 else "3" for part in (parts[1], parts[3]) if int(part) < 10}
            if (first > 12) != (second > 12):
                evidence.counts[first > 12] += 1
            elif first != second and first <= 12:
                evidence.ambiguous.append(cell)
    padding = paddings.pop() if len(paddings) == 1 else ""
    return evidence, padding + max(marks, key=marks.__getitem__, default="")


def is_same_style(style: str, other: str) -> bool:
    """Dates in another style come from another program, which may well have another order."""
    return style == other or style[-1:] == other or style == other[-1:]


def implied_order(evidence: Evidence[bool], style: str) -> bool | None:
    """Without proof: one unambiguous date among a handful, or dots, which put the day first wherever they are used."""
    is_dotted = style.endswith(".")
    if evidence.counts:
        if len(evidence.ambiguous) <= 4:
            return evidence.majority
        return True if is_dotted and evidence.majority else None
    return True if is_dotted or not evidence.ambiguous else None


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
        [float(part) for part in cell.split(":")] for cell in cells if re.fullmatch(r"\d+(:\d\d){1,2}(\.\d+)?", cell)
    ]
    short = [first + second / 60 for first, second, *third in clocks if not third]
    long = [first + second / 60 + third[0] / 3600 for first, second, *third in clocks if third]
    if not short:
        return "hours" if long and 5 < np.median(long) < 24 else "minutes"  # times of day, or a stopwatch
    if len(long) < 2 and len(short) > 4:
        long = []
    if not long:
        has_fractions = any(second % 1 for _, second, *third in clocks if not third)
        return "minutes" if has_fractions or np.mean(np.array(short) > 24) > 0.1 else "hours"
    return "minutes" if np.median(short) > math.sqrt(60) * np.median(long) else "hours"


def fraction_in_range(values: np.ndarray, trained: Format) -> float:
    """The fraction of values that lie in training's range, widened by half, and are whole if training's were."""
    least, *_, greatest = trained.span
    margin = (greatest - least) / 2
    fits = (values >= least - margin) & (values <= greatest + margin)
    return float(np.mean(fits & (np.abs(values - values.round()) < 1e-6) if trained.is_whole else fits))


def only_fit(readings: Mapping[Choice, np.ndarray], trained: Format) -> Choice | None:
    """The reading that gives values like training's, if only one does."""
    fitting = [
        choice for choice, values in readings.items() if trained.span and fraction_in_range(values, trained) >= 0.9
    ]
    return fitting[0] if len(fitting) == 1 else None


def best_fit(readings: Mapping[Choice, np.ndarray], trained: Format) -> Choice | None:
    """The only reading that fits or, failing that, the one that puts far more values where most of training's were."""
    if (only := only_fit(readings, trained)) is not None or not trained.span:
        return only
    _, low, high, _ = trained.span
    shares = {choice: np.mean((values >= low) & (values <= high)) for choice, values in readings.items()}
    best, second = sorted(shares, key=shares.__getitem__, reverse=True)[:2]
    return best if shares[best] - shares[second] >= 0.5 else None
