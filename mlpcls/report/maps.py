"""Figures on the plane: the data, the decision boundary, and the first layer's units."""

import math
import textwrap
from typing import Any

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from mlpcls.report.palette import GREY, INK, MOST_NAMED, PALETTE, class_colours
from mlpcls.report.scene import Map, Panel, Regions, Scene
from mlpcls.report.style import Names, new_figure, text_width

SPLIT_MARKERS = {"train": "o", "dev": "s", "test": "^"}
MOST_POINTS = 1_200  # of each split


def texts_of(plane: Map) -> list[str]:
    return [*plane.classes, plane.x.name, plane.y.name, *plane.x.ticks, *plane.y.ticks]


def data(scene: Scene, names: Names) -> Figure:
    figure, axes = _map_figure(scene.map, names, "Data", note=scene.map.note and _projection_note(scene.map))
    _, _, legend = draw_points(axes, scene.map)
    _finish(axes, scene.map, names, legend, scene.map.x.points, scene.map.y.points, scene.map.labels)
    return figure


def boundary(scene: Scene, names: Names) -> Figure:
    note = (
        scene.map.note and f"{scene.map.note} Points are projected onto it, so a correct one may lie on another colour."
    )
    accuracy = scene.summary[scene.held_out]["accuracy"]
    figure, axes = _map_figure(scene.map, names, f"Decision boundary ({scene.held_out} accuracy {accuracy:.3f})", note)
    draw_regions(axes, scene.map, scene.regions)
    shown, size, legend = draw_points(axes, scene.map)
    wrong = shown[scene.log_probabilities[shown].argmax(axis=1) != scene.map.labels[shown]]
    ring: dict[str, Any] = {
        "marker": "o",
        "linestyle": "",
        "markerfacecolor": "none",
        "markeredgecolor": INK,
        "markeredgewidth": size / 6,
    }
    axes.plot(scene.map.x.points[wrong], scene.map.y.points[wrong], markersize=2 * size, gid="mistakes", **ring)
    legend += [
        Line2D([], [], markersize=9, label="mistake", **ring),
        Line2D([], [], color=INK, linewidth=1, label="boundary"),
    ]
    x, y = (along.ravel() for along in np.meshgrid(scene.map.x.grid, scene.map.y.grid))
    _finish(
        axes, scene.map, names, legend, x, y, scene.regions.classes[scene.regions.probabilities.argmax(axis=2)].ravel()
    )
    return figure


