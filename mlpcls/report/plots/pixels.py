"""Columns that are the pixels of a square image."""

import collections
import math
import re
from dataclasses import dataclass

import numpy as np

from mlpcls.data.encoding import Encoder

SMALLEST_SIDE = 4
SMALLEST_UNNAMED_SIDE = 8  # below this, too many ordinary tables have a square number of columns


@dataclass(frozen=True)
class Pixels:
    places: np.ndarray  # [side, side]: each pixel's place in an encoded row, or −1 for one that was dropped as blank

    def arrange(self, values: np.ndarray, blank: float) -> np.ndarray:
        """From a value for each of the encoder's numbers, `[n, numbers]`, to pictures `[n, side, side]`."""
        return np.where(self.places >= 0, values[:, self.places], blank)


def find_pixels(encoder: Encoder, inputs: np.ndarray) -> Pixels | None:
    """A square number of numbered columns, which are either called pixels or behave like them."""
    by_stem = collections.defaultdict(list)
    for name in encoder.layout:
        if name != encoder.target:
            by_stem[re.sub(r"\d+", "", name).casefold()].append(name)
    stem, names = max(by_stem.items(), key=lambda pair: len(pair[1]))
    side = math.isqrt(len(names))
    numbers = {number.name: place for place, number in enumerate(encoder.numbers)}
    used = [name for name in names if name in encoder.formats]
    if side < SMALLEST_SIDE or side**2 != len(names) or not used or not numbers.keys() >= set(used):
        return None
    pixels = Pixels(np.array([numbers.get(name, -1) for name in names]).reshape(side, side))
    if re.search("pix|px", stem) or (side >= SMALLEST_UNNAMED_SIDE and _has_rows(pixels, inputs)):
        return pixels
    return None


def _has_rows(pixels: Pixels, inputs: np.ndarray) -> bool:
    """A pixel is more like the one below it than like those beside that, which a series of measurements isn't."""
    side = len(pixels.places)
    flat = pixels.arrange(inputs[:500].astype(float), 0).reshape(-1, side**2)
    flat = (flat - flat.mean(axis=0)) / np.maximum(flat.std(axis=0), 1e-9)

    def likeness(lag: int) -> float:
        return float((flat[:, lag:] * flat[:, :-lag]).mean())

    return min(likeness(1), likeness(side)) > max(likeness(side - 2), likeness(side + 2), 0) + 0.05
