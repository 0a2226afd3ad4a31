"""Standard output and error that survive any character, and a reader that leaves early."""

import errno
import io
import sys
from typing import Any

CLOSED_PIPE_ERRORS = (errno.EPIPE, errno.EINVAL)  # Windows gives the second


def open_streams() -> None:
    """Replace standard output and error with streams that are safe to print anything to."""
    sys.stdout = _safe_stream(sys.stdout)
    sys.stderr = _safe_stream(sys.stderr)


def _safe_stream(stream: Any) -> Any:
    """Return the stream, set up to escape the characters that it can't encode.

    A terminal keeps its encoding. A pipe or a file is opened again in UTF-8, whatever the locale.
    """
    if not stream.isatty():
        pipe = _ClosablePipe(stream.fileno(), "w", closefd=False)
        flushes_lines = stream.line_buffering or stream.write_through
        stream = io.TextIOWrapper(io.BufferedWriter(pipe), "utf-8", line_buffering=flushes_lines)
    stream.reconfigure(errors="backslashreplace")
    return stream


class _ClosablePipe(io.FileIO):
    """An output whose reader may close it, so that `mlpcls train ... | head` runs to its end."""

    def write(self, content: Any) -> int:
        """Write the bytes, or discard them if the reader has closed the pipe."""
        try:
            return super().write(content)
        except OSError as error:
            if error.errno not in CLOSED_PIPE_ERRORS:
                raise
            return len(content)
