"""The look that all figures share, and how users' names get into them as plain, drawable text."""

import contextlib
import io
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import matplotlib as mpl
from matplotlib import dates, font_manager
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator
from PIL import Image

from mlpcls.errors import printable, shorten
from mlpcls.report.plots.palette import INK

DPI = 150
NOTE_GREY = "#666666"
TRAIN_COLOUR = "#999999"
DEV_COLOUR = "#332288"  # not one of the first classes' colours
SETTINGS = {
    "font.size": 10,
    "axes.titlesize": 12,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,  # a fixed place, which spares a costly search for one
    "axes.titlepad": 8,
    "axes.edgecolor": "#999999",
    "axes.axisbelow": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "xtick.color": "#999999",
    "ytick.color": "#999999",
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "xtick.labelsize": 9,
    "ytick.labelsize": 9,
    "text.color": INK,
    "axes.labelcolor": INK,
    "grid.color": "#E4E4E4",
    "grid.linewidth": 0.6,
    "legend.borderaxespad": 0,
    "legend.frameon": False,
    "legend.fontsize": 9,
    "figure.dpi": DPI,
    "text.parse_math": False,  # "$5-$10" is a label, not a formula
    "pdf.fonttype": 42,
    "svg.hashsalt": "mlpcls",
}


class Names:
    """Finds fonts for users' names. A name that no font here can draw gets a number, listed in `key`."""

    def __init__(self, texts: Iterable[str]) -> None:
        self.families = ["DejaVu Sans"]
        self.key: dict[str, str] = {}
        self.missing = {char for text in texts for char in printable(text) if not char.isascii() and not char.isspace()}
        fonts = sorted(
            font_manager.fontManager.ttflist,
            key=lambda font: (font.name != "DejaVu Sans", "Sans" not in font.name, font.name),
        )
        # Last Resort "has" every glyph, as a box; bitmap emoji fonts can't be scaled.
        usable = (font.name for font in fonts if font.style == "normal" and font.weight == 400)
        for family in dict.fromkeys(name for name in usable if "Last Resort" not in name and "Color Emoji" not in name):
            if not self.missing:
                break
            with contextlib.suppress(OSError, RuntimeError, ValueError):
                font = font_manager.get_font(
                    font_manager.findfont(font_manager.FontProperties(family=[family]), fallback_to_default=False)
                )
                if found := {char for char in self.missing if font.get_char_index(ord(char))}:
                    self.families.append(family)
                    self.missing -= found

    def __call__(self, text: str, kind: str = "column", most: int = 40) -> str:
        if self.missing.isdisjoint(text):
            return shorten(" ".join(printable(text).split()), most)
        n_earlier = sum(stand_in.startswith(kind) for stand_in in self.key.values())
        return self.key.setdefault(text, f"{kind} {n_earlier + 1}")

    def of_classes(self, classes: list[str], most: int = 24) -> list[str]:
        names = [self(name, "class", most) for name in classes]
        return names if len(set(names)) == len(names) else [f"{i + 1}. {name}" for i, name in enumerate(names)]


@contextlib.contextmanager
def styled(texts: Iterable[str]) -> Iterator[Names]:
    """Whatever the user's own matplotlibrc says."""
    names = Names(texts)
    defaults: Any = {key: value for key, value in mpl.rcParamsDefault.items() if not key.startswith("backend")}
    with mpl.rc_context(defaults | SETTINGS | {"font.family": names.families}):
        yield names


def text_width(text: str) -> float:
    """Inches at the legend's size, roughly. Capitals and East Asian characters are wider."""
    n_wide = sum(ord(char) > 0x2E80 for char in text)
    return 0.075 * len(text) + 0.02 * sum(map(str.isupper, text)) + 0.055 * n_wide


class Margins(NamedTuple):
    """Inches around the plot. They are given, because measuring them would double the time to draw."""

    left: float = 0.8
    bottom: float = 0.55
    right: float = 0.25
    top: float = 0.45


