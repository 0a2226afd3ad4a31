"""`mlpcls train`: an experiment, with a run folder around it."""

import contextlib
import logging
from collections.abc import Iterator
from concurrent.futures import Executor
from pathlib import Path

from mlpcls.analysis import baselines, leaks
from mlpcls.background import preload
from mlpcls.commands import terminal
from mlpcls.config.schema import Config
from mlpcls.data.dataset import Data
from mlpcls.errors import InputError
from mlpcls.runs import folder as run
from mlpcls.runs import results
from mlpcls.runs.checkpoint import Saver, load_state
from mlpcls.training.experiment import Experiment, best_classifier, calibrated, design, make_runner, raise_if_diverged
from mlpcls.training.problem import Problem, prepare
from mlpcls.training.runner import State

log = logging.getLogger(__name__)


def train(config: Config, data: Data, out: Path | None, helper: Executor, plots: bool) -> Path:
    problem = prepare(config, data)
    experiment = design(config, problem)
    terminal.show_plan(experiment, problem)
    with run.new_folder(str(config.name), out) as folder, _tidied_on_failure(folder):
        run.start(folder, experiment.config, data.fingerprints(config.dataset, problem.rows))
        _train_into(folder, experiment, problem, data, None, helper, plots)
    return folder


def resume(folder: Path, config: Config, data: Data, helper: Executor, plots: bool) -> None:
    run.require_same_data(folder, data.fingerprint())
    with run.locked(folder):
        if (folder / run.METRICS).exists():
            raise InputError(f"{folder}: this run is finished, so there is nothing to resume.")
        problem = prepare(config, data)
        experiment = design(config, problem)
        state = load_state(folder, experiment.config.device)
        for leftover in folder.glob(".*.partial"):
            leftover.unlink()
        terminal.show_plan(experiment, problem)
        log.info(f"Resuming after epoch {state.epoch if state else 0:,}.")
        _train_into(folder, experiment, problem, data, state, helper, plots)


def _train_into(
    folder: Path,
    experiment: Experiment,
    problem: Problem,
    data: Data,
    state: State | None,
    helper: Executor,
    plots: bool,
) -> None:
    config = experiment.config
    sample, places = baselines.affordable(problem)
    fitted = helper.submit(baselines.fit_references, sample, places, experiment.class_weights)
    telltale = helper.submit(leaks.telltale_columns, sample, config.dataset.drop) if config.dataset.path else None
    if plots:
        helper.submit(preload, "mlpcls.report.page")

    runner, saver = make_runner([experiment], problem, state), Saver(folder, experiment, problem)
    try:
        with terminal.progress(config.epochs, "epoch") as advance:

            def after_epoch(state: State) -> None:
                raise_if_diverged(config, state)
                saver.after_epoch(state)
                advance(state.epoch, lambda: f"dev accuracy {state.history[-1][:, 3].mean():.4f}")

            state = runner.run(after_epoch)
        classifier = calibrated(best_classifier(experiment, problem, state), experiment, problem)
        classifier.save(folder / run.MODEL)
        found = [telltale.result(), leaks.repeated_rows(problem)] if telltale else []
        outcome = results.Outcome(experiment, problem, state, classifier, fitted.result(), list(filter(None, found)))
        results.write(folder, outcome, data.row_numbers)
    except (KeyboardInterrupt, OSError) as error:
        if isinstance(error, KeyboardInterrupt):
            saver.save_model(runner.state)
        error.add_note(run.resume_hint(folder))
        raise
    (folder / run.STATE).unlink(missing_ok=True)


@contextlib.contextmanager
def _tidied_on_failure(folder: Path) -> Iterator[None]:
    """A run that diverges or runs out of memory before it has saved a model leaves nothing behind."""
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        if (folder / run.MODEL).exists():
            error.add_note(f"The best model from before then is in {folder}.")
        else:
            for name in (run.CONFIG, run.RECORD):
                (folder / name).unlink()
        raise
