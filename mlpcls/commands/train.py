"""`mlpcls train`.

Imports are most of a small run's time, so their order is planned. A config's errors come before any heavy import.
The second process then loads scikit-learn while this one reads the table, whose faults also show before PyTorch loads.
"""

import contextlib
import time
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, Executor
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from mlpcls.background import SameProcess, importing, second_process
from mlpcls.config import loading
from mlpcls.config.loading import Request
from mlpcls.errors import TrainingError
from mlpcls.report import render
from mlpcls.runs import folders

if TYPE_CHECKING:
    from mlpcls.runs.lifecycle import RunContext

DRAWING_SECONDS = 3.0  # what `minutes` leaves for the figures


@dataclass(frozen=True)
class Options:
    plots: bool
    module: str | None  # --model
    scheduler: str | None
    started: float = field(default_factory=time.monotonic)


def train(request: Request, out: Path | None, options: Options) -> None:
    config = request.config()
    folders.require_unused(out)
    with second_process("sklearn.linear_model") as background:
        from mlpcls.data.load import start_loading

        get_data = start_loading(config.dataset, background)
        with run_context(options, background) as context:
            from mlpcls.runs import lifecycle

            folder = lifecycle.train(config, get_data(), out, context)
        present(folder, context, options.plots)


def resume_run(run: Path, device: str | None, options: Options) -> None:
    folder = folders.find(run)
    config = folders.read_config(folder)
    if device is not None:
        # Only autograd runs on a GPU. Both engines keep the same state, so it can take over.
        changes = {"device": device, "engine": "autograd" if device.lower().startswith("cuda") else config.engine}
        config = loading.make_config(config.to_dict() | changes, "--device")
    with second_process() as background, run_context(options, background) as context:
        from mlpcls.runs import lifecycle

        lifecycle.resume(folder, config, context)
        present(folder, context, options.plots)


@contextlib.contextmanager
def run_context(options: Options, background: Executor) -> Iterator["RunContext"]:
    if options.plots:
        background.submit(render.warm_up)
    with importing():
        from mlpcls.model.custom import import_builder
        from mlpcls.runs.lifecycle import RunContext
        from mlpcls.training.cluster import connect

    with connect(options.scheduler) as cluster:
        seconds_after = DRAWING_SECONDS if options.plots else 0.0
        yield RunContext(background, import_builder(options.module), cluster, options.started, seconds_after)


def present(folder: Path, context: "RunContext", plots: bool) -> None:
    """Print a finished run's scores, and draw its figures."""
    from mlpcls.report import terminal
    from mlpcls.runs.records import read_summary

    summary = read_summary(folder)
    terminal.show_run(folder, summary)
    if plots:
        try:
            render.draw_run(folder, context.background, builder=context.builder)
        except BrokenExecutor:  # the second process was only there to save time
            render.draw_run(folder, SameProcess(), builder=context.builder)
    if summary.divergence:
        raise TrainingError(f"{summary.divergence}\nThe curves up to then are in {folder}")
