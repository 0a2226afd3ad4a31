"""A sweep from start to end: train the trials, saving each group for a resume, then rank and train the winner."""

import contextlib
import dataclasses
import itertools
import logging
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from mlpcls import files, storage
from mlpcls.errors import InputError, TrainingError
from mlpcls.messages import count
from mlpcls.metrics import History
from mlpcls.model.custom.loading import Builder
from mlpcls.prediction.model_file import load_classifier, save_classifier
from mlpcls.progress import progress
from mlpcls.report import terminal
from mlpcls.report.present import present
from mlpcls.runs import folders, lifecycle
from mlpcls.runs.lifecycle import RunContext
from mlpcls.spreadsheet import csv_text
from mlpcls.sweep import leaderboard
from mlpcls.sweep.grid import Grid
from mlpcls.sweep.trials import (
    N_BLOCKS,
    Sweep,
    Trial,
    TrialResult,
    make_groups,
    plan_sweep,
    train_groups,
)

FINISHED = "finished-trials"  # a folder, only while the sweep is unfinished

Results = dict[tuple[int, int], TrialResult]  # by variant and seed

log = logging.getLogger(__name__)


class Options(NamedTuple):
    plots: bool
    flags_to_resume: list[str]  # that `--resume` needs again, such as --model


def start(grid: Grid, out: Path | None, context: RunContext, options: Options) -> None:
    sweep = plan_sweep(grid, context)
    record = {
        "format_version": files.FORMAT_VERSION,
        "request": grid.request.model_dump(mode="json"),
        "data": sweep.fingerprint(),
        "own_module": getattr(context.builder, "named_as", None),
    }
    with folders.new_folder(f"{grid.variants[0].name}-sweep", out) as folder:
        files.write_json(folder / folders.SWEEP, record)
        _run(sweep, folder, {}, context, options)


def resume(
    grid: Grid, folder: Path, record: Mapping[str, Any], context: RunContext, options: Options
) -> None:
    if getattr(context.builder, "named_as", None) != (own := record["own_module"]):
        raise InputError(
            f"Resume as this sweep began, with {f'--model {own}' if own else 'no --model'}."
        )
    with folders.locked(folder):
        sweep = plan_sweep(grid, context)
        if sweep.fingerprint() != record["data"]:
            raise InputError(
                f"{folder}: the data has changed since this sweep began, so new trials wouldn't compare with the "
                "finished ones. Put the old table back, or start a new sweep."
            )
        results = _load_groups(folder / FINISHED, context.builder)
        log.info(f"Resuming after {count(len(results), 'trial')}.")
        _run(sweep, folder, results, context, options)


def _run(
    sweep: Sweep, folder: Path, results: Results, context: RunContext, options: Options
) -> None:
    with _resumable(folder, results, options):
        _train_trials(sweep, folder, results, context)
        entries = []
        for variant, group in itertools.groupby(sweep.trials, lambda trial: trial.variant):
            entries.append(
                leaderboard.Entry(
                    variant, list(group), [results[variant, s] for s in sweep.grid.seeds]
                )
            )
        if sweep.has_same_dev_rows:
            entries = leaderboard.rank(entries)
        leaderboard.show_table(sweep, entries)
        drawn = (
            leaderboard.start_drawing(sweep, entries, folder, context.background)
            if options.plots
            else []
        )
        any_converged = any(entry.converged for entry in entries)
        if not sweep.has_same_dev_rows:
            terminal.say(
                "\nThese variants were scored on different dev rows, so none is named the winner."
            )
        elif any_converged:
            leaderboard.show_winner(sweep, entries)
            _train_winner(sweep, entries[0], folder / "best", context)
            present(folder / "best", context, options.plots)
        for figure in drawn:
            figure.result()
        try:
            _write_csv(folder / "trials.csv", sweep.grid, results)
        except PermissionError:  # Windows doesn't let a file be replaced while Excel has it open
            _write_csv(folder / "trials-2.csv", sweep.grid, results)
            log.warning(
                "trials.csv is open in another program, so the complete list is in trials-2.csv."
            )
    (folder / folders.SWEEP).unlink()
    shutil.rmtree(folder / FINISHED, ignore_errors=True)
    if not any_converged:
        raise TrainingError(
            f"Every trial diverged. Try a lower lr. The sweep's files are in {folder}"
        )
    terminal.say(f"The sweep's files are in {folder}")


@contextlib.contextmanager
def _resumable(folder: Path, results: Results, options: Options) -> Iterator[None]:
    """Whatever stops the block, say how to resume. A sweep that fails before its first result leaves nothing behind."""
    try:
        yield
    except (KeyboardInterrupt, Exception) as error:
        if not results and isinstance(error, InputError | RuntimeError | MemoryError):
            (folder / folders.SWEEP).unlink()
            raise
        error.__notes__ = [
            " ".join([folders.resume_hint(folder), *options.flags_to_resume])
        ]  # in place of the winner's own
        raise


