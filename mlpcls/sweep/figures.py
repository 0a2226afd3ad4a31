"""Gathers what a sweep's figures show, and has them drawn in the background."""

from collections.abc import Sequence
from concurrent.futures import Executor, Future
from pathlib import Path

import numpy as np

from mlpcls.data.splits import TRAIN, subsample
from mlpcls.metrics import History
from mlpcls.report.plots.grid import FeatureGrid
from mlpcls.report.plots.panel import Panel
from mlpcls.report.render import write_comparison
from mlpcls.report.templating import PageFigure
from mlpcls.sweep.grid import Grid
from mlpcls.sweep.leaderboard import Entry, find_winner
from mlpcls.sweep.plan import Sweep

MAX_PANELS_ACROSS = 8
PANEL_POINTS = 300
PANEL_RESOLUTION = 64


def start_drawing(
    sweep: Sweep, entries: Sequence[Entry], folder: Path, background: Executor
) -> list[Future[PageFigure]]:
    """Start to write each figure into the folder. The curves are in the order of the entries."""
    winner = find_winner(sweep, entries)
    histories = _histories(sweep.grid, entries, winner)
    futures = [background.submit(write_comparison, folder, "curves", histories)]
    if not any(entry.converged for entry in entries):
        return futures

    entries = sorted(entries, key=lambda entry: entry.variant)
    varied = _varied_keys(sweep.grid)
    n_values = [len(values) for values in varied.values()]
    scores = _metric_by_seed(sweep, entries).reshape(*n_values, len(sweep.grid.seeds))
    metric = sweep.objective.name
    marked = None if winner is None else winner.variant
    futures.append(
        background.submit(write_comparison, folder, "scores", varied, scores, metric, marked)
    )

    with_models = [entry for entry in entries if entry.trials[0].keeps_model]
    if with_models:
        width = min(n_values[-1], MAX_PANELS_ACROSS)
        rows, framed = _boundary_rows(sweep, with_models, winner, width)
        futures.append(background.submit(write_comparison, folder, "boundaries", rows, framed))
    return futures


def _histories(grid: Grid, entries: Sequence[Entry], winner: Entry | None) -> dict[str, History]:
    """Return the history of each variant's first seed, by its title in the legend."""
    histories = {}
    for entry in entries:
        result = entry.results[0]
        title = grid.describe(entry.variant)
        if entry is winner:
            title = f"winner: {title}"  # in front, since a long title is cut short
        if result.diverged:
            title += " (diverged)"
        histories[title] = result.history
    return histories


def _varied_keys(grid: Grid) -> dict[str, list[str]]:
    """Return the keys that have several values. A lone variant gets an axis of its own."""
    varied = {key: values for key, values in grid.axes.items() if len(values) > 1}
    return varied or {"variant": [grid.describe(0)]}


def _metric_by_seed(sweep: Sweep, entries: Sequence[Entry]) -> np.ndarray:
    """Return the ranking metric as `[variants, seeds]`, with NaN where a trial diverged."""
    scores = []
    for entry in entries:
        scores.append([result.score for result in entry.results])
    return sweep.objective.sign * np.array(scores)


def _boundary_rows(
    sweep: Sweep, entries: Sequence[Entry], winner: Entry | None, width: int
) -> tuple[list[list[Panel]], tuple[int, int] | None]:
    """Return the variants' panels in rows of this width, and the winner's row and column."""
    panels = []
    winners_cell = None
    for index, entry in enumerate(entries):
        panels.append(_boundary_panel(sweep, entry, is_winner=entry is winner))
        if entry is winner:
            winners_cell = divmod(index, width)
    rows = [panels[start : start + width] for start in range(0, len(panels), width)]
    return rows, winners_cell


def _boundary_panel(sweep: Sweep, entry: Entry, is_winner: bool) -> Panel:
    """Return some training rows, over the decision regions of a variant's first seed."""
    result = entry.results[0]
    encoded = sweep.datasets[entry.trials[0].dataset]
    train_rows = encoded.rows["train"]
    rows = train_rows[subsample(len(train_rows), PANEL_POINTS)]
    grid = FeatureGrid(
        encoded.encoder,
        encoded.inputs[rows],
        encoded.labels[rows],
        PANEL_RESOLUTION,
        encoded.unclipped_rows(rows),
    )
    splits = np.full(len(rows), TRAIN)
    title = sweep.grid.describe(entry.variant) + "\n"
    if is_winner:
        title += "winner: "
    if result.classifier is None:
        return grid.panel(encoded.classes, splits, None, f"{title}diverged")
    title += f"dev accuracy {result.metrics['accuracy']:.3f}"
    return grid.panel(encoded.classes, splits, grid.regions(result.classifier), title)
