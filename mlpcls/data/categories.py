"""Categories as integer codes."""

import collections
import functools
from collections.abc import Mapping
from dataclasses import dataclass

from mlpcls.data.reading import spelling

UNKNOWN = -1
MAX_ONE_HOT = 32  # a column with more categories gets an embedding
MAX_CATEGORIES = 2_000  # the most frequent; rarer ones read as unknown
NA_CATEGORIES = (
    "NA",
    "N/A",
)  # beside empty cells they mean something else: North America, not applicable
BOOLEAN_PAIRS = (("false", "true"), ("no", "yes"), ("n", "y"), ("f", "t"), ("0", "1"))


@dataclass(frozen=True)
class CategoricalFeature:
    name: str
    codes: dict[
        str, int
    ]  # every spelling seen in training, then other spellings of those. "" is any missing value.

    @functools.cached_property
    def match(self) -> spelling.Matcher:
        return spelling.Matcher(self.codes)

    @property
    def level_names(self) -> list[str]:
        names = {code: text or "(missing)" for text, code in reversed(self.codes.items())}
        return [names[code] for code in range(len(names))]

    def code(self, text: str) -> int:
        if spelling.is_missing(text):
            return self.codes.get(text.strip().upper(), self.codes.get("", UNKNOWN))
        code = self.match(text)
        return UNKNOWN if code is None else code


def category_codes(name: str, counts: Mapping[str, int], spellings: str) -> dict[str, int]:
    """Codes in order of frequency. Among many values, those seen once are dropped: they could identify a row."""
    filled = {text: n for text, n in counts.items() if not spelling.is_missing(text)}
    usual = spelling.canonical_spellings(filled, spellings, name) | {"": ""}
    if "" in counts:
        usual |= {text: text.upper() for text in counts if text.upper() in NA_CATEGORIES}
    zero_padded = [text for text in filled if text.isdigit() and text[0] == "0" and len(text) > 1]
    if (
        len(set(map(len, zero_padded))) == 1
    ):  # then the codes that lost their leading zeros are the same codes
        usual |= {
            short: usual[text]
            for text in zero_padded
            if (short := text.lstrip("0") or "0") in filled
        }
    sizes: collections.Counter[str] = collections.Counter()
    for text, n in counts.items():
        sizes[usual.get(text, "")] += n
    levels = sorted(sizes, key=lambda text: (-sizes[text], text.casefold()))[:MAX_CATEGORIES]
    if len(levels) > MAX_ONE_HOT:
        levels = [text for text in levels if sizes[text] > 1]
    codes = {text: code for code, text in enumerate(levels)}
    usual |= {level: level for level in levels}
    seen = {text: codes[level] for text, level in usual.items() if level in codes}
    return seen | {text: code for text, code in other_spellings(seen).items() if text not in usual}


def other_spellings(codes: Mapping[str, int]) -> dict[str, int]:
    """How other programs may write these values: 501 for 00501 and the reverse, and 1 or TRUE for yes."""
    folded = {
        spelling.fold(text): code for text, code in codes.items() if not spelling.is_missing(text)
    }
    if any(folded.keys() == set(pair) for pair in BOOLEAN_PAIRS):
        by_truth = {spelling.BOOLEANS[text]: code for text, code in folded.items()}
        return {
            text: by_truth[truth] for text, truth in spelling.BOOLEANS.items() if text not in folded
        }

    digits = {text: code for text, code in codes.items() if text.isascii() and text.isdigit()}
    width = max(map(len, digits), default=0)
    meanings = collections.defaultdict(set)
    for text, code in digits.items():
        for other in (text.lstrip("0") or "0", text.zfill(width)):
            meanings[other].add(code)
    return {
        text: min(meant)
        for text, meant in meanings.items()
        if len(meant) == 1 and text not in codes
    }
