"""Figures of training over its epochs: loss, accuracy and gradients."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from mlpcls.report.plots.figure_data import FigureData
from mlpcls.report.plots.grid import INK
from mlpcls.report.plots.style import BESIDE, DEV_COLOUR, TRAIN_COLOUR, DisplayNames, StyledFigure

ALARM_COLOUR = "#CC3311"
DOTS: dict[str, Any] = {
    "marker": ".",
    "markersize": 3,
    "markeredgewidth": 0,
}  # so that a lone point shows


def learning_curve(run: FigureData, metric: str) -> StyledFigure:
    costs = (
        "Training doesn't apply the costs."
        if metric == "accuracy" and run.classifier.costs is not None
        else ""
    )
    figure = StyledFigure(5.4, 3.8, f"{_whose(run, 'The mean of')} {costs}")
    axes = figure.add_subplot(ylabel=metric)
    train, dev = map(finite, run.plot_inputs.history.curves(metric))
    epochs = np.arange(1, len(train) + 1)
    axes.plot(epochs, train, color=TRAIN_COLOUR, label="train", **DOTS)
    if run.summary.dev:
        axes.plot(epochs, dev, color=DEV_COLOUR, label="dev", **DOTS)
        _mark_checkpoints(axes, run.summary.best_epochs, dev)
    if run.has_diverged:
        axes.axvline(
            len(train),
            color=ALARM_COLOUR,
            linewidth=1,
            linestyle="--",
            label=f"diverged, {len(train):,}",
        )
        axes.set_xlim(0, 1.05 * len(train) + 0.2)
    set_epoch_axis(axes)
    if metric == "loss":
        scale_losses(axes, np.append(train, dev))
    axes.set_title(metric.capitalize(), pad=26)
    axes.legend(
        loc="lower left",
        bbox_to_anchor=(0, 1.02),
        ncols=4,
        borderpad=0,
        columnspacing=1,
        fontsize=9,
    )
    return figure


def gradients(run: FigureData, names: DisplayNames) -> StyledFigure:
    sizes = finite(run.plot_inputs.gradient_sizes)
    sizes[sizes == 0] = np.nan  # which a log axis has no room for
    n_layers = sizes.shape[1]
    caption = f"Each layer's weight gradient on train rows, unless it is 0 or infinite. {_whose(run, 'The first of')}"
    figure = StyledFigure(5.8, 3.8, caption)
    axes = figure.add_subplot(title="Gradient size per layer", ylabel="root mean square")
    for layer, size in enumerate(sizes.T):
        colour = colormaps["viridis"](0.85 * layer / max(n_layers - 1, 1))
        axes.plot(
            run.plot_inputs.snapshot_epochs, size, color=colour, label=f"layer {layer + 1}", **DOTS
        )
    if not np.isnan(sizes).all():
        _set_log_scale(axes)
    set_epoch_axis(axes)
    axes.legend(handles=axes.lines[:: 1 + n_layers // 11], **BESIDE)
    return figure


def set_epoch_axis(axes: Axes) -> None:
    axes.set_xlabel("epoch")
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    axes.grid(axis="y")


def scale_losses(axes: Axes, losses: np.ndarray) -> None:
    positive = losses[np.isfinite(losses) & (losses > 0)]
    if len(positive) and positive.max() > 30 * positive.min():
        _set_log_scale(axes)


def finite(values: np.ndarray) -> np.ndarray:
    """With NaN, which breaks a line, for what has overflowed."""
    return np.where(np.abs(values) < 1e100, values.astype(float), np.nan)


def _set_log_scale(axes: Axes) -> None:
    axes.set(yscale="log", ylabel=f"{axes.get_ylabel()} (log scale)")
    low, high = axes.get_ylim()
    axes.yaxis.set_major_locator(
        LogLocator(subs=(1,) if high > 100 * low else (1, 2, 5), numticks=8)
    )
    axes.yaxis.set_major_formatter("{x:g}")  # the default writes mathtext
    axes.yaxis.set_minor_locator(NullLocator())


def _mark_checkpoints(axes: Axes, best_epochs: list[int], dev: np.ndarray) -> None:
    """Several members each have their own, and none need be the best epoch of their mean curve."""
    if len(best_epochs) > 1:
        height = axes.get_xaxis_transform()
        ticks = np.full(len(best_epochs), 0.02)
        axes.plot(
            best_epochs, ticks, "^", color=INK, transform=height, label="a member's best epoch"
        )
    elif best := best_epochs[0]:
        axes.axvline(best, color=INK, linewidth=0.8, linestyle=":", label=f"best epoch, {best:,}")
        axes.plot(
            best,
            dev[best - 1],
            "o",
            color=DEV_COLOUR,
            markeredgecolor="white",
            markersize=7,
            clip_on=False,
        )


def _whose(run: FigureData, which: str) -> str:
    n_members = len(run.summary.best_epochs)
    return (
        f"{which} {n_members} members, of recipe {run.summary.history_of!r}."
        if n_members > 1
        else ""
    )
