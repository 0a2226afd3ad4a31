"""The exported script must repeat its run with PyTorch alone."""

import runpy
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
import torch
from support import (
    ROOT,
    cli,
    column,
    pets,
    read_csv,
    refusal,
    sets,
    summary,
    train,
    train_table,
    write_table,
)

from mlpcls.config.schema import Config
from mlpcls.config.sources import shipped_configs
from mlpcls.export.script import SCRIPT_SETTINGS
from mlpcls.prediction.model_file import load_classifier
from mlpcls.runs import folders

CURVES = ("train_loss", "train_accuracy", "dev_loss", "dev_accuracy")


@pytest.fixture
def check_script(monkeypatch, capsys):
    """Runs a script, which must get its run's curves, best weights and test accuracy."""
    monkeypatch.setattr(plt.Figure, "savefig", lambda *args: None)
    monkeypatch.setattr(sys, "path", sys.path.copy())

    def check(run, path=Path("train.py")):
        code = path.read_text()
        assert "mlpcls" not in code
        script = runpy.run_path(str(path))
        plt.close("all")

        has_dropout = "Dropout" in code  # whose masks differ
        history = read_csv(run / "history.csv")
        for name, curve in zip(CURVES, np.array(script["history"]).T, strict=False):
            assert curve == pytest.approx(column(history, name), abs=0.1 if has_dropout else 1e-4)
        if has_dropout:
            return

        saved = torch.load(path.with_name("train_best.pt"))
        (best,) = load_classifier(run / "model.safetensors").ensembles[0].members
        saved_values = np.sort(np.concatenate([tensor.flatten() for tensor in saved.values()]))
        best_values = np.sort(np.concatenate([array.ravel() for array in best.values()]))
        assert saved_values == pytest.approx(best_values, rel=1e-3, abs=1e-4)
        if "X_test" in script:
            assert script["best_epoch"] == summary(run)["best_epoch"]
            accuracy = summary(run)["test"]["accuracy"]
            assert capsys.readouterr().out.endswith(f"test accuracy {accuracy:.4f}\n")

    return check


@pytest.mark.parametrize("name", shipped_configs())
def test_the_script_repeats_every_shipped_config(name, check_script):
    run = train(name, "epochs=6", "engine=autograd")
    notes = cli("export", run, "--out=train.py").stderr
    check_script(run)
    assert ("leaves out calibration" in notes) == folders.read_config(run).calibrate
    assert len(Path("train.py").read_text().splitlines()) <= 125


@pytest.mark.parametrize(
    "settings",
    [
        "optimizer=adam batch_size=16 schedule=cosine warmup=0.2 label_smoothing=0.1 l1=0.01",
        "optimizer=rmsprop class_weight={dog:3} weight_decay=0.01 bias=false batch_size=30",
        "patience=1 epochs=40 costs={dog:3}",
        "loss=cross_entropy label_smoothing=0.1 monitor=roc_auc optimizer=adamw warmup=0.5",
        "monitor=balanced_accuracy loss=cross_entropy class_weight={cat:2} costs={dog:3}",
        "optimizer=adagrad weight_decay=0.01 schedule=step batch_size=30 warmup=0.2",
        "nesterov=true schedule=exponential batch_size=30",
        "schedule=step epochs=7",
        "dataset.split=[1,0,0] hidden_size=[]",
        "norm=batch clip=0.05 l1=0.01 hidden_size=[5,4]",
        "norm=batch dataset.split=[61,29,30] batch_size=20",  # the last batch has one row
        "norm=layer activation=gelu weight_decay=0.01 l1=0.01",
    ],
)
def test_the_script_follows_the_settings(settings, check_script):
    table = write_table("t.csv", pets())
    usual = ["preset=textbook", "epochs=6", "engine=autograd"]
    run = train(table, *usual, *settings.split(), target="y")
    cli("export", run, "--out=train.py")
    check_script(run)


OWN_MODULE = """
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self, n_inputs, n_outputs, hidden_size=4):
        super().__init__()
        self.W = nn.Parameter(torch.randn(n_inputs, hidden_size))
        self.b = nn.Parameter(torch.ones(1, hidden_size))
        self.norm = nn.BatchNorm1d(hidden_size)
        self.output = nn.Linear(hidden_size, n_outputs)

    def forward(self, x):
        x *= 2
        return self.output(self.norm(torch.tanh(x @ self.W + self.b))).squeeze()
"""


@pytest.mark.parametrize(
    ("file", "script", "settings"),
    [
        ("beside.py", "train.py", "hidden_size=3 l1=0.01"),
        ("code/lab-2.py", "out/train.py", "loss=cross_entropy batch_size=20 clip=0.1"),
    ],
)
def test_the_script_imports_a_users_own_module(file, script, settings, check_script):
    script = Path(script)
    for folder in (Path(file).parent, script.parent):
        folder.mkdir(exist_ok=True)
    Path(file).write_text(OWN_MODULE)
    run = Path("run")
    usual = ["preset=textbook", "epochs=6", "dataset.split=[61,29,30]"]
    options = [f"--model={file}:Net", "--target=y", "--no-plots", f"--out={run}"]
    cli("train", write_table("t.csv", pets()), *options, *sets(*usual, *settings.split()))

    assert "--model" in refusal("export", run, f"--out={script}")
    cli("export", run, f"--model={file}:Net", f"--out={script}")
    sys.path.insert(0, str(script.parent.resolve()))  # as `python train.py` does
    check_script(run, script)


SMALL_CNN = """
from torch import nn

def net(num_classes):
    features = [nn.Conv2d(1, 4, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()]
    return nn.Sequential(*features, nn.Linear(64, num_classes), nn.LogSoftmax(dim=1))
"""


def train_own(source, model, *settings):
    options = sets("epochs=3", "calibrate=false", *settings)
    cli("train", source, f"--model={model}", "--no-plots", "--out=run", *options)
    return Path("run")


def test_the_script_gives_a_cnn_its_images(check_script):
    Path("small_cnn.py").write_text(SMALL_CNN)
    run = train_own("digits", "small_cnn.py:net")
    cli("export", run, "--model=small_cnn.py:net", "--out=train.py")
    sys.path.insert(0, str(Path.cwd()))
    check_script(run)


def test_the_script_trains_layers_by_hand(check_script):
    cli("init", "layers")
    Path("layers.py").rename("hand_layers.py")  # a name that no other test imports
    run = train_own("moons-scratch", "hand_layers.py:network")
    cli("export", run, "--model=hand_layers.py:network", "--out=train.py")
    sys.path.insert(0, str(Path.cwd()))
    check_script(run)


def test_a_model_by_hand_that_is_no_module_is_refused():
    model = f"{ROOT}/tests/diagnostics/submissions.py:Chain"
    run = train_own("moons", model)
    assert "is no nn.Module" in refusal("export", run, f"--model={model}", "--out=train.py")


def test_the_script_lists_only_real_keys():
    assert SCRIPT_SETTINGS.keys() <= Config.model_fields.keys()


@pytest.mark.parametrize("setting", ["optimizer=muon", "schedule=plateau", "layer_rates=True"])
def test_a_setting_that_the_script_lacks_is_refused(setting):
    run = train("moons", "epochs=1", "engine=autograd", setting)
    assert setting in refusal("export", run, "--out=train.py")


def test_other_runs_and_suffixes_are_refused_with_what_to_use():
    run = train_table(write_table("t.csv", pets()), "epochs=1", "engine=autograd")
    for name in ("m.pt", "train.py"):
        assert "model.onnx" in refusal("export", run, "--out", name)
    assert "suffix" in refusal("export", run, "--out", "m.bin")
