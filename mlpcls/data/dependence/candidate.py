"""A proposed grouping of the rows, and the measures of its groups that several modules need."""

from typing import NamedTuple

import numpy as np

from mlpcls.data.grouping import label_purity

MAX_SMALL_GROUP = 12  # rows. Whatever has more rows in the table may well have some in new data.
MIN_PURITY = 0.9  # of groups whose label is a property of the group, but for a few errors


class Candidate(NamedTuple):
    """Groups of rows that may depend on each other."""

    groups: np.ndarray  # each row's group
    description: str  # it follows the words "rows that", as "are copies" does
    id_column: str | None = None  # a column that only names the groups, and so is no feature
    is_certain: bool = False  # that the rows are dependent. Then only the size of the leak counts.


def are_small(groups: np.ndarray) -> bool:
    """Whether the typical row that shares its group shares it with few others."""
    sizes = np.bincount(groups)[groups]
    return bool(sizes.max() > 1 and np.median(sizes[sizes > 1]) <= MAX_SMALL_GROUP)


def are_pure(groups: np.ndarray, labels: np.ndarray) -> bool:
    """Whether the rows of a group nearly always have the same label."""
    return label_purity(groups, labels) >= MIN_PURITY
