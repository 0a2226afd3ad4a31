"""Finds out whether a run's rows are images, and arranges their values as images."""

import math
import re

import numpy as np

from mlpcls.data.encoding import Encoder, pixel_columns

DROPPED = -1  # the index of a blank pixel that an older model dropped
N_CHANNELS = 3  # of a colour image
PIXEL_NAME = re.compile("pix|px", re.IGNORECASE)

# For values whose name doesn't say that they are pixels.
MIN_UNNAMED_SIDE = 8  # below this, too many ordinary tables have a square number of columns
MAX_CORRELATED_ROWS = 500
MIN_CORRELATION_MARGIN = 0.05  # by which neighbours must be more alike than pixels further apart


def find_pixels(encoder: Encoder, inputs: np.ndarray) -> np.ndarray | None:
    """Return each pixel's index in an encoded row, or None if the rows aren't images.

    The result is `[height, width]`, or `[height, width, 3]` for colour.
    """
    for name, indices in _candidates(encoder):
        pixels = _as_image(name, indices.squeeze(), inputs)
        if pixels is not None:
            return pixels
    return None


def as_images(pixels: np.ndarray, values: np.ndarray, blank: float) -> np.ndarray:
    """Arrange `values`, which are laid out like encoded rows, as `[rows, *pixels.shape]`."""
    return np.where(pixels == DROPPED, blank, values[:, pixels])


def _candidates(encoder: Encoder) -> list[tuple[str, np.ndarray]]:
    """Return the name and the indices of each vector, and of the numbered columns together."""
    candidates = []
    for vector in encoder.vectors:
        if vector.format.shape:
            indices = np.reshape(encoder.indices(vector.name), vector.format.shape)
            candidates.append((vector.name, indices))

    index_of_number = {number.name: index for index, number in enumerate(encoder.numbers)}
    names = pixel_columns(encoder.layout, encoder.target)
    used_names = encoder.formats.keys() & names
    if used_names and used_names <= index_of_number.keys():
        indices = np.array([index_of_number.get(name, DROPPED) for name in names])
        candidates.append((names[0], indices))
    return candidates


def _as_image(name: str, indices: np.ndarray, inputs: np.ndarray) -> np.ndarray | None:
    """Give the indices an image's shape, or return None if they are no image.

    A flat list is a square image if its values are called pixels, or are correlated like them.
    """
    if indices.ndim == 2:
        return indices
    if indices.ndim == 3 and indices.shape[2] == N_CHANNELS:
        return indices
    if indices.ndim == 3 and indices.shape[0] == N_CHANNELS:
        return np.moveaxis(indices, 0, 2)

    side = math.isqrt(indices.size)
    if indices.ndim != 1 or side**2 != indices.size:
        return None
    square = indices.reshape(side, side)
    if PIXEL_NAME.search(name):
        return square
    if side >= MIN_UNNAMED_SIDE and _correlate_as_pixels(square, inputs):
        return square
    return None


def _correlate_as_pixels(pixels: np.ndarray, inputs: np.ndarray) -> bool:
    """Whether a value is more like the one below it than like those two steps beside that one.

    Pixels are, and a series of measurements isn't.
    """
    side = len(pixels)
    images = as_images(pixels, inputs[:MAX_CORRELATED_ROWS].astype(float), blank=0)
    flat = images.reshape(-1, side**2)
    standardized = (flat - flat.mean(axis=0)) / np.maximum(flat.std(axis=0), 1e-9)

    def correlation(lag: int) -> float:
        return float((standardized[:, lag:] * standardized[:, :-lag]).mean())

    of_neighbours = min(correlation(1), correlation(side))
    of_others = max(correlation(side - 2), correlation(side + 2), 0)
    return of_neighbours > of_others + MIN_CORRELATION_MARGIN
