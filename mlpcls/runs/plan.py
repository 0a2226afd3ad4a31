"""What is about to be trained, told before it starts, and how far the training has come."""

import contextlib
import itertools
import logging
import math
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from mlpcls.config.schema import RECIPE_KEYS, Config
from mlpcls.data.encoding import Encoder, NumericFeature
from mlpcls.ensemble.members import RecipeTraining
from mlpcls.messages import brief, count, shorten
from mlpcls.planning.encoded_dataset import EncodedDataset
from mlpcls.planning.experiment import Experiment
from mlpcls.planning.presets import one_network_key
from mlpcls.progress import progress

MIN_CLASS_ROWS = 5  # with fewer, some of five folds have no row of the class
# With fewer texts, the plan recommends a pretrained text encoder.
MIN_TEXTS = 2_000
MIN_TEXTS_PER_CLASS = 50

MAX_LISTED_CLASSES = 10
MAX_LISTED_DROPPED = 12
MAX_NAME_LENGTH = 24

# A table's plan names the layers, the optimizer and the engine only to a user who set one of these.
TECHNICAL_KEYS = RECIPE_KEYS | {"engine"}

CYCLE_NAMES = {"day": "time of day", "week": "weekday", "year": "season"}
LOSS_NAMES = {"bce": "BCEWithLogits", "cross_entropy": "CrossEntropy"}
OPTIMIZER_NAMES = {
    "sgd": "SGD",
    "adam": "Adam",
    "adamw": "AdamW",
    "adagrad": "Adagrad",
    "rmsprop": "RMSprop",
    "muon": "Muon",
}

log = logging.getLogger(__name__)


def log_plan(
    experiment: Experiment,
    encoded: EncodedDataset,
    repeats: str,
    asked: Config | None = None,
) -> None:
    """Tell the user how the data was understood and what will train, and warn of weak points.

    `repeats` describes the dependent rows, if any were found. `asked` is the config as the user
    gave it, which a resumed run no longer has.
    """
    spec = experiment.config.dataset
    source = spec.name or Path(str(spec.path)).name
    classes = brief(encoded.classes, MAX_LISTED_CLASSES)
    lines = {
        "Data": f"{source}: {_describe_rows(encoded)}",
        "Split": repeats,
        "Target": f"{shorten(encoded.encoder.target)}, {len(encoded.classes)} classes: {classes}",
        **_describe_columns(encoded.encoder),
        **_describe_model(experiment, asked),
    }
    log.info("\n".join(f"{title:12}{text}" for title, text in lines.items() if text))

    _warn_of_small_classes(encoded)
    _warn_of_one_class_splits(encoded)
    _recommend_text_encoder(encoded)
    if experiment.config.class_weight is not None:
        log.warning(
            "class_weight biases the probabilities: they will overestimate the classes that weigh "
            "more. To move the predictions and keep the probabilities calibrated, set costs "
            "instead."
        )


@contextlib.contextmanager
def training_progress(experiment: Experiment) -> Iterator[Callable[[RecipeTraining], None]]:
    """Show a progress bar, and yield the function to call after each epoch.

    The bar covers the epochs of the whole portfolio, or else the `minutes`.
    """
    config = experiment.config
    is_timed = config.recipes is None
    recipe_epochs = [recipe.config.epochs for recipe in experiment.recipes]
    epochs_before = [0, *itertools.accumulate(recipe_epochs)]
    total = sum(recipe_epochs)
    if is_timed:
        total = math.ceil(60 * (config.minutes or 0))
    started = time.monotonic()

    with progress(total) as advance:

        def after_epoch(training: RecipeTraining) -> None:
            if is_timed:
                done = int(time.monotonic() - started)
            else:
                done = epochs_before[training.recipe] + training.epoch
            advance(done, lambda: _describe_progress(experiment, training))

        yield after_epoch


