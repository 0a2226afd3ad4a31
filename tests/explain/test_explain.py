import dataclasses
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, cli, pets, predict, read_csv, refusal, sets, train_table, write_table

from mlpcls import files
from mlpcls.data.splits import TEST
from mlpcls.explain.explanation import explain
from mlpcls.prediction.model_file import load_classifier
from mlpcls.report.headline import headline
from mlpcls.report.plots.figure_data import FigureData
from mlpcls.runs.records import PlotInputs


def explained(run):
    return json.loads(cli("explain", run, "--json", "--no-plots").stdout)


def test_it_finds_what_made_the_labels_after_the_table_has_gone():
    rng = np.random.default_rng(0)
    table = {
        "tenure": rng.integers(0, 72, 600),
        "noise": rng.normal(size=600).round(2),
        "contract": rng.choice(["monthly", "yearly"], 600),
        "calls": rng.integers(0, 4, 600),
    }
    risk = (
        -table["tenure"] / 12
        + 2 * (table["contract"] == "monthly")
        + table["calls"] / 2
        + rng.normal(size=600) / 2
    )
    run = train_table(
        write_table("t.csv", table | {"y": np.where(risk > 0, "gone", "stays")}), "engine=autograd"
    )
    Path("t.csv").unlink()

    shown = cli("explain", run).stdout
    assert "p(gone) falls from" in shown.splitlines()[1]
    assert (run / "importance.png").exists()
    assert (run / "effects.png").exists()
    found = explained(run)
    assert list(found["importance"]) == ["tenure", "contract", "calls", "noise"]
    assert (
        abs(found["importance"]["noise"])
        < 0.02
        < found["importance"]["calls"] - found["spread"]["calls"]
    )
    contract = found["effects"]["contract"]
    assert contract["values"][np.argmax(contract["probabilities"]["gone"])] == "monthly"
    assert found["effects"]["calls"]["values"] == [0, 1, 2, 3]
    assert "needs a run's folder" in refusal("explain", run / "model.safetensors")


def test_a_date_a_text_and_a_missing_value_each_stay_one_column_among_three_classes():
    rng = np.random.default_rng(0)
    days = np.datetime64("2024-01-01") + rng.integers(0, 200, 500)
    words = rng.choice(
        ["please", "help", "today", "order", "box", "with", "thanks", "again", "soon"], (500, 5)
    )
    words[::4, 2] = "refund"
    is_weekend = ~np.is_busday(days)
    table = {
        "day": days,
        "note": list(map(" ".join, words)),
        "size": [i % 7 or "" for i in range(500)],
    }
    table["y"] = np.select([words[:, 2] == "refund", is_weekend], ["money", "late"], "fine")
    effects = explained(train_table(write_table("t.csv", table), "engine=autograd"))["effects"]

    assert set(effects) == {"day", "note", "size"}
    late = dict(zip(effects["day"]["values"], effects["day"]["probabilities"]["late"], strict=True))
    assert set(sorted(late, key=late.get)[-2:]) == {"Sat", "Sun"}
    assert (
        effects["note"]["values"][np.argmax(effects["note"]["probabilities"]["money"])] == "refund"
    )
    assert sum(effects["size"]["gap"].values()) == pytest.approx(1)


def test_a_value_that_hardly_any_row_has_is_not_tried():
    table = pets(400) | {"calls": [9, 9, *np.arange(398) % 3]}
    run = train_table(
        write_table("t.csv", table), "dataset.split=[1,0,0]", "folds=2", "engine=autograd"
    )
    assert explained(run)["effects"]["calls"]["values"] == [0, 1, 2]


