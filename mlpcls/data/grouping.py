"""Rows that stay together in every split and fold, as a code for each row."""

from collections.abc import Sequence

import numpy as np

from mlpcls.data.reading import spelling
from mlpcls.data.reading.columns import Column, Text


def group_codes(column: Text) -> np.ndarray:
    """Stray spellings are one group, and a row with a gap is a group of its own."""
    codes = _folded(column)
    is_missing = column.map([spelling.is_missing(text) for text in column.values])
    return np.where(is_missing, len(column.values) + np.arange(len(column)), codes)


def with_repeats(groups: np.ndarray | None, features: Sequence[Column]) -> np.ndarray | None:
    """Groups in which rows with equal features are together as well."""
    if not features:
        return groups
    repeats = np.zeros(len(features[0]), np.int64)
    for column in features:
        codes = _folded(column) if isinstance(column, Text) else np.unique(column, return_inverse=True)[1]
        repeats = np.unique(repeats * (codes.max() + 1) + codes, return_inverse=True)[1]
    if groups is None:
        return repeats

    from scipy.sparse import coo_array, csgraph

    # Each row links its group to its set of repeats, and whatever is linked stays together.
    n_groups = groups.max() + 1
    n_nodes = n_groups + repeats.max() + 1
    links = coo_array((np.ones(len(groups)), (groups, n_groups + repeats)), shape=(n_nodes, n_nodes))
    return csgraph.connected_components(links, directed=False)[1][groups].astype(np.int64)


def extended(groups: np.ndarray, column: Text | None, n_new: int) -> np.ndarray:
    """For further rows too. `column` has the old rows and the new, and a new row joins the old ones of its value."""
    codes = np.arange(len(groups) + n_new) if column is None else group_codes(column)
    group_of_code = groups.max() + 1 + np.arange(codes.max() + 1)
    group_of_code[codes[: len(groups)]] = groups
    return np.concatenate([groups, group_of_code[codes[len(groups) :]]])


def _folded(column: Text) -> np.ndarray:
    codes: dict[str, int] = {}
    return column.map([codes.setdefault(spelling.tidy(text).casefold(), len(codes)) for text in column.values])
