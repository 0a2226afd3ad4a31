"""The fitted encoder, which turns columns into rows of float32 values."""

import collections
import functools
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np
from pydantic import TypeAdapter

from mlpcls.data.categories import UNKNOWN, CategoricalFeature
from mlpcls.data.encoding.cycles import VALUES_PER_CYCLE, cyclical_features
from mlpcls.data.encoding.numeric import NumericFeature, to_local_time
from mlpcls.data.encoding.vectors import VectorFeature, as_vectors
from mlpcls.data.pretrained import TextEncoder
from mlpcls.data.reading import spelling
from mlpcls.data.reading.columns import READER_VERSION, Column, Format, Text
from mlpcls.data.text import TextFeature, bag_of_ngrams
from mlpcls.migrations.format_2_encoder import migrate_encoder

CHUNK_ROWS = 2_000  # vectors are scaled this many at a time, which keeps temporary arrays small


@dataclass(frozen=True)
class Encoder:
    """The fitted features of a table, and the layout of their values in an encoded row.

    A row holds, in this order:

    1. the scaled numbers,
    2. the cyclical features of dates,
    3. the vectors' entries,
    4. a code for each category,
    5. the missing-value indicators,
    6. a padded sequence of token ids for each text.
    """

    numbers: list[NumericFeature]
    categories: list[CategoricalFeature]
    dropped: dict[str, str]  # column -> why it is not a feature
    target: str
    layout: list[str]  # all column names of the training file, in order
    texts: list[TextFeature] = field(default_factory=list)
    # Categorical column -> the fraction of the training rows that has each code.
    shares: dict[str, list[float]] = field(default_factory=dict)
    vectors: list[VectorFeature] = field(default_factory=list)
    text_encoder: TextEncoder | None = None
    # Column -> the user's codes for a missing value.
    missing: dict[str, list[str]] = field(default_factory=dict)
    reader_version: int = READER_VERSION  # of the rules that found the training file's rows

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Encoder":
        """Rebuild an encoder from its fields, as a model file holds them."""
        return TypeAdapter(cls).validate_python(migrate_encoder(stored))

    def to_dict(self) -> dict[str, Any]:
        """Return the fields, as a model file holds them."""
        # `dataclasses.asdict` gives the same, but takes seconds on a table of many columns.
        return TypeAdapter(Encoder).dump_python(self, warnings=False)

    @property
    def formats(self) -> dict[str, Format]:
        """The format by which each feature's column is read from a file."""
        formats = {feature.name: feature.format for feature in self.numbers + self.vectors}
        for feature in self.categories + self.texts:
            formats[feature.name] = Format("text", missing=self.missing.get(feature.name, []))
        return formats

    @functools.cached_property
    def sources(self) -> list[str]:
        """The name of the column that each value of an encoded row comes from."""
        names = [number.name for number in self.numbers]
        for number in self.numbers:
            names += [number.name] * (VALUES_PER_CYCLE * len(number.cycles))
        for vector in self.vectors:
            names += [vector.name] * len(vector.center)
        names += [category.name for category in self.categories]
        names += [number.name for number in self.numbers if number.flags_gaps]
        for text in self.texts:
            names += [text.name] * text.run_length
        return names

    def indices(self, name: str) -> list[int]:
        """Return where a column's values are in an encoded row. Its number or code is first."""
        return self._indices[name]

    @functools.cached_property
    def _indices(self) -> dict[str, list[int]]:
        """The indices in an encoded row, by column name."""
        indices: dict[str, list[int]] = {}
        for index, name in enumerate(self.sources):
            indices.setdefault(name, []).append(index)
        return indices

    @property
    def n_numbers(self) -> int:
        """The number of continuous values in a row: numbers, cyclical features and vectors."""
        return self.vector_indices.stop

    @property
    def vector_indices(self) -> range:
        """The indices of all vectors' entries in an encoded row."""
        n_cycles = sum(len(number.cycles) for number in self.numbers)
        n_entries = sum(len(vector.center) for vector in self.vectors)
        start = len(self.numbers) + VALUES_PER_CYCLE * n_cycles
        return range(start, start + n_entries)

    @property
    def inexact_indices(self) -> range:
        """The indices of the values that may differ when the same row is encoded again.

        The last digits of a text encoder's vectors vary with the batch and the device.
        """
        if self.text_encoder is None:
            return range(0)
        return self.vector_indices

    @property
    def levels(self) -> tuple[int, ...]:
        """The number of codes of each category, then a 1 for each missing-value indicator."""
        n_codes = [max(category.codes.values()) + 1 for category in self.categories]
        indicators = [1 for number in self.numbers if number.flags_gaps]
        return tuple(n_codes + indicators)

    @property
    def n_tokens(self) -> int:
        """The size of all text columns' vocabularies together."""
        return sum(len(text.tokens) for text in self.texts)

    def sizes(self) -> dict[str, Any]:
        """Return the fields of an `Architecture` that follow from the columns."""
        return {
            "n_numbers": self.n_numbers,
            "n_vector_entries": len(self.vector_indices),
            "levels": self.levels,
            "texts": tuple(text.size for text in self.texts),
        }

    def codes(self, inputs: np.ndarray) -> np.ndarray:
        """Select the category codes and the missing-value indicators of encoded rows."""
        start = self.n_numbers
        return inputs[:, start : start + len(self.levels)]

    def token_features(self, inputs: np.ndarray) -> Any:
        """Turn the token ids of encoded rows into a sparse `[rows, n_tokens]` bag of n-grams.

        This is the form that the baseline models need. Each cell's tokens have a norm of 1.
        """
        from scipy import sparse

        bags = [sparse.csr_array((len(inputs), 0))]  # so that there is one, even without texts
        for text in self.texts:
            bag = bag_of_ngrams(inputs[:, self._token_slice(text)], len(text.tokens))
            tokens_per_row = np.diff(bag.indptr)
            bag.data /= np.sqrt(tokens_per_row).repeat(tokens_per_row)
            bags.append(bag)
        return sparse.hstack(bags, format="csr")

    def encode(
        self, columns: Mapping[str, Column], unseen: collections.Counter[str] | None = None
    ) -> np.ndarray:
        """Encode columns as the network's inputs, `[rows, values]`.

        If `unseen` is given, each column's number of cells with an unknown category is added to it.
        """
        n_rows = len(next(iter(columns.values())))
        inputs = np.empty((n_rows, len(self.sources)), np.float32)

        for number in self.numbers:
            self._write_number(inputs, number, np.asarray(columns[number.name]))

        for vector in self.vectors:
            self._write_vector(inputs, vector, as_vectors(columns[vector.name], self.text_encoder))

        for category in self.categories:
            column = cast(Text, columns[category.name])
            codes = category.encode(column)
            inputs[:, self.indices(category.name)[0]] = codes
            if unseen is not None:
                n_unseen = _count_unseen(column, codes)
                if n_unseen > 0:
                    unseen[category.name] += n_unseen

        for text in self.texts:
            column = cast(Text, columns[text.name])
            inputs[:, self._token_slice(text)] = text.encode(column.values)[column.codes]
        return inputs

    def _write_number(self, inputs: np.ndarray, number: NumericFeature, values: np.ndarray) -> None:
        """Write a column's scaled values, cyclical features and indicator into `inputs`."""
        indices = self.indices(number.name)
        inputs[:, indices[0]] = number.scale(values)
        if number.cycles:
            cycle_indices = indices[1 : 1 + VALUES_PER_CYCLE * len(number.cycles)]
            dates = to_local_time(values, number.format)
            inputs[:, cycle_indices] = cyclical_features(dates, number.cycles)
        if number.flags_gaps:
            # The indicator is a category whose only code, 0, means "missing".
            inputs[:, indices[-1]] = np.where(np.isnan(values), 0, UNKNOWN)

    def _write_vector(self, inputs: np.ndarray, vector: VectorFeature, values: np.ndarray) -> None:
        """Write a column's scaled vectors into `inputs`."""
        start = self.indices(vector.name)[0]
        entries = slice(start, start + len(vector.center))
        for first_row in range(0, len(inputs), CHUNK_ROWS):
            rows = slice(first_row, first_row + CHUNK_ROWS)
            inputs[rows, entries] = vector.scale(values[rows])

    def _token_slice(self, text: TextFeature) -> slice:
        """Return where a text's token ids are in an encoded row."""
        # Counted from the end, since the text encoder's vector for the same column comes first.
        start = self.indices(text.name)[-text.run_length]
        return slice(start, start + text.run_length)


def _count_unseen(column: Text, codes: np.ndarray) -> int:
    """Count the cells that are not missing, and yet were encoded as UNKNOWN."""
    is_unknown = codes == UNKNOWN
    if not is_unknown.any():
        return 0
    is_missing = column.map([spelling.is_missing(value) for value in column.values])
    return int((is_unknown & ~is_missing).sum())
