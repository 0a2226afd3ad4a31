"""Partial dependence: the mean probabilities when every row is given the same value in a column."""

import calendar
import dataclasses
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Literal

import numpy as np

from mlpcls.data.categories import UNKNOWN, CategoricalFeature
from mlpcls.data.encoding import NumericFeature
from mlpcls.data.encoding.cycles import VALUES_PER_CYCLE, cyclical_features
from mlpcls.data.text import MAX_NGRAM, UNSPACED, TextFeature, bag_of_ngrams
from mlpcls.prediction.classifier import Classifier

Kind = Literal[
    "number", "date", "cycle", "category", "text"
]  # a cycle is a date's hour, weekday or month

MAX_FLOPS = 2e10
MAX_VALUES = 12  # of one column
LEVELS = np.linspace(
    0.05, 0.95, 10
)  # the quantiles that a number is tried at, so outliers never set the range
MIN_ROWS_WITH_TOKEN = 5
MIN_OBSERVED_ROWS = 10
SMALLEST_FRACTION = 0.01  # of the rows, that must have a value for it to be tried
SAME_WORD = 0.7  # the fraction of one token's rows that another must be in
# For each cycle, names of places in it, and a date at each place. Day 4 was a Monday.
PLACES_IN_CYCLE: dict[str, dict[str, float]] = {
    "day": {f"{hour:02}:00": hour / 24 for hour in range(0, 24, 2)},
    "week": {name: 4 + i for i, name in enumerate(calendar.day_abbr)},
    "year": {name: 15 + 30.4 * i for i, name in enumerate(calendar.month_abbr[1:])},
}


@dataclass(frozen=True)
class Sample:
    """The rows that a model is explained on: some of its run's dev rows, and never a test row."""

    split: str
    inputs: np.ndarray
    labels: np.ndarray
    folds: np.ndarray

    def log_probabilities(
        self, classifier: Classifier, n_rows: int, places: list[int], new: np.ndarray
    ) -> np.ndarray:
        """`[versions, rows, classes]` for the first rows, each from its own fold's members.

        Each version has other values in the given places: `new` is `[versions, rows or 1, places]`.
        """
        changed = np.tile(self.inputs[:n_rows], (len(new), 1, 1))
        changed[:, :, places] = new
        folds = np.tile(self.folds[:n_rows], len(new))
        flat = classifier.out_of_fold(changed.reshape(len(folds), -1), folds)
        return flat.reshape(len(new), n_rows, -1)


def rows_within_budget(model: Classifier, n_passes: int, effort: int = 1) -> int:
    """`effort` multiplies the budget, for a command that does nothing else."""
    return int(np.clip(effort * MAX_FLOPS / n_passes / model.cost_per_row, 50, effort * 1_000))


@dataclass(frozen=True)
class PartialDependence:
    kind: Kind
    names: list[str]  # of the values that were tried, as people write them
    probabilities: np.ndarray  # [values, classes]
    observed: (
        np.ndarray
    )  # [values, classes]: among the rows that have each value, or NaN where those are too few
    places: list[int]  # the indices in an encoded row that were set
    encoded: np.ndarray  # [values, places]: what they were set to
    numbers: np.ndarray | None = (
        None  # a number's or a date's values, rising. Dates are days since 1970.
    )
    if_missing: np.ndarray | None = None  # [classes]: for a missing value, if training had any

    @property
    def swings(self) -> np.ndarray:
        """How far each class's probability moves."""
        return np.ptp(self.probabilities, axis=0)


def partial_dependences(
    classifier: Classifier, sample: Sample, names: list[str], effort: int = 1
) -> dict[str, PartialDependence]:
    affordable = rows_within_budget(classifier.member(0), max(1, len(names)) * MAX_VALUES, effort)
    evaluator = _Evaluator(classifier, sample, min(affordable, len(sample.labels)))
    encoder = classifier.encoder
    numbers = {number.name: number for number in encoder.numbers}
    categories = {category.name: category for category in encoder.categories}
    texts = {words.name: words for words in encoder.texts}
    curves = {}
    for name in names:
        if name in numbers:
            candidates = [
                _of_number(evaluator, numbers[name]),
                *_of_cycles(evaluator, numbers[name]),
            ]
            curves[name] = max(candidates, key=lambda curve: curve.swings.max())
        elif name in categories:
            curves[name] = _of_category(evaluator, categories[name])
        elif name in texts and (curve := _of_text(evaluator, texts[name])):
            curves[name] = curve
    return curves


