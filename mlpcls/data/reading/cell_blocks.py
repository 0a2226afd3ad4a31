"""Splits delimited text into blocks of rows of cells. `cell_grid` decides what the rows mean."""

import csv
import functools
import itertools
import re
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np
import polars as pl

from mlpcls import limits
from mlpcls.data.reading.table_file import TableFile, read_lines
from mlpcls.errors import InputError
from mlpcls.spreadsheet import GUARDED_FORMULA

BLOCK_CHARACTERS = 2**23
MAX_BLOCK_CELLS = 2**24  # with short rows padded to the longest
# Each block costs time for each column, so the blocks of a very wide table get more rows.
COLUMNS_PER_EXTRA_ROW = 1_000
N_EXAMINED_CHARACTERS = 2**20  # to tell whether tabs are padding
QUOTED_CELL = r'"(?:[^"]|"")*"'
EXCEL_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?(?=\n)')


@dataclass(frozen=True)
class Block:
    """Consecutive rows of any length, as stripped cells. Short rows are padded with empty cells."""

    cells: pl.DataFrame  # its columns are named "0", "1" and so on
    lengths: np.ndarray  # of each row before padding, and 0 for a blank line
    lines: np.ndarray  # each row's line in the file, from 1

    def __len__(self) -> int:
        return len(self.lengths)

    @functools.cached_property
    def is_filled(self) -> np.ndarray:
        """Whether each cell has any text, as `[rows, columns]`."""
        return self.cells.select(pl.all() != "").to_numpy()

    @functools.cached_property
    def has_text(self) -> np.ndarray:
        """Whether each row has any text."""
        return np.asarray(self.is_filled.any(axis=1))

    def rows(self, indices: Sequence[int] | np.ndarray) -> list[list[str]]:
        """Return the rows at these indices, without their padding."""
        padded = self.cells[np.asarray(indices, np.int64)].rows()
        return [
            list(row[: self.lengths[index]]) for row, index in zip(padded, indices, strict=True)
        ]


def blocks_of(rows: Sequence[Sequence[str]], lines: Sequence[int], path: Path) -> Iterator[Block]:
    """Pack rows of strings, each with its line number, into blocks of a limited size."""
    width = max(map(len, rows))
    limits.require_at_most(width, limits.COLUMNS, f"{path}: columns")
    n_block_rows = MAX_BLOCK_CELLS // max(width, 1)
    for start in range(0, len(rows), n_block_rows):
        stop = start + n_block_rows
        block_rows = rows[start:stop]
        columns = list(itertools.zip_longest(*block_rows, fillvalue=""))
        if not columns:  # all the lines are blank
            columns = [("",) * len(block_rows)]
        cells = pl.DataFrame(
            [pl.Series(str(j), column, pl.String) for j, column in enumerate(columns)]
        )
        lengths = np.array([len(row) for row in block_rows])
        yield Block(_clean_cells(cells), lengths, np.array(lines[start:stop]))


def _clean_cells(cells: pl.DataFrame) -> pl.DataFrame:
    """Strip the cells, and drop the apostrophe that keeps a spreadsheet from running a formula."""
    cells = cells.select(pl.all().str.strip_chars())
    has_apostrophe = cells.select(pl.all().str.starts_with("'").any()).row(0)
    names = itertools.compress(cells.columns, has_apostrophe)
    return cells.with_columns(pl.col(name).str.replace(GUARDED_FORMULA, "$1") for name in names)


def without_control_characters(text: str) -> str:
    """Drop NUL, byte-order marks and end-of-file marks, which no editor shows."""
    return text.replace("\0", "").replace("\ufeff", "").replace("\x1a", "")


def text_blocks(source: TableFile, encoding: str, separator: str) -> Iterator[Block]:
    """Yield the rows of a delimited text file, a block at a time."""
    path = source.path
    may_have_stray_quotes = separator in "\t|" and source.rules.reads_stray_quotes_as_text
    is_padded = separator == " "
    line = 1
    with source.open_text(encoding) as file:
        while text := _read_whole_lines(file, separator, path):
            if line == 1:
                text = _without_separator_line(text)
                if separator == "\t":
                    is_padded = _tabs_are_padding(text)
            if is_padded:
                text = _without_padding(text, separator)
            if may_have_stray_quotes and '"' in text:
                text = _escape_stray_quotes(text, separator)

            block = _split_with_polars(text, separator, line, path)
            if block is not None:
                yield block
                line += text.count("\n")
            else:
                rows, lines, n_lines = _split_with_csv(text, file, separator, line, path)
                yield from blocks_of(rows, lines, path)
                line += n_lines


def _read_whole_lines(file: IO[str], separator: str, path: Path) -> str:
    """Return a block's worth of lines, each ending in a newline, or "" at the end of the file."""
    text = file.read(BLOCK_CHARACTERS)
    n_extra_rows = text.partition("\n")[0].count(separator) // COLUMNS_PER_EXTRA_ROW
    # The first of these lines is the rest of the one that was cut.
    text += "".join(itertools.islice(read_lines(file, path), 1 + n_extra_rows))
    if not text:
        return ""
    return without_control_characters(text).removesuffix("\n") + "\n"


