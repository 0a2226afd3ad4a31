"""Where each number's bins lie: at the cuts of a small decision tree on that one column."""

import heapq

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
    """Grow a tree on one column, always splitting the leaf that gains most entropy.

    `ranks` has each row's rank among the column's distinct values. A cut is the first rank above
    it. scikit-learn's tree gives the same cuts, but takes a second to import.
    """
    n_ranks = int(ranks.max()) + 1
    n_classes = int(labels.max()) + 1
    counts = np.bincount(labels * n_ranks + ranks, minlength=n_classes * n_ranks)
    cumulative = counts.reshape(n_classes, n_ranks).cumsum(axis=1)
    counts_below = np.pad(cumulative, ((0, 0), (1, 0)))  # [classes, ranks + 1]
    n_below = counts_below.sum(axis=0)
    sizes = np.arange(len(labels) + 1)
    n_log_n = sizes * np.log(sizes.clip(min=1))
    candidates: list[tuple[float, int, int, int]] = []  # a heap, with the largest gain first

    def summed_entropy(class_counts: np.ndarray) -> np.ndarray:
        return n_log_n[class_counts.sum(axis=0)] - n_log_n[class_counts].sum(axis=0)

    def add_best_cut(low: int, high: int) -> None:
        first = np.searchsorted(n_below, n_below[low] + MIN_LEAF_ROWS)
        stop = np.searchsorted(n_below, n_below[high] - MIN_LEAF_ROWS, "right")
        if first >= stop:
            return
        left = counts_below[:, first:stop] - counts_below[:, [low]]
        right = counts_below[:, [high]] - counts_below[:, first:stop]
        before = summed_entropy(counts_below[:, high] - counts_below[:, low])
        after = summed_entropy(left) + summed_entropy(right)
        gain = float(before - after.min())
        if gain > min_gain + ROUNDING:
            heapq.heappush(candidates, (-gain, int(first + after.argmin()), low, high))

    cuts: list[int] = []
    add_best_cut(0, n_ranks)
    while candidates and len(cuts) < max_cuts:
        _, cut, low, high = heapq.heappop(candidates)
        cuts.append(cut)
        add_best_cut(low, cut)
        add_best_cut(cut, high)
    return np.array(sorted(cuts), np.intp)
