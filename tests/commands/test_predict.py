import csv
import io
import json
import os
import re
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import (
    as_text_cell,
    cli,
    column,
    pets,
    predict,
    read,
    read_csv,
    refusal,
    spawn,
    summary,
    train_table,
    write_table,
)

from mlpcls.data.reading import cell_blocks
from mlpcls.spreadsheet import csv_text


@pytest.fixture
def run():
    return train_table(write_table("t.csv", pets()), "patience=3")


def test_a_saved_model_predicts_as_it_did_in_training(run):
    Path("alone.safetensors").write_bytes((run / "model.safetensors").read_bytes())
    predicted, stored = predict("alone.safetensors", "t.csv"), read_csv(run / "rows.csv")
    assert list(predicted[0]) == ["prediction", "p_cat", "p_dog"]
    assert {row["prediction"] for row in predicted} == {"cat", "dog"}
    test = np.array([row["split"] == "test" for row in stored])
    np.testing.assert_allclose(
        column(predicted, "p_dog")[test], column(stored, "p_dog")[test], atol=1e-6
    )


def test_a_prediction_depends_on_neither_other_rows_nor_column_order(run):
    table, whole = pets() | {"extra": range(120)}, column(predict(run, "t.csv"), "p_dog")

    @settings(max_examples=25)
    @given(
        st.lists(st.integers(0, 119), min_size=1, max_size=9),
        st.permutations(list(table)),
        st.booleans(),
    )
    def check(rows, names, has_target):
        write_table(
            "new.csv",
            {name: [table[name][i] for i in rows] for name in names if has_target or name != "y"},
        )
        np.testing.assert_allclose(column(predict(run, "new.csv"), "p_dog"), whole[rows], atol=1e-6)

    check()


def test_a_new_file_may_be_saved_another_way_or_read_in_many_chunks(run, monkeypatch):
    wanted, text = column(predict(run, "t.csv"), "p_dog"), Path("t.csv").read_text()
    monkeypatch.setattr(cell_blocks, "BLOCK_CHARACTERS", 500)
    for other in (text.replace(",", ";").replace(".", ","), text.upper(), text.split("\n", 1)[1]):
        Path("new.csv").write_text(other)
        np.testing.assert_allclose(column(predict(run, "new.csv"), "p_dog"), wanted, atol=1e-6)


def test_new_categories_and_missing_values_get_finite_predictions_and_one_note(run):
    write_table(
        "new.csv", {"a": [1, "", 1e300], "b": ["NA", 1, 1], "colour": ["green", "", "green"]}
    )
    result = cli("predict", run, "--data", "new.csv")
    assert result.stderr.count("2 cells") == result.stderr.count("a: 1 value far outside") == 1
    rows = predict(run, "new.csv")
    np.testing.assert_allclose(column(rows, "p_cat") + column(rows, "p_dog"), [1, 1, 1], atol=1e-6)


def test_columns_are_read_as_training_read_them():
    table = pets() | {
        "code": ["01", "02", "x3"] * 40,
        "day": ["25/03/2020", "02/03/2020", "03/02/2020"] * 40,
    }
    run = train_table(write_table("t.csv", table))
    write_table(
        "new.csv", {name: values[1:2] for name, values in table.items()}
    )  # alone, 02 and 02/03 are ambiguous
    assert column(predict(run, "new.csv"), "p_dog") == pytest.approx(
        column(predict(run, "t.csv"), "p_dog")[1], abs=1e-6
    )


def test_identifiers_and_kept_columns_lead_as_they_were_written():
    table = {"id": [f"{i * 7 + 3:05}" for i in range(120)]} | pets()
    rows = predict(
        train_table(write_table("t.csv", table)), "t.csv", "--keep", "colour", "--keep", "y"
    )
    assert list(rows[0])[:4] == ["id", "colour", "y", "prediction"]
    assert [row["id"] for row in rows] == table["id"]


def test_a_table_that_does_not_fit_is_refused(run):
    write_table("new.csv", {"a": [1], "color": ["red"]})
    assert "missing 2 columns: b, colour" in refusal(
        "predict", run, "--data", "new.csv", "--out", "p.csv"
    )
    write_table("new.csv", {"a": ["tall"], "b": [1], "colour": ["red"]})
    assert "should hold numbers" in refusal("predict", run, "--data", "new.csv")
    assert "missing the target" in refusal("evaluate", run, "--data", "new.csv")
    assert "never saw" in refusal(
        "evaluate", run, "--data", write_table("new.csv", pets(labels=("owl", "fox")))
    )


