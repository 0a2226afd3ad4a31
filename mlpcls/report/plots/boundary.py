"""Scatter plots of the rows: the data, and the decision boundary at the best and the last epoch."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from mlpcls.data.splits import DEV, TEST, TRAIN, subsample
from mlpcls.model.architecture import Weights
from mlpcls.report.plots import scatter
from mlpcls.report.plots.colours import INK
from mlpcls.report.plots.figure_data import FigureData
from mlpcls.report.plots.names import DisplayNames
from mlpcls.report.plots.panel import Axis, Panel, grid_over
from mlpcls.report.plots.projection import BinaryProjection, MulticlassProjection
from mlpcls.report.plots.style import StyledFigure

MAX_RINGS = 200  # more would hide the points
MAX_SNAPSHOT_ROWS = 1_000
PCA_QUANTILES = (0.005, 0.995)  # values are clipped to these, so that no outlier sets a direction


def data(run: FigureData, names: DisplayNames) -> StyledFigure:
    """Draw the rows on two columns or, of more numbers, on two principal components."""
    encoder = run.encoder
    panel = run.grid.panel(run.classes, run.plot_inputs.splits, title="Data")
    n_numbers = encoder.n_numbers if encoder.vectors else len(encoder.numbers)
    caption = ""
    if n_numbers > 2 and len(panel.labels) > 2:
        numbers = run.plot_inputs.inputs[:, :n_numbers].astype(float)
        x, y = _principal_components(numbers, panel.labels)
        panel = dataclasses.replace(panel, x=x, y=y)
        caption = f"The first two principal components of the {n_numbers:,} scaled numeric inputs."
    elif len(encoder.formats) > 2:
        caption = f"Two of the {len(encoder.formats):,} columns."
    figure = scatter.scatter_figure([panel], names, caption)
    scatter.add_legend(figure.axes[0], panel, names)
    return figure


def boundary(run: FigureData, names: DisplayNames) -> StyledFigure:
    """Draw the rows over the decision regions or, with more than two columns, a projection."""
    rows = run.plot_inputs
    if run.grid.is_exact:
        panel = run.grid.panel(run.classes, rows.splits, run.regions())
        title = "Decision boundary"
        caption = "The background is the predicted class, paler where the model is less confident."
    else:
        all_rows = np.arange(len(rows.labels))
        (panel,), caption = _projected_panels(run, [rows.log_probabilities], all_rows)
        title = "Rows by the model's outputs"
    if run.classifier.costs is not None:
        caption += " The predictions allow for the costs."

    split = run.scored.split
    accuracy = run.summary.scores[split]["accuracy"]
    panel = dataclasses.replace(panel, title=f"{title} ({split} accuracy {accuracy:.3f})")
    figure = scatter.scatter_figure([panel], names, caption)
    axes = figure.axes[0]
    if run.grid.is_exact:  # in a projection a mistake shows anyway, as a point on another colour
        _ring_mistakes(axes, panel, run.classifier.decide(rows.log_probabilities))
    scatter.add_legend(axes, panel, names)
    return figure


def last_epoch(run: FigureData, names: DisplayNames) -> StyledFigure:
    """Draw the first member's boundary at its best epoch, beside that at its last."""
    rows = run.plot_inputs
    best = run.classifier.ensembles[0].members[0]
    last = rows.snapshots[-1]
    titles = [
        f"Best epoch, {run.summary.best_epochs[0]:,}\n{_describe_accuracies(run, best)}",
        f"Last epoch, {rows.snapshot_epochs[-1]:,}\n{_describe_accuracies(run, last)}",
    ]
    panels, caption = snapshot_panels(run, [best, last], titles, run.grid.resolution)
    if run.is_sampled:
        caption += " The accuracies are of a sample of the rows."
    n_members = len(run.summary.best_epochs)
    if n_members > 1:
        caption += f" This is the first of {n_members} members."
    figure = scatter.scatter_figure(panels, names, caption)
    if TRAIN in rows.splits:
        for axes in figure.axes:
            _fade_dev_and_test_rows(axes)
    scatter.add_legend(figure.axes[1], panels[1], names)
    return figure


