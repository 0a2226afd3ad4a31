"""Figures of several models at once: a sweep's scores, overlaid curves, and boundaries side by side."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from mlpcls import files
from mlpcls.report import charts, maps
from mlpcls.report.palette import INK, class_colours
from mlpcls.report.scene import Panel
from mlpcls.report.style import Names, new_figure, render, styled

MOST_LABELLED = 25


def write_boundaries(rows: list[list[Panel]], path: Path) -> None:
    texts = [text for row in rows for panel in row for text in (panel.title, *panel.map.classes)]
    with styled(texts) as names:
        files.write_bytes(path, render(maps.panels(rows, names)))


def write_curves(histories: dict[str, np.ndarray], path: Path) -> None:
    with styled(histories) as names:
        figure = new_figure(10, 4.2)
        for column, axes in enumerate(figure.subplots(1, 2)):
            for colour, (name, history) in zip(class_colours(len(histories)), histories.items(), strict=True):
                epochs = np.arange(1, len(history) + 1)
                axes.plot(epochs, history[:, column], color=colour, linewidth=0.9, linestyle="--")
                axes.plot(
                    epochs, history[:, 2 + column], color=colour, label=None if column else f" {names(name, 'run')}"
                )
            what = ("loss", "accuracy")[column]
            axes.set(title=f"{what.capitalize()}: dev solid, train dashed", xlabel="epoch", ylabel=what)
        charts.scale_losses(figure.axes[0], np.concatenate(list(histories.values()))[:, ::2])
        figure.legend(loc="outside lower center", ncols=4)
        files.write_bytes(path, render(figure))


def write_scores(axes: dict[str, list[str]], scores: np.ndarray, metric: str, path: Path) -> None:
    """`scores` has a dimension for each varied key, then one for the seeds, with NaN where a trial failed."""
    with styled([text for key, values in axes.items() for text in (key, *values)]) as names:
        draw = _line if len(axes) == 1 else _heat_map
        files.write_bytes(path, render(draw(axes, scores, metric, names)))


def _line(varied: dict[str, list[str]], scores: np.ndarray, metric: str, names: Names) -> Figure:
    ((key, values),) = varied.items()
    figure, places, step = new_figure(), np.arange(len(values)), 1 + len(values) // MOST_LABELLED
    axes = figure.add_subplot(title=f"Dev {metric}: each seed, and their mean", xlabel=names(key), ylabel=metric)
    axes.plot(places, scores, "o", color=charts.TRAIN_COLOUR, markersize=4, alpha=0.7)
    axes.plot(places, scores.mean(axis=1), "o-", color=charts.DEV_COLOUR)
    labels = [
        names(value, "value", 20) + "\n(failed)" * bool(np.isnan(row).any())
        for value, row in zip(values, scores, strict=True)
    ]
    axes.set_xticks(places[::step], labels[::step], rotation=45 * (sum(map(len, values)) > 50))
    axes.set_xlim(-0.4, len(values) - 0.6)
    return figure


def _heat_map(varied: dict[str, list[str]], scores: np.ndarray, metric: str, names: Names) -> Figure:
    """The last key runs across. All the others share the rows."""
    *upper, (key, columns) = varied.items()
    rows = [
        ", ".join(values[i] for (_, values), i in zip(upper, index, strict=True))
        for index in np.ndindex(scores.shape[:-2])
    ]
    means = scores.mean(axis=-1).reshape(len(rows), len(columns))
    figure = new_figure(min(3 + 0.8 * len(columns), 16), min(2 + 0.45 * len(rows), 14))
    axes = figure.add_subplot(
        title=f"Mean dev {metric}", xlabel=names(key), ylabel=names(", ".join(key for key, _ in upper))
    )
    image = axes.imshow(means, cmap="viridis_r" if metric == "loss" else "viridis", aspect="auto")
    figure.colorbar(image)
    for axis, values in ((axes.xaxis, columns), (axes.yaxis, rows)):
        step = 1 + len(values) // MOST_LABELLED
        axis.set_ticks(range(len(values))[::step], [names(value, "value", 30) for value in values[::step]])
    for i, j in np.ndindex(means.shape if max(means.shape) < MOST_LABELLED else (0, 0)):
        is_dark = np.isfinite(means[i, j]) and image.cmap(image.norm(means[i, j]))[1] < 0.6
        text = "failed" if np.isnan(means[i, j]) else f"{means[i, j]:.3f}"
        axes.text(j, i, text, ha="center", va="center", fontsize=9, color="white" if is_dark else INK)
    return figure
