"""A grid over the first two columns, on which a model is asked for its decision regions.

Nothing here needs matplotlib.
"""

from typing import NamedTuple

import numpy as np

from mlpcls.data.categories import UNKNOWN, CategoricalFeature
from mlpcls.data.encoding import Encoder, NumericFeature
from mlpcls.prediction.classifier import Classifier
from mlpcls.report.plots.own_values import Unclipped, own_values
from mlpcls.report.plots.panel import MAX_DAYS, Axis, Panel, Regions, grid_over, strip_axis

MAX_CATEGORIES = 12  # on an axis: the most frequent


class GridColumn(NamedTuple):
    """A column that the grid runs along."""

    axis: Axis
    input_index: int  # where its value is in an encoded row
    encoded_grid: np.ndarray  # the encoded value at each point of the axis


class FeatureGrid:
    """The first two columns as axes in their own units, over the range of some encoded rows.

    `unclipped` holds those rows' own values in the columns that scaling clips.
    """

    def __init__(
        self,
        encoder: Encoder,
        inputs: np.ndarray,
        labels: np.ndarray,
        resolution: int,
        unclipped: Unclipped | None = None,
    ) -> None:
        self.encoder = encoder
        self.inputs = inputs
        self.labels = labels
        self.resolution = resolution
        self.unclipped = unclipped or {}

        # The grid is exact if its two axes fix all of the network's inputs.
        has_cycles_or_vectors = encoder.n_numbers > len(encoder.numbers)
        n_columns = len(encoder.formats)
        self.is_exact = n_columns <= 2 and not encoder.texts and not has_cycles_or_vectors
        self.is_2d = self.is_exact and n_columns == 2

        columns = [self._numeric_column(number) for number in encoder.numbers[:2]]
        columns += [self._categorical_column(category) for category in encoder.categories[:2]]
        self._columns = columns[:2]

        axes = [column.axis for column in self._columns]
        axes += [self._jitter_axis(seed) for seed in (1, 2)]  # in case there are too few columns
        self.x, self.y = axes[:2]

    def mesh(self) -> np.ndarray:
        """Return an encoded row for each point of the grid, with x running fastest."""
        mesh = np.zeros((self.resolution**2, self.inputs.shape[1]), np.float32)
        first_indicator = self.encoder.n_numbers + len(self.encoder.categories)
        mesh[:, first_indicator:] = UNKNOWN  # which says that no number is missing
        y_indices, x_indices = np.divmod(np.arange(len(mesh)), self.resolution)
        for column, indices in zip(self._columns, (x_indices, y_indices), strict=False):
            mesh[:, column.input_index] = column.encoded_grid[indices]
        return mesh

    def regions(self, classifier: Classifier) -> Regions:
        """Predict every point of the grid."""
        with np.errstate(all="ignore"):  # a diverged network overflows
            probabilities = np.exp(classifier.log_probabilities(self.mesh()))
        probabilities = probabilities.reshape(self.resolution, self.resolution, -1)
        return Regions.from_probabilities(probabilities, classifier.costs)

    def panel(
        self,
        classes: list[str],
        splits: np.ndarray,
        regions: Regions | None = None,
        title: str = "",
    ) -> Panel:
        """Return the scatter plot of the rows on these axes."""
        return Panel(self.x, self.y, classes, self.labels, splits, regions, title)

    def _numeric_column(self, number: NumericFeature) -> GridColumn:
        indices = self.encoder.indices(number.name)
        values = own_values(number, indices[0], self.inputs, self.unclipped)
        if number.flags_gaps:
            is_missing = self.inputs[:, indices[-1]] != UNKNOWN
            values[is_missing] = np.nan
        grid = grid_over(values, self.labels, self.resolution)

        return GridColumn(_numeric_axis(number, grid, values), indices[0], number.scale(grid))

    def _categorical_column(self, category: CategoricalFeature) -> GridColumn:
        index = self.encoder.indices(category.name)[0]
        shown = category.level_names[:MAX_CATEGORIES]
        codes = self.inputs[:, index]
        codes = np.where((codes >= 0) & (codes < len(shown)), codes, np.nan)
        axis = strip_axis(category.name, codes, shown, self.resolution, seed=index)
        return GridColumn(axis, index, axis.grid.round())

    def _jitter_axis(self, seed: int) -> Axis:
        """Return an axis that stands for no column, and only keeps the rows apart."""
        codes = np.zeros(len(self.inputs))
        return strip_axis("(random jitter)", codes, [""], self.resolution, seed)


def _numeric_axis(number: NumericFeature, grid: np.ndarray, values: np.ndarray) -> Axis:
    """Return a column's axis, with dates as its ticks or with a unit in its name."""
    unit = number.format.unit
    if number.format.kind == "date":
        if number.format.clock:  # a duration or a time of day
            unit = "days"
        elif np.abs(grid).max() < MAX_DAYS:
            return Axis(number.name, grid, values, is_date=True)
        else:
            unit = "days since 1970"
    if unit:
        return Axis(f"{number.name} ({unit})", grid, values)
    return Axis(number.name, grid, values)
