"""Finds the rows of a table that trained a model.

Equal values are not enough to tell. In a table of a few categories, most new rows equal an old one
by chance. So equal rows count as old only if there are more of them than chance explains, and each
training row then accounts for just one of them.
"""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from mlpcls.data.encoding import Encoder
from mlpcls.data.identifiers import IDENTIFIER
from mlpcls.data.reading.columns import Text

# More permutations give a truer standard deviation. A large table gets fewer, to bound the time.
MIN_PERMUTATIONS = 40
MAX_PERMUTATIONS = 500
MAX_DRAWN_COUNTS = 1_000_000
MIN_Z_SCORE = 3.5  # high, since a false alarm leaves out every row that matches by chance
# A few equal rows can't outweigh different identifiers. Many show that the rows were renumbered.
MIN_MATCHES_AGAINST_IDS = 10
# An identifier that mostly comes with other values than in training, like a row number, is ignored.
MIN_ID_AGREEMENT = 0.5
# Where more rows than this repeat another of their own group, they are copies and not chance.
MAX_CHANCE_COPIES = 0.05
HASH_FACTOR = 6364136223846793005  # large and odd, so that it spreads small numbers over 64 bits


@dataclass(frozen=True)
class RowKeys:
    """What rows are recognised by. Each array has an integer for each row."""

    values: np.ndarray  # the hash of the encoded row
    labels: np.ndarray | None = None
    ids: np.ndarray | None = None  # the hash of its identifiers
    groups: np.ndarray | None = None
    positions: np.ndarray | None = None  # of a training row, among its table's labelled rows


def identifier_names(encoder: Encoder) -> list[str]:
    """Return the columns that training set aside as identifiers."""
    return [name for name, reason in encoder.dropped.items() if reason == IDENTIFIER]


def identifier_hashes(encoder: Encoder, written: Mapping[str, Text]) -> np.ndarray | None:
    """Return a hash of each row's identifiers, or None unless `written` has all of the model's."""
    names = identifier_names(encoder)
    if not names or any(name not in written for name in names):
        return None
    hashes = np.zeros(len(written[names[0]]), np.int64)
    for name in names:
        cells = written[name]
        checksums = [zlib.crc32(text.encode()) for text in cells.values]
        hashes = _combine(hashes, cells.map(checksums))
    return hashes


def find_overlap(trained: RowKeys, table: RowKeys) -> np.ndarray:
    """Return whether each row of the table is one of the training rows."""
    is_old = _match_by_id(trained, table)
    min_matches = MIN_MATCHES_AGAINST_IDS
    if is_old is None:
        is_old = np.zeros(len(table.values), bool)
        min_matches = 1
        if _starts_with_training_table(trained, table):
            is_old[trained.positions] = True

    # Of equal rows, the old one is that with the old label. But a label may also have changed.
    pairs_of_keys = [(trained.values, table.values)]
    if trained.labels is not None and table.labels is not None:
        trained_with_labels = _combine(trained.values, trained.labels)
        table_with_labels = _combine(table.values, table.labels)
        pairs_of_keys.insert(0, (trained_with_labels, table_with_labels))

    independent_rows = _independent_rows(trained)
    for trained_keys, table_keys in pairs_of_keys:
        # A table may hold the training rows more than once, as when two exports were joined.
        while _exceeds_chance(trained_keys[independent_rows], table_keys[~is_old], min_matches):
            remaining = np.flatnonzero(~is_old)
            is_old[remaining] = _match_one_to_one(trained_keys, table_keys[remaining])
    return is_old


def _combine(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return a hash of each pair of integers."""
    return first * HASH_FACTOR + second.astype(np.int64)


def _match_by_id(trained: RowKeys, table: RowKeys) -> np.ndarray | None:
    """Return whether each row has a training row's identifier and values.

    Return None if there are no identifiers to trust.
    """
    if trained.ids is None or table.ids is None:
        return None
    has_known_id = np.isin(table.ids, trained.ids)
    is_match = np.isin(_combine(table.values, table.ids), _combine(trained.values, trained.ids))
    if is_match.sum() < MIN_ID_AGREEMENT * has_known_id.sum():
        return None
    return is_match


def _starts_with_training_table(trained: RowKeys, table: RowKeys) -> bool:
    """Return whether every training row is still in its place, as when rows were appended.

    With very few distinct rows, nothing but this order shows that they are the old ones.
    """
    positions = trained.positions
    if positions is None or trained.labels is None or table.labels is None:
        return False
    if positions.max(initial=0) >= len(table.values):
        return False
    has_same_values = np.array_equal(table.values[positions], trained.values)
    return has_same_values and np.array_equal(table.labels[positions], trained.labels)


def _independent_rows(trained: RowKeys) -> np.ndarray:
    """Return the training rows that show how often rows are equal by chance."""
    all_rows = np.arange(len(trained.values))
    if trained.groups is None:
        return all_rows
    _, originals = np.unique(_combine(trained.values, trained.groups), return_index=True)
    n_copies = len(all_rows) - len(originals)
    if n_copies > MAX_CHANCE_COPIES * len(all_rows):
        return originals
    return all_rows


def _exceeds_chance(trained_keys: np.ndarray, table_keys: np.ndarray, min_matches: int) -> bool:
    """Return whether more rows pair off than would if the table were a new sample.

    This is a permutation test: the rows of both are pooled, and divided again at random.
    """
    _, codes, pooled_counts = np.unique(
        np.concatenate([table_keys, trained_keys]), return_inverse=True, return_counts=True
    )
    table_counts = np.bincount(codes[: len(table_keys)], minlength=len(pooled_counts))
    trained_counts = pooled_counts - table_counts
    n_matches = np.minimum(table_counts, trained_counts).sum()
    if n_matches < min_matches:
        return False
    if table_counts.max() == 1 and trained_counts.max() == 1:
        return True  # no two rows are equal by chance, in either table

    # A key that occurs only once can't pair off, so all such keys are drawn as one, the last.
    repeated_counts = pooled_counts[pooled_counts > 1]
    drawn_from = np.append(repeated_counts, (pooled_counts == 1).sum())
    n_permutations = MAX_DRAWN_COUNTS // len(drawn_from)
    n_permutations = min(max(n_permutations, MIN_PERMUTATIONS), MAX_PERMUTATIONS)
    rng = np.random.default_rng(0)
    chance_matches = []
    for _ in range(n_permutations):
        drawn = rng.multivariate_hypergeometric(drawn_from, len(table_keys))[:-1]
        chance_matches.append(np.minimum(drawn, repeated_counts - drawn).sum())
    return bool(n_matches > np.mean(chance_matches) + MIN_Z_SCORE * np.std(chance_matches))


def _match_one_to_one(trained_keys: np.ndarray, table_keys: np.ndarray) -> np.ndarray:
    """Mark the table's first rows with each key, as many as training had."""
    sorted_trained = np.sort(trained_keys)
    order = np.argsort(table_keys, kind="stable")
    keys = table_keys[order]
    n_earlier_rows = np.arange(len(keys)) - np.searchsorted(keys, keys)  # with the same key
    n_trained_rows = sorted_trained.searchsorted(keys, "right") - sorted_trained.searchsorted(keys)
    is_matched = np.empty(len(keys), bool)
    is_matched[order] = n_earlier_rows < n_trained_rows
    return is_matched
