"""A sweep's figures: its scores, its variants' learning curves and, on a plane, their boundaries."""

from collections.abc import Sequence
from concurrent.futures import Executor, Future

import numpy as np

from mlpcls.commands.sweeping.ledger import Ledger
from mlpcls.data.splits import TRAIN, spread
from mlpcls.report import drawing
from mlpcls.report.plane import Plane
from mlpcls.report.scene import Panel
from mlpcls.training.sweep.ranking import Standing
from mlpcls.training.sweep.trials import Trial

MOST_PANELS_ACROSS = 8
USUAL_PANELS_ACROSS = 6  # where the last key has more values than that
PANEL_POINTS = 300
PANEL_RESOLUTION = 64


def start_drawing(ledger: Ledger, standings: Sequence[Standing], background: Executor) -> list[Future[None]]:
    sweep = ledger.sweep
    grid = sweep.grid
    first_trials = [own[0] for own in sweep.trials]
    histories = {}
    for standing in standings:
        result = ledger.result(first_trials[standing.variant])
        remark = " (diverged)" if result.diverged else ""
        histories[grid.describe(standing.variant) + remark] = result.history
    drawn = [background.submit(drawing.write_curves, histories, ledger.folder / "curves.png")]
    if not any(standing.results for standing in standings):
        return drawn

    axes = {key: values for key, values in grid.axes.items() if len(values) > 1} or {"variant": [grid.describe(0)]}
    merits = np.array([[ledger.result(trial).merit for trial in own] for own in sweep.trials])
    scores = sweep.criterion.sign * merits.reshape(*map(len, axes.values()), len(grid.seeds))
    path = ledger.folder / "scores.png"
    drawn.append(background.submit(drawing.write_scores, axes, scores, sweep.criterion.name, path))

    if panels := [_panel(ledger, trial) for trial in first_trials if trial.shows_boundary]:
        n_last_values = scores.shape[-2]
        width = n_last_values if n_last_values <= MOST_PANELS_ACROSS else USUAL_PANELS_ACROSS
        rows = [panels[start : start + width] for start in range(0, len(panels), width)]
        drawn.append(background.submit(drawing.write_boundaries, rows, ledger.folder / "boundaries.png"))
    return drawn


def _panel(ledger: Ledger, trial: Trial) -> Panel:
    problem = ledger.sweep.problems[trial.problem]
    rows = problem.rows["train"][spread(len(problem.rows["train"]), PANEL_POINTS)]
    plane = Plane(problem.encoder, problem.inputs[rows], PANEL_RESOLUTION, problem.labels[rows])
    points = plane.map(problem.classes, problem.labels[rows], np.full(len(rows), TRAIN))
    title = ledger.sweep.grid.describe(trial.variant)
    result = ledger.result(trial)
    if result.classifier is None:
        return Panel(f"{title}\ndiverged", points, None)
    score = f"dev accuracy {result.figures['accuracy']:.3f} (majority {result.figures['majority accuracy']:.2f})"
    return Panel(f"{title}\n{score}", points, plane.regions(result.classifier))
