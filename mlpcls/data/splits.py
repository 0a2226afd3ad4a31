"""Assigning rows to the train, dev and test splits, and to folds.

What is assigned is a sampling unit: a whole group where the rows have groups, and otherwise a row.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mlpcls.config.schema import DataSpec
from mlpcls.errors import InputError

SPLITS = ("train", "dev", "test", "unused")
TRAIN, DEV, TEST, UNUSED = range(4)

MAX_SUM_OF_FRACTIONS = 1.5  # a `dataset.split` that adds up to more gives numbers of rows
MIN_TRAINING_ROWS = 2  # one each of two classes
# A split by both group and time leaves rows unused. Each split must keep this many, or half.
MIN_PERIOD_ROWS = 20
TIE_BREAKING_NOISE = 1e-9  # too little to change the order of values that differ

# Each use of the seed has its own stream of random numbers.
SPLIT_STREAM, FOLD_STREAM, TIE_STREAM = range(3)


class Units(NamedTuple):
    """The sampling units of a data set."""

    of_row: np.ndarray  # each row's unit
    sizes: np.ndarray  # each unit's number of rows
    labels: np.ndarray  # each unit's most frequent label


def split_rows(
    labels: np.ndarray,
    spec: DataSpec,
    groups: np.ndarray | None = None,
    times: np.ndarray | None = None,
) -> np.ndarray:
    """Return each row's split, with the sizes and the seed that `spec` asks for."""
    assert spec.split is not None
    sizes = split_sizes(spec.split, len(labels))
    if groups is not None and times is not None:
        return _split_by_group_and_time(labels, sizes, spec.seed, groups, times)
    return assign_splits(labels, sizes, spec.seed, groups, times)


def split_by_first_time(
    labels: np.ndarray, spec: DataSpec, groups: np.ndarray | None, times: np.ndarray
) -> np.ndarray:
    """Return each row's split in order of time, where a group goes with its oldest row.

    So no row is left out, and the test rows are those of the groups that began last.
    """
    if groups is None:
        return split_rows(labels, spec, times=times)
    assert spec.split is not None
    sizes = split_sizes(spec.split, len(labels))
    return assign_splits(labels, sizes, spec.seed, groups, first_times(groups, times))


