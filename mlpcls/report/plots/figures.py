"""A run's figures by name: which ones it has, and the files that they and the report are written to."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from mlpcls import files
from mlpcls.errors import InputError
from mlpcls.explain.explanation import Explanation
from mlpcls.messages import suggest
from mlpcls.model.custom.loading import Builder, missing_module
from mlpcls.report import page, tables
from mlpcls.report.plots import boundary, classification, curves, first_layer, inspection
from mlpcls.report.plots.figure_data import FigureData
from mlpcls.report.plots.style import DisplayNames, StyledFigure, styled
from mlpcls.runs import folders

FIGURES: dict[str, Callable[[FigureData, DisplayNames], StyledFigure]] = {
    "boundary": boundary.boundary,
    "loss": lambda run, _: curves.learning_curve(run, "loss"),
    "accuracy": lambda run, _: curves.learning_curve(run, "accuracy"),
    "confusion": classification.confusion,
    "data": boundary.data,
    "units": first_layer.units,
    "weights": first_layer.weights,
    "mistakes": first_layer.mistakes,
    "gradients": curves.gradients,
    "last_epoch": boundary.last_epoch,
    "importance": lambda run, names: inspection.importance(run.explanation, names),
    "effects": lambda run, names: inspection.partial_dependence(run.explanation, names),
    "two_columns": inspection.two_columns,
    "precision_recall": classification.precision_recall,
    "roc": classification.roc,
    "calibration": classification.calibration,
}
# What is drawn without being asked for.
ALWAYS = ("boundary", "loss", "accuracy", "confusion")
OF_A_LAB = (*ALWAYS, "data", "units", "weights", "mistakes", "gradients")
OF_A_TABLE = (*ALWAYS, "importance", "effects", "precision_recall", "roc", "calibration")


def available(run: FigureData) -> list[str]:
    n_plottable = len(run.encoder.numbers) + len(run.encoder.categories)
    has_two_classes = len(np.unique(run.scored.labels)) > 1
    conditions = {
        "data": n_plottable > 0 or len(run.encoder.vector_indices) > 2,
        "units": run.grid.is_2d and bool(first_layer.hidden_units(run, run.plot_inputs.inputs[:2])),
        "weights": run.pixels is not None
        and "linears.0.weight" in run.classifier.ensembles[0].members[0]
        and run.has_code,
        "mistakes": run.pixels is not None and (run.scored.predictions != run.scored.labels).any(),
        "importance": run.can_explain,
        "effects": run.can_explain
        and (n_plottable > 0 or (run.has_code and bool(run.explanation.partial_dependence))),
        "two_columns": run.can_explain and not run.grid.is_exact and n_plottable > 1,
        "precision_recall": has_two_classes,
        "roc": has_two_classes,
    }
    return [name for name in FIGURES if conditions.get(name, True)]


def draw(run: FigureData, name: str) -> StyledFigure:
    if name not in (known := available(run)):
        raise InputError(
            f"This run has no figure {name!r}.{suggest(name, known)} It has: {', '.join(known)}."
        )
    with styled(run.texts(), run.classes) as names:
        return FIGURES[name](run, names)


def write_run(
    folder: Path,
    builder: Builder | None,
    *,
    file_format: str = "png",
    animate: bool = False,
    last: bool = False,
    everything: bool = False,
) -> list[Path]:
    """The report, and a file for each figure."""
    run = FigureData(folder, builder)
    if not run.has_code:
        raise missing_module(folders.read_record(folder)["own_module"])
    usual = OF_A_LAB if run.shows_the_network else OF_A_TABLE
    wanted = [
        name
        for name in available(run)
        if everything or name in usual or (last and name == "last_epoch")
    ]
    images = {}
    contents = {}
    with styled(run.texts(), run.classes) as names:
        for name in wanted:
            figure = FIGURES[name](run, names)
            png = figure.to_bytes()
            images[name] = page.figure_html(name, png, figure.get_figwidth(), figure.caption)
            contents[f"{name}.{file_format}"] = (
                png if file_format == "png" else figure.to_bytes(file_format)
            )
        if (
            "effects" in wanted
        ):  # the page has a figure for each column, which a narrow screen can stack
            for i, column in enumerate(run.explanation.partial_dependence):
                figure = inspection.partial_dependence(run.explanation, names, only=column)
                caption = tables.direction(run.explanation, column, "The probability of “{}”") + "."
                name = f"effects_{i + 1}"
                images[name] = page.figure_html(
                    name, figure.to_bytes(), figure.get_figwidth(), caption
                )
        contents["report.html"] = page.page(run, images, names.placeholders).encode()
        if animate:
            contents["boundary.gif"] = boundary.animation(run, names)
    for name, content in contents.items():
        files.write_bytes(folder / name, content)
    return [folder / name for name in contents]


def write_explanation(explanation: Explanation, folder: Path) -> list[Path]:
    values = [
        name for dependence in explanation.partial_dependence.values() for name in dependence.names
    ]
    with styled([*explanation.importances, *values], explanation.classes) as names:
        drawn = {folder / "importance.png": inspection.importance(explanation, names)}
        if explanation.partial_dependence:
            drawn[folder / "effects.png"] = inspection.partial_dependence(explanation, names)
    for path, figure in drawn.items():
        files.write_bytes(path, figure.to_bytes())
    return list(drawn)
