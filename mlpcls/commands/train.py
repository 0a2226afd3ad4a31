"""`mlpcls train`.

Imports are most of a small run's time, so their order is planned. A config's errors come before any heavy import.
The second process then loads scikit-learn while this one reads the table, whose faults also show before PyTorch loads.
"""

from concurrent.futures import BrokenExecutor, Executor
from pathlib import Path

from mlpcls.background import SameProcess, preload, second_process
from mlpcls.config import loading
from mlpcls.config.loading import Request
from mlpcls.report import drawing
from mlpcls.runs import folders


def train(request: Request, out: Path | None, plots: bool) -> None:
    config = request.config()
    folders.require_unused(out)
    with second_process() as background:
        background.submit(preload, "sklearn.linear_model" if config.dataset.path else "sklearn.datasets")
        from mlpcls.data.source import start_loading

        get_data = start_loading(config.dataset, background)
        if plots:
            background.submit(drawing.warm_up)
        from mlpcls.runs import producing

        folder = producing.train(config, get_data(), out, background)
        present(folder, background, plots)


def resume(run: Path, device: str | None, plots: bool) -> None:
    folder = folders.find(run)
    config = folders.read_config(folder)
    config = loading.make_config(config.to_dict() | {"device": device or config.device}, "--device")
    with second_process() as background:
        from mlpcls.runs import producing

        producing.resume(folder, config, background)
        present(folder, background, plots)


def present(folder: Path, background: Executor, plots: bool) -> None:
    """Print a finished run's scores, and draw its figures."""
    from mlpcls.commands import terminal

    terminal.show_run(folder, folders.read_metrics(folder))
    if plots:
        try:
            drawing.draw_run(folder, background)
        except BrokenExecutor:  # the second process was only there to save time
            drawing.draw_run(folder, SameProcess())