def test_labels_that_the_model_never_saw_count_as_errors(run):
    table = pets(seed=5)
    table["y"][:12] = ["fox"] * 12
    predictions = [row["prediction"] for row in predict(run, write_table("new.csv", table))]
    result = cli("evaluate", run, "--data=new.csv", "--json")
    assert "count as errors, in 12 rows: fox" in result.stderr
    assert json.loads(result.stdout)["accuracy"] == pytest.approx(
        np.mean(np.array(predictions) == table["y"])
    )
    for options in ([], ["--by=colour"], ["--set=costs={dog: 3}"]):
        assert (
            "fox" in cli("evaluate", run / "model.safetensors", "--data=new.csv", *options).stdout
        )


def test_evaluate_scores_a_labelled_table(run):
    table = pets(50, ("CAT.", "dog"), seed=3)
    table["y"][0] = ""
    score = json.loads(
        cli("evaluate", run, "--data", write_table("new.csv", table), "--json").stdout
    )
    right = [
        row["prediction"] == label.lower().strip(".")
        for row, label in zip(predict(run, "new.csv"), table["y"], strict=True)
    ]
    assert (score["rows"], score["accuracy"]) == (49, pytest.approx(np.mean(right[1:])))


def test_labels_never_become_formulas_and_read_back_as_they_were():
    labels = ["=1+1", "$5-$10", "-1", "+", "@me", "-x", "'=y"]
    run = train_table(
        write_table(
            "t.csv",
            pets(140) | {"y": [f"'{each}" if each[0] == "'" else each for each in labels] * 20},
        )
    )
    assert sorted(summary(run)["classes"]) == sorted(labels)
    assert [row["label"] for row in read_csv(run / "rows.csv")[:7]] == [
        "'=1+1",
        "$5-$10",
        "-1",
        "+",
        "'@me",
        "'-x",
        "''=y",
    ]
    assert read(run / "rows.csv", target="label")["label"][:7] == labels


def test_chinese_labels_survive_an_ascii_locale():
    run = train_table(write_table("t.csv", pets(labels=("是", "否"))))
    assert '"是"' in (run / "metrics.json").read_text(encoding="utf-8")
    assert "是" in cli("evaluate", run).stdout
    cli("predict", run, "--data", "t.csv", "--out", "p.csv")
    assert Path("p.csv").read_bytes().startswith("\ufeffprediction,p_否,p_是".encode())
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert (
        spawn("predict", run, "--data", "t.csv", env=ascii_only)
        .communicate()[0]
        .startswith("prediction,p_否,p_是")
    )


def test_a_label_cannot_drive_the_terminal():
    run = train_table(write_table("t.csv", pets(labels=("[red]cat", "\x1b[2Jdog"))))
    shown = cli("evaluate", run).stdout
    assert "[red]cat" in shown
    assert "\x1b" not in shown


def test_a_model_trained_on_decimal_commas_reads_an_ordinary_csv():
    run = train_table(
        write_table(
            "t.csv",
            {
                name: [str(each).replace(".", ",") for each in values]
                for name, values in pets().items()
            },
            delimiter=";",
        )
    )
    Path("points.csv").write_text("a,b,colour\n1.125,-1.375,red\n")
    Path("commas.csv").write_text("a;b;colour\n1,125;-1,375;red\n")
    Path("clear.csv").write_text("a,b,colour\n1.1250,-1.3750,red\n")
    assert predict(run, "points.csv") == predict(run, "commas.csv") == predict(run, "clear.csv")


def test_predicting_loads_no_training_code(run):
    process = spawn(
        "predict",
        run,
        "--data",
        "t.csv",
        command=[sys.executable, "-X", "importtime", "-m", "mlpcls"],
    )
    imported = {line.rpartition("|")[2].strip() for line in process.communicate()[1].splitlines()}
    assert "mlpcls.prediction.classifier" in imported
    assert not imported & {
        "mlpcls.training",
        "mlpcls.diagnostics",
        "torch",
        "numba",
        "sklearn",
        "matplotlib",
    }


