"""The one place where a Config becomes Settled: keys left unsaid are filled in, and each `auto` is decided.

All of it follows from the config and the data's size. `arrange` comes first, because the encoding depends on it.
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
from mlpcls.training.devices import place
from mlpcls.training.ensemble.portfolio import PORTFOLIO

DECOUPLED = ("adamw", "muon")  # their weight decay shrinks the weights, and does not add to the gradient
MOST_FULL_BATCH = 5_000
SMALL_TABLE, LARGE_TABLE = 2_000, 50_000  # rows
# A default portfolio may cost this much more than one network in its folds, or in flops what takes a few seconds.
DEARER, CHEAP = 1.2, 6e11
PORTFOLIO_FOLDS = 5
FEWEST_FOLDED_ROWS = 10  # in a table as small as XOR's, no row can be spared


@dataclass(frozen=True)
class Preprocessing:
    """The keys that decide how rows are dealt and encoded."""

    folds: int
    scaling: str


@dataclass(frozen=True)
class Size:
    """All that a preset knows of the data."""

    n_rows: int  # train and dev together
    n_train: int  # the most rows that one member trains on
    n_classes: int
    encoder: Encoder


def resolve_preprocessing(config: Config, data: Data) -> Preprocessing:
    if config.preset == "textbook":
        usual: dict[str, Any] = {"scaling": "none" if config.dataset.name in GENERATED else "standard"}
    else:
        pool = data.rows_of(TRAIN, DEV)
        n_units = len(pool if data.groups is None else np.unique(data.groups[pool]))
        keeps_every_row = len(pool) < FEWEST_FOLDED_ROWS and not len(data.rows_of(DEV))
        usual = {"folds": 1 if keeps_every_row else min(_usual_folds(config, len(pool)), n_units)}
        usual["scaling"] = "robust" if len(pool) < SMALL_TABLE else "ranked"
    filled = _fill(config, usual)
    return Preprocessing(filled.folds, filled.scaling)


def resolve(config: Config, preprocessing: Preprocessing, size: Size, n_runs: int = 1) -> ResolvedConfig:
    """A sweep passes the number of runs that it will make, which decides whether compiling pays."""
    usual = _tabular(config, size) if config.preset == "tabular" else _textbook(config)
    if config.optimizer == "rmsprop":
        usual |= {"momentum": 0.0, "beta2": 0.99}
    decided = {"loss": _loss(config, size.n_classes), "batch_size": _batch_size(config, size.n_train)}
    draft = _fill(config, usual).model_copy(update=vars(preprocessing) | decided)
    n_recipes = _n_recipes(config, draft, size)
    device, engine = place(draft, network_shape(draft, size), size.n_train, n_runs * (n_recipes or len(PORTFOLIO)))
    return ResolvedConfig.model_validate(dict(draft) | {"device": device, "engine": engine, "recipes": n_recipes})


def leaves_length_open(config: Config, size: Size) -> bool:
    """Whether a pilot may shorten the run: on a large table, where the user has asked for nothing in particular."""
    return size.n_rows > LARGE_TABLE and _wants_portfolio(config) and not config.recipes and not config.minutes


def for_own_module(config: Config) -> Config:
    """A user's module is one recipe, which only PyTorch can differentiate."""
    if config.minutes or (config.recipes or 1) > 1:
        raise InputError("recipes and minutes choose among mlpcls's own networks, so they don't go with --model.")
    return config.model_copy(update={"recipes": 1, "engine": "autograd", "layer_rates": False})


def network_shape(config: Config, size: Size) -> Architecture:
    return Architecture(
        **size.encoder.sizes(),
        hidden=config.hidden_size,
        n_outputs=1 if config.loss == "bce" else size.n_classes,
        activation=config.activation,
        bias=config.bias,
        n_waves=config.embedding if size.encoder.numbers else 0,
        input_scale=config.input_scale,
        n_steps=config.steps,
    )


def _wants_portfolio(config: Config) -> bool:
    """Whoever describes a network gets just that one, unless they ask for more."""
    if config.recipes is not None:
        return config.recipes > 1
    describes_a_network = bool(config.model_fields_set & RECIPE_KEYS)
    return config.minutes is not None or (config.preset == "tabular" and not describes_a_network)


