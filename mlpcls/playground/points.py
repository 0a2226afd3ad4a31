"""Two columns of a data set as points that can be drawn on, and the table that they make for training."""

import functools
import itertools
import tempfile
import threading
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import numpy as np
import polars as pl
from pydantic import BaseModel, Field

from mlpcls import files, limits
from mlpcls.config.schema import DataSpec
from mlpcls.data.builtin import load_builtin
from mlpcls.data.dataset import Data
from mlpcls.data.encoding import fit_encoder
from mlpcls.data.splits import DEV, TEST, TRAIN, UNUSED
from mlpcls.errors import InputError
from mlpcls.report.plots.grid import MAX_NAMED
from mlpcls.spreadsheet import csv_text

FILE = "points.csv"
MAX_ROWS = 100_000
DEV_EVERY = 5  # one in so many of a class's visible points is a dev point
MARGIN = 0.08

# SciPy's import fails on a PyTorch that another thread has half loaded, so whatever may import either takes this.
import_lock = threading.Lock()

Coordinate = Annotated[float, Field(ge=-1e30, le=1e30)]
Radius = Annotated[float, Field(ge=1e-30, le=1e30)]
ClassIndex = Annotated[int, Field(ge=0, lt=MAX_NAMED)]


class Drawing(BaseModel):
    """What the user did on a plane, in order: a point `(x, y, class)`, or the eraser's `(x, y, x radius, y radius)`."""

    n_classes: Annotated[int, Field(le=MAX_NAMED)] = 0
    marks: list[
        tuple[Coordinate, Coordinate, ClassIndex] | tuple[Coordinate, Coordinate, Radius, Radius]
    ] = []


@dataclass(frozen=True)
class Points:
    columns: tuple[str, str]
    target: str
    classes: list[str]  # some may have no points yet
    bounds: (
        np.ndarray
    )  # of the plot: the least x and y, then the greatest. They stay put while points are drawn.
    xy: np.ndarray  # [n, 2], with NaN for a missing value
    labels: np.ndarray
    splits: np.ndarray

    @property
    def split_sizes(self) -> list[int]:
        return [int((self.splits == split).sum()) for split in (TRAIN, DEV, TEST)]

    @property
    def can_train(self) -> bool:
        is_train = self.splits == TRAIN
        return len(np.unique(self.labels[is_train])) > 1 and bool(
            np.nanstd(self.xy[is_train], axis=0).any()
        )

    @property
    def n_outside(self) -> int:
        is_outside = ((self.xy < self.bounds[0]) | (self.xy > self.bounds[1])).any(axis=1)
        return int(is_outside[self.splits < TEST].sum())

    def at(self, positions: np.ndarray) -> np.ndarray:
        """A position in the plot runs from (0, 0) at the bottom left to (1, 1)."""
        return self.bounds[0] + positions * np.ptp(self.bounds, axis=0)

    def with_drawing(self, drawing: Drawing) -> "Points":
        points = self._with_classes(drawing.n_classes)
        order = np.argsort(self.columns)
        for label, marks in itertools.groupby(
            drawing.marks, lambda mark: mark[2] if len(mark) == 3 else None
        ):
            stroke = np.array(list(marks))
            xy = stroke[:, :2][:, order]
            points = (
                points._erased(xy, stroke[:, 2:][:, order])
                if label is None
                else points._added(xy, int(label))
            )
        return points

    def _with_classes(self, n_classes: int) -> "Points":
        prefix = (
            "" if all(map(str.isdigit, self.classes)) else "~"
        )  # sorts last, so the others keep their colours
        names = (
            name
            for n in itertools.count(len(self.classes))
            if (name := f"{prefix}{n}") not in self.classes
        )
        return replace(
            self,
            classes=[
                *self.classes,
                *itertools.islice(names, max(0, n_classes - len(self.classes))),
            ],
        )

    def _added(self, xy: np.ndarray, label: int) -> "Points":
        """No drawn point becomes a test row: it has been seen."""
        n_train, n_dev = np.bincount(self.splits[self.labels == label], minlength=2)[[TRAIN, DEV]]
        splits = []
        for n_points in n_train + n_dev + np.arange(1, len(xy) + 1):
            splits.append(DEV if (n_dev + 1) * DEV_EVERY <= n_points else TRAIN)
            n_dev += splits[-1] == DEV
        return replace(
            self._with_classes(label + 1),
            bounds=np.quantile(
                [*self.bounds, *xy], [0, 1], axis=0
            ),  # other noise may have shrunk the plot
            xy=np.concatenate([self.xy, xy]),
            labels=np.append(self.labels, np.full(len(xy), label)),
            splits=np.append(self.splits, splits),
        )

    def _erased(self, centres: np.ndarray, radii: np.ndarray) -> "Points":
        distances = (
            np.hypot(*((self.xy - xy) / radius).T)
            for xy, radius in zip(centres, radii, strict=True)
        )
        is_inside = np.any([distance <= 1 for distance in distances], axis=0)
        kept = ~is_inside | (self.splits == TEST)
        return replace(self, xy=self.xy[kept], labels=self.labels[kept], splits=self.splits[kept])

    def spec(self) -> DataSpec:
        """Reads the table back. `order` splits it by row, so that no point changes its split when another is drawn."""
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
        columns = [
            pl.Series(self._row_column, 1 + np.arange(len(by_split))),
            *(
                pl.Series(name, values).fill_nan(None)
                for name, values in zip(self.columns, self.xy[by_split].T, strict=True)
            ),
            pl.Series(self.target, self.classes).gather(self.labels[by_split]),
        ]
        files.write_csv(folder / FILE, [csv_text(columns, header=True)])

    def data(self) -> Data:
        """By way of the file, so that it is just what `mlpcls train` will read."""
        with tempfile.TemporaryDirectory() as folder:
            self.write(Path(folder))
            return _read(self.spec().model_copy(update={"path": str(Path(folder, FILE))}))

    def are_still_in(self, spec: DataSpec) -> bool:
        """Whether the table's file, read now, gives these very points."""
        try:
            now = points_of(_read(spec), self.columns)
        except (InputError, OSError, KeyError):
            return False
        pairs = [(now.xy, self.xy), (now.labels, self.labels), (now.splits, self.splits)]
        return now.classes == self.classes and all(
            np.array_equal(*pair, equal_nan=True) for pair in pairs
        )

    @property
    def _row_column(self) -> str:
        taken = {name.casefold() for name in (*self.columns, self.target)}
        return next(name for name in ("row", "line", "position", "sequence") if name not in taken)


