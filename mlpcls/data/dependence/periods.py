"""Proposes periods of time: by a column of dates, or by the order of the file's rows."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from mlpcls.data import column_names
from mlpcls.data.dataset import Data
from mlpcls.data.grouping import equal_rows
from mlpcls.data.reading.columns import Column, Text
from mlpcls.data.splits import subsample
from mlpcls.data.timeline import Timeline, equal_periods

MIN_ROWS = 100
N_TESTED_PERIODS = 20
MIN_PERIODS = 8  # fewer can't fill a test split and five folds
MAX_UNDATED_FRACTION = 0.05  # of the rows, which count as the oldest

SAMPLE_ROWS = 5_000
MIN_ORDERED_PAIRS = 20  # fewer adjacent rows are in a column's order by chance

# The newest rows can test only if the classes are spread over time, unlike in a sorted file.
NEWEST_FRACTION = 0.2
MIN_CLASS_ROWS = 30  # a smaller class may be absent from those rows by chance
MAX_NEWEST_OF_CLASS = 0.7
N_PERIODS_PER_CLASS = 10


class PeriodCandidate(NamedTuple):
    """An order of the rows in time, cut into periods whose rows may depend on each other."""

    timeline: Timeline
    periods: np.ndarray  # each row's period
    order: np.ndarray  # the rows, from the oldest to the newest
    shuffled: np.ndarray | None = None  # the order of a control, in which time plays no part


def propose_dates(data: Data) -> Iterator[PeriodCandidate]:
    """Propose the periods of each column of dates, in whatever order the file has its rows."""
    if len(data.labels) < MIN_ROWS:
        return
    for name, fmt in data.formats.items():
        if fmt.kind != "date" or fmt.clock or column_names.names_birth(name):
            continue
        dates = np.asarray(data.columns[name])
        if np.isnan(dates).mean() > MAX_UNDATED_FRACTION:
            continue
        dates = np.nan_to_num(dates, nan=np.nanmin(dates))
        periods = equal_periods(dates, N_TESTED_PERIODS)
        if periods.max() + 1 >= MIN_PERIODS:
            order = np.argsort(dates, kind="stable")
            yield PeriodCandidate(Timeline.from_column(name, dates, fmt), periods, order)


def propose_runs(data: Data, features: Mapping[str, Column]) -> Iterator[PeriodCandidate]:
    """Propose runs of adjacent rows.

    Adjacent rows are also alike in a file that was merely sorted, as by class or by price. So the
    control shuffles the rows, but leaves them sorted in that way.
    """
    n_rows = len(data.labels)
    if n_rows < MIN_ROWS:
        return
    strata = equal_rows([data.labels, *_sort_keys(features, data.labels)])
    shuffled = np.empty(n_rows, np.int64)
    permutation = np.random.default_rng(0).permutation(n_rows)
    shuffled_by_stratum = permutation[np.argsort(strata[permutation], kind="stable")]
    shuffled[np.argsort(strata, kind="stable")] = shuffled_by_stratum

    timeline = Timeline(data.row_numbers.astype(float), "row")
    periods = equal_periods(timeline.times, N_TESTED_PERIODS)
    yield PeriodCandidate(timeline, periods, np.arange(n_rows), shuffled)


def newest_rows_can_test(times: np.ndarray, labels: np.ndarray) -> bool:
    """Whether the newest rows have most classes, and leave enough of each class to train on."""
    is_newest = times > np.quantile(times, 1 - NEWEST_FRACTION)
    class_sizes = np.bincount(labels)
    n_newest = np.bincount(labels, is_newest)
    is_judged = class_sizes >= MIN_CLASS_ROWS
    takes_a_class = (n_newest > MAX_NEWEST_OF_CLASS * class_sizes)[is_judged].any()
    has_most_classes = np.count_nonzero(n_newest) > np.count_nonzero(class_sizes) / 2
    return bool(has_most_classes and not takes_a_class)


def periods_within_classes(times: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Cut each class into periods of its own, and return a code for each row's."""
    periods = np.empty(len(labels), np.int64)
    for label in np.unique(labels):
        rows = np.flatnonzero(labels == label)
        own_periods = equal_periods(times[rows], N_PERIODS_PER_CLASS)
        periods[rows] = label * N_PERIODS_PER_CLASS + own_periods
    return periods


def _sort_keys(features: Mapping[str, Column], labels: np.ndarray) -> list[Column]:
    """Return the columns by which the file is sorted, up to the first one that names a time."""
    rows = subsample(len(labels), SAMPLE_ROWS)
    # A category's codes count up in the order of first appearance, and so must the labels.
    columns = {"": equal_rows([labels]), **features}
    steps = {}
    for name, column in columns.items():
        values = column.codes if isinstance(column, Text) else column
        if values.ndim == 1:
            steps[name] = np.diff(values[rows])

    keys = []
    is_tied = np.ones(len(rows) - 1, bool)  # whether adjacent rows are equal in the keys so far
    while is_tied.sum() >= MIN_ORDERED_PAIRS:
        ordered = [name for name in steps if _is_monotonic(steps[name][is_tied])]
        if not ordered or any(map(column_names.names_time, ordered)):
            break
        for name in ordered:
            is_tied &= steps.pop(name) == 0
            keys.append(columns[name])
    return keys


def _is_monotonic(steps: np.ndarray) -> bool:
    """Whether a column's steps from row to row all go up or all go down, but for ties."""
    return bool((steps > 0).any() != (steps < 0).any())
