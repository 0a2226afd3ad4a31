"""Columns to the network's input rows. All of it is fitted on training rows, and stored in the model file."""

import collections
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from mlpcls.data.categories import UNKNOWN, Category, category_codes
from mlpcls.data.dataset import Data
from mlpcls.data.identifiers import IDENTIFIER, is_numeric_identifier, why_not_a_category
from mlpcls.data.reading import spelling
from mlpcls.data.reading.columns import Column, Format, Text
from mlpcls.errors import InputError, brief

SOFT_LIMIT = 3.0  # what robust scaling squeezes outliers towards
N_KNOTS, RANK_SPAN = 33, 3.0
HARD_LIMIT = 1e6  # keeps any scaled number, and its square, finite in float32


@dataclass(frozen=True)
class Number:
    name: str
    format: Format
    median: float  # what a gap becomes
    center: float
    spread: float
    squeezes: bool  # draws outliers in towards SOFT_LIMIT
    # Under ranked scaling: quantiles, and their ranks on the scale of the result. Otherwise empty.
    knots: list[float]
    ranks: list[float]
    flags_gaps: bool  # training had gaps here, so the network is told of them

    def scale(self, values: np.ndarray) -> np.ndarray:
        """Ranked scaling is the mean of two views: distance from the median, and rank."""
        values = np.where(np.isnan(values), self.median, values)
        with np.errstate(over="ignore"):
            z = ((values - self.center) / self.spread).clip(-HARD_LIMIT, HARD_LIMIT)
        z = z / np.sqrt(1 + (z / SOFT_LIMIT) ** 2) if self.squeezes else z
        return (z + np.interp(values, self.knots, self.ranks)) / 2 if self.knots else z

    def unscale(self, scaled: np.ndarray) -> np.ndarray:
        """Near enough for a figure."""
        if not self.squeezes:
            return scaled.astype(float) * self.spread + self.center
        values = np.union1d(self.knots, self.center + self.spread * np.sinh(np.linspace(-8, 8, 2001)))
        return np.interp(scaled, self.scale(values), values)


@dataclass(frozen=True)
class Encoder:
    """An encoded row is the scaled numbers, a code for each category, then a code for each number that flags gaps."""

    numbers: list[Number]
    categories: list[Category]
    dropped: dict[str, str]  # column -> why
    target: str
    layout: list[str]

    @property
    def levels(self) -> tuple[int, ...]:
        of_categories = [max(category.codes.values()) + 1 for category in self.categories]
        return (*of_categories, *(1 for number in self.numbers if number.flags_gaps))

    @property
    def formats(self) -> dict[str, Format]:
        return {number.name: number.format for number in self.numbers} | {
            category.name: Format("text") for category in self.categories
        }

    @property
    def sources(self) -> list[str]:
        """The column behind each value of an encoded row."""
        return [*self.formats, *(number.name for number in self.numbers if number.flags_gaps)]

    def encode(self, columns: Mapping[str, Column], unseen: collections.Counter[str] | None = None) -> np.ndarray:
        """`unseen` counts, per column, the cells whose category the model doesn't know."""
        encoded = np.empty((len(next(iter(columns.values()))), len(self.sources)), np.float32)
        flag = len(self.numbers) + len(self.categories)
        for j, number in enumerate(self.numbers):
            values = np.asarray(columns[number.name])
            encoded[:, j] = number.scale(values)
            if number.flags_gaps:
                encoded[:, flag], flag = np.where(np.isnan(values), 0, UNKNOWN), flag + 1
        for j, category in enumerate(self.categories, start=len(self.numbers)):
            text = columns[category.name]
            assert isinstance(text, Text)
            encoded[:, j] = text.map([category.code(value) for value in text.values])
            if unseen is not None:
                is_gap = text.map([spelling.is_gap(value) for value in text.values])
                unseen += collections.Counter({category.name: int(((encoded[:, j] == UNKNOWN) & ~is_gap).sum())})
        return encoded

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Encoder":
        numbers = [Number(**number | {"format": Format(**number["format"])}) for number in stored["numbers"]]
        categories = [Category(**category) for category in stored["categories"]]
        return cls(**{**stored, "numbers": numbers, "categories": categories})

    def to_dict(self) -> dict[str, Any]:
        numbers = [vars(number) | {"format": vars(number.format)} for number in self.numbers]
        categories = [{"name": category.name, "codes": category.codes} for category in self.categories]
        return vars(self) | {"numbers": numbers, "categories": categories}


def fit_encoder(data: Data, rows: np.ndarray, scaling: str, spellings: str) -> Encoder:
    numbers, categories, dropped = [], [], dict(data.set_aside)
    for name, whole in data.columns.items():
        column, may_drop = whole[rows], name not in data.declared
        if isinstance(column, Text):
            counts = column.counts()
            if may_drop and (why := why_not_a_category(name, counts)):
                dropped[name] = why
            elif len(set((codes := category_codes(name, counts, spellings)).values())) < 2:
                dropped[name] = "constant"
            else:
                categories.append(Category(name, codes))
            continue
        values = column[~np.isnan(column)]
        has_gaps = len(values) < len(column)
        if not len(values) or (values.min() == values.max() and not has_gaps):
            dropped[name] = "constant" if len(values) else "empty"
        elif may_drop and not has_gaps and is_numeric_identifier(name, values, data.row_numbers[rows], data.layout):
            dropped[name] = IDENTIFIER
        else:
            numbers.append(Number(name, data.formats[name], *_statistics(name, values, scaling), has_gaps))
    if not numbers and not categories:
        reasons = brief(f"{name} ({why})" for name, why in dropped.items()) or "the target is the only one"
        raise InputError(f"No column is left to learn from: {reasons}.")
    return Encoder(numbers, categories, dropped, data.target, data.layout)


def _statistics(
    name: str, values: np.ndarray, scaling: str
) -> tuple[float, float, float, bool, list[float], list[float]]:
    """A Number's fields from `median` to `ranks`."""
    if np.abs(values).max() > 1e150:
        raise InputError(f"column {name!r} has numbers beyond ±1e150, which is too large to compute with.")
    low, lower, median, upper, high = map(float, np.quantile(values, [0, 0.25, 0.5, 0.75, 1]))
    if scaling == "none":
        return median, 0.0, 1.0, False, [], []
    if scaling == "standard":
        return median, float(values.mean()), float(values.std()) or 1.0, False, [], []
    spread = (upper - lower) or (high - low) / 2 or 1.0
    if scaling == "robust":
        return median, median, spread, True, [], []
    # A value weighs the root of its count, so that a spike, such as many zeros, leaves room for the rest.
    distinct, counts = np.unique(values, return_counts=True)
    weights = np.sqrt(counts)
    ranks = (np.cumsum(weights) - weights / 2) / weights.sum()
    kept = np.union1d(np.searchsorted(ranks, np.linspace(0, 1, N_KNOTS)).clip(max=len(ranks) - 1), [counts.argmax()])
    ranks = RANK_SPAN * (ranks[kept] - np.interp(median, distinct, ranks))
    return median, median, spread, True, distinct[kept].tolist(), ranks.tolist()
