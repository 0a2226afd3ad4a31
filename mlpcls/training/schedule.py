"""What is fixed before the first step: each step's learning rate, each parameter's multiple of it, and snapshots."""

import math
from collections.abc import Iterator

import numpy as np

from mlpcls.config.schema import ResolvedConfig
from mlpcls.model.architecture import Architecture
from mlpcls.model.custom import CustomArchitecture

STEPS_AT_A_TIME = 1_000
MOST_SNAPSHOT_VALUES = 4_000_000


def rates_by_epoch(
    config: ResolvedConfig, lr: np.ndarray, n_steps: np.ndarray, first_epoch: int = 0
) -> Iterator[np.ndarray]:
    """`[K, steps]` for each epoch, from each member's `lr` and its steps in an epoch. Short epochs come in bulk."""
    n_together = math.ceil(STEPS_AT_A_TIME / n_steps.max())
    for start in range(first_epoch, config.epochs, n_together):
        epochs = np.arange(start, min(start + n_together, config.epochs))
        steps = np.outer(epochs, n_steps)[..., None] + np.arange(n_steps.max())  # [epochs, K, steps]
        rates = lr[:, None] * _rate_multiple(config, steps, config.epochs * n_steps[:, None])
        yield from rates.astype(np.float32)


def _rate_multiple(config: ResolvedConfig, step: np.ndarray, n_steps: np.ndarray) -> np.ndarray:
    """The multiple of `lr` at each step, counted from 0."""
    n_warm = np.floor(config.warmup * n_steps)
    factor = np.ones(step.shape)
    if config.schedule == "cosine":
        factor = 0.5 + 0.5 * np.cos(np.pi * (step - n_warm) / (n_steps - n_warm))
    return np.where(step < n_warm, (step + 1) / np.maximum(n_warm, 1), factor) if config.warmup else factor


def rate_factors(config: ResolvedConfig, shape: Architecture, n_steps: int) -> dict[str, tuple[float, float]]:
    """Each parameter's multiples of `lr` and of `weight_decay`. A layer with 128 inputs takes both as they are."""
    if not config.layer_rates or isinstance(shape, CustomArchitecture):
        return dict.fromkeys(shape.parameters(), (1.0, 1.0))
    by_kind = {"scale": (64.0, 6.0), "lookup": (4.0, 1.0), "bias": (1.0, 0.0)}
    # Tokens are many and each is seldom seen, so they learn fast and forget fast, however weak the other decays are.
    # In an epoch of many steps they forget more slowly, to last until they are seen again.
    token_decay = 10 * min(1, 40 / n_steps)
    is_shrunk = config.optimizer == "adamw" and config.weight_decay > 0
    by_kind["token"] = (24.0, token_decay / config.weight_decay if is_shrunk else 1.0)
    return {
        name: (math.sqrt(128 / size[0]), 1.0) if "weight" in name else by_kind.get(name.rstrip("0123456789"), (1, 0.1))
        for name, size in shape.parameters().items()
    }


def snapshot_epochs(n_epochs: int, shape: Architecture, most: int) -> set[int]:
    """Closer together at the start, where most happens, and fewer for large networks."""
    n = min(most, n_epochs, max(2, MOST_SNAPSHOT_VALUES // shape.n_parameters))
    return {max(i, math.ceil(n_epochs * i**2 / n**2)) for i in range(1, n + 1)}
