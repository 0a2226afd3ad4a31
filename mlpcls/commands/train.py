"""`mlpcls train` and `mlpcls sweep`, which start in the same way.

Imports are most of a small run's time, so their order is planned. A config's errors come before any heavy import.
The second process then loads scikit-learn while this one reads the table, whose faults also show before PyTorch loads.
"""

import contextlib
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from mlpcls.background import SameProcess, importing, preload, second_process
from mlpcls.config import loading
from mlpcls.config.loading import Request
from mlpcls.errors import InputError, TrainingError
from mlpcls.runs import folders
from mlpcls.sweep.grid import GridRequest, make_grid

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
        changes = {
            "device": device,
            "engine": "autograd" if device.lower().startswith("cuda") else config.engine,
        }
        config = loading.make_config(config.to_dict() | changes, "--device")
    with second_process() as background, run_context(options, background) as context:
        from mlpcls.runs import lifecycle

        lifecycle.resume(folder, config, context)
        present(folder, context, options.plots)


def sweep(
    request: Request, vary: Sequence[str], n_seeds: int, out: Path | None, options: Options
) -> None:
    grid = make_grid(
        GridRequest(
            settings=request.settings(),
            vary=vary,
            n_seeds=n_seeds,
            origin=request.source,
            folder=Path.cwd(),
        )
    )
    folders.require_unused(out)
    with (
        second_process("sklearn.datasets") as background,
        run_context(options, background) as context,
    ):
        from mlpcls.sweep import run

        run.start(grid, out, context, options)


def resume_sweep(folder: Path, device: str | None, options: Options) -> None:
    path = folder / folders.SWEEP
    if not path.is_file():
        raise InputError(
            f"{folder}: there is no unfinished sweep here, so there is nothing to resume."
        )
    record = folders.read_json(path, {"request", "data", "own_module"})
    request = loading.validate(GridRequest, record["request"], str(path))
    if device is not None:
        request = request.model_copy(update={"settings": request.settings | {"device": device}})
    grid = make_grid(request)
    with (
        second_process("sklearn.datasets") as background,
        run_context(options, background) as context,
    ):
        from mlpcls.sweep import run

        run.resume(grid, folder, record, context, options)


@contextlib.contextmanager
def run_context(options: Options, background: Executor) -> Iterator["RunContext"]:
    if options.plots:
        background.submit(preload, "mlpcls.report.plots.figures")
    with importing():
        from mlpcls.ensemble.cluster import connect
        from mlpcls.model.custom import import_builder
        from mlpcls.runs.lifecycle import RunContext

    with connect(options.scheduler) as cluster:
        seconds_after = DRAWING_SECONDS if options.plots else 0.0
        yield RunContext(
            background, import_builder(options.module), cluster, options.started, seconds_after
        )


def present(folder: Path, context: "RunContext", plots: bool) -> None:
    """Print a finished run's scores, and draw its figures."""
    from mlpcls.report import render, terminal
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
