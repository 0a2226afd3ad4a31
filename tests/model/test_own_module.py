"""`--model`: a user's nn.Module under the Runner."""

import json
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file
from sklearn.datasets import make_moons
from support import cli, codes, column, pets, predict, read_csv, refusal, sets, summary, write_table
from torch import nn

import mlpcls
from mlpcls.runs import checkpoint

NET = """
from pathlib import Path
import torch
from torch import nn

Path("imported").touch()


class Net(nn.Module):
    def __init__(self, n_inputs, n_outputs):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(n_inputs, 12), {middle}, nn.Linear(12, n_outputs))

    def forward(self, x):
        return {result}
"""
MODEL = "--model=net.py:Net"


def write_net(middle="nn.BatchNorm1d(12), nn.ReLU(), nn.Dropout(0.2)", result="self.layers(x)"):
    Path("net.py").write_text(NET.format(middle=middle, result=result))


def train_own(source, *assignments, out="run", status=0):
    cli("train", source, MODEL, *sets(*assignments), "--no-plots", "--out", out, status=status)
    return Path(out)


@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
def test_it_trains_as_a_plain_loop_does_with_batch_norm_in_both_modes(optimizer):
    write_net("nn.BatchNorm1d(12, affine=False), nn.Tanh()")
    Path("net.py").write_text(
        Path("net.py").read_text().replace("super()", "torch.manual_seed(0); super()")
    )
    settings = (
        f"optimizer={optimizer}",
        "lr=0.01",
        "weight_decay=0.01",
        "batch_size=160",
        "shuffle=false",
    )
    run = train_own("moons", "epochs=6", *settings)

    x, y = (torch.tensor(part).float() for part in make_moons(1000, noise=0.1, random_state=0))
    split = np.array([row["split"] for row in read_csv(run / "rows.csv")])
    net, criterion = runpy.run_path("net.py")["Net"](2, 1), torch.nn.BCEWithLogitsLoss()
    kind, extra = (
        (torch.optim.SGD, {"momentum": 0.9}) if optimizer == "sgd" else (torch.optim.AdamW, {})
    )
    stepper, dev_losses = kind(net.parameters(), lr=0.01, weight_decay=0.01, **extra), []
    for _ in range(6):
        for rows in torch.tensor(np.flatnonzero(split == "train")).split(160):
            stepper.zero_grad()
            criterion(net.train()(x[rows])[:, 0], y[rows]).backward()
            stepper.step()
        dev_losses.append(criterion(net.eval()(x[split == "dev"])[:, 0], y[split == "dev"]).item())
    # Batch norm cancels the first bias's gradient, so Adam moves that bias by rounding noise alone.
    tolerance = 1e-5 if optimizer == "sgd" else 5e-3
    np.testing.assert_allclose(
        column(read_csv(run / "history.csv"), "dev_loss"), dev_losses, atol=tolerance
    )
    assert summary(run)["dev"]["loss"] == pytest.approx(
        dev_losses[summary(run)["best_epoch"] - 1], abs=tolerance
    )
    assert (
        load_file(run / "model.safetensors")["layers.1.num_batches_tracked"]
        == 4 * summary(run)["best_epoch"]
    )


def test_a_table_in_folds_and_nothing_stored_imports_the_module():
    write_net()
    table = pets(200) | {"shop": [f"s{i % 40}" for i in range(200)]}
    run = train_own(write_table("t.csv", table), "dataset.target=y", "folds=2", "epochs=20")
    assert summary(run)["test"]["accuracy"] > 0.75
    Path("imported").unlink()
    for command in (["evaluate"], ["predict", "--data=t.csv"], ["plot"]):
        assert "--model net.py:Net" in refusal(*command, run)
    assert json.loads(cli("evaluate", run, MODEL, "--json").stdout) == summary(run)["test"]
    assert len(predict(run, "t.csv", MODEL)) == 200
    write_net("nn.ReLU()")
    assert "not the module that was trained" in refusal("evaluate", run, MODEL)


def test_a_resume_draws_the_same_dropout(monkeypatch):
    write_net()
    whole = train_own("iris", "epochs=12", "batch_size=30", out="whole")
    original = checkpoint.Checkpointer.after_epoch

    def save_and_stop(checkpointer, state):
        if state.epoch == 5:
            checkpointer.due = 0
            original(checkpointer, state)
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(checkpoint.Checkpointer, "after_epoch", save_and_stop)
        stopped = train_own("iris", "epochs=12", "batch_size=30", out="stopped", status=130)
    assert "--model net.py:Net" in refusal("train", "--resume", stopped)
    cli("train", "--resume", stopped, MODEL, "--no-plots")
    assert all(
        (whole / name).read_bytes() == (stopped / name).read_bytes()
        for name in ("history.csv", "model.safetensors")
    )


