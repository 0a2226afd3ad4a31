"""The search for dependent rows: it tests each candidate, and keeps those that would leak."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from mlpcls.config.schema import DataSpec
from mlpcls.data import identifiers
from mlpcls.data.dataset import Data
from mlpcls.data.dependence import periods
from mlpcls.data.dependence.candidate import Candidate
from mlpcls.data.dependence.copies import propose_copies
from mlpcls.data.dependence.entities import propose_ids, propose_stems
from mlpcls.data.dependence.neighbours import NeighbourTest
from mlpcls.data.dependence.points import SAMPLE_ROWS, Points, as_points
from mlpcls.data.grouping import equal_rows, merge_groups
from mlpcls.data.reading import spelling
from mlpcls.data.reading.columns import Column, Text
from mlpcls.data.splits import first_times, subsample
from mlpcls.data.text import looks_like_text
from mlpcls.data.timeline import Timeline
from mlpcls.messages import count

# The least accuracy that must leak. A split by time changes more than groups do, so it needs more.
MIN_GROUP_LEAK = 0.01
MIN_TIME_LEAK = 0.04

# Groups must leave a split possible, with every class on both sides of it.
MAX_GROUP_FRACTION = 0.25  # of all rows, in the largest group
MIN_GROUPS_PER_CLASS = 4  # in the median class


@dataclass(frozen=True)
class Dependence:
    """What the split has to respect."""

    groups: np.ndarray | None = None  # each row's group, including those that the user named
    id_column: str | None = None  # a column that only names the groups
    timeline: Timeline | None = None  # set if the newest rows should test
    description: str = ""  # of what was found, if anything was

    def describe(self) -> str:
        """Say what was found and how to turn it off, in a sentence without its full stop."""
        if not self.description:
            return ""
        return f"{self.description}; dataset.repeats=apart turns this off"


def find_dependence(data: Data, spec: DataSpec) -> Dependence | None:
    """Find the dependent rows that `dataset.repeats` asks for. Returns None if there are none."""
    if spec.repeats == "apart":
        return None
    features = {name: each for name, each in data.columns.items() if _is_feature(name, data)}
    if not features:
        return None
    known = np.arange(len(data.labels))
    if data.groups is not None:
        _, known = np.unique(data.groups, return_inverse=True)
    if spec.repeats == "together":
        return _equal_rows_together(features, known)

    points = as_points(features)
    test = NeighbourTest(points.values, data.labels, known)
    # Whoever names an order tests on the future, in which the same entities do recur.
    if spec.order is not None:
        copies = propose_copies(features, points, data.labels, allow_entities=False)
        return _find_groups(copies, test)

    found = _find_groups(_propose_groups(data, features, points), test)
    timeline = _find_timeline(periods.propose_dates(data), test)
    if timeline is None:
        timeline = _find_timeline(periods.propose_runs(data, features), test)
    if timeline is None:
        return found
    return _with_timeline(found or Dependence(data.groups), timeline, data.labels)


def _propose_groups(
    data: Data, features: Mapping[str, Column], points: Points
) -> Iterator[Candidate]:
    """Propose entities before copies, since an id gives whole groups and a clearer message."""
    columns = dict(data.columns)
    for name, reason in data.set_aside.items():
        if reason == identifiers.IDENTIFIER:  # a data frame's saved index
            columns[name] = data.written[name]
    yield from propose_ids(columns, data.labels)
    row_names = {name: column for name, column in columns.items() if name not in features}
    yield from propose_stems(row_names, data.labels)
    yield from propose_copies(features, points, data.labels, allow_entities=True)


def _find_groups(candidates: Iterable[Candidate], test: NeighbourTest) -> Dependence | None:
    """Merge the candidates that leak. Each is judged by what it adds to those before it."""
    accepted = []
    for candidate in candidates:
        order = np.argsort(candidate.groups, kind="stable")
        leak = test.leak(candidate.groups, order)
        if leak.accuracy < MIN_GROUP_LEAK or not (leak.is_significant or candidate.is_certain):
            continue
        merged = merge_groups(test.known, candidate.groups)
        if _can_be_split(merged, test.known, test.labels):
            test.hide(merged)
            accepted.append(candidate)
    if not accepted:
        return None
    id_column = next((each.id_column for each in accepted if each.id_column), None)
    description = _describe_groups(test.known, " or ".join(each.description for each in accepted))
    return Dependence(test.known, id_column, description=description)


def _find_timeline(
    candidates: Iterable[periods.PeriodCandidate], test: NeighbourTest
) -> Timeline | None:
    """Return the timeline whose periods leak the most, if that is enough to matter."""
    best = None
    largest_leak = MIN_TIME_LEAK
    for candidate in candidates:
        leak = test.leak(candidate.periods, candidate.order, candidate.shuffled)
        if leak.is_significant and leak.accuracy > largest_leak:
            best = candidate.timeline
            largest_leak = leak.accuracy
    return best


def _with_timeline(found: Dependence, timeline: Timeline, labels: np.ndarray) -> Dependence:
    """Add a split by time or, where the classes follow one another, keep periods whole instead."""
    if timeline.column is None:
        cause = "adjacent rows are alike"
        order = "the file's order"
    else:
        cause = f"rows that are close in {timeline.column!r} are alike"
        order = "time"

    times = timeline.times
    if found.groups is not None:
        times = first_times(found.groups, times)
    if periods.newest_rows_can_test(times, labels):
        description = f"{cause}, so the split and the folds follow {order}"
        if found.description:
            description += f", and {found.description}"
        return replace(found, timeline=timeline, description=description)

    if found.groups is not None:  # merged with periods, the groups could join up into one
        return found
    groups = periods.periods_within_classes(times, labels)
    description = f"{cause}, so each class is cut into periods that each stay in one split"
    return Dependence(groups, description=description)


def _equal_rows_together(features: Mapping[str, Column], known: np.ndarray) -> Dependence:
    """Group all rows that are equal but for their spelling, with no test."""
    columns = []
    for column in features.values():
        if isinstance(column, Text):
            column = column.transform(spelling.fold)
        columns.append(column)
    groups = merge_groups(known, equal_rows(columns))
    return Dependence(groups, description=_describe_groups(groups, "are equal"))


def _is_feature(name: str, data: Data) -> bool:
    """Whether the model will see a column, judged by a sample. It won't see an identifier."""
    if name in data.declared:
        return True
    rows = subsample(len(data.labels), SAMPLE_ROWS)
    sample = data.columns[name][rows]
    if isinstance(sample, Text):
        counts = sample.counts()
        return looks_like_text(name, counts) or not identifiers.why_not_a_category(name, counts)
    if sample.ndim == 2:
        return True
    return not identifiers.is_numeric_identifier(name, sample, data.row_numbers[rows], data.layout)


def _can_be_split(groups: np.ndarray, known: np.ndarray, labels: np.ndarray) -> bool:
    """Whether no group has become too large, and the groups are not just the classes."""
    max_size = max(MAX_GROUP_FRACTION * len(groups), np.bincount(known).max())
    if np.bincount(groups).max() > max_size:
        return False
    n_classes = labels.max() + 1
    labels_by_group = np.unique(groups * n_classes + labels) % n_classes
    return bool(np.median(np.bincount(labels_by_group)) >= MIN_GROUPS_PER_CLASS)


def _describe_groups(groups: np.ndarray, description: str) -> str:
    """Say which rows stay together, and how many they are."""
    sizes = np.bincount(groups)
    shared = sizes[sizes > 1]
    amount = f"{count(shared.sum(), 'row')} in {count(len(shared), 'group')}"
    return f"rows that {description} stay in one split ({amount})"
