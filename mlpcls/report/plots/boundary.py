"""Scatter plots of the rows: the data, and the decision boundary at the best epoch, at the last and as it trains."""

import dataclasses
import io
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from PIL import Image

from mlpcls.data.splits import DEV, SPLITS, TEST, TRAIN, subsample
from mlpcls.messages import count
from mlpcls.model.architecture import Weights
from mlpcls.report.plots.figure_data import FigureData
from mlpcls.report.plots.grid import (
    GREY,
    INK,
    MAX_NAMED,
    Axis,
    Panel,
    Regions,
    class_colours,
    grid_over,
)
from mlpcls.report.plots.projection import BinaryProjection, MulticlassProjection
from mlpcls.report.plots.style import BESIDE, DisplayNames, StyledFigure, set_x_ticks, text_width

SPLIT_MARKERS = {TRAIN: "o", DEV: "s", TEST: "^"}
MAX_POINTS = 1_200  # of each split
MAX_RINGS = 200  # more would hide the points
MAX_SNAPSHOT_ROWS = 1_000
FRAME_MILLISECONDS = 120
LAST_FRAME_MILLISECONDS = 2_000


def data(run: FigureData, names: DisplayNames) -> StyledFigure:
    panel = run.grid.panel(run.classes, run.plot_inputs.splits, title="Data")
    n_numbers = run.encoder.n_numbers if run.encoder.vectors else len(run.encoder.numbers)
    caption = (
        f"Two of the {len(run.encoder.formats):,} columns." if len(run.encoder.formats) > 2 else ""
    )
    if n_numbers > 2 and len(panel.labels) > 2:
        x, y = _principal_components(
            run.plot_inputs.inputs[:, :n_numbers].astype(float), panel.labels
        )
        panel = dataclasses.replace(panel, x=x, y=y)
        caption = f"The first two principal components of the {n_numbers:,} scaled numeric inputs."
    figure = _figure([panel], names, caption)
    _add_legend(figure.axes[0], panel, names)
    return figure


def boundary(run: FigureData, names: DisplayNames) -> StyledFigure:
    view = run.plot_inputs
    if run.grid.is_exact:
        panel = run.grid.panel(run.classes, view.splits, run.regions())
        caption = "The background is the predicted class, paler where the model is less confident."
    else:
        (panel,), caption = _projected(run, [view.log_probabilities], np.arange(len(view.labels)))
    if run.classifier.costs is not None:
        caption += " The boundary allows for the costs."
    split = run.scored.split
    title = f"Decision boundary ({split} accuracy {run.summary.scores[split]['accuracy']:.3f})"
    figure = _figure([dataclasses.replace(panel, title=title)], names, caption)

    # In a projection a mistake shows anyway, as a point on another colour.
    axes = figure.axes[0]
    shown = np.concatenate(list(_shown_rows(panel, MAX_POINTS).values()))
    wrong = shown[run.classifier.decide(view.log_probabilities[shown]) != panel.labels[shown]]
    if run.grid.is_exact and 0 < len(wrong) <= MAX_RINGS:
        ring: dict[str, Any] = {"markersize": 9, "markeredgewidth": 0.6, "fillstyle": "none"}
        axes.plot(
            panel.x.values[wrong],
            panel.y.values[wrong],
            "o",
            color=INK,
            label="mistake",
            gid="mistakes",
            **ring,
        )
    _add_legend(axes, panel, names)
    return figure


def last_epoch(run: FigureData, names: DisplayNames) -> StyledFigure:
    weights = [run.classifier.ensembles[0].members[0], run.plot_inputs.snapshots[-1]]
    titles = [
        f"Best epoch, {run.summary.best_epochs[0]:,}",
        f"Last epoch, {run.plot_inputs.snapshot_epochs[-1]:,}",
    ]
    panels, caption = _snapshots(run, weights, titles, run.grid.resolution)
    if (n_members := len(run.summary.best_epochs)) > 1:
        caption += f" This is the first of {n_members} members."
    figure = _figure(panels, names, caption)
    for points in figure.findobj(
        lambda artist: TRAIN in run.plot_inputs.splits and artist.get_gid() in ("dev", "test")
    ):
        points.set(
            alpha=0.2, zorder=0.5
        )  # an overfitted boundary bends around train rows, so they go on top
    _add_legend(figure.axes[1], panels[1], names)
    return figure


