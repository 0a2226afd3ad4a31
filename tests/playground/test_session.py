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
from mlpcls.playground import frames, live_run, session
from mlpcls.playground.controls import LABS
from mlpcls.training.ensemble.members import make_job
from mlpcls.training.state import initial_state


@pytest.fixture
def open_tab(monkeypatch):
    monkeypatch.setattr(session.render, "draw_run", lambda *args: None)  # the browser's test has the figures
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
    on_show = tab.session.run.progress().weights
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
    before = tab.setup
    tab.ask("add class")
    tab.ask("draw", positions=[[0.02 + i / 100, 0.02] for i in range(10)], label=2)
    assert tab.setup["splitSizes"] == [68, 22, 20]
    assert tab.setup["bounds"] == before["bounds"]
    assert tab.setup["positions"][:80] == before["positions"]
    assert tab.setup["isDev"][:80] == before["isDev"]
    tab.ask("draw", positions=[[0.0, 0.02]], label=None)
    assert tab.setup["labels"].count(2) in (7, 8)  # the third lies on the eraser's edge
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
    assert tab.set("dataset", "blank")["frame"] is None
    assert tab.ask("draw", positions=[[0.2, 0.2]], label=0)["frame"] is None
    tab.ask("draw", positions=[[0.8, 0.8]], label=1)
    assert tab.train(40)["scores"][1:] == [1.0, None, None]
    save_and_repeat(tab)
    assert tab.saved["testAccuracy"] is None
    assert tab.ask("draw", positions=[[0.2, 0.2]], label=None)["frame"] is None


@pytest.mark.parametrize("draws", [False, True])
def test_two_columns_of_a_wider_table(open_tab, draws):
    columns = pets(labels=("=cat", "<dog>"))
    columns |= {"id": list(range(1, 121)), "row": ["" if i % 9 == 0 else 3 * b for i, b in enumerate(columns["b"])]}
    tab = open_tab(write_table("pets.csv", columns), target="y")
    assert tab.setup["offered"] == ["a", "b", "row"]
    assert "two different columns" in tab.ask("change", settings={"x": "a", "y": "colour"})["message"]
    tab.ask("change", settings={"x": "row", "y": "a"})
    assert sorted(tab.setup["network"]["inputs"]) == ["a", "row", "row missing"]
    if draws:
        tab.ask("draw", positions=[[0.5, 0.5]], label=0)
    tab.train(10)
    folder = save_and_repeat(tab)
    assert sorted(summary(folder)["features"]["numeric"]) == ["a", "row"]
    assert summary(folder)["classes"] == tab.setup["classes"] == ["<dog>", "=cat"]
    assert (folder / "points.csv").exists() == draws


def test_test_rows_change_nothing_on_the_page(open_tab):
    write_table("seen.csv", pets())
    shown = []
    for name, scale in (("near.csv", 1), ("far.csv", 100)):
        unseen = pets(30, seed=scale)
        write_table(name, unseen | {"a": [scale * a for a in unseen["a"]]})
        tab = open_tab("seen.csv", f"dataset.test_path={name}", "epochs=35", target="y")
        shown.append((tab.setup, tab.train()))
    assert shown[0] == shown[1]


def test_the_picture_is_of_the_saved_model(open_tab):
    tab = open_tab("moons", "dataset={name: blobs, centers: 5}", "hidden_size=[4,3]", "costs={1: 5}", "epochs=25")
    tab.train()
    classifier = Classifier.load(Path(tab.ask("save")["saved"]["folder"], "model.safetensors"))
    (left, bottom), (right, top) = tab.setup["bounds"]

    def predicted(across, up):
        columns = {"x1": left + (right - left) * across, "x2": bottom + (top - bottom) * up}
        return classifier.log_probabilities(classifier.encoder.encode(columns))

    picture = tab.frame["images"]
    across, down = (each.ravel() / (frames.SIDE - 1) for each in np.mgrid[: frames.SIDE, : frames.SIDE][::-1])
    assert (pixels(picture["predictions"]) == classifier.decide(predicted(across, 1 - down))).mean() > 0.999
    on_borders = predicted(*np.concatenate(picture["boundaries"]).reshape(-1, 2).T) + np.log(classifier.costs)
    second, first = np.sort(on_borders)[:, -2:].T
    assert np.median(first - second) < 0.01
    assert [np.shape(matrix) for matrix in picture["weights"]] == [(2, 4), (4, 3), (3, 5)]
    assert len(pixels(picture["heatMaps"])) == (2 + 4 + 3 + 5) * 41**2

    unit = tab.ask("inspect", unit=[1, 2])["frame"]["images"]["unit"]
    layer = classifier.parts[0].shape.unpack(classifier.parts[0].weights)
    points = np.stack([left + (right - left) * across, top - (top - bottom) * down], axis=1)
    outputs = np.tanh(points @ layer["weight0"][0, :, 2] + layer["bias0"][0, 2])
    assert np.allclose(pixels(unit["image"]), 128 + 127 * outputs / np.abs(outputs).max(), atol=0.6)


def test_stepping_and_going_back(open_tab):
    tab = open_tab("moons", "seed=3")
    run = tab.session.run
    assert np.array_equal(run.progress().weights, initial_state(make_job([run.experiment], run.encoded)).snapshots[0])
    seen = [tab.frame["images"]]
    for epoch in (1, 2, 3):
        tab.ask("step")
        run.wait()
        assert tab.ask("poll")["frame"]["epoch"] == epoch
        seen.append(tab.frame["images"])
    assert seen[1] != seen[2]
    assert [tab.ask("seek", epoch=epoch)["frame"]["images"] for epoch in range(4)] == seen
    assert tab.ask("reset")["frame"]["latest"] == 0
    assert tab.frame["images"] == seen[0]


