"""Turns an array of examples, and one of their labels, into the columns of a table."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from mlpcls import limits
from mlpcls.data.reading.column_types import series_from_values
from mlpcls.data.reading.listing import FILE, LABEL
from mlpcls.data.reading.vectors import without_tensor
from mlpcls.errors import InputError

# A 2-D array is one column of vectors if it is this wide, and its columns have similar ranges.
MIN_VECTOR_WIDTH = 8
MAX_RANGE_RATIO = 20  # of the largest range to the lower quartile of the ranges


def as_array(values: Any) -> np.ndarray:
    """Return a tensor, an array or nested lists as an array."""
    try:
        return np.asarray(without_tensor(values))
    except ValueError:
        raise unequal_shapes_error() from None


def unequal_shapes_error() -> InputError:
    """Return the error for examples that can't be stacked into one array."""
    return InputError(
        "The examples must all have one shape. Resize images, and pad or cut sequences."
    )


def as_frame(X: Any, y: Any, target: str = LABEL, layout: Sequence[str] = ()) -> pl.DataFrame:
    """Return a frame with a row for each example along the first axis of `X`.

    `y` is None, labels, or one-hot rows. `layout` is the columns of a trained model, if any.
    """
    X = as_array(X)
    if X.ndim < 2 or not X.size or X.dtype.kind not in "fiub":
        raise InputError(
            f"X must be numbers, with a row for each example. It is {X.dtype} of shape {X.shape}."
        )
    limits.require_at_most(X[0].size, limits.VECTOR_WIDTH, "Values in a vector or image")
    names = [name for name in layout if name not in (target, FILE)]
    columns = _feature_columns(X, names or _default_names(X))
    if y is not None:
        columns.append(_label_column(as_array(y), target, n_rows=len(X)))
    return pl.DataFrame(columns)


def _default_names(X: np.ndarray) -> list[str]:
    """Return one name if the examples are images or vectors, and otherwise one for each column."""
    if X.ndim > 2 or _is_one_vector(X):
        return ["X"]
    return [f"column_{position}" for position in range(X.shape[1])]


def _is_one_vector(X: np.ndarray) -> bool:
    """Return whether the rows of a 2-D array are vectors, such as embeddings.

    A table that was saved as an array has few columns, missing values, or columns on scales of
    their own.
    """
    ranges = X.max(axis=0).astype(float) - X.min(axis=0)
    if X.shape[1] < MIN_VECTOR_WIDTH or not np.isfinite(ranges).all() or not ranges.any():
        return False
    return bool(ranges.max() <= MAX_RANGE_RATIO * np.quantile(ranges[ranges > 0], 0.25))


def _feature_columns(X: np.ndarray, names: list[str]) -> list[pl.Series]:
    """Return a column for each value of an example, or for one name a column of vectors."""
    n_values = X[0].size
    if len(names) == n_values:
        by_column = X.reshape(len(X), -1).astype(float).T
        return [pl.Series(name, values) for name, values in zip(names, by_column, strict=True)]
    if len(names) != 1:
        raise InputError(
            f"The model was trained on {len(names):,} columns, and X has {n_values:,}."
        )
    if X.dtype != np.uint8:  # pixels stay bytes
        X = X.astype(np.float32, copy=False)
    return [pl.Series(names[0], X)]


def _label_column(y: np.ndarray, name: str, n_rows: int) -> pl.Series:
    """Return the labels as a column. One-hot rows give the position of their 1."""
    if y.ndim == 2 and y.shape[1] == 1:
        y = y[:, 0]
    elif y.ndim == 2 and np.isin(y, [0, 1]).all() and (y.sum(axis=1) == 1).all():
        y = y.argmax(axis=1)
    if y.shape != (n_rows,):
        raise InputError(
            f"y must have one label for each of X's {n_rows:,} rows. Its shape is {y.shape}."
        )
    if y.dtype.kind == "S":
        y = np.char.decode(y, errors="replace")
    return series_from_values(name, y.tolist())
