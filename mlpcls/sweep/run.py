"""A sweep from start to end: train the trials, rank the variants, and train the winner as a run."""

import contextlib
import dataclasses
import logging
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from mlpcls import files
from mlpcls.errors import InputError, TrainingError
from mlpcls.messages import count
from mlpcls.migrations import older_sweeps
from mlpcls.migrations.reader_rules import READER_VERSION
from mlpcls.planning.portfolio import PORTFOLIO_VERSION
from mlpcls.progress import progress
from mlpcls.report import terminal
from mlpcls.report.present import present
from mlpcls.runs import folders, lifecycle
from mlpcls.runs.lifecycle import RunContext
from mlpcls.sweep import figures, leaderboard, trial_files, verdict
from mlpcls.sweep.grid import Grid
from mlpcls.sweep.leaderboard import Entry
from mlpcls.sweep.page import sweep_page
from mlpcls.sweep.plan import Sweep, plan_sweep
from mlpcls.sweep.trials import Results, make_groups, train_groups

TRIALS = "trials.csv"
SPARE_TRIALS = "trials-2.csv"
BEST = "best"  # the winner's run folder
FINISHED = "finished-trials"  # a folder, only while the sweep is unfinished

log = logging.getLogger(__name__)


class Options(NamedTuple):
    plots: bool
    flags_to_resume: list[str]  # that `--resume` needs again, such as --model


def start(grid: Grid, out: Path | None, context: RunContext, options: Options) -> None:
    """Run a new sweep in a new folder."""
    sweep = plan_sweep(grid, context)
    record = {
        "format_version": files.FORMAT_VERSION,
        "reader_version": READER_VERSION,
        "portfolio_version": PORTFOLIO_VERSION,
        "request": grid.request.model_dump(mode="json"),
        "data": sweep.fingerprint(),
        "own_module": _module_name(context),
    }
    with folders.new_folder(f"{grid.variants[0].name}-sweep", out) as folder:
        files.write_json(folder / folders.SWEEP, record)
        _run(sweep, folder, {}, context, options)


def resume(
    grid: Grid, folder: Path, record: Mapping[str, Any], context: RunContext, options: Options
) -> None:
    """Finish the sweep in this folder, if its module and its data are those that it began with."""
    own_module = record["own_module"]
    if _module_name(context) != own_module:
        flag = f"--model {own_module}" if own_module else "no --model"
        raise InputError(f"Resume as this sweep began, with {flag}.")
    with folders.locked(folder):
        sweep = _plan_as_it_began(grid, folder, record, context)
        results = trial_files.load_groups(folder / FINISHED, context.builder)
        if _would_mix_portfolios(sweep, results, record):
            log.warning("The default recipes have changed since, so all trials train again.")
            results = {}
            shutil.rmtree(folder / FINISHED, ignore_errors=True)
            files.write_json(
                folder / folders.SWEEP, {**record, "portfolio_version": PORTFOLIO_VERSION}
            )
        log.info(f"Resuming after {count(len(results), 'trial')}.")
        _run(sweep, folder, results, context, options)


def _would_mix_portfolios(sweep: Sweep, results: Results, record: Mapping[str, Any]) -> bool:
    """Whether the missing trials would get other default recipes than the finished ones had."""
    is_outdated = older_sweeps.portfolio_version(record) != PORTFOLIO_VERSION
    has_portfolio = any(len(trial.experiment.recipes) > 1 for trial in sweep.trials)
    return is_outdated and has_portfolio and len(results) < len(sweep.trials)


def _plan_as_it_began(
    grid: Grid, folder: Path, record: Mapping[str, Any], context: RunContext
) -> Sweep:
    """Plan the sweep with the rows and the splits of its finished trials, or raise."""
    reader_version = older_sweeps.reader_version(record)
    for variants in older_sweeps.possible_variants(record, grid.variants):
        sweep = plan_sweep(dataclasses.replace(grid, variants=variants), context, reader_version)
        if sweep.fingerprint() == record["data"]:
            return sweep

    if older_sweeps.is_older(record):
        raise InputError(
            f"{folder}: an earlier version of mlpcls began this sweep, and this one doesn't get "
            "the same splits from its table, so new trials wouldn't compare with the finished "
            "ones. If the table has changed, put the old one back. Otherwise finish the sweep "
            "with that version, or start a new one."
        )
    raise InputError(
        f"{folder}: the data has changed since this sweep began, so new trials wouldn't "
        "compare with the finished ones. Put the old table back, or start a new sweep."
    )


def _module_name(context: RunContext) -> str | None:
    """Return what `--model` named, if it was given."""
    return getattr(context.builder, "named_as", None)


