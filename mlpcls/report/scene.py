"""What figures are drawn from: plain arrays, with nothing left to compute by the model."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Axis:
    name: str
    grid: np.ndarray
    points: np.ndarray  # of the rows on show
    is_date: bool = False
    ticks: tuple[str, ...] = ()  # categories, at 0, 1, 2…


@dataclass(frozen=True)
class Regions:
    """A model's probabilities over a grid, `[y, x, classes]`, for the classes that lead somewhere on it."""

    classes: np.ndarray
    probabilities: np.ndarray


@dataclass(frozen=True)
class Map:
    """Rows placed on a plane."""

    x: Axis
    y: Axis
    note: str  # what the plane is, unless it is all there is to the data
    classes: list[str]
    labels: np.ndarray
    splits: np.ndarray


@dataclass(frozen=True)
class Scene:
    name: str
    summary: dict[str, Any]  # metrics.json
    config_yaml: str
    columns: list[tuple[str, str]]  # each column, and what was understood of it
    history: np.ndarray
    map: Map
    regions: Regions
    log_probabilities: np.ndarray  # of the rows on the map
    units: np.ndarray | None  # [units, y, x]: the first layer's outputs, where there are two features
    snapshot_epochs: np.ndarray
    gradient_sizes: np.ndarray
    importances: dict[str, float]

    @property
    def held_out(self) -> str:
        return next(split for split in ("test", "dev", "train") if self.summary[split])


@dataclass(frozen=True)
class Panel:
    """One of several boundaries side by side."""

    title: str
    map: Map
    regions: Regions | None  # None for a model that diverged
