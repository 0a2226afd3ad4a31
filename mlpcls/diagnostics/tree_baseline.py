"""Gradient-boosted trees, the strongest of the baselines that the network is compared with."""

import warnings
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from mlpcls import metrics
from mlpcls.data.categories import MAX_ONE_HOT, UNKNOWN
from mlpcls.data.splits import assign_folds
from mlpcls.planning.encoded_dataset import EncodedDataset

# The budget. The work of a fit is the trees in a round × the features × the rows.
MAX_ROWS = 50_000  # a longer table gets no trees
MAX_WORK = 6e6  # about two seconds of one core
OVERHEAD_FEATURES = 30  # a tree's fixed costs are as much as this many further features
OVERHEAD_ROWS = 5_000  # and this many further rows
PORTFOLIO_TIME_RATIO = 3  # a single recipe trains sooner, so its budget is divided by this
# A single fit may take a multiple of the budget, and more on a long table, which trains for longer.
MAX_OVERRUN = 2
MAX_LONG_TABLE_OVERRUN = 4
LONG_TABLE_ROWS = 10_000
N_FOLDS = 5

# Early stopping looks at the validation loss after these numbers of rounds.
BOOSTING_ROUNDS = (10, 20, 35, 55, 85, 130, 200, 300)
N_VALIDATION_FOLDS = 10  # one of which is held out for that
MAX_LEAF_SIZE = 20  # scikit-learn's `min_samples_leaf`, which a small table needs lower
MIN_LEAVES = 20  # it is lowered until the rows could fill this many leaves
MIN_PROBABILITY = 1e-9  # keeps the loss finite for a class that the trees never saw

# Trees overfit a column of many categories, so they get its target encoding instead.
MAX_TARGET_ENCODED_CLASSES = 8  # the most frequent classes, each of which adds a feature
PRIOR_ROWS = 2  # the overall frequencies count as this many rows of each category
N_TEXT_COMPONENTS = 40  # trees need few dense features, so the tokens are reduced by an SVD


def n_tree_fits(encoded: EncodedDataset, is_portfolio: bool) -> int:
    """Return how often the trees can be fitted in about a fifth of the network's time.

    That is once for each fold, or once, or never. The work is estimated and not timed, so that
    runs repeat.
    """
    if len(encoded.labels) > MAX_ROWS:
        return 0
    n_affordable = MAX_WORK / _estimate_work(encoded)
    if not is_portfolio:
        n_affordable /= PORTFOLIO_TIME_RATIO

    if encoded.fold_of_dev_row is not None:
        n_folds = min(encoded.n_members, N_FOLDS)
        if n_affordable >= n_folds:
            return n_folds

    is_long = len(encoded.rows["train"]) > LONG_TABLE_ROWS
    max_overrun = MAX_LONG_TABLE_OVERRUN if is_long else MAX_OVERRUN
    if n_affordable * max_overrun >= 1:
        return 1
    return 0


def fit_trees(
    encoded: EncodedDataset, n_fits: int, class_weights: np.ndarray
) -> dict[str, np.ndarray]:
    """Fit the trees, and return their log-probabilities for each split that they didn't train on.

    Several fits divide the network's folds among them. For the test rows they are averaged, as
    the network's members are.
    """
    train = encoded.rows["train"]
    dev = encoded.rows["dev"]
    test = encoded.rows["test"]

    # Each fit has the rows that it trains on, and the rows that it predicts.
    scored = {"dev": dev, "test": test}
    if encoded.fold_of_dev_row is None:
        fits = [(train, np.append(dev, test))]
    elif n_fits > 1:
        folds = [dev[encoded.fold_of_dev_row % n_fits == fold] for fold in range(n_fits)]
        fits = [(encoded.train_rows_without(fold), np.append(fold, test)) for fold in folds]
    else:
        # With folds, the dev rows are training rows too, so a single fit can't score them.
        fits = [(train, test)]
        scored = {"test": test}

    features = _tree_features(encoded)
    summed_probabilities = np.zeros((len(features), len(encoded.classes)))
    # One thread, since the network is training on the other cores.
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        for fit_rows, predict_rows in fits:
            if len(predict_rows) > 0:
                summed_probabilities[predict_rows] += _fit_and_predict(
                    encoded, features, fit_rows, predict_rows, class_weights
                )
    return {
        split: metrics.log_softmax(np.log(summed_probabilities[rows]))
        for split, rows in scored.items()
        if len(rows) > 0
    }


def _estimate_work(encoded: EncodedDataset) -> int:
    """Estimate the work of one fit, in the units of MAX_WORK."""
    encoder = encoded.encoder
    n_features = encoder.n_numbers + len(encoder.categories)
    if encoder.texts:
        n_features += N_TEXT_COMPONENTS
    n_classes = len(encoded.classes)
    trees_per_round = n_classes if n_classes > 2 else 1
    n_rows = len(encoded.rows["train"])
    return trees_per_round * (n_features + OVERHEAD_FEATURES) * (n_rows + OVERHEAD_ROWS)


