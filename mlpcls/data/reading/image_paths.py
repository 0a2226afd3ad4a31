"""Gives a table whose rows name image files a further column, with those files' pixels."""

import collections
import dataclasses
import functools
import itertools
import logging
import math
import os
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path

import numpy as np
import polars as pl

from mlpcls.data.identifiers import IDENTIFIER
from mlpcls.data.reading import images
from mlpcls.data.reading.columns import Format, ImageFormat
from mlpcls.data.reading.images import IMAGE_FILE
from mlpcls.data.reading.listing import MAX_LISTED_FILES, files_in, split_of_path
from mlpcls.data.reading.parsing import as_cells
from mlpcls.data.reading.table import Table
from mlpcls.errors import InputError
from mlpcls.memory import require_memory
from mlpcls.messages import brief, count
from mlpcls.migrations import older_images
from mlpcls.migrations.reader_rules import CURRENT_RULES, ReaderRules
from mlpcls.progress import progress

N_PROBED_ROWS = 10  # for a quick look at every column of every table
N_EXAMINED_ROWS = 100
BYTES_PER_VALUE = 4  # an estimate, to refuse early what won't fit in memory

FindFile = Callable[[str], Path | None]  # takes a cell

log = logging.getLogger(__name__)


class ImageFinder:
    """Finds the image file that a cell names, near the table that holds the cell."""

    def __init__(self, folder: Path, table_name: str = "") -> None:
        self.folder = folder
        self.split = split_of_path(table_name)

    def __call__(self, cell: str) -> Path | None:
        """Return the file, or None if there is none or several fit equally well."""
        path = cell.replace("\\", "/")
        if not path or path.startswith("//"):  # on Windows, that would contact another computer
            return None
        return self._by_path(path) or self._by_name(path)

    def _by_path(self, path: str) -> Path | None:
        """Follow a path from the folder. It may have been written higher up or on another disk."""
        if not IMAGE_FILE.search(path):
            return None
        names = [name for name in path.split("/") if name]
        tails = ["/".join(names[start:]) for start in range(1, len(names))]
        candidates = [self.folder / path, self.folder / ".." / path]
        candidates += [self.folder / tail for tail in tails]
        for candidate in candidates:
            if os.path.isfile(candidate):  # noqa: PTH113, since Path raises at too long a name
                return candidate
        return None

    def _by_name(self, path: str) -> Path | None:
        """Search the subfolders for a file whose path ends so, with or without its suffix."""
        if path.startswith("/") or ":" in path:  # an absolute path or a link needs no search
            return None
        matches = []
        for file in self._files_by_name.get(path.rpartition("/")[2], []):
            if file.endswith(f"/{path}") or f"/{IMAGE_FILE.sub('', file)}".endswith(f"/{path}"):
                matches.append(file)
        if len(matches) > 1:  # test.csv means test/1.png, and not train/1.png
            matches = [file for file in matches if split_of_path(file) == self.split]
        if len(matches) != 1:
            return None
        return self.folder / matches[0]

    @functools.cached_property
    def _files_by_name(self) -> dict[str, list[str]]:
        """The paths of the images in the folder, by their names with and without the suffix."""
        try:
            files = files_in(self.folder)
        except InputError:  # the table lies in a folder that is too large to search
            return {}
        by_name = collections.defaultdict(list)
        for file in filter(IMAGE_FILE.search, files):
            name = file.rpartition("/")[2]
            by_name[name].append(file)
            by_name[IMAGE_FILE.sub("", name)].append(file)
        return by_name


def find_path_column(
    chunk: pl.DataFrame, find: FindFile, ignored: Collection[str], allows_stems: bool
) -> str | None:
    """Return the first column in which most cells name an image file that exists, or None.

    With `allows_stems`, distinct ids count too, if they are the files' names without a suffix.
    """
    with_suffix = []
    others = []
    for column in chunk.head(N_EXAMINED_ROWS):
        if column.name in ignored or column.dtype.is_nested():
            continue
        probed = column.head(N_PROBED_ROWS).to_list() if column.dtype == pl.String else []
        if any(IMAGE_FILE.search(cell or "") for cell in probed):
            with_suffix.append(column)
        elif allows_stems and column.is_unique().all():
            others.append(column)

    for column in with_suffix + others:
        cells = [cell for cell in as_cells(column) if cell]
        n_found = sum(find(cell) is not None for cell in cells)
        if n_found > len(cells) / 2:
            return column.name
    return None


