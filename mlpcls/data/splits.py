"""Train, dev and test rows, and folds. Rows of one group always stay together."""

from collections.abc import Sequence

import numpy as np

from mlpcls.config.schema import DataSpec
from mlpcls.data.reading import spelling
from mlpcls.data.reading.columns import Column, Text
from mlpcls.errors import InputError

SPLITS = ("train", "dev", "test", "unused")
TRAIN, DEV, TEST, UNUSED = range(4)
MIN_PERIOD_ROWS = 20


def split_sizes(split: Sequence[float], n_rows: int) -> list[int]:
    if sum(split) > 1.5:
        if sum(split) > n_rows:
            raise InputError(
                f"dataset.split asks for {sum(split):,.0f} rows, and the data has {n_rows:,}."
            )
        return [int(part) for part in split]
    dev, test = (max(round(part / sum(split) * n_rows), int(part > 0)) for part in split[1:])
    if n_rows - dev - test < 2:
        raise InputError(f"dataset.split leaves too few of the {n_rows:,} rows to train on.")
    return [n_rows - dev - test, dev, test]


def assign_splits(
    labels: np.ndarray,
    sizes: Sequence[int],
    seed: int,
    groups: np.ndarray | None = None,
    times: np.ndarray | None = None,
) -> np.ndarray:
    """Each row's split. Units (rows, or whole groups) are put in order, and the order is cut at the given sizes."""
    if groups is None and times is not None:  # rows with the same time stay together
        groups = np.unique(times, return_inverse=True)[1]
    units, unit_sizes, unit_labels = _units(labels, groups)
    if times is None:
        order = _stratified_order(unit_sizes, unit_labels, np.random.default_rng([seed, 0]))
    else:
        latest = np.full(len(unit_sizes), -np.inf)
        np.maximum.at(latest, units, times)
        order = np.argsort(latest, kind="stable")

    wanted = [split for split, size in enumerate(sizes) if size]
    if len(order) < len(wanted):
        key = "group" if times is None else "order"
        raise InputError(f"dataset.{key} has too few different values to fill the splits.")
    middles = np.cumsum(unit_sizes[order]) - unit_sizes[order] / 2
    unit_splits = np.full(len(order), UNUSED, np.int8)
    start = 0
    for i, split in enumerate(wanted):
        end = int(np.searchsorted(middles, sum(sizes[: split + 1])))
        end = min(max(end, start + 1), len(order) - (len(wanted) - i - 1))  # at least one unit each
        unit_splits[order[start:end]] = split
        start = end
    return unit_splits[units]


def split_rows(
    labels: np.ndarray,
    spec: DataSpec,
    groups: np.ndarray | None = None,
    times: np.ndarray | None = None,
    format_1: bool = False,
) -> np.ndarray:
    """With groups and times, each split gets a period and some whole groups, whose rows of other periods are UNUSED."""
    assert spec.split is not None
    sizes, seed = split_sizes(spec.split, len(labels)), spec.seed
    if times is None or groups is None or format_1:  # which placed a group by its latest time
        return assign_splits(labels, sizes, seed, groups, times)
    periods = assign_splits(labels, sizes, seed, times=times)
    # Groups are ordered by their mean period. The noise breaks ties, and keeps the order of different means.
    units = np.unique(groups, return_inverse=True)[1]
    means = np.bincount(units, periods) / np.bincount(units)
    means += np.random.default_rng([seed, 2]).random(len(means)) * 1e-9
    period_sizes = np.bincount(periods)[:UNUSED].tolist()
    of_groups = assign_splits(labels, period_sizes, seed, units, means[units])
    row_splits = np.where(of_groups == periods, periods, UNUSED)
    for split, size in enumerate(sizes):
        if (n_left := (row_splits == split).sum()) < min(size / 2, MIN_PERIOD_ROWS):
            raise InputError(
                f"Only {n_left:,} {SPLITS[split]} rows are left when groups stay whole and the splits follow "
                "dataset.order, since the groups span too much of the time. Remove dataset.order, or else remove "
                "dataset.group and set dataset.repeats=apart."
            )
    return row_splits.astype(np.int8)


