"""What a run's figures and report are made from, read from its folder."""

import contextlib
import functools
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mlpcls import metrics, storage
from mlpcls.data.splits import SPLITS, TEST
from mlpcls.explain.explanation import MAX_RANKED_COLUMNS, Explanation, explain
from mlpcls.model.architecture import Weights
from mlpcls.model.custom.loading import Builder
from mlpcls.prediction.ensemble import HiddenLayer
from mlpcls.prediction.model_file import load_classifier
from mlpcls.report.plots.grid import MAX_CATEGORIES, FeatureGrid
from mlpcls.report.plots.panel import Regions
from mlpcls.report.plots.pixels import find_pixels
from mlpcls.runs import folders
from mlpcls.runs.records import PlotInputs, read_summary

REGIONS_FILE = "regions.safetensors"
N_EXPLAINED_COLUMNS = 6

# The grid of the decision regions has this many points along each axis. A costly model gets fewer.
MAX_RESOLUTION = 160
MIN_RESOLUTION = 24
MAX_GRID_COST = 8e10  # in the units of `cost_per_row`: about half a second of one core
MAX_GRID_VALUES = 1e7  # points × classes


@dataclass(frozen=True)
class ScoredRows:
    """Rows of the split that says most about new rows."""

    split: str
    inputs: np.ndarray
    labels: np.ndarray
    log_probabilities: np.ndarray
    predictions: np.ndarray


class FigureData:
    """A finished run: its scores, config, model and a sample of its rows."""

    def __init__(self, folder: Path, builder: Builder | None = None) -> None:
        self.folder = folder
        self.summary = read_summary(folder)
        self.config = folders.read_config(folder)
        self.plot_inputs = PlotInputs.load(folder)
        self.classifier = load_classifier(folders.model_path(folder), builder)
        self.classes = self.classifier.classes
        self.encoder = self.classifier.encoder

        # Whether the model can be run. A user's module can't, unless its code is named again.
        self.has_code = builder is not None or not self.classifier.needs_users_code
        self.has_diverged = self.summary.divergence is not None
        self.can_explain = len(self.encoder.formats) <= MAX_RANKED_COLUMNS and not self.has_diverged
        self.pixels = find_pixels(self.encoder, self.plot_inputs.inputs)
        # Of a table, a report shows the columns. Of a lab or of images, it shows the network.
        self.shows_the_network = self.config.is_lab or self.pixels is not None

        self.rarer_class: int | None = None  # only of two classes
        if len(self.classes) == 2:
            class_sizes = np.sum(self.summary.train["confusion"], axis=1)
            self.rarer_class = metrics.rarer_class(class_sizes)
        self.scored = self._scored_rows()
        self.grid = self.grid_of(self._affordable_resolution())

    @property
    def is_sampled(self) -> bool:
        """Whether the run stores only some of the rows that it learnt from."""
        n_stored = np.count_nonzero(self.plot_inputs.splits != TEST)
        n_rows = self.summary.train["rows"]
        if self.summary.dev and not self.summary.dev_is_held_out:  # else they are train rows too
            n_rows += self.summary.dev["rows"]
        return n_stored < n_rows

    def grid_of(self, resolution: int) -> FeatureGrid:
        """Return a grid over the first two columns, with this many points along each."""
        rows = self.plot_inputs
        return FeatureGrid(self.encoder, rows.inputs, rows.labels, resolution, rows.unclipped)

    def regions(self) -> Regions | None:
        """Return the model's decision regions over the grid.

        Those of a user's module are stored, so that `compare` can draw them without its code.
        """
        path = self.folder / REGIONS_FILE
        if not self.has_code:
            return _load_regions(path)
        regions = self.grid.regions(self.classifier)
        if self.classifier.needs_users_code:
            with contextlib.suppress(OSError):  # a read-only folder should still get its figure
                storage.save(path, "regions", vars(regions), {})
        return regions

    def hidden_layers(
        self, inputs: np.ndarray, weights: Weights | None = None
    ) -> list[HiddenLayer]:
        """Return the first member's hidden layers on these rows, or none if they can't be seen.

        `weights`, such as a snapshot from training, take the place of the saved ones.
        """
        if not self.has_code:
            return []
        if weights is None:
            weights = self.classifier.ensembles[0].members[0]
        layers, _ = self.classifier.with_weights(weights).ensembles[0].forward_pass(inputs)
        return layers

    @functools.cached_property
    def explanation(self) -> Explanation:
        """The columns' importances, and the partial dependence on the most important ones."""
        return explain(self.classifier, self.plot_inputs.sample(), N_EXPLAINED_COLUMNS)

    def texts(self) -> list[str]:
        """Return the user's column names, units, categories and words that a figure may show."""
        texts = list(self.encoder.formats)
        texts += [number.format.unit for number in self.encoder.numbers]
        for category in self.encoder.categories:
            texts += category.level_names[:MAX_CATEGORIES]
        for text in self.encoder.texts:
            texts += text.tokens
        return texts

    def _scored_rows(self) -> ScoredRows:
        split = self.summary.main_split
        in_split = self.plot_inputs.splits == SPLITS.index(split)
        log_probabilities = self.plot_inputs.log_probabilities[in_split].astype(float)
        return ScoredRows(
            split=split,
            inputs=self.plot_inputs.inputs[in_split],
            labels=self.plot_inputs.labels[in_split],
            log_probabilities=log_probabilities,
            predictions=self.classifier.decide(log_probabilities),
        )

    def _affordable_resolution(self) -> int:
        points_by_time = MAX_GRID_COST / self.classifier.cost_per_row
        points_by_memory = MAX_GRID_VALUES / len(self.classes)
        resolution = math.sqrt(min(points_by_time, points_by_memory))
        return int(np.clip(resolution, MIN_RESOLUTION, MAX_RESOLUTION))


def _load_regions(path: Path) -> Regions | None:
    """Load the regions that an earlier drawing stored, if there was one."""
    if not path.exists():
        return None
    with storage.loading(path, "regions") as (arrays, _):
        return Regions(**arrays)
