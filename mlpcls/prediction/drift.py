"""Data drift: notes on new rows that are unlike training's.

Each check allows for the sampling noise of both the training rows and the new ones.
"""

import collections
import logging
import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from mlpcls import metrics
from mlpcls.data.categories import MISSING, UNKNOWN, CategoricalFeature
from mlpcls.data.encoding import Encoder, NumericFeature
from mlpcls.data.reading import spelling
from mlpcls.data.reading.columns import Column, Text
from mlpcls.messages import brief, count, shorten
from mlpcls.prediction.classifier import Classifier

MIN_ROWS = 5  # with fewer, only extreme values and unknown categories are noted
MAX_NOTES = 20  # further columns are only named
MAX_NAMED_COLUMNS = 100

# The fractions of the rows that pass without a note.
MAX_OUTSIDE_RANGE = 0.02
MAX_EARLY_DATES = 0.6  # a file may well reach further back than training's did
MAX_NEWLY_MISSING = 0.1
MAX_UNUSUAL_VECTORS = 0.3  # in training, it is 0.1 by definition

# Few training rows may have missed some of the values, so a tolerance is added to those fractions.
TOLERATED_TRAINING_ROWS = 10  # it is this many, as a fraction of the training rows
MAX_TOLERANCE = 0.4
ASSUMED_TRAINING_ROWS = 300  # if the model doesn't record their number

# Margins for noise. They are wide, since a table has many columns that could raise a false alarm.
FRACTION_Z = 3.0  # standard errors, for a fraction of the rows
FREQUENCY_Z = 3.5  # standard errors, for the largest change among many frequencies
KS_CRITICAL_VALUE = 2.0  # of the Kolmogorov-Smirnov test, at a p-value below 0.001
TOO_RARE_MARGIN = 1.5  # times the fraction of training rows whose category was too rare to learn
SEEN_ONCE_MARGIN = 2  # times the fraction whose category was seen once

# Changes that are too small to matter, however sure they are.
MAX_KS_DISTANCE = 0.2
MAX_ESTIMATED_KS_DISTANCE = 0.7  # if training's quantiles were only estimated from the scaling
MAX_EFFECT_SIZE = 0.3  # Cohen's h, as from 50% to 65% or from 2% to 8%

TAIL_WIDTHS = 6  # a long tail has more to come, so a value must be this many beyond it to be far
MIN_ROWS_ALL_MISSING = 20  # a column that is missing in all of so many rows is always noted

# Text is noted if much less of it is in the vocabulary than in training.
MIN_RELATIVE_COVERAGE = 0.6
MIN_TRAINING_COVERAGE = 0.5  # with less, as for codes and names, new text is unknown anyway
MIN_NGRAMS = 100  # fewer are too noisy

# Numbers that stand for dates, and so are expected to leave training's range.
CALENDAR_RANGES = (
    (1900, 2100),  # years
    (190001, 210012),  # as 202405
    (19000101, 21001231),  # as 20240531
    (1e9, 4e9),  # seconds since 1970
    (1e12, 4e12),  # milliseconds since 1970
)

log = logging.getLogger(__name__)


class ExpectedRange(NamedTuple):
    """The range in which a numeric column's new values should lie."""

    low: float
    high: float
    description: str  # of the values outside it, for a note
    max_outside: float = MAX_OUTSIDE_RANGE  # the fraction of values that may lie outside it
    is_time: bool = False


