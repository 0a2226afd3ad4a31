"""Where a member's `steps` lie: at the cuts of a small decision tree, grown on one column of its own training rows."""

import heapq

import numpy as np

from mlpcls.model.architecture import Architecture

MAX_ROWS = 20_000
MAX_COUNTS = 100_000  # classes × places. Past this, only some of the places may be cut at.
MIN_LEAF_ROWS = 10
NARROWEST_RISE = 1e-3  # of a scaled number; a steeper step would magnify its rounding
SURE_GAIN = 6.0  # what a sure cut takes off the labels' summed log loss; chance alone seldom gives that much


def fit_bins(
    shape: Architecture,
    kind: str,
    flat: np.ndarray,
    inputs: np.ndarray,
    labels: np.ndarray,
    rows: np.ndarray,
) -> None:
    """Set `edge` and `slope` in one member's flat parameters. Steps that are left over keep a slope of 0."""
    if not shape.n_steps or not shape.n_embedded:
        return
    rows = rows[:: 1 + len(rows) // MAX_ROWS]
    parameters = shape.unpack(flat[None])
    for column in range(shape.n_embedded):
        starts, ends = _rises(inputs[rows, column], labels[rows], shape.n_steps, kind)
        parameters["edge"][0, column, : len(starts)] = starts
        parameters["slope"][0, column, : len(starts)] = 1 / np.maximum(
            ends - starts, NARROWEST_RISE
        )


def _rises(
    column: np.ndarray, labels: np.ndarray, n_steps: int, kind: str
) -> tuple[np.ndarray, np.ndarray]:
    """Where each step starts and ends: between the two values beside a cut, or for ramps from one cut to the next."""
    values, places = np.unique(column, return_inverse=True)
    stride = 1 + len(values) * (int(labels.max()) + 1) // MAX_COUNTS
    if kind != "ramps":
        cuts = stride * tree_cuts(
            places // stride, labels, n_steps, SURE_GAIN if kind == "sure" else 0.0
        )
        return values[cuts - 1], values[cuts]
    cuts = stride * tree_cuts(places // stride, labels, n_steps - 1, 0.0)
    knots = np.unique([values[0], *(values[cuts - 1] + values[cuts]) / 2, values[-1]])
    return knots[:-1], knots[1:]


def tree_cuts(places: np.ndarray, labels: np.ndarray, most: int, least_gain: float) -> np.ndarray:
    """The best leaf is split first, by entropy. `places` ranks each row's value; a cut is the first place above it."""
    n_places = int(places.max()) + 1
    n_classes = int(labels.max()) + 1
    counts = np.bincount(labels * n_places + places, minlength=n_classes * n_places).reshape(
        n_classes, n_places
    )
    below = np.pad(counts.cumsum(axis=1), ((0, 0), (1, 0)))  # each class's rows below each place
    n_below = below.sum(axis=0)
    n_log_n = np.arange(len(labels) + 1) * np.log(np.arange(len(labels) + 1).clip(min=1))
    candidates: list[tuple[float, int, int, int]] = []

    def entropy(class_counts: np.ndarray) -> np.ndarray:
        return n_log_n[class_counts.sum(axis=0)] - n_log_n[class_counts].sum(axis=0)

    def consider(low: int, high: int) -> None:
        first = np.searchsorted(n_below, n_below[low] + MIN_LEAF_ROWS)
        stop = np.searchsorted(n_below, n_below[high] - MIN_LEAF_ROWS, "right")
        if first < stop:
            at_cuts = below[:, first:stop]
            after = entropy(at_cuts - below[:, [low]]) + entropy(below[:, [high]] - at_cuts)
            gain = float(entropy(below[:, high] - below[:, low]) - after.min())
            if gain > least_gain + 1e-6:
                heapq.heappush(candidates, (-gain, int(first + after.argmin()), low, high))

    cuts: list[int] = []
    consider(0, n_places)
    while candidates and len(cuts) < most:
        _, cut, low, high = heapq.heappop(candidates)
        cuts.append(cut)
        consider(low, cut)
        consider(cut, high)
    return np.array(sorted(cuts), np.intp)
