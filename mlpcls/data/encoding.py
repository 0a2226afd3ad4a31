"""Preprocessing: columns to the network's inputs. It is fitted on training rows only, and stored in the model file."""

import collections
import functools
import math
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np
from pydantic import TypeAdapter

from mlpcls.data.categories import UNKNOWN, CategoricalFeature, category_codes
from mlpcls.data.dataset import Data
from mlpcls.data.identifiers import IDENTIFIER, is_numeric_identifier, why_not_a_category
from mlpcls.data.pretrained import TextEncoder
from mlpcls.data.reading import spelling
from mlpcls.data.reading.columns import READER_VERSION, Column, Format, Text
from mlpcls.data.reading.spelling import name_key
from mlpcls.data.text import TextFeature, bag_of_ngrams, fit_text, looks_like_text
from mlpcls.errors import InputError
from mlpcls.messages import brief

SOFT_LIMIT = 3.0  # robust scaling smoothly clips outliers to this
N_KNOTS = 33
RANK_SPAN = 3.0
N_QUANTILES = 21
CHUNK_ROWS = 2_000  # of vectors, scaled at a time
MAX_SAMPLED_VALUES = 4_000_000  # that the scaling of a vector column is fitted on
HARD_LIMIT = 1e6  # keeps any scaled number, and its square, finite in float32
# Under standard scaling, a nearly constant column's training values stay within the first, and new ones the second.
RARE_TRAIN_LIMIT, RARE_NEW_LIMIT = 5.0, 8.0
SPIKE_GAP = 5  # in median absolute deviations
MIN_SPIKE_ROWS, MIN_OTHER_ROWS = 3, 20
VALUES_PER_CYCLE = 2  # a cosine and a sine, so that 23:59 lies beside 00:00
CYCLES = {"day": 1.0, "week": 7.0, "year": 365.2425}  # in days


@dataclass(frozen=True)
class NumericFeature:
    name: str
    format: Format
    median: float  # imputed for missing values
    center: float = 0.0
    spread: float = 1.0
    limit: float = HARD_LIMIT  # of the distance from the center, in spreads
    squeezes: bool = False  # whether outliers are smoothly clipped to SOFT_LIMIT
    # Under ranked scaling: quantiles, and their ranks on the scale of the result. Otherwise empty.
    knots: list[float] = field(default_factory=list)
    ranks: list[float] = field(default_factory=list)
    flags_gaps: bool = (
        False  # whether it gets a missing-value indicator, since training had missing values
    )
    cycles: list[str] = field(
        default_factory=list
    )  # of a date: which of day, week and year give cyclical features
    # What training saw: evenly spaced quantiles from minimum to maximum, and the fraction of missing values.
    quantiles: list[float] = field(default_factory=list)
    gap_share: float = 0.0

    def scale(self, values: np.ndarray) -> np.ndarray:
        """Ranked scaling is the mean of robust scaling and a quantile transform."""
        values = np.where(np.isnan(values), self.median, values)
        with np.errstate(over="ignore"):
            z = ((values - self.center) / self.spread).clip(-self.limit, self.limit)
        z = z / np.sqrt(1 + (z / SOFT_LIMIT) ** 2) if self.squeezes else z
        return (z + np.interp(values, self.knots, self.ranks)) / 2 if self.knots else z

    def unscale(self, scaled: np.ndarray) -> np.ndarray:
        """The inverse of `scale`, accurate enough for a figure."""
        if not self.squeezes or not self.limit:
            return scaled.astype(float) * self.spread + self.center
        values = np.union1d(
            self.knots, self.center + self.spread * np.sinh(np.linspace(-8, 8, 2001))
        )
        return np.interp(scaled, self.scale(values), values)


@dataclass(frozen=True)
class VectorFeature:
    """An embedding or a flattened image. Its entries share one scale, which keeps the distances between vectors."""

    name: str
    format: Format  # of kind "text" where the vectors come from the text encoder
    center: list[float]  # of each entry
    spread: float = 1.0
    distances: list[float] = field(
        default_factory=list
    )  # from the center in training: 5th and 95th percentile

    def scale(self, vectors: np.ndarray) -> np.ndarray:
        """A missing value lies at the center."""
        scaled = (vectors - np.array(self.center, np.float32)) / np.float32(self.spread)
        return np.where(np.isfinite(scaled), scaled.clip(-HARD_LIMIT, HARD_LIMIT), 0)

    def distance(self, vectors: np.ndarray) -> np.ndarray:
        return np.linalg.norm(vectors - np.array(self.center, np.float32), axis=1)


