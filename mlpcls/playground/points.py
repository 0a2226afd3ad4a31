"""Two columns of a data set, as labelled points on a plane."""

import zlib
from dataclasses import dataclass, replace

import numpy as np

from mlpcls.data.dataset import Data
from mlpcls.data.splits import DEV, TEST, TRAIN, UNUSED

MARGIN = 0.08  # around the points, as a share of their range
# From the middle of a column, in ranges of its central 80%. A value beyond would flatten the plot.
MIN_OUTLIER_DISTANCE = 4
MIN_CLUSTER_POINTS = 2  # of a class that lies far away. One alone may be a typing error.


@dataclass(frozen=True)
class Points:
    """A position in the plot runs from (0, 0) at the bottom left to (1, 1) at the top right."""

    columns: tuple[str, str]  # on the x and the y axis
    inputs: list[str]  # the same two, in the order in which the data set and the network have them
    target: str
    classes: list[str]  # some may have no points yet
    bounds: np.ndarray  # of the plot: [[least x, least y], [greatest x, greatest y]]
    checksum: int  # of the data set's own visible points. Drawing doesn't change it.
    xy: np.ndarray  # [n, 2], with NaN for a missing value
    labels: np.ndarray
    splits: np.ndarray
    weights: np.ndarray
    is_drawn: np.ndarray  # by the user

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

    def take(self, rows: np.ndarray) -> "Points":
        """Return these rows of the points, on the same plot."""
        return replace(
            self,
            xy=self.xy[rows],
            labels=self.labels[rows],
            splits=self.splits[rows],
            weights=self.weights[rows],
            is_drawn=self.is_drawn[rows],
        )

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
        inputs=["x1", "x2"],
        target="label",
        classes=["0", "1"],
        bounds=np.array([[-2.0, -2.0], [2.0, 2.0]]),
        checksum=0,
        xy=np.empty((0, 2)),
        labels=np.empty(0, int),
        splits=np.empty(0, int),
        weights=np.empty(0),
        is_drawn=np.empty(0, bool),
    )


def points_of(data: Data, columns: tuple[str, str]) -> Points:
    """Return the rows that are in a split, as points on these two columns."""
    xy = np.stack([np.asarray(data.columns[name]) for name in columns], axis=1)
    visible_rows = data.rows_of(TRAIN, DEV)
    visible_xy = xy[visible_rows]
    by_name = np.argsort(columns)  # swapped axes show the same points
    points = Points(
        columns=columns,
        inputs=[name for name in data.columns if name in columns],
        target=data.target,
        classes=data.classes,
        bounds=_plot_bounds(visible_xy, data.labels[visible_rows]),
        checksum=zlib.crc32(visible_xy[:, by_name].tobytes()),
        xy=xy,
        labels=data.labels,
        splits=data.splits,
        weights=np.ones(len(xy)) if data.weights is None else data.weights,
        is_drawn=np.zeros(len(xy), bool),
    )
    return points.take(data.splits != UNUSED)


def _plot_bounds(xy: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the corners of a plot that holds all these points but the outliers."""
    return np.stack([_axis_ends(values, labels) for values in xy.T], axis=1)


def _axis_ends(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return an axis's two ends. A class that lies far from the others is no outlier."""
    is_known = ~np.isnan(values)
    values = values[is_known]
    labels = labels[is_known]
    is_outlier = _find_outliers(values)
    for label in np.unique(labels):
        of_class = labels == label
        is_mostly_far = is_outlier[of_class].mean() > 0.5
        if is_mostly_far and of_class.sum() >= MIN_CLUSTER_POINTS:
            is_outlier[of_class] = _find_outliers(values[of_class])
    usual = values[~is_outlier]
    margin = MARGIN * (np.ptp(usual) or 1)
    return np.array([usual.min() - margin, usual.max() + margin])


def _find_outliers(values: np.ndarray) -> np.ndarray:
    """Return which values lie far from the central 80%. If those are all equal, none does."""
    low, high = np.quantile(values, [0.1, 0.9], method="nearest")
    distances = np.abs(values - (low + high) / 2)
    return (high > low) & (distances > MIN_OUTLIER_DISTANCE * (high - low))