@pytest.mark.parametrize(
    ("config", "result", "cause"),
    [
        ("iris", "0 * self.layers(x)", "returns 0 for every row"),
        ("iris", "self.layers(x).T", "It must be [rows, n_outputs]"),
        ("moons", "self.layers(x).repeat(1, 3)", "here [61, 1]"),
        ("iris", "nn.Linear(3, 3)(self.layers(x))", "would never learn"),
        ("iris", "None", "must return a tensor"),
        ("iris", "self.layers(x).detach()", "has no gradient"),
        ("iris", "self.layers(x[:, :1])", 'net.py", line 15, in forward'),
        ("iris", "self.layers(x) if not self.training else 1 / 0", "ZeroDivisionError"),
        ("iris", "self.layers(x", "SyntaxError"),
    ],
)
def test_a_mistake_is_named(config, result, cause):
    write_net(result=result)
    message = cli("train", config, MODEL, "--out=run", status=2).stderr
    assert cause in message
    assert "site-packages" not in message and "mlpcls/" not in message
    assert not Path("run").exists()


def test_a_key_without_effect_is_told():
    write_net()
    notes = cli(
        "train", "iris", MODEL, *sets("epochs=1", "dropout=0.5"), "--no-plots", "--quiet"
    ).stderr
    assert "no effect: dropout" in notes


def test_a_wrong_reference_is_refused():
    write_net()
    Path("imported").touch()
    assert "Did you mean 'Net'" in refusal("train", "moons", "--model=net.py:net")
    assert "no file gone.py" in refusal("train", "moons", "--model=gone.py:Net")
    assert "net.py:Net" in refusal("train", "moons", "--model=net.py")


def quick(**settings):
    return mlpcls.train("moons", **{"epochs": 4, "plots": False, "quiet": True} | settings)


def test_arguments_go_by_name_and_a_default_yields_only_to_the_user():
    def net(input_size=2, hidden_size=100, output_size=1):
        return nn.Sequential(
            nn.Linear(input_size, hidden_size), nn.Tanh(), nn.Linear(hidden_size, output_size)
        )

    def required(d, num_classes, hidden_size, dropout):
        return net(d, hidden_size, num_classes)

    def first_layer(run):
        return load_file(run.folder / "model.safetensors")["0.weight"].shape[1]

    assert first_layer(quick(model=net)) == 100
    assert first_layer(quick(model=required, loss="cross_entropy")) == 16  # from the config file
    narrow = quick(model=net, hidden_size=5)
    again = mlpcls.train(narrow.folder / "config.yaml", model=net, plots=False)
    assert first_layer(narrow) == first_layer(again) == 5
    assert narrow.model.predict([[0.0, 1.0]]).shape == (1,)
    with pytest.raises(mlpcls.InputError, match="no value for"):
        quick(model=lambda n_inputs, n_hidden, n_outputs, depth: None)


def test_a_sweep_varies_an_own_modules_width():
    cli("init", "net")
    cli(
        "sweep",
        "moons",
        MODEL,
        "--vary=hidden_size=1,5",
        "--set=epochs=3",
        "--seeds=1",
        "--no-plots",
        "--out=s",
    )
    assert len({trial["dev_loss"] for trial in read_csv("s/trials.csv")}) == 2


def test_inputs_changed_in_place_and_batches_of_one_row_do_no_harm():
    write_net("nn.BatchNorm1d(12), nn.Tanh()", "self.layers(x - 0.5).squeeze()")
    wanted = read_csv(
        train_own("moons", "epochs=3", "batch_size=213", out="copied") / "history.csv"
    )
    write_net("nn.BatchNorm1d(12), nn.Tanh()", "self.layers(x.sub_(0.5)).squeeze()")
    run = train_own("moons", "epochs=3", "batch_size=213")
    assert read_csv(run / "history.csv") == wanted and "module" not in codes(run)
    assert len(predict(run, write_table("one.csv", {"x1": [0.1], "x2": [0.2]}), MODEL)) == 1


@pytest.mark.parametrize(
    ("result", "words"),
    [
        ("self.layers[2](self.layers[:2](x).detach())", "no gradient reaches layers.0.weight"),
        ("self.layers(x) * self.layers(x).detach()", "finite differences"),
        ("self.layers(nn.functional.dropout(x))", "training=self.training"),
    ],
)
def test_a_silent_mistake_is_told_before_training_and_is_the_finding(result, words):
    write_net("nn.Tanh()", result)
    assert words in cli("train", "moons", MODEL, "--set=epochs=3", "--no-plots", "--out=run").stderr
    assert codes(Path("run")) == ["module"]


def test_the_weights_before_a_wrong_backward_are_named():
    cli("init", "layers")
    Path("wrong.py").write_text(
        Path("layers.py").read_text().replace("self.a * (1 - self.a)", "self.a")
    )
    notes = cli("train", "moons", "--model=wrong.py:tiny", "--set=epochs=1", "--no-plots").stderr
    assert "the gradient of 0.W, 0.b differs" in notes


def test_an_edited_module_is_noted():
    write_net("nn.Tanh()")
    run = train_own("moons", "epochs=2")
    assert "has changed" not in cli("evaluate", run, MODEL).stderr
    write_net("nn.ReLU()")
    assert "has changed" in cli("evaluate", run, MODEL).stderr