@dataclass(frozen=True)
class Encoder:
    """An encoded row has six parts, in this order:

    the scaled numbers; the cyclical features of dates; the vectors' entries; a code for each category;
    the missing-value indicators; and a padded sequence of token ids for each text.
    """

    numbers: list[NumericFeature]
    categories: list[CategoricalFeature]
    dropped: dict[str, str]  # column -> why
    target: str
    layout: list[str]
    texts: list[TextFeature] = field(default_factory=list)
    shares: dict[str, list[float]] = field(
        default_factory=dict
    )  # category column -> training's frequency of each code
    vectors: list[VectorFeature] = field(default_factory=list)
    text_encoder: TextEncoder | None = None
    missing: dict[str, list[str]] = field(
        default_factory=dict
    )  # column -> the user's codes for a missing value
    reader_version: int = READER_VERSION  # whose rules found the rows of training's table

    @property
    def n_numbers(self) -> int:
        """The values that come before the codes: the numbers, the dates' cyclical features, and the vectors."""
        return self.vector_indices.stop

    @property
    def vector_indices(self) -> range:
        start = sum(1 + VALUES_PER_CYCLE * len(number.cycles) for number in self.numbers)
        return range(start, start + sum(len(vector.center) for vector in self.vectors))

    @property
    def inexact_indices(self) -> range:
        """A text encoder's last digits vary with the batch and the device."""
        return self.vector_indices if self.text_encoder else range(0)

    @property
    def levels(self) -> tuple[int, ...]:
        """How many values each code can take."""
        of_categories = [max(category.codes.values()) + 1 for category in self.categories]
        return (*of_categories, *(1 for number in self.numbers if number.flags_gaps))

    @property
    def n_tokens(self) -> int:
        return sum(len(feature.tokens) for feature in self.texts)

    @property
    def formats(self) -> dict[str, Format]:
        of_numbers = {feature.name: feature.format for feature in self.numbers + self.vectors}
        names = [feature.name for feature in self.categories + self.texts]
        return of_numbers | {
            name: Format("text", missing=self.missing.get(name, [])) for name in names
        }

    @functools.cached_property
    def sources(self) -> list[str]:
        """The column behind each value of an encoded row."""
        return [
            *(number.name for number in self.numbers),
            *(
                number.name
                for number in self.numbers
                for _ in range(VALUES_PER_CYCLE * len(number.cycles))
            ),
            *(vector.name for vector in self.vectors for _ in vector.center),
            *(category.name for category in self.categories),
            *(number.name for number in self.numbers if number.flags_gaps),
            *(feature.name for feature in self.texts for _ in range(feature.run_length)),
        ]

    def indices(self, name: str) -> list[int]:
        """The indices of a column's values in an encoded row. The first is its own number or code."""
        return self._indices[name]

    @functools.cached_property
    def _indices(self) -> dict[str, list[int]]:
        indices: dict[str, list[int]] = {}
        for index, name in enumerate(self.sources):
            indices.setdefault(name, []).append(index)
        return indices

    def sizes(self) -> dict[str, Any]:
        """The fields of an `Architecture` that follow from the columns."""
        return {
            "n_numbers": self.n_numbers,
            "n_vector_entries": len(self.vector_indices),
            "levels": self.levels,
            "texts": tuple(feature.size for feature in self.texts),
        }

    def codes(self, inputs: np.ndarray) -> np.ndarray:
        """Of encoded rows, the columns that `levels` describes."""
        return inputs[:, self.n_numbers : self.n_numbers + len(self.levels)]

    def token_features(self, inputs: np.ndarray) -> Any:
        """Encoded rows' tokens for other kinds of model: a sparse `[rows, n_tokens]`, with each cell of norm 1."""
        from scipy import sparse

        blocks = [sparse.csr_array((len(inputs), 0))]
        for feature in self.texts:
            bag = bag_of_ngrams(
                inputs[:, self.indices(feature.name)[-feature.run_length :]], len(feature.tokens)
            )
            n_found = np.diff(bag.indptr)
            bag.data /= np.sqrt(n_found).repeat(n_found)
            blocks.append(bag)
        return sparse.hstack(blocks, format="csr")

    def encode(
        self, columns: Mapping[str, Column], unseen: collections.Counter[str] | None = None
    ) -> np.ndarray:
        """`unseen` counts, per column, the cells whose category the model doesn't know."""
        n_rows = len(next(iter(columns.values())))
        encoded = np.empty((n_rows, len(self.sources)), np.float32)
        for number in self.numbers:
            values = np.asarray(columns[number.name])
            first, *others = self.indices(number.name)
            encoded[:, first] = number.scale(values)
            if number.flags_gaps:
                encoded[:, others.pop()] = np.where(np.isnan(values), 0, UNKNOWN)
            if number.cycles:
                encoded[:, others] = cyclical_features(
                    values + number.format.zone_hours / 24, number.cycles
                )
        for vector in self.vectors:
            start, vectors = (
                self.indices(vector.name)[0],
                _vectors(columns[vector.name], self.text_encoder),
            )
            for first in range(0, n_rows, CHUNK_ROWS):
                rows = slice(first, first + CHUNK_ROWS)
                encoded[rows, start : start + len(vector.center)] = vector.scale(vectors[rows])
        for category in self.categories:
            text = cast(Text, columns[category.name])
            codes = text.map([category.code(value) for value in text.values])
            encoded[:, self.indices(category.name)[0]] = codes
            if unseen is not None and (is_unknown := codes == UNKNOWN).any():
                is_missing = text.map([spelling.is_missing(value) for value in text.values])
                unseen += collections.Counter(
                    {category.name: int((is_unknown & ~is_missing).sum())}
                )
        for feature in self.texts:
            text = cast(Text, columns[feature.name])
            start = self.indices(feature.name)[-feature.run_length]
            encoded[:, start : start + feature.run_length] = feature.encode(text.values)[text.codes]
        return encoded

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Encoder":
        return TypeAdapter(cls).validate_python({"reader_version": 2, **stored})


