"""Figures of scores: the confusion matrix, precision against recall, ROC and calibration."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from mlpcls import metrics
from mlpcls.report.plots.palette import GREY, INK, PALETTE, class_colours
from mlpcls.report.plots.scene import Scene
from mlpcls.report.plots.style import (
    DEV_COLOUR,
    Margins,
    Names,
    as_percent,
    legend_beside,
    legend_width,
    new_figure,
    slant_labels,
    text_width,
)

SQUARE = (3.6, 3.4)
MOST_MATRIX_CLASSES = 40
MOST_CLASSES_WITH_ZEROS = 6  # among more, zeros would hide the mistakes
BIN_EDGES = (0.01, 0.03, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.97, 0.99)
FEWEST_BIN_ROWS = 12


def confusion(scene: Scene, names: Names) -> Figure:
    score = scene.summary.scores[scene.scored.split]
    counts = np.array(score["confusion"])
    classes = np.array(names.of_classes(score["classes"], 20))
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    note = "Shade: the share of the true class's rows."
    if len(classes) > MOST_MATRIX_CLASSES:
        n_mistakes = counts.sum(axis=0) + counts.sum(axis=1) - 2 * counts.diagonal()
        worst = np.sort(np.argsort(-n_mistakes, kind="stable")[:MOST_MATRIX_CLASSES])
        note += f" These are the {len(worst)} most confused of {len(classes):,} classes."
        counts = counts[np.ix_(worst, worst)]
        shares = shares[np.ix_(worst, worst)]
        classes = classes[worst]

    n = len(classes)
    side = float(np.clip(0.3 * n, 3.4, 9.5))
    room = 1.1 * max(map(text_width, classes))
    is_slanted = room > side / n
    margins = Margins(left=0.55 + room, bottom=0.5 + (0.72 * room if is_slanted else 0))
    figure = new_figure((side, side), margins, note)
    title = f"Confusion on {score['rows']:,} {scene.scored.split} rows"
    axes = figure.add_subplot(title=title, xlabel="predicted class", ylabel="true class")
    axes.pcolormesh(range(n), range(n), shares, cmap="Blues", vmin=0, vmax=1, edgecolors="white", linewidth=0.6)
    axes.set_xticks(range(n), classes)
    axes.set_yticks(range(n), classes)
    axes.invert_yaxis()
    axes.tick_params(length=0, labelsize=10 if n <= 26 else 8)
    if is_slanted:
        slant_labels(axes, 45)
    axes.spines[:].set_visible(False)
    n_digits = max(3, len(str(counts.max())))
    font_size = min(14, 72 * side / n / (0.7 * n_digits) - 1)
    for i, j in np.ndindex(n, n):
        if counts[i, j] or n <= MOST_CLASSES_WITH_ZEROS:
            colour = "white" if shares[i, j] > 0.55 else INK
            axes.text(j, i, str(counts[i, j]), ha="center", va="center", fontsize=font_size, color=colour)
    return figure


def precision_recall(scene: Scene, names: Names) -> Figure:
    note = (
        "Recall is the share of a class's rows that is found. Precision is the share of the flagged rows that is right."
    )
    axes = _sweep_axes(scene, names, "Precision against recall", note)
    for sweep in _sweeps(scene):
        precision = sweep.n_found / (sweep.n_found + sweep.n_false)
        recall = sweep.n_found / sweep.n_found[-1]
        _draw_sweep(axes, scene, sweep, np.append(0, recall), np.append(precision[0], precision), "steps-pre")
        if sweep.n_found_now + sweep.n_false_now:
            now = sweep.n_found_now / (sweep.n_found_now + sweep.n_false_now)
            _draw_now(axes, scene, sweep, (sweep.n_found_now / sweep.n_found[-1], now))
        if scene.rarer_class is not None:
            axes.axhline(precision[-1], color=GREY, linewidth=0.8, linestyle=":")
    axes.set(xlabel="recall", ylabel="precision")
    return _finish_sweeps(axes, scene, names, has_chance=scene.rarer_class is not None)


def roc(scene: Scene, names: Names) -> Figure:
    axes = _sweep_axes(scene, names, "ROC", "The nearer a curve comes to the top left corner, the better.")
    for sweep in _sweeps(scene):
        n_own = sweep.n_found[-1]
        n_others = sweep.n_false[-1]
        _draw_sweep(axes, scene, sweep, np.append(0, sweep.n_false) / n_others, np.append(0, sweep.n_found) / n_own)
        _draw_now(axes, scene, sweep, (sweep.n_false_now / n_others, sweep.n_found_now / n_own))
    axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.8, linestyle=":")
    axes.set(xlabel="false positive rate", ylabel="true positive rate")
    return _finish_sweeps(axes, scene, names, has_chance=True)


def calibration(scene: Scene, names: Names) -> Figure:
    scored = scene.scored
    if (rarer := scene.rarer_class) is None:
        stated = np.exp(scored.log_probabilities.max(axis=1))
        came_true = scored.log_probabilities.argmax(axis=1) == scored.labels
        labels = {"xlabel": "probability of the likeliest class", "ylabel": "share that is of that class"}
    else:
        stated = np.exp(scored.log_probabilities[:, rarer])
        came_true = scored.labels == rarer
        name = names.of_classes(scene.classes)[rarer]
        labels = {"xlabel": f"probability of {name}", "ylabel": f"share that is {name}"}
    bins = _bins(stated)
    means = [stated[rows].mean() for rows in bins]
    rates = np.array([came_true[rows].mean() for rows in bins])
    low, high = np.transpose([metrics.wilson_interval(int(came_true[rows].sum()), len(rows)) for rows in bins])

    note = "On the dotted line, probabilities can be taken at their word. Bars are 95% intervals."
    figure = new_figure(SQUARE, Margins(left=0.9, right=0.5), f"{note} {_which_rows(scene)}")
    axes = figure.add_subplot(title="Calibration", **labels)
    axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.8, linestyle=":")
    axes.vlines(means, low, high, color=DEV_COLOUR, alpha=0.35)
    axes.plot(means, rates, "o-", color=DEV_COLOUR, markersize=5, gid="calibration")
    _unit_square(axes)
    return figure


@dataclass(frozen=True)
class _Sweep:
    """The rows that are flagged as one class, at each cut-off from the highest down, and by the model as it is."""

    label: int
    n_found: np.ndarray
    n_false: np.ndarray
    n_found_now: int
    n_false_now: int


def _swept_classes(scene: Scene) -> list[int]:
    """The rarer of two. Of more than there are colours for, those that the model finds least often."""
    scored = scene.scored
    if scene.rarer_class is not None:
        return [scene.rarer_class]
    present = np.unique(scored.labels)
    recalls = [(scored.predictions[scored.labels == label] == label).mean() for label in present]
    return sorted(present[np.argsort(recalls, kind="stable")[: len(PALETTE)]].tolist())


def _sweeps(scene: Scene) -> Iterator[_Sweep]:
    scored = scene.scored
    for label in _swept_classes(scene):
        ranking = metrics.ranking_for(scored.log_probabilities, label)
        order = np.argsort(-ranking)
        ends = np.append(ranking[order][1:] != ranking[order][:-1], True)  # tied rows pass a cut-off together
        is_own = scored.labels == label
        is_flagged = scored.predictions == label
        yield _Sweep(
            label,
            n_found=np.cumsum(is_own[order])[ends],
            n_false=np.cumsum(~is_own[order])[ends],
            n_found_now=int((is_flagged & is_own).sum()),
            n_false_now=int((is_flagged & ~is_own).sum()),
        )


def _sweep_axes(scene: Scene, names: Names, title: str, note: str) -> Axes:
    classes = names.of_classes(scene.classes, 18)
    swept = _swept_classes(scene)
    if len(scene.classes) > len(PALETTE):
        note += f" These are the {len(swept)} classes with the lowest recall."
    margins = Margins(left=0.9, right=0.1 + legend_width(["cut-off in use", *(classes[label] for label in swept)]))
    return new_figure(SQUARE, margins, f"{note} {_which_rows(scene)}").add_subplot(title=title)


def _draw_sweep(axes: Axes, scene: Scene, sweep: _Sweep, x: np.ndarray, y: np.ndarray, style: str = "default") -> None:
    axes.plot(x, y, color=class_colours(len(scene.classes))[sweep.label], drawstyle=style, gid="curve")


def _draw_now(axes: Axes, scene: Scene, sweep: _Sweep, place: tuple[float, float]) -> None:
    colour = class_colours(len(scene.classes))[sweep.label]
    axes.plot(*place, "o", color=colour, markeredgecolor=INK, zorder=3, gid="in use")


def _finish_sweeps(axes: Axes, scene: Scene, names: Names, has_chance: bool) -> Figure:
    classes = names.of_classes(scene.classes, 18)
    colours = class_colours(len(classes))
    handles = [Line2D([], [], color=colours[label], label=classes[label]) for label in _swept_classes(scene)]
    handles.append(Line2D([], [], marker="o", ls="", color="white", markeredgecolor=INK, label="cut-off in use"))
    if has_chance:
        handles.append(Line2D([], [], color=GREY, linewidth=0.8, linestyle=":", label="guessing"))
    legend_beside(axes, handles)
    _unit_square(axes)
    assert isinstance(axes.figure, Figure)
    return axes.figure


def _unit_square(axes: Axes) -> None:
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_ticks(np.linspace(0, 1, 5))
        axis.set_major_formatter(as_percent)
    axes.grid()


def _which_rows(scene: Scene) -> str:
    n_shown = len(scene.scored.labels)
    n_rows = scene.summary.scores[scene.scored.split]["rows"]
    some = f"{n_shown:,} of the " if n_shown < n_rows else ""
    return f"On {some}{n_rows:,} {scene.scored.split} rows."


def _bins(probabilities: np.ndarray) -> list[np.ndarray]:
    """By probability, since bins of equal size would pool a rare class's few sure rows with hundreds of others."""
    places = np.searchsorted(BIN_EDGES, probabilities)
    bins = [np.zeros(0, int)]
    for place in np.unique(places)[::-1]:
        if len(bins[-1]) >= FEWEST_BIN_ROWS:
            bins.append(np.zeros(0, int))
        bins[-1] = np.append(bins[-1], np.flatnonzero(places == place))
    if len(bins) > 1 and len(bins[-1]) < FEWEST_BIN_ROWS / 2:
        bins[-2:] = [np.concatenate(bins[-2:])]
    return bins[::-1]
