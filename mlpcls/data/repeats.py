"""Finds rows that are not independent: copies, near copies, and the rows of one entity, such as a patient.

Each search proposes groups of rows, and tests that chance doesn't explain them. docs/tables.md has the rules.
"""

import itertools
import zlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple, TypeGuard

import numpy as np
import polars as pl

from mlpcls.config.schema import DataSpec
from mlpcls.data import identifiers
from mlpcls.data.dataset import Data
from mlpcls.data.grouping import connected_components, group_codes, merge_groups
from mlpcls.data.reading import spelling
from mlpcls.data.reading.columns import Column, Text
from mlpcls.data.splits import split_rows, subsample
from mlpcls.data.text import looks_like_text
from mlpcls.messages import brief

MAX_COLUMNS = 32  # that rows are compared in, except for exact copies
SAMPLE_ROWS = 20_000
MAX_PARTS = 10_000  # that a small aggregated table is divided into
N_SORTS, N_HASHES = 8, 48
MIN_GROUPS = 20
SMALL_GROUP = 12  # rows. A larger group may well recur in new data.
MIN_LEAK = 0.05  # in accuracy
PURE = 0.75  # the label purity of copies
WORD = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]|\w+|^"  # an empty text has one empty word

Columns = Mapping[str, Column]
Pairs = tuple[
    np.ndarray, np.ndarray, np.ndarray
]  # two arrays of rows that may be alike, and their distances


class Repeats(NamedTuple):
    groups: np.ndarray  # each row's group
    description: str
    id_column: str | None = None

    def describe(self) -> str:
        sizes = np.bincount(self.groups)
        return (
            f"{sizes[sizes > 1].sum():,} rows in {(sizes > 1).sum():,} groups ({self.description}) stay together in "
            "splits and folds; dataset.repeats=apart turns this off"
        )


def with_vectors_hashed(data: Data) -> Data:
    """A vector is one value here, so only its exact copies are found."""
    vectors = {
        name: np.asarray(data.columns[name]) for name, fmt in data.formats.items() if fmt.shape
    }
    hashes = {
        name: np.array(list(map(zlib.crc32, column)), float) for name, column in vectors.items()
    }
    # One column's values may repeat by chance. A vector with many different values can't, so it counts twice.
    again = {f"{name} (again)": each for name, each in hashes.items() if len(np.unique(each)) > 100}
    return replace(data, columns=data.columns | hashes | again)


def find_repeats(data: Data, spec: DataSpec) -> Repeats | None:
    """The user's groups merged with those that `dataset.repeats` asks for, or None if that changes nothing."""
    columns, labels = data.columns, data.labels
    groups = (
        np.arange(len(labels))
        if data.groups is None
        else np.unique(data.groups, return_inverse=True)[1]
    )
    if spec.repeats == "together":
        kept = [
            each
            for name, each in columns.items()
            if name in data.declared or not _is_dropped(name, each, data)
        ]
        folded = (
            each.transform(spelling.fold) if isinstance(each, Text) else each for each in kept
        )
        return Repeats(merge_groups(groups, equal_rows(folded)), "equal rows") if kept else None
    if spec.repeats == "apart" or not columns:
        return None
    copies = equal_rows(columns.values())
    searches: Iterable[Repeats | None] = [
        _exact_copies(columns, copies, labels, "exact copies", least=0.03)
    ]
    # A split by time tests on the future, in which the same entities do recur.
    if spec.order is None and not all(fmt.shape for fmt in data.formats.values()):
        indexes = {
            name: data.written[name]
            for name, why in data.set_aside.items()
            if why == identifiers.IDENTIFIER
        }
        # Lazily, since an id is judged by what it adds to the groups so far.
        ids = (
            _same_id(name, column, labels, groups) for name, column in (columns | indexes).items()
        )
        searches = itertools.chain(searches, _inexact_copies(columns, copies, labels), ids)
    largest = max(
        len(labels) / 4, np.bincount(groups).max()
    )  # a larger group wouldn't fit in a split
    used = []
    for found in filter(None, searches):
        merged = merge_groups(groups, found.groups)
        if (found.id_column or merged.max() < groups.max()) and np.bincount(
            merged
        ).max() <= largest:
            groups = merged
            used.append(found)
    id_column = next((found.id_column for found in used if found.id_column), None)
    return (
        Repeats(groups, " or ".join(found.description for found in used), id_column)
        if used
        else None
    )


