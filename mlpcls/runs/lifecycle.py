"""A fit with a run folder around it: saved as it goes, and written up when it is done."""

import contextlib
import dataclasses
import logging
import shutil
import time
from collections.abc import Iterator
from concurrent.futures import Executor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from mlpcls.config.schema import Config
from mlpcls.data import pretrained
from mlpcls.data.dataset import Data
from mlpcls.data.load import submit_loading
from mlpcls.diagnostics.background_checks import BackgroundChecks
from mlpcls.ensemble.cluster import build_for_cluster
from mlpcls.ensemble.fit import fit
from mlpcls.ensemble.fit_result import FitResult
from mlpcls.ensemble.time_budget import TimeBudget, TooFewMinutes
from mlpcls.errors import InputError
from mlpcls.messages import count, shell_word
from mlpcls.model.custom.loading import Builder, missing_module
from mlpcls.model.custom.own_functions import OwnFunctions
from mlpcls.planning.encoded_dataset import EncodedDataset, encode_dataset
from mlpcls.planning.experiment import build_experiment
from mlpcls.prediction.model_file import load_classifier, save_classifier
from mlpcls.runs import folders, results, stored_splits
from mlpcls.runs.checkpoint import Checkpointer
from mlpcls.runs.plan import log_plan, training_progress

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RunContext:
    """What a run is made with, besides its config. None of it is stored, but for `table`."""

    background: Executor
    builder: Builder | None = None  # of the user's own module
    cluster: Any = None  # a Dask client
    started: float = field(default_factory=time.monotonic)  # when the user began to wait
    seconds_after: float = 0.0  # that the caller will need once the run is written
    table: Path | None = None  # a data frame's rows, which have no other home than the run's folder
    functions: OwnFunctions = field(default_factory=OwnFunctions)


def train(config: Config, data: Data, out: Path | None, context: RunContext) -> Path:
    """Train a new run, and return its folder. A run that diverges is written too."""
    config = context.functions.applied_to(config)
    encoded = encode_dataset(config, data)
    if context.cluster is None:
        experiment = build_experiment(
            config, encoded, builder=context.builder, functions=context.functions
        )
    else:
        experiment = build_for_cluster(context.cluster, config, encoded, builder=context.builder)
    log_plan(experiment, encoded, data.repeats, asked=config)
    with folders.new_folder(experiment.config.name, out) as folder, _tidied_on_failure(folder):
        if context.table is not None:
            shutil.copyfile(context.table, folder / folders.TABLE)
        stored_splits.store(folder, experiment, data, encoded)
        # The columns are encoded now, and would double the memory.
        data = dataclasses.replace(data, columns={})
        _train_into(Checkpointer(folder, experiment, encoded), data, context)
    return folder


def resume(folder: Path, config: Config, context: RunContext) -> None:
    """Finish an interrupted run from its last checkpoint."""
    with folders.locked(folder):
        _require_resumable(folder, context)
        data, encoded = _data_to_resume_on(folder, config, context)
        experiment = build_for_cluster(context.cluster, config, encoded, builder=context.builder)
        for leftover in folder.glob(".*.partial"):
            leftover.unlink()
        stored_splits.store(folder, experiment, data, encoded)
        log_plan(experiment, encoded, data.repeats)
        checkpointer = Checkpointer(folder, experiment, encoded)
        log.info(f"Resuming after {_describe_progress(checkpointer)}.")
        _train_into(checkpointer, data, context)


def _require_resumable(folder: Path, context: RunContext) -> None:
    if (folder / folders.METRICS).exists():
        raise InputError(f"{folder}: this run is finished, so there is nothing to resume.")
    record = folders.read_record(folder)
    if record.get("own_functions"):
        raise InputError(
            f"{folder} began with your own loss_fn or optimizer, which isn't stored. "
            "Train it again."
        )
    if record.get("own_module") and context.builder is None:
        raise missing_module(record["own_module"])


def _data_to_resume_on(
    folder: Path, config: Config, context: RunContext
) -> tuple[Data, EncodedDataset]:
    """The run's rows, split and encoded as they were when it stopped."""
    if not (folder / folders.MODEL).exists():  # it stopped before its first checkpoint
        data = submit_loading(config.dataset, context.background).result()
        return data, encode_dataset(config, data)
    classifier = load_classifier(folder / folders.MODEL, context.builder)
    with pretrained.on_device(config.device):
        data, encoded = stored_splits.restore(folder, classifier)
    # Predicting refuses another module than the one that was trained.
    classifier.log_probabilities(encoded.inputs[:2])
    return data, encoded


def _describe_progress(checkpointer: Checkpointer) -> str:
    """How far a run had come, as in "2 recipes and epoch 7"."""
    epoch = 0
    if checkpointer.saved_state is not None:
        epoch = checkpointer.saved_state.epoch
    if checkpointer.finished:
        return f"{count(len(checkpointer.finished), 'recipe')} and epoch {epoch:,}"
    return f"epoch {epoch:,}"


def _train_into(checkpointer: Checkpointer, data: Data, context: RunContext) -> None:
    """Train what is left of a run, and write its model and its results."""
    folder = checkpointer.folder
    experiment = checkpointer.experiment
    encoded = checkpointer.encoded
    checks = BackgroundChecks(experiment, encoded, context.background)
    seconds_spent = time.monotonic() - context.started + checkpointer.saved_seconds
    budget = TimeBudget(experiment, seconds_spent + context.seconds_after)
    # A resumed state of format 1 has no held-out predictions, so its dev score is optimistic.
    resumed = checkpointer.saved_state
    can_hold_out = resumed is None or resumed.held_out is not None
    try:
        with training_progress(experiment) as after_epoch:
            (fitted,) = fit(
                [experiment],
                encoded,
                after_epoch,
                fit_progress=checkpointer,  # which saves every few seconds, for a resume
                budget=budget,
                cluster=context.cluster,
            )
        _save_final_model(folder, fitted)
        stored_splits.store_outcome(folder, fitted.experiment.config, fitted.held_out)
        results.write(folder, fitted, encoded, data, checks, can_hold_out)
    except (KeyboardInterrupt, OSError) as error:
        if isinstance(error, KeyboardInterrupt):
            checkpointer.save_interim_model()
        options = map(shell_word, experiment.architecture.command_options)
        error.add_note(" ".join([folders.resume_hint(folder), *options]))
        raise
    checkpointer.tidy()


def _save_final_model(folder: Path, fitted: FitResult) -> None:
    """Save the classifier with its mean prediction on the dev rows, by which drift is noticed."""
    if not np.isfinite(fitted.held_out).all():  # not even the first weights give numbers to show
        fitted.raise_if_diverged()
    mean_prediction = None
    if len(fitted.held_out):
        mean_prediction = np.exp(fitted.held_out).mean(axis=0)
    classifier = dataclasses.replace(fitted.classifier, mean_prediction=mean_prediction)
    save_classifier(classifier, folder / folders.MODEL)


@contextlib.contextmanager
def _tidied_on_failure(folder: Path) -> Iterator[None]:
    """Delete the files of a run that fails before it has a model, or gets too few minutes."""
    try:
        yield
    except (RuntimeError, MemoryError, InputError) as error:
        if (folder / folders.MODEL).exists() and not isinstance(error, TooFewMinutes):
            error.add_note(f"The best model from before then is in {folder}.")
            raise
        for pattern in (folders.CONFIG, folders.RECORD, folders.TABLE, "*.safetensors"):
            for path in folder.glob(pattern):
                path.unlink()
        raise
