"""Our safetensors files: arrays, with their kind, the format version and JSON details in the metadata."""

import contextlib
import json
import math
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from statistics import NormalDist
from typing import Any

import numpy as np
import safetensors.numpy

from mlpcls import files
from mlpcls.errors import InputError

LARGEST_WEIGHT = 1e30  # in a model file from before checksums, where only this shows damage


def save(
    path: Path, kind: str, arrays: Mapping[str, np.ndarray], details: Mapping[str, Any]
) -> None:
    record = {"kind": kind, "format_version": files.FORMAT_VERSION, **details}
    contiguous = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    record["checksum"] = _checksum(contiguous, record)
    # One entry, because safetensors writes several in a random order, and equal runs should give equal files.
    files.write_bytes(
        path, safetensors.numpy.save(contiguous, {"mlpcls": json.dumps(record, ensure_ascii=False)})
    )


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
        if "checksum" in details:
            if details.pop("checksum") != _checksum(arrays, details):
                raise ValueError("its checksum is wrong")
        elif kind == "model" and not all(
            np.abs(array).max(initial=0) < LARGEST_WEIGHT for array in arrays.values()
        ):
            raise ValueError("its weights are not ordinary numbers")
        yield arrays, _from_format_1(details) if kind == "model" else details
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


def _checksum(arrays: Mapping[str, np.ndarray], details: Mapping[str, Any]) -> int:
    checksum = zlib.crc32(json.dumps(details).encode())
    for name in sorted(arrays):
        checksum = zlib.crc32(arrays[name].tobytes(), checksum)
    return checksum


def _from_format_1(details: dict[str, Any]) -> dict[str, Any]:
    """A model's details as they are stored today. One that was saved again in format 2 still lacks its quantiles."""
    if details["format_version"] == 1:
        details = details | {
            "parts": [{**details, "share": 1.0, "name": "base"}],
            "temperature": 1.0,
        }
    for number in details["preprocessing"]["numbers"]:
        number["format"].setdefault("version", 1)
        number["quantiles"] = number.get("quantiles") or _estimated_quantiles(number)
    return details


def _estimated_quantiles(number: dict[str, Any]) -> list[float]:
    """From the scaling, if there is any. The minimum and maximum are unknown, and so infinite."""
    levels = np.linspace(0.05, 0.95, 19)
    if number["knots"]:
        inner = np.interp(
            number["ranks"][0] + levels * np.ptp(number["ranks"]), number["ranks"], number["knots"]
        )
    elif (number["center"], number["spread"]) == (0, 1):
        return []
    else:
        deviation = number["spread"] / (
            1.349 if number["squeezes"] else 1
        )  # from the interquartile range
        inner = np.array(
            [NormalDist(number["center"], deviation).inv_cdf(level) for level in levels]
        )
    return [-math.inf, *inner.tolist(), math.inf]
