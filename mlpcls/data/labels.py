"""The target column as classes."""

import re
from collections.abc import Sequence

import numpy as np

from mlpcls import limits
from mlpcls.config.schema import DataSpec
from mlpcls.data.categories import other_spellings
from mlpcls.data.reading import spelling
from mlpcls.data.reading.columns import Text
from mlpcls.errors import InputError
from mlpcls.messages import brief

NO_LABEL = -1
MANY_CLASSES = 20


def find_classes(
    target: Text, name: str, spec: DataSpec, is_declared: bool
) -> tuple[list[str], np.ndarray]:
    """The classes in order, and each row's class or NO_LABEL. `is_declared` skips the tests for a measurement."""
    target = target.transform(_without_float_format)
    counts = target.counts()
    missing = _missing_labels(list(counts), name, spec.gap_labels)
    counts = {text: n for text, n in counts.items() if text not in missing}
    values = [_as_number(text) for text in counts]
    is_numeric = None not in values
    if not is_declared:
        _refuse_if_not_classes(
            name, np.array(list(counts.values())), np.array(values) if is_numeric else None
        )
    canonical = spelling.canonical_spellings(counts, spec.spellings, name)
    classes = sorted(
        set(canonical.values()),
        key=lambda text: (_as_number(text) if is_numeric else text.casefold(), text),
    )
    limits.require_at_most(len(classes), limits.CLASSES, f"target {name!r}: classes")
    if len(classes) < 2:
        found = f"only one class, {classes[0]!r}" if classes else "no labels"
        raise InputError(f"target {name!r} has {found}. A classifier needs two classes or more.")
    index = {text: i for i, text in enumerate(classes)}
    return classes, target.map(
        [index[canonical[text]] if text in canonical else NO_LABEL for text in target.values]
    )


def match_classes(
    target: Text, name: str, classes: Sequence[str], gap_labels: str | None
) -> tuple[list[str], np.ndarray]:
    """A trained model's classes followed by any labels that it never saw, and each row's index or NO_LABEL."""
    indices = {text: i for i, text in enumerate(classes)}
    match = spelling.Matcher(indices | other_spellings(indices))
    codes = {
        text: match(text if text in indices else _without_float_format(text))
        for text in target.values
    }
    unknown = [text for text, code in codes.items() if code is None]
    known = [text for text in classes if not spelling.is_missing(text)]
    unseen = sorted(set(unknown) - _missing_labels([*unknown, *known], name, gap_labels))
    if unseen and (len(unknown) == len(codes) or len(unseen) > limits.CLASSES):
        raise InputError(
            f"target {name!r} has labels that training never saw: {brief(unseen)}. The classes are {brief(classes)}."
        )
    codes |= {text: len(classes) + i for i, text in enumerate(unseen)}
    return [*classes, *unseen], target.map(
        [NO_LABEL if code is None else code for code in codes.values()]
    )


def _missing_labels(texts: list[str], name: str, gap_labels: str | None) -> set[str]:
    words = {text for text in texts if text and spelling.is_missing(text)}
    if gap_labels == "keep":
        return {""}
    if (
        words
        and gap_labels is None
        and any(_as_number(text) is None for text in set(texts) - words - {""})
    ):
        raise InputError(
            f"target {name!r}: {brief(map(repr, sorted(words)))} could be a class or a missing label. "
            "Set dataset.gap_labels to keep or skip."
        )
    return words | {""}


def _without_float_format(text: str) -> str:
    """NumPy and C write the label 1 as 1.000000000000000000e+00 or 1.000000."""
    if re.fullmatch(r"-?\d+\.(0{4,}|\d+[eE][-+]\d\d)", text):
        return repr(float(text) + 0.0).removesuffix(".0")
    return text


def _as_number(text: str) -> float | None:
    return (
        float(text.replace(",", "."))
        if re.fullmatch(r"[-+]?(\d+[.,]?\d*|\.\d+)([eE][-+]?\d+)?", text)
        else None
    )


def _refuse_if_not_classes(name: str, sizes: np.ndarray, values: np.ndarray | None) -> None:
    n_rows, n_classes = sizes.sum(), len(sizes)
    is_fractional = values is not None and (values % 1 != 0).any()
    is_mostly_distinct = n_classes > n_rows / 2 and n_classes > 5
    # Classes numbered 0 to 99 have similar sizes, whereas ages and counts have rare values at the ends.
    is_continuous = (
        values is not None
        and n_classes > MANY_CLASSES
        and (is_fractional or sizes.max() > 10 * sizes.min() or np.ptp(values) > 2 * n_classes)
    )
    if is_mostly_distinct or is_continuous:
        is_measured = values is not None and (n_classes < n_rows or is_fractional)
        kind = "a measurement" if is_measured else "an identifier or an amount"
        raise InputError(
            f"target {name!r} looks like {kind}, not a class: "
            f"it has {n_classes:,} different values in {n_rows:,} rows. mlpcls predicts classes, so bin the values "
            "into a few ranges first. If these are classes, list the target in dataset.categorical."
        )
