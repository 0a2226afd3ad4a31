"""Whole runs on a device and on the CPU: a lab, a default table, a large one and a user's module.

It fails if a run fails, or if the two test accuracies differ by more than rounding and other
dropout masks explain.
"""

import argparse
import math
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import common
from large import make_table

# Each job's arguments, and the difference in accuracy that is allowed.
JOBS = {
    "moons": (["moons"], 0.011),
    "default table": (["small.csv", "--target=y"], 0.03),
    "large table": (["large.csv", "--target=y"], 0.006),
    "own module": (["moons", "--model=net.py:Net"], 0.02),
}


def train(arguments, device, folder):
    """Return the test accuracy, which is NaN if the run failed, and the seconds."""
    out = Path(tempfile.mkdtemp(dir=folder)) / "run"
    options = [f"--device={device}", f"--out={out}", "--no-plots", "--quiet"]
    command = [*common.MLPCLS, "train", *arguments, *options]
    started = time.perf_counter()
    process = subprocess.run(command, cwd=folder, stdout=subprocess.DEVNULL)
    seconds = time.perf_counter() - started
    if process.returncode != 0:
        return math.nan, seconds
    return common.read_metrics(out)["test"]["accuracy"], seconds


def compare(label, device, folder):
    """Run one job on the device and on the CPU. Print both, and return whether they agree."""
    arguments, tolerance = JOBS[label]
    line = f"{label:14}"
    accuracies = []
    for name in (device, "cpu"):
        accuracy, seconds = train(arguments, name, folder)
        accuracies.append(accuracy)
        line += f"{name:>6}: {accuracy:.4f} in {seconds:5.1f} s"
    agrees = abs(accuracies[0] - accuracies[1]) <= tolerance
    verdict = "agree" if agrees else "DIFFER"
    print(f"{line}  {verdict}", flush=True)
    return agrees


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    device = parser.parse_args().device
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        make_table(folder / "small.csv", 5_000)
        make_table(folder / "large.csv", 200_000)
        subprocess.run([*common.MLPCLS, "init", "net"], cwd=folder, check=True, capture_output=True)
        agreements = [compare(label, device, folder) for label in JOBS]
    if not all(agreements):
        sys.exit(1)


if __name__ == "__main__":
    main()