class NumberCounts:
    """Running counts of where a numeric column's new values lie among training's."""

    def __init__(self, number: NumericFeature) -> None:
        self.number = number
        self.expected = _expected_range(number)
        self.n_values = 0  # that are not missing
        self.n_outside = 0  # of the expected range
        self.n_far_outside = 0
        self.n_below = np.zeros(len(number.quantiles), int)  # each of training's quantiles
        self.n_at_or_below = np.zeros(len(number.quantiles), int)

    def add(self, values: np.ndarray) -> None:
        """Count further values, none of which is missing."""
        values = np.sort(values)
        low = self.expected.low
        high = self.expected.high
        margin = self._far_margin()
        self.n_values += len(values)
        self.n_outside += _count_outside(values, low, high)
        self.n_far_outside += _count_outside(values, low - margin, high + margin)
        self.n_below += values.searchsorted(self.number.quantiles)
        self.n_at_or_below += values.searchsorted(self.number.quantiles, "right")

    def note(self, n_trained: int) -> str | None:
        """Describe how the values have left training's range or shifted within it, if they have."""
        if self.n_values == 0 or not self.number.quantiles:
            return None
        tolerance = _tolerance(n_trained)
        description = self.expected.description

        limit = self.expected.max_outside + tolerance
        if self.n_values >= MIN_ROWS and _is_clearly_above(limit, self.n_outside, self.n_values):
            return f"{self.n_outside / self.n_values:.0%} of the values are {description}."
        if self.n_far_outside > (MAX_OUTSIDE_RANGE + tolerance) * self.n_values:
            return f"{count(self.n_far_outside, 'value')} far {description}."
        if self.expected.is_time:  # which is meant to move on
            return None
        return self._shift_note(n_trained)

    def _far_margin(self) -> float:
        """Return how far outside the expected range a value must lie to be called far."""
        quantiles = self.number.quantiles
        margin = self.expected.high - self.expected.low
        if quantiles:
            tail_width = max(quantiles[1] - quantiles[0], quantiles[-1] - quantiles[-2])
            margin = max(margin, TAIL_WIDTHS * tail_width)
        if margin == 0:  # a constant column has no scale to judge by
            return math.inf
        return margin

    def _shift_note(self, n_trained: int) -> str | None:
        """Say whether the values are lower or higher than training's, if clearly so.

        The measure is the Kolmogorov-Smirnov distance, taken at training's quantiles.
        """
        number = self.number
        levels = np.linspace(0, 1, len(number.quantiles))
        # Counting on both sides of each quantile allows for ties.
        upward_shift = (levels - self.n_at_or_below / self.n_values).max()
        downward_shift = (self.n_below / self.n_values - levels).max()

        n_training_values = n_trained * (1 - number.gap_share)
        noise = KS_CRITICAL_VALUE * math.sqrt(1 / self.n_values + 1 / n_training_values)
        limit = MAX_KS_DISTANCE + noise
        if math.isinf(number.quantiles[0]):  # the mark of estimated quantiles
            limit = max(limit, MAX_ESTIMATED_KS_DISTANCE)
        if max(upward_shift, downward_shift) <= limit:
            return None

        direction = "lower" if downward_shift > upward_shift else "higher"
        return (
            f"the values are {direction} than in training, where the median was {number.median:g}."
        )


