import numpy as np
import pytest
from sklearn import metrics as sk

from mlpcls import metrics


@pytest.mark.parametrize("n_classes", [2, 5])
def test_scores_match_scikit_learn(n_classes):
    rng = np.random.default_rng(0)
    y = rng.integers(n_classes, size=300)
    logits = rng.normal(size=(300, n_classes)) + np.eye(n_classes)[y]
    repeated_rows = rng.integers(300, size=300) // 2 * 2  # so that scores tie
    log_p = metrics.log_softmax(logits[repeated_rows])
    p = np.exp(log_p)
    guess = log_p.argmax(1)
    score = metrics.score(log_p, y, list("abcde")[:n_classes])
    assert score["confusion"] == sk.confusion_matrix(y, guess).tolist()
    positives = range(n_classes) if n_classes > 2 else [np.bincount(y).argmin()]
    expected = {
        "accuracy": sk.accuracy_score(y, guess),
        "loss": sk.log_loss(y, p),
        "balanced_accuracy": sk.balanced_accuracy_score(y, guess),
        "macro_f1": sk.f1_score(y, guess, average="macro"),
        "cost": 1 - sk.accuracy_score(y, guess),
        "majority_accuracy": np.bincount(y).max() / 300,
        "average_precision": np.mean(
            [sk.average_precision_score(y == c, p[:, c]) for c in positives]
        ),
        "roc_auc": sk.roc_auc_score(y, p if n_classes > 2 else p[:, 1], multi_class="ovr"),
    }
    assert {key: score[key] for key in expected} == pytest.approx(expected)
    per_class = np.array([list(scores.values()) for scores in score["per_class"].values()])
    np.testing.assert_allclose(per_class.T, sk.precision_recall_fscore_support(y, guess))


@pytest.mark.parametrize("hits", [0, 7, 20])
def test_the_interval_matches_scipy(hits):
    from scipy.stats import binomtest

    expected = binomtest(hits, 20).proportion_ci(method="wilson")
    assert metrics.wilson_interval(hits, 20) == pytest.approx(list(expected), abs=1e-6)


def test_a_confident_mistake_costs_its_full_loss():
    logits = np.array([[2000.0], [-2000.0]])
    assert metrics.score(metrics.log_softmax(logits), np.array([0, 0]), ["a", "b"])["loss"] == 1000
    assert metrics.losses_and_hits(logits.T[None], np.array([[0, 0]]))[0].tolist() == [[2000, 0]]


def test_costs_move_predictions_and_training_names_the_majority():
    p = np.array([0.1, 0.2, 0.3, 0.6, 0.15])  # of the second class
    labels = np.array([0, 1, 0, 1, 1])
    log_p = np.log(np.stack([1 - p, p], axis=1))
    score = metrics.score(
        log_p, labels, ["no", "yes"], costs=np.array([1.0, 5.0]), sizes=np.array([90, 10])
    )
    assert score["confusion"] == [[1, 1], [1, 2]]  # the cut-off is 1/6
    assert score["cost"] == pytest.approx((1 + 5) / 5)
    assert score["majority_class"] == "no"
    assert score["majority_accuracy"] == 0.4
    assert score["rare_classes"] == ["yes"]
    assert score["average_precision"] == pytest.approx(sk.average_precision_score(labels, p))
    assert score["loss"] == pytest.approx(sk.log_loss(labels, p))


def test_average_precision_is_null_without_rows_of_the_rarer_class():
    score = metrics.score(
        np.log([[0.9, 0.1]]), np.array([0]), ["no", "yes"], sizes=np.array([9, 1])
    )
    assert score["average_precision"] is None


