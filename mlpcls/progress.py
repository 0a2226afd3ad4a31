"""Notes, and the progress of long work: a bar on a terminal, and elsewhere an occasional line."""

import contextlib
import contextvars
import logging
import sys
import threading
import time
from collections.abc import Callable, Iterator

from mlpcls.messages import printable

BAR_SECONDS = 0.1
LOG_SECONDS = 10

# Takes how much is done, and a status. That is a function, so that it is worked out only when it is shown.
Advance = Callable[[int, Callable[[], str]], None]

log = logging.getLogger(__name__)
_is_quiet = contextvars.ContextVar("is_quiet", default=False)
# Overlapping calls of `notes` share one handler: the first installs it, and the last leaves logging as it was.
_guard = threading.Lock()
_levels: list[int] = []  # one for each call
_undo = contextlib.ExitStack()


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        is_warning = record.levelno >= logging.WARNING
        is_notebook = type(sys.stdout).__module__.startswith(
            "ipykernel"
        )  # a script may merely import it
        stream = (
            sys.stdout if is_notebook and not is_warning else sys.stderr
        )  # notebooks show stderr in red
        if is_warning or not _is_quiet.get():
            print(printable(record.getMessage()), file=stream, flush=True)


@contextlib.contextmanager
def notes(quiet: bool) -> Iterator[None]:
    """Print what the package logs during the block: only its warnings, if `quiet`."""
    package = logging.getLogger("mlpcls")
    level = logging.WARNING if quiet else logging.INFO
    with _guard:
        if not _levels:
            _undo.callback(package.setLevel, package.level)
            _undo.callback(setattr, package, "propagate", package.propagate)
            _undo.callback(package.removeHandler, handler := _Notes())
            package.propagate = (
                False  # the caller's own handlers, such as Colab's, would print each note again
            )
            package.addHandler(handler)
        _levels.append(level)
        package.setLevel(min(_levels))
    token = _is_quiet.set(quiet)
    try:
        yield
    finally:
        _is_quiet.reset(token)
        with _guard:
            _levels.remove(level)
            if not _levels:
                _undo.close()


@contextlib.contextmanager
def progress(total: int, unit: str = "") -> Iterator[Advance]:
    """Without a `unit`, only the status is shown beside the bar."""
    has_bar = log.isEnabledFor(logging.INFO) and not _is_quiet.get() and sys.stderr.isatty()
    pause = BAR_SECONDS if has_bar else LOG_SECONDS
    due = time.monotonic() + pause
    with (
        _bar(total)
        if has_bar
        else contextlib.nullcontext(lambda done, text: log.info(text)) as show
    ):

        def advance(done: int, status: Callable[[], str]) -> None:
            nonlocal due
            if time.monotonic() >= due:
                due = time.monotonic() + pause
                show(done, f"{unit} {done:,} of {total:,}, {status()}" if unit else status())

        yield advance


@contextlib.contextmanager
def _bar(total: int) -> Iterator[Callable[[int, str], None]]:
    from rich import progress as widgets
    from rich.console import Console

    status = widgets.TextColumn("{task.description}", markup=False)
    columns = (widgets.BarColumn(), widgets.TimeRemainingColumn(), status)
    with widgets.Progress(
        *columns, console=Console(stderr=True), transient=True, refresh_per_second=4
    ) as bar:
        task = bar.add_task("", total=total)
        yield lambda done, text: bar.update(task, completed=done, description=text)
