"""Groups of rows, such as those of one patient, as an integer code for each row."""

import numpy as np

from mlpcls.data.reading import spelling
from mlpcls.data.reading.columns import Column, Text


def group_codes(column: Column) -> np.ndarray:
    """Return each row's group: the same code for rows that have the same value in this column.

    Variant spellings are one group. A row with a missing value is a group by itself.
    """
    if not isinstance(column, Text):
        _, codes = np.unique(column, return_inverse=True, equal_nan=False)
        return codes
    codes = column.transform(spelling.fold).codes
    is_missing = column.map([spelling.is_missing(text) for text in column.values])
    unused_codes = len(column.values) + np.arange(len(column))
    return np.where(is_missing, unused_codes, codes)


def merge_groups(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Combine two groupings, so that rows that share a group in either share one in the result."""
    # The groups of both are the nodes of a graph, and each row is an edge between its two groups.
    n_first = first.max() + 1
    n_second = second.max() + 1
    components = connected_components(first, n_first + second, n_first + n_second)
    return components[first]


def connected_components(sources: np.ndarray, targets: np.ndarray, n_nodes: int) -> np.ndarray:
    """Return each node's component, in a graph with an edge from `sources[i]` to `targets[i]`."""
    from scipy.sparse import coo_array, csgraph

    edges = coo_array((np.ones(len(sources)), (sources, targets)), shape=(n_nodes, n_nodes))
    _, components = csgraph.connected_components(edges, directed=False)
    return components.astype(np.int64)
