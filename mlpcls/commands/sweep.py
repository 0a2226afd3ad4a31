"""`mlpcls sweep`. As in `train`, a bad grid is refused first, and scikit-learn loads beside PyTorch."""

from collections.abc import Sequence
from pathlib import Path

from mlpcls.background import second_process
from mlpcls.commands.train import Options, run_context
from mlpcls.config import loading
from mlpcls.config.loading import Request
from mlpcls.errors import InputError
from mlpcls.runs import folders
from mlpcls.sweep.grid import GridRequest, make_grid


def sweep(request: Request, vary: Sequence[str], n_seeds: int, out: Path | None, options: Options) -> None:
    grid = make_grid(
        GridRequest(settings=request.settings(), vary=vary, n_seeds=n_seeds, origin=request.source, folder=Path.cwd())
    )
    folders.require_unused(out)
    with second_process("sklearn.datasets") as background, run_context(options, background) as context:
        from mlpcls.sweep import run

        run.start(grid, out, context, options)


def resume(folder: Path, device: str | None, options: Options) -> None:
    if not folder.exists() and (folders.OUTPUTS / folder).exists():
        folder = folders.OUTPUTS / folder
    path = folder / folders.SWEEP
    if not path.is_file():
        raise InputError(f"{folder}: there is no unfinished sweep here, so there is nothing to resume.")
    record = folders.read_json(path, {"request", "data", "own_module"})
    request = loading.validate(GridRequest, record["request"], str(path))
    if device is not None:
        request = request.model_copy(update={"settings": request.settings | {"device": device}})
    grid = make_grid(request)
    with second_process("sklearn.datasets") as background, run_context(options, background) as context:
        from mlpcls.sweep import run

        run.resume(grid, folder, record, context, options)
