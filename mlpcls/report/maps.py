"""Figures of rows on a plane: the data, the decision boundary, and the two columns that matter most."""

import math
from typing import Any

import numpy as np
from matplotlib import dates
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from mlpcls.data.splits import SPLITS, TRAIN
from mlpcls.errors import count
from mlpcls.report.palette import GREY, INK, MOST_NAMED, class_colours
from mlpcls.report.scene import Axis, Map, Panel, Regions, Scene, TwoColumns
from mlpcls.report.style import (
    Margins,
    Names,
    as_percent,
    legend_beside,
    legend_width,
    new_figure,
    slant_labels,
    text_width,
)

SPLIT_MARKERS = {"train": "o", "dev": "s", "test": "^"}
MOST_POINTS = 1_200  # of each split
MOST_RINGS = 200  # more would hide the points
MOST_RINGS_BY_OUTPUTS = (
    20  # there a mistake shows anyway, as a point on another colour, and mistakes lie close together
)
MOST_WITHOUT_NAMES = 5  # classes, whose colours a reader can still look up in the legend
MOST_WRITTEN_CELLS = 40
LABEL_BOX = {"boxstyle": "round,pad=0.2", "facecolor": "white", "alpha": 0.9}


def texts_of(plane: Map) -> list[str]:
    ticks = (tick for axis in (plane.x, plane.y) for tick in (axis.ticks or {}).values())
    return [*plane.classes, plane.x.name, plane.y.name, *ticks]


def data(scene: Scene, names: Names) -> Figure:
    plane = scene.data
    figure, axes = _map_figure(plane, names, "Data", plane.note)
    draw_points(axes, plane)
    _finish(axes, plane, names, [])
    if len(plane.classes) > MOST_WITHOUT_NAMES:
        rows = plane.holds
        _name_classes(axes, plane, names, _middles(plane.x.points[rows], plane.y.points[rows], plane.labels[rows]))
    return figure


def boundary(scene: Scene, names: Names) -> Figure:
    panel = scene.boundary
    assert panel is not None and panel.regions is not None and panel.predictions is not None
    plane = panel.map
    costs = "The boundary allows for the costs." if scene.summary["train"].get("costs") else ""
    figure, axes = _map_figure(plane, names, panel.title, f"{plane.note} {costs}")
    draw_regions(axes, plane, panel.regions)
    shown = draw_points(axes, plane)
    legend = [_boundary_entry()]
    wrong = shown[panel.predictions[shown] != plane.labels[shown]]
    is_by_outputs = plane.x.is_probability or bool(panel.regions.signposts)
    if 0 < len(wrong) <= (MOST_RINGS_BY_OUTPUTS if is_by_outputs else MOST_RINGS):
        size = _point_size(len(shown))
        ring: dict[str, Any] = {"marker": "o", "linestyle": "", "markerfacecolor": "none", "markeredgecolor": INK}
        places = (plane.x.points[wrong], plane.y.points[wrong])
        axes.plot(*places, markersize=1.9 * size, markeredgewidth=size / 8, gid="mistakes", **ring)
        legend.append(Line2D([], [], markersize=9, label="mistake", **ring))
    _finish(axes, plane, names, legend)
    name_regions(axes, plane, panel.regions, names)
    return figure


def two_columns(scene: Scene, names: Names) -> Figure:
    """Of two classes it shades the rarer's probability, since on average that class may be predicted nowhere."""
    pair = scene.two_columns
    assert pair is not None
    plane = pair.map
    note = "Behind the rows: the model's mean answer if every row had these two values, and kept its others."
    figure, axes = _map_figure(plane, names, "The two columns that matter most", f"{note} {plane.note}")
    if scene.rarer_class is None:
        draw_regions(axes, plane, pair.regions)
        name_regions(axes, plane, pair.regions, names)
    else:
        _draw_chances(axes, pair, scene.rarer_class, names)
        _draw_edges(axes, plane, pair.regions)
    draw_points(axes, plane, most=500)
    _finish(axes, plane, names, [_boundary_entry()] if len(pair.regions.classes) > 1 else [])
    return figure