def with_training_images(
    table: Table, find: FindFile, ignored: Collection[str], allows_stems: bool
) -> Table:
    """Return a table to train on, with the pixels of any images that a column names."""
    first = next(table.chunks, None)
    if first is None:
        return table
    table = dataclasses.replace(table, chunks=itertools.chain([first], table.chunks))
    column = find_path_column(first, find, {*ignored, *table.index}, allows_stems)
    if column is None:
        return table

    cells = as_cells(first[column])
    sampled_cells = cells.gather_every(1 + len(cells) // images.N_EXAMINED_IMAGES)
    files = [file for file in map(find, sampled_cells) if file is not None]
    log.info(f"{'Images':12}the files that {column!r} names. To leave them out, drop that column.")
    return with_pixels(table, f"{column} (pixels)", images.choose_format(files, column), find)


def with_model_images(table: Table, formats: Mapping[str, Format], find: FindFile) -> Table:
    """Return a table with the pixels that a model needs, if it names their files instead."""
    for name, fmt in formats.items():
        if fmt.image is None or name in table.names:
            continue
        column = table.lookup_all([fmt.image.column]).get(fmt.image.column)
        if column is None:
            raise InputError(
                f"{table.origin}: missing the column {fmt.image.column!r}, "
                "which names each row's image file."
            )
        table = with_pixels(table, name, dataclasses.replace(fmt.image, column=column), find)
    return table


def with_pixels(
    table: Table, name: str, fmt: ImageFormat, find: FindFile, rules: ReaderRules = CURRENT_RULES
) -> Table:
    """Add the column `name`, with the pixels of each row's image, or null if it can't be read."""

    def add_pixels() -> Iterator[pl.DataFrame]:
        for chunk in table.chunks:
            cells = as_cells(chunk[fmt.column]).to_list()
            pixels = _read_pixels(cells, fmt, find, rules, table.origin)
            yield chunk.hstack([pixels.alias(name)])

    return dataclasses.replace(
        table,
        names=[*table.names, name],
        chunks=add_pixels(),
        unusable=table.unusable | {fmt.column: IDENTIFIER},
        images=table.images | {name: fmt},
    )


def _read_pixels(
    cells: list[str], fmt: ImageFormat, find: FindFile, rules: ReaderRules, origin: str
) -> pl.Series:
    """Return the pixels of the files that the cells name, and warn of the unreadable ones."""
    read_image = images.read_image if rules.keeps_depth_of_images else older_images.read_image
    require_memory(len(cells) * math.prod(fmt.shape) * BYTES_PER_VALUE, f"{origin}: its images")
    arrays = [np.zeros(fmt.shape, np.uint8)]  # so that there is one, even if no cell is filled
    positions: list[int | None] = []  # of each cell's array
    unreadable = []
    with progress(len(cells), "image") as advance:
        for cell in cells:
            file = find(cell)
            pixels = None if file is None else read_image(file, fmt)
            if pixels is None:
                positions.append(None)
                unreadable.append(cell)
            else:
                positions.append(len(arrays))
                arrays.append(pixels)
            advance(len(positions), lambda: f"read from {Path(origin).name}")

    _report_unreadable([cell for cell in unreadable if cell], len(arrays) - 1, origin)
    return pl.Series(np.stack(arrays)).gather(pl.Series(positions, dtype=pl.UInt32))


def _report_unreadable(names: list[str], n_read: int, origin: str) -> None:
    """Warn of the files that gave no image. Raise if they are the majority."""
    if not names:
        return
    files = f"{count(len(names), 'file')} that can't be found or read as an image"
    listed = brief(names, MAX_LISTED_FILES)
    if len(names) > n_read:
        raise InputError(f"{origin}: {files}: {listed}.")
    log.warning(f"{origin}: skipped {files}: {listed}.")