def _train_trials(sweep: Sweep, folder: Path, results: Results, context: RunContext) -> None:
    """Adds the missing trials to `results`."""
    groups = make_groups(
        [trial for trial in sweep.trials if (trial.variant, trial.seed) not in results]
    )
    log.info(f"{count(sum(map(len, groups)), 'trial')} in {count(len(groups), 'group')}.")
    with progress(len(sweep.trials), "trial") as advance:
        for index, finished in train_groups(sweep, groups, context.cluster):
            _save_group(folder / FINISHED, groups[index], finished)
            results.update(
                zip(((trial.variant, trial.seed) for trial in groups[index]), finished, strict=True)
            )
            with contextlib.suppress(PermissionError):  # it is written again at the end
                _write_csv(folder / "trials.csv", sweep.grid, results)
            advance(
                len(results),
                lambda: f"{sum(not result.metrics for result in results.values())} failed",
            )


def _train_winner(
    sweep: Sweep, winner: leaderboard.Entry, folder: Path, context: RunContext
) -> None:
    """Its first seed that didn't diverge, on this machine. An interrupted sweep may have begun or finished it."""
    trial = next(
        trial for trial, result in zip(winner.trials, winner.results, strict=True) if result.metrics
    )
    config = trial.experiment.config
    local = dataclasses.replace(context, cluster=None)
    if not (folder / folders.RECORD).exists():
        for leftover in (folders.LOCK, folders.SPLITS, folders.CONFIG):
            (folder / leftover).unlink(missing_ok=True)
        lifecycle.train(config, sweep.data[config.dataset], folder, local)
    elif not (folder / folders.METRICS).exists():
        lifecycle.resume(folder, config, local)


def _write_csv(path: Path, grid: Grid, results: Results) -> None:
    """Accuracy, loss and status are always in the same columns. The other metrics follow them."""
    names = dict.fromkeys(name for result in results.values() for name in result.metrics)
    others = [name for name in names if name not in ("accuracy", "loss")]
    titles = [f"dev {name}".lower().replace(" ", "_") for name in others]
    rows = []
    for (variant, seed), result in sorted(results.items()):
        accuracy, loss, *more = (
            str(result.metrics.get(name, "")) for name in ("accuracy", "loss", *others)
        )
        rows.append(
            [
                *grid.values[variant],
                str(seed),
                accuracy,
                loss,
                "done" if result.metrics else "failed",
                *more,
            ]
        )
    table = pl.DataFrame(
        rows, [*grid.axes, "seed", "dev_accuracy", "dev_loss", "status", *titles], orient="row"
    )
    files.write_csv(path, [csv_text(table.get_columns(), header=True)])


def _save_group(folder: Path, group: Sequence[Trial], results: Sequence[TrialResult]) -> None:
    folder.mkdir(exist_ok=True)
    arrays: dict[str, np.ndarray] = {}
    entries = []
    for i, (trial, result) in enumerate(zip(group, results, strict=True)):
        if result.classifier is not None:
            save_classifier(result.classifier, folder / f"model-{trial.variant}.safetensors")
        arrays |= {
            f"{i}.row_merits": result.pseudo_values,
            f"{i}.history": result.history.to_array(),
        }
        entry = {
            "variant": trial.variant,
            "seed": trial.seed,
            "has_model": result.classifier is not None,
        }
        entries.append(entry | {"figures": result.metrics, "merit": result.score})
    storage.save(
        folder / f"group-{group[0].variant}-{group[0].seed}.safetensors",
        "trials",
        arrays,
        {"trials": entries},
    )


def _load_groups(folder: Path, builder: Builder | None) -> Results:
    results = {}
    for path in folder.glob("group-*.safetensors"):
        with storage.loading(path, "trials") as (arrays, details):
            for i, entry in enumerate(details["trials"]):
                model_path = folder / f"model-{entry['variant']}.safetensors"
                classifier = load_classifier(model_path, builder) if entry["has_model"] else None
                history = History.from_array(arrays[f"{i}.history"])
                values = arrays[
                    f"{i}.row_merits"
                ]  # 0.2.0 kept one for each row, so their means over blocks serve
                values = np.resize(values, (max(1, len(values) // N_BLOCKS), N_BLOCKS)).mean(axis=0)
                result = TrialResult(entry["figures"], entry["merit"], values, history, classifier)
                results[entry["variant"], entry["seed"]] = result
    return results
