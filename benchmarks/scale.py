"""Time and peak memory of default `train` and `predict`, on tables that are large in one way."""

import argparse
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import common
import numpy as np
import polars as pl


class Table(NamedTuple):
    """The sizes of a made-up table. It has numbers, one column of categories, and maybe a text."""

    n_rows: int = 5_000
    n_numbers: int = 20
    n_classes: int = 3
    n_levels: int = 10
    text_length: int = 0
    suffix: str = "csv"


CASES = {
    "usual": Table(),
    "wide": Table(n_numbers=2_000),
    "classes": Table(n_classes=300),
    "categories": Table(n_rows=50_000, n_levels=10_000),
    "long-cells": Table(text_length=10_000),
    "excel": Table(n_rows=50_000, suffix="xlsx"),
    "100k": Table(n_rows=100_000, n_numbers=49),
    "1m": Table(n_rows=1_000_000, n_numbers=49),
}
COPY = "import polars as pl, sys; pl.scan_csv(sys.argv[1]).sink_csv('copy.csv')"


def write_table(folder, table):
    """Write a table whose labels follow from ten of its numbers and its category."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(table.n_rows, table.n_numbers)).astype(np.float32)
    levels = rng.integers(table.n_levels, size=table.n_rows)
    hidden = np.tanh(x[:, :10] @ rng.normal(size=(10, 16)) / 2)
    logits = hidden @ rng.normal(size=(16, table.n_classes))
    logits += rng.normal(size=(table.n_levels, table.n_classes))[levels]
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(1)

    frame = pl.DataFrame(x.round(4)).with_columns(
        shop="s" + pl.Series(levels).cast(str), y="c" + pl.Series(labels).cast(str)
    )
    if table.text_length:
        filler = "words " * (table.text_length // len("words "))
        remarks = [f"note {row}, {filler}" for row in range(table.n_rows)]
        frame = frame.with_columns(remark=pl.Series(remarks))

    path = Path(folder, f"table.{table.suffix}")
    if table.suffix == "xlsx":
        frame.write_excel(path)
    else:
        frame.write_csv(path)
    return path


def measure_case(table, folder):
    """Train and predict on one table, and describe what that took."""
    path = write_table(folder, table)
    mlpcls = common.MLPCLS
    train = common.measure([*mlpcls, "train", path, "--target=y", "--out=run"], folder)
    predict = common.measure([*mlpcls, "predict", "run", "--data", path, "--out=p.csv"], folder)

    metrics = common.read_metrics(Path(folder, "run"))
    accuracy = metrics["test"]["accuracy"]
    linear_accuracy = metrics["baseline"]["test"]["accuracy"]
    line = (
        f"train {train.seconds:6.1f} s ({metrics['train_seconds']:.1f} s of steps) "
        f"{train.gigabytes:.2f} GB, accuracy {accuracy:.3f} (linear {linear_accuracy:.3f}); "
        f"predict {predict.seconds:.1f} s {predict.gigabytes:.2f} GB, "
        f"{table.n_rows / predict.seconds:,.0f} rows/s"
    )
    if table.suffix == "csv":
        copy = common.measure([sys.executable, "-c", COPY, path], folder)
        line += f"; read and write {copy.seconds:.1f} s"
    return line


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "cases", nargs="*", default=list(CASES), metavar="CASE", help=", ".join(CASES)
    )
    for name in parser.parse_args().cases:
        with tempfile.TemporaryDirectory() as folder:
            print(f"{name:11} {measure_case(CASES[name], folder)}", flush=True)


if __name__ == "__main__":
    main()
