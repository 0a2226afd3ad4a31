"""`--vary` arguments as a checked config for every variant."""

import functools
import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from mlpcls import limits
from mlpcls.config import loading
from mlpcls.config.schema import Config
from mlpcls.errors import InputError


@dataclass(frozen=True)
class Grid:
    axes: dict[str, list[str]]  # each varied key's values, as typed
    variants: list[Config]  # the last key changes fastest
    seeds: list[int]

    @functools.cached_property
    def values(self) -> list[tuple[str, ...]]:
        return list(itertools.product(*self.axes.values()))

    def describe(self, variant: int) -> str:
        return ", ".join(f"{key}={value}" for key, value in zip(self.axes, self.values[variant], strict=True))


def make_grid(settings: Mapping[str, Any], vary: Sequence[str], n_seeds: int, origin: str) -> Grid:
    axes: dict[str, list[Any]] = {}
    for assignment in vary:
        key, text = loading.split_assignment(assignment, "--vary")
        values = loading.parse_yaml(f"[{text}]", f"--vary {key}")
        if key in axes or not isinstance(values, list) or not values or len(set(map(repr, values))) < len(values):
            raise InputError(f"--vary {key}: name each key once, with different values, as in --vary lr=0.01,0.1,1.")
        axes[key] = values
    named_seeds = axes.pop("seed", None)
    n_trials = math.prod(map(len, axes.values())) * (len(named_seeds) if named_seeds else n_seeds)
    limits.require_at_most(n_trials, limits.TRIALS, "trials in this sweep (variants times seeds)")

    def config(changes: Mapping[str, Any]) -> Config:
        return loading.make_config(loading.override(settings, changes), origin)

    combinations = [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]
    seeds = [config(combinations[0] | {"seed": seed}).seed for seed in named_seeds or []] or list(range(n_seeds))
    typed = {key: [loading.as_typed(value) for value in values] for key, values in axes.items()}
    return Grid(typed, [config(changes) for changes in combinations], seeds)
