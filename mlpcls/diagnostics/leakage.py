"""The finding `leak`: columns that reveal the label, or test rows that training has seen."""

import collections
import dataclasses
import re
from typing import NamedTuple

import numpy as np

from mlpcls.config.schema import DataSpec
from mlpcls.data.categories import UNKNOWN
from mlpcls.data.column_names import names_id
from mlpcls.data.dataset import Data
from mlpcls.data.hashing import row_hashes
from mlpcls.data.reading.columns import Text
from mlpcls.data.splits import DEV, TEST, TRAIN, assign_folds, subsample
from mlpcls.diagnostics import baselines
from mlpcls.diagnostics.findings import Finding
from mlpcls.messages import brief, shell_word
from mlpcls.planning.encoded_dataset import EncodedDataset

# A column that reveals the label. Its impurity is how often rows that agree in it differ in class.
MAX_SAMPLED_ROWS = 5_000
MAX_RELATIVE_IMPURITY = 0.06  # as a fraction of an unrelated column's
MIN_EXPECTED_MISMATCHES = 10  # for an unrelated column. With fewer, a pure one may be luck.
MIN_ID_VALUES_PER_CLASS = 5  # an id has many more values than a renamed label has
MAX_PLANE_COLUMNS = 2

# Flags that reveal the label together. Each has a value that occurs in one class only.
MIN_FLAG_PURITY = 0.99
MAX_FLAGS_PER_ROW = 0.1  # with more, small flags would cover a class by chance
MAX_NAMED_FLAGS = 12
MIN_COVERED_FRACTION = 0.95  # of a class's rows, which have one of its flags

# The other columns do far worse if their errors exceed the sum of these three.
MAX_CHANCE_ERRORS = 4
MAX_ORDINARY_ERROR_RATE = 0.03
MAX_ERRORS_PER_IMPURITY = 3  # times the impurity of the best suspect

# A text that reveals the label.
MAX_SAMPLED_TEXTS = 1_000
MIN_MARKER_FRACTION = 0.95  # of a class's rows that have a word, and of its rows in that class
MIN_MARKER_ROWS = 10  # fewer share a word by chance
MIN_NAMED_FRACTION = 0.9  # of the texts that contain the name of their class
MIN_NAMED_ROWS = 20

# Scored rows that repeat training rows must reach all three of these.
MIN_DUPLICATES = 5
MIN_DUPLICATE_FRACTION = 0.2
MIN_DUPLICATES_OVER_CHANCE = 10  # as a ratio, since rows of a few coarse columns repeat anyway

KEPT_COLUMN_ADVICE = (
    "It was kept. If it won't be known when you predict, these scores are optimistic."
)
TEST_FILE_ADVICE = "Take them out of one file, or let mlpcls split the training file."
SPLIT_TRAINING_FILE = {"dataset.test_path": None, "dataset.split": [0.64, 0.16, 0.2]}


class Suspect(NamedTuple):
    """A value of the encoded rows that nearly determines the label by itself."""

    column: str  # that it comes from
    impurity: float
    is_label_copy: bool  # whether it is the label under other names
    is_id: bool  # whether it looks like an id, such as a customer's, whose rows share a class


def target_leakage(encoded: EncodedDataset, spec: DataSpec) -> Finding | None:
    """Report the numeric and categorical columns that reveal the label, alone or together."""
    rows = np.random.default_rng(0).permutation(encoded.rows["train"])[:MAX_SAMPLED_ROWS]
    return _single_columns(encoded, rows, spec) or _set_of_flags(encoded, rows, spec)


def _single_columns(encoded: EncodedDataset, rows: np.ndarray, spec: DataSpec) -> Finding | None:
    """Report the columns that each reveal the label in these rows.

    A column that nearly determines the label may only be a good feature. It counts as a leak if
    it is a copy of the label, or if all other columns together do far worse.
    """
    chance_impurity = _gini_impurity(encoded.labels[rows])
    suspects = _find_suspects(encoded, rows, chance_impurity)
    if not suspects:
        return None
    id_columns = [suspect.column for suspect in suspects if suspect.is_id]

    # In the plane, it is ordinary for the classes to lie side by side along one axis.
    is_plane = len(encoded.encoder.formats) <= MAX_PLANE_COLUMNS and not id_columns
    if is_plane or not _other_columns_do_far_worse(encoded, _impurity_by_column(suspects)):
        suspects = [suspect for suspect in suspects if suspect.is_label_copy]
    if not suspects:
        return None
    return _column_finding(_impurity_by_column(suspects), id_columns, chance_impurity, spec)