def fit_encoder(
    data: Data,
    rows: np.ndarray,
    scaling: str,
    spellings: str,
    text: Collection[str] = (),
    model: str | None = None,
) -> Encoder:
    """`text` names the columns to use as text, whatever they look like. `model` names the text encoder."""
    fitted: dict[
        str, NumericFeature | CategoricalFeature | TextFeature | str
    ] = {}  # a string: why it is dropped
    shares, vectors = {}, []
    text_encoder = TextEncoder.find(model) if model else None
    text_keys = {name_key(name) for name in text}
    pixels = set(pixel_columns(data.layout, data.target))
    for name, whole in data.columns.items():
        if isinstance(whole, np.ndarray) and whole.ndim == 2:
            vectors.append(_fit_vector(name, data.formats[name], whole, rows, scaling))
            continue
        column = whole[rows]
        if not isinstance(column, Text):
            why = _why_drop_number(data, name, column, rows)
            fitted[name] = why or _fit_number(data, name, column, scaling)
            is_lone = (
                len(data.columns) == 1 and name in data.declared
            )  # as scikit-learn's selectors pass it
            if why == "constant" and (
                name in pixels or is_lone
            ):  # its input stays, but is always 0
                fitted[name] = replace(_fit_number(data, name, column, scaling), limit=0.0)
        elif name_key(name) in text_keys or (
            name not in data.declared and looks_like_text(name, column.counts())
        ):
            if text_encoder:
                vectors.append(
                    _fit_vector(
                        name, data.formats[name], _vectors(whole, text_encoder), rows, scaling
                    )
                )
            if (feature := fit_text(name, column)) or not text_encoder:
                fitted[name] = feature or "no two rows have any text in common"
        elif name not in data.declared and (why := why_not_a_category(name, column.counts())):
            fitted[name] = why
        elif (
            len(
                (
                    category := CategoricalFeature(
                        name, category_codes(name, column.counts(), spellings)
                    )
                ).level_names
            )
            > 1
        ):
            fitted[name], codes = (
                category,
                column.map([category.code(value) for value in column.values]),
            )
            shares[name] = (np.bincount(codes[codes != UNKNOWN]) / len(codes)).tolist()
        else:
            fitted[name] = "constant"

    dropped = data.set_aside | {name: why for name, why in fitted.items() if isinstance(why, str)}
    if text_encoder and not any(vector.format.kind == "text" for vector in vectors):
        raise InputError(
            "dataset.text_encoder is set, but no column looks like text. Name one in dataset.text."
        )
    if dropped.keys() >= fitted.keys() and not vectors:
        reasons = (
            brief(f"{name} ({why})" for name, why in dropped.items())
            or "the target is the only one"
        )
        raise InputError(f"No column is left to learn from: {reasons}.")
    return Encoder(
        numbers=[each for each in fitted.values() if isinstance(each, NumericFeature)],
        categories=[each for each in fitted.values() if isinstance(each, CategoricalFeature)],
        texts=[each for each in fitted.values() if isinstance(each, TextFeature)],
        dropped=dropped,
        target=data.target,
        layout=data.layout,
        shares=shares,
        missing={name: fmt.missing for name, fmt in data.formats.items() if fmt.missing},
        vectors=vectors,
        text_encoder=text_encoder,
    )


