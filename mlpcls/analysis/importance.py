"""Which columns a model leans on."""

import itertools

import numpy as np

from mlpcls import metrics
from mlpcls.analysis.budget import rows_within_budget
from mlpcls.model.classifier import Classifier

MOST_RANKED_COLUMNS = 1_000


def importances(classifier: Classifier, inputs: np.ndarray, labels: np.ndarray, folds: np.ndarray) -> dict[str, float]:
    """How much the loss on these dev rows rises when one column is shuffled. Each row goes to its own fold's member."""
    sources, names = np.array(classifier.encoder.sources), list(classifier.encoder.formats)
    if len(names) > MOST_RANKED_COLUMNS:
        return {}
    rng = np.random.default_rng(0)
    rows = np.lexsort((rng.random(len(folds)), folds))[: rows_within_budget(classifier.parts[0].shape, len(names))]
    rises = np.zeros(len(names))
    for fold in np.unique(folds[rows]):
        member, own = classifier.member(fold), rows[folds[rows] == fold]
        intact, others = inputs[own], inputs[rng.choice(len(inputs), len(own), replace=False)]
        versions = itertools.chain([intact], (np.where(sources == name, others, intact) for name in names))
        losses = np.array([metrics.mean_loss(member.log_probabilities(each), labels[own]) for each in versions])
        rises += (losses[1:] - losses[0]) * len(own) / len(rows)
    return dict(zip(names, rises.tolist(), strict=True))
