"""The portfolio: networks that err in different ways, and the tables that each one suits."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from mlpcls.config.schema import Config

AnyConfig = TypeVar("AnyConfig", bound=Config)

# Raise this when the default recipes or folds change. An unfinished sweep's trials then start anew.
PORTFOLIO_VERSION = 2

MAX_ADAMW_BATCH = 128  # AdamW needs more steps than Muon, so it gets half of a larger batch

# The tables on which a recipe has helped and is worth its time. docs/recipe.md has the evidence.
MEDIUM_TABLE = 10_000  # train and dev rows
MAX_NARROW_COLUMNS = 200  # numeric ones. With more, periodic embeddings and bins cost too much.
MIN_WHITENED_NUMBERS = 12
MAX_WHITENED_NUMBERS = 1_000
MIN_WIDE_LAYER_NUMBERS = 50
MAX_WIDE_LAYER_VALUES = 600_000  # rows × numbers


class TableShape(NamedTuple):
    """What decides which recipes train by default."""

    n_rows: int  # train and dev together
    n_numeric_columns: int
    n_numbers: int  # in an encoded row, with the entries of vectors and images


def _always(table: TableShape) -> bool:
    return True


def _never(table: TableShape) -> bool:
    return False


def is_narrow(table: TableShape) -> bool:
    return table.n_numeric_columns <= MAX_NARROW_COLUMNS


def _is_narrow_and_short(table: TableShape) -> bool:
    return is_narrow(table) and table.n_rows <= MEDIUM_TABLE


def _suits_whitening(table: TableShape) -> bool:
    return MIN_WHITENED_NUMBERS <= table.n_numbers <= MAX_WHITENED_NUMBERS


def _suits_wide_layer(table: TableShape) -> bool:
    is_affordable = table.n_rows * table.n_numbers <= MAX_WIDE_LAYER_VALUES
    return table.n_numbers >= MIN_WIDE_LAYER_NUMBERS and is_affordable


class Variation(NamedTuple):
    """How a recipe differs from the run's own config.

    It keeps the optimizer and the learning rate, or replaces both: a rate suits only one optimizer.
    """

    name: str
    reason: str
    changes: dict[str, Any]  # config keys, which replace the run's own
    epochs_factor: float = 1.0
    whitens: bool = False  # whether it trains on whitened numbers
    is_default: Callable[[TableShape], bool] = _always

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
PLAIN_NUMBERS: dict[str, Any] = {"embedding": 0, "steps": 0}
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
        is_default=is_narrow,
    ),
    Variation(
        "one layer",
        "One layer with strong weight decay, which seldom overfits a small or noisy table.",
        ADAMW | ONE_RELU_LAYER | UNSMOOTHED | {"weight_decay": 0.5, "frequencies": (0.1, 10.0)},
        is_default=_is_narrow_and_short,
    ),
    Variation(
        "piecewise linear",
        "Encodes each number as linear pieces between a tree's cuts.",
        NARROW | {"steps": 8, "step_kind": "ramps", "embedding": 0},
        is_default=_is_narrow_and_short,
    ),
    Variation(
        "selu",
        "A wider SELU network, trained with AdamW.",
        ADAMW | SELU_NETWORK,
        epochs_factor=4 / 3,
        is_default=_is_narrow_and_short,
    ),
    Variation(
        "high frequencies",
        "Finds fine detail along a number.",
        NARROW | {"frequencies": (0.1, 20.0)},
        is_default=_never,
    ),
    Variation(
        "whitened",
        "Trains on principal components, to find small differences between correlated columns.",
        ADAMW | PLAIN_NUMBERS | {"hidden_size": (128, 128), "dropout": 0.1, "bias": True},
        epochs_factor=4 / 3,
        whitens=True,
        is_default=_suits_whitening,
    ),
    Variation(
        "wide",
        "One wide layer with dropout, for many columns of one kind, such as pixels.",
        ADAMW | PLAIN_NUMBERS | ONE_RELU_LAYER | {"hidden_size": (512,), "dropout": 0.2},
        is_default=_suits_wide_layer,
    ),
)


def n_default_recipes(table: TableShape) -> int:
    return sum(variation.is_default(table) for variation in PORTFOLIO)


def first_variations(n_recipes: int, table: TableShape) -> list[Variation]:
    """Return this table's default recipes, then the others, and then all again with other seeds."""
    ordered = sorted(PORTFOLIO, key=lambda variation: not variation.is_default(table))
    variations = []
    for index in range(n_recipes):
        n_repeats, position = divmod(index, len(ordered))
        variation = ordered[position]
        if n_repeats > 0:
            variation = variation._replace(name=f"{variation.name} {n_repeats + 1}")
        variations.append(variation)
    return variations
