"""Rows on two axes, their colours, and a model's decision regions over a grid. Nothing here needs matplotlib."""

from dataclasses import dataclass

import numpy as np

from mlpcls.data.categories import UNKNOWN, CategoricalFeature
from mlpcls.data.encoding import Encoder, NumericFeature
from mlpcls.prediction.classifier import Classifier

INK = "#222222"
GREY = "#777777"
# Okabe and Ito's colours, then some of Paul Tol's.
PALETTE = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#CC79A7",
    "#56B4E9",
    "#D55E00",
    "#332288",
    "#999933",
    "#882255",
    "#666666",
)
MAX_NAMED = 30  # classes; their colours repeat after this
MAX_CATEGORIES = 12  # on an axis: the most frequent
MIN_CLUSTER_ROWS = 10
JITTER = 0.36  # of the distance between two categories, either way


@dataclass(frozen=True)
class Axis:
    name: str
    grid: np.ndarray  # evenly spaced, from one end of the axis to the other
    values: np.ndarray  # each row's coordinate, or NaN where it has none
    ticks: dict[float, str] | None = None  # in the place of plain numbers

    @property
    def in_range(self) -> np.ndarray:
        return (self.grid[0] <= self.values) & (self.values <= self.grid[-1])


@dataclass(frozen=True)
class Regions:
    """Each class's cost × probability over a grid, scaled to add up to 1, so that the largest is the prediction."""

    classes: np.ndarray  # those that are predicted somewhere on the grid
    probabilities: np.ndarray  # [y, x, classes]

    @classmethod
    def from_probabilities(cls, probabilities: np.ndarray, costs: np.ndarray | None) -> "Regions":
        weighted = np.nan_to_num(probabilities, nan=1.0) * (1 if costs is None else costs)
        weighted /= weighted.sum(axis=2, keepdims=True)
        predicted = np.unique(weighted.argmax(axis=2))
        return cls(predicted, weighted[..., predicted].astype(np.float32))


@dataclass(frozen=True)
class Panel:
    """A scatter plot of labelled rows, with the decision regions behind them if there is a model to ask."""

    x: Axis
    y: Axis
    classes: list[str]
    labels: np.ndarray
    splits: np.ndarray
    regions: Regions | None = None
    title: str = ""

    @property
    def in_range(self) -> np.ndarray:
        return self.x.in_range & self.y.in_range


class FeatureGrid:
    """The first two columns as axes in their own units, over the range of these encoded rows."""

    def __init__(
        self, encoder: Encoder, inputs: np.ndarray, labels: np.ndarray, resolution: int
    ) -> None:
        self.encoder = encoder
        self.inputs = inputs
        self.labels = labels
        self.resolution = resolution
        has_calendar = encoder.n_numbers > len(encoder.numbers)
        self.is_exact = (
            len(encoder.formats) <= 2 and not encoder.texts and not has_calendar
        )  # it shows every input
        self.is_2d = self.is_exact and len(encoder.formats) == 2

        # A column's axis, with its index in an encoded row and the encoded value at each point of the axis.
        self._columns = [self._number_axis(number) for number in encoder.numbers[:2]]
        self._columns += [self._category_axis(category) for category in encoder.categories[:2]]
        spare = (
            strip_axis("(random jitter)", np.zeros(len(inputs)), [""], resolution, seed)
            for seed in (1, 2)
        )
        self.x, self.y, *_ = [*(axis for axis, _, _ in self._columns), *spare]

    def mesh(self) -> np.ndarray:
        """An encoded row for each point of the grid, x running fastest."""
        mesh = np.zeros((self.resolution**2, self.inputs.shape[1]), np.float32)
        mesh[:, self.encoder.n_numbers + len(self.encoder.categories) :] = (
            UNKNOWN  # no number is missing
        )
        y_steps, x_steps = np.divmod(np.arange(len(mesh)), self.resolution)
        for (_, index, encoded), steps in zip(self._columns, (x_steps, y_steps), strict=False):
            mesh[:, index] = encoded[steps]
        return mesh

    def regions(self, classifier: Classifier) -> Regions:
        with np.errstate(all="ignore"):  # a diverged network overflows
            probabilities = np.exp(classifier.log_probabilities(self.mesh()))
        return Regions.from_probabilities(
            probabilities.reshape(self.resolution, self.resolution, -1), classifier.costs
        )

    def panel(
        self,
        classes: list[str],
        splits: np.ndarray,
        regions: Regions | None = None,
        title: str = "",
    ) -> Panel:
        return Panel(self.x, self.y, classes, self.labels, splits, regions, title)

    def _number_axis(self, feature: NumericFeature) -> tuple[Axis, int, np.ndarray]:
        index, *others = self.encoder.indices(feature.name)
        values = feature.unscale(self.inputs[:, index])
        if feature.flags_gaps:
            values = np.where(self.inputs[:, others[-1]] == UNKNOWN, values, np.nan)
        grid = grid_over(values, self.labels, self.resolution)
        unit = "days since 1970" if feature.format.kind == "date" else feature.format.unit
        return (
            Axis(f"{feature.name} ({unit})" if unit else feature.name, grid, values),
            index,
            feature.scale(grid),
        )

    def _category_axis(self, feature: CategoricalFeature) -> tuple[Axis, int, np.ndarray]:
        index = self.encoder.indices(feature.name)[0]
        own = self.inputs[:, index]
        names = feature.level_names[:MAX_CATEGORIES]
        positions = np.where((own >= 0) & (own < len(names)), own, np.nan)
        axis = strip_axis(feature.name, positions, names, self.resolution, seed=index)
        return axis, index, axis.grid.round()


def class_colours(n_classes: int) -> np.ndarray:
    """RGB rows from 0 to 1. Each further round of the palette is darker or lighter than the first."""
    base = np.array([list(bytes.fromhex(colour[1:])) for colour in PALETTE]) / 255
    return np.resize(np.concatenate([base, 0.55 * base, 0.45 + 0.55 * base]), (n_classes, 3))


def strip_axis(
    name: str, positions: np.ndarray, names: list[str], resolution: int, seed: int = 0
) -> Axis:
    """A strip for each name, in which the rows are jittered."""
    jitter = np.random.default_rng(seed).uniform(-JITTER, JITTER, len(positions))
    grid = np.linspace(-0.499, len(names) - 0.501, resolution)
    return Axis(name, grid, positions + jitter, dict(enumerate(names)))


def grid_over(values: np.ndarray, labels: np.ndarray, resolution: int) -> np.ndarray:
    """A grid that leaves out outliers. A class that lies far from the rest is a cluster, and stays in."""
    is_known = np.isfinite(values)
    low, high = usual_range(values[is_known]) if is_known.any() else (0.0, 0.0)
    ends = np.array([low, high])
    for label in np.flatnonzero(np.bincount(labels[is_known]) >= MIN_CLUSTER_ROWS):
        own = values[is_known & (labels == label)]
        if not low <= np.median(own) <= high:
            ends = np.append(ends, usual_range(own))
    margin = 0.06 * (np.ptp(ends) or abs(ends.max()) or 1.0)
    return np.linspace(ends.min() - margin, ends.max() + margin, resolution)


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
