"""The steps of `mlpcls compare`: open the runs, score them, and print and draw the result."""

import json
import logging
from collections.abc import Sequence
from pathlib import Path

from mlpcls.commands.compare import display, scoring
from mlpcls.commands.compare.runs import Runs, distinct_names, settings_of
from mlpcls.errors import InputError
from mlpcls.report import render, terminal
from mlpcls.report.plots.figure_data import FigureData
from mlpcls.runs import folders

N_NEWEST_RUNS = 4  # that are compared if none is named
PANELS_PER_ROW = 4

log = logging.getLogger(__name__)


def compare(
    paths: Sequence[Path], out: Path | None, table: Path | None, as_json: bool, module: str | None
) -> None:
    """Compare runs on their own rows, or on the rows of `table` that trained none of them."""
    found = [folders.find(path, warns=table is None) for path in paths]
    if not paths:
        found = folders.finished_runs()[:N_NEWEST_RUNS][::-1]
    if len(found) < 2:
        verb = "got" if paths else "found"
        raise InputError(f"compare needs two runs or more, and {verb} {len(found)}.")
    folders.require_unused(out)
    runs = {}
    for name, folder in zip(distinct_names(found), found, strict=True):
        runs[name] = FigureData(folder)

    comparison = scoring.score_runs(runs, table, module)
    if as_json:
        _print_json(runs, comparison)
    else:
        display.show(runs, comparison)

    if out or not (as_json or table):
        with folders.new_folder("compare", out) as folder:
            _draw(runs, folder)
        say = log.info if as_json else terminal.say
        say(f"\nFigures are in {folder}")


def _print_json(runs: Runs, comparison: scoring.Comparison) -> None:
    """Print every run's settings, findings and scores."""
    listed = []
    for name, run in runs.items():
        entry = {
            "name": name,
            "folder": str(run.folder),
            "settings": settings_of(run),
            "findings": run.summary.findings,
        }
        listed.append(entry | comparison.scores[name])
    print(json.dumps({"runs": listed, "notes": comparison.notes}, ensure_ascii=False))


def _draw(runs: Runs, folder: Path) -> None:
    """Draw the runs' curves, and the boundaries of those that have two columns."""
    histories = {name: run.plot_inputs.history for name, run in runs.items()}
    render.write_comparison(folder, "curves", histories)

    panels = []
    for name, run in runs.items():
        if run.grid.is_2d:
            panels.append(run.grid.panel(run.classes, run.plot_inputs.splits, run.regions(), name))
    if panels:
        starts = range(0, len(panels), PANELS_PER_ROW)
        rows = [panels[start : start + PANELS_PER_ROW] for start in starts]
        render.write_comparison(folder, "boundaries", rows)
