"""Our safetensors files: arrays, with their kind, the format version and JSON details in the metadata."""

import contextlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from mlpcls import files
from mlpcls.errors import InputError


def save(path: Path, kind: str, arrays: Mapping[str, np.ndarray], details: Mapping[str, Any]) -> None:
    # One entry, because safetensors writes several in a random order, and equal runs should give equal files.
    record = json.dumps({"kind": kind, "format_version": files.FORMAT_VERSION, **details}, ensure_ascii=False)
    contiguous = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    files.write_bytes(path, safetensors.numpy.save(contiguous, {"mlpcls": record}))


@contextlib.contextmanager
def loading(path: Path, kind: str) -> Iterator[tuple[dict[str, np.ndarray], dict[str, Any]]]:
    """The arrays and details. A missing or misshapen part, met inside the block, is reported as damage."""
    if not path.is_file():
        raise InputError(f"{path}: no such file.")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            details = json.loads((file.metadata() or {}).get("mlpcls", "{}"))
            if details.get("kind") != kind:
                raise InputError(f"{path}: this is not a {kind} file from mlpcls.")
            files.require_known_version(details["format_version"], path)
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118  (not a dict)
        yield arrays, details
    except InputError:
        raise
    except (safetensors.SafetensorError, LookupError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{path}: the file is cut short, damaged or not from mlpcls ({error}).") from None
