"""Which spellings of a name, a label or a category mean the same."""

import collections
import re
import unicodedata
from collections.abc import Mapping

from mlpcls.errors import InputError

INFINITIES = {"inf", "+inf", "-inf", "infinity", "+infinity", "-infinity"}
EXCEL_ERRORS = {"#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
MYSQL_MISSING_DATES = {"0000-00-00", "0000-00-00 00:00:00"}
MISSING_WORDS = (
    frozenset({"", "na", "n/a", "?", "nan", "null", "<na>", "nat"}) | INFINITIES | EXCEL_ERRORS
)
# Among numbers these can only mean missing. Among words, "None" and "-" are often real categories.
NUMERIC_MISSING_WORDS = (
    MISSING_WORDS
    | {"-", "--", "—", "–", ".", "..", "none", "missing", "unknown", "n.a.", "nd"}
    | MYSQL_MISSING_DATES
)
BOOLEANS = {
    **dict.fromkeys(["true", "yes", "t", "y", "1"], 1),
    **dict.fromkeys(["false", "no", "f", "n", "0"], 0),
}

MAX_CODE_LETTERS = 2  # in so short a text, letter case may carry meaning, as in Co and CO
SHORT_WORDS = frozenset({"no", "ok", "on", "ja", "si", "sí", "up", "in"})  # which are no codes
INITIALS = ({"y", "n"}, {"m", "f"}, {"t", "f"})  # columns in which a letter stands for a word
GENOTYPE = re.compile(r"(?:([^\W\d])\1)+")  # in lower case: AA, Aa and aa; AaBb
RARE_SPELLING_RATIO = 5  # a spelling that is this many times rarer than another is a slip


def name_key(name: str) -> str:
    """Return the form in which column names are compared.

    It ignores letter case, spacing, single quotes, a comment sign, Unicode form and the .0 of 12.0.
    """
    key = unicodedata.normalize("NFKC", name).casefold().strip("'")
    key = " ".join(key.split()).removeprefix("# ")
    if key[:1].isdigit():
        return key.removesuffix(".0")
    return key


def tidy(text: str) -> str:
    """Drop what never tells values apart: Unicode form, spacing, a full stop, the .0 of 12.0."""
    text = " ".join(unicodedata.normalize("NFKC", text).split())
    text = re.sub(r"^(-?\d+)[.,]0$|^(-?\d+)[.,]00$", r"\1\2", text)
    if len(text) > 1 and text[-1] == "." and text[-2] != ".":
        return text[:-1]
    return text


def fold(text: str) -> str:
    """Return the text tidied and in lower case, to compare it with others."""
    return tidy(text).casefold()


def is_missing(text: str) -> bool:
    """Return whether the text stands for a missing value, in a column of any kind."""
    return text.strip().lower() in MISSING_WORDS


def canonical_spellings(counts: Mapping[str, int], rule: str, column: str) -> dict[str, str]:
    """Map each spelling to the most frequent one that means the same.

    `rule` is the config's `dataset.spellings`, and `column` is named in errors.
    """
    tidied = {text: tidy(text) for text in counts}
    variants: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    for text, n_rows in counts.items():
        variants[tidied[text].casefold()][tidied[text]] += n_rows
    is_merged = {
        folded: len(spellings) == 1 or _should_merge_cases(folded, variants, rule, column)
        for folded, spellings in variants.items()
    }

    most_frequent: dict[str, str] = {}
    canonical = {}
    for text in sorted(counts, key=lambda text: (-counts[text], text)):
        folded = tidied[text].casefold()
        meaning = folded if is_merged[folded] else tidied[text]
        canonical[text] = most_frequent.setdefault(meaning, text)
    return canonical


def _should_merge_cases(
    folded: str, variants: Mapping[str, collections.Counter[str]], rule: str, column: str
) -> bool:
    """Return whether the spellings of `folded`, which differ only in letter case, mean the same.

    `variants` counts the spellings of each of the column's values. Raises if that can't be told.
    """
    if rule != "auto":
        return rule == "merge"
    if GENOTYPE.fullmatch(folded):
        return False
    if sum(map(str.isalpha, folded)) > MAX_CODE_LETTERS or folded in SHORT_WORDS:
        return True

    (first, n_first), (second, n_second) = variants[folded].most_common(2)
    is_second_rare = n_second * RARE_SPELLING_RATIO <= n_first
    is_one_letter = len(folded) == 1
    are_initials = set(variants) in INITIALS
    if is_second_rare and (are_initials or not is_one_letter):
        return True
    if is_one_letter and not is_second_rare and not are_initials:
        return False
    raise InputError(
        f"column {column!r}: can't tell whether {first!r} ({n_first:,}) and {second!r} "
        f"({n_second:,}) are the same. Set dataset.spellings to merge or keep."
    )


class Matcher:
    """Finds a new text among known spellings: as it is, then tidied, then in any letter case."""

    def __init__(self, codes: Mapping[str, int]) -> None:
        self.codes = codes
        self.tidied = {tidy(text): code for text, code in codes.items()}
        self.folded = {text.casefold(): code for text, code in self.tidied.items()}
        if any(self.folded[text.casefold()] != code for text, code in self.tidied.items()):
            self.folded = {}  # letter case tells values apart in this column

    def __call__(self, text: str) -> int | None:
        """Return the code of the known spelling that the text matches, or None."""
        if text in self.codes:
            return self.codes[text]
        text = tidy(text)
        if text in self.tidied:
            return self.tidied[text]
        return self.folded.get(text.casefold())
