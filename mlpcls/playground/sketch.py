"""Points on a plane, which can be added to and erased, and the table that they make for training."""

import math
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from mlpcls import files
from mlpcls.config.schema import DataSpec
from mlpcls.data.dataset import Data
from mlpcls.data.splits import DEV, TEST, TRAIN, UNUSED
from mlpcls.errors import InputError

FILE = "points.csv"
DEV_EVERY = 5  # of a class's points on show, one in so many is a dev point
ERASER = 0.04  # its radius, as a share of the window
MARGIN = 0.08


@dataclass(frozen=True)
class Sketch:
    """A *place* is a position in the window, from (0, 0) at the bottom left to (1, 1)."""

    columns: tuple[str, str]
    target: str
    classes: list[str]  # some may have no points yet
    window: np.ndarray  # [2, 2]: the least x and y, then the greatest. It stays put while points are drawn.
    points: np.ndarray  # [n, 2], with NaN for a gap
    labels: np.ndarray
    splits: np.ndarray

    @property
    def places(self) -> np.ndarray:
        return (self.points - self.window[0]) / np.ptp(self.window, axis=0)

    @property
    def on_show(self) -> np.ndarray:
        """The train and dev rows that have a place."""
        return np.flatnonzero((self.splits < TEST) & np.isfinite(self.points).all(axis=1))

    @property
    def split_sizes(self) -> list[int]:
        return [int((self.splits == split).sum()) for split in (TRAIN, DEV, TEST)]

    @property
    def can_train(self) -> bool:
        is_train = self.splits == TRAIN
        return len(np.unique(self.labels[is_train])) > 1 and bool(np.nanstd(self.points[is_train], axis=0).any())

    def at(self, places: np.ndarray) -> np.ndarray:
        return self.window[0] + places * np.ptp(self.window, axis=0)

    def with_points(self, places: np.ndarray, label: int) -> "Sketch":
        """No drawn point becomes a test row: it has been seen."""
        if label >= len(self.classes):
            raise InputError("There is no such class.")
        own = self.splits[(self.labels == label) & (self.splits < TEST)].tolist()
        for _ in places:
            own.append(DEV if (own.count(DEV) + 1) * DEV_EVERY <= len(own) + 1 else TRAIN)
        n_decimals = 4 - math.floor(math.log10(np.ptp(self.window, axis=0).min()))
        return replace(
            self,
            points=np.concatenate([self.points, self.at(places).round(n_decimals)]),
            labels=np.append(self.labels, np.full(len(places), label)),
            splits=np.append(self.splits, own[-len(places) :]),
        )

    def without_points_near(self, places: np.ndarray) -> "Sketch":
        own = self.places
        is_near = np.any([np.hypot(*(own - place).T) <= ERASER for place in places], axis=0)
        kept = ~is_near | (self.splits == TEST)
        return replace(self, points=self.points[kept], labels=self.labels[kept], splits=self.splits[kept])

    def with_another_class(self) -> "Sketch":
        name = next(str(n) for n in range(len(self.classes), 2 * len(self.classes) + 1) if str(n) not in self.classes)
        return replace(self, classes=[*self.classes, name])

    def spec(self) -> DataSpec:
        """Reads the table back. `order` cuts it by row, so that no point changes its split when another is drawn."""
        train, dev, test = self.split_sizes
        return DataSpec(
            path=FILE,
            target=self.target,
            split=(train, dev, test),
            order=self._row_column,
            numeric=self.columns,
            categorical=(self.target,),
            separator=",",
            header=True,
            decimal="point",
            gap_labels="keep",
            spellings="keep",
        )

    def write(self, folder: Path) -> None:
        by_split = np.argsort(self.splits, kind="stable")
        points = [[None if math.isnan(value) else value for value in point] for point in self.points[by_split].tolist()]
        rows = [[i + 1, *points[i], self.classes[label]] for i, label in enumerate(self.labels[by_split].tolist())]
        files.write_csv(folder / FILE, files.csv_lines([[self._row_column, *self.columns, self.target], *rows]))

    def data(self) -> Data:
        """By way of the file, so that it is just what `mlpcls train` will read."""
        from mlpcls.data.load import load_file

        with tempfile.TemporaryDirectory() as folder:
            self.write(Path(folder))
            return load_file(self.spec().model_copy(update={"path": str(Path(folder, FILE))}))

    @property
    def _row_column(self) -> str:
        taken = {name.casefold() for name in (*self.columns, self.target)}
        return next(name for name in ("row", "line", "position", "sequence") if name not in taken)


def blank() -> Sketch:
    return Sketch(
        columns=("x1", "x2"),
        target="label",
        classes=["0", "1"],
        window=np.array([[-2.0, -2.0], [2.0, 2.0]]),
        points=np.empty((0, 2)),
        labels=np.empty(0, int),
        splits=np.empty(0, int),
    )


def sketch_of(data: Data, columns: tuple[str, str]) -> Sketch:
    points = np.stack([np.asarray(data.columns[name]) for name in columns], axis=1)
    seen = points[data.rows_of(TRAIN, DEV)]
    least = np.nanmin(seen, axis=0)
    greatest = np.nanmax(seen, axis=0)
    margin = MARGIN * np.where(greatest > least, greatest - least, 1)
    used = data.splits != UNUSED
    return Sketch(
        columns=columns,
        target=data.target,
        classes=data.classes,
        window=np.stack([least - margin, greatest + margin]),
        points=points[used],
        labels=data.labels[used],
        splits=data.splits[used],
    )
