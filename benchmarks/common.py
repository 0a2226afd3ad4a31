"""Import this first: it must clear the environment before any BLAS is loaded."""

import contextlib
import math
import os
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from statistics import fmean

import psutil

for name in [name for name in os.environ if name.startswith("OPENBLAS_")]:
    del os.environ[name]  # these can pin everybody to slow kernels

MLPCLS = [sys.executable, "-m", "mlpcls"]


def geometric_mean(values: list[float]) -> float:
    return math.exp(fmean(map(math.log, values)))


def measure(command: list[object], folder: Path, status: int = 0) -> tuple[float, float]:
    """Seconds, and the peak gigabytes of the process and its children together."""
    started, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile("w+") as errors:
        process = subprocess.Popen(
            list(map(str, command)), cwd=folder, stdout=subprocess.DEVNULL, stderr=errors
        )
        waiter = threading.Thread(target=process.wait)
        waiter.start()
        while waiter.is_alive():
            with contextlib.suppress(psutil.Error):
                own = psutil.Process(process.pid)
                peak = max(
                    peak,
                    sum(each.memory_info().rss for each in [own, *own.children(recursive=True)]),
                )
            waiter.join(0.2)
        seconds = time.perf_counter() - started
        if process.wait() != status:
            errors.seek(0)
            raise SystemExit(f"{command} failed: {errors.read()[-1000:]}")
    return seconds, peak / 1e9
