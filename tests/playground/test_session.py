import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from playing import Tab, pixels
from support import ROOT, make_config, pets, read_csv, summary, train, weights, write_table

from mlpcls.config.schema import json_schema
from mlpcls.data.builtin import load_builtin
from mlpcls.data.splits import TEST
from mlpcls.model.classifier import Classifier
from mlpcls.playground import live, pictures, saving
from mlpcls.playground.labs import LABS
from mlpcls.training.ensemble.members import make_runner


@pytest.fixture
def open_tab(monkeypatch):
    monkeypatch.setattr(saving.render, "draw_run", lambda *args: None)  # the browser's test has the figures
    tabs = []

    def opened(*args, **options):
        tabs.append(Tab(*args, **options))
        return tabs[-1]

    yield opened
    for tab in tabs:
        tab.session.close()


def save_and_repeat(tab):
    """The saved folder, once its weights are found equal to the page's and to those of a second training."""
    folder = Path(tab.ask("save")["saved"]["folder"])
    on_show = tab.session.run.moment(tab.frame["epoch"]).weights
    assert tab.frame["epoch"] == summary(folder)["best_epoch"] > 0
    assert np.array_equal(Classifier.load(folder / "model.safetensors").parts[0].weights[0], on_show)
    handed_in = Path(shutil.move(folder, "handed in"))
    assert np.array_equal(weights(train(handed_in / "config.yaml")), weights(handed_in))
    return handed_in


@pytest.mark.parametrize(
    ("assignments", "n_saved"),
    [(["dropout=0.2", "batch_size=200"], 7), (["schedule=cosine", "optimizer=adamw", "lr=0.05"], 20)],
)
def test_a_saved_run_has_the_weights_that_the_page_showed(open_tab, assignments, n_saved):
    tab = open_tab("moons", "epochs=20", *assignments)
    assert "before you save" in tab.ask("save")["message"]
    tab.train(7)
    folder = save_and_repeat(tab)
    losses = [float(row["dev_loss"]) for row in read_csv(folder / "history.csv")]
    assert len(losses) == n_saved
    assert tab.frame["curves"]["dev"] == losses
    assert tab.saved["testAccuracy"] == summary(folder)["test"]["accuracy"]


def test_drawing_keeps_each_points_split_and_saves_the_points(open_tab):
    tab = open_tab("moons", "dataset.split=[60,20,20]", "dataset.n_samples=100")
    before = tab.scene
    tab.ask("add class")
    tab.ask("draw", places=[[0.02 + i / 100, 0.02] for i in range(10)], label=2)
    assert tab.scene["splitSizes"] == [68, 22, 20]
    assert tab.scene["window"] == before["window"]
    assert tab.scene["places"][:80] == before["places"]
    assert tab.scene["isDev"][:80] == before["isDev"]
    tab.ask("draw", places=[[0.0, 0.02]], label=None)
    assert tab.scene["labels"].count(2) in (7, 8)  # the third lies on the eraser's edge
    tab.train(5)
    folder = save_and_repeat(tab)
    points = read_csv(folder / "points.csv")
    is_test = [row["split"] == "test" for row in read_csv(folder / "rows.csv")]
    moons = load_builtin(make_config("moons", "dataset.split=[60,20,20]", "dataset.n_samples=100").dataset)
    assert np.array([float(row["x1"]) for row in points])[is_test].tolist() == list(
        moons.columns["x1"][moons.splits == TEST]
    )


def test_a_blank_plane_trains_once_it_has_two_classes(open_tab):
    tab = open_tab()
    assert tab.ask("data", name="blank")["frame"] is None
    assert tab.ask("draw", places=[[0.2, 0.2]], label=0)["frame"] is None
    tab.ask("draw", places=[[0.8, 0.8]], label=1)
    assert tab.train(40)["scores"][1:] == [1.0, None, None]
    save_and_repeat(tab)
    assert tab.saved["testAccuracy"] is None
    assert tab.ask("draw", places=[[0.2, 0.2]], label=None)["frame"] is None


