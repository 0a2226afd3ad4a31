"""A sweep from start to end: plan the trials, train them, rank the variants, and make the winner an ordinary run."""

import logging
from concurrent.futures import Executor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mlpcls import files
from mlpcls.commands import terminal
from mlpcls.commands.train import present
from mlpcls.config.grid import Grid
from mlpcls.config.schema import DataSpec
from mlpcls.data.dataset import Data
from mlpcls.data.source import start_loading
from mlpcls.data.splits import spread
from mlpcls.errors import InputError, TrainingError, brief, count
from mlpcls.progress import progress
from mlpcls.report import drawing
from mlpcls.report.plane import Plane
from mlpcls.report.scene import Panel
from mlpcls.runs import folders, producing
from mlpcls.runs.rows import rows_fingerprint
from mlpcls.training import presets
from mlpcls.training.cluster import connect
from mlpcls.training.experiment import design
from mlpcls.training.problem import Problem, prepare
from mlpcls.training.sweep import ranking
from mlpcls.training.sweep.trials import Result, Trial, make_groups, train_groups

MOST_PANELS, MOST_PRINTED = 36, 30
Results = dict[tuple[int, int], Result | None]  # by variant and seed

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Sweep:
    grid: Grid
    data: dict[DataSpec, Data]
    problems: list[Problem]
    trials: list[list[Trial]]  # by variant, then seed
    same_dev_rows: bool
    by_monitor: bool  # all variants pick checkpoints by one rule, so the sweep can rank by it too

    @property
    def metric(self) -> str:
        config = self.grid.variants[0]
        weighted = "weighted " * (config.class_weight is not None and config.monitor == "accuracy")
        return weighted + config.monitor.replace("_", " ") if self.by_monitor else "accuracy"


def run_sweep(grid: Grid, out: Path | None, scheduler: str | None, background: Executor, plots: bool) -> None:
    sweep = _lay_out(grid, background)
    if plots:
        background.submit(drawing.warm_up)
    with connect(scheduler) as client, folders.new_folder(f"{grid.variants[0].name}-sweep", out) as folder:
        results = _train(sweep, folder, client)
    standings = ranking.stand(
        [[results[variant, seed] for seed in grid.seeds] for variant in range(len(grid.variants))]
    )
    standings = ranking.rank(standings) if sweep.same_dev_rows else standings
    _show_standings(sweep, standings)
    if not any(results.values()):
        raise TrainingError("Every trial diverged. Try a lower lr.")
    figures = [background.submit(*call) for call in _figure_calls(sweep, results, folder)] if plots else []
    if sweep.same_dev_rows:
        _crown(sweep, standings, results, folder / "best", background, plots)
    else:
        terminal.say("\nThese variants were scored on different dev rows, so none is named the winner.")
    for figure in figures:
        figure.result()
    terminal.say(f"The sweep's files are in {folder}")


def _lay_out(grid: Grid, background: Executor) -> Sweep:
    """Each table is read once, and encoded once for each way of scaling and folding it."""
    data = {
        spec: start_loading(spec, background)() for spec in dict.fromkeys(config.dataset for config in grid.variants)
    }
    places: dict[object, int] = {}
    problems: list[Problem] = []
    trials = []
    dev_rows = set()
    for variant, config in enumerate(grid.variants):
        key = (config.dataset, presets.arrange(config, data[config.dataset]))
        if key not in places:
            places[key] = len(problems)
            problems.append(prepare(config, data[config.dataset]))
            dev_rows.add(rows_fingerprint(config.dataset, data[config.dataset], problems[-1], "dev"))
        try:
            experiment = design(config, problems[places[key]], len(grid.variants) * len(grid.seeds))
        except InputError as error:
            raise InputError(f"With {grid.describe(variant)}: {error}") from None
        seeded = map(experiment.with_seed, grid.seeds)
        is_drawn = len(grid.variants) <= MOST_PANELS and len(problems[places[key]].encoder.formats) == 2
        trials.append([Trial(variant, each, places[key], is_drawn and i == 0) for i, each in enumerate(seeded)])
    by_monitor = len({(config.monitor, repr(config.class_weight)) for config in grid.variants}) == 1
    return Sweep(grid, data, problems, trials, len(dev_rows) == 1, by_monitor)


