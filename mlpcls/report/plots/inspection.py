"""Figures of what a model relies on: permutation importance and partial dependence."""

import itertools
import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import MaxNLocator

from mlpcls.explain.explanation import Explanation
from mlpcls.explain.partial_dependence import (
    PartialDependence,
    partial_dependences,
    rows_within_budget,
)
from mlpcls.report.plots.figure_data import FigureData
from mlpcls.report.plots.grid import GREY, INK, class_colours
from mlpcls.report.plots.style import (
    DEV_COLOUR,
    DisplayNames,
    StyledFigure,
    heat_map,
    labels_height,
    text_width,
)

MAX_DAYS = 500_000  # a date such as 9999-12-31 would run an axis off matplotlib's calendar
MAX_BARS = 15
MAX_PANELS = 12
PANELS_IN_A_ROW = 3
NAME = "partial dependence"
UNCLEAR_COLOUR = "#BBB5D8"
OBSERVED: dict[str, Any] = {
    "marker": "o",
    "linestyle": "",
    "color": INK,
    "markerfacecolor": "white",
    "markersize": 5,
}


def importance(explanation: Explanation, names: DisplayNames) -> StyledFigure:
    shown = dict(list(explanation.importances.items())[:MAX_BARS])
    labels = [names(column) for column in shown]
    caption = (
        f"How much the loss on {explanation.split} rows rises when a column is shuffled. Lines are 95% intervals, and "
        "a pale bar may be chance. Correlated columns share their importance."
    )
    if len(shown) < len(explanation.importances):
        caption += f" These are the first {len(shown)} of {len(explanation.importances):,} columns."
    figure = StyledFigure(3.8 + text_width(labels), 1 + max(0.7, labels_height(labels)), caption)
    axes = figure.add_subplot(
        title="Permutation importance", xlabel=f"rise in {explanation.split} loss"
    )
    axes.barh(
        range(len(shown)),
        [each.increase for each in shown.values()],
        xerr=[each.margin for each in shown.values()],
        height=0.68,
        color=[DEV_COLOUR if each.is_clear else UNCLEAR_COLOUR for each in shown.values()],
        error_kw={"ecolor": GREY, "elinewidth": 1},
    )
    _name_bars(axes, labels)
    axes.locator_params(axis="x", nbins=5)
    return figure


def partial_dependence(
    explanation: Explanation, names: DisplayNames, only: str | None = None
) -> StyledFigure:
    """Of all columns, or `only` one. They share one scale of probability, so that a weak column looks weak."""
    every = dict(list(explanation.partial_dependence.items())[:MAX_PANELS])
    labels = {column: explanation.class_to_show(column) for column in every}
    shown = every if only is None else {only: every[only]}
    bars = {
        column: [names(value, "value", 20) for value in each.names]
        for column, each in shown.items()
        if each.kind in ("category", "text")
    }
    n_columns = 2 if len(shown) == 4 else min(len(shown), PANELS_IN_A_ROW)
    n_rows = math.ceil(len(shown) / n_columns)
    width = max([3.6, *(2.4 + text_width(each) for each in bars.values())])
    height = 1.2 + max([1.7, *map(labels_height, bars.values())])
    figure = StyledFigure(n_columns * width, n_rows * height)

    highest = max(
        np.fmax(each.probabilities, each.observed)[:, labels[column]].max()
        for column, each in every.items()
    )
    limits = (0, min(1.03, 1.1 * max(highest, 0.001)))
    classes = [names(name, "class", 18, n_lines=2) for name in explanation.classes]
    for i, (column, dependence) in enumerate(shown.items()):
        axes = figure.add_subplot(n_rows, n_columns, i + 1)
        axes.set_title(names(column, width=24), fontsize=11)
        label = labels[column]
        colour = class_colours(len(classes))[label]
        if column in bars:
            order = np.argsort(-dependence.probabilities[:, label], kind="stable")
            axes.barh(
                range(len(order)),
                dependence.probabilities[order, label],
                height=0.68,
                color=colour,
                label=NAME,
            )
            axes.plot(
                dependence.observed[order, label],
                range(len(order)),
                label="observed rate",
                **OBSERVED,
            )
            _name_bars(axes, np.take(bars[column], order).tolist())
            axes.set_xlim(limits)
        else:
            _draw_line(axes, dependence, label, colour)
            axes.set_ylim(limits)
        axis: Axis = axes.xaxis if column in bars else axes.yaxis
        axis.set_label_text(f"probability of {classes[label]}")
        axis.set_major_formatter(lambda share, _: f"{100 * share:z.4g}%")
        axis.set_major_locator(MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]))
        axis.grid()
    figure.legend(
        *axes.get_legend_handles_labels(),
        loc="outside lower center",
        ncols=2,
        fontsize=9,
        columnspacing=1,
    )
    return figure


def two_columns(run: FigureData, names: DisplayNames) -> StyledFigure:
    """Partial dependence on the two most important columns together."""
    sample = run.plot_inputs.sample()
    plottable = {each.name for each in run.encoder.numbers + run.encoder.categories}
    columns = [name for name in run.explanation.importances if name in plottable][:2]
    down, across = partial_dependences(run.classifier, sample, columns).values()
    pairs = np.array(
        [[*first, *second] for first, second in itertools.product(down.encoded, across.encoded)]
    )
    n_rows = min(rows_within_budget(run.classifier.member(0), len(pairs)), len(sample.labels))
    predicted = sample.log_probabilities(
        run.classifier, n_rows, down.places + across.places, pairs[:, None]
    )
    means = np.exp(predicted).mean(axis=1)
    label = int(np.ptp(means, axis=0).argmax()) if run.rarer_class is None else run.rarer_class
    cells = means[:, label].reshape(len(down.names), -1)
    y_ticks, x_ticks = (
        [names(value, "value", 20) for value in each.names] for each in (down, across)
    )
    figure, axes = heat_map(
        cells, y_ticks, x_ticks, np.char.mod("%.0f%% ", 100 * cells), cmap="Purples", vmin=0
    )
    name = names(run.classes[label], "class", 20)
    axes.set(title=f"Probability of {name}", ylabel=names(columns[0]), xlabel=names(columns[1]))
    figure.caption = (
        "The model's mean probability if every row had these two values, and kept its others."
    )
    return figure


def _name_bars(axes: Axes, labels: list[str]) -> None:
    axes.set_yticks(range(len(labels)), labels)
    axes.tick_params("y", length=0)
    axes.set_ylim(max(len(labels), 3) - 0.4, -0.6)


def _draw_line(axes: Axes, dependence: PartialDependence, label: int, colour: np.ndarray) -> None:
    x = np.arange(len(dependence.names)) if dependence.numbers is None else dependence.numbers
    axes.plot(x, dependence.probabilities[:, label], ".-", color=colour, label=NAME)
    axes.plot(x, dependence.observed[:, label], label="observed rate", **OBSERVED)
    if dependence.kind == "cycle":
        step = math.ceil(len(x) / (7 if len(dependence.names[0]) <= 3 else 4))
        axes.set_xticks(x[::step], dependence.names[::step], fontsize=9)
    elif dependence.kind == "date" and np.abs(x).max() < MAX_DAYS:
        locator = AutoDateLocator(
            minticks=2, maxticks=6
        )  # with fewer, some spans have no interval that fits
        axes.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))
    else:
        axes.locator_params(axis="x", nbins=4, integer=bool((x == x.round()).all()))
