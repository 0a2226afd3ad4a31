"""Figures of several models at once: their learning curves, their boundaries and their scores."""

import itertools
import math

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from mlpcls.metrics import History
from mlpcls.report.plots.colours import DEV_COLOUR, PALETTE, TRAIN_COLOUR
from mlpcls.report.plots.curves import DOTS, finite, scale_losses, set_epoch_axis
from mlpcls.report.plots.heat_map import heat_map
from mlpcls.report.plots.layout import set_x_ticks, text_width
from mlpcls.report.plots.panel import Panel
from mlpcls.report.plots.scatter import class_handles, draw_panel
from mlpcls.report.plots.style import BESIDE, StyledFigure, styled

MAX_LOSS = 50  # far above that of any guess
MAX_PANEL_POINTS = 300
SEEDS_WIDTH = 0.3  # of a variant's dots, as a share of the distance to the next variant
MAX_LABELLED_VALUES = 25  # of a varied key. Of more, only every few get a label.
WINNER_COLOUR = "#D55E00"  # which is not in the heat map's colours
WINNER_LINE_WIDTH = 3


def curves(histories: dict[str, History]) -> StyledFigure:
    """Overlay the loss and the accuracy by epoch, of as many runs as there are colours for."""
    titles = list(histories)[: len(PALETTE)]
    shown = [histories[title] for title in titles]
    legend_title = None
    if len(shown) < len(histories):
        legend_title = f"first {len(shown)} of {len(histories):,}"
    with styled(histories) as names:
        labels = [names(title, "run", 40) for title in titles]
        figure = StyledFigure(9.5 + text_width(labels), 4.2)
        loss_axes, accuracy_axes = figure.subplots(1, 2)
        lines = _draw_curves(loss_axes, shown, "loss")
        _draw_curves(accuracy_axes, shown, "accuracy")
        _scale_loss_axis(loss_axes, shown)
        accuracy_axes.legend(lines, labels, title=legend_title, **BESIDE)
    return figure


def _draw_curves(axes: Axes, histories: list[History], metric: str) -> list[Artist]:
    """Draw one metric of each run, and return each run's solid line."""
    has_dev = any(np.isfinite(history.dev_loss).any() for history in histories)
    solid_lines: list[Artist] = []
    for colour, history in zip(PALETTE, histories, strict=False):
        train, dev = history.curves(metric)
        epochs = np.arange(1, len(history) + 1)
        if has_dev:
            axes.plot(epochs, finite(train), color=colour, linewidth=0.9, linestyle="--")
            solid_lines += axes.plot(epochs, finite(dev), color=colour, **DOTS)
        else:
            solid_lines += axes.plot(epochs, finite(train), color=colour, **DOTS)
    line_key = "dev solid, train dashed" if has_dev else "train"
    axes.set(title=f"{metric.capitalize()} ({line_key})", ylabel=metric)
    set_epoch_axis(axes)
    return solid_lines


def _scale_loss_axis(axes: Axes, histories: list[History]) -> None:
    """Fit the axis to the losses. A run that diverges leaves by the top, and flattens no other."""
    losses = np.concatenate([np.concatenate(history.curves("loss")) for history in histories])
    if (losses > MAX_LOSS).any():
        lowest = np.min(losses, where=losses > 0, initial=1)
        axes.set_ylim(lowest / 1.5, MAX_LOSS)
    scale_losses(axes, losses)


def boundaries(rows: list[list[Panel]], winner: tuple[int, int] | None = None) -> StyledFigure:
    """Draw these rows of panels, with one legend if they all have the same classes.

    `winner` is the row and the column of a panel to frame.
    """
    panels = list(itertools.chain.from_iterable(rows))
    classes = panels[0].classes
    n_columns = max(len(row) for row in rows)
    with styled([panel.title for panel in panels], classes) as names:
        figure = StyledFigure(2.7 * n_columns, 2.6 * len(rows) + 0.3)
        cells = figure.add_gridspec(len(rows), n_columns)
        for i, row in enumerate(rows):
            for j, panel in enumerate(row):
                axes = figure.add_subplot(cells[i, j], xticks=[], yticks=[])
                draw_panel(axes, panel, MAX_PANEL_POINTS)
                title_lines = [names(line, "run", 36) for line in panel.title.splitlines()]
                axes.set_title("\n".join(title_lines), fontsize=9)
                if (i, j) == winner:
                    axes.spines[:].set(color=WINNER_COLOUR, linewidth=WINNER_LINE_WIDTH)
                    axes.spines[:].set_visible(True)
        share_classes = all(panel.classes == classes for panel in panels)
        if share_classes and len(classes) <= len(PALETTE):
            handles = class_handles(classes, names)
            labels = names.of_classes(classes)
            figure.legend(handles, labels, loc="outside lower center", ncols=2 * n_columns)
    return figure


