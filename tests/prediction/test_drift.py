import dataclasses
import json
import re
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from support import as_in_format_1, cli, make_config, pets, refusal, train_table, write_table

from mlpcls.data import load
from mlpcls.data.reading import cell_blocks
from mlpcls.data.reading.columns import Text
from mlpcls.prediction.drift import noise
from mlpcls.prediction.drift.monitor import DriftMonitor
from mlpcls.prediction.drift.sample import RowSample
from mlpcls.prediction.model_file import load_classifier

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
    trained = write_table("trained.csv", {name: cells[:200] for name, cells in table.items()})
    classifier = load_classifier(
        train_table(trained, "dataset.split=[1,0,0]") / "model.safetensors"
    )
    if request.param == "format 1":
        classifier = dataclasses.replace(classifier, encoder=as_in_format_1(classifier.encoder))

    def find(rows=FRESH, **changes):
        monitor = DriftMonitor(classifier)
        for chunk in np.array_split(rows, min(2, len(rows))):
            columns = {name: column[chunk] for name, column in data.columns.items()}
            for name, change in changes.items():
                columns[name] = change(columns[name])
            monitor.encode(columns)
        monitor.report()
        return {note.column for note in monitor.notes}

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


def customers(n, seed):
    """Tenure and `autopay` drive the label. `height` and `paper` do nothing."""
    rng = np.random.default_rng(seed)
    tenure = rng.integers(0, 73, n)
    autopay = rng.random(n) < 0.45
    leaves = 0.6 - 0.05 * tenure - 1.5 * autopay + rng.logistic(size=n) > 0
    return {
        "tenure": tenure,
        "height": rng.normal(170, 10, n).round(1),
        "autopay": np.where(autopay, "Yes", "No"),
        "paper": np.where(rng.random(n) < 0.6, "Yes", "No"),
        "y": np.where(leaves, "leave", "stay"),
    }


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("drift")
    table = write_table(folder / "t.csv", customers(4_000, seed=0))
    return train_table(table, out=folder / "run")


def drift_of(run, table):
    shown = cli("evaluate", run, "--data", write_table("new.csv", table), "--json").stdout
    return {entry["column"]: entry for entry in json.loads(shown)["drift"]}


def test_a_modest_shift_is_noted_only_if_it_moves_the_predictions(run):
    table = customers(2_000, seed=1)
    assert drift_of(run, table) == {}
    assert drift_of(run, table | {"height": table["height"] + 3}) == {}

    longer = np.minimum(table["tenure"] + 8, 72)
    (entry,) = drift_of(run, table | {"tenure": longer}).values()
    assert (entry["column"], entry["new"]) == ("tenure", np.median(longer))
    assert entry["training"] == pytest.approx(np.median(customers(4_000, seed=0)["tenure"]), abs=1)
    assert f"{entry['new']:g}, against {entry['training']:g}" in entry["note"]


def test_swapped_columns_are_noted_with_the_old_and_the_new_frequency(run):
    table = customers(2_000, seed=1)
    drift = drift_of(run, table | {"autopay": table["paper"], "paper": table["autopay"]})
    assert list(drift) == ["autopay"]
    value = re.search(r"'(\w+)'", drift["autopay"]["note"])[1]
    assert drift["autopay"]["new"] == np.mean(table["paper"] == value)
    assert drift["autopay"]["training"] == pytest.approx({"Yes": 0.45, "No": 0.55}[value], abs=0.02)


@pytest.mark.parametrize("n_rows", [1, 2_000])
def test_one_negative_tenure_is_noted(run, n_rows):
    table = customers(n_rows, seed=1)
    table["tenure"][0] = -5
    shown = cli("predict", run, "--data", write_table("new.csv", table)).stderr
    assert "tenure: 1 value far outside training's range, 0 to 72, such as -5." in shown


def test_one_far_value_in_a_long_file_is_noted_unless_the_tail_is_heavy():
    def table(seed):
        return customers(1_000, seed) | {
            "spend": np.random.default_rng(seed).lognormal(0, 2, 1_000)
        }

    run = train_table(write_table("t.csv", table(seed=0)))
    new = table(seed=1)
    for name in ("height", "spend"):
        new[name][0] = 10 * table(seed=0)[name].max()
    drift = drift_of(run, new)
    assert list(drift) == ["height"]
    assert drift["height"]["new"] == new["height"][0]


def test_unchanged_files_are_quiet_19_times_in_20(run):
    classifier = load_classifier(run / "model.safetensors")
    for n_rows in (1, 10, 100, 2_000):
        n_alarms = 0
        for seed in range(1, 61):
            table = customers(n_rows, seed)
            categories = {name: Text.from_cells(table[name]) for name in ("autopay", "paper")}
            monitor = DriftMonitor(classifier)
            inputs = monitor.encode(table | categories)
            monitor.add_predictions(classifier.log_probabilities(inputs))
            monitor.report()
            n_alarms += bool(monitor.notes)
        assert n_alarms <= 3


def test_strict_writes_nothing_even_if_only_the_last_row_is_at_fault(run, monkeypatch):
    monkeypatch.setattr(cell_blocks, "BLOCK_CHARACTERS", 2_000)
    table = customers(500, seed=1)
    arguments = ["predict", run, "--data", write_table("new.csv", table)]
    assert cli(*arguments, "--strict").stdout == cli(*arguments).stdout

    table["tenure"][-1] = -5
    write_table("new.csv", table)
    assert "tenure" in refusal(*arguments, "--strict", "--out=p.csv")
    assert not Path("p.csv").exists()
    for options in ([], ["--flagged"]):
        assert cli(*arguments, "--strict", *options, status=2).stdout == ""


def test_unknown_categories_count_as_drift(run):
    table = customers(200, seed=1) | {"paper": ["Maybe"] * 200}
    assert drift_of(run, table)["paper"]["kind"] == "unknown_category"
    assert "--strict" in refusal("predict", run, "--data=new.csv", "--strict")


def test_a_rare_unknown_category_is_no_drift_where_training_had_rare_ones():
    cities = [f"city {i % 40}" for i in range(1_000)]
    cities[::200] = [f"village {i}" for i in range(5)]
    run = train_table(write_table("t.csv", pets(1_000) | {"city": cities}))
    table = pets(5, seed=1) | {"city": [*cities[1:5], "hamlet"]}
    assert drift_of(run, table) == {}


def test_the_margins_for_noise_are_those_of_scipy():
    critical_value = stats.kstwobign.isf(noise.FALSE_ALARM_RATE / 20)
    assert noise.ks_noise(100, 400, 20) == pytest.approx(critical_value * np.hypot(0.1, 0.05))
    for n_counted, mean in ((1, 0.05), (4, 1.5), (900, 850.0)):
        wanted = stats.poisson.sf(n_counted - 1, mean)
        assert noise.poisson_tail(n_counted, mean) == pytest.approx(wanted)


def test_the_sample_of_a_long_sorted_table_comes_from_all_of_it():
    sample = RowSample(n_inputs=1, n_numbers=1)
    for values in np.split(np.arange(60_000.0), 4):
        sample.add(values[:, None].astype(np.float32), [values])
    assert len(sample.inputs) < 60_000
    np.testing.assert_array_equal(sample.inputs, sample.numbers)
    assert stats.kstest(sample.numbers[:500, 0], "uniform", (0, 60_000)).pvalue > 0.01
