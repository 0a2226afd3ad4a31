"""Aggregated tables, in which a row's weight counts the observations that it stands for."""

from dataclasses import replace

import numpy as np

from mlpcls.config.schema import DataSpec
from mlpcls.data.dataset import Data
from mlpcls.data.grouping import equal_rows
from mlpcls.data.splits import split_rows

MAX_DISTINCT_FRACTION = 0.9  # of the rows. With more, the few that recur may do so by chance.
# A row is divided into no more parts than keep the table this short, but enough for five folds.
MAX_DIVIDED_ROWS = 10_000
MIN_PARTS_PER_ROW = 5


def is_aggregated(data: Data, spec: DataSpec) -> bool:
    """Whether the weights are counts, as in a table with a row "adult, crew, survived, 212".

    In such a table, a combination of values recurs once for each label, and no row is repeated.
    """
    if data.weights is None or not data.columns:
        return False
    if spec.group or spec.order or spec.repeats == "together":  # the user has said how to split
        return False
    n_rows = len(data.labels)
    combination_ids = equal_rows(data.columns.values())
    n_combinations = combination_ids.max() + 1
    n_distinct_rows = equal_rows([combination_ids, data.labels]).max() + 1
    combinations_recur = n_combinations < MAX_DISTINCT_FRACTION * n_rows
    return bool(combinations_recur and n_distinct_rows == n_rows)


def divide_counts(data: Data, spec: DataSpec) -> Data:
    """Divide each row into parts of equal weight, and split those as independent observations."""
    assert data.weights is not None
    counts = data.weights
    if (counts % 1).any():  # fractions of a total
        counts = counts / counts.min()
    max_parts = max(MIN_PARTS_PER_ROW, MAX_DIVIDED_ROWS // len(counts))
    n_parts = counts.round().clip(1, max_parts).astype(np.int64)
    divided = data.repeat_rows(n_parts)
    note = (
        f"the weights are counts, so the {len(counts):,} rows are divided into "
        f"{n_parts.sum():,} before the split"
    )
    return replace(divided, splits=split_rows(divided.labels, spec), repeats=note)