def last_epoch(scene: Scene, names: Names) -> Figure:
    assert scene.best_and_last is not None
    plane = scene.best_and_last[0].map
    n_members = len(scene.summary.get("best_epochs", ()))
    whose = f"This is the first of {n_members} members." if n_members > 1 else ""
    margins = _margins(plane, names)._replace(top=0.65)
    figure = new_figure((8.2, 3.9), margins, f"{plane.note} {whose}")
    both = figure.subplots(1, 2, sharey=True, gridspec_kw={"wspace": 0.05})
    for axes, panel in zip(both, scene.best_and_last, strict=True):
        assert panel.regions is not None
        axes.set_title(panel.title, fontsize=11)
        label_axes(axes, panel.map, names)
        draw_regions(axes, panel.map, panel.regions)
        name_regions(axes, panel.map, panel.regions, names)
        draw_points(axes, panel.map)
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
                draw_regions(axes, panel.map, panel.regions)
            draw_points(axes, panel.map, most=300, size=2.6)
            frame(axes, panel.map)
            axes.set_title("\n".join(names(line, "run", 38) for line in panel.title.split("\n")), fontsize=9, pad=4)
    plane = rows[0][0].map
    if len(plane.classes) <= 10 and all(panel.map.classes == plane.classes for row in rows for panel in row):
        labels = names.of_classes(plane.classes, 14)
        figure.legend(_class_entries(plane, names), labels, loc="lower center", ncols=10, borderaxespad=0.5)
    return figure


def draw_regions(axes: Axes, plane: Map, regions: Regions) -> None:
    """Each point takes its predicted class's colour, paler as the model is less sure."""
    n_classes = len(plane.classes)
    sureness = (regions.probabilities.max(axis=2) * n_classes - 1) / (n_classes - 1)
    strength = 0.07 + 0.29 * sureness[..., None]
    colours = class_colours(n_classes)[regions.classes[regions.probabilities.argmax(axis=2)]]
    paled = 1 - strength * (1 - colours)
    _fill(axes, plane, (255 * paled.clip(0, 1)).astype(np.uint8))
    _draw_edges(axes, plane, regions)


def draw_points(axes: Axes, plane: Map, most: int = MOST_POINTS, size: float | None = None) -> np.ndarray:
    """Returns the rows that were drawn. Those of rare classes lie on top."""
    of_splits = {}
    for name in SPLIT_MARKERS:
        if len(rows := np.flatnonzero(plane.holds & (plane.splits == SPLITS.index(name)))):
            of_splits[name] = rows[:: math.ceil(len(rows) / most)]
    shown = np.concatenate([np.zeros(0, int), *of_splits.values()])
    size = size or _point_size(len(shown))
    sizes = np.bincount(plane.labels)
    is_rare = sizes[plane.labels] < sizes.max() / 5
    colours = class_colours(len(plane.classes))
    for name, rows in of_splits.items():
        for layer, own in enumerate((rows[~is_rare[rows]], rows[is_rare[rows]])):
            if len(own):
                axes.scatter(
                    plane.x.points[own],
                    plane.y.points[own],
                    s=(1.2 * size if name == "test" else size) ** 2,
                    c=colours[plane.labels[own]],
                    marker=SPLIT_MARKERS[name],
                    edgecolors="white",
                    linewidths=size / 14,
                    zorder=1 + layer / 2,
                    gid=name,
                )
    return shown


def name_regions(axes: Axes, plane: Map, regions: Regions, names: Names) -> None:
    if regions.signposts:
        _name_classes(axes, plane, names, regions.signposts)
    elif len(plane.classes) > MOST_WITHOUT_NAMES:
        x, y = np.meshgrid(*_coordinates(plane, regions))
        predicted = regions.classes[regions.probabilities.argmax(axis=2)]
        _name_classes(axes, plane, names, _middles(x.ravel(), y.ravel(), predicted.ravel()))


def label_axes(axes: Axes, plane: Map, names: Names) -> None:
    for axis, drawn in ((plane.x, axes.xaxis), (plane.y, axes.yaxis)):
        drawn.set_label_text(f"probability of {names(axis.name, 'class')}" if axis.is_probability else names(axis.name))
        if axis.ticks is not None:
            drawn.set_ticks(list(axis.ticks), _tick_labels(axis, names))
        elif axis.is_date:
            locator = dates.AutoDateLocator(minticks=2, maxticks=6)
            drawn.set_major_locator(locator)
            drawn.set_major_formatter(dates.AutoDateFormatter(locator))
        else:
            axes.locator_params(axis="x" if axis is plane.x else "y", nbins=6)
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


