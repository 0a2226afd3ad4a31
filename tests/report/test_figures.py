"""Figures are checked by their artists, against the run's files and other libraries."""

import io
from pathlib import Path

import numpy as np
import pytest
import torch
from matplotlib.figure import Figure
from PIL import Image, ImageSequence
from safetensors.numpy import load_file
from sklearn import datasets
from sklearn.metrics import precision_recall_curve, roc_curve
from support import cli, column, pets, read_csv, sets, summary, train, train_table, write_table
from torch import nn

import mlpcls
from mlpcls import metrics
from mlpcls.data.splits import TEST
from mlpcls.explain.partial_dependence import PartialDependence
from mlpcls.report.plots import animation, classification, comparison, figures, inspection
from mlpcls.report.plots.colours import class_colours
from mlpcls.report.plots.figure_data import FigureData, ScoredRows
from mlpcls.report.plots.grid import FeatureGrid
from mlpcls.report.plots.panel import usual_range
from mlpcls.report.plots.style import styled


def by_gid(axes, gid):
    return next(artist for artist in axes.get_children() if artist.get_gid() == gid)


def colours_behind(axes, points, n_classes):
    """The class whose hue the background has at each point."""
    picture = np.asarray(axes.images[0].get_array())
    left, right, bottom, top = axes.images[0].get_extent()
    i = ((points[:, 1] - bottom) / (top - bottom) * (picture.shape[0] - 1)).round().astype(int)
    j = ((points[:, 0] - left) / (right - left) * (picture.shape[1] - 1)).round().astype(int)
    hues = 1 - class_colours(n_classes)
    return ((255.0 - picture[i, j]) @ (hues.T / np.linalg.norm(hues, axis=1))).argmax(axis=1)


def test_the_boundary_line_is_where_the_costs_tie_and_mistakes_are_ringed():
    run = train("moons-lab", "epochs=200", "costs={1: 2}")
    axes = mlpcls.load(run).plot("boundary").axes[0]
    line = torch.tensor(by_gid(axes, "boundary").get_paths()[0].vertices).float()
    assert (FigureData(run).classifier.module(line) + np.log(2)).abs().max() < 0.01
    rows = read_csv(run / "rows.csv")
    assert (
        len(by_gid(axes, "mistakes").get_xdata())
        == sum(row["label"] != row["prediction"] for row in rows)
        > 50
    )
    for split in ("train", "dev", "test"):
        labels = [int(row["label"]) for row in rows if row["split"] == split]
        np.testing.assert_allclose(
            by_gid(axes, split).get_facecolors()[:, :3], class_colours(2)[labels]
        )


@pytest.mark.parametrize(
    ("n_classes", "costs"), [(2, "{0: 5}"), (3, "{2: 3}"), (4, "balanced"), (7, "null")]
)
def test_above_two_columns_rows_lie_in_the_colour_of_their_prediction(n_classes, costs):
    x, y = datasets.make_classification(
        400, 8, n_informative=6, n_classes=n_classes, flip_y=0.1, random_state=0
    )
    x[0] *= 1e4
    run = train_table(
        write_table("t.csv", {f"x{j}": x[:, j] for j in range(8)} | {"y": y}), f"costs={costs}"
    )
    axes = mlpcls.load(run).plot("boundary").axes[0]
    assert "boundary" not in axes.get_title("left")
    for split in ("dev", "test"):
        predictions = [
            int(row["prediction"]) for row in read_csv(run / "rows.csv") if row["split"] == split
        ]
        points = by_gid(axes, split).get_offsets()
        assert len(points) == len(predictions) and len(set(predictions)) > 1
        assert (colours_behind(axes, points, n_classes) == predictions).mean() >= 0.95


def test_the_range_follows_the_data_in_its_own_units_but_not_an_outlier():
    table = pets()
    mass = 5_000 + 100 * np.array(table["a"])
    run = train_table(
        write_table("t.csv", {"mass": [99_999, *mass[1:]], "b": table["b"], "y": table["y"]})
    )
    figure = mlpcls.load(run).plot("boundary")
    low, high = figure.axes[0].get_xlim()
    assert figure.axes[0].get_xlabel() == "mass"
    assert 4_600 < low < mass.min() and mass.max() < high < 5_400
    assert "Not shown: 1 row " in figure.caption


