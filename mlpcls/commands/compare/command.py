"""The steps of `mlpcls compare`: open the runs, score them, and print and draw the result."""

import json
import logging
from collections.abc import Sequence
from pathlib import Path

from mlpcls.commands.compare import display, marks, scoring
from mlpcls.commands.compare.runs import Entries, Runs, open_runs, scorable_runs, settings_of
from mlpcls.commands.csv_output import OTHER_TABLE_SUFFIXES, require_new_csv, write_output
from mlpcls.errors import InputError
from mlpcls.report import render, terminal
from mlpcls.runs import folders

N_NEWEST_RUNS = 4  # that are compared if none is named
PANELS_PER_ROW = 4

log = logging.getLogger(__name__)


def compare(
    paths: Sequence[Path], out: Path | None, table: Path | None, as_json: bool, module: str | None
) -> None:
    """Compare runs on their own rows, or on the rows of `table` that trained none of them.

    `out` is a CSV file for the scores if it is named like one, and otherwise a folder for figures.
    """
    writes_csv = out is not None and out.suffix.lower() in (".csv", *OTHER_TABLE_SUFFIXES)
    if out is not None and writes_csv:
        require_new_csv(out)
    else:
        folders.require_unused(out)
    entries = open_runs(_run_paths(paths, writes_csv), needs_rows=table is None)
    runs = scorable_runs(entries)
    if not runs and not writes_csv:
        reasons = [f"{name}: {entry.reason}" for name, entry in entries.items()]
        raise InputError("\n".join(["None of these runs can be scored.", *reasons]))

    comparison = scoring.score_runs(runs, table, module)
    if as_json:
        _print_json(entries, comparison)
    else:
        display.show(entries, comparison)

    if writes_csv:
        write_output([marks.as_csv(entries, comparison, is_on_table=table is not None)], out)
    elif out or not (as_json or table):
        with folders.new_folder("compare", out) as folder:
            _draw(runs, folder)
        say = log.info if as_json else terminal.say
        say(f"\nFigures are in {folder}")


def _run_paths(paths: Sequence[Path], allows_one: bool) -> Sequence[Path]:
    """Return the runs that were named, or else the newest. Raise if there are too few."""
    verb = "got"
    if not paths:
        verb = "found"
        paths = folders.finished_runs()[:N_NEWEST_RUNS][::-1]
    if not paths or (len(paths) == 1 and not allows_one):
        raise InputError(f"compare needs two runs or more, and {verb} {len(paths)}.")
    return paths


def _print_json(entries: Entries, comparison: scoring.Comparison) -> None:
    """Print every run's status, settings, findings and scores."""
    listed = []
    for name, entry in entries.items():
        facts = {
            "name": name,
            "folder": str(entry.folder),
            "status": entry.status,
            "reason": entry.reason or None,
            "settings": settings_of(entry.run) if entry.run else {},
            "findings": entry.findings,
        }
        listed.append(facts | comparison.scores.get(name, {}))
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
