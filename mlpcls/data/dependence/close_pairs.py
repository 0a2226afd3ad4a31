"""Finds pairs of similar rows without comparing all pairs, and what such pairs have in common."""

import math
from collections.abc import Iterator

import numpy as np

from mlpcls.data.dependence.points import MAX_COORDINATE

# Wide cells hold loose copies together, and narrow ones let a few columns decide.
CELL_WIDTHS = (0.01, 0.1, 0.4, 1.0, 2.0, 2.0)
MIN_SORTS = 12
MAX_SORTS = 48
MAX_SORTED_ROWS = 100_000  # in all sorts together, unless that allows fewer than MIN_SORTS
KEY_BITS = 62

N_KEPT_PER_SORT = 200
# Among many pairs, some are very close in a few coordinates by luck. So equality counts for more.
MIN_CHANCE_IF_UNEQUAL = 0.2
N_MOST_ALIKE = 40
MIN_EQUAL_FRACTION = 0.85  # of the most alike pairs, for a coordinate that copies have equal
MAX_RELATIVE_DIFFERENCE = 0.5  # against random pairs, for one in which copies are close


def close_pairs(
    points: np.ndarray, radius: float = np.inf
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the first rows, second rows and distances of pairs that include most close ones."""
    codes = []
    distances = []
    for first, second in _adjacent_pairs(points):
        differences = points.take(first, axis=0)
        differences -= points.take(second, axis=0)
        pair_distances = np.sqrt(np.einsum("pc,pc->p", differences, differences))
        is_close = pair_distances <= radius
        codes.append((first * len(points) + second)[is_close])
        distances.append(pair_distances[is_close])
    distinct_codes, indices = np.unique(np.concatenate(codes), return_index=True)
    first, second = np.divmod(distinct_codes, len(points))
    return first, second, np.concatenate(distances)[indices]


def stable_coordinates(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return whether the most alike rows are equal in each coordinate, and whether they are close.

    Copies may differ in a date of export, and a patient's visits in the pulse. Each coordinate is
    judged on the pairs that are most alike in the others, so that it doesn't select its own pairs.
    """
    shuffled = np.random.default_rng(0).permutation(points)
    random_differences = np.abs(shuffled[1:] - shuffled[:-1])
    tie_chances = (random_differences == 0).mean(axis=0, dtype=np.float32) + 1 / len(points)

    def log_chances(differences: np.ndarray) -> np.ndarray:
        """Roughly the log of the chance that unrelated rows are this close, by coordinate."""
        chances = np.where(differences == 0, tie_chances, differences + MIN_CHANCE_IF_UNEQUAL)
        return np.log(chances.clip(tie_chances, 1))

    kept = []
    for first, second in _adjacent_pairs(points):
        totals = log_chances(np.abs(points[first] - points[second])).sum(axis=1)
        kept.append(np.column_stack([first, second])[totals.argsort()[:N_KEPT_PER_SORT]])
    first, second = np.unique(np.concatenate(kept), axis=0).T

    differences = np.abs(points[first] - points[second])  # [pairs, coordinates]
    in_each = log_chances(differences)
    in_the_others = in_each.sum(axis=1, keepdims=True) - in_each
    most_alike = in_the_others.argsort(axis=0, kind="stable")[:N_MOST_ALIKE]
    differences = np.take_along_axis(differences, most_alike, axis=0)

    is_equal = (differences == 0).mean(axis=0) >= MIN_EQUAL_FRACTION
    max_differences = MAX_RELATIVE_DIFFERENCE * random_differences.mean(axis=0)
    return is_equal, is_equal | (differences.mean(axis=0) <= max_differences)


def _adjacent_pairs(points: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Sort the rows by their cells in several random grids, and yield each sort's adjacent pairs.

    The first row of a pair is the one with the lower index.
    """
    rng = np.random.default_rng(0)
    n_rows, n_coordinates = points.shape
    by_coordinate = np.ascontiguousarray(points.T) + np.float32(MAX_COORDINATE)  # from 0 up
    n_sorts = np.clip(MAX_SORTED_ROWS // n_rows, MIN_SORTS, MAX_SORTS)
    for width in np.resize(CELL_WIDTHS, n_sorts).tolist():
        n_cells = math.ceil(2 * MAX_COORDINATE / width) + 1
        n_digits = int(KEY_BITS / math.log2(n_cells))
        keys = np.zeros(n_rows, np.int64)
        for coordinate in rng.permutation(n_coordinates)[:n_digits]:
            cells = by_coordinate[coordinate] / width + rng.random()
            keys *= n_cells
            keys += cells.astype(np.int64)
        order = np.argsort(keys, kind="stable")
        yield np.minimum(order[:-1], order[1:]), np.maximum(order[:-1], order[1:])
