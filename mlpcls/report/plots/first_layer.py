"""Grids of small images: the first layer's activations and weights, and the images that were misclassified."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.collections import PolyCollection

from mlpcls.report.plots.figure_data import FigureData, as_images
from mlpcls.report.plots.grid import GREY
from mlpcls.report.plots.style import DisplayNames, StyledFigure

MAX_UNITS = 16
MAX_IMAGES = 24
MAX_PROBE_ROWS = 1_000
MAX_WRITTEN_WEIGHTS = 3
UNIT_RESOLUTION = 48
IMAGES_IN_A_ROW = 6
PITCH = np.array([1.1, 1.4])  # from one image to the next, across and down, in images' widths


def units(run: FigureData, names: DisplayNames) -> StyledFigure:
    grid = run.grid_of(UNIT_RESOLUTION)
    activations, outgoing = hidden_units(run, grid.mesh())
    chosen, titles, caption = _most_influential(activations, outgoing)
    images = activations.T[chosen].reshape(-1, UNIT_RESOLUTION, UNIT_RESOLUTION)
    figure = _image_grid(images, titles, "The first layer's activations", cmap="gray")
    figure.caption = (
        f"Each image is one unit's output over {grid.x.name} and {grid.y.name}. {caption}"
    )
    return figure


def weights(run: FigureData, names: DisplayNames) -> StyledFigure:
    assert run.pixels is not None
    parameters = run.classifier.ensembles[0].members[0]
    # The numbers come first among the inputs.
    incoming = parameters["linears.0.weight"] * parameters.get("embedding.scale", 1)
    if run.classifier.architecture.hidden:
        chosen, titles, caption = _most_influential(
            *hidden_units(run, run.plot_inputs.inputs[:MAX_PROBE_ROWS])
        )
    else:  # a linear model, whose lone output stands for the second of two classes
        titles = names.of_classes(run.classes, 12)[-len(incoming) :][:MAX_IMAGES]
        chosen, caption = np.arange(len(titles)), ""
    images = as_images(run.pixels, incoming[chosen], 0)[:, ::-1]
    images = images.mean(axis=3) if images.ndim == 4 else images  # over the colours
    limit = float(np.quantile(np.abs(images), 0.995)) or 1.0
    figure = _image_grid(
        images, titles, "The first layer's weights", cmap="RdBu_r", vmin=-limit, vmax=limit
    )
    figure.caption = f"Each image is one unit's weights on the scaled pixels: red is positive, blue negative. {caption}"
    return figure


def mistakes(run: FigureData, names: DisplayNames) -> StyledFigure:
    assert run.pixels is not None
    scored = run.scored
    wrong = np.flatnonzero(scored.predictions != scored.labels)
    worst = wrong[np.argsort(scored.log_probabilities[wrong, scored.labels[wrong]])][:MAX_IMAGES]
    values = scored.inputs[
        worst
    ]  # a vector's pixels share one scale, so only columns need theirs undone
    for index, number in enumerate(run.encoder.numbers):
        values[:, index] = number.unscale(values[:, index])
    classes = [names(name, "class", 9, n_lines=1) for name in run.classes]
    titles = [
        f"true {classes[label]}\npred. {classes[prediction]}, {np.exp(scored.log_probabilities[row, prediction]):.0%}"
        for row, label, prediction in zip(
            worst, scored.labels[worst], scored.predictions[worst], strict=True
        )
    ]
    images = as_images(run.pixels, values, np.median(values))[:, ::-1]
    images = (images - images.min()) / (np.ptp(images) or 1) if images.ndim == 4 else images
    figure = _image_grid(images, titles, f"Misclassified {scored.split} rows", cmap="gray_r")
    figure.caption = "First come the images whose true class got the lowest probability."
    return figure


def hidden_units(run: FigureData, inputs: np.ndarray) -> tuple[np.ndarray, ...]:
    """The first hidden layer's activations `[rows, units]` and outgoing weights `[units, outputs]`, if it has one."""
    if not run.has_code:
        return ()
    layers, _ = run.classifier.member(0).ensembles[0].forward_pass(inputs)
    if not layers:
        return ()
    return tuple(np.nan_to_num(values).astype(float) for values in layers[0])


def _most_influential(
    activations: np.ndarray, outgoing: np.ndarray
) -> tuple[np.ndarray, list[str], str]:
    """The units whose output, times their outgoing weights, varies most. With a title for each, and a caption."""
    norms = np.linalg.norm(outgoing, axis=1)
    chosen = np.argsort(-activations.std(axis=0) * norms, kind="stable")[:MAX_UNITS]
    if outgoing.shape[1] <= MAX_WRITTEN_WEIGHTS:
        written = [" ".join(f"{weight:+.2g}" for weight in own) for own in outgoing]
    else:
        written = [f"norm {norm:.3g}" for norm in norms]
    caption = "Above it are the unit's number and its outgoing weights, or their norm. The most influential come first"
    caption += f": {len(chosen)} of {len(norms):,} units." if len(chosen) < len(norms) else "."
    return chosen, [f"unit {unit + 1}\n{written[unit]}" for unit in chosen], caption


def _image_grid(
    images: np.ndarray, titles: Sequence[str], title: str, **colouring: Any
) -> StyledFigure:
    """They share one Axes: one each would take longer than all other figures."""
    n_rows = math.ceil(len(images) / IMAGES_IN_A_ROW)
    width, height = PITCH * (IMAGES_IN_A_ROW, n_rows)
    figure = StyledFigure(width + 0.7, height + 0.45)
    axes = figure.add_subplot(title=title, xlim=(0, width), ylim=(0, height), autoscale_on=False)
    axes.set_axis_off()
    rows, columns = np.divmod(np.arange(len(images)), IMAGES_IN_A_ROW)
    corners = PITCH * np.column_stack([columns, n_rows - 1 - rows])
    colouring = {"vmin": images.min(), "vmax": images.max()} | colouring  # one scale for all
    for (left, bottom), image, text in zip(corners, images, titles, strict=True):
        extent = (left, left + 1, bottom, bottom + 1)
        drawn = axes.imshow(
            image,
            extent=extent,
            origin="lower",
            aspect="auto",
            interpolation="nearest",
            **colouring,
        )
        axes.text(left, bottom + 1.04, text, fontsize=8.5, va="bottom", in_layout=False)
    squares = list(corners[:, None] + [(0, 0), (1, 0), (1, 1), (0, 1)])
    axes.add_collection(
        PolyCollection(squares, facecolors="none", edgecolors=GREY, clip_on=False, gid="frames")
    )
    figure.colorbar(drawn, ax=axes, fraction=0.02, pad=0)
    return figure
