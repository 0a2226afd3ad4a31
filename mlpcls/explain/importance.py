"""Which columns a model leans on."""

from dataclasses import dataclass

import numpy as np

from mlpcls.explain.sample import Sample, rows_within_budget
from mlpcls.model.classifier import Classifier

MOST_RANKED_COLUMNS = 1_000
MOST_SHUFFLES = 5


@dataclass(frozen=True)
class Importance:
    rise: float  # of the loss, when the column's values are shuffled among the rows
    spread: float  # half the width of its 95% interval

    @property
    def is_clear(self) -> bool:
        return self.rise > self.spread


def rank_columns(classifier: Classifier, sample: Sample, effort: int = 1) -> dict[str, Importance]:
    """The most important first. Empty where there are too many columns."""
    names = list(classifier.encoder.formats)
    if len(names) > MOST_RANKED_COLUMNS:
        return {}
    affordable = rows_within_budget(classifier.member(0), len(names), effort)
    n_rows = min(affordable, len(sample.labels))
    n_shuffles = min(affordable // n_rows, MOST_SHUFFLES)
    donors = np.random.default_rng(0).integers(len(sample.labels), size=(n_shuffles, n_rows))
    own_class = (np.arange(n_rows), sample.labels[:n_rows])
    intact = classifier.out_of_fold(sample.inputs[:n_rows], sample.folds[:n_rows])[own_class]

    found = {}
    for name in names:
        places = classifier.encoder.places(name)
        shuffled = sample.log_probabilities(classifier, n_rows, places, sample.inputs[:, places][donors])
        rises = intact - shuffled.mean(axis=0)[own_class]
        found[name] = Importance(float(rises.mean()), float(1.96 * rises.std() / np.sqrt(n_rows)))
    return dict(sorted(found.items(), key=lambda pair: -pair[1].rise))
