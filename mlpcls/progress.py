"""Notes, and the progress of long work: a bar on a terminal or in a notebook, and an occasional line in a log."""

import contextlib
import contextvars
import html
import logging
import sys
import threading
import time
from collections.abc import Callable, Iterator

from mlpcls.errors import printable

BAR_SECONDS = 0.1
NOTEBOOK_SECONDS = 0.25
LOG_SECONDS = 10

# Takes how much is done, and a status. That is a function, so that it is worked out only when it is shown.
Advance = Callable[[int, Callable[[], str]], None]
Show = Callable[[int, str], None]

log = logging.getLogger(__name__)


_is_quiet = contextvars.ContextVar("is_quiet", default=False)


class _Notes(logging.Handler):
    """Overlapping calls share one handler: the first installs it, and the last leaves logging as it was."""

    def __init__(self) -> None:
        super().__init__()
        self.guard = threading.Lock()
        self.levels: list[int] = []  # one for each call
        self.undo = contextlib.ExitStack()

    def emit(self, record: logging.LogRecord) -> None:
        is_warning = record.levelno >= logging.WARNING
        stream = sys.stdout if _is_notebook() and not is_warning else sys.stderr  # notebooks show stderr in red
        if is_warning or not _is_quiet.get():
            print(printable(record.getMessage()), file=stream, flush=True)


_notes = _Notes()


@contextlib.contextmanager
def notes(quiet: bool) -> Iterator[None]:
    """Print what the package logs during the block: only its warnings, if `quiet`."""
    package = logging.getLogger("mlpcls")
    level = logging.WARNING if quiet else logging.INFO
    with _notes.guard:
        if not _notes.levels:
            _notes.undo.callback(package.setLevel, package.level)
            _notes.undo.callback(setattr, package, "propagate", package.propagate)
            _notes.undo.callback(package.removeHandler, _notes)
            package.propagate = False  # the caller's own handlers, such as Colab's, would print each note again
            package.addHandler(_notes)
        _notes.levels.append(level)
        package.setLevel(min(_notes.levels))
    token = _is_quiet.set(quiet)
    try:
        yield
    finally:
        _is_quiet.reset(token)
        with _notes.guard:
            _notes.levels.remove(level)
            if not _notes.levels:
                _notes.undo.close()


@contextlib.contextmanager
def progress(total: int, unit: str = "") -> Iterator[Advance]:
    """Without a `unit`, only the status is shown beside the bar."""
    display, pause = _choose_display()
    due = time.monotonic() + pause
    with display(total) as show:

        def advance(done: int, status: Callable[[], str]) -> None:
            nonlocal due
            if time.monotonic() >= due:
                due = time.monotonic() + pause
                show(done, f"{unit} {done:,} of {total:,}, {status()}" if unit else status())

        yield advance


def _choose_display() -> tuple[Callable[[int], contextlib.AbstractContextManager[Show]], float]:
    """With the seconds between its updates."""
    if log.isEnabledFor(logging.INFO) and not _is_quiet.get():
        if _is_notebook():
            return _notebook_bar, NOTEBOOK_SECONDS
        if sys.stderr.isatty():
            return _terminal_bar, BAR_SECONDS
    return lambda total: contextlib.nullcontext(lambda done, text: log.info(text)), LOG_SECONDS


def _is_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


@contextlib.contextmanager
def _terminal_bar(total: int) -> Iterator[Show]:
    from rich import progress as widgets
    from rich.console import Console

    status = widgets.TextColumn("{task.description}", markup=False)
    columns = (widgets.BarColumn(), widgets.TimeRemainingColumn(), status)
    with widgets.Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=4) as bar:
        task = bar.add_task("", total=total)
        yield lambda done, text: bar.update(task, completed=done, description=text)


@contextlib.contextmanager
def _notebook_bar(total: int) -> Iterator[Show]:
    """One output that is updated in place, which needs no widgets, and is emptied at the end."""
    from IPython.display import display

    def bundle(done: int, text: str) -> dict[str, str]:
        bar = f'<progress value="{done}" max="{total}"></progress>'
        return {"text/html": f"{bar} {html.escape(text)}", "text/plain": text}

    output = display(bundle(0, ""), raw=True, display_id=True)
    try:
        yield lambda done, text: output.update(bundle(done, text), raw=True)
    finally:
        output.update({"text/plain": ""}, raw=True)
