"""The rows as points, so that distances between them can be measured whatever their columns are."""

import itertools
import zlib
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import polars as pl

from mlpcls.data.reading.columns import Column, Text
from mlpcls.data.splits import subsample
from mlpcls.data.text import looks_like_text

MAX_COLUMNS = 32  # a wider table is compared in a random choice of its columns
SAMPLE_ROWS = 10_000  # which decide a column's kind and scale
N_PROJECTIONS = 32  # that stand for a text or a vector. A word's CRC-32 has a bit for each.
MAX_COORDINATE = 5.0  # missing values lie at its negative
CHUNK_ROWS = 2_000  # of vectors, so that bytes are not all converted to floats at once
MAX_CHARACTERS = 1_000
WORD = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]|\w+|^"  # an empty text has one empty word


class Points(NamedTuple):
    """Coordinates that each have a spread of about 1, and are equal for equal cells."""

    values: np.ndarray  # [rows, coordinates]
    sources: list[str]  # the column that each coordinate comes from

    def columns_with(self, is_chosen: np.ndarray) -> list[str]:
        """Name the columns that have one of the chosen coordinates, in their order."""
        return list(dict.fromkeys(itertools.compress(self.sources, is_chosen)))


def as_points(columns: Mapping[str, Column]) -> Points:
    """Give a number or a category one coordinate, and a text or a vector several."""
    names = list(columns)
    coordinates = []
    sources = []
    for index in subsample(len(names), MAX_COLUMNS):
        name = names[index]
        for values in _as_numbers(name, columns[name]):
            coordinates.append(_standardize(values))
            sources.append(name)
    return Points(np.column_stack(coordinates), sources)


def _as_numbers(name: str, column: Column) -> list[np.ndarray]:
    """Return one or more numbers for each row. Rows with similar cells get similar numbers."""
    rng = np.random.default_rng(0)
    if isinstance(column, Text):
        sample = column[subsample(len(column), SAMPLE_ROWS)]
        if looks_like_text(name, sample.counts()):
            return [values[column.codes] for values in _project_words(column.values)]
        return [rng.permutation(len(column.values))[column.codes].astype(float)]
    if column.ndim == 2:
        directions = rng.normal(size=(column.shape[1], N_PROJECTIONS)).astype(np.float32)
        chunks = np.array_split(column, 1 + len(column) // CHUNK_ROWS)
        return list(np.vstack([chunk @ directions for chunk in chunks]).T)
    return [column]


def _project_words(texts: list[str]) -> list[np.ndarray]:
    """Return random projections of each text's set of words."""
    cells = pl.Series(texts).str.slice(0, MAX_CHARACTERS).str.to_lowercase()
    word_sets = cells.str.extract_all(WORD).list.unique()
    n_words = word_sets.list.len().to_numpy().astype(np.int64)
    starts = n_words.cumsum() - n_words

    words = word_sets.explode()
    vocabulary = words.unique()
    hashes = [zlib.crc32(word.encode()) for word in vocabulary]
    word_hashes = words.replace_strict(vocabulary, hashes, return_dtype=pl.UInt32).to_numpy()

    projections = []
    for bit in range(N_PROJECTIONS):
        n_set = np.add.reduceat((word_hashes >> bit) & 1, starts)
        projections.append((n_set - n_words / 2) / np.sqrt(n_words))
    return projections


def _standardize(values: np.ndarray) -> np.ndarray:
    """Center and scale the values robustly, and pull outliers in."""
    sample = values[:: 1 + len(values) // SAMPLE_ROWS]
    sample = sample[~np.isnan(sample)]
    if len(sample) == 0:
        return np.zeros(len(values), np.float32)
    low, median, high = np.quantile(sample, [0.02, 0.5, 0.98])
    spread = (high - low) / 4  # the standard deviation, if the values are normal
    if spread == 0:
        spread = 1.0
    with np.errstate(over="ignore"):
        scaled = np.arcsinh(((values - median) / spread).astype(np.float32))
    return np.nan_to_num(scaled.clip(-MAX_COORDINATE, MAX_COORDINATE), nan=-MAX_COORDINATE)
