"""Test error and log loss of mlpcls on real tables: a folder's CSV files, or OpenML sets by id.

The label is the last column. Split s takes every fourth row of each class, from the s-th on, as
test rows. Means are geometric, shifted by 0.01. A `peers.csv` in the folder, with the columns peer,
table, split, error and log_loss, is shown beside the results.
"""

import argparse
import time
from pathlib import Path

import common
import numpy as np
import pandas as pd
from sklearn.datasets import fetch_openml

from mlpcls import MLPClassifier
from mlpcls.config.overrides import parse_overrides

MAX_ROWS = 8_000  # of an OpenML set
N_SPLITS = 4
MIN_PROBABILITY = 1e-7
MEAN_SHIFT = 0.01  # or a table without errors would make the geometric mean 0


def read_folder(folder):
    for path in common.table_paths(folder):
        yield path.stem, pd.read_csv(path, dtype=str, keep_default_na=False)


def fetch(ids):
    for number in ids:
        fetched = fetch_openml(data_id=number, as_frame=True)
        table = fetched.data.assign(target=fetched.target.astype(str))
        yield fetched.details["name"], table.sample(min(len(table), MAX_ROWS), random_state=0)


def score(table, split, settings, per_class=None):
    """Fit on one split of a table, and return the test error, log loss and seconds."""
    x = table.iloc[:, :-1]
    y = table.iloc[:, -1]
    is_test = y.groupby(y).cumcount() % N_SPLITS == split
    is_train = ~is_test
    if per_class:
        is_train &= is_train.groupby(y).cumsum() <= per_class

    started = time.perf_counter()
    model = MLPClassifier(random_state=split, settings=settings).fit(x[is_train], y[is_train])
    seconds = time.perf_counter() - started

    error = (model.predict(x[is_test]) != y[is_test]).mean()
    is_label = y[is_test].to_numpy()[:, None] == model.classes_
    label_probabilities = (model.predict_proba(x[is_test]) * is_label).sum(axis=1)
    log_loss = -np.log(label_probabilities.clip(MIN_PROBABILITY)).mean()
    return {"error": error, "log_loss": log_loss, "seconds": seconds}


def print_means(results, figure):
    """Print one figure for each table and tool, with each tool's mean."""
    means = results.pivot_table(figure, "table", "peer", sort=False)
    means.loc["MEAN"] = [
        common.geometric_mean(means[peer] + MEAN_SHIFT) - MEAN_SHIFT for peer in means
    ]
    print(f"\n{figure}\n{means.round(4)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--tables", type=Path)
    source.add_argument("--openml", type=int, nargs="+", metavar="ID")
    parser.add_argument("--splits", type=int, default=3, choices=range(1, N_SPLITS + 1))
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument(
        "--per-class", type=int, metavar="N", help="train on only the first N rows of each class"
    )
    args = parser.parse_args()
    if args.tables:
        tables = read_folder(args.tables)
    else:
        tables = fetch(args.openml)

    rows = []
    for name, table in tables:
        for split in range(args.splits):
            figures = score(table, split, parse_overrides(args.set), args.per_class)
            rows.append({"peer": "mlpcls", "table": name, "split": split} | figures)
            text = " ".join(f"{key} {value:.4f}" for key, value in figures.items())
            print(f"mlpcls {name} {split} {text}", flush=True)

    results = pd.DataFrame(rows)
    if args.tables and (args.tables / "peers.csv").exists():
        peers = pd.read_csv(args.tables / "peers.csv").merge(results[["table", "split"]])
        results = pd.concat([results, peers])
    print_means(results, "error")
    print_means(results, "log_loss")
    print(f"\nFitting took {results['seconds'].sum():.0f} s in all.")


if __name__ == "__main__":
    main()
