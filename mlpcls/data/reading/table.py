"""A table file as named columns, a chunk of rows at a time."""

import collections
import dataclasses
import itertools
import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl

from mlpcls import limits
from mlpcls.config.schema import Reading
from mlpcls.data.reading import records, sheets
from mlpcls.data.reading.header import Start, find_start, name_key
from mlpcls.data.reading.records import Block
from mlpcls.errors import InputError, brief, count, suggest

SHEET_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
TOTAL = re.compile(r"(grand )?totals?:?|sum:?|summe|gesamt|合计|总计", re.IGNORECASE)

log = logging.getLogger(__name__)


@dataclass
class Table:
    """Columns hold stripped text, with "" for an empty cell, or numbers where the source has types."""

    origin: str
    names: list[str]
    chunks: Iterator[pl.DataFrame]
    has_header: bool = True
    decimal_hint: str | None = None
    skipped_lines: list[int] = field(default_factory=list)  # titles, notes and totals; grows as chunks are read

    def lookup_all(self, names: Iterable[str]) -> dict[str, str]:
        """This table's own spelling of each of the names that it has."""
        exact, alike = set(self.names), collections.defaultdict(list)
        for own in self.names:
            alike[name_key(own)].append(own)
        found = {name: [name] if name in exact else alike[name_key(name)] for name in names}
        return {name: own[0] for name, own in found.items() if len(own) == 1}

    def renamed(self, names: Sequence[str]) -> "Table":
        chunks = (pl.DataFrame(dict(zip(names, chunk, strict=True))) for chunk in self.chunks)
        return dataclasses.replace(self, names=list(names), chunks=chunks)

    def find(self, column: str | int, key: str) -> str:
        """The column with this name or, failing that, at this position."""
        name = self.lookup_all([column]).get(column) if isinstance(column, str) else None
        if name is None and is_position(column) and -len(self.names) <= int(column) < len(self.names):
            return self.names[int(column)]
        if name is None:
            hint = "" if self.has_header else " No header was found: give a position from 0, or set dataset.header."
            hint += " If that is wrong, set dataset.separator." if len(self.names) == 1 else ""
            raise InputError(
                f"{self.origin}: {key}: no column {column!r}.{suggest(str(column), self.names)} "
                f"The columns are {brief(self.names, 12)}.{hint}"
            )
        if f"{name} (2)" in self.names:
            raise InputError(f"{self.origin}: {key}: two columns are named {name!r}. Give its position from 0.")
        return name

    def report_skipped(self) -> None:
        if self.skipped_lines:
            log.info(f"{self.origin}: skipped what is no row of data, in line {brief(sorted(self.skipped_lines))}.")


def is_position(column: str | int) -> bool:
    return bool(re.fullmatch(r"-?\d{1,9}", str(column)))


def open_table(path: Path, reading: Reading, wanted: Iterable[str] = ()) -> Table:
    """`wanted` names columns that the caller needs, which helps to find the sheet and the header."""
    if not path.is_file():
        raise InputError(f"{path}: no such file.")
    with path.open("rb") as file:
        magic = file.read(4)
    if magic == b"PAR1":
        return _parquet(path)
    keys, hints = {name_key(name) for name in wanted if not is_position(name)}, list[str]()
    if path.suffix.lower() in SHEET_SUFFIXES and magic in (b"PK\3\4", b"\xd0\xcf\x11\xe0"):
        blocks, hints = sheets.sheet_blocks(path, reading, keys), ["point"]
    else:
        blocks = records.text_blocks(path, reading, hints)
    blocks = (block for block in blocks if (block.cells != "").any())
    if (first := next(blocks, None)) is None:
        raise InputError(f"{path}: the file is empty.")
    limits.require_at_most(int(first.lengths.max()), limits.COLUMNS, f"{path}: columns")

    start = find_start(first, keys, reading.header)
    positions, names = _name_columns(first, start)
    table = Table(str(path), names, iter([]), start.header is not None, hints[0] if hints else None)
    above = np.flatnonzero(first.n_filled()[: start.first_row]).tolist()
    table.skipped_lines += [
        int(first.lines[i]) for i in above if len(above) > table.has_header and first.row(i) != start.header
    ]
    table.chunks = _frames(table, itertools.chain([first], blocks), start, positions)
    return table


def frame_table(frames: Iterable[pl.DataFrame], names: list[str], origin: str) -> Table:
    """A table from typed frames: numbers stay numbers, and all else becomes text."""

    def plain(column: pl.Series) -> pl.Series:
        if column.dtype.is_numeric():
            return column
        if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object):
            return pl.Series(column.name, [""] * len(column))
        if column.dtype == pl.Duration:
            return column.dt.total_milliseconds() / 86_400_000
        return column.cast(pl.String).str.strip_chars().fill_null("")

    limits.require_at_most(len(names), limits.COLUMNS, f"{origin}: columns")
    return Table(origin, names, (pl.DataFrame(map(plain, frame)) for frame in frames), decimal_hint="point")


