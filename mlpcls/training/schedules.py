"""How the learning rate moves from step to step."""

import math

import numpy as np

from mlpcls.config.schema import Config

N_STAGES = 3  # of `schedule: step`, which are equally long
STEP_FACTOR = 0.1  # from one stage to the next, as in StepLR
EXPONENTIAL_END = 0.01  # the share of `lr` that is left at the end, as under `step`


def lr_factors(config: Config, steps: np.ndarray, n_steps: np.ndarray | int) -> np.ndarray:
    """The multiple of `lr` at each of `steps`, which count from 0, in a run of `n_steps`."""
    n_warmup = np.floor(config.warmup * n_steps)
    epochs = steps * config.epochs // n_steps  # only `plateau` changes a run's length
    if config.schedule == "step":
        factors = STEP_FACTOR ** (epochs // math.ceil(config.epochs / N_STAGES))
    elif config.schedule == "exponential":
        factors = EXPONENTIAL_END ** (epochs / config.epochs)
    elif config.schedule == "cosine":
        factors = 0.5 + 0.5 * np.cos(np.pi * (steps - n_warmup) / (n_steps - n_warmup))
    elif config.schedule == "plateau":  # constant for the first half, then linear down to 0
        factors = np.minimum(1, 2 * (1 - steps / n_steps))
    else:
        factors = np.ones(steps.shape)
    if not config.warmup:
        return factors
    rising = (steps + 1) / np.maximum(n_warmup, 1)
    return np.where(steps < n_warmup, rising, factors)