def _fit_and_predict(
    encoded: EncodedDataset,
    features: np.ndarray,
    fit_rows: np.ndarray,
    predict_rows: np.ndarray,
    class_weights: np.ndarray,
) -> np.ndarray:
    """Fit trees to `fit_rows` with early stopping, and return probabilities for `predict_rows`.

    scikit-learn's own early stopping would split groups, and so stop too late.
    """
    from sklearn.ensemble import HistGradientBoostingClassifier

    labels = encoded.labels
    n_classes = len(encoded.classes)
    train, validation = _hold_out_validation_rows(encoded, fit_rows)
    weights = encoded.weights * class_weights[labels]
    train_weights = weights[train] if np.ptp(weights) > 0 else None  # it is faster without

    features, is_category = _with_target_encoding(encoded, features, train)
    model = HistGradientBoostingClassifier(
        min_samples_leaf=int(np.clip(len(fit_rows) // MIN_LEAVES, 1, MAX_LEAF_SIZE)),
        categorical_features=is_category,
        early_stopping=False,
        warm_start=True,  # so each call of `fit` only adds rounds
        random_state=0,
    )
    best_loss = np.inf
    for n_rounds in BOOSTING_ROUNDS:
        model.set_params(max_iter=n_rounds)
        model.fit(features[train], labels[train], sample_weight=train_weights)
        probabilities = _predict(model, features[validation], n_classes)
        loss = metrics.mean_loss(np.log(probabilities), labels[validation], weights[validation])
        if loss >= best_loss:
            break
        best_loss = loss
        best_probabilities = _predict(model, features[predict_rows], n_classes)
    return best_probabilities


def _hold_out_validation_rows(
    encoded: EncodedDataset, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Split rows into training and validation rows, stratified and with groups kept whole."""
    folds = _assign_folds(encoded, rows, N_VALIDATION_FOLDS)
    return rows[folds != 0], rows[folds == 0]


def _assign_folds(encoded: EncodedDataset, rows: np.ndarray, max_folds: int) -> np.ndarray:
    """Return a fold for each of these rows, with as many folds as their groups can fill."""
    groups = rows if encoded.groups is None else encoded.groups[rows]
    n_folds = min(max_folds, len(np.unique(groups)))
    return assign_folds(encoded.labels[rows], n_folds, seed=0, groups=groups)


def _with_target_encoding(
    encoded: EncodedDataset, features: np.ndarray, train: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Replace each column of many categories by the classes' frequencies in each category.

    Returns the new features, and whether each is still a category.
    """
    encoder = encoded.encoder
    n_levels = np.zeros(features.shape[1], np.int64)
    n_categories = len(encoder.categories)
    n_levels[encoder.n_numbers + np.arange(n_categories)] = encoder.levels[:n_categories]
    is_large = n_levels > MAX_ONE_HOT
    if not is_large.any():
        return features, n_levels > 0

    class_sizes = np.bincount(encoded.labels[train])
    n_encoded = min(len(class_sizes) - 1, MAX_TARGET_ENCODED_CLASSES)  # the last class follows
    classes = np.argsort(-class_sizes, kind="stable")[: max(n_encoded, 1)]
    is_in_class = encoded.labels[:, None] == classes

    # A training row is encoded out of fold, or its feature would hold its own label.
    folds = _assign_folds(encoded, train, N_FOLDS)
    blocks = [features[:, ~is_large]]
    for index in np.flatnonzero(is_large):
        codes = np.nan_to_num(features[:, index], nan=n_levels[index]).astype(np.int64)
        block = _class_frequencies(codes, is_in_class, train)[codes]
        for fold in np.unique(folds):
            rows = train[folds == fold]
            block[rows] = _class_frequencies(codes, is_in_class, train[folds != fold])[codes[rows]]
        blocks.append(block)

    features = np.hstack(blocks, dtype=np.float32)
    is_category = np.zeros(features.shape[1], bool)
    is_category[: (~is_large).sum()] = n_levels[~is_large] > 0
    return features, is_category


def _class_frequencies(codes: np.ndarray, is_in_class: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return `[codes, classes]`: the frequencies among these rows, shrunk to the overall ones."""
    counts = np.zeros((codes.max() + 1, is_in_class.shape[1]))
    np.add.at(counts, codes[rows], is_in_class[rows])
    sizes = np.bincount(codes[rows], minlength=len(counts))
    overall = counts.sum(axis=0) / max(len(rows), 1)
    return (counts + PRIOR_ROWS * overall) / (sizes[:, None] + PRIOR_ROWS)


def _predict(model: Any, features: np.ndarray, n_classes: int) -> np.ndarray:
    """Return probabilities for all classes, also for those that the trees never saw."""
    probabilities = np.full((len(features), n_classes), MIN_PROBABILITY)
    # Trees that saw a single class still give two columns.
    probabilities[:, model.classes_] += model.predict_proba(features)[:, : len(model.classes_)]
    return probabilities


def _tree_features(encoded: EncodedDataset) -> np.ndarray:
    """Return all rows' features for the trees: numbers, category codes, and texts' SVD components.

    Missing values are NaN again, since the trees handle them better than imputed ones.
    """
    from sklearn.decomposition import TruncatedSVD

    encoder = encoded.encoder
    features = encoded.inputs[:, : encoder.n_numbers + len(encoder.categories)].copy()
    for number in encoder.numbers:
        if number.flags_gaps:
            *value_indices, indicator_index = encoder.indices(number.name)
            is_missing = encoded.inputs[:, indicator_index] != UNKNOWN
            features[np.ix_(is_missing, value_indices)] = np.nan

    codes = features[:, encoder.n_numbers :]  # a view, so this changes `features`
    codes[codes == UNKNOWN] = np.nan

    if encoder.n_tokens > 1:
        tokens = encoder.token_features(encoded.inputs)
        svd = TruncatedSVD(min(N_TEXT_COMPONENTS, encoder.n_tokens), n_iter=2, random_state=0)
        svd.fit(tokens[encoded.rows["train"]])
        features = np.hstack([features, svd.transform(tokens)])
    return features
