"""The file that a table comes from: opened, unpacked and decoded."""

import contextlib
import gzip
import io
import logging
import re
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, cast

from mlpcls import limits
from mlpcls.errors import InputError
from mlpcls.messages import brief
from mlpcls.migrations import older_tables
from mlpcls.migrations.reader_rules import CURRENT_RULES, ReaderRules

ZIP_MAGIC = b"PK\3\4"
GZIP_MAGIC = b"\x1f\x8b"
SHEET_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")

# Files in a zip archive
WORKBOOK_MARKERS = ("[Content_Types].xml", "mimetype")  # Excel's and OpenDocument's
DOCUMENT_NAME = re.compile(r"\..*|.*\.(md|pdf|docx?|html|names)")  # or a hidden file
NOTICE_NAME = re.compile(r"(readme|licen)(?!.*\.(csv|tsv|xls|ods|parquet|json|arff|dat))")
ENCRYPTED_FLAG = 1

# Among more candidates, a table's few short words are often given to the wrong encoding.
UNICODE_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be")
EAST_ASIAN_ENCODINGS = ("gb18030", "cp932", "cp949", "big5")
WINDOWS_ENCODINGS = ("cp1250", "cp1251", "cp1252", "cp1254")
DETECTED_BYTES = 2**25  # of a file's start, from which its encoding is detected
MIN_CONFIDENCE = 0.01
# An accent and the letter after it also pass for an East Asian character, so such a guess must be
# this many times as confident as the next.
MIN_EAST_ASIAN_RATIO = 1.8

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TableFile:
    """A file that holds one table, plain or compressed, and the rules by which it is read."""

    path: Path
    rules: ReaderRules = CURRENT_RULES
    is_gzip: bool = False
    member: str | None = None  # the table's name in a zip file

    @property
    def suffix(self) -> str:
        """The suffix of the unpacked file, in lower case."""
        name = self.member or self.path.name
        return PurePosixPath(name.lower().removesuffix(".gz")).suffix

    @contextlib.contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """Open the unpacked bytes. Damage to a compressed file becomes an InputError."""
        try:
            if self.member is not None:
                with zipfile.ZipFile(self.path) as archive, archive.open(self.member) as entry:
                    yield entry
            elif self.is_gzip:
                with gzip.open(self.path) as unpacked:
                    yield cast(IO[bytes], unpacked)
            else:
                with self.path.open("rb") as file:
                    yield file
        except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile) as error:
            raise InputError(
                f"{self.path}: the compressed file is damaged or cut short ({error})."
            ) from None

    def head(self, n_bytes: int) -> bytes:
        """Return the first unpacked bytes, or all of them for -1."""
        with self.open() as file:
            return file.read(n_bytes)

    def seekable(self) -> Path | io.BytesIO:
        """Return the path, or the unpacked bytes, for a library that needs random access."""
        if self.is_gzip or self.member:
            return io.BytesIO(self.head(-1))
        return self.path

    @contextlib.contextmanager
    def open_text(self, encoding: str) -> Iterator[IO[str]]:
        """Open the unpacked text. A wrong or unknown encoding becomes an InputError."""
        try:
            with self.open() as file:
                yield io.TextIOWrapper(file, encoding=encoding)
        except (IndexError, KeyError):  # these LookupErrors are bugs, and no unknown encoding
            raise
        except (UnicodeError, LookupError) as error:
            raise InputError(
                f"{self.path}: can't be read as {encoding} text ({error}). Set dataset.encoding."
            ) from None


def read_lines(file: IO[str], path: Path) -> Iterator[str]:
    """Yield the file's remaining lines, and raise at one that is too long."""
    while line := file.readline(limits.LINE_CHARACTERS):
        if len(line) == limits.LINE_CHARACTERS:
            raise InputError(
                f"{path}: a line is past the limit of {limits.LINE_CHARACTERS:,} characters."
            )
        yield line


