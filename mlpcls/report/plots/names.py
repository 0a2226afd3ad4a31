"""Users' names as text that a figure can draw: their fonts, their line breaks, and placeholders."""

import textwrap
from collections.abc import Iterable, Sequence

from matplotlib import font_manager

from mlpcls.messages import printable, shorten

DEFAULT_FONT = "DejaVu Sans"  # which comes with matplotlib
NORMAL_WEIGHT = 400
# Last Resort "has" every glyph, as a box. Colour emoji are bitmaps, which can't be scaled.
UNUSABLE_FONTS = ("Last Resort", "Color Emoji")
MAX_WRAPPED_CLASSES = 10  # with more, a legend has no room for two lines each


class DisplayNames:
    """Finds the fonts for some texts. A name that no font can draw gets a numbered placeholder."""

    def __init__(self, texts: Iterable[str]) -> None:
        self.families = [DEFAULT_FONT]
        self.placeholders: dict[str, str] = {}  # name -> what the figures show instead

        characters = set(printable("".join(texts)))
        self.undrawable = {char for char in characters if not char.isascii() and not char.isspace()}
        for family in _installed_families():
            if not self.undrawable:
                break
            drawable = _characters_in_font(family, self.undrawable)
            if drawable:
                self.families.append(family)
                self.undrawable -= drawable

    def __call__(self, text: str, kind: str = "column", width: int = 30, n_lines: int = 3) -> str:
        """Wrap a name to at most about `n_lines` lines of `width` characters.

        If it can't be drawn, it becomes its `kind` and a number, such as "class 2".
        """
        if self.undrawable.isdisjoint(text):
            one_line = " ".join(printable(text).split())
            return textwrap.fill(shorten(one_line, n_lines * width), width)
        n_earlier = sum(placeholder.startswith(kind) for placeholder in self.placeholders.values())
        return self.placeholders.setdefault(text, f"{kind} {n_earlier + 1}")

    def of_classes(self, classes: Sequence[str], width: int = 24) -> list[str]:
        """Return the classes' names. They are numbered if shortening has made two of them equal."""
        if len(classes) <= MAX_WRAPPED_CLASSES:
            names = [self(name, "class", width, n_lines=2) for name in classes]
        else:
            names = [self(name, "class", 2 * width, n_lines=1) for name in classes]
        if len(set(names)) == len(names):
            return names
        return [f"{number}. {name}" for number, name in enumerate(names, start=1)]


def _installed_families() -> list[str]:
    """Return the names of the usable fonts: the default, then the sans-serif ones, then others."""
    families = set()
    for font in font_manager.fontManager.ttflist:
        is_regular = font.style == "normal" and font.weight == NORMAL_WEIGHT
        if is_regular and not any(name in font.name for name in UNUSABLE_FONTS):
            families.add(font.name)
    return sorted(families, key=lambda name: (name != DEFAULT_FONT, "Sans" not in name, name))


def _characters_in_font(family: str, characters: set[str]) -> set[str]:
    """Return those of the characters that a font has. A font that fails to load has none."""
    try:
        properties = font_manager.FontProperties(family=[family])
        path = font_manager.findfont(properties, fallback_to_default=False)
        font = font_manager.get_font(path)
        return {char for char in characters if font.get_char_index(ord(char))}
    except (OSError, RuntimeError, ValueError):
        return set()
