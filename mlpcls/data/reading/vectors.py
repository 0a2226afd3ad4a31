"""Columns with a vector in each cell: lists or arrays of numbers, or text as Python, NumPy and PyTorch print those."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from mlpcls.data.reading.columns import Format
from mlpcls.data.reading.spelling import NUMERIC_MISSING_WORDS
from mlpcls.errors import InputError

# A tuple needs its space, since (1,250) is an accountant's negative number.
PRINTED = r"(?s)^(\[.*\]|\(.*, .*\)|(array|tensor)\(\[.*\))$"
DECORATION = r"(?s)^(array|tensor)|np\.\w+|, *\s*\w+=.*"  # such as np.float32, and dtype=...
N_SAMPLED = 200


def is_vector_type(dtype: Any) -> bool:
    return isinstance(dtype, pl.List | pl.Array) and (
        dtype.inner.is_numeric() or is_vector_type(dtype.inner)
    )


def as_vector(value: Any) -> np.ndarray | None:
    """A list, an array or a tensor of numbers, flattened. None for any other value."""
    if not isinstance(value, list | tuple) and not getattr(value, "ndim", 0):
        return None
    try:
        return (
            None if np.asarray(value).dtype.kind in "US" else np.asarray(value, np.float32).ravel()
        )
    except (TypeError, ValueError):
        return None


def detect(column: pl.Series) -> Format | None:
    """None for other columns, and for lists of integers whose length varies, such as tags or ticked answers."""
    is_text = column.dtype == pl.String
    if not is_vector_type(column.dtype) and not (is_text and column.str.contains(PRINTED).any()):
        return None
    cells = column.filter(column != "" if is_text else column.is_not_null()).head(N_SAMPLED)
    lists = _as_lists(cells)
    lists = lists.filter(lists.list.len() > 0)
    if lists.is_empty():
        return None
    values, lengths = lists.explode(), lists.list.len().to_numpy()
    width = int(np.bincount(lengths).argmax())
    is_interval = is_text and width <= 2 and cells.n_unique() < len(cells) / 2  # such as [18, 25]
    are_tags = np.mean(lengths == width) < 0.9 and not (values.to_numpy() % 1 > 0).any()
    if is_interval or are_tags or values.null_count() > 0.1 * len(values):
        return None
    return Format("vector", shape=list(getattr(column.dtype, "shape", [width]))).with_span(
        values.to_numpy()
    )


def read(column: pl.Series, fmt: Format, where: Callable[[int], str]) -> np.ndarray:
    """`[rows, width]`, with NaN for missing values. `where` names a row's place in its file."""
    width = math.prod(fmt.shape)

    def refuse(is_faulty: pl.Series, fault: str) -> None:
        if is_faulty.any():
            raise InputError(
                f"{where(is_faulty.arg_true()[0])}: column {column.name!r} has a vector {fault}"
            )

    if isinstance(column.dtype, pl.Array) and not column.has_nulls():
        given, wanted = ([n for n in shape if n > 1] for shape in (column.dtype.shape, fmt.shape))
        if math.prod(given) != width or (given != wanted and min(len(given), len(wanted)) > 1):
            raise InputError(
                f"{where(0)}: column {column.name!r} has the shape {given}, and training had {wanted}."
            )
        values = column.to_numpy().reshape(len(column), width)
        return (
            values if values.dtype == np.uint8 else values.astype(np.float32, copy=False)
        )  # pixels stay bytes
    if column.dtype == pl.String:
        remedy = "Save the table as Parquet, or call .tolist() on each vector first."
        refuse(
            column.str.contains(r"\.\.\."),
            f"that was printed with ..., so most of its values are lost. {remedy}",
        )
    lists = _as_lists(column)
    lengths = lists.list.len().fill_null(0)
    refuse(~lengths.is_in([0, width]), f"of unequal length: each must have {width:,} values.")
    refuse(lists.list.drop_nulls().list.len() < lengths, "with something other than numbers.")
    vectors = np.full((len(column), width), np.nan, np.float32)
    vectors[(lengths > 0).to_numpy()] = lists.filter(lengths > 0).list.to_array(width).to_numpy()
    return vectors


def as_printed(column: pl.Series) -> pl.Series:
    entries = _as_lists(column).cast(pl.List(pl.String)).list.join(", ")
    return ("[" + entries.str.replace_all(r"\.0\b", "") + "]").alias(column.name).fill_null("")


def _as_lists(column: pl.Series) -> pl.Series:
    """Flat lists of floats, in which an entry that is no number is null."""
    if not is_vector_type(column.dtype):
        cells = column.cast(pl.String)
        cells = cells.set(
            cells.str.to_lowercase().is_in(NUMERIC_MISSING_WORDS), None
        ).str.replace_all(DECORATION, "")
        entries = cells.str.replace_many(["None", "null", "..."], ["nan"]).str.extract_all(
            r"[^\s,\[\]()]+"
        )
        return entries.cast(pl.List(pl.Float32), strict=False)
    while isinstance(column.dtype, pl.Array) or is_vector_type(
        getattr(column.dtype, "inner", None)
    ):
        column = (
            column.arr.to_list()
            if column.dtype == pl.Array
            else column.list.eval(pl.element().explode())
        )
    return column.cast(pl.List(pl.Float32)).list.eval(pl.element().fill_null(np.nan))