def assign_folds(
    labels: np.ndarray, n_folds: int, seed: int, groups: np.ndarray | None = None
) -> np.ndarray:
    """Each row's fold. Units are assigned round-robin, class by class and the largest first."""
    units, unit_sizes, unit_labels = _units(labels, groups)
    if len(unit_sizes) < n_folds:
        what = "rows" if groups is None else "groups"
        raise InputError(f"folds: {n_folds} folds can't be filled from {len(unit_sizes)} {what}.")
    order = np.lexsort(
        (np.random.default_rng([seed, 1]).random(len(unit_sizes)), -unit_sizes, unit_labels)
    )
    folds = np.empty(len(order), np.int64)
    folds[order] = np.arange(len(order)) % n_folds
    return folds[units]


def subsample(n: int, n_kept: int) -> np.ndarray:
    """All of range(n), or a fixed random sample of `n_kept` indices."""
    return (
        np.arange(n)
        if n <= n_kept
        else np.sort(np.random.default_rng(0).choice(n, n_kept, replace=False))
    )


def _units(
    labels: np.ndarray, groups: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's unit, and each unit's size and most frequent label."""
    if groups is None:
        return np.arange(len(labels)), np.ones(len(labels), np.int64), labels
    _, units, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    pairs, counts = np.unique(units * (labels.max() + 1) + labels, return_counts=True)
    pair_units, pair_labels = np.divmod(pairs, labels.max() + 1)
    order = np.lexsort((counts, pair_units))
    return units, sizes, pair_labels[order][np.cumsum(np.bincount(pair_units)) - 1]


def _stratified_order(
    sizes: np.ndarray, labels: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """An order in which every class is spread evenly from end to end, so that any slice of it is stratified."""
    shuffled = rng.permutation(len(sizes))
    by_class = shuffled[np.argsort(labels[shuffled], kind="stable")]
    position = np.empty(len(sizes))
    for members in np.split(by_class, np.flatnonzero(np.diff(labels[by_class])) + 1):
        position[members] = (np.cumsum(sizes[members]) - sizes[members] / 2) / sizes[members].sum()
        position[members[0]] = -1  # even the smallest class gets a training row
    return shuffled[np.argsort(position[shuffled], kind="stable")]


def group_codes(column: Column) -> np.ndarray:
    """Each row's group. Variant spellings are one group, and a row with a missing value is a group of its own."""
    if not isinstance(column, Text):
        return np.unique(column, return_inverse=True, equal_nan=False)[1]
    codes = column.transform(spelling.fold).codes
    is_missing = column.map([spelling.is_missing(text) for text in column.values])
    return np.where(is_missing, len(column.values) + np.arange(len(column)), codes)


def row_hashes(inputs: np.ndarray, ignored: range = range(0)) -> np.ndarray:
    """Of encoded rows. Runs store them, so they must not change between versions of NumPy."""
    factors = np.asarray(np.random.PCG64(0).random_raw(inputs.shape[1]))
    factors[ignored] = 0
    return np.einsum("rc,c->r", inputs.view(np.uint32), factors).view(np.int64)


def merge_groups(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Rows that share a group in either grouping share one in the result."""
    n_first = first.max() + 1
    return connected_components(first, n_first + second, n_first + second.max() + 1)[first]


def connected_components(a: np.ndarray, b: np.ndarray, n: int) -> np.ndarray:
    """Each of n nodes' component, where node a[i] is linked to node b[i]."""
    from scipy.sparse import coo_array, csgraph

    links = coo_array((np.ones(len(a)), (a, b)), (n, n))
    return csgraph.connected_components(links, directed=False)[1].astype(np.int64)
