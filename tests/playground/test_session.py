import shutil
from pathlib import Path

import numpy as np
import pytest
from matplotlib.collections import PathCollection
from playing import Tab, pixels
from scipy.special import expit
from sklearn.metrics import accuracy_score, log_loss
from support import column, make_config, pets, read_csv, summary, train, weights, write_table

from mlpcls.config.schema import json_schema
from mlpcls.data.builtin import load_builtin
from mlpcls.data.splits import TEST
from mlpcls.ensemble.members import initial_state, make_job
from mlpcls.playground import frames, live_run, saving, session, settings
from mlpcls.playground.labs import LABS
from mlpcls.prediction.model_file import load_classifier
from mlpcls.report.plots import figures
from mlpcls.report.plots.colours import class_colours
from mlpcls.report.plots.figure_data import FigureData


@pytest.fixture
def open_tab(monkeypatch):
    # The browser's test has the figures.
    monkeypatch.setattr(saving.render, "draw_run", lambda *args: None)
    return Tab


def save_and_repeat(tab):
    """The saved folder, once its weights equal the page's and those of a second training."""
    folder = Path(tab.ask("save")["saved"]["folder"])
    on_show = tab.weights
    assert tab.frame["epoch"] == summary(folder)["best_epoch"] > 0
    classifier = load_classifier(folder / "model.safetensors")
    np.testing.assert_equal(classifier.ensembles[0].members[0], on_show)
    handed_in = Path(shutil.move(folder, "handed in"))
    assert np.array_equal(weights(train(handed_in / "config.yaml")), weights(handed_in))
    return handed_in


@pytest.mark.parametrize(
    ("assignments", "n_saved"),
    [
        (["dropout=0.2", "batch_size=200"], 7),
        (["schedule=cosine", "optimizer=adamw", "lr=0.05"], 20),
    ],
)
def test_a_saved_run_has_the_weights_that_the_page_showed(open_tab, assignments, n_saved):
    tab = open_tab("moons", "epochs=20", *assignments)
    assert "before you save" in tab.ask("save")["message"]
    tab.train(7)
    folder = save_and_repeat(tab)
    losses = [float(row["dev_loss"]) for row in read_csv(folder / "history.csv")]
    assert len(losses) == n_saved
    assert tab.frame["curves"]["dev"][1:] == pytest.approx(losses, rel=1e-4)
    assert tab.saved["testAccuracy"] == summary(folder)["test"]["accuracy"]


def test_drawing_keeps_each_points_split_and_saves_the_points(open_tab):
    assignments = ["dataset.split=[60,20,20]", "dataset.n_samples=100"]
    tab = open_tab("moons", *assignments)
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
    moons = load_builtin(make_config("moons", *assignments).dataset)
    assert np.array_equal(column(points, "x1")[is_test], moons.columns["x1"][moons.splits == TEST])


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
    columns |= {
        "id": list(range(1, 121)),
        "row": ["" if i % 9 == 0 else 3 * b for i, b in enumerate(columns["b"])],
    }
    tab = open_tab(write_table("pets.csv", columns), target="y")
    assert tab.setup["offered"] == ["a", "b", "row"]
    tab.ask("change", settings={"x": "a", "y": "colour"})
    assert "two different columns" in tab.message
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
    tab = open_tab(
        "moons",
        "dataset={name: blobs, centers: 5}",
        "hidden_size=[4,3]",
        "costs={1: 5}",
        "epochs=25",
    )
    tab.train()
    classifier = load_classifier(Path(tab.ask("save")["saved"]["folder"], "model.safetensors"))
    (left, bottom), (right, top) = tab.setup["bounds"]

    def predicted(across, up):
        columns = {"x1": left + (right - left) * across, "x2": bottom + (top - bottom) * up}
        return classifier.log_probabilities(classifier.encoder.encode(columns))

    picture = tab.frame["images"]
    rows, columns = np.mgrid[: frames.SIDE, : frames.SIDE]
    across = columns.ravel() / (frames.SIDE - 1)
    down = rows.ravel() / (frames.SIDE - 1)
    expected = classifier.decide(predicted(across, 1 - down))
    assert (pixels(picture["predictions"]) == expected).mean() > 0.999

    border_positions = np.concatenate(picture["boundaries"]).reshape(-1, 2)
    on_borders = predicted(*border_positions.T) + np.log(classifier.costs)
    second, first = np.sort(on_borders)[:, -2:].T
    assert np.median(first - second) < 0.01
    assert [np.shape(matrix) for matrix in picture["weights"]] == [(2, 4), (4, 3), (3, 5)]
    assert len(pixels(picture["heatMaps"])) == (2 + 4 + 3 + 5) * 41**2

    unit = tab.ask("inspect", unit=[1, 2])["frame"]["images"]["unit"]
    layer = classifier.ensembles[0].members[0]
    points = np.stack([left + (right - left) * across, top - (top - bottom) * down], axis=1)
    outputs = np.tanh(points @ layer["linears.0.weight"][2] + layer["linears.0.bias"][2])
    assert np.allclose(pixels(unit["image"]), 128 + 127 * outputs / np.abs(outputs).max(), atol=0.6)