@pytest.mark.parametrize(("scaling", "far_fee"), [("standard", 50), ("robust", 1e6)])
def test_a_clipped_value_is_drawn_where_it_lies_or_not_at_all(scaling, far_fee):
    table = pets(200)
    fees = 20 + np.array(table["a"])
    fees[:20] = far_fee
    labels = ["far"] * 20 + table["y"][20:]
    path = write_table("t.csv", {"fee": fees, "b": table["b"], "y": labels})
    run = FigureData(train_table(path, "epochs=1", "dataset.repeats=apart", f"scaling={scaling}"))
    inputs = run.plot_inputs.inputs
    unscaled = run.encoder.numbers[0].unscale(inputs[:, 0])
    assert unscaled.max() < 0.8 * far_fee

    def drawn_fees(unclipped):
        grid = FeatureGrid(run.encoder, inputs, run.plot_inputs.labels, 10, unclipped)
        return np.sort(grid.x.values[grid.x.in_range])

    stored = run.plot_inputs.unclipped
    assert run.explanation.partial_dependence["fee"].numbers[-1] == far_fee
    assert run.grid.x.values.max() == far_fee
    np.testing.assert_allclose(drawn_fees(stored), np.sort(fees), atol=0.01)
    np.testing.assert_allclose(drawn_fees({}), np.sort(fees[20:]), atol=0.01)


def test_a_column_that_is_nearly_always_zero_keeps_its_other_values_in_range():
    assert usual_range(np.array([0] * 200 + list(range(10, 20)) + [10**6])) == (0, 19)
    assert usual_range(np.array([0, 0, 1, 1])) == (0, 1)


def test_two_columns_are_the_most_important_with_the_others_averaged_out():
    rng = np.random.default_rng(0)
    noise, weak, age = rng.normal(size=(3, 300))
    plan = rng.choice(["basic", "gold"], 300)
    y = 2 * age + 3 * (plan == "gold") + 0.5 * weak > 2.5
    table = {"noise": noise, "weak": weak, "plan": plan, "age": 40 + 10 * age, "y": y}
    run = FigureData(train_table(write_table("t.csv", table), "epochs=30"))
    axes = figures.draw(run, "two_columns").axes[0]
    assert (axes.get_ylabel(), axes.get_xlabel()) == ("age", "plan")
    cells = axes.images[0].get_array()
    inputs = run.plot_inputs.inputs.copy()
    for (i, j), cell in np.ndenumerate(cells):
        age = float(axes.get_yticklabels()[i].get_text())
        inputs[:, run.encoder.indices("age")[0]] = run.encoder.numbers[2].scale(np.array(age))
        inputs[:, run.encoder.indices("plan")[0]] = j
        mean = np.exp(run.classifier.log_probabilities(inputs)).mean(axis=0)
        assert cell == pytest.approx(mean[run.rarer_class], abs=0.05)
    assert np.ptp(cells) > 0.7


def test_curves_and_confusion_say_what_the_run_says_and_no_legend_covers_a_plot():
    run = train("iris")
    result = summary(run)
    axes = mlpcls.load(run).plot("loss").axes[0]
    np.testing.assert_allclose(
        axes.lines[1].get_ydata(), column(read_csv(run / "history.csv"), "dev_loss")
    )
    assert axes.lines[2].get_xdata()[0] == result["best_epoch"]
    axes = mlpcls.load(run).plot("confusion").axes[0]
    assert [label.get_text() for label in axes.get_yticklabels()] == [
        "setosa",
        "versicolor",
        "virginica",
    ]
    assert {text.get_position(): int(text.get_text()) for text in axes.texts} == {
        (j, i): n for i, row in enumerate(result["test"]["confusion"]) for j, n in enumerate(row)
    }
    for name in ("loss", "accuracy", "gradients", "roc", "precision_recall", "boundary"):
        figure = mlpcls.load(run).plot(name)
        figure.draw_without_rendering()
        axes = figure.axes[0]
        legend = axes.get_legend().get_window_extent()
        assert not legend.overlaps(axes.bbox) and figure.bbox.contains(legend.x1, legend.y1)
        assert ("log scale" in axes.get_ylabel()) == (axes.get_yscale() == "log")


