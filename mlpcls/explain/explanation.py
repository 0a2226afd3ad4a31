"""What drives a model: each column's permutation importance and partial dependence."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from mlpcls import metrics
from mlpcls.explain.partial_dependence import PartialDependence, partial_dependences
from mlpcls.explain.sample import Sample, rows_within_budget
from mlpcls.prediction.classifier import Classifier

MAX_RANKED_COLUMNS = 1_000
MAX_IMPORTANCE_ROWS = 2_000
MAX_SHUFFLES = 5  # of each column, where the sample is small enough to afford several
Z_95 = 1.96  # standard errors on each side of a 95% interval

# A column clearly matters if its importance is beyond chance, and large enough to speak of.
FALSE_ALARM_RATE = 0.025  # for all columns together, by Bonferroni's correction
MIN_INCREASE = 0.0005  # less is printed as 0.000
MIN_RELATIVE_INCREASE = 0.02  # of the most important column's


@dataclass(frozen=True)
class Importance:
    increase: float  # of the loss, when the column's values are shuffled among the rows
    margin: float  # half the width of its 95% interval
    is_clear: bool


@dataclass(frozen=True)
class Explanation:
    split: str  # of the rows that it comes from: dev, or train where a run has no dev rows
    classes: list[str]
    rarer_class: int | None  # of two
    importances: dict[str, Importance]  # the most important first
    partial_dependence: dict[str, PartialDependence]  # in the same order

    def class_to_show(self, column: str) -> int:
        """Return the rarer of two classes. Of more, return the one that this column moves most."""
        if self.rarer_class is not None:
            return self.rarer_class
        return int(self.partial_dependence[column].swings.argmax())


def explain(classifier: Classifier, sample: Sample, n_curves: int | None = None) -> Explanation:
    """Rank the columns by importance. The first `n_curves` also get their partial dependence."""
    importances = permutation_importance(classifier, sample)
    most_important = list(importances)[:n_curves]
    return Explanation(
        split=sample.split,
        classes=classifier.classes,
        rarer_class=_rarer_class(classifier, sample),
        importances=importances,
        partial_dependence=partial_dependences(classifier, sample, most_important),
    )


def permutation_importance(classifier: Classifier, sample: Sample) -> dict[str, Importance]:
    """Measure how much the loss rises when each column gets the values of random other rows.

    The most important column is first. The result is empty where there are too many columns.
    """
    names = list(classifier.encoder.formats)
    if len(names) > MAX_RANKED_COLUMNS:
        return {}
    n_affordable = rows_within_budget(classifier.member(0), len(names), MAX_IMPORTANCE_ROWS)
    n_rows = min(n_affordable, len(sample.labels))
    n_shuffles = min(n_affordable // n_rows, MAX_SHUFFLES)
    other_rows = np.random.default_rng(0).integers(len(sample.labels), size=(n_shuffles, n_rows))

    rows = np.arange(n_rows)
    labels = sample.labels[rows]
    intact = classifier.out_of_fold(sample.inputs[rows], sample.folds[rows])

    increases = {}
    standard_errors = {}
    for name in names:
        indices = classifier.encoder.indices(name)
        other_values = sample.inputs[:, indices][other_rows]  # [shuffles, rows, indices]
        shuffled = sample.log_probabilities(classifier, n_rows, indices, other_values).mean(axis=0)
        by_row = intact[rows, labels] - shuffled[rows, labels]
        increases[name] = float(by_row.mean())
        standard_errors[name] = float(by_row.std() / np.sqrt(n_rows))
    return _ranked(increases, standard_errors)


def _ranked(
    increases: dict[str, float], standard_errors: dict[str, float]
) -> dict[str, Importance]:
    """Put the most important column first, and decide which columns clearly matter."""
    min_z = NormalDist().inv_cdf(1 - FALSE_ALARM_RATE / len(increases))
    min_increase = max(MIN_INCREASE, MIN_RELATIVE_INCREASE * max(increases.values()))
    importances = {}
    for name in sorted(increases, key=lambda name: -increases[name]):
        increase = increases[name]
        is_clear = increase > max(min_increase, min_z * standard_errors[name])
        importances[name] = Importance(increase, Z_95 * standard_errors[name], is_clear)
    return importances


def _rarer_class(classifier: Classifier, sample: Sample) -> int | None:
    """Return the rarer of two classes, or None if there are more."""
    if len(classifier.classes) != 2:
        return None
    if classifier.class_sizes is None:
        return metrics.rarer_class(np.bincount(sample.labels, minlength=2))
    return metrics.rarer_class(classifier.class_sizes)
