"""Model files of formats 1 to 3, as today's format has them."""

import re
from typing import Any

import numpy as np

from mlpcls.migrations.format_1_drift import estimated_quantiles
from mlpcls.model.architecture import Architecture
from mlpcls.model.custom.architecture import CustomArchitecture

MAX_WEIGHT = 1e30  # in a file from before checksums, only a larger weight shows damage
LAYER_ARRAY = re.compile(r"(weight|bias)(\d+)")

Arrays = dict[str, np.ndarray]
Details = dict[str, Any]


def migrate_model(arrays: Arrays, details: Details) -> tuple[Arrays, Details]:
    if details["format_version"] >= 4:
        return arrays, details
    if "checksum" not in details:
        _require_ordinary_weights(arrays)
    if details["format_version"] == 1:  # it had one recipe
        parts = [{**details, "share": 1.0, "name": "base"}]
        details = details | {"parts": parts, "temperature": 1.0}
    add_quantiles(details["preprocessing"])

    architecture = details["parts"][0]["shape"]
    if architecture.get("name"):  # a user's module, whose arrays had their own names already
        return arrays, details | {"old_fingerprint": architecture.pop("fingerprint", None)}
    return dict(_as_in_the_module(name, array) for name, array in arrays.items()), details


def add_quantiles(encoder: Details) -> None:
    """Fill in what a stored encoder of format 1 lacks, also if it was saved again in format 2."""
    for number in encoder["numbers"]:
        number["format"].setdefault("version", 1)
        number["quantiles"] = number.get("quantiles") or estimated_quantiles(number)


def warn_if_edited(architecture: Architecture, details: Details) -> None:
    """Compare a user's module with its fingerprint, which these formats made in another way."""
    stored = details.get("old_fingerprint")
    if not stored or not isinstance(architecture, CustomArchitecture):
        return
    import torch

    from mlpcls.model.custom.checks import module_and_rows
    from mlpcls.model.custom.wrapper import call_module
    from mlpcls.model.probe import warn_if_different
    from mlpcls.model.torch_state import seeded

    module, rows = module_and_rows(architecture)
    with seeded(0), torch.no_grad():
        outputs = call_module(module.eval(), rows, architecture).nan_to_num()
    means = tuple(chunk.mean().item() for chunk in outputs[:, -1].split(8))
    warn_if_different(means, stored)


def _as_in_the_module(stored_name: str, array: np.ndarray) -> tuple[str, np.ndarray]:
    """From `weight0`, `[members, inputs, outputs]`, to `linears.0.weight` and its transpose."""
    if "linears." in stored_name or "embedding." in stored_name:  # from a pickle's flat vectors
        return stored_name, array
    prefix, dot, name = stored_name.rpartition(".")
    match = LAYER_ARRAY.fullmatch(name)
    if match is None:
        return f"{prefix}{dot}embedding.{name}", array
    kind, layer = match.groups()
    return f"{prefix}{dot}linears.{layer}.{kind}", array.mT if kind == "weight" else array


def _require_ordinary_weights(arrays: Arrays) -> None:
    for array in arrays.values():
        if not np.abs(array).max(initial=0) < MAX_WEIGHT:
            raise ValueError("its weights are not ordinary numbers")
