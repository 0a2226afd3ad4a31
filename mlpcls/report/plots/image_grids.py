"""Grids of small images: the first layer's activations and weights, and misclassified images."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection

from mlpcls.data.splits import SPLITS, subsample
from mlpcls.prediction.ensemble import HiddenLayer
from mlpcls.report.plots.colours import GREY, class_colours
from mlpcls.report.plots.figure_data import FigureData
from mlpcls.report.plots.names import DisplayNames
from mlpcls.report.plots.panel import Panel
from mlpcls.report.plots.pixels import as_images
from mlpcls.report.plots.style import StyledFigure

MAX_UNITS = 16
MAX_IMAGES = 24
MAX_PROBE_ROWS = 1_000  # on which the units' influence is measured
MAX_WRITTEN_WEIGHTS = 3  # above an image. Of more, it has their norm.
UNIT_RESOLUTION = 48
MAX_UNIT_POINTS = 150  # on a unit's image, which more would cover
WEIGHT_QUANTILE = 0.995  # ends the colour scale, so that one large weight doesn't pale the rest

# Each image is a square with sides of 1, which is about an inch.
IMAGES_PER_ROW = 6
SPACING = np.array([1.1, 1.4])  # from one image to the next, across and down
UNIT_SQUARE = np.array([(0, 0), (1, 0), (1, 1), (0, 1)])


class ShownUnits(NamedTuple):
    """The units of a layer that a figure shows."""

    indices: np.ndarray
    titles: list[str]
    caption: str


def units(run: FigureData, names: DisplayNames) -> StyledFigure:
    """Draw each first-layer unit's output over the two columns, with some rows on top."""
    grid = run.grid_of(UNIT_RESOLUTION)
    layer = _first_layer(run, grid.mesh())
    shown = _most_influential_units(layer)
    images = layer.activations.T[shown.indices].reshape(-1, UNIT_RESOLUTION, UNIT_RESOLUTION)
    figure = _image_grid(images, shown.titles, "The first layer's activations", cmap="gray")
    _draw_rows_on_images(figure.axes[0], grid.panel(run.classes, run.plot_inputs.splits))
    figure.caption = (
        f"Each image is one unit's output over {grid.x.name} and {grid.y.name}, "
        f"with some rows in their classes' colours. {shown.caption}"
    )
    return figure


def weights(run: FigureData, names: DisplayNames) -> StyledFigure:
    """Draw each first-layer unit's weights on the pixels as an image."""
    assert run.pixels is not None
    parameters = run.classifier.ensembles[0].members[0]
    # The numbers come first among the layer's inputs, so they have the indices of an encoded row.
    incoming = parameters["linears.0.weight"] * parameters.get("embedding.scale", 1)
    if run.classifier.architecture.hidden:
        layer = _first_layer(run, run.plot_inputs.inputs[:MAX_PROBE_ROWS])
        shown = _most_influential_units(layer)
    else:
        # A linear model has an output for each class, or just one for the second of two.
        output_names = names.of_classes(run.classes, 12)[-len(incoming) :]
        titles = output_names[:MAX_IMAGES]
        shown = ShownUnits(np.arange(len(titles)), titles, caption="")

    images = _upright(as_images(run.pixels, incoming[shown.indices], blank=0))
    if images.ndim == 4:
        images = images.mean(axis=3)  # over the colours
    limit = float(np.quantile(np.abs(images), WEIGHT_QUANTILE)) or 1.0
    figure = _image_grid(
        images, shown.titles, "The first layer's weights", cmap="RdBu_r", vmin=-limit, vmax=limit
    )
    figure.caption = (
        "Each image is one unit's weights on the scaled pixels: red is positive, blue negative. "
        f"{shown.caption}"
    )
    return figure


def mistakes(run: FigureData, names: DisplayNames) -> StyledFigure:
    """Draw the images that the model got most wrong."""
    assert run.pixels is not None
    scored = run.scored
    wrong = np.flatnonzero(scored.predictions != scored.labels)
    of_true_class = scored.log_probabilities[wrong, scored.labels[wrong]]
    worst = wrong[np.argsort(of_true_class)][:MAX_IMAGES]

    classes = [names(name, "class", 9, n_lines=1) for name in run.classes]
    titles = []
    for row in worst:
        label = scored.labels[row]
        prediction = scored.predictions[row]
        probability = np.exp(scored.log_probabilities[row, prediction])
        titles.append(f"true {classes[label]}\npred. {classes[prediction]}, {probability:.0%}")

    values = _pixel_values(run, worst)
    images = _upright(as_images(run.pixels, values, blank=np.median(values)))
    if images.ndim == 4:  # matplotlib takes colours from 0 to 1
        images = (images - images.min()) / (np.ptp(images) or 1)
    figure = _image_grid(images, titles, f"Misclassified {scored.split} rows", cmap="gray_r")
    figure.caption = "First come the images whose true class got the lowest probability."
    return figure


