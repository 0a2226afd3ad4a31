"""Histograms of each hidden layer's activations, before and after training."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.ticker import MaxNLocator

from mlpcls.data.splits import TEST, subsample
from mlpcls.model.architecture import Weights
from mlpcls.report.plots.colours import DEV_COLOUR, TRAIN_COLOUR
from mlpcls.report.plots.curves import members_note
from mlpcls.report.plots.figure_data import FigureData
from mlpcls.report.plots.names import DisplayNames
from mlpcls.report.plots.style import LEGEND_ABOVE, TITLE_PAD, StyledFigure

MAX_ROWS = 500
N_BINS = 41  # odd, so that 0 is the middle of a bin if the range is symmetric
RANGE_QUANTILES = (0.001, 0.999)  # a few extreme values would squeeze all others into one bin

# Each layer has a position on the x axis. Its two histograms stand back to back there.
LEFT = -1
RIGHT = 1
MAX_BAR_LENGTH = 0.45  # of the distance between two layers
MAX_LAYER_TICKS = 12


def activations(run: FigureData, names: DisplayNames) -> StyledFigure:
    """Draw each hidden layer's activations at the start, and in the saved model."""
    inputs = run.plot_inputs.inputs[run.plot_inputs.splits != TEST]
    inputs = inputs[subsample(len(inputs), MAX_ROWS)]
    at_start = _activations_by_layer(run, run.plot_inputs.snapshots[0], inputs)
    at_best = _activations_by_layer(run, run.classifier.ensembles[0].members[0], inputs)
    edges = _bin_edges(at_start + at_best)

    caption = (
        f"Histograms of all units' outputs in each hidden layer, on {len(inputs):,} rows. "
        "A bar's length is the square root of its count, so that rare values show too. "
    )
    figure = StyledFigure(5.8, 3.8, caption + members_note(run, "The first of"))
    axes = figure.add_subplot(xlabel="hidden layer", ylabel="activation")
    _draw_histograms(axes, at_start, edges, LEFT, TRAIN_COLOUR, "at the start")
    best_label = f"after epoch {run.summary.best_epochs[0]:,}"
    _draw_histograms(axes, at_best, edges, RIGHT, DEV_COLOUR, best_label)

    axes.set_xlim(0.5, len(at_best) + 0.5)
    axes.xaxis.set_major_locator(MaxNLocator(MAX_LAYER_TICKS, integer=True, min_n_ticks=1))
    axes.autoscale(axis="y")
    axes.grid(axis="y")
    axes.set_title("Activations per layer", pad=TITLE_PAD)
    axes.legend(**LEGEND_ABOVE)
    return figure


def _activations_by_layer(
    run: FigureData, weights: Weights, inputs: np.ndarray
) -> list[np.ndarray]:
    """Return each hidden layer's activations as a flat array, without any that overflowed."""
    layers = [layer.activations for layer in run.hidden_layers(inputs, weights)]
    return [values[np.isfinite(values)].astype(float) for values in layers]


def _bin_edges(layers: list[np.ndarray]) -> np.ndarray:
    """Return bins that all layers share, so that a signal that shrinks or grows can be seen."""
    ends = [0.0]
    for values in layers:
        if len(values) > 0:
            ends.extend(np.quantile(values, RANGE_QUANTILES))
    return np.histogram_bin_edges(ends, N_BINS)


def _draw_histograms(
    axes: Axes, layers: list[np.ndarray], edges: np.ndarray, side: int, colour: str, label: str
) -> None:
    """Draw a histogram for each layer, with bars that point to one side of its position."""
    outlines = []
    for position, values in enumerate(layers, start=1):
        counts, _ = np.histogram(values.clip(edges[0], edges[-1]), edges)
        lengths = MAX_BAR_LENGTH * np.sqrt(counts / max(counts.max(), 1))
        # The outline leaves the layer's position, steps along the bars' ends, and returns.
        x = position + side * np.concatenate([[0], lengths.repeat(2), [0]])
        outlines.append(np.column_stack([x, edges.repeat(2)]))
    axes.add_collection(PolyCollection(outlines, facecolors=colour, linewidths=0, label=label))
