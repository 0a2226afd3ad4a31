"""Data drift: notes on new rows that are unlike training's. Each check allows for the noise of both samples."""

import collections
import logging
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from mlpcls import metrics
from mlpcls.data.categories import CategoricalFeature
from mlpcls.data.encoding import Encoder, NumericFeature
from mlpcls.data.reading import spelling
from mlpcls.data.reading.columns import Column, Text
from mlpcls.messages import brief, count, shorten
from mlpcls.prediction.classifier import Classifier

MIN_ROWS = 5  # below which only extreme values and unknown categories are noted
MAX_NAMED = 20  # columns
OUTSIDE_RANGE, TOO_EARLY, NEWLY_MISSING = (
    0.02,
    0.6,
    0.1,
)  # the fractions of the rows that pass without a note
KS_DISTANCE, KS_IF_ESTIMATED = (
    0.2,
    0.7,
)  # the second is for quantiles that were estimated from the scaling
EFFECT_SIZE = 0.3  # Cohen's h, as from 50% to 65% or from 2% to 8%
UNUSUAL_VECTORS = 0.3  # in training, it is 0.1 by definition
KNOWN_TEXT = 0.6  # of the fraction of training's n-grams that are in the vocabulary
# Numbers that are dates, and so move on: years, 202405, 20240531, and seconds and milliseconds since 1970.
CALENDARS = ((1900, 2100), (190001, 210012), (19000101, 21001231), (1e9, 4e9), (1e12, 4e12))

log = logging.getLogger(__name__)


class Range(NamedTuple):
    low: float
    high: float
    what: str  # how a note describes the values outside it
    limit: float = OUTSIDE_RANGE
    is_time: bool = False