def test_stepping_and_going_back(open_tab):
    tab = open_tab("moons", "seed=3")
    run = tab.session.run
    np.testing.assert_equal(
        tab.weights, initial_state(make_job([run.experiment], run.encoded)).snapshots[0]
    )
    seen = [tab.frame["images"]]
    for epoch in (1, 2, 3):
        assert tab.ask("step")["frame"]["epoch"] == epoch
        seen.append(tab.frame["images"])
    assert seen[1] != seen[2]
    assert [tab.ask("seek", epoch=epoch)["frame"]["images"] for epoch in range(4)] == seen
    assert tab.ask("reset")["frame"]["epochsTrained"] == 0
    assert tab.frame["images"] == seen[0]


def test_a_long_run_keeps_few_weights_but_its_best(open_tab, monkeypatch):
    monkeypatch.setattr(live_run, "snapshot_epochs", lambda *args: {1, 5, 11, 18, 28})
    tab = open_tab("moons", "epochs=28", "lr=2")
    best = tab.train()["best"]
    kept = sorted({0, 1, 5, 11, 18, 28, best})

    def slide(step):
        return tab.ask("seek", epoch=tab.frame["epoch"] + step)["frame"]["epoch"]

    assert [slide(-1) for _ in kept[1:]] == kept[-2::-1]
    assert [slide(+1) for _ in kept[1:]] == kept[1:]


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
    # The most points come last, as they rule out the smallest batch.
    for control in reversed(tab.setup["controls"]):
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


def test_muons_formula_gives_its_first_step(open_tab):
    tab = open_tab("moons", "optimizer=muon", "lr=0.04", "weight_decay=0.5", "hidden_size=8")
    assert tab.setup["formulas"]["Loss"].endswith("g = ∂L/∂θ")
    assert tab.setup["formulas"]["Update"].endswith(
        "W ← W − 0.04 (orth(0.9 m + 0.1 g) + 0.5 W),  the rest: θ ← θ − (0.04/4) (m̂/√v̂ + 0.5 θ)"
    )
    before = tab.weights
    tab.train(1)
    after = tab.weights
    weight = "linears.0.weight"
    orthogonalized = (before[weight] - after[weight]) / 0.04 - 0.5 * before[weight]
    assert np.linalg.svdvals(orthogonalized) == pytest.approx([np.sqrt(8 / 2)] * 2, rel=0.35)
    # Adam's first step is the gradient's sign.
    for name in ("linears.0.bias", "linears.1.weight", "linears.1.bias"):
        direction = (before[name] - after[name]) / 0.01 - 0.5 * before[name]
        assert np.abs(direction) == pytest.approx(1, abs=1e-3)


def test_the_settings_alone_restore_a_tab_whatever_the_command_was(open_tab):
    tab = open_tab("spirals", "dropout=0.1", "costs={1: 2}")
    assert "module_keys" not in tab.setup["settings"]
    tab.set("hidden_size", "[8,8,8]")
    tab.ask("draw", positions=[[0.1, 0.1]], label=1)
    other = open_tab("iris", "weight_decay=0.1")
    other.ask("open", settings=tab.setup["settings"])
    assert (other.setup, other.frame) == (tab.setup, tab.frame)
    for key in ("dataset.path", "dataset.test_path", "dataset.text_encoder", "name", "model"):
        other.ask("open", settings={"dataset": "moons", key: "x"})
        assert "no such setting" in other.message
    for drawing in ("[", '{"marks": [[0, 0, 99]]}', '{"marks": [[NaN, 0, 1]]}'):
        other.ask("open", settings={"dataset": "moons", "drawing.moons.x1.x2": drawing})
        assert other.message


