"""The data of a scatter plot: rows on two axes, and the decision regions behind them.

Nothing here needs matplotlib.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

JITTER = 0.36  # of the distance between two categories, either way
MARGIN = 0.06  # of an axis's range, added at both ends
MIN_CLUSTER_ROWS = 10  # a class with fewer rows may be left out as outliers

# A value is an outlier if it lies beyond the 10th or the 90th percentile by this many times the
# distance between them. For normal values, that is five standard deviations from the mean.
OUTLIER_DISTANCE = 1.5

MAX_DAYS = 500_000  # from 1970. A date such as 9999-12-31 would run an axis off the calendar.


@dataclass(frozen=True)
class Axis:
    """One axis of a scatter plot, and where the rows lie along it."""

    name: str
    grid: np.ndarray  # evenly spaced, from one end of the axis to the other
    values: np.ndarray  # each row's coordinate, or NaN where it has none
    ticks: dict[float, str] | None = None  # labels by position, instead of plain numbers
    is_date: bool = False  # whether the values are days since 1970, to be labelled as dates

    @property
    def in_range(self) -> np.ndarray:
        """Whether each row lies between the ends of the axis."""
        return (self.grid[0] <= self.values) & (self.values <= self.grid[-1])


@dataclass(frozen=True)
class Regions:
    """A model's decision regions over a grid."""

    classes: np.ndarray  # those that are predicted somewhere on the grid
    # Their cost × probability as `[y, x, classes]`, so that the largest is the prediction.
    probabilities: np.ndarray

    @classmethod
    def from_probabilities(cls, probabilities: np.ndarray, costs: np.ndarray | None) -> "Regions":
        """Make the regions from all classes' probabilities, `[y, x, classes]`."""
        weighted = np.nan_to_num(probabilities, nan=1.0)  # a diverged network gives NaN
        if costs is not None:
            weighted = weighted * costs
        weighted /= weighted.sum(axis=2, keepdims=True)
        predicted = np.unique(weighted.argmax(axis=2))
        return cls(predicted, weighted[..., predicted].astype(np.float32))


@dataclass(frozen=True)
class Panel:
    """A scatter plot of labelled rows, with the decision regions if there is a model to ask."""

    x: Axis
    y: Axis
    classes: list[str]
    labels: np.ndarray
    splits: np.ndarray
    regions: Regions | None = None
    title: str = ""

    @property
    def in_range(self) -> np.ndarray:
        """Whether each row lies inside the plot."""
        return self.x.in_range & self.y.in_range


def strip_axis(
    name: str, codes: np.ndarray, categories: Sequence[str], resolution: int, seed: int = 0
) -> Axis:
    """Return an axis with a strip for each category. The rows are jittered within their strips."""
    jitter = np.random.default_rng(seed).uniform(-JITTER, JITTER, len(codes))
    # The ends stop just short of a half, so that each point of the grid rounds to a category.
    grid = np.linspace(-0.499, len(categories) - 0.501, resolution)
    return Axis(name, grid, codes + jitter, dict(enumerate(categories)))


def grid_over(values: np.ndarray, labels: np.ndarray, resolution: int) -> np.ndarray:
    """Return an evenly spaced grid that covers the values, but for outliers.

    A class that lies far from the rest is a cluster, and is covered too.
    """
    is_known = np.isfinite(values)
    values = values[is_known]
    labels = labels[is_known]
    low, high = usual_range(values) if len(values) else (0.0, 0.0)

    ends = [low, high]
    for label in np.flatnonzero(np.bincount(labels) >= MIN_CLUSTER_ROWS):
        class_values = values[labels == label]
        if not low <= np.median(class_values) <= high:
            ends += usual_range(class_values)

    width = max(ends) - min(ends)
    if width == 0:  # a constant column
        width = abs(high) or 1.0
    return np.linspace(min(ends) - MARGIN * width, max(ends) + MARGIN * width, resolution)


def usual_range(values: np.ndarray) -> tuple[float, float]:
    """Return the smallest and the largest value that is no outlier."""
    low = np.quantile(values, 0.1, method="higher")
    high = np.quantile(values, 0.9, method="lower")
    if low < high:
        distance = OUTLIER_DISTANCE * (high - low)
        usual = values[(low - distance <= values) & (values <= high + distance)]
        return float(usual.min()), float(usual.max())

    # Nearly all values are the same, so the others say what is usual.
    others = values[values != high]
    if len(others) > 2:
        others = np.array(usual_range(others))
    ends = np.append(others, high)
    return float(ends.min()), float(ends.max())