def _set_of_flags(encoded: EncodedDataset, rows: np.ndarray, spec: DataSpec) -> Finding | None:
    """Report columns of two values that reveal the label together, though none does alone.

    They may be the columns of the other classes, or causes of which any one sets the target.
    """
    flags = _find_flags(encoded, rows)
    labels = encoded.labels[rows]
    classes = np.unique(labels)
    covers = [_covering_flags(flags, labels == label) for label in classes]
    if sum(map(bool, covers)) < len(classes) - 1:  # one class may be the one that is left
        return None
    names = [name for name in flags if any(name in cover for cover in covers)]
    if len(names) < 2:
        return None

    # A column for each class is a copy of the label, however well the other columns do.
    n_set = sum((flags[name] for name in names), start=labels)  # counting the target
    is_column_per_class = np.all(n_set == 1)
    impurities = dict.fromkeys(names, 0.0)
    if not is_column_per_class and not _other_columns_do_far_worse(encoded, impurities):
        return None

    message = (
        f"The label can be read off {brief(map(repr, names), MAX_NAMED_FLAGS)} together. They were "
        "kept. If they won't be known when you predict, these scores are optimistic."
    )
    if is_column_per_class:
        target = shell_word(",".join([encoded.encoder.target, *names]))
        message += f" If each is a class, use --target {target}."
    return Finding("leak", message, {"dataset.drop": [*spec.drop, *names]})


def _find_flags(encoded: EncodedDataset, rows: np.ndarray) -> dict[str, np.ndarray]:
    """Map each column of two values to whether these rows have its higher value."""
    encoder = encoded.encoder
    flags = {}
    for feature in encoder.numbers + encoder.categories:
        values = encoded.inputs[rows, encoder.indices(feature.name)[0]]
        if len(np.unique(values)) == 2:
            flags[feature.name] = values == values.max()
    return flags


def _covering_flags(flags: dict[str, np.ndarray], is_in_class: np.ndarray) -> list[str]:
    """Name the flags with a value that only this class has, if they cover nearly all its rows."""
    names = []
    is_covered = np.zeros(len(is_in_class), bool)
    for name, is_higher in flags.items():
        for has_value in (is_higher, ~is_higher):
            if is_in_class[has_value].mean() >= MIN_FLAG_PURITY:
                names.append(name)
                is_covered |= has_value
    if len(names) > MAX_FLAGS_PER_ROW * is_in_class.sum():
        return []
    if is_covered[is_in_class].mean() < MIN_COVERED_FRACTION:
        return []
    return names


def label_in_text(data: Data, encoded: EncodedDataset, spec: DataSpec) -> Finding | None:
    """Report a text column that has the name of each row's class, or a word for each class."""
    train = encoded.rows["train"]
    rows = train[subsample(len(train), MAX_SAMPLED_TEXTS)]
    labels = data.labels[rows].tolist()
    for feature in encoded.encoder.texts:
        # A new run has freed its columns by now, and has only the cells as they were written.
        column = (data.columns | data.written)[feature.name]
        assert isinstance(column, Text)
        texts = [column.values[code].casefold() for code in column.codes[rows]]
        if _has_marker_words(texts, labels) or _has_class_names(texts, labels, data.classes):
            message = f"The text in {feature.name!r} spells out the label. {KEPT_COLUMN_ADVICE}"
            return Finding("leak", message, {"dataset.drop": [*spec.drop, feature.name]})
    return None


def shared_groups(data: Data, spec: DataSpec) -> Finding | None:
    """Report rows of a separate test file whose groups are in the training file too.

    A split of one file needs no such check, since it keeps groups whole.
    """
    if data.group_column is None or spec.test_path is None or data.groups is None:
        return None
    test_groups = data.groups[data.rows_of(TEST)]
    training_groups = data.groups[data.rows_of(TRAIN, DEV)]
    n_shared = np.isin(test_groups, training_groups).sum()
    if n_shared == 0:
        return None
    message = (
        f"{n_shared:,} of the {len(test_groups):,} test rows share their {data.group_column!r} "
        f"with training rows, so the test score is optimistic. {TEST_FILE_ADVICE}"
    )
    return Finding("leak", message, SPLIT_TRAINING_FILE)


