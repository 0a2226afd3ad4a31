"""Finished trials on disk: trials.csv for the user, and each group's results for a resume."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from mlpcls import files, storage
from mlpcls.metrics import History
from mlpcls.migrations.sweep_trials import one_value_per_block
from mlpcls.model.custom.loading import Builder
from mlpcls.prediction.model_file import load_classifier, save_classifier
from mlpcls.spreadsheet import csv_text
from mlpcls.sweep.grid import Grid
from mlpcls.sweep.objective import N_BLOCKS
from mlpcls.sweep.plan import Trial
from mlpcls.sweep.trials import Results, TrialResult, metric_names

FIXED_METRICS = ("accuracy", "loss")  # these and the status are always in the same columns


def write_csv(path: Path, grid: Grid, results: Results) -> None:
    """Write a line for each finished trial, in the order of the grid."""
    other_metrics = [name for name in metric_names(results.values()) if name not in FIXED_METRICS]
    header = [*grid.axes, "seed", *_titles(FIXED_METRICS), "status", *_titles(other_metrics)]
    rows = []
    for (variant, seed), result in sorted(results.items()):
        fixed_cells = _cells(result, FIXED_METRICS)
        status = "failed" if result.diverged else "done"
        other_cells = _cells(result, other_metrics)
        rows.append([*grid.values[variant], str(seed), *fixed_cells, status, *other_cells])
    table = pl.DataFrame(rows, header, orient="row")
    files.write_csv(path, [csv_text(table.get_columns(), header=True)])


def _titles(metrics: Sequence[str]) -> list[str]:
    """Return the metrics' column names, such as dev_roc_auc for "ROC AUC"."""
    return [f"dev {name}".lower().replace(" ", "_") for name in metrics]


def _cells(result: TrialResult, metrics: Sequence[str]) -> list[str]:
    return [str(result.metrics.get(name, "")) for name in metrics]


def save_group(folder: Path, group: Sequence[Trial], results: Sequence[TrialResult]) -> None:
    """Save a group's results in one file. Its models go first, so that the file implies them."""
    folder.mkdir(exist_ok=True)
    arrays = {}
    records = []
    for index, (trial, result) in enumerate(zip(group, results, strict=True)):
        if result.classifier is not None:
            save_classifier(result.classifier, _model_path(folder, trial.variant))
        arrays[f"{index}.row_merits"] = result.pseudo_values
        arrays[f"{index}.history"] = result.history.to_array()
        records.append(
            {
                "variant": trial.variant,
                "seed": trial.seed,
                "has_model": result.classifier is not None,
                "figures": result.metrics,
                "merit": result.score,
            }
        )
    path = folder / f"group-{group[0].variant}-{group[0].seed}.safetensors"
    storage.save(path, "trials", arrays, {"trials": records})


def load_groups(folder: Path, builder: Builder | None) -> Results:
    """Return the results of all the groups that were saved in this folder."""
    results = {}
    for path in folder.glob("group-*.safetensors"):
        with storage.loading(path, "trials") as (arrays, details):
            for index, record in enumerate(details["trials"]):
                classifier = None
                if record["has_model"]:
                    classifier = load_classifier(_model_path(folder, record["variant"]), builder)
                results[record["variant"], record["seed"]] = TrialResult(
                    metrics=record["figures"],
                    score=record["merit"],
                    pseudo_values=one_value_per_block(arrays[f"{index}.row_merits"], N_BLOCKS),
                    history=History.from_array(arrays[f"{index}.history"]),
                    classifier=classifier,
                )
    return results


def _model_path(folder: Path, variant: int) -> Path:
    return folder / f"model-{variant}.safetensors"
