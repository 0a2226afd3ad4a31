"""A tab's run as an ordinary run folder. It is trained again from its config, just as `mlpcls train` will."""

import threading
from typing import Any

from mlpcls.background import SameProcess
from mlpcls.config.schema import Config
from mlpcls.errors import InputError, shell_word
from mlpcls.playground import imports
from mlpcls.playground.live import LiveRun
from mlpcls.playground.setups import Setup
from mlpcls.report import render
from mlpcls.runs import folders

_drawing = threading.Lock()  # matplotlib's settings belong to the whole process


def save(setup: Setup, run: LiveRun) -> dict[str, Any]:
    """What the page shows of the saved run. Only here are the test rows scored."""
    config = _config_so_far(setup.config, run)
    imports.start().join()
    from mlpcls.runs import lifecycle

    assert setup.board.data is not None
    folder = lifecycle.train(config, setup.board.data, None, lifecycle.RunContext(SameProcess()))
    if setup.board.spec is None:
        setup.board.sketch.write(folder)
    with _drawing:
        render.draw_run(folder, SameProcess())
    test = folders.read_metrics(folder)["test"]
    return {
        "folder": str(folder.absolute()),
        "command": f"mlpcls train {shell_word(str(folder / folders.CONFIG))}",
        "config": (folder / folders.CONFIG).read_text(encoding="utf-8"),
        "testAccuracy": test and test["accuracy"],
    }


def _config_so_far(config: Config, run: LiveRun) -> Config:
    """A config that trains the run's epochs and no more."""
    run.pause()
    run.wait()
    if not run.epoch:
        raise InputError("Train for an epoch or more before you save.")
    if config.schedule != "constant" or config.warmup:  # fewer epochs would give each step another rate
        run.allow(config.epochs)
        run.wait()
        return config
    return config.model_copy(update={"epochs": run.epoch})
