"""The finding `leak`: a column that reveals the label (target leakage), or test rows that training has seen."""

import collections
import dataclasses
import re

import numpy as np

from mlpcls.config.schema import DataSpec
from mlpcls.data.categories import UNKNOWN
from mlpcls.data.dataset import Data
from mlpcls.data.identifiers import IDENTIFIER_NAME, PERSON_NAME
from mlpcls.data.reading.columns import Text
from mlpcls.data.splits import DEV, TEST, TRAIN, assign_folds, row_hashes, subsample
from mlpcls.diagnostics import baselines
from mlpcls.diagnostics.findings import Finding
from mlpcls.messages import brief
from mlpcls.planning.encoded_dataset import EncodedDataset

MAX_IMPURITY = 0.06  # of a suspect column, relative to that of an unrelated one
MAX_DUPLICATES = 0.2  # as a fraction of the test rows
IF_UNKNOWN = "It was kept. If it won't be known when you predict, these scores are optimistic."
IF_TEST_FILE = "Take them out of one file, or let mlpcls split the training file."
SPLIT_TRAINING_FILE = {"dataset.test_path": None, "dataset.split": [0.64, 0.16, 0.2]}


def target_leakage(encoded: EncodedDataset, spec: DataSpec) -> Finding | None:
    """A column that nearly determines the label leaks if it is a copy of it, or if the others do far worse."""
    rows = np.random.default_rng(0).permutation(encoded.rows["train"])[:5_000]
    labels = encoded.labels[rows]
    groups = rows if encoded.groups is None else encoded.groups[rows]
    n_classes = len(encoded.classes)
    chance = 1 - ((np.bincount(labels) / len(labels)) ** 2).sum()
    encoder = encoded.encoder
    suspects, label_copies, ids = {}, {}, []
    for j in np.setdiff1d(
        range(encoder.n_numbers + len(encoder.levels)), encoder.vector_indices
    ):  # and no tokens
        name, values = encoder.sources[j], encoded.inputs[rows, j]
        impurity, n_pairs = _impurity(values, labels, groups)
        if impurity > MAX_IMPURITY * chance or chance * n_pairs < 10:
            continue
        suspects[name] = impurity
        first = np.unique(values, return_index=True)[1]
        is_category = j >= encoder.n_numbers
        if len(first) <= n_classes or (impurity == 0 and is_category):
            label_copies[name] = impurity
        is_unordered = (
            is_category or np.count_nonzero(np.diff(labels[first])) > chance * len(first) / 2
        )
        if len(first) > 5 * n_classes and (
            is_unordered or PERSON_NAME.search(name) or IDENTIFIER_NAME.search(name)
        ):
            ids.append(name)
    # In the plane, it is ordinary for the classes to lie side by side along one axis.
    may_be_easy = (
        not suspects
        or (len(encoder.formats) <= 2 and not ids)
        or not _others_do_worse(encoded, suspects)
    )
    if not (leaks := label_copies if may_be_easy else suspects):
        return None
    message = (
        f"The label can be read off {brief(map(repr, leaks))} alone: training rows that agree there share their class "
        f"{1 - max(leaks.values()):.1%} of the time, against {1 - chance:.1%} by chance. "
    )
    if spec.group is None and (id_column := next((name for name in ids if name in leaks), None)):
        message += f"If {id_column!r} is an id, these scores are optimistic for new ids: keep each in one split."
        return Finding("leak", message, {"dataset.group": id_column})
    return Finding("leak", message + IF_UNKNOWN, {"dataset.drop": [*spec.drop, *leaks]})


def label_in_text(data: Data, encoded: EncodedDataset, spec: DataSpec) -> Finding | None:
    """A text column leaks if its class's name, or else one word for each class, is in nearly all and only its rows."""
    rows = encoded.rows["train"][subsample(len(encoded.rows["train"]), 1_000)]
    labels = data.labels[rows].tolist()
    sizes = collections.Counter(labels)
    for feature in encoded.encoder.texts:
        column = (data.columns | data.written)[
            feature.name
        ]  # a new run has let go of its columns by now
        assert isinstance(column, Text)
        texts = [column.values[code].casefold() for code in column.codes[rows]]
        words = [set(re.findall(r"\w+", text)) for text in texts]
        n_rows = collections.Counter(word for own in words for word in own)
        n_own_rows = collections.Counter(
            (c, word) for c, own in zip(labels, words, strict=True) for word in own
        )
        marked = {
            c for (c, word), n in n_own_rows.items() if n >= 0.95 * max(sizes[c], n_rows[word], 10)
        }
        names = [name.casefold() for name in data.classes]
        is_named = np.array([[name in text for name in names] for text in texts])
        n_named = (
            is_named[np.arange(len(rows)), labels]
            & (is_named.sum(axis=1) <= max(1, len(names) / 2))
        ).sum()
        if len(marked) >= max(len(sizes) - 1, 1) or n_named >= max(0.9 * len(rows), 20):
            message = f"The text in {feature.name!r} spells out the label. {IF_UNKNOWN}"
            return Finding("leak", message, {"dataset.drop": [*spec.drop, feature.name]})
    return None


