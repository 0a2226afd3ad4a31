"""`mlpcls compare`: runs side by side."""

from concurrent.futures import Executor
from pathlib import Path
from typing import Any

from mlpcls.background import call_by_name
from mlpcls.commands import terminal
from mlpcls.config.schema import Config
from mlpcls.report import tables
from mlpcls.report.scene import Panel
from mlpcls.report.staging import Stage
from mlpcls.runs import folder as run


def compare_runs(folders: list[Path], out: Path | None, helper: Executor) -> None:
    short = [folder.resolve().name for folder in folders]
    names = short if len(set(short)) == len(short) else [f"{i + 1}. {folder}" for i, folder in enumerate(folders)]
    stages = [Stage(folder) for folder in folders]

    settings = [_flat_settings(stage.config) for stage in stages]
    keys = dict.fromkeys(key for each in settings for key in each if key != "name")
    rows = [[key, *(each.get(key, "") for each in settings)] for key in keys]
    if differing := [row for row in rows if len(set(row[1:])) > 1]:
        terminal.show_table(["setting", *names], differing)
    else:
        terminal.say("The settings are all the same.")
    terminal.say()
    scores = [_scores(stage.summary) for stage in stages]
    terminal.show_table(
        ["score", *names], ([key, *(each.get(key, "") for each in scores)] for key in max(scores, key=len))
    )
    records = [run.read_record(folder) for folder in folders]
    if unlike := [split for split in ("dev", "test") if len({record[split] for record in records}) > 1]:
        terminal.say(
            f"\nThese runs were scored on different rows ({' and '.join(unlike)}), so those scores don't compare."
        )

    with run.new_folder("compare", out) as folder:
        histories = {name: stage.view["history"] for name, stage in zip(names, stages, strict=True)}
        helper.submit(call_by_name, "mlpcls.report.comparison:write_curves", histories, folder / "curves.png").result()
        panels = [
            Panel(
                f"{name}\ndev accuracy {stage.summary['dev']['accuracy']:.3f}",
                stage.map(),
                stage.plane.regions(stage.classifier),
            )
            for name, stage in zip(names, stages, strict=True)
            if stage.plane.is_whole
        ]
        if lines := [panels[start : start + 4] for start in range(0, len(panels), 4)]:
            helper.submit(
                call_by_name, "mlpcls.report.comparison:write_boundaries", lines, folder / "boundaries.png"
            ).result()
    terminal.say(f"\nFigures are in {folder}")


def _flat_settings(config: Config) -> dict[str, str]:
    settings = config.to_dict()
    dataset = {f"dataset.{key}": value for key, value in settings.pop("dataset").items()}
    return {key: tables.setting(value) for key, value in (dataset | settings).items()}


def _scores(summary: dict[str, Any]) -> dict[str, str]:
    scores: dict[str, str] = {}
    for split in ("train", "dev", "test"):
        if summary[split]:
            scores |= {f"{split} {key}": f"{summary[split][key]:.4f}" for key in ("accuracy", "loss")}
    return scores | {
        **({"test 95% interval": tables.interval(summary["test"])} if summary["test"] else {}),
        "best epoch": f"{summary['best_epoch']:,}",
        "seconds": f"{summary['train_seconds']:.1f}",
        "findings": ", ".join(finding["code"] for finding in summary["findings"]) or "none",
    }