@dataclass(frozen=True)
class _Evaluator:
    classifier: Classifier
    sample: Sample
    n_rows: int

    def mean_probabilities(self, places: list[int], values: np.ndarray) -> np.ndarray:
        """`[values, classes]`, from `[values, places]`."""
        each = self.sample.log_probabilities(self.classifier, self.n_rows, places, values[:, None])
        return np.exp(each).mean(axis=1)

    def observed_rates(self, has_value: np.ndarray) -> np.ndarray:
        """`[values, classes]`, from a mask `[values, rows]`."""
        counts = has_value @ np.eye(len(self.classifier.classes))[self.sample.labels]
        totals = counts.sum(axis=1, keepdims=True)
        return counts / np.where(totals >= MIN_OBSERVED_ROWS, totals, np.nan)

    def curve(
        self,
        kind: Kind,
        names: list[str],
        places: list[int],
        values: np.ndarray,
        value_of_row: np.ndarray,
    ) -> PartialDependence:
        observed = self.observed_rates(value_of_row == np.arange(len(names))[:, None])
        return PartialDependence(
            kind, names, self.mean_probabilities(places, values), observed, places, values
        )


def _of_number(evaluator: _Evaluator, number: NumericFeature) -> PartialDependence:
    own, *others = evaluator.classifier.encoder.indices(number.name)
    flag = others[-1:] if number.flags_gaps else []
    is_filled = (evaluator.sample.inputs[:, flag] == UNKNOWN).all(axis=1)
    values = _usual_values(number, evaluator.sample.inputs[is_filled, own])
    filled = np.column_stack([number.scale(values), np.full((len(values), len(flag)), UNKNOWN)])
    nearest = np.abs(evaluator.sample.inputs[:, [own]] - filled[:, 0]).argmin(axis=1)
    is_date = number.format.kind == "date" and not number.format.clock
    names = write_values(values, is_date, is_duration=bool(number.format.clock))
    kind: Kind = "date" if is_date else "number"
    curve = evaluator.curve(kind, names, [own, *flag], filled, np.where(is_filled, nearest, -1))
    curve = dataclasses.replace(curve, numbers=values)
    if not number.flags_gaps:
        return curve
    missing = np.zeros((1, 1 + len(others)))
    missing[0, 0] = number.scale(np.array([np.nan]))[0]
    return dataclasses.replace(
        curve, if_missing=evaluator.mean_probabilities([own, *others], missing)[0]
    )


def _usual_values(number: NumericFeature, scaled: np.ndarray) -> np.ndarray:
    """Values that rows really have, so that a count is never tried at 1.5."""
    if not len(scaled):
        return np.array([number.median])
    distinct, counts = np.unique(scaled, return_counts=True)
    is_usual = counts >= SMALLEST_FRACTION * len(scaled)
    if len(distinct) <= MAX_VALUES and is_usual.sum() > 1:
        distinct = distinct[is_usual]
    elif len(distinct) > MAX_VALUES:
        usual = np.unique(np.quantile(scaled, LEVELS, method="nearest"))
        distinct = (
            usual
            if len(usual) > 1
            else np.union1d(usual, np.quantile(distinct, LEVELS, method="nearest"))
        )
    values = number.unscale(distinct)
    # Unscaling is only nearly right. Of the roundings that scale to the same input, the shortest is the value.
    largest = int(np.log10(np.abs(values).max() or 1))
    for digits in range(6 - largest, -1 - largest, -1):
        rounded = values.round(digits)
        values = np.where(
            np.abs(number.scale(rounded) - distinct) <= 1e-4 * np.ptp(distinct), rounded, values
        )
    return np.unique(values)


def write_values(values: np.ndarray, is_date: bool, is_duration: bool = False) -> list[str]:
    """Numbers get the fewest digits that keep them apart, but all of their whole part."""
    if is_duration:  # or a time of day
        spans = (
            f"{'-' if days < 0 else ''}{timedelta(seconds=round(abs(days) * 86_400, 3))}"
            for days in values
        )
        return [span.rstrip("0") if "." in span else span for span in spans]
    if is_date:
        return np.floor(values).astype(np.int64).astype("datetime64[D]").astype(str).tolist()
    for digits in range(4, 18):
        names = [
            f"{each:z.0f}" if 10**digits <= abs(each) < 1e15 else f"{each:z.{digits}g}"
            for each in values
        ]
        if len(set(names)) == len(names):
            break
    return names


