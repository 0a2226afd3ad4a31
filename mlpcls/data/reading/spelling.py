"""Which spellings of a name, a label or a category are the same thing."""

import collections
import re
import unicodedata
from collections.abc import Mapping

from mlpcls.errors import InputError

MISSING_WORDS = frozenset(
    {
        "",
        "na",
        "n/a",
        "?",
        "nan",
        "null",
        "<na>",
        "nat",
        "inf",
        "+inf",
        "-inf",
        "infinity",
        "+infinity",
        "-infinity",
    }
    | {"#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
)
# Among numbers these can only mean missing. Among words, "None" and "-" are often real categories.
NUMERIC_MISSING_WORDS = MISSING_WORDS | {
    "-",
    "--",
    "—",
    "–",
    ".",
    "..",
    "none",
    "missing",
    "unknown",
    "n.a.",
    "nd",
}
NUMERIC_MISSING_WORDS |= {"0000-00-00", "0000-00-00 00:00:00"}  # MySQL's missing dates
BOOLEANS = dict.fromkeys(["true", "yes", "t", "y", "1"], 1) | dict.fromkeys(
    ["false", "no", "f", "n", "0"], 0
)
SHORT_WORDS = frozenset({"no", "ok", "on", "ja", "si", "sí", "up", "in"})
INITIALS = ({"y", "n"}, {"m", "f"}, {"t", "f"})  # columns in which a letter stands for a word


def name_key(name: str) -> str:
    """Column names match whatever their letter case, spacing, single quotes, comment sign and Unicode form."""
    key = " ".join(unicodedata.normalize("NFKC", name).casefold().strip("'").split()).removeprefix(
        "# "
    )
    return key.removesuffix(".0") if key[:1].isdigit() else key


def tidy(text: str) -> str:
    """Drop what never tells two values apart: Unicode form, spacing, a closing full stop, and the .0 of 12.0."""
    text = " ".join(unicodedata.normalize("NFKC", text).split())
    text = re.sub(r"^(-?\d+)[.,]0$|^(-?\d+)[.,]00$", r"\1\2", text)
    return text[:-1] if len(text) > 1 and text[-1] == "." and text[-2] != "." else text


def fold(text: str) -> str:
    return tidy(text).casefold()


def is_missing(text: str) -> bool:
    return text.strip().lower() in MISSING_WORDS


def canonical_spellings(counts: Mapping[str, int], rule: str, column: str) -> dict[str, str]:
    """Map each spelling to the most frequent one that means the same. `rule` is the config's `dataset.spellings`."""
    groups: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    tidied = {text: tidy(text) for text in counts}
    for text, n in counts.items():
        groups[tidied[text].casefold()][tidied[text]] += n
    merges = {
        key: len(group) == 1 or _differ_only_in_case(key, groups, rule, column)
        for key, group in groups.items()
    }
    most_frequent: dict[str, str] = {}
    usual = {}
    for text in sorted(counts, key=lambda text: (-counts[text], text)):
        folded = tidied[text].casefold()
        meaning = folded if merges[folded] else tidied[text]
        usual[text] = most_frequent.setdefault(meaning, text)
    return usual


def _differ_only_in_case(
    key: str, groups: Mapping[str, collections.Counter[str]], rule: str, column: str
) -> bool:
    """Whether spellings that differ only in letter case mean the same."""
    if rule != "auto":
        return rule == "merge"
    if re.fullmatch(r"(?:([^\W\d])\1)+", key):  # genotypes: AA, Aa and aa; AaBb
        return False
    if sum(map(str.isalpha, key)) > 2 or key in SHORT_WORDS:
        return True
    (first, most), (second, next_most) = groups[key].most_common(2)
    is_rare = next_most * 5 <= most
    if len(key) > 1 and is_rare:
        return True
    if any(set(groups) == initials for initials in INITIALS):
        if is_rare:
            return True
    elif len(key) == 1 and not is_rare:
        return False
    raise InputError(
        f"column {column!r}: can't tell whether {first!r} ({most:,}) and {second!r} ({next_most:,}) are the same. "
        "Set dataset.spellings to merge or keep."
    )


class Matcher:
    """Finds a new text among known spellings: as it is, then tidied, then in any letter case if that is unambiguous."""

    def __init__(self, codes: Mapping[str, int]) -> None:
        self.codes = codes
        self.tidied = {tidy(text): code for text, code in codes.items()}
        self.folded = {text.casefold(): code for text, code in self.tidied.items()}
        if any(self.folded[text.casefold()] != code for text, code in self.tidied.items()):
            self.folded = {}  # letter case tells values apart in this column

    def __call__(self, text: str) -> int | None:
        if text in self.codes:
            return self.codes[text]
        text = tidy(text)
        return self.tidied.get(text, self.folded.get(text.casefold()))