def _n_recipes(config: Config, draft: Config, size: Size) -> int | None:
    """None where `minutes` will settle it."""
    if not _wants_portfolio(config):
        return 1
    if config.preset == "textbook":
        raise InputError("recipes and minutes choose among the `tabular` preset's networks. Add --set preset=tabular.")
    if config.recipes or config.minutes:
        return config.recipes
    if draft.folds == 1 or size.n_rows > LARGE_TABLE:
        return 1
    configs = [variation.applied_to(draft) for variation in PORTFOLIO]
    costs = np.cumsum([each.epochs * network_shape(each, size).cost_per_row for each in configs], dtype=float)
    # With k folds, each row is trained on k − 1 times.
    lone_network = costs[0] * (_most_folds(size.n_rows) - 1)
    allowed = max(DEARER * lone_network, CHEAP / size.n_rows)
    return max(1, int((costs * (draft.folds - 1) <= allowed).sum()))


def _usual_folds(config: Config, n_rows: int) -> int:
    """Further recipes are worth more than further folds, until there are none left. Small tables gain from no more."""
    spares_no_time = (config.recipes or 0) >= len(PORTFOLIO) and n_rows >= SMALL_TABLE
    if _wants_portfolio(config) and not spares_no_time:
        return min(PORTFOLIO_FOLDS, _most_folds(n_rows))
    return _most_folds(n_rows)


def _most_folds(n_rows: int) -> int:
    if n_rows <= 10_000:
        return 10
    return 8 if n_rows <= LARGE_TABLE else 4


def _textbook(config: Config) -> dict[str, Any]:
    return {"lr": {"sgd": 0.2, "muon": 0.04}.get(config.optimizer, 0.01)}


def _tabular(config: Config, size: Size) -> dict[str, Any]:
    """docs/recipe.md gives the reasons and the measurements."""
    usual = {
        "hidden_size": (128, 128, 128),
        "activation": "selu",
        "init": "tabular",
        "embedding": 16 if len(size.encoder.numbers) <= 200 else 0,
        "input_scale": True,
        "optimizer": "adamw",
        "schedule": "cosine",
        "warmup": 0.1,
        "epochs": max(4, min(64, round(64 * (50_000 / size.n_train) ** 0.5))),
        "label_smoothing": 0.1,
        "calibrate": True,
    }
    if _fill(config, usual).optimizer == "sgd":
        return usual | {"lr": 0.03, "weight_decay": 1e-4}
    if _fill(config, usual).optimizer == "muon":
        return usual | {"lr": 0.036, "weight_decay": 0.1, "beta2": 0.95, "layer_rates": True}
    if _fill(config, usual).optimizer != "adamw":  # their decay adds to the gradient, where 0.1 would swamp it
        return usual | {"lr": 0.003, "weight_decay": 1e-5}
    return usual | {"lr": 0.009, "weight_decay": 0.1, "beta2": 0.95, "layer_rates": True}


def _loss(config: Config, n_classes: int) -> str:
    if config.loss == "bce" and n_classes > 2:
        raise InputError(f"loss: bce is for two classes, and the data has {n_classes}. Use cross_entropy or auto.")
    if config.loss != "auto":
        return config.loss
    return "bce" if n_classes == 2 else "cross_entropy"


def _batch_size(config: Config, n_train: int) -> int | str:
    if config.batch_size != "auto":
        return config.batch_size
    if config.preset == "tabular":
        wanted = min(max(n_train // 5, 16), 128 if n_train <= 20_000 else 256)
    else:
        wanted = 256 if n_train > MOST_FULL_BATCH else n_train
    # Batches of nearly equal size: a last one of a few rows would end each epoch on a wild step.
    even = math.ceil(n_train / max(1, round(n_train / wanted)))
    return "full" if even == n_train else even


def _fill(config: Config, usual: dict[str, Any]) -> Config:
    """What the user said wins."""
    return config.model_copy(update={key: usual[key] for key in usual.keys() - config.model_fields_set})