class DriftMonitor:
    """Counts over a table's chunks, and reports once at the end."""

    def __init__(self, encoder: Encoder, class_sizes: np.ndarray | None) -> None:
        self.encoder = encoder
        self.n_trained = 300 if class_sizes is None else int(class_sizes.sum())
        self.tolerance = min(
            10 / self.n_trained, 0.4
        )  # few training rows may have missed this fraction of the values
        self.n_rows = 0
        self.n_unseen: collections.Counter[str] = collections.Counter()
        self.n_missing: collections.Counter[str] = collections.Counter()
        self.counts: dict[tuple[str, str], Any] = collections.defaultdict(
            int
        )  # by column, and what is counted

    def encode(self, columns: Mapping[str, Column]) -> np.ndarray:
        inputs = self.encoder.encode(columns, self.n_unseen)
        self.n_rows += len(inputs)
        for number in self.encoder.numbers:
            self._count_numbers(number, np.asarray(columns[number.name]))
        for vector in self.encoder.vectors:
            if vector.distances and vector.format.kind == "vector":
                distances = vector.distance(np.asarray(columns[vector.name]))
                self.n_missing[vector.name] += int(np.isnan(distances).sum())
                least, greatest = vector.distances
                self.counts[vector.name, "unusual"] += (
                    (distances < least) | (distances >= greatest)
                ).sum()
        if self.n_rows < MIN_ROWS:
            return inputs
        for category in self.encoder.categories:
            codes = inputs[:, self.encoder.indices(category.name)[0]].astype(int)
            self.counts[category.name, "codes"] += np.bincount(
                codes[codes >= 0], minlength=len(category.level_names)
            )
        cells = {name: column for name, column in columns.items() if isinstance(column, Text)}
        for name, column in cells.items():
            self.n_missing[name] += int(
                column.map(list(map(spelling.is_missing, column.values))).sum()
            )
        for text in self.encoder.texts:
            self.counts[text.name, "n-grams"] += np.array(text.count_known(cells[text.name]))
        return inputs

    def report(self) -> None:
        if unseen := {
            name: n for name, n in self.n_unseen.items() if self._is_more_than_usual(name, n)
        }:
            where = brief(f"{name} ({n:,})" for name, n in unseen.items())
            log.warning(
                f"{count(sum(unseen.values()), 'cell')} held a category that the model has not learnt, and counted "
                f"as unknown: {where}."
            )
        if drifted := self.drifted():
            lines = [f"  {shorten(name)}: {why}" for name, why in list(drifted.items())[:MAX_NAMED]]
            if rest := list(drifted)[MAX_NAMED:]:
                lines.append(f"  Also {brief(rest, 100)}.")
            log.warning(
                "These rows are unlike training's, so predictions may be wrong:\n"
                + "\n".join(lines)
            )

    def drifted(self) -> dict[str, str]:
        """What has changed in each column."""
        notes = {number.name: self._number_note(number) for number in self.encoder.numbers}
        if self.n_rows >= MIN_ROWS:
            notes |= {
                category.name: self._category_note(category) for category in self.encoder.categories
            }
            for text in self.encoder.texts:
                n_known, n_ngrams = self.counts[text.name, "n-grams"]
                if (
                    text.known > 0.5
                    and n_ngrams >= 100
                    and n_known < KNOWN_TEXT * text.known * n_ngrams
                ):
                    notes[text.name] = (
                        f"{n_known / n_ngrams:.0%} of the text is known, against {text.known:.0%}."
                    )
            for name in (vector.name for vector in self.encoder.vectors):
                if _is_clearly_above(
                    UNUSUAL_VECTORS + self.tolerance, n := self.counts[name, "unusual"], self.n_rows
                ):
                    notes[name] = (
                        f"{n / self.n_rows:.0%} of the vectors are unusually near or far from the mean."
                    )
            notes |= self._missing_notes()
        return {name: note for name, note in notes.items() if note}

    def _count_numbers(self, number: NumericFeature, values: np.ndarray) -> None:
        filled = np.sort(values[~np.isnan(values)])
        self.n_missing[number.name] += len(values) - len(filled)
        low, high, *_ = _expected_range(number)
        tails = (
            np.diff(number.quantiles)[[0, -1]] if number.quantiles else [0]
        )  # a long tail has more to come
        width = max(high - low, 6 * max(tails)) or math.inf
        for what, edges in (("range", [low, high]), ("wide range", [low - width, high + width])):
            self.counts[number.name, what] += filled.searchsorted(
                edges[1], "right"
            ) - filled.searchsorted(edges[0])
        self.counts[number.name, "below"] += filled.searchsorted(number.quantiles)
        self.counts[number.name, "up to"] += filled.searchsorted(number.quantiles, "right")

    def _number_note(self, number: NumericFeature) -> str | None:
        if not (n_filled := self.n_rows - self.n_missing[number.name]) or not number.quantiles:
            return None
        expected = _expected_range(number)
        n_outside = n_filled - self.counts[number.name, "range"]
        if n_filled >= MIN_ROWS and _is_clearly_above(
            expected.limit + self.tolerance, n_outside, n_filled
        ):
            return f"{n_outside / n_filled:.0%} of the values are {expected.what}."
        if (n_far := n_filled - self.counts[number.name, "wide range"]) > (
            OUTSIDE_RANGE + self.tolerance
        ) * n_filled:
            return f"{count(n_far, 'value')} far {expected.what}."
        # The Kolmogorov-Smirnov distance at training's quantiles. Counting on both sides of each allows for ties.
        levels = np.linspace(0, 1, len(number.quantiles))
        too_few = levels - self.counts[number.name, "up to"] / n_filled
        too_many = self.counts[number.name, "below"] / n_filled - levels
        noise = 2 * math.sqrt(1 / n_filled + 1 / (self.n_trained * (1 - number.gap_share)))
        limit = max(KS_DISTANCE + noise, KS_IF_ESTIMATED if math.isinf(number.quantiles[0]) else 0)
        if expected.is_time or max(too_few.max(), too_many.max()) <= limit:
            return None
        direction = "lower" if too_many.max() > too_few.max() else "higher"
        return (
            f"the values are {direction} than in training, where the median was {number.median:g}."
        )

    def _category_note(self, category: CategoricalFeature) -> str | None:
        if category.name not in self.encoder.shares:
            return None
        now, then = (
            self.counts[category.name, "codes"] / self.n_rows,
            self.encoder.shares[category.name],
        )
        if (code := _most_changed(now, np.array(then), self.n_rows, self.n_trained)) is None:
            return None
        level = shorten(category.level_names[code])
        return f"{now[code]:.0%} of the rows are {level!r}, against {then[code]:.0%} in training."

    def _missing_notes(self) -> dict[str, str]:
        notes = {}
        usual = _missing_in_training(self.encoder)
        for name, n_missing in self.n_missing.items():
            limit = (
                usual[name] + (1 - usual[name]) * (NEWLY_MISSING + self.tolerance)
                if name in usual
                else 1
            )
            if n_missing == self.n_rows >= 20 or _is_clearly_above(limit, n_missing, self.n_rows):
                before = f", against {usual[name]:.0%} in training" if name in usual else ""
                notes[name] = f"missing in {n_missing / self.n_rows:.0%} of the rows{before}."
        return notes

    def _is_more_than_usual(self, name: str, n_unseen: int) -> bool:
        """The training file has unknown categories too: those too rare to learn, and those of its test rows alone."""
        frequencies = np.array(self.encoder.shares.get(name, [1.0]))
        too_rare = 1 - frequencies.sum()
        seen_once = frequencies[
            frequencies * self.n_trained < 1.5
        ].sum()  # Good-Turing: the chance of a new value
        return _is_clearly_above(
            1.5 * too_rare + 2 * seen_once + 3 / self.n_trained, n_unseen, self.n_rows
        )


