"""`mlpcls compare`: runs side by side, on their own rows or on a new table."""

import itertools
import json
import logging
import shutil
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from mlpcls import metrics
from mlpcls.commands.load_model import ModelRequest, load_model
from mlpcls.config.yaml_text import as_typed
from mlpcls.errors import InputError
from mlpcls.messages import brief, count, shorten
from mlpcls.model.custom.architecture import CustomArchitecture
from mlpcls.prediction.inference import predict_labelled
from mlpcls.report import render, tables, terminal
from mlpcls.report.plots.figure_data import FigureData
from mlpcls.runs import folders, stored_splits
from mlpcls.runs.records import read_rows

MAX_SIDE_BY_SIDE = 4
SCORE_ROWS = (
    *itertools.product(
        ("dev", "test", "data"), ("recall", "precision", "average precision", "cost per row")
    ),
    *itertools.product(("train", "dev", "test", "data"), ("accuracy", "majority accuracy", "loss")),
    *itertools.product(("test", "data"), ("95% interval",)),
)

# All are keyed by the runs' names.
Runs = dict[str, FigureData]
Scores = dict[str, dict[str, metrics.Score]]
Cells = dict[str, dict[str, str]]

log = logging.getLogger(__name__)


def compare(
    paths: Sequence[Path], out: Path | None, table: Path | None, as_json: bool, module: str | None
) -> None:
    found = [folders.find(each, warns=table is None) for each in paths] or folders.finished_runs()[
        3::-1
    ]
    if len(found) < 2:
        raise InputError(
            f"compare needs two runs or more, and {'got' if paths else 'found'} {len(found)}."
        )
    folders.require_unused(out)
    runs = dict(zip(_names(found), map(FigureData, found), strict=True))
    settings = {name: _settings(run) for name, run in runs.items()}
    has_same_costs = len({str(run.summary.train["costs"]) for run in runs.values()}) == 1
    if table is None:
        scores = {name: _score_rows(run) for name, run in runs.items()}
        notes = list(_caveats(runs, scores))
    else:
        scores, notes = _score_table(runs, table, module, has_same_costs)
    if not has_same_costs:
        notes.append(
            "These runs have different costs, so they flag at different thresholds. Compare their losses."
        )
    if as_json:
        listed = [
            {
                "name": name,
                "folder": str(run.folder),
                "settings": settings[name],
                "findings": run.summary.findings,
            }
            | scores[name]
            for name, run in runs.items()
        ]
        print(json.dumps({"runs": listed, "notes": notes}, ensure_ascii=False))
    else:
        cells = {name: _score_cells(run, scores[name]) for name, run in runs.items()}
        (_show_columns if len(runs) <= MAX_SIDE_BY_SIDE else _show_rows)(settings, cells)
        for note in notes:
            terminal.say(f"\n{note}")
    if out or not (as_json or table):
        with folders.new_folder("compare", out) as folder:
            _draw(runs, folder)
        (log.info if as_json else terminal.say)(f"\nFigures are in {folder}")


def _names(paths: list[Path]) -> list[str]:
    """The folders' names, or else the parts that not all paths have, as "ann" of marking/ann/outputs/moons."""
    parts = [path.resolve().parts for path in paths]
    shared = set(parts[0]).intersection(*parts)
    for names in (
        [own[-1] for own in parts],
        ["/".join(p for p in own if p not in shared) for own in parts],
    ):
        if len(set(filter(None, names))) == len(names):
            return names
    return [f"{i + 1}. {path}" for i, path in enumerate(paths)]


def _settings(run: FigureData) -> dict[str, str]:
    config = run.config.to_dict()
    settings = {f"dataset.{key}": value for key, value in config.pop("dataset").items()} | config
    typed = {key: as_typed(value) for key, value in settings.items() if key != "name"}
    if isinstance(shape := run.classifier.architecture, CustomArchitecture):
        typed = {
            "parameters": f"{shape.n_parameters:,}",
            "--model": shape.describe(),
            "layers": shape.layers,
        } | typed
    return typed | {"own functions": folders.read_record(run.folder).get("own_functions", "")}


def _score_rows(run: FigureData) -> dict[str, metrics.Score]:
    """Of each split that has lines in `rows.csv`. Train has none if all its rows are in folds."""
    splits = {split: read_rows(run.folder, [split])[1] for split in ("train", "dev", "test")}
    costs, sizes = run.classifier.costs, run.classifier.class_sizes
    return {split: rows.score(costs, sizes) for split, rows in splits.items() if len(rows.labels)}


