"""How a command ends: a message and an exit status for each kind of failure, even if no one reads its output."""

import contextlib
import errno
import io
import re
import sys
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor
from pathlib import Path
from typing import Any

import typer

from mlpcls.errors import InputError, TrainingError, is_out_of_memory
from mlpcls.messages import printable
from mlpcls.progress import notes

GPU_FAULT = re.compile(r"CUDA (driver )?error|cuDNN error|CUBLAS_STATUS")


class _Pipe(io.FileIO):
    """Drops what is written once its reader has left, so that `mlpcls train ... | head` runs to its end."""

    def write(self, content: Any) -> int:
        try:
            return super().write(content)
        except OSError as error:
            if error.errno not in (errno.EPIPE, errno.EINVAL):  # Windows gives the second
                raise
            return len(content)


def open_streams() -> None:
    """Pipes and files get UTF-8 whatever the locale. A terminal keeps its own encoding, and escapes the rest."""
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if not stream.isatty():
            pipe = io.BufferedWriter(_Pipe(stream.fileno(), "w", closefd=False))
            stream = io.TextIOWrapper(
                pipe, "utf-8", line_buffering=stream.line_buffering or stream.write_through
            )
        stream.reconfigure(errors="backslashreplace")
        setattr(sys, name, stream)


@contextlib.contextmanager
def reported(quiet: bool = False, source: str | None = None) -> Iterator[None]:
    try:
        with notes(quiet):
            yield
        sys.stdout.flush()
    except (KeyboardInterrupt, Exception) as error:
        if (failure := _status_and_message(error)) is None:
            raise
        status, message = failure
        if (
            status == 2 and source and Path(source).name not in message
        ):  # faults found in the data don't know the file
            message = f"{source}: {message}"
        lines = [
            message if status == 130 else f"Error: {message}",
            *getattr(error, "__notes__", []),
        ]
        print(printable("\n".join(lines)), file=sys.stderr)
        raise typer.Exit(status) from None


def _status_and_message(error: BaseException) -> tuple[int, str] | None:
    """The exit status and message, or None for a bug, which keeps its traceback."""
    if isinstance(error, KeyboardInterrupt):
        return 130, "Interrupted."
    if isinstance(error, InputError | TrainingError):
        return 2 if isinstance(error, InputError) else 1, str(error)
    if isinstance(error, BrokenExecutor):
        return (
            1,
            "The second process of mlpcls, which loads data sets and draws figures, was ended from outside.",
        )
    if is_out_of_memory(error):
        where = " on the GPU" if re.search("CUDA|CUBLAS|CUDNN", str(error)) else ""
        return 1, f"Out of memory{where}. Try a smaller batch_size or hidden_size, or fewer folds."
    if isinstance(error, OSError):
        is_users = isinstance(
            error, PermissionError | FileNotFoundError | IsADirectoryError | NotADirectoryError
        )
        return 2 if is_users else 1, f"{error.strerror or error}" + (
            f": {error.filename}" if error.filename else "."
        )
    if isinstance(error, RuntimeError) and GPU_FAULT.search(str(error)):
        return 1, f"The GPU failed ({str(error).strip().splitlines()[0]}). Try --device cpu."
    return None
