"""Each of a run's figures by its name, and the files that they are written to."""

import contextlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING

from matplotlib.figure import Figure

from mlpcls import files
from mlpcls.report import page
from mlpcls.report.plots import charts, curves, explaining, maps, tiles
from mlpcls.report.plots.scene import Scene
from mlpcls.report.plots.style import Margins, Names, StyledFigure, new_figure, paint, styled, to_bytes, to_png

if TYPE_CHECKING:
    from mlpcls.explain.explanation import Explanation

Written = tuple[list[Path], dict[str, str]]  # the files, and the stand-ins for names that no font could draw


def _importance(scene: Scene, names: Names) -> Figure:
    assert scene.explanation is not None
    return explaining.importance(scene.explanation, names)


def _effects(scene: Scene, names: Names) -> Figure:
    assert scene.explanation is not None
    return explaining.effects(scene.explanation, names)


DRAWERS: dict[str, Callable[[Scene, Names], Figure]] = {
    "boundary": maps.boundary,
    "data": maps.data,
    "two_columns": maps.two_columns,
    "last_epoch": maps.last_epoch,
    "loss": curves.loss,
    "accuracy": curves.accuracy,
    "gradients": curves.gradients,
    "confusion": charts.confusion,
    "precision_recall": charts.precision_recall,
    "roc": charts.roc,
    "calibration": charts.calibration,
    "units": tiles.units,
    "weights": tiles.weights,
    "mistakes": tiles.mistakes,
    "importance": _importance,
    "effects": _effects,
}


def draw(scene: Scene, name: str) -> tuple[Figure, dict[str, str]]:
    with _styled_for(scene) as names:
        figure = DRAWERS[name](scene, names)
        assert isinstance(figure, StyledFigure)
        figure.keep_style()
    return figure, names.key


def write_figures_and_page(scene: Scene, folder: Path, file_format: str) -> Written:
    pngs = {}
    contents = {}
    with _styled_for(scene) as names, ThreadPoolExecutor(1) as compressor:  # it works while the next figure is drawn
        for name in scene.figures:
            figure = DRAWERS[name](scene, names)
            pngs[name] = compressor.submit(to_png, paint(figure))
            if file_format != "png":
                contents[name] = to_bytes(figure, file_format)
    images = {name: png.result() for name, png in pngs.items()}
    written = {folder / f"{name}.{file_format}": contents.get(name, images[name]) for name in images}
    written[folder / "report.html"] = page.page(scene, images, names.key).encode()
    for path, content in written.items():
        files.write_bytes(path, content)
    return list(written), names.key


def write_explanation(explanation: "Explanation", folder: Path) -> Written:
    drawers = {"importance": explaining.importance} if explanation.importances else {}
    if explanation.partial_dependence:
        drawers["effects"] = explaining.effects
    with styled(explaining.texts_of(explanation)) as names:
        names.of_classes(explanation.classes)  # numbers them in their own order
        for name, drawer in drawers.items():
            files.write_bytes(folder / f"{name}.png", to_bytes(drawer(explanation, names)))
    return [folder / f"{name}.png" for name in drawers], names.key


def rehearse() -> None:
    """matplotlib loads fonts and modules for its first figure, which can be done while the network trains."""
    with styled([]):
        figure = new_figure((0.5, 0.5), Margins())
        figure.add_subplot().contour([[0, 1], [1, 2]], levels=[1])
        to_bytes(figure)


@contextlib.contextmanager
def _styled_for(scene: Scene) -> Iterator[Names]:
    parts = [scene.boundary, scene.two_columns, *(scene.best_and_last or [])]
    planes = [scene.data, *(part.map for part in parts if part)]
    texts = [text for plane in planes for text in maps.texts_of(plane)]
    if scene.explanation:
        texts += explaining.texts_of(scene.explanation)
    with styled(texts) as names:
        names.of_classes(scene.classes)  # numbers them in their own order
        yield names
