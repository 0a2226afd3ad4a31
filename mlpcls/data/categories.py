"""A column of categories as codes."""

import collections
import functools
from collections.abc import Mapping
from dataclasses import dataclass

from mlpcls.data.reading import spelling

UNKNOWN = -1
MOST_ONE_HOT = 32  # the network looks up a column with more categories
MOST_LEVELS = 2_000  # the most frequent; rarer ones read as unknown


@dataclass(frozen=True)
class Category:
    name: str
    codes: dict[str, int]  # every spelling seen in training. "" stands for any gap.

    @functools.cached_property
    def match(self) -> spelling.Matcher:
        return spelling.Matcher(self.codes)

    @property
    def level_names(self) -> list[str]:
        names = {code: text or "(gap)" for text, code in reversed(self.codes.items())}
        return [names[code] for code in range(len(names))]

    def code(self, text: str) -> int:
        code = self.match("" if spelling.is_gap(text) else text)
        return UNKNOWN if code is None else code


def category_codes(name: str, counts: Mapping[str, int], spellings: str) -> dict[str, int]:
    """Codes in order of frequency. Among many values, those seen once teach nothing and would name their rows."""
    filled = {text: n for text, n in counts.items() if not spelling.is_gap(text)}
    usual = spelling.usual_spellings(filled, spellings, name) | {"": ""}
    sizes: collections.Counter[str] = collections.Counter()
    for text, n in counts.items():
        sizes[usual.get(text, "")] += n
    levels = sorted(sizes, key=lambda text: (-sizes[text], text.casefold()))[:MOST_LEVELS]
    if len(levels) > MOST_ONE_HOT:
        levels = [text for text in levels if sizes[text] > 1]
    codes = {text: code for code, text in enumerate(levels)}
    return {text: codes[level] for text, level in usual.items() if level in codes}