def _describe_progress(experiment: Experiment, training: RecipeTraining) -> str:
    """Give the recipe, the epoch, and the members' mean accuracy in that epoch."""
    dev_accuracy = np.mean([member.dev_scores[-1].accuracy for member in training.logs])
    score = f"dev accuracy {dev_accuracy:.4f}"
    if np.isnan(dev_accuracy):  # there are no dev rows
        train_accuracy = np.mean([member.train_scores[-1].accuracy for member in training.logs])
        score = f"train accuracy {train_accuracy:.4f}"
    text = f"epoch {training.epoch:,} of {training.logs[0].last_epoch:,}, {score}"

    n_recipes = len(experiment.recipes)
    if n_recipes == 1:
        return text
    if experiment.config.recipes is None:  # the time decides how many there will be
        return f"recipe {training.recipe + 1}, {text}"
    return f"recipe {training.recipe + 1} of {n_recipes}, {text}"


def _describe_rows(encoded: EncodedDataset) -> str:
    """Give the sizes of the splits, and the number of folds."""
    n_train = len(encoded.rows["train"])
    n_dev = len(encoded.rows["dev"])
    test = f"{len(encoded.rows['test']):,} test"
    if encoded.fold_of_dev_row is None:
        return f"{n_train:,} train, {n_dev:,} dev, {test}"
    folds = count(encoded.n_members, "fold")
    if n_dev < n_train:
        return f"{n_train:,} train, of which {n_dev:,} are also dev rows in {folds}, {test}"
    return f"{n_train:,} train and dev in {folds}, {test}"


def _describe_columns(encoder: Encoder) -> dict[str, str]:
    """List the columns of each kind, by the kind's title."""
    vectors = [f"{vector.name} ({len(vector.center):,} values)" for vector in encoder.vectors]
    dropped = [
        f"{shorten(name, MAX_NAME_LENGTH)} ({reason})" for name, reason in encoder.dropped.items()
    ]
    return {
        "Numeric": brief(_describe_number(number) for number in encoder.numbers),
        "Categories": brief(category.name for category in encoder.categories),
        "Text": brief(text.name for text in encoder.texts),
        "Vectors": brief(vectors),
        "Dropped": brief(dropped, MAX_LISTED_DROPPED),
    }


def _describe_number(number: NumericFeature) -> str:
    """Name a numeric column, and say if it holds dates."""
    if number.format.kind != "date":
        return number.name
    if number.cycles and number.limit == 0:  # the dates by which the rows are split
        return f"{number.name} ({' and '.join(CYCLE_NAMES[cycle] for cycle in number.cycles)})"
    return f"{number.name} (date)"


def _describe_model(experiment: Experiment, asked: Config | None) -> dict[str, str]:
    """Say what will train: in detail for a lab or a user who chose it, and else in one line."""
    has_own_code = bool(experiment.architecture.name or experiment.functions.names)
    has_technical_keys = asked is not None and bool(asked.model_fields_set & TECHNICAL_KEYS)
    if not (experiment.config.is_lab or has_own_code or has_technical_keys):
        return {"Training": _describe_briefly(experiment)}

    key = None
    if asked is not None and not has_own_code:  # which gets one network, whatever the keys
        key = one_network_key(asked)
    return {
        "Network": _describe_network(experiment),
        "Training": _describe_training(experiment),
        "Portfolio": _describe_portfolio(experiment, key),
    }


def _describe_briefly(experiment: Experiment) -> str:
    """Say how many networks will train, and on which device."""
    config = experiment.config
    n_recipes = len(experiment.recipes)
    networks = count(n_recipes * config.folds, "network")
    if config.recipes is None:
        networks = f"as many networks as fit in {config.minutes:g} minutes"
    elif n_recipes > 1:
        networks += f" from {n_recipes} recipes"
    return f"{networks}, on {config.device}"


def _describe_network(experiment: Experiment) -> str:
    """Give the first recipe's layers, number of parameters and loss."""
    from mlpcls.model.modules import build_module, trained_parameters

    config = experiment.config
    architecture = experiment.architecture
    network = architecture.describe()
    if config.folds > 1:
        network = f"{config.folds} members of {network}"
    parameters = trained_parameters(build_module(architecture)).values()
    n_trained = sum(parameter.numel() for parameter in parameters)
    loss = LOSS_NAMES[config.loss]
    if experiment.functions.loss_fn:
        loss = "your loss_fn"
    return f"{network}, {n_trained:,} parameters, {loss}"