def test_a_rare_class_has_its_own_calibration_and_curves():
    """The model gives 40 rows 0.77, and 16 are rare. Bins of equal size would hide them."""
    chances = np.append(np.full(40, 0.77), np.random.default_rng(0).uniform(0.001, 0.009, 1_960))
    is_rare = np.isin(np.arange(2_000), [*range(16), *range(100, 110)])
    log_probabilities = np.log(np.stack([chances, 1 - chances], axis=1))
    scored = ScoredRows(
        "test",
        np.zeros((2_000, 2)),
        1 - is_rare,
        log_probabilities,
        metrics.decide(log_probabilities, None),
    )
    run = FigureData(train("moons", "epochs=1"))
    run.scored = scored
    run.rarer_class = 0

    def drawn(name, gid):
        return by_gid(figures.draw(run, name).axes[0], gid).get_xydata()

    np.testing.assert_allclose(
        drawn("calibration", "calibration"), [[0.005, 10 / 1_960], [0.77, 0.4]], atol=2e-4
    )
    precision, recall, _ = precision_recall_curve(is_rare, chances)
    np.testing.assert_allclose(drawn("precision_recall", "curve").T, [recall, precision])
    np.testing.assert_allclose(drawn("precision_recall", "in use"), [[16 / 26, 0.4]])
    np.testing.assert_allclose(drawn("roc", "curve").T, roc_curve(is_rare, chances)[:2])


def test_a_diverged_run_keeps_its_curves_and_flattens_no_other():
    settings = sets("lr=30", "activation=identity", "hidden_size=[16,16,16,16]", "epochs=50")
    cli("train", "moons", *settings, "--out", "run", status=1)
    data = FigureData(Path("run"))
    axes = mlpcls.load(Path("run")).plot("loss").axes[0]
    assert axes.get_ylabel() == "loss (log scale)" and axes.get_ylim()[1] > 1e6
    assert any(text.get_text().startswith("diverged") for text in axes.get_legend().get_texts())
    curves = data.plot_inputs.history.to_array()[:, :4]
    histories = {
        "_fine": metrics.History.from_array(np.full((9, 4), 0.5)),
        "blown": metrics.History.from_array(np.append(curves, [[np.inf, np.nan] * 2], 0)),
    }
    figure = comparison.curves(histories)
    assert figure.to_bytes() and 0.5 < figure.axes[0].get_ylim()[1] <= 100
    assert [text.get_text() for text in figure.axes[1].get_legend().get_texts()] == list(histories)


def test_units_have_frames_numbers_and_outgoing_weights_and_the_last_epoch_is_the_last():
    run = train(
        "moons", "hidden_size=3", "epochs=150", "dataset.n_samples=60", "dataset.split=[20,20,20]"
    )
    axes = mlpcls.load(run).plot("units").axes[0]
    outgoing = load_file(run / "model.safetensors")["linears.1.weight"].flatten().tolist()
    expected = {f"unit {i + 1}\n{weight:+.2g}" for i, weight in enumerate(outgoing)}
    assert {text.get_text() for text in axes.texts} == expected
    assert len(by_gid(axes, "frames").get_paths()) == 3
    panels = mlpcls.load(run).plot("last_epoch").axes
    assert by_gid(panels[1], "train").get_zorder() > by_gid(panels[1], "test").get_zorder()
    titles = [axes.get_title("left") for axes in panels]
    result = summary(run)
    assert titles[0] == (
        f"Best epoch, {result['best_epoch']}\ntrain accuracy {result['train']['accuracy']:.3f}, "
        f"dev accuracy {result['dev']['accuracy']:.3f}"
    )
    last_dev_accuracy = column(read_csv(run / "history.csv"), "dev_accuracy")[-1]
    assert titles[1].startswith("Last epoch, 150\n")
    assert titles[1].endswith(f"dev accuracy {last_dev_accuracy:.3f}")


