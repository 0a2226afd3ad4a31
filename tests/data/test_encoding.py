"""The encoded row's layout, scaling, and what the encoder remembers of training."""

import dataclasses
import json

import numpy as np
import pytest

from mlpcls.data.dataset import Data
from mlpcls.data.encoding import Encoder, fit_encoder
from mlpcls.data.encoding.numeric import fit_number
from mlpcls.data.reading.columns import Format, Text

N = 100


def as_column(cells):
    if not isinstance(cells[0], str):
        return np.array(cells, float)
    values, codes = np.unique(cells, return_inverse=True)
    return Text(codes, values.tolist())


def format_of(name, column):
    if isinstance(column, Text):
        return Format("text")
    if name == "day":
        return Format("date")
    return Format("number")


def fitted(table, scaling="standard", **options):
    """An encoder that is fitted to all rows of a table, and the table's columns."""
    columns = {name: as_column(cells) for name, cells in table.items()}
    data = Data(
        columns=columns,
        formats={name: format_of(name, column) for name, column in columns.items()},
        target="y",
        classes=["a", "b"],
        labels=np.zeros(N, np.int32),
        splits=np.zeros(N, np.int8),
        row_numbers=np.arange(1, N + 1),
        layout=[*table, "y"],
    )
    return fit_encoder(data, np.arange(N), scaling, "auto", **options), columns


def mixed():
    """A table with free text, a category, dates, multiple choices, a number and an identifier."""
    notes = [f"please call me about order {i}" for i in range(N - 1)]
    return {
        "note": [*notes, "Xzqwk wrote this himself"],
        "colour": ["red"] * 70 + ["blue"] * 30,
        "day": [np.nan] * 10 + [19_000 + i for i in range(N - 10)],
        "travel": ["Bus", "Bike", "Bus, Bike", "Bus, Car", "Car"] * 20,
        "size": np.linspace(0, 2, N),
        "code": [f"c{i}" for i in range(N)],
    }


def test_each_column_moves_its_own_inputs_and_no_others():
    encoder, columns = fitted(mixed())
    assert [text.name for text in encoder.texts] == ["note", "travel"]
    assert encoder.dropped == {"code": "identifier"}
    assert encoder.sources[:6] == ["day", "size", "day", "day", "colour", "day"]
    inputs = encoder.encode(columns)
    assert encoder.n_numbers == 4
    assert encoder.codes(inputs)[[0, -1]].tolist() == [[0, 0], [1, -1]]
    for name in encoder.formats:
        moved = encoder.encode(columns | {name: columns[name][np.arange(N)[::-1]]})
        assert (moved[:, encoder.indices(name)] == inputs[::-1, encoder.indices(name)]).all()
        assert not np.delete(moved - inputs, encoder.indices(name), axis=1).any()
    features = encoder.token_features(inputs).toarray()
    assert features.shape == (N, encoder.n_tokens)
    np.testing.assert_allclose((features**2).sum(axis=1), 2, rtol=1e-5)


def test_a_stored_encoder_encodes_alike_and_holds_no_word_of_a_single_row():
    encoder, columns = fitted(mixed(), "ranked")
    stored = json.dumps(dataclasses.asdict(encoder))
    assert (Encoder.from_dict(json.loads(stored)).encode(columns) == encoder.encode(columns)).all()
    assert "call" in stored
    assert "xz" not in stored.lower()
    assert "self" not in stored


def test_a_column_can_be_declared_as_text():
    encoder, _ = fitted(mixed(), text=["Code", "colour"])
    assert {text.name for text in encoder.texts} == {"note", "travel", "code", "colour"}


def test_it_remembers_what_training_saw():
    encoder, _ = fitted(mixed())
    day, size = encoder.numbers
    assert size.quantiles == pytest.approx([i / 10 for i in range(21)])
    assert day.gap_share == pytest.approx(0.1)
    assert size.gap_share == 0
    assert encoder.shares == {"colour": [0.7, 0.3]}


def test_standard_scaling_keeps_a_nearly_blank_pixel_small_and_leaves_other_columns_alone():
    skewed = np.random.default_rng(0).lognormal(0, 2, N)
    encoder, columns = fitted({"pixel": [0] * (N - 1) + [3], "skewed": skewed})
    inputs = encoder.encode(columns)
    assert np.abs(inputs[:, 0]).max() == pytest.approx(5)
    np.testing.assert_allclose(inputs[:, 1], (skewed - skewed.mean()) / skewed.std(), rtol=1e-6)
    assert encoder.encode({"pixel": np.array([255.0]), "skewed": np.zeros(1)})[0, 0] == 8


def test_the_week_turns_at_local_midnight():
    encoder, _ = fitted({"day": 19_000 + np.arange(N) * 0.7})
    tokyo = dataclasses.replace(
        encoder.numbers[0], format=Format("date", zone_hours=9), cycles=["week"]
    )
    utc_hours = np.array([14, 16, 24 + 14])  # 23:00, then 01:00 and 23:00 of the next day
    encoder = dataclasses.replace(encoder, numbers=[tokyo])
    inputs = encoder.encode({"day": 19_000 + utc_hours / 24})
    weeks = inputs[:, 1:].tolist()
    assert weeks[0] != weeks[1] == weeks[2]


def number_for(values, scaling):
    return fit_number("x", Format("number"), np.array(values, float), scaling)


@pytest.mark.parametrize("scaling", ["standard", "robust", "ranked"])
@pytest.mark.parametrize("sentinels", [[-999] * 70, [1e9] * 3, [77] * 800, [-999, -998] * 60])
@pytest.mark.parametrize("real", [np.random.default_rng(0).normal(size=130), np.arange(130) % 5])
def test_a_sentinel_value_leaves_the_scale_of_the_other_values(scaling, sentinels, real):
    clean = number_for(real, scaling)
    with_sentinels = number_for([*real, *sentinels], scaling)
    assert with_sentinels.scale(real) == pytest.approx(clean.scale(real))
    scaled_sentinel = with_sentinels.scale(np.array(sentinels[0], float))
    assert np.abs(clean.scale(real)).max() < abs(scaled_sentinel) <= 8


@pytest.mark.parametrize(
    "x", [np.r_[np.zeros(120), np.exp(np.linspace(0, 9, 80))], np.arange(200) % 2 * 1000]
)
def test_zeros_among_amounts_and_a_column_of_two_values_are_no_sentinels(x):
    number = number_for(x, "standard")
    assert (number.center, number.spread) == pytest.approx((x.mean(), x.std()))
