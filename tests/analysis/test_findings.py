"""Each fault is planted, found, and mended by the finding's own suggestion."""

import shlex
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_iris
from support import codes, column, pets, read_csv, summary, train, train_table, write_table

NOISY = ["dataset.noise=0.35", "dataset.split=[60,400,40]", "dataset.n_samples=500"]
FAULTS = [
    ("linear", "moons-lab", []),
    ("linear", "moons-lab", ["hidden_size=100"]),
    ("linear", "moons-scratch", ["hidden_size=5"]),
    ("linear", "moons", ["activation=identity"]),
    ("linear", "moons", ["l1=0.02"]),
    ("guessing", "circles", ["hidden_size=[]", "monitor=loss"]),
    ("guessing", "spirals", ["activation=sigmoid", "optimizer=rmsprop", "lr=10", "monitor=loss", "epochs=200"]),
    ("linear", "moons", ["hidden_size=1"]),
    ("linear", "moons", ["weight_decay=0.05"]),
    ("undertrained", "spirals", ["epochs=40", "schedule=constant"]),
    ("undertrained", "digits", ["lr=1e-5", "epochs=8"]),
    ("symmetric", "moons", ["init=zeros"]),
    ("symmetric", "moons", ["init=zeros", "activation=sigmoid"]),
    ("vanishing", "moons", ["hidden_size=[16,16,16,16,16,16]", "activation=sigmoid"]),
    ("dead", "moons", ["activation=relu", "bias_init=-3"]),
    ("dead", "spirals", ["lr=1"]),
    ("overfit", "moons", [*NOISY, "hidden_size=64", "epochs=3000"]),
]


def suggestion(run, code):
    """As a shell would read it from the message."""
    message = next(finding["message"] for finding in summary(run)["findings"] if finding["code"] == code)
    return [word for word in shlex.split(message.partition("Try: ")[2]) if word != "--set"]


@pytest.mark.parametrize(("code", "config", "fault"), FAULTS, ids=str)
def test_a_planted_fault_is_found_and_its_suggestion_helps(code, config, fault):
    if config == "circles":
        Path(config := "circles.yaml").write_text("dataset: circles\nepochs: 300")
    fault = [*fault, "engine=backprop"]
    broken = train(config, *fault)
    assert codes(broken) == [code]
    mended = train(config, *fault, *suggestion(broken, code))
    assert code not in codes(mended)
    if code == "overfit":
        before, after = (column(read_csv(run / "history.csv"), "dev_loss")[-1] for run in (broken, mended))
        assert after < before / 2
        assert summary(mended)["dev"]["loss"] < summary(broken)["dev"]["loss"]
    else:
        assert summary(mended)["dev"]["accuracy"] > summary(broken)["dev"]["accuracy"] + 0.05


def test_imbalance():
    rng = np.random.default_rng(0)
    rare = rng.random(1_500) < 0.06
    write_table("t.csv", {"a": rng.normal(size=1_500) + 1.2 * rare, "b": rng.normal(size=1_500), "y": rare})
    broken = train_table("t.csv")
    assert codes(broken) == ["imbalance"]
    mended = train_table("t.csv", *suggestion(broken, "imbalance"))
    assert summary(mended)["dev"]["balanced_accuracy"] > summary(broken)["dev"]["balanced_accuracy"] + 0.1


def test_moons_raises_nothing_over_twenty_seeds():
    assert not [
        code
        for seed in range(20)
        for code in codes(train("moons", f"seed={seed}", f"dataset.seed={seed}", "engine=backprop"))
    ]


@pytest.mark.parametrize("kind", ["renamed", "measured", "only known afterwards"])
def test_a_column_that_gives_the_label_away_is_reported_and_kept(kind):
    rng, table = np.random.default_rng(1), pets(300)
    table["a"], is_dog = rng.normal(size=300), np.array(table["y"]) == "dog"
    telltale = {"renamed": np.where(is_dog, "bark", "purr"), "measured": is_dog + rng.random(300) / 2}
    table["it's; late"] = telltale.get(kind, np.where(is_dog, rng.random(300).astype(str), ""))
    leaky = train_table(write_table("t.csv", table))
    assert codes(leaky)[0] == "leak"
    assert summary(leaky)["features"]["dropped"] == []
    assert "leak" not in codes(train_table("t.csv", *suggestion(leaky, "leak")))


@pytest.mark.parametrize("n_rows", [150, 100])
def test_an_easy_task_is_no_leak(n_rows):
    x, y = (part[:n_rows] for part in load_iris(return_X_y=True))
    assert "leak" not in codes(train_table(write_table("t.csv", dict(zip("abcd", x.T, strict=True)) | {"y": y})))


def test_repeated_rows_are_a_leak_unless_columns_have_too_few_values_to_avoid_them():
    assert "leak" in codes(train_table(write_table("t.csv", {name: values * 2 for name, values in pets().items()})))
    coarse = pets(400)
    coarse |= {name: np.sign(coarse[name]) for name in "ab"}
    assert "leak" not in codes(train_table(write_table("t.csv", coarse)))