def test_each_unit_has_the_rows_where_the_boundary_has_them():
    run = train(
        "moons", "hidden_size=2", "epochs=1", "dataset.n_samples=60", "dataset.split=[60,0,0]"
    )
    boundary = mlpcls.load(run).plot("boundary").axes[0]
    corner, size = np.reshape(boundary.viewLim.bounds, (2, 2))
    fractions = (by_gid(boundary, "train").get_offsets() - corner) / size
    labels = FigureData(run).plot_inputs.labels

    axes = mlpcls.load(run).plot("units").axes[0]
    assert len(axes.lines) == 2
    for label, line in enumerate(axes.lines):
        on_each_image = np.split(line.get_xydata(), 2)
        for image, points in zip(axes.images, on_each_image, strict=True):
            left, _, bottom, _ = image.get_extent()
            np.testing.assert_allclose(points - (left, bottom), fractions[labels == label])


def test_activations_are_the_histograms_of_a_users_own_layers():
    def net(n_inputs, n_outputs):
        hidden = [nn.Linear(n_inputs, 8), nn.Tanh(), nn.Linear(8, 5), nn.ReLU()]
        return nn.Sequential(*hidden, nn.Linear(5, n_outputs))

    run = mlpcls.train("iris", model=net, epochs=30, plots=False, quiet=True)
    data = FigureData(run.folder, net)
    rows = data.plot_inputs
    (module,) = data.classifier.ensembles[0].modules()
    layers = next(each for each in module.modules() if isinstance(each, nn.Sequential))
    inputs = torch.tensor(rows.inputs[rows.splits != TEST])

    _, trained = run.plot("activations").axes[0].collections
    assert len(trained.get_paths()) == 2
    for position, outline in enumerate(trained.get_paths(), start=1):
        x, y = outline.vertices[:-1].T  # the last vertex closes the outline
        edges = y[::2]
        values = layers[: 2 * position](inputs).detach().double().numpy()
        counts, _ = np.histogram(values.clip(edges[0], edges[-1]), edges)
        lengths = x[1:-1:2] - position
        np.testing.assert_allclose((lengths / lengths.max()) ** 2, counts / counts.max(), atol=0.01)


def test_batch_norm_normalises_the_activations_at_the_start_as_it_does_in_training():
    run = FigureData(train("moons-deep", "norm=batch", "activation=sigmoid", "epochs=1"))
    at_start = run.hidden_layers(run.plot_inputs.inputs, run.plot_inputs.snapshots[0])
    assert len(at_start) == 6
    for layer in at_start:
        before_sigmoid = np.log(layer.activations / (1 - layer.activations))
        np.testing.assert_allclose(before_sigmoid.std(axis=0), 1, atol=0.05)


def test_dead_units_show_at_zero_and_a_linear_model_has_no_activations():
    dead = train("moons", "activation=relu", "bias_init=-30", "epochs=1")
    for histograms in mlpcls.load(dead).plot("activations").axes[0].collections:
        x, y = histograms.get_paths()[0].vertices.T
        assert y[x != 1].min() <= 0 <= y[x != 1].max() < 0.05
    assert "activations" not in mlpcls.load(train("moons-linear", "epochs=1")).figures


def test_a_schedule_is_drawn_and_a_run_without_dev_rows_draws_its_test_curve():
    run = train("moons", "epochs=20", "schedule=cosine", "dataset.split=[800,0,200]")
    rates = mlpcls.load(run).plot("learning_rate").axes[0].lines[0].get_ydata()
    np.testing.assert_allclose(rates, 0.1 * (1 + np.cos(np.pi * np.arange(20) / 20)), atol=1e-6)
    test_curve = mlpcls.load(run).plot("accuracy").axes[0].lines[1]
    assert test_curve.get_label() == "test"
    assert test_curve.get_ydata()[-1] == pytest.approx(summary(run)["test"]["accuracy"])
    assert "learning_rate" not in mlpcls.load(train("moons", "epochs=2")).figures


