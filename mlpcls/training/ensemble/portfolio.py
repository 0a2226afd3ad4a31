"""The portfolio: networks that err in different ways, in the order in which they are worth their time.

docs/recipe.md says how the list was chosen.
"""

from typing import Any, NamedTuple, TypeVar

from mlpcls.config.schema import Config

AnyConfig = TypeVar("AnyConfig", bound=Config)


class Variation(NamedTuple):
    name: str
    reason: str
    changes: dict[str, Any]  # config keys, over the run's own
    length: float = 1.0  # times the run's epochs

    def applied_to(self, config: AnyConfig) -> AnyConfig:
        return config.model_copy(update=self.changes | {"epochs": max(1, round(self.length * config.epochs))})


NARROW: dict[str, Any] = {"hidden_size": (64, 64)}
RELU: dict[str, Any] = {"activation": "relu", "bias_init": 0.0}
UNSMOOTHED: dict[str, Any] = {"label_smoothing": 0.0}
TINY = RELU | UNSMOOTHED | {"hidden_size": (64,), "weight_decay": 0.5}

PORTFOLIO = (
    Variation("base", "The default settings, which the other recipes vary.", {}),
    Variation(
        "fast waves",
        "ReLU, large steps and faster waves make it the least like the base.",
        NARROW | RELU | UNSMOOTHED | {"lr": 0.03, "weight_decay": 0.3, "frequencies": (0.05, 3.0)},
        length=0.75,
    ),
    Variation(
        "sure steps",
        "Follows sharp thresholds as a tree does, where the labels clearly show one.",
        NARROW | UNSMOOTHED | {"steps": 8, "step_kind": "sure"},
        length=0.5,
    ),
    Variation(
        "ramps",
        "Bends each number at a tree's cuts, without jumping.",
        NARROW | {"steps": 8, "step_kind": "ramps", "embedding": 0},
        length=0.5,
    ),
    Variation(
        "tiny waves",
        "One strongly decayed layer, which small and noisy tables can't lead astray.",
        TINY | {"frequencies": (0.1, 10.0)},
        length=0.375,
    ),
    Variation(
        "dropout",
        "Dropout gives smooth boundaries.",
        RELU | UNSMOOTHED | {"hidden_size": (128, 128), "dropout": 0.15},
        length=0.75,
    ),
    Variation("plain", "Without label smoothing, it keeps the odds of unlikely classes.", NARROW | UNSMOOTHED, 0.5),
    Variation("fine waves", "Finds fine detail along a number.", NARROW | {"frequencies": (0.1, 20.0)}, 0.5),
    Variation(
        "raw",
        "Sees the numbers as they are, which suits columns that only count together.",
        RELU | {"embedding": 0, "dropout": 0.1, "lr": 0.005},
    ),
    Variation(
        "all steps",
        "Steps at every cut that a tree finds, weak ones too.",
        NARROW | {"steps": 8, "step_kind": "all", "embedding": 0},
        length=0.5,
    ),
    Variation(
        "tiny steps",
        "Little more than a sum of sure steps.",
        TINY | {"steps": 8, "step_kind": "sure", "embedding": 0},
        length=0.375,
    ),
)


def variation(index: int) -> Variation:
    """Past its end the list starts again, with other seeds."""
    turn, place = divmod(index, len(PORTFOLIO))
    chosen = PORTFOLIO[place]
    return chosen._replace(name=f"{chosen.name} {turn + 1}") if turn else chosen
