"""Turns a Config into a ResolvedConfig: unset keys are filled in, and each `auto` is decided.

All of it follows from the config and the data's size. docs/recipe.md gives the reasons and the
measurements.
"""

import math
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from mlpcls.config.schema import GENERATED, RECIPE_KEYS, Config, ResolvedConfig
from mlpcls.data.dataset import Data
from mlpcls.data.encoding import Encoder
from mlpcls.data.reading.columns import Text
from mlpcls.data.splits import DEV, TRAIN
from mlpcls.data.text import looks_like_text
from mlpcls.errors import InputError
from mlpcls.model.architecture import Architecture
from mlpcls.planning import portfolio
from mlpcls.planning.engine_choice import choose_device_and_engine
from mlpcls.planning.portfolio import ADAMW, MEDIUM_TABLE, PORTFOLIO, SELU_NETWORK, TableShape

Defaults: TypeAlias = dict[str, Any]  # values for the keys that the user has not set

# The `textbook` preset.
TEXTBOOK_LR = {"sgd": 0.2, "muon": 0.04, "adagrad": 0.1}
TEXTBOOK_ADAPTIVE_LR = 0.01  # for the other optimizers, which scale their own steps
MAX_FULL_BATCH = 5_000  # more training rows are divided into minibatches
TEXTBOOK_BATCH_SIZE = 256

# Sizes of tables, in train and dev rows.
SMALL_TABLE = 2_000
LARGE_TABLE = 50_000

# A portfolio gets five folds, and twice as many where that lowers the error and takes little time.
PORTFOLIO_FOLDS = 5
MIN_ROWS_FOR_MORE_FOLDS = 500  # smaller folds are too noisy to pick a checkpoint
MAX_ROWS_FOR_MORE_FOLDS = 4_000
MAX_VALUES_FOR_MORE_FOLDS = 80_000  # rows × numeric columns, or what takes as long to train on
COLUMNS_PER_TEXT = 200
CLASSES_PER_COLUMN = 4
MIN_FOLDED_ROWS = 10  # in a table as small as XOR's, no row can be spared

# A large table trains few members, each of which leaves out a small fraction of the rows.
LARGE_TABLE_FOLDS = 2
MIN_FOLD_SIZE = 0.05
MAX_FOLD_SIZE = 0.25
MIN_RARE_ROWS_PER_FOLD = 250  # of the rarer of two classes, for its scores and its threshold
MIN_UNITS_PER_FOLD = 10  # groups, or rows if there are none

MIN_EPOCHS = 4
MIN_BATCH_SIZE = 16
MIN_BATCHES_PER_EPOCH = 5  # so that a small table still gets enough steps
MUON_LR = 0.036
LARGE_NETWORK_MUON_LR = 0.05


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

    @property
    def shape(self) -> TableShape:
        return TableShape(self.n_rows, len(self.encoder.numbers), self.encoder.n_numbers)


def resolve_preprocessing(config: Config, data: Data) -> Preprocessing:
    """Decide the folds and the scaling, which are needed before the data can be encoded."""
    if config.preset == "tabular":
        defaults = _tabular_preprocessing(config, data)
    elif config.dataset.name in GENERATED:
        defaults = {"scaling": "none"}
    else:
        defaults = {"scaling": "standard"}
    filled = _fill_unset(config, defaults)
    return Preprocessing(filled.folds, filled.scaling, filled.fold_size)


def resolve(
    config: Config, preprocessing: Preprocessing, size: Size, n_runs: int = 1
) -> ResolvedConfig:
    """Decide every key that the config leaves open.

    A sweep passes the number of runs that it will make, which decides whether compiling pays.
    """
    if config.preset == "tabular":
        defaults = _tabular_defaults(config, size)
    else:
        defaults = {"lr": TEXTBOOK_LR.get(config.optimizer, TEXTBOOK_ADAPTIVE_LR)}
    if config.optimizer == "rmsprop":
        defaults |= {"momentum": 0.0, "beta2": 0.99}  # as in torch.optim

    decided = {
        "loss": _loss(config, size.n_classes),
        "batch_size": _batch_size(config, defaults, size.n_train),
    }
    draft = _fill_unset(config, defaults).model_copy(update=vars(preprocessing) | decided)

    n_recipes = _n_recipes(config, draft, size)
    n_fits = n_runs * (n_recipes or len(PORTFOLIO))
    architecture = Architecture.from_config(draft, size.encoder, size.n_classes)
    device, engine = choose_device_and_engine(draft, architecture, size.n_train, n_fits)
    return ResolvedConfig.model_validate(
        dict(draft) | {"device": device, "engine": engine, "recipes": n_recipes}
    )


def for_own_module(config: Config) -> Config:
    """Adapt a config to a user's module: one recipe, which only PyTorch can differentiate."""
    if _asks_for_portfolio(config):
        raise InputError(
            "recipes and minutes choose among mlpcls's own networks, so they don't go with --model."
        )
    return config.model_copy(update={"recipes": 1, "engine": "autograd", "layer_rates": False})


