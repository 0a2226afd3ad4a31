"""Two columns of a data set, as labelled points on a plane."""

from dataclasses import dataclass

import numpy as np

from mlpcls.data.dataset import Data
from mlpcls.data.splits import DEV, TEST, TRAIN, UNUSED

MARGIN = 0.08  # around the points, as a share of their range
# From the middle of a column, in ranges of its central 80%. A value beyond would flatten the plot.
MIN_OUTLIER_DISTANCE = 4


@dataclass(frozen=True)
class Points:
    """A position in the plot runs from (0, 0) at the bottom left to (1, 1) at the top right."""

    columns: tuple[str, str]
    target: str
    classes: list[str]  # some may have no points yet
    bounds: np.ndarray  # of the plot: [[least x, least y], [greatest x, greatest y]]
    xy: np.ndarray  # [n, 2], with NaN for a missing value
    labels: np.ndarray
    splits: np.ndarray

    @property
    def split_sizes(self) -> list[int]:
        return [int((self.splits == split).sum()) for split in (TRAIN, DEV, TEST)]

    @property
    def is_visible(self) -> np.ndarray:
        """Which points the page may show: all but the test rows."""
        return self.splits != TEST

    @property
    def can_train(self) -> bool:
        """Whether the training points have two classes or more, and don't all lie on one spot."""
        is_train = self.splits == TRAIN
        if len(np.unique(self.labels[is_train])) < 2:
            return False
        return bool(np.nanstd(self.xy[is_train], axis=0).any())

    @property
    def n_outside(self) -> int:
        """How many visible points lie outside the plot."""
        least, greatest = self.bounds
        is_outside = ((self.xy < least) | (self.xy > greatest)).any(axis=1)
        return int(is_outside[self.is_visible].sum())

    @property
    def spans(self) -> np.ndarray:
        """The plot's width and height, in the columns' units."""
        return self.bounds[1] - self.bounds[0]

    def values_at(self, positions: np.ndarray) -> np.ndarray:
        """Convert positions in the plot to the columns' values."""
        return self.bounds[0] + positions * self.spans

    def positions_of(self, xy: np.ndarray) -> np.ndarray:
        """Convert the columns' values to positions in the plot."""
        return (xy - self.bounds[0]) / self.spans


def blank_plane() -> Points:
    """Return a plane that has two classes and no points."""
    return Points(
        columns=("x1", "x2"),
        target="label",
        classes=["0", "1"],
        bounds=np.array([[-2.0, -2.0], [2.0, 2.0]]),
        xy=np.empty((0, 2)),
        labels=np.empty(0, int),
        splits=np.empty(0, int),
    )


def points_of(data: Data, columns: tuple[str, str]) -> Points:
    """Return the rows that are in a split, as points on these two columns."""
    xy = np.stack([np.asarray(data.columns[name]) for name in columns], axis=1)
    is_used = data.splits != UNUSED
    return Points(
        columns=columns,
        target=data.target,
        classes=data.classes,
        bounds=_plot_bounds(xy[data.rows_of(TRAIN, DEV)]),
        xy=xy[is_used],
        labels=data.labels[is_used],
        splits=data.splits[is_used],
    )


def _plot_bounds(xy: np.ndarray) -> np.ndarray:
    """Return the corners of a plot that holds all these points but the outliers."""
    low, high = np.nanquantile(xy, [0.1, 0.9], axis=0, method="nearest")
    distances = np.abs(xy - (low + high) / 2)
    is_outlier = (high > low) & (distances > MIN_OUTLIER_DISTANCE * (high - low))
    usual = np.where(is_outlier, np.nan, xy)
    least = np.nanmin(usual, axis=0)
    greatest = np.nanmax(usual, axis=0)
    margin = MARGIN * np.where(greatest > least, greatest - least, 1)
    return np.stack([least - margin, greatest + margin])
