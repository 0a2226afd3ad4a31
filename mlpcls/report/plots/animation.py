"""A GIF of the decision boundary as the network trains, beside its loss curves."""

import io

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from PIL import Image

from mlpcls.report.plots import scatter
from mlpcls.report.plots.boundary import snapshot_panels
from mlpcls.report.plots.colours import INK
from mlpcls.report.plots.curves import draw_learning_curves
from mlpcls.report.plots.figure_data import MIN_RESOLUTION, FigureData
from mlpcls.report.plots.names import DisplayNames
from mlpcls.report.plots.panel import Panel
from mlpcls.report.plots.style import StyledFigure

FRAME_MILLISECONDS = 120
LAST_FRAME_MILLISECONDS = 2_000
LOSS_WIDTH = 5.0  # inches

# These keep the file small, and quick to draw.
DPI = 90
MAX_POINTS = 400  # of each split
N_COLOURS = 128


def boundary_gif(run: FigureData, names: DisplayNames) -> bytes:
    """Return a GIF with a frame for each of the first member's snapshots."""
    epochs = run.plot_inputs.snapshot_epochs
    titles = [f"Epoch {epoch:,}" for epoch in epochs]
    resolution = max(MIN_RESOLUTION, run.grid.resolution // 2)
    panels, _ = snapshot_panels(run, run.plot_inputs.snapshots, titles, resolution)

    # What doesn't move is drawn once, and each frame is painted over a copy of that.
    figure = _background(run, panels[-1], names)
    boundary_axes, loss_axes = figure.axes
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    background = canvas.copy_from_bbox(figure.bbox)

    frames = []
    for epoch, panel in zip(epochs, panels, strict=True):
        canvas.restore_region(background)
        _paint_panel(boundary_axes, panel)
        _paint_cursor(loss_axes, epoch)
        pixels = np.array(canvas.buffer_rgba())
        frames.append(Image.fromarray(pixels).convert("RGB"))
    return _encode_gif(frames)


def _background(run: FigureData, panel: Panel, names: DisplayNames) -> StyledFigure:
    """Return a figure with empty axes for the boundary, and the loss curves beside them."""
    width = scatter.panel_width(panel, names) + scatter.legend_width(panel, names) + LOSS_WIDTH
    figure = StyledFigure(width, scatter.PANEL_HEIGHT)
    figure.set_dpi(DPI)
    boundary_axes, loss_axes = figure.subplots(1, 2)
    scatter.label_axes(boundary_axes, panel, names)
    scatter.frame_panel(boundary_axes, panel)
    scatter.add_legend(boundary_axes, panel, names)
    draw_learning_curves(loss_axes, run, "loss")
    loss_axes.set_autoscale_on(False)  # so that the cursor doesn't move the limits
    return figure


def _paint_panel(axes: Axes, panel: Panel) -> None:
    """Paint a panel and its title onto the canvas, and leave the axes empty again."""
    scatter.draw_panel(axes, panel, MAX_POINTS)
    artists = sorted([*axes.images, *axes.collections], key=Artist.get_zorder)
    title = axes.set_title(panel.title)
    for artist in [*artists, *axes.spines.values(), title]:
        axes.draw_artist(artist)
    for artist in artists:
        artist.remove()


def _paint_cursor(axes: Axes, epoch: int) -> None:
    """Paint a vertical line at this epoch. The curves start at epoch 1."""
    cursor = axes.axvline(max(epoch, 1), color=INK)
    axes.draw_artist(cursor)
    cursor.remove()


def _encode_gif(frames: list[Image.Image]) -> bytes:
    """Join the frames in a loop that rests on the last one."""
    # All frames share one palette, or their colours would flicker.
    palette = frames[-1].quantize(N_COLOURS, Image.Quantize.MAXCOVERAGE)
    first, *rest = [frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames]
    durations = [FRAME_MILLISECONDS] * len(rest) + [LAST_FRAME_MILLISECONDS]
    buffer = io.BytesIO()
    first.save(
        buffer, "GIF", save_all=True, append_images=rest, duration=durations, loop=0, optimize=False
    )
    return buffer.getvalue()
