"""Layers written by hand: their gradients checked, and a network trained through them."""

import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
from support import ROOT, cli, codes, column, make_config, read_csv, refusal, sets, summary, train

import mlpcls
from mlpcls.data.builtin import load_builtin
from mlpcls.data.splits import TRAIN

STARTER = runpy.run_path(ROOT / "mlpcls/teaching/starters/layers.py")
Linear, Logistic, BCE = (STARTER[name] for name in ("Linear", "Logistic", "BCE"))
X = np.random.default_rng(0).normal(size=(5, 3))
Y = np.array([[0], [1], [1], [0], [1]])


def mistaken(key, mistake, n_units=4):
    """A Linear whose gradient for `key` is `mistake(layer, d_z)`."""

    class Mistaken(Linear):
        def backward(self, d_z):
            d_x = super().backward(d_z)
            if key == "the input":
                return mistake(self, d_z)
            self.grads[key] = mistake(self, d_z)
            return d_x

    return Mistaken(3, n_units, np.random.default_rng(1))


MISTAKES = [
    ("W", lambda layer, d: -layer.x.T @ d, 4, "sign is wrong"),
    ("W", lambda layer, d: d.T @ layer.x, 4, "transposed"),
    ("W", lambda layer, d: d.T @ layer.x, 3, "transposed"),
    ("W", lambda layer, d: 2 * layer.x.T @ d, 4, "2 times too large"),
    ("W", lambda layer, d: 1.001 * layer.x.T @ d, 4, "1.001 times too large"),
    ("W", lambda layer, d: layer.x.T @ d**2, 4, "differences give"),
    ("b", lambda layer, d: d, 4, "not summed over the rows"),
    ("b", lambda layer, d: d.mean(axis=0), 4, "a mean in place of a sum"),
    ("b", lambda layer, d: d.sum(axis=1), 4, "has the shape [5], and must have [4]"),
    ("b", lambda layer, d: layer.grads["b"] * 0, 4, "never set"),
    ("the input", lambda layer, d: d @ layer.params["W"], 3, "differences give"),
    ("the input", lambda layer, d: None, 4, "no gradient"),
]


@pytest.mark.parametrize(
    ("key", "mistake", "n_units", "words"), MISTAKES, ids=[f"{s[0]}: {s[3]}" for s in MISTAKES]
)
def test_a_mistake_is_named_and_only_its_gradient_is_blamed(key, mistake, n_units, words):
    check = mlpcls.check_gradients(mistaken(key, mistake, n_units), X)
    assert not check
    assert [name for name, fault in check.faults.items() if fault] == [key]
    assert words in str(check)


def test_a_loss_is_checked_with_its_labels():
    class DividedTwice(BCE):
        def backward(self):
            return super().backward() / len(self.z)

    assert mlpcls.check_gradients(BCE(), X[:, :1], Y).convention is None
    assert mlpcls.check_gradients(BCE(), X[:, :1], Y)
    assert "a 1/N too many" in str(mlpcls.check_gradients(DividedTwice(), X[:, :1], Y))
    with pytest.raises(mlpcls.InputError, match="pass the labels"):
        mlpcls.check_gradients(BCE(), X)


def test_right_layers_pass_despite_kinks_dropout_or_single_precision_and_are_left_alone():
    class DroppedReLU:
        def forward(self, x):
            self.mask = (x > 0) * (np.random.rand(*x.shape) < 0.7)
            return x * self.mask

        def backward(self, d):
            return d * self.mask

    assert mlpcls.check_gradients(DroppedReLU(), X.round())
    assert mlpcls.check_gradients(Logistic(), 30 * X)
    layer = Linear(3, 4)
    layer.params["W"] = before = layer.params["W"].astype(np.float32)
    assert mlpcls.check_gradients(layer, 1000 * X.astype(np.float32))
    assert layer.params["W"] is before and not layer.grads


