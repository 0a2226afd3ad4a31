"""Which columns matter to a model, and which way each one pulls."""

from dataclasses import dataclass

import numpy as np

from mlpcls import metrics
from mlpcls.explain.importance import Importance, rank_columns
from mlpcls.explain.partial_dependence import PartialDependence, partial_dependences
from mlpcls.explain.sample import Sample
from mlpcls.model.classifier import Classifier


@dataclass(frozen=True)
class Explanation:
    split: str  # of the rows that it comes from: dev, or train where a run has no dev rows
    classes: list[str]
    rarer_class: int | None  # of two
    importances: dict[str, Importance]  # the most important first
    effects: dict[str, PartialDependence]  # in the same order

    def class_to_show(self, column: str) -> int:
        """The rarer of two classes. Of more, the one that this column moves most."""
        return int(self.effects[column].swings.argmax()) if self.rarer_class is None else self.rarer_class


def explain(classifier: Classifier, sample: Sample, n_effects: int | None = None, effort: int = 1) -> Explanation:
    """Only the first `n_effects` columns get effects."""
    importances = rank_columns(classifier, sample, effort)
    sizes = np.bincount(sample.labels, minlength=2) if classifier.class_sizes is None else classifier.class_sizes
    return Explanation(
        split=sample.split,
        classes=classifier.classes,
        rarer_class=metrics.rarer_class(sizes) if len(classifier.classes) == 2 else None,
        importances=importances,
        effects=partial_dependences(classifier, sample, list(importances)[:n_effects], effort),
    )
