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
    pets,
    predict,
    refusal,
    sets,
    summary,
    train,
    train_table,
    write_table,
)

NET = """
import pathlib
from torch import nn

pathlib.Path("imported").touch()

def Net(n_inputs, n_outputs):
    return nn.Linear(n_inputs, n_outputs)
"""


def cells(name, shown):
    return re.search(rf"(?m)^{name}  +(.*)$", shown)[1].split()


def test_every_kind_of_run_compares_and_no_module_is_imported():
    train("moons", "epochs=3", "dataset.split=[1,0,0]", out="whole")
    cli(
        "train",
        "moons",
        "--no-plots",
        "--out=wild",
        *sets("lr=1e12", "activation=relu", "epochs=20"),
        status=1,
    )
    Path("net.py").write_text(NET)
    cli("train", "moons", "--no-plots", "--out=own", "--model=net.py:Net", "--set=epochs=3")
    Path("imported").unlink()

    old = ROOT / "tests/stored/format-1/finished"
    shown = cli("compare", "whole", "wild", "own", old, "--out=all").stdout
    assert not Path("imported").exists()
    assert cells("--model", shown) == ["net.py:Net(2,", "n_outputs=1)"]
    assert "diverged" in "".join(cells("findings", shown))
    assert len(cells("dev accuracy", shown)) == 3
    assert cells("test accuracy", shown)[-1] == f"{summary(old)['test']['accuracy']:.4f}"
    assert "metrics.json" not in shown
    assert "dataset.sheet" not in shown  # no run sets it, and only a table has it
    assert {path.name for path in Path("all").iterdir()} == {"curves.png", "boundaries.png"}


def test_a_rare_class_comes_first():
    Path("t.csv").write_text(
        "a,y\n" + "".join(f"{i % 50},{int(i % 50 > 44)}\n" for i in range(200))
    )
    quick = ("epochs=2", "hidden_size=4", "folds=1", "engine=autograd")
    runs = [train("t.csv", *quick, f"costs={{1: {cost}}}", target="y") for cost in (1, 9)]
    shown = cli("compare", *runs).stdout
    assert (
        shown.index("dev recall") < shown.index("test average precision") < shown.index("accuracy")
    )
    assert cells("dev recall", shown) == [
        f"{summary(run)['dev']['per_class']['1']['recall']:.4f}" for run in runs
    ]
    assert "different costs" in shown


