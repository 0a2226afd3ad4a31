"""How format 1, which stored no splits, divided the rows."""

import numpy as np

from mlpcls.config.schema import DataSpec
from mlpcls.data.splits import assign_splits, split_sizes


def split_rows(
    labels: np.ndarray, spec: DataSpec, groups: np.ndarray | None, times: np.ndarray | None
) -> np.ndarray:
    """Each row's split. With both groups and times, it placed a group by its latest time."""
    assert spec.split is not None
    return assign_splits(labels, split_sizes(spec.split, len(labels)), spec.seed, groups, times)