@pytest.mark.parametrize("n_classes", [2, 4])
def test_weighted_scores_match_scikit_learn(n_classes):
    rng = np.random.default_rng(0)
    y = rng.integers(n_classes, size=300)
    w = rng.exponential(0.01, 300)
    log_p = metrics.log_softmax((rng.normal(size=(300, n_classes)) + np.eye(n_classes)[y]).round(1))
    sizes = np.array([100] * (n_classes - 1) + [5])
    p = np.exp(log_p)
    guess = log_p.argmax(1)
    score = metrics.score(log_p, y, "abcd"[:n_classes], sizes=sizes, weights=w)
    rankings = [metrics.ranking_scores(log_p, c) for c in range(n_classes)]
    expected = {
        "rows": 300,
        "accuracy": sk.accuracy_score(y, guess, sample_weight=w),
        "loss": sk.log_loss(y, p, sample_weight=w),
        "balanced_accuracy": sk.balanced_accuracy_score(y, guess, sample_weight=w),
        "macro_f1": sk.f1_score(y, guess, average="macro", sample_weight=w),
        "roc_auc": np.mean(
            [sk.roc_auc_score(y == c, rankings[c], sample_weight=w) for c in range(n_classes)]
        ),
    }
    assert {key: score[key] for key in expected} == pytest.approx(expected)
    is_rare = y == n_classes - 1
    is_flagged = guess == n_classes - 1
    of_rare = {
        "precision": sk.precision_score(is_rare, is_flagged, sample_weight=w),
        "recall": sk.recall_score(is_rare, is_flagged, sample_weight=w),
        "average_precision": sk.average_precision_score(is_rare, rankings[-1], sample_weight=w),
    }
    assert {key: score["rare"][key] for key in of_rare} == pytest.approx(of_rare)


@pytest.mark.parametrize("spread", [0, 1.5, 50])
def test_the_interval_of_groups_is_that_of_resampling_them(spread):
    rng = np.random.default_rng(0)
    hits = rng.normal(0, spread, (150, 1)) + rng.normal(size=(150, 8)) > -0.5
    resampled = hits.mean(axis=1)[rng.integers(150, size=(4_000, 150))].mean(axis=1)
    interval = metrics.proportion_interval(hits.ravel(), np.ones(1_200), np.arange(1_200) // 8)
    assert interval == pytest.approx(np.quantile(resampled, [0.025, 0.975]), abs=0.008)


def test_labels_that_the_model_never_saw_are_errors():
    log_p = np.log([[0.9, 0.1], [0.2, 0.8], [0.3, 0.7], [0.6, 0.4]])
    score = metrics.score(log_p, np.array([0, 1, 2, 2]), ["a", "b", "new"], sizes=np.array([5, 5]))
    assert score["accuracy"] == 0.5
    assert score["per_class"]["b"]["precision"] == 0.5
    assert score["rare_classes"] == []
    assert score["loss"] == pytest.approx(-np.log([0.9, 0.8]).mean())


WEIGHTINGS = {
    "heavy negatives": lambda rng, is_positive: np.where(is_positive, 1.0, 30.0),
    "heavy positives": lambda rng, is_positive: np.where(is_positive, 10.0, 1.0),
    "some heavy negatives": lambda rng, is_positive: np.where(
        is_positive | (rng.random(len(is_positive)) < 0.7), 1.0, 30.0
    ),
    "unrelated to the class": lambda rng, is_positive: rng.lognormal(size=len(is_positive)),
}


@pytest.mark.parametrize("weighting", WEIGHTINGS)
def test_the_interval_of_a_weighted_precision_covers_it_about_19_times_in_20(weighting):
    rng = np.random.default_rng(0)

    def draw(n_rows):
        is_positive = rng.random(n_rows) < 0.2
        is_flagged = rng.normal(size=n_rows) + 3 * is_positive > 2.8
        return is_flagged, is_positive, WEIGHTINGS[weighting](rng, is_positive)

    is_flagged, is_positive, weights = draw(1_000_000)
    true_precision = sk.precision_score(is_positive, is_flagged, sample_weight=weights)
    lows, highs = np.transpose([metrics.precision_interval(*draw(2_000), None) for _ in range(500)])
    assert 0.91 < np.mean((lows <= true_precision) & (true_precision <= highs)) < 0.99


def test_without_weights_the_interval_of_precision_is_wilsons():
    is_flagged = np.arange(100) < 20
    is_positive = np.arange(100) % 3 == 0
    interval = metrics.precision_interval(is_flagged, is_positive, np.ones(100), None)
    assert interval == pytest.approx(metrics.wilson_interval(7, 20))