def _parquet(path: Path) -> Table:
    def slices() -> Iterator[pl.DataFrame]:
        n_rows = max(1000, 2**22 // len(names))
        for start in itertools.count(0, n_rows):
            frame = read(source.slice(start, n_rows))
            if frame.is_empty():
                return
            yield frame

    def read(query: pl.LazyFrame) -> pl.DataFrame:
        try:
            return query.collect()
        except pl.exceptions.PolarsError as error:
            raise InputError(f"{path}: can't be read as Parquet ({str(error).splitlines()[0]}).") from None

    source = pl.scan_parquet(path, glob=False)
    names = read(source.head(0)).columns
    return frame_table(slices(), names, str(path))


def _name_columns(block: Block, start: Start) -> tuple[list[int], list[str]]:
    """Positions and distinct names. A column with neither a name nor a value is only a stray separator."""
    header = (start.header or []) + [""] * start.width
    in_body = np.repeat(np.arange(len(block.lengths)) >= start.first_row, block.lengths)
    used = set(np.flatnonzero(np.bincount(block.places()[in_body & (block.cells != "").to_numpy()])))
    positions = [
        j for j in range(max(start.width, len(start.header or []))) if header[j] or (j < start.width and j in used)
    ]
    names: dict[str, None] = {}
    for i, j in enumerate(positions):
        name = " ".join(header[j].split()) or f"column_{i}"
        numbered = (f"{name} ({copy})" if copy > 1 else name for copy in itertools.count(1))
        names[next(each for each in numbered if each not in names)] = None
    return positions, list(names)


def _frames(table: Table, blocks: Iterator[Block], start: Start, positions: list[int]) -> Iterator[pl.DataFrame]:
    first_row, block = start.first_row, next(blocks, None)
    while block is not None:
        following = next(blocks, None)
        rows = _data_rows(table, block, start, positions, first_row, is_last=following is None)
        longest = block.cells.str.len_chars().arg_max() or 0
        line = block.lines[np.searchsorted(block.starts, longest, "right") - 1]
        limits.require_at_most(
            len(block.cells[longest]), limits.CELL_CHARACTERS, f"{table.origin}, line {line}: characters in a cell"
        )
        if len(rows):
            cells = block.cells.gather((block.starts[rows] + np.array(positions)[:, None]).ravel())
            yield pl.DataFrame({name: cells.slice(j * len(rows), len(rows)) for j, name in enumerate(table.names)})
        first_row, block = 0, following


def _data_rows(table: Table, block: Block, start: Start, positions: list[int], first: int, is_last: bool) -> np.ndarray:
    """Leave out blank rows, notes, a repeated header and a closing total. Refuse a row that doesn't fit the columns."""
    n_filled, width = block.n_filled(), positions[-1] + 1
    keep = (n_filled > 0) & (np.arange(len(n_filled)) >= first)
    lead = block.cells.gather(block.starts + np.minimum(positions[0], block.lengths - 1))

    def skip(index: int) -> None:
        keep[index] = False
        table.skipped_lines.append(int(block.lines[index]))

    overflows = block.n_filled(width) > 0 if block.lengths.max() > width else False
    for index in np.flatnonzero(keep & ((block.lengths < width) | overflows)).tolist():
        row = block.row(index)
        if not row[0].startswith("#") and (len(row) > 1 or re.fullmatch(r"[-+\d.]+", row[0])):
            raise InputError(
                f"{table.origin}, line {block.lines[index]}: {count(len(row), 'cell')}, where the table has {width} "
                "columns. Look for a missing cell or an unquoted separator, or set dataset.separator."
            )
        skip(index)
    if start.header:
        for index in np.flatnonzero(keep & (lead == start.header[positions[0]]).to_numpy()).tolist():
            if block.row(index)[:width] == start.header[:width]:
                skip(index)
    # Empty cells between rows of data are told of, since predictions then no longer line up with the file.
    is_between = np.logical_or.accumulate(keep) & np.logical_or.accumulate(keep[::-1])[::-1]
    table.skipped_lines += block.lines[is_between & (n_filled == 0) & (block.lengths > 1)].tolist()
    for index in np.flatnonzero(keep)[:-6:-1] if is_last else []:
        text = lead[int(index)]
        is_note = n_filled[index] == 1 and len(positions) > 2 and " " in text
        if not (is_note or TOTAL.fullmatch(text)) or (lead == text).sum() > 1:
            break
        skip(index)
    return np.flatnonzero(keep)
