"""The room that labels need, in inches, and ticks that fit into it."""

from collections.abc import Iterable, Sequence

from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

CHARACTER_WIDTH = 0.085  # on average, at matplotlib's default font size
LINE_HEIGHT = 0.16
LABEL_SPACING = 0.08
FIRST_WIDE_CHARACTER = "\u2e80"  # East Asian scripts start here, and are twice as wide


def text_width(labels: Iterable[str]) -> float:
    """Estimate the width of the widest line among the labels."""
    widest = 0
    for line in "\n".join(labels).splitlines():
        n_wide = sum(char >= FIRST_WIDE_CHARACTER for char in line)
        widest = max(widest, len(line) + n_wide)
    return CHARACTER_WIDTH * widest


def labels_height(labels: Sequence[str]) -> float:
    """Estimate the height of an axis that has these labels, one above another."""
    n_lines = max(label.count("\n") + 1 for label in labels)
    return len(labels) * (LABEL_SPACING + LINE_HEIGHT * n_lines)


def must_slant(labels: Sequence[str], axis_width: float) -> bool:
    """Whether the labels would touch if they stood side by side along an axis."""
    return len(labels) * text_width(labels) > axis_width


def unwrapped(labels: Iterable[str]) -> list[str]:
    """Put each label on one line."""
    return [label.replace("\n", " ") for label in labels]


def set_x_ticks(
    axes: Axes, positions: Iterable[float], labels: Sequence[str], axis_width: float
) -> None:
    """Label the x axis at these positions, with slanted labels if they would touch."""
    if must_slant(labels, axis_width):
        axes.set_xticks(
            list(positions), unwrapped(labels), rotation=45, ha="right", rotation_mode="anchor"
        )
    else:
        axes.set_xticks(list(positions), labels)


def set_date_ticks(axis: Axis) -> None:
    """Label an axis with dates. Its values are days since 1970."""
    # With a narrower range of tick counts, some spans have no interval that fits.
    locator = AutoDateLocator(minticks=2, maxticks=6)
    axis.set_major_locator(locator)
    axis.set_major_formatter(ConciseDateFormatter(locator))
