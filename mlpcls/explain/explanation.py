"""What drives a model: each column's permutation importance and partial dependence."""

from dataclasses import dataclass

import numpy as np

from mlpcls import metrics
from mlpcls.explain.partial_dependence import (
    PartialDependence,
    Sample,
    partial_dependences,
    rows_within_budget,
)
from mlpcls.prediction.classifier import Classifier

MAX_RANKED_COLUMNS = 1_000
MAX_SHUFFLES = 5


@dataclass(frozen=True)
class Importance:
    increase: float  # of the loss, when the column's values are shuffled among the rows
    margin: float  # half the width of its 95% interval

    @property
    def is_clear(self) -> bool:
        return self.increase > self.margin


@dataclass(frozen=True)
class Explanation:
    split: str  # of the rows that it comes from: dev, or train where a run has no dev rows
    classes: list[str]
    rarer_class: int | None  # of two
    importances: dict[str, Importance]  # the most important first
    partial_dependence: dict[str, PartialDependence]  # in the same order

    def class_to_show(self, column: str) -> int:
        """The rarer of two classes. Of more, the one that this column moves most."""
        return (
            int(self.partial_dependence[column].swings.argmax())
            if self.rarer_class is None
            else self.rarer_class
        )


def explain(
    classifier: Classifier, sample: Sample, n_curves: int | None = None, effort: int = 1
) -> Explanation:
    """Only the first `n_curves` columns get their partial dependence."""
    importances = permutation_importance(classifier, sample, effort)
    sizes = (
        np.bincount(sample.labels, minlength=2)
        if classifier.class_sizes is None
        else classifier.class_sizes
    )
    return Explanation(
        split=sample.split,
        classes=classifier.classes,
        rarer_class=metrics.rarer_class(sizes) if len(classifier.classes) == 2 else None,
        importances=importances,
        partial_dependence=partial_dependences(
            classifier, sample, list(importances)[:n_curves], effort
        ),
    )


def permutation_importance(
    classifier: Classifier, sample: Sample, effort: int = 1
) -> dict[str, Importance]:
    """The most important first. Empty where there are too many columns."""
    names = list(classifier.encoder.formats)
    if len(names) > MAX_RANKED_COLUMNS:
        return {}
    affordable = rows_within_budget(classifier.member(0), len(names), effort)
    n_rows = min(affordable, len(sample.labels))
    n_shuffles = min(affordable // n_rows, MAX_SHUFFLES)
    donors = np.random.default_rng(0).integers(len(sample.labels), size=(n_shuffles, n_rows))
    own_class = (np.arange(n_rows), sample.labels[:n_rows])
    intact = classifier.out_of_fold(sample.inputs[:n_rows], sample.folds[:n_rows])[own_class]

    found = {}
    for name in names:
        places = classifier.encoder.indices(name)
        shuffled = sample.log_probabilities(
            classifier, n_rows, places, sample.inputs[:, places][donors]
        )
        increases = intact - shuffled.mean(axis=0)[own_class]
        found[name] = Importance(
            float(increases.mean()), float(1.96 * increases.std() / np.sqrt(n_rows))
        )
    return dict(sorted(found.items(), key=lambda pair: -pair[1].increase))
