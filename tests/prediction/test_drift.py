import numpy as np
import pytest
from support import as_in_format_1, cli, make_config, pets, train_table, write_table

from mlpcls.data import load
from mlpcls.data.encoding import fit_encoder
from mlpcls.data.reading.columns import Text
from mlpcls.prediction.drift import DriftMonitor

TRAINED = np.arange(200)
FRESH = np.arange(200, 1_000)


@pytest.fixture(params=["format 2", "format 1"])
def drifted(request):
    """A function that changes some columns of fresh rows, and names the columns that drifted."""
    rng = np.random.default_rng(0)
    table = {
        "tail": rng.lognormal(0, 1, 1_000).round(3),
        "age": rng.integers(18, 80, 1_000),
        "sparse": np.where(rng.random(1_000) < 0.4, "", rng.integers(9, size=1_000).astype(str)),
        "day": np.datetime64("2020-01-01") + rng.integers(0, 300, 1_000),
        "year": rng.integers(2015, 2021, 1_000),
        "kind": rng.choice(["a", "b", ""], 1_000),
        "y": rng.integers(2, size=1_000),
    }
    data = load.load_file(make_config(write_table("t.csv", table), target="y").dataset)
    encoder = fit_encoder(data, TRAINED, "robust", "auto")
    if request.param == "format 1":
        encoder = as_in_format_1(encoder)

    def find(rows=FRESH, **changes):
        monitor = DriftMonitor(encoder, np.array([100, 100]))
        for chunk in np.array_split(rows, min(2, len(rows))):
            columns = {name: column[chunk] for name, column in data.columns.items()}
            for name, change in changes.items():
                columns[name] = change(columns[name])
            monitor.encode(columns)
        return set(monitor.drifted())

    return find


def test_fresh_rows_and_later_dates_raise_no_note(drifted):
    for n_files in (1, 8, 80):
        assert not any(drifted(rows) for rows in np.split(FRESH, n_files))
    assert not drifted(day=lambda days: days + 2_000, year=lambda years: years + 7)


def test_another_unit_is_named(drifted):
    names = drifted(tail=lambda values: values * 30, year=lambda years: years - 2000)
    assert names == {"tail", "year"}
    assert drifted(FRESH[:20], age=lambda years: years * 12) == {"age"}


def test_columns_that_have_gone_missing_are_named(drifted):
    names = drifted(
        sparse=lambda values: values * np.nan,
        kind=lambda text: Text(text.codes * 0, [""]),
        age=lambda years: np.where(years < 40, np.nan, years),
    )
    assert names == {"sparse", "kind", "age"}


@pytest.mark.parametrize("drifted", ["format 2"], indirect=True)
def test_a_shift_within_the_range_and_a_single_extreme_record_are_named(drifted):
    assert drifted(kind=lambda text: Text(text.codes * 0, ["b"])) == {"kind"}
    assert drifted(age=lambda years: 30 + years / 4) == {"age"}
    assert drifted(np.array([200]), age=lambda years: years * 0 + 400) == {"age"}
    assert not any(drifted(np.array([row])) for row in FRESH[:100])


def test_another_language_and_another_mean_prediction_are_noted():
    def sentences(words):
        return list(map(" ".join, np.random.default_rng(0).choice(words.split(), (400, 6))))

    english = "the parcel came late and was broken please send another thanks for your quick help"
    french = "le colis est arrivé tard et cassé merci de renvoyer un autre pour votre aide rapide"
    run = train_table(write_table("t.csv", pets(400) | {"note": sentences(english)}))

    def notes(table, words=english):
        path = write_table("new.csv", table | {"note": sentences(words)})
        return cli("predict", run, "--data", path).stderr

    fresh = pets(400, seed=1)
    assert notes(fresh) == ""
    assert "  note: " in notes(fresh, french)
    moved = notes(fresh | {"a": np.add(fresh["a"], 1.2), "b": np.add(fresh["b"], 1.2)})
    assert "The mean probability of" in moved


def test_the_training_file_raises_no_note_of_unknown_categories():
    cities = [f"city {i}" for i in np.random.default_rng(0).zipf(1.5, 600)]
    table = pets(600) | {"city": cities}
    table["colour"][::60] = [f"rare {i}" for i in range(10)]
    run = train_table(write_table("t.csv", table), "dataset.categorical=[city]")
    assert cli("predict", run, "--data=t.csv").stderr == ""
    path = write_table("new.csv", table | {"city": ["Oz"] * 600})
    assert "city (600)" in cli("predict", run, "--data", path).stderr