class DriftMonitor:
    """Encodes a table chunk by chunk, keeps counts of its values, and reports drift at the end."""

    def __init__(self, encoder: Encoder, class_sizes: np.ndarray | None) -> None:
        self.encoder = encoder
        self.n_trained = ASSUMED_TRAINING_ROWS if class_sizes is None else int(class_sizes.sum())
        self.n_rows = 0

        # Each of these is by column name.
        self.number_counts = {number.name: NumberCounts(number) for number in encoder.numbers}
        self.code_counts: dict[str, np.ndarray] = {}
        self.n_unseen: collections.Counter[str] = collections.Counter()
        self.n_missing: collections.Counter[str] = collections.Counter()
        self.n_unusual_vectors: collections.Counter[str] = collections.Counter()
        self.n_ngrams: collections.Counter[str] = collections.Counter()
        self.n_known_ngrams: collections.Counter[str] = collections.Counter()

    def encode(self, columns: Mapping[str, Column]) -> np.ndarray:
        """Encode a chunk of rows as the network's inputs, and add its values to the counts."""
        inputs = self.encoder.encode(columns, self.n_unseen)
        self.n_rows += len(inputs)
        self._count_numbers(columns)
        self._count_vectors(columns)
        if self.n_rows >= MIN_ROWS:
            self._count_categories(inputs)
            self._count_strings(columns)
        return inputs

    def report(self) -> None:
        """Log a warning about unknown categories, and one about the columns that have drifted."""
        self._report_unseen_categories()
        notes = self.drifted()
        if not notes:
            return
        names = list(notes)
        lines = ["These rows are unlike training's, so predictions may be wrong:"]
        lines += [f"  {shorten(name)}: {notes[name]}" for name in names[:MAX_NOTES]]
        if len(names) > MAX_NOTES:
            lines.append(f"  Also {brief(names[MAX_NOTES:], MAX_NAMED_COLUMNS)}.")
        log.warning("\n".join(lines))

    def drifted(self) -> dict[str, str]:
        """Return a note for each column that has drifted, which says what has changed."""
        notes = {name: counts.note(self.n_trained) for name, counts in self.number_counts.items()}
        if self.n_rows >= MIN_ROWS:
            for category in self.encoder.categories:
                notes[category.name] = self._category_note(category)
            notes |= self._text_notes()
            notes |= self._vector_notes()
            notes |= self._missing_notes()
        return {name: note for name, note in notes.items() if note is not None}

    def _count_numbers(self, columns: Mapping[str, Column]) -> None:
        """Count each numeric column's missing values, and where its other values lie."""
        for name, counts in self.number_counts.items():
            values = np.asarray(columns[name])
            present = values[~np.isnan(values)]
            self.n_missing[name] += len(values) - len(present)
            counts.add(present)

    def _count_vectors(self, columns: Mapping[str, Column]) -> None:
        """Count the vectors that are missing, or at an unusual distance from training's center."""
        for vector in self.encoder.vectors:
            if not vector.distances or vector.format.kind != "vector":
                continue
            distances = vector.distance(np.asarray(columns[vector.name]))
            low, high = vector.distances
            is_unusual = (distances < low) | (distances >= high)
            self.n_missing[vector.name] += int(np.isnan(distances).sum())
            self.n_unusual_vectors[vector.name] += int(is_unusual.sum())

    def _count_categories(self, inputs: np.ndarray) -> None:
        """Count the encoded rows that have each code of each categorical column."""
        for category in self.encoder.categories:
            name = category.name
            codes = inputs[:, self.encoder.indices(name)[0]].astype(int)
            counts = np.bincount(codes[codes != UNKNOWN], minlength=len(category.level_names))
            self.code_counts[name] = self.code_counts.get(name, 0) + counts

    def _count_strings(self, columns: Mapping[str, Column]) -> None:
        """Count the missing values of all columns of strings, and the n-grams of the texts."""
        strings = {name: column for name, column in columns.items() if isinstance(column, Text)}
        for name, column in strings.items():
            is_missing = column.map([spelling.is_missing(value) for value in column.values])
            self.n_missing[name] += int(is_missing.sum())
        for text in self.encoder.texts:
            n_known, n_ngrams = text.count_known(strings[text.name])
            self.n_known_ngrams[text.name] += n_known
            self.n_ngrams[text.name] += n_ngrams

    def _category_note(self, category: CategoricalFeature) -> str | None:
        """Describe the category whose frequency has changed most, if any clearly has."""
        if category.name not in self.encoder.shares:
            return None
        trained = np.array(self.encoder.shares[category.name])
        new = self.code_counts[category.name] / self.n_rows
        code = _most_changed(new, trained, self.n_rows, self.n_trained)
        if code is None:
            return None
        name = shorten(category.level_names[code])
        return f"{new[code]:.0%} of the rows are {name!r}, against {trained[code]:.0%} in training."

    def _text_notes(self) -> dict[str, str]:
        """Describe the text columns of which the vocabulary covers much less than in training."""
        notes = {}
        for text in self.encoder.texts:
            n_ngrams = self.n_ngrams[text.name]
            if text.known <= MIN_TRAINING_COVERAGE or n_ngrams < MIN_NGRAMS:
                continue
            n_known = self.n_known_ngrams[text.name]
            if n_known < MIN_RELATIVE_COVERAGE * text.known * n_ngrams:
                coverage = n_known / n_ngrams
                notes[text.name] = f"{coverage:.0%} of the text is known, against {text.known:.0%}."
        return notes

    def _vector_notes(self) -> dict[str, str]:
        """Describe the vector columns in which many vectors lie at an unusual distance."""
        limit = MAX_UNUSUAL_VECTORS + _tolerance(self.n_trained)
        notes = {}
        for name, n_unusual in self.n_unusual_vectors.items():
            if _is_clearly_above(limit, n_unusual, self.n_rows):
                fraction = n_unusual / self.n_rows
                notes[name] = (
                    f"{fraction:.0%} of the vectors are unusually near or far from the mean."
                )
        return notes

    def _missing_notes(self) -> dict[str, str]:
        """Describe the columns that are missing in all rows, or far more often than in training."""
        missing_in_training = _missing_in_training(self.encoder)
        max_newly_missing = MAX_NEWLY_MISSING + _tolerance(self.n_trained)
        notes = {}
        for name, n_missing in self.n_missing.items():
            is_always_missing = n_missing == self.n_rows and self.n_rows >= MIN_ROWS_ALL_MISSING
            is_more_often_missing = False
            comparison = ""
            if name in missing_in_training:
                usual = missing_in_training[name]
                limit = usual + (1 - usual) * max_newly_missing
                is_more_often_missing = _is_clearly_above(limit, n_missing, self.n_rows)
                comparison = f", against {usual:.0%} in training"
            if is_always_missing or is_more_often_missing:
                notes[name] = f"missing in {n_missing / self.n_rows:.0%} of the rows{comparison}."
        return notes

    def _report_unseen_categories(self) -> None:
        """Log a warning about the columns that have more unknown categories than is usual."""
        unseen = {
            name: n_cells
            for name, n_cells in self.n_unseen.items()
            if _is_clearly_above(self._max_unseen_fraction(name), n_cells, self.n_rows)
        }
        if not unseen:
            return
        cells = count(sum(unseen.values()), "cell")
        columns = brief(f"{name} ({n_cells:,})" for name, n_cells in unseen.items())
        log.warning(
            f"{cells} held a category that the model has not learnt, "
            f"and counted as unknown: {columns}."
        )

    def _max_unseen_fraction(self, name: str) -> float:
        """Return the fraction of unknown categories that a column could have without any drift.

        The training file has some too: those too rare to learn, and those of its test rows alone.
        """
        frequencies = np.array(self.encoder.shares.get(name, [1.0]))
        too_rare = 1 - frequencies.sum()
        # By Good-Turing, a new category is as likely as all that were seen once together.
        training_counts = frequencies * self.n_trained
        seen_once = frequencies[training_counts < 1.5].sum()
        # By the rule of three, what never happened in n rows may still have a chance of 3 / n.
        never_seen = 3 / self.n_trained
        return TOO_RARE_MARGIN * too_rare + SEEN_ONCE_MARGIN * seen_once + never_seen


