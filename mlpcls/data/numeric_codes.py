"""Finds whole numbers that are codes, such as a merchant's number, and not amounts."""

import numpy as np

from mlpcls.data.categories import MAX_CATEGORIES
from mlpcls.data.column_names import names_new_entity, names_time
from mlpcls.data.dataset import Data
from mlpcls.data.grouping import first_rows
from mlpcls.data.splits import subsample

MAX_ROWS = 50_000
MIN_VALUES = 15  # a network learns fewer values one by one, even if they are given as a number
MIN_KNOWN_FRACTION = 0.8  # of new rows, that would have a category that training has learnt
MIN_Z_SCORE = 5  # high, since a wide table has many columns to try
# Rows with adjacent amounts share their label almost as often as rows with equal amounts do.
MAX_ADJACENT_FRACTION = 0.2


def find_numeric_codes(data: Data, rows: np.ndarray, groups: np.ndarray | None) -> list[str]:
    """Name the columns of whole numbers that, in these rows, behave as categories."""
    if groups is not None:  # the rows of one patient would make every column look like a code
        rows = rows[first_rows(groups[rows])]
    rows = rows[subsample(len(rows), MAX_ROWS)]
    names = []
    for name, fmt in data.formats.items():
        if name in data.declared or fmt.kind != "number" or not fmt.is_whole or fmt.unit:
            continue
        if names_new_entity(name) or names_time(name):  # new rows would have unknown categories
            continue
        values = np.asarray(data.columns[name])[rows]
        if _values_recur(values) and is_unordered(values, data.labels[rows]):
            names.append(name)
    return names


def is_unordered(values: np.ndarray, labels: np.ndarray) -> bool:
    """Whether rows with equal values tend to share their label, and rows with adjacent ones don't.

    Each recurring value counts once, so that a frequent one, such as 0, doesn't decide alone.
    """
    from scipy import sparse

    is_present = ~np.isnan(values)
    _, codes, sizes = np.unique(values[is_present], return_inverse=True, return_counts=True)
    recurs = sizes > 1
    if recurs.sum() < MIN_VALUES:
        return False
    counts = sparse.csr_array((np.ones(len(codes)), (codes, labels[is_present])))
    counts = counts[recurs].toarray()  # [values, classes]
    sizes = sizes[recurs]
    fractions = counts / sizes[:, None]

    # These are the chances that two different rows have the same label.
    if_equal = (counts * (counts - 1)).sum(axis=1) / (sizes * (sizes - 1))
    if_adjacent = (fractions[1:] * fractions[:-1]).sum(axis=1)
    if_unrelated = (fractions.mean(axis=0) ** 2).sum()

    differences = (if_equal[1:] + if_equal[:-1]) / 2 - if_adjacent
    standard_error = differences.std() / np.sqrt(len(differences))
    if differences.mean() <= MIN_Z_SCORE * standard_error:
        return False
    effect_of_value = if_equal.mean() - if_unrelated
    return bool(if_adjacent.mean() - if_unrelated < MAX_ADJACENT_FRACTION * effect_of_value)


def _values_recur(values: np.ndarray) -> bool:
    """Whether most rows have a value that is frequent enough to be learnt as a category."""
    _, sizes = np.unique(values, return_counts=True)
    largest = np.sort(sizes)[-MAX_CATEGORIES:]
    return bool(largest[largest > 1].sum() >= MIN_KNOWN_FRACTION * len(values))
