"""The boundary above two columns, where any flat slice would put rows in regions that they aren't in.

So rows are placed by the model's outputs, in such a way that each lies in the region of its own prediction.
"""

import dataclasses

import numpy as np

from mlpcls import metrics
from mlpcls.report.plots.axes import MOST_BANDS, Rows
from mlpcls.report.plots.palette import MOST_NAMED
from mlpcls.report.plots.plane import to_regions
from mlpcls.report.plots.scene import Axis, Regions

SOFTNESS = 2.0  # log-odds are drawn to scale up to about this, and ever more squeezed beyond it
MOST_LOG_ODDS = 1e4
# Each is drawn if it has room beside those before it.
TICKS = (0.5, 0.1, 0.9, 0.01, 0.99, 0.25, 0.75, 0.0001, 0.9999, 0.001, 0.999, 0.05, 0.95, 0.4, 0.6, 0.45, 0.55)


class Line:
    """Two classes: the probability of the rarer across, and the column that goes most closely with it up the side."""

    def __init__(
        self, rows: Rows, log_probabilities: np.ndarray, costs: np.ndarray | None, rarer: int, name: str
    ) -> None:
        self.rarer = rarer
        cutoff = 0.0 if costs is None else float(_squeeze(np.log(costs[1 - rarer] / costs[rarer])))
        places = self._places(log_probabilities)
        low, high = np.quantile(places, [0.005, 0.995])
        room = max(0.1 * (max(high, cutoff) - min(low, cutoff)), 0.1)  # both sides show, even if one has no rows
        self.ends = (min(low, cutoff - room), max(high, cutoff + room))
        grid = np.linspace(self.ends[0] - room / 3, self.ends[1] + room / 3, rows.resolution)
        self.x = Axis(name, grid, places, ticks=_probability_ticks(grid), is_probability=True)
        y = _closest_column(rows, places)
        margin = 0.01 * np.ptp(y.grid)
        self.y = dataclasses.replace(y, points=y.points.clip(y.grid[0] + margin, y.grid[-1] - margin))

        logits = np.zeros((2, len(grid), 2))
        logits[..., rarer] = _unsqueeze(grid)
        self.regions = to_regions(np.exp(metrics.log_softmax(logits)), costs)
        self.note = "Each row is placed by the model's probability for it, so it lies in the colour of its prediction."
        if y.ticks != {}:
            self.note += " The column up the side only spreads the rows out."
        if (self.y.holds & ~y.holds).any():
            self.note += " Far-off values are drawn at the edge."

    def axes(self, log_probabilities: np.ndarray) -> tuple[Axis, Axis]:
        return dataclasses.replace(self.x, points=self._places(log_probabilities).clip(*self.ends)), self.y

    def _places(self, log_probabilities: np.ndarray) -> np.ndarray:
        finite = _finite(log_probabilities)
        return _squeeze(finite[:, self.rarer] - finite[:, 1 - self.rarer])