def _point_size(n_points: int) -> float:
    return float(np.clip(25 / (n_points + 1) ** 0.25, 3.4, 8))


def _coordinates(plane: Map, regions: Regions) -> tuple[np.ndarray, np.ndarray]:
    """Of the regions' own grid, which may be coarser than the axes'."""
    n_rows, n_columns, _ = regions.probabilities.shape
    return np.linspace(*plane.x.grid[[0, -1]], n_columns), np.linspace(*plane.y.grid[[0, -1]], n_rows)


def _fill(axes: Axes, plane: Map, picture: np.ndarray, **colouring: Any) -> Any:
    extent = (plane.x.grid[0], plane.x.grid[-1], plane.y.grid[0], plane.y.grid[-1])
    return axes.imshow(picture, extent=extent, origin="lower", aspect="auto", interpolation="bilinear", **colouring)


def _draw_edges(axes: Axes, plane: Map, regions: Regions) -> None:
    if len(regions.classes) < 2:
        return
    probabilities = regions.probabilities
    leader = probabilities.argmax(axis=2)
    ranked = np.sort(probabilities, axis=2)
    width = 1.1 if len(plane.classes) <= MOST_WITHOUT_NAMES else 0.5
    for i in range(len(regions.classes) - 1):  # the last class's edges are all drawn by its neighbours
        lead = probabilities[..., i] - np.where(leader == i, ranked[..., -2], ranked[..., -1])
        if lead.min() < 0 < lead.max():
            edge = axes.contour(*_coordinates(plane, regions), lead, levels=[0], colors=INK, linewidths=width)
            edge.set_gid("boundary")


def _chance_colours(low: float, high: float, cutoff: float, label: int) -> ListedColormap:
    """Each side of the cut-off has its class's colour, and all the shades, however little of that side is reached."""
    chances = np.linspace(low, high, 256)
    below = np.interp(chances, [low, min(high, cutoff)], [1, 0])
    above = np.interp(chances, [max(low, cutoff), high], [0, 1])
    is_above = chances > cutoff
    strength = 0.04 + 0.4 * np.where(is_above, above, below)[:, None]
    return ListedColormap(1 - strength * (1 - class_colours(2)[np.where(is_above, label, 1 - label)]))


def _draw_chances(axes: Axes, pair: TwoColumns, label: int, names: Names) -> None:
    plane = pair.map
    chances = pair.probabilities[..., label]
    cutoff = 0.5 if pair.costs is None else float(pair.costs[1 - label] / pair.costs.sum())
    low = float(chances.min())
    high = max(float(chances.max()), low + 1e-3)
    image = _fill(axes, plane, chances, cmap=_chance_colours(low, high, cutoff, label), vmin=low, vmax=high)
    bar = axes.figure.colorbar(image, cax=axes.inset_axes((1.04, 0, 0.035, 0.5)))
    bar.ax.yaxis.set_major_formatter(as_percent)
    bar.set_label(f"probability of {names(plane.classes[label], 'class', 16)}", fontsize=9)
    if plane.x.is_discrete and plane.y.is_discrete and plane.x.ticks and plane.y.ticks:
        cells = [(x, y) for x in plane.x.ticks for y in plane.y.ticks]
        for x, y in cells if len(cells) <= MOST_WRITTEN_CELLS else []:
            chance = chances[np.searchsorted(plane.y.grid, y), np.searchsorted(plane.x.grid, x)]
            _write(axes, (x, y), f"{chance:.1%}" if chance < 0.1 else f"{chance:.0%}", "none")


def _tick_labels(axis: Axis, names: Names) -> list[str]:
    return [names(tick, "value", 18) for tick in (axis.ticks or {}).values()]


def _is_slanted(axis: Axis, names: Names) -> bool:
    labels = _tick_labels(axis, names) if axis.is_discrete else []
    return axis.is_date or len(labels) * max(map(text_width, labels), default=0) > 4.4


