"""A text file or a sheet as blocks of rows of cells. `cell_grid.py` decides what the rows mean."""

import csv
import datetime
import functools
import itertools
import re
import statistics
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl

from mlpcls import limits
from mlpcls.data.reading.spelling import name_key
from mlpcls.data.reading.table import TableFile, read_lines
from mlpcls.errors import InputError
from mlpcls.files import GUARDED_FORMULA
from mlpcls.messages import brief, suggest

BLOCK_CHARACTERS = 2**23
BLOCK_CELLS = 2**24  # with short rows padded to the longest
COLUMNS_PER_EXTRA_ROW = 1_000
MAX_HEADER_ROW = 30  # rows in which a header is sought
N_PREAMBLE = 300  # or in these, by its names
SEPARATORS = (",", ";", "\t", "|", " ")
SEPARATOR_NAMES = {"tab": "\t", "space": " "}
NO_SEPARATOR = "\x1f"  # for a table of one column, whose cells may hold commas and spaces
QUOTED_CELL = r'"(?:[^"]|"")*"'
EXCEL_SEPARATOR = re.compile(r'"?sep=(.)"?(?=\n)')


@dataclass(frozen=True)
class Block:
    """Rows of any length, as stripped cells. Short rows are padded with empty cells."""

    cells: pl.DataFrame
    lengths: np.ndarray  # 0 for a blank line
    lines: np.ndarray  # each row's line in the file, from 1

    @functools.cached_property
    def is_filled(self) -> np.ndarray:
        """[rows, columns]"""
        return self.cells.select(pl.all() != "").to_numpy()

    def rows(self, indices: Sequence[int] | np.ndarray) -> list[list[str]]:
        padded = self.cells[np.asarray(indices, np.int64)].rows()
        return [
            list(row[: self.lengths[index]]) for row, index in zip(padded, indices, strict=True)
        ]


def blocks_of(rows: Sequence[Sequence[str]], lines: Sequence[int], path: Path) -> Iterator[Block]:
    longest = max(map(len, rows))
    limits.require_at_most(longest, limits.COLUMNS, f"{path}: columns")
    step = BLOCK_CELLS // max(longest, 1)
    for start in range(0, len(rows), step):
        part = rows[start : start + step]
        columns = list(itertools.zip_longest(*part, fillvalue="")) or [("",) * len(part)]
        cells = pl.DataFrame(
            [pl.Series(str(j), column, pl.String) for j, column in enumerate(columns)]
        )
        lengths = np.array([len(row) for row in part])
        yield Block(_cleaned(cells), lengths, np.array(lines[start : start + step]))


def _cleaned(cells: pl.DataFrame) -> pl.DataFrame:
    cells = cells.select(pl.all().str.strip_chars())
    guarded = itertools.compress(
        cells.columns, cells.select(pl.all().str.starts_with("'").any()).row(0)
    )
    return cells.with_columns(pl.col(name).str.replace(GUARDED_FORMULA, "$1") for name in guarded)


def choose_separator(head: str, given: str | None, wanted: set[str]) -> str:
    """`head` is the start of the file, and `wanted` holds the `name_key`s of columns that the caller is looking for."""
    if given is not None:
        return SEPARATOR_NAMES.get(given, given)
    if declared := EXCEL_SEPARATOR.match(head):
        return declared[1]
    head = re.sub(
        r'"\w*\(?\[[^"]*("|\Z)', '""', head
    )  # a quoted vector is long, and may span lines
    lines = [line for line in head.split("\n") if line.strip()]
    lines = [line for line in lines if not line.startswith("# ")] or lines
    start = past_long_preamble(
        [re.split(r"[,;\t|]", line.replace('"', "")) for line in lines[:N_PREAMBLE]], wanted
    )
    lines = lines[start : start + 80]
    if not lines or _is_one_column(lines, wanted):
        return NO_SEPARATOR
    unquoted = [
        re.sub(r'"[^"]*"', "", line) for line in lines[: max(len(lines) - 1, 2)]
    ]  # the last may be cut short
    even = [
        mark
        for mark in SEPARATORS
        if mark in unquoted[0] and len({line.count(mark) for line in unquoted}) == 1
    ]
    if len(even) == 1 and even != [" "]:
        return even[0]

    import clevercsv  # slow to import, and most files don't need it

    sample = "\n".join(
        re.sub(r" *([,;|\t]) *", r"\1", line[:2000]) for line in lines
    )  # padding would pass for one
    dialect = clevercsv.Detector().detect(sample, delimiters=list(SEPARATORS))
    return (dialect.delimiter if dialect else "") or ","


def past_long_preamble(rows: list[list[str]], wanted: set[str]) -> int:
    """Where notes fill all of the top rows, the first row that has a wanted name and more cells than most of them."""
    sizes = [len(row) - row.count("") for row in rows]
    for index, row in enumerate(rows if wanted else []):
        if any(name_key(cell) in wanted for cell in row):
            return (
                index if index >= MAX_HEADER_ROW and sizes[index] > np.median(sizes[:index]) else 0
            )
    return 0


