"""Partial dependence: the mean probabilities when every row is given the same value in a column."""

import calendar
import dataclasses
from dataclasses import dataclass
from typing import Literal

import numpy as np

from mlpcls.data.categories import UNKNOWN, CategoricalFeature
from mlpcls.data.encoding import NumericFeature
from mlpcls.data.encoding.cycles import VALUES_PER_CYCLE, cyclical_features
from mlpcls.data.text import TextFeature, bag_of_ngrams
from mlpcls.explain.sample import Sample, rows_within_budget
from mlpcls.explain.value_names import holds_dates, value_names
from mlpcls.explain.words import strongest_words
from mlpcls.prediction.classifier import Classifier

# A cycle is a date's hour, weekday or month.
Kind = Literal["number", "date", "cycle", "category", "text"]

MAX_VALUES = 12  # that are tried for one column
QUANTILES = np.linspace(0.05, 0.95, 10)  # of a number's values, so outliers never set the range
MIN_FREQUENCY = 0.01  # a value that fewer of the rows have is not tried
MIN_OBSERVED_ROWS = 10  # a rate among fewer rows is too noisy to show

MAX_SIGNIFICANT_DIGITS = 7  # which is all that float32 inputs keep
ROUNDING_TOLERANCE = 1e-4  # relative to the range of the scaled values

# For each cycle, the phases that are tried: a name, and a date in days since 1970.
FIRST_MONDAY = 4
DAYS_PER_MONTH = 30.4
HOURS = range(0, 24, 2)
HOUR_SPANS = [f"{(hour - 1) % 24:02}:00 to {hour + 1:02}:00" for hour in HOURS]  # nearest to each
PHASES: dict[str, dict[str, float]] = {
    "day": {f"{hour:02}:00": hour / 24 for hour in HOURS},
    "week": {name: FIRST_MONDAY + i for i, name in enumerate(calendar.day_abbr)},
    "year": {name: 15 + DAYS_PER_MONTH * i for i, name in enumerate(calendar.month_abbr[1:])},
}


@dataclass(frozen=True)
class PartialDependence:
    kind: Kind
    names: list[str]  # of the values that were tried, as people write them
    probabilities: np.ndarray  # [values, classes]
    # [values, classes]: the classes' rates among the rows nearest each value, or NaN if too few.
    observed: np.ndarray
    observed_names: list[str]  # the values that those rows have, such as "0 to 6"
    indices: list[int]  # in an encoded row, that were set
    encoded: np.ndarray  # [values, indices]: what they were set to
    numbers: np.ndarray | None = None  # a number's values, rising, or dates in days since 1970
    if_missing: np.ndarray | None = None  # [classes]: for a missing value, if training had any

    @property
    def swings(self) -> np.ndarray:
        """How far each class's probability moves."""
        return np.ptp(self.probabilities, axis=0)


def partial_dependences(
    classifier: Classifier, sample: Sample, names: list[str]
) -> dict[str, PartialDependence]:
    """Return the partial dependence on each named column. Vectors have none."""
    n_passes = max(1, len(names)) * MAX_VALUES
    n_affordable = rows_within_budget(classifier.member(0), n_passes)
    evaluator = _Evaluator(classifier, sample, min(n_affordable, len(sample.labels)))

    encoder = classifier.encoder
    numbers = {number.name: number for number in encoder.numbers}
    categories = {category.name: category for category in encoder.categories}
    texts = {text.name: text for text in encoder.texts}
    curves = {}
    for name in names:
        if name in numbers:
            # A date shows its trend or one of its cycles, whichever moves the predictions most.
            number = numbers[name]
            candidates = [_of_number(evaluator, number), *_of_cycles(evaluator, number)]
            curves[name] = max(candidates, key=lambda curve: curve.swings.max())
        elif name in categories:
            curves[name] = _of_category(evaluator, categories[name])
        elif name in texts:
            curve = _of_text(evaluator, texts[name])
            if curve is not None:
                curves[name] = curve
    return curves


