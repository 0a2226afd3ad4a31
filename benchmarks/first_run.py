"""Seconds for the first table after installing, when the engine must be compiled, and for the same command again."""

import argparse
import os
import tempfile
from pathlib import Path

import common
import numpy as np

SETTINGS = ["--set=engine=backprop", "--set=epochs=8", "--set=folds=4", "--no-plots"]


def write_table(path):
    x = np.random.default_rng(0).normal(size=(1_000, 8))
    np.savetxt(
        path, np.c_[x, x[:, 0] > x[:, 1]], "%.4g", ",", header="a,b,c,d,e,f,g,h,y", comments=""
    )


def cold_and_warm(command, folder):
    write_table(folder / "table.csv")
    common.measure(
        [*command, "train", "blobs", "--no-plots"], folder
    )  # so that both runs find the imports in memory
    os.environ["NUMBA_CACHE_DIR"] = str(folder / "cache")
    train = [*command, "train", "table.csv", "--target=y", *SETTINGS]
    return [common.measure([*train, "--out", name], folder)[0] for name in ("cold", "warm")]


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