def _is_one_column(lines: list[str], wanted: set[str]) -> bool:
    """Whether the first line is one wanted name, and no title above a header that has such names too."""
    if name_key(lines[0].strip('" ')) not in wanted:
        return False
    others = (line for line in lines[1:30] if line != lines[0])
    below = (cell for line in others for cell in [*re.split(r"[,;\t|]", line), *line.split()])
    return not any(name_key(cell.strip('" ')) in wanted for cell in below)


def without_control_characters(text: str) -> str:
    """Drops NUL, byte-order marks and end-of-file marks, which no editor shows."""
    return text.replace("\0", "").replace("\ufeff", "").replace("\x1a", "")


def text_blocks(source: TableFile, encoding: str, separator: str) -> Iterator[Block]:
    with source.open_text(encoding) as file:
        line = 1
        is_aligned = separator == " "
        while text := _read_block(file, separator, source.path):
            if line == 1:
                if declared := EXCEL_SEPARATOR.match(text):
                    text = text[declared.end() :]
                is_aligned |= separator == "\t" and _tabs_are_padding(text)
            if is_aligned:
                padded = pl.Series(text.split("\n")).str.strip_chars()
                text = "\n".join(
                    padded.str.replace_all(
                        r"[ \t]+" if separator == " " else r"\t+", separator
                    ).to_list()
                )
            if separator in "\t|" and '"' in text and source.version > 2:
                text = _with_literal_quotes(text, separator)
            if block := _split_strictly(text, separator, line, source.path):
                yield block
                line += text.count("\n")
            else:
                rows, lines, n_lines = _split_leniently(text, file, separator, line, source.path)
                yield from blocks_of(rows, lines, source.path)
                line += n_lines


def _read_block(file: IO[str], separator: str, path: Path) -> str:
    """A block's worth of whole lines."""
    text = file.read(BLOCK_CHARACTERS)
    # Each block costs time for each column, so the blocks of a very wide table get more rows.
    n_more = text.partition("\n")[0].count(separator) // COLUMNS_PER_EXTRA_ROW
    text += "".join(itertools.islice(read_lines(file, path), 1 + n_more))
    return without_control_characters(text).removesuffix("\n") + "\n" if text else ""


def _tabs_are_padding(text: str) -> bool:
    """Whether doubled tabs only align columns: rows then differ in their number of tabs, but not of values."""
    rows = [
        line.strip().split("\t") for line in text[: 2**20].split("\n")[:-1] if "\t" in line.strip()
    ]
    return len({len(row) for row in rows}) > 1 and len({sum(map(bool, row)) for row in rows}) == 1


def _with_literal_quotes(text: str, separator: str) -> str:
    """Tab-separated text is often unquoted. If every line with a quote is a whole row, stray quotes are only text."""
    rows = [line.split(separator) for line in text.split("\n")]
    width = statistics.mode([len(row) for row in rows if len(row) > 1] or [0])
    if any(len(row) != width and '"' in "".join(row) for row in rows):
        return text
    return "\n".join(separator.join(map(_quoted, row)) for row in rows)


def _quoted(cell: str) -> str:
    is_standard = '"' not in cell or re.fullmatch(QUOTED_CELL, cell.strip())
    return cell if is_standard else '"' + cell.replace('"', '""') + '"'


def _split_strictly(text: str, separator: str, first_line: int, path: Path) -> Block | None:
    """With polars, which is four times as fast, if each line is a row and its quotes follow the CSV standard."""
    mark = rf"\x{{{ord(separator):x}}}"
    cell = rf'(?:{QUOTED_CELL}|[^"{mark}]*)'
    lines = pl.Series(text.split("\n")[:-1], dtype=pl.String)
    if not separator.isascii() or (
        '"' in text and not lines.str.contains(f"^{cell}(?:{mark}{cell})*$").all()
    ):
        return None
    # Polars doesn't tell a short row from one that ends in empty cells, so the separators are counted here.
    unquoted = lines.str.replace_all(QUOTED_CELL, "") if '"' in text else lines
    n_separators = unquoted.str.count_matches(separator, literal=True)
    lengths = np.where(lines == "", 0, n_separators.cast(pl.Int64) + 1)
    longest = int(lengths.max(initial=1))
    limits.require_at_most(longest, limits.COLUMNS, f"{path}: columns")
    if len(lengths) * longest > BLOCK_CELLS:
        return None
    cells = pl.read_csv(
        text.encode(),
        has_header=False,
        separator=separator,
        schema={str(j): pl.String for j in range(longest)},
        missing_columns="insert",
        raise_if_empty=False,
    ).fill_null("")
    return (
        Block(_cleaned(cells), lengths, first_line + np.arange(len(lines)))
        if len(cells) == len(lines)
        else None
    )


