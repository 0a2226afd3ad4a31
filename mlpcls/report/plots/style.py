"""The style that all figures share, and how users' names get into them as plain, drawable text."""

import contextlib
import io
import logging
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import matplotlib as mpl
import matplotlib.style
import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from mlpcls.messages import printable, shorten
from mlpcls.report.plots.grid import INK

TRAIN_COLOUR = "#999999"
DEV_COLOUR = "#332288"  # not one of the first classes' colours
BESIDE: dict[str, Any] = {
    "loc": "upper left",
    "bbox_to_anchor": (1.02, 1),
}  # where a legend covers nothing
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
    "pdf.fonttype": 42,
    "svg.hashsalt": "mlpcls",
}

log = logging.getLogger(__name__)


class DisplayNames:
    """Finds fonts for users' names. A name that no installed font can draw gets a numbered placeholder."""

    def __init__(self, texts: Iterable[str]) -> None:
        self.families = ["DejaVu Sans"]
        self.placeholders: dict[str, str] = {}
        self.missing = {
            char
            for text in texts
            for char in printable(text)
            if not char.isascii() and not char.isspace()
        }
        fonts = sorted(
            font_manager.fontManager.ttflist,
            key=lambda font: (font.name != "DejaVu Sans", "Sans" not in font.name, font.name),
        )
        # Last Resort "has" every glyph, as a box; bitmap emoji fonts can't be scaled.
        usable = (font.name for font in fonts if font.style == "normal" and font.weight == 400)
        for family in dict.fromkeys(
            name for name in usable if "Last Resort" not in name and "Color Emoji" not in name
        ):
            if not self.missing:
                break
            with contextlib.suppress(OSError, RuntimeError, ValueError):
                font = font_manager.get_font(
                    font_manager.findfont(
                        font_manager.FontProperties(family=[family]), fallback_to_default=False
                    )
                )
                if found := {char for char in self.missing if font.get_char_index(ord(char))}:
                    self.families.append(family)
                    self.missing -= found

    def __call__(self, text: str, kind: str = "column", width: int = 30, n_lines: int = 3) -> str:
        """Wrapped to lines of `width` characters, and shortened only if it needs more than `n_lines`."""
        if self.missing.isdisjoint(text):
            return textwrap.fill(shorten(" ".join(printable(text).split()), n_lines * width), width)
        n_earlier = sum(placeholder.startswith(kind) for placeholder in self.placeholders.values())
        return self.placeholders.setdefault(text, f"{kind} {n_earlier + 1}")

    def of_classes(self, classes: Sequence[str], width: int = 24) -> list[str]:
        """Of more than ten, each has one longer line."""
        names = [
            self(name, "class", *((width, 2) if len(classes) <= 10 else (2 * width, 1)))
            for name in classes
        ]
        return (
            names
            if len(set(names)) == len(names)
            else [f"{i + 1}. {name}" for i, name in enumerate(names)]
        )


@contextlib.contextmanager
def styled(texts: Iterable[str], classes: Sequence[str] = ()) -> Iterator[DisplayNames]:
    """Our style, whatever the user's own matplotlibrc says, with fonts for these texts."""
    names = DisplayNames([*texts, *classes])
    names.of_classes(classes)  # numbers their placeholders in the classes' own order
    with mpl.style.context(["default", SETTINGS | {"font.family": names.families}]):
        yield names
    if key := "; ".join(
        f"{placeholder} is {name}" for name, placeholder in names.placeholders.items()
    ):
        log.warning(
            f"No installed font can draw some names, so figures number them: {printable(key)}"
        )


class StyledFigure(Figure):
    """A figure that keeps its style outside `styled`, although matplotlib makes ticks only when it draws."""

    def __init__(self, width: float, height: float, caption: str = "") -> None:
        super().__init__((width, height), layout="constrained")
        self.caption = " ".join(caption.split())  # the report prints it as text
        self._style: list[Any] = [
            "default",
            SETTINGS | {"font.family": mpl.rcParams["font.family"]},
        ]

    def draw(self, renderer: RendererBase) -> None:
        with mpl.style.context(self._style):
            super().draw(renderer)

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        with mpl.style.context(self._style):
            super().savefig(*args, **kwargs)

    def to_bytes(self, file_format: str = "png") -> bytes:
        buffer = io.BytesIO()
        if (
            file_format == "png"
        ):  # savefig would draw it twice, and compress for longer than it draws
            FigureCanvasAgg(self).print_png(buffer, pil_kwargs={"compress_level": 1})
        else:
            self.savefig(buffer, format=file_format)
        return buffer.getvalue()

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        """For notebooks."""
        return self.to_bytes(), {"width": round(100 * self.get_figwidth())}


def text_width(labels: Iterable[str]) -> float:
    """Of the widest line, roughly, in inches. East Asian characters count double."""
    lines = [line for label in labels for line in label.splitlines()]
    return 0.085 * max(
        (len(line) + sum(ord(char) > 0x2E80 for char in line) for line in lines), default=0
    )


def labels_height(labels: Sequence[str]) -> float:
    """Of an axis that has these labels one above another, in inches."""
    return len(labels) * (0.08 + 0.16 * max(label.count("\n") + 1 for label in labels))


def set_x_ticks(
    axes: Axes, positions: Iterable[float], labels: Sequence[str], inches: float
) -> None:
    """The labels are slanted if they would touch on an axis of that length."""
    if len(labels) * text_width(labels) > inches:
        unwrapped = [label.replace("\n", " ") for label in labels]
        axes.set_xticks(list(positions), unwrapped, rotation=45, ha="right", rotation_mode="anchor")
    else:
        axes.set_xticks(list(positions), labels)


def heat_map(
    values: np.ndarray, rows: list[str], columns: list[str], texts: np.ndarray, **colouring: Any
) -> tuple[StyledFigure, Axes]:
    """A matrix of shaded cells, each with its text."""
    n_characters = max(3, *map(len, texts.flat))
    width = float(np.clip(0.11 * n_characters * len(columns), 3.2, 11))
    height = float(np.clip(max(0.33 * len(rows), labels_height(rows)), 2.8, 11))
    is_slanted = len(columns) * text_width(columns) > width
    slant = 0.7 * text_width(label.replace("\n", " ") for label in columns) if is_slanted else 0
    figure = StyledFigure(width + 0.7 + max(text_width(rows), slant), height + 0.9 + slant)
    axes = figure.add_subplot()
    image = axes.imshow(values, aspect="auto", interpolation="nearest", **colouring)
    set_x_ticks(axes, range(len(columns)), columns, width)
    axes.set_yticks(range(len(rows)), rows)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    size = min(13, 95 * width / len(columns) / n_characters)
    for (i, j), value in np.ndenumerate(values):
        if text := str(texts[i, j]):
            colour = (
                "white" if np.isfinite(value) and image.cmap(image.norm(value))[1] < 0.6 else INK
            )
            axes.text(
                j, i, text, ha="center", va="center", fontsize=size, color=colour, in_layout=False
            )
    return figure, axes
