"""NumPy and the engines stand in for the module only where they agree with it."""

import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given
from networks import architectures, make_job
from support import cli, column, pets, read_csv, refusal, summary, train, train_table, write_table
from torch import nn

from mlpcls.engines.batched.engine import BatchedEngine
from mlpcls.engines.compiled.engine import CompiledEngine
from mlpcls.engines.verification import obstacle, verify_forward_pass
from mlpcls.model import mlp
from mlpcls.model.architecture import Architecture
from mlpcls.model.mlp import MLP
from mlpcls.model.probe import probe_module
from mlpcls.prediction.model_file import load_classifier
from mlpcls.training import member_runner


class Squared(MLP):
    def forward(self, x):
        x = self.embedding(x)
        for linear in self.linears[:-1]:
            x = self.activation(linear(x)) ** 2
        return self.linears[-1](x)


class WithLayerNorm(MLP):
    def __init__(self, widths, *others):
        super().__init__(widths, *others)
        self.added = nn.LayerNorm(widths[-2])

    def forward(self, x):
        x = self.embedding(x)
        for linear in self.linears[:-1]:
            x = self.activation(linear(x))
        return self.linears[-1](self.added(x))


def assert_scores_are_those_of_the_history(run):
    scores = summary(run)
    history = read_csv(run / "history.csv")
    best = scores["best_epoch"] - 1
    assert scores["dev"]["accuracy"] == pytest.approx(column(history, "dev_accuracy")[best])
    assert scores["dev"]["loss"] == pytest.approx(column(history, "dev_loss")[best], abs=1e-5)
    evaluated = json.loads(cli("evaluate", run, "--json").stdout)
    assert evaluated["loss"] == pytest.approx(scores["test"]["loss"], abs=1e-6)


@given(architectures)
def test_the_unedited_module_is_always_accepted(architecture):
    probe = probe_module(architecture)
    assert verify_forward_pass(architecture, probe) == architecture
    config = make_job(architecture, label_smoothing=0.1).config
    assert obstacle(CompiledEngine, config, architecture, probe) is None
    assert obstacle(BatchedEngine, config, architecture, probe) is None


@pytest.mark.parametrize("edited", [Squared, WithLayerNorm])
def test_a_lab_with_an_edited_module_simply_works(edited, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(mlp, "MLP", edited)
        run = train("moons", "epochs=150")
        assert_scores_are_those_of_the_history(run)
        cli("plot", run)
        assert "the output of linears.0" in cli("trace", "moons", "--set=hidden_size=2").stdout
    if edited is Squared:
        assert "has changed since it was trained" in cli("evaluate", run).stderr
    else:
        assert "differs in added.bias, added.weight" in refusal("evaluate", run)


def test_an_edit_between_the_layers_is_not_exported_as_if_it_were_not_there(monkeypatch):
    monkeypatch.setattr(mlp, "MLP", Squared)
    run = train("moons", "epochs=2")
    for name in ("model.pt", "train.py"):
        assert "computes more than its layers" in refusal("export", run, "--out", name)


def test_a_table_leaves_the_engine_for_an_edited_module(monkeypatch):
    table = write_table("t.csv", pets())
    settings = ("epochs=900", "patience=2")
    assert summary(train_table(table, *settings))["engine"] == "backprop"
    monkeypatch.setattr(mlp, "MLP", Squared)
    assert summary(train_table(table, *settings))["engine"] == "autograd"
    assert "another function" in refusal("train", "moons", "--set=engine=backprop")


def test_an_edit_that_shows_only_in_large_values_or_in_the_loss_is_found(monkeypatch):
    architecture = Architecture(4, (), (8,), 3, "relu")
    with monkeypatch.context() as patch:
        patch.setitem(mlp.ACTIVATIONS, "relu", nn.ReLU6)
        assert not verify_forward_pass(architecture, probe_module(architecture)).runs_in_numpy
    monkeypatch.setattr(member_runner, "mean_loss", lambda *args: 1.1 * mlp.mean_loss(*args))
    config = make_job(architecture).config
    assert "other steps" in obstacle(CompiledEngine, config, architecture)


@pytest.mark.parametrize("setting", ["norm=batch", "norm=layer", "clip=0.1"])
def test_a_key_that_an_engine_lacks_goes_to_the_runner(setting):
    assert setting.replace("=", ": ") in refusal(
        "train", "moons", f"--set={setting}", "--set=engine=backprop"
    )
    run = train("moons", setting, "epochs=9000", "patience=3", "batch_size=213")  # and one row left
    assert summary(run)["engine"] == "autograd"
    assert_scores_are_those_of_the_history(run)


@pytest.mark.parametrize(("norm", "layer"), [("batch", nn.BatchNorm1d), ("layer", nn.LayerNorm)])
def test_norm_comes_before_each_activation(norm, layer):
    run = train("moons", f"norm={norm}", "hidden_size=[5,4]", "epochs=5")
    (module,) = load_classifier(run / "model.safetensors").ensembles[0].modules()
    first, second, last = module.linears
    assert [type(each) for each in module.norms] == [layer, layer]
    twin = nn.Sequential(
        first, module.norms[0], nn.Tanh(), second, module.norms[1], nn.Tanh(), last
    )
    x = torch.randn(9, 2)
    torch.testing.assert_close(module.eval()(x), twin.eval()(x))


def test_clip_bounds_the_step():
    output = cli("trace", "moons", "--set=clip=0.01", "--json").stdout
    values = {name: np.array(each) for name, each in json.loads(output)["values"].items()}
    moves = [values[f"new_{name}"] - values[name] for name in ("W1", "b1", "W2", "b2")]
    assert np.linalg.norm(np.concatenate(moves, axis=None)) == pytest.approx(0.2 * 0.01, rel=0.01)


def test_predict_needs_no_pytorch_for_our_own_networks():
    run = train_table(write_table("t.csv", pets()))
    program = (
        "import sys; from mlpcls.cli import app;"
        f"app(['predict', {str(run)!r}, '--data', 't.csv'], standalone_mode=False);"
        "sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True).returncode == 0
