"""Tokens against a plain reference, what counts as text, and which tokens a member uses."""

import collections
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlpcls.data import text
from mlpcls.data.reading.columns import Text
from mlpcls.model.architecture import Architecture
from mlpcls.model.token_weights import fit_token_weights


def column_of(cells):
    values, codes = np.unique(cells, return_inverse=True)
    return Text(codes, values.tolist())


def plain_tokens(cell):
    """The reference: all 1- to 4-grams of a cell's words, each with a space at both ends."""
    tokens = set()
    for word in re.split("[ ,\n]", cell.lower()):
        if word:
            spaced = f" {word} "
            for n in (1, 2, 3, 4):
                tokens |= {spaced[start : start + n] for start in range(len(spaced))}
    return tokens - {" "}


def tokens_of(feature, cell):
    return [feature.tokens[token] for token in feature.encode([cell])[0] if token != text.PADDING]


cells = st.lists(st.text("abBcéÉ好吃😀!, \n", max_size=12), min_size=1, max_size=12)


@given(cells, cells)
def test_a_cell_becomes_its_rarest_tokens_among_those_of_two_rows_or_more(training, new):
    n_rows = collections.Counter(token for cell in training for token in plain_tokens(cell))
    shared = {token for token, n in n_rows.items() if n > 1}
    feature = text.fit_text("note", column_of(training))
    if not shared:
        assert feature is None
        return
    assert set(feature.tokens) == shared
    frequencies = [n_rows[token] for token in feature.tokens]
    assert frequencies == sorted((n_rows[token] for token in shared), reverse=True)
    for cell, sequence in zip(new, feature.encode(new).tolist(), strict=True):
        ids = sorted(map(feature.tokens.index, plain_tokens(cell) & shared), reverse=True)
        padded = ids + [text.PADDING] * feature.run_length
        assert sequence == padded[: feature.run_length]


def test_missing_values_and_very_long_cells():
    feature = text.fit_text("note", column_of(["an anna", "an anna", "zoo", "zoo"]))
    cells = ["an", "NA", "", "zoo " * 3, "x" * text.MAX_CHARACTERS + " zoo" * 20_000, "anna"]
    whole = feature.encode(cells)
    assert (whole[:, 0] != text.PADDING).tolist() == [True, False, False, True, False, True]
    assert feature.encode([]).shape == (0, feature.run_length)


def test_a_dotless_i_does_not_take_over_the_capital():
    feature = text.fit_text("note", column_of(["it ılık", "it ılık"]))
    assert tokens_of(feature, "IT") == tokens_of(feature, "it")


def test_many_rows_get_shorter_sequences():
    sentence = " ".join(f"word{i}" for i in range(20))
    of_few_rows = text.fit_text("note", Text(np.zeros(9, int), [sentence]))
    assert of_few_rows.run_length == len(plain_tokens(sentence))
    n_rows = 2_000_000
    of_many_rows = text.fit_text("note", Text(np.zeros(n_rows, int), [sentence]))
    assert of_many_rows.run_length * n_rows * 4 <= 2**28


@pytest.mark.parametrize(
    ("name", "pattern", "is_text"),
    [
        ("subject", "my card {} is broken", True),
        ("评论", "这家店的菜{}很好吃", True),
        ("รีวิว", "อาหารอร่อยมาก{}", True),
        ("Name", "Smith{}, Mr. John Paul", False),
        ("who", "Ann Smith{}", False),
        ("link", "https://example.org/a/very/long/path/to/some/page/that/goes/on/and/on/{}", False),
    ],
)
def test_sentences_are_text_and_identifiers_are_not(name, pattern, is_text):
    assert text.looks_like_text(name, {pattern.format(i): 1 for i in range(50)}) == is_text
    # Stock answers, which repeat, are categories.
    assert not text.looks_like_text(name, {pattern.format(i): 9 for i in range(50)})


@pytest.mark.parametrize(
    ("answers", "is_multiple_choice"),
    [
        (["Bus", "Bike", "Bus, Bike", "Car;Bus", "Car, Bus, Bike", ""], True),
        (["公交", "地铁", "公交、地铁"], True),
        (["Paris, France", "Lyon, France", "Paris, Texas", "Austin, Texas"], False),
        (["Yes, often", "Yes, rarely", "No"], False),
        (["Bus", "Bike"], False),
    ],
)
def test_multiple_choice_answers_are_told_from_categories_with_commas(answers, is_multiple_choice):
    assert text.is_multiple_choice(dict.fromkeys(answers, 5)) == is_multiple_choice


@pytest.mark.parametrize(("is_free", "used"), [(True, [0]), (False, list(range(199)))])
def test_a_member_uses_only_free_tokens_that_tell_the_label_in_its_own_rows(is_free, used):
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=600)
    is_own = np.arange(600) < 400
    telling = np.where(labels == 0, 0, text.PADDING)
    telling_elsewhere = np.where((labels == 1) & ~is_own, 199, text.PADDING)
    noise = [rng.integers(1 + 18 * j, 19 + 18 * j, 600) for j in range(11)]
    inputs = np.column_stack([*noise, telling, telling_elsewhere]).astype(np.float32)
    architecture = Architecture(0, (), (), 3, "tanh", texts=(text.TextSize(200, 13, is_free),))
    weights = fit_token_weights(architecture, 0.1, inputs, labels, np.flatnonzero(is_own))
    assert np.flatnonzero(weights).tolist() == used