def test_thirty_runs_get_a_line_each_and_edited_scores_are_not_believed(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    usual, other = (
        train("iris", "epochs=3"),
        train("iris", "epochs=3", "lr=0.05", "hidden_size=[9,9]", "dropout=0.1"),
    )
    runs = [
        shutil.copytree(usual if i else other, Path(f"marking/student{i}/outputs/iris"))
        for i in range(30)
    ]
    true = summary(usual)
    (runs[7] / "metrics.json").write_text(
        json.dumps(true | {"test": true["test"] | {"accuracy": 1.0}})
    )
    shown = cli("compare", *runs).stdout
    lines = [line for line in shown.splitlines() if line.startswith("student")]
    assert len(lines) == 30 and max(map(len, lines)) <= 80
    assert "hidden_size" in lines[0] and "=" not in "".join(lines[1:])
    assert lines[7].split()[2] == f"{true['test']['accuracy']:.4f}" != "1.0000"
    listed = json.loads(cli("compare", *runs, "--json").stdout)["runs"]
    assert listed[0]["settings"]["lr"] == "0.05"
    assert listed[7]["test"]["loss"] == pytest.approx(true["test"]["loss"], abs=1e-5)


def test_own_modules_of_different_sizes_are_told_apart():
    for width in (3, 5):
        layers = f"nn.Linear(i, {width}), nn.Tanh(), nn.Linear({width}, o)"
        Path("net.py").write_text(
            f"from torch import nn\ndef Net(i, o): return nn.Sequential({layers}) # {'x' * width}"
        )
        cli(
            "train",
            "moons",
            "--no-plots",
            f"--out=w{width}",
            "--model=net.py:Net",
            "--set=epochs=2",
        )
    assert cells("parameters", cli("compare", "w3", "w5").stdout) == ["13", "21"]


def test_a_table_is_scored_on_the_rows_that_neither_run_trained_on():
    table = {name: np.array(column) for name, column in pets(500).items()}
    table["a"] = table["a"] + np.arange(500) / 1e4  # so that no two rows are equal

    def part(name, rows):
        return write_table(name, {column: values[rows] for column, values in table.items()})

    whole = "dataset.split=[1,0,0]"
    old = train_table(part("old.csv", slice(100)), whole, "epochs=1", "lr=1e-4", out="old")
    new = train_table(part("new.csv", slice(50, 300)), whole, out="new")
    fresh = part("fresh.csv", slice(300, None))
    was, now = (
        np.array([row["prediction"] for row in predict(run, fresh)]) == table["y"][300:]
        for run in (old, new)
    )
    both = ["compare", old, new, "--data", part("all.csv", slice(None))]
    scores = [run["data"] for run in json.loads(cli(*both, "--json").stdout)["runs"]]
    assert [(score["rows"], score["accuracy"]) for score in scores] == [
        (200, was.mean()),
        (200, now.mean()),
    ]
    gained, lost = (now > was).sum(), (now < was).sum()
    expected = stats.chi2.sf((abs(gained - lost) - 1) ** 2 / (gained + lost), 1)
    assert scores[1]["p_value"] == pytest.approx(expected, rel=1e-6, abs=0)
    shown = cli(*both).stdout
    assert "On 200 rows, new leads old" in shown and "Left out 300 rows" in shown
    assert "every row trained" in refusal("compare", old, new, "--data=new.csv")


def test_a_model_that_memorised_categories_is_compared_on_the_new_rows_only():
    rng = np.random.default_rng(0)
    table = {f"c{index}": rng.choice(list("pqrs"), 800) for index in range(5)}
    table["y"] = rng.choice(["a", "b"], 800)
    old = write_table("old.csv", {name: cells[:600] for name, cells in table.items()})
    new = write_table("new.csv", {name: cells[600:] for name, cells in table.items()})
    shuffled = rng.permutation(800)
    grown = write_table("grown.csv", {name: cells[shuffled] for name, cells in table.items()})
    settings = ("preset=textbook", "dataset.split=[1,0,0]", "optimizer=adam", "hidden_size=128")
    runs = [train(old, *settings, f"epochs={epochs}", target="y") for epochs in (1, 100)]

    def confusions(path):
        listed = json.loads(cli("compare", *runs, "--data", path, "--json").stdout)["runs"]
        return [run["data"]["confusion"] for run in listed]

    assert np.sum(confusions(new)[0]) == 200
    assert confusions(grown) == confusions(new)


def test_on_a_table_a_diverged_run_is_named_once():
    table = write_table("t.csv", pets())
    settings = sets("preset=textbook", "epochs=20", "activation=identity", "lr=1e30")
    cli("train", table, "--target=y", "--out=wild", "--no-plots", *settings, status=1)
    calm = train(table, "preset=textbook", "epochs=1", target="y")
    assert (
        cli("compare", "wild", calm, "--data", write_table("new.csv", pets(seed=1))).stderr.count(
            "diverged"
        )
        == 1
    )


def test_on_a_table_the_weights_of_one_run_weigh_all_of_them():
    def table(name, seed):
        return write_table(name, pets(seed=seed) | {"n": np.arange(120) % 7 + 1})

    runs = [
        train_table(table("t.csv", 0), f"dataset.{key}=n", "folds=2") for key in ("drop", "weight")
    ]
    listed = json.loads(cli("compare", *runs, "--data", table("new.csv", 1), "--json").stdout)[
        "runs"
    ]
    for run, each in zip(runs, listed, strict=True):
        is_right = np.equal(
            [row["prediction"] for row in predict(run, "new.csv")], pets(seed=1)["y"]
        )
        assert each["data"]["accuracy"] == pytest.approx(
            np.average(is_right, weights=np.arange(120) % 7 + 1)
        )
