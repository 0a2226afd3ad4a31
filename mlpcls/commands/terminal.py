"""What people read in the terminal: results, on standard output."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.table import Table

from mlpcls.errors import printable, shorten
from mlpcls.metrics import Score
from mlpcls.report import tables

MOST_PRINTED_CLASSES = 30


def say(text: str = "") -> None:
    print(printable(text))


def show_table(header: Sequence[str], rows: Iterable[Sequence[str]], n_left: int = 1) -> None:
    """Never wrapped or cut to the terminal's width, which would mangle figures."""
    table = Table(box=None, pad_edge=False, padding=(0, 0, 0, 2))
    for i, title in enumerate(header):
        table.add_column(printable(title), justify="left" if i < n_left else "right", no_wrap=True)
    for row in rows:
        table.add_row(*map(printable, row))
    Console(markup=False, emoji=False, highlight=False, width=10_000).print(table)


def show_run(folder: Path, summary: Mapping[str, Any]) -> None:
    say(f"Best checkpoint: epoch {summary['best_epoch']:,}. Training took {summary['train_seconds']:.1f} s.")
    show_table(*tables.score_table(summary))
    for finding in summary["findings"]:
        say(f"\n[{finding['code']}] {finding['message']}")
    say(f"\nFiles are in {folder}")


def show_score(score: Score, what: str) -> None:
    say(f"Accuracy {score['accuracy']:.4f} (95% interval {tables.interval(score)}) on {score['rows']:,} {what}")
    auc = "" if score["roc_auc"] is None else f", ROC AUC {score['roc_auc']:.4f}"
    say(
        f"Loss {score['loss']:.4f}, balanced accuracy {score['balanced_accuracy']:.4f}, "
        f"macro F1 {score['macro_f1']:.4f}{auc}\n"
    )
    show_table(*tables.class_table(score))
    names = [shorten(name, 20) for name in score["classes"]]
    if len(names) > MOST_PRINTED_CLASSES:
        say("\nThe confusion matrix is too wide to print: --json has it.")
        return
    say("\nConfusion matrix: a row for each true class, a column for each prediction")
    columns = names
    if sum(map(len, names)) > 80:
        columns, names = (
            [f"({i + 1})" for i in range(len(names))],
            [f"({i + 1}) {name}" for i, name in enumerate(names)],
        )
    show_table(["", *columns], ([name, *map(str, row)] for name, row in zip(names, score["confusion"], strict=True)))
