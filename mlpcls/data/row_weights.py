"""Reads the rows' weights, and picks the rows that count: those with a label and a weight."""

import logging

import numpy as np
import polars as pl

from mlpcls.config.schema import ReadOptions
from mlpcls.data.labels import NO_LABEL
from mlpcls.data.reading import detection
from mlpcls.data.reading.columns import Text
from mlpcls.errors import InputError
from mlpcls.messages import count

log = logging.getLogger(__name__)


def read_weights(cells: Text, options: ReadOptions, decimal_hint: str | None) -> np.ndarray:
    """Return each row's weight, with NaN where its cell is no number."""
    distinct = pl.Series("weight", cells.values, pl.String)
    return detection.read_numbers(distinct, options, decimal_hint)[cells.codes]


def labelled_rows(labels: np.ndarray, origin: str, weights: np.ndarray | None = None) -> np.ndarray:
    """Return the indices of the rows that have a label, and a weight above zero.

    Raise if there are none, or if a labelled row's weight is negative or not finite.
    """
    rows = np.flatnonzero(labels != NO_LABEL)
    if not len(rows):
        raise InputError(f"{origin}: no row has a label.")
    if len(rows) < len(labels):
        log.warning(f"{origin}: skipped {count(len(labels) - len(rows), 'row')} without a label.")
    if weights is None:
        return rows

    weights = weights[rows]
    is_valid = np.isfinite(weights) & (weights >= 0)
    if not is_valid.all():
        row_number = rows[~is_valid][0] + 1
        raise InputError(
            f"{origin}: the weight of row {row_number:,} must be a finite number, 0 or more."
        )
    if not weights.any():
        raise InputError(f"{origin}: all weights are zero.")
    return rows[weights > 0]
