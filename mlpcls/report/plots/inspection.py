"""Figures of what a model relies on: permutation importance and partial dependence."""

import itertools
import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import MaxNLocator

from mlpcls.explain.explanation import Explanation
from mlpcls.explain.partial_dependence import PartialDependence, partial_dependences
from mlpcls.explain.sample import rows_within_budget
from mlpcls.report.plots.colours import DEV_COLOUR, GREY, INK, class_colours
from mlpcls.report.plots.figure_data import FigureData
from mlpcls.report.plots.heat_map import heat_map
from mlpcls.report.plots.layout import labels_height, set_date_ticks, text_width
from mlpcls.report.plots.names import DisplayNames
from mlpcls.report.plots.panel import MAX_DAYS
from mlpcls.report.plots.style import StyledFigure

MAX_BARS = 15
MAX_PANELS = 12
PANELS_PER_ROW = 3
BAR_HEIGHT = 0.68
BAR_KINDS = ("category", "text")  # their values have no order, so they get bars and not a line

UNCLEAR_COLOUR = "#BBB5D8"
DEPENDENCE_LABEL = "partial dependence"
OBSERVED_RINGS: dict[str, Any] = {
    "marker": "o",
    "linestyle": "",
    "color": INK,
    "markerfacecolor": "white",
    "markersize": 5,
    "label": "observed rate",
}


def importance(explanation: Explanation, names: DisplayNames) -> StyledFigure:
    """Draw a bar for each of the most important columns."""
    columns = list(explanation.importances)[:MAX_BARS]
    importances = [explanation.importances[column] for column in columns]
    caption = (
        "The longer a bar, the worse the model predicts when that column is shuffled. "
        "Lines are 95% intervals, and a pale bar may be chance. "
        "Correlated columns share their importance."
    )
    n_columns = len(explanation.importances)
    if len(columns) < n_columns:
        caption += f" These are the first {len(columns)} of {n_columns:,} columns."

    labels = [names(column) for column in columns]
    figure = StyledFigure(3.8 + text_width(labels), 1 + max(0.7, labels_height(labels)), caption)
    axes = figure.add_subplot()
    axes.set(title="How much each column matters", xlabel="importance")
    axes.barh(
        range(len(columns)),
        [each.increase for each in importances],
        xerr=[each.margin for each in importances],
        height=BAR_HEIGHT,
        color=[DEV_COLOUR if each.is_clear else UNCLEAR_COLOUR for each in importances],
        error_kw={"ecolor": GREY, "elinewidth": 1},
    )
    _label_bars(axes, labels)
    axes.locator_params(axis="x", nbins=5)
    return figure


def partial_dependence(
    explanation: Explanation, names: DisplayNames, only: str | None = None
) -> StyledFigure:
    """Draw the partial dependence on each column, or on `only` one.

    All columns share one scale of probability, so that a weak column looks weak.
    """
    columns = list(explanation.partial_dependence)[:MAX_PANELS]
    max_probability = _max_probability(explanation, columns)
    if only is not None:
        columns = [only]

    n_across = min(len(columns), PANELS_PER_ROW)
    if len(columns) == 4:  # a square, which leaves no gaps
        n_across = 2
    n_down = math.ceil(len(columns) / n_across)
    sizes = [_panel_size(explanation.partial_dependence[column], names) for column in columns]
    width, height = np.max(sizes, axis=0)
    figure = StyledFigure(n_across * width, n_down * height)

    for number, column in enumerate(columns, start=1):
        axes = figure.add_subplot(n_down, n_across, number)
        _draw_dependence(axes, explanation, column, names, max_probability)
    handles, labels = figure.axes[-1].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=2, fontsize=9, columnspacing=1)
    return figure


def two_columns(run: FigureData, names: DisplayNames) -> StyledFigure:
    """Draw the partial dependence on the two most important columns together."""
    plottable = {feature.name for feature in run.encoder.numbers + run.encoder.categories}
    columns = [name for name in run.explanation.importances if name in plottable][:2]
    down, across = partial_dependences(run.classifier, run.plot_inputs.sample(), columns).values()

    means = _joint_dependence(run, down, across)
    label = run.rarer_class
    if label is None:  # the class whose probability moves most
        label = int(np.ptp(means, axis=(0, 1)).argmax())
    cells = means[..., label]

    texts = np.char.mod("%.0f%% ", 100 * cells)
    y_labels = _value_labels(down, names)
    x_labels = _value_labels(across, names)
    figure, axes = heat_map(cells, y_labels, x_labels, texts, cmap="Purples", vmin=0)
    axes.set_title(f"Probability of {names(run.classes[label], 'class', 20)}")
    axes.set(ylabel=names(columns[0]), xlabel=names(columns[1]))
    figure.caption = (
        "The model's mean probability if every row had these two values, and kept its others."
    )
    return figure


