"""Fitting an encoder: which kind of feature each column becomes, or why it is dropped."""

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias, TypeVar, cast

import numpy as np

from mlpcls.data.categories import UNKNOWN, CategoricalFeature, category_codes
from mlpcls.data.dataset import Data
from mlpcls.data.encoding.encoder import Encoder
from mlpcls.data.encoding.numeric import NumericFeature, fit_number, fit_time_of_row
from mlpcls.data.encoding.vectors import VectorFeature, as_vectors, fit_vector
from mlpcls.data.identifiers import IDENTIFIER, is_numeric_identifier, why_not_a_category
from mlpcls.data.pretrained import TextEncoder
from mlpcls.data.reading.columns import Text
from mlpcls.data.reading.spelling import name_key
from mlpcls.data.text import TextFeature, fit_text, looks_like_text
from mlpcls.errors import InputError
from mlpcls.messages import brief

# A few numbered columns, such as q1 to q16, are more often a questionnaire than an image.
MIN_PIXELS = 64
MIN_NAMED_PIXELS = 16  # where their names say that they are pixels
PIXEL_NAME = re.compile("pix|px")
CHANNEL_COUNTS = (1, 3)  # grey and colour


@dataclass(frozen=True)
class DroppedColumn:
    """A column that gives no feature."""

    name: str
    reason: str


FittedColumn: TypeAlias = (
    NumericFeature | CategoricalFeature | TextFeature | VectorFeature | DroppedColumn
)
Kind = TypeVar("Kind")


def fit_encoder(
    data: Data,
    rows: np.ndarray,
    scaling: str,
    spellings: str,
    text: Collection[str] = (),
    model: str | None = None,
) -> Encoder:
    """Fit an encoder to the given rows of a data set.

    `text` names the columns to use as text, whatever they look like. `model` names a pretrained
    text encoder.
    """
    text_encoder = TextEncoder.find(model) if model else None
    text_keys = {name_key(name) for name in text}
    pixels = set(pixel_columns(data.layout, data.target))

    fitted: list[FittedColumn] = []
    for name, column in data.columns.items():
        if isinstance(column, Text):
            counts = column[rows].counts()
            is_text = name_key(name) in text_keys
            if not is_text and name not in data.declared:
                is_text = looks_like_text(name, counts)
            if is_text:
                fitted += _fit_text_column(data, name, rows, scaling, text_encoder)
            else:
                fitted.append(_fit_categorical_column(data, name, counts, spellings))
        elif column.ndim == 2:
            fitted.append(fit_vector(name, data.formats[name], column, rows, scaling))
        else:
            fitted.append(_fit_numeric_column(data, name, rows, scaling, is_pixel=name in pixels))

    encoder = _build_encoder(data, rows, fitted, text_encoder)
    _check_encoder(encoder)
    return encoder


