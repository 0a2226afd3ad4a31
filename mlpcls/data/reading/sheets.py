"""A spreadsheet's sheet as blocks of rows of cells."""

import datetime
import itertools
import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from mlpcls import limits
from mlpcls.data.reading.records import Block, blocks_of
from mlpcls.data.reading.source import Source
from mlpcls.data.reading.spelling import name_key
from mlpcls.errors import InputError, brief, suggest


def sheet_blocks(source: Source, name: str | None, wanted: set[str], format_1: bool) -> Iterator[Block]:
    """The rows of the sheet of that name, or else of the one that holds the wanted column names."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    path, file = source.path, source.seekable()
    try:
        _check_workbook_size(file, path)
        with path.open("rb") if isinstance(file, Path) else file as opened:
            opened.seek(0)
            book = CalamineWorkbook.from_filelike(opened)  # which goes by the contents, and not by the suffix
        shown = [each.name for each in book.sheets_metadata if format_1 or each.visible == SheetVisibleEnum.Visible]
        if name is not None and name not in book.sheet_names:
            names = book.sheet_names
            raise InputError(f"{path}: no sheet {name!r}.{suggest(name, names)} The sheets are {brief(names)}.")
        name = name or _choose_sheet(book, shown or book.sheet_names, wanted, path)
        has_merges = source.suffix != ".ods" and not format_1  # calamine doesn't know them in OpenDocument files
        sheet = book.get_sheet_by_name(name, load_merged_cells=has_merges)
    except (CalamineError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path}: can't be read as a spreadsheet ({error}).") from None
    rows = _rows(sheet, sheet.merged_cell_ranges if has_merges else []) if sheet.height else iter([])
    line = 1
    while batch := list(itertools.islice(rows, max(1000, 2**20 // max(sheet.width, 1)))):
        yield from blocks_of(batch, range(line, line + len(batch)), path)
        line += len(batch)


def _rows(sheet: Any, merges: list[tuple[tuple[int, int], tuple[int, int]]]) -> Iterator[list[str]]:
    """A merged range holds its value throughout, unless it is a title: alone in its row, across several columns."""
    waiting = sorted(merges, reverse=True)
    first_column = sheet.start[1]  # calamine leaves out the empty columns on the left, but not the rows above
    spreading: list[tuple[int, range, str]] = []  # each range's last row, places and value
    for index, cells in enumerate(sheet.iter_rows()):
        row = [_cell_text(cell) for cell in cells]
        while waiting and waiting[-1][0][0] <= index:
            (_, left), (bottom, right) = waiting.pop()
            places = range(left - first_column, min(right - first_column + 1, len(row)))
            is_title = len(places) > 1 and len(row) - row.count("") == 1
            if places and places[0] >= 0 and not is_title:
                spreading.append((bottom, places, row[places[0]]))
        spreading = [each for each in spreading if each[0] >= index]
        for _, places, value in spreading:
            row[places.start : places.stop] = [value] * len(places)
        yield row


def _check_workbook_size(file: Path | IO[bytes], path: Path) -> None:
    """A sheet is loaded as a full rectangle, so one far-off cell can cost as much as a huge table."""
    if not zipfile.is_zipfile(file):
        return
    with zipfile.ZipFile(file) as archive:
        unpacked = sum(entry.file_size for entry in archive.infolist())
        limits.require_at_most(unpacked, limits.UNPACKED_BYTES, f"{path}: unpacked bytes")
        for name in archive.namelist():
            with archive.open(name) as entry:
                corner = re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', entry.read(4096))
            if corner:
                width = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(corner[1])))
                limits.require_at_most(width * int(corner[2]), limits.SHEET_CELLS, f"{path}: cells in a sheet")


def _choose_sheet(book: Any, names: list[str], wanted: set[str], path: Path) -> str:
    if len(names) == 1:
        return names[0]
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
