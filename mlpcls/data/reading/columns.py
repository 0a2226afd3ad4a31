"""A column of data once it is read: an array of doubles with NaN for gaps, or Text."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np


@dataclass(frozen=True)
class Text:
    """Each distinct value once, so that work on text is per value and not per row."""

    codes: np.ndarray
    values: list[str]

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: np.ndarray) -> "Text":
        return Text(self.codes[rows], self.values)

    def counts(self) -> dict[str, int]:
        counts = np.bincount(self.codes, minlength=len(self.values))
        return {self.values[code]: int(counts[code]) for code in np.flatnonzero(counts)}

    def map(self, per_value: list[int] | list[bool]) -> np.ndarray:
        return np.array(per_value)[self.codes]


Column: TypeAlias = np.ndarray | Text


@dataclass(frozen=True)
class Format:
    """How a column's cells are read. A model stores it, to read new files as training did."""

    kind: Literal["number", "date", "text"]
    decimal: str = "point"
    unit: str = ""
    dayfirst: bool = True


def concatenate(parts: Sequence[Column]) -> Column:
    texts = [part for part in parts if isinstance(part, Text)]
    return concatenate_text(texts) if texts else np.concatenate([np.asarray(part) for part in parts])


def concatenate_text(parts: Sequence[Text]) -> Text:
    codes: dict[str, int] = {}
    joined = [text.map([codes.setdefault(value, len(codes)) for value in text.values]) for text in parts]
    return Text(np.concatenate(joined, dtype=np.int32), list(codes))
