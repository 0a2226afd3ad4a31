"""Columns whose distribution has shifted beyond noise, by much or enough to move the predictions.

To see what a shift does, the column gets training's distribution back with as little change to
each row as possible. The rows are then predicted again.
"""

import functools

import numpy as np

from mlpcls.data.categories import UNKNOWN, CategoricalFeature
from mlpcls.data.encoding import NumericFeature
from mlpcls.messages import shorten
from mlpcls.migrations import format_1_drift
from mlpcls.prediction.classifier import Classifier
from mlpcls.prediction.drift import noise
from mlpcls.prediction.drift.notes import DriftNote
from mlpcls.prediction.drift.sample import RowSample

# A shift that exceeds its noise by so much is noted, whatever it does to the predictions.
LARGE_KS_DISTANCE = 0.2
LARGE_COHENS_H = 0.3  # as from 50% to 65%, or from 2% to 8%

# A smaller shift must move the average row's probabilities by this fraction of the probability
# outside the largest class. If a quarter of the customers leave, that is 0.01.
MIN_RELATIVE_EFFECT = 0.04
N_PREDICTED_ROWS = 500  # which are predicted again for each such shift
MIN_MEAN_PREDICTION_H = 0.1  # as from 25% to 21%

# With a column in one of these roles, the rows are no independent draws. Their noise is then larger
# than their number says, so only large shifts are noted.
DEPENDENT_ROLES = frozenset({"group", "weight"})


class ShiftTests:
    """Compares a sample of the new rows with what the model has stored of training's."""

    def __init__(self, classifier: Classifier, sample: RowSample, n_trained: int) -> None:
        self.classifier = classifier
        self.encoder = classifier.encoder
        self.sample = sample
        self.n_trained = n_trained
        self.n_columns = len(self.encoder.numbers) + len(self.encoder.categories)
        self.are_rows_independent = DEPENDENT_ROLES.isdisjoint(self.encoder.dropped.values())

    def number_note(self, index: int) -> DriftNote | None:
        """Test the numeric column of this index, by Kolmogorov-Smirnov at training's quantiles."""
        number = self.encoder.numbers[index]
        column = self.sample.numbers[:, index]
        values = np.sort(column[~np.isnan(column)])
        if len(values) == 0 or not number.quantiles:
            return None

        levels, quantiles = _inner_quantiles(number)
        # Counting on both sides of each quantile allows for ties.
        upward_shifts = levels - values.searchsorted(quantiles, "right") / len(values)
        downward_shifts = values.searchsorted(quantiles, "left") / len(values) - levels
        distances = np.maximum(upward_shifts, downward_shifts)

        n_training_values = self.n_trained * (1 - number.gap_share)
        excess = distances.max() - noise.ks_noise(len(values), n_training_values, self.n_columns)
        if excess <= 0 or distances.max() <= format_1_drift.quantile_error(number):
            return None
        if excess <= LARGE_KS_DISTANCE:
            restored = _restored_numbers(number, column, values)
            if not self._moves_predictions(number.name, number.scale(restored)):
                return None
        return _quantile_note(number, values, distances)

    def category_note(self, category: CategoricalFeature) -> DriftNote | None:
        """Test each frequency of a categorical column, and describe the clearest change."""
        if category.name not in self.encoder.shares:
            return None
        trained = np.array(self.encoder.shares[category.name])
        codes = self.sample.inputs[:, self.encoder.indices(category.name)[0]].astype(int)
        new = np.bincount(codes[codes != UNKNOWN], minlength=len(trained)) / len(codes)

        changes = noise.cohens_h(new, trained, len(codes), self.n_trained)
        n_tests = self.n_columns * len(trained)
        excess = changes.max() - noise.proportion_noise(len(codes), self.n_trained, n_tests)
        if excess <= 0:
            return None
        if excess <= LARGE_COHENS_H:
            restored = _restored_codes(codes, new, trained)
            if not self._moves_predictions(category.name, restored):
                return None

        code = int(changes.argmax())
        name = shorten(category.level_names[code])
        sentence = (
            f"{new[code]:.0%} of the rows are {name!r}, against {trained[code]:.0%} in training."
        )
        return DriftNote(
            category.name, "frequency", float(trained[code]), float(new[code]), sentence
        )

    def mean_prediction_note(self, mean: np.ndarray, n_rows: int) -> DriftNote | None:
        """Test each class's mean probability, which also shows changes in how columns combine."""
        trained = self.classifier.mean_prediction
        if trained is None:
            return None
        changes = noise.cohens_h(mean, trained, n_rows, self.n_trained)
        limit = noise.proportion_noise(n_rows, self.n_trained, len(mean))
        if not self.are_rows_independent:
            limit += LARGE_COHENS_H
        if changes.max() <= max(limit, MIN_MEAN_PREDICTION_H):
            return None

        index = int(changes.argmax())
        if len(mean) == 2:  # both have changed alike, and people look for the rarer
            index = int(trained.argmin())
        name = shorten(self.classifier.classes[index])
        sentence = (
            f"The mean probability of {name!r} is {mean[index]:.3f} here, "
            f"against {trained[index]:.3f} in training."
        )
        return DriftNote(
            None, "mean_prediction", float(trained[index]), float(mean[index]), sentence
        )

    @functools.cached_property
    def _probabilities(self) -> np.ndarray:
        """The probabilities of the sample's first rows, as they are."""
        return np.exp(self.classifier.log_probabilities(self.sample.inputs[:N_PREDICTED_ROWS]))

    def _moves_predictions(self, name: str, restored: np.ndarray) -> bool:
        """Whether the sample's predictions differ with these encoded values in a column."""
        if not self.are_rows_independent:
            return False
        inputs = self.sample.inputs[:N_PREDICTED_ROWS].copy()
        inputs[:, self.encoder.indices(name)[0]] = restored[:N_PREDICTED_ROWS]
        probabilities = np.exp(self.classifier.log_probabilities(inputs))
        total_variations = np.abs(probabilities - self._probabilities).sum(axis=1) / 2
        outside_largest_class = 1 - probabilities.mean(axis=0).max()
        return bool(total_variations.mean() > MIN_RELATIVE_EFFECT * outside_largest_class)


