"""Our safetensors files: arrays, with their kind, the format version and JSON details in the metadata."""

import contextlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mlpcls import files
from mlpcls.errors import InputError

if TYPE_CHECKING:
    import numpy as np

FORMAT_VERSION = 1  # of the model file and the run folder. Raising it takes a migration: see docs/architecture.md.


def save(path: Path, kind: str, arrays: Mapping[str, "np.ndarray"], details: Mapping[str, Any]) -> None:
    import numpy as np  # not at the top, since a config's errors come before any heavy import
    import safetensors.numpy

    # One entry, because safetensors writes several in a random order, and equal runs should give equal files.
    record = json.dumps({"kind": kind, "format_version": FORMAT_VERSION, **details}, ensure_ascii=False)
    contiguous = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    files.write_bytes(path, safetensors.numpy.save(contiguous, {"mlpcls": record}))


@contextlib.contextmanager
def loading(path: Path, kind: str) -> Iterator[tuple[dict[str, "np.ndarray"], dict[str, Any]]]:
    """The arrays and details. A missing or misshapen part, met inside the block, is reported as damage."""
    import safetensors

    if not path.is_file():
        raise InputError(f"{path}: no such file.")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            details = json.loads((file.metadata() or {}).get("mlpcls", "{}"))
            if details.get("kind") != kind:
                raise InputError(f"{path}: this is not a {kind} file from mlpcls.")
            require_known_version(details["format_version"], path)
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118  (not a dict)
        yield arrays, details
    except InputError:
        raise
    except (safetensors.SafetensorError, LookupError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{path}: the file is cut short, damaged or not from mlpcls ({error}).") from None


def require_known_version(version: int, path: Path) -> None:
    if version not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"{path}: written in format {version} by a newer mlpcls; this one reads up to {FORMAT_VERSION}. "
            "Upgrade mlpcls."
        )
