"""Each parameter's own learning rate and penalties, which the Runner and the engines share."""

import math
from typing import NamedTuple

from mlpcls.config.schema import Config
from mlpcls.model.architecture import Architecture, Shapes

EPSILON = 1e-8  # what Adam and RMSprop add to their divisor
ADAGRAD_EPSILON = 1e-10  # likewise, and as in torch.optim
DECOUPLED = ("adamw", "muon")  # their weight decay shrinks the weights, and isn't in the gradient
ADAMW_SHARE = 0.25  # under Muon, AdamW updates all but the hidden matrices, at this share of `lr`

# Muon orthogonalizes a step by applying this polynomial so many times.
NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)  # it moves each singular value towards 1
N_ITERATIONS = 5

# Under `layer_rates`. docs/recipe.md gives the reasons.
USUAL_FAN_IN = 128  # a layer with so many inputs takes `lr` as it is
LAYER_FACTORS = {"scale": (64.0, 6.0), "lookup": (4.0, 1.0), "bias": (1.0, 0.0)}
OTHER_LAYER_FACTORS = (1.0, 0.1)
TOKEN_LR_FACTOR = 24.0
TOKEN_DECAY = 10
TOKEN_DECAY_BATCHES = 40  # in a longer epoch, tokens decay more slowly, to last until seen again


class UpdateSettings(NamedTuple):
    lr_factor: float
    weight_decay: float
    l1: float
    is_orthogonalized: bool  # whether Muon updates the parameter


def update_settings(
    config: Config, architecture: Architecture, trained: Shapes, n_batches: int
) -> dict[str, UpdateSettings]:
    """The settings of each `trained` parameter, for epochs of `n_batches` steps."""
    matrices = architecture.weight_matrices(trained)
    dense_matrices = [name for name in matrices if len(trained[name]) == 2]
    settings = {}
    for name, shape in trained.items():
        l1 = config.l1 if name in matrices else 0.0
        if config.optimizer == "muon" and name in dense_matrices[:-1]:
            settings[name] = UpdateSettings(1.0, config.weight_decay, l1, is_orthogonalized=True)
            continue
        lr_factor = 1.0
        decay_factor = 1.0
        if config.layer_rates:
            lr_factor, decay_factor = _layer_factors(config, name, shape, n_batches)
        if config.optimizer == "muon":
            lr_factor *= ADAMW_SHARE
            decay_factor *= ADAMW_SHARE
        weight_decay = decay_factor * config.weight_decay
        settings[name] = UpdateSettings(lr_factor, weight_decay, l1, is_orthogonalized=False)
    return settings


def _layer_factors(
    config: Config, name: str, shape: tuple[int, ...], n_batches: int
) -> tuple[float, float]:
    """A parameter's multiples of `lr` and of `weight_decay`."""
    kind = name.rpartition(".")[2]
    if kind == "weight" and len(shape) == 2:
        return math.sqrt(USUAL_FAN_IN / shape[1]), 1.0
    if kind != "token":
        return LAYER_FACTORS.get(kind, OTHER_LAYER_FACTORS)
    # Tokens are many and each is seldom seen, so they learn fast and decay fast, whatever the
    # other parameters' decay is.
    if config.optimizer not in DECOUPLED or not config.weight_decay:
        return TOKEN_LR_FACTOR, 1.0
    token_decay = TOKEN_DECAY * min(1, TOKEN_DECAY_BATCHES / n_batches)
    return TOKEN_LR_FACTOR, token_decay / config.weight_decay
