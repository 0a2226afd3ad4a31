"""Prints the package's log messages, its notes and warnings, while a command or a call runs."""

import contextlib
import contextvars
import logging
import sys
import threading
from collections.abc import Iterator

from mlpcls.messages import printable

# Calls in several threads share one logger, and each may be quiet or not.
is_quiet = contextvars.ContextVar("is_quiet", default=False)


@contextlib.contextmanager
def notes(quiet: bool) -> Iterator[None]:
    """Print what the package logs during the block: only its warnings, if `quiet`."""
    level = logging.WARNING if quiet else logging.INFO
    _shared_handler.acquire(level)
    token = is_quiet.set(quiet)
    try:
        yield
    finally:
        is_quiet.reset(token)
        _shared_handler.release(level)


def in_notebook() -> bool:
    """Return whether this process is the kernel of a notebook, such as Jupyter's or Colab's."""
    ipython = sys.modules.get("IPython")  # a script or a terminal may have imported it too
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


class _PrintHandler(logging.Handler):
    """A logging handler that prints each message as plain text."""

    def emit(self, record: logging.LogRecord) -> None:
        """Print a record to standard error, unless it is a note and its caller asked for quiet."""
        is_note = record.levelno < logging.WARNING
        if is_note and is_quiet.get():
            return
        stream = sys.stderr
        if is_note and in_notebook():
            stream = sys.stdout  # a notebook shows standard error in red
        print(printable(record.getMessage()), file=stream, flush=True)


class _SharedHandler:
    """Keeps one handler on the package's logger for as long as any call of `notes` runs."""

    def __init__(self) -> None:
        self.logger = logging.getLogger("mlpcls")
        self.lock = threading.Lock()
        self.levels: list[int] = []  # one for each call that is running
        self.undo = contextlib.ExitStack()

    def acquire(self, level: int) -> None:
        """Add a call that wants messages from `level` up. The first call installs the handler."""
        with self.lock:
            if not self.levels:
                self._install()
            self.levels.append(level)
            self.logger.setLevel(min(self.levels))

    def release(self, level: int) -> None:
        """Remove a call. The last one leaves the logger as it was before the first."""
        with self.lock:
            self.levels.remove(level)
            if not self.levels:
                self.undo.close()

    def _install(self) -> None:
        """Send the logger's messages to a print handler, and record how to undo that."""
        handler = _PrintHandler()
        self.undo.callback(self.logger.setLevel, self.logger.level)
        self.undo.callback(setattr, self.logger, "propagate", self.logger.propagate)
        self.undo.callback(self.logger.removeHandler, handler)
        # The root logger's handlers, such as Colab's, would print each message again.
        self.logger.propagate = False
        self.logger.addHandler(handler)


_shared_handler = _SharedHandler()
