import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mlpcls.data import splits


@given(
    st.lists(st.integers(1, 40), min_size=2, max_size=6).filter(lambda sizes: sum(sizes) > 14),
    st.integers(0, 99),
)
def test_splits_partition_the_rows_by_class(class_sizes, seed):
    labels = np.repeat(np.arange(len(class_sizes)), class_sizes)
    sizes = splits.split_sizes((0.6, 0.2, 0.2), len(labels))
    assigned, folds = (
        splits.assign_splits(labels, sizes, seed),
        splits.assign_folds(labels, 4, seed),
    )
    assert np.bincount(assigned).tolist() == sizes
    for label, n in enumerate(class_sizes):
        own = np.bincount(assigned[labels == label], minlength=3)
        assert own[0] >= 1
        assert np.abs(own - n * np.array(sizes) / len(labels)).max() < 3
        assert np.ptp(np.bincount(folds[labels == label], minlength=4)) <= 1


@given(
    st.lists(st.tuples(st.integers(0, 12), st.integers(0, 2)), min_size=30, max_size=80).filter(
        lambda rows: len({g for g, _ in rows}) > 3
    )
)
def test_a_group_is_never_split(rows):
    groups, labels = np.array(rows).T
    assigned = splits.assign_splits(
        labels, splits.split_sizes((0.6, 0.2, 0.2), len(rows)), 0, groups
    )
    folds = splits.assign_folds(labels, 3, 0, groups)
    assert set(assigned) == set(folds) == {0, 1, 2}
    assert len(set(zip(groups, assigned, folds, strict=True))) == len(set(groups))