def _without_separator_line(text: str) -> str:
    """Blank a first line such as sep=; so that the other lines keep their numbers."""
    declaration = EXCEL_SEPARATOR_LINE.match(text)
    if declaration:
        return text[declaration.end() :]
    return text


def _tabs_are_padding(text: str) -> bool:
    """Return whether doubled tabs only align the columns, and don't stand for empty cells.

    Rows then differ in their number of tabs, but not in their number of values.
    """
    lines = [line.strip() for line in text[:N_EXAMINED_CHARACTERS].split("\n")[:-1]]
    rows = [line.split("\t") for line in lines if "\t" in line]
    cell_counts = {len(row) for row in rows}
    value_counts = {len(row) - row.count("") for row in rows}
    return len(cell_counts) > 1 and len(value_counts) == 1


def _without_padding(text: str, separator: str) -> str:
    """Strip each line, and reduce each run of spaces or tabs to one separator."""
    padding = r"[ \t]+" if separator == " " else r"\t+"
    lines = pl.Series(text.split("\n")).str.strip_chars()
    return "\n".join(lines.str.replace_all(padding, separator).to_list())


def _escape_stray_quotes(text: str, separator: str) -> str:
    """Escape the quotes that are only text, as they often are between tabs.

    If a line with a quote is not a whole row, the file does use quoting, and is left as it is.
    """
    rows = [line.split(separator) for line in text.split("\n")]
    lengths = [len(row) for row in rows if len(row) > 1]
    width = statistics.mode(lengths) if lengths else 0
    if any(len(row) != width and '"' in "".join(row) for row in rows):
        return text
    return "\n".join(separator.join(map(_escape_cell, row)) for row in rows)


def _escape_cell(cell: str) -> str:
    """Quote a cell as the CSV standard asks, unless it already follows that."""
    if '"' not in cell or re.fullmatch(QUOTED_CELL, cell.strip()):
        return cell
    return '"' + cell.replace('"', '""') + '"'


def _split_with_polars(text: str, separator: str, first_line: int, path: Path) -> Block | None:
    """Split text into a block, four times as fast as the csv module does.

    Return None unless each line is one row, and its quotes follow the CSV standard.
    """
    if not separator.isascii():
        return None
    lines = pl.Series(text.split("\n")[:-1], dtype=pl.String)
    unquoted = lines
    if '"' in text:
        if not _are_standard_rows(lines, separator):
            return None
        unquoted = lines.str.replace_all(QUOTED_CELL, "")

    # Polars doesn't tell a short row from one that ends in empty cells, so separators are counted.
    n_separators = unquoted.str.count_matches(separator, literal=True).cast(pl.Int64)
    lengths = np.where(lines == "", 0, n_separators + 1)
    width = int(lengths.max(initial=1))
    limits.require_at_most(width, limits.COLUMNS, f"{path}: columns")
    if len(lines) * width > MAX_BLOCK_CELLS:
        return None
    cells = pl.read_csv(
        text.encode(),
        has_header=False,
        separator=separator,
        schema={str(j): pl.String for j in range(width)},
        missing_columns="insert",
        raise_if_empty=False,
    ).fill_null("")
    if len(cells) != len(lines):
        return None
    return Block(_clean_cells(cells), lengths, first_line + np.arange(len(lines)))


def _are_standard_rows(lines: pl.Series, separator: str) -> bool:
    """Return whether in every line each cell is either wholly quoted or free of quotes."""
    escaped_separator = rf"\x{{{ord(separator):x}}}"
    cell = rf'(?:{QUOTED_CELL}|[^"{escaped_separator}]*)'
    return bool(lines.str.contains(f"^{cell}(?:{escaped_separator}{cell})*$").all())


def _split_with_csv(
    text: str, file: IO[str], separator: str, first_line: int, path: Path
) -> tuple[list[list[str]], list[int], int]:
    """Split any text into rows. Return them, their line numbers, and the number of lines read.

    If a quoted cell runs past the end of the text, its remaining lines are read from `file`.
    """
    csv.field_size_limit(limits.LINE_CHARACTERS)
    # The csv module refuses spaces after a closing quote, so they are dropped.
    escaped = re.escape(separator)
    padded_quote = rf'(?m)((?:^|{escaped}) *"(?:[^"]++|"")*+"?) *(?={escaped}|$)'
    text_lines = [line + "\n" for line in re.sub(padded_quote, r"\1", text).split("\n")[:-1]]
    reader = csv.reader(
        itertools.chain(text_lines, file), delimiter=separator, skipinitialspace=True, strict=True
    )
    rows = []
    lines = []
    try:
        while reader.line_num < len(text_lines):
            lines.append(first_line + reader.line_num)
            rows.append(next(reader))
    except csv.Error:
        raise InputError(
            f'{path}, line {lines[-1]}: a quote (") opens a cell and is not closed at its end.'
        ) from None
    return rows, lines, reader.line_num