@dataclass(frozen=True)
class _Evaluator:
    """Tries values on the first `n_rows` of a sample."""

    classifier: Classifier
    sample: Sample
    n_rows: int

    def mean_probabilities(self, indices: list[int], values: np.ndarray) -> np.ndarray:
        """Give all rows each of `[values, indices]` in turn, and return `[values, classes]`."""
        log_probabilities = self.sample.log_probabilities(
            self.classifier, self.n_rows, indices, values[:, None]
        )
        return np.exp(log_probabilities).mean(axis=1)

    def observed_rates(self, has_value: np.ndarray) -> np.ndarray:
        """Return the classes' rates `[values, classes]`, given a mask `[values, rows]`."""
        one_hot_labels = np.eye(len(self.classifier.classes))[self.sample.labels]
        counts = has_value @ one_hot_labels
        totals = counts.sum(axis=1, keepdims=True)
        return counts / np.where(totals >= MIN_OBSERVED_ROWS, totals, np.nan)

    def curve(
        self,
        kind: Kind,
        names: list[str],
        indices: list[int],
        values: np.ndarray,
        value_of_row: np.ndarray,
    ) -> PartialDependence:
        """Try the values. `value_of_row` says which of them each row of the sample really has."""
        probabilities = self.mean_probabilities(indices, values)
        observed = self.observed_rates(value_of_row == np.arange(len(names))[:, None])
        return PartialDependence(kind, names, probabilities, observed, names, indices, values)


def _of_number(evaluator: _Evaluator, number: NumericFeature) -> PartialDependence:
    """Try a number's usual values, and a missing value if training had any."""
    inputs = evaluator.sample.inputs
    all_indices = evaluator.classifier.encoder.indices(number.name)
    scaled = inputs[:, all_indices[0]]
    indicator = all_indices[-1:] if number.flags_gaps else []  # it is UNKNOWN where not missing
    is_present = (inputs[:, indicator] == UNKNOWN).all(axis=1)

    unclipped = evaluator.sample.unclipped.get(all_indices[0])
    if not is_present.any():
        values = np.array([number.median])
    elif unclipped is None:
        values = np.unique(_unscale_and_round(number, _usual_values(scaled[is_present])))
    else:
        values = _usual_values(unclipped[is_present])
    not_missing = np.full((len(values), len(indicator)), UNKNOWN)
    encoded = np.column_stack([number.scale(values), not_missing])
    if unclipped is None:
        nearest_value = np.abs(scaled[:, None] - encoded[:, 0]).argmin(axis=1)
    else:  # several values may give the same input
        nearest_value = np.abs(unclipped[:, None] - values).argmin(axis=1)
    value_of_row = np.where(is_present, nearest_value, -1)
    curve = evaluator.curve(
        kind="date" if holds_dates(number.format) else "number",
        names=value_names(values, number.format),
        indices=[all_indices[0], *indicator],
        values=encoded,
        value_of_row=value_of_row,
    )

    if_missing = None
    if number.flags_gaps:
        missing = np.zeros((1, len(all_indices)))  # its cyclical features and indicator are 0
        missing[0, 0] = number.scale(np.array([np.nan]))[0]
        if_missing = evaluator.mean_probabilities(all_indices, missing)[0]

    own_values = _unscale_and_round(number, scaled) if unclipped is None else unclipped
    ranges = []
    for index, name in enumerate(curve.names):
        ranges.append(_name_range(own_values[value_of_row == index], values[index], name, number))
    return dataclasses.replace(curve, observed_names=ranges, numbers=values, if_missing=if_missing)


def _name_range(own_values: np.ndarray, tried: float, name: str, number: NumericFeature) -> str:
    """Name the range of some rows' values. If all have the value that was tried, that is `name`."""
    if np.all(own_values == tried):
        return name
    ends = np.unique([own_values.min(), own_values.max()])
    return " to ".join(dict.fromkeys(value_names(ends, number.format)))


def _usual_values(column: np.ndarray) -> np.ndarray:
    """Return values that rows really have, so that a count is never tried at 1.5."""
    distinct, counts = np.unique(column, return_counts=True)
    if len(distinct) <= MAX_VALUES:
        chosen = distinct[counts >= MIN_FREQUENCY * len(column)]
        if len(chosen) < 2:
            chosen = distinct
    else:
        chosen = np.unique(np.quantile(column, QUANTILES, method="nearest"))
        if len(chosen) < 2:  # nearly all rows have the same value
            chosen = np.union1d(chosen, np.quantile(distinct, QUANTILES, method="nearest"))
    return chosen