def repeated_rows(encoded: EncodedDataset, spec: DataSpec) -> Finding | None:
    """Report test rows, or dev rows if there are none, that are copies of training rows."""
    # Otherwise the split has kept copies together, and any that are left repeat by nature.
    if spec.repeats != "apart" and spec.test_path is None:
        return None
    train, dev = encoded.member_rows(0)
    if len(encoded.rows["test"]) > 0:
        split = "test"
        scored = encoded.rows["test"]
        train = np.union1d(train, dev)
    else:
        split = "dev"
        scored = dev

    hashes = row_hashes(encoded.inputs)
    n_duplicates = np.isin(hashes[scored], hashes[train]).sum()
    # Shuffling each column by itself shows how many rows would match by chance.
    shuffled = np.random.default_rng(0).permuted(encoded.inputs[scored], axis=0)
    n_by_chance = np.isin(row_hashes(shuffled), hashes[train]).sum()
    min_duplicates = max(
        MIN_DUPLICATES,
        MIN_DUPLICATE_FRACTION * len(scored),
        MIN_DUPLICATES_OVER_CHANCE * n_by_chance,
    )
    if n_duplicates < min_duplicates:
        return None

    message = (
        f"{n_duplicates / len(scored):.0%} of the {split} rows repeat a training row, "
        "so their score is optimistic."
    )
    changes = {"dataset.repeats": "auto"} if spec.repeats == "apart" else {}
    if spec.test_path is None:
        return Finding("leak", message, changes)
    return Finding("leak", f"{message} {TEST_FILE_ADVICE}", changes | SPLIT_TRAINING_FILE)


def _gini_impurity(labels: np.ndarray) -> float:
    """Return the chance that two rows drawn at random differ in class."""
    class_fractions = np.bincount(labels) / len(labels)
    return float(1 - (class_fractions**2).sum())


def _find_suspects(
    encoded: EncodedDataset, rows: np.ndarray, chance_impurity: float
) -> list[Suspect]:
    """Find the numbers, codes and indicators that nearly determine the label in these rows."""
    encoder = encoded.encoder
    labels = encoded.labels[rows]
    groups = rows if encoded.groups is None else encoded.groups[rows]
    n_classes = len(encoded.classes)
    n_numbers = encoder.n_numbers
    indices_before_tokens = range(n_numbers + len(encoder.levels))

    suspects = []
    for index in np.setdiff1d(indices_before_tokens, encoder.vector_indices):
        values = encoded.inputs[rows, index]
        impurity, n_pairs = _neighbour_impurity(values, labels, groups)
        if impurity > MAX_RELATIVE_IMPURITY * chance_impurity:
            continue
        if chance_impurity * n_pairs < MIN_EXPECTED_MISMATCHES:
            continue

        name = encoder.sources[index]
        is_category = index >= n_numbers
        _, first_rows = np.unique(values, return_index=True)
        label_of_value = labels[first_rows]
        n_values = len(label_of_value)
        is_label_copy = n_values <= n_classes or (is_category and impurity == 0)
        is_id = False
        if n_values > MIN_ID_VALUES_PER_CLASS * n_classes:
            is_id = is_category or _is_numeric_id(name, label_of_value, chance_impurity)
        suspects.append(Suspect(name, impurity, is_label_copy, is_id))
    return suspects


def _neighbour_impurity(
    values: np.ndarray, labels: np.ndarray, groups: np.ndarray
) -> tuple[float, int]:
    """Sort the rows by their values, and measure how often neighbours differ in class.

    Returns that fraction, and the number of pairs. Neighbours of the same group are left out.
    """
    order = np.argsort(values, kind="stable")
    is_pair = np.diff(groups[order]) != 0
    is_mismatch = (np.diff(labels[order]) != 0)[is_pair]
    is_tie = (np.diff(values[order]) == 0)[is_pair]
    n_pairs = len(is_mismatch)

    # If over two thirds of the pairs are ties, the column is discrete, and only those count.
    if 3 * is_tie.sum() > 2 * n_pairs:
        return float(is_mismatch[is_tie].mean()), n_pairs

    # Even a column that separates the classes perfectly has a mismatch at each boundary.
    n_boundaries = len(np.unique(labels)) - 1
    n_mismatches = max(int(is_mismatch.sum()) - n_boundaries, 0)
    return n_mismatches / max(n_pairs, 1), n_pairs


def _is_numeric_id(name: str, label_of_value: np.ndarray, chance_impurity: float) -> bool:
    """Whether a numeric column is named like an id, or its order says nothing about the class.

    `label_of_value` has the class of each distinct value, from the lowest value up.
    """
    if names_id(name):
        return True
    n_class_changes = np.count_nonzero(np.diff(label_of_value))
    n_by_chance = chance_impurity * len(label_of_value)
    return bool(n_class_changes > n_by_chance / 2)