def test_costs_move_the_threshold_and_no_probability(run):
    plain = predict(run, "t.csv")
    stored = train_table("t.csv", "patience=3", "costs={dog: 4}")
    for costly in (
        predict(run, "t.csv", "--set", "costs={dog: 4}"),
        predict(stored / "model.safetensors", "t.csv"),
    ):
        assert [row["p_dog"] for row in costly] == [row["p_dog"] for row in plain]
        assert [row["prediction"] == "dog" for row in costly] == (
            column(plain, "p_dog") > 0.2
        ).tolist()
        assert costly != plain
    assert predict(stored, "t.csv", "--set", "costs=null") == plain
    assert predict(stored, "t.csv", "--set", "costs.cat=4") == plain
    assert "Did you mean 'dog'" in refusal(
        "predict", run, "--data", "t.csv", "--set", "costs={dgo: 4}"
    )
    assert "costs" in refusal("predict", run, "--data", "t.csv", "--set", "costs={dog: -1}")


def test_reasons_quote_the_cells_and_add_up(run):
    table = pets(30, seed=1)
    table["a"] = [f"{each:.3f}" for each in table["a"]]
    table["b"][0] = ""
    rows = predict(run, write_table("new.csv", table), "--reasons", 4)
    assert list(rows[0]) == [
        "prediction",
        "p_cat",
        "p_dog",
        "reason_1",
        "reason_2",
        "reason_3",
        "reason_4",
    ]
    positive = min(
        ("dog", "cat"), key=lambda name: summary(run)["train"]["per_class"][name]["rows"]
    )
    starts = []
    for i, row in enumerate(rows):
        found = [
            re.fullmatch(r"(\w+) = (.+) \(([-+][\d.]+)\)", row[f"reason_{n}"]).groups()
            for n in (1, 2, 3)
        ]
        assert {name: cell for name, cell, _ in found} == {
            name: str(table[name][i]) or "(missing)" for name in ("a", "b", "colour")
        }
        values = [float(share) for *_, share in found]
        assert values == sorted(values, reverse=row["prediction"] == positive)
        assert row["reason_4"] == ""
        starts.append(float(row[f"p_{positive}"]) - sum(values))
    assert np.ptp(starts) < 0.03  # three values, each rounded
    assert "limit" in refusal("predict", run, "--data", "new.csv", "--reasons", 10**9)


def test_a_submission_has_two_columns_and_no_mark():
    table = {"id": [f"{i * 7 + 3:05}" for i in range(120)]} | pets()
    run = train_table(write_table("t.csv", table))
    cli("predict", run, "--data", "t.csv", "--submission", "--out", "s.csv")
    lines = ["id,y", *(f"{row['id']},{row['prediction']}" for row in predict(run, "t.csv"))]
    assert Path("s.csv").read_bytes().decode().split("\n") == [*lines, ""]
    assert list(predict(run, "t.csv", "--submission", "--keep", "colour")[0]) == ["colour", "y"]
    assert "no --reasons" in refusal(
        "predict", run, "--data", "t.csv", "--submission", "--reasons", 1
    )


def test_both_commands_name_the_columns_that_drifted(run):
    table = pets(seed=1)
    write_table("same.csv", table)
    write_table(
        "moved.csv", table | {"a": [30 * each for each in table["a"]], "colour": [""] * 120}
    )
    for command in ("predict", "evaluate"):
        assert cli(command, run, "--data", "same.csv").stderr == ""
        assert sorted(
            re.findall(r"(?m)^  (\w+): ", cli(command, run, "--data", "moved.csv").stderr)
        ) == ["a", "colour"]


def test_reading_in_chunks_keeps_the_order_and_the_errors(run, monkeypatch):
    wanted = column(predict(run, "t.csv"), "p_dog")
    monkeypatch.setattr(cell_blocks, "BLOCK_CHARACTERS", 500)
    np.testing.assert_allclose(column(predict(run, "t.csv"), "p_dog"), wanted, atol=1e-6)
    Path("open.csv").write_text(Path("t.csv").read_text() + '1,2,"red,cat\n')
    assert "quote" in refusal("predict", run, "--data", "open.csv", "--out", "p.csv")


@given(st.lists(st.text("=+-@'\t\r\n\",.e1a é", max_size=5), min_size=1, max_size=20))
def test_columns_are_guarded_and_quoted_like_single_cells(cells):
    text = csv_text([pl.Series(cells), pl.Series(range(len(cells)))], header=False)
    assert [row[0] for row in csv.reader(io.StringIO(text, newline=""))] == list(
        map(as_text_cell, cells)
    )
