"""What figures are drawn from: plain arrays, with nothing left to compute by the model."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from mlpcls.metrics import History
from mlpcls.runs.records import Summary

if TYPE_CHECKING:
    from mlpcls.explain.explanation import Explanation

MOST_DAYS = 500_000  # a stand-in such as 9999-12-31 would run an axis off matplotlib's calendar


@dataclass(frozen=True)
class Axis:
    name: str
    grid: np.ndarray  # evenly spaced, from one end of the axis to the other
    points: np.ndarray  # each row's place, or NaN where it has none
    is_date: bool = False
    ticks: dict[float, str] | None = None  # in the place of plain numbers
    is_discrete: bool = False  # it has a band for each tick
    is_probability: bool = False  # of the class that `name` names

    @property
    def holds(self) -> np.ndarray:
        """Which rows lie on it."""
        return (self.grid[0] <= self.points) & (self.points <= self.grid[-1])


@dataclass(frozen=True)
class Regions:
    """Each class's cost × probability over a grid, scaled to add up to 1, so that the largest is the prediction."""

    classes: np.ndarray  # those that are predicted somewhere on the grid
    probabilities: np.ndarray  # [y, x, classes]
    signposts: dict[int, tuple[float, float]] = field(default_factory=dict)  # where to write a class's name


@dataclass(frozen=True)
class Map:
    """Rows placed on a plane."""

    x: Axis
    y: Axis
    note: str  # what the plane is, unless it is all there is to the data
    classes: list[str]
    labels: np.ndarray
    splits: np.ndarray

    @property
    def holds(self) -> np.ndarray:
        return self.x.holds & self.y.holds


@dataclass(frozen=True)
class Panel:
    """A boundary: rows, and the regions behind them."""

    title: str
    map: Map
    regions: Regions | None  # None where there is no model to ask, as after it has diverged
    predictions: np.ndarray | None = None  # of the rows, so that mistakes can be ringed


@dataclass(frozen=True)
class TwoColumns:
    map: Map
    regions: Regions
    probabilities: np.ndarray  # [y, x, classes], with the other columns averaged out
    costs: np.ndarray | None


@dataclass(frozen=True)
class Units:
    """Some of the first layer's units, the most influential first."""

    pictures: np.ndarray  # [units, rows, columns]
    numbers: np.ndarray  # counted from 1
    outgoing: np.ndarray | None  # [units, the next layer's units], or None where these are the outputs
    n_in_layer: int


@dataclass(frozen=True)
class Mistakes:
    pictures: np.ndarray  # [mistakes, rows, columns], the surest first
    labels: np.ndarray
    predictions: np.ndarray
    probabilities: np.ndarray  # of the predictions


@dataclass(frozen=True)
class ScoredRows:
    """Rows of the split that says most about new rows."""

    split: str
    inputs: np.ndarray
    labels: np.ndarray
    log_probabilities: np.ndarray
    predictions: np.ndarray


@dataclass(frozen=True)
class Scene:
    figures: list[str]  # the names of those to draw
    name: str
    is_lab: bool
    summary: Summary
    config_yaml: str
    target: str
    columns: list[tuple[str, str]]  # each column, and what was understood of it
    rarer_class: int | None  # of two
    has_class_weight: bool
    has_diverged: bool
    history: History
    snapshot_epochs: np.ndarray
    gradient_sizes: np.ndarray
    scored: ScoredRows
    data: Map
    # These take the model's time, so each is there only if a figure needs it.
    boundary: Panel | None = None
    best_and_last: list[Panel] | None = None
    two_columns: TwoColumns | None = None
    explanation: "Explanation | None" = None
    units: Units | None = None
    weights: Units | None = None
    mistakes: Mistakes | None = None

    @property
    def classes(self) -> list[str]:
        return self.data.classes