def test_a_drawing_outlasts_noise_other_data_and_swapped_axes(open_tab):
    tab = open_tab()
    tab.ask("draw", positions=[[i / 50, 0.02] for i in range(40)], label=1)
    tab.ask("draw", positions=[[0.1, 0.02]], label=None)
    drawn = tab.session.setup.points.xy[1000:]
    assert 30 < len(drawn) < 40
    for noise in ("0", "0.1"):
        tab.set("dataset.noise", noise)
        assert np.array_equal(tab.session.setup.points.xy[1000:], drawn)
    assert tab.set("dataset", "xor")["setup"]["splitSizes"] == [640, 160, 200]
    tab.ask("change", settings={"dataset": "moons", "x": "x2", "y": "x1"})
    assert np.array_equal(tab.session.setup.points.xy[1000:], drawn[:, ::-1])
    tab.ask("draw", positions=[[0.02, 0.9]], label=0)
    assert tab.setup["positions"][-1] == pytest.approx([0.02, 0.9], abs=1e-3)


def test_undoing_a_stroke_brings_the_trained_run_back(open_tab):
    tab = open_tab("moons", "epochs=10")
    before = (tab.address, tab.train())
    for i in range(session.MAX_EARLIER_RUNS + 1):
        tab.ask("draw", positions=[[i / 10, 0.5]], label=0)
        tab.train(1)
    assert tab.ask("open", **before[0])["frame"] == before[1]


def test_undo_keeps_the_newest_runs_up_to_the_limit(open_tab):
    tab = open_tab("moons", f"epochs={session.MIN_EARLIER_EPOCHS}")
    addresses = []
    for seed in range(1, session.MAX_EARLIER_RUNS + 2):
        tab.train()
        addresses.append(tab.address)
        tab.set("seed", str(seed))
    undone = [tab.ask("open", **address)["frame"] for address in (addresses[0], addresses[1])]
    assert [frame["epochsTrained"] for frame in undone] == [0, session.MIN_EARLIER_EPOCHS]


def test_a_finished_run_goes_on_from_the_slider_and_past_its_end(open_tab):
    tab = open_tab("moons", "epochs=12", "dropout=0.1", "batch_size=200")
    tab.train()
    tab.ask("seek", epoch=5)
    assert [tab.ask(do)["frame"]["epoch"] for do in ("step", "advance")] == [6, 7]
    assert tab.set("epochs", "20")["frame"]["epoch"] == 12
    assert tab.train() == open_tab("moons", "epochs=20", "dropout=0.1", "batch_size=200").train()


def test_scores_and_findings_are_those_of_the_weights_on_the_page(open_tab):
    tab = open_tab("moons", "activation=identity", "epochs=40", "lr=2")
    encoded = tab.session.run.encoded
    tab.train()
    assert tab.frame["best"] < 40
    assert f"dev accuracy is {tab.frame['scores'][3]:.3f}" in tab.frame["findings"][0]["evidence"]
    for epoch in (0, 1, 40):
        scores = tab.ask("seek", epoch=epoch)["frame"]["scores"]
        w = tab.weights
        hidden = encoded.inputs @ w["linears.0.weight"].T + w["linears.0.bias"]
        positive = expit(hidden @ w["linears.1.weight"].T + w["linears.1.bias"])[:, 0]
        expected = []
        for rows in (encoded.rows["train"], encoded.rows["dev"]):
            labels = encoded.labels[rows]
            expected.append(log_loss(labels, positive[rows]))
            expected.append(round(accuracy_score(labels, positive[rows] > 0.5), 3))
        assert scores == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("lab", [None, "Overfitting"])
def test_a_run_gets_no_finding_that_it_can_outgrow(open_tab, lab):
    tab = open_tab()
    tab.set("lab", lab)
    assert tab.train(70)["epoch"] == 70
    assert not tab.codes


def test_a_run_in_many_frames_is_the_same_as_in_one(open_tab):
    assignments = ["epochs=12", "dropout=0.2", "batch_size=200", "schedule=cosine"]
    tab = open_tab("moons", *assignments)
    whole = open_tab("moons", *assignments)
    for epoch in range(1, 13):
        tab.session.run.advance(100, seconds=-1)
        assert tab.ask("inspect")["frame"]["epoch"] == epoch
    assert tab.frame == whole.train()


