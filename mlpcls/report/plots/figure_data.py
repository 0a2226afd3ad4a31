"""What a run's figures and report are made from, read from its folder."""

import contextlib
import functools
import math
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mlpcls import metrics, storage
from mlpcls.data.encoding import Encoder, pixel_columns
from mlpcls.data.splits import SPLITS
from mlpcls.explain.explanation import MAX_RANKED_COLUMNS, Explanation, explain
from mlpcls.model.custom.loading import Builder
from mlpcls.prediction.model_file import load_classifier
from mlpcls.report.plots.grid import MAX_CATEGORIES, FeatureGrid, Regions
from mlpcls.runs import folders
from mlpcls.runs.records import PlotInputs, read_summary

REGIONS = "regions.safetensors"  # of a user's own module, which can't be asked again unless its code is named
RESOLUTION = 160
MAX_GRID_COST = 8e10  # in the units of `cost_per_row`: about half a second of one core
MAX_GRID_VALUES = 1e7  # points × classes
N_EXPLAINED_COLUMNS = 6
SMALLEST_UNNAMED_IMAGE_SIDE = (
    8  # below this, too many ordinary tables have a square number of columns
)


@dataclass(frozen=True)
class ScoredRows:
    """Rows of the split that says most about new rows."""

    split: str
    inputs: np.ndarray
    labels: np.ndarray
    log_probabilities: np.ndarray
    predictions: np.ndarray


class FigureData:
    def __init__(self, folder: Path, builder: Builder | None = None) -> None:
        self.folder = folder
        self.summary = read_summary(folder)
        self.config = folders.read_config(folder)
        self.plot_inputs = PlotInputs.load(folder)
        self.classifier = load_classifier(folders.model_path(folder), builder)
        self.classes = self.classifier.classes
        self.encoder = self.classifier.encoder
        self.has_code = builder is not None or not self.classifier.needs_users_code
        self.has_diverged = self.summary.divergence is not None
        self.can_explain = len(self.encoder.formats) <= MAX_RANKED_COLUMNS and not self.has_diverged
        self.pixels = find_pixels(self.encoder, self.plot_inputs.inputs)
        # Of a table, a report shows the columns. Of a lab or of images, it shows the network.
        self.shows_the_network = self.config.is_lab or self.pixels is not None
        split = self.summary.main_split
        rows = self.plot_inputs.splits == SPLITS.index(split)
        predicted = self.plot_inputs.log_probabilities[rows].astype(float)
        predictions = self.classifier.decide(predicted)
        self.scored = ScoredRows(
            split,
            self.plot_inputs.inputs[rows],
            self.plot_inputs.labels[rows],
            predicted,
            predictions,
        )
        class_sizes = np.sum(self.summary.train["confusion"], axis=1)
        self.rarer_class = metrics.rarer_class(class_sizes) if len(self.classes) == 2 else None
        n_points = min(
            MAX_GRID_COST / self.classifier.cost_per_row, MAX_GRID_VALUES / len(self.classes)
        )
        self.grid = self.grid_of(int(np.clip(np.sqrt(n_points), 24, RESOLUTION)))

    def grid_of(self, resolution: int) -> FeatureGrid:
        return FeatureGrid(
            self.encoder, self.plot_inputs.inputs, self.plot_inputs.labels, resolution
        )

    def regions(self) -> Regions | None:
        """Over the grid. Without its code, a user's module has those that an earlier drawing stored, if any."""
        path = self.folder / REGIONS
        if self.has_code:
            regions = self.grid.regions(self.classifier)
            if self.classifier.needs_users_code:
                with contextlib.suppress(
                    OSError
                ):  # a figure may be asked of a folder that can't be written to
                    storage.save(path, "regions", vars(regions), {})
            return regions
        if not path.exists():
            return None
        with storage.loading(path, "regions") as (arrays, _):
            return Regions(**arrays)

    @functools.cached_property
    def explanation(self) -> Explanation:
        return explain(self.classifier, self.plot_inputs.sample(), N_EXPLAINED_COLUMNS)

    def texts(self) -> list[str]:
        """The user's column names, units, categories and words that a figure may show."""
        units = [number.format.unit for number in self.encoder.numbers]
        categories = [
            name for each in self.encoder.categories for name in each.level_names[:MAX_CATEGORIES]
        ]
        tokens = [token for text in self.encoder.texts for token in text.tokens]
        return [*self.encoder.formats, *units, *categories, *tokens]


def find_pixels(encoder: Encoder, inputs: np.ndarray) -> np.ndarray | None:
    """Each pixel's index in an encoded row, `[height, width]` or `[height, width, 3]`, if the rows are images.

    Flat vectors and numbered columns count if they are called pixels, or are correlated like them. An index of −1 is a
    blank pixel that an older model dropped.
    """
    numbers = {number.name: index for index, number in enumerate(encoder.numbers)}
    names = pixel_columns(encoder.layout, encoder.target)
    candidates = [
        (each.name, np.reshape(encoder.indices(each.name), each.format.shape))
        for each in encoder.vectors
        if each.format.shape
    ]
    if names and numbers.keys() >= encoder.formats.keys() & names != set():
        candidates.append((names[0], np.array([numbers.get(name, -1) for name in names])))
    for name, indices in candidates:
        pixels, side = indices.squeeze(), math.isqrt(indices.size)
        if pixels.ndim == 2 or (pixels.ndim == 3 and 3 in pixels.shape[::2]):
            return np.moveaxis(pixels, 0, 2) if pixels.shape[2:] not in ((), (3,)) else pixels
        if pixels.ndim == 1 and side**2 == pixels.size:
            pixels = pixels.reshape(side, side)
            if re.search("(?i)pix|px", name) or (
                side >= SMALLEST_UNNAMED_IMAGE_SIDE and _correlate_as_pixels(pixels, inputs)
            ):
                return pixels
    return None


def as_images(pixels: np.ndarray, values: np.ndarray, blank: float) -> np.ndarray:
    """From `[n, numeric columns]` to `[n, side, side]`."""
    return np.where(pixels >= 0, values[:, pixels], blank)


def _correlate_as_pixels(pixels: np.ndarray, inputs: np.ndarray) -> bool:
    """A pixel is more like the one below it than like those beside that, which a series of measurements isn't."""
    side = len(pixels)
    flat = as_images(pixels, inputs[:500].astype(float), 0).reshape(-1, side**2)
    flat = (flat - flat.mean(axis=0)) / np.maximum(flat.std(axis=0), 1e-9)

    def correlation(lag: int) -> float:
        return float((flat[:, lag:] * flat[:, :-lag]).mean())

    return (
        min(correlation(1), correlation(side))
        > max(correlation(side - 2), correlation(side + 2), 0) + 0.05
    )
