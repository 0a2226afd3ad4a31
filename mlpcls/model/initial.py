"""The weights that a member starts from."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from mlpcls.config.schema import Config
from mlpcls.model.shape import D_EMBEDDING, D_LOOKUP, Shape


def initial_weights(shape: Shape, config: Config, seed: Sequence[int]) -> np.ndarray:
    """One member's flat parameters. NumPy draws them, so they are the same on every device."""
    rng = np.random.default_rng(seed)
    drawn = {}
    for layer, (d_in, d_out) in enumerate(itertools.pairwise(shape.widths)):
        weight, bias = _initial_layer(config, rng, d_in, d_out, is_last=layer == len(shape.hidden))
        drawn[f"weight{layer}"] = weight
        drawn[f"bias{layer}"] = bias if config.bias_init is None else np.full(d_out, config.bias_init)
    waves = (shape.n_numbers, shape.n_waves)
    drawn["frequency"] = rng.normal(0, 0.1, waves)
    drawn["phase"] = rng.uniform(-math.pi, math.pi, waves)
    drawn["mix"] = rng.uniform(-1, 1, (*waves, D_EMBEDDING)) / math.sqrt(max(shape.n_waves, 1))
    drawn["lookup"] = rng.normal(0, 0.1, (shape.n_looked_up, D_LOOKUP))
    drawn["scale"] = np.ones(shape.widths[0])
    return np.concatenate([drawn[name].ravel() for name in shape.parameters()], dtype=np.float32)


def _initial_layer(
    config: Config, rng: np.random.Generator, d_in: int, d_out: int, is_last: bool
) -> tuple[np.ndarray, np.ndarray]:
    size = (d_in, d_out)
    no_bias = np.zeros(d_out)
    match config.init:
        case "torch":  # what nn.Linear does
            return rng.uniform(-1, 1, size) / math.sqrt(d_in), rng.uniform(-1, 1, d_out) / math.sqrt(d_in)
        case "normal":
            return rng.normal(0, config.init_std, size), no_bias
        case "xavier":
            return rng.uniform(-1, 1, size) * math.sqrt(6 / (d_in + d_out)), no_bias
        case "he":
            return rng.normal(0, math.sqrt(2 / d_in), size), no_bias
        case "tabular" if not is_last:
            return rng.normal(0, 1 / math.sqrt(d_in), size), rng.normal(0, 1, d_out)
    return np.zeros(size), no_bias
