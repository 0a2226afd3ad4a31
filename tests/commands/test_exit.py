"""How a command ends: closed pipes, and users' code that has something left to do."""

import os
import subprocess
from pathlib import Path

from support import MLPCLS, pets, spawn, train_table, write_table


def status_with_no_reader(*args):
    """As in `mlpcls ... 2>&1 | head -0`."""
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as pipe:
        return subprocess.run(
            [*MLPCLS, *map(str, args)], stdout=pipe, stderr=pipe, timeout=300
        ).returncode


def test_a_closed_pipe_loses_no_run_and_hides_no_failure():
    diverging = ("--set=lr=1e6", "--set=activation=relu", "--set=epochs=20")
    assert status_with_no_reader("train", "moons", "--no-plots", "--out=run", *diverging) == 1
    assert Path("run/metrics.json").exists()
    assert status_with_no_reader("evaluate", "nowhere") == 2


def test_predict_ends_quietly_when_its_reader_leaves():
    run = train_table(write_table("t.csv", pets()))
    process = spawn("predict", run, "--data", write_table("new.csv", pets(20_000)))
    assert process.stdout.readline().startswith("prediction,")
    process.stdout.close()
    assert (process.communicate()[1], process.returncode) == ("", 0)


def test_a_users_open_files_and_exit_handlers_are_honoured():
    Path("net.py").write_text(
        "import atexit, pathlib\nfrom torch.nn import Linear\n"
        "log = open('log.txt', 'w')\nlog.write('unflushed')\n"
        "atexit.register(pathlib.Path('ended').touch)\n"
    )
    process = spawn("train", "moons", "--model=net.py:Linear", "--set=epochs=2", "--no-plots")
    process.communicate()
    assert process.returncode == 0
    assert Path("ended").exists()
    assert Path("log.txt").read_text() == "unflushed"
