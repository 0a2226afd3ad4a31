"""The weights that our MLP starts from. NumPy draws them, so they are the same on every device."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from mlpcls.config.schema import Config
from mlpcls.model.architecture import D_LOOKUP, D_PERIODIC, Architecture, Weights


def draw_weights(architecture: Architecture, config: Config, seed: Sequence[int]) -> Weights:
    """Random weights for the linear layers and the embedding, as the config's `init` says."""
    rng = np.random.default_rng(seed)
    drawn = {}
    for layer, (d_in, d_out) in enumerate(itertools.pairwise(architecture.widths)):
        is_last = layer == len(architecture.hidden)
        weight, bias = _draw_layer(config, rng, d_in, d_out, is_last)
        if config.bias_init is not None:
            bias = np.full(d_out, config.bias_init)
        drawn[f"linears.{layer}.weight"] = weight.T  # nn.Linear keeps [outputs, inputs]
        drawn[f"linears.{layer}.bias"] = bias
    for name, values in _draw_embedding(architecture, config, rng).items():
        drawn[f"embedding.{name}"] = values
    return {
        name: np.array(drawn[name], np.float32, order="C")
        for name in architecture.parameter_shapes()
    }


def _draw_layer(
    config: Config, rng: np.random.Generator, d_in: int, d_out: int, is_last: bool
) -> tuple[np.ndarray, np.ndarray]:
    """A linear layer's weights `[inputs, outputs]` and its biases."""
    shape = (d_in, d_out)
    zero_bias = np.zeros(d_out)
    match config.init:
        case "torch":  # what nn.Linear does
            weight = rng.uniform(-1, 1, shape) / math.sqrt(d_in)
            bias = rng.uniform(-1, 1, d_out) / math.sqrt(d_in)
            return weight, bias
        case "normal":
            return rng.normal(0, config.init_std, shape), zero_bias
        case "xavier":
            return rng.uniform(-1, 1, shape) * math.sqrt(6 / (d_in + d_out)), zero_bias
        case "he":
            return rng.normal(0, math.sqrt(2 / d_in), shape), zero_bias
        case "tabular" if not is_last:
            return rng.normal(0, 1 / math.sqrt(d_in), shape), rng.normal(0, 1, d_out)
    return np.zeros(shape), zero_bias


def _draw_embedding(
    architecture: Architecture, config: Config, rng: np.random.Generator
) -> Weights:
    """Every parameter that an embedding can have. Bins and token weights are fitted later."""
    n_frequencies = architecture.n_frequencies
    cosines = (architecture.n_embedded, n_frequencies)
    frequency = rng.normal(0, 0.1, cosines)
    phase = rng.uniform(-math.pi, math.pi, cosines)
    mix = rng.uniform(-1, 1, (*cosines, D_PERIODIC)) / math.sqrt(max(n_frequencies, 1))
    if config.frequencies is not None:
        frequency = np.broadcast_to(np.geomspace(*config.frequencies, n_frequencies), cosines)
        mix /= 10  # high frequencies are noise until they are tuned
    bins = (architecture.n_embedded, architecture.n_bins)
    return {
        "frequency": frequency,
        "phase": phase,
        "mix": mix,
        "edge": np.zeros(bins),
        "slope": np.zeros(bins),
        "lookup": rng.normal(0, 0.1, (architecture.n_looked_up, D_LOOKUP)),
        "token": rng.normal(0, 0.01, (architecture.n_tokens, architecture.d_text)),
        "token_weight": np.ones(architecture.n_tokens),
        "scale": np.ones(architecture.widths[0]),
    }
