"""A column as an axis in its own units, with a range that outliers don't set."""

from dataclasses import dataclass

import numpy as np

from mlpcls.data.categories import UNKNOWN, CategoricalFeature
from mlpcls.data.encoding import Encoder, NumericFeature
from mlpcls.report.plots.scene import MOST_DAYS, Axis

MOST_BANDS = 12  # of a category's values, the most frequent
MOST_NUMBER_BANDS = 10
SMALLEST_BAND = 0.002  # of the rows. The model knows too little of a rarer value to give it room.
FEWEST_CLUSTER_ROWS = 10
JITTER = 0.36  # of a band's width, either way


@dataclass(frozen=True)
class ColumnAxis:
    axis: Axis
    place: int | None  # in an encoded row; None for an axis that only spreads rows out
    inputs: np.ndarray  # what that place holds at each point of the axis's grid


@dataclass(frozen=True)
class Rows:
    """Encoded rows to be placed on axes of `resolution` points."""

    encoder: Encoder
    inputs: np.ndarray
    resolution: int
    labels: np.ndarray | None = None

    @property
    def drawable(self) -> dict[str, NumericFeature | CategoricalFeature]:
        """The columns that can be an axis, which texts can't."""
        columns: list[NumericFeature | CategoricalFeature] = [*self.encoder.numbers, *self.encoder.categories]
        return {column.name: column for column in columns}

    def along(self, name: str, bands: bool = False) -> ColumnAxis:
        """With `bands`, a number with few values gets a band for each, as a category does, so its rows can be seen."""
        column = self.drawable[name]
        place, *others = self.encoder.places(name)
        inputs = self.inputs[:, place]
        if isinstance(column, CategoricalFeature):
            codes = np.arange(min(len(column.level_names), MOST_BANDS))
            is_usual = (inputs == codes[:, None]).mean(axis=1) >= SMALLEST_BAND
            codes = codes[is_usual] if is_usual.any() else codes
            return self._banded(name, inputs, codes, np.take(column.level_names, codes).tolist())

        if column.flags_gaps:
            inputs = np.where(self.inputs[:, others[-1]] == UNKNOWN, inputs, np.nan)
        distinct = np.unique(inputs[~np.isnan(inputs)])
        is_date = column.format.kind == "date"
        if bands and not is_date and 0 < len(distinct) <= MOST_NUMBER_BANDS:
            values = column.unscale(distinct)
            digits = 2 - int(np.floor(np.log10(np.diff(values).min(initial=np.ptp(values)) or 1)))
            return self._banded(name, inputs, distinct, [f"{value:z,.12g}" for value in values.round(digits)])
        points = column.unscale(inputs)
        grid = self.span(points)
        title = f"{name} ({column.format.unit})" if column.format.unit else name
        axis = Axis(title, grid, points, is_date=is_date and bool(np.abs(grid).max() < MOST_DAYS))
        return ColumnAxis(axis, place, column.scale(grid))

    def spread_out(self, seed: int = 0) -> ColumnAxis:
        grid = np.linspace(-0.4, 0.4, self.resolution)
        return ColumnAxis(Axis("(rows spread out to be seen)", grid, self._jitter(seed), ticks={}), None, grid)

    def principal_axes(self) -> list[Axis]:
        """The two directions in which the scaled numbers vary most."""
        numbers = self.inputs[:, : len(self.encoder.numbers)].astype(float)
        low, high = np.quantile(numbers, [0.005, 0.995], axis=0)
        tamed = numbers.clip(low, high)
        mean = tamed.mean(axis=0)
        tamed -= mean
        directions = np.random.default_rng(0).normal(size=(numbers.shape[1], min(numbers.shape[1], 8)))
        for _ in range(6):  # power iteration, which stays quick with thousands of columns
            directions = np.linalg.qr(tamed.T @ (tamed @ directions)).Q
        _, lengths, turns = np.linalg.svd(tamed @ directions, full_matrices=False)
        places = (numbers - mean) @ directions @ turns.T
        shares = lengths**2 / (np.square(tamed).sum() or 1)
        return [
            Axis(f"PC {i + 1} ({shares[i]:.0%} of variance)", self.span(places[:, i]), places[:, i]) for i in (0, 1)
        ]

    def span(self, points: np.ndarray) -> np.ndarray:
        """A grid over the usual points. A class that lies far from the rest is a cluster, and no outlier."""
        is_known = np.isfinite(points)
        low, high = usual_range(points[is_known]) if is_known.any() else (0.0, 0.0)
        ends = np.array([low, high])
        if self.labels is not None:
            for label in np.flatnonzero(np.bincount(self.labels[is_known]) >= FEWEST_CLUSTER_ROWS):
                own = points[is_known & (self.labels == label)]
                if not low <= np.median(own) <= high:
                    ends = np.append(ends, usual_range(own))
        margin = 0.06 * (np.ptp(ends) or abs(ends.max()) or 1.0)
        return np.linspace(ends.min() - margin, ends.max() + margin, self.resolution)

    def _banded(self, name: str, inputs: np.ndarray, values: np.ndarray, names: list[str]) -> ColumnAxis:
        place = self.encoder.places(name)[0]
        points = np.where(np.isin(inputs, values), np.searchsorted(values, inputs) + self._jitter(place), np.nan)
        grid = np.linspace(-0.499, len(values) - 0.501, self.resolution)
        axis = Axis(name, grid, points, ticks=dict(enumerate(names)), is_discrete=True)
        return ColumnAxis(axis, place, values[grid.round().astype(int)])

    def _jitter(self, seed: int) -> np.ndarray:
        return np.random.default_rng(seed).uniform(-JITTER, JITTER, len(self.inputs))


def usual_range(values: np.ndarray) -> tuple[float, float]:
    """Of the values near the middle four fifths. Of normal ones, that is all within five standard deviations."""
    low = np.quantile(values, 0.1, method="higher")
    high = np.quantile(values, 0.9, method="lower")
    if low >= high:  # nearly all are the same, so the others say what is usual
        others = values[values != high]
        ends = [high, *(usual_range(others) if len(others) > 2 else others)]
        return float(min(ends)), float(max(ends))
    reach = 1.5 * (high - low)
    usual = values[(low - reach <= values) & (values <= high + reach)]
    return float(usual.min()), float(usual.max())
