"""`mlpcls sweep`. The grid's errors come before any heavy import."""

from collections.abc import Sequence
from pathlib import Path

from mlpcls.background import second_process
from mlpcls.commands.training_setup import Options, run_context
from mlpcls.config.loading import Request
from mlpcls.config.validation import validate
from mlpcls.errors import InputError
from mlpcls.messages import shell_word
from mlpcls.runs import folders
from mlpcls.sweep.grid import GridRequest, make_grid


def sweep(
    request: Request, vary: Sequence[str], n_seeds: int, out: Path | None, options: Options
) -> None:
    """Train every variant with every seed, rank them, and train the winner as a run."""
    grid_request = GridRequest(
        settings=request.settings(),
        vary=vary,
        n_seeds=n_seeds,
        origin=request.source,
        folder=Path.cwd(),
    )
    grid = make_grid(grid_request)
    folders.require_unused(out)
    with (
        second_process("sklearn.datasets") as background,
        run_context(options, background) as context,
    ):
        from mlpcls.sweep import run

        run_options = run.Options(options.plots, _flags_to_resume(options))
        run.start(grid, out, context, run_options)


def resume_sweep(folder: Path, device: str | None, options: Options) -> None:
    """Finish a sweep that was interrupted, on another device if one is named."""
    path = folder / folders.SWEEP
    if not path.is_file():
        raise InputError(
            f"{folder}: there is no unfinished sweep here, so there is nothing to resume."
        )
    record = folders.read_json(path, {"format_version", "request", "data", "own_module"})
    request = validate(GridRequest, record["request"], str(path))
    if device is not None:
        request = request.model_copy(update={"settings": request.settings | {"device": device}})
    grid = make_grid(request)
    with (
        second_process("sklearn.datasets") as background,
        run_context(options, background) as context,
    ):
        from mlpcls.sweep import run

        run_options = run.Options(options.plots, _flags_to_resume(options))
        run.resume(grid, folder, record, context, run_options)


def _flags_to_resume(options: Options) -> list[str]:
    """The flags that a sweep doesn't store, and that `--resume` therefore needs again."""
    flags = []
    if options.module:
        flags.append(f"--model {shell_word(options.module)}")
    if options.scheduler:
        flags.append(f"--scheduler {shell_word(options.scheduler)}")
    return flags