def find_table_file(path: Path, rules: ReaderRules = CURRENT_RULES) -> TableFile:
    """Return the table that a plain, gzip or zip file holds, after checking its unpacked size."""
    if not path.is_file():
        raise InputError(f"{path}: no such file.")
    magic = TableFile(path).head(4)
    if magic.startswith(GZIP_MAGIC):
        source = TableFile(path, rules, is_gzip=True)
        with source.open() as file:
            size = file.seek(limits.UNPACKED_BYTES + 1)  # stops at the end, and keeps nothing
        limits.require_at_most(size, limits.UNPACKED_BYTES, f"{path}: unpacked bytes")
        return source
    if magic == ZIP_MAGIC and path.suffix.lower() not in SHEET_SUFFIXES:
        return TableFile(path, rules, member=_only_table_in_zip(path, rules))
    return TableFile(path, rules)


def _only_table_in_zip(path: Path, rules: ReaderRules) -> str | None:
    """Return the name of the one table in a zip file, or None if the file is itself a workbook."""
    with TableFile(path).open() as file, zipfile.ZipFile(file) as archive:
        entries = archive.infolist()
    if any(entry.filename in WORKBOOK_MARKERS for entry in entries):
        return None
    tables = _possible_tables(entries, rules)
    if len(tables) != 1:
        names = brief(entry.filename for entry in tables) or "none"
        raise InputError(
            f"{path}: a zip file must hold one table, and this holds {names}. Unpack it first."
        )

    entry = tables[0]
    is_supported = entry.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
    if entry.flag_bits & ENCRYPTED_FLAG or not is_supported:
        raise InputError(
            f"{path}: {entry.filename} has a password, or is packed in an unusual way. "
            "Unpack it first."
        )
    limits.require_at_most(entry.file_size, limits.UNPACKED_BYTES, f"{path}: unpacked bytes")
    log.info(f"{path.name}: read {entry.filename}.")
    return entry.filename


def _possible_tables(entries: list[zipfile.ZipInfo], rules: ReaderRules) -> list[zipfile.ZipInfo]:
    """Leave out folders and documents, and also readmes and licences unless nothing else stays."""

    def name_of(entry: zipfile.ZipInfo) -> str:
        return PurePosixPath(entry.filename.lower()).name

    notice = NOTICE_NAME if rules.tells_tables_from_licences else older_tables.NOTICE_NAME
    files = [entry for entry in entries if not entry.is_dir()]
    candidates = [entry for entry in files if not DOCUMENT_NAME.fullmatch(name_of(entry))]
    tables = [entry for entry in candidates if not notice.match(name_of(entry))]
    return tables or candidates


def detect_encoding(source: TableFile) -> str:
    """Return the encoding of a text file. Raise if it is no text, or has too little to tell."""
    import chardet

    # To chardet, the escape character of a terminal's colours means binary data.
    content = source.head(DETECTED_BYTES).replace(b"\x1b", b"")
    best, *others = chardet.detect_all(
        content,
        ignore_threshold=True,
        max_bytes=DETECTED_BYTES,
        include_encodings=UNICODE_ENCODINGS + EAST_ASIAN_ENCODINGS + WINDOWS_ENCODINGS,
        compat_names=False,
    )
    encoding = best["encoding"]
    if encoding is None:
        raise InputError(
            f"{source.path}: this is not a text table, an Excel file or a Parquet file."
        )
    if encoding == "ascii":  # the rest of the file may have more
        return "utf-8"
    if encoding in UNICODE_ENCODINGS:
        return encoding

    min_confidence = MIN_CONFIDENCE
    if others and encoding not in WINDOWS_ENCODINGS:
        min_confidence = max(min_confidence, MIN_EAST_ASIAN_RATIO * others[0]["confidence"])
    if best["confidence"] < min_confidence and source.rules.refuses_uncertain_encoding:
        raise InputError(
            f"{source.path}: this is not UTF-8, and has too little text to tell its encoding. "
            "Set dataset.encoding: cp1252 for Western Europe and the Americas, "
            "gbk or big5 for Chinese, cp932 for Japanese, cp949 for Korean."
        )
    log.info(
        f"{source.path.name}: read as {encoding}. If names look garbled, set dataset.encoding."
    )
    return encoding
