"""The helper process that runs polars for a forked worker, in each kind of worker."""

import sys
from pathlib import Path

import psutil
import pytest
from support import spawn, wait_for

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs fork")

TASKS = """
import logging, os
import polars as pl
from mlpcls.estimator.polars_process import call_with_polars

def count_groups(frame, column):
    logging.getLogger("mlpcls.tasks").warning("counting")
    return len(frame.group_by(column).len()), os.getpid()

def work():
    frame = pl.DataFrame({"x": [1, 1, 2]})
    try:
        call_with_polars(count_groups, frame, "absent")
    except pl.exceptions.ColumnNotFoundError:
        print("raised", flush=True)
    n_groups, pid = call_with_polars(count_groups, frame, "x")
    print(n_groups, pid != os.getpid(), pid, flush=True)
"""

# It has no `if __name__ == "__main__"`, so a process that imported it would print "started" again.
SCRIPT = """
import multiprocessing, os, sys
import joblib
import polars as pl
from tasks import work

print("started", flush=True)
pl.DataFrame({"x": [1, 1]}).group_by("x").len()
"""

WORKERS = {
    "terminated pool": "with multiprocessing.get_context('fork').Pool(1) as pool: pool.apply(work)",
    "closed pool": (
        "pool = multiprocessing.get_context('fork').Pool(1)\n"
        "pool.apply(work); pool.close(); pool.join()"
    ),
    "joblib": "joblib.Parallel(2, multiprocessing.get_context('fork'))([joblib.delayed(work)()])",
    "fork that exits": "if os.fork() == 0: work(); sys.exit()\nos.wait()",
    "fork that is killed": "if os.fork() == 0: work(); os.kill(os.getpid(), 9)\nos.wait()",
}


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("worker", WORKERS)
def test_a_forked_worker_gets_results_errors_and_logs_and_leaves_nothing_behind(worker):
    Path("tasks.py").write_text(TASKS)
    Path("script.py").write_text(SCRIPT + WORKERS[worker])
    process = spawn("-W", "ignore::DeprecationWarning", "script.py", command=[sys.executable])
    try:
        stdout, stderr = process.communicate(timeout=120)
    finally:
        process.kill()
    assert (process.returncode, stderr) == (0, "counting\ncounting\n")
    *words, helper_pid = stdout.split()
    assert words == ["started", "raised", "2", "True"]
    wait_for(lambda: has_ended(int(helper_pid)), seconds=20)