def animation(run: FigureData, names: DisplayNames) -> bytes:
    """A GIF of the boundary, with a frame for each snapshot."""
    titles = [f"Epoch {epoch:,}" for epoch in run.plot_inputs.snapshot_epochs]
    panels, _ = _snapshots(
        run, list(run.plot_inputs.snapshots), titles, max(24, run.grid.resolution // 2)
    )
    figure = _figure(panels[-1:], names, "")
    figure.set_dpi(90)
    axes = figure.axes[0]
    _add_legend(axes, panels[-1], names)
    frames = []
    for panel in panels:
        for artist in [*axes.images, *axes.collections]:
            artist.remove()
        draw_panel(axes, panel, most=400)
        axes.set_title(panel.title)
        frames.append(Image.open(io.BytesIO(figure.to_bytes())).convert("RGB"))
        figure.set_layout_engine("none")  # the first frame's layout holds for all

    palette = frames[-1].quantize(
        128, Image.Quantize.MAXCOVERAGE
    )  # one for all frames, or colours would flicker
    first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    durations = [FRAME_MILLISECONDS] * len(rest) + [LAST_FRAME_MILLISECONDS]
    buffer = io.BytesIO()
    first.save(
        buffer, "GIF", save_all=True, append_images=rest, duration=durations, loop=0, optimize=False
    )
    return buffer.getvalue()


def draw_panel(axes: Axes, panel: Panel, most: int = MAX_POINTS) -> None:
    """The regions, and at most so many rows of each split."""
    if panel.regions is not None:
        _draw_regions(axes, panel, panel.regions)
    shown = _shown_rows(panel, most)
    size = (
        np.clip(25 / (1 + sum(map(len, shown.values()))) ** 0.25, 3.4, 8)
        if most == MAX_POINTS
        else 3.0
    )
    colours = class_colours(len(panel.classes))
    for split, rows in shown.items():
        look: dict[str, Any] = {
            "marker": SPLIT_MARKERS[split],
            "edgecolors": "white",
            "linewidths": size / 14,
        }
        x, y = panel.x.values[rows], panel.y.values[rows]
        axes.scatter(x, y, size**2, colours[panel.labels[rows]], gid=SPLITS[split], **look)
    axes.set(xlim=panel.x.grid[[0, -1]], ylim=panel.y.grid[[0, -1]])
    axes.spines[:].set_visible(True)


def class_handles(classes: list[str], names: DisplayNames) -> list[Artist]:
    """For a legend. There are none where the colours repeat."""
    if len(classes) > MAX_NAMED:
        return []
    pairs = zip(class_colours(len(classes)), names.of_classes(classes), strict=True)
    return [Patch(color=colour, label=name) for colour, name in pairs]


def _principal_components(numbers: np.ndarray, labels: np.ndarray) -> list[Axis]:
    from sklearn.decomposition import PCA

    with np.errstate(invalid="ignore"):  # constant columns have no variance to share out
        pca = PCA(2, random_state=0).fit(
            numbers.clip(*np.quantile(numbers, [0.005, 0.995], axis=0))
        )
    titles = [
        f"PC {i + 1} ({share:.0%} of variance)"
        for i, share in enumerate(pca.explained_variance_ratio_)
    ]
    components = zip(titles, pca.transform(numbers).T, strict=True)
    return [Axis(title, grid_over(values, labels, 2), values) for title, values in components]


def _projected(
    run: FigureData, predicted: list[np.ndarray], rows: np.ndarray
) -> tuple[list[Panel], str]:
    """A panel for each set of log-probabilities of these rows, and a caption. The last set fixes the axes for all."""
    labels = run.plot_inputs.labels[rows]
    projection: BinaryProjection | MulticlassProjection
    if run.rarer_class is None:
        projection = MulticlassProjection(predicted[-1], run.classifier.costs)
    else:
        projection = BinaryProjection(predicted[-1], labels, run.classifier, run.rarer_class)
    splits = run.plot_inputs.splits[rows]
    panels = [
        Panel(*projection.axes(each), run.classes, labels, splits, projection.regions)
        for each in predicted
    ]
    return panels, projection.caption


def _snapshots(
    run: FigureData, weights: Sequence[Weights], titles: list[str], resolution: int
) -> tuple[list[Panel], str]:
    """The first member's boundary with each of these weights, and a caption."""
    members = [run.classifier.with_weights(each) for each in weights]
    if run.grid.is_exact:
        grid = run.grid_of(resolution)
        panels = [
            grid.panel(run.classes, run.plot_inputs.splits, grid.regions(member))
            for member in members
        ]
        caption = ""
    else:
        rows = subsample(len(run.plot_inputs.labels), MAX_SNAPSHOT_ROWS)
        with np.errstate(all="ignore"):  # a diverged network overflows
            predicted = [
                member.log_probabilities(run.plot_inputs.inputs[rows]) for member in members
            ]
        panels, caption = _projected(run, predicted, rows)
    return [
        dataclasses.replace(panel, title=title) for panel, title in zip(panels, titles, strict=True)
    ], caption


def _figure(panels: list[Panel], names: DisplayNames, caption: str) -> StyledFigure:
    """The panels side by side, with room for a legend."""
    first = panels[0]
    if n_hidden := int((~first.in_range).sum()):
        caption += f" Not shown: {count(n_hidden, 'row')} with a missing, rare or outlying value."
    legend = text_width(
        [*(str(each.get_label()) for each in class_handles(first.classes, names)), "train, dev"]
    )
    width = (4.9 + text_width(_tick_labels(first.y, names))) * len(panels) + (
        0.5 + legend
    ) * _legend_columns(first)
    figure = StyledFigure(width, 4.7, caption)
    for axes, panel in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True):
        axes.set(
            title=panel.title,
            xlabel=names(panel.x.name, width=40),
            ylabel=names(panel.y.name, width=40),
        )
        axes.locator_params(nbins=6)
        axes.yaxis.get_offset_text().set_horizontalalignment(
            "right"
        )  # a factor such as 1e9, clear of the title
        if panel.x.ticks is not None:
            set_x_ticks(axes, panel.x.ticks, _tick_labels(panel.x, names), 4.4)
        if panel.y.ticks is not None:
            axes.set_yticks(list(panel.y.ticks), _tick_labels(panel.y, names))
        draw_panel(axes, panel)
    return figure


