"""The portfolio: networks that err in different ways, in the order in which they are worth their time."""

import math
from typing import Any, NamedTuple, TypeVar

from mlpcls.config.schema import Config

AnyConfig = TypeVar("AnyConfig", bound=Config)

MAX_ADAMW_BATCH = 128  # AdamW needs more steps than Muon, so it gets half of a larger batch


class Variation(NamedTuple):
    """It keeps the run's optimizer and rate, or else replaces both: a rate suits only the optimizer it was set for."""

    name: str
    reason: str
    changes: dict[str, Any]  # config keys, over the run's own
    length: float = 1.0  # times the run's epochs

    def applied_to(self, config: AnyConfig) -> AnyConfig:
        changes = self.changes | {"epochs": max(1, round(self.length * config.epochs))}
        replaces_muon = config.optimizer == "muon" and "optimizer" in changes
        if (
            replaces_muon
            and isinstance(config.batch_size, int)
            and config.batch_size > MAX_ADAMW_BATCH
        ):
            changes["batch_size"] = math.ceil(config.batch_size / 2)
        return config.model_copy(update=changes)


ADAMW: dict[str, Any] = {"optimizer": "adamw", "lr": 0.009, "momentum": 0.9, "beta2": 0.95}
ADAMW |= {"weight_decay": 0.1, "layer_rates": True}
SELU_NETWORK: dict[str, Any] = {
    "hidden_size": (128, 128, 128),
    "activation": "selu",
    "bias_init": None,
}
NARROW: dict[str, Any] = {"hidden_size": (64, 64)}
ONE_RELU_LAYER: dict[str, Any] = {"hidden_size": (64,), "activation": "relu", "bias_init": 0.0}
UNSMOOTHED: dict[str, Any] = {"label_smoothing": 0.0}
ALL_TOKENS: dict[str, Any] = {"token_fdr": 1.0}

PORTFOLIO = (
    Variation("base", "The network that the config describes.", {}),
    Variation(
        "linear",
        "Logistic regression, which is hard to beat on few rows and many columns.",
        ADAMW
        | ALL_TOKENS
        | {"hidden_size": (), "embedding": 0, "steps": 0, "input_scale": False, "monitor": "loss"},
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
        "selu", "A wider SELU network, trained with AdamW.", ADAMW | SELU_NETWORK, length=4 / 3
    ),
    Variation(
        "high frequencies",
        "Finds fine detail along a number.",
        NARROW | {"frequencies": (0.1, 20.0)},
    ),
)


def variation(index: int) -> Variation:
    """Past its end the list starts again, with other seeds."""
    turn, place = divmod(index, len(PORTFOLIO))
    chosen = PORTFOLIO[place]
    return chosen._replace(name=f"{chosen.name} {turn + 1}") if turn else chosen
