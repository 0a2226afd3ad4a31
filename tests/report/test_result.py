"""What `train` says before and after it trains on a table."""

import dataclasses
import os
import re
import shlex
import subprocess
import sys
from html import unescape
from pathlib import Path

import numpy as np
import pytest
from support import MLPCLS, cli, pets, read_csv, sets, summary, train_table, write_table

import mlpcls
from mlpcls.config.loading import Request
from mlpcls.report.all_rows import all_rows_advice
from mlpcls.report.model_comparison import against_baselines, compare_scores
from mlpcls.report.page import run_page
from mlpcls.report.plots.figure_data import FigureData
from mlpcls.runs.records import read_summary

QUICK = ("recipes=1", "folds=2", "epochs=3")
JARGON = re.compile("silu|Muon|backprop|autograd")
HALF_A_SCREEN = 12  # lines


def trained(table, *words, name="t.csv", target="y"):
    write_table(name, table)
    return cli("train", name, f"--target={target}", "--no-plots", "--out=run", *words)


def page_text(run):
    return unescape(run_page(FigureData(Path(run)), {}, {}))


def dated_pets(n=600):
    days = np.datetime64("2024-01-01") + np.random.default_rng(0).permutation(n)
    return pets(n) | {"day": days.astype(str)}


def test_a_default_plan_is_plain_the_result_is_short_and_the_report_has_the_network():
    result = trained(pets(), *sets(*QUICK))
    assert "Training    2 networks, on " in result.stderr
    assert not JARGON.search(result.stderr + result.stdout)
    assert len([line for line in result.stdout.splitlines() if line]) <= HALF_A_SCREEN
    assert re.search(r"2 members of [\d-]+ silu.*optimizer muon.* on cpu", page_text("run"))


@pytest.mark.parametrize(
    ("words", "blames_the_key"),
    [([], True), (["--model=net.py:Net"], False), (["--set=preset=textbook"], False)],
)
def test_a_key_is_said_to_rule_out_the_portfolio_only_where_it_does(words, blames_the_key):
    Path("net.py").write_text("from torch.nn import Linear as Net", encoding="utf-8")
    plan = trained(pets(), *sets("lr=0.01", "epochs=2", "folds=2"), *words).stderr
    assert "lr 0.01" in plan and "parameters" in plan
    assert ("none, since setting lr asks for one network" in plan) == blames_the_key
    assert ("Portfolio" in plan) == blames_the_key


def test_where_time_matters_the_result_opens_with_later_rows_and_each_period_is_scored():
    table = dated_pets() | {"w": np.arange(600) % 3 + 1}
    shown = trained(table, *sets(*QUICK, "dataset.order=day", "dataset.weight=w")).stdout
    stored = summary(Path("run"))
    days = table["day"]
    newest = np.sort(days)[-120:]
    first_line = (
        f"On later rows, expect about what the newest rows gave ({newest[0]} to {newest[-1]}): "
        f"accuracy {stored['test']['accuracy']:.2f}."
    )
    weight = table["w"][days >= newest[0]].sum()
    assert shown.splitlines()[0] == first_line
    for text in (shown, page_text("run")):
        assert first_line in text
        assert f"120 test rows have a total weight of {weight}." in text

    is_right = np.array([row["label"] == row["prediction"] for row in read_csv("run/rows.csv")])
    assert [period["split"] for period in stored["periods"]] == ["dev"] * 5 + ["test"] * 2
    assert sum(period["rows"] for period in stored["periods"]) == 600
    for period in stored["periods"]:
        start, end = period["period"].split(" to ")
        rows = (days >= start) & (days <= end)
        expected = np.average(is_right[rows], weights=table["w"][rows])
        assert period["accuracy"] == pytest.approx(expected)

    bars = mlpcls.load("run").plot("periods").axes[0].patches
    assert [bar.get_width() for bar in bars] == [each["accuracy"] for each in stored["periods"]]


def test_a_test_file_is_not_called_the_newest_rows_and_leaves_no_rows_to_gain():
    write_table("test.csv", dated_pets(60))
    settings = sets(*QUICK, "dataset.order=day", "dataset.test_path=test.csv")
    shown = trained(dated_pets(), *settings).stdout
    assert "ater rows" not in shown and "mlpcls train" not in shown
    assert {period["split"] for period in summary(Path("run"))["periods"]} == {"dev"}


