"""The finding `leak` about columns, and scores that count only new rows."""

import json

import numpy as np
import pytest
from sklearn.metrics import accuracy_score
from support import (
    cli,
    column,
    make_config,
    pets,
    read_csv,
    refusal,
    summary,
    train_table,
    write_table,
)

from mlpcls.data import load
from mlpcls.diagnostics import leakage
from mlpcls.planning.encoded_dataset import encode_dataset


def advice(table, *settings):
    """The settings that the finding `leak` suggests for a table, or None without the finding."""
    config = make_config(write_table("t.csv", table), *settings, target="y")
    data = load.load_file(config.dataset)
    encoded = encode_dataset(config, data)
    finding = leakage.target_leakage(encoded, config.dataset)
    if finding is None:
        finding = leakage.label_in_text(data, encoded, config.dataset)
    if finding is None:
        return None
    return finding.to_dict()["set"]


def evaluated(*args):
    result = cli("evaluate", *args, "--json")
    return json.loads(result.stdout), result.stderr


def customers(n_rows=20):
    """A table of 60 customers with a random label each, and each row's customer number."""
    rng = np.random.default_rng(0)
    who = np.arange(60).repeat(n_rows)
    table = {name: rng.normal(size=len(who)) for name in "ab"}
    table["who"] = [f"c{number}" for number in who]
    table["y"] = rng.integers(2, size=60)[who]
    return table, who


def test_an_id_that_gives_the_label_away_should_be_the_group():
    table, who = customers()
    assert advice(table) == ["dataset.group=who"]
    with_income = table | {"income": np.random.default_rng(1).random(60)[who]}
    assert advice(with_income, "dataset.group=who") is None
    with_label_copy = table | {"outcome": table["y"] + 1}
    assert advice(with_label_copy, "dataset.group=who") == ['dataset.drop=["outcome"]']


def plates():
    """A table with a column of 0 and 1 for each of three classes, and each row's class."""
    rng = np.random.default_rng(0)
    classes = rng.integers(3, size=300)
    table = {name: rng.normal(size=300) for name in "ab"}
    table["glossy"] = rng.integers(2, size=300)
    for label, name in enumerate(["y", "stain", "dent"]):
        table[name] = (classes == label).astype(int)
    return table, classes


def test_the_columns_of_the_other_classes_are_a_leak_together():
    table, _ = plates()
    assert advice(table) == ['dataset.drop=["stain", "dent"]']
    assert advice(table, "dataset.drop=dent") is None


def test_the_columns_of_the_other_classes_are_a_leak_even_where_the_task_is_easy():
    table, classes = plates()
    table["a"] += 10 * classes
    assert advice(table) == ['dataset.drop=["stain", "dent"]']


def test_flags_of_which_any_sets_the_target_are_a_leak_together():
    rng = np.random.default_rng(0)
    table = {name: rng.choice(["no", "yes"], 600, p=[0.95, 0.05]) for name in "pqrs"}
    table["y"] = np.any([table[name] == "yes" for name in "pqr"], axis=0)
    table["a"] = rng.normal(size=600)
    assert advice(table) == ['dataset.drop=["p", "q", "r"]']


def test_a_target_may_have_a_column_for_each_class():
    table, classes = plates()
    spec = make_config(write_table("t.csv", table), target="y,stain,dent").dataset
    data = load.load_file(spec)
    assert list(data.columns) == ["a", "b", "glossy"]
    expected = np.array(["y", "stain", "dent"])[classes]
    np.testing.assert_array_equal(np.array(data.classes)[data.labels], expected)

    write_table("t.csv", table | {"dent": table["glossy"]})
    assert "can have only one class" in refusal("train", "t.csv", "--target=y,stain,dent")
    assert "must hold 0 and 1" in refusal("train", "t.csv", "--target=y,a")


def test_two_clusters_side_by_side_are_no_leak():
    rng = np.random.default_rng(0)
    y = np.arange(400) % 2
    assert advice({"x1": 10 * y + rng.normal(size=400), "x2": rng.normal(size=400), "y": y}) is None


