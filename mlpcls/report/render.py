"""The entry points of the figures. Each imports matplotlib only where it runs, which is usually the second process."""

from concurrent.futures import Executor
from pathlib import Path
from typing import Any

from mlpcls import files
from mlpcls.background import SameProcess, result_of
from mlpcls.model.custom.loading import Builder


def draw_run(
    folder: Path, background: Executor, *, builder: Builder | None = None, **options: Any
) -> list[Path]:
    """Write a run's report, and a file for each figure. The options are those of `figures.write_run`."""
    executor = (
        background if builder is None else SameProcess()
    )  # a user's module can't be sent to another process
    return result_of(executor.submit(_write_run, folder, builder, **options))


def write_comparison(folder: Path, name: str, *data: Any) -> None:
    """`name` is that of the file, and of the function in `comparison` that draws it from the `data`."""
    from mlpcls.report.plots import comparison

    files.write_bytes(folder / f"{name}.png", getattr(comparison, name)(*data).to_bytes())


def _write_run(folder: Path, builder: Builder | None, **options: Any) -> list[Path]:
    from mlpcls.report.plots import figures

    return figures.write_run(folder, builder, **options)
