"""Nothing is lost: real processes, real signals, and files that aren't what they should be."""

import json
import signal
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
import safetensors.numpy
import torch
from support import (
    ROOT,
    cli,
    pets,
    refusal,
    sets,
    spawn,
    summary,
    train,
    train_table,
    wait_for,
    write_table,
)

from mlpcls import files, storage
from mlpcls.background import second_process
from mlpcls.diagnostics import baselines
from mlpcls.runs import checkpoint

# The first save comes early, so that the job is far from done however fast the machine is.
EAGER = [
    sys.executable,
    "-c",
    "from mlpcls import cli; from mlpcls.runs import checkpoint; "
    "checkpoint.FIRST_SAVE_SECONDS = 0.05; cli.main()",
]
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")


def long_job(engine):
    write_table("t.csv", pets(300))
    epochs = {"autograd": 160, "backprop": 1_000}[engine]
    return [
        "train",
        "t.csv",
        "--target=y",
        "--no-plots",
        *sets(f"engine={engine}", f"epochs={epochs}", "folds=2", "dropout=0.1"),
    ]


def assert_same_run(one, other):
    for name in ("model.safetensors", "history.csv", "rows.csv", "view.safetensors"):
        assert Path(one, name).read_bytes() == Path(other, name).read_bytes()
    assert sorted(path.name for path in Path(one).iterdir()) == sorted(
        path.name for path in Path(other).iterdir()
    )


@posix_only
@pytest.mark.parametrize(
    ("engine", "how", "status"), [("backprop", "SIGINT", 130), ("autograd", "SIGKILL", -9)]
)
def test_a_stopped_run_can_be_scored_and_resumes_to_the_very_same_end(engine, how, status):
    job = long_job(engine)
    cli(*job, "--out=whole")
    process = spawn(*job, "--out=stopped", command=EAGER)
    wait_for(Path("stopped/state.safetensors").exists)
    process.send_signal(signal.SIGSTOP)
    assert "another mlpcls" in cli("train", "--resume", "stopped", status=2).stderr
    process.send_signal(getattr(signal, how))
    process.send_signal(signal.SIGCONT)
    assert (
        "Traceback" not in process.communicate(timeout=60)[1]
    )  # which also waits for the second process to have gone
    assert process.returncode == status
    assert json.loads(cli("evaluate", "stopped", "--json").stdout)["rows"] == 60
    assert "unfinished" in refusal("plot", "stopped")
    for command in (
        ["evaluate", "stopped"],
        ["predict", "stopped/model.safetensors", "--data=t.csv"],
    ):
        assert "is unfinished" in cli(*command).stderr

    table = Path("t.csv").read_bytes()
    write_table("t.csv", pets(300, seed=1))
    assert "has changed" in refusal("train", "--resume", "stopped")
    Path("t.csv").write_bytes(table)
    assert "Resuming after epoch 0" not in cli("train", "--resume", "stopped", "--no-plots").stderr
    assert_same_run("stopped", "whole")
    assert "is finished" in refusal("train", "--resume", "stopped")


@posix_only
def test_a_disk_that_fills_up_loses_nothing():
    import resource

    job = long_job("backprop")
    cli(*job, "--out=whole")
    room = (
        2 * Path("whole/model.safetensors").stat().st_size
    )  # for the model, but not for the state
    process = spawn(
        *job,
        "--out=full",
        command=EAGER,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
    )
    errors = process.communicate()[1]
    assert process.returncode == 1 and "--resume full" in errors and "Traceback" not in errors
    assert cli("evaluate", "full").stdout.startswith("Accuracy")
    cli("train", "--resume", "full", "--no-plots")
    assert_same_run("full", "whole")


def test_a_resume_keeps_early_stopping_where_it_was(monkeypatch):
    job = ["train", "iris", "--no-plots", *sets("patience=20", "folds=4", "batch_size=16")]
    cli(*job, "--out=whole")
    stop_at, original = (
        min(summary(Path("whole"))["best_epochs"]) + 21,
        checkpoint.Checkpointer.after_epoch,
    )

    def save_and_stop(checkpointer, state):
        if state.epoch == stop_at:
            checkpointer.due = 0
            original(checkpointer, state)
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(checkpoint.Checkpointer, "after_epoch", save_and_stop)
        cli(*job, "--out=stopped", status=130)
    cli("train", "--resume", "stopped", "--no-plots")
    assert_same_run("stopped", "whole")


def test_eight_commands_at_once_get_eight_folders():
    processes = [
        spawn("train", "moons", "--no-plots", *sets("epochs=2", f"seed={seed}"))
        for seed in range(8)
    ]
    assert [(process.communicate(), process.returncode)[1] for process in processes] == [0] * 8
    assert len({path.read_bytes() for path in Path().glob("outputs/*/model.safetensors")}) == 8


