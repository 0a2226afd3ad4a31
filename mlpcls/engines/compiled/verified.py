"""Remembers the kinds of network for which the engine has agreed with the module and the Runner.

That check is all that a table's run needs PyTorch for, and importing it takes longer than a small
table's training. So a passed check leaves an empty file beside the compiled code. Its name is a
hash of all that the result depends on, and any edit of the code leads to a new check.
"""

import contextlib
import functools
import hashlib
from importlib import metadata
from pathlib import Path

from mlpcls.config.schema import Config
from mlpcls.config.support import unsupported_key
from mlpcls.engines.compiled.engine import CompiledEngine, ensure_compiled
from mlpcls.model.architecture import Architecture

PACKAGE = Path(__file__).parents[2]
CHECKED_FOLDERS = ("model", "training", "engines")
CHECKED_LIBRARIES = ("torch", "numba", "numpy")


def has_agreed(config: Config, architecture: Architecture) -> bool:
    """Whether a network of this kind has passed the check, with today's code."""
    if unsupported_key(config, CompiledEngine.SETTINGS) is not None:
        return False
    path = _marker_path(config, architecture)
    return path is not None and path.exists()


def remember_agreement(config: Config, architecture: Architecture) -> None:
    path = _marker_path(config, architecture)
    if path is not None:
        with contextlib.suppress(OSError):  # then the next run checks again
            path.touch()


def _marker_path(config: Config, architecture: Architecture) -> Path | None:
    """A kind of network is its layers, its loss and its kinds of inputs, whatever their number."""
    folder = ensure_compiled().cache_folder
    if folder is None:
        return None
    layers = (architecture.hidden, architecture.activation, architecture.norm)
    loss = (config.loss, config.label_smoothing)
    one_hot_columns, _ = architecture.one_hot
    inputs = (len(one_hot_columns) > 0, architecture.n_vector_entries > 0)
    parameters = list(architecture.parameter_shapes())  # their names tell the other kinds of inputs
    description = repr((_hash_of_code(), layers, loss, inputs, parameters))
    return folder / f"verified-{hashlib.sha256(description.encode()).hexdigest()[:24]}"


@functools.cache
def _hash_of_code() -> str:
    digest = hashlib.sha256()
    for folder in CHECKED_FOLDERS:
        for path in sorted((PACKAGE / folder).rglob("*.py")):
            digest.update(path.read_bytes())
    for library in CHECKED_LIBRARIES:
        digest.update(metadata.version(library).encode())
    return digest.hexdigest()