def _margins(plane: Map, names: Names) -> Margins:
    """The legend's room follows the longest name, so the plot keeps its size."""
    classes = names.of_classes(plane.classes) if len(plane.classes) <= MOST_NAMED else []
    right = 0.1 + _legend_columns(plane) * legend_width([*classes, "train and dev"])
    bottom = 0.55 if plane.x.name else 0.1
    slant = 0.6 if _is_slanted(plane.x, names) else 0
    return Margins(left=left_margin(plane, names), bottom=bottom + slant, right=right)


def _map_figure(plane: Map, names: Names, title: str, note: str) -> tuple[Figure, Axes]:
    if plane.x.name and (n_off := int((~plane.holds).sum())):
        note += f" Not shown: {count(n_off, 'row')} with a gap, or with a rare or far-off value."
    figure = new_figure((4.9, 4.2 if plane.x.name else 4.9), _margins(plane, names), note.strip())
    axes = figure.add_subplot(title=title)
    label_axes(axes, plane, names)
    return figure, axes


def _finish(axes: Axes, plane: Map, names: Names, entries: list[Line2D]) -> None:
    frame(axes, plane)
    handles: list[Artist] = [*_class_entries(plane, names), *_split_entries(plane), *entries]
    legend_beside(axes, handles, _legend_columns(plane))


def _middles(x: np.ndarray, y: np.ndarray, labels: np.ndarray) -> dict[int, tuple[float, float]]:
    """For each class, the largest first, the one of its places that is nearest to their median."""
    places = np.stack([x, y], axis=1)
    middles = {}
    for label in np.argsort(-np.bincount(labels), kind="stable")[:MOST_NAMED]:
        if len(own := places[labels == label]):
            distances = np.abs(own - np.median(own, axis=0)) / np.maximum(np.ptp(places, axis=0), 1e-12)
            middles[int(label)] = tuple(own[distances.sum(axis=1).argmin()])
    return middles


def _name_classes(axes: Axes, plane: Map, names: Names, places: dict[int, tuple[float, float]]) -> None:
    """A name that would cover an earlier one is left out."""
    colours = class_colours(len(plane.classes))
    classes = names.of_classes(plane.classes, 24 if len(places) <= 8 else 16)
    per_inch = np.array([np.ptp(plane.x.grid), np.ptp(plane.y.grid)]) / axes.bbox.size * axes.figure.dpi
    taken: list[tuple[np.ndarray, np.ndarray]] = []
    for label, (x, y) in places.items():
        half = per_inch * (0.03 + 0.45 * text_width(classes[label]), 0.09)
        centre = np.array([np.clip(x, plane.x.grid[0] + 1.1 * half[0], plane.x.grid[-1] - 1.1 * half[0]), y])
        if not any((np.abs(centre - other) < half + other_half).all() for other, other_half in taken):
            _write(axes, (centre[0], centre[1]), classes[label], colours[label])
            taken.append((centre, half))


def _write(axes: Axes, place: tuple[float, float], text: str, edge: Any) -> None:
    axes.text(*place, text, fontsize=8, ha="center", va="center", bbox=LABEL_BOX | {"edgecolor": edge}, zorder=5)


def _legend_columns(plane: Map) -> int:
    return 2 if 14 < len(plane.classes) <= MOST_NAMED else 1


def _class_entries(plane: Map, names: Names) -> list[Patch]:
    if len(plane.classes) > MOST_NAMED:
        return []
    pairs = zip(class_colours(len(plane.classes)), names.of_classes(plane.classes), strict=True)
    return [Patch(color=colour, label=name) for colour, name in pairs]


def _split_entries(plane: Map) -> list[Line2D]:
    titles = {name: name for name in SPLIT_MARKERS if SPLITS.index(name) in plane.splits}
    if TRAIN not in plane.splits:  # with folds
        titles["dev"] = "train and dev"
    return [Line2D([], [], color=GREY, marker=SPLIT_MARKERS[name], ls="", label=titles[name]) for name in titles]


def _boundary_entry() -> Line2D:
    return Line2D([], [], color=INK, linewidth=1.1, label="boundary")