def test_a_checkpoint_that_cannot_replace_an_open_file_does_not_end_the_run(monkeypatch):
    refusals, replace = iter(range(6)), Path.replace

    def as_on_windows(partial, path):
        if path.suffix == ".safetensors" and path.exists() and next(refusals, None) is not None:
            raise PermissionError(13, "Access is denied", str(path))
        return replace(partial, path)

    monkeypatch.setattr(Path, "replace", as_on_windows)
    monkeypatch.setattr(files, "RETRY_SECONDS", (0,))
    for name, value in (("FIRST_SAVE_SECONDS", 0), ("SAVE_SECONDS", 0), ("MAX_SAVING_SHARE", 1e9)):
        monkeypatch.setattr(checkpoint, name, value)
    cli("train", "moons", "--set=epochs=10", "--no-plots", "--out=run")
    assert next(refusals, None) is None
    assert summary(Path("run"))["test"]


def test_a_failed_write_leaves_the_old_file_and_no_other():
    Path("f").write_text("old")
    with pytest.raises(OSError, match="full"), files.whole_file(Path("f")) as file:
        file.write(b"half")
        raise OSError("full")
    assert [path.read_text() for path in Path().iterdir()] == ["old"]


def test_no_out_destroys_anything():
    run = train_table(write_table("t.csv", pets()))
    before = Path("t.csv").read_bytes()
    for command in (
        ["predict", run, "--data=t.csv"],
        ["export", run],
        ["train", "moons"],
        ["sweep", "moons"],
        ["compare", run, run],
    ):
        for out in ("t.csv", run, "."):
            refusal(*command, "--out", out)
    assert Path("t.csv").read_bytes() == before


def test_a_changed_table_is_never_scored_as_the_test_split_but_a_resaved_one_is():
    run = train_table(write_table("t.csv", table := pets()))
    write_table("t.csv", table, "utf-16", delimiter="\t")
    assert json.loads(cli("evaluate", run, "--json").stdout) == summary(run)["test"]
    write_table("t.csv", {name: values[::-1] for name, values in table.items()})
    assert "has changed" in refusal("evaluate", run)
    Path("t.csv").unlink()
    assert "moved" in refusal("evaluate", run, "--by=colour")


def test_newer_truncated_and_foreign_files_get_a_clear_message():
    run = train("moons", "epochs=2")
    Path("cut.safetensors").write_bytes((run / "model.safetensors").read_bytes()[:-9])
    safetensors.numpy.save_file({"w": np.zeros(2)}, "foreign.safetensors")
    torch.save({"w": torch.zeros(2)}, "pickle.pt")
    storage.save(Path("hollow.safetensors"), "model", {}, {})
    storage.save(Path("newer.safetensors"), "model", {}, {"format_version": 99})
    causes = {
        "cut.safetensors": "cut short",
        "foreign.safetensors": "not a model",
        "pickle.pt": "not from mlpcls",
    }
    for name, cause in (
        causes | {"hollow.safetensors": "damaged", "newer.safetensors": "newer mlpcls"}
    ).items():
        assert cause in refusal("predict", name, "--data", "t.csv")
    (run / "run.json").write_text('{"format_version": 99}')
    assert "newer mlpcls" in refusal("plot", run)


def test_a_model_file_with_a_changed_byte_is_refused():
    whole = (train("moons", "epochs=2") / "model.safetensors").read_bytes()
    old = (ROOT / "tests/stored/format-1/finished/model.safetensors").read_bytes()
    digit = whole.index(b"median") + 12
    for content in (
        whole[:-8] + bytes(8),
        whole[:digit] + b"77" + whole[digit + 2 :],
        old[:-8] + b"\xff" * 8,
    ):
        Path("m.safetensors").write_bytes(content)
        assert "damaged" in refusal("predict", "m.safetensors", "--data=t.csv")


def test_a_failed_baseline_costs_no_trained_run(monkeypatch):
    monkeypatch.setattr(baselines, "fit_linear", lambda *args: 1 / 0)
    result = cli("train", "iris", "--set=epochs=20", "--out=run")
    assert "ZeroDivisionError" in result.stderr
    assert summary(Path("run"))["baseline"] == {"dev": None, "test": None}
    assert Path("run/report.html").exists()


def test_the_second_process_keeps_its_tracebacks():
    with second_process() as background, pytest.raises(ValueError) as caught:
        background.submit(json.loads, "{").result()
    assert "raw_decode" in str(caught.value.__cause__)


def test_a_run_outlives_its_second_process():
    process = spawn(*[word for word in long_job("backprop") if word != "--no-plots"], "--out=run")
    wait_for(Path("run/run.json").exists)
    for child in psutil.Process(process.pid).children():
        if "spawn_main" in " ".join(child.cmdline()):
            child.kill()
    errors = process.communicate()[1]
    assert process.returncode == 0 and "memory" not in errors
    assert Path("run/report.html").exists()
