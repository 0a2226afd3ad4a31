"""Rows placed by the model's outputs, for data with more than two columns.

Any flat slice through such data would put rows in regions that they aren't in. In these
projections, each row lies in the region of its own prediction.
"""

import dataclasses

import numpy as np

from mlpcls import metrics
from mlpcls.prediction.classifier import Classifier
from mlpcls.report.plots.colours import MAX_COLOURED_CLASSES
from mlpcls.report.plots.panel import Axis, Regions, strip_axis

RESOLUTION = 160
LINEAR_LOG_ODDS = 2.0  # log-odds are drawn to scale up to about this, and compressed beyond it
MAX_LOG_ODDS = 1e4
MAX_POSITION = 20  # expands to far more than MAX_LOG_ODDS, and doesn't overflow
PROBABILITY_TICKS = (0.001, 0.02, 0.2, 0.5, 0.8, 0.98, 0.999)  # about even, once compressed

# The most confident rows are clipped to these quantiles, so that they don't squeeze the others.
BINARY_QUANTILES = (0.005, 0.995)
RADIUS_QUANTILE = 0.99
MIN_RADIUS = 0.01


class BinaryProjection:
    """For two classes: a strip for each true class, along the probability of the rarer one."""

    caption = "Each row is placed by its predicted probability, and the line is the threshold."

    def __init__(
        self, log_probabilities: np.ndarray, labels: np.ndarray, classifier: Classifier, rarer: int
    ) -> None:
        self.rarer = rarer
        costs = classifier.costs
        threshold = 0.0
        if costs is not None:
            threshold = float(_compress(np.log(costs[1 - rarer] / costs[rarer])))

        # Both sides of the threshold get some room, even one that has no rows.
        positions = self._project(log_probabilities)
        low, high = np.quantile(positions, BINARY_QUANTILES)
        span = max(high, threshold) - min(low, threshold)
        room = 0.1 * max(span, 1)
        self.low = min(low, threshold - room)
        self.high = max(high, threshold + room)

        grid = np.linspace(self.low - room / 3, self.high + room / 3, RESOLUTION)
        name = f"probability of {classifier.classes[rarer]}"
        self.x = Axis(name, grid, positions, _probability_ticks(grid))
        self.y = strip_axis("true class", labels, classifier.classes, RESOLUTION)

        logits = np.zeros((2, RESOLUTION, 2))  # [y, x, classes]; nothing changes along y
        logits[..., rarer] = _expand(grid)
        self.regions = Regions.from_probabilities(np.exp(metrics.log_softmax(logits)), costs)

    def axes(self, log_probabilities: np.ndarray) -> tuple[Axis, Axis]:
        """Return the x and y axes, with the rows placed by these outputs."""
        positions = self._project(log_probabilities).clip(self.low, self.high)
        return dataclasses.replace(self.x, values=positions), self.y

    def _project(self, log_probabilities: np.ndarray) -> np.ndarray:
        finite = _finite(log_probabilities)
        return _compress(finite[:, self.rarer] - finite[:, 1 - self.rarer])


