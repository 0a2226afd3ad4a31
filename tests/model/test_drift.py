import numpy as np
import pytest
from support import as_in_format_1, make_config, write_table

from mlpcls.data import load
from mlpcls.data.encoding import fit_encoder
from mlpcls.data.reading.columns import Text
from mlpcls.model.drift import Watch

TRAINED, FRESH = np.arange(200), np.arange(200, 1_000)


@pytest.fixture(params=["format 2", "format 1"])
def drifted(request):
    """Names what has drifted among fresh rows, after each given function has changed its column."""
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
        watch = Watch(encoder, len(TRAINED))
        for chunk in np.array_split(rows, 2):
            watch.encode({name: changes.get(name, lambda same: same)(own[chunk]) for name, own in data.columns.items()})
        return set(watch.drifted())

    return find


def test_fresh_rows_and_later_dates_raise_no_note(drifted):
    for n_files in (1, 8, 80):
        assert not any(drifted(rows) for rows in np.split(FRESH, n_files))
    assert not drifted(day=lambda days: days + 2_000, year=lambda years: years + 7)


def test_another_unit_is_named(drifted):
    assert drifted(tail=lambda values: values * 30, year=lambda years: years - 2000) == {"tail", "year"}
    assert drifted(FRESH[:20], age=lambda years: years * 12) == {"age"}


def test_columns_that_have_gone_missing_are_named(drifted):
    blank = {"sparse": lambda values: values * np.nan, "kind": lambda text: Text(text.codes * 0, [""])}
    assert drifted(**blank, age=lambda years: np.where(years < 40, np.nan, years)) == {"sparse", "kind", "age"}
