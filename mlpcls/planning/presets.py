"""The one place where a Config becomes a ResolvedConfig: unset keys are filled in, and each `auto` is decided.

All of it follows from the config and the data's size. docs/recipe.md gives the reasons and the measurements.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from mlpcls.config.schema import GENERATED, RECIPE_KEYS, Config, ResolvedConfig
from mlpcls.data.dataset import Data
from mlpcls.data.encoding import Encoder
from mlpcls.data.splits import DEV, TRAIN
from mlpcls.errors import InputError
from mlpcls.model.architecture import Architecture
from mlpcls.planning.engine_choice import choose_device_and_engine
from mlpcls.planning.portfolio import ADAMW, PORTFOLIO, SELU_NETWORK

TEXTBOOK_LR = {"sgd": 0.2, "muon": 0.04}
MAX_FULL_BATCH = 5_000
SMALL_TABLE, MEDIUM_TABLE, LARGE_TABLE = 2_000, 10_000, 50_000  # train and dev rows
N_RECIPES = {4_000: 7, MEDIUM_TABLE: 6, LARGE_TABLE: 4}  # by default, up to so many rows
WIDE_TABLE = 200  # numeric columns, past which periodic embeddings and bins cost too much
PORTFOLIO_FOLDS = 5
MIN_FOLDED_ROWS = 10  # in a table as small as XOR's, no row can be spared
LARGE_FOLD_SIZE = 0.05
RARE_ROWS_PER_FOLD = 250  # of the rarer of two classes, for its scores and its threshold


@dataclass(frozen=True)
class Preprocessing:
    """The keys that decide how rows are split and encoded."""

    folds: int
    scaling: str
    fold_size: float | None = None


@dataclass(frozen=True)
class Size:
    """All that a preset knows of the data."""

    n_rows: int  # train and dev together
    n_train: int  # the most rows that one member trains on
    n_classes: int
    encoder: Encoder


def resolve_preprocessing(config: Config, data: Data) -> Preprocessing:
    if config.preset == "textbook":
        usual: dict[str, Any] = {
            "scaling": "none" if config.dataset.name in GENERATED else "standard"
        }
    else:
        pool = data.rows_of(TRAIN, DEV)
        n_units = len(pool if data.groups is None else np.unique(data.groups[pool]))
        keeps_every_row = len(pool) < MIN_FOLDED_ROWS and not len(data.rows_of(DEV))
        usual = {"folds": 1 if keeps_every_row else min(_usual_folds(config, len(pool)), n_units)}
        usual["scaling"] = "robust" if len(pool) < SMALL_TABLE else "ranked"
        if _wants_large_network(config, len(pool)) and "folds" not in config.model_fields_set:
            usual |= {
                "folds": min(2, n_units),
                "fold_size": _large_fold_size(data.labels[pool], n_units),
            }
    filled = _fill(config, usual)
    return Preprocessing(filled.folds, filled.scaling, filled.fold_size)


def resolve(
    config: Config, preprocessing: Preprocessing, size: Size, n_runs: int = 1
) -> ResolvedConfig:
    """A sweep passes the number of runs that it will make, which decides whether compiling pays."""
    usual = (
        _tabular(config, size)
        if config.preset == "tabular"
        else {"lr": TEXTBOOK_LR.get(config.optimizer, 0.01)}
    )
    if config.optimizer == "rmsprop":
        usual |= {"momentum": 0.0, "beta2": 0.99}
    decided = {
        "loss": _loss(config, size.n_classes),
        "batch_size": _batch_size(config, usual, size.n_train),
    }
    draft = _fill(config, usual).model_copy(update=vars(preprocessing) | decided)
    n_recipes = _n_recipes(config, draft, size)
    device, engine = choose_device_and_engine(
        draft,
        Architecture.from_config(draft, size.encoder, size.n_classes),
        size.n_train,
        n_runs * (n_recipes or len(PORTFOLIO)),
    )
    return ResolvedConfig.model_validate(
        dict(draft) | {"device": device, "engine": engine, "recipes": n_recipes}
    )


def for_own_module(config: Config) -> Config:
    """A user's module is one recipe, which only PyTorch can differentiate."""
    if config.minutes or (config.recipes or 1) > 1:
        raise InputError(
            "recipes and minutes choose among mlpcls's own networks, so they don't go with --model."
        )
    return config.model_copy(update={"recipes": 1, "engine": "autograd", "layer_rates": False})


def _describes_a_network(config: Config) -> bool:
    return bool(config.model_fields_set & RECIPE_KEYS)


def _wants_portfolio(config: Config) -> bool:
    """Whoever describes a network gets just that one, unless they ask for more."""
    if config.recipes is not None:
        return config.recipes > 1
    return config.minutes is not None or (
        config.preset == "tabular" and not _describes_a_network(config)
    )


def _wants_large_network(config: Config, n_rows: int) -> bool:
    """With many rows, one short recipe whose members see nearly all of them is worth more than a portfolio."""
    asks_for_more = (config.recipes or 1) > 1 or config.minutes is not None
    return n_rows > LARGE_TABLE and not asks_for_more and not _describes_a_network(config)


