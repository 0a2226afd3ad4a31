"""Scoring a new file: the list to act on, crossed segments, and rows beside their own columns."""

import csv
import datetime
import io
import json
import re
from pathlib import Path

import numpy as np
import pytest
from support import cli, column, pets, predict, read_csv, refusal, train, train_table, write_table

from mlpcls.prediction import inference

COSTS = "--set=costs={dog: 5}"


def animals(n, seed):
    """About three in ten are dogs."""
    table = pets(n, seed=seed)
    rng = np.random.default_rng(seed + 9)
    is_dog = np.add(table["a"], table["b"]) + rng.normal(0, 0.9, n) > 0.9
    return table | {"shop": rng.choice(["A & B", "C"], n), "y": np.where(is_dog, "dog", "cat")}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("monthly")
    return train_table(write_table(folder / "t.csv", animals(1_500, seed=0)), out=folder / "run")


@pytest.fixture
def run(trained):
    write_table("new.csv", animals(1_000, seed=1))
    return trained


def test_flagged_rows_are_counted_and_listed_with_the_hits_to_expect(run, monkeypatch):
    rows = predict(run, "new.csv", COSTS)
    flagged = [index for index, row in enumerate(rows) if row["prediction"] == "dog"]
    flagged.sort(key=lambda index: -float(rows[index]["p_dog"]))
    monkeypatch.setattr(inference, "CHUNK_VALUES", 200)
    assert [int(row["row"]) - 1 for row in predict(run, "new.csv", COSTS, "--flagged")] == flagged

    shown = cli("predict", run, "--data=new.csv", COSTS, "--out=all.csv").stderr
    expected_hits = column(rows, "p_dog")[flagged].sum()
    assert f"Flagged {len(flagged)} of 1,000 rows as 'dog'." in shown
    assert f"about {expected_hits:.0f} of them" in shown
    hits = np.sum(animals(1_000, seed=1)["y"][flagged] == "dog")
    assert expected_hits == pytest.approx(hits, rel=0.15)
    assert "no --flagged" in refusal("predict", run, "--data=new.csv", "--flagged", "--submission")


def test_an_empty_list_keeps_its_header(run):
    options = ["--threshold=0.99999999", "--flagged", "--reasons=1"]
    result = cli("predict", run, "--data=new.csv", *options)
    assert result.stdout == "row,prediction,p_cat,p_dog,reason_1\n"
    assert "Flagged 0 of 1,000 rows" in result.stderr


def test_class_weights_promise_no_hits():
    run = train_table(write_table("t.csv", animals(200, seed=0)), "class_weight=balanced")
    shown = cli("predict", run, "--data=t.csv", "--flagged").stderr
    assert "Flagged" in shown
    assert "Expect" not in shown


def test_a_top_list_says_how_many_of_its_rows_meet_the_precision(run):
    n_flagged = len(predict(run, "new.csv", "--precision=0.8", "--flagged"))
    arguments = ["predict", run, "--data=new.csv", "--precision=0.8"]
    assert f"only {n_flagged} of the 600 listed rows" in cli(*arguments, "--top=600").stderr
    assert "only" not in cli(*arguments, "--top=10").stderr
    assert len(predict(run, "new.csv", "--precision=0.8", "--top=600", "--flagged")) == n_flagged


@pytest.mark.parametrize(("goal", "other"), [("precision", "recall"), ("recall", "precision")])
def test_a_goal_is_answered_with_what_it_costs(run, goal, other):
    result = cli("evaluate", run, "--split=dev", f"--{goal}=0.8", "--json")
    reached = json.loads(result.stdout)["per_class"]["dog"][other]
    assert f"Expect a {other} of about {reached:.2f}" in result.stderr
    assert "costs" not in result.stderr


