"""The entry points of the figures.

Each imports matplotlib only where it draws, which is usually in the second process.
"""

from concurrent.futures import Executor
from pathlib import Path
from typing import Any

from mlpcls import files
from mlpcls.background import SameProcess, importing, result_of
from mlpcls.model.custom.loading import Builder
from mlpcls.report.templating import PageFigure, compile_templates


def warm_up() -> None:
    """Load matplotlib, its fonts and the templates, which can be done while a run trains."""
    with importing():
        from mlpcls.report.plots import figures

        figures.draw_blank()
        compile_templates()


def draw_run(
    folder: Path, background: Executor, *, builder: Builder | None = None, **options: Any
) -> list[Path]:
    """Write a run's report and a file for each figure. `figures.write_run` has the options."""
    if builder is not None:  # a user's module can't be sent to another process
        background = SameProcess()
    return result_of(background.submit(_write_run, folder, builder, **options))


def write_comparison(folder: Path, name: str, *data: Any) -> PageFigure:
    """Draw `data` with the function of that name in `plots.comparison`, into `<name>.png`."""
    from mlpcls.report.plots import comparison

    draw = getattr(comparison, name)
    figure = draw(*data)
    png = figure.to_bytes()
    files.write_bytes(folder / f"{name}.png", png)
    return PageFigure(name, png, figure.get_figwidth(), figure.caption)


def _write_run(folder: Path, builder: Builder | None, **options: Any) -> list[Path]:
    from mlpcls.report.plots import figures

    return figures.write_run(folder, builder, **options)
