"""Marking a class: `train --timeout`, and `compare` on runs of which some went wrong."""

import json
import shutil
import sys
from pathlib import Path

import pytest
from support import ROOT, cli, pets, read_csv, refusal, spawn, summary, train, write_table

WORKING = "from torch.nn import Linear as Net\n"
RAISING = "def Net(n_inputs, n_outputs):\n    return hidden\n"
EXITING = "import sys\nsys.exit()\n"

# The imports come before the clock starts, so that a slow computer still reaches the user's code.
RUN_WITH_LIMIT = """
import pathlib, runpy
from mlpcls.commands import timeout
timeout.GRACE_SECONDS = 2
with timeout.time_limit(1, pathlib.Path("run")):
    runpy.run_path("net.py")
"""
PRELOADED_COMMAND = """
import mlpcls.cli, mlpcls.ensemble.cluster, mlpcls.report.present, mlpcls.runs.lifecycle
mlpcls.cli.main()
"""
CATCHING = """
def forward():
    while True:
        try:
            if forward is None:
                break
        except BaseException:
            pass
forward()
"""
WAITING_IN_A_LIBRARY = """
import io, sys, threading
sys.stderr = io.StringIO()
threading.Event().wait()
"""


def submit(name, code, status):
    Path(f"{name}.py").write_text(code)
    options = ["--set=epochs=3", "--no-plots", "--timeout=600", f"--out=runs/{name}"]
    cli("train", "moons", f"--model={name}.py:Net", *options, status=status)


@pytest.mark.parametrize(("code", "lines"), [(CATCHING, range(3, 9)), (WAITING_IN_A_LIBRARY, [4])])
def test_a_timeout_names_the_users_line(code, lines):
    Path("net.py").write_text(code)
    process = spawn("-c", RUN_WITH_LIMIT, command=[sys.executable])
    message = process.communicate()[1]
    assert process.returncode == 1
    assert any(f"after 1 s, at line {line} of net.py" in message for line in lines)
    assert message == f"Error: {Path('run/error.txt').read_text()}"


def test_a_timeout_ends_even_one_endless_call():
    Path("net.py").write_text("import itertools\nsum(itertools.count())\n")
    process = spawn("-c", RUN_WITH_LIMIT, command=[sys.executable])
    assert 'net.py", line 2' in process.communicate()[1]
    assert process.returncode == 1


def test_train_ends_a_submission_that_loops_as_it_is_imported():
    Path("net.py").write_text("while True:\n    pass\n")
    command = [sys.executable, "-c", PRELOADED_COMMAND]
    process = spawn("train", "moons", "--model=net.py:Net", "--timeout=3", command=command)
    message = process.communicate()[1]
    assert process.returncode == 1
    assert "of net.py" in message
    assert "Traceback" not in message and "Warning" not in message


@pytest.mark.parametrize("seconds", ["0", "-1", "nan", "inf"])
def test_a_timeout_must_be_a_length_of_time(seconds):
    assert "--timeout" in refusal("train", "moons", f"--timeout={seconds}", "--out=run")


def test_every_submission_gets_a_row_that_says_how_it_ended():
    submit("ann", WORKING, status=0)
    submit("bob", RAISING, status=2)
    submit("cho", EXITING, status=2)
    shutil.copytree("runs/ann", "runs/dee")
    Path("runs/dee/metrics.json").unlink()
    shutil.copytree("runs/ann", "runs/eve")
    Path("runs/eve/rows.csv").write_text("nothing")
    wild = ["--set=lr=1e12", "--set=activation=relu", "--no-plots", "--out=runs/fay"]
    cli("train", "moons", *wild, "--timeout=600", status=1)
    expected = {
        "ann": ("finished", ""),
        "bob": ("failed", "name 'hidden' is not defined"),
        "cho": ("failed", "called exit()"),
        "dee": ("unfinished", "--resume"),
        "eve": ("damaged", "rows.csv"),
        "fay": ("diverged", ""),
        "=gus": ("missing", "no such run"),
    }
    runs = [f"runs/{name}" for name in expected]

    shown = cli("compare", *runs, "--out=marks.csv").stdout
    rows = read_csv("marks.csv")
    listed = json.loads(cli("compare", *runs, "--json").stdout)["runs"]
    for row, entry, (status, reason) in zip(rows, listed, expected.values(), strict=True):
        assert row["status"] == entry["status"] == status
        assert reason in row["reason"] and reason in shown
        assert bool(row["test_accuracy"]) == (status in ("finished", "diverged"))
    ann = summary(Path("runs/ann"))
    assert float(rows[0]["test_accuracy"]) == pytest.approx(ann["test"]["accuracy"])
    assert rows[0]["findings"] == ", ".join(finding["code"] for finding in ann["findings"])
    assert "diverged" in rows[5]["findings"]
    assert rows[6]["run"] == "'=gus"
    assert not Path("outputs").exists()

    assert "already exists" in refusal("compare", *runs, "--out=marks.csv")
    assert "marks.csv" in refusal("compare", *runs, "--out=marks.xlsx")
    assert "failed" in cli("compare", "runs/ann", "runs/bob", "--json").stdout
    assert "None of these runs" in refusal("compare", "runs/bob", "runs/cho")
    cli("compare", "runs/bob", "--out=one.csv")
    assert list(read_csv("one.csv")[0]) == list(rows[0])


def test_marks_on_a_table_that_the_class_never_saw():
    run = train(write_table("t.csv", pets()), "preset=textbook", "epochs=3", target="y")
    hidden = write_table("hidden.csv", pets(seed=1))
    shown = cli("compare", "absent", run, "--data", hidden, "--out=marks.csv").stdout
    assert "absent has no scores" in shown
    absent, present = read_csv("marks.csv")
    wanted = json.loads(cli("evaluate", run, "--data", hidden, "--json").stdout)["accuracy"]
    assert absent["accuracy"] == ""
    assert float(present["accuracy"]) == pytest.approx(wanted, abs=1e-6)


def test_a_run_that_is_resumed_forgets_its_failure():
    run = Path(shutil.copytree(ROOT / "tests/stored/format-3/lab-unfinished", "run"))
    (run / "error.txt").write_text("Timed out")
    cli("train", "--resume", run, "--no-plots", "--timeout=600")
    assert not (run / "error.txt").exists()