def _split_leniently(
    text: str, file: IO[str], separator: str, first_line: int, path: Path
) -> tuple[list[list[str]], list[int], int]:
    """Rows, their lines, and how many lines were read: more than the text has, if a quoted cell runs past it."""
    csv.field_size_limit(limits.LINE_CHARACTERS)
    mark = re.escape(separator)
    unpadded = re.sub(
        rf'(?m)((?:^|{mark}) *"(?:[^"]++|"")*+"?) *(?={mark}|$)', r"\1", text
    )  # spaces after a quote
    block_lines = [line + "\n" for line in unpadded.split("\n")[:-1]]
    reader = csv.reader(
        itertools.chain(block_lines, file), delimiter=separator, skipinitialspace=True, strict=True
    )
    rows, lines = [], []
    try:
        while reader.line_num < len(block_lines):
            lines.append(first_line + reader.line_num)
            rows.append(next(reader))
    except csv.Error:
        raise InputError(
            f'{path}, line {lines[-1]}: a quote (") opens a cell and is not closed at its end.'
        ) from None
    return rows, lines, reader.line_num


def sheet_blocks(source: TableFile, name: str | None, wanted: set[str]) -> Iterator[Block]:
    """The sheet of that name, or else the one that holds the wanted column names."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    path, file = source.path, source.seekable()
    raw = source.version == 1  # which took hidden sheets too, and didn't fill merged cells in
    try:
        _check_workbook_size(file, path)
        with path.open("rb") if isinstance(file, Path) else file as opened:
            opened.seek(0)
            book = CalamineWorkbook.from_filelike(
                opened
            )  # which goes by the contents, and not by the suffix
        sheets = [
            each for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet
        ]  # and no charts
        names = [each.name for each in sheets]
        if not names or name not in (None, *names):
            raise InputError(
                f"{path}: no sheet {name!r}.{suggest(str(name), names)} The sheets are {brief(names)}."
            )
        shown = [each.name for each in sheets if raw or each.visible == SheetVisibleEnum.Visible]
        name = name or _choose_sheet(book, shown or names, wanted, path)
        has_merges = (
            source.suffix != ".ods" and not raw
        )  # calamine doesn't know them in OpenDocument files
        sheet = book.get_sheet_by_name(name, load_merged_cells=has_merges)
    except (CalamineError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path}: can't be read as a spreadsheet ({error}).") from None
    rows = (
        _rows(sheet, sheet.merged_cell_ranges if has_merges else []) if sheet.height else iter([])
    )
    line = 1
    while batch := list(itertools.islice(rows, max(1000, 2**20 // max(sheet.width, 1)))):
        yield from blocks_of(batch, range(line, line + len(batch)), path)
        line += len(batch)


def _rows(sheet: Any, merges: list[tuple[tuple[int, int], tuple[int, int]]]) -> Iterator[list[str]]:
    """A merged range holds its value throughout, unless it is a title: alone in its row, across several columns."""
    waiting = sorted(merges, reverse=True)
    first_column = sheet.start[
        1
    ]  # calamine leaves out the empty columns on the left, but not the rows above
    open_ranges: list[tuple[int, range, str]] = []  # each range's last row, columns and value
    for index, cells in enumerate(sheet.iter_rows()):
        row = [_cell_text(cell) for cell in cells]
        while waiting and waiting[-1][0][0] <= index:
            (_, left), (bottom, right) = waiting.pop()
            columns = range(left - first_column, min(right - first_column + 1, len(row)))
            is_title = len(columns) > 1 and len(row) - row.count("") == 1
            if columns and columns[0] >= 0 and not is_title:
                open_ranges.append((bottom, columns, row[columns[0]]))
        open_ranges = [each for each in open_ranges if each[0] >= index]
        for _, columns, value in open_ranges:
            row[columns.start : columns.stop] = [value] * len(columns)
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
                width = sum(
                    (letter - 64) * 26**power for power, letter in enumerate(reversed(corner[1]))
                )
                limits.require_at_most(
                    width * int(corner[2]), limits.SHEET_CELLS, f"{path}: cells in a sheet"
                )


def _choose_sheet(book: Any, names: list[str], wanted: set[str], path: Path) -> str:
    if len(names) == 1:
        return names[0]
    fits = {}
    for candidate in names:
        sheet = book.get_sheet_by_name(candidate, load_merged_cells=False)
        top = sheet.to_python(nrows=30)
        found = max(
            (len({name_key(_cell_text(cell)) for cell in row} & wanted) for row in top), default=0
        )
        fits[candidate] = (found, sheet.height if sheet.width > 1 else 0)
    most, tallest = max(fits.values())
    # A sheet that describes the columns holds their names too, but is far shorter than the data.
    best = [
        candidate
        for candidate, (found, height) in fits.items()
        if found == most and height * 5 >= tallest
    ]
    if len(best) > 1:
        raise InputError(
            f"{path}: the table could be any of the sheets {brief(best)}. Set dataset.sheet."
        )
    return best[0]


def _cell_text(cell: object) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    if isinstance(cell, datetime.timedelta):
        return repr(cell / datetime.timedelta(days=1))
    return str(cell).upper() if isinstance(cell, bool) else str(cell)
