"""A table from any source, read a chunk of rows at a time, and the file that it comes from, unpacked and decoded."""

import collections
import contextlib
import dataclasses
import gzip
import io
import itertools
import logging
import re
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import IO, cast

import polars as pl

from mlpcls import limits
from mlpcls.data.reading.columns import READER_VERSION, Format
from mlpcls.data.reading.spelling import name_key
from mlpcls.errors import InputError
from mlpcls.messages import brackets_hint, brief, suggest

INDEX_NAME = re.compile(r"|index|level_\d|Unnamed: [\d.]+")
ZIP = b"PK\3\4"
GZIP = b"\x1f\x8b"
SHEET_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
DOCUMENT = re.compile(r"\..*|.*\.(md|pdf|docx?|html|names)")
NOTICE = re.compile(
    r"(readme|licen)(?!.*\.(csv|tsv|xls|ods|parquet|json|arff|dat))"
)  # but not licences.csv
# Among more candidates, a table's few short words are often given to the wrong one.
UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be")
EAST_ASIAN = ("gb18030", "cp932", "cp949", "big5")
WINDOWS = ("cp1250", "cp1251", "cp1252", "cp1254")
DETECTED_BYTES = 2**25
MIN_CONFIDENCE = 0.01
EAST_ASIAN_LEAD = (
    1.8  # over the next guess: an accent and the letter after it also pass for one such character
)

log = logging.getLogger(__name__)


@dataclass
class Table:
    """Columns hold stripped text, with "" for an empty cell, or keep the types that their source has."""

    origin: str
    names: list[str]
    chunks: Iterator[pl.DataFrame]
    has_header: bool = True
    decimal_hint: str | None = None
    categorical: set[str] = field(default_factory=set)  # by the source's own types
    index: list[str] = field(
        default_factory=list
    )  # the columns that hold a data frame's row labels
    unusable: dict[str, str] = field(
        default_factory=dict
    )  # column -> what it holds that can't be a feature
    skipped_lines: list[int] = field(
        default_factory=list
    )  # titles, notes and totals; grows as chunks are read
    # What a model knows, by column index: the categories that it learnt, or None for numbers and dates.
    expected: dict[int, Collection[str] | None] = field(default_factory=dict)
    lines: dict[int, int] = field(
        default_factory=dict
    )  # row -> line, unless it follows the last row's line

    def where(self, row: int) -> str:
        start = max((each for each in self.lines if each <= row), default=None)
        return f"{self.origin}, " + (
            f"row {row + 1}" if start is None else f"line {self.lines[start] + row - start}"
        )

    def lookup_all(self, names: Iterable[str]) -> dict[str, str]:
        """This table's spelling of each of the names that it has."""
        names, own_names = list(names), set(self.names)
        found = {name: name for name in names if name in own_names}
        for key in (
            name_key,
            lambda name: re.sub(r"[ _]", "", name_key(name)),
        ):  # Unit Price, then UnitPrice
            if len(found) < len(names):
                free = _only_ones(own_names - set(found.values()), key)
                sought = _only_ones(set(names) - found.keys(), key)
                found |= {name: free[each] for each, name in sought.items() if each in free}
        return {name: found[name] for name in names if name in found}

    def renamed(self, names: Sequence[str]) -> "Table":
        new = dict(zip(self.names, names, strict=True))
        return dataclasses.replace(
            self,
            names=list(names),
            chunks=(
                pl.DataFrame(list(map(pl.Series.alias, chunk, names))) for chunk in self.chunks
            ),
            categorical={new[name] for name in self.categorical},
            index=[new[name] for name in self.index],
            unusable={new[name]: why for name, why in self.unusable.items()},
        )

    def expect(
        self, formats: Mapping[str, Format], categories: Mapping[str, Collection[str]]
    ) -> None:
        """Tell what a model knows, before the chunks are read. A row with a cell that it knows is data."""
        indices = {own_name: index for index, own_name in enumerate(self.names)}
        for name, own_name in self.lookup_all(formats).items():
            if formats[name].kind in ("number", "date"):
                self.expected[indices[own_name]] = None
            elif name in categories:
                self.expected[indices[own_name]] = categories[name]

    def find(self, column: str | int, key: str) -> str:
        """The column with this name or, failing that, at this position."""
        name = self.lookup_all([column]).get(column) if isinstance(column, str) else None
        if (
            name is None
            and is_position(column)
            and -len(self.names) <= int(column) < len(self.names)
        ):
            return self.names[int(column)]
        if name is None:
            hint = (
                ""
                if self.has_header
                else " No header was found: give a position from 0, or set dataset.header."
            )
            hint += " If that is wrong, set dataset.separator." if len(self.names) == 1 else ""
            if (
                isinstance(column, str)
                and len(self.lookup_all(map(str.strip, column.split(",")))) > 1
            ):
                hint += brackets_hint(column)
            raise InputError(
                f"{self.origin}: {key}: no column {column!r}.{suggest(str(column), self.names)} "
                f"The columns are {brief(self.names, 12)}.{hint}"
            )
        if f"{name} (2)" in self.names:
            raise InputError(
                f"{self.origin}: {key}: two columns are named {name!r}. Give its position from 0."
            )
        return name

    def report_skipped(self) -> None:
        if self.skipped_lines:
            lines = brief(map(str, sorted(self.skipped_lines)), 20)
            log.info(
                f"{self.origin}: skipped titles, notes, totals and empty rows, in line {lines}."
            )


