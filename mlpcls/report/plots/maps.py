"""Figures of rows on a plane: the data, the decision boundary, and the two columns that matter most."""

import dataclasses
from typing import Any

import numpy as np
from matplotlib import dates
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from mlpcls.data.splits import SPLITS, TRAIN, UNUSED
from mlpcls.errors import count
from mlpcls.report.plots import marks
from mlpcls.report.plots.palette import GREY, INK, MOST_NAMED, class_colours
from mlpcls.report.plots.scene import Axis, Map, Panel, Scene
from mlpcls.report.plots.style import (
    Margins,
    Names,
    date_locator,
    legend_beside,
    legend_width,
    new_figure,
    slant_labels,
    text_width,
)

MOST_RINGS = 200  # more would hide the points
MOST_RINGS_BY_OUTPUTS = 20  # there a mistake shows anyway, as a point on another colour


def texts_of(plane: Map) -> list[str]:
    ticks = (tick for axis in (plane.x, plane.y) for tick in (axis.ticks or {}).values())
    return [*plane.classes, plane.x.name, plane.y.name, *ticks]


def data(scene: Scene, names: Names) -> Figure:
    plane = scene.data
    figure, axes = _map_figure(plane, names, "Data", plane.note)
    marks.draw_points(axes, plane)
    _finish(axes, plane, names, [])
    marks.name_clusters(axes, plane, names)
    return figure


def boundary(scene: Scene, names: Names) -> Figure:
    panel = scene.boundary
    assert panel is not None and panel.regions is not None and panel.predictions is not None
    plane = panel.map
    costs = "The boundary allows for the costs." if scene.summary.train.get("costs") else ""
    figure, axes = _map_figure(plane, names, panel.title, f"{plane.note} {costs}")
    marks.draw_regions(axes, plane, panel.regions)
    shown = marks.draw_points(axes, plane)
    legend = [_boundary_entry()]
    wrong = shown[panel.predictions[shown] != plane.labels[shown]]
    is_by_outputs = plane.x.is_probability or bool(panel.regions.signposts)
    if 0 < len(wrong) <= (MOST_RINGS_BY_OUTPUTS if is_by_outputs else MOST_RINGS):
        size = marks.point_size(len(shown))
        ring: dict[str, Any] = {"marker": "o", "linestyle": "", "markerfacecolor": "none", "markeredgecolor": INK}
        places = (plane.x.points[wrong], plane.y.points[wrong])
        axes.plot(*places, markersize=1.9 * size, markeredgewidth=size / 8, gid="mistakes", **ring)
        legend.append(Line2D([], [], markersize=9, label="mistake", **ring))
    _finish(axes, plane, names, legend)
    marks.name_regions(axes, plane, panel.regions, names)
    return figure


def two_columns(scene: Scene, names: Names) -> Figure:
    """Of two classes it shades the rarer's probability, since on average that class may be predicted nowhere."""
    pair = scene.two_columns
    assert pair is not None
    plane = pair.map
    note = "Behind the rows: the model's mean answer if every row had these two values, and kept its others."
    figure, axes = _map_figure(plane, names, "The two columns that matter most", f"{note} {plane.note}")
    if scene.rarer_class is None:
        marks.draw_regions(axes, plane, pair.regions)
        marks.name_regions(axes, plane, pair.regions, names)
    else:
        marks.draw_chances(axes, pair, scene.rarer_class, names)
        marks.draw_edges(axes, plane, pair.regions)
    marks.draw_points(axes, plane, most=500)
    _finish(axes, plane, names, [_boundary_entry()] if len(pair.regions.classes) > 1 else [])
    return figure


def last_epoch(scene: Scene, names: Names) -> Figure:
    assert scene.best_and_last is not None
    plane = scene.best_and_last[0].map
    n_members = len(scene.summary.best_epochs)
    whose = f"This is the first of {n_members} members." if n_members > 1 else ""
    margins = _margins(plane, names)._replace(top=0.65)
    figure = new_figure((8.2, 3.9), margins, f"{plane.note} {whose}")
    both = figure.subplots(1, 2, sharey=True, gridspec_kw={"wspace": 0.05})
    for axes, panel in zip(both, scene.best_and_last, strict=True):
        assert panel.regions is not None
        axes.set_title(panel.title, fontsize=11)
        label_axes(axes, panel.map, names)
        marks.draw_regions(axes, panel.map, panel.regions)
        marks.name_regions(axes, panel.map, panel.regions, names)
        _draw_with_train_rows_in_front(axes, panel.map)
        frame(axes, panel.map)
    both[1].set_ylabel("")
    _finish(both[1], plane, names, [_boundary_entry()])
    return figure


def panels(rows: list[list[Panel]], names: Names) -> Figure:
    n_columns = max(map(len, rows))
    figure = new_figure((2.7 * n_columns, 2.5 * len(rows) - 0.4), Margins(left=0.1, bottom=0.45, right=0.1, top=0.5))
    grid = figure.add_gridspec(len(rows), n_columns, wspace=0.05, hspace=0.28)
    for i, row in enumerate(rows):
        for j, panel in enumerate(row):
            axes = figure.add_subplot(grid[i, j], xticks=[], yticks=[])
            if panel.regions is not None:
                marks.draw_regions(axes, panel.map, panel.regions)
            marks.draw_points(axes, panel.map, most=300, size=2.6)
            frame(axes, panel.map)
            axes.set_title("\n".join(names(line, "run", 38) for line in panel.title.split("\n")), fontsize=9, pad=4)
    plane = rows[0][0].map
    if len(plane.classes) <= 10 and all(panel.map.classes == plane.classes for row in rows for panel in row):
        labels = names.of_classes(plane.classes, 14)
        figure.legend(_class_entries(plane, names), labels, loc="lower center", ncols=10, borderaxespad=0.5)
    return figure


