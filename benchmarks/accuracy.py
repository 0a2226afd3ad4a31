"""Test error and log loss of mlpcls on real tables: CSV files in a folder (the label last), or OpenML sets by id.

Split s takes every fourth row of each class, from the s-th on, as test rows. Means are geometric, shifted by 0.01.
A `peers.csv` in the folder (peer, table, split, error, log_loss) is shown beside the results.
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


def read_folder(folder):
    for path in sorted(folder.glob("*.csv")):
        if path.stem != "peers":
            yield path.stem, pd.read_csv(path, dtype=str, keep_default_na=False)


def fetch(ids):
    for number in ids:
        fetched = fetch_openml(data_id=number, as_frame=True)
        table = fetched.data.assign(target=fetched.target.astype(str))
        yield fetched.details["name"], table.sample(min(len(table), MAX_ROWS), random_state=0)


def score(table, split, settings, per_class=None):
    x, y = table.iloc[:, :-1], table.iloc[:, -1]
    is_test = y.groupby(y).cumcount() % 4 == split
    is_train = ~is_test & ((~is_test).groupby(y).cumsum() <= (per_class or len(y)))
    started = time.perf_counter()
    model = MLPClassifier(random_state=split, settings=settings).fit(x[is_train], y[is_train])
    seconds = time.perf_counter() - started
    is_label = y[is_test].to_numpy()[:, None] == model.classes_
    of_label = (model.predict_proba(x[is_test]) * is_label).sum(axis=1)
    error = (model.predict(x[is_test]) != y[is_test]).mean()
    return {"error": error, "log_loss": -np.log(of_label.clip(1e-7)).mean(), "seconds": seconds}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--tables", type=Path)
    source.add_argument("--openml", type=int, nargs="+", metavar="ID")
    parser.add_argument("--splits", type=int, default=3, choices=(1, 2, 3, 4))
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument(
        "--per-class", type=int, metavar="N", help="train on only the first N rows of each class"
    )
    args = parser.parse_args()
    rows = []
    for name, table in read_folder(args.tables) if args.tables else fetch(args.openml):
        for split in range(args.splits):
            figures = score(table, split, parse_overrides(args.set), args.per_class)
            rows.append({"peer": "mlpcls", "table": name, "split": split} | figures)
            print(
                *(
                    f"{key} {value:.4f}" if isinstance(value, float) else value
                    for key, value in rows[-1].items()
                ),
                flush=True,
            )
    results = pd.DataFrame(rows)
    if args.tables and (args.tables / "peers.csv").exists():
        peers = pd.read_csv(args.tables / "peers.csv").merge(results[["table", "split"]])
        results = pd.concat([results, peers])
    for figure in ("error", "log_loss"):
        means = results.pivot_table(figure, "table", "peer", sort=False)
        means.loc["MEAN"] = [common.geometric_mean(means[peer] + 0.01) - 0.01 for peer in means]
        print(f"\n{figure}\n{means.round(4)}")
    print(f"\nFitting took {results['seconds'].sum():.0f} s in all.")


if __name__ == "__main__":
    main()
