"""Figures of scores: the confusion matrix, precision against recall, ROC and calibration."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from mlpcls import metrics
from mlpcls.report.plots.figure_data import FigureData
from mlpcls.report.plots.grid import GREY, INK, PALETTE, class_colours
from mlpcls.report.plots.style import (
    BESIDE,
    DEV_COLOUR,
    DisplayNames,
    StyledFigure,
    heat_map,
    text_width,
)

MAX_MATRIX_CLASSES = 40
# Bins of equal size would pool a rare class's few confident rows with hundreds of others.
BIN_EDGES = (0.02, 0.1, 0.2, 0.4, 0.6, 0.8, 0.9, 0.98)
DOTTED: dict[str, Any] = {"color": GREY, "linewidth": 0.8, "linestyle": ":"}
IN_USE: dict[str, Any] = {
    "marker": "o",
    "linestyle": "",
    "markeredgecolor": INK,
    "zorder": 3,
    "gid": "in use",
}


def confusion(run: FigureData, names: DisplayNames) -> StyledFigure:
    score = run.summary.scores[run.scored.split]
    every = np.array(score["confusion"])
    n_mistakes = every.sum(axis=0) + every.sum(axis=1) - 2 * every.diagonal()
    shown = np.sort(np.argsort(-n_mistakes, kind="stable")[:MAX_MATRIX_CLASSES])
    counts = every[np.ix_(shown, shown)]
    shares = counts / np.maximum(every[shown].sum(axis=1, keepdims=True), 1)
    classes = np.take(names.of_classes(run.classes), shown).tolist()
    texts = np.where(
        (counts > 0) | (len(shown) <= 6), counts.astype(str), ""
    )  # many zeros would hide the mistakes
    figure, axes = heat_map(shares, classes, classes, texts, cmap="Blues", vmin=0, vmax=1)
    axes.set(title="Confusion matrix", xlabel="predicted class", ylabel="true class")
    figure.caption = f"On {score['rows']:,} {run.scored.split} rows. The shade is the share of the true class's rows."
    if len(shown) < len(every):
        figure.caption += f" These are the {len(shown)} most confused of {len(every):,} classes."
    return figure


def precision_recall(run: FigureData, names: DisplayNames) -> StyledFigure:
    from sklearn.metrics import precision_recall_curve

    caption = "A lower threshold finds more of a class (recall), but more of the flagged rows are wrong (precision)."
    figure, axes = _curve_figure(run, names, caption)
    axes.set(title="Precision against recall", xlabel="recall", ylabel="precision")
    for is_own, is_flagged, ranking, look in _curves(run, names):
        precision, recall, _ = precision_recall_curve(is_own, ranking)
        axes.plot(recall, precision, drawstyle="steps-post", gid="curve", **look)
        if is_flagged.any():
            axes.plot(
                is_flagged[is_own].mean(), is_own[is_flagged].mean(), color=look["color"], **IN_USE
            )
        if run.rarer_class is not None:
            axes.axhline(is_own.mean(), **DOTTED)
    axes.legend(**BESIDE)
    return figure


def roc(run: FigureData, names: DisplayNames) -> StyledFigure:
    from sklearn.metrics import roc_curve

    figure, axes = _curve_figure(
        run, names, "The nearer a curve comes to the top left corner, the better."
    )
    axes.set(title="ROC curve", xlabel="false positive rate", ylabel="true positive rate")
    for is_own, is_flagged, ranking, look in _curves(run, names):
        axes.plot(*roc_curve(is_own, ranking)[:2], gid="curve", **look)
        axes.plot(
            is_flagged[~is_own].mean(), is_flagged[is_own].mean(), color=look["color"], **IN_USE
        )
    axes.plot([0, 1], [0, 1], **DOTTED)
    axes.legend(**BESIDE)
    return figure


def calibration(run: FigureData, names: DisplayNames) -> StyledFigure:
    scored = run.scored
    if (rarer := run.rarer_class) is None:
        predicted = np.exp(scored.log_probabilities.max(axis=1))
        is_own = scored.log_probabilities.argmax(axis=1) == scored.labels
        name = "the likeliest class"
    else:
        predicted = np.exp(scored.log_probabilities[:, rarer])
        is_own = scored.labels == rarer
        name = names.of_classes(run.classes)[rarer]
    indices = np.searchsorted(BIN_EDGES, predicted)
    bins = [np.flatnonzero(indices == index) for index in np.unique(indices)]
    means = [predicted[rows].mean() for rows in bins]
    rates = [is_own[rows].mean() for rows in bins]
    low, high = np.transpose(
        [metrics.wilson_interval(int(is_own[rows].sum()), len(rows)) for rows in bins]
    )

    caption = "On the dotted line, predicted probabilities match the observed rates. Bars are 95% intervals."
    figure, axes = _unit_square(run, 4.4, caption)
    axes.set(title="Calibration", xlabel=f"probability of {name}", ylabel="observed rate")
    axes.plot([0, 1], [0, 1], **DOTTED)
    axes.vlines(means, low, high, color=DEV_COLOUR, alpha=0.35)
    axes.plot(means, rates, "o-", color=DEV_COLOUR, markersize=5, gid="calibration")
    return figure


def _curves(
    run: FigureData, names: DisplayNames
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray, Any]]:
    """For each class that is drawn: its rows, those flagged as it, the rows' ranking, and its line's style."""
    scored = run.scored
    present = np.unique(scored.labels)
    recalls = [(scored.predictions[scored.labels == label] == label).mean() for label in present]
    weakest = sorted(present[np.argsort(recalls, kind="stable")[: len(PALETTE)]])
    for label in weakest if run.rarer_class is None else [run.rarer_class]:
        name = f" {names.of_classes(run.classes)[label]}"  # a legend skips a label that starts with "_"
        look = {"color": class_colours(len(run.classes))[label], "label": name}
        ranking = metrics.ranking_scores(scored.log_probabilities, label)
        yield scored.labels == label, scored.predictions == label, ranking, look


def _curve_figure(run: FigureData, names: DisplayNames, caption: str) -> tuple[StyledFigure, Axes]:
    caption += " A dot marks the threshold in use, and a dotted line is chance."
    if len(run.classes) > len(PALETTE):
        caption += " These are the classes with the lowest recall."
    return _unit_square(run, 4.9 + text_width(names.of_classes(run.classes)), caption)


def _unit_square(run: FigureData, width: float, caption: str) -> tuple[StyledFigure, Axes]:
    n_shown = len(run.scored.labels)
    n_rows = run.summary.scores[run.scored.split]["rows"]
    some = f"{n_shown:,} of the " if n_shown < n_rows else ""
    figure = StyledFigure(width, 4.1, f"{caption} On {some}{n_rows:,} {run.scored.split} rows.")
    axes = figure.add_subplot(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_ticks(np.linspace(0, 1, 5))
        axis.set_major_formatter("{x:.0%}")
    axes.grid()
    return figure, axes
