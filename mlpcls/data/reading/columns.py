"""A column once it is read, and the Format that says how to read it.

A column is Text, or an array of numbers or of vectors with NaN for missing values.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, TypeAlias

import numpy as np

from mlpcls.migrations.reader_rules import READER_VERSION, ReaderRules, rules_of

SPAN_QUANTILES = [0, 0.05, 0.95, 1]
WHOLE_TOLERANCE = 1e-6  # converting a unit may leave a whole number slightly off


@dataclass(frozen=True)
class Text:
    """A dictionary-encoded column of strings: row i holds `values[codes[i]]`.

    So work is done once for each distinct value, and not for each row.
    """

    codes: np.ndarray
    values: list[str]

    @classmethod
    def from_cells(cls, cells: Iterable[str]) -> "Text":
        """Encode strings, numbering the values in the order of their first appearance."""
        code_of: dict[str, int] = {}
        codes = [code_of.setdefault(cell, len(code_of)) for cell in cells]
        return cls(np.array(codes, np.int32), list(code_of))

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: np.ndarray) -> "Text":
        return Text(self.codes[rows], self.values)

    def counts(self) -> dict[str, int]:
        """Return the number of rows that hold each value, for the values that occur."""
        counts = np.bincount(self.codes, minlength=len(self.values))
        return {self.values[code]: int(counts[code]) for code in np.flatnonzero(counts)}

    def map(self, per_value: list[int] | list[bool]) -> np.ndarray:
        """Expand a result for each of `values` into a result for each row."""
        return np.array(per_value)[self.codes]

    def transform(self, function: Callable[[str], str]) -> "Text":
        """Apply `function` to each value. Values that become equal share a code."""
        return Text.from_cells(map(function, self.values))[self.codes]


Column: TypeAlias = np.ndarray | Text


@dataclass(frozen=True)
class ImageFormat:
    """How image files become the pixels of a column."""

    column: str  # the one that names the files
    width: int
    height: int
    is_colour: bool
    white: float  # 255 for 8 bits, 65,535 for 16, and 1 for floats. Other depths are converted.
    background: int | None = None  # the grey behind what is transparent, if training had any

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of an image's array."""
        if self.is_colour:
            return self.height, self.width, 3
        return self.height, self.width


@dataclass(frozen=True)
class Format:
    """How a column's cells are read, and what training saw in them.

    A model stores it, to read new files with.
    """

    kind: Literal["number", "date", "text", "vector"]
    decimal: str = "point"
    unit: str = ""  # or a currency, or %
    dayfirst: bool = True
    version: int = READER_VERSION  # of the reader that detected it
    missing: list[str] = field(default_factory=list)  # the user's own codes for a missing value

    # Numbers
    is_decimal_set: bool = False  # by the user, so that cells with the other mark are not numbers
    # What to divide by, for each unit ("" for none) whose usual divisor is wrong in this column.
    divisors: dict[str, float] = field(default_factory=dict)

    # Dates, and durations, which are numbers of days
    clock: str = ""  # in durations and times of day: whether 12:30 starts with "hours" or "minutes"
    first_year: int = 1970  # of the century in which two-digit years fall
    has_zones: bool = False
    zone_hours: float = 0.0  # the usual offset from UTC

    # Vectors
    shape: list[int] = field(default_factory=list)  # such as [384], or [28, 28] for an image
    image: ImageFormat | None = None  # if the vectors are the pixels of image files

    # What training saw
    span: list[float] = field(default_factory=list)  # minimum, 5th and 95th percentile, maximum
    is_whole: bool = False
    is_declared: bool = False  # as numeric, whatever else it holds
    odd_units: list[str] = field(default_factory=list)  # not convertible, so treated as missing
    had_marks: bool = False  # points or commas in numbers
    decimal_hint: str | None = None  # the decimal mark that its file's separator implied
    date_style: str = ""  # "03/" for 03/04/2020, "3." for 3.4.2020, and "" for unambiguous forms

    @property
    def rules(self) -> ReaderRules:
        """The rules of the reader that detected this format."""
        return rules_of(self.version)

    def with_span(self, values: np.ndarray) -> "Format":
        """Return a copy that records the range of these values, and whether all are whole."""
        values = values[np.isfinite(values)]
        if not len(values):
            return self
        span = np.quantile(values, SPAN_QUANTILES, method="nearest").tolist()
        return replace(self, span=span, is_whole=not (values % 1).any())

    def fraction_in_range(self, values: np.ndarray) -> float:
        """Return the fraction of the values that are like training's.

        They must lie in its range, widened by half on each side, and be whole if its values were.
        """
        if not self.span or not len(values):
            return 0.0
        minimum, *_, maximum = self.span
        margin = (maximum - minimum) / 2
        fits = (values >= minimum - margin) & (values <= maximum + margin)
        if self.is_whole:
            fits &= np.abs(values - values.round()) < WHOLE_TOLERANCE
        return float(np.mean(fits))


TEXT = Format("text")
NUMBER = Format("number")
DATE = Format("date")


def concatenate(pieces: Sequence[Column]) -> Column:
    """Join consecutive pieces of one column, which are all Text or all arrays."""
    texts = [piece for piece in pieces if isinstance(piece, Text)]
    if texts:
        return concatenate_text(texts)
    return np.concatenate([np.asarray(piece) for piece in pieces])


def concatenate_text(pieces: Sequence[Text]) -> Text:
    """Join consecutive pieces of a text column, giving equal values one code."""
    code_of: dict[str, int] = {}
    codes = []
    for piece in pieces:
        new_codes = [code_of.setdefault(value, len(code_of)) for value in piece.values]
        codes.append(piece.map(new_codes))
    return Text(np.concatenate(codes, dtype=np.int32), list(code_of))