def equal_rows(columns: Iterable[Column]) -> np.ndarray:
    """Each row's group, where a group's rows are equal in every column."""
    # Numbered by first row, since the hashes differ between versions of polars.
    hashes = pl.DataFrame({"hash": sum(_hashes(columns))}).with_row_index()
    return (
        hashes.select(pl.col("index").min().over("hash").rank("dense") - 1)
        .to_numpy()[:, 0]
        .astype(np.int64)
    )


def _first_rows(groups: np.ndarray) -> np.ndarray:
    """Of each group, in the order of the groups."""
    first = np.full(groups.max() + 1, len(groups))
    np.minimum.at(first, groups, np.arange(len(groups)))
    return first[first < len(groups)]


def is_aggregated(data: Data, spec: DataSpec) -> bool:
    """Whether weights are counts: combinations of values recur, but only with different labels."""
    if (
        data.weights is None
        or not data.columns
        or spec.group
        or spec.order
        or spec.repeats == "together"
    ):
        return False
    combinations = equal_rows(data.columns.values())
    last = len(combinations) - 1
    return bool(
        equal_rows([combinations, data.labels]).max() == last and combinations.max() < 0.9 * last
    )


def divide_counts(data: Data, spec: DataSpec) -> Data:
    """Independent observations are split as any others are. So each row is divided into parts of equal weight."""
    assert data.weights is not None
    counts = data.weights / data.weights.min() if (data.weights % 1).any() else data.weights
    n_parts = counts.round().clip(1, max(5, MAX_PARTS // len(counts))).astype(np.int64)
    parts = data.repeat_rows(n_parts)
    note = f"the weights are counts, so the {len(counts):,} rows are divided into {n_parts.sum():,} before the split"
    return replace(parts, splits=split_rows(parts.labels, spec), repeats=note)


def _is_dropped(name: str, column: Column, data: Data) -> bool:
    if isinstance(column, Text):
        counts = column.counts()
        return bool(identifiers.why_not_a_category(name, counts)) and not looks_like_text(
            name, counts
        )
    return identifiers.is_numeric_identifier(name, column, data.row_numbers, data.layout)


def _exact_copies(
    columns: Columns, copies: np.ndarray, labels: np.ndarray, what: str, least: float
) -> Repeats | None:
    """By nature only common rows repeat. Copying repeats unusual rows too: `least` of them, or half in one class."""
    distinct = _first_rows(copies)
    rows = distinct[subsample(len(distinct), SAMPLE_ROWS)]
    is_repeated = np.bincount(copies)[copies[rows]] > 1
    if not is_repeated.any():
        return None
    log_chance = np.full(
        len(rows), np.log(len(distinct))
    )  # of an equal row, if the columns were independent
    least_purity = PURE  # since dependent columns make rows repeat more often than that
    for column in map(columns.__getitem__, _compared(columns)):
        _, codes, counts = np.unique(
            _coordinates(column[rows]), return_inverse=True, return_counts=True
        )
        log_chance += np.log(counts[codes] / len(rows)) * (2 if _is_long_text(column) else 1)
        if len(counts) > max(
            len(rows) / 2, 100
        ):  # a precise measurement, so copies may even differ in their labels
            least_purity = 0.25
    row_labels = labels[rows]
    of_classes = ((row_labels == label, 0.5) for label in np.unique(row_labels[is_repeated]))
    for is_chosen, least_share in [(np.ones(len(rows), bool), least), *of_classes]:
        unusual = is_chosen & (log_chance <= np.quantile(log_chance[is_chosen], 0.4))
        by_chance = np.exp(log_chance[unusual]).sum()
        if is_repeated[unusual].sum() > max(4, least_share * unusual.sum(), 10 * by_chance):
            return Repeats(copies, what) if _purity(copies, labels) > least_purity else None
    return None


def _inexact_copies(
    columns: Columns, copies: np.ndarray, labels: np.ndarray
) -> Iterator[Repeats | None]:
    """These searches see each distinct row once."""
    distinct = _first_rows(copies)
    if len(distinct) <= MIN_GROUPS:
        return
    # Copies may differ in one column, such as a date of export: that without which the fewest rows are distinct.
    rows = distinct[subsample(len(distinct), 2 * SAMPLE_ROWS)]
    total = sum(_hashes(column[rows] for column in columns.values()))
    n_distinct = [
        pl.Series(total - each).n_unique()
        for each in _hashes(column[rows] for column in columns.values())
    ]
    if len(columns) > 2 and min(n_distinct) < len(rows):
        differing = list(columns)[np.argmin(n_distinct)]
        others = {name: column for name, column in columns.items() if name != differing}
        what = f"copies that differ in {differing!r}"
        yield _exact_copies(others, equal_rows(others.values()), labels, what, least=0.25)

    labels = labels[distinct]
    for name, column in columns.items():
        if (
            _is_long_text(column)
            and (groups := _similar_texts(column[distinct], labels)) is not None
        ):
            yield Repeats(groups[copies], f"nearly the same {name!r}")
    names = _compared(columns)
    points = np.stack([_coordinates(columns[name][distinct]) for name in names])  # [columns, rows]
    found = _near_copies(points, names, labels, (0, 1, 2, 4, 8, 16))
    if not found and len(labels) < 5 * SAMPLE_ROWS:
        # Magnified, only equal values are close. That finds entities whose constant columns have few values.
        found = _near_copies(points * 2**14, names, labels, (0,))
    yield found and found._replace(groups=found.groups[copies])


def _same_id(name: str, column: Column, labels: np.ndarray, known: np.ndarray) -> Repeats | None:
    """A column is an entity's id if it predicts the label, and its values are unlikely to recur in new data."""
    is_person = identifiers.PERSON_NAME.search(name)
    is_named = is_person or identifiers.IDENTIFIER_NAME.search(name)
    n_alike = len(labels) * _tie_chance(column.codes if isinstance(column, Text) else column)
    if (
        identifiers.RECURRING_NAME.search(name)
        or n_alike < 1.02
        or not (is_named or 1.5 < n_alike < SMALL_GROUP)
    ):
        return None
    if (
        not is_named and not isinstance(column, Text) and (column > np.floor(column)).any()
    ):  # a measurement
        return None
    groups = group_codes(column)
    first = _first_rows(groups)
    sizes = np.bincount(groups)[groups[first]]
    first = first[sizes > 1]
    # In a measurement, adjacent values have the same label too.
    is_smooth = (
        not isinstance(column, Text) and _purity(np.arange(len(first)) // 2, labels[first]) > 0.3
    )
    if len(first) < MIN_GROUPS or (
        not is_named and (is_smooth or (sizes == 1).sum() > len(labels) / 3)
    ):
        return None
    # Rows that are known to be dependent share any column's values, so only an id's name makes that evidence.
    rows = np.arange(len(labels)) if is_named else _first_rows(known)
    least_purity = 2 / np.sqrt(len(first)) if is_person else PURE if n_alike < SMALL_GROUP else 0.95
    is_id = _purity(groups[rows], labels[rows]) >= least_purity
    return Repeats(groups, f"the same {name!r}", name if is_named else None) if is_id else None


def _near_copies(
    points: np.ndarray, names: list[str], labels: np.ndarray, thresholds: Iterable[float]
) -> Repeats | None:
    """Learns from the most alike rows which columns are stable and how closely, then compares those."""
    ties = np.array([_tie_chance(values) for values in points], np.float32)
    a, b, distances = _close_pairs(points, ties, ties, stride=1 + len(labels) // SAMPLE_ROWS)
    nearest, _ = _nearest(a, b, distances, len(labels))
    rows = np.flatnonzero(
        (nearest > np.arange(len(labels))) | (nearest[nearest] != np.arange(len(labels)))
    )
    rows = rows[subsample(len(rows), SAMPLE_ROWS)]
    differences = np.abs(points[:, rows] - points[:, nearest[rows]])
    costs = _costs(differences, ties, ties)
    # Each column is judged on the pairs that are most alike in the other columns.
    most_alike = np.argsort(costs.sum(axis=0) - costs, axis=1, kind="stable")[
        :, : max(MIN_GROUPS, len(rows) // 50)
    ]
    tolerances = np.quantile(np.take_along_axis(differences, most_alike, axis=1), 0.7, axis=1)
    floors = (ties + 1.5 * tolerances).astype(np.float32)
    stable = np.flatnonzero((tolerances < 0.2) & (floors < 1))
    if (
        len(labels) * np.prod(floors[stable], dtype=float) > 0.5
    ):  # rows would be this alike by chance
        return None
    # A long table is first tried on ranges of its most stable column, which keep near copies together.
    ranges = points[floors.argmin()].argsort(kind="stable").argsort() // 4_000
    sample = np.flatnonzero(ranges % (1 + len(labels) // SAMPLE_ROWS) == 0)
    for rows in [sample] if len(sample) == len(labels) else [sample, np.arange(len(labels))]:
        pairs = _close_pairs(points[np.ix_(stable, rows)], ties[stable], floors[stable])
        if (groups := _isolated_groups(pairs, thresholds, 2, labels[rows])) is None:
            return None
    assert groups is not None
    alike = [names[j] for j in stable]
    if any(map(identifiers.RECURRING_NAME.search, alike)) and _purity(groups, labels) < PURE:
        return None
    return Repeats(
        groups, "near copies" if len(alike) == len(names) else f"nearly the same {brief(alike, 4)}"
    )


def _similar_texts(column: Text, labels: np.ndarray) -> np.ndarray | None:
    """By MinHash: two texts agree in a hash as often as their sets of words overlap."""
    words = pl.Series(column.values).str.slice(0, 1_000).str.to_lowercase().str.extract_all(WORD)
    lengths = words.list.len().to_numpy().astype(np.int64)
    word_ids = words.explode().rank("dense").to_numpy()
    rng = np.random.default_rng(0)
    hashes = (
        rng.permutation(word_ids.max() + 1).astype(np.int32)[word_ids] for _ in range(N_HASHES)
    )
    minima = np.stack([np.minimum.reduceat(each, lengths.cumsum() - lengths) for each in hashes])
    floors = np.full(N_HASHES, np.exp(-1), np.float32)  # at which each hash that differs costs 1
    pairs = _close_pairs(minima[:, column.codes].astype(np.float32), 0 * floors, floors)
    groups = _isolated_groups(
        pairs, N_HASHES * np.array([0, 0.2, 0.3, 0.4, 0.5]), 0.15 * N_HASHES, labels
    )
    return groups if groups is not None and _purity(groups, labels) > PURE else None


def _isolated_groups(
    pairs: Pairs, thresholds: Iterable[float], gap: float, labels: np.ndarray
) -> np.ndarray | None:
    """Links the pairs within a threshold. In ordinary data that gives chains, and among repeats separate groups.

    The best threshold is that of the largest leak: how much better a row's label is predicted by the nearest row in
    its group than by the nearest one outside.
    """
    a, b, distances = pairs
    n_rows, class_sizes = len(labels), np.bincount(labels)
    best, largest_leak = None, 0.0
    for threshold in thresholds:
        groups = connected_components(a[distances <= threshold], b[distances <= threshold], n_rows)
        sizes = np.bincount(groups)[groups]
        is_linked = (sizes > 1) & (sizes < np.minimum(class_sizes[labels] / 5, n_rows / MIN_GROUPS))
        is_inside = groups[a] == groups[b]
        inside, _ = _nearest(a[is_inside], b[is_inside], distances[is_inside], n_rows)
        outside, clearance = _nearest(a[~is_inside], b[~is_inside], distances[~is_inside], n_rows)
        is_isolated = is_linked & (clearance > threshold + gap)
        if np.count_nonzero(np.bincount(groups[is_isolated])) < MIN_GROUPS / 2:
            continue
        groups = np.where(is_linked, groups, n_rows + np.arange(n_rows))
        is_right_outside = np.where(
            clearance < np.inf, labels[outside] == labels, class_sizes[labels] / n_rows
        )
        gains = is_isolated * ((labels[inside] == labels) - is_right_outside)
        leak = max(
            gains.mean(), (gains / class_sizes[labels]).sum() / np.count_nonzero(class_sizes)
        )
        isolation = is_isolated.sum() / (sizes > 1).sum()
        if np.median(sizes[is_linked]) > SMALL_GROUP and (
            isolation < 0.75 or _purity(groups, labels) < PURE
        ):
            continue
        leak *= isolation
        if leak > max(MIN_LEAK, 0.7 * largest_leak) and gains.sum() > 4 * np.sqrt(
            2 * np.abs(gains).sum()
        ):
            best, largest_leak = groups, max(leak, largest_leak)
    return best


def _close_pairs(
    points: np.ndarray, ties: np.ndarray, floors: np.ndarray, stride: int = 1
) -> Pairs:
    """Rows that are adjacent in several sorts, each by a few rounded columns. `stride` thins the first rows."""
    rng = np.random.default_rng(0)
    by_row, parts = points.T.copy(), []
    for sort in range(np.clip(100_000 // len(by_row), N_SORTS, 5 * N_SORTS)):
        keys = np.zeros(points.shape[1], np.int64)
        for k, j in enumerate(np.resize(rng.permutation(len(points)), 15)):
            n_cells = (3 if sort % 2 else 10) * 8 ** min(
                k // len(points), 4
            )  # finer when a column comes again
            keys <<= 4
            keys += (points[j] * n_cells + rng.random() + 256).astype(np.int64) % 13
        order = np.argsort(keys).astype(np.int32)
        places = np.flatnonzero(order[:-1] % stride == 0)
        for chunk in np.array_split(places, 1 + len(places) // 4_096):
            a, b = order[chunk], order[chunk + 1]
            parts.append((a, b, _costs(np.abs(by_row[a] - by_row[b]).T, ties, floors).sum(axis=0)))
    a, b, distances = map(np.concatenate, zip(*parts, strict=True))
    return a, b, distances


def _costs(differences: np.ndarray, ties: np.ndarray, floors: np.ndarray) -> np.ndarray:
    """Per column, the log of how much more often unrelated rows are this close than within the floor."""
    return np.log((differences + ties[:, None]).clip(floors[:, None], 1) / floors[:, None])


def _nearest(
    a: np.ndarray, b: np.ndarray, distances: np.ndarray, n_rows: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's nearest partner and the distance to it. A row without pairs is its own, infinitely far away."""
    nearest, least = np.arange(n_rows), np.full(n_rows, np.inf, distances.dtype)
    for rows, partners in ((a, b), (b, a)):
        np.minimum.at(least, rows, distances)
        is_least = distances == least[rows]
        nearest[rows[is_least]] = partners[is_least]
    return nearest, least


def _compared(columns: Columns) -> list[str]:
    names = list(columns)
    return [names[j] for j in subsample(len(names), MAX_COLUMNS)]


def _hashes(columns: Iterable[Column]) -> Iterator[np.ndarray]:
    for seed, column in enumerate(columns):
        yield pl.Series(column.codes if isinstance(column, Text) else column).hash(seed).to_numpy()


def _coordinates(column: Column) -> np.ndarray:
    """A scale on which unrelated numbers differ by up to about 1, and different categories by at least that."""
    if isinstance(column, Text):
        return column.codes.astype(np.float32)
    sample = column[~np.isnan(column)][:: 1 + len(column) // SAMPLE_ROWS]
    low, median, high = np.quantile(sample, [0.02, 0.5, 0.98]) if len(sample) else (0, 0, 0)
    return np.nan_to_num(np.arcsinh(4 * (column - median) / (high - low or 1)) / 2, nan=-9).astype(
        np.float32
    )


def _tie_chance(values: np.ndarray) -> float:
    """The probability that two random rows, which may be the same one, have the same value."""
    counts = np.unique(values[subsample(len(values), SAMPLE_ROWS)], return_counts=True)[1]
    return min(
        1, (counts * (counts - 1)).sum() / counts.sum() / (counts.sum() - 1) + 1 / len(values)
    )


def _is_long_text(column: Column) -> TypeGuard[Text]:
    return (
        isinstance(column, Text)
        and pl.Series(column.values[:500]).str.count_matches(WORD).to_numpy().mean() >= 5
    )


def _purity(groups: np.ndarray, labels: np.ndarray) -> float:
    """1 if the rows of a group always share their label, and 0 if they agree no more than unrelated rows."""
    sizes = np.bincount(groups)[groups]
    _, cells, n_same = np.unique(
        groups * (labels.max(initial=0) + 1) + labels, return_inverse=True, return_counts=True
    )
    disagreement = ((sizes - n_same[cells]) / np.maximum(sizes - 1, 1)).sum()
    by_chance = (1 - np.bincount(labels)[labels[sizes > 1]] / len(labels)).sum()
    return float(1 - disagreement / by_chance) if by_chance else 0.0
