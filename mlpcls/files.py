"""Writing files atomically, never over a user's own, and with a format version."""

import codecs
import contextlib
import json
import os
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

from mlpcls.errors import InputError

# Of the model file and the run folder. Raising it takes a migration: see docs/architecture.md.
FORMAT_VERSION = 4

RETRY_SECONDS = (0.05, 0.2, 1.0)  # the pauses between attempts to replace a file that is in use
MAX_PARTIAL_NAME_LENGTH = 100  # leaves room for a suffix within the file system's limit


@contextlib.contextmanager
def whole_file(path: Path) -> Iterator[IO[bytes]]:
    """Open a file for an atomic write: `path` gets either all that the block writes, or nothing.

    The bytes go to a hidden file beside it, which is renamed once they are on the disk.
    """
    partial = path.with_name(f".{path.name[:MAX_PARTIAL_NAME_LENGTH]}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        _rename_with_retries(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def _rename_with_retries(source: Path, destination: Path) -> None:
    """Rename a file over another, and try again after a pause if permission is denied.

    On Windows, a virus scanner or a reader may have the old file open for a moment.
    """
    for pause in RETRY_SECONDS:
        try:
            source.replace(destination)
            return
        except PermissionError:
            time.sleep(pause)
    source.replace(destination)


def write_bytes(path: Path, content: bytes) -> None:
    """Write bytes to a file atomically."""
    with whole_file(path) as file:
        file.write(content)


def write_json(path: Path, value: Any) -> None:
    """Write a value to a file atomically, as indented JSON in UTF-8. NaN is an error."""
    text = json.dumps(value, indent=1, ensure_ascii=False, allow_nan=False)
    write_bytes(path, f"{text}\n".encode())


def write_csv(path: Path, lines: Iterable[str], for_excel: bool = True) -> None:
    """Write lines of CSV text to a file atomically, in UTF-8.

    `for_excel` adds the byte-order mark that Excel needs. Other programs may take that for a part
    of the first column's name.
    """
    with whole_file(path) as file:
        if for_excel:
            file.write(codecs.BOM_UTF8)
        file.writelines(line.encode() for line in lines)


def require_new_file(path: Path, advice: str = "Choose another name, or delete it.") -> None:
    """Raise an InputError if `path` already exists, or if its folder doesn't."""
    if path.exists() or path.is_symlink():
        raise InputError(f"{path} already exists, and nothing is ever overwritten. {advice}")
    if not path.absolute().parent.is_dir():
        raise InputError(f"{path}: there is no folder {path.parent}.")


def require_known_version(version: int, path: Path) -> None:
    """Raise an InputError if the file at `path` has a format version that we can't read."""
    if version not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"{path}: written in format {version} by a newer mlpcls; "
            f"this one reads up to {FORMAT_VERSION}. Upgrade mlpcls."
        )
