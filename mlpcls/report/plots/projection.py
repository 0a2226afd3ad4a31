"""The decision boundary above two columns, where any flat slice would put rows in regions that they aren't in.

So rows are projected by the model's outputs, in such a way that each lies in the region of its own prediction.
"""

import dataclasses

import numpy as np

from mlpcls import metrics
from mlpcls.prediction.classifier import Classifier
from mlpcls.report.plots.grid import MAX_NAMED, Axis, Regions, strip_axis

RESOLUTION = 160
LINEAR_WIDTH = (
    2.0  # log-odds are drawn to scale up to about this, and ever more compressed beyond it
)
MAX_LOG_ODDS = 1e4
TICKS = (0.001, 0.02, 0.2, 0.5, 0.8, 0.98, 0.999)  # about evenly spaced, once compressed


class BinaryProjection:
    """Two classes: a strip for each true class, along the predicted probability of the rarer one."""

    caption = "Each row is placed by its predicted probability, and the line is the threshold."

    def __init__(
        self, log_probabilities: np.ndarray, labels: np.ndarray, classifier: Classifier, rarer: int
    ) -> None:
        self.rarer = rarer
        costs = classifier.costs
        threshold = (
            0.0 if costs is None else float(_compress(np.log(costs[1 - rarer] / costs[rarer])))
        )
        positions = self._project(log_probabilities)
        low, high = np.quantile(positions, [0.005, 0.995])
        room = max(
            0.1 * (max(high, threshold) - min(low, threshold)), 0.1
        )  # both sides show, even one without rows
        self.ends = (min(low, threshold - room), max(high, threshold + room))
        grid = np.linspace(self.ends[0] - room / 3, self.ends[1] + room / 3, RESOLUTION)
        labelled = {float(_compress(np.log(p / (1 - p)))): f"{100 * p:g}%" for p in TICKS}
        ticks = {
            position: label for position, label in labelled.items() if grid[0] < position < grid[-1]
        }
        self.x = Axis(f"probability of {classifier.classes[rarer]}", grid, positions, ticks)
        self.y = strip_axis("true class", labels, classifier.classes, RESOLUTION)
        logits = np.zeros((2, RESOLUTION, 2))
        logits[..., rarer] = _expand(grid)
        self.regions = Regions.from_probabilities(np.exp(metrics.log_softmax(logits)), costs)

    def axes(self, log_probabilities: np.ndarray) -> tuple[Axis, Axis]:
        return dataclasses.replace(
            self.x, values=self._project(log_probabilities).clip(*self.ends)
        ), self.y

    def _project(self, log_probabilities: np.ndarray) -> np.ndarray:
        finite = _finite(log_probabilities)
        return _compress(finite[:, self.rarer] - finite[:, 1 - self.rarer])


class MulticlassProjection:
    """More classes: each has a sector, with the classes that it is confused with beside it.

    A row's margin over the best class on the left moves it along the sector's right edge, and the other way round.
    So it lies on an edge where two classes tie, and at the centre where three do. Positions are complex numbers here.
    """

    def __init__(self, log_probabilities: np.ndarray, costs: np.ndarray | None) -> None:
        self.costs = costs
        n_classes = log_probabilities.shape[1]
        n_predicted = np.bincount(
            metrics.decide(_finite(log_probabilities), costs), minlength=n_classes
        )
        shown = np.sort(np.argsort(-n_predicted, kind="stable")[:MAX_NAMED])
        self.order = shown[_by_similarity(np.exp(_finite(log_probabilities)[:, shown]))]
        self.angle = 2 * np.pi / len(shown)
        self.radius = max(
            float(np.nanquantile(np.abs(self._project(log_probabilities)), 0.99)), 0.01
        )
        self.grid = np.linspace(-1.2, 1.2, RESOLUTION) * self.radius
        self.regions = self._regions()
        self.caption = (
            "Each row is placed by the model's outputs, in the sector of its predicted class: the farther out, the "
            "more confident. The straight lines come from this projection, and are not the learnt boundary."
        )
        if len(shown) < n_classes:
            self.caption += (
                f" Only the {len(shown)} classes that are predicted most often have a sector."
            )

    def axes(self, log_probabilities: np.ndarray) -> tuple[Axis, Axis]:
        positions = self._project(log_probabilities)
        positions *= self.radius / np.maximum(
            np.abs(positions), self.radius
        )  # clipped to the rim, in their sectors
        return Axis("projection of the outputs", self.grid, positions.real, {}), Axis(
            "", self.grid, positions.imag, {}
        )

    def _edge(self, sector: np.ndarray) -> np.ndarray:
        """The direction in which a sector starts. The first starts straight up."""
        return 1j * np.exp(1j * self.angle * sector)

    def _project(self, log_probabilities: np.ndarray) -> np.ndarray:
        n_sectors = len(self.order)
        every = _finite(log_probabilities) + (0 if self.costs is None else np.log(self.costs))
        scores = every[:, self.order]
        sector = scores.argmax(axis=1)
        around = np.take_along_axis(
            scores, (sector[:, None] + np.arange(n_sectors)) % n_sectors, axis=1
        )
        over_next = around[:, 0] - around[:, 1 : 1 + n_sectors // 2].max(axis=1)
        over_previous = around[:, 0] - around[:, -(n_sectors // 2) :].max(axis=1)
        positions = _compress(over_next) * self._edge(sector) + _compress(
            over_previous
        ) * self._edge(sector + 1)
        return np.where(around[:, 0] == every.max(axis=1), positions, np.nan)

    def _regions(self) -> Regions:
        """Inverts `_project` for each point of the grid."""
        n_sectors = len(self.order)
        positions = self.grid + 1j * self.grid[:, None]
        sector = np.floor(np.angle(positions / 1j) / self.angle).astype(int)
        over_next = -(positions / self._edge(sector + 1)).imag / np.sin(self.angle)
        over_previous = (positions / self._edge(sector)).imag / np.sin(self.angle)
        odds = np.zeros((*positions.shape, n_sectors), np.float32)
        for offset, margin in ((0, np.zeros(positions.shape)), (1, over_next), (-1, over_previous)):
            np.put_along_axis(
                odds,
                (sector[..., None] + offset) % n_sectors,
                np.exp(-_expand(margin))[..., None],
                2,
            )
        return Regions(self.order, odds / odds.sum(axis=2, keepdims=True))


def _compress(log_odds: np.ndarray) -> np.ndarray:
    return np.arcsinh(log_odds / LINEAR_WIDTH)


def _expand(positions: np.ndarray) -> np.ndarray:
    return LINEAR_WIDTH * np.sinh(positions.clip(-20, 20))


def _finite(log_probabilities: np.ndarray) -> np.ndarray:
    """A diverged network may give anything."""
    return np.nan_to_num(log_probabilities.astype(float)).clip(-MAX_LOG_ODDS, 0)


def _by_similarity(probabilities: np.ndarray) -> list[int]:
    """The classes in a chain, each followed by the one of the rest that shares most probability with it."""
    shared = probabilities.T @ probabilities
    chain = [0]
    while len(chain) < len(shared):
        shared[:, chain[-1]] = -1
        chain.append(int(shared[chain[-1]].argmax()))
    return chain