def label_axes(axes: Axes, plane: Map, names: Names) -> None:
    for axis, drawn in ((plane.x, axes.xaxis), (plane.y, axes.yaxis)):
        drawn.set_label_text(f"probability of {names(axis.name, 'class')}" if axis.is_probability else names(axis.name))
        if axis.ticks is not None:
            drawn.set_ticks(list(axis.ticks), _tick_labels(axis, names))
        elif axis.is_date:
            locator = date_locator()
            drawn.set_major_locator(locator)
            drawn.set_major_formatter(dates.AutoDateFormatter(locator))
        else:
            axes.locator_params(axis="x" if axis is plane.x else "y", nbins=6)
    axes.yaxis.get_offset_text().set_horizontalalignment("right")  # a factor such as 1e9, clear of the title
    if _is_slanted(plane.x, names):
        slant_labels(axes, 30)


def frame(axes: Axes, plane: Map) -> None:
    axes.set(xlim=plane.x.grid[[0, -1]], ylim=plane.y.grid[[0, -1]])
    axes.spines[:].set_visible(True)


def left_margin(plane: Map, names: Names) -> float:
    if plane.y.ticks is not None:
        room = max(map(text_width, _tick_labels(plane.y, names)), default=0)
        return room + (0.55 if plane.y.name else 0.2)
    return 1.3 if plane.y.is_date else 0.9


def _tick_labels(axis: Axis, names: Names) -> list[str]:
    return [names(tick, "value", 18) for tick in (axis.ticks or {}).values()]


def _draw_with_train_rows_in_front(axes: Axes, plane: Map) -> None:
    """The others are faded, since it is the train rows that an overfitted boundary bends around."""
    is_train = plane.splits == TRAIN
    if not is_train.any():  # with folds
        marks.draw_points(axes, plane)
        return
    n_before = len(axes.collections)
    marks.draw_points(axes, dataclasses.replace(plane, splits=np.where(is_train, UNUSED, plane.splits)), 150, size=3.4)
    for faded in axes.collections[n_before:]:
        faded.set_alpha(0.45)
    marks.draw_points(axes, dataclasses.replace(plane, splits=np.where(is_train, TRAIN, UNUSED)))


def _is_slanted(axis: Axis, names: Names) -> bool:
    labels = _tick_labels(axis, names) if axis.is_discrete else []
    return axis.is_date or len(labels) * max(map(text_width, labels), default=0) > 4.4


def _margins(plane: Map, names: Names) -> Margins:
    """The legend's room follows the longest name, so the plot keeps its size."""
    classes = names.of_classes(plane.classes) if len(plane.classes) <= MOST_NAMED else []
    right = 0.1 + _legend_columns(plane) * legend_width([*classes, "train and dev"])
    bottom = 0.55 if plane.x.name else 0.1
    if _is_slanted(plane.x, names):
        bottom += 0.5 * max(map(text_width, _tick_labels(plane.x, names)), default=0.7)
    return Margins(left=left_margin(plane, names), bottom=bottom, right=right)


def _map_figure(plane: Map, names: Names, title: str, note: str) -> tuple[Figure, Axes]:
    if plane.x.name and (n_off := int((~plane.holds).sum())):
        note += f" Not shown: {count(n_off, 'row')} with a gap, or with a rare or far-off value."
    figure = new_figure((4.9, 4.2 if plane.x.name else 4.9), _margins(plane, names), note)
    axes = figure.add_subplot(title=title)
    label_axes(axes, plane, names)
    return figure, axes


def _finish(axes: Axes, plane: Map, names: Names, entries: list[Line2D]) -> None:
    frame(axes, plane)
    handles: list[Artist] = [*_class_entries(plane, names), *_split_entries(plane), *entries]
    legend_beside(axes, handles, _legend_columns(plane))


def _legend_columns(plane: Map) -> int:
    return 2 if 14 < len(plane.classes) <= MOST_NAMED else 1


def _class_entries(plane: Map, names: Names) -> list[Patch]:
    if len(plane.classes) > MOST_NAMED:
        return []
    pairs = zip(class_colours(len(plane.classes)), names.of_classes(plane.classes), strict=True)
    return [Patch(color=colour, label=name) for colour, name in pairs]


def _split_entries(plane: Map) -> list[Line2D]:
    titles = {name: name for name in marks.SPLIT_MARKERS if SPLITS.index(name) in plane.splits}
    if TRAIN not in plane.splits:  # with folds
        titles["dev"] = "train and dev"
    return [Line2D([], [], color=GREY, marker=marks.SPLIT_MARKERS[name], ls="", label=titles[name]) for name in titles]


def _boundary_entry() -> Line2D:
    return Line2D([], [], color=INK, linewidth=1.1, label="boundary")
