"""A run as a script and as a state_dict, both used with PyTorch alone."""

import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
import torch
from support import (
    cli,
    column,
    pets,
    predict,
    read_csv,
    refusal,
    summary,
    train,
    train_table,
    write_table,
)
from torch import nn

from mlpcls.config.sources import shipped_configs

CURVES = ("train_loss", "train_accuracy", "dev_loss", "dev_accuracy")


@pytest.fixture
def repeat(monkeypatch, capsys):
    """Trains, exports and runs the script, which must get the run's curves, best epoch and test accuracy."""
    monkeypatch.setattr(plt.Figure, "savefig", lambda *args: None)

    def repeat(source, *settings):
        run = train(source, "epochs=6", "engine=autograd", *settings)
        cli("export", run, "--out", "train.py")
        assert "mlpcls" not in Path("train.py").read_text()
        script = runpy.run_path("train.py")
        plt.close("all")
        ours, theirs = read_csv(run / "history.csv"), np.array(script["history"]).T
        has_dropout = "Dropout" in Path("train.py").read_text()
        for name, curve in zip(CURVES, theirs, strict=False):
            assert curve == pytest.approx(column(ours, name), abs=0.1 if has_dropout else 1e-4)
        if not has_dropout and "X_test" in script:
            assert script["best_epoch"] == summary(run)["best_epoch"]
            assert capsys.readouterr().out.endswith(
                f"test accuracy {summary(run)['test']['accuracy']:.4f}\n"
            )

    return repeat


@pytest.mark.parametrize("name", shipped_configs())
def test_the_script_repeats_every_shipped_config(name, repeat):
    repeat(name)
    assert len(Path("train.py").read_text().splitlines()) <= 115


@pytest.mark.parametrize(
    "settings",
    [
        "optimizer=adam batch_size=16 schedule=cosine warmup=0.2 label_smoothing=0.1 l1=0.01 costs={dog:3}",
        "optimizer=rmsprop class_weight={dog:3} weight_decay=0.01 bias=false patience=1 epochs=40 batch_size=30",
        "loss=cross_entropy label_smoothing=0.1 monitor=roc_auc optimizer=adamw warmup=0.5 costs={dog:3}",
        "monitor=balanced_accuracy loss=cross_entropy class_weight={cat:2}",
        "dataset.split=[1,0,0] hidden_size=[]",
        "norm=batch clip=0.05 l1=0.01 hidden_size=[5,4]",
        "norm=layer activation=gelu",
    ],
)
def test_the_script_follows_the_settings(settings, repeat):
    repeat(write_table("t.csv", pets()), "dataset.target=y", "preset=textbook", *settings.split())


def test_the_printed_code_loads_the_state_dict():
    table = {name: pets()[name] for name in "aby"}
    run = train(
        write_table("t.csv", table), "preset=textbook", "epochs=5", "hidden_size=[4,3]", target="y"
    )
    names = {"torch": torch, "nn": nn}
    exec(cli("export", run, "--out", "m.pt").stdout, names)
    x = (torch.tensor([table["a"], table["b"]]).T - names["mean"]) / names["std"]
    wanted = column(predict(run, "t.csv"), "p_dog")
    assert names["model"](x).sigmoid()[:, 0].tolist() == pytest.approx(wanted, abs=1e-5)


def test_the_state_dict_loads_into_the_students_own_class():
    cli("init", "net")
    cli(
        "train",
        "moons",
        "--model=net.py:Net",
        "--set=epochs=5",
        "--set=hidden_size=3",
        "--no-plots",
        "--out=run",
    )
    names = runpy.run_path("net.py") | {"torch": torch}
    exec(cli("export", "run", "--model=net.py:Net", "--out=m.pt").stdout, names)
    x = [[0.5, -0.2], [1.0, 0.3]]
    wanted = predict(
        "run", write_table("x.csv", {"x1": [0.5, 1.0], "x2": [-0.2, 0.3]}), "--model=net.py:Net"
    )
    assert names["model"](torch.tensor(x)).sigmoid()[:, 0].tolist() == pytest.approx(
        column(wanted, "p_1"), abs=1e-5
    )
    assert "your own code" in refusal("export", "run", "--out=train.py")


def test_other_runs_and_suffixes_are_refused_with_what_to_use():
    run = train_table(write_table("t.csv", pets()), "epochs=1", "engine=autograd")
    assert all(
        "model.onnx" in refusal("export", run, "--out", name) for name in ("m.pt", "train.py")
    )
    assert "suffix" in refusal("export", run, "--out", "m.bin")
    assert "optimizer=muon" in refusal(
        "export", train("moons", "epochs=1", "optimizer=muon"), "--out", "train.py"
    )
    assert not list(Path().glob("train.*"))
