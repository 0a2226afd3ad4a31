"""Prints a comparison: a column for each of a few runs, or a line for each of many."""

import shutil

from mlpcls.commands.compare.runs import Entries, Runs, scorable_runs, settings_of, unusual_settings
from mlpcls.commands.compare.scoring import Comparison, Scores
from mlpcls.messages import shorten
from mlpcls.report import tables, terminal
from mlpcls.report.formatting import interval
from mlpcls.report.key_metrics import key_metrics
from mlpcls.report.plots.figure_data import FigureData

MAX_SIDE_BY_SIDE = 4
# With a line for each run, these share out a narrow terminal.
MAX_NAME_LENGTH = 18
MIN_SETTINGS_LENGTH = 12
COLUMN_SPACING = 2

HELD_OUT_SPLITS = ("dev", "test", "data")
ALL_SPLITS = ("train", *HELD_OUT_SPLITS)
# The order of the scores: each block has these figures for each of these splits.
SCORE_BLOCKS = (
    (HELD_OUT_SPLITS, ("recall", "precision", "average precision", "cost per row")),
    (ALL_SPLITS, ("accuracy", "majority accuracy", "loss")),
    (("test", "data"), ("95% interval",)),
)

Cells = dict[str, dict[str, str]]  # by the run's name, and then by the cell's heading


def show(entries: Entries, comparison: Comparison) -> None:
    """Print the settings that differ, the scores, why any run has none, and the notes."""
    runs = scorable_runs(entries)
    scores: Cells = {name: {} for name in entries}
    for name, run in runs.items():
        scores[name] = _score_cells(run, comparison.scores[name])
        scores[name]["findings"] = entries[name].finding_codes or "none"
    if len(runs) < len(entries):
        for name, entry in entries.items():
            scores[name]["status"] = entry.status

    if len(entries) <= MAX_SIDE_BY_SIDE:
        _show_settings_as_columns(runs)
        _show_scores_as_columns(scores)
    else:
        _show_as_lines(scores, unusual_settings(runs))
    for name, entry in entries.items():
        if entry.run is None:
            terminal.say(f"\n{name} has no scores. {entry.reason}")
    for note in comparison.notes:
        terminal.say(f"\n{note}")


def _score_cells(run: FigureData, scores: Scores) -> dict[str, str]:
    """Return a run's figures as text, in the order of printing. Those that it lacks are blank."""
    texts = {}
    for split, score in scores.items():
        figures = key_metrics(score, run.config.is_lab) | {"loss": score["loss"]}
        for figure, value in figures.items():
            if value is not None:
                texts[split, figure] = f"{value:.4f}"
        texts[split, "95% interval"] = interval(score["accuracy_interval"])

    cells = {}
    for splits, figures_of_block in SCORE_BLOCKS:
        for split in splits:
            for figure in figures_of_block:
                heading = figure if split == "data" else f"{split} {figure}"
                cells[heading] = texts.get((split, figure), "")
    cells["best epoch"] = f"{run.summary.best_epoch:,}"
    cells["seconds"] = f"{run.summary.train_seconds:.1f}"
    return cells


def _show_settings_as_columns(runs: Runs) -> None:
    """Print a table of the settings that differ, with a column for each run."""
    if len(runs) < 2:
        return
    settings = {name: settings_of(run) for name, run in runs.items()}
    differing = []
    for key, values in _by_heading(settings).items():
        distinct_values = {value or "null" for value in values}  # a key that is absent is unset
        if len(distinct_values) > 1:
            differing.append([key, *values])
    if differing:
        terminal.show_table(["setting", *settings], differing)
    else:
        terminal.say("The settings are all the same.")
    terminal.say()


def _show_scores_as_columns(scores: Cells) -> None:
    """Print a table of the scores that any run has, with a column for each run."""
    rows = [[heading, *cells] for heading, cells in _by_heading(scores).items() if any(cells)]
    terminal.show_table(["score", *scores], rows)


def _show_as_lines(scores: Cells, settings: dict[str, str]) -> None:
    """Print a line for each run, with as much of its unusual settings as there is room for."""
    headings = ["status", "dev accuracy", "test accuracy", "accuracy", "95% interval", "findings"]
    rows = []
    for name, cells in scores.items():
        shown = [cells.get(heading, "") for heading in headings]
        rows.append([shorten(name, MAX_NAME_LENGTH), *shown])
    header = ["run", *(heading.removesuffix(" accuracy") for heading in headings)]
    header, rows = tables.without_empty_columns((header, rows))

    room = max(_unused_width([header, *rows]), MIN_SETTINGS_LENGTH)
    for row, name in zip(rows, scores, strict=True):
        row.append(shorten(settings.get(name, ""), room))
    terminal.say("Accuracies, and the settings that differ from most runs'. --json has the rest.\n")
    terminal.show_table([*header, "settings"], rows, ends_in_text=True)


def _unused_width(rows: list[list[str]]) -> int:
    """Return how many characters fit into the terminal, to the right of a table."""
    widths = [max(map(len, column)) + COLUMN_SPACING for column in zip(*rows, strict=True)]
    return shutil.get_terminal_size().columns - sum(widths) - 1


def _by_heading(cells: Cells) -> dict[str, list[str]]:
    """Return for each heading a list with each run's cell, which is blank if it has none."""
    by_heading = {}
    for of_run in cells.values():
        for heading in of_run:
            if heading not in by_heading:
                by_heading[heading] = [other.get(heading, "") for other in cells.values()]
    return by_heading
