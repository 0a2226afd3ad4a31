"""A sweep from start to end: lay out the trials, train them, rank the variants, and make the winner an ordinary run."""

import contextlib
import dataclasses
import logging
from collections.abc import Iterator, Mapping
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

from mlpcls.commands import terminal
from mlpcls.commands.sweeping import figures, verdict
from mlpcls.commands.sweeping.layout import lay_out
from mlpcls.commands.sweeping.ledger import Ledger
from mlpcls.commands.train import Options, present
from mlpcls.config.grid import Grid
from mlpcls.errors import InputError, TrainingError, count, shell_word
from mlpcls.model.own import import_builder, missing_module
from mlpcls.progress import progress
from mlpcls.report import drawing, tables
from mlpcls.runs import folders, producing
from mlpcls.runs.producing import Workshop
from mlpcls.training.cluster import connect
from mlpcls.training.sweep import ranking
from mlpcls.training.sweep.trials import Judge, make_groups, train_groups

log = logging.getLogger(__name__)


def start(grid: Grid, out: Path | None, options: Options, background: Executor) -> None:
    with _workshop(options, background) as workshop:
        sweep = lay_out(grid, workshop)
        with folders.new_folder(f"{grid.variants[0].name}-sweep", out) as folder:
            ledger = Ledger(sweep, folder, workshop.builder)
            ledger.open()
            _finish(ledger, workshop, options)


def go_on(grid: Grid, folder: Path, record: Mapping[str, Any], options: Options, background: Executor) -> None:
    if record["own_module"] and options.module is None:
        raise missing_module(record["own_module"])
    with folders.locked(folder), _workshop(options, background) as workshop:
        sweep = lay_out(grid, workshop)
        if sweep.own_module != record["own_module"]:
            raise InputError(f"--model: this sweep began with {record['own_module'] or 'the network of mlpcls'}.")
        if sweep.fingerprint() != record["data"]:
            raise InputError(
                f"{folder}: the data has changed since this sweep began, so new trials wouldn't compare with the "
                "finished ones. Put the old table back, or start a new sweep."
            )
        ledger = Ledger(sweep, folder, workshop.builder)
        log.info(f"Resuming after {count(len(ledger.results), 'trial')}.")
        _finish(ledger, workshop, options)


@contextlib.contextmanager
def _workshop(options: Options, background: Executor) -> Iterator[Workshop]:
    builder = import_builder(options.module)
    with connect(options.scheduler) as cluster:
        yield Workshop(background, builder, cluster)


def _finish(ledger: Ledger, workshop: Workshop, options: Options) -> None:
    sweep = ledger.sweep
    if options.plots:
        workshop.background.submit(drawing.warm_up)
    with _resumable(ledger, options):
        _train_trials(ledger, workshop)
        standings = [ranking.stand(own[0].variant, list(map(ledger.result, own))) for own in sweep.trials]
        if sweep.has_same_dev_rows:
            standings = ranking.rank(standings)
        verdict.show_standings(sweep, standings)
        drawn = figures.start_drawing(ledger, standings, workshop.background) if options.plots else []
        has_results = any(standing.results for standing in standings)
        if not sweep.has_same_dev_rows:
            terminal.say("\nThese variants were scored on different dev rows, so none is named the winner.")
        elif has_results:
            verdict.show_winner(sweep, standings)
            best = _train_winner(ledger, standings[0].variant, workshop)
            terminal.say()
            present(best, workshop, options.plots)
        for figure in drawn:
            figure.result()
        ledger.write_all_trials()
    ledger.close()
    if not has_results:
        raise TrainingError(f"Every trial diverged. Try a lower lr. The sweep's files are in {ledger.folder}")
    terminal.say(f"The sweep's files are in {ledger.folder}")


@contextlib.contextmanager
def _resumable(ledger: Ledger, options: Options) -> Iterator[None]:
    """Whatever stops the block, say how to go on. A sweep that fails before its first result leaves nothing behind."""
    try:
        yield
    except (KeyboardInterrupt, Exception) as error:
        if not ledger.results and isinstance(error, InputError | RuntimeError | MemoryError):
            ledger.close()
            raise
        given = {"--model": options.module, "--scheduler": options.scheduler}
        words = [f"{option} {shell_word(value)}" for option, value in given.items() if value]
        error.__notes__ = [" ".join([folders.resume_hint(ledger.folder), *words])]  # in place of the winner's own
        raise


def _train_trials(ledger: Ledger, workshop: Workshop) -> None:
    sweep = ledger.sweep
    trials = [trial for own in sweep.trials for trial in own]
    groups = make_groups([trial for trial in trials if not ledger.has(trial)])
    if not groups:
        return
    n_waiting = len(trials) - len(ledger.results)
    engines = " and ".join(sorted({trial.experiment.config.engine for trial in trials}))
    where = engines if workshop.cluster is None else "the cluster"
    log.info(f"{count(n_waiting, 'trial')} in {count(len(groups), 'group')}, on {where}.")

    def status() -> str:
        return f"{sum(result.diverged for result in ledger.results.values())} failed"

    judge = Judge(sweep.criterion, tables.leading_figures)
    with progress(len(trials), "trial") as advance:
        for group, results in train_groups(groups, sweep.problems, judge, workshop.cluster):
            ledger.add(group, results)
            advance(len(ledger.results), status)


def _train_winner(ledger: Ledger, variant: int, workshop: Workshop) -> Path:
    """Its first seed that didn't diverge, on this machine. An interrupted sweep may have begun or finished it."""
    trial = next(trial for trial in ledger.sweep.trials[variant] if not ledger.result(trial).diverged)
    config = trial.experiment.config
    folder = ledger.folder / "best"
    here = dataclasses.replace(workshop, cluster=None)
    if not (folder / folders.RECORD).exists():
        for leftover in (folders.LOCK, folders.SPLITS, folders.CONFIG):
            (folder / leftover).unlink(missing_ok=True)
        producing.train(config, ledger.sweep.data[config.dataset], folder, here)
    elif not (folder / folders.METRICS).exists():
        producing.resume(folder, config, here)
    return folder