# For each task: the changes that it asks for, whether the boundary then fits, and the findings.
TASKS = [
    ("Logistic regression", {}, False, []),
    ("Logistic regression", {"hidden_size": "[3]"}, True, []),
    ("A linear boundary", {}, False, ["linear"]),
    ("Width and learning rate", {}, False, ["linear"]),
    ("Width and learning rate", {"lr": "1"}, True, []),
    ("Width and learning rate", {"lr": "1", "hidden_size": "[5]"}, False, ["linear"]),
    ("Large initial weights", {}, True, []),
    ("Large initial weights", {"init": "torch"}, False, ["linear"]),
    ("Zero initialisation", {}, False, ["symmetric"]),
    ("Vanishing gradients", {}, False, ["vanishing"]),
    ("Dead ReLUs", {}, False, ["dead"]),
    ("Overfitting", {}, False, ["overfit"]),
    ("Three classes", {"y": "x3"}, True, []),
    ("Exploding gradients", {}, False, ["diverged"]),
    ("Exploding gradients", {"lr": "0.003"}, False, ["undertrained"]),
    ("Exploding gradients", {"init": "he"}, True, []),
    ("Comparing optimizers", {}, False, ["undertrained"]),
    ("Comparing optimizers", {"optimizer": "rmsprop"}, True, []),
    ("Comparing optimizers", {"optimizer": "adam"}, True, []),
    ("Gradient clipping", {}, True, []),
    ("Batch normalisation", {}, True, []),
    (None, {"lr": "100"}, False, ["unstable"]),
]


@pytest.mark.parametrize(("lab", "changes", "fits", "codes"), TASKS, ids=str)
def test_each_task_holds_and_each_apply_helps(open_tab, monkeypatch, lab, changes, fits, codes):
    if lab not in ("Gradient clipping", "Batch normalisation"):  # which that engine lacks
        monkeypatch.setitem(settings.FIXED, "engine", "backprop")  # the same steps, in less time
    tab = open_tab()
    tab.ask("change", settings={"lab": lab} | changes)
    assert tab.setup["task"] == (lab and LABS[lab].task)
    *_, loss, accuracy = tab.train()["scores"]
    assert (loss is not None and loss < 0.1 and accuracy > 0.97, tab.codes) == (fits, codes)
    if codes:
        tab.apply()
        assert tab.train()["scores"][2] < 0.7 * (loss or np.inf)
        assert not tab.codes


@pytest.fixture
def quick_tab(open_tab, monkeypatch):
    monkeypatch.setitem(settings.FIXED, "engine", "backprop")  # the same steps, in less time
    return open_tab()


@pytest.mark.parametrize("dataset", ["spirals", "xor", "circles"])
def test_too_narrow_a_network_gets_a_finding_that_widens_it(quick_tab, dataset):
    quick_tab.ask("change", settings={"dataset": dataset, "hidden_size": "2"})
    assert quick_tab.train()["scores"][3] < 0.8
    assert quick_tab.codes == ["underfit"]
    quick_tab.apply()
    assert quick_tab.train()["scores"][3] > 0.9


def test_with_much_noise_apply_helps_and_ends_the_advice(quick_tab):
    quick_tab.set("dataset.noise", "3")
    *_, loss, accuracy = quick_tab.train()["scores"]
    quick_tab.apply()
    *_, new_loss, new_accuracy = quick_tab.train()["scores"]
    assert new_loss < loss and new_accuracy > accuracy
    assert not quick_tab.codes


@pytest.mark.parametrize("seed", ["0", "1", "2"])
def test_the_remedy_for_overfitting_leaves_the_boundary_bent(quick_tab, seed):
    quick_tab.ask("change", settings={"lab": "Overfitting", "seed": seed})
    quick_tab.train()
    assert quick_tab.codes == ["overfit"]
    quick_tab.apply()
    points = np.concatenate(quick_tab.train()["images"]["boundaries"]).reshape(-1, 2)
    spread_across_best_line = np.sqrt(np.linalg.eigvalsh(np.cov(points.T))[0])
    assert spread_across_best_line > 0.01  # of the plane's width


