"""What people read in the terminal: results, on standard output."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from rich.cells import cell_len

from mlpcls.messages import printable, shorten
from mlpcls.metrics import Score
from mlpcls.report import tables
from mlpcls.runs import folders
from mlpcls.runs.records import Summary

MAX_PRINTED_CLASSES = 30


def say(text: str = "") -> None:
    print(printable(text))


def show_table(
    header: Sequence[str],
    rows: Iterable[Sequence[str]],
    n_left: int = 1,
    ends_in_text: bool = False,
) -> None:
    """Never wrapped or cut to the terminal's width, which would mangle figures."""
    lines = [
        [" ".join(printable(cell).splitlines()).replace("\t", " ") for cell in row]
        for row in (header, *rows)
    ]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    left = {*range(n_left), *([len(header) - 1] if ends_in_text else [])}
    for line in lines:
        pads = [" " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)]
        cells = (
            cell + pad if j in left else pad + cell
            for j, (cell, pad) in enumerate(zip(line, pads, strict=True))
        )
        print("  ".join(cells).rstrip())


def show_run(folder: Path, summary: Summary) -> None:
    config = folders.read_config(folder)
    is_lab = config.is_lab
    split = summary.main_split
    has_diverged = summary.divergence is not None
    if has_diverged:  # the command ends on an error that says the rest
        say(
            f"Training diverged. These scores are of the checkpoint from epoch {summary.best_epoch:,}."
        )
    elif is_lab:
        say(tables.training_sentence(summary))
    for sentence in tables.lead_sentences(
        summary.scores[split], f"{split} rows", summary.is_held_out(split)
    ):
        say(sentence)
    if not is_lab and not has_diverged:
        say(f"{tables.result_sentence(summary)} Training took {summary.train_seconds:.1f} s.")
    say()
    show_table(*tables.score_table(summary, is_lab))
    if split == "train":
        say(f"No rows were held back. {tables.split_note(split)}")
    elif not is_lab:
        if summary.dev and not summary.dev_is_held_out:
            say(tables.split_note("dev"))
        say()
        show_table(*tables.baseline_table(summary))
    for sentence in tables.baseline_sentences(summary):
        say(sentence)
    if config.class_weight:
        say(f"\n{tables.CLASS_WEIGHT_NOTE}")
    for finding in summary.findings:
        if finding["code"] != "diverged":
            say(f"\n[{finding['code']}] {finding['message']}")
    if not has_diverged:
        say(f"\nFiles are in {folder}")


def show_score(score: Score, what: str, caveat: str = "") -> None:
    """A `caveat` says why this score is optimistic, and takes the place of the interval."""
    for sentence in tables.lead_sentences(score, what, with_intervals=not caveat):
        say(f"{sentence}\n")
    interval = "" if caveat else f" (95% interval {tables.interval(score['accuracy_interval'])})"
    say(
        f"Accuracy {score['accuracy']:.4f}{interval} on {score['rows']:,} {what}; "
        f"always predicting {shorten(score['majority_class'])!r} gets {score['majority_accuracy']:.4f}"
    )
    others = {
        "Loss": score["loss"],
        "balanced accuracy": score["balanced_accuracy"],
        "macro F1": score["macro_f1"],
        "ROC AUC": score["roc_auc"],
        "average precision": score["average_precision"],
    }
    say(", ".join(f"{name} {value:.4f}" for name, value in others.items() if value is not None))
    if score["costs"]:
        say(f"Cost {score['cost']:.4f} per row, with costs {tables.costs_setting(score['costs'])}")
    if caveat:
        say(caveat)
    say()
    show_table(*tables.class_table(score))
    names = [shorten(name, 20) for name in score["classes"]]
    if len(names) > MAX_PRINTED_CLASSES:
        say("\nThe confusion matrix is too wide to print: --json has it.")
        return
    say("\nConfusion matrix: a row for each true class, a column for each prediction")
    show_table(
        ["", *names],
        ([name, *map(str, row)] for name, row in zip(names, score["confusion"], strict=True)),
    )
