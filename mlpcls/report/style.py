"""The look that all figures share, and how users' names get into them as plain, drawable text."""

import contextlib
import io
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

import matplotlib as mpl
from matplotlib import font_manager
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from mlpcls.errors import printable, shorten

SETTINGS = {
    "font.size": 10,
    "axes.titlesize": 11,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,  # a fixed place, which spares a costly search for one
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "legend.fontsize": 9,
    "figure.dpi": 150,
    "text.parse_math": False,  # "$5-$10" is a label, not a formula
    "pdf.fonttype": 42,
    "svg.hashsalt": "mlpcls",
}


class Names:
    """Finds fonts for users' names. A name that no font here can draw gets a number, listed in `key`."""

    def __init__(self, texts: Iterable[str]) -> None:
        self.families, self.key = ["DejaVu Sans"], dict[str, str]()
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
        return self.key.setdefault(text, f"{kind} {1 + sum(name.startswith(kind) for name in self.key.values())}")

    def of_classes(self, classes: list[str], most: int = 24) -> list[str]:
        names = [self(name, "class", most) for name in classes]
        return names if len(set(names)) == len(names) else [f"{i + 1}. {name}" for i, name in enumerate(names)]


@contextlib.contextmanager
def styled(texts: Iterable[str]) -> Iterator[Names]:
    """Whatever the user's own matplotlibrc says."""
    names = Names(texts)
    defaults: Any = {key: value for key, value in mpl.rcParamsDefault.items() if not key.startswith("backend")}
    with mpl.rc_context(defaults | SETTINGS | {"font.family": names.families}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "constrained_layout not applied")
        yield names


def text_width(text: str) -> float:
    """Inches at the legend's size, roughly. Capitals and East Asian characters are wider."""
    return sum(0.13 if ord(char) > 0x2E80 else 0.095 if char.isupper() else 0.075 for char in text)


def new_figure(
    width: float = 6.0, height: float = 4.0, margins: tuple[float, float, float, float] | None = None
) -> Figure:
    """Margins are inches: left, bottom, right, top. Without them they are measured, which doubles the time to draw."""
    figure = Figure((width, height), layout=None if margins else "constrained")
    FigureCanvasAgg(figure)
    if margins:
        left, bottom, right, top = margins
        figure.subplots_adjust(left / width, bottom / height, 1 - right / width, 1 - top / height)
    return figure


def render(figure: Figure, file_format: str = "png") -> bytes:
    buffer = io.BytesIO()
    options: dict[str, Any] = {"pil_kwargs": {"compress_level": 2}} if file_format == "png" else {}
    figure.savefig(buffer, format=file_format, **options)
    return buffer.getvalue()
