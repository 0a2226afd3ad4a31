"""Finds a run's table again after both have been moved, or copied to another computer."""

from pathlib import Path, PureWindowsPath

from mlpcls.config.schema import Config
from mlpcls.config.sources import PATH_KEYS
from mlpcls.runs import folders

# A sweep's run in project/outputs/sweep/best is three folders below its table.
MAX_PARENTS = 3


def read_config(folder: Path) -> Config:
    """Return a run's config, with the paths at which its tables are now."""
    config = folders.read_config(folder)
    found_paths = {}
    for key in PATH_KEYS:
        stored_path = getattr(config.dataset, key)
        if stored_path is not None and not Path(stored_path).exists():
            found_paths[key] = _search(stored_path, folder)
    return config.model_copy(update={"dataset": config.dataset.model_copy(update=found_paths)})


def missing_tables(folder: Path) -> list[str]:
    """Return the stored paths of those of the run's tables that can't be found."""
    spec = read_config(folder).dataset
    paths = [getattr(spec, key) for key in PATH_KEYS]
    return [path for path in paths if path is not None and not Path(path).exists()]


def was_trained_on(run: Path, table: Path) -> bool:
    """Return whether `table` is the file that a run was trained on. A model file can't tell."""
    if not (run / folders.RECORD).exists():
        return False
    path = read_config(run).dataset.path
    return path is not None and Path(path).resolve() == table.resolve()


def _search(stored_path: str, folder: Path) -> str:
    """Look for the end of a stored path in the run's folder and in those above it.

    For /old/data/t.csv, it tries old/data/t.csv, then data/t.csv, then t.csv. If none is there, it
    returns the stored path. A wrong table of the same name is refused later, by its fingerprint.
    """
    parts = PureWindowsPath(stored_path).parts[1:]  # which divides at either kind of slash
    folder = folder.resolve()
    for start in range(len(parts)):
        for base in (folder, *folder.parents[:MAX_PARENTS]):
            candidate = base.joinpath(*parts[start:])
            # A run is often named after the folder of data that it was trained on.
            if candidate.exists() and not folder.is_relative_to(candidate):
                return str(candidate)
    return stored_path