def one_network_key(config: Config) -> str | None:
    """Return a key that makes one network train in place of the preset's own choice, if any does.

    `config` is as the user gave it, since a resolved config sets every key.
    """
    if config.preset != "tabular" or config.recipes is not None or config.minutes is not None:
        return None
    # A stored config sets every key too, so those that `--set` has changed come first.
    for key in (*config.module_keys, *Config.model_fields):
        if key in RECIPE_KEYS and key in config.model_fields_set:
            return key
    return None


def _describes_a_network(config: Config) -> bool:
    """Whether the user has set any key of the network, its optimizer or its regularization."""
    return bool(config.model_fields_set & RECIPE_KEYS)


def _asks_for_portfolio(config: Config) -> bool:
    """Whether the user has asked for several recipes, by their number or by a time budget."""
    has_several_recipes = config.recipes is not None and config.recipes > 1
    return has_several_recipes or config.minutes is not None


def _wants_portfolio(config: Config) -> bool:
    """Whether several recipes should train. Whoever describes a network gets just that one."""
    if config.recipes is not None:
        return config.recipes > 1
    if config.minutes is not None:
        return True
    return config.preset == "tabular" and not _describes_a_network(config)


def _wants_large_network(config: Config, n_rows: int) -> bool:
    """Whether to train one short recipe on nearly all rows, which pays more on a large table."""
    if _asks_for_portfolio(config) or _describes_a_network(config):
        return False
    return n_rows > LARGE_TABLE


def _tabular_preprocessing(config: Config, data: Data) -> Defaults:
    """Return the `tabular` preset's folds and scaling for this data."""
    rows = data.rows_of(TRAIN, DEV)
    n_rows = len(rows)
    n_units = n_rows
    if data.groups is not None:
        n_units = len(np.unique(data.groups[rows]))

    defaults: Defaults = {"scaling": "robust" if n_rows < SMALL_TABLE else "ranked"}
    if _wants_large_network(config, n_rows) and "folds" not in config.model_fields_set:
        defaults["folds"] = min(LARGE_TABLE_FOLDS, n_units)
        defaults["fold_size"] = _large_fold_size(data.labels[rows], n_units)
    elif n_rows < MIN_FOLDED_ROWS and len(data.rows_of(DEV)) == 0:
        defaults["folds"] = 1
    else:
        defaults["folds"] = min(_default_folds(config, data, rows), n_units)
    return defaults


def _large_fold_size(labels: np.ndarray, n_units: int) -> float:
    """Return the fraction of a large table's rows that each member leaves out."""
    fraction = max(MIN_FOLD_SIZE, MIN_UNITS_PER_FOLD / n_units)
    class_sizes = np.bincount(labels)
    if len(class_sizes) == 2:
        n_rare = max(int(class_sizes.min()), 1)
        fraction = max(fraction, MIN_RARE_ROWS_PER_FOLD / n_rare)

    if n_units * MAX_FOLD_SIZE < 1:  # too few groups to fill folds of that size
        return 1 / LARGE_TABLE_FOLDS
    return round(min(fraction, MAX_FOLD_SIZE), 3)


def _default_folds(config: Config, data: Data, rows: np.ndarray) -> int:
    """Return the number of folds for these train and dev rows.

    Further recipes are worth more than further folds. So a portfolio gets as many as a network
    alone only if they are cheap, or if it has all the recipes already.
    """
    n_rows = len(rows)
    if not _wants_portfolio(config):
        return _max_folds(n_rows)
    has_all_recipes = config.recipes is not None and config.recipes >= len(PORTFOLIO)
    if n_rows >= MIN_ROWS_FOR_MORE_FOLDS and (has_all_recipes or _trains_quickly(data, rows)):
        return _max_folds(n_rows)
    return min(PORTFOLIO_FOLDS, _max_folds(n_rows))


def _trains_quickly(data: Data, rows: np.ndarray) -> bool:
    """Whether a portfolio in five folds takes only a second or two on these rows."""
    if len(rows) > MAX_ROWS_FOR_MORE_FOLDS:
        return False
    n_columns = len(data.classes) // CLASSES_PER_COLUMN
    for name, column in data.columns.items():
        if not isinstance(column, Text):
            n_columns += math.prod(column.shape[1:])  # a vector counts once for each entry
        elif looks_like_text(name, column[rows].counts()):
            n_columns += COLUMNS_PER_TEXT
        else:
            n_columns += 1
    return len(rows) * n_columns <= MAX_VALUES_FOR_MORE_FOLDS


def _max_folds(n_rows: int) -> int:
    """Return the most folds that are worth their time on so many rows."""
    if n_rows <= MEDIUM_TABLE:
        return 10
    if n_rows <= LARGE_TABLE:
        return 8
    return 4


def _n_recipes(config: Config, draft: Config, size: Size) -> int | None:
    """Return the number of recipes to train, or None where `minutes` will decide it."""
    if not _wants_portfolio(config):
        return 1
    if config.preset == "textbook":
        raise InputError(
            "recipes and minutes choose among the `tabular` preset's networks. "
            "Add --set preset=tabular."
        )
    if config.recipes or config.minutes:
        return config.recipes
    if draft.folds == 1 or size.n_rows > LARGE_TABLE:
        return 1
    return portfolio.n_default_recipes(size.shape)


