"""Proposes copies: rows that are equal or nearly equal, in all columns or in some of them.

Independent rows can be alike too, and new data then has such rows as well. So a proposal needs
more likeness than chance explains.
"""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from mlpcls.data import column_names
from mlpcls.data.dependence.candidate import Candidate, are_pure, are_small
from mlpcls.data.dependence.close_pairs import close_pairs, stable_coordinates
from mlpcls.data.dependence.points import Points
from mlpcls.data.grouping import connected_components, equal_rows, first_rows, group_codes
from mlpcls.data.reading.columns import Column
from mlpcls.data.splits import subsample
from mlpcls.messages import brief

# Exact copies are judged by the least common rows, which seldom repeat by nature.
MAX_JUDGED_ROWS = 20_000
UNUSUAL_FRACTION = 0.4
MIN_UNUSUAL_REPEATS = 5
MIN_REPEATS_OVER_CHANCE = 10
MIN_RELATIVE_REPEAT_RATE = 0.5  # of the unusual rows, against that of all rows

# Near copies lie within some radius, and a wider one takes in hardly any further pairs. Among
# independent rows, the number of pairs grows at least as fast as the radius.
MAX_PAIR_GROWTH = 0.08
MIN_EXPECTED_PAIRS = 10  # that the wider radius would add among independent rows
# The gap must be wider than that between the distances of rounded numbers. Many coordinates bring
# all distances closer together, and the gap is narrower in proportion.
MAX_GAP = 0.5
GAP_TIMES_COORDINATES = 4

# A random sample of 20 √n rows holds about 200 pairs, if every row of the table has one copy.
SAMPLE_FACTOR = 20
MIN_SAMPLE_ROWS = 4_000
MIN_ROWS = 40  # fewer can't have enough close pairs
MAX_NAMED_COLUMNS = 4


def propose_copies(
    columns: Mapping[str, Column], points: Points, labels: np.ndarray, allow_entities: bool
) -> Iterator[Candidate]:
    """Propose exact copies, rows that are equal in some columns, and near copies.

    A copy may differ freely in one column, such as a date of export. Rows that differ in several,
    as a patient's visits do, are proposed only if `allow_entities` is set.
    """
    copies = equal_rows(columns.values())
    if _repeat_beyond_chance(copies, points.values):
        yield Candidate(copies, "are exact copies", is_certain=True)

    distinct = first_rows(copies)
    if len(distinct) < MIN_ROWS:
        return
    sample_size = max(MIN_SAMPLE_ROWS, SAMPLE_FACTOR * math.isqrt(len(distinct)))
    sample = points.values[distinct[subsample(len(distinct), sample_size)]]
    is_equal, is_close = stable_coordinates(sample)
    max_differing = len(columns) if allow_entities else 1

    if 0 < len(points.columns_with(~is_equal)) <= max_differing:
        yield from _propose_equal_columns(columns, points, is_equal, labels)

    if len(points.columns_with(~is_close)) <= max_differing and (is_close & ~is_equal).any():
        radius = _radius_of_copies(sample[:, is_close])
        if radius is None:
            return
        groups = _link_within(points.values[np.ix_(distinct, is_close)], radius)[copies]
        if _look_like_copies(groups, labels):
            yield Candidate(groups, "are near copies")


def _propose_equal_columns(
    columns: Mapping[str, Column], points: Points, is_equal: np.ndarray, labels: np.ndarray
) -> Iterator[Candidate]:
    """Propose the rows that are equal in these coordinates, if chance doesn't explain that."""
    differing = points.columns_with(~is_equal)  # a text is equal only if all its coordinates are
    equal = {name: columns[name] for name in points.columns_with(is_equal) if name not in differing}
    if not equal:
        return
    groups = equal_rows(equal.values())
    if not _repeat_beyond_chance(groups, points.values, np.isin(points.sources, list(equal))):
        return
    if not _look_like_copies(groups, labels) or _are_recurring_entities(groups, equal):
        return
    if len(differing) == 1:
        yield Candidate(groups, f"differ only in {differing[0]!r}", is_certain=True)
    else:
        yield Candidate(groups, f"have the same {brief(map(repr, equal), MAX_NAMED_COLUMNS)}")


def _repeat_beyond_chance(
    groups: np.ndarray, points: np.ndarray, is_compared: np.ndarray | slice = slice(None)
) -> bool:
    """Whether equal rows come from copying, which repeats unusual rows like any others."""
    distinct = first_rows(groups)
    rows = distinct[subsample(len(distinct), MAX_JUDGED_ROWS)]
    is_repeated = np.bincount(groups)[groups[rows]] > 1
    if is_repeated.sum() < MIN_UNUSUAL_REPEATS:
        return False

    # The number of rows that would equal each of these, if the columns were independent.
    log_expected = np.full(len(rows), np.log(len(distinct)))
    for values in points[rows][:, is_compared].T:
        _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
        log_expected += np.log(counts[codes] / len(rows))

    is_unusual = log_expected <= np.quantile(log_expected, UNUSUAL_FRACTION)
    min_repeats = max(
        MIN_UNUSUAL_REPEATS,
        MIN_REPEATS_OVER_CHANCE * np.exp(log_expected[is_unusual]).sum(),
        MIN_RELATIVE_REPEAT_RATE * is_repeated.mean() * is_unusual.sum(),
    )
    return bool(is_repeated[is_unusual].sum() >= min_repeats)


def _look_like_copies(groups: np.ndarray, labels: np.ndarray) -> bool:
    """Large groups with mixed labels are clusters, into which new rows will fall as well."""
    return are_small(groups) or are_pure(groups, labels)


def _are_recurring_entities(groups: np.ndarray, columns: Mapping[str, Column]) -> bool:
    """Whether the groups are just the values of one column, which names something like a store."""
    recurring = [name for name in columns if column_names.names_recurring_entity(name)]
    n_groups = groups.max() + 1
    return any(len(first_rows(group_codes(columns[name]))) >= n_groups for name in recurring)


def _radius_of_copies(points: np.ndarray) -> float | None:
    """Return the distance that separates near copies from all other pairs, if there is one."""
    _, _, distances = close_pairs(points)
    distances = np.sort(distances[distances > 0])
    gap = min(MAX_GAP, GAP_TIMES_COORDINATES / points.shape[1])
    n_within = np.arange(1, len(distances) + 1)
    n_further = np.searchsorted(distances, (1 + gap) * distances, side="right") - n_within
    n_expected = gap * n_within

    is_gap = (n_expected >= MIN_EXPECTED_PAIRS) & (n_further <= MAX_PAIR_GROWTH * n_within)
    is_gap &= n_within <= len(distances) / 2  # the count also levels off where the pairs run out
    if not is_gap.any():
        return None
    clearest = np.where(is_gap, (n_further + 1) / n_expected, np.inf).argmin()
    return float(distances[clearest]) * (1 + gap / 2)  # the middle of the gap


def _link_within(points: np.ndarray, radius: float) -> np.ndarray:
    """Return each point's group, where points within the radius of each other share one."""
    first, second, _ = close_pairs(points, radius)
    return connected_components(first, second, len(points))
