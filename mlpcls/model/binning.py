"""Where each number's bins lie: at the cuts of a small decision tree on that one column."""

import heapq
from typing import NamedTuple

import numpy as np

from mlpcls.model.architecture import Architecture

MAX_ROWS = 20_000
MAX_COUNTS = 100_000  # classes × distinct values. Past this, only some values may be cut at.
MIN_LEAF_ROWS = 10
MIN_BIN_WIDTH = 1e-3  # of a scaled number; a steeper rise would magnify its rounding
SURE_GAIN = 6.0  # what a sure cut takes off the summed log loss; chance seldom gives that much
ROUNDING = 1e-6  # a gain below this is none


def fit_bins(
    architecture: Architecture, kind: str, inputs: np.ndarray, labels: np.ndarray, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The edges and slopes `[numbers, bins]` that suit `rows`. Unused bins keep a slope of 0."""
    rows = rows[:: 1 + len(rows) // MAX_ROWS]
    edges = np.zeros((architecture.n_embedded, architecture.n_bins), np.float32)
    slopes = np.zeros_like(edges)
    for column in range(architecture.n_embedded):
        starts, ends = _bin_ranges(inputs[rows, column], labels[rows], architecture.n_bins, kind)
        edges[column, : len(starts)] = starts
        slopes[column, : len(starts)] = 1 / np.maximum(ends - starts, MIN_BIN_WIDTH)
    return edges, slopes


def _bin_ranges(
    column: np.ndarray, labels: np.ndarray, n_bins: int, kind: str
) -> tuple[np.ndarray, np.ndarray]:
    """Where each bin's input starts to rise from 0, and where it reaches 1.

    Ramps rise from one cut to the next. Other bins rise between the two values beside a cut.
    """
    values, ranks = np.unique(column, return_inverse=True)
    n_classes = int(labels.max()) + 1
    stride = 1 + len(values) * n_classes // MAX_COUNTS
    if kind == "ramps":
        cuts = stride * tree_cuts(ranks // stride, labels, n_bins - 1, min_gain=0.0)
        midpoints = (values[cuts - 1] + values[cuts]) / 2
        knots = np.unique([values[0], *midpoints, values[-1]])
        return knots[:-1], knots[1:]
    min_gain = SURE_GAIN if kind == "sure" else 0.0
    cuts = stride * tree_cuts(ranks // stride, labels, n_bins, min_gain)
    return values[cuts - 1], values[cuts]


def tree_cuts(ranks: np.ndarray, labels: np.ndarray, max_cuts: int, min_gain: float) -> np.ndarray:
    """Grow a tree on one column, always splitting the leaf that gains most, and return its cuts.

    `ranks` has each row's rank among the column's distinct values. A cut at 3 separates the ranks
    below 3 from the others. scikit-learn's tree gives the same cuts, but takes a second to import.
    """
    counts = _RankCounts(ranks, labels)
    candidates: list[_Cut] = []  # a heap with the best cut of each leaf
    new_leaves = [(0, counts.n_ranks)]
    cuts: list[int] = []
    while len(cuts) < max_cuts:
        for start, stop in new_leaves:
            candidate = _best_cut(counts, start, stop)
            if candidate is not None and -candidate.entropy_change > min_gain + ROUNDING:
                heapq.heappush(candidates, candidate)
        if not candidates:
            break
        best = heapq.heappop(candidates)
        cuts.append(best.rank)
        new_leaves = [(best.start, best.rank), (best.rank, best.stop)]
    return np.array(sorted(cuts), np.intp)


class _Cut(NamedTuple):
    """A cut of the leaf that holds the ranks from `start` up to `stop`."""

    entropy_change: float  # comes first, so that a heap gives the largest fall
    rank: int
    start: int
    stop: int


class _RankCounts:
    """Cumulative counts, so that the rows between two ranks are counted by one subtraction."""

    def __init__(self, ranks: np.ndarray, labels: np.ndarray) -> None:
        self.n_ranks = int(ranks.max()) + 1
        n_classes = int(labels.max()) + 1
        counts = np.bincount(labels * self.n_ranks + ranks, minlength=n_classes * self.n_ranks)
        cumulative = counts.reshape(n_classes, self.n_ranks).cumsum(axis=1)
        self.classes_below = np.pad(cumulative, ((0, 0), (1, 0)))  # [classes, ranks + 1]
        self.rows_below = self.classes_below.sum(axis=0)

        sizes = np.arange(len(labels) + 1)
        self._n_log_n = sizes * np.log(sizes.clip(min=1))  # looked up, as logarithms are slow

    def summed_entropy(self, class_counts: np.ndarray) -> np.ndarray:
        """A leaf's entropy times its n rows: n log n, less the sum of c log c over its classes."""
        n_rows = class_counts.sum(axis=0)
        return self._n_log_n[n_rows] - self._n_log_n[class_counts].sum(axis=0)


def _best_cut(counts: _RankCounts, start: int, stop: int) -> _Cut | None:
    """The cut of a leaf that lowers the entropy most, or None if the leaf is too small to cut."""
    # These are the cuts that leave enough rows on both sides.
    rows_below = counts.rows_below
    first_cut = np.searchsorted(rows_below, rows_below[start] + MIN_LEAF_ROWS)
    stop_cut = np.searchsorted(rows_below, rows_below[stop] - MIN_LEAF_ROWS, "right")
    if first_cut >= stop_cut:
        return None

    below_start = counts.classes_below[:, [start]]
    below_stop = counts.classes_below[:, [stop]]
    below_cuts = counts.classes_below[:, first_cut:stop_cut]  # [classes, cuts]
    before = counts.summed_entropy(below_stop - below_start)[0]
    left = counts.summed_entropy(below_cuts - below_start)
    right = counts.summed_entropy(below_stop - below_cuts)
    after = left + right
    best = int(after.argmin())
    return _Cut(float(after[best] - before), int(first_cut) + best, start, stop)
