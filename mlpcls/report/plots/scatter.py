"""Draws panels: their rows as points, their decision regions, their axes and their legend."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from mlpcls.data.splits import DEV, SPLITS, TEST, TRAIN
from mlpcls.messages import count
from mlpcls.report.plots.colours import GREY, INK, MAX_COLOURED_CLASSES, class_colours
from mlpcls.report.plots.layout import set_date_ticks, set_x_ticks, text_width
from mlpcls.report.plots.names import DisplayNames
from mlpcls.report.plots.panel import Axis, Panel, Regions
from mlpcls.report.plots.style import BESIDE, StyledFigure

SPLIT_MARKERS = {TRAIN: "o", DEV: "s", TEST: "^"}
MAX_POINTS = 1_200  # of each split
MAX_CLASSES_IN_LEGEND_COLUMN = 12

# The markers' diameters, in points.
SMALL_PANEL_MARKER_SIZE = 3.0
MIN_MARKER_SIZE = 3.4
MAX_MARKER_SIZE = 8

# How much of its class's colour a region has, from a tie to certainty. The points must stand out.
MIN_TINT = 0.07
TINT_RANGE = 0.29

# Sizes in inches.
AXES_WIDTH = 4.4
PANEL_WIDTH = 4.9  # with the y axis's title, but without its labels
PANEL_HEIGHT = 4.7
LEGEND_MARKER_WIDTH = 0.5


def scatter_figure(panels: Sequence[Panel], names: DisplayNames, caption: str) -> StyledFigure:
    """Draw the panels side by side, and leave room for a legend."""
    first = panels[0]
    n_hidden = int((~first.in_range).sum())
    if n_hidden > 0:
        caption += f" Not shown: {count(n_hidden, 'row')} with a missing, rare or outlying value."
    width = len(panels) * panel_width(first, names) + legend_width(first, names)
    figure = StyledFigure(width, PANEL_HEIGHT, caption)
    for number, panel in enumerate(panels, start=1):
        axes = figure.add_subplot(1, len(panels), number, title=panel.title)
        label_axes(axes, panel, names)
        draw_panel(axes, panel)
    return figure


def panel_width(panel: Panel, names: DisplayNames) -> float:
    """Return the inches that a panel needs with the labels of its y axis."""
    return PANEL_WIDTH + text_width(_tick_labels(panel.y, names))


def legend_width(panel: Panel, names: DisplayNames) -> float:
    """Return the inches that a panel's legend needs."""
    labels = [str(handle.get_label()) for handle in class_handles(panel.classes, names)]
    column_width = LEGEND_MARKER_WIDTH + text_width([*labels, "train, dev"])
    return column_width * _n_legend_columns(panel)


def label_axes(axes: Axes, panel: Panel, names: DisplayNames) -> None:
    """Give both axes their titles and their ticks."""
    axes.set_xlabel(names(panel.x.name, width=40))
    axes.set_ylabel(names(panel.y.name, width=40))
    axes.locator_params(nbins=6)
    # This keeps a common factor, such as 1e9, clear of the title.
    axes.yaxis.get_offset_text().set_horizontalalignment("right")
    if panel.x.ticks is not None:
        set_x_ticks(axes, panel.x.ticks, _tick_labels(panel.x, names), AXES_WIDTH)
    if panel.y.ticks is not None:
        axes.set_yticks(list(panel.y.ticks), _tick_labels(panel.y, names))
    if panel.x.is_date:
        set_date_ticks(axes.xaxis)
    if panel.y.is_date:
        set_date_ticks(axes.yaxis)


def draw_panel(axes: Axes, panel: Panel, max_points: int = MAX_POINTS) -> None:
    """Draw the regions, and at most `max_points` rows of each split.

    A panel with a lower limit than usual is taken to be small, and gets small markers.
    """
    if panel.regions is not None:
        _draw_regions(axes, panel, panel.regions)
    rows_by_split = shown_rows(panel, max_points)
    size = SMALL_PANEL_MARKER_SIZE
    if max_points >= MAX_POINTS:
        size = _marker_size(sum(len(rows) for rows in rows_by_split.values()))
    colours = class_colours(len(panel.classes))
    for split, rows in rows_by_split.items():
        axes.scatter(
            panel.x.values[rows],
            panel.y.values[rows],
            s=size**2,
            c=colours[panel.labels[rows]],
            marker=SPLIT_MARKERS[split],
            edgecolors="white",
            linewidths=size / 14,
            gid=SPLITS[split],
        )
    frame_panel(axes, panel)