class MulticlassProjection:
    """For more classes: each has a sector, beside those of the classes that it is confused with.

    A sector has two edges. A row's margin over the best of the next classes moves it along the
    first edge, and its margin over the best of the previous ones along the second. So it lies on
    an edge where two classes tie, and at the centre where three do.

    Positions and directions are complex numbers, x + iy.
    """

    def __init__(self, log_probabilities: np.ndarray, costs: np.ndarray | None) -> None:
        self.costs = costs
        self.sector_classes = _choose_sectors(_finite(log_probabilities), costs)
        n_sectors = len(self.sector_classes)
        self.angle = 2 * np.pi / n_sectors

        distances = np.abs(self._project(log_probabilities))
        self.radius = max(float(np.nanquantile(distances, RADIUS_QUANTILE)), MIN_RADIUS)
        self.grid = np.linspace(-1.2, 1.2, RESOLUTION) * self.radius
        self.regions = self._regions()

        self.caption = (
            "Each row is placed by the model's outputs, in the sector of its predicted class: "
            "the farther out, the more confident. The straight lines come from this projection, "
            "and are not the learnt boundary."
        )
        if n_sectors < log_probabilities.shape[1]:
            self.caption += (
                f" Only the {n_sectors} classes that are predicted most often have a sector."
            )

    def axes(self, log_probabilities: np.ndarray) -> tuple[Axis, Axis]:
        """Return the x and y axes, with the rows placed by these outputs."""
        positions = self._project(log_probabilities)
        # Rows beyond the radius move straight in to it, and so stay in their sectors.
        positions *= self.radius / np.maximum(np.abs(positions), self.radius)
        x = Axis("projection of the outputs", self.grid, positions.real, ticks={})
        y = Axis("", self.grid, positions.imag, ticks={})
        return x, y

    def _edge(self, sector: np.ndarray) -> np.ndarray:
        """Return the direction in which a sector starts. The first starts straight up."""
        return 1j * np.exp(1j * self.angle * sector)

    def _project(self, log_probabilities: np.ndarray) -> np.ndarray:
        """Return each row's position, or NaN if its predicted class has no sector."""
        all_scores = _finite(log_probabilities)
        if self.costs is not None:
            all_scores += np.log(self.costs)
        scores = all_scores[:, self.sector_classes]
        sector = scores.argmax(axis=1)

        # Each row's scores in order around the circle, starting from its own sector.
        n_sectors = len(self.sector_classes)
        order = (sector[:, None] + np.arange(n_sectors)) % n_sectors
        around = np.take_along_axis(scores, order, axis=1)
        own_score = around[:, 0]
        half = n_sectors // 2
        over_next = own_score - around[:, 1 : 1 + half].max(axis=1)
        over_previous = own_score - around[:, -half:].max(axis=1)

        positions = _compress(over_next) * self._edge(sector)
        positions += _compress(over_previous) * self._edge(sector + 1)
        return np.where(own_score == all_scores.max(axis=1), positions, np.nan)

    def _regions(self) -> Regions:
        """Work out the probabilities at each point of the grid, by inverting `_project`."""
        n_sectors = len(self.sector_classes)
        positions = self.grid + 1j * self.grid[:, None]
        sector = np.floor(np.angle(positions / 1j) / self.angle).astype(int)
        # The coordinates of each point along its sector's two edges.
        over_next = -(positions / self._edge(sector + 1)).imag / np.sin(self.angle)
        over_previous = (positions / self._edge(sector)).imag / np.sin(self.angle)

        odds = np.zeros((RESOLUTION, RESOLUTION, n_sectors), np.float32)
        y, x = np.indices(positions.shape)
        odds[y, x, sector % n_sectors] = 1
        odds[y, x, (sector + 1) % n_sectors] = np.exp(-_expand(over_next))
        odds[y, x, (sector - 1) % n_sectors] = np.exp(-_expand(over_previous))
        return Regions(self.sector_classes, odds / odds.sum(axis=2, keepdims=True))


def _compress(log_odds: np.ndarray) -> np.ndarray:
    """Turn log-odds into positions along an axis."""
    return np.arcsinh(log_odds / LINEAR_LOG_ODDS)


def _expand(positions: np.ndarray) -> np.ndarray:
    """Invert `_compress`."""
    return LINEAR_LOG_ODDS * np.sinh(positions.clip(-MAX_POSITION, MAX_POSITION))


def _finite(log_probabilities: np.ndarray) -> np.ndarray:
    """Return a finite copy of the log-probabilities, since a diverged network may give anything."""
    return np.nan_to_num(log_probabilities.astype(float)).clip(-MAX_LOG_ODDS, 0)


def _probability_ticks(grid: np.ndarray) -> dict[float, str]:
    """Return those of the ticks that lie on an axis of compressed log-odds."""
    ticks = {}
    for probability in PROBABILITY_TICKS:
        position = float(_compress(np.log(probability / (1 - probability))))
        if grid[0] < position < grid[-1]:
            ticks[position] = f"{100 * probability:g}%"
    return ticks


def _choose_sectors(log_probabilities: np.ndarray, costs: np.ndarray | None) -> np.ndarray:
    """Return the classes that are predicted most often, with similar ones next to each other."""
    predictions = metrics.decide(log_probabilities, costs)
    n_predicted = np.bincount(predictions, minlength=log_probabilities.shape[1])
    most_frequent = np.argsort(-n_predicted, kind="stable")[:MAX_COLOURED_CLASSES]
    classes = np.sort(most_frequent)
    return classes[_order_by_similarity(np.exp(log_probabilities[:, classes]))]


def _order_by_similarity(probabilities: np.ndarray) -> list[int]:
    """Order the classes so that each is followed by the most similar of those that remain.

    Two classes are similar if the same rows give a high probability to both.
    """
    similarity = probabilities.T @ probabilities
    order = [0]
    while len(order) < len(similarity):
        last = order[-1]
        similarity[:, last] = -1  # so that it isn't chosen again
        order.append(int(similarity[last].argmax()))
    return order
