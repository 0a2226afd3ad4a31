import dataclasses
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from support import cli, column, pets, predict, refusal, sets, train, train_table, write_table

from mlpcls.data.reading.columns import Text
from mlpcls.engines.layout import Layout
from mlpcls.export.onnx_model import to_onnx
from mlpcls.model.architecture import Architecture
from mlpcls.prediction.ensemble import Ensemble
from mlpcls.prediction.model_file import load_classifier


def run_onnx(run, feeds, *options):
    cli("export", run, "--out", "m.onnx", *options)
    onnx.checker.check_model("m.onnx", full_check=True)
    session = onnxruntime.InferenceSession("m.onnx")
    assert {each.name: each.shape for each in session.get_inputs()} == {
        name: ["N"] for name in feeds
    }
    one = session.run(["probabilities"], {name: values[:1] for name, values in feeds.items()})[0]
    probabilities, labels = session.run(["probabilities", "label"], feeds)
    np.testing.assert_allclose(one, probabilities[:1], atol=1e-6)
    return probabilities, labels


@pytest.mark.parametrize(
    "settings",
    [
        [],
        ["scaling=ranked", "loss=cross_entropy"],
        ["scaling=standard", "loss=bce", "folds=1", "embedding=0", "bias=false"],
    ],
    ids=str,
)
def test_onnx_runtime_agrees_with_predict(settings):
    rng, table = np.random.default_rng(0), pets(400, ("是", "no"))
    table["a"][:30] = [""] * 30
    table["colour"][:40] = ["RED", "Blue.", "?", ""] * 10
    days = rng.integers(18_000, 19_000, 400)
    table |= {
        "shop no/ü": [f"s{i % 50}" for i in range(400)],
        "day": days.astype("datetime64[D]").astype(str).tolist(),
    }
    table["big"] = (1.7e12 + rng.integers(1_000, size=400)).tolist()  # lost in float32
    run = train_table(write_table("t.csv", table), *settings)

    table["b"][50:53], table["colour"][60:64], table["shop no/ü"][70] = (
        ["", "inf", 1e9],
        ["green", "NA", "null", "N/A"],
        "new",
    )
    wanted = predict(run, write_table("new.csv", table))
    feeds = {
        name: np.array([float(each or "nan") if each != 0 else 0 for each in table[name]])
        for name in ("a", "b", "big")
    }
    feeds |= {name: np.array(table[name], object) for name in ("colour", "shop no/ü")} | {
        "day": days.astype(float)
    }
    probabilities, labels = run_onnx(run, feeds)
    np.testing.assert_allclose(probabilities[:, 1], column(wanted, "p_是"), atol=1e-4)
    assert labels.tolist() == [row["prediction"] for row in wanted]
    assert str(Path(__file__).parents[2]).encode() not in Path("m.onnx").read_bytes()
    assert "already exists" in refusal("export", run, "--out", "t.csv")


def test_a_model_of_categories_alone_with_a_column_named_like_an_output():
    table = {"label": list("abc") * 20, "y": list("pqr") * 20}
    run = train(write_table("t.csv", table), "preset=textbook", "epochs=50", target="y")
    assert (
        run_onnx(run, {"label (input)": np.array(table["label"], object)})[1].tolist() == table["y"]
    )


