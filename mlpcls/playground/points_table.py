"""Points as a CSV file, from which `mlpcls train` gets the same rows in the same splits."""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from mlpcls import files
from mlpcls.config.schema import DataSpec
from mlpcls.data.dataset import Data
from mlpcls.playground.points import Points
from mlpcls.playground.sources import read_file
from mlpcls.spreadsheet import csv_text

FILE = "points.csv"
# The first name that is free is used. The points' own columns take three at most.
ROW_COLUMN_NAMES = ("row", "line", "position", "sequence")
WEIGHT_COLUMN_NAMES = ("weight", "row_weight", "sample_weight", "point_weight")


def data_spec(points: Points) -> DataSpec:
    """Return the spec that reads the file back.

    It splits the rows by their order, so that no point changes its split when another is drawn.
    """
    n_train, n_dev, n_test = points.split_sizes
    return DataSpec(
        path=FILE,
        target=points.target,
        split=(n_train, n_dev, n_test),
        order=_unused_name(points, ROW_COLUMN_NAMES),
        weight=_weight_column(points),
        repeats="apart",
        numeric=points.columns,
        categorical=(points.target,),
        separator=",",
        header=True,
        decimal="point",
        gap_labels="keep",
        spellings="keep",
    )


def write(points: Points, folder: Path) -> None:
    """Write the file into this folder: the train rows, then the dev rows, then the test rows."""
    rows = np.argsort(points.splits, kind="stable")
    columns = [pl.Series(_unused_name(points, ROW_COLUMN_NAMES), 1 + np.arange(len(rows)))]
    for name in points.inputs:
        values = points.xy[rows, points.columns.index(name)]
        columns.append(pl.Series(name, values).fill_nan(None))
    weight_column = _weight_column(points)
    if weight_column:
        columns.append(pl.Series(weight_column, points.weights[rows]))
    columns.append(pl.Series(points.target, points.classes).gather(points.labels[rows]))
    files.write_csv(folder / FILE, [csv_text(columns, header=True)])


def as_data(points: Points) -> Data:
    """Write the file and read it back, which gives just what `mlpcls train` will read."""
    with tempfile.TemporaryDirectory() as folder:
        write(points, Path(folder))
        path = str(Path(folder, FILE))
        return read_file(data_spec(points).model_copy(update={"path": path}))


def _weight_column(points: Points) -> str | None:
    """Return the name of the column of row weights, or None if the points need none."""
    if (points.weights == 1).all():
        return None
    return _unused_name(points, WEIGHT_COLUMN_NAMES)


def _unused_name(points: Points, candidates: tuple[str, ...]) -> str:
    """Return the first of these names that neither of the points' columns nor their target has."""
    taken = {name.casefold() for name in (*points.columns, points.target)}
    return next(name for name in candidates if name not in taken)
