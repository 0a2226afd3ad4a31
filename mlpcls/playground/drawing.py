"""What the user has drawn and erased on a plane, and the points that result."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any, NamedTuple, cast

import numpy as np
from pydantic import BaseModel, Field

from mlpcls.data.splits import DEV, TRAIN
from mlpcls.errors import InputError
from mlpcls.playground.points import Points
from mlpcls.playground.settings import DRAWING_PREFIX, Settings, drawings_in
from mlpcls.report.plots.colours import MAX_COLOURED_CLASSES

DEV_EVERY = 5  # one in so many of a class's visible points is a dev point
ERASER_RADIUS = 0.04  # as a share of the plot, and as in page/plane.js
N_DIGITS = 3  # a mark is rounded to a thousandth of the plot or finer, to keep the address short

Coordinate = Annotated[float, Field(ge=-1e30, le=1e30)]
Radius = Annotated[float, Field(ge=1e-30, le=1e30)]
Positions = Sequence[tuple[float, float]]  # in the plot, and at least one


class Dot(NamedTuple):
    """A point that the user has drawn."""

    x: Coordinate
    y: Coordinate
    label: Annotated[
        int, Field(ge=0, lt=MAX_COLOURED_CLASSES)
    ]  # an index into the drawing's classes


class Erasure(NamedTuple):
    """An ellipse in which the user has erased the visible points."""

    x: Coordinate
    y: Coordinate
    x_radius: Radius
    y_radius: Radius
    # That of the points on show at the time. Other points of the data set, as after a change of
    # its size or its noise, stay. With None, it erases whatever points there are.
    checksum: int | None = None


class Drawing(BaseModel):
    """The user's marks, in the order in which they were made.

    Swapped axes are the same plane, so a mark's x is the column whose name sorts first. It has its
    own list of class names, since a table may gain or lose a class after it was drawn on.
    """

    classes: Annotated[list[str], Field(max_length=MAX_COLOURED_CLASSES)] = []
    marks: list[Dot | Erasure] = []


def drawing_key(settings: Settings, columns: tuple[str, str]) -> str:
    """Return the key of the setting that holds the drawing on these columns of the data set."""
    return DRAWING_PREFIX + ".".join([settings["dataset"], *sorted(columns)])


def drawn_planes(settings: Settings, columns: Sequence[str]) -> list[tuple[str, str]]:
    """Return the pairs of these columns that have a drawing, on the chosen data set."""
    prefix = f"{DRAWING_PREFIX}{settings['dataset']}."
    pairs = []
    for key in drawings_in(settings):
        for x in columns:  # a name may hold dots, so the key can't just be split
            y = key.removeprefix(f"{prefix}{x}.")
            if y != key and y in columns:
                pairs.append((x, y))
    return pairs


def read_drawing(settings: Settings, points: Points) -> Drawing:
    """Return the drawing on the points' plane, which may be empty.

    If it names no classes, its labels count the data's classes, and then new ones.
    """
    text = settings.get(drawing_key(settings, points.columns), "{}")
    drawing = Drawing.model_validate_json(text)
    classes = list(drawing.classes or points.classes)
    labels = [mark.label for mark in drawing.marks if isinstance(mark, Dot)]
    while len(classes) <= max(labels, default=0):
        classes.append(_new_class_name(classes))
    return drawing.model_copy(update={"classes": classes})


def with_new_class(drawing: Drawing, points: Points) -> Drawing:
    """Return the drawing with a class that neither it nor the points have yet."""
    classes = _joined(drawing.classes, points.classes)
    return Drawing(classes=[*classes, _new_class_name(classes)], marks=drawing.marks)


def with_dots(drawing: Drawing, points: Points, positions: Positions, label: int) -> Drawing:
    """Return the drawing with a dot at each position. `label` counts the points' classes."""
    if label >= len(points.classes):
        raise InputError("There is no such class.")
    classes = _joined(drawing.classes, points.classes)
    own_label = classes.index(points.classes[label])
    centres = _as_stored(points, points.values_at(np.array(positions)))
    dots = [Dot(x, y, own_label) for x, y in centres]
    return Drawing(classes=classes, marks=[*drawing.marks, *dots])


