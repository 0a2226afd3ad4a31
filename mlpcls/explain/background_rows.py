"""Made-up rows that are typical of training, from the quantiles and shares that the model file holds."""

from statistics import NormalDist

import numpy as np

from mlpcls.data.categories import UNKNOWN, CategoricalFeature
from mlpcls.data.encoding import Encoder, NumericFeature
from mlpcls.data.reading.columns import Column, Text


def typical_rows(encoder: Encoder, n_rows: int) -> np.ndarray:
    """Encoded, and always the same. Each column covers its values evenly, in an order of its own. Texts are blank."""
    rng = np.random.default_rng(0)
    levels = (np.arange(n_rows) + 0.5) / n_rows
    blank = Text(np.zeros(n_rows, np.int32), [""])
    columns: dict[str, Column] = dict.fromkeys(encoder.formats, blank)
    columns |= {number.name: rng.permutation(_numbers_at(levels, number)) for number in encoder.numbers}
    rows = encoder.encode(columns)
    for category in encoder.categories:
        rows[:, encoder.places(category.name)[0]] = rng.permutation(_codes_at(levels, category, encoder))
    return rows


def _numbers_at(levels: np.ndarray, number: NumericFeature) -> np.ndarray:
    if not number.quantiles:
        return _guessed_numbers_at(levels, number)
    of_filled = levels / (1 - number.gap_share)
    quantiles = np.array(number.quantiles)
    inner = np.concatenate([quantiles[1:2], quantiles[1:-1], quantiles[-2:-1]])  # an outlier is not typical
    values = np.interp(of_filled, np.linspace(0, 1, len(inner)), inner)
    if (inner == inner.round()).all() and number.format.kind == "number":
        values = values.round()
    return np.where(of_filled < 1, values, np.nan)


def _guessed_numbers_at(levels: np.ndarray, number: NumericFeature) -> np.ndarray:
    """Format 1 kept only what its scaling needs: ranks, or a centre and a spread, or just the median."""
    if number.knots:
        ranks = np.array(number.ranks)
        return np.interp(ranks[0] + levels * np.ptp(ranks), ranks, number.knots)
    if (number.center, number.spread) == (0, 1):
        return np.full(len(levels), number.median)
    deviation = number.spread / 1.349 if number.squeezes else number.spread  # the first is the quartiles' distance
    return np.array([NormalDist(number.center, deviation).inv_cdf(level) for level in levels])


def _codes_at(levels: np.ndarray, category: CategoricalFeature, encoder: Encoder) -> np.ndarray:
    shares = np.array(encoder.shares.get(category.name, []))
    if not len(shares):  # format 1 kept only the order of frequency
        shares = 1 / np.arange(1, len(category.level_names) + 1)
        shares /= shares.sum()
    codes = np.searchsorted(shares.cumsum(), levels)
    return np.where(codes < len(shares), codes, UNKNOWN)