def report_mean_prediction(classifier: Classifier, mean: np.ndarray, n_rows: int) -> None:
    usual, sizes = classifier.mean_prediction, classifier.class_sizes
    if (
        usual is not None
        and sizes is not None
        and (c := _most_changed(mean, usual, n_rows, sizes.sum())) is not None
    ):
        name = shorten(classifier.classes[c])
        log.warning(
            f"The mean probability of {name!r} is {mean[c]:.3f} here, against {usual[c]:.3f} in training."
        )


def _most_changed(now: np.ndarray, then: np.ndarray, n_now: int, n_then: int) -> int | None:
    """The index of the proportion that has changed most, if that is clearly more than chance."""
    now = (now * n_now + 3 / 8) / (n_now + 3 / 4)  # Anscombe's correction, for counts near 0
    changes = 2 * np.abs(np.arcsin(np.sqrt(now.clip(0, 1))) - np.arcsin(np.sqrt(then.clip(0, 1))))
    noise = 3.5 * math.sqrt(1 / n_now + 1 / n_then)
    return int(changes.argmax()) if changes.max() > EFFECT_SIZE + noise else None


def columns_outside_range(encoder: Encoder, inputs: np.ndarray) -> list[str]:
    """For each encoded row, the names of its numbers that lie outside training's range."""
    names: list[list[str]] = [[] for _ in inputs]
    for number in encoder.numbers:
        low, high = number.scale(np.array(_expected_range(number)[:2])).astype(np.float32)
        scaled = inputs[:, encoder.indices(number.name)[0]]
        for row in np.flatnonzero((scaled < low) | (scaled > high)):
            names[row].append(number.name)
    return list(map("; ".join, names))


def _is_clearly_above(limit: float, n_found: int, n_rows: int) -> bool:
    return n_found > 0 and metrics.wilson_interval(n_found, n_rows, 3.0)[0] > limit


def _missing_in_training(encoder: Encoder) -> dict[str, float]:
    """The fraction of missing values in each column for which the model file has it."""
    fractions = {
        each.name: each.gap_share
        for each in encoder.numbers
        if each.gap_share or not each.flags_gaps
    }
    for category in encoder.categories:
        if "" not in category.codes:
            fractions[category.name] = 0.0
        elif category.name in encoder.shares:
            fractions[category.name] = encoder.shares[category.name][category.codes[""]]
    return fractions


def _expected_range(number: NumericFeature) -> Range:
    """Training's range, but for dates, which are expected to move on."""
    least, low, *_, high, greatest = number.quantiles or [-math.inf, -math.inf, math.inf, math.inf]
    if number.format.kind == "date" and not number.format.clock:
        first = np.datetime64(math.floor(least), "D") if math.isfinite(least) else ""
        return Range(
            least, math.inf, f"before training's first date, {first}", TOO_EARLY, is_time=True
        )
    for start, end in CALENDARS:
        if (
            start <= low
            and high <= end
            and (math.isinf(least) or (start <= least and greatest <= end))
        ):
            return Range(
                start, end, f"outside the range of dates like training's, {low:g}", is_time=True
            )
    return Range(least, greatest, f"outside training's range, {least:g} to {greatest:g}")
