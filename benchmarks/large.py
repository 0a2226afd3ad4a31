"""Default `train` and `predict` on a large table, file to file, beside scripts with pandas and LightGBM.

Without a table, one of 300,000 rows and 37 columns is made up, with numbers, categories, a date and quoted cells.
LightGBM trains with its defaults, and again with early stopping. It gets the test rows that mlpcls drew.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import common
import numpy as np
import polars as pl

READ = """
import pickle, sys, lightgbm, numpy as np, pandas as pd
table = pd.read_csv(sys.argv[1])
y = table.pop("y")
for name in table.select_dtypes(exclude="number"):
    is_date = name in ("day", "date")
    table[name] = pd.to_datetime(table[name]).astype("int64") if is_date else table[name].astype("category")
"""
PEER_TRAIN = f"""{READ}
is_test = np.load("is_test.npy")
if sys.argv[2] == "LightGBM":
    model = lightgbm.LGBMClassifier(verbose=-1).fit(table[~is_test], y[~is_test])
else:
    is_dev = ~is_test & (table.index % 15 == 0)
    is_train = ~is_test & ~is_dev
    model = lightgbm.LGBMClassifier(num_leaves=63, n_estimators=2000, verbose=-1)
    stopping = [lightgbm.early_stopping(20, verbose=False)]
    model.fit(table[is_train], y[is_train], eval_set=[(table[is_dev], y[is_dev])], callbacks=stopping)
pickle.dump(model, open("peer.pickle", "wb"))
print(model.score(table[is_test], y[is_test]), file=open("peer.txt", "w"))
"""
PEER_PREDICT = f"""{READ}
model = pickle.load(open("peer.pickle", "rb"))
result = pd.DataFrame(model.predict_proba(table), columns=model.classes_)
result.assign(prediction=result.idxmax(axis=1)).to_csv("peer.csv", index=False)
"""


def make_table(path, n_rows=300_000):
    rng = np.random.default_rng(1)
    x = rng.normal(size=(n_rows, 33)).astype(np.float32)
    shop, city = rng.integers(12, size=n_rows), rng.integers(200, size=n_rows)
    scores = np.tanh(x[:, :12] @ rng.normal(size=(12, 24)) / 2) @ rng.normal(size=(24, 3))
    scores += rng.normal(size=(12, 3))[shop] + rng.normal(size=(200, 3))[city]
    pl.DataFrame(x.round(4)).with_columns(
        shop="shop " + pl.Series(shop).cast(str),
        city="Town, no. " + pl.Series(city).cast(str),
        day=pl.Series(rng.integers(18_000, 19_000, n_rows)).cast(pl.Date),
        y="c" + pl.Series((scores + rng.gumbel(size=scores.shape)).argmax(1)).cast(str),
    ).write_csv(path)
    return path


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "table", type=Path, nargs="?", help="a CSV file whose labels are in the column y"
    )
    parser.add_argument(
        "--other", nargs="+", metavar="WORD", help="the command of another mlpcls, to time as well"
    )
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        table = args.table.resolve() if args.table else make_table(folder / "table.csv")
        pl.read_csv(table, n_rows=20, infer_schema=False).write_csv(folder / "few.csv")
        rows = {}
        for label, command in {"mlpcls": common.MLPCLS, "other": args.other}.items():
            if command:
                common.measure(
                    [*command, "train", "blobs", "--no-plots", "--set=engine=backprop"], folder
                )  # compiles, if it must
                train = common.measure(
                    [*command, "train", table, "--target=y", "--out", label], folder
                )
                predict = common.measure(
                    [*command, "predict", label, "--data", table, f"--out={label}.csv"], folder
                )
                few = min(
                    common.measure([*command, "predict", label, "--data=few.csv"], folder)
                    for _ in range(3)
                )
                accuracy = json.loads((folder / label / "metrics.json").read_text())["test"][
                    "accuracy"
                ]
                rows[label] = (train, predict, few, accuracy)
        np.save(
            folder / "is_test.npy",
            pl.read_csv(folder / "mlpcls/rows.csv", columns="split")["split"] == "test",
        )
        for label in ("LightGBM", "LightGBM, stopped"):
            train = common.measure([sys.executable, "-c", PEER_TRAIN, table, label], folder)
            predict = common.measure([sys.executable, "-c", PEER_PREDICT, table], folder)
            few = common.measure([sys.executable, "-c", PEER_PREDICT, "few.csv"], folder)
            rows[label] = (train, predict, few, float((folder / "peer.txt").read_text()))
        import_torch = min(
            common.measure([sys.executable, "-c", "import torch"], folder) for _ in range(3)
        )
    print(f"{'':18}{'train':>18}{'predict':>18}{'20 rows':>18}  accuracy")
    for label, (*timings, accuracy) in rows.items():
        print(
            f"{label:18}"
            + "".join(f"{seconds:8.2f} s{peak:5.2f} GB" for seconds, peak in timings)
            + f"{accuracy:10.4f}"
        )
    print(f"import torch takes {import_torch[0]:.2f} s.")


if __name__ == "__main__":
    main()
