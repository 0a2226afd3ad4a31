"""Each column's share of a row's probabilities: its Shapley value, against typical rows."""

from collections.abc import Sequence

import numpy as np

from mlpcls.model.classifier import Classifier
from mlpcls.model.typical import typical_rows

N_TYPICAL_ROWS = 16


def typical_probabilities(classifier: Classifier) -> np.ndarray:
    return np.exp(classifier.log_probabilities(typical_rows(classifier.encoder, N_TYPICAL_ROWS))).mean(axis=0)


def shares(classifier: Classifier, inputs: np.ndarray, columns: Sequence[str] | None = None) -> np.ndarray:
    """`[rows, columns, classes]`, for encoded rows. A column that the model doesn't use gets 0."""
    encoder = classifier.encoder
    columns = list(columns or encoder.formats)
    rng = np.random.default_rng(0)
    result = np.zeros((len(inputs), len(columns), len(classifier.classes)))
    for typical in typical_rows(encoder, N_TYPICAL_ROWS):
        rows = np.tile(typical, (len(inputs), 1))
        before = np.exp(classifier.log_probabilities(rows))
        for name in rng.permutation(list(encoder.formats)).tolist():
            rows[:, encoder.places(name)] = inputs[:, encoder.places(name)]
            after = np.exp(classifier.log_probabilities(rows))
            result[:, columns.index(name)] += (after - before) / N_TYPICAL_ROWS
            before = after
    return result


def shares_of_class(classifier: Classifier, inputs: np.ndarray, classes: np.ndarray) -> np.ndarray:
    return shares(classifier, inputs)[np.arange(len(inputs)), :, classes]
