"""The entry points of the figures. Each imports matplotlib only where it runs, which is usually the second process."""

import importlib
import logging
from concurrent.futures import Executor
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from mlpcls import files
from mlpcls.background import SameProcess, importing, result_of

if TYPE_CHECKING:
    import numpy as np
    from matplotlib.figure import Figure

    from mlpcls.explain.explanation import Explanation
    from mlpcls.metrics import History
    from mlpcls.model.custom import Builder
    from mlpcls.report.plots.grid import Panel

Drawn = TypeVar("Drawn")

log = logging.getLogger(__name__)


def draw_run(folder: Path, background: Executor, *, builder: "Builder | None" = None, **options: Any) -> list[Path]:
    """Write a run's report, and a file for each figure. The options are those of `figures.write_run`."""
    executor = background if builder is None else SameProcess()  # a user's module can't be sent to another process
    return _logged(*result_of(executor.submit(_write_run, folder, builder, **options)))


def figure_names(folder: Path, builder: "Builder | None" = None) -> list[str]:
    """All that a run has, which may be more than its report shows."""
    from mlpcls.report.plots import figure_data, figures

    return figures.available(figure_data.FigureData(folder, builder))


def figure(folder: Path, name: str, builder: "Builder | None" = None) -> "Figure":
    """One of a run's figures, which keeps its style wherever it is shown later."""
    from mlpcls.report.plots import figure_data, figures

    return _logged(*figures.draw(figure_data.FigureData(folder, builder), name))


def warm_up() -> None:
    with importing():
        importlib.import_module("mlpcls.report.plots.figures")


def write_explanation(explanation: "Explanation", folder: Path) -> list[Path]:
    from mlpcls.report.plots import figures

    return _logged(*figures.write_explanation(explanation, folder))


def write_boundaries(rows: "list[list[Panel]]", path: Path) -> None:
    from mlpcls.report.plots import comparison

    files.write_bytes(path, comparison.boundaries(rows).to_bytes())


def write_curves(histories: "dict[str, History]", path: Path) -> None:
    from mlpcls.report.plots import comparison

    files.write_bytes(path, comparison.learning_curves(histories).to_bytes())


def write_scores(varied: dict[str, list[str]], scores: "np.ndarray", metric: str, path: Path) -> None:
    from mlpcls.report.plots import comparison

    files.write_bytes(path, comparison.sweep_scores(varied, scores, metric).to_bytes())


def _write_run(folder: Path, builder: "Builder | None", **options: Any) -> tuple[list[Path], dict[str, str]]:
    from mlpcls.report.plots import figures

    return figures.write_run(folder, builder, **options)


def _logged(drawn: Drawn, placeholders: dict[str, str]) -> Drawn:
    if placeholders:
        key = "; ".join(f"{placeholder} is {name}" for name, placeholder in placeholders.items())
        log.warning(f"No installed font can draw some names, so figures number them: {key}")
    return drawn