def test_layers_by_hand_get_the_figures_of_units_and_gradients_that_our_network_gets():
    cli("init", "layers")
    theirs, ours = (
        mlpcls.train("moons-scratch", model=model, epochs=3, plots=False)
        for model in ("layers.py:twin", None)
    )
    for name, artists in (("units", "images"), ("gradients", "lines")):
        drawn = [getattr(run.plot(name).axes[0], artists) for run in (theirs, ours)]
        values = [
            [each.get_array() if name == "units" else each.get_ydata() for each in some]
            for some in drawn
        ]
        np.testing.assert_allclose(*values, atol=1e-5)
    assert "units" in theirs.figures and "units" not in quick(model=nn.Linear).figures


class HandSGD:
    def __init__(self, parameters):
        self.parameters = parameters

    def step(self):
        for parameter in self.parameters:
            parameter.data = parameter.data - 0.1 * parameter.grad


@pytest.mark.parametrize(
    ("own", "same"),
    [
        ({"loss_fn": nn.BCEWithLogitsLoss(reduction="sum"), "lr": 0.2 / 640}, {}),
        ({"loss_fn": lambda z, y: nn.functional.softplus((1 - 2 * y) * z[:, 0]).mean()}, {}),
        (
            {"loss_fn": nn.functional.cross_entropy, "loss": "cross_entropy"},
            {"loss": "cross_entropy"},
        ),
        (
            {"optimizer": lambda parameters: torch.optim.Adam(parameters, 0.03)},
            {"optimizer": "adam", "lr": 0.03},
        ),
        ({"optimizer": HandSGD}, {"lr": 0.1, "momentum": 0}),
    ],
)
def test_an_own_loss_or_optimizer_trains_as_the_same_one_of_ours(own, same):
    theirs, ours = quick(**own), quick(engine="autograd", **same)
    assert theirs.history["dev_loss"] == pytest.approx(ours.history["dev_loss"], abs=1e-5)
    assert theirs.metrics["test"]["loss"] == pytest.approx(ours.metrics["test"]["loss"], abs=1e-5)


@pytest.mark.parametrize(
    ("own", "words"),
    [
        ({"loss_fn": nn.functional.cross_entropy, "loss": "bce"}, "cross_entropy"),
        ({"loss_fn": nn.BCELoss()}, "takes probabilities"),
        (
            {"loss_fn": lambda p, y: -(y * p.log() + (1 - y) * (1 - p).log()).mean()},
            "takes probabilities",
        ),
        ({"loss_fn": nn.BCEWithLogitsLoss}, "is a class"),
        ({"loss_fn": nn.BCEWithLogitsLoss(reduction="none")}, "one finite number"),
        ({"optimizer": torch.optim.Adam, "lr": 0.1}, "takes the place of lr"),
        ({"optimizer": HandSGD([])}, "makes an optimizer"),
    ],
)
def test_a_loss_or_optimizer_that_would_train_wrongly_is_refused(own, words):
    with pytest.raises(mlpcls.InputError, match=words):
        quick(**own)


@pytest.mark.usefixtures("cuda")
def test_it_trains_on_cuda():
    write_net()
    assert (
        summary(train_own("moons", "device=cuda", "epochs=200", "folds=2"))["test"]["accuracy"]
        > 0.95
    )


def test_l1_shrinks_every_weight_matrix_whatever_its_name_and_no_bias():
    class Raw(nn.Module):
        def __init__(self, n_inputs, n_outputs):
            super().__init__()
            self.W = nn.Parameter(torch.ones(n_inputs, 3))
            self.b = nn.Parameter(torch.ones(1, 3))
            self.V = nn.Parameter(torch.ones(3, n_outputs))

        def forward(self, x):
            return (x @ self.W + self.b).tanh() @ self.V

    plain, penalised = (
        load_file(quick(model=Raw, epochs=1, lr=0.1, l1=l1).folder / "model.safetensors")
        for l1 in (0, 0.5)
    )
    for name, shrinkage in {"W": 0.05, "V": 0.05, "b": 0}.items():
        np.testing.assert_allclose(plain[name] - penalised[name], shrinkage, atol=1e-6)


def test_a_module_imports_the_files_beside_it_and_leaves_the_path_as_it_was():
    Path("code").mkdir()
    Path("code/top_sizes.py").write_text("FIRST = 5")
    Path("code/late_sizes.py").write_text("SECOND = 3")
    Path("code/net.py").write_text(
        "from torch import nn\nfrom top_sizes import FIRST\n"
        "def net(i, o):\n    from late_sizes import SECOND\n"
        "    layers = nn.Linear(i, FIRST), nn.Linear(FIRST, SECOND), nn.Linear(SECOND, o)\n"
        "    return nn.Sequential(*layers)"
    )
    before = list(sys.path)
    run = quick(model="code/net.py:net")
    assert load_file(run.folder / "model.safetensors")["1.weight"].shape == (1, 3, 5)
    assert sys.path == before