@pytest.mark.parametrize(("split", "used"), [("[0.6,0.2,0.2]", "dev"), ("[0.8,0,0.2]", "train")])
def test_test_rows_play_no_part(split, used):
    run = train_table(
        write_table("t.csv", pets()), "folds=1", f"dataset.split={split}", "engine=autograd"
    )
    classifier = load_classifier(run / "model.safetensors")
    view = PlotInputs.load(run)
    spoilt = dataclasses.replace(
        view, inputs=np.where(view.splits[:, None] == TEST, np.nan, view.inputs)
    )
    wanted, found = explain(classifier, view.sample()), explain(classifier, spoilt.sample())
    assert (found.split, found.importances) == (used, wanted.importances)
    for name, effect in wanted.partial_dependence.items():
        np.testing.assert_array_equal(
            found.partial_dependence[name].probabilities, effect.probabilities
        )


def test_a_read_only_run_is_explained(monkeypatch):
    def refuse(path):
        raise PermissionError(13, "Permission denied")

    run = train_table(write_table("t.csv", pets()))
    monkeypatch.setattr(files, "whole_file", refuse)
    result = cli("explain", run)
    assert "colour" in result.stdout and "can't be saved" in result.stderr


def test_a_run_in_format_1_is_explained():
    shutil.copytree(ROOT / "tests/stored/format-1", "stored")
    found = explained("stored/finished")
    assert found["importance"].keys() == found["effects"].keys()
    assert max(found["importance"].values()) > 0.05
    assert "unfinished" in refusal("explain", "stored/unfinished")


def test_a_users_own_module_is_explained_and_gives_reasons():
    Path("net.py").write_text(
        "from torch import nn\nNet = lambda n_inputs, n_outputs: nn.Linear(n_inputs, n_outputs)"
    )
    table = pets() | {"note": [f"box {i % 7} came late, order {i}" for i in range(120)]}
    write_table("t.csv", table)
    cli(
        "train",
        "t.csv",
        "--target=y",
        "--out=run",
        "--no-plots",
        "--model=net.py:Net",
        *sets("epochs=20", "folds=2"),
    )
    assert "p(" in cli("explain", "run", "--no-plots", "--model=net.py:Net").stdout
    assert "--model net.py:Net" in refusal("explain", "run")
    first = predict("run", "t.csv", "--reasons=4", "--model=net.py:Net")[0]
    reason = 'note = "box 0 came late, order 0" ('
    assert sum(cell.startswith(reason) for cell in first.values()) == 1


def test_the_report_and_explain_agree_and_give_noise_no_part():
    rng = np.random.default_rng(0)
    table = {f"noise_{j}": rng.normal(size=3_000).round(2) for j in range(20)}
    table["cause"] = rng.normal(size=3_000).round(2)
    table["y"] = table["cause"] + rng.normal(size=3_000) / 2 > 0
    run = train_table(write_table("t.csv", table), "epochs=4")
    found = explained(run)
    report = FigureData(run)

    in_report = [(name, each.increase) for name, each in report.explanation.importances.items()]
    assert in_report == list(found["importance"].items())
    assert headline(report)[-1] == "It relies most on 'cause'."
    directions = {name: effect["direction"] for name, effect in found["effects"].items()}
    assert directions.pop("cause").startswith("p(")
    assert set(directions.values()) == {"no clear effect"}


def test_an_observed_rate_is_of_the_rows_that_it_names():
    rng = np.random.default_rng(0)
    tenure = rng.integers(0, 72, 600)
    stays = tenure / 12 + rng.logistic(size=600) > 2
    table = {"tenure": tenure, "b": rng.normal(size=600), "y": np.where(stays, "stays", "gone")}
    run = train_table(write_table("t.csv", table))
    dev = [int(row["row"]) - 1 for row in read_csv(run / "rows.csv") if row["split"] == "dev"]
    direction = explained(run)["effects"]["tenure"]["direction"]

    first, last = re.findall(r"observed ([\d.]+) for (\d+) to (\d+)", direction)
    for rate, low, high in (first, last):
        is_named = (tenure[dev] >= int(low)) & (tenure[dev] <= int(high))
        assert rate == f"{1 - stays[dev][is_named].mean():.3f}"