@pytest.mark.parametrize("draws", [False, True])
def test_two_columns_of_a_wider_table(open_tab, draws):
    columns = pets(labels=("=cat", "<dog>"))
    columns |= {"id": list(range(1, 121)), "row": ["" if i % 9 == 0 else 3 * b for i, b in enumerate(columns["b"])]}
    tab = open_tab(write_table("pets.csv", columns), target="y")
    assert tab.scene["offered"] == ["a", "b", "row"]
    assert "two different columns" in tab.ask("axes", columns=["a", "colour"])["message"]
    tab.ask("axes", columns=["row", "a"])
    assert sorted(tab.scene["network"]["inputs"]) == ["a", "gap in row", "row"]
    if draws:
        tab.ask("draw", places=[[0.5, 0.5]], label=0)
    tab.train(10)
    folder = save_and_repeat(tab)
    assert sorted(summary(folder)["features"]["numeric"]) == ["a", "row"]
    assert summary(folder)["classes"] == tab.scene["classes"] == ["<dog>", "=cat"]
    assert (folder / "points.csv").exists() == draws


def test_test_rows_change_nothing_on_the_page(open_tab):
    write_table("seen.csv", pets())
    shown = []
    for name, scale in (("near.csv", 1), ("far.csv", 100)):
        unseen = pets(30, seed=scale)
        write_table(name, unseen | {"a": [scale * a for a in unseen["a"]]})
        tab = open_tab("seen.csv", f"dataset.test_path={name}", "epochs=35", target="y")
        shown.append((tab.scene, tab.train()))
    assert shown[0] == shown[1]


def test_the_picture_is_of_the_saved_model(open_tab):
    tab = open_tab("moons", "dataset={name: blobs, centers: 5}", "hidden_size=[4,3]", "costs={1: 5}", "epochs=25")
    tab.train()
    classifier = Classifier.load(Path(tab.ask("save")["saved"]["folder"], "model.safetensors"))
    (left, bottom), (right, top) = tab.scene["window"]

    def predicted(across, up):
        columns = {"x1": left + (right - left) * across, "x2": bottom + (top - bottom) * up}
        return classifier.log_probabilities(classifier.encoder.encode(columns))

    picture = tab.frame["picture"]
    across, down = (each.ravel() / (pictures.SIDE - 1) for each in np.mgrid[: pictures.SIDE, : pictures.SIDE][::-1])
    assert (pixels(picture["leaders"]) == classifier.decide(predicted(across, 1 - down))).mean() > 0.999
    on_borders = predicted(*np.concatenate(picture["borders"]).reshape(-1, 2).T) + np.log(classifier.costs)
    second, first = np.sort(on_borders)[:, -2:].T
    assert np.median(first - second) < 0.01
    assert [np.shape(matrix) for matrix in picture["weights"]] == [(2, 4), (4, 3), (3, 5)]
    assert len(pixels(picture["tiles"])) == (2 + 4 + 3 + 5) * 41**2

    unit = tab.ask("point", unit=[1, 2])["frame"]["picture"]["unit"]
    layer = classifier.parts[0].shape.unpack(classifier.parts[0].weights)
    points = np.stack([left + (right - left) * across, top - (top - bottom) * down], axis=1)
    outputs = np.tanh(points @ layer["weight0"][0, :, 2] + layer["bias0"][0, 2])
    assert np.allclose(pixels(unit["image"]), 128 + 127 * outputs / np.abs(outputs).max(), atol=0.6)


def test_stepping_and_going_back(open_tab):
    tab = open_tab("moons", "seed=3")
    run = tab.session.run
    assert np.array_equal(run.moment().weights, make_runner([run.experiment], run.encoded).state.snapshots[0])
    seen = [tab.frame["picture"]]
    for epoch in (1, 2, 3):
        tab.ask("step")
        run.wait()
        assert tab.ask("look")["frame"]["epoch"] == epoch
        seen.append(tab.frame["picture"])
    assert seen[1] != seen[2]
    assert [tab.ask("rewind", epoch=epoch)["frame"]["picture"] for epoch in range(4)] == seen
    assert tab.ask("reset")["frame"]["latest"] == 0
    assert tab.frame["picture"] == seen[0]


def test_a_long_run_keeps_few_weights_but_its_best(open_tab, monkeypatch):
    monkeypatch.setattr(live, "MOST_SNAPSHOTS", 5)
    tab = open_tab("moons", "epochs=28", "lr=2")
    best = tab.train()["best"]
    kept = {tab.session.run.moment(epoch).epoch for epoch in range(29)}
    assert {0, best, 28} <= kept
    assert len(kept) <= 7


def test_a_run_that_diverges_says_so_and_its_finding_mends_it(open_tab):
    tab = open_tab("moons", "activation=relu", "lr=1e30", "epochs=20")
    assert tab.train()["ending"] == "diverged"
    assert tab.codes == ["diverged"]
    assert tab.ask("rewind", epoch=0)["frame"]["picture"]
    tab.ask("apply", name="diverged")
    assert tab.train()["ending"] == "finished"


