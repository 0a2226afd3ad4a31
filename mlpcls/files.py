"""Writing files: whole or not at all, never over something else, and safe to open in a spreadsheet."""

import codecs
import contextlib
import json
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from mlpcls.errors import InputError

if TYPE_CHECKING:
    import polars as pl

FORMAT_VERSION = 4  # of the model file and the run folder. Raising it takes a migration: see docs/architecture.md.
RETRY_SECONDS = (0.05, 0.2, 1.0)

# A cell that already starts with ' gets one more, so that the reader can always take exactly one off.
FORMULA = r"^'*[=+\-@\t\r]"
HARMLESS = r"^([-+]|[-+](\d+[.,]?\d*|\.\d+)([eE][-+]?\d+)?)$"
GUARDED_FORMULA = r"^'('*[=+\-@\t\r])"


@contextlib.contextmanager
def whole_file(path: Path) -> Iterator[IO[bytes]]:
    """Write beside the file, and move into place once all of it is on the disk."""
    partial = path.with_name(f".{path.name[:100]}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        for pause in (
            RETRY_SECONDS
        ):  # on Windows, a virus scanner or a reader may have the old file open for a moment
            with contextlib.suppress(PermissionError):
                partial.replace(path)
                return
            time.sleep(pause)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with whole_file(path) as file:
        file.write(content)


def write_json(path: Path, value: Any) -> None:
    write_bytes(
        path, (json.dumps(value, indent=1, ensure_ascii=False, allow_nan=False) + "\n").encode()
    )


def csv_text(columns: "Sequence[pl.Series]", header: bool, for_excel: bool = True) -> str:
    """`for_excel` keeps a cell from being taken for a formula."""
    import polars as pl

    cell = pl.col(pl.String)
    is_formula = cell.str.contains(FORMULA) & ~cell.str.contains(HARMLESS) & for_excel
    guarded = (
        pl.when(is_formula).then(cell.str.replace("^", "'")).otherwise(cell.replace("", None))
    )  # null has no quotes
    frames = [pl.DataFrame([[column.name for column in columns]], orient="row")] if header else []
    frames.append(pl.DataFrame({str(place): column for place, column in enumerate(columns)}))
    return "".join(frame.with_columns(guarded).write_csv(include_header=False) for frame in frames)


def write_csv(path: Path, lines: Iterable[str], for_excel: bool = True) -> None:
    """Excel needs a byte-order mark to read UTF-8. Other programs take it for a part of the first column's name."""
    with whole_file(path) as file:
        file.write(codecs.BOM_UTF8 if for_excel else b"")
        file.writelines(map(str.encode, lines))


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
