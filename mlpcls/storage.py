"""Our safetensors files: arrays, with their kind, the format version and JSON details."""

import contextlib
import json
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from mlpcls import files
from mlpcls.errors import InputError

Arrays = dict[str, np.ndarray]


def save(
    path: Path, kind: str, arrays: Mapping[str, np.ndarray], details: Mapping[str, Any]
) -> None:
    record = {"kind": kind, "format_version": files.FORMAT_VERSION, **details}
    contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    record["checksum"] = _checksum(contiguous, record)
    # One entry, since safetensors writes several in a random order, and equal runs should give
    # equal files.
    metadata = {"mlpcls": json.dumps(record, ensure_ascii=False)}
    files.write_bytes(path, safetensors.numpy.save(contiguous, metadata))


@contextlib.contextmanager
def loading(path: Path, kind: str) -> Iterator[tuple[Arrays, dict[str, Any]]]:
    """Yields the arrays and the details. What the block finds missing in them counts as damage."""
    if not path.is_file():
        raise InputError(f"{path}: no such file.")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            details = json.loads((file.metadata() or {}).get("mlpcls", "{}"))
            if details.get("kind") != kind:
                raise InputError(f"{path}: this is not a {kind} file from mlpcls.")
            files.require_known_version(details["format_version"], path)
            names = file.keys()
            arrays = {name: file.get_tensor(name) for name in names}
        unchecked = {key: value for key, value in details.items() if key != "checksum"}
        if "checksum" in details and details["checksum"] != _checksum(arrays, unchecked):
            raise ValueError("its checksum is wrong")
        yield arrays, details
    except InputError:
        raise
    except (
        safetensors.SafetensorError,
        LookupError,
        TypeError,
        ValueError,
        AttributeError,
    ) as error:
        raise InputError(
            f"{path}: the file is cut short, damaged or not from mlpcls ({error})."
        ) from None


def stack_weights(networks: Sequence[Arrays], prefix: str = "") -> Arrays:
    """Several networks' weights as one array for each parameter, with `prefix` before its name."""
    return {
        prefix + name: np.stack([weights[name] for weights in networks]) for name in networks[0]
    }


def unstack_weights(arrays: Arrays, prefix: str = "") -> list[Arrays]:
    """The inverse of `stack_weights`. Arrays whose names lack the prefix are passed over."""
    stacked = under_prefix(arrays, prefix)
    n_networks = min(map(len, stacked.values()))
    return [
        {name: array[index, ...] for name, array in stacked.items()} for index in range(n_networks)
    ]


def under_prefix(arrays: Arrays, prefix: str) -> Arrays:
    """The arrays whose names start with `prefix`, by the rest of their names."""
    return {
        name.removeprefix(prefix): array
        for name, array in arrays.items()
        if name.startswith(prefix)
    }


def _checksum(arrays: Mapping[str, np.ndarray], details: Mapping[str, Any]) -> int:
    checksum = zlib.crc32(json.dumps(details).encode())
    for name in sorted(arrays):
        checksum = zlib.crc32(arrays[name].tobytes(), checksum)
    return checksum
