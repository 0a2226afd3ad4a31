"""Figures of several models at once: overlaid learning curves, boundaries side by side, and a sweep's scores."""

import itertools

import numpy as np
from matplotlib.axes import Axes

from mlpcls.metrics import History
from mlpcls.report.plots import boundary, curves
from mlpcls.report.plots.grid import Panel
from mlpcls.report.plots.palette import PALETTE
from mlpcls.report.plots.style import (
    BESIDE,
    DEV_COLOUR,
    TRAIN_COLOUR,
    DisplayNames,
    StyledFigure,
    heat_map,
    set_x_ticks,
    styled,
    text_width,
)


def learning_curves(histories: dict[str, History]) -> StyledFigure:
    """Of as many runs as there are colours for."""
    shown = list(histories.values())[: len(PALETTE)]
    has_dev = any(np.isfinite(history.dev_loss).any() for history in shown)
    lines = "dev solid, train dashed" if has_dev else "train"
    with styled(histories) as names:
        labels = [names(name, "run", 40) for name in list(histories)[: len(shown)]]
        figure = StyledFigure(9.5 + text_width(labels), 4.2)
        of_loss, of_accuracy = figure.subplots(1, 2)
        handles = []
        for axes, metric in ((of_loss, "loss"), (of_accuracy, "accuracy")):
            for colour, history in zip(PALETTE, shown, strict=False):
                train, dev = map(curves.finite, history.curves(metric))
                epochs = np.arange(1, len(history) + 1)
                if has_dev:
                    axes.plot(epochs, train, color=colour, linewidth=0.9, linestyle="--")
                main = dev if has_dev else train
                handles += axes.plot(epochs, main, color=colour, marker=curves.marker_for(main))
            axes.set(title=f"{metric.capitalize()} ({lines})", ylabel=metric)
            curves.set_epoch_axis(axes)
        _limit_losses(of_loss, [curves.finite(np.column_stack(history.curves("loss"))) for history in shown])
        title = f"first {len(shown)} of {len(histories):,}" if len(shown) < len(histories) else None
        of_accuracy.legend(handles[: len(shown)], labels, title=title, **BESIDE)
    return figure


def boundaries(rows: list[list[Panel]]) -> StyledFigure:
    panels = [panel for row in rows for panel in row]
    classes = panels[0].classes
    n_columns = max(map(len, rows))
    with styled([panel.title for panel in panels], classes) as names:
        figure = StyledFigure(2.7 * n_columns, 2.6 * len(rows) + 0.3)
        for i, row in enumerate(rows):
            for j, panel in enumerate(row):
                axes = figure.add_subplot(len(rows), n_columns, i * n_columns + j + 1, xticks=[], yticks=[])
                boundary.draw_panel(axes, panel, most=300)
                axes.set_title("\n".join(names(line, "run", 36) for line in panel.title.splitlines()), fontsize=9)
        if len(classes) <= len(PALETTE) and all(panel.classes == classes for panel in panels):
            handles = boundary.class_handles(classes, names)
            figure.legend(handles, names.of_classes(classes), loc="outside lower center", ncols=2 * n_columns)
    return figure


def sweep_scores(varied: dict[str, list[str]], scores: np.ndarray, metric: str) -> StyledFigure:
    """`scores` has a dimension for each varied key, then one for the seeds, with NaN where a trial failed."""
    with styled([text for key, values in varied.items() for text in (key, *values)]) as names:
        draw = _one_key if len(varied) == 1 else _several_keys
        return draw(varied, scores, metric, names)


def _limit_losses(axes: Axes, losses: list[np.ndarray]) -> None:
    """A run that diverges leaves by the top, so that it doesn't flatten the others."""
    known = [each[np.isfinite(each) & (each > 0)] for each in losses]
    if not (known := [each for each in known if len(each)]):
        return
    every = np.concatenate(known)
    ceiling = 20 * min(each.max() for each in known)
    if every.max() > ceiling:
        axes.set_ylim(every.min() / 1.5, ceiling)
    curves.scale_losses(axes, every)


def _one_key(varied: dict[str, list[str]], scores: np.ndarray, metric: str, names: DisplayNames) -> StyledFigure:
    ((key, values),) = varied.items()
    labels = [names(value, "value", 20) for value in values]
    for index in np.flatnonzero(np.isnan(scores).any(axis=1)):
        labels[index] += "\n(failed)"
    figure = StyledFigure(max(6.2, 0.2 * len(values)), 4.2)
    axes = figure.add_subplot(title=f"Dev {metric}: each seed, and their mean", xlabel=names(key), ylabel=metric)
    axes.plot(scores, "o", color=TRAIN_COLOUR, markersize=4, alpha=0.7)
    axes.plot(scores.mean(axis=1), "o-", color=DEV_COLOUR)
    set_x_ticks(axes, range(len(values)), labels, 5)
    axes.set_xlim(-0.4, len(values) - 0.6)
    axes.grid(axis="y")
    return figure


def _several_keys(varied: dict[str, list[str]], scores: np.ndarray, metric: str, names: DisplayNames) -> StyledFigure:
    """The last key runs across. All the others share the rows."""
    *row_keys, key = varied
    rows = [names(", ".join(values), "value") for values in itertools.product(*(varied[each] for each in row_keys))]
    columns = [names(value, "value", 20) for value in varied[key]]
    means = scores.mean(axis=-1).reshape(len(rows), len(columns))

    def text_at(i: int, j: int) -> str:
        return "failed" if np.isnan(means[i, j]) else f"{means[i, j]:.3f}"

    is_lower_better = "loss" in metric or "cost" in metric
    figure, axes = heat_map(means, rows, columns, text_at, cmap="viridis_r" if is_lower_better else "viridis")
    axes.set(title=f"Mean dev {metric}", xlabel=names(key), ylabel=names(", ".join(row_keys)))
    return figure
