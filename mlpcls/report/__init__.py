"""Figures and the HTML page. They draw what a run folder holds, and never train.

A Scene is worked out here with PyTorch, and drawn in the helper process with matplotlib: neither imports the other.
"""

import logging
from concurrent.futures import Executor
from pathlib import Path

from mlpcls.background import call_by_name

log = logging.getLogger(__name__)


def draw_run(folder: Path, file_format: str, helper: Executor, animate: bool = False) -> list[Path]:
    from mlpcls.report.staging import Stage

    stage = Stage(folder)
    scene = stage.scene()
    drawn = helper.submit(call_by_name, "mlpcls.report.page:write_figures_and_page", scene, folder, file_format)
    frames = stage.frames() if animate else None
    paths, key = drawn.result()
    if frames is not None:
        paths.append(helper.submit(call_by_name, "mlpcls.report.animation:write_gif", scene, frames, folder).result())
    if key:
        log.warning(
            "No font here can draw some names, so figures number them: "
            + "; ".join(f"{stand_in} is {name}" for name, stand_in in key.items())
        )
    return paths
