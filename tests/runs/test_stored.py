"""Never regenerate the files under tests/stored: they stand for the runs that users have."""

import gzip
import json
import pickle
import shutil
from datetime import datetime
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from support import (
    ROOT,
    cli,
    column,
    pets,
    predict,
    read_csv,
    refusal,
    summary,
    train_table,
    write_table,
)

from mlpcls.data import splits
from mlpcls.data.reading import detection
from mlpcls.planning import encoded_dataset

STORED = ROOT / "tests/stored"
OWN_MODULE = ["--model", "stored/net.py:network"]


def test_a_stored_run_of_format_1_opens_whole():
    run = Path(shutil.copytree(STORED / "format-1", "stored")) / "finished"
    score = json.loads(cli("evaluate", run, "--json").stdout)
    assert score["confusion"] == summary(run)["test"]["confusion"]
    assert score["loss"] == pytest.approx(summary(run)["test"]["loss"], abs=1e-5)
    rows = read_csv(run / "rows.csv")
    test = np.array([row["split"] == "test" for row in rows])
    np.testing.assert_allclose(
        column(predict(run, "stored/pets.csv"), "p_dog")[test],
        column(rows, "p_dog")[test],
        atol=1e-5,
    )
    cli("plot", run, "--animate")
    cli("train", "--resume", "stored/unfinished", "--no-plots")
    resumed, whole = (
        column(read_csv(folder / "history.csv"), "dev_loss")
        for folder in (Path("stored/unfinished"), run)
    )
    np.testing.assert_allclose(resumed, whole, atol=1e-3)


def test_a_resumed_format_1_run_with_folds_scores_each_fold_at_its_best_epoch():
    shutil.copytree(STORED / "format-1", "stored")
    cli("train", "--resume", "stored/unfinished", "--no-plots")
    resumed, whole = (summary(Path("stored", name)) for name in ("unfinished", "finished"))
    assert resumed["dev"]["confusion"] == whole["dev"]["confusion"]
    assert not resumed["dev_is_held_out"]


def test_a_format_1_run_with_codes_short_years_and_free_text_behaves_as_it_did():
    """The files beside the run hold what that release printed."""
    run = Path(shutil.copytree(STORED / "format-1-traits", "stored")) / "members"
    table = "stored/members.csv"
    for split, wanted in (
        ("test", summary(run)["test"]),
        ("dev", json.loads(Path("stored/members-dev.json").read_text())),
    ):
        score = json.loads(cli("evaluate", run, "--split", split, "--json").stdout)
        assert (score["confusion"], score["loss"]) == (
            wanted["confusion"],
            pytest.approx(wanted["loss"], abs=1e-5),
        )
    then, now = read_csv("stored/members-predicted.csv"), predict(run, table)
    assert [(row["id"], row["prediction"]) for row in now] == [
        (row["id"], row["prediction"]) for row in then
    ]
    np.testing.assert_allclose(column(now, "p_stay"), column(then, "p_stay"), atol=1e-5)
    cli("plot", run)

    cli("export", run, "--out", "m.onnx")
    rows = read_csv(table)
    feeds = {
        "zip": column(rows, "zip"),
        "born": np.array(
            [
                (datetime.strptime(row["born"], "%d/%m/%y") - datetime(1970, 1, 1)).days
                for row in rows
            ]
        )
        * 1.0,
        "crp": np.array([float(row["crp"].replace("<5", "nan")) for row in rows]),
        "region": np.array([row["region"] for row in rows], object),
    }
    agrees = np.array(
        [not row["born"].endswith("/69") for row in rows]
    )  # strptime alone puts 69 in the past
    exported = onnxruntime.InferenceSession("m.onnx").run(["probabilities"], feeds)[0]
    np.testing.assert_allclose(exported[agrees, 1], column(then, "p_stay")[agrees], atol=1e-4)

    Path(table).write_text(Path(table).read_text().replace(",EU,", ",Asia,", 1))
    assert "has changed" in refusal("evaluate", run)


def test_an_unfinished_format_1_run_notices_an_edit():
    shutil.copytree(STORED / "format-1", "stored")
    table = Path("stored/pets.csv")
    table.write_text(table.read_text().replace("-", ""))
    assert "has changed" in refusal("evaluate", "stored/unfinished")


def test_a_run_neither_detects_formats_nor_deals_rows_again(monkeypatch):
    run = train_table(write_table("t.csv", pets()))
    for module, name in (
        (detection, "detect"),
        (splits, "assign_splits"),
        (encoded_dataset, "assign_folds"),
    ):
        monkeypatch.setattr(module, name, None)
    for split in ("train", "dev", "test"):
        assert (
            json.loads(cli("evaluate", run, "--split", split, "--json").stdout)
            == summary(run)[split]
        )