@pytest.mark.parametrize(
    "endings", [("a cat", "a dog"), ("it purrs", "it barks"), ("the end", "the end")]
)
def test_a_text_that_spells_out_the_label_is_a_leak(endings):
    rng = np.random.default_rng(0)
    table = pets(200)
    table["note"] = [
        " ".join([*(f"w{i}" for i in rng.integers(50, size=6)), endings[y == "dog"]])
        for y in table["y"]
    ]
    assert advice(table) == (None if "the end" in endings else ['dataset.drop=["note"]'])


def test_a_table_that_has_grown_is_scored_without_the_rows_that_trained_the_model():
    old, new = pets(200), pets(100, seed=1)
    run = train_table(write_table("t.csv", old))
    write_table("t.csv", {name: old[name] + new[name] for name in old})
    score, notes = evaluated(run, "--data", "t.csv")
    assert score["rows"] == 40 + 100 and "160 rows" in notes
    assert evaluated(run / "model.safetensors", "--data", "t.csv")[0]["rows"] == 300

    is_trained = [row["split"] != "test" for row in read_csv(run / "rows.csv")]
    write_table("seen.csv", {name: np.array(cells)[is_trained] for name, cells in old.items()})
    assert evaluated(run, "--data", "seen.csv")[0]["rows"] == 160
    assert "was trained on this file" in cli("evaluate", run, "--data", "seen.csv").stdout


def test_rows_that_repeat_by_nature_are_all_scored_and_new_labels_are_errors():
    coarse = pets(200) | {name: np.sign(pets(200)[name]) for name in "ab"}
    run = train_table(write_table("t.csv", coarse))
    labels = ["fox"] * 150 + coarse["y"][150:]
    score, _ = evaluated(run, "--data", write_table("new.csv", coarse | {"y": labels}))
    assert score["rows"] == 200 and score["accuracy"] <= 0.25


def test_a_run_and_evaluate_weigh_rows_and_count_groups():
    table, who = customers(5)
    table |= {
        "a": table["a"] / 9 + np.random.default_rng(1).normal(size=60)[who],
        "w": np.arange(300) % 4,
    }
    run = train_table(write_table("t.csv", table), "dataset.group=who", "dataset.weight=w")
    rows = [row for row in read_csv(run / "rows.csv") if row["split"] == "test"]
    tested = column(rows, "row").astype(int) - 1
    expected = accuracy_score(
        column(rows, "label"), column(rows, "prediction"), sample_weight=table["w"][tested]
    )
    score = summary(run)["test"]
    assert score["accuracy"] == pytest.approx(expected) and np.ptp(score["accuracy_interval"]) > 0.3
    write_table("test.csv", {name: np.array(cells)[tested] for name, cells in table.items()})
    for again, _ in (evaluated(run), evaluated(run, "--data", "test.csv")):
        assert again["accuracy_interval"] == pytest.approx(score["accuracy_interval"])


def test_an_aggregated_run_finds_its_rows_again_until_a_count_changes():
    table = {"region": list("nnss"), "y": list("abab"), "n": [30, 10, 15, 45]}
    run = train_table(write_table("t.csv", table), "dataset.weight=n")
    assert evaluated(run)[0]["confusion"] == summary(run)["test"]["confusion"]
    assert np.sum(summary(run)["test"]["confusion"]) == 20
    write_table("t.csv", table | {"n": [31, 10, 15, 45]})
    assert "has changed" in refusal("evaluate", run)


def test_test_rows_of_one_class_get_a_warning():
    table = pets(100) | {"day": range(100)}
    table["y"][80:] = ["cat"] * 20
    result = cli(
        "train",
        write_table("t.csv", table),
        "--target=y",
        "--set=dataset.order=day",
        "--set=epochs=1",
        "--no-plots",
    )
    assert "All test rows are of one class" in result.stderr
