"""`mlpcls compare`: runs side by side."""

import itertools
from collections.abc import Sequence
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

from mlpcls.background import second_process
from mlpcls.config.loading import as_typed
from mlpcls.config.schema import Config
from mlpcls.errors import InputError, brief
from mlpcls.report import render, tables, terminal
from mlpcls.report.plots.figure_data import FigureData
from mlpcls.report.plots.grid import Panel
from mlpcls.runs import folders
from mlpcls.runs.records import Summary

PANELS_IN_A_ROW = 4
SCORE_ROWS = (
    *itertools.product(("dev", "test"), ("recall", "precision", "average precision", "cost per row")),
    *itertools.product(("train", "dev", "test"), ("accuracy", "majority accuracy", "loss")),
)


def compare(runs: Sequence[Path], out: Path | None) -> None:
    found = [folders.find(each) for each in runs] if runs else folders.finished_runs()[3::-1]
    if len(found) < 2:
        raise InputError(f"compare needs two runs or more, and {'got' if runs else 'found'} {len(found)}.")
    folders.require_unused(out)
    with second_process() as background:
        background.submit(render.warm_up)
        compared = dict(zip(_names(found), map(FigureData, found), strict=True))
        records = dict(zip(compared, map(folders.read_record, found), strict=True))
        _show_settings(compared, records)
        _show_scores(compared)
        _show_caveats(compared, records)
        with folders.new_folder("compare", out) as folder:
            _draw(compared, folder, background)
    terminal.say(f"\nFigures are in {folder}")


def _names(runs: list[Path]) -> list[str]:
    short = [folder.resolve().name for folder in runs]
    return short if len(set(short)) == len(short) else [f"{i + 1}. {folder}" for i, folder in enumerate(runs)]


def _show_settings(compared: dict[str, FigureData], records: dict[str, dict[str, Any]]) -> None:
    settings = [
        {"--model": records[name].get("own_module", ""), **_flat_settings(run.config)} for name, run in compared.items()
    ]
    keys = dict.fromkeys(key for each in settings for key in each if key != "name")
    rows = [[key, *(each.get(key, "") for each in settings)] for key in keys]
    if differing := [row for row in rows if len(set(row[1:])) > 1]:
        terminal.show_table(["setting", *compared], differing)
    else:
        terminal.say("The settings are all the same.")
    terminal.say()


def _show_scores(compared: dict[str, FigureData]) -> None:
    scores = [_scores(run.summary) for run in compared.values()]
    rows = [[key, *(each[key] for each in scores)] for key in scores[0]]
    terminal.show_table(["score", *compared], (row for row in rows if any(row[1:])))


def _show_caveats(compared: dict[str, FigureData], records: dict[str, dict[str, Any]]) -> None:
    unlike = [
        split
        for split in ("dev", "test")
        if len({records[name][split] for name, run in compared.items() if split in run.summary.scores}) > 1
    ]
    if len({tuple(run.summary.classes) for run in compared.values()}) > 1:
        terminal.say("\nThese runs predict different classes, so their scores don't compare.")
    elif unlike:
        terminal.say(
            f"\nThese runs were scored on different rows ({' and '.join(unlike)}), so those scores don't compare."
        )
    with_dev = {name: run.summary for name, run in compared.items() if run.summary.dev}
    optimistic = [name for name, summary in with_dev.items() if not summary.is_held_out("dev")]
    if optimistic and len(optimistic) < len(with_dev):
        terminal.say(f"\nDev rows picked the checkpoint of {brief(optimistic)}, so its dev score is optimistic.")
    if len({str(run.summary.train.get("costs")) for run in compared.values()}) > 1:
        terminal.say("\nThese runs have different costs, so their costs per row don't compare.")


def _draw(compared: dict[str, FigureData], folder: Path, background: Executor) -> None:
    histories = {name: run.view.history for name, run in compared.items()}
    curves = background.submit(render.write_curves, histories, folder / "curves.png")
    panels = [_panel(name, run) for name, run in compared.items() if run.grid.is_2d]
    rows = [panels[start : start + PANELS_IN_A_ROW] for start in range(0, len(panels), PANELS_IN_A_ROW)]
    if rows:
        background.submit(render.write_boundaries, rows, folder / "boundaries.png").result()
    curves.result()


def _panel(name: str, run: FigureData) -> Panel:
    split = "dev" if run.summary.dev else "train"
    score = run.summary.scores[split]
    title = f"{name}\n{split} accuracy {score['accuracy']:.3f}"
    return run.grid.panel(run.classes, run.view.splits, run.regions(), title)


def _flat_settings(config: Config) -> dict[str, str]:
    settings = config.to_dict()
    dataset = {f"dataset.{key}": value for key, value in settings.pop("dataset").items()}
    return {key: as_typed(value) for key, value in (dataset | settings).items()}


def _scores(summary: Summary) -> dict[str, str]:
    """Every run gives the same keys, with "" for a figure that it doesn't have."""
    scores = summary.scores
    figures = {split: tables.leading_figures(score) | {"loss": score["loss"]} for split, score in scores.items()}
    cells = {}
    for split, name in SCORE_ROWS:
        value = figures.get(split, {}).get(name)
        cells[f"{split} {name}"] = "" if value is None else f"{value:.4f}"
    return cells | {
        "test 95% interval": tables.interval(scores["test"]) if "test" in scores else "",
        "best epoch": f"{summary.best_epoch:,}",
        "seconds": f"{summary.train_seconds:.1f}",
        "findings": ", ".join(finding["code"] for finding in summary.findings) or "none",
    }