def snapshot_panels(
    run: FigureData, weights: Sequence[Weights], titles: Sequence[str], resolution: int
) -> tuple[list[Panel], str]:
    """Return a panel of the first member's boundary with each of these weights, and a caption."""
    networks = [run.classifier.with_weights(snapshot) for snapshot in weights]
    if run.grid.is_exact:
        grid = run.grid_of(resolution)
        splits = run.plot_inputs.splits
        panels = [grid.panel(run.classes, splits, grid.regions(network)) for network in networks]
        caption = ""
    else:
        rows = subsample(len(run.plot_inputs.labels), MAX_SNAPSHOT_ROWS)
        inputs = run.plot_inputs.inputs[rows]
        with np.errstate(all="ignore"):  # a diverged network overflows
            outputs = [network.log_probabilities(inputs) for network in networks]
        panels, caption = _projected_panels(run, outputs, rows)

    pairs = zip(panels, titles, strict=True)
    return [dataclasses.replace(panel, title=title) for panel, title in pairs], caption


def _projected_panels(
    run: FigureData, outputs: list[np.ndarray], rows: np.ndarray
) -> tuple[list[Panel], str]:
    """Return a panel for each of `outputs`, which are these rows' log-probabilities, and a caption.

    The last of them fixes the axes for all.
    """
    labels = run.plot_inputs.labels[rows]
    splits = run.plot_inputs.splits[rows]
    projection: BinaryProjection | MulticlassProjection
    if run.rarer_class is None:
        projection = MulticlassProjection(outputs[-1], run.classifier.costs)
    else:
        projection = BinaryProjection(outputs[-1], labels, run.classifier, run.rarer_class)
    panels = []
    for log_probabilities in outputs:
        x, y = projection.axes(log_probabilities)
        panels.append(Panel(x, y, run.classes, labels, splits, projection.regions))
    return panels, projection.caption


def _principal_components(numbers: np.ndarray, labels: np.ndarray) -> list[Axis]:
    """Return the first two principal components of `[rows, columns]` as axes."""
    from sklearn.decomposition import PCA

    low, high = np.quantile(numbers, PCA_QUANTILES, axis=0)
    with np.errstate(invalid="ignore"):  # constant columns have no variance to share out
        pca = PCA(n_components=2, random_state=0).fit(numbers.clip(low, high))
    axes = []
    for index, values in enumerate(pca.transform(numbers).T):
        name = f"PC {index + 1} ({pca.explained_variance_ratio_[index]:.0%} of variance)"
        axes.append(Axis(name, grid_over(values, labels, resolution=2), values))
    return axes


def _ring_mistakes(axes: Axes, panel: Panel, predictions: np.ndarray) -> None:
    """Draw a ring around each point that is misclassified, unless there are too many."""
    shown = np.concatenate(list(scatter.shown_rows(panel).values()))
    wrong = shown[predictions[shown] != panel.labels[shown]]
    if not 0 < len(wrong) <= MAX_RINGS:
        return
    axes.plot(
        panel.x.values[wrong],
        panel.y.values[wrong],
        "o",
        color=INK,
        fillstyle="none",
        markersize=9,
        markeredgewidth=0.6,
        label="mistake",
        gid="mistakes",
    )


def _describe_accuracies(run: FigureData, weights: Weights) -> str:
    """State the first member's accuracy with these weights, on its own train and dev rows."""
    rows = run.plot_inputs
    network = run.classifier.with_weights(weights)
    with np.errstate(all="ignore"):  # a diverged network overflows
        is_right = network.decide(network.log_probabilities(rows.inputs)) == rows.labels
    is_dev = (rows.splits == DEV) & (rows.folds == 0)
    is_train = (rows.splits != TEST) & ~is_dev
    phrases = []
    for split, in_split in (("train", is_train), ("dev", is_dev)):
        if in_split.any():
            phrases.append(f"{split} accuracy {is_right[in_split].mean():.3f}")
    return ", ".join(phrases)


def _fade_dev_and_test_rows(axes: Axes) -> None:
    """Bring the train rows to the front, since an overfitted boundary bends around them."""
    for points in axes.collections:
        if points.get_gid() in ("dev", "test"):
            points.set(alpha=0.2, zorder=0.5)
