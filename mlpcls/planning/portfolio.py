"""The portfolio: networks that err in different ways, listed with the most useful first."""

import math
from typing import Any, NamedTuple, TypeVar

from mlpcls.config.schema import Config

AnyConfig = TypeVar("AnyConfig", bound=Config)

MAX_ADAMW_BATCH = 128  # AdamW needs more steps than Muon, so it gets half of a larger batch


class Variation(NamedTuple):
    """How a recipe differs from the run's own config.

    It keeps the optimizer and the learning rate, or replaces both: a rate suits only one optimizer.
    """

    name: str
    reason: str
    changes: dict[str, Any]  # config keys, which replace the run's own
    epochs_factor: float = 1.0

    def applied_to(self, config: AnyConfig) -> AnyConfig:
        """Return this recipe's config, given the run's."""
        changes = dict(self.changes)
        changes["epochs"] = max(1, round(self.epochs_factor * config.epochs))
        if "optimizer" in changes:
            changes["nesterov"] = False  # which only the run's SGD has
        replaces_muon = config.optimizer == "muon" and "optimizer" in changes
        batch_size = config.batch_size
        if replaces_muon and isinstance(batch_size, int) and batch_size > MAX_ADAMW_BATCH:
            changes["batch_size"] = math.ceil(batch_size / 2)
        return config.model_copy(update=changes)


ADAMW: dict[str, Any] = {
    "optimizer": "adamw",
    "lr": 0.009,
    "momentum": 0.9,
    "beta2": 0.95,
    "weight_decay": 0.1,
    "layer_rates": True,
}
SELU_NETWORK: dict[str, Any] = {
    "hidden_size": (128, 128, 128),
    "activation": "selu",
    "bias_init": None,
}
LINEAR: dict[str, Any] = {"hidden_size": (), "embedding": 0, "steps": 0, "input_scale": False}
NARROW: dict[str, Any] = {"hidden_size": (64, 64)}
ONE_RELU_LAYER: dict[str, Any] = {"hidden_size": (64,), "activation": "relu", "bias_init": 0.0}
UNSMOOTHED: dict[str, Any] = {"label_smoothing": 0.0}
ALL_TOKENS: dict[str, Any] = {"token_fdr": 1.0}

PORTFOLIO = (
    Variation("base", "The network that the config describes.", {}),
    Variation(
        "linear",
        "Logistic regression, which is hard to beat on few rows and many columns.",
        ADAMW | LINEAR | ALL_TOKENS | {"monitor": "loss"},
    ),
    Variation(
        "periodic",
        "Its periodic embeddings start at higher frequencies, and it keeps all of a text's tokens.",
        NARROW | UNSMOOTHED | ALL_TOKENS | {"frequencies": (0.05, 3.0)},
    ),
    Variation(
        "bins",
        "Follows sharp thresholds as a tree does, where the labels clearly show one.",
        NARROW | UNSMOOTHED | {"steps": 8, "step_kind": "sure"},
    ),
    Variation(
        "one layer",
        "One layer with strong weight decay, which seldom overfits a small or noisy table.",
        ADAMW | ONE_RELU_LAYER | UNSMOOTHED | {"weight_decay": 0.5, "frequencies": (0.1, 10.0)},
    ),
    Variation(
        "piecewise linear",
        "Encodes each number as linear pieces between a tree's cuts.",
        NARROW | {"steps": 8, "step_kind": "ramps", "embedding": 0},
    ),
    Variation(
        "selu",
        "A wider SELU network, trained with AdamW.",
        ADAMW | SELU_NETWORK,
        epochs_factor=4 / 3,
    ),
    Variation(
        "high frequencies",
        "Finds fine detail along a number.",
        NARROW | {"frequencies": (0.1, 20.0)},
    ),
)


def variation(index: int) -> Variation:
    """Return the recipe at this index. Past its end, the list starts again with other seeds."""
    n_repeats, position = divmod(index, len(PORTFOLIO))
    chosen = PORTFOLIO[position]
    if n_repeats == 0:
        return chosen
    return chosen._replace(name=f"{chosen.name} {n_repeats + 1}")
