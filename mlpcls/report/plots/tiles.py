"""Figures of many small pictures: the first layer's units, their weights on an image, and misread images."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure

from mlpcls.report.plots.palette import GREY, PALETTE, class_colours
from mlpcls.report.plots.scene import Scene, Units
from mlpcls.report.plots.style import Margins, Names, new_figure

TILES_IN_A_ROW = 8
TILE_INCHES = 1.05
GAP = 0.1  # beside a tile, in tiles' widths
CAPTION_ROOM = 0.4  # above it
MOST_WRITTEN_WEIGHTS = 3


def units(scene: Scene, names: Names) -> Figure:
    shown = scene.units
    assert shown is not None
    plane = scene.data
    columns = f"{names(plane.x.name, most=20)} and {names(plane.y.name, most=20)}"
    note = f"Each tile is one unit's output over {columns}. {_unit_note(shown)}"
    sheet = _Sheet(_unit_captions(shown), "What the first layer's units respond to", note)
    sheet.colour_bar(sheet.paste(shown.pictures, cmap="gray"))
    some = np.flatnonzero(plane.holds)[:: 1 + len(plane.labels) // 150]
    x, y = ((axis.points[some] - axis.grid[0]) / np.ptp(axis.grid) for axis in (plane.x, plane.y))
    for label, colour in enumerate(class_colours(len(plane.classes))[: len(PALETTE)]):
        own = plane.labels[some] == label
        places = sheet.corners[:, None] + np.stack([x[own], y[own]], axis=1)  # [tiles, rows, 2]
        dots: dict[str, Any] = {"markersize": 2.6, "markeredgecolor": "white", "markeredgewidth": 0.3}
        sheet.axes.plot(*places.reshape(-1, 2).T, "o", color=colour, **dots)
    return sheet.figure


def weights(scene: Scene, names: Names) -> Figure:
    shown = scene.weights
    assert shown is not None
    note = "Each tile is one unit's weights on the scaled pixels: red excites it, and blue holds it back. "
    if shown.outgoing is None:  # a linear model, whose lone output stands for the second of two classes
        captions = names.of_classes(scene.classes, 14)[len(scene.classes) - shown.n_in_layer :][: len(shown.pictures)]
    else:
        captions = _unit_captions(shown)
        note += _unit_note(shown)
    sheet = _Sheet(captions, "The first layer's weights", note)
    reach = float(np.quantile(np.abs(shown.pictures), 0.995)) or 1.0
    sheet.colour_bar(sheet.paste(shown.pictures[:, ::-1], cmap="RdBu_r", vmin=-reach, vmax=reach))
    return sheet.figure


def mistakes(scene: Scene, names: Names) -> Figure:
    worst = scene.mistakes
    assert worst is not None
    classes = names.of_classes(scene.classes, 9)
    captions = [
        f"is {classes[label]}\nsaid {classes[prediction]}, {probability:.0%}"
        for label, prediction, probability in zip(worst.labels, worst.predictions, worst.probabilities, strict=True)
    ]
    note = "First come the images whose true class got the least probability."
    sheet = _Sheet(captions, f"The worst mistakes on {scene.scored.split} rows", note)
    sheet.paste(worst.pictures[:, ::-1], cmap="gray_r")
    return sheet.figure


class _Sheet:
    """Framed tiles under their captions, on one Axes: one for each would take longer than all other figures."""

    def __init__(self, captions: Sequence[str], title: str, note: str) -> None:
        n_columns = int(np.clip(len(captions), 4, TILES_IN_A_ROW))
        n_rows = math.ceil(len(captions) / n_columns)
        width = n_columns * (1 + GAP) - GAP
        height = n_rows * (1 + CAPTION_ROOM)
        margins = Margins(left=0.15, bottom=0.1, right=0.85, top=0.4)
        self.figure: Figure = new_figure((width * TILE_INCHES, height * TILE_INCHES), margins, note)
        self.axes: Axes = self.figure.add_subplot(xlim=(0, width), ylim=(0, height), autoscale_on=False)
        self.axes.set_title(title, pad=4)
        self.axes.set_axis_off()
        rows, columns = np.divmod(np.arange(len(captions)), n_columns)
        self.corners = np.stack([columns * (1 + GAP), (n_rows - 1 - rows) * (1 + CAPTION_ROOM)], axis=1)
        squares = list(self.corners[:, None] + [(0, 0), (1, 0), (1, 1), (0, 1)])
        frames = PolyCollection(squares, facecolors="none", edgecolors=GREY, linewidths=0.8, clip_on=False, zorder=3)
        self.axes.add_collection(frames).set_gid("frames")
        for (left, bottom), caption in zip(self.corners, captions, strict=True):
            self.axes.text(left, bottom + 1.04, caption, fontsize=7.5, va="bottom")

    def paste(self, pictures: np.ndarray, **colouring: Any) -> Any:
        """Each picture's first row is its lowest. All share one scale of colours."""
        colouring = {"vmin": pictures.min(), "vmax": pictures.max()} | colouring
        for (left, bottom), picture in zip(self.corners, pictures, strict=True):
            extent = (left, left + 1, bottom, bottom + 1)
            image = self.axes.imshow(
                picture, extent=extent, origin="lower", aspect="auto", interpolation="nearest", **colouring
            )
        return image

    def colour_bar(self, image: Any) -> None:
        right = self.axes.get_xlim()[1]
        place = self.axes.inset_axes((right + 0.12, 0, 0.1, 1), transform=self.axes.transData)
        self.figure.colorbar(image, cax=place).ax.tick_params(labelsize=8)


def _unit_captions(shown: Units) -> list[str]:
    assert shown.outgoing is not None
    captions = []
    for number, outgoing in zip(shown.numbers, shown.outgoing, strict=True):
        if len(outgoing) == 1:
            written = f"weight {outgoing[0]:+.3g}"
        elif len(outgoing) <= MOST_WRITTEN_WEIGHTS:
            written = " ".join(f"{weight:+.1f}" for weight in outgoing)
        else:
            written = f"length {np.linalg.norm(outgoing):.3g}"
        captions.append(f"unit {number}\n{written}")
    return captions


def _unit_note(shown: Units) -> str:
    assert shown.outgoing is not None
    n_next = shown.outgoing.shape[1]
    if n_next > MOST_WRITTEN_WEIGHTS:
        above = f"Above it stand its number and the length of its {n_next:,} outgoing weights."
    else:
        above = f"Above it stand its number and its outgoing {'weight' if n_next == 1 else 'weights'}."
    if len(shown.numbers) < shown.n_in_layer:
        return f"{above} These are the {len(shown.numbers)} most influential of {shown.n_in_layer:,} units."
    return f"{above} The most influential units come first."