def with_erasures(drawing: Drawing, points: Points, positions: Positions) -> Drawing:
    """Return the drawing with an erasure at each position, unless none of them meets a point."""
    centres = _as_stored(points, points.values_at(np.array(positions)))
    x_radius, y_radius = _as_stored(points, ERASER_RADIUS * points.spans)
    erasures = [Erasure(x, y, x_radius, y_radius, points.checksum) for x, y in centres]
    if not _find_erased(points, erasures).any():
        return drawing
    return Drawing(classes=drawing.classes, marks=[*drawing.marks, *erasures])


def _as_stored(points: Points, xy: np.ndarray) -> list[Any]:
    """Round values on the plot's two axes, and put them in the order of the columns' names."""
    n_decimals = N_DIGITS - math.floor(math.log10(points.spans.min()))
    return xy[..., np.argsort(points.columns)].round(n_decimals).tolist()


def apply_drawing(points: Points, drawing: Drawing) -> Points:
    """Return the points as the drawing leaves them."""
    points = replace(points, classes=_joined(points.classes, drawing.classes))
    # Marks of one tool that follow each other are applied at once, which is much faster.
    for label, marks in itertools.groupby(drawing.marks, _label_of):
        if label is None:
            erasures = cast(list[Erasure], list(marks))
            points = points.take(~_find_erased(points, erasures))
        else:
            xy = np.array([(mark.x, mark.y) for mark in marks])[:, np.argsort(points.columns)]
            points = _add_points(points, xy, points.classes.index(drawing.classes[label]))
    return points


def _label_of(mark: Dot | Erasure) -> int | None:
    return mark.label if isinstance(mark, Dot) else None


def _joined(first: list[str], second: list[str]) -> list[str]:
    """Return the first list of names, followed by those of the second that it lacks."""
    return list(dict.fromkeys([*first, *second]))


def _new_class_name(classes: list[str]) -> str:
    """Return a name that sorts after the others, so that they keep their colours."""
    if all(name.isdecimal() for name in classes):
        return str(1 + max(int(name) for name in classes))
    number = len(classes)
    while f"~{number}" in classes:
        number += 1
    return f"~{number}"


def _add_points(points: Points, xy: np.ndarray, label: int) -> Points:
    """Add points of one class. Each weighs as much as the average training point."""
    n_new = len(xy)
    train_weights = points.weights[points.splits == TRAIN]
    weight = train_weights.mean() if len(train_weights) else 1.0
    # The plot grows to hold them, since less noise may have shrunk it after they were drawn.
    corners = np.concatenate([points.bounds, xy])
    return replace(
        points,
        bounds=np.stack([corners.min(axis=0), corners.max(axis=0)]),
        xy=np.concatenate([points.xy, xy]),
        labels=np.append(points.labels, np.full(n_new, label)),
        splits=np.append(points.splits, _new_splits(points, label, n_new)),
        weights=np.append(points.weights, np.full(n_new, weight)),
        is_drawn=np.append(points.is_drawn, np.full(n_new, True)),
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


def _find_erased(points: Points, erasures: Sequence[Erasure]) -> np.ndarray:
    """Return which of the points these erasures remove."""
    x, y = points.xy[:, np.argsort(points.columns)].T
    is_erased = np.zeros(len(points.xy), bool)
    for erasure in erasures:
        distances = np.hypot((x - erasure.x) / erasure.x_radius, (y - erasure.y) / erasure.y_radius)
        has_same_data = erasure.checksum in (points.checksum, None)
        is_erased |= (distances <= 1) & (points.is_drawn | has_same_data)
    return is_erased & points.is_visible
