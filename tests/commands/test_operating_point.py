"""`--threshold`, `--precision`, `--recall`, `--top` and `--submission`."""

import contextlib
import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy.stats import binomtest, norm
from support import cli, column, pets, predict, read_csv, refusal, summary, train_table, write_table

from mlpcls.errors import InputError
from mlpcls.prediction import inference
from mlpcls.prediction.labelled_rows import Predicted
from mlpcls.prediction.thresholds import choose_log_odds


def customers(n=600, labels=("stay", "leave"), seed=0):
    """About three in ten have the second label."""
    table = pets(n, seed=seed)
    risk = np.add(table["a"], table["b"]) + np.random.default_rng(seed + 9).normal(0, 0.6, n)
    return (
        {"id": [f"-c{i}" for i in range(n)]}
        | table
        | {"y": [labels[int(each > 0.8)] for each in risk]}
    )


@pytest.fixture
def run():
    return train_table(write_table("t.csv", customers()))


@pytest.mark.parametrize(("goal", "n_copies"), [("precision", 1), ("recall", 1), ("precision", 3)])
def test_the_promise_holds_about_19_times_in_20(goal, n_copies):
    rng = np.random.default_rng(0)
    groups = np.arange(2_000).repeat(n_copies)
    delivered = []
    for _ in range(300):
        labels = rng.random(2_000) < 0.25
        scores = np.column_stack([np.zeros(2_000), rng.normal(size=2_000) + 2 * labels])
        dev = Predicted(scores[groups], labels[groups], ["no", "yes"], groups=groups)
        threshold = choose_log_odds(dev, 1, goal, 0.85)
        recall, false_alarms = norm.sf(threshold - 2), norm.sf(threshold)
        delivered.append(recall if goal == "recall" else recall / (recall + 3 * false_alarms))
    assert 0.92 < np.mean(np.array(delivered) >= 0.85) < 0.98


@pytest.mark.parametrize(("separation", "is_reachable"), [(1.5, False), (3.5, True)])
def test_a_precision_holds_or_is_refused_when_negatives_weigh_30(separation, is_reachable):
    rng = np.random.default_rng(0)
    delivered = []
    for _ in range(100):
        labels = rng.random(1_500) < 0.2
        scores = np.column_stack([np.zeros(1_500), rng.normal(size=1_500) + separation * labels])
        dev = Predicted(scores, labels, ["no", "yes"], weights=np.where(labels, 1.0, 30.0))
        with contextlib.suppress(InputError):
            threshold = choose_log_odds(dev, 1, "precision", 0.5)
            recall = norm.sf(threshold - separation)
            delivered.append(recall / (recall + 4 * 30 * norm.sf(threshold)))
    assert len(delivered) == pytest.approx(100 * is_reachable, abs=5)
    assert np.sum(np.less(delivered, 0.5)) < 10


@pytest.mark.parametrize("has_test_table", [False, True])
def test_sorting_rows_csv_in_a_spreadsheet_changes_nothing(has_test_table):
    def weighted(name, seed):
        weights = np.random.default_rng(seed).uniform(1, 20, 600).round(2)
        return write_table(name, customers(seed=seed) | {"w": weights})

    settings = ["dataset.weight=w"]
    if has_test_table:
        settings.append(f"dataset.test_path={weighted('test.csv', seed=1)}")
    run = train_table(weighted("t.csv", seed=0), *settings)

    def outputs():
        threshold_note = cli("evaluate", run, "--precision=0.7").stderr
        return threshold_note, cli("review", run).stdout, cli("compare", run, run, "--json").stdout

    before = outputs()
    compared = json.loads(before[2])["runs"][0]
    for split in ("dev", "test"):
        assert compared[split]["confusion"] == summary(run)[split]["confusion"]
    lines = pl.read_csv(run / "rows.csv", infer_schema=False)
    lines = lines.sort("p_leave").with_columns(remark=pl.lit("checked"))
    lines.write_csv(run / "rows.csv")
    assert outputs() == before

    lines[1:].write_csv(run / "rows.csv")
    assert "has been edited" in refusal("evaluate", run, "--precision=0.7")


def test_precision_takes_the_lowest_threshold_that_the_dev_rows_support(run):
    dev = sorted(
        (row for row in read_csv(run / "rows.csv") if row["split"] == "dev"),
        key=lambda row: -float(row["p_leave"]),
    )
    hits = np.cumsum([row["label"] == "leave" for row in dev]).tolist()
    bounds = [binomtest(k, n + 1).proportion_ci(0.9, "wilson").low for n, k in enumerate(hits)]
    n_flagged = max(n + 1 for n, bound in enumerate(bounds) if bound > 0.8)
    score = json.loads(cli("evaluate", run, "--split=dev", "--precision=0.8", "--json").stdout)
    assert np.sum(score["confusion"], axis=0)[score["classes"].index("leave")] == n_flagged
    assert "optimistic" in cli("evaluate", run, "--split=dev", "--recall=0.8").stdout
    assert "can't support" in refusal("evaluate", run, "--precision=0.999")


