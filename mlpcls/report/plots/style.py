"""The style that all figures share."""

import contextlib
import io
import logging
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import matplotlib as mpl
import matplotlib.style
from matplotlib.backend_bases import RendererBase
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from mlpcls.messages import printable
from mlpcls.report.plots.names import DisplayNames

# Puts a legend beside its axes, where it covers nothing.
BESIDE: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1.02, 1)}

# Puts a legend on one line between the axes and their title, which needs this much padding.
LEGEND_ABOVE: dict[str, Any] = {
    "loc": "lower left",
    "bbox_to_anchor": (0, 1.02),
    "ncols": 4,
    "borderpad": 0,
    "columnspacing": 1,
    "fontsize": 9,
}
TITLE_PAD = 26

SETTINGS: dict[Any, Any] = {
    "axes.titlelocation": "left",
    "axes.titley": 1.0,  # a fixed position, which spares a costly search for one
    "axes.axisbelow": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.color": "#E4E4E4",
    "legend.borderaxespad": 0,
    "legend.frameon": False,
    "legend.handlelength": 1.4,
    "figure.dpi": 150,
    "figure.constrained_layout.w_pad": 0.08,
    "figure.constrained_layout.h_pad": 0.08,
    "text.parse_math": False,  # "$5-$10" is a label, not a formula
    "pdf.fonttype": 42,  # TrueType, whose text can be searched and copied
    "svg.hashsalt": "mlpcls",  # so that a figure's file is the same each time
}
NOTEBOOK_PIXELS_PER_INCH = 100

log = logging.getLogger(__name__)


@contextlib.contextmanager
def styled(texts: Iterable[str], classes: Sequence[str] = ()) -> Iterator[DisplayNames]:
    """Apply our style, whatever the user's matplotlibrc says, with fonts for these names."""
    names = DisplayNames([*texts, *classes])
    names.of_classes(classes)  # numbers their placeholders in the classes' own order
    with mpl.style.context(_style_with_fonts(names.families)):
        yield names
    if names.placeholders:
        key = "; ".join(f"{shown} is {name}" for name, shown in names.placeholders.items())
        log.warning(
            f"No installed font can draw some names, so figures number them: {printable(key)}"
        )


class StyledFigure(Figure):
    """A figure with a caption, which keeps its style after `styled` has ended.

    That is needed because matplotlib makes the ticks only when it draws.
    """

    def __init__(self, width: float, height: float, caption: str = "") -> None:
        super().__init__((width, height), layout="constrained")
        self.caption = " ".join(caption.split())  # the report prints it as text
        self._style = _style_with_fonts(mpl.rcParams["font.family"])

    def draw(self, renderer: RendererBase) -> None:
        with mpl.style.context(self._style):
            super().draw(renderer)

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        with mpl.style.context(self._style):
            super().savefig(*args, **kwargs)

    def to_bytes(self, file_format: str = "png") -> bytes:
        """Return the figure as the content of a PNG, PDF or SVG file."""
        buffer = io.BytesIO()
        if file_format == "png":
            # `savefig` would draw the figure twice, and compress it for longer than it draws.
            FigureCanvasAgg(self).print_png(buffer, pil_kwargs={"compress_level": 1})
        else:
            self.savefig(buffer, format=file_format)
        return buffer.getvalue()

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        """Return the image that a notebook shows, and its width in pixels."""
        return self.to_bytes(), {"width": round(NOTEBOOK_PIXELS_PER_INCH * self.get_figwidth())}


def _style_with_fonts(families: list[str]) -> list[Any]:
    """Return our settings on top of matplotlib's defaults, as `style.context` takes them."""
    return ["default", SETTINGS | {"font.family": families}]
