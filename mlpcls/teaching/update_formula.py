"""The optimizers' update rules as text, which `trace` and the playground both show.

g is the gradient, m and v are running averages of it and of its square, and a hat marks Adam's
bias correction.
"""

from typing import NamedTuple

from mlpcls.config.schema import Config
from mlpcls.training.update_settings import ADAGRAD_EPSILON, EPSILON


class Direction(NamedTuple):
    averages: list[str]  # how the running averages change first, such as "m ← 0.9 m + g"
    formula: str  # what the learning rate multiplies, such as "m"


def step_formula(weight: str, rate: str, direction: str, decay: float = 0.0) -> str:
    """The new value of `weight`. `decay` is a weight decay that is decoupled from the gradient."""
    if decay:
        direction = f"({direction} + {decay:g} {weight})"
    return f"{weight} − {rate} {direction}"


def direction_formula(
    config: Config,
    gradient: str = "g",
    is_orthogonalized: bool = False,
    is_first_step: bool = False,
) -> Direction:
    """The direction of a step. The averages start at 0, so the first step is simpler."""
    g = gradient
    mean = f"{config.momentum:g} m + {1 - config.momentum:.3g} {g}"
    new_square = f"{1 - config.beta2:.3g} {g}²"
    mean_square = f"v ← {config.beta2:g} v + {new_square}"

    if is_orthogonalized:
        if is_first_step:
            return Direction([], f"orthogonalize({g})")
        return Direction([f"m ← {mean}"], f"orth({mean})")

    if config.optimizer in ("adam", "adamw", "muon"):
        if is_first_step:
            return Direction([], f"{g} / (|{g}| + {EPSILON:g})")
        return Direction([f"m ← {mean}", mean_square], "m̂/√v̂")

    if config.optimizer == "adagrad":
        if is_first_step:
            return Direction([], f"{g} / (|{g}| + {ADAGRAD_EPSILON:g})")
        return Direction([f"v ← v + {g}²"], f"{g}/√v")

    averages = []
    formula = g
    if config.optimizer == "rmsprop":
        if is_first_step:
            return Direction([], f"{g} / (√({1 - config.beta2:g} {g}²) + {EPSILON:g})")
        averages.append(mean_square)
        formula = f"{g}/√v"
    if config.momentum and not is_first_step:
        averages.append(f"m ← {config.momentum:g} m + {formula}")
        formula = "m"
    if config.nesterov:
        formula = f"({g} + {config.momentum:g} {formula})"
    return Direction(averages, formula)