def test_text_and_the_calendar_go_through_as_strings_and_days():
    rng = np.random.default_rng(0)
    vocabulary = ["card", "Refund", "café", "很好吃", "please", "the", "😀", "why?", "late,"]
    notes = [" ".join(rng.choice(vocabulary, rng.integers(3, 7))) for _ in range(300)]
    travel = [
        ", ".join(rng.choice(["Bus", "Bike", "Car"], rng.integers(1, 3), replace=False))
        for _ in notes
    ]
    minutes = rng.integers(27_000_000, 28_000_000, 300)
    opened = np.char.replace(minutes.astype("datetime64[m]").astype(str), "T", " ").tolist()
    opened = [f"{each}+09:00" for each in opened]
    labels = ["yes" if "Refund" in note or "很好吃" not in note else "no" for note in notes]
    table = {"note": notes, "travel": travel, "opened": opened, "y": labels}
    run = train_table(write_table("t.csv", table), "steps=3", "recipes=1")

    notes[:6] = [
        "",
        "REFUND\tCAFÉ\nnew",
        "n/a",
        "z" * 1_995 + " refund" * 900,
        "这很好吃吗",
        " ".join(vocabulary),
    ]
    notes[6:10] = [
        " " * 1_990 + "please Refund the card",
        "\u2003refund\u2009",
        "  nUll\t",
        "\x0bthe\x85",
    ]
    travel[0] = opened[1] = ""
    wanted = predict(run, write_table("new.csv", table))
    days = np.where(np.array(opened) == "", np.nan, minutes / 1440 - 9 / 24)
    feeds = {"note": np.array(notes, object), "travel": np.array(travel, object), "opened": days}
    probabilities, predicted = run_onnx(run, feeds)
    np.testing.assert_allclose(probabilities[:, 1], column(wanted, "p_yes"), atol=1e-4)
    assert (predicted == labels)[10:].mean() > 0.95


def test_parts_temperatures_and_costs_make_one_graph():
    table = pets(labels=("cat", "dog"))
    trained = load_classifier(
        train_table(write_table("t.csv", table), "epochs=1") / "model.safetensors"
    )
    rng = np.random.default_rng(0)
    parts = []
    for activation, n_bins, share in [
        ("gelu", 1, 0.4),
        ("silu", 3, 0.3),
        ("softplus", 2, 0.2),
        ("elu", 2, 0.1),
    ]:
        shape = Architecture(
            **trained.encoder.sizes(),
            hidden=(5,),
            n_outputs=1,
            activation=activation,
            n_bins=n_bins,
        )
        weights = rng.normal(0, 0.5, (3, shape.n_parameters)).astype(np.float32)
        members = [Layout(shape).unflatten(flat) for flat in weights]
        parts.append(Ensemble(shape, members, temperature=0.5 + share, share=share))
    classifier = dataclasses.replace(
        trained, ensembles=parts, temperature=0.6, costs=np.array([1, 2.0])
    )

    feeds = {
        "a": np.array(table["a"]),
        "b": np.array(table["b"]),
        "colour": np.array(table["colour"], object),
    }
    colours, codes = np.unique(table["colour"], return_inverse=True)
    wanted = classifier.log_probabilities(
        classifier.encoder.encode(feeds | {"colour": Text(codes, list(colours))})
    )
    probabilities, labels = onnxruntime.InferenceSession(to_onnx(classifier)).run(None, feeds)
    np.testing.assert_allclose(probabilities, np.exp(wanted), atol=1e-5)
    assert labels.tolist() == [classifier.classes[each] for each in classifier.decide(wanted)]
    assert (classifier.decide(wanted) != wanted.argmax(axis=1)).any()


OWN_MODULES = """
import torch
from torch import nn

def Net(n_inputs, n_outputs):
    hidden = [nn.Linear(n_inputs, 4), nn.BatchNorm1d(4), nn.Dropout()]
    return nn.Sequential(*hidden, nn.Linear(4, n_outputs))

class InNumpy(nn.Linear):
    def forward(self, x):
        return super().forward(torch.from_numpy(x.numpy() * 2))
"""


def test_an_own_module_is_exported_or_refused_with_the_reason():
    Path("net.py").write_text(OWN_MODULES)
    table = pets()
    write_table("t.csv", table)
    for name in ("Net", "InNumpy"):
        options = [*sets("epochs=2", "folds=2"), "--no-plots", "--out", name]
        cli("train", "t.csv", "--target", "y", "--model", f"net.py:{name}", *options)
    assert "can't export" in refusal(
        "export", "InNumpy", "--model", "net.py:InNumpy", "--out", "m.onnx"
    )

    feeds = {
        "a": np.array(table["a"]),
        "b": np.array(table["b"]),
        "colour": np.array(table["colour"], object),
    }
    probabilities, _ = run_onnx("Net", feeds, "--model", "net.py:Net")
    wanted = predict("Net", "t.csv", "--model", "net.py:Net")
    np.testing.assert_allclose(probabilities[:, 1], column(wanted, "p_dog"), atol=1e-4)
