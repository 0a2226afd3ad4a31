"""The runs to compare: whether each can be scored, its name and its settings."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mlpcls.config.yaml_text import as_typed
from mlpcls.errors import InputError
from mlpcls.model.custom.architecture import CustomArchitecture
from mlpcls.report.plots.figure_data import FigureData
from mlpcls.runs import failures, folders
from mlpcls.runs.rows_file import read_rows

Runs = dict[str, FigureData]  # those that can be scored, by name


@dataclass(frozen=True)
class Entry:
    """One of the runs that were named, whether or not it can be scored."""

    folder: Path
    status: str  # finished, diverged, failed, unfinished, missing or damaged
    reason: str = ""  # for any status but the first
    run: FigureData | None = None  # if it has a model and scores

    @property
    def findings(self) -> list[dict[str, Any]]:
        """What the run found wrong with its training, as in `metrics.json`."""
        if self.run is None:
            return []
        return self.run.summary.findings

    @property
    def finding_codes(self) -> str:
        """The codes of its findings, such as "overfit, leak"."""
        return ", ".join(finding["code"] for finding in self.findings)


Entries = dict[str, Entry]  # by name, in the order of the command line


def open_runs(paths: Sequence[Path], needs_rows: bool) -> Entries:
    """Open each run, or find out why it can't be. `needs_rows` says if `rows.csv` will be read."""
    entries = [_open_run(path, needs_rows) for path in paths]
    names = _distinct_names([entry.folder for entry in entries])
    return dict(zip(names, entries, strict=True))


def scorable_runs(entries: Entries) -> Runs:
    """Return the runs that have a model and scores."""
    return {name: entry.run for name, entry in entries.items() if entry.run is not None}


def settings_of(run: FigureData) -> dict[str, str]:
    """Return a run's settings as `--set` takes them, and a description of its own code."""
    settings = {}
    architecture = run.classifier.architecture
    if isinstance(architecture, CustomArchitecture):
        settings["parameters"] = f"{architecture.n_parameters:,}"
        settings["--model"] = architecture.describe()
        settings["layers"] = architecture.layers

    config = run.config.to_dict()
    for key, value in config.pop("dataset").items():
        settings[f"dataset.{key}"] = as_typed(value)
    left_out = {"name", *folders.replaced_keys(run.folder)}
    for key, value in config.items():
        if key not in left_out:
            settings[key] = as_typed(value)
    settings["own functions"] = folders.read_record(run.folder).get("own_functions", "")
    return settings


def unusual_settings(runs: Runs) -> dict[str, str]:
    """Return for each run, as text like "lr=0.05", the settings that differ from most runs'."""
    settings = {name: settings_of(run) for name, run in runs.items()}
    usual = {}
    for key in set().union(*settings.values()):
        usual[key] = statistics.mode(of_run.get(key, "") for of_run in settings.values())
    unusual = {}
    for name, of_run in settings.items():
        keys = [key for key, value in of_run.items() if value and value != usual[key]]
        unusual[name] = " ".join(f"{key}={of_run[key]}" for key in keys)
    return unusual


def _open_run(path: Path, needs_rows: bool) -> Entry:
    """Open one run, or return an entry that says why it has no scores."""
    try:
        folder = folders.find(path, warns=False)
    except InputError as error:
        is_sweep = (path / folders.SWEEP).exists()
        return Entry(path, "unfinished" if is_sweep else "missing", str(error))

    if not (folder / folders.METRICS).exists():
        failure = failures.read_failure(folder)
        if failure:
            return Entry(folder, "failed", failure)
        if (folder / folders.RECORD).exists():
            reason = f"Its training was stopped, or is still going. {folders.resume_hint(folder)}"
            return Entry(folder, "unfinished", reason)
        return Entry(folder, "missing", f"No run was saved in {folder}.")

    try:
        run = FigureData(folder)
        if needs_rows:
            read_rows(folder, splits=[])
    except (InputError, OSError) as error:
        return Entry(folder, "damaged", str(error))
    if run.summary.divergence:
        return Entry(folder, "diverged", run.summary.divergence, run)
    return Entry(folder, "finished", run=run)


def _distinct_names(paths: Sequence[Path]) -> list[str]:
    """Return a short name for each run.

    It is the folder's name or, if those repeat, what its path doesn't share with all others:
    "ann" for marking/ann/outputs/moons.
    """
    all_parts = [path.resolve().parts for path in paths]
    folder_names = [parts[-1] for parts in all_parts]
    if _are_distinct(folder_names):
        return folder_names

    shared_parts = set(all_parts[0]).intersection(*all_parts)
    unshared_names = []
    for parts in all_parts:
        unshared_names.append("/".join(part for part in parts if part not in shared_parts))
    if _are_distinct(unshared_names):
        return unshared_names
    return [f"{number}. {path}" for number, path in enumerate(paths, start=1)]


def _are_distinct(names: list[str]) -> bool:
    """Return whether no name is empty, and none repeats."""
    return all(names) and len(set(names)) == len(names)
