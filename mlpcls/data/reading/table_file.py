"""A table file's bytes, unpacked, and its text, decoded."""

import contextlib
import gzip
import io
import logging
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, cast

from mlpcls import limits
from mlpcls.errors import InputError, brief

ZIP = b"PK\3\4"
GZIP = b"\x1f\x8b"
SHEET_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
DOCUMENT_SUFFIXES = (".md", ".pdf", ".doc", ".docx", ".html", ".names")
# Among more candidates, a table's few short words are often given to the wrong one.
UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be")
EAST_ASIAN = ("gb18030", "cp932", "cp949", "big5")
WINDOWS = ("cp1250", "cp1251", "cp1252", "cp1254")
DETECTED_BYTES = 2**25
MIN_CONFIDENCE = 0.01
EAST_ASIAN_LEAD = 1.8  # over the next guess: an accent and the letter after it also pass for one such character

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TableFile:
    path: Path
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
            raise InputError(f"{self.path}: the compressed file is damaged or cut short ({error}).") from None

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


def find_table_file(path: Path) -> TableFile:
    if not path.is_file():
        raise InputError(f"{path}: no such file.")
    magic = TableFile(path).head(4)
    if magic.startswith(GZIP):
        source = TableFile(path, is_gzip=True)
        with source.open() as file:
            size = file.seek(limits.UNPACKED_BYTES + 1)  # stops at the end, and keeps nothing
        limits.require_at_most(size, limits.UNPACKED_BYTES, f"{path}: unpacked bytes")
        return source
    if magic == ZIP and path.suffix.lower() not in SHEET_SUFFIXES:
        return TableFile(path, member=_only_table(path))
    return TableFile(path)


def _only_table(path: Path) -> str | None:
    """The one table in a zip file, or None if the file is itself a workbook."""
    with TableFile(path).open() as file, zipfile.ZipFile(file) as archive:
        entries = archive.infolist()
    if any(entry.filename in ("[Content_Types].xml", "mimetype") for entry in entries):
        return None
    tables = [entry for entry in entries if not entry.is_dir() and _may_be_table(PurePosixPath(entry.filename.lower()))]
    if len(tables) != 1:
        held = brief(entry.filename for entry in tables) or "none"
        raise InputError(f"{path}: a zip file must hold one table, and this holds {held}. Unpack it first.")
    entry = tables[0]
    is_locked = entry.flag_bits & 1
    if is_locked or entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise InputError(f"{path}: {entry.filename} has a password, or is packed in an unusual way. Unpack it first.")
    limits.require_at_most(entry.file_size, limits.UNPACKED_BYTES, f"{path}: unpacked bytes")
    return entry.filename


def _may_be_table(name: PurePosixPath) -> bool:
    return not name.name.startswith((".", "readme", "licen")) and name.suffix not in DOCUMENT_SUFFIXES


def detect_encoding(source: TableFile, may_guess: bool) -> str:
    import chardet

    content = source.head(DETECTED_BYTES).replace(b"\x1b", b"")  # to chardet, a terminal's colours mean binary data
    best, *others = chardet.detect_all(
        content,
        ignore_threshold=True,
        max_bytes=DETECTED_BYTES,
        include_encodings=UNICODE + EAST_ASIAN + WINDOWS,
        compat_names=False,
    )
    name = best["encoding"]
    if name is None:
        raise InputError(f"{source.path}: this is not a text table, an Excel file or a Parquet file.")
    if name in UNICODE:
        return "utf-8" if name == "ascii" else name
    least = MIN_CONFIDENCE
    if others and name not in WINDOWS:
        least = max(least, EAST_ASIAN_LEAD * others[0]["confidence"])
    if best["confidence"] < least and not may_guess:
        raise InputError(
            f"{source.path}: this is not UTF-8, and has too little text to tell its encoding. Set dataset.encoding: "
            "cp1252 for Western Europe and the Americas, gbk or big5 for Chinese, cp932 for Japanese, cp949 for Korean."
        )
    log.info(f"{source.path.name}: read as {name}. If names look garbled, set dataset.encoding.")
    return name