def pixel_columns(layout: list[str], target: str) -> list[str]:
    """Numbered columns that could be a square image, grey or in colour. A tiny one must be called pixels."""
    by_stem: dict[str, list[str]] = collections.defaultdict(list)
    for name in layout:
        by_stem[re.sub(r"\d+", "", name).casefold()] += [] if name == target else [name]
    stem, names = max(by_stem.items(), key=lambda pair: len(pair[1]))
    is_square = any(
        n_channels * math.isqrt(len(names) // n_channels) ** 2 == len(names)
        for n_channels in (1, 3)
    )
    return names if is_square and len(names) >= (16 if re.search("pix|px", stem) else 64) else []


def _vectors(column: Column, text_encoder: TextEncoder | None) -> np.ndarray:
    if not isinstance(column, Text):
        return column
    assert text_encoder is not None
    return text_encoder.encode(column.values)[column.codes]


def _fit_vector(
    name: str, fmt: Format, vectors: np.ndarray, rows: np.ndarray, scaling: str
) -> VectorFeature:
    """Pixels, which are never negative, also share one center, so that an image keeps its look."""
    n_sampled = max(100, MAX_SAMPLED_VALUES // vectors.shape[1])
    sample = np.ma.masked_invalid(
        vectors[np.random.default_rng(0).permutation(rows)[:n_sampled]].astype(float)
    )
    feature = VectorFeature(name, fmt, [0.0] * vectors.shape[1])
    if not sample.count():
        return feature
    if scaling != "none":
        is_image = len(fmt.shape) > 1 or sample.min() >= 0
        center = (
            np.full(vectors.shape[1], sample.mean()) if is_image else sample.mean(axis=0).filled(0)
        )
        feature = replace(
            feature, center=center.tolist(), spread=float((sample - center).std()) or 1.0
        )
    distances = feature.distance(np.ma.compress_rows(sample))
    return replace(
        feature, distances=np.quantile(distances, [0.05, 0.95]).tolist() if len(distances) else []
    )


def _why_drop_number(data: Data, name: str, column: np.ndarray, rows: np.ndarray) -> str | None:
    is_missing = np.isnan(column)
    if is_missing.any():
        return "empty" if is_missing.all() else None
    if column.min() == column.max():
        return "constant"
    if name not in data.declared and is_numeric_identifier(
        name, column, data.row_numbers[rows], data.layout
    ):
        return IDENTIFIER
    return None


def _fit_number(data: Data, name: str, column: np.ndarray, scaling: str) -> NumericFeature:
    values = np.sort(column[~np.isnan(column)])  # which makes each quantile quick
    if np.abs(values).max() > 1e150:
        raise InputError(
            f"column {name!r} has numbers beyond ±1e150, which is too large to compute with."
        )
    quantiles = np.quantile(values, np.arange(N_QUANTILES) / (N_QUANTILES - 1)).tolist()
    n_filled, values = len(values), _without_spikes(values)
    low, lower, median, upper, high = np.quantile(values, [0, 0.25, 0.5, 0.75, 1]).tolist()
    fmt = data.formats[name]
    number = NumericFeature(
        name,
        fmt,
        median,
        flags_gaps=n_filled < len(column),
        cycles=meaningful_cycles(values + fmt.zone_hours / 24) if fmt.kind == "date" else [],
        quantiles=quantiles,
        gap_share=1 - n_filled / len(column),
    )
    if scaling == "none":
        return number
    if scaling == "standard":
        mean = float(values.mean())
        number = replace(number, center=mean, spread=float(values.std()) or 1.0)
        if lower < upper:
            return number if len(values) == n_filled else replace(number, limit=RARE_NEW_LIMIT)
        # A nearly constant column, such as a pixel that is nearly always blank, has a tiny standard deviation.
        farthest = max(high - mean, mean - low)
        return replace(
            number, spread=max(number.spread, farthest / RARE_TRAIN_LIMIT), limit=RARE_NEW_LIMIT
        )
    number = replace(
        number, center=median, spread=(upper - lower) or (high - low) / 2 or 1.0, squeezes=True
    )
    return number if scaling == "robust" else _ranked(number, values)


def _without_spikes(values: np.ndarray) -> np.ndarray:
    """A recurring value beyond a wide gap, such as -999 or 9999-12-31, would squash the scale of all the others."""
    distinct, counts = np.unique(values, return_counts=True)
    middle = len(distinct) // 2
    deviation = np.median(
        np.abs(distinct - distinct[middle])
    )  # each value counts once, so no spike can inflate it
    clusters = np.cumsum(np.diff(distinct, prepend=distinct[0]) > SPIKE_GAP * deviation)
    others = values[
        ~np.isin(values, distinct[(clusters != clusters[middle]) & (counts >= MIN_SPIKE_ROWS)])
    ]
    return others if len(others) >= MIN_OTHER_ROWS else values


def _ranked(number: NumericFeature, values: np.ndarray) -> NumericFeature:
    # A value's weight is the square root of its count, so that many zeros, say, don't crowd the other ranks together.
    distinct, counts = np.unique(values, return_counts=True)
    weights = np.sqrt(counts)
    ranks = (np.cumsum(weights) - weights / 2) / weights.sum()
    kept = np.union1d(
        np.searchsorted(ranks, np.linspace(0, 1, N_KNOTS)).clip(max=len(ranks) - 1),
        [counts.argmax()],
    )
    ranks = RANK_SPAN * (ranks[kept] - np.interp(number.median, distinct, ranks))
    return replace(number, knots=distinct[kept].tolist(), ranks=ranks.tolist())


def meaningful_cycles(dates: np.ndarray) -> list[str]:
    """The cycles that these dates (days since 1970-01-01) span more than once, and within which they vary."""
    low, high = np.quantile(dates, [0.01, 0.99])  # ignores placeholders, such as 9999-12-31
    minutes = np.round(dates % 1 * 24 * 60)
    days = np.floor(dates).astype(np.int64).astype("datetime64[D]")
    months = days.astype("datetime64[M]")
    # Monthly figures are dated on one day of the month, or on its last: their weekdays are an accident.
    is_monthly = not np.ptp(days - months) or not np.ptp(days - (months + 1))
    is_meaningful = {
        "day": high - low > 1 and np.ptp(minutes) > 0,
        "week": high - low > 7 and np.ptp(days.astype(np.int64) % 7) > 0 and not is_monthly,
        "year": high - low > 366 and np.ptp(months.astype(np.int64) % 12) > 0,
    }
    return [name for name in CYCLES if is_meaningful[name]]


def cyclical_features(dates: np.ndarray, cycles: list[str]) -> np.ndarray:
    """`[dates, cycles × 2]`: the cosine and sine of each cycle's phase. A missing date gives zeros."""
    features = []
    for cycle in cycles:
        turns = (dates if cycle == "day" else np.floor(dates)) / CYCLES[
            cycle
        ]  # all of a Saturday is one point
        angles = math.tau * (turns % 1)
        features += [np.cos(angles), np.sin(angles)]
    return np.nan_to_num(np.column_stack(features))