def _only_ones(names: Collection[str], key: Callable[[str], str]) -> dict[str, str]:
    """Each name by its key, unless another has the same key."""
    counts = collections.Counter(keys := [key(name) for name in names])
    return {each: name for each, name in zip(keys, names, strict=True) if counts[each] == 1}


def saved_index(header: Sequence[str], names: Sequence[str]) -> list[str]:
    """Of the `names` made from this header, those of a saved index: in front, and unnamed or as pandas names them."""
    n_leading = len(list(itertools.takewhile(INDEX_NAME.fullmatch, header)))
    return [
        name
        for j, name in enumerate(names)
        if j < n_leading or name.startswith(("Unnamed: 0", "__index_level_"))
    ]


def is_position(column: str | int) -> bool:
    return bool(re.fullmatch(r"-?\d{1,9}", str(column)))


def distinct_names(header: Iterable[str]) -> list[str]:
    names: dict[str, None] = {}
    for i, cell in enumerate(header):
        name = cell or f"column_{i}"
        if name[0] == "^" and name[-1] == "$":  # polars would take it for a pattern
            name = name[1:]
        if name in names:
            name = next(copy for n in itertools.count(2) if (copy := f"{name} ({n})") not in names)
        names[name] = None
    return list(names)


@dataclass(frozen=True)
class TableFile:
    path: Path
    version: int = READER_VERSION  # by whose rules it is read
    is_gzip: bool = False
    member: str | None = None  # of a zip file

    @property
    def suffix(self) -> str:
        return PurePosixPath((self.member or self.path.name).lower().removesuffix(".gz")).suffix

    @contextlib.contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        try:
            if self.member is not None:
                with zipfile.ZipFile(self.path) as archive, archive.open(self.member) as entry:
                    yield entry
            else:
                with gzip.open(self.path) if self.is_gzip else self.path.open("rb") as file:
                    yield cast(IO[bytes], file)
        except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile) as error:
            raise InputError(
                f"{self.path}: the compressed file is damaged or cut short ({error})."
            ) from None

    def head(self, n_bytes: int) -> bytes:
        with self.open() as file:
            return file.read(n_bytes)

    def seekable(self) -> Path | io.BytesIO:
        """For the libraries that need random access."""
        return io.BytesIO(self.head(-1)) if self.is_gzip or self.member else self.path

    @contextlib.contextmanager
    def open_text(self, encoding: str) -> Iterator[IO[str]]:
        try:
            with self.open() as file:
                yield io.TextIOWrapper(file, encoding=encoding)
        except (UnicodeError, LookupError) as error:
            if isinstance(error, IndexError | KeyError):  # a bug, and not an unknown encoding
                raise
            raise InputError(
                f"{self.path}: can't be read as {encoding} text ({error}). Set dataset.encoding."
            ) from None