def _train(sweep: Sweep, folder: Path, client: Any) -> Results:
    trials = [trial for own in sweep.trials for trial in own]
    results = Results()
    groups = make_groups(trials)
    engines = {trial.experiment.config.engine for trial in trials}
    log.info(f"{count(len(trials), 'trial')} in {count(len(groups), 'group')}, on {' and '.join(sorted(engines))}.")
    with progress(len(trials), "trial") as advance:
        for group, own in train_groups(groups, sweep.problems, sweep.by_monitor, client):
            results.update(
                {
                    (trial.variant, trial.experiment.config.seed): result
                    for trial, result in zip(group, own, strict=True)
                }
            )
            values, rows = sweep.grid.values, [[*sweep.grid.axes, "seed", "dev_accuracy", "dev_loss", "status"]]
            for (variant, seed), result in sorted(results.items()):
                figures = [repr(result.accuracy), repr(result.loss), "done"] if result else ["", "", "failed"]
                rows.append([*values[variant], str(seed), *figures])
            files.write_csv(folder / "trials.csv", files.csv_lines(rows))
            advance(len(results), lambda: f"{sum(result is None for result in results.values())} failed")
    return results


def _show_standings(sweep: Sweep, standings: list[ranking.Standing]) -> None:
    figures = {"dev accuracy": "accuracy", "dev loss": "loss"}
    figures = ({} if f"dev {sweep.metric}" in figures else {f"dev {sweep.metric}": "score"}) | figures
    values, rows = sweep.grid.values, []
    for each in standings[:MOST_PRINTED]:
        cells = [
            f"{each.values(name).mean():.4f} ± {each.spread(name):.4f}" if each.results else ""
            for name in figures.values()
        ]
        rows.append([*values[each.variant], *cells, f"{each.n_failed} failed" if each.n_failed else ""])
    terminal.show_table([*sweep.grid.axes, *figures, ""], rows, n_left=len(sweep.grid.axes))
    more = f" trials.csv has {len(standings) - MOST_PRINTED:,} more variants." if len(standings) > MOST_PRINTED else ""
    terminal.say(f"Means and standard deviations over {count(len(sweep.grid.seeds), 'seed')}.{more}")


def _crown(
    sweep: Sweep, standings: list[ranking.Standing], results: Results, folder: Path, background: Executor, plots: bool
) -> None:
    leader, grid = standings[0], sweep.grid
    trial = next(
        trial for trial in sweep.trials[leader.variant] if results[leader.variant, trial.experiment.config.seed]
    )
    n_dev_rows = len(sweep.problems[trial.problem].rows["dev"])
    terminal.say(f"\nWinner on dev {sweep.metric}: {grid.describe(leader.variant) or 'the only variant'}")
    if tied := [each for each in standings[1:] if each.results and ranking.indistinguishable(leader, each, n_dev_rows)]:
        rivals = brief((f"({grid.describe(each.variant)})" for each in tied), 3)
        terminal.say(f"It can't be told apart from {count(len(tied), 'other')} on these dev rows and seeds: {rivals}.")
    config = trial.experiment.config
    workshop = producing.Workshop(background)
    producing.train(config, sweep.data[config.dataset], folder, workshop)
    terminal.say()
    present(folder, workshop, plots)


def _figure_calls(sweep: Sweep, results: Results, folder: Path) -> list[tuple[Any, ...]]:
    grid, sign = sweep.grid, -1 if sweep.metric == "loss" else 1
    scores = np.array([sign * result.score if result else np.nan for _, result in sorted(results.items())])
    axes = {key: values for key, values in grid.axes.items() if len(values) > 1} or {"variant": [grid.describe(0)]}
    scores = scores.reshape(*map(len, axes.values()), -1)
    calls: list[tuple[Any, ...]] = [(drawing.write_scores, axes, scores, sweep.metric, folder / "scores.png")]
    if panels := [
        _panel(sweep, own[0], results[own[0].variant, grid.seeds[0]]) for own in sweep.trials if own[0].is_drawn
    ]:
        width = scores.shape[-2] if scores.shape[-2] <= 8 else 6
        rows = [panels[start : start + width] for start in range(0, len(panels), width)]
        calls.append((drawing.write_boundaries, rows, folder / "boundaries.png"))
    return calls


def _panel(sweep: Sweep, trial: Trial, result: Result | None) -> Panel:
    problem = sweep.problems[trial.problem]
    rows = problem.rows["train"][spread(len(problem.rows["train"]), 300)]
    plane, title = Plane(problem.encoder, problem.inputs[rows], 64), sweep.grid.describe(trial.variant)
    shown = plane.map(problem.classes, problem.labels[rows], 0 * rows)
    if result is None:
        return Panel(f"{title}\ndiverged", shown, None)
    assert result.classifier is not None
    return Panel(f"{title}\ndev accuracy {result.accuracy:.3f}, first seed", shown, plane.regions(result.classifier))
