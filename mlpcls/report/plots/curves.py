"""Figures of training over its epochs: loss, accuracy, learning rate and gradients."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from mlpcls.report.plots.colours import DEV_COLOUR, INK, TRAIN_COLOUR
from mlpcls.report.plots.figure_data import FigureData
from mlpcls.report.plots.names import DisplayNames
from mlpcls.report.plots.style import BESIDE, LEGEND_ABOVE, TITLE_PAD, StyledFigure

DIVERGED_COLOUR = "#CC3311"
# A dot at each epoch, so that a curve of one point shows too.
DOTS: dict[str, Any] = {"marker": ".", "markersize": 3, "markeredgewidth": 0}

MAX_DRAWN_VALUE = 1e100  # a larger one counts as an overflow
MAX_LINEAR_RATIO = 30  # of the largest loss to the smallest. Beyond it, the axis is logarithmic.
MAX_LAYERS_IN_LEGEND = 11
LIGHTEST_LAYER_SHADE = 0.85  # of the colour map, whose yellow end is hard to see on white


def loss(run: FigureData, names: DisplayNames) -> StyledFigure:
    """Draw the train and dev loss by epoch."""
    figure = StyledFigure(5.4, 3.8, members_note(run, "The mean of"))
    draw_learning_curves(figure.add_subplot(), run, "loss")
    return figure


def accuracy(run: FigureData, names: DisplayNames) -> StyledFigure:
    """Draw the train and dev accuracy by epoch."""
    caption = members_note(run, "The mean of")
    if run.classifier.costs is not None:
        caption += " Training doesn't apply the costs."
    figure = StyledFigure(5.4, 3.8, caption)
    draw_learning_curves(figure.add_subplot(), run, "accuracy")
    return figure


def learning_rate(run: FigureData, names: DisplayNames) -> StyledFigure:
    """Draw the learning rate by epoch."""
    rates = run.plot_inputs.history.lr
    figure = StyledFigure(5.4, 3.8, "The learning rate of each epoch's first step.")
    axes = figure.add_subplot(title="Learning rate", ylabel="learning rate")
    axes.plot(np.arange(1, len(rates) + 1), rates, color=DEV_COLOUR, **DOTS)
    axes.set_ylim(bottom=0)
    set_epoch_axis(axes)
    return figure


def gradients(run: FigureData, names: DisplayNames) -> StyledFigure:
    """Draw the size of each layer's gradient by epoch."""
    sizes = finite(run.plot_inputs.gradient_sizes)  # [snapshots, layers]
    sizes[sizes == 0] = np.nan  # a log axis has no place for 0
    n_layers = sizes.shape[1]
    caption = "Each layer's weight gradient on train rows, unless it is 0 or infinite."
    figure = StyledFigure(5.8, 3.8, f"{caption} {members_note(run, 'The first of')}")
    axes = figure.add_subplot(title="Gradient size per layer", ylabel="root mean square")

    epochs = run.plot_inputs.snapshot_epochs
    for layer in range(n_layers):
        colour = colormaps["viridis"](LIGHTEST_LAYER_SHADE * layer / max(n_layers - 1, 1))
        axes.plot(epochs, sizes[:, layer], color=colour, label=f"layer {layer + 1}", **DOTS)
    if not np.isnan(sizes).all():
        _set_log_scale(axes)
    set_epoch_axis(axes)
    step = 1 + n_layers // MAX_LAYERS_IN_LEGEND
    axes.legend(handles=axes.lines[::step], **BESIDE)
    return figure


def draw_learning_curves(axes: Axes, run: FigureData, metric: str) -> None:
    """Draw the curves of "loss" or "accuracy", and mark the best epoch and any divergence."""
    history = run.plot_inputs.history
    train, dev = map(finite, history.curves(metric))
    n_epochs = len(train)
    epochs = np.arange(1, n_epochs + 1)
    axes.plot(epochs, train, color=TRAIN_COLOUR, label="train", **DOTS)
    if run.summary.dev:
        axes.plot(epochs, dev, color=DEV_COLOUR, label="dev", **DOTS)
        _mark_best_epochs(axes, run.summary.best_epochs, dev)
    if history.has(f"test_{metric}"):  # which only a run without dev rows records
        test = finite(getattr(history, f"test_{metric}"))
        axes.plot(epochs, test, color=DEV_COLOUR, label="test", **DOTS)
    if run.has_diverged:
        label = f"diverged, {n_epochs:,}"
        axes.axvline(n_epochs, color=DIVERGED_COLOUR, linewidth=1, linestyle="--", label=label)
        axes.set_xlim(0, 1.05 * n_epochs + 0.2)

    set_epoch_axis(axes)
    axes.set_ylabel(metric)
    if metric == "loss":
        scale_losses(axes, np.concatenate([train, dev, finite(history.test_loss)]))
    axes.set_title(metric.capitalize(), pad=TITLE_PAD)
    axes.legend(**LEGEND_ABOVE)


def members_note(run: FigureData, opening: str) -> str:
    """Say whose training a figure shows, as in "The mean of 5 members, ...", or "" for one."""
    n_members = len(run.summary.best_epochs)
    if n_members == 1:
        return ""
    return f"{opening} {n_members} members, of recipe {run.summary.history_of!r}."


def set_epoch_axis(axes: Axes) -> None:
    """Label the x axis with whole epochs."""
    axes.set_xlabel("epoch")
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    axes.grid(axis="y")


def scale_losses(axes: Axes, losses: np.ndarray) -> None:
    """Make the y axis logarithmic if the losses span a wide range."""
    positive = losses[np.isfinite(losses) & (losses > 0)]
    if len(positive) > 0 and positive.max() > MAX_LINEAR_RATIO * positive.min():
        _set_log_scale(axes)


def finite(values: np.ndarray) -> np.ndarray:
    """Replace what has overflowed by NaN, which leaves a gap in a line."""
    values = values.astype(float)
    return np.where(np.abs(values) < MAX_DRAWN_VALUE, values, np.nan)


def _set_log_scale(axes: Axes) -> None:
    """Make the y axis logarithmic. Over two decades or less, it also gets ticks at 2 and 5."""
    axes.set(yscale="log", ylabel=f"{axes.get_ylabel()} (log scale)")
    low, high = axes.get_ylim()
    multiples = (1,) if high > 100 * low else (1, 2, 5)
    axes.yaxis.set_major_locator(LogLocator(subs=multiples, numticks=8))
    axes.yaxis.set_major_formatter("{x:g}")  # the default writes mathtext
    axes.yaxis.set_minor_locator(NullLocator())


def _mark_best_epochs(axes: Axes, best_epochs: list[int], dev: np.ndarray) -> None:
    """Mark one network's best epoch on its curve, or several members' along the x axis.

    Theirs stay off the curve, since none need be the best epoch of their mean.
    """
    if len(best_epochs) > 1:
        heights = np.full(len(best_epochs), 0.02)  # as a fraction of the axes
        transform = axes.get_xaxis_transform()
        label = "a member's best epoch"
        axes.plot(best_epochs, heights, "^", color=INK, transform=transform, label=label)
        return

    best = best_epochs[0]
    if best == 0:  # the initial weights, which the curves don't have
        return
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
