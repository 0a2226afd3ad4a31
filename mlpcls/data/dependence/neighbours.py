"""The test of dependence: is a row's label harder to predict once its own group is hidden?

The predictor is the nearest neighbour, which stands in for a network that memorizes its rows. It
sees a sample of a long table, and the rows that lie next to each tested row in its group.
"""

from typing import NamedTuple

import numpy as np

from mlpcls.data.splits import subsample

MAX_TESTED_ROWS = 1_500  # shared equally among the classes, so that a rare one counts
MAX_REFERENCE_ROWS = 3_000
ADJACENT_OFFSETS = np.array([-4, -3, -2, -1, 1, 2, 3, 4])
MIN_Z_SCORE = 2.5


class Leak(NamedTuple):
    """What a random split would add to the accuracy. Leaks compare by significance first."""

    is_significant: bool
    accuracy: float


class NeighbourTest:
    """Measures how much accuracy a grouping of the rows would leak through a random split."""

    def __init__(self, points: np.ndarray, labels: np.ndarray, known: np.ndarray) -> None:
        self.points = points
        self.labels = labels
        self.tested = _sample_by_class(labels)
        self.reference = subsample(len(labels), MAX_REFERENCE_ROWS)
        self.distances = _squared_distances(points[self.tested], points[self.reference])
        self.hide(known)

    def hide(self, known: np.ndarray) -> None:
        """Hide each row's known group from now on, so that a candidate must add to those groups."""
        self.known = known
        self.distances[known[self.tested, None] == known[self.reference]] = np.inf

    def leak(
        self, groups: np.ndarray, order: np.ndarray, shuffled: np.ndarray | None = None
    ) -> Leak:
        """Measure the accuracy that rows gain from their own group.

        `order` lists the rows group by group. If `shuffled` lists the rows that take their places
        in a control, then only what the groups gain beyond that control counts.
        """
        gains = self._gains(groups, order)
        if shuffled is not None:
            control_groups = np.empty_like(groups)
            control_groups[shuffled] = groups[order]
            control_gains = self._gains(control_groups, shuffled)
            control_gains[control_gains.sum(axis=1) < 0] = 0  # its losses are no gain of the groups
            gains -= control_gains
        return max(_summarize(each, groups[self.tested]) for each in gains)

    def _gains(self, groups: np.ndarray, order: np.ndarray) -> np.ndarray:
        """Return 1 where the group makes a prediction right, and -1 where it makes it wrong.

        There is an array for each way in which a model can use a group: it may find the group's
        rows by their likeness alone, or it may recognize the group, as by its id.
        """
        is_inside = groups[self.tested, None] == groups[self.reference]
        outside, outside_distances = _nearest(self.reference, self.distances, ~is_inside)
        inside, inside_distances = _nearest(self.reference, self.distances, is_inside)

        adjacent, adjacent_distances = self._nearest_adjacent(groups, order)
        inside = np.where(adjacent_distances < inside_distances, adjacent, inside)
        inside_distances = np.minimum(adjacent_distances, inside_distances)

        labels = self.labels[self.tested]
        gains = (self.labels[inside] == labels).astype(int) - (self.labels[outside] == labels)
        by_likeness = gains * (inside_distances < outside_distances)
        by_recognition = gains * np.isfinite(inside_distances)
        return np.stack([by_likeness, by_recognition])

    def _nearest_adjacent(
        self, groups: np.ndarray, order: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Find the nearest of the group's rows that lie beside each tested row in `order`."""
        positions = np.empty_like(order)
        positions[order] = np.arange(len(order))
        tested = self.tested[:, None]
        adjacent = order.take(positions[tested] + ADJACENT_OFFSETS, mode="clip")
        distances = ((self.points[adjacent] - self.points[tested]) ** 2).sum(axis=2)
        is_inside = groups[adjacent] == groups[tested]
        is_hidden = self.known[adjacent] == self.known[tested]
        return _nearest(adjacent, distances, is_inside & ~is_hidden)


def _sample_by_class(labels: np.ndarray) -> np.ndarray:
    """Return a sample of the rows in which no class has more than its equal share."""
    classes = np.flatnonzero(np.bincount(labels))
    share = max(MAX_TESTED_ROWS // len(classes), 1)
    samples = []
    for label in classes:
        rows = np.flatnonzero(labels == label)
        samples.append(rows[subsample(len(rows), share)])
    return np.concatenate(samples)


def _squared_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the squared Euclidean distance from each point of `first` to each of `second`."""
    distances = -2 * first @ second.T
    distances += (first**2).sum(axis=1)[:, None]
    distances += (second**2).sum(axis=1)
    return distances


def _nearest(
    rows: np.ndarray, distances: np.ndarray, is_allowed: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each tested row's nearest allowed row and its distance, which is infinite for none."""
    distances = np.where(is_allowed, distances, np.inf)
    nearest = (np.arange(len(distances)), distances.argmin(axis=1))
    return np.broadcast_to(rows, distances.shape)[nearest], distances[nearest]


def _summarize(gains: np.ndarray, groups: np.ndarray) -> Leak:
    """Average the gains. For their significance, each group counts as one observation."""
    group_totals = np.bincount(groups, gains)
    standard_error = np.sqrt((group_totals**2).sum())
    return Leak(bool(gains.sum() > MIN_Z_SCORE * standard_error), float(gains.mean()))