def _run(
    sweep: Sweep, folder: Path, results: Results, context: RunContext, options: Options
) -> None:
    """Train the trials that `results` lacks, and then print and write all that a sweep gives."""
    with _resumable(folder, results, options):
        _train_trials(sweep, folder, results, context)
        entries = leaderboard.make_entries(sweep, results)
        leaderboard.show_table(sweep, entries)
        pending_figures = []
        if options.plots:
            pending_figures = figures.start_drawing(sweep, entries, folder, context.background)

        winner = leaderboard.find_winner(sweep, entries)
        if winner is not None:
            _show_winner(sweep, entries)
            _train_winner(sweep, winner, folder / BEST, context)
            _record_win(sweep, winner, folder / BEST)
        elif not sweep.has_same_dev_rows:
            terminal.say(f"\n{verdict.DIFFERENT_DEV_ROWS}")

        if options.plots:  # before the winner's report, which links to this one if it exists
            drawn = [figure.result() for figure in pending_figures]
            html = sweep_page(sweep, entries, drawn, folder / BEST)
            files.write_bytes(folder / folders.REPORT, html.encode())
        if winner is not None:
            present(folder / BEST, context, options.plots)
        _write_all_trials(folder, sweep.grid, results)

    (folder / folders.SWEEP).unlink()
    shutil.rmtree(folder / FINISHED, ignore_errors=True)
    if not any(entry.converged for entry in entries):
        raise TrainingError(f"{verdict.ALL_DIVERGED} The sweep's files are in {folder}")
    terminal.say(f"The sweep's files are in {folder}")


@contextlib.contextmanager
def _resumable(folder: Path, results: Results, options: Options) -> Iterator[None]:
    """Whatever stops the block, say how to resume.

    A sweep that fails before its first result leaves nothing behind.
    """
    try:
        yield
    except (KeyboardInterrupt, Exception) as error:
        if not results and isinstance(error, InputError | RuntimeError | MemoryError):
            (folder / folders.SWEEP).unlink()
            raise
        hint = " ".join([folders.resume_hint(folder), *options.flags_to_resume])
        error.__notes__ = [hint]  # in place of the hint to resume only the winner's run
        raise


def _train_trials(sweep: Sweep, folder: Path, results: Results, context: RunContext) -> None:
    """Add the missing trials to `results`, and save each group as it finishes."""
    missing = [trial for trial in sweep.trials if (trial.variant, trial.seed) not in results]
    groups = make_groups(missing)
    log.info(f"{count(len(missing), 'trial')} in {count(len(groups), 'group')}.")

    def describe_failures() -> str:
        n_failed = sum(result.diverged for result in results.values())
        return f"{n_failed} failed"

    with progress(len(sweep.trials), "trial") as advance:
        for index, group_results in train_groups(sweep, groups, context.cluster):
            trial_files.save_group(folder / FINISHED, groups[index], group_results)
            for trial, result in zip(groups[index], group_results, strict=True):
                results[trial.variant, trial.seed] = result
            with contextlib.suppress(PermissionError):  # it is written again at the end
                trial_files.write_csv(folder / TRIALS, sweep.grid, results)
            advance(len(results), describe_failures)


def _write_all_trials(folder: Path, grid: Grid, results: Results) -> None:
    """Write the complete trials.csv, under another name if that file can't be replaced."""
    try:
        trial_files.write_csv(folder / TRIALS, grid, results)
    except PermissionError:  # Windows doesn't let a file be replaced while Excel has it open
        trial_files.write_csv(folder / SPARE_TRIALS, grid, results)
        log.warning(
            f"{TRIALS} is open in another program, so the complete list is in {SPARE_TRIALS}."
        )


def _show_winner(sweep: Sweep, entries: Sequence[Entry]) -> None:
    """Print the first of the ranked variants, and those that tie with it."""
    terminal.say(f"\n{verdict.announcement(sweep, entries)}")
    ties = verdict.statistical_ties(sweep, entries)
    if ties:
        terminal.say(ties)
    terminal.say()


def _train_winner(sweep: Sweep, winner: Entry, folder: Path, context: RunContext) -> None:
    """Train the winner on this machine, with its first seed that didn't diverge.

    An interrupted sweep may have begun or finished that run.
    """
    has_diverged = [result.diverged for result in winner.results]
    config = winner.trials[has_diverged.index(False)].experiment.config
    local_context = dataclasses.replace(context, cluster=None)
    if not (folder / folders.RECORD).exists():
        for leftover in (folders.LOCK, folders.SPLITS, folders.CONFIG):
            (folder / leftover).unlink(missing_ok=True)
        lifecycle.train(config, sweep.data[winner.variant], folder, local_context)
    elif not (folder / folders.METRICS).exists():
        lifecycle.resume(folder, config, local_context)


def _record_win(sweep: Sweep, winner: Entry, folder: Path) -> None:
    """Add the sweep to the record of the winner's run, for its report whenever that is drawn."""
    win = {"metric": sweep.objective.name, "winner": sweep.grid.describe(winner.variant)}
    files.write_json(folder / folders.RECORD, folders.read_record(folder) | {"sweep": win})
