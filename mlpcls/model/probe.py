"""A module tried on made-up rows with fixed random weights, to see what function it computes."""

import logging
import math
from dataclasses import dataclass

import numpy as np

from mlpcls.model.architecture import Architecture, Weights
from mlpcls.model.modules import build_module, load_weights, logits_of, weights_of
from mlpcls.model.torch_state import seeded, torch_threads

N_ROWS = 16
MIN_SCALE = 0.3  # of the rows' numbers. Some are large, since an edit may touch only large values.
MAX_SCALE = 30.0

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Probe:
    inputs: np.ndarray
    weights: Weights
    logits: np.ndarray  # the module's, for those inputs and weights

    @property
    def fingerprint(self) -> tuple[float, ...]:
        """A few of the logits, which any edit of the forward pass is likely to change."""
        return tuple(np.nan_to_num(self.logits[:, -1]).tolist())


@np.errstate(all="ignore")  # a layer in NumPy may overflow on the largest rows
def probe_module(architecture: Architecture) -> Probe:
    """Run the module with random weights, which hide nothing, as a last layer of zeros would."""
    rng = np.random.default_rng(0)
    inputs = _made_up_rows(architecture, rng)
    module = build_module(architecture)
    weights = weights_of(module)
    buffer_names = {name.rpartition(".")[2] for name, _ in module.named_buffers()}
    for name, values in sorted(weights.items()):
        is_buffer = name.rpartition(".")[2] in buffer_names  # a variance must stay positive
        if not is_buffer and values.dtype == np.float32:
            fan_in = values.shape[-1] if values.ndim == 2 else 1
            weights[name] = rng.standard_normal(values.shape, np.float32) / math.sqrt(fan_in or 1)
    load_weights(module, weights)
    with torch_threads(1), seeded(0):
        logits = logits_of(module, architecture, inputs)
    return Probe(inputs, weights, logits)


def warn_if_edited(architecture: Architecture) -> None:
    """Warn if the module no longer computes what it did when it was trained."""
    if architecture.fingerprint:
        warn_if_different(probe_module(architecture).fingerprint, architecture.fingerprint)


def warn_if_different(fingerprint: tuple[float, ...], stored: tuple[float, ...]) -> None:
    if not np.allclose(fingerprint, stored, rtol=1e-3, atol=1e-4):
        log.warning(
            "The module has changed since it was trained: with the same weights, it now gives "
            "other outputs. Put the old code back, or train again."
        )


def _made_up_rows(architecture: Architecture, rng: np.random.Generator) -> np.ndarray:
    """Encoded rows with random numbers, category codes and token ids."""
    scales = np.geomspace(MIN_SCALE, MAX_SCALE, N_ROWS)[:, None]
    columns: list[np.ndarray] = [scales * rng.normal(size=(N_ROWS, architecture.n_numbers))]
    for n_levels in architecture.levels:
        columns.append(rng.integers(-1, n_levels, (N_ROWS, 1)))
    for text in architecture.texts:
        ids = np.full((N_ROWS, text.run_length), -1)  # a token may occur only once in a row
        ids[:, 0] = rng.integers(text.n_tokens, size=N_ROWS)
        columns.append(ids)
    return np.concatenate(columns, axis=1, dtype=np.float32)
