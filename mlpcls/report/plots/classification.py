"""Figures of scores: the confusion matrix, precision against recall, ROC and calibration."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from mlpcls import metrics
from mlpcls.report.plots.colours import DEV_COLOUR, GREY, INK, PALETTE, class_colours
from mlpcls.report.plots.figure_data import FigureData, ScoredRows
from mlpcls.report.plots.heat_map import heat_map
from mlpcls.report.plots.layout import text_width
from mlpcls.report.plots.names import DisplayNames
from mlpcls.report.plots.style import BESIDE, StyledFigure

MAX_MATRIX_CLASSES = 40
MAX_CLASSES_WITH_ZEROS = 6  # in a larger matrix, the many zeros would hide the mistakes
MAX_CURVES = len(PALETTE)

# Bins of equal size would pool a rare class's few confident rows with hundreds of others.
BIN_EDGES = (0.02, 0.1, 0.2, 0.4, 0.6, 0.8, 0.9, 0.98)
MIN_BIN_ROWS = 12  # with fewer, the 95% interval of a rate near 50% covers over half the axis

DOTTED: dict[str, Any] = {"color": GREY, "linewidth": 0.8, "linestyle": ":"}
THRESHOLD_DOT: dict[str, Any] = {
    "marker": "o",
    "linestyle": "",
    "markeredgecolor": INK,
    "zorder": 3,
    "gid": "in use",
}


class OneVsRest(NamedTuple):
    """One class against all the others, on the scored rows."""

    name: str
    colour: np.ndarray
    is_positive: np.ndarray  # whether each row is of the class
    is_flagged: np.ndarray  # whether it is predicted to be
    scores: np.ndarray  # higher where the class is likelier


def confusion(run: FigureData, names: DisplayNames) -> StyledFigure:
    """Draw the confusion matrix. Of too many classes, it has those with the most mistakes."""
    score = run.summary.scores[run.scored.split]
    matrix = np.array(score["confusion"])
    n_mistakes = matrix.sum(axis=0) + matrix.sum(axis=1) - 2 * matrix.diagonal()
    most_confused = np.argsort(-n_mistakes, kind="stable")[:MAX_MATRIX_CLASSES]
    shown = np.sort(most_confused)

    counts = matrix[np.ix_(shown, shown)]
    class_sizes = matrix[shown].sum(axis=1, keepdims=True)
    shares = counts / np.maximum(class_sizes, 1)
    texts = counts.astype(str)
    if len(shown) > MAX_CLASSES_WITH_ZEROS:
        texts[counts == 0] = ""

    all_names = names.of_classes(run.classes)
    labels = [all_names[label] for label in shown]
    figure, axes = heat_map(shares, labels, labels, texts, cmap="Blues", vmin=0, vmax=1)
    axes.set(title="Confusion matrix", xlabel="predicted class", ylabel="true class")
    figure.caption = (
        f"On {score['rows']:,} {run.scored.split} rows. "
        "The shade is the share of the true class's rows."
    )
    if len(shown) < len(matrix):
        figure.caption += f" These are the {len(shown)} most confused of {len(matrix):,} classes."
    return figure


def precision_recall(run: FigureData, names: DisplayNames) -> StyledFigure:
    """Draw precision against recall, over all thresholds."""
    from sklearn.metrics import precision_recall_curve

    caption = (
        "A lower threshold finds more of a class (recall), "
        "but more of the flagged rows are wrong (precision)."
    )
    figure, axes = _curve_figure(run, names, caption)
    axes.set(title="Precision against recall", xlabel="recall", ylabel="precision")
    for name, colour, is_positive, is_flagged, scores in _classes_to_draw(run, names):
        precisions, recalls, _ = precision_recall_curve(is_positive, scores)
        axes.plot(
            recalls, precisions, drawstyle="steps-post", color=colour, label=name, gid="curve"
        )
        if is_flagged.any():
            recall = is_flagged[is_positive].mean()
            precision = is_positive[is_flagged].mean()
            axes.plot(recall, precision, color=colour, **THRESHOLD_DOT)
        if run.rarer_class is not None:
            axes.axhline(is_positive.mean(), **DOTTED)
    axes.legend(**BESIDE)
    return figure


def roc(run: FigureData, names: DisplayNames) -> StyledFigure:
    """Draw the ROC curve."""
    from sklearn.metrics import roc_curve

    caption = "The nearer a curve comes to the top left corner, the better."
    figure, axes = _curve_figure(run, names, caption)
    axes.set(title="ROC curve", xlabel="false positive rate", ylabel="true positive rate")
    for name, colour, is_positive, is_flagged, scores in _classes_to_draw(run, names):
        false_rates, true_rates, _ = roc_curve(is_positive, scores)
        axes.plot(false_rates, true_rates, color=colour, label=name, gid="curve")
        false_rate = is_flagged[~is_positive].mean()
        true_rate = is_flagged[is_positive].mean()
        axes.plot(false_rate, true_rate, color=colour, **THRESHOLD_DOT)
    axes.plot([0, 1], [0, 1], **DOTTED)
    axes.legend(**BESIDE)
    return figure


def calibration(run: FigureData, names: DisplayNames) -> StyledFigure:
    """Draw observed rates against the probability of the rarer class, or of the likeliest."""
    scored = run.scored
    if run.rarer_class is None:
        name = "the likeliest class"
        probabilities = np.exp(scored.log_probabilities.max(axis=1))
        is_positive = scored.labels == scored.log_probabilities.argmax(axis=1)
    else:
        name = names.of_classes(run.classes)[run.rarer_class]
        probabilities = np.exp(scored.log_probabilities[:, run.rarer_class])
        is_positive = scored.labels == run.rarer_class

    bins = _calibration_bins(probabilities)
    means = [probabilities[rows].mean() for rows in bins]
    rates = [is_positive[rows].mean() for rows in bins]
    intervals = [metrics.wilson_interval(int(is_positive[rows].sum()), len(rows)) for rows in bins]
    lows, highs = np.transpose(intervals)

    caption = (
        "On the dotted line, predicted probabilities match the observed rates. "
        "Bars are 95% intervals."
    )
    figure, axes = _unit_square(run, 4.4, caption)
    axes.set(title="Calibration", xlabel=f"probability of {name}", ylabel="observed rate")
    axes.plot([0, 1], [0, 1], **DOTTED)
    axes.vlines(means, lows, highs, color=DEV_COLOUR, alpha=0.35)
    axes.plot(means, rates, "o-", color=DEV_COLOUR, markersize=5, gid="calibration")
    return figure


def _calibration_bins(probabilities: np.ndarray) -> list[np.ndarray]:
    """Return the indices of the rows in each bin, from the lowest probabilities to the highest.

    A bin with too few rows is merged with the next lower one. Going down from the top keeps a rare
    class's confident rows apart from the many rows near 0 wherever their number allows it.
    """
    bin_of_row = np.searchsorted(BIN_EDGES, probabilities)
    bins: list[np.ndarray] = []
    for index in np.unique(bin_of_row)[::-1]:
        rows = np.flatnonzero(bin_of_row == index)
        if bins and len(bins[-1]) < MIN_BIN_ROWS:
            rows = np.append(bins.pop(), rows)
        bins.append(rows)
    if len(bins) > 1 and len(bins[-1]) < MIN_BIN_ROWS:  # the lowest bin can only merge upwards
        bins.append(np.append(bins.pop(), bins.pop()))
    return bins[::-1]


def _classes_to_draw(run: FigureData, names: DisplayNames) -> list[OneVsRest]:
    """Return the rarer of two classes or, of more, those with the lowest recall."""
    scored = run.scored
    labels = _weakest_classes(scored) if run.rarer_class is None else [run.rarer_class]
    class_names = names.of_classes(run.classes)
    colours = class_colours(len(run.classes))
    return [
        OneVsRest(
            name=f" {class_names[label]}",  # a legend would skip a name that starts with "_"
            colour=colours[label],
            is_positive=scored.labels == label,
            is_flagged=scored.predictions == label,
            scores=metrics.ranking_scores(scored.log_probabilities, label),
        )
        for label in labels
    ]


def _weakest_classes(scored: ScoredRows) -> list[int]:
    """Return as many of the classes with the lowest recall as can get a curve, in their order."""
    present = np.unique(scored.labels)
    recalls = [(scored.predictions[scored.labels == label] == label).mean() for label in present]
    by_recall = present[np.argsort(recalls, kind="stable")]
    return sorted(by_recall[:MAX_CURVES])


def _curve_figure(run: FigureData, names: DisplayNames, caption: str) -> tuple[StyledFigure, Axes]:
    """Return an empty figure for curves over all thresholds, with room for a legend."""
    caption += " A dot marks the threshold in use, and a dotted line is chance."
    if len(run.classes) > MAX_CURVES:
        caption += " These are the classes with the lowest recall."
    return _unit_square(run, 4.9 + text_width(names.of_classes(run.classes)), caption)


def _unit_square(run: FigureData, width: float, caption: str) -> tuple[StyledFigure, Axes]:
    """Return an empty figure whose two axes run from 0% to 100%."""
    split = run.scored.split
    n_shown = len(run.scored.labels)
    n_rows = run.summary.scores[split]["rows"]
    if n_shown < n_rows:
        caption += f" On {n_shown:,} of the {n_rows:,} {split} rows."
    else:
        caption += f" On {n_rows:,} {split} rows."
    figure = StyledFigure(width, 4.1, caption)
    axes = figure.add_subplot(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_ticks(np.linspace(0, 1, 5))
        axis.set_major_formatter("{x:.0%}")
    axes.grid()
    return figure, axes
