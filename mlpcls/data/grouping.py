"""Groups of rows, such as those of one patient, as an integer code for each row."""

import zlib
from collections.abc import Iterable

import numpy as np
import polars as pl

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


def equal_rows(columns: Iterable[Column]) -> np.ndarray:
    """Return each row's group, where the rows of a group are equal in all of these columns."""
    hashes = sum(_hashes(column, seed) for seed, column in enumerate(columns))
    # Groups are numbered by their first rows, since hashes differ between versions of polars.
    rows = pl.DataFrame({"hash": hashes}).with_row_index()
    groups = rows.select(pl.col("index").min().over("hash").rank("dense") - 1)
    return groups.to_series().to_numpy().astype(np.int64)


def first_rows(groups: np.ndarray) -> np.ndarray:
    """Return the first row of each group, in the order of the groups' codes."""
    first = np.full(groups.max() + 1, len(groups))
    np.minimum.at(first, groups, np.arange(len(groups)))
    return first[first < len(groups)]


def label_purity(groups: np.ndarray, labels: np.ndarray) -> float:
    """Return 1 if a group's rows always share their label, and 0 if they do only by chance."""
    group_sizes = np.bincount(groups)[groups]
    has_others = group_sizes > 1
    group_and_label = equal_rows([groups, labels])
    n_alike = np.bincount(group_and_label)[group_and_label]
    disagreement = (group_sizes - n_alike)[has_others] / (group_sizes[has_others] - 1)

    class_fractions = np.bincount(labels) / len(labels)
    by_chance = 1 - class_fractions[labels[has_others]]
    if by_chance.sum() == 0:
        return 0.0
    return float(1 - disagreement.sum() / by_chance.sum())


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


def _hashes(column: Column, seed: int) -> np.ndarray:
    """Return a 64-bit hash of each row's number, string or vector."""
    if isinstance(column, Text):
        values = column.codes
    elif column.ndim == 2:
        values = np.array([zlib.crc32(vector.tobytes()) for vector in column])
    else:
        values = column
    return pl.Series(values).hash(seed).to_numpy()
