"""`--vary` arguments as a checked config for every variant."""

import functools
import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mlpcls import limits
from mlpcls.config import loading
from mlpcls.config.overrides import override, split_assignment
from mlpcls.config.schema import Config, Settings
from mlpcls.config.yaml_text import as_typed, parse_yaml
from mlpcls.errors import InputError


class GridRequest(Settings):
    """What a command line says of a sweep. An unfinished sweep keeps it, to build the same grid again."""

    settings: dict[str, Any]
    vary: Sequence[str]
    n_seeds: int
    origin: str  # for messages
    folder: Path  # where relative paths start


@dataclass(frozen=True)
class Grid:
    request: GridRequest
    axes: dict[str, list[str]]  # each varied key's values, as typed
    variants: list[Config]  # the last key changes fastest
    seeds: list[int]

    @functools.cached_property
    def values(self) -> list[tuple[str, ...]]:
        return list(itertools.product(*self.axes.values()))

    def describe(self, variant: int) -> str:
        pairs = zip(self.axes, self.values[variant], strict=True)
        return ", ".join(f"{key}={value}" for key, value in pairs) or "the only variant"


def make_grid(request: GridRequest) -> Grid:
    axes = _parse_axes(request.vary)
    named_seeds = axes.pop("seed", [])
    n_trials = math.prod(map(len, axes.values())) * (len(named_seeds) or request.n_seeds)
    limits.require_at_most(n_trials, limits.TRIALS, "trials in this sweep (variants times seeds)")

    def config(changes: Mapping[str, Any]) -> Config:
        return loading.make_config(
            override(request.settings, changes), request.origin, request.folder
        )

    combinations = [
        dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())
    ]
    variants = [config(changes) for changes in combinations]
    if any(variant.minutes for variant in variants):
        raise InputError(
            "minutes: in a sweep, the clock would give each trial another number of recipes. "
            "Set or vary `recipes` instead."
        )
    seeds = list(
        dict.fromkeys(config(combinations[0] | {"seed": seed}).seed for seed in named_seeds)
    )
    typed = {key: [as_typed(value) for value in values] for key, values in axes.items()}
    return Grid(request, typed, variants, seeds or list(range(request.n_seeds)))


def _parse_axes(vary: Sequence[str]) -> dict[str, list[Any]]:
    axes: dict[str, list[Any]] = {}
    for assignment in vary:
        key, text = split_assignment(assignment, "--vary")
        values = parse_yaml(f"[{text}]", f"--vary {key}")
        if (
            key in axes
            or not isinstance(values, list)
            or not values
            or len(set(map(repr, values))) < len(values)
        ):
            raise InputError(
                f"--vary {key}: name each key once, with different values, as in --vary lr=0.01,0.1,1."
            )
        axes[key] = values
    return axes
