"""A fit with a run folder around it: saved as it goes, and written up when it is done."""

import contextlib
import logging
from collections.abc import Iterator
from concurrent.futures import Executor
from pathlib import Path

from mlpcls.analysis.opinions import SecondOpinions
from mlpcls.config.schema import Config
from mlpcls.data.dataset import Data
from mlpcls.data.source import start_loading
from mlpcls.errors import InputError
from mlpcls.model.classifier import Classifier
from mlpcls.progress import progress
from mlpcls.runs import folders, results, rows
from mlpcls.runs.checkpoint import Saver, load_state
from mlpcls.runs.plan import tell_plan
from mlpcls.training.experiment import Experiment, design
from mlpcls.training.fit import fit
from mlpcls.training.problem import Problem, prepare
from mlpcls.training.runner import State

log = logging.getLogger(__name__)


def train(config: Config, data: Data, out: Path | None, background: Executor) -> Path:
    """Returns the run's folder."""
    problem = prepare(config, data)
    experiment = design(config, problem)
    tell_plan(experiment, problem)
    with folders.new_folder(experiment.config.name, out) as folder, _tidied_on_failure(folder):
        rows.store(folder, experiment.config, data, problem)
        _train_into(folder, experiment, problem, data, background)
    return folder


def resume(folder: Path, config: Config, background: Executor) -> None:
    with folders.locked(folder):
        if (folder / folders.METRICS).exists():
            raise InputError(f"{folder}: this run is finished, so there is nothing to resume.")
        if (folder / folders.MODEL).exists():
            data, problem = rows.restore(folder, Classifier.load(folder / folders.MODEL))
        else:  # it stopped before its first checkpoint, so it starts afresh
            data = start_loading(config.dataset, background)()
            problem = prepare(config, data)
        experiment = design(config, problem)
        for leftover in folder.glob(".*.partial"):
            leftover.unlink()
        rows.store(folder, experiment.config, data, problem)
        tell_plan(experiment, problem)
        state = load_state(folder, experiment.config.device)
        log.info(f"Resuming after epoch {state.epoch if state else 0:,}.")
        _train_into(folder, experiment, problem, data, background, state)


def _train_into(
    folder: Path, experiment: Experiment, problem: Problem, data: Data, background: Executor, state: State | None = None
) -> None:
    opinions = SecondOpinions(experiment, problem, background)
    saver = Saver(folder, experiment, problem)
    try:
        with progress(experiment.config.epochs, "epoch") as advance:

            def after_epoch(state: State) -> None:
                saver.after_epoch(state)
                advance(state.epoch, lambda: f"dev accuracy {state.history[-1][:, 3].mean():.4f}")

            (fitted,) = fit([experiment], problem, after_epoch, state)
        fitted.raise_if_diverged()
        fitted.classifier.save(folder / folders.MODEL)
        results.write(folder, fitted, problem, data, opinions)
    except (KeyboardInterrupt, OSError) as error:
        if isinstance(error, KeyboardInterrupt):
            saver.save_model()
        error.add_note(folders.resume_hint(folder))
        raise
    (folder / folders.STATE).unlink(missing_ok=True)


@contextlib.contextmanager
def _tidied_on_failure(folder: Path) -> Iterator[None]:
    """A run that diverges or runs out of memory before it has saved a model leaves nothing behind."""
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        if (folder / folders.MODEL).exists():
            error.add_note(f"The best model from before then is in {folder}.")
        else:
            for name in (folders.CONFIG, folders.RECORD, folders.SPLITS):
                (folder / name).unlink(missing_ok=True)
        raise