class StyledFigure(Figure):
    """One that can be shown outside `styled`, although matplotlib makes ticks and picks fonts only when it draws."""

    kept_settings: Any = None

    def keep_style(self) -> None:
        self.kept_settings = {key: value for key, value in dict.items(mpl.rcParams) if not key.startswith("backend")}

    def draw(self, renderer: RendererBase) -> None:
        with self._own_style():
            super().draw(renderer)

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        with self._own_style():
            super().savefig(*args, **kwargs)

    def _own_style(self) -> contextlib.AbstractContextManager[None]:
        return mpl.rc_context(self.kept_settings) if self.kept_settings else contextlib.nullcontext()

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        """For notebooks."""
        return to_bytes(self), {"width": round(100 * self.get_figwidth())}


def new_figure(size: tuple[float, float], margins: Margins, note: str = "") -> Figure:
    """`size` is the plot's own, in inches. The note goes underneath it all."""
    width = margins.left + size[0] + margins.right
    lines = textwrap.wrap(" ".join(note.split()), int(16.5 * (width - 0.3)))
    bottom = margins.bottom + 0.135 * len(lines) + (0.1 if lines else 0)
    height = bottom + size[1] + margins.top
    figure = StyledFigure((width, height))
    FigureCanvasAgg(figure)
    figure.subplots_adjust(margins.left / width, bottom / height, 1 - margins.right / width, 1 - margins.top / height)
    if lines:
        figure.text(0.12 / width, 0.08 / height, "\n".join(lines), fontsize=8, color=NOTE_GREY, va="bottom", gid="note")
    return figure


def legend_above(axes: Axes, title: str) -> None:
    """In a row between the title and the plot, where it can cover nothing. It needs a top margin of 0.7."""
    axes.set_title(title, pad=26)
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1.02), ncols=4, borderpad=0, handlelength=1.6, columnspacing=1.4)


def legend_beside(axes: Axes, handles: Sequence[Artist], n_columns: int = 1) -> None:
    labels = [str(handle.get_label()) for handle in handles]
    axes.legend(handles, labels, loc="upper left", bbox_to_anchor=(1.02, 1), ncols=n_columns, handlelength=1.4)


def legend_width(labels: Iterable[str]) -> float:
    return 0.6 + max(map(text_width, labels), default=0)


def slant_labels(axes: Axes, degrees: float) -> None:
    for label in axes.get_xticklabels():
        label.set(rotation=degrees, horizontalalignment="right", rotation_mode="anchor")


def log_scale(axes: Axes) -> None:
    """Of the y axis, whose label then says so."""
    axes.set_yscale("log")
    axes.set_ylabel(f"{axes.get_ylabel()} (log scale)")
    low, high = axes.get_ylim()
    axes.yaxis.set_major_locator(LogLocator(subs=(1,) if high > 100 * low else (1, 2, 5), numticks=8))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))  # the default writes mathtext
    axes.yaxis.set_minor_locator(NullLocator())


def date_locator() -> dates.AutoDateLocator:
    """With room for fewer ticks, some spans would have no interval that fits."""
    return dates.AutoDateLocator(minticks=2, maxticks=6)


def as_percent(share: float, _: object = None) -> str:
    return f"{100 * share:z.4g}%"


def to_bytes(figure: Figure, file_format: str = "png") -> bytes:
    if file_format == "png":
        return to_png(paint(figure))
    buffer = io.BytesIO()
    figure.savefig(buffer, format=file_format)
    return buffer.getvalue()


def paint(figure: Figure) -> Image.Image:
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return Image.frombuffer("RGBA", canvas.get_width_height(), canvas.buffer_rgba()).convert("RGB")


def to_png(image: Image.Image) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "PNG", compress_level=2, dpi=(DPI, DPI))
    return buffer.getvalue()