def _inner_quantiles(number: NumericFeature) -> tuple[np.ndarray, np.ndarray]:
    """Return the levels and values of training's quantiles, without the minimum and maximum."""
    levels = np.linspace(0, 1, len(number.quantiles))
    return levels[1:-1], np.array(number.quantiles[1:-1])


def _restored_numbers(
    number: NumericFeature, column: np.ndarray, sorted_values: np.ndarray
) -> np.ndarray:
    """Move each value by the difference between training's quantile and the new one at its rank."""
    levels, quantiles = _inner_quantiles(number)
    differences = quantiles - np.quantile(sorted_values, levels)
    # The rows are in random order, so that breaks the ties. Missing values sort last, and stay so.
    ranks = column.argsort(kind="stable").argsort()
    return column + np.interp((ranks + 0.5) / len(sorted_values), levels, differences)


def _restored_codes(codes: np.ndarray, new: np.ndarray, trained: np.ndarray) -> np.ndarray:
    """Move the surplus rows of some categories, at random, to those that have too few."""
    surpluses = (new - trained).clip(min=0)
    shortfalls = (trained - new).clip(min=0)
    if not shortfalls.any():
        return codes
    rng = np.random.default_rng(1)
    is_surplus = rng.random(len(codes)) * new[codes] < surpluses[codes]
    replacements = rng.choice(len(trained), len(codes), p=shortfalls / shortfalls.sum())
    return np.where(is_surplus & (codes != UNKNOWN), replacements, codes)


def _quantile_note(number: NumericFeature, values: np.ndarray, distances: np.ndarray) -> DriftNote:
    """Give the old and the new median or, if that hardly shows the shift, another percentile."""
    levels, quantiles = _inner_quantiles(number)
    index = len(levels) // 2
    statistic = "median"
    if distances[index] < distances.max() / 2:
        index = int(distances.argmax())
        statistic = f"{100 * levels[index]:.0f}th percentile"

    trained = float(quantiles[index])
    new = float(np.quantile(values, levels[index]))
    direction = "higher" if new > trained else "lower"
    sentence = (
        f"the values are {direction}. The {statistic} is {new:g}, against {trained:g} in training."
    )
    return DriftNote(number.name, "quantile", trained, new, sentence)
