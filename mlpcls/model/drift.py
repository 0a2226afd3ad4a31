"""Notes on new rows that are unlike training's: values outside its range, many more gaps, and unknown categories."""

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
STANDARD_ERRORS = 3.0  # by which a share must pass its limit, so that a small file's luck raises no note
MOST_NAMED = 20  # columns
# The shares of rows that may lie outside training's range, lie outside its middle, or have gaps that it didn't have.
OUTSIDE_RANGE, OUTSIDE_MIDDLE, NEW_GAPS = 0.02, 0.6, 0.1
# Numbers that are dates, and so move on: years, 202405, 20240531, and seconds and milliseconds since 1970.
CALENDARS = ((1900, 2100), (190001, 210012), (19000101, 21001231), (1e9, 4e9), (1e12, 4e12))

log = logging.getLogger(__name__)


class Bounds(NamedTuple):
    low: float
    high: float
    limit: float  # of the share of values outside them
    what: str  # how a note describes such values


class Watch:
    """Counts over a table's chunks, and reports once at the end."""

    def __init__(self, encoder: Encoder, n_trained: int | None = None) -> None:
        self.encoder = encoder
        self.luck = 10 / n_trained if n_trained else 0.03  # few training rows may have missed this share of the values
        self.n_rows = 0
        self.n_unseen: collections.Counter[str] = collections.Counter()
        self.n_gaps: collections.Counter[str] = collections.Counter()
        self.n_outside: collections.Counter[tuple[str, Bounds]] = collections.Counter()

    def encode(self, columns: Mapping[str, Column]) -> np.ndarray:
        inputs = self.encoder.encode(columns, self.n_unseen)
        if len(inputs) >= FEWEST_ROWS:
            self._count(columns)
            self.n_rows += len(inputs)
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
        if not self.n_rows:
            return {}
        found: dict[str, str] = {}
        for name, usual in _gap_shares(self.encoder).items():
            if self._has_gone_missing(self.n_gaps[name], usual):
                before = "" if usual is None else f", against {usual:.0%} in training"
                found[name] = f"missing in {self.n_gaps[name] / self.n_rows:.0%} of the rows{before}."
        for (name, bounds), n_outside in self.n_outside.items():
            n_filled = self.n_rows - self.n_gaps[name]
            if _is_clearly_above(bounds.limit + self.luck, n_outside, n_filled):
                found.setdefault(name, f"{n_outside / n_filled:.0%} of the values are {bounds.what}.")
        return found

    def _count(self, columns: Mapping[str, Column]) -> None:
        for name in self.encoder.formats:
            column = columns[name]
            is_missing = (
                column.map(list(map(spelling.is_missing, column.values)))
                if isinstance(column, Text)
                else np.isnan(column)
            )
            self.n_gaps[name] += int(np.count_nonzero(is_missing))
        for number in self.encoder.numbers:
            values = np.asarray(columns[number.name])
            for bounds in _bounds(number):
                is_outside = (values < bounds.low) | (values > bounds.high)
                self.n_outside[number.name, bounds] += int(np.count_nonzero(is_outside))

    def _has_gone_missing(self, n_gaps: int, usual: float | None) -> bool:
        if usual is None:
            return n_gaps == self.n_rows >= 20
        return _is_clearly_above(usual + (1 - usual) * min(NEW_GAPS + self.luck, 0.5), n_gaps, self.n_rows)


def _is_clearly_above(limit: float, n_found: int, n_rows: int) -> bool:
    return n_found > 0 and metrics.wilson_interval(n_found, n_rows, STANDARD_ERRORS)[0] > limit


def _gap_shares(encoder: Encoder) -> dict[str, float | None]:
    """In training. None where the model file doesn't say: for text, and in format 1 for a column that had gaps."""
    shares: dict[str, float | None] = dict.fromkeys(encoder.formats)
    for number in encoder.numbers:
        if number.quantiles or not number.flags_gaps:
            shares[number.name] = number.gap_share
    for category in encoder.categories:
        if "" not in category.codes:
            shares[category.name] = 0.0
        elif category.name in encoder.shares:
            shares[category.name] = encoder.shares[category.name][category.codes[""]]
    return shares


def _bounds(number: NumericFeature) -> list[Bounds]:
    """Training's range, and its middle, which shows values that have shrunk into one corner of that range."""
    least, greatest = _range(number)
    if number.format.kind == "date" and not number.format.clock:
        if not number.quantiles:
            return []
        first = np.datetime64(math.floor(least), "D")
        return [Bounds(least, math.inf, OUTSIDE_MIDDLE, f"before training's first date, {first}")]
    for start, end in CALENDARS:
        if start <= least and greatest <= end:
            return [Bounds(start, end, OUTSIDE_RANGE, f"no dates like training's, {_span(least, greatest)}")]
    if not (number.quantiles or number.knots):
        return [Bounds(least, greatest, OUTSIDE_MIDDLE, f"far from training's median, {number.median:g}")]
    bounds = [Bounds(least, greatest, OUTSIDE_RANGE, f"outside training's range, {_span(least, greatest)}")]
    if number.quantiles:
        low, high = number.quantiles[1], number.quantiles[-2]
        bounds.append(Bounds(low, high, OUTSIDE_MIDDLE, f"outside training's usual range, {_span(low, high)}"))
    return bounds


def _range(number: NumericFeature) -> tuple[float, float]:
    """Format 1 has it only under ranked scaling. Otherwise most values lie within three spreads of the centre."""
    if known := number.quantiles or number.knots:
        return known[0], known[-1]
    if (number.center, number.spread) == (0, 1):  # not scaled
        return -math.inf, math.inf
    return number.center - 3 * number.spread, number.center + 3 * number.spread


def _span(low: float, high: float) -> str:
    return f"{low:g} to {high:g}"
