"""Watches a table's rows as they are encoded, and gathers the notes on drift at its end."""

import collections
import logging
from collections.abc import Iterator, Mapping

import numpy as np

from mlpcls.data.categories import MISSING
from mlpcls.data.encoding import Encoder
from mlpcls.data.reading import spelling
from mlpcls.data.reading.columns import Column, Text
from mlpcls.messages import brief, count
from mlpcls.migrations import format_1_drift
from mlpcls.prediction.classifier import Classifier
from mlpcls.prediction.drift import noise
from mlpcls.prediction.drift.notes import DriftNote, log_column_notes
from mlpcls.prediction.drift.ranges import MIN_ROWS, RangeCounts
from mlpcls.prediction.drift.sample import RowSample
from mlpcls.prediction.drift.shifts import ShiftTests

# The fractions of the rows that pass without a note.
MAX_NEWLY_MISSING = 0.1
MAX_UNUSUAL_VECTORS = 0.3
UNUSUAL_TRAINING_VECTORS = 0.1  # by definition

TOO_RARE_MARGIN = 1.5  # times the fraction of training rows whose category was too rare to learn
SEEN_ONCE_MARGIN = 2  # times the fraction whose category was seen once
MIN_ROWS_ALL_MISSING = 20  # a column that is missing in all of so many rows is always noted

# Text is noted if much less of it is in the vocabulary than in training.
MIN_RELATIVE_COVERAGE = 0.6
MIN_TRAINING_COVERAGE = 0.5  # with less, as for codes and names, new text is unknown anyway
MIN_NGRAMS = 100  # fewer are too noisy

log = logging.getLogger(__name__)


