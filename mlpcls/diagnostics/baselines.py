"""Cheap models to compare the network with: logistic regression and nearest neighbours."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from mlpcls import metrics
from mlpcls.data.categories import UNKNOWN
from mlpcls.planning.encoded_dataset import EncodedDataset

# The baselines see a sample of the rows, so that they take less time than the network.
MIN_ROWS = 1_000
MAX_ROWS = 50_000
MAX_VALUES = 4_000_000
# With many classes a value takes longer to fit, and counts once for every so many of them.
CLASSES_PER_VALUE = 4
CLASSES_PER_TOKEN_ID = 40  # a sequence is mostly padding, and many classes of text get few passes
CHUNK_ROWS = 50_000  # scored at a time, which bounds the memory of the design matrix

MAX_DENSE_ONE_HOT = 100  # a dense matrix may have this many more one-hot columns than numbers
TOKEN_SCALE = 4  # at a norm of 1 for a whole cell, the L2 penalty would be too strong for tokens

N_LINEAR_FOLDS = 3
MAX_ITERATIONS = 2_000
# A larger model, as of text in many classes, comes near enough in a few stochastic passes.
MAX_CONVERGED_COEFFICIENTS = 30_000
N_STOCHASTIC_PASSES = 4
ABSENT_CLASS_LOGIT = -20  # a probability of nearly 0, whose log is still finite

N_NEIGHBOURS = 5
MAX_NEIGHBOUR_ROWS = 3_000  # the search compares every dev row with every training row


@dataclass(frozen=True)
class Baselines:
    """The fitted linear models, and the nearest neighbours' predictions."""

    # Split -> the coefficients that score it, as `[fits, features + 1, classes]`.
    linear: dict[str, np.ndarray]
    neighbour_rows: np.ndarray  # the indices of some dev rows
    neighbour_votes: np.ndarray  # the predictions for those rows, as `[rows, classes]`

    def linear_log_probabilities(self, encoded: EncodedDataset, split: str) -> np.ndarray:
        """Predict the dev or test rows, each by a linear model that was not fitted to it."""
        rows = encoded.rows[split]
        fits = self.linear[split]
        if split == "dev" and encoded.fold_of_dev_row is not None:
            fit_of_row = encoded.fold_of_dev_row % len(fits)
        else:
            fit_of_row = np.zeros_like(rows)

        logits = np.empty((len(rows), len(encoded.classes)))
        for fit, coefficients in enumerate(fits):
            indices = np.flatnonzero(fit_of_row == fit)
            n_chunks = 1 + len(indices) // CHUNK_ROWS
            for chunk in np.array_split(indices, n_chunks):
                logits[chunk] = linear_logits(design_matrix(encoded, rows[chunk]), coefficients)
        return metrics.log_softmax(logits)


