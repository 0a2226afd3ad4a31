"""Time and peak memory of the features around the main job, on a usual table and on one ten times as long."""

import tempfile
from pathlib import Path

import common
import numpy as np
import polars as pl
import scale

SIZES = (5_000, 50_000)
JOBS = {
    "train": "train table.csv --target=y --out=run",
    "train --minutes 1": "train table.csv --target=y --minutes=1",
    "train with a text column": "train text.csv --target=y --out=text",
    "train --model": "train table.csv --target=y --model=net.py:Net",
    "explain": "explain run",
    "evaluate --by": "evaluate run --by=shop",
    "predict": "predict run --data=table.csv",
    "predict with a text column": "predict text --data=text.csv",
    "predict --reasons 3": "predict run --data=table.csv --reasons=3",
}


def with_sentences(table: pl.DataFrame) -> pl.DataFrame:
    """Twelve made-up words a row, with a language's frequencies. In every other row, one of them tells the class."""
    rng = np.random.default_rng(0)
    vocabulary = np.array(
        ["".join(rng.choice(list("etaoinshrdlucm"), rng.integers(2, 9))) for _ in range(5_000)]
    )
    words = vocabulary[rng.zipf(1.3, (len(table), 12)) % len(vocabulary)]
    words[::2, 0] = vocabulary[-table["y"].rank("dense").to_numpy().astype(int)[::2]]
    return table.with_columns(remark=pl.Series([" ".join(row) for row in words]))


def measure_all(n_rows: int) -> dict[str, tuple[float, float]]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        table = scale.write_table(folder, **scale.USUAL | {"rows": n_rows})
        with_sentences(pl.read_csv(table)).write_csv(folder / "text.csv")
        for command in (
            "init net",
            "train blobs --no-plots",
        ):  # the second compiles the engine, if it must
            common.measure([*common.MLPCLS, *command.split()], folder)
        return {
            title: common.measure([*common.MLPCLS, *command.split()], folder)
            for title, command in JOBS.items()
        }


def main():
    results = [measure_all(n_rows) for n_rows in SIZES]
    print(f"{'rows':28}" + "".join(f"{n_rows:18,}" for n_rows in SIZES))
    for title in JOBS:
        print(
            f"{title:28}" + "".join("{:8.1f} s{:5.2f} GB".format(*each[title]) for each in results)
        )


if __name__ == "__main__":
    main()
