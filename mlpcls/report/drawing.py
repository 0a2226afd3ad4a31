"""The ways into the figures. Each imports matplotlib only where it runs, which is usually the second process."""

import logging
from concurrent.futures import Executor
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

    from mlpcls.model.own import Builder
    from mlpcls.report.scene import Panel, Regions, Scene

log = logging.getLogger(__name__)


def draw_run(
    folder: Path,
    background: Executor,
    file_format: str = "png",
    animate: bool = False,
    builder: "Builder | None" = None,
) -> list[Path]:
    from mlpcls.report.staging import Stage

    stage = Stage(folder, builder)
    scene = stage.scene()
    drawn = background.submit(_write_page, scene, folder, file_format)
    frames = stage.frames() if animate else None
    paths, key = drawn.result()
    if frames is not None:
        paths.append(background.submit(_write_animation, scene, frames, folder).result())
    if key:
        stand_ins = "; ".join(f"{stand_in} is {name}" for name, stand_in in key.items())
        log.warning(f"No font here can draw some names, so figures number them: {stand_ins}")
    return paths


def warm_up() -> None:
    """Import now what drawing will need."""
    from mlpcls.report import comparison, page  # noqa: F401


def write_boundaries(rows: "list[list[Panel]]", path: Path) -> None:
    from mlpcls.report import comparison

    comparison.write_boundaries(rows, path)


def write_curves(histories: "dict[str, np.ndarray]", path: Path) -> None:
    from mlpcls.report import comparison

    comparison.write_curves(histories, path)


def write_scores(axes: dict[str, list[str]], scores: "np.ndarray", metric: str, path: Path) -> None:
    from mlpcls.report import comparison

    comparison.write_scores(axes, scores, metric, path)


def _write_page(scene: "Scene", folder: Path, file_format: str) -> tuple[list[Path], dict[str, str]]:
    from mlpcls.report import page

    return page.write_figures_and_page(scene, folder, file_format)


def _write_animation(scene: "Scene", frames: "list[Regions]", folder: Path) -> Path:
    from mlpcls.report import animation

    return animation.write_gif(scene, frames, folder)
