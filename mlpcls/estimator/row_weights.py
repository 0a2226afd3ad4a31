"""A weight for each row, as a number of copies. All copies of a row lie in one fold, so none is scored by its twin."""

import dataclasses

import numpy as np
import polars as pl

from mlpcls.training.encoded_dataset import EncodedDataset

MOST_MEAN_COPIES = 4  # which bounds the time that weights add


def count_copies(frame: pl.DataFrame, labels: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows to learn from, and how often each of them is met in an epoch."""
    rows = np.flatnonzero(weights)
    rows, weights = _merge_copies(frame, labels, rows, weights[rows])
    copies = (weights / weights.min()).round(9)
    if copies.mean() > MOST_MEAN_COPIES or (copies % 1).any():
        # Rounded up or down by lot, so that the expected number is in proportion to the weight.
        lots = np.random.default_rng(0).random(len(rows))
        copies = np.floor(MOST_MEAN_COPIES * weights / weights.mean() + lots)
    return rows[copies > 0], copies[copies > 0].astype(np.int64)


def with_copies(encoded: EncodedDataset, copies: np.ndarray) -> EncodedDataset:
    """Only the rows' places are repeated, once the encoder is fitted and the folds are dealt."""
    folds = encoded.fold_of_dev_row
    return dataclasses.replace(
        encoded,
        rows={split: rows.repeat(copies[rows]) for split, rows in encoded.rows.items()},
        fold_of_dev_row=None if folds is None else folds.repeat(copies[encoded.rows["dev"]]),
    )


def _merge_copies(
    frame: pl.DataFrame, labels: np.ndarray, rows: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Rows that were copied, as oversampling and bagging copy them, are weights by another name.

    Rows of categories and round numbers are often equal by chance, and those are different cases, which stay apart.
    Rows that share a measurement to its last digit are not. That measurement also puts the merged rows in order, so
    that weights and copies give the same model however they were shuffled.
    """
    floats = (column.to_numpy()[rows] for column in frame if column.dtype.is_float())
    measurement = next((values for values in floats if _has_all_its_digits(values)), None)
    if measurement is None:
        return rows, weights
    _, first, merged_places = np.unique(measurement, return_index=True, return_inverse=True)
    merged_weights = np.bincount(merged_places, weights)
    is_a_category = len(rows) > MOST_MEAN_COPIES * len(first)  # such as the prices of a few plans, once scaled
    if is_a_category or (merged_weights == 1).all():
        return rows, weights
    originals = rows[first][merged_places]
    are_copies = (labels[originals] == labels[rows]).all() and frame[originals].equals(frame[rows])
    return (rows[first], merged_weights) if are_copies else (rows, weights)


@np.errstate(all="ignore")
def _has_all_its_digits(values: np.ndarray) -> bool:
    return bool((np.abs(values - values.round(6)) > 0).mean() > 0.9)