def _tick_labels(axis: Axis, names: DisplayNames) -> list[str]:
    return [names(tick, "value", 18) for tick in (axis.ticks or {}).values()]


def _add_legend(axes: Axes, panel: Panel, names: DisplayNames) -> None:
    handles = class_handles(panel.classes, names)
    for split, marker in SPLIT_MARKERS.items():
        if split in panel.splits:
            name = (
                "train, dev" if split == DEV and TRAIN not in panel.splits else SPLITS[split]
            )  # with folds
            handles.append(Line2D([], [], color=GREY, marker=marker, linestyle="", label=name))
    handles += axes.lines
    axes.legend(
        handles, [str(each.get_label()) for each in handles], ncols=_legend_columns(panel), **BESIDE
    )


def _legend_columns(panel: Panel) -> int:
    return 2 if 12 < len(panel.classes) <= MAX_NAMED else 1


def _shown_rows(panel: Panel, most: int) -> dict[int, np.ndarray]:
    of_splits = {
        split: np.flatnonzero(panel.in_range & (panel.splits == split)) for split in SPLIT_MARKERS
    }
    return {split: rows[:: math.ceil(len(rows) / most) or 1] for split, rows in of_splits.items()}


def _draw_regions(axes: Axes, panel: Panel, regions: Regions) -> None:
    """Each point takes its predicted class's colour, paler as the model is less confident."""
    n_classes = len(panel.classes)
    probabilities = regions.probabilities
    leader = probabilities.argmax(axis=2)
    ranked = np.sort(probabilities, axis=2)
    confidence = (ranked[..., -1:] * n_classes - 1) / (n_classes - 1)
    colours = 1 - (0.07 + 0.29 * confidence) * (
        1 - class_colours(n_classes)[regions.classes[leader]]
    )
    extent = (panel.x.grid[0], panel.x.grid[-1], panel.y.grid[0], panel.y.grid[-1])
    image = (255 * colours.clip(0, 1)).astype(np.uint8)
    axes.imshow(image, extent=extent, origin="lower", aspect="auto", interpolation="bilinear")
    for i in range(
        len(regions.classes) - 1
    ):  # the last class's edges are all drawn by its neighbours
        margin = probabilities[..., i] - np.where(leader == i, ranked[..., -2], ranked[..., -1])
        if margin.min() < 0 < margin.max():
            axes.contour(margin, levels=[0], extent=extent, colors=INK, linewidths=0.9).set_gid(
                "boundary"
            )
