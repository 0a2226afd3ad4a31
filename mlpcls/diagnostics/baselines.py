"""Cheap models to hold the network against: a linear one, and nearest neighbours."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from mlpcls import metrics
from mlpcls.training.encoded_dataset import EncodedDataset

MOST_ROWS = 50_000  # that the linear model is fitted to
MOST_VALUES = 4_000_000
MOST_CONVERGED = 30_000  # coefficients. More, as of text in many classes, come near enough in a few stochastic passes.
N_QUICK_PASSES = 4
MOST_NEIGHBOUR_ROWS = 3_000
N_LINEAR_FOLDS = 3


@dataclass(frozen=True)
class Baselines:
    linear: dict[str, np.ndarray]  # coefficients `[fits, features + 1, classes]` for dev and for test
    neighbour_rows: np.ndarray  # some dev rows
    neighbour_votes: np.ndarray  # for those rows, `[rows, classes]`

    def linear_log_probabilities(self, encoded: EncodedDataset, split: str) -> np.ndarray:
        rows = encoded.rows[split]
        fits = self.linear[split]
        fit_of_row = encoded.fold_of_dev_row if split == "dev" and encoded.fold_of_dev_row is not None else 0 * rows
        logits = np.empty((len(rows), len(encoded.classes)))
        n_numbers = encoded.encoder.n_numbers
        for fit, coefficients in enumerate(fits):
            own = np.flatnonzero(fit_of_row % len(fits) == fit)
            for part in np.array_split(own, 1 + len(own) // 50_000):
                inputs = encoded.inputs[rows[part]]
                logits[part] = inputs[:, :n_numbers] @ coefficients[:n_numbers] + coefficients[-1]
                for places in _one_hot_places(encoded, inputs).T:
                    logits[part] += coefficients[places] * (places >= 0)[:, None]
                if encoded.encoder.texts:
                    logits[part] += _tokens(encoded, inputs) @ coefficients[-1 - encoded.encoder.n_tokens : -1]
        return metrics.log_softmax(logits)


def affordable(encoded: EncodedDataset) -> tuple[EncodedDataset, np.ndarray]:
    """The train and dev rows that the baselines see, and those rows' places in the whole problem."""
    n_classes = len(encoded.classes)
    n_of_texts = sum(words.run_length for words in encoded.encoder.texts)
    width = (encoded.inputs.shape[1] - n_of_texts) * max(1, n_classes // 4)
    width += n_of_texts * max(1, n_classes // 40)  # a run is mostly padding, and many classes of text get few passes
    return encoded.sample(int(np.clip(MOST_VALUES // width, 1_000, MOST_ROWS)))


def fit_baselines(encoded: EncodedDataset, places: np.ndarray, class_weights: np.ndarray) -> Baselines:
    features = design_matrix(encoded)
    train = encoded.rows["train"]

    def fit(rows: np.ndarray) -> np.ndarray:
        return fit_linear(features[rows], encoded.labels[rows], class_weights)

    for_test = for_dev = fit(train)[None]
    if encoded.fold_of_dev_row is not None:  # out of fold like the network, with its folds merged into a few
        n_fits = min(encoded.n_members, N_LINEAR_FOLDS)
        for_dev = np.stack([fit(train[encoded.fold_of_dev_row % n_fits != each]) for each in range(n_fits)])
    dev, votes = nearest_neighbours(encoded, features)
    return Baselines({"dev": for_dev, "test": for_test}, places[dev], votes)


def design_matrix(encoded: EncodedDataset) -> Any:
    """Numbers, one-hot categories, then tokens. Sparse, unless it is narrow or mostly numbers."""
    from scipy import sparse

    n_numbers = encoded.encoder.n_numbers
    places = _one_hot_places(encoded, encoded.inputs)
    rows, columns = np.nonzero(places >= 0)
    size = (len(places), sum(encoded.encoder.levels))
    where = (rows.astype(np.int32), (places[rows, columns] - n_numbers).astype(np.int32))
    one_hot = sparse.csr_array((np.ones(len(rows)), where), size)
    numbers = encoded.inputs[:, :n_numbers].astype(float)
    if size[1] <= 100 + n_numbers and not encoded.encoder.texts:
        return np.hstack([numbers, one_hot.toarray()])
    return sparse.hstack([sparse.csr_array(numbers), one_hot, _tokens(encoded, encoded.inputs)], format="csr")


def fit_linear(features: Any, labels: np.ndarray, class_weights: np.ndarray) -> np.ndarray:
    """Coefficients `[features + 1, classes]`, with the intercepts last."""
    from sklearn.linear_model import LogisticRegression

    present = np.unique(labels)
    coefficients = np.zeros((features.shape[1] + 1, len(class_weights)))
    coefficients[-1, np.setdiff1d(np.arange(len(class_weights)), present)] = -20  # too thin to be in these rows
    if len(present) > 1:
        model = LogisticRegression(max_iter=2_000)
        if coefficients.size > MOST_CONVERGED and len(present) > 2 and not isinstance(features, np.ndarray):
            model = LogisticRegression(solver="saga", max_iter=N_QUICK_PASSES, random_state=0)
            features = features.astype(np.float32)
        with warnings.catch_warnings(action="ignore"):  # about thin classes, which the user has been told of
            model.fit(features, labels, class_weights[labels])
        coefficients[:, present[-len(model.coef_) :]] = np.vstack([model.coef_.T, model.intercept_])
    return coefficients


def nearest_neighbours(encoded: EncodedDataset, features: Any) -> tuple[np.ndarray, np.ndarray]:
    """Some of the first member's dev rows, and the share of their five nearest training rows that each class has."""
    from sklearn.neighbors import KNeighborsClassifier

    train, dev = (rows[:: 1 + len(rows) // MOST_NEIGHBOUR_ROWS] for rows in encoded.member_rows(0))
    votes = np.zeros((len(dev), len(encoded.classes)))
    if not len(dev):
        return dev, votes
    with warnings.catch_warnings(action="ignore"):
        model = KNeighborsClassifier(min(5, len(train)), algorithm="brute").fit(features[train], encoded.labels[train])
        votes[:, model.classes_] = model.predict_proba(features[dev])
    return dev, votes


def _tokens(encoded: EncodedDataset, inputs: np.ndarray) -> Any:
    """A cell's many tokens share a length of 1, at which the linear model's penalty would hold them too tightly."""
    return 4 * encoded.encoder.token_features(inputs)


def _one_hot_places(encoded: EncodedDataset, inputs: np.ndarray) -> np.ndarray:
    """Each category code's column in the design matrix, or −1 where the category is unknown."""
    n_numbers = encoded.encoder.n_numbers
    codes = encoded.encoder.codes(inputs).astype(np.int64)
    return np.where(codes < 0, -1, codes + n_numbers + np.cumsum([0, *encoded.encoder.levels])[:-1])
