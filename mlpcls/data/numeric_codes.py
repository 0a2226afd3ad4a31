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
MIN_VALUE_Z_SCORE = 5  # for the effect of a value. It is high, since a table has many columns.
MAX_ORDER_Z_SCORE = 2.5  # for the effect of their order
MAX_TREND_Z_SCORE = 3.2  # higher, since each class is tested, in both directions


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
    value_effects = (if_equal[1:] + if_equal[:-1]) / 2 - if_adjacent

    # If the order means something, adjacent values deviate from the mean in the same direction.
    deviations = fractions - fractions.mean(axis=0)
    order_effects = (deviations[1:] * deviations[:-1]).sum(axis=1)

    value_matters = _is_above_zero(value_effects, MIN_VALUE_Z_SCORE)
    order_matters = _is_above_zero(order_effects, MAX_ORDER_Z_SCORE) or _has_trend(deviations)
    return value_matters and not order_matters


def _has_trend(deviations: np.ndarray) -> bool:
    """Whether a class grows more or less frequent with the values' rank.

    This finds a weak trend that is lost in the differences between adjacent values.
    """
    n_values = len(deviations)
    centred_ranks = np.arange(n_values) - (n_values - 1) / 2
    trends = centred_ranks @ deviations  # [classes]
    standard_errors = np.linalg.norm(centred_ranks) * deviations.std(axis=0)
    return bool((np.abs(trends) > MAX_TREND_Z_SCORE * standard_errors).any())


def _is_above_zero(effects: np.ndarray, z_score: float) -> bool:
    """Whether the mean of the effects is above zero by more than so many standard errors."""
    return bool(effects.mean() > z_score * effects.std() / np.sqrt(len(effects)))


def _values_recur(values: np.ndarray) -> bool:
    """Whether most rows have a value that is frequent enough to be learnt as a category."""
    _, sizes = np.unique(values, return_counts=True)
    largest = np.sort(sizes)[-MAX_CATEGORIES:]
    return bool(largest[largest > 1].sum() >= MIN_KNOWN_FRACTION * len(values))