def _of_cycles(evaluator: _Evaluator, number: NumericFeature) -> list[PartialDependence]:
    cyclical = evaluator.classifier.encoder.indices(number.name)[1:]
    curves = []
    for i, cycle in enumerate(number.cycles):
        places = cyclical[i * VALUES_PER_CYCLE :][:VALUES_PER_CYCLE]
        features = cyclical_features(
            np.array(list(PLACES_IN_CYCLE[cycle].values()), float), [cycle]
        )
        nearest = (evaluator.sample.inputs[:, places] @ features.T).argmax(axis=1)
        is_met, value_of_row = np.unique(nearest, return_inverse=True)  # a shop has no night
        names = np.array(list(PLACES_IN_CYCLE[cycle]))[is_met].tolist()
        curves.append(evaluator.curve("cycle", names, places, features[is_met], value_of_row))
    return curves


def _of_category(evaluator: _Evaluator, category: CategoricalFeature) -> PartialDependence:
    names = category.level_names[:MAX_VALUES]  # codes are in order of frequency
    places = evaluator.classifier.encoder.indices(category.name)
    codes = evaluator.sample.inputs[:, places[0]]
    return evaluator.curve("category", names, places, np.arange(len(names))[:, None], codes)


def _of_text(evaluator: _Evaluator, words: TextFeature) -> PartialDependence | None:
    """Each text is put into another row. The words shown are those whose texts then stand out most for one class."""
    places = evaluator.classifier.encoder.indices(words.name)
    n_rows = min(len(evaluator.sample.labels), evaluator.n_rows * MAX_VALUES)
    sequences = np.roll(evaluator.sample.inputs[:n_rows, places], 1, axis=0)
    probabilities = np.exp(
        evaluator.sample.log_probabilities(evaluator.classifier, n_rows, places, sequences[None])[0]
    )
    holds = bag_of_ngrams(
        sequences[:, -words.run_length :], len(words.tokens)
    ).T.tocsr()  # [tokens, rows]
    counts = np.diff(holds.indptr)
    means = holds @ probabilities / np.maximum(counts, 1)[:, None]
    strengths = np.abs(means - probabilities.mean(axis=0)) * np.sqrt(counts)[:, None]
    is_readable = np.array([_is_readable(token) for token in words.tokens])
    candidates = np.flatnonzero((counts >= MIN_ROWS_WITH_TOKEN) & is_readable)
    if not len(candidates):
        return None
    strengths = strengths[candidates, strengths[candidates].max(axis=0).argmax()]
    lengths = np.array([len(words.tokens[token].strip()) for token in candidates])
    chosen: dict[str, int] = {}
    for token in candidates[np.lexsort((-lengths, -strengths.round(6)))][: 50 * MAX_VALUES]:
        shared = (holds[list(chosen.values())] @ holds[[token]].T).toarray()
        if (shared < SAME_WORD * counts[token]).all():
            chosen.setdefault(_whole_word(words.tokens, holds, token), token)
        if len(chosen) == MAX_VALUES:
            break
    shown = list(chosen.values())
    has_token = bag_of_ngrams(
        evaluator.sample.inputs[:, places[-words.run_length :]], len(words.tokens)
    )
    observed = evaluator.observed_rates(has_token[:, shown].toarray().T > 0)
    return PartialDependence("text", list(chosen), means[shown], observed, [], np.empty(0))


def _is_readable(token: str) -> bool:
    """Shorter pieces lie in many words. In a script without spaces, one character may be a word."""
    return len(token) == MAX_NGRAM or token[0] == token[-1] == " " or bool(UNSPACED.search(token))


def _whole_word(tokens: list[str], holds: Any, token: int) -> str:
    """A token is a few characters. It grows at both ends by those that overlap it, and that most of its rows have."""
    overlaps = (holds @ holds[[token]].T).toarray()[:, 0] / holds[[token]].nnz
    companions = [
        tokens[each]
        for each in np.argsort(-overlaps, kind="stable")[: (overlaps >= SAME_WORD).sum()]
    ]
    companions = [each for each in companions if len(each) == MAX_NGRAM]
    word = tokens[token]
    while not word.endswith(" ") and (
        after := [each for each in companions if word.endswith(each[:-1])]
    ):
        word += after[0][-1]
        companions.remove(after[0])
    while not word.startswith(" ") and (
        before := [each for each in companions if word.startswith(each[1:])]
    ):
        word = before[0][0] + word
        companions.remove(before[0])
    return f"…{word}…".replace("… ", "").replace(" …", "")
