"""The target column as classes."""

import re
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from mlpcls import limits
from mlpcls.config.schema import DataSpec
from mlpcls.data.categories import other_spellings
from mlpcls.data.reading import spelling
from mlpcls.data.reading.columns import Text
from mlpcls.errors import InputError
from mlpcls.messages import brief

NO_LABEL = -1

NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|\.\d+)([eE][-+]?\d+)?")
FORMATTED_FLOAT = re.compile(r"-?\d+\.(0{4,}|\d+[eE][-+]\d\d)")

# A target with up to this many values is taken as classes, even if most rows have their own.
MAX_CLASSES_OF_TINY_TABLE = 5
# Up to this many numbers are taken as classes, such as grades, whatever their distribution.
MAX_NUMBERED_CLASSES = 20
# More are classes only if they look numbered, as 0 to 99 do: of similar size, with few numbers
# skipped. Ages and counts have rare values at their ends.
MAX_CLASS_SIZE_RATIO = 10
MAX_RANGE_PER_CLASS = 2


def find_classes(
    target: Text, name: str, spec: DataSpec, is_declared: bool
) -> tuple[list[str], np.ndarray]:
    """Return a target column's sorted classes, and each row's class index or NO_LABEL.

    A target that looks like a measurement or an identifier is refused, unless the user has
    declared it categorical.
    """
    target = target.transform(_without_float_format)
    all_counts = target.counts()
    missing = _missing_labels(all_counts, name, spec.gap_labels)
    counts = {text: n_rows for text, n_rows in all_counts.items() if text not in missing}
    numbers = _as_numbers(counts)
    if not is_declared:
        _refuse_if_not_classes(name, counts, numbers)

    class_of = spelling.canonical_spellings(counts, spec.spellings, name)
    classes = sorted(set(class_of.values()))
    if numbers is None:
        classes.sort(key=str.casefold)
    else:
        classes.sort(key=_to_float)
    _check_class_count(name, classes)

    index_of_class = {text: index for index, text in enumerate(classes)}
    index_of_text = {text: index_of_class[usual] for text, usual in class_of.items()}
    return classes, target.map([index_of_text.get(text, NO_LABEL) for text in target.values])


def match_classes(
    target: Text, name: str, classes: Sequence[str], gap_labels: str | None
) -> tuple[list[str], np.ndarray]:
    """Match a new file's labels to a trained model's classes.

    Returns those classes followed by any labels that the model never saw, and each row's index
    in that list or NO_LABEL.
    """
    index_of = _match_labels(target.values, classes)
    unmatched = {text for text in target.values if text not in index_of}
    ordinary_classes = {text for text in classes if not spelling.is_missing(text)}
    missing = _missing_labels(unmatched | ordinary_classes, name, gap_labels)
    unseen = sorted(unmatched - missing)

    # A few new labels count as errors. If none matches, this is the wrong file or column.
    if unseen and (not index_of or len(unseen) > limits.CLASSES):
        raise InputError(
            f"target {name!r} has labels that training never saw: {brief(unseen)}. "
            f"The classes are {brief(classes)}."
        )
    index_of |= {text: index for index, text in enumerate(unseen, start=len(classes))}
    labels = target.map([index_of.get(text, NO_LABEL) for text in target.values])
    return [*classes, *unseen], labels


def _match_labels(texts: Sequence[str], classes: Sequence[str]) -> dict[str, int]:
    """Map each text that is some spelling of a class to the index of that class."""
    index_of_class = {text: index for index, text in enumerate(classes)}
    match = spelling.Matcher(index_of_class | other_spellings(index_of_class))
    index_of_text = {}
    for text in texts:
        index = match(text if text in index_of_class else _without_float_format(text))
        if index is not None:
            index_of_text[text] = index
    return index_of_text


def _missing_labels(texts: Collection[str], name: str, gap_labels: str | None) -> set[str]:
    """Return the texts that mean "no label": the empty one, and words such as NA unless kept.

    Among labels that are words, such a word could be a class too, so the user has to choose.
    """
    if gap_labels == "keep":
        return {""}
    missing_words = {text for text in texts if text and spelling.is_missing(text)}
    missing = missing_words | {""}
    if missing_words and gap_labels is None and _as_numbers(set(texts) - missing) is None:
        quoted = [repr(word) for word in sorted(missing_words)]
        raise InputError(
            f"target {name!r}: {brief(quoted)} could be a class or a missing label. "
            "Set dataset.gap_labels to keep or skip."
        )
    return missing


def _without_float_format(text: str) -> str:
    """Shorten a number as NumPy or C writes it: 1.000000000000000000e+00 and 1.000000 become 1."""
    if not FORMATTED_FLOAT.fullmatch(text):
        return text
    number = float(text) + 0.0  # the sum turns -0.0 into 0.0
    return repr(number).removesuffix(".0")


def _as_numbers(texts: Collection[str]) -> np.ndarray | None:
    """Return the texts as numbers, or None unless all of them are numbers."""
    if not all(NUMBER.fullmatch(text) for text in texts):
        return None
    return np.array([_to_float(text) for text in texts])


def _to_float(text: str) -> float:
    """Read a number that has a decimal point or a decimal comma."""
    return float(text.replace(",", "."))


def _check_class_count(name: str, classes: list[str]) -> None:
    """Raise an InputError if there are fewer than two classes, or more than the limit."""
    limits.require_at_most(len(classes), limits.CLASSES, f"target {name!r}: classes")
    if len(classes) < 2:
        fault = f"only one class, {classes[0]!r}" if classes else "no labels"
        raise InputError(f"target {name!r} has {fault}. A classifier needs two classes or more.")


def _refuse_if_not_classes(
    name: str, counts: Mapping[str, int], numbers: np.ndarray | None
) -> None:
    """Raise an InputError if the target looks like a measurement or an identifier.

    `counts` is the number of rows that have each value, and `numbers` those values if numeric.
    """
    n_rows = sum(counts.values())
    n_values = len(counts)
    is_mostly_distinct = n_values > max(n_rows / 2, MAX_CLASSES_OF_TINY_TABLE)
    is_continuous = numbers is not None and _looks_continuous(numbers, counts.values())
    if not is_mostly_distinct and not is_continuous:
        return

    has_ties = n_values < n_rows
    if numbers is not None and (has_ties or _has_fractions(numbers)):
        kind = "a measurement"
    else:
        kind = "an identifier or an amount"
    raise InputError(
        f"target {name!r} looks like {kind}, not a class: "
        f"it has {n_values:,} different values in {n_rows:,} rows. "
        "mlpcls predicts classes, so bin the values into a few ranges first. "
        "If these are classes, list the target in dataset.categorical."
    )


def _looks_continuous(numbers: np.ndarray, sizes: Collection[int]) -> bool:
    """Whether distinct numbers, which have so many rows each, are amounts and not class numbers."""
    if len(numbers) <= MAX_NUMBERED_CLASSES:
        return False
    has_uneven_sizes = max(sizes) > MAX_CLASS_SIZE_RATIO * min(sizes)
    skips_numbers = bool(np.ptp(numbers) > MAX_RANGE_PER_CLASS * len(numbers))
    return _has_fractions(numbers) or has_uneven_sizes or skips_numbers


def _has_fractions(numbers: np.ndarray) -> bool:
    """Whether any of the numbers is not whole."""
    return bool((numbers % 1 != 0).any())
