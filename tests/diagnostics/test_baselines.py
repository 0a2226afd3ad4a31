"""The trees and the linear model beside the network, and the paired test between them."""

from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from support import cli, make_config, pets, sets, summary, train, train_table, write_table

from mlpcls import metrics
from mlpcls.data.load import load_file
from mlpcls.diagnostics import tree_baseline
from mlpcls.planning.encoded_dataset import encode_dataset
from mlpcls.report.plots.figure_data import FigureData


def test_the_paired_test_is_mcnemars_and_counts_a_group_once():
    differences = np.repeat([1.0, -1, 0], [30, 14, 150])
    p_value = metrics.paired_p_value(differences, None, None)
    assert p_value == pytest.approx(stats.chi2.sf((30 - 14 - 1) ** 2 / 44, 1))
    assert p_value == pytest.approx(stats.binomtest(14, 44).pvalue, abs=0.002)
    groups = np.arange(len(differences)).repeat(5)
    assert metrics.paired_p_value(differences.repeat(5), None, groups) == pytest.approx(p_value)
    assert metrics.paired_p_value(differences, differences <= 0, None) < 0.001
    assert metrics.paired_p_value(0 * differences, None, None) == 1


def test_trees_use_categories_and_missing_values_and_a_sentence_says_that_they_lead():
    rng = np.random.default_rng(0)
    shop = rng.integers(6, size=400)
    is_missing = rng.random(400) < 0.3
    # No linear model can learn this, and no network in one step.
    y = (shop % 2 == 0) ^ is_missing
    table = {
        "shop": [f"s{number}" for number in shop],
        "a": np.where(is_missing, "", rng.normal(size=400).round(2)),
        "y": y,
    }
    write_table("t.csv", table)
    quick = sets("recipes=1", "folds=3", "epochs=1", "lr=1e-5", "hidden_size=4", "engine=autograd")
    shown = cli("train", "t.csv", "--target=y", "--no-plots", "--out=run", *quick).stdout
    stored = summary(Path("run"))
    for split in ("dev", "test"):
        assert stored["trees"][split].keys() == stored["baseline"][split].keys()
        assert stored["trees"][split]["rows"] == stored[split]["rows"]
        assert stored["trees"][split]["accuracy"] > 0.9 > stored["baseline"][split]["accuracy"]
    assert "320 dev rows, which outnumber the test rows, the network is behind gradient" in shown
    assert "Try --minutes 2" in shown


def test_trees_learn_a_column_of_many_categories():
    rng = np.random.default_rng(0)
    merchant = rng.integers(300, size=3_000)
    logits = rng.normal(0, 3, 300)[merchant]
    y = logits > rng.logistic(size=3_000)
    table = {"merchant": [f"m{number}" for number in merchant], "a": rng.normal(size=3_000), "y": y}
    config = make_config(write_table("t.csv", table), target="y")
    encoded = encode_dataset(config, load_file(config.dataset))
    predictions = tree_baseline.fit_trees(encoded, 1, np.ones(2))["test"].argmax(axis=1)
    test = encoded.rows["test"]
    best_accuracy = np.mean((logits > 0)[test] == y[test])
    assert np.mean(predictions == y[test]) > best_accuracy - 0.05


def test_trees_never_see_the_rows_that_score_them():
    rng = np.random.default_rng(0)
    table = {f"x{j}": rng.normal(size=300) for j in range(5)}
    table["y"] = ["lone", *rng.choice(["a", "b"], 299)]
    trees = summary(train_table(write_table("t.csv", table), "folds=2", "epochs=1"))["trees"]
    assert trees["dev"]["roc_auc"] is None or trees["dev"]["roc_auc"] < 0.65
    assert trees["dev"]["accuracy"] < 0.65
    assert trees["test"]["accuracy"] < 0.65


def test_both_baselines_and_the_figures_follow_the_row_weights():
    """Each point is there with both labels, so only the weights tell which is right."""
    a = np.linspace(-1, 1, 200).repeat(2)
    y = np.tile([0, 1], 200)
    table = {"a": a, "w": np.where(y == (a > 0), 1, 0.05), "y": y}
    run = train_table(write_table("t.csv", table), "dataset.weight=w")
    assert min(summary(run)[model]["test"]["accuracy"] for model in ("trees", "baseline")) > 0.85
    (at_half,) = (row for row in summary(run)["cutoffs"] if row["cost"] == 1)
    assert at_half["recall"] == pytest.approx(
        summary(run)["dev"]["per_class"][at_half["class"]]["recall"]
    )
    rates = FigureData(run).explanation.partial_dependence["a"].observed[:, 1]
    assert rates[0] < 0.2 and rates[-1] > 0.8


def test_trees_keep_groups_whole_also_when_they_stop_early():
    """Each group's label is random. Trees that memorized it would be right, or overconfident."""
    rng = np.random.default_rng(0)
    table = {name: rng.normal(size=100).repeat(6) for name in "abc"}
    table["y"] = rng.integers(2, size=100).repeat(6)
    table["g"] = np.arange(600) // 6
    run = train_table(write_table("t.csv", table), "dataset.group=g")
    trees = summary(run)["trees"]
    assert trees["dev"]["accuracy"] < 0.7
    assert trees["dev"]["loss"] < 1.2


def test_a_lab_has_no_trees_and_a_costly_table_has_one_fit(monkeypatch):
    assert summary(train("moons", "epochs=1"))["trees"] == {"dev": None, "test": None}
    monkeypatch.setattr(tree_baseline, "MAX_WORK", 5e5)
    trees = summary(train_table(write_table("t.csv", pets()), "folds=2", "epochs=1"))["trees"]
    assert trees["dev"] is None and trees["test"]["accuracy"] > 0.7


def test_the_output_says_when_the_trees_are_left_out(monkeypatch):
    command = [
        "train",
        write_table("t.csv", pets()),
        "--target=y",
        "--no-plots",
        *sets("folds=2", "epochs=1"),
    ]
    assert "left out" not in cli(*command).stderr
    monkeypatch.setattr(tree_baseline, "MAX_ROWS", 100)
    assert "trees baseline is left out" in cli(*command).stderr


def test_the_output_says_when_a_linear_model_does_as_well():
    barely_trained = cli("train", "iris", "--no-plots", *sets("epochs=1", "lr=1e-5"))
    assert "regression baseline leads" in barely_trained.stdout
    well_trained = cli("train", "moons", "--no-plots", *sets("epochs=300"))
    assert "logistic regression" not in well_trained.stdout
