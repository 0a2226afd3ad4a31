"""A matrix of shaded cells, each with its text."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.image import AxesImage

from mlpcls.report.plots.colours import INK
from mlpcls.report.plots.layout import labels_height, must_slant, set_x_ticks, text_width, unwrapped
from mlpcls.report.plots.style import StyledFigure

# Sizes in inches.
WIDTH_PER_CHARACTER = 0.11
MIN_ROW_HEIGHT = 0.33
MIN_WIDTH = 3.2
MIN_HEIGHT = 2.8
MAX_SIDE = 11

SLANT_EXTENT = 0.7  # of a label's length, across and down, at 45 degrees
MAX_FONT_SIZE = 13
FONT_SIZE_PER_INCH = 95  # of the room for one character
MAX_DARK_GREEN = 0.6  # a colour with less green, which is most of its brightness, needs white text


def heat_map(
    values: np.ndarray, rows: list[str], columns: list[str], texts: np.ndarray, **colouring: Any
) -> tuple[StyledFigure, Axes]:
    """Draw the matrix `values`, in a figure that fits its labels. `colouring` goes to `imshow`."""
    n_characters = max(3, *map(len, texts.flat))
    width = WIDTH_PER_CHARACTER * n_characters * len(columns)
    width = float(np.clip(width, MIN_WIDTH, MAX_SIDE))
    height = max(MIN_ROW_HEIGHT * len(rows), labels_height(rows))
    height = float(np.clip(height, MIN_HEIGHT, MAX_SIDE))
    slant = 0.0
    if must_slant(columns, width):
        slant = SLANT_EXTENT * text_width(unwrapped(columns))
    figure = StyledFigure(width + 0.7 + max(text_width(rows), slant), height + 0.9 + slant)

    axes = figure.add_subplot()
    image = axes.imshow(values, aspect="auto", interpolation="nearest", **colouring)
    set_x_ticks(axes, range(len(columns)), columns, width)
    axes.set_yticks(range(len(rows)), rows)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)

    font_size = min(MAX_FONT_SIZE, FONT_SIZE_PER_INCH * width / len(columns) / n_characters)
    style: dict[str, Any] = {"ha": "center", "va": "center", "size": font_size, "in_layout": False}
    is_dark = _is_dark(image, values)
    for (i, j), text in np.ndenumerate(texts):
        if text:
            axes.text(j, i, str(text), color="white" if is_dark[i, j] else INK, **style)
    return figure, axes


def _is_dark(image: AxesImage, values: np.ndarray) -> np.ndarray:
    """Whether each cell is so dark that its text must be white. A cell of NaN is blank."""
    green = image.to_rgba(values)[..., 1]
    return np.isfinite(values) & (green < MAX_DARK_GREEN)
