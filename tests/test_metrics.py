import numpy as np
import pytest
from sklearn import metrics as sk

from mlpcls import metrics


@pytest.mark.parametrize("n_classes", [2, 5])
def test_scores_match_scikit_learn(n_classes):
    rng = np.random.default_rng(0)
    y = rng.integers(n_classes, size=300)
    log_p = metrics.log_softmax(
        (rng.normal(size=(300, n_classes)) + np.eye(n_classes)[y])[rng.integers(300, size=300) // 2 * 2]
    )
    p, guess, score = np.exp(log_p), log_p.argmax(1), metrics.score(log_p, y, list("abcde")[:n_classes])
    assert score["confusion"] == sk.confusion_matrix(y, guess).tolist()
    wanted = {
        "accuracy": sk.accuracy_score(y, guess),
        "loss": sk.log_loss(y, p),
        "balanced_accuracy": sk.balanced_accuracy_score(y, guess),
        "macro_f1": sk.f1_score(y, guess, average="macro"),
        "roc_auc": sk.roc_auc_score(y, p if n_classes > 2 else p[:, 1], multi_class="ovr"),
    }
    assert {key: score[key] for key in wanted} == pytest.approx(wanted)
    per_class = np.array([list(each.values()) for each in score["per_class"].values()])
    np.testing.assert_allclose(per_class.T, sk.precision_recall_fscore_support(y, guess))


@pytest.mark.parametrize("hits", [0, 7, 20])
def test_the_interval_matches_scipy(hits):
    from scipy.stats import binomtest

    assert metrics.wilson_interval(hits, 20) == pytest.approx(
        list(binomtest(hits, 20).proportion_ci(method="wilson")), abs=1e-6
    )


def test_a_confident_mistake_costs_its_full_loss():
    logits = np.array([[2000.0], [-2000.0]])
    assert metrics.score(metrics.log_softmax(logits), np.array([0, 0]), ["a", "b"])["loss"] == 1000
    assert metrics.losses_and_hits(logits.T[None], np.array([[0, 0]]))[0].tolist() == [[2000, 0]]
