"""The end of a command that trains: it prints the scores, and writes the figures and report."""

from concurrent.futures import BrokenExecutor
from pathlib import Path
from typing import TYPE_CHECKING

from mlpcls.background import SameProcess
from mlpcls.config.loading import Request
from mlpcls.errors import TrainingError
from mlpcls.report import render, terminal
from mlpcls.report.all_rows import all_rows_advice
from mlpcls.runs.records import read_summary

if TYPE_CHECKING:
    from mlpcls.runs.lifecycle import RunContext


def present(
    folder: Path, context: "RunContext", plots: bool, request: Request | None = None
) -> None:
    """Print a finished run's scores, and draw its figures. A run that diverged is then an error.

    `request` is what the user typed, if that alone made the run.
    """
    summary = read_summary(folder)
    terminal.show_run(folder, summary)
    advice = all_rows_advice(folder, summary, request)
    if advice is not None:
        terminal.say(f"{advice.purpose}\n  {advice.command}")
    if plots:
        try:
            render.draw_run(folder, context.background, builder=context.builder)
        except BrokenExecutor:  # the second process was only there to save time
            render.draw_run(folder, SameProcess(), builder=context.builder)
    if summary.divergence:
        raise TrainingError(f"{summary.divergence}\nThe curves up to then are in {folder}")
