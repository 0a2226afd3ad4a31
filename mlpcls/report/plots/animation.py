"""A GIF of the decision boundary as the network trains."""

import io

from PIL import Image

from mlpcls.report.plots import scatter
from mlpcls.report.plots.boundary import snapshot_panels
from mlpcls.report.plots.figure_data import MIN_RESOLUTION, FigureData
from mlpcls.report.plots.names import DisplayNames

FRAME_MILLISECONDS = 120
LAST_FRAME_MILLISECONDS = 2_000

# These keep the file small, and quick to draw.
DPI = 90
MAX_POINTS = 400  # of each split
N_COLOURS = 128


def boundary_gif(run: FigureData, names: DisplayNames) -> bytes:
    """Return a GIF with a frame for each of the first member's snapshots."""
    titles = [f"Epoch {epoch:,}" for epoch in run.plot_inputs.snapshot_epochs]
    resolution = max(MIN_RESOLUTION, run.grid.resolution // 2)
    panels, _ = snapshot_panels(run, run.plot_inputs.snapshots, titles, resolution)

    figure = scatter.scatter_figure(panels[-1:], names, caption="")
    figure.set_dpi(DPI)
    axes = figure.axes[0]
    scatter.add_legend(axes, panels[-1], names)
    frames = []
    for panel in panels:
        for artist in [*axes.images, *axes.collections]:
            artist.remove()
        scatter.draw_panel(axes, panel, MAX_POINTS)
        axes.set_title(panel.title)
        frames.append(Image.open(io.BytesIO(figure.to_bytes())).convert("RGB"))
        figure.set_layout_engine("none")  # the first frame's layout holds for all
    return _encode_gif(frames)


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
