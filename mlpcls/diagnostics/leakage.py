"""The finding `leak`: a column that reveals the label (target leakage), or test rows that training has seen."""

import dataclasses
from typing import Any

import numpy as np

from mlpcls.config.schema import DataSpec
from mlpcls.data.categories import UNKNOWN
from mlpcls.data.dataset import Data
from mlpcls.data.splits import DEV, TEST, TRAIN
from mlpcls.diagnostics import baselines
from mlpcls.diagnostics.findings import Finding
from mlpcls.errors import brief
from mlpcls.training.encoded_dataset import EncodedDataset

MAX_IMPURITY = 0.06  # of a suspect column, relative to that of an unrelated one
MAX_DUPLICATES = 0.2  # as a fraction of the test rows
SPLIT_TRAINING_FILE = {"dataset.test_path": None, "dataset.split": [0.64, 0.16, 0.2]}


def target_leakage(encoded: EncodedDataset, already_dropped: tuple[str, ...]) -> Finding | None:
    """A column that nearly determines the label leaks if it is a copy of it, or if the others do far worse."""
    rows = np.random.default_rng(0).permutation(encoded.rows["train"])[:5_000]
    labels = encoded.labels[rows]
    n_classes = len(encoded.classes)
    chance = 1 - ((np.bincount(labels) / len(labels)) ** 2).sum()
    if chance * len(rows) < 10:
        return None
    encoder = encoded.encoder
    suspects = {}
    label_copies = {}
    for j, name in enumerate(encoder.sources[: encoder.n_numbers + len(encoder.levels)]):  # not the tokens
        impurity, n_values = _impurity(encoded.inputs[rows, j], labels, n_classes)
        if impurity <= MAX_IMPURITY * chance:
            suspects[name] = impurity
            if n_values <= n_classes or (impurity == 0 and j >= encoder.n_numbers):
                label_copies[name] = impurity
    leaks = suspects if suspects and _others_do_worse(encoded, suspects) else label_copies
    if not leaks:
        return None
    return Finding(
        "leak",
        f"The label can be read off {brief(map(repr, leaks))} alone: training rows that agree there share their class "
        f"{1 - max(leaks.values()):.1%} of the time, against {1 - chance:.1%} by chance. It was kept. If it won't be "
        "known when you predict, these scores are optimistic.",
        {"dataset.drop": [*already_dropped, *leaks]},
    )


def shared_groups(data: Data, spec: DataSpec) -> Finding | None:
    """A split keeps groups whole, but a second file is as the user made it."""
    if spec.group is None or spec.test_path is None or data.groups is None:
        return None
    tested = data.groups[data.rows_of(TEST)]
    shared = tested[np.isin(tested, data.groups[data.rows_of(TRAIN, DEV)])]
    if not len(shared):
        return None
    return Finding(
        "leak",
        f"{len(shared):,} of the {len(tested):,} test rows share their {spec.group!r} with training rows, so the test "
        "score is optimistic for new groups. Take them out of one file, or let mlpcls split the training file.",
        SPLIT_TRAINING_FILE,
    )


def repeated_rows(encoded: EncodedDataset, spec: DataSpec) -> Finding | None:
    """Without test rows the dev score is all there is, so then the dev rows are looked at."""
    name = "test" if len(encoded.rows["test"]) else "dev"
    train, scored = encoded.member_rows(0)
    if name == "test":
        train = np.union1d(train, scored)
        scored = encoded.rows["test"]
    n_duplicates, n_by_chance = _count_duplicates(encoded.inputs, train, scored)
    if n_duplicates < max(5, MAX_DUPLICATES * len(scored), 10 * n_by_chance):
        return None
    message = (
        f"{n_duplicates / len(scored):.0%} of the {name} rows repeat a training row in every feature, "
        f"so the {name} score is optimistic."
    )
    changes: dict[str, Any] = {} if spec.repeats == "together" else {"dataset.repeats": "together"}
    if spec.test_path is not None:
        message += " Take them out of the test file, or let mlpcls split the training file."
        changes |= SPLIT_TRAINING_FILE
    return Finding("leak", message, changes)


def _count_duplicates(inputs: np.ndarray, train: np.ndarray, scored: np.ndarray) -> tuple[int, int]:
    """Scored rows that equal a training row: as they are, and with each column shuffled, which is chance."""
    rng = np.random.default_rng(0)
    hashes = np.zeros(len(inputs), np.uint64)
    shuffled = np.zeros(len(scored), np.uint64)
    for column in inputs.view(np.uint32).T:
        part = column * np.uint64(rng.integers(2**63) | 1)
        hashes += part
        shuffled += rng.permutation(part[scored])
    return int(np.isin(hashes[scored], hashes[train]).sum()), int(np.isin(shuffled, hashes[train]).sum())


def _impurity(values: np.ndarray, labels: np.ndarray, n_classes: int) -> tuple[float, int]:
    """How often rows that are neighbours in this column differ in class, and how many values the column has."""
    order = np.argsort(values, kind="stable")
    differ = np.diff(labels[order]) != 0
    tied = np.diff(values[order]) == 0
    n_values = int((~tied).sum()) + 1
    if n_values * 3 <= len(values):
        return float(differ[tied].mean()), n_values
    return max(int(differ.sum()) - (n_classes - 1), 0) / len(differ), n_values


def _others_do_worse(encoded: EncodedDataset, suspects: dict[str, float]) -> bool:
    hidden = np.array([name in suspects for name in encoded.encoder.sources])
    if hidden.all():
        return False
    rows = np.union1d(encoded.rows["train"], encoded.rows["dev"])
    train, dev = np.array_split(np.random.default_rng(0).permutation(rows), 2)
    inputs = np.where(hidden, np.float32(UNKNOWN), encoded.inputs)
    masked = dataclasses.replace(encoded, inputs=inputs, rows={"train": train, "dev": dev}, fold_of_dev_row=None)
    features = baselines.design_matrix(masked)
    dev, votes = baselines.nearest_neighbours(masked, features)
    linear = baselines.fit_linear(features[train], encoded.labels[train], np.ones(len(encoded.classes)))
    linear_predictions = (features[dev] @ linear[:-1] + linear[-1]).argmax(axis=1)
    labels = encoded.labels[dev]
    n_wrong = min((votes.argmax(axis=1) != labels).sum(), (linear_predictions != labels).sum())
    return bool(n_wrong > 4 + len(labels) * (0.03 + 3 * min(suspects.values())))