def _describe_training(experiment: Experiment) -> str:
    """Give the optimizer, the batch size, the epochs, the engine and the device."""
    config = experiment.config
    batch = "full batch"
    if config.batch_size != "full":
        batch = f"batches of {config.batch_size:,}"
    epochs = count(config.epochs, "epoch")
    if config.schedule == "plateau":
        epochs = f"at most {epochs}"
    optimizer = _describe_optimizer(experiment)
    if config.clip is not None:
        optimizer += f", clip {config.clip:g}"
    engine = experiment.architecture.engine_name(config.engine)
    return f"{optimizer}, {batch}, {epochs}, {engine} on {config.device}"


def _describe_optimizer(experiment: Experiment) -> str:
    """Give the optimizer's name, learning rate and momentum."""
    if experiment.functions.scheduler is not None:
        return "your optimizer and scheduler"
    if experiment.functions.optimizer is not None:
        return "your optimizer"
    config = experiment.config
    text = f"{OPTIMIZER_NAMES[config.optimizer]}, lr {config.lr:g}"
    if "momentum" in experiment.ignored_keys:
        return text
    if config.nesterov:
        return f"{text}, Nesterov momentum {config.momentum:g}"
    if "adam" in config.optimizer:
        return f"{text}, momentum (first beta) {config.momentum:g}"
    return f"{text}, momentum {config.momentum:g}"


def _describe_portfolio(experiment: Experiment, key: str | None) -> str:
    """Say how many further recipes will train, or which key of the user's has ruled them out."""
    config = experiment.config
    if key is not None:
        return f"none, since setting {key} asks for one network"
    if config.recipes is None:
        return f"that network, then as many other recipes as fit in {config.minutes:g} minutes"
    n_more = len(experiment.recipes) - 1
    if n_more == 0:
        return ""
    return f"that network and {count(n_more, 'more recipe')}"


def _warn_of_small_classes(encoded: EncodedDataset) -> None:
    """Warn of the classes that have too few rows, in all splits together."""
    sizes = np.bincount(encoded.labels, minlength=len(encoded.classes))
    is_scored = len(encoded.rows["dev"]) > 0 or len(encoded.rows["test"]) > 0
    if not is_scored and sizes.max() < MIN_CLASS_ROWS:
        return  # a truth table such as XOR's, whose few rows are all that there is to learn
    small = [
        f"{shorten(name, MAX_NAME_LENGTH)!r} ({size})"
        for name, size in zip(encoded.classes, sizes, strict=True)
        if size < MIN_CLASS_ROWS
    ]
    if small:
        listed = brief(small, MAX_LISTED_CLASSES)
        log.warning(f"These classes have too few rows to learn or score reliably: {listed}.")


def _warn_of_one_class_splits(encoded: EncodedDataset) -> None:
    """Warn if all dev rows, or all test rows, have the same label."""
    for split in ("dev", "test"):
        class_sizes = np.bincount(encoded.labels[encoded.rows[split]])
        if np.count_nonzero(class_sizes) == 1:
            log.warning(
                f"All {split} rows are of one class, so their score says nothing about the others."
            )


def _recommend_text_encoder(encoded: EncodedDataset) -> None:
    """Recommend a pretrained model if there is free text, but too little to learn words from."""
    encoder = encoded.encoder
    if encoder.text_encoder or not any(text.is_free for text in encoder.texts):
        return
    if len(encoded.rows["train"]) < max(MIN_TEXTS, MIN_TEXTS_PER_CLASS * len(encoded.classes)):
        log.info(
            "With this few texts, a pretrained model usually does far better. For English, install "
            "the extra `text` and add "
            "--set dataset.text_encoder=sentence-transformers/all-MiniLM-L6-v2 "
            "(a download of 90 MB)."
        )
