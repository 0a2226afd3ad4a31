"""`train` and `evaluate`, and the mistakes that course scripts make."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn import metrics as sk
from sklearn.datasets import make_moons
from sklearn.linear_model import LogisticRegression
from support import (
    cli,
    codes,
    column,
    pets,
    predict,
    read_csv,
    refusal,
    sets,
    summary,
    train,
    train_table,
    weights,
    write_table,
)

from mlpcls.config.sources import shipped_configs
from mlpcls.prediction.model_file import load_classifier

EXPECTED = {
    "moons": (0.995, 1),
    "moons-lab": (0.84, 0.92),
    "moons-scratch": (0.96, 1),
    "moons-linear": (0.84, 0.92),
    "blobs": (0.77, 1),
    "iris": (0.9, 1),
    "spirals": (0.97, 1),
    "digits": (0.97, 1),
    "moons-deep": (0.98, 1),
    "moons-noisy": (0.8, 0.9),
}


@pytest.mark.parametrize("name", shipped_configs())
def test_each_shipped_config_does_what_it_says(name):
    run = train(name)
    low, high = EXPECTED[name]
    assert low <= summary(run)["test"]["accuracy"] <= high
    assert set(codes(run)) - {"overfit" if name in ("iris", "blobs", "moons-noisy") else ""} == (
        {"linear"} if name == "moons-lab" else set()
    )


@pytest.mark.parametrize("name", ["circles", "xor", "wine", "breast_cancer"])
def test_the_other_builtins_are_learnt(name):
    Path("c.yaml").write_text(f"dataset: {name}\nepochs: 300")
    assert summary(train("c.yaml"))["test"]["accuracy"] > 0.9


def test_the_linear_model_and_the_baseline_get_what_scikit_learn_gets():
    run = train("moons-linear")
    x, y = make_moons(1000, noise=0.1, random_state=0)
    split = np.array([row["split"] for row in read_csv(run / "rows.csv")])
    for penalty, ours in ((1e9, summary(run)["test"]), (1, summary(run)["baseline"]["test"])):
        model = LogisticRegression(C=penalty).fit(x[split == "train"], y[split == "train"])
        assert ours["accuracy"] == pytest.approx(
            model.score(x[split == "test"], y[split == "test"]), abs=0.011
        )
    assert ours["loss"] == pytest.approx(
        sk.log_loss(y[split == "test"], model.predict_proba(x[split == "test"])), abs=1e-4
    )


def test_a_logit_is_cut_at_zero_and_goes_through_one_sigmoid():
    run = train("moons-lab", "epochs=60")
    x, y = make_moons(1000, noise=0.1, random_state=0)
    logits = (
        load_classifier(run / "model.safetensors").module(torch.tensor(x).float()).detach()[0, :, 0]
    )
    assert ((logits > 0) & (logits < 0.5)).sum() > 100  # rows that a cut at 0.5 would flip
    rows, result = read_csv(run / "rows.csv"), summary(run)
    np.testing.assert_allclose(column(rows, "p_1"), logits.sigmoid(), atol=1e-6)
    np.testing.assert_array_equal(column(rows, "prediction"), logits > 0)
    test = np.array([row["split"] == "test" for row in rows])
    assert result["test"]["confusion"] == sk.confusion_matrix(y[test], (logits > 0)[test]).tolist()
    assert column(read_csv(run / "history.csv"), "dev_accuracy").max() == pytest.approx(
        result["dev"]["accuracy"]
    )


@pytest.mark.parametrize("monitor", ["accuracy", "loss"])
def test_the_best_checkpoint_is_saved_and_not_the_last(monitor):
    run = train(
        "moons",
        "dataset.noise=0.4",
        "dataset.split=[40,60,60]",
        "dataset.n_samples=160",
        "epochs=600",
        f"monitor={monitor}",
    )
    history, result = read_csv(run / "history.csv"), summary(run)
    loss, accuracy = column(history, "dev_loss"), column(history, "dev_accuracy")
    best = np.lexsort((loss, -accuracy))[0] if monitor == "accuracy" else loss.argmin()
    assert result["best_epoch"] == best + 1 < 500
    scored = json.loads(cli("evaluate", run, "--split", "dev", "--json").stdout)
    assert scored["loss"] == pytest.approx(loss[best], abs=1e-5) != loss[-1]


def test_patience_stops_that_many_epochs_after_the_best():
    run = train("iris", "patience=15")
    assert len(read_csv(run / "history.csv")) == summary(run)["best_epoch"] + 15 < 1000


def test_changing_the_test_rows_changes_no_weight_and_no_history():
    table = pets()
    first = train_table(write_table("t.csv", table))
    for row in read_csv(first / "rows.csv"):
        if row["split"] == "test":
            i = int(row["row"]) - 1
            table["a"][i], table["b"][i], table["colour"][i] = 1e6, "", "green"
    second = train_table(write_table("t.csv", table))
    assert (first / "model.safetensors").read_bytes() == (second / "model.safetensors").read_bytes()
    assert (first / "history.csv").read_bytes() == (second / "history.csv").read_bytes()
    assert summary(first)["test"]["loss"] != summary(second)["test"]["loss"]


def test_test_path_holds_the_test_rows_and_its_labels_steer_nothing():
    write_table("t.csv", pets())
    write_table("right.csv", pets(40, seed=1))
    write_table("wrong.csv", pets(40, ("dog", "cat"), seed=1))
    right, wrong = (
        train_table("t.csv", f"dataset.test_path={name}.csv") for name in ("right", "wrong")
    )
    np.testing.assert_array_equal(weights(right), weights(wrong))
    assert summary(right)["test"]["rows"] == 40
    assert summary(right)["test"]["accuracy"] == pytest.approx(
        1 - summary(wrong)["test"]["accuracy"]
    )


def test_no_run_overwrites_another_and_the_newest_is_the_default():
    for seed in range(3):
        cli("train", "moons", *sets("epochs=5", f"seed={seed}"), "--no-plots")
    assert sorted(path.name for path in Path("outputs").iterdir()) == [
        "moons",
        "moons-2",
        "moons-3",
    ]
    result = cli("evaluate", "--json")
    assert "moons-3" in result.stderr
    assert json.loads(result.stdout) == summary(Path("outputs/moons-3"))["test"]


@pytest.mark.parametrize("engine", ["autograd", "backprop"])
def test_the_stored_config_repeats_the_run_and_the_seed_moves_only_the_weights(engine):
    first = train_table(write_table("t.csv", pets()), f"engine={engine}", "dropout=0.1")
    again, other = train(first / "config.yaml"), train(first / "config.yaml", "seed=1")
    for name in ("model.safetensors", "history.csv", "rows.csv", "config.yaml"):
        assert (first / name).read_bytes() == (again / name).read_bytes()
    assert not np.array_equal(weights(first), weights(other))
    assert [row["split"] for row in read_csv(first / "rows.csv")] == [
        row["split"] for row in read_csv(other / "rows.csv")
    ]


def test_with_folds_dev_is_out_of_fold():
    noise = pets(200) | {"y": list(np.random.default_rng(5).choice(["cat", "dog"], 200))}
    noise |= {f"x{j}": np.random.default_rng(j + 9).normal(size=200) for j in range(20)}
    result = summary(
        train_table(write_table("t.csv", noise), "folds=4", "epochs=60", "hidden_size=64")
    )
    assert result["train"]["rows"] == result["dev"]["rows"] == 160
    assert result["dev"]["accuracy"] < 0.68 < result["train"]["accuracy"]


@pytest.mark.parametrize("engine", ["autograd", "backprop"])
@pytest.mark.parametrize("batch_size", ["full", 16])
def test_a_diverging_run_stops_and_keeps_its_curves(engine, batch_size):
    result = cli(
        "train",
        "moons",
        *sets("lr=1e6", "activation=relu", f"engine={engine}", f"batch_size={batch_size}"),
        "--no-plots",
        status=1,
    )
    assert "--set lr=" in result.stderr
    assert codes(Path("outputs/moons")) == ["diverged"]
    assert 1 <= len(read_csv("outputs/moons/history.csv")) < 10


def test_class_weight_finds_the_rare_class_and_calibration_does_not_undo_it():
    rng = np.random.default_rng(0)
    rare = rng.random(1500) < 0.08
    write_table(
        "t.csv",
        {
            "a": rng.normal(size=1500) + rare,
            "b": rng.normal(size=1500),
            "y": np.where(rare, "yes", "no"),
        },
    )
    plain, weighted = train_table("t.csv"), train_table("t.csv", "class_weight={no: 1, yes: 12}")
    assert (
        summary(plain)["dev"]["per_class"]["yes"]["recall"]
        < 0.2
        < 0.5
        < summary(weighted)["dev"]["per_class"]["yes"]["recall"]
    )
    assert column(read_csv(weighted / "rows.csv"), "p_yes").mean() > 0.35
    assert (
        summary(train_table("t.csv", "monitor=balanced_accuracy", "class_weight=balanced"))["dev"][
            "balanced_accuracy"
        ]
        > 0.62
    )


def test_probabilities_stay_sane_on_twenty_separable_rows():
    write_table(
        "t.csv",
        {
            "a": [*np.linspace(-3, -2, 10), *np.linspace(2, 3, 10)],
            "y": ["low"] * 10 + ["high"] * 10,
        },
    )
    rows = predict(train("t.csv", target="y"), "t.csv")
    assert [row["prediction"] for row in rows] == ["low"] * 10 + ["high"] * 10
    assert 0.8 < column(rows, "p_low").max() < 0.999


@pytest.mark.parametrize("habit", ["lr=0.001", "optimizer=sgd"])
def test_habitual_settings_give_a_sensible_tabular_model(habit):
    assert (
        summary(train(write_table("t.csv", pets(300)), habit, "folds=2", target="y"))["dev"][
            "accuracy"
        ]
        > 0.87
    )


def test_group_and_order_shape_the_splits_and_are_no_features():
    days = np.random.default_rng(0).permutation(120)
    table = pets() | {
        "clinic": [f"c{i % 15}" for i in range(120)],
        "day": [str(np.datetime64("2020-01-01") + day) for day in days],
    }
    grouped = train_table(write_table("t.csv", table), "dataset.group=clinic", "dataset.drop=day")
    assert (
        len(
            {
                (clinic, row["split"])
                for clinic, row in zip(table["clinic"], read_csv(grouped / "rows.csv"), strict=True)
            }
        )
        == 15
    )
    assert sorted(summary(grouped)["features"]["dropped"]) == ["clinic", "day"]
    rows = read_csv(train_table("t.csv", "dataset.order=day") / "rows.csv")
    assert [rows[i]["split"] for i in days.argsort()] == ["dev"] * 96 + ["test"] * 24


def test_the_terminal_tells_the_plan_and_the_scores():
    result = cli("train", "iris", "--set", "epochs=20", "--no-plots")
    assert all(
        part in result.stderr
        for part in ("4-16-3", "CrossEntropy", "SGD", "cpu", "90 train, 30 dev, 30 test")
    )
    assert "95% interval" in result.stdout
    assert all(
        part in cli("evaluate").stdout
        for part in ("precision", "versicolor", "Confusion matrix", "95% interval")
    )
    assert cli("train", "iris", "--set", "epochs=20", "--no-plots", "--quiet").stderr == ""


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_cuda_without_a_gpu_is_a_clear_error():
    assert "no GPU" in refusal("train", "moons", "--device", "cuda")


@pytest.mark.usefixtures("cuda")
def test_a_model_trained_on_cuda_is_scored_on_the_cpu():
    run = train("moons", "device=cuda")
    assert (
        json.loads(cli("evaluate", run, "--json").stdout)["accuracy"]
        == summary(run)["test"]["accuracy"]
        > 0.98
    )


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        (["moons", "--set=hidden_size=16,16"], "[16,16]"),
        (["moons", "--set=costs=5"], "{yes: 5}"),
        (["invoice.csv", "--target=y"], "Did you mean 'invoices.csv'?"),
        (["invoices.csv", "--target=y", "--set=dataset.drop=a,b"], "[a,b]"),
    ],
)
def test_a_usual_slip_is_told_what_to_type(words, advice):
    write_table("invoices.csv", pets())
    assert advice in refusal("train", *words)


def test_groups_that_span_all_of_the_time_are_refused_with_the_reason():
    write_table("t.csv", pets() | {"shop": np.arange(120) % 20, "day": np.arange(120)})
    keys = ["dataset.target=y", "dataset.order=day", "dataset.group=shop"]
    assert "the groups span too much of the time" in refusal("train", "t.csv", *sets(*keys))
