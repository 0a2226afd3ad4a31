"""The runs to compare: their names and their settings."""

from collections.abc import Sequence
from pathlib import Path

from mlpcls.config.yaml_text import as_typed
from mlpcls.model.custom.architecture import CustomArchitecture
from mlpcls.report.plots.figure_data import FigureData
from mlpcls.runs import folders

Runs = dict[str, FigureData]  # by name


def distinct_names(paths: Sequence[Path]) -> list[str]:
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
    for key, value in config.items():
        if key != "name":
            settings[key] = as_typed(value)
    settings["own functions"] = folders.read_record(run.folder).get("own_functions", "")
    return settings


def _are_distinct(names: list[str]) -> bool:
    """Return whether no name is empty, and none repeats."""
    return all(names) and len(set(names)) == len(names)
