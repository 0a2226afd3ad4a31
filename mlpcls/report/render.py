"""The entry points of the figures. Each imports matplotlib only where it runs, which is usually the second process."""

import logging
from concurrent.futures import Executor
from pathlib import Path
from typing import TYPE_CHECKING

from mlpcls import files
from mlpcls.background import SameProcess, importing, result_of

if TYPE_CHECKING:
    import numpy as np
    from matplotlib.figure import Figure

    from mlpcls.explain.explanation import Explanation
    from mlpcls.metrics import History
    from mlpcls.model.custom import Builder
    from mlpcls.report.plots.grid import Panel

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
    """Write a run's report, and a file for each figure."""
    executor = background if builder is None else SameProcess()  # a user's module can't be sent to another process
    paths, placeholders = result_of(
        executor.submit(_write_run, folder, builder, file_format, animate=animate, last=last, everything=everything)
    )
    _log_placeholders(placeholders)
    return paths


def figure_names(folder: Path) -> list[str]:
    """All that a run has, which may be more than its report shows."""
    from mlpcls.report.plots import figure_data, figures

    return figures.available(figure_data.FigureData(folder))


def figure(folder: Path, name: str, builder: "Builder | None" = None) -> "Figure":
    """One of a run's figures, which keeps its style wherever it is shown later."""
    from mlpcls.report.plots import figure_data, figures

    drawn, placeholders = figures.draw(figure_data.FigureData(folder, builder), name)
    _log_placeholders(placeholders)
    return drawn


def warm_up() -> None:
    """Load now what drawing will need. For the second process only."""
    with importing():
        from mlpcls.report.plots import figures

    figures.warm_up()


def write_explanation(explanation: "Explanation", folder: Path) -> list[Path]:
    from mlpcls.report.plots import figures

    paths, placeholders = figures.write_explanation(explanation, folder)
    _log_placeholders(placeholders)
    return paths


def write_boundaries(rows: "list[list[Panel]]", path: Path) -> None:
    from mlpcls.report.plots import comparison

    files.write_bytes(path, comparison.boundaries(rows).to_bytes())


def write_curves(histories: "dict[str, History]", path: Path) -> None:
    from mlpcls.report.plots import comparison

    files.write_bytes(path, comparison.learning_curves(histories).to_bytes())


def write_scores(varied: dict[str, list[str]], scores: "np.ndarray", metric: str, path: Path) -> None:
    from mlpcls.report.plots import comparison

    files.write_bytes(path, comparison.sweep_scores(varied, scores, metric).to_bytes())


def _write_run(
    folder: Path, builder: "Builder | None", file_format: str, **options: bool
) -> tuple[list[Path], dict[str, str]]:
    from mlpcls.report.plots import figures

    return figures.write_run(folder, builder, file_format, **options)


def _log_placeholders(placeholders: dict[str, str]) -> None:
    if placeholders:
        key = "; ".join(f"{placeholder} is {name}" for name, placeholder in placeholders.items())
        log.warning(f"No installed font can draw some names, so figures number them: {key}")