def shared_groups(data: Data, spec: DataSpec) -> Finding | None:
    """A split keeps groups whole, but a second file is as the user made it."""
    if data.group_column is None or spec.test_path is None or data.groups is None:
        return None
    tested = data.groups[data.rows_of(TEST)]
    shared = tested[np.isin(tested, data.groups[data.rows_of(TRAIN, DEV)])]
    if not len(shared):
        return None
    message = f"{len(shared):,} of the {len(tested):,} test rows share their {data.group_column!r} with training rows"
    return Finding(
        "leak", f"{message}, so the test score is optimistic. {IF_TEST_FILE}", SPLIT_TRAINING_FILE
    )


def repeated_rows(encoded: EncodedDataset, spec: DataSpec) -> Finding | None:
    """Without test rows the dev score is all there is, so then the dev rows are looked at."""
    if spec.repeats != "apart" and spec.test_path is None:  # any that are left repeat by nature
        return None
    name = "test" if len(encoded.rows["test"]) else "dev"
    train, scored = encoded.member_rows(0)
    if name == "test":
        train = np.union1d(train, scored)
        scored = encoded.rows["test"]
    hashes = row_hashes(encoded.inputs)
    n_duplicates = np.isin(hashes[scored], hashes[train]).sum()
    shuffled = np.random.default_rng(0).permuted(
        encoded.inputs[scored], axis=0
    )  # each column by itself
    n_by_chance = np.isin(row_hashes(shuffled), hashes[train]).sum()
    if n_duplicates < max(5, MAX_DUPLICATES * len(scored), 10 * n_by_chance):
        return None
    message = f"{n_duplicates / len(scored):.0%} of the {name} rows repeat a training row, so their score is optimistic."
    changes = {"dataset.repeats": "auto"} if spec.repeats == "apart" else {}
    if spec.test_path is None:
        return Finding("leak", message, changes)
    return Finding("leak", f"{message} {IF_TEST_FILE}", changes | SPLIT_TRAINING_FILE)


def _impurity(values: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> tuple[float, int]:
    """How often rows of different groups that are neighbours in this column differ in class, and in how many pairs."""
    order = np.argsort(values, kind="stable")
    is_pair = np.diff(groups[order]) != 0
    differ = (np.diff(labels[order]) != 0)[is_pair]
    tied = (np.diff(values[order]) == 0)[is_pair]
    if tied.sum() * 3 > 2 * len(tied):
        return float(differ[tied].mean()), len(differ)
    n_boundaries = len(np.unique(labels)) - 1
    return max(int(differ.sum()) - n_boundaries, 0) / max(len(differ), 1), len(differ)


def _others_do_worse(encoded: EncodedDataset, suspects: dict[str, float]) -> bool:
    hidden = np.array([name in suspects for name in encoded.encoder.sources])
    if hidden.all():
        return False
    rows = np.union1d(encoded.rows["train"], encoded.rows["dev"])
    halves = assign_folds(
        encoded.labels[rows], 2, 0, None if encoded.groups is None else encoded.groups[rows]
    )
    train, dev = rows[halves == 0], rows[halves == 1]
    inputs = np.where(hidden, np.float32(UNKNOWN), encoded.inputs)
    masked = dataclasses.replace(
        encoded, inputs=inputs, rows={"train": train, "dev": dev}, fold_of_dev_row=None
    )
    features = baselines.design_matrix(masked)
    dev, votes = baselines.nearest_neighbours(masked, features)
    linear = baselines.fit_linear(
        features[train], encoded.labels[train], np.ones(len(encoded.classes))
    )
    linear_predictions = (features[dev] @ linear[:-1] + linear[-1]).argmax(axis=1)
    labels = encoded.labels[dev]
    n_wrong = min((votes.argmax(axis=1) != labels).sum(), (linear_predictions != labels).sum())
    return bool(n_wrong > 4 + len(labels) * (0.03 + 3 * min(suspects.values())))
