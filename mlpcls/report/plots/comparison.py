"""Figures of several models at once: overlaid learning curves, boundaries side by side, and a sweep's scores."""

import itertools

import numpy as np

from mlpcls.metrics import History
from mlpcls.report.plots import boundary
from mlpcls.report.plots.curves import DOTS, finite, scale_losses, set_epoch_axis
from mlpcls.report.plots.grid import PALETTE, Panel
from mlpcls.report.plots.style import BESIDE, StyledFigure, heat_map, styled, text_width

MAX_LOSS = 50  # far above that of any guess


def curves(histories: dict[str, History]) -> StyledFigure:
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
                train, dev = map(finite, history.curves(metric))
                epochs = np.arange(1, len(history) + 1)
                if has_dev:
                    axes.plot(epochs, train, color=colour, linewidth=0.9, linestyle="--")
                handles += axes.plot(epochs, dev if has_dev else train, color=colour, **DOTS)
            axes.set(title=f"{metric.capitalize()} ({lines})", ylabel=metric)
            set_epoch_axis(axes)
        losses = np.concatenate([np.concatenate(history.curves("loss")) for history in shown])
        if (
            losses > MAX_LOSS
        ).any():  # a run that diverges leaves by the top, and doesn't flatten the others
            of_loss.set_ylim(np.min(losses, where=losses > 0, initial=1) / 1.5, MAX_LOSS)
        scale_losses(of_loss, losses)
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
                axes = figure.add_subplot(
                    len(rows), n_columns, i * n_columns + j + 1, xticks=[], yticks=[]
                )
                boundary.draw_panel(axes, panel, most=300)
                axes.set_title(
                    "\n".join(names(line, "run", 36) for line in panel.title.splitlines()),
                    fontsize=9,
                )
        if len(classes) <= len(PALETTE) and all(panel.classes == classes for panel in panels):
            handles = boundary.class_handles(classes, names)
            figure.legend(
                handles, names.of_classes(classes), loc="outside lower center", ncols=2 * n_columns
            )
    return figure


def scores(varied: dict[str, list[str]], values: np.ndarray, metric: str) -> StyledFigure:
    """`values` has a dimension for each varied key, then one for the seeds, with NaN where a trial failed."""
    *row_keys, key = varied  # the last key runs across, and all the others share the rows
    means = values.mean(axis=-1).reshape(-1, len(varied[key]))
    texts = np.where(np.isnan(means), "failed", np.char.mod("%.3f", means))
    is_lower_better = "loss" in metric or "cost" in metric
    with styled([*varied, *itertools.chain(*varied.values())]) as names:
        rows = [
            names(", ".join(row), "value")
            for row in itertools.product(*(varied[each] for each in row_keys))
        ]
        columns = [names(value, "value", 20) for value in varied[key]]
        figure, axes = heat_map(
            means, rows, columns, texts, cmap="viridis_r" if is_lower_better else "viridis"
        )
        axes.set(title=f"Mean dev {metric}", xlabel=names(key), ylabel=names(", ".join(row_keys)))
    return figure
