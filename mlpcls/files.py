"""Writing files: whole or not at all, never over something else, and safe to open in a spreadsheet."""

import contextlib
import csv
import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any

from mlpcls.errors import InputError

FORMAT_VERSION = 2  # of the model file and the run folder. Raising it takes a migration: see docs/architecture.md.

# A cell that already starts with ' gets one more, so that the reader can always take exactly one off.
FORMULA = re.compile(r"'*[=+\-@\t\r]")
HARMLESS = re.compile(r"[-+]|[-+](\d+[.,]?\d*|\.\d+)([eE][-+]?\d+)?")
GUARDED_FORMULA = r"^'('*[=+\-@\t\r])"


def as_text_cell(cell: str) -> str:
    return f"'{cell}" if FORMULA.match(cell) and not HARMLESS.fullmatch(cell) else cell


@contextlib.contextmanager
def whole_file(path: Path) -> Iterator[IO[bytes]]:
    """Write beside the file, and move into place once all of it is on the disk."""
    partial = path.with_name(f".{path.name[:100]}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with whole_file(path) as file:
        file.write(content)


def write_json(path: Path, value: Any) -> None:
    write_bytes(path, (json.dumps(value, indent=1, ensure_ascii=False, allow_nan=False) + "\n").encode())


class _Lines:
    """Lets `csv.writer` hand back each line."""

    def write(self, line: str) -> str:
        return line


def csv_lines(rows: Iterable[Sequence[object]]) -> Iterator[str]:
    writer = csv.writer(_Lines(), lineterminator="\n")
    return (writer.writerow([as_text_cell(cell) if isinstance(cell, str) else cell for cell in row]) for row in rows)


def write_csv(path: Path, lines: Iterable[str]) -> None:
    """With a byte-order mark, without which Excel doesn't read UTF-8."""
    lines = iter(lines)
    header = next(lines)
    with whole_file(path) as file:
        file.write(header.encode("utf-8-sig"))
        file.writelines(line.encode() for line in lines)


def require_new_file(path: Path, advice: str = "Choose another name, or delete it.") -> None:
    if path.exists() or path.is_symlink():
        raise InputError(f"{path} already exists, and nothing is ever overwritten. {advice}")
    if not path.absolute().parent.is_dir():
        raise InputError(f"{path}: there is no folder {path.parent}.")


def require_known_version(version: int, path: Path) -> None:
    if version not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"{path}: written in format {version} by a newer mlpcls; this one reads up to {FORMAT_VERSION}. "
            "Upgrade mlpcls."
        )