def sample_for_baselines(encoded: EncodedDataset) -> tuple[EncodedDataset, np.ndarray]:
    """Sample as many train and dev rows as the baselines can fit quickly.

    Returns the sample, and the indices of its rows in the whole data set.
    """
    n_classes = len(encoded.classes)
    n_token_ids = sum(text.run_length for text in encoded.encoder.texts)
    n_other_values = encoded.inputs.shape[1] - n_token_ids
    values_per_row = n_other_values * max(1, n_classes // CLASSES_PER_VALUE)
    values_per_row += n_token_ids * max(1, n_classes // CLASSES_PER_TOKEN_ID)
    n_rows = int(np.clip(MAX_VALUES // values_per_row, MIN_ROWS, MAX_ROWS))
    return encoded.sample(n_rows)


def fit_baselines(
    sample: EncodedDataset, original_indices: np.ndarray, class_weights: np.ndarray
) -> Baselines:
    """Fit the linear models and the nearest neighbours to what `sample_for_baselines` returns."""
    features = design_matrix(sample)

    def fit(rows: np.ndarray) -> np.ndarray:
        return fit_linear(features[rows], sample.labels[rows], class_weights, sample.weights[rows])

    test_fits = [fit(sample.rows["train"])]
    if sample.fold_of_dev_row is None:
        dev_fits = test_fits
    else:
        # The dev rows are predicted out of fold, as they are by the network.
        dev_fits = [fit(sample.train_rows_without(fold)) for fold in _merged_folds(sample)]

    dev_rows, votes = nearest_neighbours(sample, features)
    linear = {"dev": np.stack(dev_fits), "test": np.stack(test_fits)}
    return Baselines(linear, original_indices[dev_rows], votes)


def design_matrix(encoded: EncodedDataset, rows: np.ndarray | slice = slice(None)) -> Any:
    """Return the rows' features for a linear model: numbers, one-hot categories, then tokens.

    The matrix is sparse if it has tokens or many one-hot columns.
    """
    encoder = encoded.encoder
    inputs = encoded.inputs[rows]
    numbers = inputs[:, : encoder.n_numbers].astype(float)

    codes = encoder.codes(inputs).astype(np.int32)
    offsets = np.cumsum([0, *encoder.levels], dtype=np.int32)  # of each category's one-hot columns
    n_one_hot = offsets[-1]
    row_indices, category_indices = np.nonzero(codes != UNKNOWN)
    column_indices = offsets[category_indices] + codes[row_indices, category_indices]

    if n_one_hot <= MAX_DENSE_ONE_HOT + encoder.n_numbers and not encoder.texts:
        one_hot = np.zeros((len(inputs), n_one_hot))
        one_hot[row_indices, column_indices] = 1
        return np.hstack([numbers, one_hot])

    from scipy import sparse

    ones = np.ones(len(row_indices))
    positions = (row_indices.astype(np.int32), column_indices)
    sparse_one_hot = sparse.csr_array((ones, positions), shape=(len(inputs), n_one_hot))
    tokens = TOKEN_SCALE * encoder.token_features(inputs)
    return sparse.hstack([sparse.csr_array(numbers), sparse_one_hot, tokens], format="csr")


def fit_linear(
    features: Any, labels: np.ndarray, class_weights: np.ndarray, weights: np.ndarray | float = 1
) -> np.ndarray:
    """Fit a logistic regression. Returns `[features + 1, classes]`, with the intercepts last."""
    from sklearn.linear_model import LogisticRegression

    n_classes = len(class_weights)
    present = np.unique(labels)
    absent = np.setdiff1d(np.arange(n_classes), present)  # too rare to be in these rows
    coefficients = np.zeros((features.shape[1] + 1, n_classes))
    coefficients[-1, absent] = ABSENT_CLASS_LOGIT
    if len(present) < 2:
        return coefficients

    is_sparse = not isinstance(features, np.ndarray)
    if is_sparse and len(present) > 2 and coefficients.size > MAX_CONVERGED_COEFFICIENTS:
        model = LogisticRegression(solver="saga", max_iter=N_STOCHASTIC_PASSES, random_state=0)
        features = features.astype(np.float32)
    else:
        model = LogisticRegression(max_iter=MAX_ITERATIONS)
    # scikit-learn warns of rare classes, which the user has already been told of.
    with warnings.catch_warnings(action="ignore"):
        model.fit(features, labels, sample_weight=class_weights[labels] * weights)

    # Of two classes, only the second has coefficients.
    fitted_classes = present[1:] if len(present) == 2 else present
    coefficients[:, fitted_classes] = np.vstack([model.coef_.T, model.intercept_])
    return coefficients


def linear_logits(features: Any, coefficients: np.ndarray) -> np.ndarray:
    """Apply the coefficients that `fit_linear` returns, giving `[rows, classes]`."""
    return features @ coefficients[:-1] + coefficients[-1]


def nearest_neighbours(encoded: EncodedDataset, features: Any) -> tuple[np.ndarray, np.ndarray]:
    """Predict some of the first member's dev rows by a vote of their nearest training rows.

    Returns the indices of those dev rows, and each class's fraction of their votes.
    """
    from sklearn.neighbors import KNeighborsClassifier

    train, dev = encoded.member_rows(0)
    train = train[:: 1 + len(train) // MAX_NEIGHBOUR_ROWS]
    dev = dev[:: 1 + len(dev) // MAX_NEIGHBOUR_ROWS]
    votes = np.zeros((len(dev), len(encoded.classes)))
    if len(dev) == 0:
        return dev, votes

    model = KNeighborsClassifier(min(N_NEIGHBOURS, len(train)), algorithm="brute")
    with warnings.catch_warnings(action="ignore"):
        model.fit(features[train], encoded.labels[train])
        votes[:, model.classes_] = model.predict_proba(features[dev])
    return dev, votes


def _merged_folds(encoded: EncodedDataset) -> list[np.ndarray]:
    """Merge the network's folds into a few, which need fewer fits, and return the rows of each."""
    assert encoded.fold_of_dev_row is not None
    dev = encoded.rows["dev"]
    if len(dev) < len(encoded.rows["train"]) / 2:  # most rows are left even without all dev rows
        return [dev]
    n_folds = min(encoded.n_members, N_LINEAR_FOLDS)
    return [dev[encoded.fold_of_dev_row % n_folds == fold] for fold in range(n_folds)]
