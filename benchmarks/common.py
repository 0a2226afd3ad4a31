"""What the benchmarks share. Import it first: it clears the environment before any BLAS loads."""

import compileall
import contextlib
import json
import math
import os
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import psutil

# These variables can pin every contender to slow kernels.
for name in list(os.environ):
    if name.startswith("OPENBLAS_"):
        del os.environ[name]

# An installed package has its bytecode, as the peers do. A checkout may have none.
compileall.compile_dir(Path(__file__).resolve().parents[1] / "mlpcls", quiet=1)

MLPCLS = [sys.executable, "-m", "mlpcls"]
MEMORY_POLL_SECONDS = 0.2


class Usage(NamedTuple):
    """What a command took."""

    seconds: float
    gigabytes: float  # at the peak, of the process and its children together


def geometric_mean(values):
    return math.exp(fmean(math.log(value) for value in values))


def measure(command, folder, status=0):
    """Run a command in a folder, and return its Usage. Exit unless it ends with this status."""
    words = [str(word) for word in command]
    peak_bytes = 0
    started = time.perf_counter()
    with tempfile.TemporaryFile("w+") as errors:
        process = subprocess.Popen(words, cwd=folder, stdout=subprocess.DEVNULL, stderr=errors)
        # Joining a thread returns as soon as the process ends, where `wait(timeout)` would poll.
        waiter = threading.Thread(target=process.wait)
        waiter.start()
        while waiter.is_alive():
            with contextlib.suppress(psutil.Error):  # a process may end at any moment
                peak_bytes = max(peak_bytes, memory_in_use(process.pid))
            waiter.join(MEMORY_POLL_SECONDS)
        seconds = time.perf_counter() - started

        if process.wait() != status:
            errors.seek(0)
            raise SystemExit(f"{command} failed: {errors.read()[-1000:]}")
    return Usage(seconds, peak_bytes / 1e9)


def best_of(n_rounds, command, folder):
    """Return the Usage of the fastest of several runs."""
    return min(measure(command, folder) for _ in range(n_rounds))


def memory_in_use(pid):
    """Return the resident bytes of a process and its children."""
    parent = psutil.Process(pid)
    processes = [parent, *parent.children(recursive=True)]
    return sum(process.memory_info().rss for process in processes)


def compile_engine(folder, mlpcls=MLPCLS):
    """Train a little, so that no later timing includes compiling the engine."""
    measure([*mlpcls, "train", "blobs", "--no-plots", "--set=engine=backprop"], folder)


def read_metrics(run):
    return json.loads(Path(run, "metrics.json").read_text())


def table_paths(folder):
    """Return the CSV files in a folder of tables, except the one with other tools' results."""
    return [path for path in sorted(folder.glob("*.csv")) if path.stem != "peers"]
