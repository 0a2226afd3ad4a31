"""What people read in the terminal: results on standard output, and the plan and progress on standard error."""

import contextlib
import logging
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from rich.console import Console
from rich.table import Table

from mlpcls.errors import brief, count, printable, shorten
from mlpcls.metrics import Score
from mlpcls.report import tables
from mlpcls.training.experiment import Experiment
from mlpcls.training.problem import Problem

THIN_CLASS = 5
MOST_PRINTED_CLASSES = 30
LOG_SECONDS = 10

log = logging.getLogger(__name__)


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


def show_plan(experiment: Experiment, problem: Problem) -> None:
    config, shape, encoder = experiment.config, experiment.shape, problem.encoder
    sizes = {split: len(rows) for split, rows in problem.rows.items()}
    if problem.fold_of_dev_row is None:
        rows = f"{sizes['train']:,} train, {sizes['dev']:,} dev, {sizes['test']:,} test"
    else:
        rows = f"{sizes['train']:,} train and dev in {config.folds} folds, {sizes['test']:,} test"
    members = f"{config.folds} members of " if config.folds > 1 else ""
    activation = f" {config.activation}" if config.hidden_size else ""
    batch = "full batch" if config.batch_size == "full" else f"batches of {config.batch_size:,}"
    lines = {
        "Data": f"{config.dataset.name or Path(str(config.dataset.path)).name}: {rows}",
        "Target": f"{shorten(encoder.target)}, {len(problem.classes)} classes: {brief(problem.classes, 10)}",
        "Numeric": brief(number.name + " (date)" * (number.format.kind == "date") for number in encoder.numbers),
        "Categories": brief(category.name for category in encoder.categories),
        "Dropped": brief((f"{shorten(name, 24)} ({why})" for name, why in encoder.dropped.items()), 12),
        "Network": f"{members}{'-'.join(map(str, shape.widths))}{activation}, {shape.n_parameters:,} parameters, "
        + ("BCEWithLogits" if config.loss == "bce" else "CrossEntropy"),
        "Training": f"{'SGD' if config.optimizer == 'sgd' else 'AdamW'}, lr {config.lr:g}, {batch}, "
        f"{count(config.epochs, 'epoch')}, {config.engine} on {config.device}",
    }
    log.info("\n".join(f"{title:12}{text}" for title, text in lines.items() if text))
    class_sizes = np.bincount(problem.labels, minlength=len(problem.classes))
    if thin := [
        f"{shorten(name, 24)!r} ({n})" for name, n in zip(problem.classes, class_sizes, strict=True) if n < THIN_CLASS
    ]:
        log.warning(f"Thin classes, with too few rows to learn or score reliably: {brief(thin, 10)}.")


@contextlib.contextmanager
def progress(total: int, unit: str) -> Iterator[Callable[[int, Callable[[], str]], None]]:
    """A bar on a terminal and an occasional line in a log. The status is a function, to be worked out only if shown."""
    with contextlib.ExitStack() as stack:
        bar = None
        if sys.stderr.isatty() and log.isEnabledFor(logging.INFO):
            from rich import progress as widgets

            columns = (widgets.BarColumn(), widgets.TimeRemainingColumn(), widgets.TextColumn("{task.description}"))
            bar = widgets.Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=4)
            task = stack.enter_context(bar).add_task("", total=total)
        pause = 0.1 if bar else LOG_SECONDS
        due = time.monotonic() + pause

        def advance(done: int, status: Callable[[], str]) -> None:
            nonlocal due
            if time.monotonic() >= due:
                due, text = time.monotonic() + pause, f"{unit} {done:,} of {total:,}, {status()}"
                bar.update(task, completed=done, description=text) if bar else log.info(text)

        yield advance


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
