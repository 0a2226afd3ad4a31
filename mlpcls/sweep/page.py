"""A sweep's `report.html`. This file gathers what the page says, and `sweep.html` lays it out."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mlpcls.report import sentences
from mlpcls.report.tables import TextTable
from mlpcls.report.templating import PageFigure, render_page
from mlpcls.runs import folders
from mlpcls.runs.records import read_summary
from mlpcls.sweep import leaderboard, verdict
from mlpcls.sweep.leaderboard import Entry
from mlpcls.sweep.plan import Sweep


def sweep_page(
    sweep: Sweep, entries: Sequence[Entry], figures: Sequence[PageFigure], best_run: Path
) -> str:
    """Return the page's HTML. If there is a winner, `best_run` is the folder of its run."""
    winner = leaderboard.find_winner(sweep, entries)
    variables: dict[str, Any] = {
        "title": f"Sweep of {sweep.grid.variants[0].name}",
        "metric": sweep.objective.name,
        "has_winner": winner is not None,
        "table_notes": leaderboard.table_notes(sweep, entries),
        "figures": {figure.name: figure for figure in figures},
    }
    if winner is not None:
        variables |= _winner_variables(sweep, entries, best_run)
    else:
        any_converged = any(entry.converged for entry in entries)
        variables["headline"] = (
            verdict.DIFFERENT_DEV_ROWS if any_converged else verdict.ALL_DIVERGED
        )
        variables["variant_table"] = leaderboard.make_table(sweep, entries)
    return render_page("sweep.html", **variables)


def _winner_variables(sweep: Sweep, entries: Sequence[Entry], best_run: Path) -> dict[str, Any]:
    """Return the further variables of a sweep that has a winner."""
    summary = read_summary(best_run)
    return {
        "headline": verdict.announcement(sweep, entries),
        "reasons": " ".join(verdict.reasons(sweep, entries)),
        "statistical_ties": verdict.statistical_ties(sweep, entries),
        "best_seed": folders.read_config(best_run).seed,
        "best_result": sentences.result(summary),
        "best_findings": summary.findings,
        "best_report": f"{best_run.name}/{folders.REPORT}",
        "variant_table": _ranking(sweep, entries),
    }


def _ranking(sweep: Sweep, entries: Sequence[Entry]) -> TextTable:
    """Return the leaderboard with each variant's rank, which marks the winner and its ties."""
    header, rows = leaderboard.make_table(sweep, entries)
    winner = entries[0]
    ranked_rows = []
    for rank, (entry, row) in enumerate(zip(entries, rows, strict=True), start=1):
        label = f"{rank:,}"
        if entry is winner:
            label += " (winner)"
        elif leaderboard.is_tied(winner, entry):
            label += " (close)"
        ranked_rows.append([label, *row])
    return ["rank", *header], ranked_rows