def _score_table(
    runs: Runs, table: Path, module: str | None, has_same_costs: bool
) -> tuple[Scores, list[str]]:
    """On the rows that no run trained on. With a sentence on each run against the first."""
    predicted, trained = {}, []
    for name, run in runs.items():
        request = ModelRequest(run.folder, module if run.classifier.needs_users_code else None)
        classifier = load_model(request)
        predicted[name] = predict_labelled(classifier, table, request.reading_for(table))
        trained.append(stored_splits.trained_rows(run.folder, classifier, predicted[name]))
        if not trained[-1].any() and stored_splits.reads_training_file(run.folder, table):
            log.warning(
                f"{name} was trained on {table}, but its rows can't be told apart, so its score is optimistic."
            )
    if len({run.encoder.target for run in runs.values()}) > 1 or len(set(map(len, trained))) > 1:
        raise InputError(
            f"These runs read different labels from {table}, so they can't be scored on the same rows."
        )
    if not (is_new := ~np.any(trained, axis=0)).any():
        raise InputError(
            f"{table}: every row trained one of these runs. Give a table with new rows."
        )

    first = next(iter(runs))
    # If one run has weights or groups, all are scored with them, or else their scores wouldn't compare.
    weights = next((each.weights for each in predicted.values() if each.weights is not None), None)
    groups = next((each.groups for each in predicted.values() if each.groups is not None), None)
    scores, errors, notes = {}, {}, []
    for name, run in runs.items():
        rows, costs = (
            replace(predicted[name], weights=weights, groups=groups)[is_new],
            run.classifier.costs,
        )
        errors[name] = metrics.row_costs(rows.log_probabilities, rows.labels, costs)
        errors[name] = errors[name] if has_same_costs else np.sign(errors[name])
        p_value = metrics.paired_p_value(errors[name] - errors[first], rows.weights, rows.groups)
        scores[name] = {
            "data": rows.score(costs, run.classifier.class_sizes) | {"p_value": p_value}
        }
        if name != first:
            rivals = {own: scores[own]["data"] for own in (first, name)}
            notes.append(tables.comparison(rivals, count(int(is_new.sum()), "row")))
    return scores, [
        *notes,
        f"Left out {count(int((~is_new).sum()), 'row')} of {table} that a run was trained on.",
    ]


def _caveats(runs: Runs, scores: Scores) -> Iterator[str]:
    records = {name: folders.read_record(run.folder) for name, run in runs.items()}
    unlike = [
        split
        for split in ("dev", "test")
        if len({records[name][split] for name in runs if split in scores[name]}) > 1
    ]
    if len({tuple(run.classes) for run in runs.values()}) > 1:
        yield "These runs predict different classes, so their scores don't compare."
    elif unlike:
        yield f"These runs were scored on different rows ({' and '.join(unlike)}), so those scores don't compare."
    with_dev = [name for name in runs if "dev" in scores[name]]
    optimistic = [name for name in with_dev if not runs[name].summary.dev_is_held_out]
    if 0 < len(optimistic) < len(with_dev):
        yield f"Dev rows picked the checkpoint of {brief(optimistic)}, so its dev score is optimistic."


def _score_cells(run: FigureData, scores: dict[str, metrics.Score]) -> dict[str, str]:
    cells: dict[tuple[str, str], str] = {}
    for split, score in scores.items():
        figures = tables.leading_figures(score) | {"loss": score["loss"]}
        cells |= {
            (split, name): f"{value:.4f}" for name, value in figures.items() if value is not None
        }
        cells[split, "95% interval"] = tables.interval(score["accuracy_interval"])
    return {" ".join(key).removeprefix("data "): cells.get(key, "") for key in SCORE_ROWS} | {
        "best epoch": f"{run.summary.best_epoch:,}",
        "seconds": f"{run.summary.train_seconds:.1f}",
        "findings": ", ".join(finding["code"] for finding in run.summary.findings) or "none",
    }


def _show_columns(settings: Cells, scores: Cells) -> None:
    if differing := [
        row for row in _by_key(settings) if len({cell or "null" for cell in row[1:]}) > 1
    ]:
        terminal.show_table(["setting", *settings], differing)
    else:
        terminal.say("The settings are all the same.")
    terminal.say()
    terminal.show_table(["score", *scores], (row for row in _by_key(scores) if any(row[1:])))


def _show_rows(settings: Cells, scores: Cells) -> None:
    """A line for each run, with as many of its unusual settings as the terminal has room for."""
    usual = {key: statistics.mode(values) for key, *values in _by_key(settings)}
    keys = ["dev accuracy", "test accuracy", "accuracy", "95% interval", "findings"]
    rows = [
        [shorten(name, 18), *(shorten(own[key], 16) for key in keys)]
        for name, own in scores.items()
    ]
    header, rows = tables.without_empty_columns((["run", "dev", "test", *keys[2:]], rows))
    room = shutil.get_terminal_size().columns - sum(
        max(map(len, each)) + 2 for each in zip(header, *rows, strict=True)
    )
    for row, own in zip(rows, settings.values(), strict=True):
        unusual = " ".join(
            f"{key}={value}" for key, value in own.items() if value and value != usual[key]
        )
        row.append(shorten(unusual, max(room - 1, 12)))
    terminal.say("Accuracies, and the settings that differ from most runs'. --json has the rest.\n")
    terminal.show_table([*header, "settings"], rows, ends_in_text=True)


def _by_key(cells: Cells) -> list[list[str]]:
    """A row for each key, with a cell for each run."""
    keys = dict.fromkeys(key for own in cells.values() for key in own)
    return [[key, *(own.get(key, "") for own in cells.values())] for key in keys]


def _draw(runs: Runs, folder: Path) -> None:
    render.write_comparison(
        folder, "curves", {name: run.plot_inputs.history for name, run in runs.items()}
    )
    panels = [
        run.grid.panel(run.classes, run.plot_inputs.splits, run.regions(), name)
        for name, run in runs.items()
        if run.grid.is_2d
    ]
    if panels:
        rows = [
            panels[start : start + MAX_SIDE_BY_SIDE]
            for start in range(0, len(panels), MAX_SIDE_BY_SIDE)
        ]
        render.write_comparison(folder, "boundaries", rows)