class MulticlassProjection:
    """More classes: each has a sector, with the classes that it is confused with beside it.

    A row's lead over the best class on the left moves it along the sector's right edge, and the other way round.
    So it lies on an edge where two classes tie, and at the centre where three do.
    """

    def __init__(self, rows: Rows, log_probabilities: np.ndarray, costs: np.ndarray | None) -> None:
        self.costs = costs
        n_classes = log_probabilities.shape[1]
        n_predicted = np.bincount(metrics.decide(_finite(log_probabilities), costs), minlength=n_classes)
        shown = np.sort(np.argsort(-n_predicted, kind="stable")[:MOST_NAMED])
        self.order = shown[_by_likeness(np.exp(_finite(log_probabilities)[:, shown]))]
        self.width = 2 * np.pi / len(shown)
        self.first_edge = np.pi / 2 if len(shown) > 3 else np.pi / 2 - self.width / 2
        self.radius = max(float(np.nanquantile(np.abs(self._places(log_probabilities)), 0.99)), 0.01)
        self.grid = np.linspace(-1.22, 1.22, rows.resolution) * self.radius
        self.regions = self._regions()
        self.note = (
            "Each row is placed by the model's outputs, so it lies in the colour of its prediction. "
            "The farther out, the surer the model; near a line, a class on that side came close."
        )
        if len(shown) < n_classes:
            self.note += f" Only the {len(shown)} classes that are predicted most often have a region."

    def axes(self, log_probabilities: np.ndarray) -> tuple[Axis, Axis]:
        places = self._places(log_probabilities)
        places *= self.radius / np.maximum(np.abs(places), self.radius)  # drawn in to the rim, within their sectors
        return Axis("", self.grid, places.real, ticks={}), Axis("", self.grid, places.imag, ticks={})

    def _edge(self, sector: np.ndarray | float) -> np.ndarray:
        """The direction in which a sector starts. Places are complex numbers here."""
        return np.exp(1j * (self.first_edge + self.width * sector))

    def _places(self, log_probabilities: np.ndarray) -> np.ndarray:
        n_sectors = len(self.order)
        every = _finite(log_probabilities) + (0 if self.costs is None else np.log(self.costs))
        scores = every[:, self.order]
        sector = scores.argmax(axis=1)
        around = np.take_along_axis(scores, (sector[:, None] + np.arange(n_sectors)) % n_sectors, axis=1)
        over_next = around[:, 0] - around[:, 1 : 1 + n_sectors // 2].max(axis=1)
        over_previous = around[:, 0] - around[:, -(n_sectors // 2) :].max(axis=1)
        places = _squeeze(over_next) * self._edge(sector) + _squeeze(over_previous) * self._edge(sector + 1)
        return np.where(around[:, 0] == every.max(axis=1), places, np.nan)

    def _regions(self) -> Regions:
        """Undoes `_places` for each point of the grid."""
        n_sectors = len(self.order)
        places = self.grid + 1j * self.grid[:, None]
        sector = np.floor((np.angle(places) - self.first_edge) / self.width).astype(int)
        over_next = -(places / self._edge(sector + 1)).imag / np.sin(self.width)
        over_previous = (places / self._edge(sector)).imag / np.sin(self.width)
        odds = np.zeros((*places.shape, n_sectors), np.float32)
        for turn, lead in ((0, np.zeros(places.shape)), (1, over_next), (-1, over_previous)):
            np.put_along_axis(odds, (sector[..., None] + turn) % n_sectors, np.exp(-_unsqueeze(lead))[..., None], 2)
        middles = self._edge(np.arange(n_sectors) + 0.5)
        posts = 1.13 * self.radius * middles / np.maximum(abs(middles.real), abs(middles.imag))  # along the frame
        if n_sectors <= 4:  # there is more room above and below the rows
            posts = self.radius * (0.62 * np.sign(middles.real.round(6)) + 1.13j * np.sign(middles.imag))
        signposts = {int(label): (post.real, post.imag) for label, post in zip(self.order, posts, strict=True)}
        return Regions(self.order, odds / odds.sum(axis=2, keepdims=True), signposts)


def _squeeze(log_odds: np.ndarray) -> np.ndarray:
    return np.arcsinh(log_odds / SOFTNESS)


def _unsqueeze(places: np.ndarray) -> np.ndarray:
    return SOFTNESS * np.sinh(places.clip(-20, 20))


def _finite(log_probabilities: np.ndarray) -> np.ndarray:
    """A diverged network may give anything."""
    return np.nan_to_num(log_probabilities.astype(float)).clip(-MOST_LOG_ODDS, 0)


def _by_likeness(probabilities: np.ndarray) -> list[int]:
    """The classes in a chain, each followed by the one of the rest that shares most probability with it."""
    shared = probabilities.T @ probabilities
    chain = [0]
    while len(chain) < len(shared):
        shared[:, chain[-1]] = -1
        chain.append(int(shared[chain[-1]].argmax()))
    return chain


def _probability_ticks(grid: np.ndarray) -> dict[float, str]:
    ticks: dict[float, str] = {}
    for probability in TICKS:
        place = float(_squeeze(np.log(probability / (1 - probability))))
        if grid[0] < place < grid[-1] and all(abs(place - other) > 0.115 * np.ptp(grid) for other in ticks):
            ticks[place] = f"{100 * probability:g}%"
    return dict(sorted(ticks.items()))


def _closest_column(rows: Rows, places: np.ndarray) -> Axis:
    """That which tells most about the places. It must have a place for each row: no gaps, few categories."""
    encoder = rows.encoder
    names = [number.name for number in encoder.numbers if not number.flags_gaps]
    names += [category.name for category in encoder.categories if len(category.level_names) <= MOST_BANDS]
    if not names:
        return rows.spread_out().axis

    def explained(name: str) -> float:
        values = rows.inputs[:, encoder.places(name)[0]]
        groups = np.searchsorted(np.sort(values), values) * MOST_BANDS // len(values)
        return float((np.bincount(groups, places) ** 2 / np.maximum(np.bincount(groups), 1)).sum())

    return rows.along(max(names, key=explained), bands=True).axis
