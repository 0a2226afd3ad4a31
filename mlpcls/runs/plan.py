"""What is about to be trained, told before it starts, and how far it has come."""

import contextlib
import itertools
import logging
import math
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from mlpcls.ensemble.members import RecipeTraining
from mlpcls.messages import brief, count, shorten
from mlpcls.model.modules import build_module, trained_parameters
from mlpcls.planning.encoded_dataset import EncodedDataset
from mlpcls.planning.experiment import Experiment
from mlpcls.progress import progress

SMALL_CLASS = 5
FEW_TEXTS, FEW_TEXTS_PER_CLASS = 2_000, 50
LOSS_NAMES = {"bce": "BCEWithLogits", "cross_entropy": "CrossEntropy"}
OPTIMIZER_NAMES = {
    "sgd": "SGD",
    "adam": "Adam",
    "adamw": "AdamW",
    "rmsprop": "RMSprop",
    "muon": "Muon",
}

log = logging.getLogger(__name__)


def log_plan(experiment: Experiment, encoded: EncodedDataset, repeats: str) -> None:
    spec, encoder = experiment.config.dataset, encoded.encoder
    numbers = (
        f"{each.name} (date)" if each.format.kind == "date" else each.name
        for each in encoder.numbers
    )
    lines = {
        "Data": f"{spec.name or Path(str(spec.path)).name}: {_rows(encoded)}",
        "Repeats": repeats,
        "Target": f"{shorten(encoder.target)}, {len(encoded.classes)} classes: {brief(encoded.classes, 10)}",
        "Numeric": brief(numbers),
        "Categories": brief(category.name for category in encoder.categories),
        "Text": brief(text.name for text in encoder.texts),
        "Vectors": brief(f"{each.name} ({len(each.center):,} values)" for each in encoder.vectors),
        "Dropped": brief(
            (f"{shorten(name, 24)} ({why})" for name, why in encoder.dropped.items()), 12
        ),
        "Network": _network(experiment),
        "Training": _training(experiment),
        "Portfolio": _portfolio(experiment),
    }
    log.info("\n".join(f"{title:12}{text}" for title, text in lines.items() if text))
    _warn_of_small_classes(encoded)
    has_few_rows = len(encoded.rows["train"]) < max(
        FEW_TEXTS, FEW_TEXTS_PER_CLASS * len(encoded.classes)
    )
    if has_few_rows and any(text.is_free for text in encoder.texts) and not encoder.text_encoder:
        log.info(
            "With this few texts, a pretrained model usually does far better. For English, install the extra `text` "
            "and add --set dataset.text_encoder=sentence-transformers/all-MiniLM-L6-v2 (a download of 90 MB)."
        )
    if experiment.config.class_weight is not None:
        log.warning(
            "class_weight biases the probabilities: they will overestimate the classes that weigh more. "
            "To move the predictions and keep the probabilities calibrated, set costs instead."
        )


@contextlib.contextmanager
def training_progress(experiment: Experiment) -> Iterator[Callable[[RecipeTraining], None]]:
    """The bar covers the whole portfolio, or the `minutes`. The text counts the epochs of the recipe in training."""
    config, recipes = experiment.config, experiment.recipes
    epochs_before = [0, *itertools.accumulate(recipe.config.epochs for recipe in recipes)]
    is_timed = config.recipes is None
    started = time.monotonic()

    def status(training: RecipeTraining) -> str:
        latest = [(log.train_scores[-1], log.dev_scores[-1]) for log in training.logs]
        train_accuracy, dev_accuracy = np.mean(
            [(train.accuracy, dev.accuracy) for train, dev in latest], axis=0
        )
        score = (
            f"train accuracy {train_accuracy:.4f}"
            if np.isnan(dev_accuracy)
            else f"dev accuracy {dev_accuracy:.4f}"
        )
        n_epochs = training.logs[0].last_epoch
        text = f"epoch {training.epoch:,} of {n_epochs:,}, {score}"
        of_all = "" if is_timed else f" of {len(recipes)}"
        return f"recipe {training.recipe + 1}{of_all}, {text}" if len(recipes) > 1 else text

    with progress(
        math.ceil(60 * (config.minutes or 0)) if is_timed else epochs_before[-1]
    ) as advance:

        def after_epoch(training: RecipeTraining) -> None:
            done = (
                int(time.monotonic() - started)
                if is_timed
                else epochs_before[training.recipe] + training.epoch
            )
            advance(done, lambda: status(training))

        yield after_epoch


def _portfolio(experiment: Experiment) -> str:
    if experiment.config.recipes is None:
        return f"that network, then as many other recipes as fit in {experiment.config.minutes:g} minutes"
    n_more = len(experiment.recipes) - 1
    return f"that network and {count(n_more, 'more recipe')}" if n_more else ""


def _rows(encoded: EncodedDataset) -> str:
    n_train, n_dev, n_test = (len(encoded.rows[split]) for split in ("train", "dev", "test"))
    if encoded.fold_of_dev_row is None:
        return f"{n_train:,} train, {n_dev:,} dev, {n_test:,} test"
    folds = count(encoded.n_members, "fold")
    if n_dev < n_train:
        return (
            f"{n_train:,} train, of which {n_dev:,} are also dev rows in {folds}, {n_test:,} test"
        )
    return f"{n_train:,} train and dev in {folds}, {n_test:,} test"


def _network(experiment: Experiment) -> str:
    config, shape = experiment.config, experiment.architecture
    members = f"{config.folds} members of " if config.folds > 1 else ""
    parameters = trained_parameters(build_module(shape)).values()
    n_trained = sum(parameter.numel() for parameter in parameters)
    loss = "your loss_fn" if experiment.functions.loss_fn else LOSS_NAMES[config.loss]
    return f"{members}{shape.describe()}, {n_trained:,} parameters, {loss}"


def _training(experiment: Experiment) -> str:
    config = experiment.config
    batch = "full batch" if config.batch_size == "full" else f"batches of {config.batch_size:,}"
    momentum = "momentum (first beta)" if "adam" in config.optimizer else "momentum"
    optimizer = (
        f"{OPTIMIZER_NAMES[config.optimizer]}, lr {config.lr:g}, {momentum} {config.momentum:g}"
    )
    epochs = ("at most " if config.schedule == "plateau" else "") + count(config.epochs, "epoch")
    return (
        f"{'your optimizer' if experiment.functions.optimizer else optimizer}, {batch}, "
        f"{epochs}, {config.engine} on {config.device}"
    )


def _warn_of_small_classes(encoded: EncodedDataset) -> None:
    sizes = np.bincount(encoded.labels, minlength=len(encoded.classes))
    small = [
        f"{shorten(name, 24)!r} ({n})"
        for name, n in zip(encoded.classes, sizes, strict=True)
        if n < SMALL_CLASS
    ]
    if small:
        log.warning(
            f"These classes have too few rows to learn or score reliably: {brief(small, 10)}."
        )
    for split in ("dev", "test"):
        if np.count_nonzero(np.bincount(encoded.labels[encoded.rows[split]])) == 1:
            log.warning(
                f"All {split} rows are of one class, so their score says nothing about the others."
            )
