"""`compare --out marks.csv`: a row for each run, also for one that has no scores."""

import re

import polars as pl

from mlpcls.commands.compare.runs import Entries, scorable_runs, unusual_settings
from mlpcls.commands.compare.scoring import Comparison
from mlpcls.spreadsheet import csv_text

N_DIGITS = 6
# The columns of scores, each with the split and the key that it shows.
OWN_SCORES = {
    "train_accuracy": ("train", "accuracy"),
    "dev_accuracy": ("dev", "accuracy"),
    "test_accuracy": ("test", "accuracy"),
    "train_loss": ("train", "loss"),
    "dev_loss": ("dev", "loss"),
    "test_loss": ("test", "loss"),
}
TABLE_SCORES = {
    "accuracy": ("data", "accuracy"),
    "loss": ("data", "loss"),
    "p_value": ("data", "p_value"),
}
UNDERLINE = re.compile(r"(?m)^[ ~^]+$")  # with which a traceback marks a part of the line above


def as_csv(entries: Entries, comparison: Comparison, is_on_table: bool) -> str:
    """Return the comparison as CSV. Its columns don't depend on how the runs ended."""
    columns = [
        pl.Series("run", list(entries)),
        pl.Series("status", [entry.status for entry in entries.values()]),
    ]
    score_columns = TABLE_SCORES if is_on_table else OWN_SCORES
    for heading, (split, key) in score_columns.items():
        values = []
        for name in entries:
            scores = comparison.scores.get(name, {})
            values.append(scores.get(split, {}).get(key))
        columns.append(pl.Series(heading, values, pl.Float64).round_sig_figs(N_DIGITS))

    settings = unusual_settings(scorable_runs(entries))
    columns += [
        pl.Series("findings", [entry.finding_codes for entry in entries.values()]),
        pl.Series("reason", [_on_one_line(entry.reason) for entry in entries.values()]),
        pl.Series("settings", [settings.get(name, "") for name in entries]),
        pl.Series("folder", [str(entry.folder) for entry in entries.values()]),
    ]
    return csv_text(columns, header=True)


def _on_one_line(message: str) -> str:
    """Join the lines of a message, which may hold a traceback."""
    return " ".join(UNDERLINE.sub("", message).split())
