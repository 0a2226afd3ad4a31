"""`mlpcls train`.

Imports are most of a small run's time, so their order is planned. A config's errors come before
any heavy import. A second process then loads scikit-learn while this one reads the table, whose
faults also show before Numba or PyTorch loads.
"""

import contextlib
from collections.abc import Iterator
from concurrent.futures import Executor
from pathlib import Path

from mlpcls.background import SameProcess, preload, second_process
from mlpcls.commands.training_setup import Options, run_context
from mlpcls.config import loading
from mlpcls.config.loading import Request
from mlpcls.errors import InputError
from mlpcls.runs import failures, folders, moved_tables


def train(request: Request, out: Path | None, options: Options, timeout: float | None) -> None:
    """Train a new run, print its scores, and draw its figures."""
    config = request.config()
    folders.require_unused(out)
    with _supervised(timeout, out, "sklearn.linear_model") as background:
        from mlpcls.data.load import submit_loading

        # A variable that held the data or its future would keep a large table in memory during
        # training. So the future waits in a list during the imports, and is popped when needed.
        loading_data = [submit_loading(config.dataset, background)]
        with run_context(options, background) as context:
            from mlpcls.report.present import present
            from mlpcls.runs import lifecycle

            if config.is_lab and config.engine != "backprop":  # it mostly trains in PyTorch
                preload("mlpcls.training.member_runner")
            folder = lifecycle.train(config, loading_data.pop().result(), out, context)
        present(folder, context, options.plots, request)


def resume_run(run: Path, device: str | None, options: Options, timeout: float | None) -> None:
    """Finish a run that was interrupted, on another device if one is named."""
    folder = folders.find(run)
    config = moved_tables.read_config(folder)
    if device is not None:
        changes = {"device": device}
        if device.lower().startswith("cuda"):  # only autograd runs there, and it can take over
            changes["engine"] = "autograd"
        config = loading.make_config(config.to_dict() | changes, "--device")
    with _supervised(timeout, folder) as background, run_context(options, background) as context:
        from mlpcls.report.present import present
        from mlpcls.runs import lifecycle

        lifecycle.resume(folder, config, context)
        failures.forget_failure(folder)
        present(folder, context, options.plots)


@contextlib.contextmanager
def _supervised(timeout: float | None, out: Path | None, *libraries: str) -> Iterator[Executor]:
    """Yield the executor for background work, which starts by importing `libraries`.

    With a `timeout`, nobody is expected to watch. The block is then limited in time, and any
    failure is recorded in `out`.
    """
    if timeout is None:
        with second_process(*libraries) as background:
            yield background
        return

    from mlpcls.commands.timeout import time_limit

    if out is not None:
        out = out.absolute()  # the user's code may change the working folder
    with time_limit(timeout, out), failures.recording_failure(out):
        try:
            yield SameProcess()  # a timeout would leave a second process no time to shut down
        except SystemExit:
            raise InputError("Your code called exit() before the run had ended.") from None