def test_dev_rows_count_by_their_weights():
    table = customers(1_000)
    table["n"] = [3.5 if label == "stay" else 1.5 for label in table["y"]]
    run = train_table(write_table("t.csv", table), "dataset.weight=n")
    score = json.loads(cli("evaluate", run, "--split=dev", "--precision=0.6", "--json").stdout)
    assert 0.6 < score["per_class"]["leave"]["precision"] < 0.7


def test_a_threshold_is_another_way_to_set_costs(run):
    assert predict(run, "t.csv", "--threshold=0.2") == predict(
        run, "t.csv", "--set=costs={leave: 4}"
    )
    rows = predict(run / "model.safetensors", "t.csv", "--threshold=0.9", "--class=stay")
    assert [row["prediction"] == "stay" for row in rows] == (column(rows, "p_stay") > 0.9).tolist()
    for options, wanted in (
        (["--threshold=1"], "below 1"),
        (["--recall=nan"], "below 1"),
        (["--threshold=0.2", "--recall=0.5"], "only one"),
        (["--threshold=0.2", "--set=costs=balanced"], "only one"),
        (["--threshold=0.2", "--class=leaf"], "Did you mean 'leave'"),
        (["--probabilities"], "--submission"),
    ):
        assert wanted in refusal("predict", run, "--data=t.csv", *options)
    assert "dev rows" in refusal(
        "predict", run / "model.safetensors", "--data=t.csv", "--recall=0.5"
    )


def test_the_call_list_is_sorted_across_chunks_and_argues_for_each_call(run, monkeypatch):
    wanted = sorted(predict(run, "t.csv"), key=lambda row: float(row["p_stay"]))[:40]
    monkeypatch.setattr(inference, "CHUNK_VALUES", 200)
    assert [row["id"] for row in predict(run, "t.csv", "--top=40")] == [row["id"] for row in wanted]
    assert all("(+" in row["reason_1"] for row in predict(run, "t.csv", "--top=40", "--reasons=1"))
    first = predict(run, write_table("anonymous.csv", pets(600)), "--top=1")[0]
    assert f"'-c{int(first['row']) - 1}" == wanted[0]["id"]


@pytest.mark.parametrize(("labels", "scored"), [(("+stay", "-leave"), "-leave"), (("1", "0"), "1")])
def test_a_submission_is_written_exactly(labels, scored):
    table = customers(labels=labels)
    run = train_table(write_table("t.csv", table))
    rows = predict(run, "t.csv", "--submission")
    assert [row["id"] for row in rows] == table["id"]
    assert {row["y"] for row in rows} == set(labels)
    cli("predict", run, "--data=t.csv", "--submission", "--probabilities", "--out=s.csv")
    assert Path("s.csv").read_text().startswith("id,y\n-c0,")
    assert [row["y"] for row in read_csv("s.csv")] == [
        row[f"p_{scored}"] for row in predict(run, "t.csv")
    ]


def test_among_three_classes_the_class_is_named():
    table = customers()
    table["y"] = ["new" if a < -0.7 else y for a, y in zip(table["a"], table["y"], strict=True)]
    run = train_table(write_table("t.csv", table))
    assert list(predict(run, "t.csv", "--submission", "--probabilities")[0]) == [
        "id",
        "leave",
        "new",
        "stay",
    ]
    assert "--class" in refusal("predict", run, "--data=t.csv", "--top=5")
    score = json.loads(
        cli("evaluate", run, "--split=dev", "--recall=0.9", "--class=new", "--json").stdout
    )
    assert 0.9 < score["per_class"]["new"]["recall"] < 0.97


def test_a_weak_model_keeps_its_mean_probability_for_a_rare_class():
    table = pets(2_000) | {
        "y": np.where(np.random.default_rng(1).random(2_000) < 0.05, "dog", "cat").tolist()
    }
    run = train_table(
        write_table("t.csv", table), "folds=10", "epochs=4", "hidden_size=4", "engine=autograd"
    )
    mean = column(predict(run, "t.csv"), "p_dog").mean()
    assert abs(mean / np.mean(np.equal(table["y"], "dog")) - 1) < 0.1
