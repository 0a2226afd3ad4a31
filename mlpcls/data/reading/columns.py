"""A column of data once it is read: Text, or an array of numbers or of vectors, with NaN for missing values."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, TypeAlias

import numpy as np

# Stored runs and models keep the version that read their table, and go on reading as it did.
READER_VERSION = 3


@dataclass(frozen=True)
class Text:
    """A dictionary-encoded column of strings: row i holds `values[codes[i]]`. So work is per value, not per row."""

    codes: np.ndarray
    values: list[str]

    @classmethod
    def from_cells(cls, cells: Iterable[str]) -> "Text":
        codes: dict[str, int] = {}
        return cls(
            np.array([codes.setdefault(cell, len(codes)) for cell in cells], np.int32), list(codes)
        )

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: np.ndarray) -> "Text":
        return Text(self.codes[rows], self.values)

    def counts(self) -> dict[str, int]:
        counts = np.bincount(self.codes, minlength=len(self.values))
        return {self.values[code]: int(counts[code]) for code in np.flatnonzero(counts)}

    def map(self, per_value: list[int] | list[bool]) -> np.ndarray:
        return np.array(per_value)[self.codes]

    def transform(self, function: Callable[[str], str]) -> "Text":
        """Apply `function` to each value. Values that become equal share a code."""
        return Text.from_cells(map(function, self.values))[self.codes]


Column: TypeAlias = np.ndarray | Text


@dataclass(frozen=True)
class Format:
    """How a column's cells are read, and what training saw in them. A model stores it, to read new files with."""

    kind: Literal["number", "date", "text", "vector"]
    decimal: str = "point"
    unit: str = ""  # or currency, or %
    dayfirst: bool = True
    version: int = READER_VERSION  # 1 has only the fields above, and is in `format_1.py`
    missing: list[str] = field(default_factory=list)  # the user's own codes for a missing value

    # Numbers
    is_decimal_set: bool = False  # by the user, so that cells with the other mark are not numbers
    divisors: dict[str, float] = field(
        default_factory=dict
    )  # by unit, or "" for none, where the usual one is wrong
    # Dates, and durations, which are numbers of days
    clock: str = (
        ""  # in durations and times of day, whether 12:30 starts with "hours" or with "minutes"
    )
    first_year: int = 1970  # of the century in which two-digit years fall
    has_zones: bool = False
    zone_hours: float = 0.0  # the usual offset from UTC
    # Vectors
    shape: list[int] = field(default_factory=list)  # such as [384], or [28, 28] for an image

    # What training saw
    span: list[float] = field(
        default_factory=list
    )  # the minimum, 5th and 95th percentile, and maximum
    is_whole: bool = False
    is_declared: bool = False  # as numeric, whatever else it holds
    odd_units: list[str] = field(
        default_factory=list
    )  # units that it couldn't convert, and treated as missing
    had_marks: bool = False  # points or commas in numbers
    decimal_hint: str | None = None  # the mark that its file's separator implied
    date_style: str = (
        ""  # "03/" for 03/04/2020, and "3." for 3.4.2020. Empty if its dates had no such order
    )

    def with_span(self, values: np.ndarray) -> "Format":
        """Record the range of the training values."""
        values = values[np.isfinite(values)]
        if not len(values):
            return self
        span = np.quantile(values, [0, 0.05, 0.95, 1], method="nearest").tolist()
        return replace(self, span=span, is_whole=not (values % 1).any())

    def fraction_in_range(self, values: np.ndarray) -> float:
        """The fraction of values that lie in training's range, widened by half, and are whole if training's were."""
        if not self.span or not len(values):
            return 0.0
        least, *_, greatest = self.span
        margin = (greatest - least) / 2
        fits = (values >= least - margin) & (values <= greatest + margin)
        return float(
            np.mean(fits & (np.abs(values - values.round()) < 1e-6) if self.is_whole else fits)
        )


def concatenate(parts: Sequence[Column]) -> Column:
    texts = [part for part in parts if isinstance(part, Text)]
    return (
        concatenate_text(texts) if texts else np.concatenate([np.asarray(part) for part in parts])
    )


def concatenate_text(parts: Sequence[Text]) -> Text:
    codes: dict[str, int] = {}
    joined = [
        text.map([codes.setdefault(value, len(codes)) for value in text.values]) for text in parts
    ]
    return Text(np.concatenate(joined, dtype=np.int32), list(codes))
