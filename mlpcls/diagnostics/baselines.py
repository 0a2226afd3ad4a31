"""Cheap models to compare the network with: logistic regression, nearest neighbours and gradient-boosted trees."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from mlpcls import metrics
from mlpcls.data.categories import UNKNOWN
from mlpcls.data.splits import assign_folds
from mlpcls.planning.encoded_dataset import EncodedDataset

MAX_ROWS = 50_000  # that the linear model is fitted to
MAX_VALUES = 4_000_000
MAX_CONVERGED = 30_000  # coefficients. More, as of text in many classes, come near enough in a few stochastic passes.
N_QUICK_PASSES = 4
MAX_NEIGHBOUR_ROWS = 3_000
N_LINEAR_FOLDS = 3
N_TREE_FOLDS = 5
BOOSTING_ROUNDS = (
    10,
    20,
    35,
    55,
    85,
    130,
    200,
    300,
)  # at which early stopping looks at the validation loss
MAX_TREE_CATEGORIES = 255  # scikit-learn's limit. The rarer ones count as missing.
N_TEXT_COMPONENTS = 40
MAX_TREE_WORK = (
    6e6  # about two seconds of one core, for cross-validation. A lone fit may take more.
)


@dataclass(frozen=True)
class Baselines:
    linear: dict[
        str, np.ndarray
    ]  # coefficients `[fits, features + 1, classes]` for dev and for test
    neighbour_rows: np.ndarray  # some dev rows
    neighbour_votes: np.ndarray  # for those rows, `[rows, classes]`

    def linear_log_probabilities(self, encoded: EncodedDataset, split: str) -> np.ndarray:
        rows = encoded.rows[split]
        fits = self.linear[split]
        fit_of_row = (
            encoded.fold_of_dev_row
            if split == "dev" and encoded.fold_of_dev_row is not None
            else 0 * rows
        )
        logits = np.empty((len(rows), len(encoded.classes)))
        for fit, coefficients in enumerate(fits):
            own = np.flatnonzero(fit_of_row % len(fits) == fit)
            for part in np.array_split(own, 1 + len(own) // 50_000):
                logits[part] = (
                    design_matrix(encoded, rows[part]) @ coefficients[:-1] + coefficients[-1]
                )
        return metrics.log_softmax(logits)


def affordable(encoded: EncodedDataset) -> tuple[EncodedDataset, np.ndarray]:
    """The train and dev rows that the baselines see, and those rows' indices in the whole data set."""
    n_classes = len(encoded.classes)
    n_of_texts = sum(words.run_length for words in encoded.encoder.texts)
    width = (encoded.inputs.shape[1] - n_of_texts) * max(1, n_classes // 4)
    width += n_of_texts * max(
        1, n_classes // 40
    )  # a run is mostly padding, and many classes of text get few passes
    return encoded.sample(int(np.clip(MAX_VALUES // width, 1_000, MAX_ROWS)))


def fit_baselines(
    encoded: EncodedDataset, places: np.ndarray, class_weights: np.ndarray
) -> Baselines:
    features = design_matrix(encoded)
    train = encoded.rows["train"]

    def fit(rows: np.ndarray) -> np.ndarray:
        return fit_linear(
            features[rows], encoded.labels[rows], class_weights, encoded.weights[rows]
        )

    for_test = for_dev = fit(train)[None]
    if (
        encoded.fold_of_dev_row is not None
    ):  # out of fold like the network, with its folds merged into a few
        n_fits = (
            1
            if len(encoded.rows["dev"]) < len(train) / 2
            else min(encoded.n_members, N_LINEAR_FOLDS)
        )
        left_out = [
            encoded.rows["dev"][encoded.fold_of_dev_row % n_fits == each] for each in range(n_fits)
        ]
        for_dev = np.stack([fit(encoded.train_rows_without(rows)) for rows in left_out])
    dev, votes = nearest_neighbours(encoded, features)
    return Baselines({"dev": for_dev, "test": for_test}, places[dev], votes)


def design_matrix(encoded: EncodedDataset, rows: np.ndarray | slice = slice(None)) -> Any:
    """Numbers, one-hot categories, then tokens. Sparse, unless it is narrow or mostly numbers."""
    encoder = encoded.encoder
    inputs = encoded.inputs[rows]
    numbers = inputs[:, : encoder.n_numbers].astype(float)
    codes = encoder.codes(inputs).astype(np.int32)
    known, column = np.nonzero(codes >= 0)
    offsets = np.cumsum([0, *encoder.levels], dtype=np.int32)
    where = (known.astype(np.int32), codes[known, column] + offsets[column])
    if offsets[-1] <= 100 + encoder.n_numbers and not encoder.texts:
        one_hot = np.zeros((len(inputs), offsets[-1]))
        one_hot[where] = 1
        return np.hstack([numbers, one_hot])
    from scipy import sparse

    # A cell's tokens share a norm of 1, at which the linear model's penalty would be too strong for them.
    tokens = 4 * encoder.token_features(inputs)
    categories = sparse.csr_array((np.ones(len(known)), where), (len(inputs), offsets[-1]))
    return sparse.hstack([sparse.csr_array(numbers), categories, tokens], format="csr")


def fit_linear(
    features: Any, labels: np.ndarray, class_weights: np.ndarray, weights: Any = 1
) -> np.ndarray:
    """Coefficients `[features + 1, classes]`, with the intercepts last."""
    from sklearn.linear_model import LogisticRegression

    present = np.unique(labels)
    coefficients = np.zeros((features.shape[1] + 1, len(class_weights)))
    coefficients[
        -1, np.setdiff1d(np.arange(len(class_weights)), present)
    ] = -20  # too rare to be in these rows
    if len(present) > 1:
        model = LogisticRegression(max_iter=2_000)
        if (
            coefficients.size > MAX_CONVERGED
            and len(present) > 2
            and not isinstance(features, np.ndarray)
        ):
            model = LogisticRegression(solver="saga", max_iter=N_QUICK_PASSES, random_state=0)
            features = features.astype(np.float32)
        with warnings.catch_warnings(
            action="ignore"
        ):  # about rare classes, which the user has been told of
            model.fit(features, labels, class_weights[labels] * weights)
        coefficients[:, present[-len(model.coef_) :]] = np.vstack([model.coef_.T, model.intercept_])
    return coefficients


def nearest_neighbours(encoded: EncodedDataset, features: Any) -> tuple[np.ndarray, np.ndarray]:
    """Some of the first member's dev rows, and the share of their five nearest training rows that each class has."""
    from sklearn.neighbors import KNeighborsClassifier

    train, dev = (rows[:: 1 + len(rows) // MAX_NEIGHBOUR_ROWS] for rows in encoded.member_rows(0))
    votes = np.zeros((len(dev), len(encoded.classes)))
    if not len(dev):
        return dev, votes
    with warnings.catch_warnings(action="ignore"):
        model = KNeighborsClassifier(min(5, len(train)), algorithm="brute").fit(
            features[train], encoded.labels[train]
        )
        votes[:, model.classes_] = model.predict_proba(features[dev])
    return dev, votes


def n_tree_fits(encoded: EncodedDataset, is_portfolio: bool) -> int:
    """Enough to cross-validate, or one, or none: what stays within about a fifth of the network's time.

    The work is estimated and not timed, so that runs repeat.
    """
    encoder, n_rows = encoded.encoder, len(encoded.rows["train"])
    n_features = (
        encoder.n_numbers + len(encoder.categories) + N_TEXT_COMPONENTS * bool(encoder.texts)
    )
    n_trees_per_round = len(encoded.classes) if len(encoded.classes) > 2 else 1
    work = n_trees_per_round * (n_features + 30) * (n_rows + 5_000)
    n_affordable = MAX_TREE_WORK / work / (1 if is_portfolio else 3)
    if len(encoded.labels) > MAX_ROWS:
        return 0
    if encoded.fold_of_dev_row is not None and n_affordable >= (
        n_folds := min(encoded.n_members, N_TREE_FOLDS)
    ):
        return n_folds
    return int(n_affordable >= (1 / 4 if n_rows > 10_000 else 1 / 2))


def fit_trees(
    encoded: EncodedDataset, n_fits: int, class_weights: np.ndarray
) -> dict[str, np.ndarray]:
    """Gradient-boosted trees' log-probabilities for each split that they didn't train on.

    Several fits share out the network's folds, and are averaged for the test rows as its members are.
    """
    train, dev, test = (encoded.rows[split] for split in ("train", "dev", "test"))
    scored = {"dev": dev, "test": test}
    if (folds := encoded.fold_of_dev_row) is None:
        fits = [(train, np.append(dev, test))]
    elif n_fits > 1:
        left_out = [dev[folds % n_fits == each] for each in range(n_fits)]
        fits = [(encoded.train_rows_without(rows), np.append(rows, test)) for rows in left_out]
    else:
        fits = [(train, test)]
        del scored["dev"]
    features = _tree_features(encoded)
    probabilities = np.zeros((len(features), len(encoded.classes)))
    with (
        threadpool_limits(1),
        warnings.catch_warnings(action="ignore"),
    ):  # the cores belong to training
        for fitted, asked in fits:
            if len(asked):
                probabilities[asked] += _boost(encoded, features, fitted, asked, class_weights)
    return {
        split: metrics.log_softmax(np.log(probabilities[rows]))
        for split, rows in scored.items()
        if len(rows)
    }


def _boost(
    encoded: EncodedDataset,
    features: np.ndarray,
    rows: np.ndarray,
    asked: np.ndarray,
    class_weights: np.ndarray,
) -> np.ndarray:
    """Probabilities for the `asked` rows. scikit-learn's own early stopping would split groups, and so stop late."""
    from sklearn.ensemble import HistGradientBoostingClassifier

    labels, weights = encoded.labels, encoded.weights * class_weights[encoded.labels]
    groups = rows if encoded.groups is None else encoded.groups[rows]
    folds = assign_folds(labels[rows], min(10, len(np.unique(groups))), 0, groups)
    train, validation = rows[folds != 0], rows[folds == 0]
    model = HistGradientBoostingClassifier(
        min_samples_leaf=int(np.clip(len(rows) // 20, 1, 20)),
        categorical_features=encoded.encoder.n_numbers + np.arange(len(encoded.encoder.categories)),
        early_stopping=False,
        warm_start=True,
        random_state=0,
    )

    def predict(own: np.ndarray) -> np.ndarray:
        probabilities = np.full((len(own), len(encoded.classes)), 1e-9)
        probabilities[:, model.classes_] += model.predict_proba(features[own])[
            :, : len(model.classes_)
        ]
        return probabilities

    best_loss = np.inf
    for n_rounds in BOOSTING_ROUNDS:
        model.set_params(max_iter=n_rounds)
        model.fit(features[train], labels[train], weights[train] if np.ptp(weights) else None)
        loss = metrics.mean_loss(
            np.log(predict(validation)), labels[validation], weights[validation]
        )
        if loss >= best_loss:
            break
        best_loss, best = loss, predict(asked)
    return best


def _tree_features(encoded: EncodedDataset) -> np.ndarray:
    """Numbers with their missing values, category codes, and texts' SVD components."""
    from sklearn.decomposition import TruncatedSVD

    encoder = encoded.encoder
    features = encoded.inputs[:, : encoder.n_numbers + len(encoder.categories)].copy()
    for number in encoder.numbers:
        if number.flags_gaps:
            *own, indicator = encoder.indices(number.name)
            features[np.ix_(encoded.inputs[:, indicator] != UNKNOWN, own)] = np.nan
    codes = features[:, encoder.n_numbers :]
    codes[(codes == UNKNOWN) | (codes >= MAX_TREE_CATEGORIES)] = np.nan
    if encoder.n_tokens > 1:
        tokens = encoder.token_features(encoded.inputs)
        svd = TruncatedSVD(min(N_TEXT_COMPONENTS, encoder.n_tokens), n_iter=2, random_state=0)
        features = np.hstack([features, svd.fit(tokens[encoded.rows["train"]]).transform(tokens)])
    return features
