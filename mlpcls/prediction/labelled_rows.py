"""Rows that have both a label and a prediction, and so can be scored."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mlpcls import metrics
from mlpcls.data.reading.columns import Column


@dataclass(frozen=True)
class Predicted:
    """Labelled rows with a model's predictions, ready to be scored."""

    log_probabilities: np.ndarray
    labels: np.ndarray
    classes: list[str]  # the model's, then any labels that it never saw
    by: dict[str, Column] = field(default_factory=dict)  # the columns that make their segments
    weights: np.ndarray | None = None
    groups: np.ndarray | None = None
    hashes: np.ndarray | None = None  # of the encoded rows
    id_hashes: np.ndarray | None = None  # of their identifiers

    def __len__(self) -> int:
        """Return the number of rows."""
        return len(self.labels)

    def __getitem__(self, rows: np.ndarray) -> "Predicted":
        """Select rows, by their indices or by a mask."""
        selected: dict[str, Any] = {}
        selected["by"] = {name: column[rows] for name, column in self.by.items()}
        for name, column in vars(self).items():
            if isinstance(column, Column):
                selected[name] = column[rows]
        return replace(self, **selected)

    def score(self, costs: np.ndarray | None, class_sizes: np.ndarray | None) -> metrics.Score:
        """Compute every metric, with the rows' weights and groups."""
        return metrics.score(
            self.log_probabilities,
            self.labels,
            self.classes,
            costs,
            class_sizes,
            self.weights,
            self.groups,
        )
