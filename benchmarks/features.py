"""Time and peak memory of the other commands, on a usual table and on one ten times as long."""

import tempfile
from pathlib import Path

import common
import numpy as np
import polars as pl
import scale

SIZES = (5_000, 50_000)
WITH_ENCODER = "--set=dataset.text_encoder=sentence-transformers/all-MiniLM-L6-v2"
JOBS = {
    "train": "train table.csv --target=y --out=run",
    "train --minutes 1": "train table.csv --target=y --minutes=1",
    "train with a text column": "train text.csv --target=y --out=text",
    "train --model": "train table.csv --target=y --model=net.py:Net",
    "train with the text encoder": f"train text.csv --target=y --out=encoded {WITH_ENCODER}",
    "explain": "explain run",
    "evaluate --by": "evaluate run --by=shop",
    "evaluate --data": "evaluate run --data=new.csv",
    "compare --data": "compare run again --data=new.csv",
    "review": "review run",
    "predict": "predict run --data=table.csv",
    "predict with a text column": "predict text --data=text.csv",
    "predict with the text encoder": "predict encoded --data=text.csv",
    "predict --reasons 3": "predict run --data=table.csv --reasons=3",
}


def with_sentences(table):
    """Add a column of twelve made-up words, with a language's frequencies.

    In every other row, the first word tells the class.
    """
    rng = np.random.default_rng(0)
    letters = list("etaoinshrdlucm")
    vocabulary = np.array(["".join(rng.choice(letters, rng.integers(2, 9))) for _ in range(5_000)])
    words = vocabulary[rng.zipf(1.3, (len(table), 12)) % len(vocabulary)]
    class_numbers = table["y"].rank("dense").to_numpy().astype(int)
    words[::2, 0] = vocabulary[-class_numbers[::2]]  # from the end, where words are rare
    return table.with_columns(remark=pl.Series([" ".join(row) for row in words]))


def measure_all(n_rows):
    """Return each job's Usage on a table of so many rows."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        rows = pl.read_csv(scale.write_table(folder, scale.Table(n_rows=2 * n_rows)))
        rows[:n_rows].write_csv(folder / "table.csv")
        rows[n_rows:].write_csv(folder / "new.csv")
        with_sentences(rows[:n_rows]).write_csv(folder / "text.csv")
        common.measure([*common.MLPCLS, "init", "net"], folder)
        # This run is for `compare`. It also compiles the engine and checks it, if that is due.
        again = ["train", "table.csv", "--target=y", "--set=seed=1", "--no-plots", "--out=again"]
        common.measure([*common.MLPCLS, *again], folder)
        return {
            title: common.measure([*common.MLPCLS, *command.split()], folder)
            for title, command in JOBS.items()
        }


def main():
    results = [measure_all(n_rows) for n_rows in SIZES]
    print(f"{'rows':30}" + "".join(f"{n_rows:18,}" for n_rows in SIZES))
    for title in JOBS:
        usages = [result[title] for result in results]
        figures = "".join(f"{usage.seconds:8.1f} s{usage.gigabytes:5.2f} GB" for usage in usages)
        print(f"{title:30}{figures}")


if __name__ == "__main__":
    main()