def test_the_animation_moves_a_cursor_along_the_loss_curves():
    run = FigureData(train("moons", "epochs=5"))
    with styled([]) as names:
        gif = Image.open(io.BytesIO(animation.boundary_gif(run, names)))
    cursors = []
    for frame in ImageSequence.Iterator(gif):
        right_part = np.array(frame.convert("L"))[:, 3 * gif.width // 5 :]
        is_line = (right_part < 100).mean(axis=0) > 0.6
        cursors.append(np.flatnonzero(is_line).max(initial=0))
    assert len(cursors) == 6  # the initial weights, then each epoch
    assert np.diff(cursors[2:]).min() > 50


def test_small_calibration_bins_are_merged_and_lose_no_row():
    probabilities = np.repeat([0.01, 0.15, 0.5, 0.85, 0.99], [3, 40, 5, 4, 6])
    bins = classification._calibration_bins(probabilities)
    assert [sorted(rows) for rows in bins] == [list(range(43)), list(range(43, 58))]
    assert len(classification._calibration_bins(np.array([0.1, 0.9]))) == 1


def test_a_column_of_dates_has_dates_on_its_axis():
    days = np.datetime64("2018-01-01") + 15 * np.arange(120)
    table = {"a": pets()["a"], "day": days.astype(str), "y": pets()["y"]}
    figure = mlpcls.load(train_table(write_table("t.csv", table), "epochs=1")).plot("data")
    axes = figure.axes[0]
    ticks = dict(zip(axes.get_yticks(), axes.get_yticklabels(), strict=True))
    assert axes.get_ylabel() == "day"
    assert ticks[np.datetime64("2020-01-01").astype(int)].get_text() == "2020"


def test_images_show_their_mistakes_and_weights_with_blank_pixels_in_place():
    digits = datasets.load_digits()
    table = {"y": digits.target[:300]} | {f"c{j}": digits.data[:300, j] for j in range(64)}
    run = train_table(
        write_table("t.csv", table), "preset=textbook", "folds=1", "epochs=5", "scaling=standard"
    )
    data = FigureData(run)
    wrong = [
        row
        for row in read_csv(run / "rows.csv")
        if row["split"] == "test" and row["label"] != row["prediction"]
    ]
    worst = min(wrong, key=lambda row: float(row[f"p_{row['label']}"]))
    first = figures.draw(data, "mistakes").axes[0]
    np.testing.assert_allclose(
        first.images[0].get_array()[::-1], digits.images[int(worst["row"]) - 1], atol=1e-3
    )
    assert (
        first.texts[0].get_text().startswith(f"true {worst['label']}\npred. {worst['prediction']}")
    )
    axes = figures.draw(data, "weights").axes[0]
    unit = int(axes.texts[0].get_text().split()[1]) - 1
    image = axes.images[0].get_array()[::-1].ravel()
    incoming = load_file(run / "model.safetensors")["linears.0.weight"][0, unit]
    np.testing.assert_array_equal(image, incoming)


def test_a_series_of_64_measurements_is_no_image():
    series = np.random.default_rng(0).normal(size=(100, 64)).cumsum(axis=1)
    table = {f"t{j}": series[:, j] for j in range(64)} | {"y": series[:, -1] > 0}
    assert (
        "weights" not in mlpcls.load(train_table(write_table("t.csv", table), "epochs=1")).figures
    )


@pytest.mark.filterwarnings("error")
def test_dates_of_any_span_get_ticks():
    axis = Figure().add_subplot().xaxis
    half = np.full((2, 1), 0.5)
    dates = PartialDependence(
        "date", ["", ""], half, half, ["", ""], [0], half, numbers=np.array([19_000.0, 19_001.0])
    )
    inspection._draw_line(axis.axes, dates, 0, class_colours(1)[0])
    for days in np.geomspace(0.01, 50_000, 300):
        axis.axes.set_xlim(19_000, 19_000 + days)
        assert 2 <= len(axis.get_majorticklocs()) <= 12
