"""A run's figures by name: which ones it has, and how they and the report are written to files."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from mlpcls import files
from mlpcls.errors import InputError
from mlpcls.explain.explanation import Explanation
from mlpcls.messages import suggest
from mlpcls.model.custom.loading import Builder, missing_module
from mlpcls.report.column_effect import describe_effect
from mlpcls.report.page import run_page
from mlpcls.report.plots import (
    activations,
    animation,
    boundary,
    classification,
    curves,
    image_grids,
    inspection,
    periods,
)
from mlpcls.report.plots.figure_data import FigureData
from mlpcls.report.plots.names import DisplayNames
from mlpcls.report.plots.style import StyledFigure, styled
from mlpcls.report.templating import PageFigure
from mlpcls.runs import folders

FIGURES: dict[str, Callable[[FigureData, DisplayNames], StyledFigure]] = {
    "boundary": boundary.boundary,
    "loss": curves.loss,
    "accuracy": curves.accuracy,
    "learning_rate": curves.learning_rate,
    "confusion": classification.confusion,
    "data": boundary.data,
    "units": image_grids.units,
    "weights": image_grids.weights,
    "mistakes": image_grids.mistakes,
    "gradients": curves.gradients,
    "activations": activations.activations,
    "last_epoch": boundary.last_epoch,
    "importance": lambda run, names: inspection.importance(run.explanation, names),
    "effects": lambda run, names: inspection.partial_dependence(run.explanation, names),
    "two_columns": inspection.two_columns,
    "precision_recall": classification.precision_recall,
    "roc": classification.roc,
    "calibration": classification.calibration,
    "periods": periods.periods,
}

NO_EFFECT_CAPTION = "This column has no clear effect, so any pattern here may be chance."

# What is drawn without being asked for.
SHARED_FIGURES = ("boundary", "loss", "accuracy", "confusion")
LAB_FIGURES = (
    *SHARED_FIGURES,
    "data",
    "units",
    "weights",
    "mistakes",
    "gradients",
    "activations",
    "learning_rate",
)
TABLE_FIGURES = (
    *SHARED_FIGURES,
    "importance",
    "effects",
    "precision_recall",
    "roc",
    "calibration",
    "periods",
)


def available(run: FigureData) -> list[str]:
    """Return the names of the figures that can be drawn for a run."""
    n_plottable_columns = len(run.encoder.numbers) + len(run.encoder.categories)
    has_several_classes = len(np.unique(run.scored.labels)) > 1
    has_hidden_layers = bool(run.hidden_layers(run.plot_inputs.inputs[:2]))
    has_images = run.pixels is not None
    has_our_first_layer = "linears.0.weight" in run.classifier.ensembles[0].members[0]
    rates = run.plot_inputs.history.lr
    is_possible = {
        "learning_rate": len(np.unique(rates[np.isfinite(rates)])) > 1,  # unless it is constant
        "data": n_plottable_columns > 0 or len(run.encoder.vector_indices) > 2,
        "units": run.grid.is_2d and has_hidden_layers,
        "activations": has_hidden_layers,
        "weights": has_images and has_our_first_layer and run.has_code,
        "mistakes": has_images and (run.scored.predictions != run.scored.labels).any(),
        "importance": run.can_explain,
        "effects": _has_effects(run),
        "two_columns": run.can_explain and not run.grid.is_exact and n_plottable_columns > 1,
        "precision_recall": has_several_classes,
        "roc": has_several_classes,
        "periods": len(run.summary.periods) > 1,
    }
    return [name for name in FIGURES if is_possible.get(name, True)]


def draw(run: FigureData, name: str) -> StyledFigure:
    """Draw one of a run's figures."""
    known = available(run)
    if name not in known:
        raise InputError(
            f"This run has no figure {name!r}.{suggest(name, known)} It has: {', '.join(known)}."
        )
    with styled(run.texts(), run.classes) as names:
        return FIGURES[name](run, names)


def draw_blank() -> None:
    """Draw a figure and discard it. The first one is slow, as it loads the fonts and the codecs."""
    with styled([]):
        figure = StyledFigure(2, 2)
        figure.add_subplot(title="title")
        figure.to_bytes()


def write_run(
    folder: Path,
    builder: Builder | None,
    *,
    file_format: str = "png",
    animate: bool = False,
    last: bool = False,
    everything: bool = False,
) -> list[Path]:
    """Write a run's report and a file for each figure, and return their paths.

    `animate` adds the GIF, `last` the figure `last_epoch`, and `everything` all other figures.
    """
    run = FigureData(folder, builder)
    if not run.has_code:
        raise missing_module(folders.read_record(folder)["own_module"])

    page_figures = {}
    contents = {}  # by file name. Nothing is written unless all can be drawn.
    with styled(run.texts(), run.classes) as names:
        for name in _figures_to_draw(run, last, everything):
            figure = FIGURES[name](run, names)
            png = figure.to_bytes()
            page_figures[name] = PageFigure(name, png, figure.get_figwidth(), figure.caption)
            if file_format == "png":
                contents[f"{name}.png"] = png
            else:
                contents[f"{name}.{file_format}"] = figure.to_bytes(file_format)
        if "effects" in page_figures:
            page_figures |= _effect_of_each_column(run.explanation, names)
        contents["report.html"] = run_page(run, page_figures, names.placeholders).encode()
        if animate:
            contents["boundary.gif"] = animation.boundary_gif(run, names)

    for file_name, content in contents.items():
        files.write_bytes(folder / file_name, content)
    return [folder / file_name for file_name in contents]


def write_explanation(explanation: Explanation, folder: Path) -> list[Path]:
    """Write `importance.png` and `effects.png`, and return their paths."""
    texts = list(explanation.importances)
    for dependence in explanation.partial_dependence.values():
        texts += dependence.names
    with styled(texts, explanation.classes) as names:
        drawn = {folder / "importance.png": inspection.importance(explanation, names)}
        if explanation.partial_dependence:
            drawn[folder / "effects.png"] = inspection.partial_dependence(explanation, names)
    for path, figure in drawn.items():
        files.write_bytes(path, figure.to_bytes())
    return list(drawn)


def _has_effects(run: FigureData) -> bool:
    """Whether any column has a partial dependence to draw."""
    if not run.can_explain:
        return False
    if run.encoder.numbers or run.encoder.categories:
        return True
    # A text has one only if some words stand out, which takes the model to tell.
    return run.has_code and bool(run.explanation.partial_dependence)


def _figures_to_draw(run: FigureData, last: bool, everything: bool) -> list[str]:
    if everything:
        return available(run)
    wanted = set(LAB_FIGURES if run.shows_the_network else TABLE_FIGURES)
    if last:
        wanted.add("last_epoch")
    return [name for name in available(run) if name in wanted]


def _effect_of_each_column(explanation: Explanation, names: DisplayNames) -> dict[str, PageFigure]:
    """Draw `effects` for the page as a figure for each column, which a narrow screen can stack."""
    page_figures = {}
    for number, column in enumerate(explanation.partial_dependence, start=1):
        name = f"effects_{number}"
        figure = inspection.partial_dependence(explanation, names, only=column)
        caption = NO_EFFECT_CAPTION
        if explanation.importances[column].is_clear:
            caption = describe_effect(explanation, column, "The probability of “{}”") + "."
        page_figures[name] = PageFigure(name, figure.to_bytes(), figure.get_figwidth(), caption)
    return page_figures
