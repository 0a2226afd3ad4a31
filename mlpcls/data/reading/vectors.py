"""Columns with a vector in each cell.

A vector is a list or an array of numbers, text as Python, NumPy and PyTorch print those, or
numbers with only spaces or commas between them.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from mlpcls.data.reading.columns import Format
from mlpcls.data.reading.spelling import NUMERIC_MISSING_WORDS
from mlpcls.errors import InputError

# A tuple needs its space, since (1,250) is an accountant's negative number.
PRINTED_VECTOR = r"(?s)^(\[.*\]|\(.*, .*\)|(array|tensor)\(\[.*\))$"
BARE_NUMBER = r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?"
BARE_VECTOR = rf"^{BARE_NUMBER}((\s+{BARE_NUMBER})+|(, ?{BARE_NUMBER})+)$"
# Fewer whole numbers in a cell may be a telephone number, a date, or one number in groups.
MIN_BARE_WHOLE_NUMBERS = 8
TYPE_NAMES = r"(?s)^(array|tensor)|np\.\w+|, *\s*\w+=.*"  # such as np.float32, and dtype=...
ENTRY = r"[^\s,\[\]()]+"
N_EXAMINED_CELLS = 200
MIN_EQUAL_LENGTHS = 0.9  # lists of integers are vectors only if this fraction have one length
MAX_NON_NUMBERS = 0.1  # as a fraction of the entries


def is_vector_type(dtype: Any) -> bool:
    """Return whether a polars type is a list or an array of numbers, nested or not."""
    if not isinstance(dtype, pl.List | pl.Array):
        return False
    return dtype.inner.is_numeric() or is_vector_type(dtype.inner)


def without_tensor(value: Any) -> Any:
    """Return a tensor as an array, even if it is on a GPU or requires grad. Leave all else."""
    if not hasattr(type(value), "detach"):
        return value
    if value.is_floating_point() and value.element_size() < 4:  # NumPy has no bfloat16
        value = value.float()
    return value.numpy(force=True)


def as_vector(value: Any) -> np.ndarray | None:
    """Flatten a list, an array or a tensor of numbers. Return None for any other value."""
    if not isinstance(value, list | tuple) and not getattr(value, "ndim", 0):
        return None
    if isinstance(value, list | tuple) and value and hasattr(value[0], "detach"):
        value = [without_tensor(entry) for entry in value]
    value = without_tensor(value)
    try:
        if np.asarray(value).dtype.kind in "US":  # strings
            return None
        return np.asarray(value, np.float32).ravel()
    except (TypeError, ValueError):
        return None


def detect(column: pl.Series) -> Format | None:
    """Return the format of a column of vectors, or None for any other column.

    Intervals such as [18, 25] are no vectors, and nor are lists of tags or of ticked answers.
    """
    is_text = column.dtype == pl.String
    if is_text and (column.str.contains(PRINTED_VECTOR).any() or _are_bare_vectors(column)):
        cells = column.filter(column != "").head(N_EXAMINED_CELLS)
    elif is_vector_type(column.dtype):
        cells = column.drop_nulls().head(N_EXAMINED_CELLS)
    else:
        return None
    lists = _as_lists(cells)
    lists = lists.filter(lists.list.len() > 0)
    if lists.is_empty():
        return None

    entries = lists.explode()
    lengths = lists.list.len().to_numpy()
    width = int(np.bincount(lengths).argmax())
    are_intervals = is_text and width <= 2 and cells.n_unique() < len(cells) / 2
    lengths_vary = np.mean(lengths == width) < MIN_EQUAL_LENGTHS
    are_tags = lengths_vary and not (entries.to_numpy() % 1 > 0).any()
    if are_intervals or are_tags or entries.null_count() > MAX_NON_NUMBERS * len(entries):
        return None
    shape = list(getattr(column.dtype, "shape", [width]))
    return Format("vector", shape=shape).with_span(entries.to_numpy())


def _are_bare_vectors(column: pl.Series) -> bool:
    """Return whether the cells hold equally many numbers without brackets, as in "70 80 82"."""
    cells = column.head(N_EXAMINED_CELLS)
    lists = cells.filter(cells.str.contains(BARE_VECTOR))
    if lists.is_empty():
        return False
    n_filled = (~cells.str.to_lowercase().is_in(NUMERIC_MISSING_WORDS)).sum()
    n_by_length = np.bincount(lists.str.count_matches(ENTRY).to_numpy())
    if n_by_length.max() < MIN_EQUAL_LENGTHS * int(n_filled):
        return False
    if n_by_length.argmax() >= MIN_BARE_WHOLE_NUMBERS:
        return True
    # A number such as 1 234.5 has one point, so several points show several numbers.
    n_points = lists.str.count_matches(".", literal=True).to_numpy()
    return bool(np.median(n_points) > 1)


def read(column: pl.Series, fmt: Format, where: Callable[[int], str]) -> np.ndarray:
    """Return the vectors as `[rows, width]`, with NaN for missing values.

    `where` turns a row's index into its file and line, for errors.
    """
    if isinstance(column.dtype, pl.Array):
        return _read_arrays(column, column.dtype.shape, fmt, where)

    def refuse(is_faulty: pl.Series, fault: str) -> None:
        if is_faulty.any():
            location = where(is_faulty.arg_true()[0])
            raise InputError(f"{location}: column {column.name!r} has a vector {fault}")

    if column.dtype == pl.String:
        refuse(
            column.str.contains(r"\.\.\."),
            "that was printed with ..., so most of its values are lost. "
            "Save the table as Parquet, or call .tolist() on each vector first.",
        )
    width = math.prod(fmt.shape)
    lists = _as_lists(column)
    lengths = lists.list.len().fill_null(0)
    refuse(~lengths.is_in([0, width]), f"of unequal length: each must have {width:,} values.")
    refuse(lists.list.drop_nulls().list.len() < lengths, "with something other than numbers.")

    is_present = lengths > 0
    vectors = np.full((len(column), width), np.nan, np.float32)
    vectors[is_present.to_numpy()] = lists.filter(is_present).list.to_array(width).to_numpy()
    return vectors


def _read_arrays(
    column: pl.Series, shape: tuple[int, ...], fmt: Format, where: Callable[[int], str]
) -> np.ndarray:
    """Flatten arrays of one shape, which must be training's unless either of the two is flat."""
    width = math.prod(fmt.shape)
    given = [size for size in shape if size > 1]
    trained = [size for size in fmt.shape if size > 1]
    is_either_flat = min(len(given), len(trained)) <= 1
    if math.prod(given) != width or (given != trained and not is_either_flat):
        raise InputError(
            f"{where(0)}: column {column.name!r} has the shape {given}, and training had {trained}."
        )
    if column.has_nulls():
        values = np.full((len(column), width), np.nan, np.float32)
        values[column.is_not_null().to_numpy()] = column.drop_nulls().to_numpy().reshape(-1, width)
        return values
    values = column.to_numpy().reshape(len(column), width)
    if values.dtype == np.uint8:  # pixels stay bytes
        return values
    return values.astype(np.float32, copy=False)