def test_the_thresholds_of_a_table_count_its_own_rows(run):
    shown = cli("evaluate", run, "--data=new.csv").stdout
    assert "Thresholds, on the rows of new.csv" in shown
    n_flagged = int(re.search(r"(?m)^ +0\.500 +(\d+) ", shown)[1])
    assert n_flagged == sum(row["prediction"] == "dog" for row in predict(run, "new.csv"))


def test_crossed_segments_have_their_precision_and_cost(run):
    table = animals(1_000, seed=1)
    is_flagged = np.array([row["prediction"] == "dog" for row in predict(run, "new.csv", COSTS)])
    rows = np.equal(table["colour"], "red") & (table["shop"] == "C")
    is_dog = table["y"] == "dog"
    precision = is_dog[rows & is_flagged].mean()
    cost = (5 * (is_dog & ~is_flagged) + (~is_dog & is_flagged))[rows].mean()

    arguments = ["evaluate", run, "--data=new.csv", "--by=colour", "--by=shop", COSTS]
    assert re.search(
        rf"(?m)^red +C +{rows.sum()} .* {precision:.3f} +{cost:.3f}$", cli(*arguments).stdout
    )
    segments = json.loads(cli(*arguments, "--json").stdout)["by"]
    assert set(segments) == {"red & C", "blue & C", 'red & "A & B"', 'blue & "A & B"'}
    on_split = json.loads(cli("evaluate", run, "--by=colour", "--by=y", "--json").stdout)
    assert sum(each["rows"] for each in on_split["by"].values()) == on_split["rows"]
    assert '--by "colour" --by "shop"' in refusal("evaluate", run, "--by=colour,shop")


def test_a_suspect_label_stands_beside_its_own_columns():
    def with_remarks(n, seed):
        return pets(n, seed=seed) | {"remark": [f"r{seed}-{i % 7}" for i in range(n)]}

    tables = {"dev": with_remarks(200, seed=0), "test": with_remarks(80, seed=1)}
    tables["dev"]["y"][3] = ""  # so that later rows' numbers are not their positions
    settings = [
        f"dataset.test_path={write_table('u.csv', tables['test'])}",
        "dataset.drop=[remark]",
    ]
    run = train_table(write_table("t.csv", tables["dev"]), *settings)
    cli("review", run, "--top=279", "--keep=A", "--keep=remark", "--keep=y", "--out=r.csv")
    rows = read_csv("r.csv")
    assert len(rows) == 279
    for row in rows:
        table = tables[row["split"]]
        for name in ("a", "remark", "y"):
            assert row[name] == str(table[name][int(row["row"]) - 1])
    Path("t.csv").unlink()
    assert "moved" in refusal("review", run, "--keep=a")


def test_a_built_in_data_set_has_columns_to_keep():
    run = train("moons", "epochs=2")
    rows = list(csv.DictReader(io.StringIO(cli("review", run, "--top=5", "--keep=0").stdout)))
    assert list(rows[0])[:5] == ["row", "split", "label", "x1", "suggested_label"]


def test_a_reason_names_the_weekday_and_quotes_a_text():
    rng = np.random.default_rng(0)
    start = datetime.datetime(2024, 1, 1)
    times = [start + datetime.timedelta(minutes=int(m)) for m in rng.integers(200_000, size=300)]
    words = ["the", "parcel", "came", "late", "and", "was", "broken", "please", "send", "another"]
    table = {
        "opened": ["", *(f"{time:%d/%m/%Y %H:%M}" for time in times[1:])],
        "note": [" ".join(rng.choice(words, 6)) for _ in times],
        "y": ["slow" if time.weekday() > 4 else "quick" for time in times],
    }
    run = train_table(write_table("t.csv", table))
    for index, row in enumerate(predict(run, "t.csv", "--reasons=2")):
        note, opened = sorted([row["reason_1"], row["reason_2"]])
        assert note.startswith(f'note = "{table["note"][index]}" (')
        wanted = f"{times[index]:%A %d/%m/%Y %H:%M}" if index else "(missing)"
        assert opened.startswith(f"opened = {wanted} (")
