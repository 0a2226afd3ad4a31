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

from mlpcls.analysis.opinions import SecondOpinions
from mlpcls.config.schema import Config
from mlpcls.data.dataset import Data
from mlpcls.data.source import start_loading
from mlpcls.errors import InputError, TrainingError, count, shell_word
from mlpcls.model.classifier import Classifier
from mlpcls.model.own import Builder, OwnShape, missing_module
from mlpcls.runs import folders, results, rows
from mlpcls.runs.checkpoint import Saver
from mlpcls.runs.plan import tell_plan, watch_training
from mlpcls.training.cluster import design_for
from mlpcls.training.fit import fit
from mlpcls.training.problem import prepare
from mlpcls.training.timing import Budget, TooFewMinutes

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Workshop:
    """What a run is made with, besides its config. None of it is stored, but for `table`."""

    background: Executor
    builder: Builder | None = None  # of the user's own module
    cluster: Any = None  # a Dask client
    started: float = field(default_factory=time.monotonic)  # when the user began to wait
    seconds_after: float = 0.0  # that the caller will need once the run is written
    table: Path | None = None  # a data frame's rows, which have no other home than the run's folder


def train(config: Config, data: Data, out: Path | None, workshop: Workshop) -> Path:
    """Returns the run's folder. A run that diverges is written too: see `raise_if_diverged`."""
    problem = prepare(config, data)
    experiment = design_for(workshop.cluster, config, problem, builder=workshop.builder)
    tell_plan(experiment, problem)
    with folders.new_folder(experiment.config.name, out) as folder, _tidied_on_failure(folder):
        if workshop.table is not None:
            shutil.copyfile(workshop.table, folder / folders.TABLE)
        rows.store(folder, experiment, data, problem)
        data = dataclasses.replace(data, columns={})  # they are encoded now, and would double the memory
        saver = Saver(folder, experiment, problem)
        try:
            _train_into(saver, data, workshop)
        except TooFewMinutes:  # a refusal, so the epochs that showed it are not kept
            saver.tidy()
            (folder / folders.MODEL).unlink(missing_ok=True)
            raise
    return folder


def resume(folder: Path, config: Config, workshop: Workshop) -> None:
    with folders.locked(folder):
        if (folder / folders.METRICS).exists():
            raise InputError(f"{folder}: this run is finished, so there is nothing to resume.")
        if (own := folders.read_record(folder).get("own_module")) and workshop.builder is None:
            raise missing_module(own)
        if (folder / folders.MODEL).exists():
            classifier = Classifier.load(folder / folders.MODEL, workshop.builder)
            data, problem = rows.restore(folder, classifier)
            classifier.log_probabilities(problem.inputs[:2])  # refuses another module than the one that was trained
        else:  # it stopped before its first checkpoint, so it starts afresh
            data = start_loading(config.dataset, workshop.background)()
            problem = prepare(config, data)
        experiment = design_for(workshop.cluster, config, problem, builder=workshop.builder)
        for leftover in folder.glob(".*.partial"):
            leftover.unlink()
        rows.store(folder, experiment, data, problem)
        tell_plan(experiment, problem)
        saver = Saver(folder, experiment, problem)
        done = f"{count(len(saver.finished), 'recipe')} and " if saver.finished else ""
        log.info(f"Resuming after {done}epoch {saver.state.epoch if saver.state else 0:,}.")
        _train_into(saver, data, workshop)


def raise_if_diverged(folder: Path) -> None:
    """For callers to end on, once they have shown what there is."""
    if message := folders.divergence(folders.read_metrics(folder)):
        raise TrainingError(f"{message}\nThe curves up to then are in {folder}")


def _train_into(saver: Saver, data: Data, workshop: Workshop) -> None:
    folder, experiment, problem = saver.folder, saver.experiment, saver.problem
    opinions = SecondOpinions(experiment, problem, workshop.background)
    spent = time.monotonic() - workshop.started + saver.seconds
    budget = Budget(experiment, spent + workshop.seconds_after)
    try:
        with watch_training(experiment) as after_epoch:
            (fitted,) = fit([experiment], problem, after_epoch, journal=saver, budget=budget, cluster=workshop.cluster)
        if not np.isfinite(fitted.held_out).all():  # not even the first weights give numbers, so nothing can be shown
            fitted.raise_if_diverged()
        fitted.classifier.save(folder / folders.MODEL)
        rows.store_outcome(folder, fitted.experiment.config, fitted.held_out)
        results.write(folder, fitted, problem, data, opinions)
    except (KeyboardInterrupt, OSError) as error:
        if isinstance(error, KeyboardInterrupt):
            saver.save_model()
        own = f" --model {shell_word(experiment.shape.name)}" if isinstance(experiment.shape, OwnShape) else ""
        error.add_note(folders.resume_hint(folder) + own)
        raise
    saver.tidy()


@contextlib.contextmanager
def _tidied_on_failure(folder: Path) -> Iterator[None]:
    """A run that fails before it has saved a model leaves nothing behind."""
    try:
        yield
    except (RuntimeError, MemoryError, InputError) as error:
        if (folder / folders.MODEL).exists():
            error.add_note(f"The best model from before then is in {folder}.")
        else:
            for name in (folders.CONFIG, folders.RECORD, folders.SPLITS, folders.TABLE):
                (folder / name).unlink(missing_ok=True)
        raise
