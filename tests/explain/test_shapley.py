import itertools
import math

import numpy as np
import pytest
from support import as_in_format_1, make_config, write_table

from mlpcls.data import load
from mlpcls.data.encoding import fit_encoder
from mlpcls.engines.layout import Layout
from mlpcls.explain import shapley
from mlpcls.explain.background_rows import background_rows
from mlpcls.model.architecture import Architecture
from mlpcls.prediction.classifier import Classifier
from mlpcls.prediction.ensemble import Ensemble


def make(n_classes, n_numbers=2, scaling="robust"):
    """Two parts with random weights, over independent columns, and the encoded table."""
    rng = np.random.default_rng(0)
    table = {f"x{j}": rng.gamma(3, size=2_000).round(2).tolist() for j in range(n_numbers)}
    table["x1"][:400] = [""] * 400
    table |= {
        "kind": rng.choice(list("abc"), 2_000, p=[0.6, 0.3, 0.1]),
        "y": rng.integers(n_classes, size=2_000),
    }
    data = load.load_file(make_config(write_table("t.csv", table), target="y").dataset)
    encoder = fit_encoder(data, np.arange(2_000), scaling, "auto")
    shape = Architecture(**encoder.sizes(), hidden=(8,), n_outputs=n_classes, activation="tanh")
    parts = [
        Ensemble(
            shape,
            [
                Layout(shape).unflatten(flat)
                for flat in rng.normal(0, 1.0, (2, shape.n_parameters)).astype("f4")
            ],
            1.2,
            share,
        )
        for share in (0.75, 0.25)
    ]
    return Classifier(parts, encoder, data.classes), rng.permutation(encoder.encode(data.columns))


def exact_shapley(classifier, row, background):
    """By the definition: every subset of the columns, each averaged over all of the background."""
    names = list(classifier.encoder.formats)
    worth = {}
    for size in range(len(names) + 1):
        for subset in itertools.combinations(names, size):
            mixed = np.where(np.isin(classifier.encoder.sources, subset), row, background)
            worth[frozenset(subset)] = np.exp(classifier.log_probabilities(mixed)).mean(axis=0)
    return [
        sum(
            (worth[s | {name}] - worth[s]) / len(names) / math.comb(len(names) - 1, len(s))
            for s in worth
            if name not in s
        )
        for name in names
    ]


@pytest.mark.parametrize(("n_classes", "n_numbers"), [(2, 2), (3, 4)])
def test_shapley_values_are_near_the_exact_values_against_the_real_rows(n_classes, n_numbers):
    classifier, inputs = make(n_classes, n_numbers)
    exact = np.array([exact_shapley(classifier, row, inputs) for row in inputs[:12]])
    errors = shapley.shapley_values(classifier, inputs[:12]) - exact
    assert np.abs(exact).max() > 0.1
    assert np.abs(errors).max() < 0.1 * np.abs(exact).max()
    assert np.abs(errors).mean() < 0.007


def test_shapley_values_add_up_whatever_the_other_rows(monkeypatch):
    classifier, inputs = make(3, 12)
    values = shapley.shapley_values(classifier, inputs[:20])
    differences = np.exp(classifier.log_probabilities(inputs[:20])) - shapley.base_probabilities(
        classifier
    )
    np.testing.assert_allclose(values.sum(axis=1), differences, atol=1e-12)
    np.testing.assert_allclose(values.sum(axis=2), 0, atol=1e-12)
    monkeypatch.setattr(shapley, "BLOCK_VALUES", 4_000)
    np.testing.assert_allclose(
        shapley.shapley_values(classifier, inputs[19::-1])[::-1], values, atol=1e-6
    )
    np.testing.assert_allclose(
        shapley.shapley_values(classifier, inputs[7:8]), values[7:8], atol=1e-6
    )


def test_a_column_without_effect_gets_nothing():
    classifier, inputs = make(2, 3)
    for part in classifier.ensembles:
        for weights in part.members:
            weights["linears.0.weight"][:, 2] = 0
    values = shapley.shapley_values(classifier, inputs[:9], ["id", "x2", "kind", "x1", "x0"])
    np.testing.assert_allclose(values[:, :2], 0, atol=1e-6)
    np.testing.assert_array_equal(
        values[:, [4, 3, 1, 2]], shapley.shapley_values(classifier, inputs[:9])
    )


@pytest.mark.parametrize("scaling", ["robust", "ranked", "standard"])
def test_background_rows_resemble_training_even_in_format_1(scaling):
    classifier, inputs = make(2, scaling=scaling)
    encoder = classifier.encoder
    np.testing.assert_allclose(
        background_rows(encoder, 256).mean(axis=0), inputs.mean(axis=0), atol=0.06
    )
    guessed = background_rows(as_in_format_1(encoder), 256)
    quartiles = [np.quantile(rows[:, 0], [0.25, 0.5, 0.75]) for rows in (guessed, inputs)]
    np.testing.assert_allclose(*quartiles, atol=0.35)
    assert np.bincount(guessed[:, 2].astype(int)).argmax() == 0
