import csv
import io
import re
from pathlib import Path

import numpy as np
from support import cli, column, pets, predict, read_csv, refusal, train_table, write_table


def review(*args):
    return list(csv.DictReader(io.StringIO(cli("review", *args).stdout)))


def test_changed_labels_head_the_list_after_the_table_has_gone():
    table = {"id": [f"=r{i}" for i in range(500)]} | pets(500, ("-cat", "dog"))
    changed = np.flatnonzero(np.abs(np.add(table["a"], table["b"])) > 1.7)[:10]
    for i in changed:
        table["y"][i] = {"-cat": "dog", "dog": "-cat"}[table["y"][i]]
    run = train_table(write_table("t.csv", table))
    Path("t.csv").unlink()
    rows = review(run, "--top=13")
    assert {(row["row"], row["id"]) for row in rows} > {(str(i + 1), f"'=r{i}") for i in changed}
    assert all({row["label"], row["suggested_label"]} == {"'-cat", "dog"} for row in rows)
    assert len(review(run)) == sum(
        row["label"] != row["prediction"] for row in read_csv(run / "rows.csv")
    )
    assert "run's folder" in refusal("review", run / "model.safetensors")
    (run / "rows.csv").write_text("row;split\n1;dev\n")
    assert "edited" in refusal("review", run)


def test_among_many_classes_the_least_probable_label_comes_first():
    table = pets(300)
    table["y"] = [
        "fox" if a < -0.5 else "owl" if a > 1 else y
        for a, y in zip(table["a"], table["y"], strict=True)
    ]
    run = train_table(write_table("t.csv", table))
    wrong = [row for row in read_csv(run / "rows.csv") if row["label"] != row["prediction"]]
    wrong.sort(key=lambda row: float(row[f"p_{row['label']}"]))
    assert [(row["row"], row["suggested_label"]) for row in review(run)] == [
        (row["row"], row["prediction"]) for row in wrong
    ]


def test_rows_that_trained_the_model_are_not_judged():
    run = train_table(write_table("t.csv", pets()), "folds=1")
    assert {row["split"] for row in review(run, "--top=500")} == {"dev", "test"}


def test_a_table_gets_its_least_certain_rows():
    run = train_table(write_table("t.csv", pets(300)))
    table = pets(50, seed=1)
    table["b"][7] = 40
    doubts = np.abs(column(predict(run, write_table("new.csv", table)), "p_dog") - 0.5)
    rows = review(run, "--data=new.csv", "--top=50")
    assert [int(row["row"]) - 1 for row in rows] == np.argsort(doubts).tolist()
    assert all(row["prediction"] != row["runner_up"] for row in rows)
    assert "b" in {row["row"]: row["outside_range"] for row in rows}["8"]
    assert sum(bool(row["outside_range"]) for row in rows) < 5

    dev = [row for row in read_csv(run / "rows.csv") if row["split"] == "dev"]
    dev.sort(key=lambda row: abs(float(row["p_dog"]) - 0.5))
    wanted = np.mean([row["label"] == row["prediction"] for row in dev[len(dev) // 10 :]])
    assert re.search(rf"10% +{wanted:.3f}", cli("review", run, "--data=new.csv").stderr)


def test_a_row_of_counts_is_listed_once():
    table = {"kind": list("aabbcc"), "y": ["no", "yes"] * 3, "n": [90, 10, 15, 85, 70, 30]}
    rows = review(train_table(write_table("t.csv", table), "dataset.weight=n", "folds=2"))
    assert [row["row"] for row in rows] == ["2", "3", "6"]
    assert column(rows, "weight").tolist() == [10, 15, 30]


def test_the_accuracy_on_the_rest_counts_rows_by_their_weights():
    weights = np.random.default_rng(0).uniform(1, 20, 300).round(2)
    run = train_table(write_table("t.csv", pets(300) | {"w": weights}), "dataset.weight=w")
    dev = [row for row in read_csv(run / "rows.csv") if row["split"] == "dev"]
    dev.sort(key=lambda row: abs(float(row["p_dog"]) - 0.5))
    dev_weights = weights[column(dev, "row").astype(int) - 1]
    is_right = np.array([row["label"] == row["prediction"] for row in dev])
    notes = cli("review", run, "--data=t.csv").stderr
    for percent in (0, 10):
        is_kept = dev_weights.cumsum() > percent / 100 * dev_weights.sum()
        wanted = np.average(is_right[is_kept], weights=dev_weights[is_kept])
        assert re.search(rf" {percent}% +{wanted:.3f}", notes)