def blank_plane() -> Points:
    bounds = np.array([[-2.0, -2.0], [2.0, 2.0]])
    return Points(
        ("x1", "x2"),
        "label",
        ["0", "1"],
        bounds,
        np.empty((0, 2)),
        np.empty(0, int),
        np.empty(0, int),
    )


def points_of(data: Data, columns: tuple[str, str]) -> Points:
    xy = np.stack([np.asarray(data.columns[name]) for name in columns], axis=1)
    seen = xy[data.rows_of(TRAIN, DEV)]
    low, high = np.nanquantile(seen, [0.1, 0.9], axis=0, method="nearest")
    is_outlier = (high > low) & (
        np.abs(seen - (low + high) / 2) > 4 * (high - low)
    )  # it would flatten the plot
    least, greatest = np.nanquantile(np.where(is_outlier, np.nan, seen), [0, 1], axis=0)
    margin = MARGIN * np.where(greatest > least, greatest - least, 1)
    bounds = np.stack([least - margin, greatest + margin])
    used = data.splits != UNUSED
    return Points(
        columns, data.target, data.classes, bounds, xy[used], data.labels[used], data.splits[used]
    )


def _read(spec: DataSpec) -> Data:
    limits.require_at_most(spec.n_samples or 0, MAX_ROWS, "Points in the playground")
    if spec.path is None:
        with import_lock:
            return load_builtin(spec)
    from mlpcls.data.load import load_file

    return load_file(spec)


load = functools.lru_cache(maxsize=8)(_read)


@functools.lru_cache(maxsize=8)
def numeric_columns(spec: DataSpec) -> list[str]:
    """Those that training would keep, so no identifier and no constant."""
    data = load(spec)
    limits.require_at_most(len(data.labels), MAX_ROWS, "Points in the playground")
    limits.require_at_most(len(data.classes), MAX_NAMED, "Classes in the playground")
    names = [name for name in data.columns if data.formats[name].kind == "number"]
    if len(names) > 1:
        numbers = replace(data, columns={name: data.columns[name] for name in names})
        names = [
            number.name
            for number in fit_encoder(numbers, data.rows_of(TRAIN), "none", "keep").numbers
        ]
    if len(names) < 2:
        found = f"only {names[0]!r}" if names else "none"
        raise InputError(f"The playground draws two numeric columns, and the data has {found}.")
    return names
