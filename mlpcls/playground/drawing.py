"""What the user has drawn and erased on a plane, and the points that result."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import BaseModel, Field

from mlpcls.data.splits import DEV, TRAIN
from mlpcls.playground.points import Points
from mlpcls.playground.settings import DRAWING_PREFIX, Settings
from mlpcls.report.plots.grid import MAX_NAMED

DEV_EVERY = 5  # one in so many of a class's visible points is a dev point
ERASER_RADIUS = 0.04  # as a share of the plot, and as in page/plane.js
N_DIGITS = 3  # a mark is rounded to a thousandth of the plot or finer, to keep the address short

Coordinate = Annotated[float, Field(ge=-1e30, le=1e30)]
Radius = Annotated[float, Field(ge=1e-30, le=1e30)]


class Dot(NamedTuple):
    """A point that the user has drawn."""

    x: Coordinate
    y: Coordinate
    label: Annotated[int, Field(ge=0, lt=MAX_NAMED)]


class Erasure(NamedTuple):
    """An ellipse in which the user has erased the visible points."""

    x: Coordinate
    y: Coordinate
    x_radius: Radius
    y_radius: Radius


class Drawing(BaseModel):
    """The user's marks, in the order in which they were made.

    Swapped axes are the same plane, so a mark's x is the column whose name sorts first.
    """

    n_classes: Annotated[int, Field(le=MAX_NAMED)] = 0
    marks: list[Dot | Erasure] = []


def drawing_key(settings: Settings, columns: tuple[str, str]) -> str:
    """Return the key of the setting that holds the drawing on these columns of the data set."""
    return DRAWING_PREFIX + ".".join([settings["dataset"], *sorted(columns)])


def make_marks(
    points: Points, positions: Sequence[tuple[float, float]], label: int | None
) -> list[Dot | Erasure]:
    """Return a dot of this class at each position in the plot. With no class, they are erasures."""
    by_name = np.argsort(points.columns)
    n_decimals = N_DIGITS - math.floor(math.log10(points.spans.min()))
    x_radius, y_radius = (ERASER_RADIUS * points.spans[by_name]).round(n_decimals).tolist()
    marks: list[Dot | Erasure] = []
    for position in positions:
        x, y = points.values_at(np.array(position))[by_name].round(n_decimals).tolist()
        if label is None:
            marks.append(Erasure(x, y, x_radius, y_radius))
        else:
            marks.append(Dot(x, y, label))
    return marks


def apply_drawing(points: Points, drawing: Drawing) -> Points:
    """Return the points as the drawing leaves them."""
    points = _with_classes(points, drawing.n_classes)
    by_axis = np.argsort(points.columns)
    # Marks of one tool that follow each other are applied at once, which is much faster.
    for label, marks in itertools.groupby(drawing.marks, _label_of):
        stroke = np.array(list(marks))
        xy = stroke[:, :2][:, by_axis]
        if label is None:
            radii = stroke[:, 2:4][:, by_axis]
            points = _without_erased(points, xy, radii)
        else:
            points = _with_dots(points, xy, label)
    return points


def _label_of(mark: Dot | Erasure) -> int | None:
    return mark.label if isinstance(mark, Dot) else None


def _with_classes(points: Points, n_classes: int) -> Points:
    """Add classes until there are so many. Their names sort after those of the others."""
    classes = list(points.classes)
    prefix = "" if all(name.isdigit() for name in classes) else "~"
    number = len(classes)
    while len(classes) < n_classes:
        name = f"{prefix}{number}"
        if name not in classes:
            classes.append(name)
        number += 1
    return replace(points, classes=classes)


def _with_dots(points: Points, xy: np.ndarray, label: int) -> Points:
    """Add points of one class."""
    # The plot grows to hold them, since less noise may have shrunk it after they were drawn.
    corners = np.concatenate([points.bounds, xy])
    return replace(
        _with_classes(points, label + 1),
        bounds=np.stack([corners.min(axis=0), corners.max(axis=0)]),
        xy=np.concatenate([points.xy, xy]),
        labels=np.append(points.labels, np.full(len(xy), label)),
        splits=np.append(points.splits, _new_splits(points, label, len(xy))),
    )


def _new_splits(points: Points, label: int, n_new: int) -> list[int]:
    """Split a class's new points into train and dev. None is a test row, since it has been seen."""
    of_class = points.labels == label
    n_visible = np.sum(of_class & points.is_visible)
    n_dev = np.sum(of_class & (points.splits == DEV))
    splits = []
    for _ in range(n_new):
        n_visible += 1
        if (n_dev + 1) * DEV_EVERY <= n_visible:
            splits.append(DEV)
            n_dev += 1
        else:
            splits.append(TRAIN)
    return splits


def _without_erased(points: Points, centres: np.ndarray, radii: np.ndarray) -> Points:
    """Remove the visible points that lie inside any of these ellipses."""
    is_erased = np.zeros(len(points.xy), bool)
    for centre, radius in zip(centres, radii, strict=True):
        offsets = (points.xy - centre) / radius
        is_erased |= points.is_visible & (np.hypot(offsets[:, 0], offsets[:, 1]) <= 1)
    kept = ~is_erased
    return replace(
        points, xy=points.xy[kept], labels=points.labels[kept], splits=points.splits[kept]
    )