def _impurity_by_column(suspects: list[Suspect]) -> dict[str, float]:
    """Map each suspect's column to its impurity."""
    return {suspect.column: suspect.impurity for suspect in suspects}


def _other_columns_do_far_worse(encoded: EncodedDataset, impurities: dict[str, float]) -> bool:
    """Whether the baselines, without the columns in `impurities`, err far more than those do."""
    is_hidden = np.array([name in impurities for name in encoded.encoder.sources])
    if is_hidden.all():
        return False

    rows = np.union1d(encoded.rows["train"], encoded.rows["dev"])
    groups = None if encoded.groups is None else encoded.groups[rows]
    halves = assign_folds(encoded.labels[rows], n_folds=2, seed=0, groups=groups)
    train = rows[halves == 0]
    masked = dataclasses.replace(
        encoded,
        inputs=np.where(is_hidden, np.float32(UNKNOWN), encoded.inputs),
        rows={"train": train, "dev": rows[halves == 1]},
        fold_of_dev_row=None,
    )

    features = baselines.design_matrix(masked)
    dev, votes = baselines.nearest_neighbours(masked, features)
    class_weights = np.ones(len(encoded.classes))
    coefficients = baselines.fit_linear(features[train], encoded.labels[train], class_weights)
    logits = baselines.linear_logits(features[dev], coefficients)

    n_neighbour_errors = (votes.argmax(axis=1) != encoded.labels[dev]).sum()
    n_linear_errors = (logits.argmax(axis=1) != encoded.labels[dev]).sum()
    max_error_rate = MAX_ORDINARY_ERROR_RATE + MAX_ERRORS_PER_IMPURITY * min(impurities.values())
    max_errors = MAX_CHANCE_ERRORS + len(dev) * max_error_rate
    return bool(min(n_neighbour_errors, n_linear_errors) > max_errors)


def _column_finding(
    impurities: dict[str, float], id_columns: list[str], chance_impurity: float, spec: DataSpec
) -> Finding:
    """Word the finding about leaking columns. It advises to group by an id, and else to drop."""
    names = brief(repr(name) for name in impurities)
    purity = 1 - max(impurities.values())
    message = (
        f"The label can be read off {names} alone: training rows that agree there share their "
        f"class {purity:.1%} of the time, against {1 - chance_impurity:.1%} by chance. "
    )
    leaking_ids = [name for name in id_columns if name in impurities]
    if leaking_ids and spec.group is None:
        message += (
            f"If {leaking_ids[0]!r} is an id, these scores are optimistic for new ids: "
            "keep each in one split."
        )
        return Finding("leak", message, {"dataset.group": leaking_ids[0]})
    message += KEPT_COLUMN_ADVICE
    return Finding("leak", message, {"dataset.drop": [*spec.drop, *impurities]})


def _has_marker_words(texts: list[str], labels: list[int]) -> bool:
    """Whether the classes each have a word that is in nearly all their texts, and in few others."""
    class_sizes = collections.Counter(labels)
    n_texts_with_word: collections.Counter[str] = collections.Counter()
    n_in_class: collections.Counter[tuple[int, str]] = collections.Counter()
    for text, label in zip(texts, labels, strict=True):
        words = set(re.findall(r"\w+", text))
        n_texts_with_word.update(words)
        n_in_class.update((label, word) for word in words)

    marked_classes = set()
    for (label, word), n_texts in n_in_class.items():
        n_possible = max(class_sizes[label], n_texts_with_word[word], MIN_MARKER_ROWS)
        if n_texts >= MIN_MARKER_FRACTION * n_possible:
            marked_classes.add(label)
    # One class needs no word, since it is the one that is left.
    return len(marked_classes) >= max(len(class_sizes) - 1, 1)


def _has_class_names(texts: list[str], labels: list[int], classes: list[str]) -> bool:
    """Whether nearly all texts contain the name of their class, and not those of most others."""
    names = [name.casefold() for name in classes]
    max_names_per_text = max(1, len(names) / 2)
    n_named = 0
    for text, label in zip(texts, labels, strict=True):
        if names[label] in text and sum(name in text for name in names) <= max_names_per_text:
            n_named += 1
    return n_named >= max(MIN_NAMED_FRACTION * len(texts), MIN_NAMED_ROWS)