def read_lines(file: IO[str], path: Path) -> Iterator[str]:
    while line := file.readline(limits.LINE_CHARACTERS):
        if len(line) == limits.LINE_CHARACTERS:
            raise InputError(
                f"{path}: a line is past the limit of {limits.LINE_CHARACTERS:,} characters."
            )
        yield line


def find_table_file(path: Path, version: int = READER_VERSION) -> TableFile:
    if not path.is_file():
        raise InputError(f"{path}: no such file.")
    magic = TableFile(path).head(4)
    if magic.startswith(GZIP):
        source = TableFile(path, version, is_gzip=True)
        with source.open() as file:
            size = file.seek(limits.UNPACKED_BYTES + 1)  # stops at the end, and keeps nothing
        limits.require_at_most(size, limits.UNPACKED_BYTES, f"{path}: unpacked bytes")
        return source
    if magic == ZIP and path.suffix.lower() not in SHEET_SUFFIXES:
        return TableFile(path, version, member=_only_table(path, version))
    return TableFile(path, version)


def _only_table(path: Path, version: int) -> str | None:
    """The one table in a zip file, or None if the file is itself a workbook."""
    with TableFile(path).open() as file, zipfile.ZipFile(file) as archive:
        entries = archive.infolist()
    if any(entry.filename in ("[Content_Types].xml", "mimetype") for entry in entries):
        return None
    names = {
        entry: PurePosixPath(entry.filename.lower()).name for entry in entries if not entry.is_dir()
    }
    tables = [entry for entry, name in names.items() if not DOCUMENT.fullmatch(name)]
    notice = NOTICE if version > 2 else re.compile("readme|licen")
    tables = [entry for entry in tables if not notice.match(names[entry])] or tables
    if len(tables) != 1:
        held = brief(entry.filename for entry in tables) or "none"
        raise InputError(
            f"{path}: a zip file must hold one table, and this holds {held}. Unpack it first."
        )
    entry = tables[0]
    is_locked = entry.flag_bits & 1
    if is_locked or entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise InputError(
            f"{path}: {entry.filename} has a password, or is packed in an unusual way. Unpack it first."
        )
    limits.require_at_most(entry.file_size, limits.UNPACKED_BYTES, f"{path}: unpacked bytes")
    log.info(f"{path.name}: read {entry.filename}.")
    return entry.filename


def detect_encoding(source: TableFile) -> str:
    import chardet

    content = source.head(DETECTED_BYTES).replace(
        b"\x1b", b""
    )  # to chardet, a terminal's colours mean binary data
    best, *others = chardet.detect_all(
        content,
        ignore_threshold=True,
        max_bytes=DETECTED_BYTES,
        include_encodings=UNICODE + EAST_ASIAN + WINDOWS,
        compat_names=False,
    )
    name = best["encoding"]
    if name is None:
        raise InputError(
            f"{source.path}: this is not a text table, an Excel file or a Parquet file."
        )
    if name in UNICODE:
        return "utf-8" if name == "ascii" else name
    least = MIN_CONFIDENCE
    if others and name not in WINDOWS:
        least = max(least, EAST_ASIAN_LEAD * others[0]["confidence"])
    if best["confidence"] < least and source.version > 1:
        raise InputError(
            f"{source.path}: this is not UTF-8, and has too little text to tell its encoding. Set dataset.encoding: "
            "cp1252 for Western Europe and the Americas, gbk or big5 for Chinese, cp932 for Japanese, cp949 for Korean."
        )
    log.info(f"{source.path.name}: read as {name}. If names look garbled, set dataset.encoding.")
    return name
