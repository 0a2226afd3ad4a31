"""What is drawn on a plane: regions, their edges, rows, and the classes' names."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap

from mlpcls.data.splits import SPLITS
from mlpcls.report.plots.palette import INK, MOST_NAMED, class_colours
from mlpcls.report.plots.scene import Map, Regions, TwoColumns
from mlpcls.report.plots.style import Names, as_percent, text_width

SPLIT_MARKERS = {"train": "o", "dev": "s", "test": "^"}
MOST_POINTS = 1_200  # of each split
MOST_WITHOUT_NAMES = 5  # classes, whose colours a reader can still look up in the legend
MOST_WRITTEN_CELLS = 40
LABEL_BOX = {"boxstyle": "round,pad=0.2", "facecolor": "white", "alpha": 0.9}


def draw_regions(axes: Axes, plane: Map, regions: Regions) -> None:
    """Each point takes its predicted class's colour, paler as the model is less sure."""
    n_classes = len(plane.classes)
    sureness = (regions.probabilities.max(axis=2) * n_classes - 1) / (n_classes - 1)
    strength = 0.07 + 0.29 * sureness[..., None]
    colours = class_colours(n_classes)[regions.classes[regions.probabilities.argmax(axis=2)]]
    paled = 1 - strength * (1 - colours)
    _fill(axes, plane, (255 * paled.clip(0, 1)).astype(np.uint8))
    draw_edges(axes, plane, regions)


def draw_edges(axes: Axes, plane: Map, regions: Regions) -> None:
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


def draw_chances(axes: Axes, pair: TwoColumns, label: int, names: Names) -> None:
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


def draw_points(axes: Axes, plane: Map, most: int = MOST_POINTS, size: float | None = None) -> np.ndarray:
    """Returns the rows that were drawn. Those of rare classes lie on top."""
    of_splits = {}
    for name in SPLIT_MARKERS:
        if len(rows := np.flatnonzero(plane.holds & (plane.splits == SPLITS.index(name)))):
            of_splits[name] = rows[:: math.ceil(len(rows) / most)]
    shown = np.concatenate([np.zeros(0, int), *of_splits.values()])
    size = size or point_size(len(shown))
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


def point_size(n_points: int) -> float:
    return float(np.clip(25 / (n_points + 1) ** 0.25, 3.4, 8))


def name_regions(axes: Axes, plane: Map, regions: Regions, names: Names) -> None:
    if regions.signposts:
        _name_classes(axes, plane, names, regions.signposts)
    elif len(plane.classes) > MOST_WITHOUT_NAMES:
        x, y = np.meshgrid(*_coordinates(plane, regions))
        predicted = regions.classes[regions.probabilities.argmax(axis=2)]
        _name_classes(axes, plane, names, _middles(x.ravel(), y.ravel(), predicted.ravel()))


def name_clusters(axes: Axes, plane: Map, names: Names) -> None:
    if len(plane.classes) > MOST_WITHOUT_NAMES:
        rows = plane.holds
        _name_classes(axes, plane, names, _middles(plane.x.points[rows], plane.y.points[rows], plane.labels[rows]))


def _chance_colours(low: float, high: float, cutoff: float, label: int) -> ListedColormap:
    """Each side of the cut-off has its class's colour, and all the shades, however little of that side is reached."""
    chances = np.linspace(low, high, 256)
    below = np.interp(chances, [low, min(high, cutoff)], [1, 0])
    above = np.interp(chances, [max(low, cutoff), high], [0, 1])
    is_above = chances > cutoff
    strength = 0.04 + 0.4 * np.where(is_above, above, below)[:, None]
    return ListedColormap(1 - strength * (1 - class_colours(2)[np.where(is_above, label, 1 - label)]))


def _coordinates(plane: Map, regions: Regions) -> tuple[np.ndarray, np.ndarray]:
    """Of the regions' own grid, which may be coarser than the axes'."""
    n_rows, n_columns, _ = regions.probabilities.shape
    across = np.linspace(plane.x.grid[0], plane.x.grid[-1], n_columns)
    return across, np.linspace(plane.y.grid[0], plane.y.grid[-1], n_rows)


def _fill(axes: Axes, plane: Map, picture: np.ndarray, **colouring: Any) -> Any:
    extent = (plane.x.grid[0], plane.x.grid[-1], plane.y.grid[0], plane.y.grid[-1])
    return axes.imshow(picture, extent=extent, origin="lower", aspect="auto", interpolation="bilinear", **colouring)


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