def first_times(groups: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Return for each row the time of the oldest row in its group."""
    of_group = np.full(groups.max() + 1, np.inf)
    np.minimum.at(of_group, groups, times)
    return of_group[groups]


def split_sizes(split: Sequence[float], n_rows: int) -> list[int]:
    """Turn `dataset.split`, which has fractions or counts, into train, dev and test row counts."""
    total = sum(split)
    if total > MAX_SUM_OF_FRACTIONS:
        if total > n_rows:
            raise InputError(
                f"dataset.split asks for {total:,.0f} rows, and the data has {n_rows:,}."
            )
        return [int(count) for count in split]

    n_dev = _rows_for_fraction(split[DEV] / total, n_rows)
    n_test = _rows_for_fraction(split[TEST] / total, n_rows)
    n_train = n_rows - n_dev - n_test
    if n_train < MIN_TRAINING_ROWS:
        raise InputError(f"dataset.split leaves too few of the {n_rows:,} rows to train on.")
    return [n_train, n_dev, n_test]


def assign_splits(
    labels: np.ndarray,
    sizes: Sequence[int],
    seed: int,
    groups: np.ndarray | None = None,
    times: np.ndarray | None = None,
) -> np.ndarray:
    """Return each row's split, by putting the units in order and cutting at the given sizes.

    The order is that of time if there are `times`. Otherwise it is random and stratified by class.
    """
    if groups is None and times is not None:  # rows with the same time stay together
        _, groups = np.unique(times, return_inverse=True)
    units = _find_units(labels, groups)

    if len(units.sizes) < np.count_nonzero(sizes):
        key = "group" if times is None else "order"
        raise InputError(f"dataset.{key} has too few different values to fill the splits.")

    if times is None:
        order = _stratified_order(units, np.random.default_rng([seed, SPLIT_STREAM]))
    else:
        order = _chronological_order(units, times)
    split_of_unit = np.empty(len(order), np.int8)
    split_of_unit[order] = _cut_into_parts(units.sizes[order], sizes)
    return split_of_unit[units.of_row]


def assign_folds(
    labels: np.ndarray, n_folds: int, seed: int, groups: np.ndarray | None = None
) -> np.ndarray:
    """Return each row's fold. Units are assigned round-robin, class by class, the largest first."""
    units = _find_units(labels, groups)
    n_units = len(units.sizes)
    if n_units < n_folds:
        noun = "rows" if groups is None else "groups"
        raise InputError(f"folds: {n_folds} folds can't be filled from {n_units} {noun}.")

    tie_breakers = np.random.default_rng([seed, FOLD_STREAM]).random(n_units)
    order = np.lexsort((tie_breakers, -units.sizes, units.labels))  # the last key sorts first
    fold_of_unit = np.empty(n_units, np.int64)
    fold_of_unit[order] = np.arange(n_units) % n_folds
    return fold_of_unit[units.of_row]


def assign_period_folds(
    times: np.ndarray, n_folds: int, groups: np.ndarray | None = None
) -> np.ndarray | None:
    """Return each row's fold, where the folds are periods of equal size and fold 0 is the newest.

    A group stays whole, and so do the rows of one time. Returns None if that leaves too few parts.
    """
    units = _find_units(np.zeros(len(times), np.int64), times if groups is None else groups)
    if len(units.sizes) < n_folds:
        return None
    newest_first = _chronological_order(units, times)[::-1]
    fold_sizes = [len(fold) for fold in np.array_split(times, n_folds)]
    fold_of_unit = np.empty(len(newest_first), np.int64)
    fold_of_unit[newest_first] = _cut_into_parts(units.sizes[newest_first], fold_sizes)
    return fold_of_unit[units.of_row]


def subsample(n_rows: int, max_rows: int) -> np.ndarray:
    """Return the sorted indices of a random sample of at most `max_rows`, the same every time."""
    if n_rows <= max_rows:
        return np.arange(n_rows)
    return np.sort(np.random.default_rng(0).choice(n_rows, max_rows, replace=False))


def _rows_for_fraction(fraction: float, n_rows: int) -> int:
    """Round a fraction of the rows to a count, which is 0 only if the fraction is."""
    if fraction == 0:
        return 0
    return max(round(fraction * n_rows), 1)


def _split_by_group_and_time(
    labels: np.ndarray, sizes: Sequence[int], seed: int, groups: np.ndarray, times: np.ndarray
) -> np.ndarray:
    """Give each split a period of time and some whole groups, and return each row's split.

    A row is UNUSED if its time belongs to one split and its group to another.
    """
    split_by_time = assign_splits(labels, sizes, seed, times=times)
    period_sizes = np.bincount(split_by_time)[:UNUSED].tolist()

    # The groups are ordered by the mean of their rows' periods, so that few rows are lost.
    _, group_of_row = np.unique(groups, return_inverse=True)
    mean_periods = np.bincount(group_of_row, split_by_time) / np.bincount(group_of_row)
    rng = np.random.default_rng([seed, TIE_STREAM])
    mean_periods += rng.random(len(mean_periods)) * TIE_BREAKING_NOISE
    split_by_group = assign_splits(
        labels, period_sizes, seed, groups=group_of_row, times=mean_periods[group_of_row]
    )

    row_splits = np.where(split_by_group == split_by_time, split_by_time, UNUSED)
    for split, size in enumerate(sizes):
        n_left = (row_splits == split).sum()
        if n_left < min(size / 2, MIN_PERIOD_ROWS):
            raise InputError(
                f"Only {n_left:,} {SPLITS[split]} rows are left when groups stay whole and the "
                "splits follow dataset.order, since the groups span too much of the time. "
                "Remove dataset.order or dataset.group."
            )
    return row_splits.astype(np.int8)


def _find_units(labels: np.ndarray, groups: np.ndarray | None) -> Units:
    """Make a unit of each group or, without groups, of each row."""
    if groups is None:
        return Units(np.arange(len(labels)), np.ones(len(labels), np.int64), labels)
    _, unit_of_row, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    return Units(unit_of_row, sizes, _most_frequent_labels(unit_of_row, labels))


def _most_frequent_labels(unit_of_row: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return each unit's most frequent label. A tie goes to the higher label."""
    # Only the pairs that occur are counted, since a table of all units by all classes can be huge.
    n_classes = labels.max() + 1
    pairs, counts = np.unique(unit_of_row * n_classes + labels, return_counts=True)
    pair_units, pair_labels = np.divmod(pairs, n_classes)

    by_unit_then_count = np.lexsort((counts, pair_units))
    last_pair_of_unit = np.cumsum(np.bincount(pair_units)) - 1
    return pair_labels[by_unit_then_count[last_pair_of_unit]]


def _stratified_order(units: Units, rng: np.random.Generator) -> np.ndarray:
    """Shuffle the units so that each class is spread evenly, and any slice is stratified."""
    shuffled = rng.permutation(len(units.sizes))
    by_class = shuffled[np.argsort(units.labels[shuffled], kind="stable")]
    class_starts = np.flatnonzero(np.diff(units.labels[by_class])) + 1

    # A unit's position says how far through its class's rows it lies, from 0 to 1.
    positions = np.empty(len(shuffled))
    for class_units in np.split(by_class, class_starts):
        sizes = units.sizes[class_units]
        positions[class_units] = _midpoints(sizes) / sizes.sum()
        positions[class_units[0]] = -1  # so that even the smallest class gets a training row
    return shuffled[np.argsort(positions[shuffled], kind="stable")]


def _chronological_order(units: Units, times: np.ndarray) -> np.ndarray:
    """Sort the units by the time of their latest row."""
    latest = np.full(len(units.sizes), -np.inf)
    np.maximum.at(latest, units.of_row, times)
    return np.argsort(latest, kind="stable")


def _cut_into_parts(unit_sizes: np.ndarray, sizes: Sequence[int]) -> np.ndarray:
    """Cut a sequence of units into splits or folds of about `sizes` rows, and return each one's.

    A unit goes to the part in which its middle row falls. Units that are left over form one more
    part, which among the splits is UNUSED.
    """
    n_units = len(unit_sizes)
    midpoints = _midpoints(unit_sizes)
    part_of_unit = np.full(n_units, len(sizes))
    start = 0
    for part, size in enumerate(sizes):
        if size == 0:
            continue
        end = int(np.searchsorted(midpoints, sum(sizes[: part + 1])))
        # This part gets at least one unit, and leaves one for each part after it.
        n_later_parts = int(np.count_nonzero(sizes[part + 1 :]))
        end = min(max(end, start + 1), n_units - n_later_parts)
        part_of_unit[start:end] = part
        start = end
    return part_of_unit


def _midpoints(sizes: np.ndarray) -> np.ndarray:
    """Return where the middle of each unit lies, in rows, when the units are laid end to end."""
    return np.cumsum(sizes) - sizes / 2
