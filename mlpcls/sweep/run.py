"""A sweep from start to end: lay out the trials, train them, rank the variants, and make the winner an ordinary run."""

import contextlib
import dataclasses
import logging
from collections.abc import Iterator, Mapping
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

from mlpcls.commands.train import Options, present
from mlpcls.errors import InputError, TrainingError, count, shell_word
from mlpcls.model.custom import import_builder, missing_module
from mlpcls.progress import progress
from mlpcls.report import render, tables, terminal
from mlpcls.runs import folders, lifecycle
from mlpcls.runs.lifecycle import RunContext
from mlpcls.sweep import plots, ranking, summary
from mlpcls.sweep.grid import Grid
from mlpcls.sweep.setup import lay_out
from mlpcls.sweep.trial_store import TrialStore
from mlpcls.sweep.trials import Judge, make_groups, train_groups
from mlpcls.training.cluster import connect

log = logging.getLogger(__name__)


def start(grid: Grid, out: Path | None, options: Options, background: Executor) -> None:
    with _run_context(options, background) as context:
        sweep = lay_out(grid, context)
        with folders.new_folder(f"{grid.variants[0].name}-sweep", out) as folder:
            store = TrialStore(sweep, folder, context.builder)
            store.open()
            _finish(store, context, options)


def go_on(grid: Grid, folder: Path, record: Mapping[str, Any], options: Options, background: Executor) -> None:
    if record["own_module"] and options.module is None:
        raise missing_module(record["own_module"])
    with folders.locked(folder), _run_context(options, background) as context:
        sweep = lay_out(grid, context)
        if sweep.own_module != record["own_module"]:
            raise InputError(f"--model: this sweep began with {record['own_module'] or 'the network of mlpcls'}.")
        if sweep.fingerprint() != record["data"]:
            raise InputError(
                f"{folder}: the data has changed since this sweep began, so new trials wouldn't compare with the "
                "finished ones. Put the old table back, or start a new sweep."
            )
        store = TrialStore(sweep, folder, context.builder)
        log.info(f"Resuming after {count(len(store.results), 'trial')}.")
        _finish(store, context, options)


@contextlib.contextmanager
def _run_context(options: Options, background: Executor) -> Iterator[RunContext]:
    builder = import_builder(options.module)
    with connect(options.scheduler) as cluster:
        yield RunContext(background, builder, cluster)


def _finish(store: TrialStore, context: RunContext, options: Options) -> None:
    sweep = store.sweep
    if options.plots:
        context.background.submit(render.warm_up)
    with _resumable(store, options):
        _train_trials(store, context)
        standings = [ranking.stand(own[0].variant, list(map(store.result, own))) for own in sweep.trials]
        if sweep.has_same_dev_rows:
            standings = ranking.rank(standings)
        summary.show_standings(sweep, standings)
        drawn = plots.start_drawing(store, standings, context.background) if options.plots else []
        has_results = any(standing.results for standing in standings)
        if not sweep.has_same_dev_rows:
            terminal.say("\nThese variants were scored on different dev rows, so none is named the winner.")
        elif has_results:
            summary.show_winner(sweep, standings)
            best = _train_winner(store, standings[0].variant, context)
            terminal.say()
            present(best, context, options.plots)
        for figure in drawn:
            figure.result()
        store.write_all_trials()
    store.close()
    if not has_results:
        raise TrainingError(f"Every trial diverged. Try a lower lr. The sweep's files are in {store.folder}")
    terminal.say(f"The sweep's files are in {store.folder}")


@contextlib.contextmanager
def _resumable(store: TrialStore, options: Options) -> Iterator[None]:
    """Whatever stops the block, say how to go on. A sweep that fails before its first result leaves nothing behind."""
    try:
        yield
    except (KeyboardInterrupt, Exception) as error:
        if not store.results and isinstance(error, InputError | RuntimeError | MemoryError):
            store.close()
            raise
        given = {"--model": options.module, "--scheduler": options.scheduler}
        words = [f"{option} {shell_word(value)}" for option, value in given.items() if value]
        error.__notes__ = [" ".join([folders.resume_hint(store.folder), *words])]  # in place of the winner's own
        raise


def _train_trials(store: TrialStore, context: RunContext) -> None:
    sweep = store.sweep
    trials = [trial for own in sweep.trials for trial in own]
    groups = make_groups([trial for trial in trials if not store.has(trial)])
    if not groups:
        return
    n_waiting = len(trials) - len(store.results)
    engines = " and ".join(sorted({trial.experiment.config.engine for trial in trials}))
    where = engines if context.cluster is None else "the cluster"
    log.info(f"{count(n_waiting, 'trial')} in {count(len(groups), 'group')}, on {where}.")

    def status() -> str:
        return f"{sum(result.diverged for result in store.results.values())} failed"

    judge = Judge(sweep.criterion, tables.leading_figures)
    with progress(len(trials), "trial") as advance:
        for group, results in train_groups(groups, sweep.encoded_datasets, judge, context.cluster):
            store.add(group, results)
            advance(len(store.results), status)


def _train_winner(store: TrialStore, variant: int, context: RunContext) -> Path:
    """Its first seed that didn't diverge, on this machine. An interrupted sweep may have begun or finished it."""
    trial = next(trial for trial in store.sweep.trials[variant] if not store.result(trial).diverged)
    config = trial.experiment.config
    folder = store.folder / "best"
    here = dataclasses.replace(context, cluster=None)
    if not (folder / folders.RECORD).exists():
        for leftover in (folders.LOCK, folders.SPLITS, folders.CONFIG):
            (folder / leftover).unlink(missing_ok=True)
        lifecycle.train(config, store.sweep.data[config.dataset], folder, here)
    elif not (folder / folders.METRICS).exists():
        lifecycle.resume(folder, config, here)
    return folder
