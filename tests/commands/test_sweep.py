import contextlib
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from support import SMALL, cli, pets, read_csv, refusal, sets, spawn, summary, train, wait_for, write_table

from mlpcls.training.problem import Problem


def sweep(source, *varied, more=(), out="sweep"):
    return cli("sweep", source, *(f"--vary={each}" for each in varied), *more, "--out", out), read_csv(
        f"{out}/trials.csv"
    )


@pytest.mark.parametrize("engine", ["autograd", "backprop"])
def test_each_trial_equals_the_same_config_alone(engine):
    fixed = [*SMALL, f"engine={engine}", "dataset.target=y", "dropout=0.1"]
    write_table("t.csv", pets())
    _, trials = sweep("t.csv", "hidden_size=4,[8,3]", "lr=1e-3,0.01", more=[*sets(*fixed), "--seeds=2", "--no-plots"])
    assert len(trials) == 8
    for trial in trials:
        alone = summary(train("t.csv", *fixed, *(f"{key}={trial[key]}" for key in ("hidden_size", "lr", "seed"))))[
            "dev"
        ]
        assert (float(trial["dev_accuracy"]), float(trial["dev_loss"])) == pytest.approx(
            (alone["accuracy"], alone["loss"]), abs=1e-5
        )


def test_the_winner_is_an_ordinary_run_and_the_only_one_to_meet_the_test_rows(monkeypatch):
    scored, original = [], Problem.log_probabilities
    monkeypatch.setattr(Problem, "log_probabilities", lambda *args: scored.append(args[2]) or original(*args))
    result, trials = sweep("moons-lab", "hidden_size=5,20", "lr=0.2,5,1e30", more=["--seeds=3"])
    assert scored.count("test") == 1
    assert [trial["status"] for trial in trials] == (["done"] * 6 + ["failed"] * 3) * 2
    best = yaml.safe_load(Path("sweep/best/config.yaml").read_text())
    assert (best["lr"], best["seed"]) == (5, 0)
    assert "can't be told apart from 1 other" in result.stdout
    assert all(Path("sweep", name).exists() for name in ("scores.png", "boundaries.png", "best/report.html"))
    assert f"{summary(Path('sweep/best'))['test']['accuracy']:.4f}" in cli("evaluate", "sweep").stdout


def test_a_clear_winner_is_not_called_a_tie():
    result, _ = sweep("moons", "activation=identity,tanh", more=["--no-plots"])
    assert "activation=tanh" in result.stdout and "told apart" not in result.stdout


def test_different_dev_rows_have_no_winner():
    result, trials = sweep("moons", "dataset.noise=0.1,0.3", more=sets("epochs=20"))
    assert "different dev rows" in result.stdout
    assert len(trials) == 6 and Path("sweep/scores.png").exists() and not Path("sweep/best").exists()


def test_bad_grids_are_refused():
    hundred = ",".join(map(str, range(1, 101)))
    assert "3,000,000" in refusal(
        "sweep", "moons", *(f"--vary={key}={hundred}" for key in ("lr", "epochs", "hidden_size"))
    )
    assert "'hidden_size'" in refusal("sweep", "moons", "--vary=hiden_size=1,2")
    assert "With loss=bce" in refusal("sweep", "iris", "--vary=loss=auto,bce")


def test_finished_trials_survive_an_interruption():
    process = spawn("sweep", "moons", "--vary=epochs=5,1000000", "--set=engine=autograd", "--out=sweep")
    wait_for(Path("sweep/trials.csv").exists)
    process.send_signal(signal.SIGINT)
    assert "Traceback" not in process.communicate()[1]
    assert process.returncode == 130
    assert [trial["epochs"] for trial in read_csv("sweep/trials.csv")] == ["5"] * 3


def free_address():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"tcp://127.0.0.1:{probe.getsockname()[1]}"


def is_listening(address):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", int(address.rpartition(":")[2]))) == 0


def test_an_unreachable_scheduler_is_a_clear_error():
    assert "no Dask scheduler answers" in refusal("sweep", "moons", "--vary=lr=0.1,1", "--scheduler", free_address())


def test_dask_workers_give_the_same_trials_even_when_one_is_killed():
    write_table("t.csv", pets())
    args = ["sweep", "t.csv", "--target=y", "--vary=hidden_size=2,3,4,5,6,7", "--seeds=2", "--no-plots"]
    args += sets("epochs=30", "folds=2", "engine=autograd")
    cli(*args, "--out=here")
    address = free_address()
    with contextlib.ExitStack() as stack:

        def dask(*words):
            command = [
                sys.executable,
                "-m",
                "dask",
                *words,
                "--no-dashboard",
                "--host=127.0.0.1",
                "--dashboard-address=127.0.0.1:0",
            ]
            process = stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
            return process

        dask("scheduler", f"--port={address.rpartition(':')[2]}")
        first = dask("worker", address, "--nthreads=1", "--no-nanny")
        wait_for(lambda: is_listening(address))
        client = stack.enter_context(spawn(*args, "--out=there", "--scheduler", address))
        wait_for(lambda: Path("there/trials.csv").exists() or client.poll() is not None)
        assert client.poll() is None, client.communicate()[1]
        first.kill()  # the only worker, and so the only one that held the data
        assert len(read_csv("there/trials.csv")) < 12
        dask("worker", address, "--nthreads=1", "--no-nanny")
        errors = client.communicate(timeout=120)[1]
        assert client.returncode == 0, errors
    assert read_csv("there/trials.csv") == read_csv("here/trials.csv")
