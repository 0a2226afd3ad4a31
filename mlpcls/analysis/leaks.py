"""The finding `leak`: a column that gives the label away, or test rows that repeat training rows."""

import dataclasses

import numpy as np

from mlpcls.analysis import baselines
from mlpcls.analysis.findings import Finding
from mlpcls.data.categories import UNKNOWN
from mlpcls.errors import brief
from mlpcls.training.problem import Problem

NEARLY_PURE = 0.06  # of the disagreement that an unrelated column would show
MOST_REPEATS = 0.2


def telltale_columns(problem: Problem, already_dropped: tuple[str, ...]) -> Finding | None:
    """A column is suspect if it nearly settles the label. It is a leak if it only renames the classes, or if the
    other columns together fall far short of it: where they don't, the task is merely easy."""
    rows = np.random.default_rng(0).permutation(problem.rows["train"])[:5_000]
    labels, n_classes = problem.labels[rows], len(problem.classes)
    chance = 1 - ((np.bincount(labels) / len(labels)) ** 2).sum()
    if chance * len(rows) < 10:
        return None
    encoder = problem.encoder
    suspects, renamers = {}, {}
    for j, name in enumerate(encoder.sources[: encoder.n_numbers + len(encoder.levels)]):  # not the tokens
        disagreement, n_values = _disagreement(problem.inputs[rows, j], labels, n_classes)
        if disagreement <= NEARLY_PURE * chance:
            suspects[name] = disagreement
            if n_values <= n_classes or (disagreement == 0 and j >= encoder.n_numbers):
                renamers[name] = disagreement
    guilty = suspects if suspects and _others_fall_short(problem, suspects) else renamers
    if not guilty:
        return None
    return Finding(
        "leak",
        f"The label can be read off {brief(map(repr, guilty))} alone: training rows that agree there share their class "
        f"{1 - max(guilty.values()):.1%} of the time, against {1 - chance:.1%} by chance. It was kept. If it won't be "
        "known when you predict, these scores are too good.",
        {"dataset.drop": [*already_dropped, *guilty]},
    )


def repeated_rows(problem: Problem) -> Finding | None:
    train, test = np.union1d(problem.rows["train"], problem.rows["dev"]), problem.rows["test"]
    rng, bits = np.random.default_rng(0), problem.inputs.view(np.uint32)
    hashes, scrambled = np.zeros(len(bits), np.uint64), np.zeros(len(test), np.uint64)
    for column in bits.T:
        part = column * np.uint64(rng.integers(2**63) | 1)
        hashes += part
        scrambled += rng.permutation(part[test])
    # Where columns have few values, even rows made up from them repeat training rows, and repeats mean nothing.
    n_repeats, n_by_chance = (int(np.isin(each, hashes[train]).sum()) for each in (hashes[test], scrambled))
    if n_repeats < max(5, MOST_REPEATS * len(test), 10 * n_by_chance):
        return None
    return Finding(
        "leak",
        f"{n_repeats:,} of the {len(test):,} test rows repeat a training row in every feature, so the test score "
        "partly measures memory. Remove the repeats, or keep them together with dataset.group.",
        {},
    )


def _disagreement(values: np.ndarray, labels: np.ndarray, n_classes: int) -> tuple[float, int]:
    """How often rows that are neighbours in this column differ in class, and how many values the column has."""
    order = np.argsort(values, kind="stable")
    differ, tied = np.diff(labels[order]) != 0, np.diff(values[order]) == 0
    n_values = int((~tied).sum()) + 1
    if n_values * 3 <= len(values):
        return float(differ[tied].mean()), n_values
    return max(int(differ.sum()) - (n_classes - 1), 0) / len(differ), n_values


def _others_fall_short(problem: Problem, suspects: dict[str, float]) -> bool:
    hidden = np.array([name in suspects for name in problem.encoder.sources])
    if hidden.all():
        return False
    rows = np.union1d(problem.rows["train"], problem.rows["dev"])
    train, dev = np.array_split(np.random.default_rng(0).permutation(rows), 2)
    inputs = np.where(hidden, np.float32(UNKNOWN), problem.inputs)
    blind = dataclasses.replace(problem, inputs=inputs, rows={"train": train, "dev": dev}, fold_of_dev_row=None)
    features = baselines.design_matrix(blind)
    dev, by_neighbours = baselines.nearest_neighbours(blind, features)
    linear = baselines.fit_linear(features[train], problem.labels[train], np.ones(len(problem.classes)))
    by_line, labels = (features[dev] @ linear[:-1] + linear[-1]).argmax(axis=1), problem.labels[dev]
    n_wrong = min((by_neighbours != labels).sum(), (by_line != labels).sum())
    return bool(n_wrong > 4 + len(labels) * (0.03 + 3 * min(suspects.values())))