def test_a_task_goes_once_it_no_longer_applies(open_tab):
    assert {task[0] for task in TASKS} >= LABS.keys()
    tab = open_tab()
    tab.set("lab", "Dead ReLUs")
    assert tab.set("lr", "0.1")["setup"]["task"] == LABS["Dead ReLUs"].task
    assert not tab.set("activation", "tanh")["setup"]["task"]
    assert tab.set("activation", "relu")["setup"]["task"]
    assert not tab.set("dataset", "xor")["setup"]["task"]


@pytest.mark.parametrize(
    ("key", "value"),
    [("epochs", "10000"), ("dropout", "0.1"), ("batch_size", "8"), ("dataset.n_samples", "50")],
)
def test_a_task_goes_with_any_change_that_it_does_not_ask_for(open_tab, key, value):
    tab = open_tab()
    tab.set("lab", "A linear boundary")
    labs_value = tab.control(key)
    assert not tab.set(key, value)["setup"]["task"]
    assert tab.set(key, labs_value)["setup"]["task"]


def test_a_lab_has_only_its_own_points_and_the_drawing_waits(open_tab):
    tab = open_tab()
    labs_sizes = tab.set("lab", "Dead ReLUs")["setup"]["splitSizes"]
    tab.ask("draw", positions=[[0.1, 0.1]], label=0)
    assert not tab.setup["task"]
    assert sum(tab.setup["splitSizes"]) == sum(labs_sizes) + 1

    tab.set("lab", "Dead ReLUs")
    assert tab.setup["task"] and tab.setup["splitSizes"] == labs_sizes
    assert tab.setup["otherDrawings"] == [["x1", "x2"]]
    tab.set("lab", None)
    assert sum(tab.setup["splitSizes"]) == sum(labs_sizes) + 1
    assert not tab.setup["otherDrawings"]


def test_another_optimizer_says_what_else_it_has_changed(open_tab):
    tab = open_tab()
    assert "the learning rate from 0.2 to 0.01" in tab.set("optimizer", "adam")["note"]
    assert not tab.set("optimizer", "adamw")["note"]

    tab.set("lab", "Comparing optimizers")
    tab.set("lr", "0.03")
    for optimizer in ("rmsprop", "adam", "sgd"):
        tab.set("optimizer", optimizer)
        assert tab.control("lr") == "0.03"


def drawn_classes(tab):
    points = tab.session.setup.points
    return [points.classes[label] for label in points.labels[points.is_drawn]]


def test_drawn_points_keep_their_classes_when_the_table_gains_one(open_tab):
    columns = pets()
    tab = open_tab(write_table("pets.csv", columns), target="y")
    tab.ask("add class")
    for label in (1, 2):
        tab.ask("draw", positions=[[label / 4, 0.5]], label=label)
    assert drawn_classes(tab) == ["dog", "~2"]

    columns["y"][:20] = ["ant"] * 20
    later = open_tab(write_table("pets.csv", columns), target="y")
    later.ask("open", settings=tab.setup["settings"])
    later.ask("draw", positions=[[0.9, 0.5]], label=0)
    assert drawn_classes(later) == ["dog", "~2", "ant"]
    later.train(2)
    saved_rows = read_csv(save_and_repeat(later) / "points.csv")
    assert sum(row["y"] == "dog" for row in saved_rows) == columns["y"].count("dog") + 1


def test_a_drawing_that_names_no_classes_counts_the_datas(open_tab):
    tab = open_tab(write_table("pets.csv", pets()), target="y")
    drawing = '{"n_classes": 3, "marks": [[0, 0, 1], [1, 1, 2], [-1, -1, 0.5, 0.5]]}'
    tab.ask("open", settings={"drawing.table.a.b": drawing})
    assert drawn_classes(tab) == ["dog", "~2"]
    assert sum(tab.setup["splitSizes"]) < 120


def test_the_eraser_removes_only_the_points_that_it_met(open_tab):
    tab = open_tab("moons", "dataset.n_samples=100", "dataset.split=[0.6,0.2,0.2]")
    position = tab.setup["positions"][0]
    tab.ask("draw", positions=[position], label=0)
    tab.ask("draw", positions=[position], label=None)
    n_left = sum(tab.setup["splitSizes"])
    assert n_left < 100
    assert sum(tab.set("dataset.n_samples", "5000")["setup"]["splitSizes"]) == 5000
    tab.ask("change", settings={"dataset.n_samples": "100", "x": "x2", "y": "x1"})
    assert sum(tab.setup["splitSizes"]) == n_left


