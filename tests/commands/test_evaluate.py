"""`evaluate`, and what the terminal says of a run."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from support import (
    ROOT,
    cli,
    column,
    pets,
    predict,
    read_csv,
    refusal,
    sets,
    summary,
    train,
    train_table,
    write_table,
)

FORMAT_1 = ROOT / "tests/stored/format-1"
QUICK = ("epochs=12", "hidden_size=16", "engine=autograd")


def rare(n=300, seed=0):
    """About one row in eight is a dog."""
    table = pets(n, seed=seed)
    chances = np.add(table["a"], table["b"]) + np.random.default_rng(seed).normal(0, 0.7, n)
    return table | {
        "y": np.where(chances > 1.8, "dog", "cat").tolist(),
        "shop": [f"s{i % 3}" for i in range(n)],
    }


def score(*args):
    return json.loads(cli("evaluate", *args, "--json").stdout)


def trained(*assignments, status=0):
    write_table("t.csv", rare())
    return cli(
        "train",
        "t.csv",
        "--target=y",
        "--no-plots",
        "--out=run",
        *sets(*QUICK, *assignments),
        status=status,
    )


def line_of(split, shown):
    return next(line for line in shown.splitlines() if line.startswith(split))


@pytest.mark.parametrize("folds", [1, 2])
def test_each_split_scores_as_it_did_in_training_and_says_how_far_to_trust_it(folds):
    shown = trained(f"folds={folds}", "costs={dog: 3}").stdout
    stored = summary(Path("run"))
    for split in ("dev", "test"):
        assert score("run", "--split", split) == stored[split]
    assert "95% interval" in line_of("Test accuracy", shown)
    for output in (shown, cli("evaluate", "run", "--split=dev").stdout):
        assert ("picked the checkpoint" in output) == (folds == 1)
    assert ("95% interval" in cli("evaluate", "run", "--split=dev").stdout) == (folds == 2)


def test_a_rare_class_leads_and_accuracy_stands_beside_the_majority():
    shown = trained("folds=2").stdout
    test = [row for row in read_csv("run/rows.csv") if row["split"] == "test"]
    dogs = [row["prediction"] for row in test if row["label"] == "dog"]
    for output in (shown, cli("evaluate", "run").stdout):
        assert (
            0
            < output.index(f"finds {dogs.count('dog')} of {len(dogs)} ")
            < output.lower().index("accuracy")
        )
        assert f"{1 - len(dogs) / len(test):.4f}" in output
    assert "class_weight" not in shown.partition("[")[0]


def test_class_weight_is_said_to_bend_probabilities():
    assert "don't match how often" in trained("folds=2", "class_weight=balanced").stdout
    assert "don't match how often" in cli("predict", "run", "--data=t.csv").stderr


def test_a_run_with_no_rows_held_back_says_so():
    shown = trained("folds=1", "dataset.split=[1,0,0]").stdout
    assert "No rows were held back" in shown
    assert "interval" not in shown
    assert "--split train" in refusal("evaluate", "run")


def test_a_run_without_test_rows_is_scored_on_dev():
    trained("folds=2", "dataset.split=[1,0,0]")
    assert score("run") == summary(Path("run"))["dev"]
    assert "no test rows" in refusal("evaluate", "run", "--split=test")


def test_a_table_leads_with_its_result_and_a_lab_prints_no_more_than_it_needs():
    shown = trained("folds=2", "recipes=2", "epochs=2", "dataset.split=[1,0,0]").stdout
    dev = summary(Path("run"))["dev"]
    assert f"Cross-validated accuracy is {dev['accuracy']:.4f} (95% interval " in shown
    assert f"and ROC AUC is {dev['roc_auc']:.4f}, on 300 " in shown
    assert "recipe" not in shown.splitlines()[0]
    shown = cli("train", "moons", "--no-plots", "--set=epochs=5").stdout
    assert not re.search("majority|trees|picked|ROC", shown.partition("[")[0])


def test_a_diverged_run_gives_its_finding_once():
    result = trained("folds=1", "optimizer=sgd", "lr=1e12", "activation=relu", status=1)
    (message,) = [
        each["message"] for each in summary(Path("run"))["findings"] if each["code"] == "diverged"
    ]
    assert (result.stdout + result.stderr).count(message) == 1
    assert result.stdout.startswith("Training diverged")


def test_cut_offs_come_from_dev_rows_and_their_costs_give_them():
    trained("folds=2")
    shown = cli("evaluate", "run").stdout
    rows = re.findall(r"(?m)^ +(0\.\d+) +(\d+) +([\d.]+) +([\d.]+) +([\d.]+)  (\{.*)$", shown)
    assert "Thresholds, on the dev rows" in shown
    assert len(rows) > 2
    dev = [row for row in read_csv("run/rows.csv") if row["split"] == "dev"]
    for cutoff, flagged, precision, recall, lift, costs in rows:
        dog = score("run", "--split=dev", "--set", f"costs={costs}")["per_class"]["dog"]
        assert int(flagged) == pytest.approx((column(dev, "p_dog") > float(cutoff)).sum(), abs=1)
        assert (precision, recall) == (f"{dog['precision']:.3f}", f"{dog['recall']:.3f}")
        assert lift == f"{dog['precision'] * len(dev) / dog['rows']:.1f}"
    assert "better on these rows than on new ones" not in shown
    assert (
        "better on these rows than on new ones"
        in cli("evaluate", "run/model.safetensors", "--data=t.csv").stdout
    )


def test_a_lab_gets_no_table_of_thresholds():
    assert "lift" not in cli("evaluate", train("moons", "epochs=2")).stdout


def test_segments_divide_the_score():
    table = rare() | {"day": [f"2024-{i % 12 + 1:02}-15" for i in range(300)]}
    table["a"][:9] = [""] * 9
    table["shop"][:30] = ["S0 ", "s1", "s2"] * 10
    run = train_table(write_table("t.csv", table), "dataset.drop=[shop, day]", "engine=autograd")
    is_right = np.array([row["prediction"] for row in predict(run, "t.csv")]) == table["y"]

    model = run / "model.safetensors"  # which scores every row
    by_colour = score(model, "--data=t.csv", "--by=Colour")["by"]
    assert {name: each["accuracy"] for name, each in by_colour.items()} == pytest.approx(
        {name: is_right[np.equal(table["colour"], name)].mean() for name in ("red", "blue")}
    )
    *bins, gaps = score(model, "--data=t.csv", "--by=a")["by"].items()
    assert (len(bins), gaps[0], gaps[1]["rows"]) == (5, "(missing)", 9)
    for name, each in bins:
        low, high = map(float, name.split(" to "))
        assert each["rows"] == sum(low <= value <= high for value in table["a"][9:])
    assert next(iter(score(model, "--data=t.csv", "--by=day")["by"])) == "2024-01-15 to 2024-03-15"

    for name in ("shop", "b", "y"):
        whole = score(run, "--by", name)
        assert (
            np.sum([each["confusion"] for each in whole["by"].values()], axis=0).tolist()
            == whole["confusion"]
        )
    assert re.search(r"red .* to .* \d+ of \d+", cli("evaluate", run, "--by=colour").stdout)
    assert "Did you mean 'colour'" in refusal("evaluate", run, "--by=color")
    assert "only costs" in refusal("evaluate", run, "--set=lr=1")


def test_segments_of_durations_are_named_as_durations():
    run = train_table(
        write_table("t.csv", pets() | {"wait": ["0:05:30", "1:30:00", "26:00:01"] * 40})
    )
    for source in ([], ["--data=t.csv"]):
        assert list(score(run, "--by=wait", *source)["by"]) == [
            "0:05:30",
            "1:30:00",
            "1 day, 2:00:01",
        ]


def test_a_lone_model_file_of_format_1_takes_costs_reasons_and_segments():
    model, table = FORMAT_1 / "finished/model.safetensors", FORMAT_1 / "pets.csv"
    first, second = summary(FORMAT_1 / "finished")["classes"]
    plain = score(model, "--data", table, "--by=y")
    costly = score(model, "--data", table, "--set", f"costs.{second}=20")
    assert set(plain["by"]) == {first, second}
    assert costly["per_class"][second]["recall"] > plain["per_class"][second]["recall"]
    assert cli("predict", model, "--data", table).stderr == ""
    assert all(row["reason_1"] for row in predict(model, table, "--reasons=1"))
    assert "Give a number for each class" in refusal(
        "predict", model, "--data", table, "--set=costs=balanced"
    )
    assert score(FORMAT_1 / "finished", "--data", table, "--set=costs=balanced")["costs"]
    assert "Thresholds, on the dev rows" in cli("evaluate", FORMAT_1 / "finished").stdout
    assert (
        "learnt from the train rows"
        in cli("evaluate", FORMAT_1 / "unfinished", "--split=train").stdout
    )


def test_the_training_file_is_not_scored_as_if_it_were_new():
    run = train_table(write_table("t.csv", pets()), *QUICK)
    own, other = (
        cli("evaluate", run, "--data", path).stdout
        for path in ("t.csv", write_table("u.csv", pets(seed=1)))
    )
    assert "on 24 rows" in own
    assert "on 120 rows" in other
    assert "A table goes after --data" in refusal("evaluate", "t.csv")


def test_an_identifier_tells_a_new_row_from_an_equal_old_one():
    old = {"id": [f"C{index}" for index in range(120)]} | pets()
    run = train_table(write_table("t.csv", old), "dataset.split=[1,0,0]")
    new = {"id": [f"D{index}" for index in range(120)]} | pets(seed=1)
    for name in ("a", "b", "colour", "y"):
        new[name][:3] = old[name][:3]
    for name in old:
        new[name][3:5] = old[name][3:5]
    assert score(run, "--data", write_table("new.csv", new))["rows"] == 118


def test_a_segments_interval_of_recall_ignores_the_unit_of_the_weights():
    table = pets(300) | {"n": [1_000] * 300, "side": ["left", "right"] * 150}
    run = train_table(write_table("t.csv", table), "dataset.weight=n", "folds=2")
    line = re.search(
        r"(?m)^left .* ([\d,]+) of ([\d,]+) .* (\S+) to (\S+) *$",
        cli("evaluate", run, "--by=side").stdout,
    )
    n_found, n_rows = (int(each.replace(",", "")) // 1_000 for each in line.groups()[:2])
    wanted = stats.binomtest(n_found, n_rows).proportion_ci(method="wilson")
    assert list(map(float, line.groups()[2:])) == pytest.approx(list(wanted), abs=6e-4)


def test_sums_of_weights_are_called_so_and_a_missing_column_of_weights_is_noted():
    run = train_table(write_table("t.csv", pets() | {"w": [2.5] * 120}), "dataset.weight=w")
    assert score(run)["total_weight"] == 24 * 2.5
    assert "The 24 rows have a total weight of 60" in cli("evaluate", run).stdout
    result = cli("evaluate", run, "--data", write_table("new.csv", pets(seed=1)))
    assert "no column 'w'" in result.stderr
    assert "total weight" not in result.stdout


def test_a_run_that_moves_with_its_tables_finds_them():
    Path("project/data").mkdir(parents=True)
    table = write_table("project/data/t.csv", pets(), delimiter=";")
    test_table = write_table("project/data/test.csv", pets(60, seed=1), delimiter=";")
    run = train_table(table, f"dataset.test_path={test_table}", out="project/outputs/t")
    before = score(run, "--by=colour")

    shutil.move("project", "elsewhere")
    write_table("elsewhere/outputs/t.csv", pets(seed=2))  # which is nearer, but in another folder
    assert score("elsewhere/outputs/t", "--by=colour") == before
    write_table("elsewhere/data/t.csv", pets(seed=2))
    assert "has changed" in refusal("evaluate", "elsewhere/outputs/t")


def test_a_run_from_windows_finds_the_table_beside_it():
    run = train_table(write_table("t.csv", pets()))
    before = score(run, "--by=colour")
    record = json.loads((run / "run.json").read_text())
    record["config"]["dataset"]["path"] = r"Q:\Users\ann\t.csv"
    (run / "run.json").write_text(json.dumps(record))
    assert score(run, "--by=colour") == before


def test_the_stored_scores_need_no_table():
    run = train_table(write_table("t.csv", rare()))
    shown = cli("evaluate", run).stdout
    at_threshold = score(run, "--threshold=0.1")
    Path("t.csv").unlink()
    result = cli("evaluate", run)
    assert result.stdout == shown
    assert "stored results" in result.stderr
    for split in ("train", "dev", "test"):
        assert score(run, "--split", split) == summary(run)[split]
    assert score(run, "--threshold=0.1")["confusion"] == at_threshold["confusion"]
    assert "need the table" in refusal("evaluate", run, "--split=train", "--threshold=0.1")
    assert "moved" in refusal("evaluate", run, "--by=colour")
