"""What people read in the terminal: results, on standard output."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from rich.cells import cell_len

from mlpcls.messages import printable, shorten
from mlpcls.metrics import Score
from mlpcls.report import model_comparison, sentences, tables
from mlpcls.report.formatting import costs_setting, interval
from mlpcls.report.key_metrics import shows_majority
from mlpcls.runs import folders
from mlpcls.runs.records import PlotInputs, Summary

MAX_PRINTED_CLASSES = 30  # in a confusion matrix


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
    """Print a finished run's result, scores, baselines and findings."""
    config = folders.read_config(folder)
    _show_result(summary, config.is_lab)
    say()
    _show_scores(summary, config.is_lab)
    if config.is_lab:
        comparisons = model_comparison.lab_against_baselines(
            summary, config, PlotInputs.load(folder)
        )
    else:
        comparisons = model_comparison.against_baselines(summary)
    for sentence in comparisons:
        say(sentence)
    if config.class_weight:
        say(f"\n{sentences.CLASS_WEIGHT_NOTE}")
    # A run that diverged ends in an error, which has that finding and the folder.
    for finding in summary.findings:
        if finding["code"] != "diverged":
            say(f"\n[{finding['code']}] {finding['message']}")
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


def _show_result(summary: Summary, is_lab: bool) -> None:
    """Print the sentences that come before a run's tables."""
    has_diverged = summary.divergence is not None
    if has_diverged:
        epoch = summary.best_epoch
        say(f"Training diverged. These scores are of the checkpoint from epoch {epoch:,}.")
    elif is_lab:
        say(sentences.training(summary))

    split = summary.main_split
    score = summary.scores[split]
    for sentence in sentences.before_accuracy(score, f"{split} rows", summary.is_held_out(split)):
        say(sentence)
    if not is_lab and not has_diverged:
        say(f"{sentences.result(summary)} Training took {summary.train_seconds:.1f} s.")


def _show_scores(summary: Summary, is_lab: bool) -> None:
    """Print each split's scores, and for a table those of the baselines."""
    show_table(*tables.score_table(summary, is_lab))
    if summary.main_split == "train":
        say(f"No rows were held back. {sentences.split_note('train')}")
    elif not is_lab:
        if summary.dev and not summary.dev_is_held_out:
            say(sentences.split_note("dev"))
        say()
        show_table(*tables.baseline_table(summary))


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
