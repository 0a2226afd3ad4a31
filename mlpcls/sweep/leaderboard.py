"""A sweep's variants in order of their mean score, as a table and as figures."""

import math
from collections.abc import Sequence
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mlpcls.data.splits import TRAIN, subsample
from mlpcls.messages import brief, count
from mlpcls.report import render, terminal
from mlpcls.report.plots.grid import FeatureGrid, Panel
from mlpcls.sweep.trials import Sweep, Trial, TrialResult

MAX_PANELS_ACROSS = 8
PANEL_POINTS = 300
PANEL_RESOLUTION = 64


@dataclass(frozen=True)
class Entry:
    """One variant, with all its seeds."""

    variant: int
    trials: list[Trial]
    results: list[TrialResult]

    @property
    def converged(self) -> list[TrialResult]:
        return [result for result in self.results if result.metrics]

    @property
    def n_failed(self) -> int:
        return len(self.results) - len(self.converged)

    @property
    def scores(self) -> np.ndarray:
        return np.array([result.score for result in self.converged])

    def values(self, metric: str) -> np.ndarray:
        return np.array(
            [result.metrics[metric] for result in self.results if metric in result.metrics]
        )


def rank(entries: Sequence[Entry]) -> list[Entry]:
    """A variant that ever diverged comes after all that didn't. Ties go to the lower dev loss."""

    def key(entry: Entry) -> tuple[float, ...]:
        if not entry.converged:
            return (math.inf,)
        return entry.n_failed, -round(entry.scores.mean(), 10), entry.values("loss").mean()

    return sorted(entries, key=key)


def is_tied(best: Entry, other: Entry) -> bool:
    """Within two standard errors, counting the variance from both the seeds and the dev rows."""
    if other.n_failed > best.n_failed:
        return False
    ours, theirs = (
        np.mean([each.pseudo_values for each in entry.converged], axis=0) for entry in (best, other)
    )
    variance = (ours - theirs).var(ddof=1) / len(ours)
    variance += sum(
        scores.var(ddof=1) / len(scores)
        for scores in (best.scores, other.scores)
        if len(scores) > 1
    )
    return bool(best.scores.mean() - other.scores.mean() <= 2 * math.sqrt(variance) + 1e-10)


def show_table(sweep: Sweep, entries: Sequence[Entry]) -> None:
    grid = sweep.grid
    names = list(
        dict.fromkeys(
            name for entry in entries for result in entry.results for name in result.metrics
        )
    )
    if "cost per row" in names and len({repr(variant.costs) for variant in grid.variants}) > 1:
        names.remove("cost per row")  # under different costs, it doesn't compare
    rows = []
    for entry in entries:
        failures = f"{entry.n_failed} failed" if entry.n_failed else ""
        rows.append(
            [*grid.values[entry.variant], *(_cell(entry, name) for name in names), failures]
        )
    titles = [name if name == "majority accuracy" else f"dev {name}" for name in names]
    terminal.show_table([*grid.axes, *titles, ""], rows, n_left=len(grid.axes))

    n_seeds = len(grid.seeds)
    notes = [
        f"Means and standard deviations over {n_seeds:,} seeds."
        if n_seeds > 1
        else "One seed each."
    ]
    if "recall" in names:
        notes.append("Recall and precision are those of the minority class.")
    if any(encoded.fold_of_dev_row is None for encoded in sweep.datasets):
        notes.append(
            "The dev rows also selected each checkpoint, so their scores are slightly optimistic."
        )
    terminal.say(" ".join(notes))


def _cell(entry: Entry, metric: str) -> str:
    values = entry.values(metric)
    if not len(values):
        return ""
    if len(values) == 1 or metric == "majority accuracy":  # which is the same for every seed
        return f"{values.mean():.4f}"
    return f"{values.mean():.4f} ± {values.std(ddof=1):.4f}"


def show_winner(sweep: Sweep, entries: Sequence[Entry]) -> None:
    best, *others = entries
    terminal.say(f"\nWinner on dev {sweep.objective.name}: {sweep.grid.describe(best.variant)}")
    if tied := [
        f"({sweep.grid.describe(other.variant)})" for other in others if is_tied(best, other)
    ]:
        terminal.say(
            f"It can't be told apart from {count(len(tied), 'other')} statistically: {brief(tied, 3)}."
        )
    terminal.say()


def start_drawing(
    sweep: Sweep, entries: Sequence[Entry], folder: Path, background: Executor
) -> list[Future[None]]:
    grid = sweep.grid
    titles = [
        grid.describe(entry.variant) + ("" if entry.results[0].metrics else " (diverged)")
        for entry in entries
    ]
    histories = {
        title: entry.results[0].history for title, entry in zip(titles, entries, strict=True)
    }
    drawn = [background.submit(render.write_comparison, folder, "curves", histories)]
    if not any(entry.converged for entry in entries):
        return drawn

    entries = sorted(entries, key=lambda entry: entry.variant)
    axes = {key: values for key, values in grid.axes.items() if len(values) > 1} or {
        "variant": [grid.describe(0)]
    }
    scores = np.array([[result.score for result in entry.results] for entry in entries])
    scores = sweep.objective.sign * scores.reshape(*map(len, axes.values()), len(grid.seeds))
    drawn.append(
        background.submit(
            render.write_comparison, folder, "scores", axes, scores, sweep.objective.name
        )
    )

    if panels := [
        _panel(sweep, each.trials[0], each.results[0])
        for each in entries
        if each.trials[0].keeps_model
    ]:
        width = min(scores.shape[-2], MAX_PANELS_ACROSS)
        rows = [panels[start : start + width] for start in range(0, len(panels), width)]
        drawn.append(background.submit(render.write_comparison, folder, "boundaries", rows))
    return drawn


def _panel(sweep: Sweep, trial: Trial, result: TrialResult) -> Panel:
    encoded = sweep.datasets[trial.dataset]
    rows = encoded.rows["train"][subsample(len(encoded.rows["train"]), PANEL_POINTS)]
    grid = FeatureGrid(
        encoded.encoder, encoded.inputs[rows], encoded.labels[rows], PANEL_RESOLUTION
    )
    splits = np.full(len(rows), TRAIN)
    title = sweep.grid.describe(trial.variant)
    if result.classifier is None:
        return grid.panel(encoded.classes, splits, None, f"{title}\ndiverged")
    title += f"\ndev accuracy {result.metrics['accuracy']:.3f}"
    return grid.panel(encoded.classes, splits, grid.regions(result.classifier), title)
