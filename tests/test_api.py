"""`mlpcls.train`, `mlpcls.load`, and the notebook."""

import html
import json
import shutil
from pathlib import Path

import nbclient
import nbformat
import numpy as np
import pandas as pd
import pytest
from support import ROOT, cli, column, pets, read_csv, summary, train, weights
from torch import nn

import mlpcls

SMALL = {"epochs": 12, "hidden_size": 16, "folds": 2, "plots": False}


def test_it_writes_the_folder_that_the_command_line_writes(capsys):
    run = mlpcls.train(
        "moons", hidden_size=8, epochs=20, noise=0.2, dataset={"seed": 1}, plots=False
    )
    assert "640 train" in capsys.readouterr().err
    theirs = train("moons", "hidden_size=8", "epochs=20", "dataset.noise=0.2", "dataset.seed=1")
    assert run.folder == Path("outputs/moons").absolute()
    assert {path.name for path in run.folder.iterdir()} == {path.name for path in theirs.iterdir()}
    for name in ("config.yaml", "model.safetensors", "history.csv", "rows.csv"):
        assert (run.folder / name).read_bytes() == (theirs / name).read_bytes()

    loaded = mlpcls.load(theirs)
    assert loaded.metrics == summary(theirs) and loaded.config == run.config
    assert loaded.history["dev_loss"] == pytest.approx(
        column(read_csv(theirs / "history.csv"), "dev_loss")
    )
    assert f"accuracy {summary(theirs)['test']['accuracy']:.4f}" in repr(loaded)
    assert "majority" not in repr(loaded).splitlines()[1]
    assert mlpcls.load().folder == run.folder


@pytest.mark.parametrize("labels", [(False, True), (3, 12), ("0", "1")], ids=str)
def test_a_frames_run_holds_its_table_and_can_move(labels):
    frame = pd.DataFrame(pets(labels=labels))
    frame["zip"] = pd.Categorical(frame.index % 3)
    frame["joined"] = pd.date_range("2021-01-01", periods=len(frame), tz="Europe/Paris")
    run = mlpcls.train(frame, target="y", out="here", quiet=True, **SMALL)
    assert run.metrics["features"]["categorical"] == ["colour", "zip"]
    assert run.model.classes_.dtype == np.array(labels).dtype
    tested = frame[[row["split"] == "test" for row in read_csv("here/rows.csv")]]
    assert run.model.score(tested, tested["y"]) == run.metrics["test"]["accuracy"]

    moved = Path(shutil.move("here", "there"))
    assert json.loads(cli("evaluate", moved, "--json").stdout)["loss"] == pytest.approx(
        run.metrics["test"]["loss"]
    )
    np.testing.assert_array_equal(weights(train(moved / "config.yaml")), weights(moved))


@pytest.mark.parametrize(
    ("arguments", "wanted"),
    [
        ({}, "Name the column"),
        ({"target": "why"}, "^the data frame: target: no column 'why'"),
        ({"target": [0, 1]}, "as one pair"),
        ({"target": "y", "hiden_size": 3}, "Did you mean 'hidden_size'"),
        ({"target": "y", "model": nn.Linear(5, 1)}, r"given the shape \[61, 4\]"),
    ],
)
def test_bad_arguments_are_refused_and_leave_nothing(arguments, wanted):
    with pytest.raises(mlpcls.InputError, match=wanted):
        mlpcls.train(pd.DataFrame(pets()), **arguments)
    assert not list(Path().iterdir())


@pytest.mark.parametrize("position", [-1, np.int64(3)])
def test_the_target_may_be_a_position(position):
    run = mlpcls.train(pd.DataFrame(pets()), target=position, quiet=True, **SMALL)
    assert run.metrics["classes"] == ["cat", "dog"]


def test_a_run_from_before_opens_and_notes_speak_of_the_frame(capsys):
    stored = mlpcls.load(ROOT / "tests/stored/format-1/finished")
    assert len(stored.history["epoch"]) == 12 and "majority accuracy" in repr(stored)
    frame = pd.DataFrame(pets())
    frame.loc[0, "y"] = None
    mlpcls.train(frame, target="y", **SMALL)
    assert "the data frame: skipped 1 row without a label" in capsys.readouterr().err


def test_a_run_of_an_own_module_needs_it_again():
    run = mlpcls.train("moons", model=nn.Linear, epochs=20, plots=False)
    points = np.array([[-1, 1], [2, -1]])
    assert (
        mlpcls.load(model=nn.Linear).model.predict(points).tolist()
        == run.model.predict(points).tolist()
        == [0, 1]
    )
    with pytest.raises(mlpcls.InputError, match="model=Linear"):
        mlpcls.load().model.predict(points)


def test_a_diverged_run_is_returned_with_its_finding(capsys):
    run = mlpcls.train("moons", lr=1e6, activation="relu", quiet=True, plots=False)
    assert [finding["code"] for finding in run.findings] == ["diverged"]
    assert "[diverged]" in capsys.readouterr().err
    assert run.plot("loss").axes[0].lines


def test_a_script_that_imports_the_kernel_keeps_notes_off_its_output(capsys):
    pytest.importorskip("ipykernel")
    mlpcls.train("moons", epochs=1, plots=False)
    assert "640 train" in capsys.readouterr().err


def test_the_notebook_runs_in_a_real_kernel(monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(Path("ipython").absolute()))
    notebook = nbformat.read(ROOT / "docs/tour.ipynb", as_version=4)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert not any(cell.outputs for cell in cells)
    nbclient.NotebookClient(notebook, timeout=300).execute()

    training, boundary, report, own, _, predicted = (cell.outputs for cell in cells)
    assert "640 train" in training[0].text
    assert not [
        output.text for cell in cells for output in cell.outputs if output.get("name") == "stderr"
    ]
    assert "image/png" in boundary[0].data and "image/png" in own[-1].data
    assert Path("outputs/moons/report.html").read_text("utf-8") in html.unescape(
        report[0].data["text/html"]
    )
    assert "'setosa', 'versicolor', 'virginica'" in predicted[0].data["text/plain"]
