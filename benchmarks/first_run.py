"""Seconds for the first table after installing, which compiles the engine, and for the second."""

import argparse
import os
import tempfile
from pathlib import Path

import common
import numpy as np

SETTINGS = ["engine=backprop", "recipes=1", "epochs=8", "folds=4"]


def write_table(path):
    x = np.random.default_rng(0).normal(size=(1_000, 8))
    rows = np.column_stack([x, x[:, 0] > x[:, 1]])
    np.savetxt(path, rows, fmt="%.4g", delimiter=",", header="a,b,c,d,e,f,g,h,y", comments="")


def cold_and_warm(mlpcls, folder):
    """Return the seconds of a run with an empty cache, and of the same run again."""
    write_table(folder / "table.csv")
    # After this, both runs find the imported files in memory.
    common.measure([*mlpcls, "train", "blobs", "--no-plots"], folder)

    os.environ["NUMBA_CACHE_DIR"] = str(folder / "cache")
    train = [*mlpcls, "train", "table.csv", "--target=y", "--no-plots"]
    train += [f"--set={setting}" for setting in SETTINGS]
    cold = common.measure([*train, "--out=cold"], folder)
    warm = common.measure([*train, "--out=warm"], folder)
    return cold.seconds, warm.seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--other", nargs="+", metavar="WORD", help="the command of another mlpcls, to time as well"
    )
    args = parser.parse_args()
    print(f"{'':10}{'first':>10}{'again':>10}{'compiling':>12}")
    for label, command in {"mlpcls": common.MLPCLS, "other": args.other}.items():
        if command:
            with tempfile.TemporaryDirectory() as folder:
                cold, warm = cold_and_warm(command, Path(folder))
            print(f"{label:10}{cold:8.1f} s{warm:8.1f} s{cold - warm:10.1f} s", flush=True)


if __name__ == "__main__":
    main()