def _pixel_values(run: FigureData, rows: np.ndarray) -> np.ndarray:
    """Return some of the scored rows, with each column's pixels in their own units.

    A vector's pixels share one scale, and so stay as they are.
    """
    is_scored = run.plot_inputs.splits == SPLITS.index(run.scored.split)
    values = run.scored.inputs[rows]
    for index, number in enumerate(run.encoder.numbers):
        if index in run.plot_inputs.unclipped:
            own = run.plot_inputs.unclipped[index][is_scored][rows]
            values[:, index] = np.nan_to_num(own, nan=number.median)
        else:
            values[:, index] = number.unscale(values[:, index])
    return values


def _first_layer(run: FigureData, inputs: np.ndarray) -> HiddenLayer:
    """Return the first hidden layer on these rows, with finite values even if it has diverged."""
    layer = run.hidden_layers(inputs)[0]
    return HiddenLayer(
        activations=np.nan_to_num(layer.activations).astype(float),
        outgoing_weights=np.nan_to_num(layer.outgoing_weights).astype(float),
    )


def _most_influential_units(layer: HiddenLayer) -> ShownUnits:
    """Choose the units whose output, times their outgoing weights, varies most."""
    norms = np.linalg.norm(layer.outgoing_weights, axis=1)
    influence = layer.activations.std(axis=0) * norms
    chosen = np.argsort(-influence, kind="stable")[:MAX_UNITS]

    titles = []
    for unit in chosen:
        outgoing = layer.outgoing_weights[unit]
        if len(outgoing) <= MAX_WRITTEN_WEIGHTS:
            written = " ".join(f"{weight:+.2g}" for weight in outgoing)
        else:
            written = f"norm {norms[unit]:.3g}"
        titles.append(f"unit {unit + 1}\n{written}")

    caption = "Above it are the unit's number and its outgoing weights, or their norm."
    if len(chosen) < len(norms):
        caption += f" The most influential come first: {len(chosen)} of {len(norms):,} units."
    else:
        caption += " The most influential come first."
    return ShownUnits(chosen, titles, caption)


def _draw_rows_on_images(axes: Axes, panel: Panel) -> None:
    """Draw a sample of the panel's rows on each image of a grid. Each image spans the panel."""
    rows = np.flatnonzero(panel.in_range)
    rows = rows[subsample(len(rows), MAX_UNIT_POINTS)]
    x = (panel.x.values[rows] - panel.x.grid[0]) / np.ptp(panel.x.grid)
    y = (panel.y.values[rows] - panel.y.grid[0]) / np.ptp(panel.y.grid)
    corners = _lower_left_corners(len(axes.images))
    positions = corners[:, None] + np.column_stack([x, y])  # [images, rows, 2]

    labels = panel.labels[rows]
    colours = class_colours(len(panel.classes))
    for label in np.unique(labels):  # `plot` is quicker than `scatter`, but takes only one colour
        of_class = positions[:, labels == label]
        axes.plot(
            of_class[..., 0].ravel(),
            of_class[..., 1].ravel(),
            "o",
            color=colours[label],
            markersize=2.6,
            markeredgecolor="white",
            markeredgewidth=0.3,
        )


def _upright(images: np.ndarray) -> np.ndarray:
    """Flip pictures, whose first row is the top one, for a grid that draws from the bottom up."""
    return images[:, ::-1]


def _image_grid(
    images: np.ndarray, titles: Sequence[str], title: str, **colouring: Any
) -> StyledFigure:
    """Draw the images in rows, on one colour scale. `colouring` goes to `imshow`.

    They share one Axes, since an Axes each would take longer than all other figures together.
    """
    width, height = SPACING * (IMAGES_PER_ROW, math.ceil(len(images) / IMAGES_PER_ROW))
    figure = StyledFigure(width + 0.7, height + 0.45)
    axes = figure.add_subplot(title=title, xlim=(0, width), ylim=(0, height), autoscale_on=False)
    axes.set_axis_off()

    corners = _lower_left_corners(len(images))
    colouring = {"vmin": images.min(), "vmax": images.max()} | colouring
    for (left, bottom), image, text in zip(corners, images, titles, strict=True):
        axes.imshow(
            image,
            extent=(left, left + 1, bottom, bottom + 1),
            origin="lower",
            aspect="auto",
            interpolation="nearest",
            **colouring,
        )
        axes.text(left, bottom + 1.04, text, fontsize=8.5, va="bottom", in_layout=False)

    squares = [corner + UNIT_SQUARE for corner in corners]
    axes.add_collection(
        PolyCollection(squares, facecolors="none", edgecolors=GREY, clip_on=False, gid="frames")
    )
    figure.colorbar(axes.images[-1], ax=axes, fraction=0.02, pad=0)
    return figure


def _lower_left_corners(n_images: int) -> np.ndarray:
    """Return where each image of a grid starts, `[images, 2]`. The first is at the top left."""
    rows, columns = np.divmod(np.arange(n_images), IMAGES_PER_ROW)
    rows_from_bottom = rows.max() - rows
    return SPACING * np.column_stack([columns, rows_from_bottom])
