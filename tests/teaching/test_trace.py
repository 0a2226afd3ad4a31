"""A traced step, checked as with a calculator, and against a real step of training."""

import json
import math
import re
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file
from support import cli, refusal, sets, train, write_table

from mlpcls.model.mlp import ACTIVATIONS
from mlpcls.teaching.trace_passes import FORMULAS


def traced(source, *assignments, options=()):
    step = json.loads(cli("trace", source, *sets(*assignments), "--json", *options).stdout)
    return {name: np.array(values) for name, values in step["values"].items()}, step["formulas"]


def test_the_printed_numbers_follow_from_one_another():
    text = cli("trace", "moons-lab", "--set=hidden_size=2").stdout
    blocks = re.findall(r"^(\S+) = .*\n((?:[ \[].*\n)+)", text, re.MULTILINE)
    v = {
        name: np.array([line.strip(" []").split() for line in lines.splitlines()], float)
        for name, lines in blocks
    }
    by_calculator = {
        "z1": v["x"] @ v["W1"] + v["b1"],
        "a1": 1 / (1 + np.exp(-v["z1"])),
        "z2": v["a1"] @ v["W2"] + v["b2"],
        "p": 1 / (1 + np.exp(-v["z2"])),
        "L": -np.mean(v["y"] * np.log(v["p"]) + (1 - v["y"]) * np.log(1 - v["p"])),
        "δ2": (v["p"] - v["y"]) / 3,
        "dW2": v["a1"].T @ v["δ2"],
        "db2": v["δ2"].sum(axis=0),
        "slope1": v["a1"] * (1 - v["a1"]),
        "δ1": v["δ2"] @ v["W2"].T * v["slope1"],
        "dW1": v["x"].T @ v["δ1"],
        "db1": v["δ1"].sum(axis=0),
    } | {f"new_{name}": v[name] - 0.2 * v[f"d{name}"] for name in ("W1", "b1", "W2", "b2")}
    assert by_calculator.keys() == v.keys() - {"x", "y", "W1", "b1", "W2", "b2"}
    for name, values in by_calculator.items():
        assert np.abs(v[name] - values).max() < 5e-5, name


def as_python(formula):
    """A printed update, such as `W1 − 0.2 g / (|g| + 1e-08), where g = dW1 + 0.1 W1`."""
    formula, _, g = formula.partition(", where g = ")
    formula = (
        re.sub(r"\bg\b", f"({g})", formula.replace("²", "**2"))
        .replace("−", "-")
        .replace("√", "sqrt")
    )
    return re.sub(r"(?<=[\d)]) (?=[\w(])", " * ", re.sub(r"\|(.*?)\|", r"abs(\1)", formula))


@pytest.mark.parametrize("optimizer", ["sgd", "nesterov", "adam", "adamw", "rmsprop", "adagrad"])
def test_the_step_is_that_of_training_and_its_formulas_hold(optimizer):
    table = {"a": [0.5, -1, 2, 0.3], "b": [1, 0.2, -0.7, 0.9], "y": list("pqrp")}
    source = write_table("t.csv", table)
    settings = [
        "preset=textbook",
        "dataset.target=y",
        "dataset.split=[1,0,0]",
        "epochs=1",
        "hidden_size=[3,4]",
    ]
    settings += [
        "nesterov=true" if optimizer == "nesterov" else f"optimizer={optimizer}",
        "weight_decay=0.1",
        "l1=0.01",
        "dropout=0.3",
        "label_smoothing=0.1",
    ]
    settings += ["class_weight=balanced", "layer_rates=true", "clip=0.1"]
    v, formulas = traced(source, *settings, options=["--rows=4"])
    trained = load_file(train(source, *settings) / "model.safetensors")
    for layer in range(3):
        for ours, stored in (("W", "weight"), ("b", "bias")):
            name = f"new_{ours}{layer + 1}"
            assert v[name] == pytest.approx(trained[f"linears.{layer}.{stored}"][0].T, abs=1e-5)
            worked = eval(as_python(formulas[name]), {"sqrt": np.sqrt, "sign": np.sign}, v)
            assert v[name] == pytest.approx(worked, abs=1e-4)
    assert v["delta3"] == pytest.approx(v["w"] * (v["p"] - v["t"]) / 4, abs=1e-6)
    assert v["delta1"] == pytest.approx(
        v["delta2"] @ v["W2"].T * v["slope1"] * v["mask1"], abs=1e-6
    )
    assert v["dW2"] == pytest.approx(v["h1"].T @ v["delta2"], abs=1e-6)


def test_row_weights_show_in_the_loss_and_its_gradient():
    source = write_table("t.csv", {"a": [0.5, -1, 2], "n": [1, 2, 6], "y": list("pqp")})
    v, _ = traced(
        source, "preset=textbook", "dataset.target=y", "dataset.weight=n", "dataset.split=[1,0,0]"
    )
    assert v["w"][:, 0] / v["w"][0] == pytest.approx([1, 2, 6])
    assert v["delta2"] == pytest.approx(v["w"] * (v["p"] - v["y"]) / 3, abs=1e-6)


def test_a_warm_up_shrinks_the_first_step():
    v, _ = traced("moons", "warmup=0.1")
    assert v["new_W2"] == pytest.approx(v["W2"] - 0.2 / 100 * v["dW2"], abs=1e-6)


def test_every_activation_has_its_formulas():
    assert FORMULAS.keys() == ACTIVATIONS.keys()
    v, _ = traced("moons", "activation=gelu")
    z = v["z1"]
    normal = (1 + np.vectorize(math.erf)(z / math.sqrt(2))) / 2
    assert v["slope1"] == pytest.approx(
        normal + z * np.exp(-(z**2) / 2) / math.sqrt(2 * math.pi), abs=1e-5
    )


def test_a_module_is_traced_layer_by_layer():
    layers = "nn.Linear(i, 3), nn.BatchNorm1d(3), nn.ReLU(inplace=True), nn.Dropout(0.3), "
    layers += "nn.Linear(3, o)"
    Path("n.py").write_text(f"from torch import nn\ndef net(i, o): return nn.Sequential({layers})")
    v, _ = traced("moons", options=["--model=n.py:net", "--rows=6"])
    assert v["out1"] == pytest.approx(v["x"] @ v["layer0.weight"].T + v["layer0.bias"], abs=1e-6)
    assert v["out2"].mean(axis=0) == pytest.approx(0, abs=1e-5)
    assert v["delta"] == pytest.approx((v["p"] - v["y"]) / 6, abs=1e-6)
    assert v["delta2"] == pytest.approx(v["delta3"] * (v["out2"] > 0), abs=1e-6)
    assert v["d_layer4.weight"] == pytest.approx(v["delta"].T @ v["out4"], abs=1e-6)
    assert v["new_layer0.weight"] == pytest.approx(
        v["layer0.weight"] - 0.2 * v["d_layer0.weight"], abs=1e-6
    )


def test_too_large_a_network_is_told_what_to_set():
    source = write_table("t.csv", {"a": np.sin(np.arange(40)), "y": ["p", "q"] * 20})
    for words in (["moons-scratch"], [source, "--target=y"]):
        advice = re.findall(r"--set (\w+=\w+)", refusal("trace", *words))
        assert "new_W1" in cli("trace", *words, *sets(*advice)).stdout
    assert "new_frequency" in traced(source, "dataset.target=y", "hidden_size=4")[0]
