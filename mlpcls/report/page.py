"""A run's `report.html`. This file gathers what the page says, and `templates/` lays it out."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from mlpcls.config.yaml_text import to_yaml
from mlpcls.data.encoding import Encoder
from mlpcls.messages import brief, shell_word
from mlpcls.report import sentences, settings, tables
from mlpcls.report.headline import headline
from mlpcls.report.model_comparison import (
    against_baselines,
    describe_p_values,
    lab_against_baselines,
)
from mlpcls.report.plots.figure_data import FigureData
from mlpcls.report.templating import PageFigure, render_page
from mlpcls.runs import folders


class Thresholds(NamedTuple):
    """What the section on choosing a threshold shows."""

    positive_class: str
    table: tables.TextTable
    command: str  # predicts with one of the thresholds


def run_page(
    run: FigureData, figures: Mapping[str, PageFigure], placeholders: Mapping[str, str]
) -> str:
    """Return the report's HTML.

    `placeholders` maps each name that no font could draw to what the figures show instead.
    """
    variables = _shared_variables(run, figures, placeholders)
    if run.shows_the_network:
        return render_page("lab.html", **variables, **_lab_variables(run))
    return render_page("table.html", **variables, **_table_variables(run))


def _shared_variables(
    run: FigureData, figures: Mapping[str, PageFigure], placeholders: Mapping[str, str]
) -> dict[str, Any]:
    """Return the variables that both kinds of report use."""
    summary = run.summary
    score_table = tables.score_table(summary, run.shows_the_network)
    optimistic_splits = [split for split in summary.scores if not summary.is_held_out(split)]
    placeholder_rows = [[placeholder, name] for name, placeholder in placeholders.items()]
    variables = {
        "title": run.config.name,
        "figures": figures,
        "findings": summary.findings,
        "score_table": tables.transposed(score_table),  # a column for each split fits a phone
        "split_notes": " ".join(map(sentences.split_note, optimistic_splits)),
        "training_sentence": sentences.training(summary),
        "recipe_table": tables.recipe_table(summary),
        "effect_names": [name for name in figures if name.startswith("effects_")],
        "placeholder_table": (["in the figures", "name"], placeholder_rows),
        "sweep": folders.read_record(run.folder).get("sweep"),  # that this run has won
        "has_sweep_report": (run.folder.resolve().parent / folders.REPORT).exists(),
    }
    if variables["effect_names"]:  # otherwise the explanation need not be worked out
        variables["explained_split"] = run.explanation.split
    return variables


def _lab_variables(run: FigureData) -> dict[str, Any]:
    """Return the further variables of `lab.html`."""
    return {
        "result": sentences.result(run.summary),
        "has_dev_rows": bool(run.summary.dev),
        "network_settings": settings.describe_network(run),
        "training_settings": settings.describe_training(run),
        "baseline_sentences": lab_against_baselines(run.summary, run.config, run.plot_inputs),
        "config_yaml": settings.lab_yaml(run),
    }


def _table_variables(run: FigureData) -> dict[str, Any]:
    """Return the further variables of `table.html`."""
    summary = run.summary
    split = summary.main_split
    score = summary.scores[split]
    has_own_module = run.classifier.needs_users_code
    return {
        "headline": headline(run),
        "split": split,
        "has_diverged": run.has_diverged,
        "has_exact_boundary": run.grid.is_exact,
        "predict_command": _predict_command(run, "--reasons", "3", "--out", "predictions.csv"),
        "thresholds": _thresholds(run),
        "baseline_table": tables.baseline_table(summary),
        "baseline_sentences": against_baselines(summary, has_own_module),
        "p_values": describe_p_values(summary),
        "kept_networks": settings.describe_kept_networks(run),
        "base_settings": f"{settings.describe_training(run)}, {settings.describe_engine(run)}",
        "class_table": tables.class_table(score),
        "rare_sentence": sentences.rare_classes(score, f"{split} rows", summary.is_held_out(split)),
        "class_weight_note": sentences.CLASS_WEIGHT_NOTE if run.config.class_weight else "",
        "column_table": _column_table(run.encoder),
        "config_yaml": to_yaml(run.config, folders.replaced_keys(run.folder)),
    }


def _thresholds(run: FigureData) -> Thresholds | None:
    """Return the thresholds to choose from, if the run has two classes and dev rows."""
    thresholds = run.summary.cutoffs
    if not thresholds or not run.summary.dev or run.has_diverged:
        return None
    header, rows = tables.threshold_table(thresholds, run.summary.dev)
    without_costs = (header[:-1], [row[:-1] for row in rows])
    middle = thresholds[len(thresholds) // 2]["cutoff"]
    command = _predict_command(run, "--threshold", f"{middle:.3g}", "--out", "flagged.csv")
    return Thresholds(thresholds[0]["class"], without_costs, command)


def _predict_command(run: FigureData, *options: str) -> str:
    """Return a command to paste that predicts the rows of `new.csv` with this run."""
    words = ["mlpcls", "predict", str(run.folder), "--data", "new.csv", *options]
    own_module = folders.read_record(run.folder).get("own_module")
    if own_module:
        words += ["--model", own_module]
    return " ".join(map(shell_word, words))


def _column_table(encoder: Encoder) -> tables.TextTable:
    """Return how each column of the training file was read, in the file's order."""
    read_as: dict[str, str] = {name: fmt.kind for name, fmt in encoder.formats.items()}
    read_as[encoder.target] = "the target"
    for name, reason in encoder.dropped.items():
        read_as[name] = f"dropped: {reason}"
    for category in encoder.categories:
        read_as[category.name] = f"category: {brief(category.level_names)}"
    rows = [[name, read_as[name]] for name in encoder.layout if name in read_as]
    return ["column", "read as"], rows