def report_mean_prediction(classifier: Classifier, mean: np.ndarray, n_rows: int) -> None:
    """Log a warning if a class's mean probability over the new rows is unlike training's."""
    trained_mean = classifier.mean_prediction
    if trained_mean is None or classifier.class_sizes is None:
        return
    index = _most_changed(mean, trained_mean, n_rows, classifier.class_sizes.sum())
    if index is None:
        return
    name = shorten(classifier.classes[index])
    log.warning(
        f"The mean probability of {name!r} is {mean[index]:.3f} here, "
        f"against {trained_mean[index]:.3f} in training."
    )


def columns_outside_range(encoder: Encoder, inputs: np.ndarray) -> list[str]:
    """For each encoded row, name the numeric columns that lie outside training's range: "a; b"."""
    names_by_row: list[list[str]] = [[] for _ in inputs]
    for number in encoder.numbers:
        expected = _expected_range(number)
        low, high = number.scale(np.array([expected.low, expected.high])).astype(np.float32)
        scaled = inputs[:, encoder.indices(number.name)[0]]
        for row in np.flatnonzero((scaled < low) | (scaled > high)):
            names_by_row[row].append(number.name)
    return ["; ".join(names) for names in names_by_row]


def _expected_range(number: NumericFeature) -> ExpectedRange:
    """Return the range that new values should lie in: training's, or a wider one for dates."""
    quantiles = number.quantiles
    if not quantiles:  # nothing is known of training's values
        quantiles = [-math.inf, -math.inf, math.inf, math.inf]
    minimum = quantiles[0]
    maximum = quantiles[-1]

    if number.format.kind == "date" and not number.format.clock:
        first_date = np.datetime64(math.floor(minimum), "D") if math.isfinite(minimum) else ""
        description = f"before training's first date, {first_date}"
        return ExpectedRange(minimum, math.inf, description, MAX_EARLY_DATES, is_time=True)

    known_quantiles = quantiles
    if math.isinf(minimum):  # estimated quantiles have no minimum and maximum
        known_quantiles = quantiles[1:-1]
    for start, end in CALENDAR_RANGES:
        if start <= known_quantiles[0] and known_quantiles[-1] <= end:
            description = f"outside the range of dates like training's, {quantiles[1]:g}"
            return ExpectedRange(start, end, description, is_time=True)

    description = f"outside training's range, {minimum:g} to {maximum:g}"
    return ExpectedRange(minimum, maximum, description)


