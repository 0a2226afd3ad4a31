"""A spreadsheet's sheet as blocks of rows of cells."""

import datetime
import itertools
import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mlpcls import limits
from mlpcls.config.schema import Reading
from mlpcls.data.reading.header import name_key
from mlpcls.data.reading.records import Block
from mlpcls.errors import InputError, brief, suggest


def sheet_blocks(path: Path, reading: Reading, wanted: set[str]) -> Iterator[Block]:
    """The rows of the sheet that `reading` names, or else of the one that holds the wanted column names."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        _check_workbook_size(path)
        book = CalamineWorkbook.from_path(path)
        sheet = book.get_sheet_by_name(_choose_sheet(book, path, reading.sheet, wanted), load_merged_cells=False)
    except (CalamineError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path}: can't be read as a spreadsheet ({error}).") from None
    rows, line = sheet.iter_rows() if sheet.height else iter([]), 1
    while batch := list(itertools.islice(rows, max(1000, 2**20 // max(sheet.width, 1)))):
        yield Block.from_rows([[_cell_text(cell) for cell in row] for row in batch], range(line, line + len(batch)))
        line += len(batch)


def _check_workbook_size(path: Path) -> None:
    """A sheet is loaded as a full rectangle, so one far-off cell can cost as much as a huge table."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        unpacked = sum(entry.file_size for entry in archive.infolist())
        limits.require_at_most(unpacked, limits.UNPACKED_BYTES, f"{path}: unpacked bytes")
        for name in archive.namelist():
            with archive.open(name) as entry:
                corner = re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', entry.read(4096))
            if corner:
                width = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(corner[1])))
                limits.require_at_most(width * int(corner[2]), limits.SHEET_CELLS, f"{path}: cells in a sheet")


def _choose_sheet(book: Any, path: Path, name: str | None, wanted: set[str]) -> str:
    names: list[str] = book.sheet_names
    if name is not None and name not in names:
        raise InputError(f"{path}: no sheet {name!r}.{suggest(name, names)} The sheets are {brief(names)}.")
    if name is not None or len(names) == 1:
        return name or names[0]
    fits = {}
    for candidate in names:
        sheet = book.get_sheet_by_name(candidate, load_merged_cells=False)
        top = sheet.to_python(nrows=30)
        found = max((len({name_key(_cell_text(cell)) for cell in row} & wanted) for row in top), default=0)
        fits[candidate] = (found, sheet.height if sheet.width > 1 else 0)
    most, tallest = max(fits.values())
    # A sheet that describes the columns holds their names too, but is far shorter than the data.
    best = [candidate for candidate, (found, height) in fits.items() if found == most and height * 5 >= tallest]
    if len(best) > 1:
        raise InputError(f"{path}: the table could be any of the sheets {brief(best)}. Set dataset.sheet.")
    return best[0]


def _cell_text(cell: object) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    if isinstance(cell, datetime.timedelta):
        return repr(cell / datetime.timedelta(days=1))
    return str(cell).upper() if isinstance(cell, bool) else str(cell)
