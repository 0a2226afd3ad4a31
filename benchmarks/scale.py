"""Time and peak memory of default `train` and `predict` on made-up tables that are large along one axis each."""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import common
import numpy as np
import polars as pl

USUAL = {"rows": 5_000, "numbers": 20, "classes": 3, "levels": 10, "text": 0, "suffix": "csv"}
CASES = {
    "usual": {},
    "wide": {"numbers": 2_000},
    "classes": {"classes": 300},
    "categories": {"rows": 50_000, "levels": 10_000},
    "long-cells": {"text": 10_000},
    "excel": {"rows": 50_000, "suffix": "xlsx"},
    "100k": {"rows": 100_000, "numbers": 49},
    "1m": {"rows": 1_000_000, "numbers": 49},
}
COPY = "import polars as pl, sys; pl.scan_csv(sys.argv[1]).sink_csv('copy.csv')"


def write_table(folder, rows, numbers, classes, levels, text, suffix):
    rng = np.random.default_rng(0)
    x, level = rng.normal(size=(rows, numbers)).astype(np.float32), rng.integers(levels, size=rows)
    scores = np.tanh(x[:, :10] @ rng.normal(size=(10, 16)) / 2) @ rng.normal(size=(16, classes))
    labels = (
        scores + rng.normal(size=(levels, classes))[level] + rng.gumbel(size=scores.shape)
    ).argmax(1)
    frame = pl.DataFrame(x.round(4)).with_columns(
        shop="s" + pl.Series(level).cast(str), y="c" + pl.Series(labels).cast(str)
    )
    if text:
        frame = frame.with_columns(
            remark=pl.Series([f"note {i}, " + "words " * (text // 6) for i in range(rows)])
        )
    path = Path(folder, f"table.{suffix}")
    frame.write_excel(path) if suffix == "xlsx" else frame.write_csv(path)
    return path


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "cases", nargs="*", default=list(CASES), metavar="CASE", help=", ".join(CASES)
    )
    for name in parser.parse_args().cases:
        case = USUAL | CASES[name]
        with tempfile.TemporaryDirectory() as folder:
            table = write_table(folder, **case)
            train = common.measure(
                [*common.MLPCLS, "train", table, "--target=y", "--out=run"], folder
            )
            predict = common.measure(
                [*common.MLPCLS, "predict", "run", "--data", table, "--out=p.csv"], folder
            )
            result = json.loads(Path(folder, "run/metrics.json").read_text())
            line = f"{name:11} train {train[0]:6.1f} s ({result['train_seconds']:.1f} s of steps) {train[1]:.2f} GB,"
            line += f" accuracy {result['test']['accuracy']:.3f} (linear {result['baseline']['test']['accuracy']:.3f});"
            line += f" predict {predict[0]:.1f} s {predict[1]:.2f} GB, {case['rows'] / predict[0]:,.0f} rows/s"
            if case["suffix"] == "csv":
                line += f"; read and write {common.measure([sys.executable, '-c', COPY, table], folder)[0]:.1f} s"
            print(line, flush=True)


if __name__ == "__main__":
    main()
