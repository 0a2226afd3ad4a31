"""Data drift: notes on the columns of new rows that are unlike training's."""

import collections
import logging
import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from mlpcls import metrics
from mlpcls.data.encoding import Encoder, NumericFeature
from mlpcls.data.reading import spelling
from mlpcls.data.reading.columns import Column, Text
from mlpcls.errors import brief, count, shorten

FEWEST_ROWS = 5
STANDARD_ERRORS = 3.0  # by which a fraction must pass its limit, so that a small file's noise raises no note
MOST_NAMED = 20  # columns
# The fractions of rows that may lie outside training's range, lie outside its middle 90%, or be newly missing.
OUTSIDE_RANGE, OUTSIDE_MIDDLE, NEWLY_MISSING = 0.02, 0.6, 0.1
# Numbers that are dates, and so move on: years, 202405, 20240531, and seconds and milliseconds since 1970.
CALENDARS = ((1900, 2100), (190001, 210012), (19000101, 21001231), (1e9, 4e9), (1e12, 4e12))

log = logging.getLogger(__name__)


class Bounds(NamedTuple):
    low: float
    high: float
    limit: float  # of the fraction of values outside them
    what: str  # how a note describes such values


class Watch:
    """Counts over a table's chunks, and reports once at the end."""

    def __init__(self, encoder: Encoder, n_trained: int | None = None) -> None:
        self.encoder = encoder
        self.tolerance = 10 / n_trained if n_trained else 0.03  # few training rows may have missed this fraction
        self.n_rows = 0
        self.n_unseen: collections.Counter[str] = collections.Counter()
        self.n_missing: collections.Counter[str] = collections.Counter()
        self.n_outside: collections.Counter[tuple[str, Bounds]] = collections.Counter()

    def encode(self, columns: Mapping[str, Column]) -> np.ndarray:
        inputs = self.encoder.encode(columns, self.n_unseen)
        if len(inputs) < FEWEST_ROWS:
            return inputs
        self.n_rows += len(inputs)
        for name in self.encoder.formats:
            self.n_missing[name] += int(_is_missing(columns[name]).sum())
        for number in self.encoder.numbers:
            values = np.asarray(columns[number.name])
            for bounds in _bounds(number):
                self.n_outside[number.name, bounds] += int(((values < bounds.low) | (values > bounds.high)).sum())
        return inputs

    def report(self) -> None:
        if self.n_unseen:
            where = brief(f"{name} ({n:,})" for name, n in self.n_unseen.items())
            log.warning(
                f"{count(self.n_unseen.total(), 'cell')} held a category that the model has not learnt, and counted "
                f"as unknown: {where}."
            )
        if drifted := self.drifted():
            lines = [f"  {shorten(name)}: {why}" for name, why in list(drifted.items())[:MOST_NAMED]]
            if rest := list(drifted)[MOST_NAMED:]:
                lines.append(f"  Also {brief(rest, 100)}.")
            log.warning("These rows are unlike training's, so predictions may be wrong:\n" + "\n".join(lines))

    def drifted(self) -> dict[str, str]:
        """What has changed in each column."""
        found: dict[str, str] = {}
        usual = _missing_in_training(self.encoder)
        for name, n_missing in self.n_missing.items():
            limit = usual[name] + (1 - usual[name]) * min(NEWLY_MISSING + self.tolerance, 0.5) if name in usual else 1
            if n_missing == self.n_rows >= 20 or _is_clearly_above(limit, n_missing, self.n_rows):
                before = f", against {usual[name]:.0%} in training" if name in usual else ""
                found[name] = f"missing in {n_missing / self.n_rows:.0%} of the rows{before}."
        for (name, bounds), n_outside in self.n_outside.items():
            n_filled = self.n_rows - self.n_missing[name]
            if _is_clearly_above(bounds.limit + self.tolerance, n_outside, n_filled):
                found.setdefault(name, f"{n_outside / n_filled:.0%} of the values are {bounds.what}.")
        return found


def _is_missing(column: Column) -> np.ndarray:
    return column.map(list(map(spelling.is_missing, column.values))) if isinstance(column, Text) else np.isnan(column)


def _is_clearly_above(limit: float, n_found: int, n_rows: int) -> bool:
    return n_found > 0 and metrics.wilson_interval(n_found, n_rows, STANDARD_ERRORS)[0] > limit


def _missing_in_training(encoder: Encoder) -> dict[str, float]:
    """The fraction of missing values in each column for which the model file has it."""
    fractions = {each.name: each.gap_share for each in encoder.numbers if each.gap_share or not each.flags_gaps}
    for category in encoder.categories:
        if "" not in category.codes:
            fractions[category.name] = 0.0
        elif category.name in encoder.shares:
            fractions[category.name] = encoder.shares[category.name][category.codes[""]]
    return fractions


def _bounds(number: NumericFeature) -> list[Bounds]:
    """Training's range, and its middle, which shows values that have shrunk into one corner of that range."""
    if not number.quantiles:
        return []
    least, low, *_, high, greatest = number.quantiles
    if number.format.kind == "date" and not number.format.clock:
        first = np.datetime64(math.floor(least), "D") if math.isfinite(least) else ""
        return [Bounds(least, math.inf, OUTSIDE_MIDDLE, f"before training's first date, {first}")]
    for start, end in CALENDARS:
        if start <= low and high <= end and (math.isinf(least) or (start <= least and greatest <= end)):
            return [Bounds(start, end, OUTSIDE_RANGE, f"no dates like training's, {low:g} to {high:g}")]
    return [
        Bounds(least, greatest, OUTSIDE_RANGE, f"outside training's range, {least:g} to {greatest:g}"),
        Bounds(low, high, OUTSIDE_MIDDLE, f"outside training's usual range, {low:g} to {high:g}"),
    ]
