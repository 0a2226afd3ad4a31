"""`mlpcls compare`: runs side by side."""

from collections.abc import Sequence
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

from mlpcls.background import second_process
from mlpcls.commands import terminal
from mlpcls.config.loading import as_typed
from mlpcls.config.schema import Config
from mlpcls.errors import InputError
from mlpcls.report import drawing, tables
from mlpcls.report.scene import Panel
from mlpcls.report.staging import Stage
from mlpcls.runs import folders

PANELS_IN_A_ROW = 4


def compare(runs: Sequence[Path], out: Path | None) -> None:
    found = [folders.find(each) for each in runs] if runs else folders.finished_runs()[3::-1]
    if len(found) < 2:
        raise InputError(f"compare needs two runs or more, and {'got' if runs else 'found'} {len(found)}.")
    folders.require_unused(out)
    with second_process() as background:
        background.submit(drawing.warm_up)
        stages = dict(zip(_names(found), map(Stage, found), strict=True))
        _show_settings(stages)
        _show_scores(stages)
        records = [folders.read_record(folder) for folder in found]
        if unlike := [split for split in ("dev", "test") if len({record[split] for record in records}) > 1]:
            splits = " and ".join(unlike)
            terminal.say(f"\nThese runs were scored on different rows ({splits}), so those scores don't compare.")
        with folders.new_folder("compare", out) as folder:
            _draw(stages, folder, background)
    terminal.say(f"\nFigures are in {folder}")


def _names(runs: list[Path]) -> list[str]:
    short = [folder.resolve().name for folder in runs]
    return short if len(set(short)) == len(short) else [f"{i + 1}. {folder}" for i, folder in enumerate(runs)]


def _show_settings(stages: dict[str, Stage]) -> None:
    settings = [_flat_settings(stage.config) for stage in stages.values()]
    keys = dict.fromkeys(key for each in settings for key in each if key != "name")
    rows = [[key, *(each.get(key, "") for each in settings)] for key in keys]
    if differing := [row for row in rows if len(set(row[1:])) > 1]:
        terminal.show_table(["setting", *stages], differing)
    else:
        terminal.say("The settings are all the same.")
    terminal.say()


def _show_scores(stages: dict[str, Stage]) -> None:
    scores = [_scores(stage.summary) for stage in stages.values()]
    rows = ([key, *(each.get(key, "") for each in scores)] for key in max(scores, key=len))
    terminal.show_table(["score", *stages], rows)


def _draw(stages: dict[str, Stage], folder: Path, background: Executor) -> None:
    histories = {name: stage.view["history"] for name, stage in stages.items()}
    curves = background.submit(drawing.write_curves, histories, folder / "curves.png")
    panels = [_panel(name, stage) for name, stage in stages.items() if stage.plane.is_whole]
    rows = [panels[start : start + PANELS_IN_A_ROW] for start in range(0, len(panels), PANELS_IN_A_ROW)]
    if rows:
        background.submit(drawing.write_boundaries, rows, folder / "boundaries.png").result()
    curves.result()


def _panel(name: str, stage: Stage) -> Panel:
    title = f"{name}\ndev accuracy {stage.summary['dev']['accuracy']:.3f}"
    return Panel(title, stage.map(), stage.plane.regions(stage.classifier))


def _flat_settings(config: Config) -> dict[str, str]:
    settings = config.to_dict()
    dataset = {f"dataset.{key}": value for key, value in settings.pop("dataset").items()}
    return {key: as_typed(value) for key, value in (dataset | settings).items()}


def _scores(summary: dict[str, Any]) -> dict[str, str]:
    scores: dict[str, str] = {}
    for split in ("train", "dev", "test"):
        if summary[split]:
            scores |= {f"{split} {key}": f"{summary[split][key]:.4f}" for key in ("accuracy", "loss")}
    if summary["test"]:
        scores["test 95% interval"] = tables.interval(summary["test"])
    return scores | {
        "best epoch": f"{summary['best_epoch']:,}",
        "seconds": f"{summary['train_seconds']:.1f}",
        "findings": ", ".join(finding["code"] for finding in summary["findings"]) or "none",
    }
