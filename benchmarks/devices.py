"""Whole runs on a device and on the CPU: a lab, a default table, a large table and a user's module.

It fails if a run fails, or if the two test accuracies differ by more than rounding and other dropout masks explain.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import common
from large import make_table

JOBS = {
    "moons": (["moons"], 0.011),
    "default table": (["small.csv", "--target=y"], 0.03),
    "large table": (["large.csv", "--target=y"], 0.006),
    "own module": (["moons", "--model=net.py:Net"], 0.02),
}


def train(arguments, device, folder):
    """The test accuracy, which is NaN if the run failed, and the seconds."""
    out = Path(tempfile.mkdtemp(dir=folder)) / "run"
    started = time.perf_counter()
    command = [
        *common.MLPCLS,
        "train",
        *arguments,
        f"--device={device}",
        f"--out={out}",
        "--no-plots",
        "--quiet",
    ]
    failed = subprocess.run(command, cwd=folder, stdout=subprocess.DEVNULL).returncode
    accuracy = (
        float("nan")
        if failed
        else json.loads((out / "metrics.json").read_text())["test"]["accuracy"]
    )
    return accuracy, time.perf_counter() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    device = parser.parse_args().device
    agreements = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        make_table(folder / "small.csv", 5_000)
        make_table(folder / "large.csv", 200_000)
        subprocess.run([*common.MLPCLS, "init", "net"], cwd=folder, check=True, capture_output=True)
        for label, (arguments, tolerance) in JOBS.items():
            results = [(each, *train(arguments, each, folder)) for each in (device, "cpu")]
            agreements.append(abs(results[0][1] - results[1][1]) <= tolerance)
            figures = "".join(
                f"{each:>6}: {accuracy:.4f} in {seconds:5.1f} s"
                for each, accuracy, seconds in results
            )
            print(f"{label:14}{figures}  {'agree' if agreements[-1] else 'DIFFER'}", flush=True)
    sys.exit(not all(agreements))


if __name__ == "__main__":
    main()