def scores(
    varied: dict[str, list[str]], values: np.ndarray, metric: str, winner: int | None = None
) -> StyledFigure:
    """Draw a sweep's metric against the keys that vary.

    `values` has a dimension for each key and then one for the seeds, with NaN for a failed trial.
    `winner` is the index of the variant to mark, where the last key changes fastest.
    """
    if len(varied) > 1:
        return _mean_scores(varied, values, metric, winner)
    (key,) = varied
    return _scores_by_seed(key, varied[key], values, metric, winner)


def _scores_by_seed(
    key: str, settings: list[str], values: np.ndarray, metric: str, winner: int | None
) -> StyledFigure:
    """For one varied key: a dot for each seed, and a line through their means."""
    positions = np.arange(len(settings))
    with styled([key, *settings]) as names:
        labels = [names(setting, "value", 20) for setting in settings]
        for position, n_failed in enumerate(np.isnan(values).sum(axis=1)):
            if n_failed:
                labels[position] += f"\n({n_failed} failed)"
        width = float(np.clip(0.4 * len(settings), 5, 11))  # of the axes, in inches
        figure = StyledFigure(width + 1, 4)
        axes = figure.add_subplot()
        # The seeds stand side by side, since they often have equal scores.
        n_seeds = values.shape[1]
        offsets = SEEDS_WIDTH * (np.arange(n_seeds) - (n_seeds - 1) / 2) / n_seeds
        dot_positions = positions[:, None] + offsets
        axes.scatter(dot_positions.ravel(), values.ravel(), s=18, color=TRAIN_COLOUR)
        axes.plot(positions, values.mean(axis=1), "_-", color=DEV_COLOUR, markersize=16)
        title = f"Dev {metric}: each seed, and their mean"
        if winner is not None:
            # If every variant diverged with some seed, the winner's other seeds decided.
            mean = np.nanmean(values[winner])
            axes.plot(winner, mean, "*", color=WINNER_COLOUR, markersize=14)
            title += " (★ winner)"
        step = math.ceil(len(settings) / MAX_LABELLED_VALUES)
        set_x_ticks(axes, positions[::step], labels[::step], width)
        axes.set_title(title)
        axes.set(xlabel=names(key), ylabel=metric, xlim=(-0.5, len(settings) - 0.5))
        axes.grid(axis="y")
    return figure


def _mean_scores(
    varied: dict[str, list[str]], values: np.ndarray, metric: str, winner: int | None
) -> StyledFigure:
    """For several varied keys: a heat map of the means over the seeds."""
    *row_keys, last_key = varied  # the last key runs across, and all the others share the rows
    row_values = itertools.product(*(varied[key] for key in row_keys))
    means = values.mean(axis=-1).reshape(-1, len(varied[last_key]))
    texts = np.where(np.isnan(means), "failed", np.char.mod("%.3f", means))
    is_lower_better = "loss" in metric or "cost" in metric
    colour_map = "viridis_r" if is_lower_better else "viridis"
    with styled([*varied, *itertools.chain(*varied.values())]) as names:
        rows = [names(", ".join(row), "value") for row in row_values]
        columns = [names(value, "value", 20) for value in varied[last_key]]
        figure, axes = heat_map(means, rows, columns, texts, cmap=colour_map)
        title = f"Mean dev {metric}"
        if winner is not None:
            _frame_cell(axes, *divmod(winner, len(columns)))
            title += " (winner framed)"
        axes.set_title(title)
        axes.set(xlabel=names(last_key), ylabel=names(", ".join(row_keys)))
    return figure


def _frame_cell(axes: Axes, row: int, column: int) -> None:
    """Draw the winner's frame around one cell of a heat map."""
    corner = (column - 0.5, row - 0.5)
    frame = Rectangle(corner, 1, 1, fill=False, clip_on=False)
    frame.set(edgecolor=WINNER_COLOUR, linewidth=WINNER_LINE_WIDTH)
    axes.add_patch(frame)