def test_by_hand_has_pytorchs_gradients_even_where_a_layer_is_used_twice():
    first, second, logistic = Linear(3, 4), Linear(4, 2), Logistic()
    ours = mlpcls.ByHand(first, logistic, second, logistic).double()
    w1, b1, w2, b2 = theirs = [each.detach().clone().requires_grad_() for each in ours.parameters()]
    x = torch.tensor(X)
    ours(x).square().sum().backward()
    ((x @ w1 + b1).sigmoid() @ w2 + b2).sigmoid().square().sum().backward()
    for mine, automatic in zip(ours.parameters(), theirs, strict=True):
        torch.testing.assert_close(mine.grad, automatic.grad)


def test_layers_that_are_made_once_keep_their_initial_weights_in_every_build():
    rng = np.random.default_rng(0)
    layers = [Linear(2, 100, rng), Logistic(), Linear(100, 1, rng)]
    ours = mlpcls.train(
        "moons-scratch", model=lambda *sizes: mlpcls.ByHand(*layers), epochs=5, folds=2, plots=False
    )
    assert layers[0].params["W"] == pytest.approx(
        np.random.default_rng(0).standard_normal((2, 100))
    )
    assert layers[0].grads["W"].any()
    twins = mlpcls.train("moons-scratch", model=STARTER["twin"], epochs=5, folds=2, plots=False)
    assert ours.metrics["dev"] == twins.metrics["dev"]


def test_the_starter_file_gets_the_curves_of_both_engines(capsys):
    cli("init", "layers")
    runpy.run_path("layers.py", run_name="__main__")
    assert capsys.readouterr().out.count("backward is right") == 3
    cli(
        "train",
        "moons-scratch",
        "--model",
        "layers.py:twin",
        "--set=epochs=60",
        "--out=ours",
        "--no-plots",
    )
    ours = read_csv("ours/history.csv")
    for engine in ("autograd", "backprop"):
        theirs = read_csv(train("moons-scratch", "epochs=60", f"engine={engine}") / "history.csv")
        for name in ("train_loss", "dev_loss"):
            assert column(ours, name) == pytest.approx(column(theirs, name), rel=1e-3)

    # The same curve again, with nothing but the file's own code.
    data = load_builtin(make_config("moons-scratch").dataset)
    rows = data.rows_of(TRAIN)
    rng = np.random.default_rng(0)
    layers, loss, losses = [Linear(2, 100, rng), Logistic(), Linear(100, 1, rng)], BCE(), []
    for _ in range(60):
        a = np.column_stack(list(data.columns.values()))[rows]
        for layer in layers:
            a = layer.forward(a)
        losses.append(loss.forward(a, data.labels[rows, None]))
        d = loss.backward()
        for layer in reversed(layers):
            d = layer.backward(d)
            for key in getattr(layer, "params", ()):
                layer.params[key] -= 0.2 * layer.grads[key]
    assert losses == pytest.approx(column(ours, "train_loss"), rel=1e-3)


def test_a_students_own_backward_is_what_trains():
    cli("init", "layers")
    source = Path("layers.py").read_text()
    Path("lazy.py").write_text(
        source.replace("self.x.T @ d_z", "0 * self.x.T @ d_z").replace("d_z.sum(", "0 * d_z.sum(")
    )
    cli("train", "moons", "--model", "lazy.py:tiny", "--set=epochs=5", "--out=lazy", "--no-plots")
    assert np.ptp(column(read_csv("lazy/history.csv"), "train_loss")) == 0
    Path("unsummed.py").write_text(source.replace("d_z.sum(axis=0)", "d_z"))
    message = cli("train", "moons", "--model", "unsummed.py:tiny", status=2).stderr
    assert "gradient for b has the shape" in message


def test_the_starter_module_learns_and_is_never_overwritten():
    cli("init", "net")
    cli("train", "moons", "--model", "net.py:Net", *sets("epochs=300"), "--out=run", "--no-plots")
    assert summary(Path("run"))["test"]["accuracy"] > 0.97 and not codes(Path("run"))
    assert "already exists" in refusal("init", "net.py")