def _joint_dependence(
    run: FigureData, first: PartialDependence, second: PartialDependence
) -> np.ndarray:
    """Return the mean probabilities for each pair of values, `[first, second, classes]`."""
    sample = run.plot_inputs.sample()
    pairs = itertools.product(first.encoded, second.encoded)
    encoded = np.array([np.concatenate(pair) for pair in pairs])
    n_rows = min(rows_within_budget(run.classifier.member(0), len(encoded)), len(sample.labels))
    log_probabilities = sample.log_probabilities(
        run.classifier, n_rows, first.indices + second.indices, encoded[:, None]
    )  # [pairs, rows, classes]
    means = np.exp(log_probabilities).mean(axis=1)
    return means.reshape(len(first.names), len(second.names), -1)


def _max_probability(explanation: Explanation, columns: list[str]) -> float:
    """Return where the scale ends: a little above all that is drawn for these columns."""
    highest = 0.001
    for column in columns:
        dependence = explanation.partial_dependence[column]
        drawn = np.fmax(dependence.probabilities, dependence.observed)
        highest = max(highest, drawn[:, explanation.class_to_show(column)].max())
    return min(1.03, 1.1 * highest)


def _value_labels(dependence: PartialDependence, names: DisplayNames) -> list[str]:
    return [names(value, "value", 20) for value in dependence.names]


def _panel_size(dependence: PartialDependence, names: DisplayNames) -> tuple[float, float]:
    """Return the width and the height in inches that a column's plot needs."""
    width = 3.6
    plot_height = 1.7
    if dependence.kind in BAR_KINDS:
        labels = _value_labels(dependence, names)
        width = max(width, 2.4 + text_width(labels))
        plot_height = max(plot_height, labels_height(labels))
    return width, 1.2 + plot_height


def _draw_dependence(
    axes: Axes, explanation: Explanation, column: str, names: DisplayNames, max_probability: float
) -> None:
    """Draw one column's partial dependence and observed rates."""
    dependence = explanation.partial_dependence[column]
    label = explanation.class_to_show(column)
    colour = class_colours(len(explanation.classes))[label]
    axes.set_title(names(column, width=24), fontsize=11)

    probability_axis: Axis
    if dependence.kind in BAR_KINDS:
        _draw_bars(axes, dependence, label, colour, names)
        axes.set_xlim(0, max_probability)
        probability_axis = axes.xaxis
    else:
        _draw_line(axes, dependence, label, colour)
        axes.set_ylim(0, max_probability)
        probability_axis = axes.yaxis

    class_name = names(explanation.classes[label], "class", 18, n_lines=2)
    probability_axis.set_label_text(f"probability of {class_name}")
    probability_axis.set_major_formatter(lambda probability, _: f"{100 * probability:z.4g}%")
    probability_axis.set_major_locator(MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]))
    probability_axis.grid()


def _draw_bars(
    axes: Axes, dependence: PartialDependence, label: int, colour: np.ndarray, names: DisplayNames
) -> None:
    """Draw a bar for each category or word, the one with the highest probability first."""
    order = np.argsort(-dependence.probabilities[:, label], kind="stable")
    positions = range(len(order))
    probabilities = dependence.probabilities[order, label]
    axes.barh(positions, probabilities, height=BAR_HEIGHT, color=colour, label=DEPENDENCE_LABEL)
    axes.plot(dependence.observed[order, label], positions, **OBSERVED_RINGS)
    labels = _value_labels(dependence, names)
    _label_bars(axes, [labels[index] for index in order])


def _draw_line(axes: Axes, dependence: PartialDependence, label: int, colour: np.ndarray) -> None:
    """Draw a line along a column's numbers or dates, or along its hours, weekdays or months."""
    x = dependence.numbers
    if x is None:
        x = np.arange(len(dependence.names))
    axes.plot(x, dependence.probabilities[:, label], ".-", color=colour, label=DEPENDENCE_LABEL)
    axes.plot(x, dependence.observed[:, label], **OBSERVED_RINGS)

    if dependence.kind == "cycle":
        has_short_names = len(dependence.names[0]) <= 3  # "Mon", as against "14:00"
        max_ticks = 7 if has_short_names else 4
        step = math.ceil(len(x) / max_ticks)
        axes.set_xticks(x[::step], dependence.names[::step], fontsize=9)
    elif dependence.kind == "date" and np.abs(x).max() < MAX_DAYS:
        set_date_ticks(axes.xaxis)
    else:
        is_whole = bool((x == x.round()).all())
        axes.locator_params(axis="x", nbins=4, integer=is_whole)


def _label_bars(axes: Axes, labels: list[str]) -> None:
    """Label horizontal bars from the top down. There is room for three, so one is never huge."""
    axes.set_yticks(range(len(labels)), labels)
    axes.tick_params("y", length=0)
    axes.set_ylim(max(len(labels), 3) - 0.4, -0.6)
