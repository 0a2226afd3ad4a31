"""A text file as blocks of rows of cells. What the rows mean is `table.py`'s job."""

import csv
import functools
import gzip
import io
import itertools
import logging
import re
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, cast

import numpy as np
import polars as pl

from mlpcls import limits
from mlpcls.config.schema import Reading
from mlpcls.errors import InputError
from mlpcls.files import GUARDED_FORMULA

BLOCK_CHARACTERS = 2**23
# Among more candidates, a table's few short words are often given to the wrong one.
ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "gb18030", "cp932", "cp1250", "cp1251", "cp1252")
SEPARATOR_NAMES = {"tab": "\t", "space": " "}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Block:
    """Rows of any length. Cells are stripped, and lie in one series so that each operation is one call."""

    cells: pl.Series
    lengths: np.ndarray
    lines: np.ndarray  # each row's line in the file, from 1

    @classmethod
    def of(cls, cells: pl.Series, lengths: np.ndarray, lines: np.ndarray) -> "Block":
        cells = cells.str.strip_chars()
        if cells.str.starts_with("'").any():
            cells = cells.str.replace(GUARDED_FORMULA, "$1")
        return cls(cells, lengths.astype(np.int64), lines)

    @classmethod
    def from_rows(cls, rows: Sequence[Sequence[str]], lines: Sequence[int]) -> "Block":
        cells = pl.Series(list(itertools.chain.from_iterable(rows)), dtype=pl.String)
        return cls.of(cells, np.array([len(row) for row in rows]), np.array(lines))

    @functools.cached_property
    def starts(self) -> np.ndarray:
        return np.cumsum(self.lengths) - self.lengths

    def places(self) -> np.ndarray:
        """Each cell's place in its row."""
        return np.arange(len(self.cells)) - np.repeat(self.starts, self.lengths)

    def n_filled(self, first_place: int = 0) -> np.ndarray:
        """Per row, the cells from that place on that aren't empty."""
        is_filled = (self.cells != "").to_numpy()
        counted = is_filled & (self.places() >= first_place) if first_place else is_filled
        return np.add.reduceat(counted, self.starts, dtype=np.int64)

    def row(self, index: int) -> list[str]:
        return self.cells.slice(int(self.starts[index]), int(self.lengths[index])).to_list()


def text_blocks(path: Path, reading: Reading, decimal_hints: list[str]) -> Iterator[Block]:
    """Appends the decimal mark that the separator implies, if it implies one, to `decimal_hints`."""
    encoding = reading.encoding
    try:
        sample = _telling_bytes(path)
        encoding = encoding or _detect_encoding(sample, path)
        with _open(path) as raw, io.TextIOWrapper(raw, encoding=encoding) as file:
            yield from _split_text(file, path, reading, decimal_hints)
    except (UnicodeError, LookupError) as error:
        raise InputError(f"{path}: can't be read as {encoding} text ({error}). Set dataset.encoding.") from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{path}: the compressed file is damaged or cut short ({error}).") from None


def _open(path: Path) -> IO[bytes]:
    return cast(IO[bytes], gzip.open(path)) if path.suffix.lower() == ".gz" else path.open("rb")


def _telling_bytes(path: Path) -> bytes:
    """The first line, and each cell that isn't ASCII once: a table's repeats and digits mislead the detector."""
    head, cells, size, n_searched = b"", dict[bytes, None](), 0, 0
    with _open(path) as file:
        while chunk := file.read(2**20) + file.readline(2**16):
            head, size = head or chunk[:4096], size + len(chunk)
            if path.suffix.lower() == ".gz":
                limits.require_at_most(size, limits.UNPACKED_BYTES, f"{path}: unpacked bytes")
            if n_searched < 4 and not chunk.isascii():
                n_searched += 1
                cells |= dict.fromkeys(cell for cell in re.split(rb"[\r\n,;\t]", chunk) if not cell.isascii())
    if b"\0" in head:
        return head
    first_cells = re.split(rb"[,;\t]", re.split(rb"[\r\n]", head)[0])[:-1]  # the last may end in mid-character
    return b",".join([*first_cells[:20], b""]) * bool(first_cells) + b" ".join(itertools.islice(cells, 2_000))