@pytest.mark.parametrize("as_text", [False, True])
def test_an_edit_of_one_millisecond_is_noticed(as_text):
    moments = 1_700_000_000_000 + np.random.default_rng(0).integers(10**9, size=120)

    def write():
        return write_table(
            "t.csv", pets() | {"at": moments.astype("datetime64[ms]") if as_text else moments}
        )

    run = train_table(write())
    cli("evaluate", run)
    moments[7] += 1
    write()
    assert "has changed" in refusal("evaluate", run)


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize(("name", "options"), [("portfolio", []), ("own-module", OWN_MODULE)])
def test_a_stored_run_of_a_later_format_opens_whole(name, options, version):
    """The files beside the runs hold what that release printed."""
    run = Path(shutil.copytree(STORED / f"format-{version}", "stored")) / name
    for split in ("train", "dev", "test"):
        score = json.loads(cli("evaluate", run, "--split", split, "--json", *options).stdout)
        wanted = summary(run)[split]
        assert (score["confusion"], score["costs"]) == (wanted["confusion"], wanted["costs"])
        assert score["loss"] == pytest.approx(wanted["loss"], abs=1e-5)
    then, now = (
        read_csv(f"stored/{name}-predicted.csv"),
        predict(run, "stored/reviews.csv", *options),
    )
    assert [(row["id"], row["prediction"]) for row in now] == [
        (row["id"], row["prediction"]) for row in then
    ]
    np.testing.assert_allclose(column(now, "p_yes"), column(then, "p_yes"), atol=1e-5)
    cli("plot", run, "--all", *options)
    cli("explain", run, "--no-plots", *options)
    assert (run / "report.html").exists()


def test_an_unfinished_portfolio_of_format_2_keeps_its_base_and_trains_todays_other_recipes():
    shutil.copytree(STORED / "format-2", "stored")
    cli("train", "--resume", "stored/unfinished", "--no-plots")
    resumed, whole = (summary(Path("stored", name)) for name in ("unfinished", "portfolio"))
    assert [each["name"] for each in resumed["recipes"]] == ["base", "linear", "periodic"]
    assert resumed["recipes"][0]["dev_accuracy"] == whole["recipes"][0]["dev_accuracy"]
    assert resumed["dev"]["accuracy"] > whole["dev"]["accuracy"] - 0.03


@pytest.mark.parametrize("name", ["portfolio", "muon", "lab", "own-module"])
def test_an_unfinished_run_of_format_3_ends_as_it_would_have(name):
    shutil.copytree(STORED / "format-3", "stored")
    resumed = Path(f"stored/{name}-unfinished")
    whole = Path("stored", name)
    options = OWN_MODULE if name == "own-module" else []
    notes = cli("train", "--resume", resumed, "--no-plots", *options).stderr
    assert "epoch 0" not in notes and "has changed" not in notes
    for curve in ("train_loss", "dev_loss"):
        ours, theirs = (column(read_csv(run / "history.csv"), curve) for run in (resumed, whole))
        np.testing.assert_allclose(ours, theirs, atol=1e-3)
    assert summary(resumed)["dev_is_held_out"] == summary(whole)["dev_is_held_out"]
    assert summary(resumed)["test"]["loss"] == pytest.approx(
        summary(whole)["test"]["loss"], abs=1e-3
    )


def test_an_edit_of_a_module_of_format_3_is_noticed():
    run = Path(shutil.copytree(STORED / "format-3", "stored")) / "own-module"
    assert "has changed" not in cli("evaluate", run, *OWN_MODULE).stderr
    code = Path("stored/net.py")
    code.write_text(code.read_text().replace("ReLU", "Tanh"))
    assert "has changed" in cli("evaluate", run, *OWN_MODULE).stderr


@pytest.mark.parametrize("version", [2, 3])
def test_a_pickled_estimator_predicts_as_it_did(version):
    folder = STORED / f"format-{version}"
    estimator = pickle.loads(gzip.decompress((folder / "estimator.pickle.gz").read_bytes()))
    table = pd.read_csv(folder / "reviews.csv")
    then = pd.read_csv(folder / "estimator-predicted.csv")
    for model in (estimator, pickle.loads(pickle.dumps(estimator))):
        assert model.predict(table).tolist() == then["prediction"].tolist()
        np.testing.assert_allclose(model.predict_proba(table)[:, 1], then["p_yes"], atol=1e-5)
        assert model.config_.hidden_size == (6,)


@pytest.mark.parametrize("version", [2, 3])
def test_an_older_run_leaves_out_its_training_rows(version):
    run = Path(shutil.copytree(STORED / f"format-{version}", "stored")) / "portfolio"
    table = shutil.copy("stored/reviews.csv", "copy.csv")
    score = json.loads(cli("evaluate", run, "--data", table, "--json").stdout)
    assert score["confusion"] == summary(run)["test"]["confusion"]

    Path("stored/reviews.csv").unlink()
    result = cli("evaluate", run, "--data", table, "--json")
    if version == 2:
        assert "doesn't know which rows" in result.stderr
    else:
        assert json.loads(result.stdout) == score


def test_a_format_1_run_survives_the_sorting_of_its_rows():
    run = Path(shutil.copytree(STORED / "format-1", "stored")) / "finished"
    before = cli("evaluate", run).stdout
    lines = pd.read_csv(run / "rows.csv", dtype=str)
    lines.sort_values("p_dog").to_csv(run / "rows.csv", index=False)
    assert cli("evaluate", run).stdout == before