def pixel_columns(layout: list[str], target: str) -> list[str]:
    """Name the numbered columns, such as pixel0 to pixel783, that could form a square image.

    The list is empty if there are none.
    """
    names_by_stem: dict[str, list[str]] = {}
    for name in layout:
        stem = re.sub(r"\d+", "", name).casefold()
        names = names_by_stem.setdefault(stem, [])
        if name != target:
            names.append(name)

    stem, names = max(names_by_stem.items(), key=lambda item: len(item[1]))
    min_pixels = MIN_NAMED_PIXELS if PIXEL_NAME.search(stem) else MIN_PIXELS
    if len(names) < min_pixels:
        return []
    for n_channels in CHANNEL_COUNTS:
        side = math.isqrt(len(names) // n_channels)
        if n_channels * side**2 == len(names):
            return names
    return []


def _fit_numeric_column(
    data: Data, name: str, rows: np.ndarray, scaling: str, is_pixel: bool
) -> NumericFeature | DroppedColumn:
    """Fit a column of numbers or dates, or drop it if it is empty, constant or an identifier."""
    values = np.asarray(data.columns[name])[rows]
    fmt = data.formats[name]
    is_declared = name in data.declared

    is_missing = np.isnan(values)
    if is_missing.all():
        return DroppedColumn(name, "empty")
    if data.timeline is not None and name == data.timeline.column:
        feature = fit_time_of_row(name, fmt, values)
        if not feature.cycles:
            return DroppedColumn(name, "order")
        return feature
    if is_missing.any():  # even if the rest is constant, which rows have a value may matter
        return fit_number(name, fmt, values, scaling)

    if values.min() == values.max():
        # An image needs all its pixels, and scikit-learn's feature selectors try each column alone.
        is_only_column = is_declared and len(data.columns) == 1
        if is_pixel or is_only_column:
            feature = fit_number(name, fmt, values, scaling)
            return replace(feature, limit=0.0)  # it stays as an input, which is always 0
        return DroppedColumn(name, "constant")

    if not is_declared and is_numeric_identifier(name, values, data.row_numbers[rows], data.layout):
        return DroppedColumn(name, IDENTIFIER)
    return fit_number(name, fmt, values, scaling)


def _fit_categorical_column(
    data: Data, name: str, counts: dict[str, int], spellings: str
) -> CategoricalFeature | DroppedColumn:
    """Fit a column of categories, or drop it if it is empty, constant or nearly all distinct.

    `counts` is the number of training rows that have each value.
    """
    if name not in data.declared:
        reason = why_not_a_category(name, counts)
        if reason is not None:
            return DroppedColumn(name, reason)

    feature = CategoricalFeature(name, category_codes(name, counts, spellings))
    if len(feature.level_names) < 2:
        return DroppedColumn(name, "constant")
    return feature


def _fit_text_column(
    data: Data, name: str, rows: np.ndarray, scaling: str, text_encoder: TextEncoder | None
) -> list[FittedColumn]:
    """Fit a column of text. It gives tokens and, if there is a text encoder, a vector too."""
    column = cast(Text, data.columns[name])
    features: list[FittedColumn] = []
    if text_encoder is not None:
        vectors = as_vectors(column, text_encoder)
        features.append(fit_vector(name, data.formats[name], vectors, rows, scaling))

    token_feature = fit_text(name, column[rows])
    if token_feature is not None:
        features.append(token_feature)

    if not features:
        return [DroppedColumn(name, "no two rows have any text in common")]
    return features


def _build_encoder(
    data: Data, rows: np.ndarray, fitted: Sequence[FittedColumn], text_encoder: TextEncoder | None
) -> Encoder:
    """Sort the fitted columns by their kind into an encoder."""
    categories = _of_kind(fitted, CategoricalFeature)
    dropped = {column.name: column.reason for column in _of_kind(fitted, DroppedColumn)}
    return Encoder(
        numbers=_of_kind(fitted, NumericFeature),
        categories=categories,
        texts=_of_kind(fitted, TextFeature),
        vectors=_of_kind(fitted, VectorFeature),
        dropped=data.set_aside | dropped,
        target=data.target,
        layout=data.layout,
        shares={category.name: _code_frequencies(data, rows, category) for category in categories},
        missing={name: fmt.missing for name, fmt in data.formats.items() if fmt.missing},
        text_encoder=text_encoder,
    )


def _of_kind(fitted: Sequence[FittedColumn], kind: type[Kind]) -> list[Kind]:
    """Select the fitted columns of one kind, in their order."""
    return [column for column in fitted if isinstance(column, kind)]


def _code_frequencies(data: Data, rows: np.ndarray, category: CategoricalFeature) -> list[float]:
    """Return the fraction of the rows that has each code. Unknown categories make up the rest."""
    column = cast(Text, data.columns[category.name])
    codes = category.encode(column[rows])
    counts = np.bincount(codes[codes != UNKNOWN])
    return (counts / len(codes)).tolist()


def _check_encoder(encoder: Encoder) -> None:
    """Raise an InputError if the text encoder has no column to encode, or no feature is left."""
    has_text_vector = any(vector.format.kind == "text" for vector in encoder.vectors)
    if encoder.text_encoder is not None and not has_text_vector:
        raise InputError(
            "dataset.text_encoder is set, but no column looks like text. Name one in dataset.text."
        )

    if encoder.numbers or encoder.categories or encoder.texts or encoder.vectors:
        return
    if encoder.dropped:
        reasons = brief(f"{name} ({reason})" for name, reason in encoder.dropped.items())
    else:
        reasons = "the target is the only one"
    raise InputError(f"No column is left to learn from: {reasons}.")