def test_a_folder_with_its_own_test_rows_leaves_no_rows_to_gain():
    Path("data").mkdir()
    write_table("data/train.csv", pets())
    write_table("data/test.csv", pets(40, seed=1))
    shown = cli("train", "data", "--target=y", "--no-plots", *sets(*QUICK)).stdout
    assert "on 40 rows" in shown and "mlpcls train" not in shown


def test_columns_that_give_the_label_away_come_first_and_can_be_the_target():
    rng = np.random.default_rng(0)
    kinds = rng.integers(3, size=450)
    table = {name: rng.normal(size=450).round(2) for name in "xz"}
    table |= {name: (kinds == kind).astype(int) for kind, name in enumerate("abc")}
    shown = trained(table, *sets(*QUICK), target="a").stdout
    assert shown.startswith("[leak] The label can be read off 'b', 'c' together.")
    assert shown.count("[leak]") == 1 and "--target a,b,c" in shown

    run = train_table("t.csv", target="a,b,c", out="all")
    assert [row["label"] for row in read_csv(run / "rows.csv")] == ["abc"[kind] for kind in kinds]
    assert cli("evaluate", run).stdout.startswith("Accuracy")


def test_a_difference_within_noise_is_a_tie_and_all_baselines_are_judged_on_one_split():
    result = read_summary(train_table(write_table("t.csv", pets())))
    close = result.dev | {"accuracy": result.dev["accuracy"] + 0.0005, "p_value": 1.0}
    weak = result.dev | {"accuracy": 0.1, "p_value": 0.001}
    result = dataclasses.replace(result, trees={"dev": close}, baseline={"dev": weak, "test": weak})
    assert against_baselines(result)[0] == (
        "On the 96 dev rows, which outnumber the test rows, the network is tied with "
        "gradient-boosted trees, and ahead of logistic regression."
    )
    assert "new and old are tied" in compare_scores({"old": result.dev, "new": close}, "96 rows")

    result = dataclasses.replace(result, trees={"test": close})
    assert against_baselines(result)[0].startswith("On the 24 test rows, the network is tied with")


def test_the_last_line_trains_on_all_rows_when_it_is_pasted_into_a_shell():
    table = dated_pets(200)
    table["it's y"] = table.pop("y")
    Path("my net.py").write_text("from torch.nn import Linear as Net", encoding="utf-8")
    settings = sets(*QUICK, "dataset.split=[100,50,50]", "costs={cat: 2}", "dataset.order=day")
    words = ["--model=my net.py:Net", *settings]
    shown = trained(table, *words, name="my pets (1).csv", target="it's y").stdout

    join = subprocess.list2cmdline if os.name == "nt" else shlex.join
    pasted = shown.splitlines()[-1].replace("mlpcls", join(MLPCLS), 1)
    again = subprocess.check_output(f"{pasted} --no-plots --quiet", shell=True, text=True)
    stored = summary(Path("outputs/my pets (1)"))
    assert (stored["train"]["rows"], stored["test"]) == (200, None)
    assert stored["train"]["costs"]["cat"] == 2 and stored["history_of"] == "own"
    assert again.startswith("Later rows may score lower") and "mlpcls train" not in again


def test_the_command_is_quoted_for_windows_and_needs_no_request(monkeypatch):
    run = train_table(write_table("t.csv", pets()), out="my run")
    from_config = all_rows_advice(run, read_summary(run)).command
    if os.name != "nt":
        cli(*shlex.split(from_config)[1:], "--no-plots", "--out=all")
        assert summary(Path("all"))["train"]["rows"] == 120

    result = read_summary(run)
    monkeypatch.setattr(sys, "platform", "win32")
    advice = all_rows_advice(run, result, Request(r"C:\My Data\t.csv", "a,b"))
    assert advice.command == (
        r'mlpcls train "C:\My Data\t.csv" --target "a,b" --set "dataset.split=[1,0,0]"'
    )
