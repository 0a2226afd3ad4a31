"""The code that comes with a state_dict is run, and must give what `predict` gives."""

import json
from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest
from support import cli, column, pets, predict, read_csv, sets, write_table

N_ROWS = 200


def train(table, *settings, options=()):
    usual = ["preset=textbook", "epochs=30", "hidden_size=[6,4]", "engine=autograd"]
    path = write_table("t.csv", table)
    cli("train", path, "--target=y", "--out=run", "--no-plots", *sets(*usual, *settings), *options)


def check_printed_code(table, passed=None, options=()):
    """Predict a table in both ways, and return the export's notes.

    The code gets the file's own text, except in the columns that are `passed` as values.
    """
    path = write_table("new.csv", table)
    wanted = predict("run", path, *options)
    rows = read_csv(path)
    for name, values in (passed or {}).items():
        for row, value in zip(rows, values, strict=True):
            row[name] = value

    result = cli("export", "run", "--out=m.pt", *options)
    assert "mlpcls" not in result.stdout
    code = {}
    exec(result.stdout, code)
    labels, probabilities = code["predict"](rows)
    assert labels == [row["prediction"] for row in wanted]
    for index, name in enumerate(code["CLASSES"]):
        assert probabilities[:, index].numpy() == pytest.approx(
            column(wanted, f"p_{name}"), abs=2e-6
        )
    return result.stderr


@pytest.mark.parametrize("scaling", ["none", "standard", "robust", "ranked"])
def test_numbers_with_outliers_and_missing_values(scaling):
    table = pets(N_ROWS)
    table["a"][:30] = ["", "NA", -999] * 10
    table["pixel"] = [0] * (N_ROWS - 12) + [1, 2] * 6  # nearly constant, so it is clipped
    train(table, f"scaling={scaling}", "dataset.missing=[-999]")

    table["b"][40:44] = ["", "inf", 1e3, "-999.0"]
    table["pixel"][50] = 500
    assert not check_printed_code(table)


@pytest.mark.parametrize(
    "settings",
    [
        "costs={dog:5} calibrate=true",
        "costs=balanced loss=cross_entropy calibrate=true",
        "norm=batch dropout=0.2",
        "norm=layer bias=false",
    ],
)
def test_costs_calibration_and_layers(settings):
    table = pets(N_ROWS)
    table["y"][::7] = ["dog"] * len(table["y"][::7])  # noise, so that costs move predictions
    train(table, *settings.split())
    assert not check_printed_code(table)


def test_categories_in_other_spellings_and_three_classes():
    table = pets(N_ROWS) | {
        "gene '\"": ["AA", "Aa", "aa", "AA"] * (N_ROWS // 4),
        "region": ["NA", "EU", "", "refused", "12"] * (N_ROWS // 5),
        "member": ["yes", "no"] * (N_ROWS // 2),
    }
    table["y"][:40] = ['it\'s "odd"'] * 40
    train(table, "dataset.missing={region: [refused]}")

    table["colour"][:6] = ["RED", " Blue. ", "ｒｅｄ", "green", "", "?"]
    table["gene '\""][:2] = ["aA", "NA"]
    table["region"][:6] = ["na", "N/A", "null", "12.0", "eu", "Refused"]
    table["member"][:3] = ["TRUE", "0", "maybe"]
    assert not check_printed_code(table)


@pytest.mark.parametrize("zone", ["", "+05:30"])
def test_dates_and_their_cycles(zone):
    minutes = np.random.default_rng(0).integers(1_500_000, size=N_ROWS)
    times = np.datetime64("2021-01-01T00:00:00") + minutes * 60
    table = pets(N_ROWS) | {"opened": [f"{time}{zone}" for time in times]}
    table["opened"][:10] = [""] * 10
    train(table)

    table["opened"][10:13] = ["2022-03-05 23:50:00", "2022-03-05T23:50:00-08:00", "2030-01-01"]
    assert not check_printed_code(table)


def test_cells_that_need_the_reader_are_named_and_passed_as_values():
    rng = np.random.default_rng(0)
    seconds = rng.integers(4_000, 80_000, N_ROWS).tolist()
    percents = rng.integers(100, size=N_ROWS).tolist()
    days = (np.datetime64("2021-01-01") + rng.integers(900, size=N_ROWS)).tolist()
    passed = {
        "call": [timedelta(seconds=value) for value in seconds],
        "rate": [percent / 100 for percent in percents],
        "price": rng.integers(5_000, size=N_ROWS).tolist(),
        "day": days,
        "embedding": rng.normal(size=(N_ROWS, 8)).round(3).tolist(),
    }
    table = pets(N_ROWS) | {
        "call": [str(duration) for duration in passed["call"]],
        "rate": [f"{percent}%" for percent in percents],
        "price": [f"${price:,}" for price in passed["price"]],
        "day": [f"{day:%d/%m/%Y}" for day in days],
        "embedding": [json.dumps(vector) for vector in passed["embedding"]],
    }
    for name in passed:
        table[name][0] = ""
        passed[name][0] = None
    train(table)
    notes = check_printed_code(table, passed)
    assert all(repr(name) in notes for name in passed)


def test_a_users_own_module_is_imported(monkeypatch):
    cli("init", "net")
    Path("net.py").rename("exported_net.py")
    monkeypatch.syspath_prepend(Path.cwd())
    options = ["--model=exported_net.py:Net"]
    table = pets(N_ROWS) | {"shop": [f"s{index % 40}" for index in range(N_ROWS)]}
    table["a"][:20] = [""] * 20
    train(table, "hidden_size=3", options=options)
    assert not check_printed_code(table, options=options)


def test_text_is_said_to_need_more_than_plain_code(monkeypatch):
    Path("text_net.py").write_text("from torch import nn\nNet = lambda i, o: nn.Linear(i, o)")
    monkeypatch.syspath_prepend(Path.cwd())
    options = ["--model=text_net.py:Net"]
    notes = [f"box {index % 7} came late, order {index}" for index in range(N_ROWS)]
    train(pets(N_ROWS) | {"note": notes}, options=options)

    result = cli("export", "run", "--out=m.pt", *options)
    assert "can't encode the text in 'note'" in result.stderr
    code = {}
    exec(result.stdout, code)
    assert "model" in code
    assert "predict" not in code
