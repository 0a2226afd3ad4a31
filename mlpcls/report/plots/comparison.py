"""Figures of several models at once: a sweep's scores, overlaid curves, and boundaries side by side."""

import itertools
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mlpcls import files
from mlpcls.metrics import History
from mlpcls.report.plots import curves, maps
from mlpcls.report.plots.palette import INK, PALETTE
from mlpcls.report.plots.scene import Panel
from mlpcls.report.plots.style import (
    DEV_COLOUR,
    TRAIN_COLOUR,
    Margins,
    Names,
    legend_beside,
    legend_width,
    new_figure,
    slant_labels,
    styled,
    text_width,
    to_bytes,
)

MOST_LABELLED = 25


def write_boundaries(rows: list[list[Panel]], path: Path) -> None:
    texts = [text for row in rows for panel in row for text in (panel.title, *panel.map.classes)]
    with styled(texts) as names:
        files.write_bytes(path, to_bytes(maps.panels(rows, names)))


def write_curves(histories: dict[str, History], path: Path) -> None:
    """Of as many as there are colours for."""
    with styled(histories) as names:
        files.write_bytes(path, to_bytes(overlaid_curves(histories, names)))


def write_scores(axes: dict[str, list[str]], scores: np.ndarray, metric: str, path: Path) -> None:
    """`scores` has a dimension for each varied key, then one for the seeds, with NaN where a trial failed."""
    with styled([text for key, values in axes.items() for text in (key, *values)]) as names:
        draw = _line if len(axes) == 1 else _heat_map
        files.write_bytes(path, to_bytes(draw(axes, scores, metric, names)))


def overlaid_curves(histories: dict[str, History], names: Names) -> Figure:
    shown = list(histories.values())[: len(PALETTE)]
    labels = [names(name, "run") for name in list(histories)[: len(shown)]]
    has_dev = any(np.isfinite(history.dev_loss).any() for history in shown)
    note = "Solid lines are dev rows, and dashed lines are train rows." if has_dev else "The lines are train rows."
    if len(shown) < len(histories):
        note += f" These are the first {len(shown)} of {len(histories):,}."
    figure = new_figure((8.4, 3.4), Margins(left=0.85, right=0.1 + legend_width(labels)), note)
    of_loss, of_accuracy = figure.subplots(1, 2, gridspec_kw={"wspace": 0.22})
    handles = []
    for axes, what in ((of_loss, "loss"), (of_accuracy, "accuracy")):
        for colour, label, history in zip(PALETTE, labels, shown, strict=False):
            train, dev = map(curves.finite, history.curves(what))
            epochs = np.arange(1, len(history) + 1)
            if has_dev:
                axes.plot(epochs, train, color=colour, linewidth=0.9, linestyle="--")
            main = dev if has_dev else train
            handles += axes.plot(epochs, main, color=colour, marker=curves.marker_for(main), markersize=3, label=label)
        axes.set(title=what.capitalize(), ylabel=what)
        curves.epoch_axis(axes)
    _fit_losses(of_loss, [curves.finite(np.column_stack(history.curves("loss"))) for history in shown])
    legend_beside(of_accuracy, handles[: len(shown)])
    return figure


def _fit_losses(axes: Axes, losses: list[np.ndarray]) -> None:
    """A run that blows up leaves by the top, so that it doesn't flatten the others."""
    known = [each[np.isfinite(each) & (each > 0)] for each in losses]
    if not (known := [each for each in known if len(each)]):
        return
    every = np.concatenate(known)
    ceiling = 20 * min(each.max() for each in known)
    if every.max() > ceiling:
        axes.set_ylim(every.min() / 1.5, ceiling)
    curves.scale_losses(axes, every)


def _line(varied: dict[str, list[str]], scores: np.ndarray, metric: str, names: Names) -> Figure:
    ((key, values),) = varied.items()
    labels = [names(value, "value", 20) for value in values]
    for place in np.flatnonzero(np.isnan(scores).any(axis=1)):
        labels[place] += "\n(failed)"
    places = np.arange(len(values))
    step = 1 + len(values) // MOST_LABELLED
    figure, axes = _with_columns((5.0, 3.1), Margins(left=0.95), labels, step)
    axes.set(title=f"Dev {metric}: each seed, and their mean", xlabel=names(key), ylabel=metric)
    axes.plot(places, scores, "o", color=TRAIN_COLOUR, markersize=4, alpha=0.7)
    axes.plot(places, scores.mean(axis=1), "o-", color=DEV_COLOUR)
    axes.set_xlim(-0.4, len(values) - 0.6)
    axes.grid(axis="y")
    return figure


def _heat_map(varied: dict[str, list[str]], scores: np.ndarray, metric: str, names: Names) -> Figure:
    """The last key runs across. All the others share the rows."""
    *upper_keys, key = varied
    combinations = itertools.product(*(varied[each] for each in upper_keys))
    rows = [names(", ".join(values), "value", 30) for values in combinations]
    columns = [names(value, "value", 20) for value in varied[key]]
    means = scores.mean(axis=-1).reshape(len(rows), len(columns))
    size = (float(np.clip(0.8 * len(columns), 3, 13)), float(np.clip(0.45 * len(rows), 2, 12)))
    margins = Margins(left=0.6 + max(map(text_width, rows)), right=1.1)
    figure, axes = _with_columns(size, margins, columns, 1 + len(columns) // MOST_LABELLED)
    axes.set(title=f"Mean dev {metric}", xlabel=names(key), ylabel=names(", ".join(upper_keys)))
    is_lower_better = "loss" in metric or "cost" in metric
    image = axes.imshow(means, cmap="viridis_r" if is_lower_better else "viridis", aspect="auto")
    figure.colorbar(image, cax=axes.inset_axes((1 + 0.15 / size[0], 0, 0.15 / size[0], 1)))
    step = 1 + len(rows) // MOST_LABELLED
    axes.set_yticks(range(len(rows))[::step], rows[::step])
    if max(means.shape) < MOST_LABELLED:
        for (i, j), mean in np.ndenumerate(means):
            is_dark = np.isfinite(mean) and image.cmap(image.norm(mean))[1] < 0.6
            text = "failed" if np.isnan(mean) else f"{mean:.3f}"
            axes.text(j, i, text, ha="center", va="center", fontsize=9, color="white" if is_dark else INK)
    return figure


def _with_columns(size: tuple[float, float], margins: Margins, labels: list[str], step: int) -> tuple[Figure, Axes]:
    """A plot with every `step`th label along its foot, slanted if they would touch."""
    widest = max(text_width(line) for label in labels for line in label.split("\n"))
    is_slanted = 1.1 * widest * len(labels[::step]) > size[0]
    figure = new_figure(size, margins._replace(bottom=0.7 + (0.72 * widest if is_slanted else 0)))
    axes = figure.add_subplot()
    axes.set_xticks(range(len(labels))[::step], labels[::step])
    if is_slanted:
        slant_labels(axes, 45)
    return figure, axes
