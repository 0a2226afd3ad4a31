"""`mlpcls sweep`. As in `train`, a bad grid is refused first, and scikit-learn loads beside PyTorch."""

from collections.abc import Sequence
from pathlib import Path

from mlpcls.background import preload, second_process
from mlpcls.commands.train import Options
from mlpcls.config.grid import make_grid
from mlpcls.config.loading import Request
from mlpcls.runs import folders


def sweep(request: Request, vary: Sequence[str], n_seeds: int, out: Path | None, options: Options) -> None:
    grid = make_grid(request.settings(), vary, n_seeds, request.source)
    folders.require_unused(out)
    with second_process() as background:
        background.submit(preload, "sklearn.datasets")
        from mlpcls.commands.sweeping import run_sweep

        run_sweep(grid, out, options.scheduler, background, options.plots)