def _detect_encoding(sample: bytes, path: Path) -> str:
    import chardet

    name = chardet.detect(sample.replace(b"\x1b", b""), include_encodings=ENCODINGS)["encoding"]
    if name is None:
        raise InputError(f"{path}: this is not a text table, an Excel file or a Parquet file.")
    if not name.lower().startswith("utf") and not sample.isascii():
        log.info(f"{path.name}: read as {name}. If names look garbled, set dataset.encoding.")
    return "utf-8" if name == "ascii" else name


def _split_text(file: IO[str], path: Path, reading: Reading, decimal_hints: list[str]) -> Iterator[Block]:
    separator, runs, line = "", False, 1
    while text := file.read(BLOCK_CHARACTERS):
        rest = file.readline(limits.LINE_CHARACTERS)
        if len(rest) == limits.LINE_CHARACTERS:
            raise InputError(f"{path}: a line is past the limit of {limits.LINE_CHARACTERS:,} characters.")
        text = (text + rest).replace("\0", "").replace("\ufeff", "").replace("\x1a", "")
        if not separator:
            if declared := re.match(r'"?sep=(.)"?(?=\n)', text):  # Excel's own way to name the separator
                text = text[declared.end() :]
            separator = reading.separator or (declared[1] if declared else _detect_separator(text))
            separator = SEPARATOR_NAMES.get(separator, separator)
            runs = separator == " " or (separator == "\t" and _tabs_are_padding(text))
            decimal_hints += {",": ["point"], ";": ["comma"]}.get(separator, [])
        lines = pl.Series(text.removesuffix("\n").split("\n"))
        if runs:
            lines = lines.str.strip_chars().str.replace_all(r"[ \t]+" if separator == " " else r"\t+", separator)
        if '"' in text:
            block, n_lines = _split_quoted(lines, file, separator, line, path)
        else:
            rows, n_lines = lines.str.split(separator), len(lines)
            block = Block.of(rows.explode(empty_as_null=False), rows.list.len().to_numpy(), line + np.arange(n_lines))
        line += n_lines
        yield block


def _detect_separator(text: str) -> str:
    import clevercsv

    lines = [line for line in text[: 2**17].split("\n")[:80] if line.strip()]
    sample = "\n".join(re.sub(r" *([,;|\t]) *", r"\1", line[:2000]) for line in lines)  # padding would pass for one
    dialect = clevercsv.Detector().detect(sample, delimiters=[",", ";", "\t", "|", " "]) if sample else None
    return (dialect.delimiter if dialect else "") or ","


def _tabs_are_padding(text: str) -> bool:
    """Doubled tabs line columns up, and aren't gaps, where rows differ in their tabs but not in their values."""
    rows = [line.strip().split("\t") for line in text[: 2**20].split("\n")[:-1] if "\t" in line.strip()]
    return len({len(row) for row in rows}) > 1 and len({sum(map(bool, row)) for row in rows}) == 1


def _split_quoted(lines: pl.Series, file: IO[str], separator: str, first: int, path: Path) -> tuple[Block, int]:
    """Reads on from the file where a quoted cell runs past these lines."""
    csv.field_size_limit(limits.LINE_CHARACTERS)
    unpadded = lines.str.replace_all(rf'" +({pl.escape_regex(separator)}|$)', '"$1') + "\n"
    reader = csv.reader(
        itertools.chain(unpadded.to_list(), file), delimiter=separator, skipinitialspace=True, strict=True
    )
    rows, numbers = [], []
    try:
        while reader.line_num < len(lines):
            numbers.append(first + reader.line_num)
            rows.append(next(reader) or [""])
    except csv.Error:
        raise InputError(
            f'{path}, line {numbers[-1]}: a quote (") opens a cell and is not closed at its end.'
        ) from None
    return Block.from_rows(rows, numbers), reader.line_num
