"""A GIF of the boundary as it trains, beside the loss curve."""

from pathlib import Path

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from PIL import Image

from mlpcls import files
from mlpcls.report.plots import curves, maps, marks
from mlpcls.report.plots.palette import INK
from mlpcls.report.plots.scene import Panel, Scene
from mlpcls.report.plots.style import Margins, Names, new_figure, styled

FRAME_MILLISECONDS = 120
LAST_FRAME_MILLISECONDS = 2_000


def write_gif(scene: Scene, frames: list[Panel], folder: Path) -> Path:
    with styled(maps.texts_of(frames[-1].map)) as names:
        images = _paint_frames(scene, frames, names)
    palette = images[-1].quantize(128, Image.Quantize.MAXCOVERAGE)  # one for all frames, or colours would flicker
    first, *rest = (image.quantize(palette=palette, dither=Image.Dither.NONE) for image in images)
    durations = [FRAME_MILLISECONDS] * len(rest) + [LAST_FRAME_MILLISECONDS]
    path = folder / "boundary.gif"
    with files.whole_file(path) as file:
        first.save(file, "GIF", save_all=True, append_images=rest, duration=durations, loop=0, optimize=False)
    return path


def _paint_frames(scene: Scene, frames: list[Panel], names: Names) -> list[Image.Image]:
    """The axes and curves are drawn once. Each frame paints only what moves over them."""
    plane = frames[-1].map
    figure = new_figure((8.2, 3.2), Margins(left=maps.left_margin(plane, names), top=0.7), plane.note)
    figure.set_dpi(90)
    left, right = figure.subplots(1, 2, gridspec_kw={"wspace": 0.25})
    curves.draw_curves(right, scene, "loss")
    maps.label_axes(left, plane, names)
    maps.frame(left, plane)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    still = canvas.copy_from_bbox(figure.bbox)
    cursor = right.axvline(1, color=INK)
    images = []
    for epoch, panel in zip(scene.snapshot_epochs, frames, strict=True):
        canvas.restore_region(still)
        cursor.set_xdata([max(epoch, 1)] * 2)
        moving = _add_panel(left, panel, names)
        for artist in (*moving, *left.spines.values(), cursor, left.set_title(panel.title)):
            figure.draw_artist(artist)
        for artist in moving:
            artist.remove()
        images.append(Image.fromarray(np.array(canvas.buffer_rgba())[..., :3]))
    return images


def _add_panel(axes: Axes, panel: Panel, names: Names) -> list[Artist]:
    assert panel.regions is not None
    marks.draw_regions(axes, panel.map, panel.regions)
    marks.draw_points(axes, panel.map, most=400)
    if panel.regions.signposts:
        marks.name_regions(axes, panel.map, panel.regions, names)
    return [*axes.images, *axes.collections, *axes.texts]
