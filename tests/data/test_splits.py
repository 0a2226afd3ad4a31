import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mlpcls.data import splits

FRACTIONS = (0.6, 0.2, 0.2)


def has_enough_rows(class_sizes):
    return sum(class_sizes) > 14


def has_enough_groups(rows):
    return len({group for group, _ in rows}) > 3


CLASS_SIZES = st.lists(st.integers(1, 40), min_size=2, max_size=6).filter(has_enough_rows)
GROUP_AND_LABEL = st.tuples(st.integers(0, 12), st.integers(0, 2))
GROUPED_ROWS = st.lists(GROUP_AND_LABEL, min_size=30, max_size=80).filter(has_enough_groups)


@given(CLASS_SIZES, st.integers(0, 99))
def test_splits_partition_the_rows_by_class(class_sizes, seed):
    labels = np.repeat(np.arange(len(class_sizes)), class_sizes)
    sizes = splits.split_sizes(FRACTIONS, len(labels))
    row_splits = splits.assign_splits(labels, sizes, seed)
    folds = splits.assign_folds(labels, 4, seed)
    assert np.bincount(row_splits).tolist() == sizes
    for label, class_size in enumerate(class_sizes):
        rows_per_split = np.bincount(row_splits[labels == label], minlength=3)
        expected = class_size * np.array(sizes) / len(labels)
        assert rows_per_split[splits.TRAIN] >= 1
        assert np.abs(rows_per_split - expected).max() < 3
        rows_per_fold = np.bincount(folds[labels == label], minlength=4)
        assert np.ptp(rows_per_fold) <= 1


@given(GROUPED_ROWS)
def test_a_group_is_never_split(rows):
    groups, labels = np.array(rows).T
    sizes = splits.split_sizes(FRACTIONS, len(rows))
    row_splits = splits.assign_splits(labels, sizes, 0, groups)
    folds = splits.assign_folds(labels, 3, 0, groups)
    assert set(row_splits) == set(folds) == {0, 1, 2}
    assert len(set(zip(groups, row_splits, folds, strict=True))) == len(set(groups))
