"""A GIF of the boundary bending, beside the loss curve."""

import textwrap
from pathlib import Path

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from PIL import Image

from mlpcls import files
from mlpcls.report import charts, maps
from mlpcls.report.palette import GREY, INK
from mlpcls.report.scene import Regions, Scene
from mlpcls.report.style import new_figure, styled

FRAME_MILLISECONDS, LAST_FRAME_MILLISECONDS = 120, 2_000


def write_gif(scene: Scene, frames: list[Regions], folder: Path) -> Path:
    """The axes and curves are drawn once. Each frame paints only what moves over them."""
    with styled(maps.texts_of(scene.map)) as names:
        figure = new_figure(9, 4, (0.75, 0.8 if scene.map.note else 0.55, 0.2, 0.4))
        figure.set_dpi(90)
        left, right = figure.subplots(1, 2, gridspec_kw={"wspace": 0.25})
        figure.text(0.01, 0.01, textwrap.fill(scene.map.note, 150), fontsize=8, color=GREY, va="bottom")
        charts.draw_curves(right, scene, "loss")
        left.set(xlabel=names(scene.map.x.name), ylabel=names(scene.map.y.name))
        maps.frame(left, scene.map)
        canvas = FigureCanvasAgg(figure)
        canvas.draw()
        still = canvas.copy_from_bbox(figure.bbox)
        maps.draw_points(left, scene.map, most=400)
        points, cursor, images = list(left.collections), right.axvline(1, color=INK), []
        for epoch, regions in zip(scene.snapshot_epochs, frames, strict=True):
            canvas.restore_region(still)
            maps.draw_regions(left, scene.map, regions)
            moving = [*left.images, *left.collections[len(points) :]]
            cursor.set_xdata([max(epoch, 1)] * 2)
            for artist in (*moving, *points, *left.spines.values(), cursor, left.set_title(f"Epoch {epoch:,}")):
                figure.draw_artist(artist)
            for artist in moving:
                artist.remove()
            images.append(Image.fromarray(np.array(canvas.buffer_rgba())[..., :3]))
    palette = images[-1].quantize(128, Image.Quantize.MAXCOVERAGE)  # one for all frames, or colours would flicker
    first, *rest = (image.quantize(palette=palette, dither=Image.Dither.NONE) for image in images)
    durations = [FRAME_MILLISECONDS] * len(rest) + [LAST_FRAME_MILLISECONDS]
    with files.whole_file(path := folder / "boundary.gif") as file:
        first.save(file, "GIF", save_all=True, append_images=rest, duration=durations, loop=0, optimize=False)
    return path