def test_a_long_run_keeps_few_weights_but_its_best(open_tab, monkeypatch):
    monkeypatch.setattr(live_run, "MOST_SNAPSHOTS", 5)
    tab = open_tab("moons", "epochs=28", "lr=2")
    best = tab.train()["best"]
    kept = {tab.ask("seek", epoch=epoch)["frame"]["epoch"] for epoch in range(29)}
    assert {0, best, 28} <= kept
    assert len(kept) <= 7


def test_a_run_that_diverges_says_so_and_its_finding_mends_it(open_tab):
    tab = open_tab("moons", "activation=relu", "lr=1e30", "epochs=20")
    assert tab.train()["ending"] == "diverged"
    assert tab.codes == ["diverged"]
    assert tab.ask("seek", epoch=0)["frame"]["images"]
    tab.apply()
    assert tab.train()["ending"] == "finished"


@pytest.mark.parametrize(
    ("key", "value", "words"),
    [
        ("hidden_size", "129", "limit of 128"),
        ("hidden_size", str([4] * 9), "limit of 8"),
        ("hidden_size", str([128] * 3), "limit of 20,000"),
        ("dataset.n_samples", "1e7", "limit of 100,000"),
        ("epochs", "1e6", "limit of 100,000"),
        ("lr", "fast", "lr: should be a valid number"),
        ("dropout", "1", "less than 1"),
        ("dataset.path", "pets.csv", "no such setting"),
        ("dataset", "pets.csv", "should be 'moons'"),
        ("name", "elsewhere", "no such setting"),
        ("engine", "backprop", "no such setting"),
    ],
)
def test_a_refused_setting_gets_a_message_and_changes_nothing(open_tab, key, value, words):
    tab = open_tab()
    before = (tab.setup, tab.train(2))
    assert words in tab.set(key, value)["message"]
    assert (tab.setup, tab.frame) == before


def test_the_page_cannot_name_a_file(open_tab):
    write_table("pets.csv", pets())
    Path("own.yaml").write_text("dataset: xor")
    tab = open_tab()
    for key, name in [("dataset", "pets.csv"), ("dataset", "table"), ("lab", "own.yaml")]:
        assert tab.set(key, name)["message"]
    assert tab.ask("save", out="here")["message"]
    assert tab.setup["settings"]["dataset"] == "moons"


def test_a_config_past_the_limits_opens_with_a_message(open_tab):
    tab = open_tab("moons", "hidden_size=500")
    assert "limit of 128" in tab.message
    assert tab.setup["hidden"] == [16]


def test_every_choice_of_the_schema_is_offered_and_draws(open_tab):
    tab = open_tab("moons", "bias_init=-3")
    for control in reversed(tab.setup["controls"]):  # the most points come last, as they rule out the smallest batch
        if control["key"] in ("init", "optimizer"):
            assert control["choices"] == json_schema()["properties"][control["key"]]["enum"]
        for value in control["choices"] or (control["steps"][0], control["steps"][-1]):
            assert "message" not in tab.set(control["key"], value), value
            assert tab.control(control["key"]) == value
    assert tab.setup["others"]["bias_init"] == "-3"
    assert "bias_init" not in tab.set("bias_init", None)["setup"]["others"]
    for name in tab.setup["sources"]:
        assert tab.set("dataset", name)["setup"]["settings"]["dataset"] == name


def test_a_wider_built_in_keeps_its_columns_and_its_controls(open_tab):
    tab = open_tab("blobs")
    tab.ask("change", settings={"x": "x3", "y": "x1"})
    tab.set("dataset.n_samples", "120")
    assert (tab.control("dataset.noise"), tab.control("dataset.n_samples")) == ("1", "120")
    assert tab.setup["splitSizes"] == [66, 18, 36]
    assert tab.setup["columns"] == ["x3", "x1"]


def test_the_formulas_follow_the_controls(open_tab):
    tab = open_tab("moons", "hidden_size=[]", "momentum=0", "weight_decay=0.01")
    assert tab.setup["formulas"]["Network"] == "p = σ(W₁x + b₁)"
    assert tab.setup["formulas"]["Loss"].endswith("g = ∂L/∂θ + 0.01 θ")
    assert tab.setup["formulas"]["Update"] == "θ ← θ − 0.2 g"
    tab.set("hidden_size", "3")
    tab.set("optimizer", "adamw")
    tab.set("dataset", "iris")
    assert tab.setup["formulas"]["Network"] == "h₁ = tanh(W₁x + b₁),  p = softmax(W₂h₁ + b₂)"
    assert tab.setup["formulas"]["Update"].endswith("θ ← θ − 0.01 (m̂/√v̂ + 0.01 θ)")


@pytest.mark.parametrize("title", LABS)
def test_each_lab_is_one_of_the_documented_commands(open_tab, title):
    text = (ROOT / "docs/labs.md").read_text(encoding="utf-8")
    documented = []
    for source, options in re.findall(r"^mlpcls (?:train|sweep) (\S+)(.*)", text, re.MULTILINE):
        sets = re.findall(r"--set (\S+)", options) + re.findall(r"--vary ([^,]+)", options)  # a sweep's first variant
        documented.append([source, *(each for each in sets if each != "engine=autograd")])
    assert LABS[title].command.split() in documented
    assert "message" not in open_tab().set("lab", title)
