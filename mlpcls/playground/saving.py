"""Saves a tab's run as an ordinary run folder."""

import secrets
import threading
from pathlib import Path
from typing import Any

import numpy as np

from mlpcls.background import SameProcess
from mlpcls.config.schema import Config, DataSpec
from mlpcls.data.dataset import Data
from mlpcls.errors import InputError
from mlpcls.messages import shell_word
from mlpcls.playground import points_table
from mlpcls.playground.live_run import LiveRun
from mlpcls.playground.points import Points, points_of
from mlpcls.playground.settings import has_constant_lr
from mlpcls.playground.setup import Setup
from mlpcls.playground.sources import read_file
from mlpcls.report import render
from mlpcls.runs import folders

# By the token in their address, since a page on the web can't link to a file.
saved_reports: dict[str, Path] = {}
_matplotlib_lock = threading.Lock()  # its settings belong to the whole process


def save_run(setup: Setup, run: LiveRun | None) -> dict[str, Any]:
    """Train the run again, just as `mlpcls train` will, and return what the page says of it.

    Only this scores the test rows.
    """
    if run is None or setup.data is None:
        raise InputError(
            "There is nothing to save yet. Draw points of two classes or more, and train."
        )
    if not run.epochs_trained:
        raise InputError("Train for an epoch or more before you save.")
    config = setup.config
    if has_constant_lr(config):
        config = config.model_copy(update={"epochs": run.epochs_trained})
    else:  # fewer epochs would give other learning rates, so the run goes on to its end
        run.seek(run.epochs_trained)
        run.advance(config.epochs)

    data: Data | None = setup.data
    if config.dataset.path not in (None, points_table.FILE):
        data = _read_if_same(config.dataset, setup.points)
    table_differs = data is None
    if data is None:
        config = config.model_copy(update={"dataset": points_table.data_spec(setup.points)})
        data = points_table.as_data(setup.points)
    folder = _write_run(config, data, setup.points)
    run.seek(run.best)  # the page now shows the weights that were saved
    return _describe_folder(folder) | {"tableDiffers": table_differs}


def _read_if_same(spec: DataSpec, points: Points) -> Data | None:
    """Read the user's table as `mlpcls train` will, or return None if that gives other points.

    The file may have been edited. Or rows may repeat on these two columns alone, and be split anew.
    """
    try:
        data = read_file(spec)
        now = points_of(data, points.columns)
    except (InputError, OSError, KeyError, ValueError):
        return None
    is_same = (
        list(data.columns) == points.inputs
        and now.classes == points.classes[: len(now.classes)]
        and np.array_equal(now.xy, points.xy, equal_nan=True)
        and np.array_equal(now.labels, points.labels)
        and np.array_equal(now.splits, points.splits)
        and np.array_equal(now.weights, points.weights)
    )
    return data if is_same else None


def _write_run(config: Config, data: Data, points: Points) -> Path:
    """Train a new run, draw its figures, and return its folder."""
    from mlpcls.runs import lifecycle

    folder = lifecycle.train(config, data, None, lifecycle.RunContext(SameProcess()))
    if config.dataset.path == points_table.FILE:
        points_table.write(points, folder)
    with _matplotlib_lock:
        render.draw_run(folder, SameProcess())
    return folder


def _describe_folder(folder: Path) -> dict[str, Any]:
    """Return what the page shows of a saved run, and give its report an address."""
    token = secrets.token_urlsafe()
    saved_reports[token] = folder.absolute() / "report.html"
    config_path = folder / folders.CONFIG
    test_scores = folders.read_metrics(folder)["test"]
    return {
        "folder": str(folder.absolute()),
        "command": f"mlpcls train {shell_word(str(config_path))}",
        "config": config_path.read_text(encoding="utf-8"),
        "report": f"reports/{token}",
        "testAccuracy": test_scores["accuracy"] if test_scores else None,
    }
