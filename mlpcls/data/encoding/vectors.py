"""Columns whose cells are vectors, such as embeddings and flattened images."""

from dataclasses import dataclass, field, replace

import numpy as np

from mlpcls.data.encoding.numeric import HARD_LIMIT
from mlpcls.data.pretrained import TextEncoder
from mlpcls.data.reading.columns import Column, Format, Text

# The scaling is fitted on a sample, since the whole column may not fit in memory as float64.
MAX_SAMPLED_VALUES = 4_000_000
MIN_SAMPLED_ROWS = 100
USUAL_DISTANCE_QUANTILES = (0.05, 0.95)


@dataclass(frozen=True)
class VectorFeature:
    """A column of vectors. Its entries share one scale, which preserves relative distances."""

    name: str
    format: Format  # of kind "text" where the vectors come from the text encoder
    center: list[float]  # a value for each entry
    spread: float = 1.0
    # The 5th and 95th percentile of the training vectors' distance from the center.
    distances: list[float] = field(default_factory=list)

    def scale(self, vectors: np.ndarray) -> np.ndarray:
        """Center and scale the vectors. A missing entry becomes 0, which is the center."""
        scaled = (vectors - np.array(self.center, np.float32)) / np.float32(self.spread)
        return np.where(np.isfinite(scaled), scaled.clip(-HARD_LIMIT, HARD_LIMIT), 0)

    def distance(self, vectors: np.ndarray) -> np.ndarray:
        """Return each vector's Euclidean distance from the center, before scaling."""
        return np.linalg.norm(vectors - np.array(self.center, np.float32), axis=1)


def as_vectors(column: Column, text_encoder: TextEncoder | None) -> np.ndarray:
    """Return a column as `[rows, entries]`. A column of text goes through the text encoder."""
    if not isinstance(column, Text):
        return column
    assert text_encoder is not None
    return text_encoder.encode(column.values)[column.codes]


def fit_vector(
    name: str, fmt: Format, vectors: np.ndarray, rows: np.ndarray, scaling: str
) -> VectorFeature:
    """Fit a feature to the given rows of `vectors`. Every scaling but "none" standardizes them."""
    n_entries = vectors.shape[1]
    n_sampled = max(MIN_SAMPLED_ROWS, MAX_SAMPLED_VALUES // n_entries)
    sampled_rows = np.random.default_rng(0).permutation(rows)[:n_sampled]
    sample = np.ma.masked_invalid(vectors[sampled_rows].astype(float))

    feature = VectorFeature(name, fmt, center=[0.0] * n_entries)
    if sample.count() == 0:  # every value is missing
        return feature
    if scaling != "none":
        feature = _with_standard_scaling(feature, sample)

    complete_vectors = np.ma.compress_rows(sample)
    distances = feature.distance(complete_vectors)
    if len(distances) == 0:
        return feature
    return replace(feature, distances=np.quantile(distances, USUAL_DISTANCE_QUANTILES).tolist())


def _with_standard_scaling(feature: VectorFeature, sample: np.ma.MaskedArray) -> VectorFeature:
    """Center the feature on the sample's mean, and scale it by one standard deviation for all."""
    center = _find_center(sample, feature.format)
    spread = float((sample - center).std())
    if spread == 0:
        spread = 1.0
    return replace(feature, center=center.tolist(), spread=spread)


def _find_center(sample: np.ma.MaskedArray, fmt: Format) -> np.ndarray:
    """Return each entry's mean. An image's pixels share one mean, so that it keeps its look."""
    is_image = len(fmt.shape) > 1 or sample.min() >= 0  # pixels are never negative
    if is_image:
        return np.full(sample.shape[1], sample.mean())
    return sample.mean(axis=0).filled(0)
