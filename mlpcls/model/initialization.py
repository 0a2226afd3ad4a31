"""The weights that a member starts from."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from mlpcls.config.schema import Config
from mlpcls.data.text import bag_of_ngrams
from mlpcls.model.architecture import D_EMBEDDING, D_LOOKUP, Architecture

MAX_COUNTED_ROWS = 100_000


def initial_weights(shape: Architecture, config: Config, seed: Sequence[int]) -> np.ndarray:
    """One member's flat parameters. NumPy draws them, so they are the same on every device."""
    rng = np.random.default_rng(seed)
    drawn = {}
    for layer, (d_in, d_out) in enumerate(itertools.pairwise(shape.widths)):
        weight, bias = _initial_layer(config, rng, d_in, d_out, is_last=layer == len(shape.hidden))
        drawn[f"weight{layer}"] = weight
        drawn[f"bias{layer}"] = (
            bias if config.bias_init is None else np.full(d_out, config.bias_init)
        )
    cosines = (shape.n_embedded, shape.n_frequencies)
    drawn["frequency"] = rng.normal(0, 0.1, cosines)
    drawn["phase"] = rng.uniform(-math.pi, math.pi, cosines)
    drawn["mix"] = rng.uniform(-1, 1, (*cosines, D_EMBEDDING)) / math.sqrt(
        max(shape.n_frequencies, 1)
    )
    if config.frequencies is not None:
        drawn["frequency"] = np.broadcast_to(
            np.geomspace(*config.frequencies, shape.n_frequencies), cosines
        )
        drawn["mix"] /= 10  # high frequencies are noise until they are tuned
    drawn["edge"] = drawn["slope"] = np.zeros((shape.n_embedded, shape.n_steps))
    drawn["lookup"] = rng.normal(0, 0.1, (shape.n_looked_up, D_LOOKUP))
    drawn["token"] = rng.normal(0, 0.01, (shape.n_tokens, shape.d_text))
    drawn["token_weight"] = np.ones(shape.n_tokens)
    drawn["scale"] = np.ones(shape.widths[0])
    return np.concatenate([drawn[name].ravel() for name in shape.parameters()], dtype=np.float32)


def _initial_layer(
    config: Config, rng: np.random.Generator, d_in: int, d_out: int, is_last: bool
) -> tuple[np.ndarray, np.ndarray]:
    size = (d_in, d_out)
    no_bias = np.zeros(d_out)
    match config.init:
        case "torch":  # what nn.Linear does
            return rng.uniform(-1, 1, size) / math.sqrt(d_in), rng.uniform(
                -1, 1, d_out
            ) / math.sqrt(d_in)
        case "normal":
            return rng.normal(0, config.init_std, size), no_bias
        case "xavier":
            return rng.uniform(-1, 1, size) * math.sqrt(6 / (d_in + d_out)), no_bias
        case "he":
            return rng.normal(0, math.sqrt(2 / d_in), size), no_bias
        case "tabular" if not is_last:
            return rng.normal(0, 1 / math.sqrt(d_in), size), rng.normal(0, 1, d_out)
    return np.zeros(size), no_bias


def weigh_tokens(
    shape: Architecture,
    fdr: float,
    flat: np.ndarray,
    inputs: np.ndarray,
    labels: np.ndarray,
    rows: np.ndarray,
) -> None:
    """Set `token_weight` in one member's flat parameters from its own training `rows`.

    Rarer tokens weigh more. Free text has so many tokens that a network could learn its rows by heart from them, so
    there a token counts only if it goes with some class more often than chance explains, at a false discovery rate.
    """
    rows = rows[:: 1 + len(rows) // MAX_COUNTED_ROWS]
    for text, (run, tokens) in zip(shape.texts, shape.text_slices(), strict=True):
        bag = bag_of_ngrams(inputs[rows, run], text.n_tokens)
        n_rows = np.bincount(bag.indices, minlength=text.n_tokens)
        weights = (1 + np.log((1 + len(rows)) / (1 + n_rows))) * (n_rows > 0)
        if text.is_free and fdr < 1:
            p_values = _p_values(bag, labels[rows], n_rows)
            ordered = np.sort(p_values)  # for Benjamini and Hochberg's rule
            passes = ordered <= fdr * np.arange(1, len(ordered) + 1) / len(ordered)
            weights *= p_values <= ordered[passes].max(initial=-1)
        flat[shape.spans()["token_weight"]][tokens] = weights


def _p_values(bag: Any, labels: np.ndarray, n_rows: np.ndarray) -> np.ndarray:
    """For each token, the chance that one which means nothing would favour some class as much."""
    from scipy import sparse, special

    class_shares = np.bincount(labels) / len(labels)
    one_hot = sparse.eye_array(len(class_shares), format="csr")[labels]
    counts = (bag.T @ one_hot).tocoo()  # [tokens, classes]
    tails = special.bdtrc(
        counts.data - 1, n_rows[counts.row], class_shares[counts.col]
    )  # P(as many or more)
    least = np.ones(len(n_rows))
    np.minimum.at(least, counts.row, tails)
    return least * len(class_shares)
