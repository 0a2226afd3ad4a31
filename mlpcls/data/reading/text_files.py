"""Reads files that each hold one text, such as a review, as the cells of a column."""

import codecs
import contextlib
import re
from collections.abc import Sequence
from pathlib import Path

from mlpcls import limits
from mlpcls.data.reading.table_file import EAST_ASIAN_ENCODINGS, WINDOWS_ENCODINGS
from mlpcls.errors import InputError
from mlpcls.memory import require_memory
from mlpcls.progress import progress

TEXT_FILE = re.compile(r"(?i)\.txt$|(^|/)[^/.]+$")  # also a name without a suffix, as mail has
MAX_BYTES = limits.CELL_CHARACTERS  # the rest of a longer file is not read
N_COPIES = 4  # of the texts in memory: as bytes, as strings, in a frame and as a column


def read_texts(files: Sequence[Path], encoding: str | None) -> list[str | None]:
    """Return each file's text, or None if it can't be opened or is binary.

    `encoding` is that of the files that are not Unicode. By default it is detected.
    """
    contents = _read_bytes(files)
    decoded = {file: _decode_unicode(content) for file, content in contents.items()}
    # A short text says little about its encoding, so those that are not Unicode are judged as one.
    others = {file: contents[file] for file, text in decoded.items() if text is None}
    encoding = encoding or _detect_encoding(b"\n".join(others.values()))
    try:
        decoded |= {file: content.decode(encoding, "replace") for file, content in others.items()}
    except LookupError as error:
        raise InputError(f"dataset.encoding: {error}.") from None

    texts: list[str | None] = []
    for file in files:
        text = decoded.get(file)
        if text is None or "\0" in text:
            texts.append(None)
        else:
            texts.append(text.strip())
    return texts


def _read_bytes(files: Sequence[Path]) -> dict[Path, bytes]:
    """Return the start of each file that can be opened."""
    files = [file for file in files if file.is_file()]
    n_bytes = sum(min(file.stat().st_size, MAX_BYTES) for file in files)
    require_memory(N_COPIES * n_bytes, "The folder of texts")
    contents = {}
    with progress(len(files), "file") as advance:
        for file in files:
            with contextlib.suppress(OSError), file.open("rb") as stream:
                contents[file] = stream.read(MAX_BYTES)
            advance(len(contents), lambda: "read")
    return contents


def _decode_unicode(content: bytes) -> str | None:
    """Decode UTF-8, or UTF-16 with its byte order mark. Return None for anything else."""
    encoding = "utf-8-sig"
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    decoder = codecs.getincrementaldecoder(encoding)()  # a long file may be cut within a character
    try:
        return decoder.decode(content, final=len(content) < MAX_BYTES)
    except UnicodeDecodeError:
        return None


def _detect_encoding(content: bytes) -> str:
    """Return the likeliest encoding of text that is not Unicode."""
    if not content:
        return "utf-8"
    import chardet

    candidates = EAST_ASIAN_ENCODINGS + WINDOWS_ENCODINGS
    best = chardet.detect(content, include_encodings=candidates, compat_names=False)
    return best["encoding"] or "cp1252"
