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
    """What a command line says of a sweep. It is stored, for a resume to build the same grid."""

    settings: dict[str, Any]
    vary: Sequence[str]
    n_seeds: int
    origin: str  # for messages
    folder: Path  # where relative paths start


@dataclass(frozen=True)
class Grid:
    """Every combination of the varied values. A variant is known by its index."""

    request: GridRequest
    axes: dict[str, list[str]]  # each varied key's values, as typed
    variants: list[Config]  # the last key changes fastest
    seeds: list[int]

    @functools.cached_property
    def values(self) -> list[tuple[str, ...]]:
        """Each variant's value of each varied key."""
        return list(itertools.product(*self.axes.values()))

    def describe(self, variant: int) -> str:
        """Return a text such as "hidden_size=5, lr=0.2"."""
        pairs = zip(self.axes, self.values[variant], strict=True)
        return ", ".join(f"{key}={value}" for key, value in pairs) or "the only variant"


def make_grid(request: GridRequest) -> Grid:
    """Make and validate a config for each variant. `--vary seed=…` takes the place of `--seeds`."""
    axes = _parse_axes(request.vary)
    named_seeds = axes.pop("seed", [])
    n_variants = math.prod(len(values) for values in axes.values())
    n_trials = n_variants * (len(named_seeds) or request.n_seeds)
    limits.require_at_most(n_trials, limits.TRIALS, "trials in this sweep (variants times seeds)")

    combinations = []
    for combination in itertools.product(*axes.values()):
        combinations.append(dict(zip(axes, combination, strict=True)))
    variants = [_config_with(request, changes) for changes in combinations]
    if any(variant.minutes for variant in variants):
        raise InputError(
            "minutes: in a sweep, the clock would give each trial another number of recipes. "
            "Set or vary `recipes` instead."
        )

    if named_seeds:
        seeds = _validate_seeds(request, combinations[0], named_seeds)
    else:
        seeds = list(range(request.n_seeds))
    typed_axes = {}
    for key, values in axes.items():
        typed_axes[key] = [as_typed(value) for value in values]
    return Grid(request, typed_axes, variants, seeds)


def _validate_seeds(request: GridRequest, changes: dict[str, Any], seeds: list[Any]) -> list[int]:
    """Return the seeds as a config with these changes reads them, without repeats."""
    configs = [_config_with(request, changes | {"seed": seed}) for seed in seeds]
    return list(dict.fromkeys(config.seed for config in configs))


def _config_with(request: GridRequest, changes: Mapping[str, Any]) -> Config:
    """Return the request's config with these changes, validated."""
    return loading.make_config(override(request.settings, changes), request.origin, request.folder)


def _parse_axes(vary: Sequence[str]) -> dict[str, list[Any]]:
    """Turn arguments such as "lr=0.1,1" into each key's list of values."""
    axes: dict[str, list[Any]] = {}
    for assignment in vary:
        key, text = split_assignment(assignment, "--vary")
        values = parse_yaml(f"[{text}]", f"--vary {key}")
        if key in axes or not _are_distinct_values(values):
            raise InputError(
                f"--vary {key}: name each key once, with different values, "
                "as in --vary lr=0.01,0.1,1."
            )
        axes[key] = values
    return axes


def _are_distinct_values(values: Any) -> bool:
    """Return whether this is a list of one value or more, none of which repeats."""
    if not isinstance(values, list) or not values:
        return False
    return len({repr(value) for value in values}) == len(values)
