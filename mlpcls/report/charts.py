"""Figures of scores: learning curves, the confusion matrix, and the report's diagnostics."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from mlpcls.data.splits import SPLITS
from mlpcls.report.palette import GREY, INK, PALETTE, class_colours
from mlpcls.report.scene import Scene
from mlpcls.report.style import Names, new_figure, text_width

MARGINS = (0.8, 0.55, 0.2, 0.4)
TRAIN_COLOUR, DEV_COLOUR = "#999999", "#332288"  # not the first classes' colours
MOST_MATRIX_CLASSES = 40


def loss(scene: Scene, names: Names) -> Figure:
    figure = new_figure(margins=MARGINS)
    draw_curves(figure.add_subplot(), scene, "loss")
    return figure


def accuracy(scene: Scene, names: Names) -> Figure:
    figure = new_figure(margins=MARGINS)
    draw_curves(figure.add_subplot(), scene, "accuracy")
    return figure


def draw_curves(axes: Axes, scene: Scene, what: str) -> None:
    train, dev = scene.history[:, int(what == "accuracy") :: 2].T
    epochs, best, n_members = (
        np.arange(1, len(train) + 1),
        scene.summary["best_epoch"],
        len(scene.summary["best_epochs"]),
    )
    marker = "o" if len(epochs) < 20 else ""
    axes.plot(epochs, train, color=TRAIN_COLOUR, marker=marker, label="train")
    axes.plot(epochs, dev, color=DEV_COLOUR, marker=marker, label="dev")
    axes.axvline(
        best, color=INK, linewidth=0.8, linestyle=":", label=f"{'median ' * (n_members > 1)}best epoch, {best:,}"
    )
    axes.plot(best, dev[best - 1], "o", color=DEV_COLOUR, markeredgecolor="white", markersize=7, clip_on=False)
    axes.set(title=what.capitalize() + f", mean of {n_members} members" * (n_members > 1), xlabel="epoch", ylabel=what)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    if what == "loss":
        scale_losses(axes, scene.history[:, ::2])
    axes.grid(axis="y", linewidth=0.4, color="#DDDDDD")
    axes.legend(loc="upper right" if what == "loss" else "lower right", frameon=True, edgecolor="none")


def scale_losses(axes: Axes, losses: np.ndarray) -> None:
    losses = losses[np.isfinite(losses)]
    if len(losses) and losses.max() > 30 * losses.min() > 0:
        _log_scale(axes)


def confusion(scene: Scene, names: Names) -> Figure:
    score = scene.summary[scene.held_out]
    counts, classes = np.array(score["confusion"]), np.array(names.of_classes(score["classes"], 20))
    shares, title = (
        counts / np.maximum(counts.sum(axis=1, keepdims=True), 1),
        f"Confusion on {score['rows']:,} {scene.held_out} rows",
    )
    if len(classes) > MOST_MATRIX_CLASSES:
        mistakes = counts.sum(axis=0) + counts.sum(axis=1) - 2 * counts.diagonal()
        worst = np.sort(np.argsort(-mistakes, kind="stable")[:MOST_MATRIX_CLASSES])
        title += f": the {len(worst)} most confused of {len(classes)} classes"
        counts, shares, classes = counts[worst][:, worst], shares[worst][:, worst], classes[worst]

    n, side = len(classes), float(np.clip(0.3 * len(classes), 3.4, 9.5))
    room = 1.1 * max(map(text_width, classes))
    slanted = room > side / n
    left, bottom = 0.6 + room, 0.85 + (0.72 * room if slanted else 0)
    figure = new_figure(left + side + 0.3, bottom + side + 0.4, (left, bottom, 0.3, 0.4))
    axes = figure.add_subplot(title=title, xlabel="predicted class", ylabel="true class")
    axes.pcolormesh(
        np.arange(n), np.arange(n), shares, cmap="Blues", vmin=0, vmax=1, edgecolors="#EEEEEE", linewidth=0.4
    )
    axes.set_xticks(
        range(n), classes, rotation=45 * slanted, ha="right" if slanted else "center", rotation_mode="anchor"
    )
    axes.set_yticks(range(n), classes)
    axes.invert_yaxis()
    axes.tick_params(length=0, labelsize=10 if n <= 26 else 8)
    axes.spines[:].set_visible(False)
    size = min(13, 72 * side / n / (0.7 * max(3, len(str(counts.max())))) - 1)
    for i, j in np.argwhere(counts >= (n > 6)):  # among many classes, zeros would hide the mistakes
        axes.text(
            j,
            i,
            str(counts[i, j]),
            ha="center",
            va="center",
            fontsize=size,
            color="white" if shares[i, j] > 0.55 else INK,
        )
    figure.text(
        0.02, 0.08 / figure.get_figheight(), "Shade: the share of the true class's rows.", fontsize=8, color=GREY
    )
    return figure


def diagnostics(scene: Scene, names: Names) -> dict[str, Figure]:
    """The figures that only the report shows."""
    held = scene.map.splits == SPLITS.index(scene.held_out)
    log_probabilities, labels = scene.log_probabilities[held], scene.map.labels[held]
    figures = {name: new_figure(4.6, 3.6, (0.75, 0.55, 0.2, 0.4)) for name in ("roc", "calibration", "gradients")}
    _draw_roc(figures["roc"].add_subplot(), log_probabilities, labels, names.of_classes(scene.map.classes, 16))
    _draw_calibration(figures["calibration"].add_subplot(), log_probabilities, labels)
    _draw_gradients(figures["gradients"].add_subplot(), scene.snapshot_epochs, scene.gradient_sizes)
    return figures


def _draw_roc(axes: Axes, log_probabilities: np.ndarray, labels: np.ndarray, classes: list[str]) -> None:
    axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.8, linestyle=":")
    drawn = [c for c in np.unique(labels)[:60] if (labels != c).any() and (len(classes) > 2 or c == 1)]
    for c in drawn:
        scores = log_probabilities[:, c] - (log_probabilities[:, 0] if len(classes) == 2 else 0)
        order = np.argsort(-scores)
        ends = np.append(np.diff(scores[order]) != 0, True)  # tied rows pass the threshold together
        false, true = (np.append(0, np.cumsum(kind[order])[ends]) / kind.sum() for kind in (labels != c, labels == c))
        axes.plot(false, true, color=class_colours(len(classes))[c], label=f" {classes[c]}")
    axes.set(title="ROC, each class against the rest", xlabel="false positive rate", ylabel="true positive rate")
    axes.set(xticks=[0, 0.5, 1], yticks=[0, 0.5, 1])
    if 0 < len(drawn) <= len(PALETTE):
        axes.legend(loc="lower right", fontsize=8)


def _draw_calibration(axes: Axes, log_probabilities: np.ndarray, labels: np.ndarray) -> None:
    confidence, right = np.exp(log_probabilities.max(axis=1)), log_probabilities.argmax(axis=1) == labels
    bins = np.array_split(np.argsort(confidence), np.clip(len(labels) // 25, 1, 10))
    stated, found = (np.array([values[rows].mean() for rows in bins]) for values in (confidence, right))
    low = min(stated.min(), found.min(), 0.5)
    axes.plot([low, 1], [low, 1], color=GREY, linewidth=0.8, linestyle=":")
    axes.plot(stated, found, "o-", color=DEV_COLOUR)
    axes.set(title="Calibration", xlabel="probability of the predicted class", ylabel="share that was right")
    axes.locator_params(nbins=3)


def _draw_gradients(axes: Axes, epochs: np.ndarray, sizes: np.ndarray) -> None:
    n_layers = sizes.shape[1]
    for layer, size in enumerate(np.where(sizes > 0, sizes, np.nan).T):
        label = f"layer {layer + 1}" if n_layers <= 6 or layer in (0, n_layers - 1) else None
        axes.plot(epochs, size, color=colormaps["viridis"](0.85 * layer / max(n_layers - 1, 1)), label=label)
    if (sizes > 0).any():
        _log_scale(axes)
    axes.set(title="Gradient size per layer", xlabel="epoch", ylabel="root mean square")
    axes.xaxis.set_major_locator(MaxNLocator(4, integer=True, steps=[1, 2, 5, 10]))
    axes.legend(loc="upper right", fontsize=8, frameon=True, edgecolor="none")


def _log_scale(axes: Axes) -> None:
    axes.set_yscale("log")
    low, high = axes.get_ylim()
    axes.yaxis.set_major_locator(LogLocator(subs=(1,) if high > 100 * low else (1, 2, 5), numticks=8))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))  # the default writes mathtext
    axes.yaxis.set_minor_locator(NullLocator())
