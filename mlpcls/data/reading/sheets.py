"""Reads a sheet of an Excel or OpenDocument workbook as blocks of rows of cells."""

import datetime
import itertools
import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

from mlpcls import limits
from mlpcls.data.reading.cell_blocks import Block, blocks_of
from mlpcls.data.reading.header import MAX_HEADER_ROW
from mlpcls.data.reading.spelling import name_key
from mlpcls.data.reading.table_file import TableFile
from mlpcls.errors import InputError
from mlpcls.messages import brief, suggest

BLOCK_CELLS = 2**20
MIN_BLOCK_ROWS = 1000
# A sheet that describes the columns holds their names too, but is far shorter than the data.
MAX_HEIGHT_RATIO = 5
# A sheet's XML declares its last cell, such as AB500, near its start.
LAST_CELL = re.compile(rb'<dimension ref="\w+:(?P<column>[A-Z]+)(?P<row>\d+)"')
N_EXAMINED_BYTES = 4096

CellRange = tuple[tuple[int, int], tuple[int, int]]  # the first and the last (row, column)


class MergedCell(NamedTuple):
    """A merged range whose first row has been read."""

    last_row: int
    columns: range
    text: str


def sheet_blocks(source: TableFile, name: str | None, wanted: set[str]) -> Iterator[Block]:
    """Yield the rows of the sheet of that name, or else of the one that holds the table.

    `wanted` holds the `name_key`s of expected columns.
    """
    sheet, merged_ranges = _load_sheet(source, name, wanted)
    if not sheet.height:
        return
    rows = _rows(sheet, merged_ranges)
    n_block_rows = max(MIN_BLOCK_ROWS, BLOCK_CELLS // max(sheet.width, 1))
    line = 1
    while batch := list(itertools.islice(rows, n_block_rows)):
        yield from blocks_of(batch, range(line, line + len(batch)), source.path)
        line += len(batch)


def _load_sheet(
    source: TableFile, name: str | None, wanted: set[str]
) -> tuple[Any, list[CellRange]]:
    """Return the sheet to read, and the merged ranges to fill in."""
    from python_calamine import CalamineError

    # calamine doesn't know the merged cells of OpenDocument files.
    fills_merged_cells = source.rules.fills_merged_cells and source.suffix != ".ods"
    try:
        book = _open_workbook(source)
        name = _sheet_name(book, source, name, wanted)
        sheet = book.get_sheet_by_name(name, load_merged_cells=fills_merged_cells)
    except (CalamineError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{source.path}: can't be read as a spreadsheet ({error}).") from None
    if fills_merged_cells:
        return sheet, sheet.merged_cell_ranges
    return sheet, []


def _open_workbook(source: TableFile) -> Any:
    """Open a workbook after checking its size."""
    from python_calamine import CalamineWorkbook

    file = source.seekable()
    _check_workbook_size(file, source.path)
    # Given an open file, calamine goes by its contents, and not by its suffix.
    opened = file.open("rb") if isinstance(file, Path) else file
    with opened:
        opened.seek(0)
        return CalamineWorkbook.from_filelike(opened)


def _check_workbook_size(file: Path | IO[bytes], path: Path) -> None:
    """Raise if a workbook unpacks to too many bytes, or a sheet spans too many cells.

    A sheet is loaded as a full rectangle, so one far-off cell can cost as much as a huge table.
    """
    if not zipfile.is_zipfile(file):
        return
    with zipfile.ZipFile(file) as archive:
        n_bytes = sum(entry.file_size for entry in archive.infolist())
        limits.require_at_most(n_bytes, limits.UNPACKED_BYTES, f"{path}: unpacked bytes")
        for name in archive.namelist():
            with archive.open(name) as entry:
                last_cell = LAST_CELL.search(entry.read(N_EXAMINED_BYTES))
            if last_cell:
                n_cells = _column_number(last_cell["column"]) * int(last_cell["row"])
                limits.require_at_most(n_cells, limits.SHEET_CELLS, f"{path}: cells in a sheet")


def _column_number(letters: bytes) -> int:
    """Return the number of a spreadsheet's column: 1 for A, and 27 for AA."""
    number = 0
    for letter in letters:
        number = number * 26 + letter - ord("A") + 1
    return number


def _sheet_name(book: Any, source: TableFile, name: str | None, wanted: set[str]) -> str:
    """Return the name that the user gave if it exists, or else choose among the visible sheets."""
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    # Charts can be sheets too.
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in sheets]
    if not names or name not in (None, *names):
        raise InputError(
            f"{source.path}: no sheet {name!r}.{suggest(str(name), names)} "
            f"The sheets are {brief(names)}."
        )
    if name:
        return name
    visible = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    if visible and source.rules.ignores_hidden_sheets:
        names = visible
    return _choose_sheet(book, names, wanted, source.path)


def _choose_sheet(book: Any, names: list[str], wanted: set[str], path: Path) -> str:
    """Return the sheet whose header has the most wanted names. Raise if several could be it."""
    if len(names) == 1:
        return names[0]
    n_wanted = {}
    heights = {}
    for name in names:
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        n_wanted[name] = _n_wanted_in_header(sheet, wanted)
        heights[name] = sheet.height if sheet.width > 1 else 0  # one column is no table

    max_wanted = max(n_wanted.values())
    matching = [name for name in names if n_wanted[name] == max_wanted]
    max_height = max(heights[name] for name in matching)
    candidates = [name for name in matching if heights[name] * MAX_HEIGHT_RATIO >= max_height]
    if len(candidates) > 1:
        raise InputError(
            f"{path}: the table could be any of the sheets {brief(candidates)}. Set dataset.sheet."
        )
    return candidates[0]


def _n_wanted_in_header(sheet: Any, wanted: set[str]) -> int:
    """Return the greatest number of wanted names that one of the sheet's top rows has."""
    counts = [0]
    for row in sheet.to_python(nrows=MAX_HEADER_ROW):
        keys = {name_key(_cell_text(cell)) for cell in row}
        counts.append(len(keys & wanted))
    return max(counts)


def _rows(sheet: Any, merged_ranges: list[CellRange]) -> Iterator[list[str]]:
    """Yield the sheet's rows as text, with a merged range's value in each of its cells."""
    upcoming = sorted(merged_ranges, reverse=True)  # the topmost comes last
    # calamine leaves out the empty columns on the left, but not the empty rows above.
    _, first_column = sheet.start
    active: list[MergedCell] = []
    for index, cells in enumerate(sheet.iter_rows()):
        row = [_cell_text(cell) for cell in cells]
        while upcoming and upcoming[-1][0][0] <= index:
            (_, left), (last_row, right) = upcoming.pop()
            columns = range(left - first_column, min(right - first_column + 1, len(row)))
            if _should_fill(columns, row):
                active.append(MergedCell(last_row, columns, row[columns.start]))
        active = [merged for merged in active if merged.last_row >= index]
        for merged in active:
            row[merged.columns.start : merged.columns.stop] = [merged.text] * len(merged.columns)
        yield row


def _should_fill(columns: range, row: list[str]) -> bool:
    """Return whether a merged range starts within the row, and is no title.

    A title is alone in its row, and spans several columns.
    """
    is_title = len(columns) > 1 and len(row) - row.count("") == 1
    return bool(columns) and columns.start >= 0 and not is_title


def _cell_text(cell: object) -> str:
    """Return a cell's value as text: 12 for 12.0, TRUE for True, and a duration in days."""
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    if isinstance(cell, datetime.timedelta):
        return repr(cell / datetime.timedelta(days=1))
    if isinstance(cell, bool):
        return str(cell).upper()
    return str(cell)