class DriftMonitor:
    """Encodes a table chunk by chunk, keeps counts of its values, and reports drift at the end."""

    def __init__(self, classifier: Classifier) -> None:
        encoder = classifier.encoder
        self.classifier = classifier
        self.encoder = encoder
        self.n_trained = format_1_drift.n_training_rows(classifier.class_sizes)
        self.n_rows = 0
        self.sample = RowSample(len(encoder.sources), len(encoder.numbers))
        self.n_predicted = 0
        self.probability_sums = np.zeros(len(classifier.classes))
        self.notes: list[DriftNote] = []  # which `report` fills in

        # Each of these is by column name.
        self.range_counts = {number.name: RangeCounts(number) for number in encoder.numbers}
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
            self._count_strings(columns)
        self.sample.add(inputs, [np.asarray(columns[name]) for name in self.range_counts])
        return inputs

    def add_predictions(self, log_probabilities: np.ndarray) -> None:
        """Add some rows' probabilities to the mean prediction."""
        self.n_predicted += len(log_probabilities)
        self.probability_sums += np.exp(log_probabilities).sum(axis=0)

    def report(self) -> None:
        """Log the warnings, and keep a note for each column that has one in `notes`.

        The mean prediction is among `notes` only if no column can account for it.
        """
        shift_tests = ShiftTests(self.classifier, self.sample, self.n_trained)
        unseen_notes = list(self._unseen_notes())
        self._log_unseen(unseen_notes)
        column_notes = self._column_notes(shift_tests)
        log_column_notes(column_notes)
        self.notes = list({note.column: note for note in column_notes + unseen_notes}.values())

        if self.n_predicted < MIN_ROWS:
            return
        mean = self.probability_sums / self.n_predicted
        mean_note = shift_tests.mean_prediction_note(mean, self.n_predicted)
        if mean_note is not None:
            log.warning(mean_note.note)
            self.notes = self.notes or [mean_note]

    def _column_notes(self, shift_tests: ShiftTests) -> list[DriftNote]:
        """Return the plainest note on each column that has drifted."""
        notes = []
        has_enough_rows = self.n_rows >= MIN_ROWS  # fewer can only have extreme values
        for index, counts in enumerate(self.range_counts.values()):
            note = counts.note(self.n_trained)
            is_meant_to_move_on = counts.expected.is_time
            if note is None and has_enough_rows and not is_meant_to_move_on:
                note = shift_tests.number_note(index)
            notes.append(note)
        if has_enough_rows:
            notes += map(shift_tests.category_note, self.encoder.categories)
            notes += self._text_notes()
            notes += self._vector_notes()
            notes += self._missing_notes()
        last_by_column = {note.column: note for note in notes if note is not None}
        return list(last_by_column.values())

    def _count_numbers(self, columns: Mapping[str, Column]) -> None:
        """Count each numeric column's missing values, and those outside its range."""
        for name, counts in self.range_counts.items():
            values = np.asarray(columns[name], float)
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

    def _text_notes(self) -> Iterator[DriftNote]:
        """Describe the text columns of which the vocabulary covers much less than in training."""
        for text in self.encoder.texts:
            n_ngrams = self.n_ngrams[text.name]
            if text.known <= MIN_TRAINING_COVERAGE or n_ngrams < MIN_NGRAMS:
                continue
            coverage = self.n_known_ngrams[text.name] / n_ngrams
            if coverage < MIN_RELATIVE_COVERAGE * text.known:
                sentence = f"{coverage:.0%} of the text is known, against {text.known:.0%}."
                yield DriftNote(text.name, "known_text", text.known, coverage, sentence)

    def _vector_notes(self) -> Iterator[DriftNote]:
        """Describe the vector columns in which many vectors lie at an unusual distance."""
        limit = MAX_UNUSUAL_VECTORS + noise.tolerance(self.n_trained)
        usual = UNUSUAL_TRAINING_VECTORS
        for name, n_unusual in self.n_unusual_vectors.items():
            if noise.is_clearly_above(limit, n_unusual, self.n_rows):
                fraction = n_unusual / self.n_rows
                sentence = (
                    f"{fraction:.0%} of the vectors are unusually near or far from the mean, "
                    f"against {usual:.0%} in training."
                )
                yield DriftNote(name, "unusual_vectors", usual, fraction, sentence)

    def _missing_notes(self) -> Iterator[DriftNote]:
        """Describe the columns that are missing in all rows, or far more often than in training."""
        missing_in_training = _missing_in_training(self.encoder)
        max_newly_missing = MAX_NEWLY_MISSING + noise.tolerance(self.n_trained)
        for name, n_missing in self.n_missing.items():
            is_always_missing = n_missing == self.n_rows and self.n_rows >= MIN_ROWS_ALL_MISSING
            is_more_often_missing = False
            comparison = ""
            usual = missing_in_training.get(name)
            if usual is not None:
                limit = usual + (1 - usual) * max_newly_missing
                is_more_often_missing = noise.is_clearly_above(limit, n_missing, self.n_rows)
                comparison = f", against {usual:.0%} in training"
            if is_always_missing or is_more_often_missing:
                fraction = n_missing / self.n_rows
                sentence = f"missing in {fraction:.0%} of the rows{comparison}."
                yield DriftNote(name, "missing", usual, fraction, sentence)

    def _unseen_notes(self) -> Iterator[DriftNote]:
        """Describe the columns that have more unknown categories than is usual."""
        for name, n_cells in self.n_unseen.items():
            frequencies = np.array(self.encoder.shares.get(name, [1.0]))
            if _is_too_often_unseen(n_cells, self.n_rows, frequencies, self.n_trained):
                too_rare = max(0.0, round(1 - float(frequencies.sum()), 9))
                sentence = (
                    f"{count(n_cells, 'cell')} held a category that the model has not learnt."
                )
                yield DriftNote(name, "unknown_category", too_rare, n_cells / self.n_rows, sentence)

    def _log_unseen(self, notes: list[DriftNote]) -> None:
        """Log one warning about all the columns that have unknown categories."""
        if not notes:
            return
        unseen = {note.column: self.n_unseen[str(note.column)] for note in notes}
        cells = count(sum(unseen.values()), "cell")
        columns = brief(f"{name} ({n_cells:,})" for name, n_cells in unseen.items())
        log.warning(
            f"{cells} held a category that the model has not learnt, "
            f"and counted as unknown: {columns}."
        )


def _is_too_often_unseen(
    n_unseen: int, n_rows: int, frequencies: np.ndarray, n_trained: int
) -> bool:
    """Whether a column has more unknown categories than it could have without any drift.

    The training file has some too: those too rare to learn, and those of its test rows alone.
    """
    too_rare = 1 - frequencies.sum()
    # By Good-Turing, a new category is as likely as all that were seen once together.
    training_counts = frequencies * n_trained
    seen_once = frequencies[training_counts < 1.5].sum()
    usual = TOO_RARE_MARGIN * too_rare + SEEN_ONCE_MARGIN * seen_once
    # Wilson's bound is too bold for a count of one or two, so the exact chance must be small too.
    if noise.poisson_tail(n_unseen, usual * n_rows) > noise.FALSE_ALARM_RATE:
        return False
    # By the rule of three, what never happened in n rows may still have a chance of 3 / n.
    never_seen = 3 / n_trained
    return noise.is_clearly_above(usual + never_seen, n_unseen, n_rows)


def _missing_in_training(encoder: Encoder) -> dict[str, float | None]:
    """Return the fraction of missing training values, for each column where the model has it."""
    fractions = {number.name: format_1_drift.missing_fraction(number) for number in encoder.numbers}
    for category in encoder.categories:
        if MISSING not in category.codes:
            fractions[category.name] = 0.0
        elif category.name in encoder.shares:
            fractions[category.name] = encoder.shares[category.name][category.codes[MISSING]]
    return fractions
