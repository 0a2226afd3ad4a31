"""A list in a cell is no number: the codes of ticked answers, and vectors without brackets."""

import itertools

import numpy as np
import pytest
from tables import one_column, trained, values

from mlpcls.data.encoding import fit_encoder
from mlpcls.data.splits import TRAIN

RNG = np.random.default_rng(0)


def answers(sizes, separator, options=range(1, 7)):
    """Every way to tick so many options, with the single ticks as the most frequent."""
    ticks = [each for size in sizes for each in itertools.combinations(options, size)]
    return [separator.join(map(str, each)) for each in ticks] * 3 + list(map(str, options)) * 80


@pytest.mark.parametrize(
    "cells",
    [
        answers([2, 3], ","),
        answers([2], ","),
        answers([2], ";"),
        answers([2], " "),
        answers([2], "|"),
        answers([2], ", ", options=[1, 2, 10, 11, 12]),
        [*answers([2], ","), *["5,1,3", "6,2,4", "4,1", "", "NA"] * 3],
    ],
)
def test_ticked_options_are_a_multiple_choice_answer(cells):
    assert values(cells) == cells
    data = trained(one_column(cells))
    (feature,) = fit_encoder(data, data.rows_of(TRAIN), "robust", "auto").texts
    assert not feature.is_free


@pytest.mark.parametrize(
    "numbers",
    [
        [tenths / 10 for tenths in range(10, 60)],
        [halves / 2 for halves in range(2, 11)],
        [1, 1.3, 1.7, 2, 2.3, 2.7, 3, 3.7, 4],
        [1, 1.2, 1.3, 1.4, 1.5, 2, 3, 4],
        [1.2, 1.4, 2.5, 3.6, 4.8],
    ],
)
def test_decimal_commas_stay_numbers(numbers):
    cells = [f"{number:g}".replace(".", ",") for number in numbers]
    assert values(cells * 10, ";") == numbers * 10


def test_a_column_that_is_declared_numeric_is_never_a_list():
    assert values(answers([2], ","), numeric="x")[0] == 1.2


@pytest.mark.parametrize("separator", [" ", "  ", ",", ", "])
@pytest.mark.parametrize(
    "vectors", [RNG.integers(256, size=(40, 64)), RNG.normal(size=(40, 3)).round(3)]
)
def test_equally_many_numbers_are_a_vector(vectors, separator):
    cells = [separator.join(map(str, vector)) for vector in vectors]
    cells[5] = ""
    expected = np.where(np.arange(40)[:, None] == 5, np.nan, vectors)
    np.testing.assert_allclose(trained(one_column(cells)).columns["x"], expected, atol=1e-6)


def test_unquoted_pixels_do_not_make_the_space_a_separator():
    pixels = RNG.integers(256, size=(40, 144))
    lines = [f"{i % 2},{' '.join(map(str, row))},Training" for i, row in enumerate(pixels)]
    data = trained("\n".join(["y,pixels,Usage", *lines]))
    np.testing.assert_array_equal(data.columns["pixels"], pixels)


@pytest.mark.parametrize(
    ("pattern", "kind"),
    [
        ("1 234 5{:02}", "number"),
        ("1 2{:02}.5", "number"),
        ("1,234,5{:02}.25", "number"),
        ("01 23 45 67 {:02}", "text"),
        ("4000 1234 5678 90{:02}", "text"),
    ],
)
def test_digits_in_groups_are_no_vector(pattern, kind):
    cells = [pattern.format(i) for i in range(40)]
    assert trained(one_column(cells)).formats["x"].kind == kind


def test_sequences_of_varying_length_stay_text():
    cells = [" ".join(map(str, RNG.integers(999, size=10 + i))) for i in range(40)]
    assert values(cells) == cells