def _unscale_and_round(number: NumericFeature, scaled: np.ndarray) -> np.ndarray:
    """Recover the table's values, as 3 from the 2.99998 that unscaling gives.

    Of the roundings that scale to the same input, the shortest is the value.
    """
    values = number.unscale(scaled)
    exponent = int(np.log10(np.abs(values).max() or 1))
    tolerance = ROUNDING_TOLERANCE * np.ptp(scaled)
    for n_digits in range(MAX_SIGNIFICANT_DIGITS, 0, -1):
        rounded = values.round(n_digits - 1 - exponent)
        is_same_input = np.abs(number.scale(rounded) - scaled) <= tolerance
        values = np.where(is_same_input, rounded, values)
    return values


def _of_cycles(evaluator: _Evaluator, number: NumericFeature) -> list[PartialDependence]:
    """Try the phases of each of a date's cycles, such as the seven weekdays."""
    cyclical_indices = evaluator.classifier.encoder.indices(number.name)[1:]
    curves = []
    for position, cycle in enumerate(number.cycles):
        start = position * VALUES_PER_CYCLE
        indices = cyclical_indices[start : start + VALUES_PER_CYCLE]
        phase_names = list(PHASES[cycle])
        features = cyclical_features(np.array(list(PHASES[cycle].values()), float), [cycle])

        # Only phases that some row has are tried: a shop has no sales at night.
        own_features = evaluator.sample.inputs[:, indices]
        has_date = own_features.any(axis=1)  # a missing date's features are 0
        if not has_date.any():
            continue
        nearest_phase = (own_features @ features.T).argmax(axis=1)
        phases = np.unique(nearest_phase[has_date])
        value_of_row = np.where(has_date, np.searchsorted(phases, nearest_phase), -1)
        names = [phase_names[phase] for phase in phases]
        curve = evaluator.curve("cycle", names, indices, features[phases], value_of_row)
        if cycle == "day":
            spans = [HOUR_SPANS[phase] for phase in phases]
            curve = dataclasses.replace(curve, observed_names=spans)
        curves.append(curve)
    return curves


def _of_category(evaluator: _Evaluator, category: CategoricalFeature) -> PartialDependence:
    """Try the most frequent categories, which have the lowest codes."""
    names = category.level_names[:MAX_VALUES]
    indices = evaluator.classifier.encoder.indices(category.name)
    codes = np.arange(len(names))[:, None]
    code_of_row = evaluator.sample.inputs[:, indices[0]]
    return evaluator.curve("category", names, indices, codes, code_of_row)


def _of_text(evaluator: _Evaluator, text: TextFeature) -> PartialDependence | None:
    """Move each text into another row, and show the words whose texts then stand out most."""
    sample = evaluator.sample
    indices = evaluator.classifier.encoder.indices(text.name)
    n_rows = min(len(sample.labels), evaluator.n_rows * MAX_VALUES)
    moved = np.roll(sample.inputs[:n_rows, indices], 1, axis=0)
    (log_probabilities,) = sample.log_probabilities(
        evaluator.classifier, n_rows, indices, moved[None]
    )

    # The token ids come last, after any vector from the text encoder.
    moved_bag = bag_of_ngrams(moved[:, -text.run_length :], len(text.tokens))
    words = strongest_words(text.tokens, moved_bag, np.exp(log_probabilities), MAX_VALUES)
    if not words:
        return None

    own_bag = bag_of_ngrams(sample.inputs[:, indices[-text.run_length :]], len(text.tokens))
    has_word = own_bag[:, [word.token for word in words]].toarray().T > 0
    names = [word.text for word in words]
    return PartialDependence(
        kind="text",
        names=names,
        probabilities=np.array([word.mean_probabilities for word in words]),
        observed=evaluator.observed_rates(has_word),
        observed_names=names,
        indices=[],
        encoded=np.empty(0),
    )
