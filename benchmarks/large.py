"""Default `train` and `predict` on a large table, file to file, beside pandas and LightGBM.

Without a table, one of 300,000 rows and 37 columns is made up, with numbers, categories, a date and
quoted cells. LightGBM trains with its defaults, and again with early stopping. It gets the test
rows that mlpcls drew. Like LightGBM, `train` draws no report here. Its time is the best of two.
"""

import argparse
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import common
import numpy as np
import polars as pl

READ = """
import pickle, sys, lightgbm, numpy as np, pandas as pd
table = pd.read_csv(sys.argv[1])
y = table.pop("y")
for name in table.select_dtypes(exclude="number"):
    if name in ("day", "date"):
        table[name] = pd.to_datetime(table[name]).astype("int64")
    else:
        table[name] = table[name].astype("category")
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
    dev = (table[is_dev], y[is_dev])
    model.fit(table[is_train], y[is_train], eval_set=[dev], callbacks=stopping)
pickle.dump(model, open("peer.pickle", "wb"))
print(model.score(table[is_test], y[is_test]), file=open("peer.txt", "w"))
"""
PEER_PREDICT = f"""{READ}
model = pickle.load(open("peer.pickle", "rb"))
result = pd.DataFrame(model.predict_proba(table), columns=model.classes_)
result.assign(prediction=result.idxmax(axis=1)).to_csv("peer.csv", index=False)
"""


class Result(NamedTuple):
    train: common.Usage
    predict: common.Usage
    predict_few: common.Usage
    accuracy: float


def make_table(path, n_rows=300_000):
    """Write a table whose three classes follow from twelve of its numbers and both categories."""
    rng = np.random.default_rng(1)
    x = rng.normal(size=(n_rows, 33)).astype(np.float32)
    shop = rng.integers(12, size=n_rows)
    city = rng.integers(200, size=n_rows)
    hidden = np.tanh(x[:, :12] @ rng.normal(size=(12, 24)) / 2)
    logits = hidden @ rng.normal(size=(24, 3))
    logits += rng.normal(size=(12, 3))[shop] + rng.normal(size=(200, 3))[city]
    days = rng.integers(18_000, 19_000, n_rows)
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(1)

    table = pl.DataFrame(x.round(4)).with_columns(
        shop="shop " + pl.Series(shop).cast(str),
        city="Town, no. " + pl.Series(city).cast(str),
        day=pl.Series(days).cast(pl.Date),
        y="c" + pl.Series(labels).cast(str),
    )
    table.write_csv(path)
    return path


def measure_mlpcls(mlpcls, run, table, folder):
    common.compile_engine(folder, mlpcls)
    train = [*mlpcls, "train", table, "--target=y", "--no-plots", "--out"]
    predict = [*mlpcls, "predict", run]
    return Result(
        train=min(common.measure([*train, out], folder) for out in (f"{run}-first", run)),
        predict=common.measure([*predict, "--data", table, f"--out={run}.csv"], folder),
        predict_few=common.best_of(3, [*predict, "--data=few.csv"], folder),
        accuracy=common.read_metrics(folder / run)["test"]["accuracy"],
    )


def measure_lightgbm(variant, table, folder):
    python = [sys.executable, "-c"]
    return Result(
        train=common.best_of(2, [*python, PEER_TRAIN, table, variant], folder),
        predict=common.measure([*python, PEER_PREDICT, table], folder),
        predict_few=common.measure([*python, PEER_PREDICT, "few.csv"], folder),
        accuracy=float((folder / "peer.txt").read_text()),
    )


def print_results(results):
    print(f"{'':18}{'train':>18}{'predict':>18}{'20 rows':>18}  accuracy")
    for label, result in results.items():
        usages = (result.train, result.predict, result.predict_few)
        figures = "".join(f"{usage.seconds:8.2f} s{usage.gigabytes:5.2f} GB" for usage in usages)
        print(f"{label:18}{figures}{result.accuracy:10.4f}")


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
        if args.table:
            table = args.table.resolve()
        else:
            table = make_table(folder / "table.csv")
        pl.read_csv(table, n_rows=20, infer_schema=False).write_csv(folder / "few.csv")

        results = {"mlpcls": measure_mlpcls(common.MLPCLS, "mlpcls", table, folder)}
        if args.other:
            results["other"] = measure_mlpcls(args.other, "other", table, folder)

        splits = pl.read_csv(folder / "mlpcls/rows.csv", columns="split")["split"]
        np.save(folder / "is_test.npy", splits == "test")
        for variant in ("LightGBM", "LightGBM, stopped"):
            results[variant] = measure_lightgbm(variant, table, folder)
        import_torch = common.best_of(3, [sys.executable, "-c", "import torch"], folder)
    print_results(results)
    print(f"import torch takes {import_torch.seconds:.2f} s.")


if __name__ == "__main__":
    main()