@pytest.mark.parametrize(
    ("key", "value", "words"),
    [
        ("hidden_size", ["129"], "limit of 128"),
        ("hidden_size", ["4"] * 9, "limit of 8"),
        ("hidden_size", ["128"] * 3, "limit of 20,000"),
        ("dataset.n_samples", "1e7", "limit of 100,000"),
        ("epochs", "1e6", "limit of 100,000"),
        ("lr", "fast", "lr: should be a valid number"),
        ("dropout", "1", "less than 1"),
        ("dataset.path", "pets.csv", "no such knob"),
        ("dataset", "pets.csv", "no such knob"),
        ("name", "elsewhere", "no such knob"),
        ("engine", "backprop", "no such knob"),
    ],
)
def test_a_refused_setting_gets_a_message_and_changes_nothing(open_tab, key, value, words):
    tab = open_tab()
    before = (tab.scene, tab.train(2))
    assert words in tab.turn(key, value)["message"]
    assert (tab.scene, tab.frame) == before


def test_the_page_cannot_name_a_file(open_tab):
    write_table("pets.csv", pets())
    Path("own.yaml").write_text("dataset: xor")
    tab = open_tab()
    for do, name in [("data", "pets.csv"), ("data", "table"), ("lab", "own.yaml")]:
        assert tab.ask(do, name=name)["message"]
    assert tab.ask("save", out="here")["message"]
    assert tab.scene["source"] == "moons"


def test_a_config_past_the_limits_opens_with_a_message(open_tab):
    tab = open_tab("moons", "hidden_size=500")
    assert "limit of 128" in tab.message
    assert tab.scene["hidden"] == [16]


def test_every_choice_of_the_schema_is_offered_and_draws(open_tab):
    tab = open_tab("moons", "bias_init=-3")
    for knob in tab.scene["knobs"]:
        if knob["key"] in ("init", "optimizer"):
            assert knob["choices"] == json_schema()["properties"][knob["key"]]["enum"]
        for value in knob["choices"] or (knob["stops"][0], knob["stops"][-1]):
            assert "message" not in tab.turn(knob["key"], value)
            assert tab.knob(knob["key"]) == value
    assert tab.scene["others"]["bias_init"] == "-3"
    assert "bias_init" not in tab.turn("bias_init", None)["scene"]["others"]
    for name in tab.scene["sources"]:
        assert tab.ask("data", name=name)["scene"]["source"] == name


def test_a_wider_built_in_keeps_its_columns_and_its_knobs(open_tab):
    tab = open_tab("blobs")
    tab.ask("axes", columns=["x3", "x1"])
    tab.turn("dataset.n_samples", "120")
    assert (tab.knob("dataset.noise"), tab.knob("dataset.n_samples")) == ("1", "120")
    assert tab.scene["splitSizes"] == [66, 18, 36]
    assert tab.scene["columns"] == ["x3", "x1"]


def test_the_formulas_follow_the_knobs(open_tab):
    tab = open_tab("moons", "hidden_size=[]", "momentum=0", "weight_decay=0.01")
    assert tab.scene["formulas"]["Network"] == "p = σ(W₁x + b₁)"
    assert tab.scene["formulas"]["Loss"].endswith("g = ∂L/∂θ + 0.01 θ")
    assert tab.scene["formulas"]["Step"] == "θ ← θ − 0.2 g"
    tab.turn("hidden_size", ["3"])
    tab.turn("optimizer", "adamw")
    tab.ask("data", name="iris")
    assert tab.scene["formulas"]["Network"] == "h₁ = tanh(W₁x + b₁),  p = softmax(W₂h₁ + b₂)"
    assert tab.scene["formulas"]["Step"].endswith("θ ← θ − 0.01 (m̂/√v̂ + 0.01 θ)")


@pytest.mark.parametrize("lab", LABS, ids=lambda lab: lab.title)
def test_each_lab_is_one_of_the_documented_commands(open_tab, lab):
    text = (ROOT / "docs/labs.md").read_text(encoding="utf-8")
    documented = []
    for source, options in re.findall(r"^mlpcls (?:train|sweep) (\S+)(.*)", text, re.MULTILINE):
        sets = re.findall(r"--set (\S+)", options) + re.findall(r"--vary ([^,]+)", options)  # a sweep's first variant
        documented.append((source, [each for each in sets if each != "engine=autograd"]))
    assert (lab.request.source, list(lab.request.sets)) in documented
    assert "message" not in open_tab().ask("lab", name=lab.title)