def units(scene: Scene, names: Names) -> Figure:
    """One picture of tiles, since an Axes for each unit would take longer than all the other figures together."""
    assert scene.units is not None
    n, side = len(scene.units), scene.units.shape[1]
    n_columns = min(n, 4 if n <= 8 else 8)
    n_rows, pitch = math.ceil(n / n_columns), side + 4
    figure = new_figure(7, 0.75 + n_rows * min(2.0, 6.1 / n_columns), (0.1, 0.35, 0.8, 0.4))
    axes, tiles = figure.add_subplot(), np.full((n_rows * pitch, n_columns * pitch), np.nan)
    plane, some = scene.map, np.flatnonzero(scene.map.splits < 2)[:: 1 + len(scene.map.labels) // 150]
    x, y = ((axis.points[some] - axis.grid[0]) / np.ptp(axis.grid) * (side - 1) for axis in (plane.x, plane.y))
    corners = np.array([(i % n_columns * pitch, (n_rows - 1 - i // n_columns) * pitch) for i in range(n)])
    for (left, bottom), unit in zip(corners, scene.units, strict=True):
        tiles[bottom : bottom + side, left : left + side] = unit
    image = axes.imshow(tiles, origin="lower", cmap="gray", interpolation="nearest")
    for label, colour in enumerate(class_colours(len(plane.classes))[: len(PALETTE)]):
        own = plane.labels[some] == label
        xs, ys = ((corners[:, [i]] + along[own]).ravel() for i, along in enumerate((x, y)))
        axes.plot(xs, ys, "o", color=colour, markersize=2.4, markeredgecolor="white", markeredgewidth=0.3)
    axes.set_title("What the first layer's units respond to")
    axes.set_axis_off()
    figure.colorbar(image, cax=figure.add_axes((0.905, 0.2, 0.015, 0.6)))
    note = f"Each tile is one unit's output over {names(plane.x.name, most=16)} and {names(plane.y.name, most=16)}"
    figure.text(
        0.015, 0.1 / figure.get_figheight(), f"{note}; the {n} most influential, in order.", fontsize=8, color=GREY
    )
    return figure


def panels(rows: list[list[Panel]], names: Names) -> Figure:
    n_columns = max(map(len, rows))
    figure = new_figure(0.2 + 2.7 * n_columns, 0.5 + 2.5 * len(rows), (0.1, 0.45, 0.1, 0.45))
    grid = figure.add_gridspec(len(rows), n_columns, wspace=0.05, hspace=0.28)
    for i, row in enumerate(rows):
        for j, panel in enumerate(row):
            axes = figure.add_subplot(grid[i, j], xticks=[], yticks=[])
            if panel.regions is not None:
                draw_regions(axes, panel.map, panel.regions)
            draw_points(axes, panel.map, most=300, size=2.6)
            frame(axes, panel.map)
            axes.set_title("\n".join(names(line, "run", 38) for line in panel.title.split("\n")), fontsize=9)
    plane = rows[0][0].map
    if all(panel.map.classes == plane.classes for row in rows for panel in row):
        figure.legend(handles=_class_legend(plane, names), loc="lower center", ncols=len(PALETTE))
    return figure


def draw_regions(axes: Axes, plane: Map, regions: Regions) -> None:
    """Each point takes its likeliest class's colour, paler as the model is less sure."""
    probabilities, n_classes = regions.probabilities, len(plane.classes)
    xs, ys = (np.linspace(axis.grid[0], axis.grid[-1], len(probabilities)) for axis in (plane.x, plane.y))
    leader = probabilities.argmax(axis=2)
    strength = 0.04 + 0.36 * ((probabilities.max(axis=2) * n_classes - 1) / (n_classes - 1))[..., None]
    colours = 1 - strength * (1 - class_colours(n_classes)[regions.classes[leader]])
    image = (colours.clip(0, 1) * 255).astype(np.uint8)
    axes.imshow(image, extent=(xs[0], xs[-1], ys[0], ys[-1]), origin="lower", aspect="auto", interpolation="bilinear")
    if len(regions.classes) > 1:
        second, first = np.moveaxis(np.sort(probabilities, axis=2)[..., -2:], 2, 0)
        for i in range(len(regions.classes) - 1):  # the last class's edges are all drawn by its neighbours
            lead = probabilities[..., i] - np.where(leader == i, second, first)
            if lead.min() < 0 < lead.max():
                axes.contour(xs, ys, lead, levels=[0], colors=INK, linewidths=1 if n_classes < 6 else 0.5).set_gid(
                    "boundary"
                )


def draw_points(
    axes: Axes, plane: Map, most: int = MOST_POINTS, size: float | None = None
) -> tuple[np.ndarray, float, list[Line2D]]:
    """Returns the rows drawn, the marker size, and a legend entry for each split."""
    of_splits = {name: np.flatnonzero(plane.splits == split) for split, name in enumerate(SPLIT_MARKERS)}
    of_splits = {name: rows[:: math.ceil(len(rows) / most)] for name, rows in of_splits.items() if len(rows)}
    shown, colours = np.concatenate(list(of_splits.values())), class_colours(len(plane.classes))
    size = size or float(np.clip(140 / math.sqrt(len(shown)), 3.2, 7))
    for name, rows in of_splits.items():
        axes.scatter(
            plane.x.points[rows], plane.y.points[rows], (size * (1.2 if name == "test" else 1)) ** 2,
            colours[plane.labels[rows]], marker=SPLIT_MARKERS[name], edgecolors="white", linewidths=size / 14, gid=name,
        )  # fmt: skip
    titles = {name: name if "train" in of_splits or name == "test" else "train and dev" for name in of_splits}
    legend = [
        Line2D([], [], color=GREY, marker=SPLIT_MARKERS[name], linestyle="", label=titles[name]) for name in titles
    ]
    return shown, size, legend


def _projection_note(plane: Map) -> str:
    return (
        "Rows projected onto the first two principal components of the scaled numeric columns."
        if plane.x.name.startswith("PC 1 (")
        else "Two of the columns."
    )


def _map_figure(plane: Map, names: Names, title: str, note: str) -> tuple[Figure, Axes]:
    """The legend's room follows the longest name, so the plot keeps its size."""
    classes = names.of_classes(plane.classes) if len(plane.classes) <= MOST_NAMED else []
    widest = max(map(text_width, classes), default=0)
    right = 0.7 + max(widest, 0.85) + (_legend_columns(plane) - 1) * (0.7 + widest)
    left = 0.85 + 0.06 * max((min(len(tick), 14) for tick in plane.y.ticks), default=3 * plane.y.is_date)
    lines = textwrap.wrap(note, 110)
    bottom = 0.6 + 0.16 * len(lines) + 0.5 * bool(plane.x.ticks or plane.x.is_date)
    figure = new_figure(left + 4.9 + right, bottom + 4.4, (left, bottom, right, 0.4))
    axes = figure.add_subplot(title=title, xlabel=names(plane.x.name), ylabel=names(plane.y.name))
    figure.text(0.015, 0.015, "\n".join(lines), fontsize=8, color=GREY, va="bottom")
    for axis, drawn in ((plane.x, axes.xaxis), (plane.y, axes.yaxis)):
        if axis.ticks:
            drawn.set_ticks(range(len(axis.ticks)), [names(tick, "value", 14) for tick in axis.ticks])
        elif axis.is_date:
            drawn.set_major_locator(locator := dates.AutoDateLocator(minticks=2, maxticks=7))
            drawn.set_major_formatter(dates.AutoDateFormatter(locator))
    if plane.x.ticks or plane.x.is_date:
        for label in axes.get_xticklabels():
            label.set(rotation=30, horizontalalignment="right")
    return figure, axes


def _finish(
    axes: Axes, plane: Map, names: Names, legend: list[Line2D], x: np.ndarray, y: np.ndarray, labels: np.ndarray
) -> None:
    """Where colours are too many to tell apart, each class is also named in the middle of its places `x, y`."""
    frame(axes, plane)
    handles = [*_class_legend(plane, names), *legend]
    axes.legend(
        handles=handles, loc="upper left", bbox_to_anchor=(1.01, 1), borderaxespad=0, ncols=_legend_columns(plane)
    )
    if len(plane.classes) <= 5:
        return
    colours, classes = class_colours(len(plane.classes)), names.of_classes(plane.classes, 14)
    places, taken = np.stack([x, y], axis=1), list[np.ndarray]()
    extent = np.array([np.ptp(plane.x.grid), np.ptp(plane.y.grid)])
    for label in np.argsort(-np.bincount(labels), kind="stable")[:MOST_NAMED]:
        if len(own := places[(labels == label) & np.isfinite(x + y)]):
            middle = own[(np.abs(own - np.median(own, axis=0)) / extent).sum(axis=1).argmin()]
            room = extent * (0.025 + 0.014 * len(classes[label]), 0.045)
            if not any((np.abs(middle - other) < room).all() for other in taken):
                box = {"boxstyle": "round,pad=0.15", "facecolor": "white", "edgecolor": colours[label], "alpha": 0.9}
                axes.text(
                    middle[0], middle[1], classes[label], fontsize=8, ha="center", va="center", bbox=box, zorder=5
                )
                taken.append(middle)


def _legend_columns(plane: Map) -> int:
    return 2 if 14 < len(plane.classes) <= MOST_NAMED else 1


def _class_legend(plane: Map, names: Names) -> list[Patch]:
    if len(plane.classes) > MOST_NAMED:
        return []
    colours, classes = class_colours(len(plane.classes)), names.of_classes(plane.classes)
    # matplotlib leaves out a label that starts with _.
    return [
        Patch(color=colour, label=" " * name.startswith("_") + name)
        for colour, name in zip(colours, classes, strict=True)
    ]


def frame(axes: Axes, plane: Map) -> None:
    axes.set(xlim=plane.x.grid[[0, -1]], ylim=plane.y.grid[[0, -1]])
    axes.spines[:].set_visible(True)