def _large_fold_size(labels: np.ndarray, n_groups: int) -> float:
    class_sizes = np.bincount(labels)
    for_rare_class = (
        RARE_ROWS_PER_FOLD / max(class_sizes.min(), 1) if len(class_sizes) == 2 else 0.0
    )
    return round(
        float(
            min(max(LARGE_FOLD_SIZE, for_rare_class, 10 / n_groups), 0.25 if n_groups > 3 else 0.5)
        ),
        3,
    )


def _n_recipes(config: Config, draft: Config, size: Size) -> int | None:
    """None where `minutes` will decide it."""
    if not _wants_portfolio(config):
        return 1
    if config.preset == "textbook":
        raise InputError(
            "recipes and minutes choose among the `tabular` preset's networks. Add --set preset=tabular."
        )
    if config.recipes or config.minutes:
        return config.recipes
    if draft.folds == 1 or size.n_rows > LARGE_TABLE:
        return 1
    if len(size.encoder.numbers) > WIDE_TABLE:
        return 3
    return next(n_recipes for most_rows, n_recipes in N_RECIPES.items() if size.n_rows <= most_rows)


def _usual_folds(config: Config, n_rows: int) -> int:
    """Further recipes are worth more than further folds, until there are none left. Small tables gain from no more."""
    spares_no_time = (config.recipes or 0) >= len(PORTFOLIO) and n_rows >= SMALL_TABLE
    if _wants_portfolio(config) and not spares_no_time:
        return min(PORTFOLIO_FOLDS, _most_folds(n_rows))
    return _most_folds(n_rows)


def _most_folds(n_rows: int) -> int:
    if n_rows <= MEDIUM_TABLE:
        return 10
    return 8 if n_rows <= LARGE_TABLE else 4


def _tabular(config: Config, size: Size) -> dict[str, Any]:
    usual: dict[str, Any] = {"init": "tabular", "input_scale": True, "calibrate": True}
    usual |= {"schedule": "cosine", "warmup": 0.1, "label_smoothing": 0.1}
    if _describes_a_network(
        config
    ):  # AdamW suits any size of layer, and is what a user's learning rate is meant for
        usual |= SELU_NETWORK | {"optimizer": "adamw", "embedding": 16}
        usual |= {
            "epochs": _epochs(64, 50_000, size),
            "batch_size": 128 if size.n_train <= 20_000 else 256,
        }
    else:
        usual |= {
            "optimizer": "muon",
            "activation": "silu",
            "bias_init": 0.0,
            "hidden_size": (64, 64, 64),
        }
        usual |= {
            "epochs": _epochs(24, 15_000, size),
            "batch_size": np.clip(size.n_train // 60, 256, 1024),
        }
        usual["embedding"] = 8
    muon_lr = 0.036
    if _wants_large_network(config, size.n_rows):
        muon_lr = 0.05
        usual |= {
            "hidden_size": (96, 96),
            "embedding": 6,
            "frequencies": (0.05, 5.0),
            "label_smoothing": 0.0,
        }
        usual |= {
            "schedule": "plateau",
            "warmup": 0.01,
            "epochs": 30,
            "batch_size": min(size.n_train // 100, 1536),
        }
    if len(size.encoder.numbers) > WIDE_TABLE:
        usual["embedding"] = 0
    by_optimizer: dict[str, dict[str, Any]] = {
        "adamw": ADAMW,
        "muon": ADAMW | {"optimizer": "muon", "lr": muon_lr},
        "sgd": {"lr": 0.03, "weight_decay": 1e-4},
    }
    # Adam's and RMSprop's decay adds to the gradient, where AdamW's 0.1 would swamp it.
    return usual | by_optimizer.get(
        _fill(config, usual).optimizer, {"lr": 0.003, "weight_decay": 1e-5}
    )


def _epochs(most: int, n_rows: int, size: Size) -> int:
    """`most` up to `n_rows`. Past that, the number of steps grows only as the square root of the rows."""
    return max(4, min(most, round(most * (n_rows / size.n_train) ** 0.5)))


def _loss(config: Config, n_classes: int) -> str:
    if config.loss == "bce" and n_classes > 2:
        raise InputError(
            f"loss: bce is for two classes, and the data has {n_classes}. Use cross_entropy or auto."
        )
    if config.loss != "auto":
        return config.loss
    return "bce" if n_classes == 2 else "cross_entropy"


def _batch_size(config: Config, usual: dict[str, Any], n_train: int) -> int | str:
    if config.batch_size != "auto":
        return config.batch_size
    if config.preset == "tabular":
        wanted = min(max(n_train // 5, 16), int(usual["batch_size"]))
    else:
        wanted = 256 if n_train > MAX_FULL_BATCH else n_train
    # Batches of nearly equal size: a last one of a few rows would end each epoch on a wild step.
    even = math.ceil(n_train / max(1, round(n_train / wanted)))
    return "full" if even == n_train else even


def _fill(config: Config, usual: dict[str, Any]) -> Config:
    """What the user said wins."""
    return config.model_copy(
        update={key: usual[key] for key in usual.keys() - config.model_fields_set}
    )
