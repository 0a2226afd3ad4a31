"""The ways into the figures. Each imports matplotlib only where it runs, which is usually the second process."""

import logging
from concurrent.futures import Executor
from pathlib import Path
from typing import TYPE_CHECKING

from mlpcls.background import importing

if TYPE_CHECKING:
    import numpy as np
    from matplotlib.figure import Figure

    from mlpcls.explain.explanation import Explanation
    from mlpcls.metrics import History
    from mlpcls.model.custom import Builder
    from mlpcls.report.plots.figures import Written
    from mlpcls.report.plots.scene import Panel, Scene

log = logging.getLogger(__name__)


def draw_run(
    folder: Path,
    background: Executor,
    file_format: str = "png",
    *,
    builder: "Builder | None" = None,
    animate: bool = False,
    last: bool = False,
    everything: bool = False,
) -> list[Path]:
    """Write a run's report, and a file for each figure in it."""
    from mlpcls.report.plots.figure_data import FigureData

    stage = FigureData(folder, builder)
    stage.require_code()
    names = stage.figure_names() if everything else stage.report_names()
    if last and not everything:
        names.append("last_epoch")
    scene = stage.scene(names)
    drawn = background.submit(_write_page, scene, folder, file_format)
    frames = stage.frames() if animate else None
    paths, key = drawn.result()
    if frames is not None:
        paths.append(background.submit(_write_animation, scene, frames, folder).result())
    _tell_stand_ins(key)
    return paths


def figure_names(folder: Path) -> list[str]:
    """All that a run has, which may be more than its report shows."""
    from mlpcls.report.plots.figure_data import FigureData

    return FigureData(folder).figure_names()


def figure(folder: Path, name: str, builder: "Builder | None" = None) -> "Figure":
    """One of a run's figures, which keeps its style wherever it is shown later."""
    from mlpcls.report.plots import figures
    from mlpcls.report.plots.figure_data import FigureData

    drawn, key = figures.draw(FigureData(folder, builder).scene([name]), name)
    _tell_stand_ins(key)
    return drawn


def warm_up() -> None:
    """Load now what drawing will need. For the second process only."""
    with importing():
        from mlpcls.report.plots import figures

    figures.rehearse()


def write_explanation(explanation: "Explanation", folder: Path) -> list[Path]:
    from mlpcls.report.plots import figures

    paths, key = figures.write_explanation(explanation, folder)
    _tell_stand_ins(key)
    return paths


def write_boundaries(rows: "list[list[Panel]]", path: Path) -> None:
    from mlpcls.report.plots import comparison

    comparison.write_boundaries(rows, path)


def write_curves(histories: "dict[str, History]", path: Path) -> None:
    from mlpcls.report.plots import comparison

    comparison.write_curves(histories, path)


def write_scores(axes: dict[str, list[str]], scores: "np.ndarray", metric: str, path: Path) -> None:
    from mlpcls.report.plots import comparison

    comparison.write_scores(axes, scores, metric, path)


def _tell_stand_ins(key: dict[str, str]) -> None:
    if key:
        stand_ins = "; ".join(f"{stand_in} is {name}" for name, stand_in in key.items())
        log.warning(f"No font here can draw some names, so figures number them: {stand_ins}")


def _write_page(scene: "Scene", folder: Path, file_format: str) -> "Written":
    from mlpcls.report.plots import figures

    return figures.write_figures_and_page(scene, folder, file_format)


def _write_animation(scene: "Scene", frames: "list[Panel]", folder: Path) -> Path:
    from mlpcls.report.plots import animation

    return animation.write_gif(scene, frames, folder)
