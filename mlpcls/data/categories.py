"""Categories as integer codes."""

import collections
import functools
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from mlpcls.data.reading import spelling
from mlpcls.data.reading.columns import Text

UNKNOWN = -1  # the code of a category that the model has not learnt
MISSING = ""  # the category of every missing value
MAX_ONE_HOT = 32  # a column with more categories gets an embedding
MAX_CATEGORIES = 2_000  # the most frequent are kept, and rarer ones read as unknown
# In a column that also has empty cells, these are no missing values: North America, not applicable.
NA_CATEGORIES = ("NA", "N/A")
BOOLEAN_PAIRS = ({"false", "true"}, {"no", "yes"}, {"n", "y"}, {"f", "t"}, {"0", "1"})


@dataclass(frozen=True)
class CategoricalFeature:
    """A column of categories, each of which has an integer code."""

    name: str
    # Spelling -> code. The spellings seen in training come first, then other ways to write them.
    codes: dict[str, int]

    @functools.cached_property
    def match(self) -> spelling.Matcher:
        """A function that finds a text's code, also if its spaces or letter case differ."""
        return spelling.Matcher(self.codes)

    @property
    def level_names(self) -> list[str]:
        """The name to show for each code, which is its first spelling."""
        names: dict[int, str] = {}
        for text, code in self.codes.items():
            if code not in names:
                names[code] = "(missing)" if text == MISSING else text
        return [names[code] for code in range(len(names))]

    def code(self, text: str) -> int:
        """Return the code of one cell, or UNKNOWN."""
        if spelling.is_missing(text):
            code_of_missing = self.codes.get(MISSING, UNKNOWN)
            return self.codes.get(text.strip().upper(), code_of_missing)  # see NA_CATEGORIES
        code = self.match(text)
        if code is None:
            return UNKNOWN
        return code

    def encode(self, column: Text) -> np.ndarray:
        """Return the code of each row."""
        return column.map([self.code(value) for value in column.values])


def category_codes(name: str, counts: Mapping[str, int], spellings: str) -> dict[str, int]:
    """Give each spelling in a column the code of its category. The most frequent category is 0.

    `counts` is the number of training rows that have each spelling.
    """
    category_of = _categories_by_spelling(name, counts, spellings)
    categories = _frequent_categories(counts, category_of)

    code_of = {category: code for code, category in enumerate(categories)}
    category_of |= {category: category for category in categories}
    codes = {
        text: code_of[category] for text, category in category_of.items() if category in code_of
    }
    for text, code in other_spellings(codes).items():
        if text not in category_of:
            codes[text] = code
    return codes


def other_spellings(codes: Mapping[str, int]) -> dict[str, int]:
    """Return codes for the ways in which other programs may write the same values.

    Examples are 1 or TRUE for yes, 501 for 00501, and the reverse.
    """
    folded = {
        spelling.fold(text): code for text, code in codes.items() if not spelling.is_missing(text)
    }
    if set(folded) in BOOLEAN_PAIRS:
        return _other_boolean_spellings(folded)
    return _other_digit_spellings(codes)


def _categories_by_spelling(name: str, counts: Mapping[str, int], spellings: str) -> dict[str, str]:
    """Map each spelling to its category's usual one. Words for a missing value are left out."""
    present = {text: n_rows for text, n_rows in counts.items() if not spelling.is_missing(text)}
    category_of = spelling.canonical_spellings(present, spellings, name) | {MISSING: MISSING}
    if MISSING in counts:
        category_of |= {text: text.upper() for text in counts if text.upper() in NA_CATEGORIES}
    restored = _lost_leading_zeros(present)
    return category_of | {short: category_of[padded] for short, padded in restored.items()}


def _frequent_categories(counts: Mapping[str, int], category_of: Mapping[str, str]) -> list[str]:
    """Return the categories that are frequent enough to get a code, the most frequent first."""
    sizes: collections.Counter[str] = collections.Counter()
    for text, n_rows in counts.items():
        sizes[category_of.get(text, MISSING)] += n_rows

    by_frequency = sorted(sizes, key=lambda category: (-sizes[category], category.casefold()))
    categories = by_frequency[:MAX_CATEGORIES]
    if len(categories) > MAX_ONE_HOT:
        # Among so many, a category that was seen once could identify its row.
        return [category for category in categories if sizes[category] > 1]
    return categories


def _lost_leading_zeros(texts: Collection[str]) -> dict[str, str]:
    """Map the texts that have lost their leading zeros to their full forms, as 501 to 00501."""
    zero_padded = [text for text in texts if text.isdigit() and text[0] == "0" and len(text) > 1]
    widths = {len(text) for text in zero_padded}
    if len(widths) != 1:  # without one fixed width, 01 and 001 may be different codes
        return {}
    full_forms = {_without_leading_zeros(text): text for text in zero_padded}
    return {short: padded for short, padded in full_forms.items() if short in texts}


def _other_boolean_spellings(codes: Mapping[str, int]) -> dict[str, int]:
    """Return codes for all further words for true and false, given those of one pair of words."""
    code_of_truth = {spelling.BOOLEANS[text]: code for text, code in codes.items()}
    return {
        text: code_of_truth[truth] for text, truth in spelling.BOOLEANS.items() if text not in codes
    }


def _other_digit_spellings(codes: Mapping[str, int]) -> dict[str, int]:
    """Return codes for strings of digits with leading zeros added or removed, if unambiguous."""
    digit_codes = {text: code for text, code in codes.items() if text.isascii() and text.isdigit()}
    width = max(map(len, digit_codes), default=0)

    possible_codes = collections.defaultdict(set)
    for text, code in digit_codes.items():
        possible_codes[_without_leading_zeros(text)].add(code)
        possible_codes[text.zfill(width)].add(code)

    other_codes = {}
    for text, candidates in possible_codes.items():
        if len(candidates) == 1 and text not in codes:
            other_codes[text] = candidates.pop()
    return other_codes


def _without_leading_zeros(digits: str) -> str:
    """Turn 00501 into 501, and 000 into 0."""
    return digits[:-1].lstrip("0") + digits[-1]
