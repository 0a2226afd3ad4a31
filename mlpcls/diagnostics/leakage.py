"""The finding `leak`: a column that gives the label away, or test rows that training has already seen."""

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

NEARLY_PURE = 0.06  # of the disagreement that an unrelated column would show
MOST_REPEATS = 0.2
OWN_SPLIT = {"dataset.test_path": None, "dataset.split": [0.64, 0.16, 0.2]}


def telltale_columns(encoded: EncodedDataset, already_dropped: tuple[str, ...]) -> Finding | None:
    """A column is suspect if it nearly settles the label. It is a leak if it only renames the classes, or if the
    other columns together fall far short of it: where they don't, the task is merely easy."""
    rows = np.random.default_rng(0).permutation(encoded.rows["train"])[:5_000]
    labels = encoded.labels[rows]
    n_classes = len(encoded.classes)
    chance = 1 - ((np.bincount(labels) / len(labels)) ** 2).sum()
    if chance * len(rows) < 10:
        return None
    encoder = encoded.encoder
    suspects = {}
    renamers = {}
    for j, name in enumerate(encoder.sources[: encoder.n_numbers + len(encoder.levels)]):  # not the tokens
        disagreement, n_values = _disagreement(encoded.inputs[rows, j], labels, n_classes)
        if disagreement <= NEARLY_PURE * chance:
            suspects[name] = disagreement
            if n_values <= n_classes or (disagreement == 0 and j >= encoder.n_numbers):
                renamers[name] = disagreement
    guilty = suspects if suspects and _others_fall_short(encoded, suspects) else renamers
    if not guilty:
        return None
    return Finding(
        "leak",
        f"The label can be read off {brief(map(repr, guilty))} alone: training rows that agree there share their class "
        f"{1 - max(guilty.values()):.1%} of the time, against {1 - chance:.1%} by chance. It was kept. If it won't be "
        "known when you predict, these scores are too good.",
        {"dataset.drop": [*already_dropped, *guilty]},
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
        f"score doesn't tell how the model does on new groups. Take those groups "
        "out of one file, or let mlpcls split the training file by group.",
        OWN_SPLIT,
    )


def repeated_rows(encoded: EncodedDataset, spec: DataSpec) -> Finding | None:
    """Without test rows the dev score is all there is, so then the dev rows are looked at."""
    name = "test" if len(encoded.rows["test"]) else "dev"
    learnt, scored = encoded.member_rows(0)
    if name == "test":
        learnt = np.union1d(learnt, scored)
        scored = encoded.rows["test"]
    n_repeats, n_by_chance = _count_repeats(encoded.inputs, learnt, scored)
    if n_repeats < max(5, MOST_REPEATS * len(scored), 10 * n_by_chance):
        return None
    told = (
        f"{n_repeats / len(scored):.0%} of the {name} rows repeat a training row in every feature, so the {name} score "
        "partly measures memory."
    )
    changes: dict[str, Any] = {} if spec.repeats == "together" else {"dataset.repeats": "together"}
    if spec.test_path is not None:
        told += " Take them out of the test file, or let mlpcls split the training file."
        changes |= OWN_SPLIT
    return Finding("leak", told, changes)


def _count_repeats(inputs: np.ndarray, learnt: np.ndarray, scored: np.ndarray) -> tuple[int, int]:
    """How many scored rows repeat a learnt one, and how many rows do that are made up from their columns' values.

    Where columns have few values, even made-up rows repeat, and repeats mean nothing.
    """
    rng = np.random.default_rng(0)
    hashes = np.zeros(len(inputs), np.uint64)
    made_up = np.zeros(len(scored), np.uint64)
    for column in inputs.view(np.uint32).T:
        part = column * np.uint64(rng.integers(2**63) | 1)
        hashes += part
        made_up += rng.permutation(part[scored])
    return int(np.isin(hashes[scored], hashes[learnt]).sum()), int(np.isin(made_up, hashes[learnt]).sum())


def _disagreement(values: np.ndarray, labels: np.ndarray, n_classes: int) -> tuple[float, int]:
    """How often rows that are neighbours in this column differ in class, and how many values the column has."""
    order = np.argsort(values, kind="stable")
    differ = np.diff(labels[order]) != 0
    tied = np.diff(values[order]) == 0
    n_values = int((~tied).sum()) + 1
    if n_values * 3 <= len(values):
        return float(differ[tied].mean()), n_values
    return max(int(differ.sum()) - (n_classes - 1), 0) / len(differ), n_values


def _others_fall_short(encoded: EncodedDataset, suspects: dict[str, float]) -> bool:
    hidden = np.array([name in suspects for name in encoded.encoder.sources])
    if hidden.all():
        return False
    rows = np.union1d(encoded.rows["train"], encoded.rows["dev"])
    train, dev = np.array_split(np.random.default_rng(0).permutation(rows), 2)
    inputs = np.where(hidden, np.float32(UNKNOWN), encoded.inputs)
    blind = dataclasses.replace(encoded, inputs=inputs, rows={"train": train, "dev": dev}, fold_of_dev_row=None)
    features = baselines.design_matrix(blind)
    dev, votes = baselines.nearest_neighbours(blind, features)
    linear = baselines.fit_linear(features[train], encoded.labels[train], np.ones(len(encoded.classes)))
    by_line = (features[dev] @ linear[:-1] + linear[-1]).argmax(axis=1)
    labels = encoded.labels[dev]
    n_wrong = min((votes.argmax(axis=1) != labels).sum(), (by_line != labels).sum())
    return bool(n_wrong > 4 + len(labels) * (0.03 + 3 * min(suspects.values())))
