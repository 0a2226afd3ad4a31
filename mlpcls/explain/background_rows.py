"""Made-up rows that resemble training's. Shapley values need them, and a model stores no rows."""

import numpy as np

from mlpcls.data.categories import UNKNOWN, CategoricalFeature
from mlpcls.data.encoding import Encoder, NumericFeature
from mlpcls.data.reading.columns import Column, Text

INNER_LEVELS = (0.05, 0.95)  # of the second and the last but one of a number's stored quantiles


def background_rows(encoder: Encoder, n_rows: int) -> np.ndarray:
    """Return encoded rows in which each column, on its own, is distributed as in training.

    Texts are blank, and vectors are at their center.
    """
    rng = np.random.default_rng(0)
    levels = (np.arange(n_rows) + 0.5) / n_rows
    blank = Text(np.zeros(n_rows, np.int32), [""])
    columns: dict[str, Column] = dict.fromkeys(encoder.formats, blank)
    for number in encoder.numbers:
        columns[number.name] = rng.permutation(_number_quantiles(levels, number))
    for vector in encoder.vectors:
        if vector.format.shape:  # and not the text encoder's
            columns[vector.name] = np.tile(vector.center, (n_rows, 1))

    rows = encoder.encode(columns)
    for category in encoder.categories:
        codes = _code_quantiles(levels, category, encoder)
        rows[:, encoder.indices(category.name)[0]] = rng.permutation(codes)
    return rows


def _number_quantiles(levels: np.ndarray, number: NumericFeature) -> np.ndarray:
    """Return a number's value at each level from 0 to 1. The highest levels are missing values."""
    quantiles = np.array(number.quantiles[1:-1] or [number.median])  # the extremes may be outliers
    levels_among_present = levels / (1 - number.gap_share)
    values = np.interp(levels_among_present, np.linspace(*INNER_LEVELS, len(quantiles)), quantiles)
    are_whole = (quantiles == quantiles.round()).all()
    if are_whole and number.format.kind == "number":
        values = values.round()
    return np.where(levels_among_present < 1, values, np.nan)


def _code_quantiles(
    levels: np.ndarray, category: CategoricalFeature, encoder: Encoder
) -> np.ndarray:
    """Return a category's code at each level from 0 to 1. The highest levels may be unknown."""
    if category.name in encoder.shares:
        frequencies = np.array(encoder.shares[category.name])
    else:  # only their order is known, so Zipf's law is assumed
        inverse_ranks = 1 / np.arange(1, len(category.level_names) + 1)
        frequencies = inverse_ranks / inverse_ranks.sum()
    codes = np.searchsorted(frequencies.cumsum(), levels)
    return np.where(codes < len(frequencies), codes, UNKNOWN)
