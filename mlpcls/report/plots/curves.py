"""Figures of training over its epochs: loss, accuracy and gradients."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from mlpcls.report.plots.palette import INK
from mlpcls.report.plots.scene import Scene
from mlpcls.report.plots.style import (
    DEV_COLOUR,
    TRAIN_COLOUR,
    Margins,
    Names,
    legend_above,
    legend_beside,
    log_scale,
    new_figure,
)

SIZE = (5.0, 3.0)
ALARM_COLOUR = "#CC3311"
MOST_DOTTED_EPOCHS = 20
MOST_NAMED_LAYERS = 10


def loss(scene: Scene, names: Names) -> Figure:
    return _curve_figure(scene, "loss")


def accuracy(scene: Scene, names: Names) -> Figure:
    return _curve_figure(scene, "accuracy")


def gradients(scene: Scene, names: Names) -> Figure:
    sizes = finite(scene.gradient_sizes)
    sizes[sizes == 0] = np.nan  # which a log axis has no place for
    n_layers = sizes.shape[1]
    note = "Of each layer's weights, on training rows."
    if np.isnan(sizes[1:]).any():
        note += " A line is missing where the gradient is zero or has overflowed."
    figure = new_figure((4.2, 3.2), Margins(left=0.9, right=1.15), f"{note} {_whose(scene, 'The first of')}")
    axes = figure.add_subplot(title="Gradient size per layer", ylabel="root mean square")
    for layer, size in enumerate(sizes.T):
        colour = colormaps["viridis"](0.85 * layer / max(n_layers - 1, 1))
        axes.plot(scene.snapshot_epochs, size, color=colour, marker=marker_for(size), ms=4, label=f"layer {layer + 1}")
    if not np.isnan(sizes).all():
        log_scale(axes)
    epoch_axis(axes)
    named = np.unique(np.linspace(0, n_layers - 1, MOST_NAMED_LAYERS).round().astype(int))
    legend_beside(axes, [axes.lines[layer] for layer in named])
    return figure


def draw_curves(axes: Axes, scene: Scene, what: str) -> None:
    train, dev = map(finite, scene.history.curves(what))
    epochs = np.arange(1, len(train) + 1)
    axes.plot(epochs, train, color=TRAIN_COLOUR, marker=marker_for(train), markersize=4, label="train")
    if scene.summary.dev:
        axes.plot(epochs, dev, color=DEV_COLOUR, marker=marker_for(dev), markersize=4, label="dev")
        _mark_best(axes, scene, dev)
    if scene.has_diverged:
        axes.axvline(len(train), color=ALARM_COLOUR, linewidth=1, linestyle="--", label=f"diverged, {len(train):,}")
        axes.set_xlim(0, 1.05 * len(train) + 0.2)
    if np.isnan(train).all() and np.isnan(dev).all():
        axes.text(0.45, 0.5, f"The {what} overflowed at once.", transform=axes.transAxes, ha="center")
        axes.set_yticks([])
    axes.set_ylabel(what)
    epoch_axis(axes)
    if what == "loss":
        scale_losses(axes, np.append(train, dev))
    legend_above(axes, what.capitalize())


def epoch_axis(axes: Axes) -> None:
    axes.set_xlabel("epoch")
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    axes.grid(axis="y")


def scale_losses(axes: Axes, losses: np.ndarray) -> None:
    positive = losses[np.isfinite(losses) & (losses > 0)]
    if len(positive) and positive.max() > 30 * positive.min():
        log_scale(axes)


def finite(figures: np.ndarray) -> np.ndarray:
    """With NaN, which leaves a gap in a line, for what has overflowed."""
    return np.where(np.abs(figures) < 1e100, figures.astype(float), np.nan)


def marker_for(curve: np.ndarray) -> str:
    return "o" if np.isfinite(curve).sum() < MOST_DOTTED_EPOCHS else ""


def _curve_figure(scene: Scene, what: str) -> Figure:
    note = _whose(scene, "The mean of")
    if what == "accuracy" and scene.summary.train.get("costs"):
        note += " Training doesn't apply the costs."
    figure = new_figure(SIZE, Margins(left=0.85, top=0.7), note)
    draw_curves(figure.add_subplot(), scene, what)
    return figure


def _mark_best(axes: Axes, scene: Scene, dev: np.ndarray) -> None:
    if not (best := scene.summary.best_epoch):
        return
    what = "median best epoch" if len(scene.summary.best_epochs) > 1 else "best epoch"
    axes.axvline(best, color=INK, linewidth=0.8, linestyle=":", label=f"{what}, {best:,}")
    axes.plot(best, dev[best - 1], "o", color=DEV_COLOUR, markeredgecolor="white", markersize=7, clip_on=False)


def _whose(scene: Scene, which: str) -> str:
    """Nothing where the model is one network."""
    n_members = len(scene.summary.best_epochs)
    if n_members < 2:
        return ""
    if len(scene.summary.recipes) < 2:
        return f"{which} {n_members} members."
    return f"{which} the {n_members} members of recipe {scene.summary.history_of!r}, which has the largest share."