def frame_panel(axes: Axes, panel: Panel) -> None:
    """Set the limits to the ends of the panel's grid, and draw a frame along them."""
    axes.set_xlim(panel.x.grid[0], panel.x.grid[-1])
    axes.set_ylim(panel.y.grid[0], panel.y.grid[-1])
    axes.spines[:].set_visible(True)


def shown_rows(panel: Panel, max_points: int = MAX_POINTS) -> dict[int, np.ndarray]:
    """Return the indices of the rows that are drawn, by split. Of too many, every nth is taken."""
    rows_by_split = {}
    for split in SPLIT_MARKERS:
        rows = np.flatnonzero(panel.in_range & (panel.splits == split))
        step = max(1, math.ceil(len(rows) / max_points))
        rows_by_split[split] = rows[::step]
    return rows_by_split


def add_legend(axes: Axes, panel: Panel, names: DisplayNames) -> None:
    """Add a legend of the classes' colours, the splits' markers, and any lines of the axes."""
    handles = class_handles(panel.classes, names)
    for split, marker in SPLIT_MARKERS.items():
        if split not in panel.splits:
            continue
        label = SPLITS[split]
        if split == DEV and TRAIN not in panel.splits:  # with folds, each row is both
            label = "train, dev"
        handles.append(Line2D([], [], color=GREY, marker=marker, linestyle="", label=label))
    handles += axes.lines
    # Without explicit labels, matplotlib would skip a class whose name starts with "_".
    labels = [str(handle.get_label()) for handle in handles]
    axes.legend(handles, labels, ncols=_n_legend_columns(panel), **BESIDE)


def class_handles(classes: list[str], names: DisplayNames) -> list[Artist]:
    """Return a legend's entry for each class, or none if there are so many that colours repeat."""
    if len(classes) > MAX_COLOURED_CLASSES:
        return []
    pairs = zip(class_colours(len(classes)), names.of_classes(classes), strict=True)
    return [Patch(color=colour, label=name) for colour, name in pairs]


def _n_legend_columns(panel: Panel) -> int:
    if MAX_CLASSES_IN_LEGEND_COLUMN < len(panel.classes) <= MAX_COLOURED_CLASSES:
        return 2
    return 1


def _tick_labels(axis: Axis, names: DisplayNames) -> list[str]:
    if axis.ticks is None:
        return []
    return [names(tick, "value", 18) for tick in axis.ticks.values()]


def _marker_size(n_points: int) -> float:
    """Return a diameter that shrinks slowly as the points grow in number."""
    return float(np.clip(25 / (1 + n_points) ** 0.25, MIN_MARKER_SIZE, MAX_MARKER_SIZE))


def _draw_regions(axes: Axes, panel: Panel, regions: Regions) -> None:
    """Tint each point by its predicted class, and draw lines where the prediction changes."""
    n_classes = len(panel.classes)
    probabilities = regions.probabilities  # [y, x, classes]
    predicted = probabilities.argmax(axis=2)
    ranked = np.sort(probabilities, axis=2)

    confidence = (ranked[..., -1:] * n_classes - 1) / (n_classes - 1)  # 0 where all classes tie
    tint = MIN_TINT + TINT_RANGE * confidence
    full_colours = class_colours(n_classes)[regions.classes[predicted]]
    pale_colours = 1 - tint * (1 - full_colours)
    image = (255 * pale_colours.clip(0, 1)).astype(np.uint8)
    extent = (panel.x.grid[0], panel.x.grid[-1], panel.y.grid[0], panel.y.grid[-1])
    axes.imshow(image, extent=extent, origin="lower", aspect="auto", interpolation="bilinear")

    # The last class is skipped, since its neighbours draw all of its edges.
    for index in range(len(regions.classes) - 1):
        best_other = np.where(predicted == index, ranked[..., -2], ranked[..., -1])
        margin = probabilities[..., index] - best_other
        if margin.min() < 0 < margin.max():
            lines = axes.contour(margin, levels=[0], extent=extent, colors=INK, linewidths=0.9)
            lines.set_gid("boundary")
