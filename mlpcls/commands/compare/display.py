"""Prints a comparison: a column for each of a few runs, or a line for each of many."""

import shutil
import statistics

from mlpcls.commands.compare.runs import Runs, settings_of
from mlpcls.commands.compare.scoring import Comparison, Scores
from mlpcls.messages import shorten
from mlpcls.report import tables, terminal
from mlpcls.report.plots.figure_data import FigureData

MAX_SIDE_BY_SIDE = 4
# With a line for each run, these keep the line within 80 columns.
MAX_NAME_LENGTH = 18
MAX_CELL_LENGTH = 16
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


def show(runs: Runs, comparison: Comparison) -> None:
    """Print the settings that differ, the scores and the notes."""
    settings = {name: settings_of(run) for name, run in runs.items()}
    scores = {name: _score_cells(run, comparison.scores[name]) for name, run in runs.items()}
    if len(runs) <= MAX_SIDE_BY_SIDE:
        _show_as_columns(settings, scores)
    else:
        _show_as_lines(settings, scores)
    for note in comparison.notes:
        terminal.say(f"\n{note}")


def _score_cells(run: FigureData, scores: Scores) -> dict[str, str]:
    """Return a run's figures as text, in the order of printing. Those that it lacks are blank."""
    texts = {}
    for split, score in scores.items():
        figures = tables.leading_figures(score) | {"loss": score["loss"]}
        for figure, value in figures.items():
            if value is not None:
                texts[split, figure] = f"{value:.4f}"
        texts[split, "95% interval"] = tables.interval(score["accuracy_interval"])

    cells = {}
    for splits, figures_of_block in SCORE_BLOCKS:
        for split in splits:
            for figure in figures_of_block:
                heading = figure if split == "data" else f"{split} {figure}"
                cells[heading] = texts.get((split, figure), "")
    cells["best epoch"] = f"{run.summary.best_epoch:,}"
    cells["seconds"] = f"{run.summary.train_seconds:.1f}"
    cells["findings"] = ", ".join(finding["code"] for finding in run.summary.findings) or "none"
    return cells


def _show_as_columns(settings: Cells, scores: Cells) -> None:
    """Print a table of the settings that differ and one of the scores, with a column per run."""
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
    rows = [[heading, *cells] for heading, cells in _by_heading(scores).items() if any(cells)]
    terminal.show_table(["score", *scores], rows)


def _show_as_lines(settings: Cells, scores: Cells) -> None:
    """Print a line for each run, with as many of its unusual settings as there is room for."""
    headings = ["dev accuracy", "test accuracy", "accuracy", "95% interval", "findings"]
    rows = []
    for name, cells in scores.items():
        shown = [shorten(cells[heading], MAX_CELL_LENGTH) for heading in headings]
        rows.append([shorten(name, MAX_NAME_LENGTH), *shown])
    header = ["run", "dev", "test", "accuracy", "95% interval", "findings"]
    header, rows = tables.without_empty_columns((header, rows))

    room = max(_unused_width([header, *rows]), MIN_SETTINGS_LENGTH)
    unusual = _unusual_settings(settings)
    for row, name in zip(rows, scores, strict=True):
        row.append(shorten(unusual[name], room))
    terminal.say("Accuracies, and the settings that differ from most runs'. --json has the rest.\n")
    terminal.show_table([*header, "settings"], rows, ends_in_text=True)


def _unusual_settings(settings: Cells) -> dict[str, str]:
    """Return for each run, as text like "lr=0.05", the settings that differ from most runs'."""
    usual = {key: statistics.mode(values) for key, values in _by_heading(settings).items()}
    unusual = {}
    for name, of_run in settings.items():
        keys = [key for key, value in of_run.items() if value and value != usual[key]]
        unusual[name] = " ".join(f"{key}={of_run[key]}" for key in keys)
    return unusual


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