def test_a_table_is_read_once(open_tab):
    columns = pets() | {"c": pets(seed=1)["a"]}
    tab = open_tab(write_table("pets.csv", columns), target="y")
    write_table("pets.csv", {"renamed": [1, 2], "b": [3, 4], "y": ["x", "z"]})
    tab.ask("change", settings={"x": "c", "y": "a"})
    expected = np.column_stack([columns["c"], columns["a"]])
    assert np.array_equal(tab.session.setup.points.xy, expected)
    tab.train(3)
    save_and_repeat(tab)


@pytest.mark.parametrize("draws", [False, True])
def test_row_weights_are_saved_too(open_tab, draws):
    columns = pets() | {"weight": [1 + i % 7 for i in range(120)]}
    tab = open_tab(write_table("pets.csv", columns), "dataset.weight=weight", target="y")
    if draws:
        tab.ask("draw", positions=[[0.5, 0.5]], label=0)
    tab.train(3)
    Path("pets.csv").unlink()
    saved_rows = read_csv(save_and_repeat(tab) / "points.csv")
    assert {float(row["weight"]) for row in saved_rows} >= set(range(1, 8))


def test_a_drawing_on_other_columns_is_listed(open_tab):
    tab = open_tab(write_table("pets.csv", {"a.b": pets(seed=1)["a"]} | pets()), target="y")
    tab.ask("draw", positions=[[0.5, 0.5]], label=0)
    assert not tab.setup["otherDrawings"]
    assert tab.set("x", "b")["setup"]["otherDrawings"] == [["a", "a.b"]]


def test_digits_opens_on_columns_that_vary(open_tab):
    tab = open_tab("digits")
    assert "pixel_0_0" not in tab.setup["offered"]
    assert all(len(set(values)) > 10 for values in zip(*tab.setup["positions"], strict=True))


def test_a_small_class_that_lies_far_away_is_inside_the_plot(open_tab):
    columns = pets()
    columns["a"][:5] = [100, 101, 102, 103, 104]
    columns["y"][:5] = ["whale"] * 5
    columns["b"][9] = 1e6
    tab = open_tab(write_table("pets.csv", columns), "dataset.split=[0.8,0.2,0]", target="y")
    right, top = tab.setup["bounds"][1]
    assert right > 104 and top < 5
    assert tab.setup["nOutside"] == 1


def test_a_class_keeps_its_colour_while_others_are_empty(open_tab):
    tab = open_tab()
    tab.set("dataset", "blank")
    colours = tab.ask("add class")["setup"]["colours"]
    for label in (2, 1, 0):
        tab.ask("draw", positions=[[label / 4, label / 4]], label=label)
        assert tab.setup["colours"] == colours


def test_undo_brings_back_a_run_that_was_trained_on_or_reset(open_tab):
    tab = open_tab("moons", "epochs=5", "dropout=0.1")
    short_frame = tab.train()
    short_address = tab.address
    tab.set("epochs", "20")
    tab.train(7)
    long_address = tab.address
    assert tab.ask("open", **short_address)["frame"] == short_frame

    assert tab.ask("open", **long_address)["frame"]["epochsTrained"] == 12
    assert tab.ask("reset")["frame"]["epochsTrained"] == 0
    assert tab.ask("open", **long_address)["frame"]["epochsTrained"] == 12
    assert tab.train() == open_tab("moons", "epochs=20", "dropout=0.1").train()


@pytest.mark.parametrize("n_epochs", [9, 20])
def test_a_paused_run_goes_on_to_another_number_of_epochs(open_tab, n_epochs):
    assignments = ["dropout=0.1", "batch_size=200"]
    tab = open_tab("moons", "epochs=12", *assignments)
    tab.train(7)
    assert tab.set("epochs", str(n_epochs))["frame"]["epoch"] == 7
    assert tab.train() == open_tab("moons", f"epochs={n_epochs}", *assignments).train()


