"""Which rows of a table trained a model, in made-up tables where the answer is known."""

from dataclasses import replace

import numpy as np
import pytest

from mlpcls.prediction.overlap import RowKeys, find_overlap

N_TRAINED = 1_500
N_ROWS = 2_000  # the others are new
TRAINED = np.arange(N_TRAINED)
NEW = np.arange(N_TRAINED, N_ROWS)
CONTINUOUS = 10**12  # so many possible rows that none repeats


def draw(n_possible_rows, seed=0, ids=None):
    """Return a function that gives the keys of some rows of one made-up table."""
    rng = np.random.default_rng(seed)
    values = rng.integers(n_possible_rows, size=N_ROWS)
    labels = rng.integers(2, size=N_ROWS)
    return lambda rows: RowKeys(values[rows], labels[rows], None if ids is None else ids[rows])


def as_multiset(keys, is_selected=slice(None)):
    return sorted(zip(keys.values[is_selected], keys.labels[is_selected], strict=True))


@pytest.mark.parametrize("n_possible_rows", [8, 100, 4_000, 100_000])
def test_new_rows_that_match_by_chance_are_kept(n_possible_rows):
    for seed in range(20):
        keys_of = draw(n_possible_rows, seed)
        assert not find_overlap(keys_of(TRAINED), keys_of(NEW)).any()


@pytest.mark.parametrize("n_possible_rows", [2, 4_000, CONTINUOUS])
def test_a_table_with_appended_rows_loses_exactly_the_training_rows(n_possible_rows):
    keys_of = draw(n_possible_rows)
    positions = TRAINED[TRAINED % 5 > 0]  # the others were test rows
    trained = replace(keys_of(positions), positions=positions)
    is_old = find_overlap(trained, keys_of(np.arange(N_ROWS)))
    assert np.flatnonzero(is_old).tolist() == positions.tolist()


@pytest.mark.parametrize(
    ("n_possible_rows", "n_exports"), [(100, 1), (4_000, 1), (4_000, 2), (CONTINUOUS, 2)]
)
def test_a_shuffled_grown_table_is_left_with_its_new_rows(n_possible_rows, n_exports):
    keys_of = draw(n_possible_rows)
    rows = np.concatenate([np.tile(TRAINED, n_exports), NEW])
    table = keys_of(np.random.default_rng(1).permutation(rows))
    is_old = find_overlap(keys_of(TRAINED), table)
    assert as_multiset(table, ~is_old) == as_multiset(keys_of(NEW))


def test_a_window_that_has_moved_on_loses_its_old_rows_and_few_others():
    keys_of = draw(4_000)
    is_old = find_overlap(keys_of(TRAINED), keys_of(np.arange(700, N_ROWS)))
    assert is_old[:800].all()
    assert is_old[800:].mean() < 0.15


def test_one_old_row_is_found_where_no_row_repeats_even_with_a_new_label():
    keys_of = draw(CONTINUOUS)
    table = keys_of(np.append(7, NEW))
    table.labels[0] = 1 - table.labels[0]
    assert np.flatnonzero(find_overlap(keys_of(TRAINED), table)).tolist() == [0]


def test_copies_within_training_groups_are_not_taken_for_chance():
    keys_of = draw(CONTINUOUS)
    doubled = keys_of(TRAINED.repeat(2))
    trained = RowKeys(doubled.values, doubled.labels, groups=TRAINED.repeat(2))
    is_old = find_overlap(trained, keys_of(np.append(TRAINED[:20], NEW)))
    assert np.flatnonzero(is_old).tolist() == list(range(20))


@pytest.mark.parametrize("n_possible_rows", [8, 4_000, CONTINUOUS])
def test_identifiers_find_exactly_the_old_rows(n_possible_rows):
    keys_of = draw(n_possible_rows, ids=np.arange(N_ROWS))
    rows = np.arange(N_TRAINED - 5, N_ROWS)
    assert (find_overlap(keys_of(TRAINED), keys_of(rows)) == (rows < N_TRAINED)).all()


@pytest.mark.parametrize("first_id", [0, 10_000])
def test_renumbered_rows_are_found_by_their_values(first_id):
    trained = draw(CONTINUOUS, ids=np.arange(N_ROWS))(TRAINED)
    table = draw(CONTINUOUS, ids=first_id + np.arange(N_ROWS)[::-1])(np.arange(N_ROWS))
    assert np.flatnonzero(find_overlap(trained, table)).tolist() == TRAINED.tolist()


def test_row_numbers_that_start_again_identify_nothing():
    keys_of = draw(8, ids=np.arange(N_ROWS) % N_TRAINED)
    assert not find_overlap(keys_of(TRAINED), keys_of(NEW)).any()
