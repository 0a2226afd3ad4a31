"""How often `evaluate --data` notes drift in files that have none.

Each table in the folder must be shuffled, with its label last. Its first half trains a default
model, and the other half is cut into files of several sizes.
"""

import argparse
import json
import logging
import tempfile
from pathlib import Path

import common
import pandas as pd
from typer.testing import CliRunner

from mlpcls.cli import app

FILE_SIZES = (1, 20, 200, 2_000)
MAX_FILES = 20  # of each size, for each table


def mlpcls(*words):
    """Run a command in this process, which is faster for so many, and return its output."""
    result = CliRunner().invoke(app, [str(word) for word in words], catch_exceptions=False)
    if result.exit_code:
        raise SystemExit(f"{words} failed: {result.stderr}")
    return result.stdout


def notes_by_file(path, folder):
    """Yield the size of each unchanged file, and the kinds of its notes."""
    table = pd.read_csv(path, dtype=str, keep_default_na=False)
    half = len(table) // 2
    table[:half].to_csv(folder / "old.csv", index=False)
    run = folder / "run"
    mlpcls("train", folder / "old.csv", "--target=-1", "--no-plots", "--quiet", "--out", run)

    for size in FILE_SIZES:
        starts = range(half, len(table) - size + 1, size)
        for start in starts[:MAX_FILES]:
            table[start : start + size].to_csv(folder / "new.csv", index=False)
            output = mlpcls("evaluate", run, "--data", folder / "new.csv", "--json")
            yield size, [note["kind"] for note in json.loads(output)["drift"]]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    args = parser.parse_args()
    logging.disable(logging.WARNING)

    records = []
    for tables in args.folders:
        for path in common.table_paths(tables):
            with tempfile.TemporaryDirectory() as folder:
                for size, kinds in notes_by_file(path, Path(folder)):
                    records.append({"table": path.stem, "rows": size, "kinds": kinds})

    files = pd.DataFrame(records)
    files["noted"] = files["kinds"].map(bool)
    print(files.groupby("rows")["noted"].agg(files="size", noted="sum", fraction="mean").round(3))
    print(files.explode("kinds").value_counts(["table", "kinds"]))


if __name__ == "__main__":
    main()