def _missing_in_training(encoder: Encoder) -> dict[str, float]:
    """Return the fraction of missing training values, for each column where the model has it."""
    fractions = {}
    for number in encoder.numbers:
        # An indicator beside a fraction of 0 means that the fraction was not recorded.
        if number.gap_share > 0 or not number.flags_gaps:
            fractions[number.name] = number.gap_share
    for category in encoder.categories:
        if MISSING not in category.codes:
            fractions[category.name] = 0.0
        elif category.name in encoder.shares:
            fractions[category.name] = encoder.shares[category.name][category.codes[MISSING]]
    return fractions


def _most_changed(new: np.ndarray, trained: np.ndarray, n_new: int, n_trained: int) -> int | None:
    """Return the index of the proportion that has changed most, or None if none clearly has."""
    new = (new * n_new + 3 / 8) / (n_new + 3 / 4)  # Anscombe's correction, for counts near 0
    effect_sizes = np.abs(_arcsine_transform(new) - _arcsine_transform(trained))
    noise = FREQUENCY_Z * math.sqrt(1 / n_new + 1 / n_trained)
    if effect_sizes.max() > MAX_EFFECT_SIZE + noise:
        return int(effect_sizes.argmax())
    return None


def _arcsine_transform(proportions: np.ndarray) -> np.ndarray:
    """Put proportions on the scale of Cohen's h, where their noise is the same at every size."""
    return 2 * np.arcsin(np.sqrt(proportions.clip(0, 1)))


def _tolerance(n_trained: int) -> float:
    """Return the fraction of ordinary values that so few training rows may have missed."""
    return min(TOLERATED_TRAINING_ROWS / n_trained, MAX_TOLERANCE)


def _is_clearly_above(limit: float, n_counted: int, n_rows: int) -> bool:
    """Whether the fraction `n_counted / n_rows` exceeds the limit by more than noise explains."""
    if n_counted == 0:
        return False
    lower_bound, _ = metrics.wilson_interval(n_counted, n_rows, FRACTION_Z)
    return lower_bound > limit


def _count_outside(sorted_values: np.ndarray, low: float, high: float) -> int:
    """Count the values that are below `low` or above `high`."""
    n_inside = sorted_values.searchsorted(high, "right") - sorted_values.searchsorted(low)
    return len(sorted_values) - int(n_inside)