def as_printed(column: pl.Series) -> pl.Series:
    """Return a column of vectors as text such as [1, 2.5], with "" for a missing one."""
    entries = _as_lists(column).cast(pl.List(pl.String)).list.join(", ")
    printed = "[" + entries.str.replace_all(r"\.0\b", "") + "]"
    return printed.alias(column.name).fill_null("")


def _as_lists(column: pl.Series) -> pl.Series:
    """Return each cell as a flat list of floats: NaN for a missing entry, null for a non-number."""
    if not is_vector_type(column.dtype):
        return _parse_printed(column.cast(pl.String))
    while True:
        if isinstance(column.dtype, pl.Array):
            column = column.arr.to_list()
        elif is_vector_type(getattr(column.dtype, "inner", None)):
            column = column.list.eval(pl.element().explode())
        else:
            return column.cast(pl.List(pl.Float32)).list.eval(pl.element().fill_null(np.nan))


def _parse_printed(cells: pl.Series) -> pl.Series:
    """Parse printed vectors into flat lists of floats. A missing cell becomes null."""
    cells = cells.set(cells.str.to_lowercase().is_in(NUMERIC_MISSING_WORDS), None)
    cells = cells.str.replace_all(TYPE_NAMES, "")
    cells = cells.str.replace_many(["None", "null", "..."], ["nan"])
    return cells.str.extract_all(ENTRY).cast(pl.List(pl.Float32), strict=False)