@pytest.mark.parametrize("norm", ["batch", "layer"])
def test_the_first_frame_has_the_normalisation(open_tab, norm):
    tab = open_tab("moons", f"norm={norm}", "activation=relu", "epochs=5")
    first_frame = tab.frame
    encoded = tab.session.run.encoded
    rows = encoded.rows["train"]
    w = tab.weights
    z = encoded.inputs[rows] @ w["linears.0.weight"].T + w["linears.0.bias"]
    if norm == "layer":  # a batch norm starts with a running mean of 0 and a variance of 1
        z = (z - z.mean(axis=1, keepdims=True)) / np.sqrt(z.var(axis=1, keepdims=True) + 1e-5)
    logits = np.maximum(z, 0) @ w["linears.1.weight"].T + w["linears.1.bias"]
    expected_loss = log_loss(encoded.labels[rows], expit(logits))
    assert first_frame["scores"][0] == pytest.approx(expected_loss, rel=1e-4)

    tab.train()
    assert tab.ask("seek", epoch=0)["frame"]["images"] == first_frame["images"]
    save_and_repeat(tab)


def test_advice_stays_within_the_limit_on_epochs():
    assert frames._applicable({"epochs": 100_000}) == {"epochs": "100000"}
    assert frames._applicable({"epochs": 300_000}) == {}


@pytest.mark.parametrize(
    "edit", [lambda: write_table("pets.csv", pets(seed=1)), Path("pets.csv").unlink]
)
def test_a_table_that_has_changed_is_saved_as_it_was_shown(open_tab, edit):
    tab = open_tab(write_table("pets.csv", pets()), target="y")
    tab.train(5)
    edit()
    folder = save_and_repeat(tab)
    assert tab.saved["tableDiffers"]
    saved_values = column(read_csv(folder / "points.csv"), "a")
    assert sorted(saved_values) == pytest.approx(sorted(pets()["a"]))


def test_an_outlier_flattens_neither_the_plane_nor_the_inputs(open_tab):
    a, b = np.random.default_rng(0).normal(size=(2, 120))
    a[:3] = 1e6
    tab = open_tab(write_table("far.csv", {"a": a, "b": b, "y": a > 0}), "epochs=50", target="y")
    assert tab.setup["nOutside"] and np.abs(tab.setup["bounds"]).max() < 5
    assert tab.train()["scores"][1] > 0.95


@pytest.mark.parametrize("draws", [False, True])
@pytest.mark.parametrize("scaling", ["standard", "robust"])
def test_a_saved_report_draws_rows_at_their_own_values(open_tab, scaling, draws):
    age, fee = np.random.default_rng(0).normal([40, 20], [10, 2], size=(400, 2)).T
    fee[:15] = 50  # so far off that scaling clips it
    columns = {"age": age, "fee": fee, "y": np.where(fee == 50, "premium", "basic")}
    tab = open_tab(write_table("fees.csv", columns), f"scaling={scaling}", target="y")
    if draws:
        tab.ask("draw", positions=[[0.5, 0.1]], label=0)
    tab.train(3)
    run = FigureData(Path(tab.ask("save")["saved"]["folder"]), None)
    for name in ("boundary", "data"):
        axes = figures.draw(run, name).axes[0]
        dots = [each.get_offsets() for each in axes.collections if type(each) is PathCollection]
        heights = np.concatenate(dots)[:, 1]
        assert heights[heights > 30].tolist() == pytest.approx([50] * 15, abs=0.05)
        assert axes.get_ylim()[1] > 50


def test_saving_one_class_says_why_it_cannot(open_tab):
    tab = open_tab()
    tab.set("dataset", "blank")
    tab.ask("draw", positions=[[0.2, 0.2]], label=0)
    assert "two classes" in tab.ask("save")["message"]


@pytest.mark.parametrize("source", ["breast_cancer", "blank"])
def test_a_class_has_the_colour_that_the_report_gives_it(open_tab, source):
    tab = open_tab()
    tab.set("dataset", source)
    tab.ask("add class")
    for each in (0, 1, 2):
        tab.ask("draw", positions=[[0.2, 0.1 + each / 4]], label=each)
    tab.train(2)
    saved = summary(Path(tab.ask("save")["saved"]["folder"]))["classes"]
    on_the_page = dict(zip(tab.setup["classes"], tab.setup["colours"], strict=True))
    in_the_report = (255 * class_colours(len(saved))).round().tolist()
    assert [on_the_page[name] for name in saved] == in_the_report
