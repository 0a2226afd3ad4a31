"""What `mlpcls train` and `mlpcls sweep` both start with."""

import contextlib
import time
from collections.abc import Iterator
from concurrent.futures import Executor
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from mlpcls.background import importing

if TYPE_CHECKING:
    from mlpcls.runs.lifecycle import RunContext

DRAWING_SECONDS = 3.0  # what `minutes` leaves for the figures


@dataclass(frozen=True)
class Options:
    plots: bool
    module: str | None  # --model
    scheduler: str | None
    started: float = field(default_factory=time.monotonic)


@contextlib.contextmanager
def run_context(options: Options, background: Executor) -> Iterator["RunContext"]:
    """Import the training code and the user's module, and connect to any cluster."""
    if options.plots:
        from mlpcls.report import render

        background.submit(render.warm_up)
    with importing():
        from mlpcls.ensemble.cluster import connect
        from mlpcls.model.custom.loading import import_builder
        from mlpcls.runs.lifecycle import RunContext

    with connect(options.scheduler) as cluster:
        yield RunContext(
            background=background,
            builder=import_builder(options.module),
            cluster=cluster,
            started=options.started,
            seconds_after=DRAWING_SECONDS if options.plots else 0.0,
        )
