"""Finds a table that lists a folder's images, since its labels may overrule the subfolders."""

import contextlib
import dataclasses
from pathlib import Path
from typing import NamedTuple

import polars as pl

from mlpcls.data.reading import image_paths
from mlpcls.data.reading.folder_tables import OpenFile
from mlpcls.data.reading.listing import Listing, split_of_path
from mlpcls.data.reading.parsing import as_cells
from mlpcls.data.reading.table import Table
from mlpcls.errors import InputError

MAX_EXAMINED_TABLES = 10


class ImageIndex(NamedTuple):
    """A table that lists a folder's images."""

    table: Table
    rows: pl.DataFrame  # a sample
    files: list[Path | None]  # of those rows


def find_index(path: Path, tables: list[str], open_file: OpenFile) -> ImageIndex | None:
    """Return the first table that has a column which names the images, or None."""
    training_first = sorted(tables, key=lambda file: split_of_path(file) != "train")
    for file in training_first[:MAX_EXAMINED_TABLES]:
        with contextlib.suppress(InputError):  # what can't be read as a table lists nothing
            table = open_file(file)
            chunk = next(table.chunks, pl.DataFrame())
            find = image_paths.ImageFinder(path, file)
            column = image_paths.find_path_column(chunk, find, table.index, allows_stems=True)
            if column is not None:
                rows = chunk.gather_every(1 + len(chunk) // image_paths.N_EXAMINED_ROWS)
                return ImageIndex(table, rows, [find(cell) for cell in as_cells(rows[column])])
    return None


def check_classes(listing: Listing, index: ImageIndex | None) -> Listing:
    """Record a problem if a table lists the images, and none of its columns has their classes.

    The folders are then likely to be mere parts, such as images_1 and images_2.
    """
    if index is None or listing.problem or index.rows.width == 1:
        return listing
    label_by_file = {listing.folder / file: label for file, label in listing.labels.items()}
    labels = [label_by_file.get(file) if file else None for file in index.files]
    if any(_matches_labels(column, labels) for column in index.rows):
        return listing
    problem = (
        f"{Path(index.table.origin).name} lists the images, and no column of it matches their "
        "folders. Name its column of labels with --target. If the folders are the classes, move "
        "the table out."
    )
    return dataclasses.replace(listing, problem=problem)


def _matches_labels(column: pl.Series, labels: list[str | None]) -> bool:
    """Return whether each of a column's values goes with one label, as 0 does with cat."""
    pairs = {pair for pair in zip(as_cells(column), labels, strict=True) if pair[1] is not None}
    n_values = len({value for value, _ in pairs})
    n_labels = len({label for _, label in pairs})
    return len(pairs) == n_values == n_labels
