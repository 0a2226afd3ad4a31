"""A sweep's figures: its scores, its variants' learning curves and, on a plane, their boundaries."""

from collections.abc import Sequence
from concurrent.futures import Executor, Future

import numpy as np

from mlpcls.data.splits import TRAIN, subsample
from mlpcls.report import render
from mlpcls.report.plots.plane import Plane
from mlpcls.report.plots.scene import Panel
from mlpcls.sweep.ranking import Standing
from mlpcls.sweep.trial_store import TrialStore
from mlpcls.sweep.trials import Trial

MOST_PANELS_ACROSS = 8
USUAL_PANELS_ACROSS = 6  # where the last key has more values than that
PANEL_POINTS = 300
PANEL_RESOLUTION = 64


def start_drawing(store: TrialStore, standings: Sequence[Standing], background: Executor) -> list[Future[None]]:
    sweep = store.sweep
    grid = sweep.grid
    first_trials = [own[0] for own in sweep.trials]
    histories = {}
    for standing in standings:
        result = store.result(first_trials[standing.variant])
        remark = " (diverged)" if result.diverged else ""
        histories[grid.describe(standing.variant) + remark] = result.history
    drawn = [background.submit(render.write_curves, histories, store.folder / "curves.png")]
    if not any(standing.results for standing in standings):
        return drawn

    axes = {key: values for key, values in grid.axes.items() if len(values) > 1} or {"variant": [grid.describe(0)]}
    merits = np.array([[store.result(trial).merit for trial in own] for own in sweep.trials])
    scores = sweep.criterion.sign * merits.reshape(*map(len, axes.values()), len(grid.seeds))
    path = store.folder / "scores.png"
    drawn.append(background.submit(render.write_scores, axes, scores, sweep.criterion.name, path))

    if panels := [_panel(store, trial) for trial in first_trials if trial.shows_boundary]:
        n_last_values = scores.shape[-2]
        width = n_last_values if n_last_values <= MOST_PANELS_ACROSS else USUAL_PANELS_ACROSS
        rows = [panels[start : start + width] for start in range(0, len(panels), width)]
        drawn.append(background.submit(render.write_boundaries, rows, store.folder / "boundaries.png"))
    return drawn


def _panel(store: TrialStore, trial: Trial) -> Panel:
    encoded = store.sweep.encoded_datasets[trial.encoded]
    rows = encoded.rows["train"][subsample(len(encoded.rows["train"]), PANEL_POINTS)]
    plane = Plane(encoded.encoder, encoded.inputs[rows], PANEL_RESOLUTION, encoded.labels[rows])
    points = plane.map(encoded.classes, encoded.labels[rows], np.full(len(rows), TRAIN))
    title = store.sweep.grid.describe(trial.variant)
    result = store.result(trial)
    if result.classifier is None:
        return Panel(f"{title}\ndiverged", points, None)
    score = f"dev accuracy {result.figures['accuracy']:.3f} (majority {result.figures['majority accuracy']:.2f})"
    return Panel(f"{title}\n{score}", points, plane.regions(result.classifier))
