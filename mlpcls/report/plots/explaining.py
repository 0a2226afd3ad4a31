"""Figures of an explanation: how much each column matters, and which way it pulls."""

import math
from typing import TYPE_CHECKING

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from mlpcls.report.plots.palette import GREY, INK, class_colours
from mlpcls.report.plots.scene import MOST_DAYS
from mlpcls.report.plots.style import DEV_COLOUR, Margins, Names, as_percent, date_locator, new_figure, text_width

if TYPE_CHECKING:
    from mlpcls.explain.explanation import Explanation
    from mlpcls.explain.partial_dependence import PartialDependence

MOST_BARS = 15
MOST_EFFECTS = 12
EFFECTS_IN_A_ROW = 3
UNCLEAR_COLOUR = "#BBB5D8"


def texts_of(explanation: "Explanation") -> list[str]:
    values = (name for effect in explanation.partial_dependence.values() for name in effect.names)
    return [*explanation.classes, *explanation.importances, *values]


def importance(explanation: "Explanation", names: Names) -> Figure:
    shown = dict(list(explanation.importances.items())[:MOST_BARS])
    labels = [names(column, most=30) for column in shown]
    note = (
        "Lines are 95% intervals, and a pale bar may be chance. Columns that stand in for one another share the credit."
    )
    if len(shown) < len(explanation.importances):
        note += f" These are the first {len(shown)} of {len(explanation.importances):,} columns."
    margins = Margins(left=0.3 + max(map(text_width, labels)))
    figure = new_figure((4.8, 0.3 + 0.27 * max(len(shown), 3)), margins, note)
    axes = figure.add_subplot(title="How much each column matters")
    axes.set_xlabel(f"rise in {explanation.split} loss when the column is shuffled")
    axes.barh(
        range(len(shown)),
        [each.increase for each in shown.values()],
        xerr=[each.margin for each in shown.values()],
        height=0.68,
        color=[DEV_COLOUR if each.is_clear else UNCLEAR_COLOUR for each in shown.values()],
        error_kw={"ecolor": GREY, "elinewidth": 1},
    )
    axes.axvline(0, color=GREY, linewidth=0.8)
    _name_bars(axes, labels)
    axes.spines["left"].set_visible(False)
    axes.locator_params(axis="x", nbins=6)
    return figure


def effects(explanation: "Explanation", names: Names) -> Figure:
    """All on one scale of probability, so that a weak column looks weak."""
    shown = dict(list(explanation.partial_dependence.items())[:MOST_EFFECTS])
    n_columns = 2 if len(shown) == 4 else min(len(shown), EFFECTS_IN_A_ROW)
    n_rows = math.ceil(len(shown) / n_columns)
    bar_labels = [label for effect in shown.values() if _has_bars(effect) for label in _value_labels(effect, names)]
    beside = 0.35 + max([0.55, *map(text_width, bar_labels)])
    between = 1.0
    most_bars = max((len(effect.names) for effect in shown.values() if _has_bars(effect)), default=0)
    width = 2.3 if n_columns > 1 else 4.0
    height = max(1.75, 0.19 * most_bars)
    size = (n_columns * (width + beside) - beside, n_rows * (height + between) - between)
    note = "The model's mean probability if every row had that value, and kept its others. This proves no cause."
    figure = new_figure(size, Margins(left=beside, bottom=0.6, right=0.35, top=0.85), note)
    figure.suptitle("Which way each column pulls", x=0.15 / figure.get_figwidth(), ha="left", fontsize=12)
    grid = figure.add_gridspec(n_rows, n_columns, wspace=beside / width, hspace=between / height)

    labels = {column: explanation.class_to_show(column) for column in shown}
    highest = max(_chances(effect, labels[column]).max() for column, effect in shown.items())
    scale = (0, min(1.0, 1.1 * max(float(highest), 0.001)))
    colours = class_colours(len(explanation.classes))
    classes = names.of_classes(explanation.classes, 14)
    for place, (column, effect) in enumerate(shown.items()):
        axes = figure.add_subplot(grid[place])
        axes.set_title(names(column, most=28), fontsize=10.5, pad=6)
        label = labels[column]
        chances = effect.probabilities[:, label]
        if _has_bars(effect):
            order = np.argsort(-chances, kind="stable")
            axes.barh(range(len(order)), chances[order], height=0.68, color=colours[label])
            _name_bars(axes, np.take(_value_labels(effect, names), order).tolist())
            axes.set_xlim(scale)
            of_chances: Axis = axes.xaxis
        else:
            _draw_course(axes, effect, label, colours[label])
            axes.set_ylim(scale)
            of_chances = axes.yaxis
        of_chances.set_label_text(f"probability of {classes[label]}", fontsize=9)
        of_chances.set_major_formatter(as_percent)
        of_chances.set_major_locator(MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]))
        of_chances.grid()
    return figure


def _has_bars(effect: "PartialDependence") -> bool:
    return effect.kind in ("category", "text")


def _value_labels(effect: "PartialDependence", names: Names) -> list[str]:
    return [names(value, "value", 16) for value in effect.names]


def _chances(effect: "PartialDependence", label: int) -> np.ndarray:
    return np.append(effect.probabilities[:, label], [] if effect.if_missing is None else effect.if_missing[label])


def _name_bars(axes: Axes, labels: list[str]) -> None:
    axes.set_yticks(range(len(labels)), labels)
    axes.tick_params("y", length=0)
    axes.set_ylim(max(len(labels), 3) - 0.4, -0.6)


def _draw_course(axes: Axes, effect: "PartialDependence", label: int, colour: np.ndarray) -> None:
    places = np.arange(len(effect.names)) if effect.numbers is None else effect.numbers
    axes.plot(places, effect.probabilities[:, label], "o-", color=colour, markersize=3.5, clip_on=False)
    if effect.kind == "cycle":
        step = math.ceil(len(places) / (7 if len(effect.names[0]) <= 3 else 4))
        axes.set_xticks(places[::step], effect.names[::step], fontsize=8)
    elif effect.kind == "date" and np.abs(places).max() < MOST_DAYS:
        locator = date_locator()
        axes.xaxis.set_major_locator(locator)
        axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
    else:
        axes.locator_params(axis="x", nbins=4, integer=bool((places == places.round()).all()))
    if effect.if_missing is not None:
        axes.axhline(effect.if_missing[label], color=INK, linewidth=0.8, linestyle=":")
        axes.set_xlabel("dotted: with a gap", fontsize=8, color=GREY)
