"""What people read in the terminal: results, on standard output."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from rich.cells import cell_len

from mlpcls.config.schema import Config
from mlpcls.messages import printable, shorten
from mlpcls.metrics import Score
from mlpcls.report import model_comparison, sentences, tables
from mlpcls.report.formatting import costs_setting, interval
from mlpcls.report.key_metrics import shows_majority
from mlpcls.runs import folders
from mlpcls.runs.records import PlotInputs, Summary

MAX_PRINTED_CLASSES = 30  # in a confusion matrix
NO_ROWS_HELD_BACK = f"No rows were held back. {sentences.split_note('train')}"


def say(text: str = "") -> None:
    """Print text that may hold a user's names, with control characters escaped."""
    print(printable(text))


def show_table(
    header: Sequence[str],
    rows: Iterable[Sequence[str]],
    n_left: int = 1,
    ends_in_text: bool = False,
) -> None:
    """Print a table. It is never wrapped or cut to the terminal's width, which would split numbers.

    The first `n_left` columns are aligned left, as is the last one if the table `ends_in_text`.
    """
    lines = [list(map(_on_one_line, row)) for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    left_aligned = set(range(n_left))
    if ends_in_text:
        left_aligned.add(len(header) - 1)

    for line in lines:
        cells = []
        for j, cell in enumerate(line):
            padding = " " * (widths[j] - cell_len(cell))  # an East Asian character is two wide
            cells.append(cell + padding if j in left_aligned else padding + cell)
        print("  ".join(cells).rstrip())


def show_run(folder: Path, summary: Summary) -> None:
    """Print a finished run's result, how it compares with the baselines, and its findings."""
    config = folders.read_config(folder)
    if summary.divergence is not None:
        epoch = summary.best_epoch
        say(f"Training diverged. These scores are of the checkpoint from epoch {epoch:,}.")
    if config.is_lab:
        _show_lab_result(folder, summary, config)
    else:
        _show_table_result(folder, summary)
    if config.class_weight:
        say(f"\n{sentences.CLASS_WEIGHT_NOTE}")
    # A leak was told first. A run that diverged ends in an error, with that finding and the folder.
    for finding in summary.findings:
        if finding["code"] not in ("leak", "diverged"):
            say(f"\n{_finding_line(finding)}")
    if summary.divergence is None:
        say(f"\nFiles are in {folder}")


def show_score(score: Score, rows: str, caveat: str = "", is_lab: bool = False) -> None:
    """Print a score in full. `rows` is what its rows are called, such as "test rows".

    A `caveat` says why this score is optimistic, and takes the place of the intervals.
    """
    for sentence in sentences.before_accuracy(score, rows, with_intervals=not caveat):
        say(f"{sentence}\n")

    accuracy = f"Accuracy {score['accuracy']:.4f}"
    if not caveat:
        accuracy += f" (95% interval {interval(score['accuracy_interval'])})"
    accuracy += f" on {score['rows']:,} {rows}"
    if shows_majority(score, is_lab):
        majority = shorten(score["majority_class"])
        accuracy += f"; always predicting {majority!r} gets {score['majority_accuracy']:.4f}"
    say(accuracy)

    others = {
        "Loss": score["loss"],
        "balanced accuracy": score["balanced_accuracy"],
        "macro F1": score["macro_f1"],
        "ROC AUC": score["roc_auc"],
        "average precision": score["average_precision"],
    }
    say(", ".join(f"{name} {value:.4f}" for name, value in others.items() if value is not None))
    if score["costs"]:
        say(f"Cost {score['cost']:.4f} per row, with costs {costs_setting(score['costs'])}")
    if caveat:
        say(caveat)
    say()
    show_table(*tables.class_table(score))
    _show_confusion_matrix(score)


def _show_lab_result(folder: Path, summary: Summary, config: Config) -> None:
    """Print a lab's checkpoint, each split's scores, and the baselines that do as well."""
    if summary.divergence is None:
        say(sentences.training(summary))
    _show_opening(summary)
    say()
    show_table(*tables.score_table(summary, is_lab=True))
    if summary.main_split == "train":
        say(NO_ROWS_HELD_BACK)
    plot_inputs = PlotInputs.load(folder)
    for sentence in model_comparison.lab_against_baselines(summary, config, plot_inputs):
        say(sentence)


def _show_table_result(folder: Path, summary: Summary) -> None:
    """Print how good a table's model is, and against what. The report has the other scores."""
    _show_opening(summary)
    result = sentences.result(summary, with_interval=True)
    say(f"{result} Training took {summary.train_seconds:.1f} s.")
    if summary.main_split == "train":
        say(NO_ROWS_HELD_BACK)
        return

    say()
    show_table(*tables.baseline_table(summary))
    if summary.dev and not summary.dev_is_held_out:
        say(sentences.split_note("dev"))
    has_own_module = bool(folders.read_record(folder).get("own_module"))
    for sentence in model_comparison.against_baselines(summary, has_own_module):
        say(sentence)


def _show_opening(summary: Summary) -> None:
    """Print what must be known before the accuracy: time, leaks, weights, costs, rare classes."""
    split = summary.main_split
    score = summary.scores[split]
    rows = f"{split} rows"
    lines = [
        "" if summary.divergence else sentences.later_rows(summary),
        *(_finding_line(finding) for finding in summary.findings if finding["code"] == "leak"),
        sentences.total_weight(score, rows),
        *sentences.before_accuracy(score, rows, summary.is_held_out(split)),
    ]
    for line in lines:
        if line:
            say(line)


def _finding_line(finding: Mapping[str, Any]) -> str:
    return f"[{finding['code']}] {finding['message']}"


def _show_confusion_matrix(score: Score) -> None:
    names = [shorten(name, 20) for name in score["classes"]]
    if len(names) > MAX_PRINTED_CLASSES:
        say("\nThe confusion matrix is too wide to print: --json has it.")
        return
    say("\nConfusion matrix: a row for each true class, a column for each prediction")
    rows = []
    for name, counts in zip(names, score["confusion"], strict=True):
        rows.append([name, *map(str, counts)])
    show_table(["", *names], rows)


def _on_one_line(cell: str) -> str:
    """Replace the line breaks and tabs in a cell, which would break the table's columns."""
    return " ".join(printable(cell).splitlines()).replace("\t", " ")
