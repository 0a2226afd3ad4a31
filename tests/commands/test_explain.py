import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, cli, pets, refusal, train_table, write_table

from mlpcls.analysis.explanation import explain
from mlpcls.data.splits import TEST
from mlpcls.model import storage
from mlpcls.model.classifier import Classifier
from mlpcls.report import drawing


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr(drawing, "write_explanation", lambda explanation, folder: [])


def explained(run):
    return json.loads(cli("explain", run, "--json").stdout)


def test_it_finds_what_made_the_labels_after_the_table_has_gone():
    rng = np.random.default_rng(0)
    table = {
        "tenure": rng.integers(0, 72, 600),
        "noise": rng.normal(size=600).round(2),
        "contract": rng.choice(["monthly", "yearly"], 600),
        "calls": rng.integers(0, 4, 600),
    }
    risk = -table["tenure"] / 12 + 2 * (table["contract"] == "monthly") + table["calls"] / 2 + rng.normal(size=600) / 2
    run = train_table(write_table("t.csv", table | {"y": np.where(risk > 0, "gone", "stays")}), "engine=autograd")
    Path("t.csv").unlink()

    shown = cli("explain", run).stdout
    assert "p(gone) falls from" in shown.splitlines()[1]
    assert (run / "importance.png").exists()
    assert (run / "effects.png").exists()
    found = explained(run)
    assert list(found["importance"]) == ["tenure", "contract", "calls", "noise"]
    assert abs(found["importance"]["noise"]) < 0.02 < found["importance"]["calls"] - found["spread"]["calls"]
    contract = found["effects"]["contract"]
    assert contract["values"][np.argmax(contract["probabilities"]["gone"])] == "monthly"
    assert found["effects"]["calls"]["values"] == [0, 1, 2, 3]
    assert "model file holds no rows" in refusal("explain", run / "model.safetensors")


@pytest.mark.usefixtures("no_figures")
def test_a_date_a_text_and_a_gap_each_stay_one_column_among_three_classes():
    rng = np.random.default_rng(0)
    days = np.datetime64("2024-01-01") + rng.integers(0, 200, 500)
    words = rng.choice(["please", "help", "today", "order", "box", "with", "thanks", "again", "soon"], (500, 5))
    words[::4, 2] = "refund"
    is_weekend = ~np.is_busday(days)
    table = {"day": days, "note": list(map(" ".join, words)), "size": [i % 7 or "" for i in range(500)]}
    table["y"] = np.select([words[:, 2] == "refund", is_weekend], ["money", "late"], "fine")
    effects = explained(train_table(write_table("t.csv", table), "engine=autograd"))["effects"]

    assert set(effects) == {"day", "note", "size"}
    late = dict(zip(effects["day"]["values"], effects["day"]["probabilities"]["late"], strict=True))
    assert set(sorted(late, key=late.get)[-2:]) == {"Sat", "Sun"}
    assert effects["note"]["values"][np.argmax(effects["note"]["probabilities"]["money"])].strip("…") in "refund"
    assert sum(effects["size"]["gap"].values()) == pytest.approx(1)


@pytest.mark.parametrize(("split", "used"), [("[0.6,0.2,0.2]", "dev"), ("[0.8,0,0.2]", "train")])
def test_test_rows_play_no_part(split, used):
    run = train_table(write_table("t.csv", pets()), "folds=1", f"dataset.split={split}", "engine=autograd")
    classifier = Classifier.load(run / "model.safetensors")
    with storage.loading(run / "view.safetensors", "view") as (view, _):
        spoilt = view | {"inputs": np.where(view["splits"][:, None] == TEST, np.nan, view["inputs"])}
    wanted, found = explain(classifier, view), explain(classifier, spoilt)
    assert (found.split, found.importances) == (used, wanted.importances)
    for name, effect in wanted.effects.items():
        np.testing.assert_array_equal(found.effects[name].probabilities, effect.probabilities)


@pytest.mark.usefixtures("no_figures")
def test_a_run_in_format_1_is_explained():
    shutil.copytree(ROOT / "tests/stored/format-1", "stored")
    found = explained("stored/finished")
    assert found["importance"].keys() == found["effects"].keys()
    assert max(found["importance"].values()) > 0.05
    assert "unfinished" in refusal("explain", "stored/unfinished")
