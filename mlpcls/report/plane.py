"""The plane that a boundary is drawn on: two of the columns, or a slice through more."""

import numpy as np

from mlpcls.data.categories import UNKNOWN
from mlpcls.data.encoding import Encoder
from mlpcls.model.classifier import Classifier
from mlpcls.report.scene import Axis, Map, Regions

MOST_TICKS = 12
MOST_DAYS = 500_000  # a stand-in such as 9999-12-31 would run the axis off matplotlib's calendar


class Plane:
    """`inputs` are encoded rows. `grid` holds an encoded row for each point of the plane, x running fastest."""

    def __init__(self, encoder: Encoder, inputs: np.ndarray, resolution: int) -> None:
        self.encoder, self.inputs, self.resolution = encoder, inputs, resolution
        n_numbers, n_columns = len(encoder.numbers), len(encoder.formats)
        typical = np.zeros(inputs.shape[1], np.float32)  # code 0 is the most frequent category
        typical[encoder.n_numbers + len(encoder.categories) :] = UNKNOWN  # no number is a gap, and texts are empty
        self.grid = np.tile(typical, (resolution**2, 1))
        self.is_whole = n_columns == 2 and not encoder.texts and encoder.n_numbers == n_numbers
        if n_numbers > 2:
            self.x, self.y = self._principal_axes(n_numbers)
            self.note = (
                f"A slice through {n_numbers} scaled numeric columns, along their first two principal components."
            )
            self.note += " Categories are held at their most frequent value." if encoder.categories else ""
        else:
            self.x, self.y = self._column_axis(0), self._column_axis(1)
            self.note = "A slice through two columns, with the others held at their most frequent value." * (
                n_columns > 2
            )

    def map(self, classes: list[str], labels: np.ndarray, splits: np.ndarray) -> Map:
        return Map(self.x, self.y, self.note, classes, labels, splits)

    def regions(self, classifier: Classifier) -> Regions:
        log_probabilities = classifier.log_probabilities(self.grid)
        leaders = np.unique(log_probabilities.argmax(axis=1))
        shown = np.exp(log_probabilities[:, leaders]).astype(np.float32)
        return Regions(leaders, shown.reshape(self.resolution, self.resolution, -1))

    def _principal_axes(self, n_numbers: int) -> list[Axis]:
        numbers = self.inputs[:, :n_numbers].astype(float)
        mean = numbers.mean(axis=0)
        _, lengths, directions = np.linalg.svd(numbers - mean, full_matrices=False)
        shares, directions = lengths**2 / (lengths**2).sum(), directions[:2]
        points = (numbers - mean) @ directions.T
        axes = [
            Axis(f"PC {i + 1} ({shares[i]:.0%} of variance)", self._span(points[:, i]), points[:, i]) for i in (0, 1)
        ]
        places = np.stack(np.meshgrid(axes[0].grid, axes[1].grid), axis=2).reshape(-1, 2)
        self.grid[:, :n_numbers] = places.astype(np.float32) @ directions.astype(np.float32) + mean
        return axes

    def _column_axis(self, j: int) -> Axis:
        numbers, categories = self.encoder.numbers, self.encoder.categories
        place = j if j < len(numbers) else j - len(numbers) + self.encoder.n_numbers  # past the calendar's values
        jitter = np.random.default_rng(j).uniform(-0.35, 0.35, len(self.inputs))
        if j < len(numbers):
            points = numbers[j].unscale(self.inputs[:, j])
            is_date = numbers[j].format.kind == "date" and np.abs(points).max() < MOST_DAYS
            axis = Axis(numbers[j].name, self._span(points), points, is_date)
            values = numbers[j].scale(axis.grid)
        elif j < len(numbers) + len(categories):
            category = categories[j - len(numbers)]
            codes = self.inputs[:, place]
            ticks = tuple(category.level_names[:MOST_TICKS])
            points = np.where(np.isin(codes, range(len(ticks))), codes + jitter, np.nan)
            axis = Axis(category.name, np.linspace(-0.49, len(ticks) - 0.51, self.resolution), points, ticks=ticks)
            values = axis.grid.round()
        else:
            return Axis("(rows spread out to be seen)", self._span(jitter), jitter, ticks=("",))
        self.grid[:, place] = np.repeat(values, self.resolution) if j else np.tile(values, self.resolution)
        return axis

    def _span(self, points: np.ndarray) -> np.ndarray:
        margin = 0.06 * (np.ptp(points) or 1.0)
        return np.linspace(points.min() - margin, points.max() + margin, self.resolution)


def affordable_resolution(classifier: Classifier, most: int) -> int:
    """Points along each axis, fewer where each costs much."""
    cost = sum(len(part.weights) * part.shape.cost_per_row for part in classifier.parts)
    return int(
        np.clip(
            min(6e10 / cost, 1e7 / classifier.parts[0].shape.widths[0], 1e7 / len(classifier.classes)) ** 0.5, 24, most
        )
    )