def _tabular_defaults(config: Config, size: Size) -> Defaults:
    """Return the `tabular` preset's values for the network and its training."""
    defaults: Defaults = {
        "init": "tabular",
        "input_scale": True,
        "calibrate": True,
        "schedule": "cosine",
        "warmup": 0.1,
        "label_smoothing": 0.1,
    }
    muon_lr = MUON_LR
    if _describes_a_network(config):
        defaults |= _described_network(size)
    elif _wants_large_network(config, size.n_rows):
        defaults |= _base_network(size) | _large_network(size)
        muon_lr = LARGE_NETWORK_MUON_LR
    else:
        defaults |= _base_network(size)

    if not portfolio.is_narrow(size.shape):
        defaults["embedding"] = 0
    optimizer = _fill_unset(config, defaults).optimizer
    return defaults | _optimizer_defaults(optimizer, muon_lr)


def _base_network(size: Size) -> Defaults:
    """Return the keys of the network that trains when the user describes none."""
    return {
        "optimizer": "muon",
        "activation": "silu",
        "bias_init": 0.0,
        "hidden_size": (64, 64, 64),
        "embedding": 8,
        "epochs": _epochs(size.n_train, max_epochs=24, up_to_rows=15_000),
        "batch_size": np.clip(size.n_train // 60, 256, 1024),
    }


def _large_network(size: Size) -> Defaults:
    """Return the keys in which a large table's network differs from the base network."""
    return {
        "hidden_size": (96, 96),
        "embedding": 6,
        "frequencies": (0.05, 5.0),
        "label_smoothing": 0.0,
        "schedule": "plateau",
        "warmup": 0.01,
        "epochs": 30,
        "batch_size": min(size.n_train // 100, 1536),
    }


def _described_network(size: Size) -> Defaults:
    """Return the other keys of a network that the user has partly described."""
    return SELU_NETWORK | {
        # AdamW suits any size of layer, and is what a user's learning rate is meant for.
        "optimizer": "adamw",
        "embedding": 16,
        "epochs": _epochs(size.n_train, max_epochs=64, up_to_rows=50_000),
        "batch_size": 128 if size.n_train <= 20_000 else 256,
    }


def _optimizer_defaults(optimizer: str, muon_lr: float) -> Defaults:
    """Return the `tabular` preset's learning rate and weight decay for an optimizer."""
    if optimizer == "adamw":
        return ADAMW
    if optimizer == "muon":
        return ADAMW | {"optimizer": "muon", "lr": muon_lr}
    if optimizer == "sgd":
        return {"lr": 0.03, "weight_decay": 1e-4}
    if optimizer == "adagrad":  # whose steps shrink as it goes, so they must start larger
        return {"lr": 0.03, "weight_decay": 1e-5}
    # Adam's and RMSprop's decay adds to the gradient, where AdamW's 0.1 would swamp it.
    return {"lr": 0.003, "weight_decay": 1e-5}


def _epochs(n_train: int, max_epochs: int, up_to_rows: int) -> int:
    """Return `max_epochs`, or fewer if there are over `up_to_rows` training rows.

    Past that size, the number of steps grows only as the square root of the rows.
    """
    n_epochs = round(max_epochs * (up_to_rows / n_train) ** 0.5)
    return max(MIN_EPOCHS, min(max_epochs, n_epochs))


def _loss(config: Config, n_classes: int) -> str:
    """Return the name of the loss. Raise if the one that is set can't fit so many classes."""
    if config.loss == "bce" and n_classes > 2:
        raise InputError(
            f"loss: bce is for two classes, and the data has {n_classes}. "
            "Use cross_entropy or auto."
        )
    if config.loss != "auto":
        return config.loss
    return "bce" if n_classes == 2 else "cross_entropy"


def _batch_size(config: Config, defaults: Defaults, n_train: int) -> int | str:
    """Return the number of rows in a batch, or "full"."""
    if config.batch_size != "auto":
        return config.batch_size
    if config.preset == "tabular":
        max_size = max(n_train // MIN_BATCHES_PER_EPOCH, MIN_BATCH_SIZE)
        wanted_size = min(int(defaults["batch_size"]), max_size)
    elif n_train > MAX_FULL_BATCH:
        wanted_size = TEXTBOOK_BATCH_SIZE
    else:
        wanted_size = n_train

    # Batches of nearly equal size: a last one of a few rows would end each epoch on a wild step.
    n_batches = round(n_train / wanted_size)
    if n_batches <= 1:
        return "full"
    return math.ceil(n_train / n_batches)


def _fill_unset(config: Config, defaults: Defaults) -> Config:
    """Return the config with these defaults for the keys that the user has not set."""
    unset = {key: value for key, value in defaults.items() if key not in config.model_fields_set}
    return config.model_copy(update=unset)
